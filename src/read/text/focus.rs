//! Works out what sampling left open in a large log, and which logs get a second look for it.
//!
//! A report speaks of a job's start, of its last steps, of its first errors and of the ranks that fell silent. The second
//! look parses every line there.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::lines::LineReader;
use super::prefix::Tags;
use super::scan::Searched;
use super::streams::OpenStream;
use crate::read::{Fact, Level, Step};
use crate::rules::{FormList, RuleRole, Tag};

/// How many lines before the first step, and after the last, are parsed.
const REACH: u64 = 20_000;
/// And on each side of an error.
const NEAR: u64 = 256;
/// How many files, errors or streams are few.
const FEW: usize = 8;

/// What to parse in a file beyond the usual.
#[derive(Clone, Debug, Default)]
pub struct Focus {
    pub(super) lines: Vec<Range<u64>>,
    pub(super) followed: Vec<Followed>,
    /// The prefixes that were learnt too late for the file's first lines.
    pub(super) forms: FormList,
    /// Per stride of a very large file, with the hits counted from the stride's start.
    pub(super) survey: Vec<Searched>,
    looks: u32,
}

/// A stream whose every line is parsed, from the last that was seen of it.
#[derive(Clone, Debug)]
pub(super) struct Followed {
    pub from: u64,
    /// Part of its prefix.
    pub needle: Vec<u8>,
}

#[derive(Debug)]
pub struct Doubt {
    /// `None` if nothing is left open.
    focus: Option<Focus>,
    /// How many more lines the focus asks for.
    cost: u64,
    /// Equal for files whose last faults read alike; `None` without one.
    fault: Option<u64>,
    has_trouble: bool,
    is_finished: bool,
}

/// The stretches of a file in which no line was passed over, by their line numbers.
#[derive(Default)]
pub(super) struct Unbroken(Vec<Range<u64>>);

impl Unbroken {
    pub fn note(&mut self, number: u64, follows_last: bool) {
        /// A shorter stretch settles nothing, unless it is the first or the last.
        const LONG: u64 = 16;
        match &mut self.0[..] {
            [.., last] if follows_last => last.end = number + 1,
            [_, .., last] if last.end - last.start < LONG => *last = number..number + 1,
            _ => self.0.push(number..number + 1),
        }
    }

    /// The first line of the stretch that reaches the file's end.
    pub fn last_start(&self) -> u64 {
        self.0.last().map_or(1, |last| last.start)
    }

    fn end(&self) -> u64 {
        self.0.last().map_or(1, |last| last.end)
    }

    fn covers(&self, lines: &Range<u64>) -> bool {
        let started = &self.0[..self.0.partition_point(|own| own.start <= lines.start.max(1))];
        started.last().is_some_and(|own| own.end >= lines.end.min(self.end()))
    }
}

impl Focus {
    pub(super) fn wants(&self, lines: &Range<u64>) -> bool {
        self.lines.iter().any(|own| own.start < lines.end && lines.start < own.end)
    }
}

impl LineReader<'_> {
    /// Marks the streams whose last lines are certain or whose last step is not. `None` if every line was parsed.
    pub(super) fn take_stock(&mut self, seen: &Unbroken, earlier: Focus, learnt_late: bool) -> Option<Doubt> {
        if seen.last_start() <= 1 {
            return None;
        }
        let stepping = || self.streams.all.iter().filter_map(|stream| stream.steps.last());
        let (writers, last_step) = (stepping().count(), stepping().map(|step| step.line).max());
        let is_followed = |stream: &OpenStream| {
            !earlier.followed.is_empty()
                && self.needle(stream).is_some_and(|needle| earlier.followed.iter().any(|own| own.needle == needle))
        };
        let is_unsure = |stream: &OpenStream| {
            let since = stream.steps.last().zip(last_step).map(|(own, last)| own.line..last);
            since.is_some_and(|since| !since.is_empty() && !seen.covers(&since))
        };
        let marks: Vec<_> = self.streams.all.iter().map(|own| (is_followed(own), is_unsure(own))).collect();

        // Where many processes share a file, each one's last step lies a round of lines further back.
        let was_short = earlier.looks > 0 && marks.iter().filter(|(_, is_unsure)| *is_unsure).count() > FEW;
        let round = if writers > 1 { (8 * writers as u64 + NEAR) * if was_short { 8 } else { 1 } } else { 0 };
        let facts = || self.streams.all.iter().flat_map(|stream| &stream.facts).map(|own| &own.first);
        let mut faults: Vec<u64> = facts().filter(|fact| self.is_fault(fact)).map(|fact| fact.line.number).collect();
        faults.sort_unstable();
        let first_step = self.streams.all.iter().filter_map(|stream| stream.steps.first()).map(|step| step.line).min();
        let start = first_step.or(faults.first().copied()).unwrap_or(REACH);
        let end = last_step.unwrap_or(seen.end().saturating_sub(REACH));
        let around = |line: u64, before: u64, after: u64| line.saturating_sub(before)..line + after;
        let mut wanted = vec![around(start, REACH, 0), around(end, round, REACH)];
        let late_faults = &faults[faults.partition_point(|&line| line + round < last_step.unwrap_or(0))..];
        wanted.extend(late_faults.iter().take(FEW).map(|&line| around(line, round + NEAR, round + NEAR)));
        wanted.extend(
            self.streams
                .all
                .iter()
                .filter_map(|own| onset(&own.steps))
                .min_by_key(|own| own.end)
                .map(|own| own.start.max(own.end.saturating_sub(REACH + round))..own.end),
        );
        wanted.retain(|lines| !lines.is_empty() && !seen.covers(lines));

        let last_seen = |stream: &OpenStream| stream.tail.back().map_or(0, |line| line.0);
        let is_silent = |&(stream, &(is_followed, is_unsure)): &(&OpenStream, &(bool, bool))| {
            let is_late = last_seen(stream) >= seen.last_start()
                || stream.facts.last().is_some_and(|own| own.first.line.number > end);
            !is_followed && !stream.steps.is_empty() && (!is_late || is_unsure && earlier.looks > 0)
        };
        let silent: Vec<&OpenStream> = self.streams.all.iter().zip(&marks).filter(is_silent).map(|own| own.0).collect();
        let followed = silent
            .iter()
            .filter(|_| silent.len() <= FEW && writers > 1)
            .filter_map(|stream| Some(Followed { from: stream.steps.last()?.line, needle: self.needle(stream)? }));
        let followed: Vec<Followed> = followed.collect();

        let tagged = |fact: &Fact, tag| fact.matches().any(|(found, _)| self.rules[found.rule].has_tag(tag));
        let is_finding =
            |fact: &Fact| fact.matches().any(|(found, _)| self.rules[found.rule].role == RuleRole::Symptom);
        let has_onset = self.streams.all.iter().any(|own| onset(&own.steps).is_some());
        let late = facts().filter(|fact| late_faults.binary_search(&fact.line.number).is_ok());
        let shapes: BTreeSet<u64> = late.take(NEAR as usize).map(|fact| fact.likeness(self.rules).0).collect();
        let doubt = Doubt {
            cost: wanted.iter().map(|lines| lines.end.min(seen.end()).saturating_sub(lines.start)).sum(),
            fault: (!late_faults.is_empty() || has_onset).then(|| FxBuildHasher.hash_one((shapes, has_onset))),
            has_trouble: !late_faults.is_empty() || facts().any(is_finding),
            is_finished: facts().any(|fact| tagged(fact, Tag::Finished)),
            focus: (!wanted.is_empty() || !followed.is_empty() || learnt_late).then(|| Focus {
                lines: [earlier.lines, wanted].concat(),
                followed: [earlier.followed, followed].concat(),
                forms: self.learner.learnt.clone(),
                survey: earlier.survey,
                looks: earlier.looks + 1,
            }),
        };
        for (stream, (is_followed, is_unsure)) in self.streams.all.iter_mut().zip(marks) {
            (stream.is_followed, stream.has_unseen_steps) = (is_followed, is_unsure && !is_followed);
        }
        Some(doubt)
    }

    fn is_fault(&self, fact: &Fact) -> bool {
        let has = |role| fact.matches().any(|(found, _)| self.rules[found.rule].role == role);
        has(RuleRole::Cause) || (!has(RuleRole::Symptom) && (fact.exception().is_some() || fact.level >= Level::Error))
    }

    /// The number in a stream's prefix that tells it from the others, with the bytes on both sides.
    fn needle(&self, stream: &OpenStream) -> Option<Vec<u8>> {
        const PREFIXES: usize = 160;
        let (_, _, line) = stream.tail.back()?;
        let own = self.prefix(line, Tags::default()).tags;
        let is_end =
            |&at: &usize| line[at].is_ascii_digit() && line.get(at + 1).is_some_and(|next| !next.is_ascii_digit());
        let changed_tags = |at: usize| {
            let mut other = line.clone();
            other[at] ^= 1;
            let tags = self.prefix(&other, Tags::default()).tags;
            let differs =
                [tags.rank != own.rank, tags.pid != own.pid, tags.local_rank != own.local_rank, tags.task != own.task];
            differs
                .iter()
                .position(|&differs| differs)
                .or((tags != own).then_some(differs.len()))
                .map(|kind| (kind, at))
        };
        let (_, end) = (0..line.len().min(PREFIXES)).filter(is_end).filter_map(changed_tags).min()?;
        let start = line[..end].iter().rposition(|byte| !byte.is_ascii_digit()).unwrap_or(0);
        Some(line[start..end + 2].to_vec())
    }
}

/// The lines between the last finite step and the first of those that are not, up to the end.
fn onset(steps: &[Step]) -> Option<Range<u64>> {
    let finite = steps.iter().rposition(Step::is_finite);
    let first = steps.get(finite.map_or(0, |last| last + 1))?;
    Some(finite.map_or(1, |last| steps[last].line)..first.line)
}

/// The few logs that the report is likely to speak of. Before it says that nothing failed, all, if they are not too many.
pub fn choose_doubts(mut doubts: Vec<(String, Doubt)>) -> Vec<(String, Focus)> {
    const AFFORDABLE_LINES: u64 = 400_000;
    doubts.sort_by(|a, b| a.0.cmp(&b.0));
    let troubled = doubts.iter().filter(|(_, doubt)| doubt.has_trouble).count();
    let is_quiet = doubts.iter().all(|(_, doubt)| doubt.fault.is_none() && !doubt.is_finished);
    let cost: u64 = doubts.iter().map(|(_, doubt)| doubt.cost).sum();
    let faulty = rarest_faults(doubts.iter().map(|(_, doubt)| doubt.fault)).into_iter();
    let silent = (0..doubts.len()).filter(|&index| !doubts[index].1.has_trouble && 2 * troubled > doubts.len());
    let mut chosen: FxHashSet<usize> = faulty.chain(silent.take(FEW)).collect();
    if doubts.len() <= FEW || (is_quiet && chosen.is_empty() && cost <= AFFORDABLE_LINES) {
        chosen.extend(0..doubts.len());
    } else if chosen.is_empty() {
        chosen.insert(0);
    }
    let doubts = doubts.into_iter().enumerate().filter(|(index, _)| chosen.contains(index));
    doubts.filter_map(|(_, (name, doubt))| Some((name, doubt.focus?))).collect()
}

/// The places of a few files with faults, those with the rarest first.
fn rarest_faults(faults: impl Iterator<Item = Option<u64>>) -> Vec<usize> {
    let mut by_fault: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
    for (place, fault) in faults.enumerate().filter_map(|(place, fault)| Some((place, fault?))) {
        by_fault.entry(fault).or_default().push(place);
    }
    let mut groups: Vec<Vec<usize>> = by_fault.into_values().collect();
    groups.sort_unstable_by_key(|group| (group.len(), group[0]));
    groups.into_iter().flatten().take(FEW).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_ranks_that_failed_alike_leave_the_second_look_to_the_few_that_did_not() {
        let doubt = |rank: u64| Doubt {
            focus: Some(Focus::default()),
            cost: 1,
            fault: Some(u64::from((42..45).contains(&rank))),
            has_trouble: true,
            is_finished: false,
        };
        let chosen = choose_doubts((10..50).map(|rank| (rank.to_string(), doubt(rank))).collect());
        assert_eq!(
            Vec::from_iter(chosen.into_iter().map(|(name, _)| name)),
            ["10", "11", "12", "13", "14", "42", "43", "44"]
        );
    }
}
