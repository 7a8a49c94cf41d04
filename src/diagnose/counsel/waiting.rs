//! For a timeout: the kinds of cause that are usual in that phase, and the setting that this framework has for it.

use super::circumstances::{Circumstances, Trait};
use crate::job::Process;
use crate::read::RemarkKind;
use crate::{Finding, Phase, Role};

/// What advice calls the timeout of collectives.
const TIMEOUT: &str = "init_process_group's timeout";

/// The outermost framework first, since it passes its setting on.
const SETTINGS: [(Trait, &str); 7] = [
    (Trait::Verl, "verl's actor_rollout_ref.nccl_timeout"),
    (Trait::Torchtitan, "--comm.train_timeout_seconds"),
    (Trait::Lightning, "the timeout of Lightning's strategy"),
    (Trait::Transformers, "the Trainer's ddp_timeout"),
    (Trait::Megatron, "--distributed-timeout-minutes"),
    (Trait::Accelerate, "the timeout in Accelerate's InitProcessGroupKwargs"),
    (Trait::DeepSpeed, "the timeout of deepspeed.init_distributed"),
];

pub fn advise(lead: &mut Finding, job: &Circumstances<'_>, culprit: Option<&Process<'_>>) {
    if !lead.advice.contains(TIMEOUT) {
        return;
    }
    let last = culprit.filter(|own| own.rank.is_some()).and_then(|process| process.closing().last());
    if lead.role == Role::Cause && last.is_some_and(|(_, last)| last.kind == RemarkKind::Wait) {
        lead.advice = "Its last line says what it was waiting for: find out what held that up.".to_owned();
        return;
    }
    let is_first_rank = lead.ranks == [0];
    let usual = lead.phase.and_then(|phase| match phase {
        Phase::Startup | Phase::Loading => Some("Before the first step, that is usually a download, tokenising or compiling that one rank does for all."),
        Phase::Training if is_first_rank => Some("In training, that is usually work on rank 0 only (logging, evaluating, saving), a stuck data loader, or uneven batches."),
        Phase::Training => Some("In training, that is usually a stuck data loader, a skipped batch, or uneven numbers of batches."),
        Phase::Evaluation => Some("In an evaluation, that is usually uneven numbers of batches, or work on rank 0 only."),
        Phase::Saving => Some("In a save, that is usually slow storage, or a collective that only rank 0 calls."),
        Phase::Shutdown => Some("At the end, that is usually a rank that left early, or a last save on rank 0 only."),
        Phase::Other => None,
    });
    // Its own last words say more than what is usual.
    if let Some(usual) = usual.filter(|_| !lead.last_words.iter().any(|words| words.is_unusual)) {
        lead.meaning = format!("{} {usual}", lead.meaning);
    }
    if let Some((_, setting)) = SETTINGS.iter().find(|(framework, _)| job.has(*framework)) {
        lead.advice = lead.advice.replace(TIMEOUT, setting);
    } else if !job.has(Trait::PyTorch) {
        lead.advice = lead.advice.replace(TIMEOUT, "the collectives' timeout");
    }
}
