//! The stored form of inspected ranks, RAS reports and Inspector's timings.

use super::line::Frame;
use super::wire::{Count, Rank, Size, wire, wire_enum};
use crate::read::{inspector, live, ras};

wire! {
    Inspection for live::Inspection {
        "own" = own: Probe,
        "workers" = workers: Vec<Probe>,
        "variables" = variables: Vec<(String, String)>,
    }
    Probe for live::Probe {
        "pid" = pid: u32,
        "state" = state: String,
        "cpu_percent" = cpu_percent: u32,
        "system_call" = system_call: String,
        "awaited" = awaited: Option<Awaited>,
        "frames" = frames: Vec<Frame>,
        "has_moved" = has_moved: bool,
        "has_traffic" = has_traffic: bool,
        "has_woken" = has_woken: bool,
    }
    Awaited for live::Awaited {
        "kind" = kind: AwaitedKind,
        "name" = name: String,
        "file_system" = file_system: Option<String>,
        "holder" = holder: Option<u32>,
    }
    RasReport for ras::RasReport { "communicators" = communicators: Vec<Communicator>, "is_still" = is_still: Option<bool> }
    Communicator for ras::Communicator { "size" = size: u32, "members" = members: Vec<Member> }
    Member for ras::Member {
        "position" = position: Rank,
        "peer" = host: String,
        "pid" = pid: Option<u32>,
        "launched" = launched: Option<u64>,
        "error" = error: Option<u32>,
    }
    Timing for inspector::Timing { "key" = key: u64, "position" = position: Rank, "size" = size: Size, "micros" = micros: Count }
}

wire_enum! {
    AwaitedKind for live::AwaitedKind { "file" = File, "lock" = Lock, "pipe" = Pipe, "socket" = Socket }
}
