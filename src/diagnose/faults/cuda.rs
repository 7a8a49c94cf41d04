//! Joins a kernel's failed assertion, which names no rank, to the later error that it surfaces as.
//!
//! ```text
//! Loss.cu:250: nll_loss_forward: block: [0,0,0], thread: [7,0,0] Assertion `t >= 0 && t < n_classes` failed.
//! [rank2]: RuntimeError: CUDA error: device-side assert triggered
//! ```

use super::ByHost;
use crate::diagnose::candidate::Candidate;
use crate::diagnose::claim::{Claim, Note, Proposal, causes};
use crate::diagnose::rule_ids;
use crate::job::Attempt;
use crate::rules::Tag;

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let assertions =
        ByHost::of(candidates, |candidate| candidate.is_cause() && candidate.has_tag(Tag::KernelAssertion));
    let mut has_joined = false;
    for (id, error) in causes(candidates) {
        if can_be_assertion(error)
            && let Some(assertion) = assertion_behind(attempt, candidates, &assertions, id)
        {
            proposal.claim(id, Claim::SameFault { named_by: assertion });
            proposal.detail(id, failed_condition(&candidates[assertion]));
            has_joined = true;
        }
        if error.has_tag(Tag::CudaAsync) && !error.traceback.is_empty() {
            let details = vec!["CUDA reports errors late, so the stack may show an innocent later call.".to_owned()];
            proposal.note(id, Note { details, settings: vec!["CUDA_LAUNCH_BLOCKING=1".to_owned()], ..Note::default() });
        }
    }
    // An unlabelled assertion adds nothing once its error has been found.
    let unlabelled = assertions.all.iter().filter(|&&id| has_joined && candidates[id].ranks.is_empty());
    unlabelled.for_each(|&id| proposal.claim(id, Claim::Redundant));
    proposal
}

fn can_be_assertion(candidate: &Candidate<'_>) -> bool {
    let surfaces = [Tag::CudaSurface, Tag::CudaMasked].into_iter().any(|tag| candidate.has_tag(tag));
    surfaces || candidate.rule == rule_ids::CUDA_DEVICE_ASSERT
}

fn assertion_behind(
    attempt: &Attempt<'_>,
    candidates: &[Candidate<'_>],
    assertions: &ByHost,
    error: usize,
) -> Option<usize> {
    let error = &candidates[error];
    let near = assertions.near(error.host());
    let is_own = |&index: &usize| candidates[index].process == error.process;
    let could_be_own = |&index: &usize| {
        let is_single = |candidate: &Candidate<'_>| candidate.process.is_some_and(|id| attempt.process(id).is_single);
        !is_single(&candidates[index]) || !is_single(error)
    };
    near.iter().copied().find(is_own).or_else(|| near.iter().copied().find(could_be_own))
}

fn failed_condition(assertion: &Candidate<'_>) -> String {
    let kernel = assertion.capture("kernel").map(|name| format!("{name:.80}, ")).unwrap_or_default();
    format!("In the kernel {kernel}`{:.160}` did not hold.", assertion.capture("condition").unwrap_or_default())
}
