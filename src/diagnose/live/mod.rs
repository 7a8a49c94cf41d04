//! The job that is hung right now: how long it has been silent, and where each rank stands.

mod blame;
mod members;
mod tree;

use super::candidate::Candidate;
use super::claim::Proposal;
use super::silence::Silence;
use crate::job::Attempt;
use crate::rules::{Tag, wordings};
use crate::units::duration;
use crate::{LookAt, Role};

/// Groups the stacks, and names the ranks that the others wait for.
pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let members = members::gather(attempt);
    if members.is_empty() {
        return Proposal::default();
    }
    // An error of a rank's own is why the others wait. Dumps that bear their ranks are weighed with all other waits.
    let is_explained = candidates
        .iter()
        .any(|candidate| candidate.is_cause() && !candidate.has_tag(Tag::Ending) && !candidate.has_tag(Tag::Exit));
    let has_probe_or_unlabelled_dump = members.iter().any(|member| member.probe.is_some() || !member.is_labelled);
    let found = (has_probe_or_unlabelled_dump && !is_explained)
        .then(|| blame::find(attempt, &members, Silence::measure(attempt)))
        .flatten();
    Proposal { stacks: Some(tree::of(&members)), ..Proposal::of(found) }
}

/// A running job that has been silent for too long, and whose files do not show why.
pub fn stall<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let silence =
        Silence::measure(attempt).filter(|own| own.is_stall() && !candidates.iter().any(Candidate::is_failure));
    let Some(silence) = silence else { return Proposal::default() };
    let ranks: Vec<u32> = attempt.ranks().map(|(rank, _)| rank).collect();
    let behind = Some(super::waits::fewer_steps(attempt, &ranks))
        .filter(|behind| 2 * behind.len() < ranks.len())
        .unwrap_or_default();
    let command = match &attempt.reading.job {
        _ if members::inspections(attempt).next().is_some() => wordings::HANG_STALL_WITH_STACKS.advice.to_owned(),
        Some(job) if attempt.outcome.job_record().is_some() => {
            format!("Run `firstfault --job {job} --stacks` while it still hangs: that shows where each rank stands.")
        }
        _ => wordings::HANG_STALL.advice.to_owned(),
    };
    let stall = Candidate {
        role: Role::Symptom,
        title: format!("The job is running, but has made no progress for {}", duration(silence.seconds)).into(),
        meaning: silence.sentence().into(),
        advice: command.into(),
        look_at: LookAt { hosts: attempt.hosts_of_ranks(&behind), ranks: behind },
        evidence: silence.evidence.into_iter().collect(),
        ..Candidate::worded(&wordings::HANG_STALL)
    };
    Proposal::of((!stall.evidence.is_empty()).then(|| stall.tagged(Tag::Summary)))
}
