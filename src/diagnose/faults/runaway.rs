//! A logged quantity other than the loss that turned NaN, or exploded, and stayed so.

use crate::Role;
use crate::diagnose::candidate::{Candidate, Citation};
use crate::job::{Attempt, FileId};
use crate::read::{Remark, Runaway};
use crate::rules::{Strength, Tag, wordings};

/// `None` if a finite loss follows it: a metric of a class with no samples is NaN in the best of runs.
pub fn find<'a>(attempt: &'a Attempt<'a>) -> Option<Candidate<'a>> {
    let closing = attempt.processes.iter().flat_map(|process| process.closing());
    let runaways = closing.filter_map(|(file, remark)| Some((file, remark, remark.runaway.as_deref()?)));
    // Each rank may print one NaN, and each row of a table; a leap by many powers of ten speaks for itself.
    let ranks = u64::from(attempt.coverage.rank_count.max(1));
    let lasting =
        runaways.filter(|(_, _, own)| own.count > if own.is_huge { 1 } else { 2 * ranks }).chain(spreading(attempt));
    // A meter that was never switched on is NaN from the start, and the job does well all the same.
    let shows_nothing_else = attempt.tagged(Tag::Finished).next().is_none()
        && attempt.processes.iter().all(|process| process.steps.is_empty());
    let lasting = lasting.filter(|(_, remark, own)| remark.first.0 < own.onset.number || shows_nothing_else);
    let (file, remark, runaway) = lasting.min_by_key(|(file, _, own)| (*file, own.onset.number))?;
    let mut steps =
        attempt.processes.iter().flat_map(|process| process.steps.iter().rfind(|timed| timed.step.loss.is_some()));
    if steps.any(|timed| timed.step.is_finite() && (timed.file != file || timed.step.line > runaway.onset.number)) {
        return None;
    }
    let wording = if runaway.is_huge { &wordings::NUMERICS_RUNAWAY_EXPLODED } else { &wordings::NUMERICS_RUNAWAY };
    Some(Candidate {
        role: Role::Cause,
        strength: Strength::Indirect,
        position: Some((file, runaway.onset.number)),
        meaning: match runaway.count {
            1 => wording.meaning.into(),
            count => format!("It stayed so in all {count} lines of its kind from there on.").into(),
        },
        evidence: vec![Citation::Line(file, &runaway.onset), Citation::Line(file, &remark.line)],
        ..Candidate::worded(wording)
    })
}

/// Output that ends in several different lines such as `residual = nan`. Rows such as `| cat | AP: nan |` do not count.
fn spreading<'a>(attempt: &'a Attempt<'a>) -> Option<(FileId, &'a Remark, &'a Runaway)> {
    const SEVERAL: usize = 3;
    attempt.processes.iter().filter(|_| attempt.outcome.ending != crate::Ending::Finished).find_map(|process| {
        let &(file, stream) = process.streams.last()?;
        let as_runaway = |remark: &'a Remark| {
            Some((file, remark, remark.runaway.as_deref().filter(|_| !remark.line.text.contains('|'))?))
        };
        let last: Vec<_> = stream.closing.iter().rev().map_while(as_runaway).collect();
        last.last().copied().filter(|_| last.len() >= SEVERAL)
    })
}
