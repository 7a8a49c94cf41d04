//! The stored form of a flight-recorder dump's summary.

use super::line::Frame;
use super::wire::{Micros, Rank, Size, wire};
use crate::read::recorder;

wire! {
    Recording for recorder::Recording {
        "is_damaged" = is_damaged: bool,
        "version" = version: String,
        "groups" = groups: Vec<Group>,
        "counters" = counters: Vec<Counter>,
        "signatures" = signatures: Vec<Signature>,
        "unfinished" = unfinished: Vec<Entry>,
        "latest" = latest: Option<Entry>,
        "began" = began: Option<Micros>,
        "timeout_ms" = timeout_ms: Option<u64>,
        "reports_completion" = reports_completion: bool,
    }
    Group for recorder::Group {
        "name" = name: String,
        "purpose" = purpose: String,
        "library" = library: String,
        "members" = members: Members,
        "local_id" = local_id: Option<u64>,
        "is_numbered" = is_numbered: bool,
        "entered" = entered: Option<u64>,
        "finished" = finished: Option<u64>,
        "history" = history: Vec<u16>,
    }
    Members for recorder::Members { "runs" = runs: Vec<Run> }
    Run for recorder::Run { "first" = first: Rank, "step" = step: Rank, "count" = count: Size }
    Counter for recorder::Counter {
        "local_id" = local_id: u64,
        "enqueued" = enqueued: u64,
        "completed" = completed: u64,
    }
    Signature for recorder::Signature {
        "operation" = operation: String,
        "input_elements" = input_elements: Option<u64>,
        "output_elements" = output_elements: Option<u64>,
        "shape" = shape: Vec<u64>,
        "dtype" = dtype: String,
        "site" = site: Option<Frame>,
    }
    Entry for recorder::Entry {
        "group" = group: u16,
        "signature" = signature: u16,
        "sequence" = sequence: Option<u64>,
        "peer" = peer: Option<u32>,
        "created" = created: Micros,
    }
}
