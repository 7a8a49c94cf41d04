//! Memory that climbs from step to step.

use std::collections::BTreeMap;

use super::out_of_memory::size;
use crate::diagnose::candidate::Candidate;
use crate::diagnose::series::cite_step;
use crate::job::{Attempt, ProcessId, TimedStep};
use crate::rules::wordings;

pub struct Leak<'a> {
    first: &'a TimedStep<'a>,
    last: &'a TimedStep<'a>,
}

impl<'a> Leak<'a> {
    pub fn all(attempt: &'a Attempt<'a>) -> BTreeMap<ProcessId, Self> {
        let processes = attempt.processes.iter().enumerate();
        processes.filter_map(|(index, process)| Some((ProcessId(index), Self::of(&process.steps)?))).collect()
    }

    /// Warm-up and varying batches raise the peak for a while; a leak keeps raising the floor.
    fn of(steps: &'a [TimedStep<'a>]) -> Option<Self> {
        const PARTS: usize = 4;
        const LEAST_GIB: f32 = 0.5;
        const LEAST_SHARE: f32 = 0.05;
        let samples =
            steps.iter().filter_map(|timed| Some((timed, timed.step.memory_gib.filter(|gib| gib.is_finite())?)));
        let samples: Vec<_> = samples.collect();
        let settled = samples.get(samples.len().div_ceil(8)..).filter(|settled| settled.len() >= PARTS)?;
        let floor = |part: usize| {
            let part = &settled[part * settled.len() / PARTS..(part + 1) * settled.len() / PARTS];
            part.iter().map(|&(_, gib)| gib).fold(f32::MAX, f32::min)
        };
        let floors: [f32; PARTS] = std::array::from_fn(floor);
        let growth = floors[PARTS - 1] - floors[0];
        let is_steady = floors.windows(2).all(|pair| pair[1] - pair[0] > growth / 20.0);
        (is_steady && growth >= LEAST_GIB.max(floors[0] * LEAST_SHARE))
            .then(|| Self { first: settled[0].0, last: settled[settled.len() - 1].0 })
    }

    pub fn describe(&self) -> String {
        let [from, to] = [self.first, self.last].map(|timed| {
            let at = timed.step.number.map(|number| format!(" at step {number}")).unwrap_or_default();
            format!("{}{at}", size(timed.step.memory_gib.unwrap_or_default().into()))
        });
        format!("The memory logged climbed steadily from {from} to {to}: likely a leak.")
    }

    pub fn warning(&self, attempt: &'a Attempt<'a>, process: ProcessId) -> Option<Candidate<'a>> {
        let candidate = Candidate {
            meaning: self.describe().into(),
            evidence: vec![attempt.process(process).steps.iter().rev().find_map(|timed| cite_step(attempt, timed))?],
            ..Candidate::worded(&wordings::MEMORY_CLIMBING)
        };
        Some(candidate.in_process(attempt, process))
    }
}
