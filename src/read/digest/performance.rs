//! The stored forms of a profiler trace's and a memory snapshot's summaries.

use serde::{Deserialize, Serialize};

use super::line::Frame;
use super::wire::{Flaw, Float, Rank, Size, Unpacking, Wire, wire, wire_enum};
use crate::read::{snapshot, trace};
use crate::rules::RuleSet;

wire! {
    Trace for trace::Trace {
        "workers" = workers: Vec<WorkerTrace>,
        "device" = device: Option<String>,
        "partial" = partial: bool,
        "peak_bytes" = peak_bytes: Option<u64>,
        "calls" = calls: Vec<NumberedCall>,
    }
    WorkerTrace for trace::WorkerTrace {
        "position" = position: Option<GridPosition>,
        "steps" = steps: Vec<TracedStep>,
        "gpu" = gpu: Option<GpuTime>,
        "drives_gpu" = drives_gpu: bool,
        "activities" = activities: Vec<Activity>,
        "blockers" = blockers: Vec<Activity>,
    }
    GridPosition for trace::GridPosition { "replica" = replica: u32, "stage" = stage: u32, "shard" = shard: u32 }
    TracedStep for trace::TracedStep {
        "number" = number: Option<u64>,
        "time" = time: Breakdown,
        "compile_ms" = compile_ms: Amount,
        "short_gaps_ms" = short_gaps_ms: Amount,
        "kernels" = kernels: u32,
        "collectives" = collectives: Vec<TimedCollective>,
    }
    Breakdown for crate::Breakdown {
        "total_ms" = total_ms: Amount,
        "compute_ms" = compute_ms: Amount,
        "communication_ms" = communication_ms: Amount,
        "input_ms" = input_ms: Amount,
        "sync_ms" = sync_ms: Amount,
        "idle_ms" = idle_ms: Amount,
    }
    GpuTime for crate::GpuTime {
        "span_ms" = span_ms: Amount,
        "idle_ms" = idle_ms: Amount,
        "compute_ms" = compute_ms: Amount,
        "other_ms" = other_ms: Amount,
        "overlap_percent" = overlap_percent: Option<Amount>,
    }
    TimedCollective for trace::TimedCollective {
        "group" = group: String,
        "operation" = operation: String,
        "ms" = ms: Amount,
    }
    Activity for trace::Activity {
        "name" = name: String,
        "within" = within: Option<String>,
        "on_gpu" = on_gpu: bool,
        "ms" = ms: Amount,
        "calls" = calls: Amount,
    }
    NumberedCall for trace::NumberedCall {
        "group" = group: String,
        "group_size" = group_size: Option<Size>,
        "sequence" = sequence: u64,
        "operation" = operation: String,
        "dtype" = dtype: String,
        "elements_in" = elements_in: Option<u64>,
        "elements_out" = elements_out: Option<u64>,
    }

    Snapshot for snapshot::Snapshot { "devices" = devices: Vec<DeviceSnapshot> }
    DeviceSnapshot for snapshot::DeviceSnapshot {
        "memory" = memory: DeviceMemory,
        "expandable" = expandable: bool,
        "failure" = failure: Option<FailedRequest>,
        "growth" = growth: Option<Growth>,
    }
    DeviceMemory for crate::DeviceMemory {
        "file" = file: String,
        "rank" = rank: Option<Rank>,
        "device" = device: u32,
        "segments" = segments: u64,
        "reserved_bytes" = reserved_bytes: u64,
        "allocated_bytes" = allocated_bytes: u64,
        "requested_bytes" = requested_bytes: u64,
        "fragmented_bytes" = fragmented_bytes: u64,
        "largest_free_block_bytes" = largest_free_block_bytes: u64,
        "peak_bytes" = peak_bytes: u64,
        "allocations" = allocations: u64,
        "frees" = frees: u64,
        "moment" = moment: MemoryMoment,
        "kinds" = kinds: Vec<MemoryShare>,
        "owners" = owners: Vec<MemoryOwner>,
        "over_time" = over_time: Vec<MemoryPoint>,
        "failed_request_bytes" = failed_request_bytes: Option<u64>,
    }
    MemoryShare for crate::MemoryShare { "kind" = kind: MemoryKind, "bytes" = bytes: u64 }
    MemoryOwner for crate::MemoryOwner {
        "place" = place: String,
        "module" = module: Option<String>,
        "kind" = kind: MemoryKind,
        "bytes" = bytes: u64,
        "blocks" = blocks: u64,
    }
    MemoryPoint for crate::MemoryPoint {
        "event" = event: u64,
        "seconds" = seconds: Option<Amount>,
        "allocated_bytes" = allocated_bytes: u64,
        "reserved_bytes" = reserved_bytes: u64,
    }
    FailedRequest for snapshot::FailedRequest {
        "bytes" = bytes: u64,
        "device_free" = device_free: u64,
        "live" = live: u64,
        "reserved" = reserved: u64,
        "place" = place: Option<String>,
        "stack" = stack: Vec<Frame>,
        "later_allocations" = later_allocations: u64,
    }
    Growth for snapshot::Growth {
        "steps" = steps: u64,
        "bytes" = bytes: u64,
        "training" = training: bool,
        "owners" = owners: Vec<MemoryOwner>,
    }
}

wire_enum! {
    MemoryMoment for crate::MemoryMoment { "end" = End, "peak" = Peak, "out_of_memory" = OutOfMemory }
    MemoryKind for crate::MemoryKind {
        "unknown" = Unknown,
        "parameters" = Parameters,
        "gradients" = Gradients,
        "optimizer_state" = OptimizerState,
        "activations" = Activations,
        "other" = Other,
    }
}

/// A time, share or mean count: finite, and not negative. A missing one is 0.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Amount(Option<Float>);

impl Wire<f64> for Amount {
    fn pack(live: &f64, rules: &RuleSet) -> Self {
        Self(Some(Float::pack(&live.max(0.0), rules)))
    }

    fn unpack(self, unpacking: &mut Unpacking<'_>) -> Result<f64, Flaw> {
        let amount: Option<f64> = self.0.unpack(unpacking)?;
        Some(amount.unwrap_or(0.0)).filter(|amount| (0.0..1e20).contains(amount)).ok_or(Flaw::Impossible("time"))
    }
}
