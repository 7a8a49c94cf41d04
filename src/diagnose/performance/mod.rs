//! Why a job is slow and what fills its GPUs, from profiler traces, memory snapshots and logged step times.

mod arrivals;
mod baseline;
mod inspector;
mod logged;
mod measure;
mod memory;
mod pace;
mod remedy;
mod stages;
mod straggler;
mod throttling;
mod waste;
mod worker;

pub use self::baseline::compare;
use self::worker::Worker;
use super::candidate::Candidate;
use super::claim::Proposal;
use crate::job::Attempt;
use crate::{Limit, Performance, RankTime};

const SHOWN_RANKS: usize = 64;

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let (memory, memory_limit) = memory::analyze(attempt, candidates, &mut proposal);

    let mut workers = worker::gather(attempt);
    let arrivals = arrivals::align(&workers);
    proposal.candidates.extend(straggler::find(attempt, &mut workers, &arrivals));
    proposal.candidates.extend(stages::find(attempt, &mut workers));
    let (wasted_on, warnings) = waste::find(attempt, &workers, &arrivals);
    proposal.candidates.extend(warnings);
    proposal.candidates.extend(logged::find(attempt).map(|warning| throttling::join(attempt, warning)));
    proposal.candidates.extend(inspector::find(attempt).map(|warning| throttling::join(attempt, warning)));

    let held_back = workers.iter().any(|worker| worker.straggler);
    proposal.performance = (!workers.is_empty() || !memory.is_empty()).then(|| Performance {
        limit: memory_limit.unwrap_or(if held_back { Limit::Straggler } else { wasted_on }),
        step: (!workers.is_empty()).then(|| measure::mean_step(workers.iter().map(|worker| &worker.step))),
        ranks_traced: workers.len() as u32,
        ranks: shown_ranks(attempt, &workers),
        memory,
        baseline: None,
    });
    proposal
}

fn shown_ranks(attempt: &Attempt<'_>, workers: &[Worker<'_>]) -> Vec<RankTime> {
    let (mut shown, others): (Vec<usize>, Vec<usize>) = (0..workers.len()).partition(|&index| workers[index].straggler);
    shown.truncate((SHOWN_RANKS / 2).max(SHOWN_RANKS.saturating_sub(others.len())));
    let stride = others.len().div_ceil((SHOWN_RANKS - shown.len()).max(1)).max(1);
    shown.extend(others.into_iter().step_by(stride));
    shown.sort_unstable();
    shown.into_iter().map(|index| workers[index].to_report(attempt)).collect()
}
