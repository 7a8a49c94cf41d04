//! Files facts and steps under their labels, and folds repeats so that memory stays bounded.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHasher};

use super::calls::CallLog;
use super::closing::{Closing, Depth};
use super::excerpt::{as_printable, excerpt};
use super::prefix::Tags;
use super::push_sparingly;
use super::tables::Tables;
use crate::read::{Fact, FactKind, Label, Level, Line, Stamp, Step};
use crate::rules::Match;

const MAX_STREAMS: usize = 1 << 18;
const MAX_FACTS: usize = 1 << 18;
/// How many of the latest facts a stream keeps once it is past a limit.
const LATEST: usize = 32;
const MAX_STEPS: usize = 512;
const TAIL_LINES: usize = 4;

/// Captures that make two matches of one rule different events.
const DISTINGUISHING: [&str; 16] = [
    "ended_job",
    "rank",
    "comm",
    "group_rank",
    "local_rank",
    "host",
    "pid",
    "peer",
    "pci",
    "gpu",
    "code",
    "ranks",
    "tasks",
    "group",
    "signal",
    "world",
];

#[derive(Default)]
pub struct Streams {
    pub all: Vec<OpenStream>,
    /// By a hash of the tags, since most lookups have no owned label to compare with.
    by_tags: FxHashMap<u64, usize>,
    /// The latest line's stream, which the next line mostly shares.
    latest: usize,
    folds: FxHashMap<(usize, u64), usize>,
    /// Facts that wait for the next time in the file.
    untimed: Vec<(usize, usize)>,
    last_stamp: Option<Stamp>,
    fact_count: usize,
    pub depth: Depth,
    /// Of one stream.
    pub max_exceptions: u32,
    /// The limits that were reached.
    pub limits: Vec<String>,
}

#[derive(Default)]
pub struct OpenStream {
    pub label: Label,
    pub facts: Vec<Folded>,
    pub latest: VecDeque<Fact>,
    pub steps: Vec<Step>,
    pub tail: VecDeque<(u64, Option<Stamp>, Vec<u8>)>,
    /// With their line numbers.
    pub span: Option<[(u64, Stamp); 2]>,
    pub calls: CallLog,
    pub closing: Closing,
    /// Its last ordinary line, and the file's depth there.
    pub depth: (u64, u64),
    /// Whether every line of it was parsed in the end, although others were passed over.
    pub is_followed: bool,
    pub has_unseen_steps: bool,
    pub tables: Option<Box<Tables>>,
    pub first_line: u64,
    pub lines: u64,
    /// The places of its severe messages among the facts, with their keys.
    severe: Vec<(usize, u64)>,
    exceptions: u32,
}

pub struct Folded {
    pub first: Fact,
    pub last: Option<Box<Fact>>,
    pub count: u64,
}

impl Streams {
    pub fn index(&mut self, tags: Tags<'_>) -> usize {
        if !self.all.get(self.latest).is_some_and(|stream| stream.is_labelled(&tags)) {
            self.latest = self.look_up(tags);
        }
        self.latest
    }

    fn look_up(&mut self, tags: Tags<'_>) -> usize {
        let mut key = FxBuildHasher.hash_one(tags);
        while let Some(&index) = self.by_tags.get(&key) {
            if self.all[index].is_labelled(&tags) {
                return index;
            }
            key = key.wrapping_add(1);
        }
        if self.all.len() >= MAX_STREAMS && tags != Tags::default() {
            self.reach_limit(format!("more than {MAX_STREAMS} different line prefixes; the rest were ignored"));
            return self.index(Tags::default());
        }
        self.by_tags.insert(key, self.all.len());
        self.all.push(OpenStream { label: tags.to_label(), ..OpenStream::default() });
        self.all.len() - 1
    }

    pub fn note_line(&mut self, index: usize, number: u64, text: &[u8], stamp: Option<Stamp>) {
        const MAX_TAIL_TEXT: usize = 600;
        let stream = &mut self.all[index];
        stream.first_line = if stream.lines == 0 { number } else { stream.first_line };
        stream.lines += 1;
        let oldest = if stream.tail.len() == TAIL_LINES { stream.tail.pop_front() } else { None };
        let mut kept = oldest.map(|(_, _, text)| text).unwrap_or_default();
        super::bytes::first(text, MAX_TAIL_TEXT).clone_into(&mut kept);
        stream.tail.reserve_exact(usize::from(stream.tail.is_empty()));
        stream.tail.push_back((number, stamp, kept));
        let Some(stamp) = stamp else { return };
        stream.span.get_or_insert([(number, stamp); 2])[1] = (number, stamp);
        self.last_stamp = Some(stamp);
        for (stream, fact) in self.untimed.drain(..) {
            let folded = &mut self.all[stream].facts[fact];
            folded.first.between.1.get_or_insert(stamp);
            if let Some(last) = &mut folded.last {
                last.between.1.get_or_insert(stamp);
            }
        }
    }

    pub fn last_stamp(&self) -> Option<Stamp> {
        self.last_stamp
    }

    /// Adds a fact that stands for `weight` lines.
    pub fn add_fact(&mut self, index: usize, fact: Fact, weight: u64) {
        self.add_folded((index, fold_key(&fact)), fact, weight);
    }

    /// Gives the message's place among its stream's facts, unless it repeats an earlier one. Only those near a stream's
    /// end can matter, so once there are many, each new one replaces one that work followed or else the mildest.
    pub fn add_severe(&mut self, index: usize, mut fact: Fact, shape: u64, weight: u64) -> Option<usize> {
        const MAX_SEVERE: usize = 24;
        fact.depth = self.depth.count;
        let stream = &mut self.all[index];
        if self.folds.contains_key(&(index, shape)) || stream.severe.len() < MAX_SEVERE {
            let place = stream.facts.len();
            self.add_folded((index, shape), fact, weight);
            let stream = &mut self.all[index];
            return (stream.facts.len() > place).then(|| {
                stream.severe.push((place, shape));
                place
            });
        }
        let worked_until = stream.steps.last().map_or(0, |step| step.line).max(stream.closing.busy_until);
        let (place, key) = stream.severe.iter_mut().min_by_key(|(place, _)| {
            let known = &stream.facts[*place];
            let last = known.last.as_deref().unwrap_or(&known.first);
            (
                last.line.number > worked_until && last.depth + MAX_SEVERE as u64 > fact.depth,
                last.level,
                last.line.number,
            )
        })?;
        let place = *place;
        self.folds.remove(&(index, std::mem::replace(key, shape)));
        self.folds.insert((index, shape), place);
        let dropped =
            std::mem::replace(&mut stream.facts[place], Folded { first: fact, last: None, count: weight }).first;
        if dropped.level >= Level::Error
            && dropped.line.number > worked_until
            && dropped.depth + MAX_SEVERE as u64 > self.depth.count
        {
            self.reach_limit(format!(
                "more than {MAX_SEVERE} different error lines in a row; the gravest and latest were kept"
            ));
        }
        Some(place)
    }

    pub fn fact_mut(&mut self, (index, place): (usize, usize)) -> &mut Fact {
        &mut self.all[index].facts[place].first
    }

    fn add_folded(&mut self, key: (usize, u64), fact: Fact, weight: u64) {
        let (index, _) = key;
        let waits = fact.line.stamp.is_none() && fact.between.1.is_none() && self.untimed.len() < MAX_FACTS;
        let stream = &mut self.all[index];
        if let Some(&position) = self.folds.get(&key) {
            let folded = &mut stream.facts[position];
            folded.count += weight;
            if folded.last.as_ref().is_none_or(|last| last.line.number <= fact.line.number) {
                match &mut folded.last {
                    Some(last) => **last = fact,
                    none => *none = Some(Box::new(fact)),
                }
                if waits && self.untimed.last() != Some(&(index, position)) {
                    self.untimed.push((index, position));
                }
            }
            return;
        }
        stream.exceptions += u32::from(fact.exception().is_some() && stream.exceptions <= self.max_exceptions);
        let too_many_exceptions = fact.exception().is_some() && stream.exceptions > self.max_exceptions;
        if too_many_exceptions || self.fact_count >= MAX_FACTS {
            stream.latest.push_back(fact);
            if stream.latest.len() > LATEST {
                stream.latest.pop_front();
                let (limit, what) = if too_many_exceptions {
                    (self.max_exceptions as usize, "exceptions of one process")
                } else {
                    (MAX_FACTS, "events")
                };
                self.reach_limit(format!("more than {limit} different {what}; the first and the last were kept"));
            }
            return;
        }
        self.fact_count += 1;
        self.folds.insert(key, stream.facts.len());
        self.untimed.extend(waits.then_some((index, stream.facts.len())));
        push_sparingly(&mut stream.facts, Folded { first: fact, last: None, count: weight });
    }

    /// After a restart, nothing is a repeat.
    pub fn forget_folds(&mut self) {
        self.folds.clear();
    }

    pub fn add_step(&mut self, index: usize, step: Step) {
        let steps = &mut self.all[index].steps;
        let changes = |a: &Step, b: &Step| a.is_finite() != b.is_finite();
        if let [.., earlier, previous] = steps.as_mut_slice()
            && !changes(earlier, previous)
            && !changes(previous, &step)
        {
            previous.text = None;
        }
        steps.push(step);
        if steps.len() == MAX_STEPS {
            thin(steps);
        }
    }

    pub fn reach_limit(&mut self, limit: String) {
        if !self.limits.contains(&limit) {
            self.limits.push(limit);
        }
    }
}

impl OpenStream {
    #[inline]
    fn is_labelled(&self, tags: &Tags<'_>) -> bool {
        let Label { task, local_rank, name, rank, host, likely_host, pid, kernel } = &self.label;
        let same = |kept: &Option<String>, raw: Option<&[u8]>| match (kept, raw) {
            (Some(kept), Some(raw)) => kept.as_bytes() == raw || *kept == as_printable(raw),
            (kept, raw) => kept.is_none() && raw.is_none(),
        };
        (*task, *local_rank, *rank, *pid, *kernel) == (tags.task, tags.local_rank, tags.rank, tags.pid, tags.kernel)
            && same(name, tags.name)
            && same(host, tags.host)
            && same(likely_host, tags.likely_host)
    }

    pub fn tail_from(&self, first_number: u64) -> impl Iterator<Item = Line> {
        let kept = self.tail.iter().filter(move |(number, _, _)| *number >= first_number || self.is_followed);
        kept.map(|(number, stamp, text)| Line { number: *number, text: excerpt(text, 0), stamp: *stamp })
    }
}

/// Halves a series evenly over its lines, but keeps the latest steps and the surroundings of the latest marked ones.
fn thin(steps: &mut Vec<Step>) {
    const RECENT: usize = 48;
    const MARKS: usize = 8;
    const LEAD_UP: usize = 8;
    let older = steps.len() - RECENT;
    let marks: Vec<usize> = (0..older).rev().filter(|&index| steps[index].text.is_some()).take(MARKS).collect();
    let spacing = steps[older].line.saturating_sub(steps[0].line) / (MAX_STEPS as u64 / 3) + 1;
    let (mut index, mut next_line) = (0, 0);
    steps.retain(|step| {
        let is_marked = marks.iter().any(|&mark| (index..=index + LEAD_UP).contains(&mark));
        let is_due = step.line >= next_line;
        if is_due {
            next_line = step.line + spacing;
        }
        index += 1;
        is_due || is_marked || index > older
    });
}

pub fn fold_key(fact: &Fact) -> u64 {
    let mut hasher = FxHasher::default();
    for (found, _) in fact.matches() {
        hash_match(found, &mut hasher);
    }
    match &fact.kind {
        FactKind::Event(_) | FactKind::Severe(_) => {}
        FactKind::Stack(dump) => (&dump.frames, dump.pid, dump.crashed, fact.named_rank).hash(&mut hasher),
        FactKind::Exception(exception) => {
            (exception.kind as u8).hash(&mut hasher);
            for link in &exception.links {
                // The frames of mixed tracebacks are not reliably their own.
                (&link.type_name, if exception.interleaved { &[][..] } else { &*link.frames }).hash(&mut hasher);
                link.message.bytes().filter(|byte| !byte.is_ascii_digit()).for_each(|byte| hasher.write_u8(byte));
            }
        }
    }
    hasher.finish()
}

fn hash_match(found: &Match, hasher: &mut FxHasher) {
    found.rule.hash(hasher);
    for (name, value) in found.captures.iter().filter(|(name, _)| DISTINGUISHING.contains(&&**name)) {
        (name, value).hash(hasher);
    }
}
