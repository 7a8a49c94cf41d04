//! What memory snapshots say: who owns the memory, what grows, and what was live when it ran out.

use std::borrow::Cow;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::measure::{percent, share};
use super::remedy;
use crate::diagnose::candidate::{Candidate, Citation};
use crate::diagnose::claim::{Note, Proposal, causes};
use crate::job::{Attempt, FileId, ProcessId};
use crate::read::Content;
use crate::read::snapshot::{DeviceSnapshot, FailedRequest, Growth};
use crate::rules::Strength;
use crate::rules::wordings::{self, Wording};
use crate::units::memory;
use crate::{Category, DeviceMemory, Limit, MemoryKind, MemoryOwner, Role, Table};

const SHOWN_DEVICES: usize = 8;
const SHOWN_OWNERS: usize = 5;
/// A handler may allocate a little on its way out; more means that the program went on.
const SURVIVAL_ALLOCATIONS: u64 = 16;

struct Device<'a> {
    file: FileId,
    process: ProcessId,
    rank: Option<u32>,
    state: &'a DeviceSnapshot,
}

/// The devices for the report, and the limit if memory is one.
pub fn analyze<'a>(
    attempt: &'a Attempt<'a>,
    candidates: &[Candidate<'a>],
    proposal: &mut Proposal<'a>,
) -> (Vec<DeviceMemory>, Option<Limit>) {
    let mut devices = Vec::new();
    for (file, reading, process) in attempt.artifacts() {
        let Content::Snapshot(snapshot) = &reading.content else { continue };
        let rank = attempt.process(process).rank;
        devices.extend(snapshot.devices.iter().map(|state| Device { file, process, rank, state }));
    }
    devices.sort_by_key(|device| Reverse((device.state.failure.is_some(), device.state.memory.peak_bytes)));

    let logged = join_to_logs(attempt, &devices, candidates, proposal);
    let other_cause = candidates.iter().any(|candidate| candidate.role == Role::Cause);
    let troubled = candidates.iter().any(|candidate| candidate.role == Role::Symptom);
    let has_logs = attempt.processes.iter().any(|process| process.has_output);
    let mut ran_out = logged;
    for device in &devices {
        if let Some(request) = device.state.failure.as_ref().filter(|_| !logged) {
            // A snapshot may be left from another run, so it never overrules what the logs say.
            let unheard = !has_logs || (troubled && !other_cause);
            let fatal = unheard && request.later_allocations < SURVIVAL_ALLOCATIONS;
            ran_out |= fatal;
            proposal.candidates.push(device.out_of_memory(attempt, request, fatal, has_logs));
        }
        proposal.candidates.extend(device.state.growth.as_ref().map(|growth| device.growing(attempt, growth)));
        proposal.candidates.extend(device.fragmented(attempt));
    }

    let leaks = devices.iter().any(|device| device.state.growth.as_ref().is_some_and(|growth| growth.training));
    let limit = leaks.then_some(Limit::RetainedMemory).or(ran_out.then_some(Limit::MemoryCapacity));
    let shown = devices.iter().take(SHOWN_DEVICES).map(|device| DeviceMemory {
        file: attempt.files[device.file.0].name.clone(),
        rank: device.rank,
        ..device.state.memory.clone()
    });
    (shown.collect(), limit)
}

/// Adds each rank's snapshot to its out-of-memory error. False if there is no such error or no snapshot.
fn join_to_logs<'a>(
    attempt: &Attempt<'_>,
    devices: &[Device<'a>],
    candidates: &[Candidate<'a>],
    proposal: &mut Proposal<'a>,
) -> bool {
    let by_rank: FxHashMap<Option<u32>, &Device<'a>> =
        devices.iter().rev().map(|device| (device.rank, device)).collect();
    let mut joined = false;
    for (id, error) in causes(candidates).filter(|(_, error)| error.category == Category::GpuOom) {
        let own = error.ranks.iter().find_map(|&rank| by_rank.get(&Some(rank))).or(by_rank.get(&None));
        let Some(device) = own.copied().or(devices.first().filter(|_| error.ranks.is_empty())) else { continue };
        let remedy = device.state.failure.as_ref().and_then(|request| device.remedy(request));
        let (meaning, advice) = remedy.map(|remedy| (remedy.meaning.into(), remedy.advice.into())).unzip();
        let tables = owner_table("Largest owners", &device.state.memory.owners).into_iter().collect();
        let evidence = vec![device.cite(attempt)];
        proposal.note(id, Note { evidence, details: device.contents(), tables, meaning, advice, ..Note::default() });
        joined = true;
    }
    joined
}

impl<'a> Device<'a> {
    fn cite(&self, attempt: &Attempt<'_>) -> Citation<'a> {
        let totals = &self.state.memory;
        let text = match &self.state.failure {
            Some(request) => format!(
                "GPU {} ran out of memory: {} asked for, {} live, {} reserved, {} free on the device",
                totals.device,
                memory(request.bytes),
                memory(request.live),
                memory(request.reserved),
                memory(request.device_free)
            ),
            None => format!(
                "GPU {}: {} allocated, {} at the peak, {} reserved",
                totals.device,
                memory(totals.allocated_bytes),
                memory(totals.peak_bytes),
                memory(totals.reserved_bytes)
            ),
        };
        Citation::Made(attempt.cite_file(self.file, text))
    }

    fn warning(&self, attempt: &Attempt<'_>, remedy: &Wording, title: &str) -> Candidate<'a> {
        let mut candidate = remedy::warning(remedy, title).in_process(attempt, self.process);
        candidate.gpu = Some(self.state.memory.device.to_string());
        candidate.evidence.push(self.cite(attempt));
        candidate
    }

    /// What asked, and what was live.
    fn contents(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if let Some(FailedRequest { place: Some(place), bytes, .. }) = &self.state.failure {
            sentences.push(format!("The request for {} came from {place}.", memory(*bytes)));
        }
        let kinds = &self.state.memory.kinds;
        let when = self.state.memory.moment;
        if kinds.iter().any(|share| share.kind != MemoryKind::Unknown) {
            let parts: Vec<_> = kinds.iter().map(|share| format!("{} {}", share.kind, memory(share.bytes))).collect();
            sentences.push(format!("Live {when}: {}.", parts.join(", ")));
        } else {
            sentences.push("The snapshot has no stacks: call torch.cuda.memory._record_memory_history() first.".into());
        }
        sentences.extend(self.state.growth.as_ref().map(growth_sentence));
        sentences
    }

    /// `None` if the owners point to nothing in particular.
    fn remedy(&self, request: &FailedRequest) -> Option<&'static Wording> {
        let bytes_of = |kinds: &[MemoryKind]| {
            let shares = self.state.memory.kinds.iter().filter(|share| kinds.contains(&share.kind));
            shares.map(|share| share.bytes as f64).sum::<f64>()
        };
        let (live, cached) = (request.live as f64, request.reserved.saturating_sub(request.live) as f64);
        let state = bytes_of(&[MemoryKind::Parameters, MemoryKind::Gradients, MemoryKind::OptimizerState]);
        if self.state.growth.as_ref().is_some_and(|growth| growth.bytes as f64 >= live / 10.0) {
            Some(&wordings::MEMORY_SNAPSHOT_OUT_OF_MEMORY_RETAINED)
        } else if !self.state.expandable && cached >= request.bytes as f64 && cached >= live / 10.0 {
            Some(&wordings::MEMORY_SNAPSHOT_OUT_OF_MEMORY_FRAGMENTED)
        } else if bytes_of(&[MemoryKind::Activations]) > state.max(live / 4.0) {
            Some(&wordings::MEMORY_SNAPSHOT_OUT_OF_MEMORY_ACTIVATIONS)
        } else if state >= live / 2.0 && (request.bytes as f64) < state {
            Some(&wordings::MEMORY_SNAPSHOT_OUT_OF_MEMORY_MODEL_STATE)
        } else {
            None
        }
    }

    fn out_of_memory(
        &self,
        attempt: &Attempt<'_>,
        request: &'a FailedRequest,
        fatal: bool,
        logs: bool,
    ) -> Candidate<'a> {
        let title = match (fatal, self.rank) {
            (true, Some(_)) => "{who} ran out of GPU memory",
            (true, None) => "The GPU ran out of memory",
            (false, _) => "A memory snapshot records that the GPU ran out of memory",
        };
        let mut candidate =
            self.warning(attempt, self.remedy(request).unwrap_or(&wordings::MEMORY_SNAPSHOT_OUT_OF_MEMORY), title);
        candidate.role = if fatal { Role::Cause } else { Role::Warning };
        candidate.strength = if logs { Strength::Indirect } else { Strength::Direct };
        candidate.details = self.contents();
        if request.later_allocations >= SURVIVAL_ALLOCATIONS {
            candidate.details.push(format!("The program went on: {} allocations follow.", request.later_allocations));
        }
        candidate.traceback = Cow::Borrowed(&request.stack);
        candidate.tables.extend(owner_table("Largest owners", &self.state.memory.owners));
        candidate
    }

    fn growing(&self, attempt: &Attempt<'_>, growth: &Growth) -> Candidate<'a> {
        let remedy = if growth.training { &wordings::MEMORY_RETAINED } else { &wordings::OPPORTUNITY_GROWING_MEMORY };
        let title = format!("GPU memory grows by {} with every step", memory(growth.bytes / growth.steps.max(1)));
        let mut candidate = self.warning(attempt, remedy, &title);
        candidate.details.push(growth_sentence(growth));
        candidate.tables.extend(owner_table("Kept from earlier steps", &growth.owners));
        candidate
    }

    /// Between steps much is free by design; only what even the peak did not need is wasted.
    fn fragmented(&self, attempt: &Attempt<'_>) -> Option<Candidate<'a>> {
        let totals = &self.state.memory;
        let wasted = totals.fragmented_bytes.min(totals.reserved_bytes.saturating_sub(totals.peak_bytes));
        let part = share(wasted as f64, totals.reserved_bytes as f64);
        (totals.allocations > 0 && self.state.failure.is_none() && wasted >= 1 << 30 && part >= 0.25).then(|| {
            let title = format!("{} of the reserved GPU memory is lost to fragmentation", percent(part));
            let mut candidate = self.warning(attempt, &wordings::OPPORTUNITY_FRAGMENTATION, &title);
            let (free, largest) = (memory(totals.fragmented_bytes), memory(totals.largest_free_block_bytes));
            candidate
                .details
                .push(format!("{free} lies free in partly used segments; the largest block has {largest}."));
            candidate
        })
    }
}

fn growth_sentence(growth: &Growth) -> String {
    let source = growth.owners.first().map(|owner| format!(", most of all from {}", owner.place)).unwrap_or_default();
    format!("Over {} steps, {} was allocated and never freed{source}.", growth.steps, memory(growth.bytes))
}

fn owner_table(title: &str, owners: &[MemoryOwner]) -> Option<Table> {
    let rows = owners.iter().take(SHOWN_OWNERS).map(|owner| {
        let module = owner.module.clone().unwrap_or_default();
        vec![memory(owner.bytes), owner.kind.to_string(), owner.place.clone(), module]
    });
    let header = ["size", "kind", "allocated at", "through"].map(str::to_owned).into();
    (!owners.is_empty()).then(|| Table { title: title.to_owned(), header, rows: rows.collect() })
}
