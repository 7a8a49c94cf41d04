//! The stored form of Slurm's records.

use super::line::Line;
use super::wire::{Count, wire};
use crate::read::accounting;

wire! {
    Record for accounting::Record {
        "job" = job: String,
        "raw_job" = raw_job: Option<String>,
        "step" = step: Option<String>,
        "state" = state: String,
        "cancelled_by" = cancelled_by: Option<u32>,
        "exit_code" = exit_code: u8,
        "may_lack_128" = may_lack_128: bool,
        "signal" = signal: u8,
        "nodes" = nodes: Vec<String>,
        "failed_nodes" = failed_nodes: Vec<String>,
        "user" = user: Option<String>,
        "uid" = uid: Option<u32>,
        "gpus" = gpus: Option<u32>,
        "seconds" = seconds: Option<Count>,
        "limit_seconds" = limit_seconds: Option<Count>,
        "peak_memory" = peak_memory: Option<String>,
        "requested_memory" = requested_memory: Option<String>,
        "line" = line: Line,
    }
}
