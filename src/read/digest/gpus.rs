//! The stored form of `nvidia-smi` output.

use super::line::Line;
use super::wire::{Count, wire, wire_enum};
use crate::read::smi;

wire! {
    GpuStatus for smi::GpuStatus { "driver" = driver: Option<String>, "cuda" = cuda: Option<String>, "gpus" = gpus: Vec<Gpu> }
    Gpu for smi::Gpu {
        "index" = index: Option<u32>,
        "model" = model: Option<String>,
        "bus_id" = bus_id: Option<u64>,
        "samples" = samples: Count,
        "busy_samples" = busy_samples: Count,
        "busy_percent_sum" = busy_percent_sum: Count,
        "busy_line" = busy_line: Option<Line>,
        "conditions" = conditions: Vec<Condition>,
    }
    Condition for smi::Condition { "kind" = kind: ConditionKind, "line" = line: Line, "samples" = samples: Count }
}

wire_enum! {
    ConditionKind for smi::ConditionKind {
        "thermal_slowdown" = ThermalSlowdown,
        "power_brake" = PowerBrake,
        "hardware_slowdown" = HardwareSlowdown,
        "uncorrectable_ecc" = UncorrectableEcc,
        "repair_pending" = RepairPending,
        "repair_failed" = RepairFailed,
        "needs_reset" = NeedsReset,
        "reset_when_idle" = ResetWhenIdle,
        "needs_peer_drain" = NeedsPeerDrain,
        "needs_imex_recovery" = NeedsImexRecovery,
        "lost" = Lost,
        "narrow_pcie_link" = NarrowPcieLink,
        "nvlink_down" = NvlinkDown,
    }
}
