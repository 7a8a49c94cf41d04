//! What `nvidia-smi` says about each GPU, joined to the rank that used it.

use rustc_hash::FxHashMap;

use super::candidate::{Candidate, Citation};
use super::claim::Proposal;
use crate::job::{Attempt, FileId, ProcessId};
use crate::read::Line;
use crate::read::smi::{Condition, ConditionKind, Gpu, pci_address};
use crate::rules::wordings::{self, Wording};
use crate::rules::{Scope, Strength, Tag};
use crate::{ActionKind, Role};

/// A GPU that ran below its clocks for heat or power.
pub struct Throttle<'a> {
    pub host: Option<&'a str>,
    /// The rank that used it, if the logs say.
    pub rank: Option<u32>,
    /// Its index or PCI address.
    pub gpu: String,
    /// `heat`, `a power brake` or `heat or power`.
    pub reason: &'static str,
    pub evidence: Citation<'a>,
}

pub fn throttles<'a>(attempt: &'a Attempt<'a>) -> Vec<Throttle<'a>> {
    let listed = listed(attempt);
    let conditions = listed.iter().flat_map(|gpu| gpu.status.conditions.iter().map(move |condition| (gpu, condition)));
    let throttles = conditions.filter_map(|(gpu, condition)| {
        Some(Throttle {
            host: gpu.host,
            rank: gpu.user.and_then(|user| attempt.process(user).rank),
            gpu: gpu.name().unwrap_or_else(|| "?".to_owned()),
            reason: throttle_reason(condition.kind)?,
            evidence: Citation::Line(gpu.file, &condition.line),
        })
    });
    throttles.collect()
}

/// Faults come out as causes; [`super::faults`] decides whether they bear on this job.
pub fn analyze<'a>(attempt: &'a Attempt<'a>, _: &[Candidate<'a>]) -> Proposal<'a> {
    let mut candidates = Vec::new();
    for gpu in listed(attempt) {
        candidates.extend(gpu.status.conditions.iter().map(|condition| of_condition(attempt, &gpu, condition)));
        candidates.extend(mostly_idle(attempt, &gpu));
    }
    Proposal::of(candidates)
}

/// Finds the process that used a GPU, by its PCI address or else its index.
pub struct GpuUsers<'a> {
    by_address: FxHashMap<(Option<&'a str>, u64), Option<ProcessId>>,
    by_index: FxHashMap<(Option<&'a str>, u64), Option<ProcessId>>,
}

impl<'a> GpuUsers<'a> {
    pub fn of(attempt: &'a Attempt<'a>) -> Self {
        let mut users = Self { by_address: FxHashMap::default(), by_index: FxHashMap::default() };
        for (index, process) in attempt.processes.iter().enumerate().filter(|(_, process)| process.is_single) {
            let keys = [(&mut users.by_address, process.bus_id), (&mut users.by_index, process.gpu.map(u64::from))];
            for (users, key) in keys {
                // Identical nodes have identical addresses, so without a host only a unique one names a process.
                let hosts = process.host.as_deref().map(Some).into_iter().chain([None]);
                for key in hosts.filter_map(|host| Some((host, key?))) {
                    users.entry(key).and_modify(|user| *user = None).or_insert(Some(ProcessId(index)));
                }
            }
        }
        users
    }

    pub fn find(&self, host: Option<&'a str>, bus_id: Option<u64>, index: Option<u32>) -> Option<ProcessId> {
        match bus_id.filter(|_| !self.by_address.is_empty()) {
            Some(bus_id) => *self.by_address.get(&(host, bus_id))?,
            None => *self.by_index.get(&(host, u64::from(index?)))?,
        }
    }

    /// Whether the logs list the job's GPUs on that host, and this is not one of them.
    pub fn is_foreign(&self, host: Option<&'a str>, bus_id: u64) -> bool {
        !self.by_address.is_empty() && !self.by_address.contains_key(&(host, bus_id))
    }
}

struct Listed<'a> {
    file: FileId,
    host: Option<&'a str>,
    status: &'a Gpu,
    user: Option<ProcessId>,
}

/// Every GPU that `nvidia-smi` listed.
fn listed<'a>(attempt: &'a Attempt<'a>) -> Vec<Listed<'a>> {
    let (mut users, mut listed) = (None, Vec::new());
    for (file, status, owner) in attempt.gpu_listings() {
        let users = users.get_or_insert_with(|| GpuUsers::of(attempt));
        let host = attempt.process(owner).host.as_deref();
        let user = |gpu: &Gpu| users.find(host, gpu.bus_id, gpu.index);
        listed.extend(status.gpus.iter().map(|gpu| Listed { file, host, status: gpu, user: user(gpu) }));
    }
    listed
}

impl<'a> Listed<'a> {
    fn name(&self) -> Option<String> {
        self.status.index.map(|index| index.to_string()).or_else(|| self.status.bus_id.map(pci_address))
    }

    fn candidate(&self, attempt: &Attempt<'_>, wording: &Wording, line: &'a Line) -> Candidate<'a> {
        let evidence = vec![Citation::Line(self.file, line)];
        let hosts = self.host.map(str::to_owned).into_iter().collect();
        let candidate = Candidate { gpu: self.name(), hosts, evidence, ..Candidate::worded(wording) };
        match self.user {
            Some(user) => candidate.in_process(attempt, user),
            None => candidate,
        }
    }
}

fn throttle_reason(kind: ConditionKind) -> Option<&'static str> {
    match kind {
        ConditionKind::ThermalSlowdown => Some("heat"),
        ConditionKind::PowerBrake => Some("a power brake"),
        ConditionKind::HardwareSlowdown => Some("heat or power"),
        _ => None,
    }
}

fn of_condition<'a>(attempt: &Attempt<'_>, gpu: &Listed<'a>, condition: &'a Condition) -> Candidate<'a> {
    use ConditionKind::*;
    let wording = match condition.kind {
        ThermalSlowdown => &wordings::SMI_THERMAL_SLOWDOWN,
        PowerBrake => &wordings::SMI_POWER_BRAKE,
        HardwareSlowdown => &wordings::SMI_HARDWARE_SLOWDOWN,
        NarrowPcieLink => &wordings::SMI_NARROW_LINK,
        NvlinkDown => &wordings::SMI_NVLINK_DOWN,
        RepairPending => &wordings::SMI_REPAIR_PENDING,
        RepairFailed => &wordings::SMI_REPAIR_FAILED,
        UncorrectableEcc => &wordings::SMI_UNCORRECTABLE_ECC,
        NeedsReset => &wordings::SMI_NEEDS_RESET,
        ResetWhenIdle => &wordings::SMI_DRAIN_AND_RESET,
        NeedsPeerDrain => &wordings::SMI_DRAIN_PEER_TRAFFIC,
        NeedsImexRecovery => &wordings::SMI_IMEX_RECOVERY,
        Lost => &wordings::SMI_LOST,
    };
    let mut candidate = Candidate { count: condition.samples, ..gpu.candidate(attempt, wording, &condition.line) };
    if gpu.status.samples > 1 {
        candidate.details.push(format!("It shows in {} of {} samples.", condition.samples, gpu.status.samples));
    }
    match condition.kind {
        NeedsReset | Lost => candidate.strength = Strength::Direct,
        UncorrectableEcc | RepairFailed | NeedsPeerDrain => candidate.strength = Strength::Indirect,
        // The domain spans nodes, so leaving this one out mends nothing.
        NeedsImexRecovery => {
            candidate.strength = Strength::Indirect;
            candidate.action = Some(ActionKind::Investigate);
        }
        _ => return candidate,
    }
    Candidate { role: Role::Cause, printed_late: true, ..candidate }
        .tagged(Tag::GpuFault)
        .tagged(Tag::NodeState)
        .explaining(Tag::CudaSurface, Scope::Gpu)
        .explaining(Tag::CudaMasked, Scope::Gpu)
        .explaining(Tag::NcclResult, Scope::Job)
        .explaining(Tag::NoGpu, Scope::Host)
}

fn mostly_idle<'a>(attempt: &Attempt<'_>, gpu: &Listed<'a>) -> Option<Candidate<'a>> {
    const ENOUGH_SAMPLES: u64 = 10;
    const LOW_PERCENT: u64 = 40;
    let samples = Some(gpu.status.busy_samples).filter(|&samples| samples >= ENOUGH_SAMPLES)?;
    let mean = Some(gpu.status.busy_percent_sum / samples).filter(|&mean| mean < LOW_PERCENT)?;
    Some(Candidate {
        action: Some(ActionKind::None),
        details: vec![format!("Its utilisation averaged {mean}% over {samples} samples.")],
        ..gpu.candidate(attempt, &wordings::SMI_LOW_UTILISATION, gpu.status.busy_line.as_ref()?)
    })
}
