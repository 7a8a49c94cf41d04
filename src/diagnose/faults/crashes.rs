//! An abort is a cause only when nothing before it says why the process gave up.

use rustc_hash::FxHashMap;

use crate::diagnose::candidate::Candidate;
use crate::diagnose::claim::{Claim, Proposal, numbered};
use crate::job::Attempt;
use crate::rules::Tag;

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let is_reason = |candidate: &&Candidate<'_>| {
        candidate.is_failure() && !candidate.has_tag(Tag::AbortReport) && !candidate.has_tag(Tag::Ending)
    };
    let (mut in_process, mut in_file) = (FxHashMap::default(), FxHashMap::default());
    for reason in candidates.iter().filter(is_reason) {
        let Some((file, line)) = reason.position else { continue };
        in_process.entry((reason.process, file)).or_insert(line);
        in_file.entry(file).or_insert(line);
    }
    for (id, abort) in numbered(candidates) {
        let Some((file, line)) = abort.position.filter(|_| abort.has_tag(Tag::AbortReport)) else { continue };
        // `Fatal Python error: Aborted` carries no rank, so it can be anyone's in its file.
        let may_be_of_any_rank = abort.process.is_none_or(|process| attempt.process(process).rank.is_none());
        let reason = if may_be_of_any_rank { in_file.get(&file) } else { in_process.get(&(abort.process, file)) };
        if reason.is_some_and(|&reason| reason <= line) {
            proposal.claim(id, Claim::Redundant);
        }
    }
    proposal
}
