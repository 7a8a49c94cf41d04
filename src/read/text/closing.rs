//! Keeps what a stream printed since it last did work, folded by shape, and notices work that is no step.

use super::bytes::first;
use super::excerpt::excerpt;
use super::lines::Parsed;
use super::progress;
use super::push_sparingly;
use super::shape::Shape;
use crate::read::{CLOSING_SHAPES, Line, Remark, RemarkKind, Runaway, Stamp};
use crate::rules::{Mark, RuleSet};

/// A line that came this often with new values is work. Each of a few ranks may print a farewell with its own number.
const BUSY_CHANGES: u32 = 8;
/// No sane quantity grows to ten to this power.
const HUGE: u32 = 12;
const MOST_WARNINGS: usize = 3;

#[derive(Default)]
pub struct Closing {
    entries: Vec<Entry>,
    /// Those that had to make room, oldest first.
    warnings: Vec<Entry>,
    pub busy_until: u64,
}

#[derive(Default)]
struct Entry {
    shape: Shape,
    text: Vec<u8>,
    body_start: usize,
    first: (u64, Option<Stamp>),
    last: (u64, Option<Stamp>),
    count: u64,
    changes: u32,
    /// The lines of its last three changes, oldest first. One more line after an error may be another rank's last.
    changed_at: [u64; 3],
    is_work: bool,
    is_step: bool,
    runaway: Option<Box<Runaway>>,
}

impl Closing {
    pub fn note(&mut self, rules: &RuleSet, line: &Parsed<'_>, shape: Shape, is_step: bool) {
        const MAX_TEXT: usize = 600;
        let place = (line.message.number, line.stamp);
        let index = self.index_of(rules, shape, place);
        let entry = &mut self.entries[index];
        first(line.message.text, MAX_TEXT).clone_into(&mut entry.text);
        (entry.body_start, entry.last) = (line.body_start().min(entry.text.len()), place);
        entry.count += line.weight;
        entry.is_step = is_step;
        entry.follow_values(line, shape);
        if std::mem::replace(&mut entry.shape, shape).values == shape.values {
            return;
        }
        entry.changes = entry.changes.saturating_add(1);
        entry.changed_at = [entry.changed_at[1], entry.changed_at[2], place.0];
        if entry.changes == BUSY_CHANGES {
            entry.is_work = !matches!(entry.kind(rules), RemarkKind::Wait | RemarkKind::Monitor);
        }
        if entry.is_work {
            self.busy_until = self.busy_until.max(entry.changed_at[0]);
        }
    }

    /// A new shape takes the place of the one that was printed longest ago.
    fn index_of(&mut self, rules: &RuleSet, shape: Shape, first: (u64, Option<Stamp>)) -> usize {
        if let Some(known) = self.entries.iter().position(|entry| entry.shape.words == shape.words) {
            return known;
        }
        let oldest = (0..self.entries.len()).min_by_key(|&index| self.entries[index].last.0);
        let mut text = Vec::new();
        match oldest.filter(|_| self.entries.len() == CLOSING_SHAPES).map(|index| self.entries.swap_remove(index)) {
            Some(entry) if entry.is_warning(rules) => {
                self.warnings.retain(|known| known.shape.words != entry.shape.words);
                self.warnings.drain(..self.warnings.len().saturating_sub(MOST_WARNINGS - 1));
                self.warnings.push(entry);
            }
            Some(entry) => text = entry.text,
            None => {}
        }
        push_sparingly(&mut self.entries, Entry { shape, first, text, ..Entry::default() });
        self.entries.len() - 1
    }

    /// The last few kinds of warning, oldest first; then the remarks from line `since` on, and those before it whose values
    /// ran away.
    pub fn finish(mut self, rules: &RuleSet, since: u64) -> (Vec<Remark>, Vec<Remark>) {
        self.entries.sort_by_key(|entry| entry.last.0);
        let is_current = |old: &&Entry| self.entries.iter().all(|entry| entry.shape.words != old.shape.words);
        let (mut warnings, mut remarks) = (Vec::from_iter(self.warnings.iter().filter(is_current)), Vec::new());
        for entry in &self.entries {
            let is_remark = entry.last.0 >= since || entry.runaway.is_some();
            warnings.extend(entry.is_warning(rules).then_some(entry));
            if is_remark {
                remarks.push(Remark { runaway: entry.runaway.clone(), ..entry.remark(entry.kind(rules)) });
            }
        }
        warnings.sort_by_key(|entry| entry.last.0);
        let last_warnings = &warnings[warnings.len().saturating_sub(MOST_WARNINGS)..];
        (last_warnings.iter().map(|entry| entry.remark(RemarkKind::Plain)).collect(), remarks)
    }
}

impl Entry {
    fn remark(&self, kind: RemarkKind) -> Remark {
        let line = Line { number: self.last.0, text: excerpt(&self.text, 0), stamp: self.last.1 };
        Remark { line, kind, count: self.count, first: self.first, runaway: None }
    }

    /// A learnt prefix may hold the level, so the whole line counts too.
    fn is_warning(&self, rules: &RuleSet) -> bool {
        let (prefixes, body) = self.text.split_at(self.body_start);
        !self.is_step && (rules.is_warning(body) || super::bytes::contains(prefixes, b"WARN"))
    }

    /// A value that was huge from the start, such as a count of FLOPs, did not explode.
    fn follow_values(&mut self, line: &Parsed<'_>, shape: Shape) {
        const LEAP: u32 = 6;
        let has_leapt = shape.exponent >= self.shape.exponent + LEAP;
        let is_astray = shape.has_nan || (shape.exponent >= HUGE && (has_leapt || self.runaway.is_some()));
        match &mut self.runaway {
            _ if !is_astray => self.runaway = None,
            Some(runaway) => runaway.count += line.weight,
            None => {
                let onset = line.message.cite(0, line.stamp);
                self.runaway = Some(Box::new(Runaway { onset, count: line.weight, is_huge: !shape.has_nan }));
            }
        }
    }

    fn kind(&self, rules: &RuleSet) -> RemarkKind {
        let body = &self.text[self.body_start..];
        let marks = rules.mark_candidates(body);
        let has = |wanted| marks.has(wanted);
        if has(Mark::Monitor) {
            RemarkKind::Monitor
        } else if has(Mark::Wait) {
            RemarkKind::Wait
        } else if (has(Mark::Farewell) && !has(Mark::Preparation)) || progress::is_last_epoch(body) {
            RemarkKind::Farewell
        } else {
            RemarkKind::Plain
        }
    }
}

/// Counts a file's ordinary lines, leaving out those that repeat a recent one. See [`crate::read::Fact::depth`].
pub struct Depth {
    pub count: u64,
    /// Shapes by their hash, each with the count at which it was last printed.
    recent: [(u64, u64); 64],
}

impl Default for Depth {
    fn default() -> Self {
        Self { count: 0, recent: [(0, 0); 64] }
    }
}

impl Depth {
    pub fn note(&mut self, shape: Shape) {
        let (words, seen_at) = &mut self.recent[shape.words as usize % 64];
        self.count += u64::from(*words != shape.words || self.count - *seen_at > CLOSING_SHAPES as u64);
        (*words, *seen_at) = (shape.words, self.count);
    }
}
