//! Finds slow workers and slow stages in the timeline of a whole pipeline.

use std::collections::BTreeMap;

use super::measure::{mean, percent, quantile, share, time};
use super::straggler::{blame, remedy_for};
use super::worker::Worker;
use crate::diagnose::candidate::Candidate;
use crate::job::Attempt;
use crate::rules::wordings;

/// The least share of the step that counts as a delay.
const MIN_DELAY: f64 = 0.08;

/// Marks the slow workers, and describes them.
pub fn find<'a>(attempt: &Attempt<'_>, workers: &mut [Worker<'a>]) -> Vec<Candidate<'a>> {
    let timelines = workers.chunk_by_mut(|a, b| a.file == b.file);
    let usable = timelines.filter(|timeline| timeline[0].own.position.is_some() && !timeline[0].trace.partial);
    usable.flat_map(|timeline| in_timeline(attempt, timeline)).collect()
}

fn in_timeline<'a>(attempt: &Attempt<'_>, workers: &mut [Worker<'a>]) -> Vec<Candidate<'a>> {
    let stage_of = |worker: &Worker<'_>| worker.own.position.map_or(0, |at| at.stage);
    let mut computing: BTreeMap<u32, Vec<f64>> = BTreeMap::new();
    for worker in workers.iter() {
        computing.entry(stage_of(worker)).or_default().push(worker.step.compute_ms);
    }
    // The lower median, so that one slow replica of two does not set the standard.
    let usual: BTreeMap<u32, f64> = computing.into_iter().map(|(stage, ms)| (stage, quantile(ms, 0.49))).collect();
    let step_ms = mean(workers.iter().map(|worker| worker.step.total_ms));
    let excess = |worker: &Worker<'_>| worker.step.compute_ms - usual[&stage_of(worker)];
    let is_slow = |worker: &Worker<'_>| share(excess(worker), step_ms) >= MIN_DELAY;
    let mut found = Vec::new();

    let slow: Vec<&Worker<'a>> = workers.iter().filter(|worker| is_slow(worker)).collect();
    if let Some(&worst) = slow.iter().max_by(|a, b| excess(a).total_cmp(&excess(b))) {
        let peers: Vec<_> = workers.iter().filter(|peer| stage_of(peer) == stage_of(worst) && !is_slow(peer)).collect();
        let more = if slow.len() > 1 { format!(" and {} more", slow.len() - 1) } else { String::new() };
        let cost = percent(share(excess(worst), step_ms));
        let title = format!("The others wait for the worker at {}{more} for up to {cost} of each step", worst.label);
        let mut candidate = blame(attempt, remedy_for(worst, &peers), &title, worst, &peers);
        let (own, theirs) = (time(worst.step.compute_ms), time(usual[&stage_of(worst)]));
        candidate.details.insert(0, format!("It computes for {own} a step, and the rest of its stage for {theirs}."));
        found.push(candidate);
    }

    // An even split would give every stage the mean.
    let even = mean(usual.values().copied());
    let heaviest = usual.iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|(&stage, &ms)| (stage, ms));
    let heavy = heaviest.filter(|(_, ms)| share(ms - even, step_ms) >= MIN_DELAY);
    if let Some((stage, ms)) = heavy {
        let (members, peers): (Vec<_>, Vec<_>) =
            workers.iter().filter(|worker| !is_slow(worker)).partition(|worker| stage_of(worker) == stage);
        let cost = percent(share(ms - even, step_ms));
        let title = format!("Pipeline stage {stage} has too much work, which costs about {cost} of each step");
        let others = time(mean(usual.iter().filter(|(other, _)| **other != stage).map(|(_, &ms)| ms)));
        found.extend(members.first().map(|member| {
            let mut candidate = blame(attempt, &wordings::PERFORMANCE_SLOW_STAGE, &title, member, &peers);
            let text = format!("It computes for {} a step, and the other stages for {others}.", time(ms));
            candidate.details.insert(0, text);
            candidate
        }));
    }

    for worker in workers.iter_mut() {
        worker.straggler = is_slow(worker) || heavy.is_some_and(|(stage, _)| stage == stage_of(worker));
    }
    for candidate in &mut found {
        candidate.variant.clone_from(&attempt.files[workers[0].file.0].name);
    }
    found
}
