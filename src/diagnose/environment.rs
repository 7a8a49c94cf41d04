//! What a vendor asks for: the job, its nodes, the culprit's GPU and the software's versions.

use std::collections::BTreeSet;

use super::counsel;
use crate::job::{Attempt, Process};
use crate::ranges::fold_hosts;
use crate::read::smi::{self, Gpu};
use crate::rules::Tag;
use crate::{Environment, Finding, GpuIdentity, Report, Role};

const MOST_GPUS: usize = 8;

pub fn of(attempt: &Attempt<'_>, report: &Report) -> Environment {
    let listed = attempt.gpu_listings().flat_map(|(_, status, _)| &status.gpus).filter_map(|gpu| gpu.model.as_deref());
    let mut models: BTreeSet<&str> = listed.filter(|model| !model.ends_with("...")).collect();
    if models.is_empty() {
        models.extend(attempt.tagged(Tag::DeviceModel).filter_map(|matched| matched.found.get("group")));
    }
    let models: Vec<String> = models.into_iter().take(MOST_GPUS).map(str::to_owned).collect();
    let allocated = report.job.allocation.as_ref().map(|own| &own.nodes).filter(|nodes| !nodes.is_empty());
    let nodes = allocated.unwrap_or(&report.job.hosts);
    let cause = report.findings.first().filter(|top| top.role == Role::Cause);
    let mut culprit_gpus = cause.map(|cause| culprit_gpus(attempt, cause)).unwrap_or_default();
    for gpu in culprit_gpus.iter_mut().filter(|gpu| gpu.model.is_none() && models.len() == 1) {
        gpu.model = models.first().cloned();
    }
    Environment {
        job_id: report.job.id.clone().or_else(|| Some(attempt.outcome.job_record()?.1.job.clone())),
        scheduler: counsel::scheduler(attempt).map(str::to_owned),
        nodes: (!nodes.is_empty()).then(|| fold_hosts(nodes)),
        gpu_models: models,
        culprit_gpus,
        versions: report.job.versions.clone(),
    }
}

fn culprit_gpus(attempt: &Attempt<'_>, cause: &Finding) -> Vec<GpuIdentity> {
    // What the finding names is the GPU of its one rank or host, by index or by address.
    let named =
        cause.gpus.first().filter(|_| cause.gpus.len() == 1 && cause.ranks.len() <= 1 && cause.hosts.len() <= 1);
    let (index, bus_id) = named.map_or((None, None), |gpu| (gpu.parse().ok(), smi::bus_id(gpu)));
    let of_process = |process: &Process<'_>| {
        identify(attempt, process.rank, process.host.as_deref(), process.gpu.or(index), process.bus_id.or(bus_id))
    };
    if cause.ranks.is_empty() {
        return identify(attempt, None, cause.hosts.first().map(String::as_str), index, bus_id).into_iter().collect();
    }
    let processes = cause.ranks.iter().filter_map(|&rank| attempt.process_of_rank(rank));
    processes.take(MOST_GPUS).filter_map(|id| of_process(attempt.process(id))).collect()
}

/// Adds what `nvidia-smi` says of the GPU on that host.
fn identify(
    attempt: &Attempt<'_>,
    rank: Option<u32>,
    host: Option<&str>,
    index: Option<u32>,
    bus_id: Option<u64>,
) -> Option<GpuIdentity> {
    let is_there =
        |owner| attempt.process(owner).host.as_deref().map_or(attempt.coverage.is_one_node, |own| Some(own) == host);
    let listings = attempt.gpu_listings().filter(|&(_, _, owner)| is_there(owner));
    // CUDA's index need not be nvidia-smi's, so only an address finds the GPU there.
    let is_same = |gpu: &&Gpu| bus_id.is_some() && gpu.bus_id == bus_id;
    let listed = listings.flat_map(|(_, status, _)| &status.gpus).find(is_same);
    (index.is_some() || bus_id.is_some()).then(|| GpuIdentity {
        rank,
        host: host.map(str::to_owned),
        model: listed.and_then(|gpu| gpu.model.clone()),
        index: listed.and_then(|gpu| gpu.index).or(index),
        pci_address: bus_id.map(smi::pci_address),
    })
}
