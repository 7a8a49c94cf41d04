//! The traced processes, each with the steps of all its trace files.

use std::collections::BTreeMap;

use super::measure::{mean, mean_step, median, time};
use crate::diagnose::candidate::Citation;
use crate::job::{Attempt, FileId};
use crate::read::Content;
use crate::read::trace::{GridPosition, Trace, TracedStep, WorkerTrace};
use crate::{Breakdown, RankTime, StepTime};

const SHOWN_STEPS: usize = 32;

pub struct Worker<'a> {
    pub label: String,
    pub rank: Option<u32>,
    pub host: Option<&'a str>,
    /// Its last file by name; the profiler writes one per cycle, named by time.
    pub file: FileId,
    pub trace: &'a Trace,
    pub own: &'a WorkerTrace,
    /// By step number, or by position where steps have none.
    pub steps: BTreeMap<u64, &'a TracedStep>,
    /// The mean of [`Worker::steady`].
    pub step: Breakdown,
    pub straggler: bool,
    warms_up: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity<'a> {
    Rank(u32),
    Process(Option<&'a str>, u32),
    InFile(FileId, Option<GridPosition>),
}

/// By rank.
pub fn gather<'a>(attempt: &'a Attempt<'a>) -> Vec<Worker<'a>> {
    let mut workers: BTreeMap<Identity<'a>, Worker<'a>> = BTreeMap::new();
    for (file, reading, process) in attempt.artifacts() {
        let Content::Trace(trace) = &reading.content else { continue };
        let process = attempt.process(process);
        let host = process.host.as_deref();
        for own in trace.workers.iter().filter(|traced| !traced.steps.is_empty()) {
            let (identity, label) = match (own.position, process.rank, process.pid) {
                (Some(at), ..) => (Identity::InFile(file, Some(at)), grid_label(at)),
                (_, Some(rank), _) => (Identity::Rank(rank), format!("rank {rank}")),
                (_, _, Some(pid)) => (Identity::Process(host, pid), format!("pid {pid}")),
                _ => (Identity::InFile(file, None), reading.name.clone()),
            };
            let mut steps = match workers.get_mut(&identity) {
                Some(earlier) if trace.partial && !earlier.trace.partial => continue,
                Some(earlier) if !earlier.trace.partial && own.steps[0].number.is_some() => {
                    std::mem::take(&mut earlier.steps)
                }
                _ => BTreeMap::new(),
            };
            steps.extend((0..).zip(&own.steps).map(|(index, step)| (step.number.unwrap_or(index), step)));
            let rank = process.rank.filter(|_| own.position.is_none());
            let (step, straggler, warms_up) = Default::default();
            workers.insert(identity, Worker { label, rank, host, file, trace, own, steps, step, straggler, warms_up });
        }
    }
    let settled = workers.into_values().map(|mut worker| {
        let totals: Vec<f64> = worker.steps.values().map(|step| step.time.total_ms).collect();
        worker.warms_up = totals.len() > 1 && totals[0] > 1.5 * median(totals[1..].iter().copied());
        worker.step = mean_step(worker.steady().map(|(_, step)| &step.time));
        worker
    });
    settled.collect()
}

fn grid_label(at: GridPosition) -> String {
    let shard = if at.shard > 0 { format!(", TP {}", at.shard) } else { String::new() };
    format!("DP {}, stage {}{shard}", at.replica, at.stage)
}

impl<'a> Worker<'a> {
    /// Its steps, without a first one that start-up has stretched.
    pub fn steady(&self) -> impl Iterator<Item = (u64, &'a TracedStep)> + Clone {
        self.steps.iter().skip(usize::from(self.warms_up)).map(|(&key, &step)| (key, step))
    }

    pub fn per_step(&self, measure: impl Fn(&TracedStep) -> f64) -> f64 {
        mean(self.steady().map(|(_, step)| measure(step)))
    }

    /// Whether it used a GPU that its trace does not show.
    pub fn gpu_is_hidden(&self) -> bool {
        self.own.drives_gpu && self.own.gpu.is_none()
    }

    /// Its mean step, as evidence.
    pub fn cite(&self, attempt: &Attempt<'_>) -> Citation<'a> {
        let parts = self.step.parts().into_iter().filter(|&(_, ms)| ms >= self.step.total_ms / 200.0);
        let parts: Vec<String> = parts.map(|(name, ms)| format!("{name} {}", time(ms))).collect();
        let steps = match self.steady().count() {
            1 => "one step".to_owned(),
            count => format!("mean of {count} steps"),
        };
        let text = format!("{}, {steps}: {} = {}", self.label, time(self.step.total_ms), parts.join(" + "));
        Citation::Made(attempt.cite_file(self.file, text))
    }

    pub fn to_report(&self, attempt: &Attempt<'_>) -> RankTime {
        let steps = self.steps.values().take(SHOWN_STEPS);
        RankTime {
            label: self.label.clone(),
            rank: self.rank,
            host: self.host.map(str::to_owned),
            file: attempt.files[self.file.0].name.clone(),
            straggler: self.straggler,
            step: self.step,
            steps: steps
                .map(|step| StepTime { number: step.number, time: mean_step([&step.time].into_iter()) })
                .collect(),
            gpu: self.own.gpu.clone(),
        }
    }
}
