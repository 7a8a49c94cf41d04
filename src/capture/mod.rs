//! Looks at the ranks that run on this node, without stopping them. The rest of firstfault only reads what this records.

mod awaited;
#[cfg(fuzzing)]
pub mod fuzzing;
mod probe;
mod ranks;
pub mod ras;
mod timed;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use probe::Prober;
use ranks::Found;

use crate::pipeline::Pipeline;
use crate::read::live::Inspection;
use crate::read::{Content, FileReading, Owner, Reading};
use crate::slurm::Programs;
use crate::{Error, Notice};

/// Of each program that is run.
const PATIENCE: Duration = Duration::from_secs(10);

/// Adds this node's ranks and its GPUs' state. `job` is Slurm's number of the job, if it is known.
pub fn add_stacks(reading: &mut Reading, node: &str, job: Option<&str>, pipeline: &Pipeline<'_>) -> Result<(), Error> {
    // The wheel's extra installs py-spy beside firstfault, in an environment that may not be active here.
    let beside = std::env::current_exe().ok();
    let programs = Programs::new(None, PATIENCE).also_in(beside.as_deref().and_then(Path::parent));
    let gpus = timed::start({
        let programs = programs.clone();
        move || programs.has("nvidia-smi").then(|| programs.run("nvidia-smi", &["-q"]))
    });
    let (found, mut remarks) = ranks::find(job);
    let prober = Prober::new(programs);
    let pids: Vec<u32> =
        found.iter().flat_map(|rank| [rank.pid].into_iter().chain(rank.workers.iter().copied())).collect();
    let (mut probes, complaints) = prober.probe(&pids);
    remarks.extend(complaints);
    let now = chrono::Utc::now().timestamp();
    for Found { pid, rank, world_size, workers, variables } in found {
        let Some(own) = probes.remove(&pid) else { continue };
        let workers = workers.iter().filter_map(|worker| probes.remove(worker)).collect();
        let name = rank.map_or_else(|| format!("pid {pid}"), |rank| format!("rank {rank}"));
        reading.add(FileReading {
            modified: Some(now),
            owner: Owner { rank, host: Some(node.to_owned()), pid: Some(pid), world_size, clock: None },
            ..FileReading::made(
                format!("stacks@{node}/{name}"),
                Content::Inspection(Box::new(Inspection { own, workers, variables })),
            )
        });
    }
    match gpus.wait(PATIENCE + Duration::from_secs(1)).flatten() {
        Some(Ok(listing)) => pipeline.add_text(reading, format!("nvidia-smi@{node}"), &listing)?,
        Some(Err(why)) => remarks.push(format!("{why}, which can mean that a GPU or its driver is stuck")),
        None => {}
    }
    let remarks: BTreeSet<String> = remarks.into_iter().collect();
    reading.notices.extend(remarks.into_iter().map(|text| Notice { file: Some(format!("stacks@{node}")), text }));
    Ok(())
}
