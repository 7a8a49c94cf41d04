//! All that the files say of a rank that never came: its stack, its dump, its last words and its end.

use super::call::{own_frame, place_of};
use super::facts::{Dump, RankFacts, Source};
use super::origin::WaitAnalysis;
use super::sources::call_of;
use super::status::{RankStatus, first_timeout};
use crate::diagnose::candidate::{Candidate, Citation};
use crate::job::TimeInterval;
use crate::rules::wordings;
use crate::units::duration;

impl<'a> WaitAnalysis<'_, 'a> {
    pub fn describe_absentee(&self, rank: u32, candidate: &mut Candidate<'a>) {
        let nothing = RankFacts::default();
        let rank_facts = self.facts.ranks.get(&rank).unwrap_or(&nothing);
        candidate.evidence.extend(rank_facts.named.as_ref().map(|named| named.citation.clone()));
        if let Some(stack) = rank_facts.stack.or(rank_facts.interrupted) {
            candidate.evidence.push(Citation::Line(stack.file, stack.line));
            let finder = if rank_facts.stack.is_some() { "A stack dump" } else { "The signal that stopped it" };
            let frame = own_frame(stack.frames).or(stack.frames.last());
            candidate.details.extend(
                frame.map(|frame| format!("{finder} found rank {rank} in {} ({}).", frame.function, place_of(frame))),
            );
            if candidate.traceback.is_empty() {
                candidate.traceback = stack.frames.into();
                candidate.advice = wordings::HANG_ABSENT_WITH_STACK.advice.into();
            }
        }
        candidate.evidence.extend(self.last_recorded(rank, rank_facts));
        candidate.evidence.extend(rank_facts.behind.clone());
        candidate.evidence.extend(rank_facts.watchdog_stuck.clone());
        if rank_facts.watchdog_stuck.is_some() {
            candidate.details.push(format!(
                "The watchdog of rank {rank} was stuck as well, which points to a CUDA call that never returned."
            ));
        } else if rank_facts.heard_signal {
            candidate.details.push(format!("Rank {rank} was alive: its monitor thread heard of the timeout."));
        }
        if self.facts.stale_dumps.binary_search(&rank).is_ok() {
            candidate.details.push(format!("The dump that bears rank {rank}'s name was left by an older job."));
        }
        self.describe_last_words(rank, rank_facts, candidate);
        if self.statuses.of(rank) == RankStatus::Silent {
            candidate.details.push(format!("Rank {rank} logged no timeout, though these files would hold it."));
        }
    }

    fn last_recorded(&self, rank: u32, rank_facts: &RankFacts<'a>) -> Option<Citation<'a>> {
        if let Some(wait) = rank_facts.waits.iter().find(|wait| wait.source <= Source::Timeout) {
            let what = || format!("rank {rank} never finished {}, which its peers did", self.facts.describe(wait));
            return Some(wait.call.cite(self.attempt, what));
        }
        let Dump::Read(file, recording) = rank_facts.dump else { return None };
        let Some((entry, (group, signature))) =
            recording.latest.and_then(|entry| Some((entry, recording.resolve(&entry)?)))
        else {
            return Some(Citation::Made(
                self.attempt.cite_file(file, format!("rank {rank} has nothing unfinished: it waits for nobody")),
            ));
        };
        let call = call_of(signature, file);
        let group = if group.is_world() { String::new() } else { format!(" of group {:.12}", group.name) };
        Some(
            call.cite(self.attempt, || {
                format!("rank {rank} issued nothing after {}{group}", call.name(entry.sequence))
            }),
        )
    }

    /// Its last step is the last sign of its main thread; later lines can be a monitor's.
    fn describe_last_words(&self, rank: u32, rank_facts: &RankFacts<'_>, candidate: &mut Candidate<'a>) {
        let Some(id) = self.attempt.process_of_rank(rank) else { return };
        let (process, timeout) = (self.attempt.process(id), first_timeout(self.facts).filter(|time| !time.estimated));
        let before = |time: Option<TimeInterval>| {
            let lead = timeout?.instant().saturating_sub(time.filter(|time| !time.estimated)?.instant());
            (lead > 0).then(|| format!("{} before the first timeout", duration(lead as f64 / 1e6)))
        };
        if let Some((number, step)) = process.steps.last().and_then(|step| Some((step.step.number?, step))) {
            let when = before(step.time).map(|when| format!(", {when}")).unwrap_or_default();
            candidate.details.extend(match process.has_unseen_steps() {
                true => Some(format!("Rank {rank} got at least as far as step {number}.")),
                // The finding's place gives the step of a single culprit.
                false if when.is_empty() && candidate.ranks.len() == 1 && step.is_training() => None,
                false => Some(format!("Rank {rank} last logged step {number}{when}.")),
            });
        }
        let last = process.tail.iter().rfind(|cited| before(cited.time).is_some()).or(process.tail.last());
        if let Some(last) = last.filter(|_| {
            rank_facts.stack.or(rank_facts.interrupted).is_none()
                && rank_facts.waits.is_empty()
                && !rank_facts.heard_signal
        }) {
            // Beside a dump, its last line is of less interest than the collective that the others wait in.
            candidate.evidence.extend(
                (!self.facts.has_dumps || candidate.evidence.is_empty())
                    .then_some(Citation::Line(last.file, last.line)),
            );
            if process.steps.last().is_none_or(|step| (step.file, step.step.line) != (last.file, last.line.number)) {
                candidate
                    .details
                    .extend(before(last.time).map(|when| format!("Rank {rank}'s last output came {when}.")));
            }
        }
        if process.stopped_by_launcher {
            candidate.details.push(format!("Rank {rank} was still running when its launcher stopped it."));
        }
    }
}
