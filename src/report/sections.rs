//! The report's sections as tables, which every format draws in its own way.

use super::words::{self, count, duration};
use crate::ranges::{brief_ranks, name_ranks, parse_ranks};
use crate::{Breakdown, Comparison, DeviceMemory, Event, Performance, Report, Stacks, Table, Timeline, Wait, Waits};

fn table<const N: usize>(title: &str, header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Table {
    let mut table = Table {
        title: title.to_owned(),
        header: header.map(str::to_owned).into(),
        rows: rows.into_iter().map(Vec::from).collect(),
    };
    for column in (0..N).rev() {
        if table.rows.iter().all(|row| row[column].is_empty()) {
            table.header.remove(column);
            table.rows.iter_mut().for_each(|row| drop(row.remove(column)));
        }
    }
    table
}

/// All that has rows, except the timeline.
pub fn all(report: &Report) -> Vec<Table> {
    let mut tables = of_diagnosis(report);
    tables.extend(Some(environment(report)).filter(|table| !table.rows.is_empty()));
    tables
}

/// The same without the environment.
pub fn of_diagnosis(report: &Report) -> Vec<Table> {
    let mut tables: Vec<Table> = report.waits.iter().map(waits).collect();
    tables.extend(report.stacks.iter().map(|own| stacks(own, false)));
    tables.extend([differences(report), rank_states(report)]);
    if let Some(performance) = &report.performance {
        tables.extend(performance.baseline.iter().map(baseline));
        tables.push(step_time(performance));
        tables.push(memory(performance));
        tables.extend(performance.memory.first().map(memory_owners));
    }
    tables.push(clocks(report));
    tables.retain(|table| !table.rows.is_empty());
    tables
}

pub fn waits(waits: &Waits) -> Table {
    let rows = waits.waits.iter().map(|wait| {
        [name_ranks(&wait.waiting), collective(wait), awaited(wait), wait.called_from.clone().unwrap_or_default()]
    });
    let title = format!("Who waits for whom{}", left_out(waits.omitted));
    table(&title, ["waiting", "in", "for", "called from"], rows)
}

/// `all_reduce #48211 of group 3`.
pub fn collective(wait: &Wait) -> String {
    let sequence = wait.sequence.map(|number| format!(" #{number}")).unwrap_or_default();
    let group = match (wait.groups, &wait.group) {
        (2.., Some(purpose)) => format!(" of {} groups ({purpose})", wait.groups),
        (2.., None) => format!(" of {} groups", wait.groups),
        (_, Some(name)) => format!(" of group {name}"),
        (_, None) => String::new(),
    };
    format!("{}{sequence}{group}", wait.operation)
}

pub fn awaited(wait: &Wait) -> String {
    match (wait.waiting_for.as_slice(), wait.in_cycle) {
        ([], true) => "each other".to_owned(),
        ([], false) => "no known rank".to_owned(),
        (ranks, true) => format!("{}, in a deadlock", name_ranks(ranks)),
        (ranks, false) => name_ranks(ranks),
    }
}

fn left_out(number: u32) -> String {
    if number == 0 { String::new() } else { format!(" ({number} more left out)") }
}

pub fn rank_states(report: &Report) -> Table {
    let rows = report.ranks.groups.iter().map(|group| {
        let ranks = parse_ranks(&group.ranks);
        let steps =
            group.last_steps.map(|(low, high)| if low == high { low.to_string() } else { format!("{low}-{high}") });
        [
            group.state.to_string(),
            ranks.len().to_string(),
            brief_ranks(&ranks),
            steps.unwrap_or_default(),
            group.detail.clone(),
        ]
    });
    table("Final state of the ranks", ["state", "count", "ranks", "last step", "what happened"], rows)
}

pub fn timeline(timeline: &Timeline) -> Table {
    let rows = timeline.events.iter().map(|event| {
        let source = event.evidence.as_ref().map(words::source).unwrap_or_default();
        [clock(event), offset(event), event.kind.name().to_owned(), happening(event), source]
    });
    let title = format!("Timeline{}", left_out(timeline.omitted));
    table(&title, ["time", "offset", "kind", "event", "source"], rows)
}

/// `2026-03-14 10:03:52 (estimated)`.
fn clock(event: &Event) -> String {
    let Some(time) = &event.time else { return String::new() };
    format!("{}{}", time.split('.').next().unwrap_or(time), if event.time_estimated { " (estimated)" } else { "" })
}

pub fn offset(event: &Event) -> String {
    event.seconds.map(words::offset).unwrap_or_default()
}

pub fn happening(event: &Event) -> String {
    let attempt = event.earlier_attempt.map(|attempt| format!("Attempt {attempt}: ")).unwrap_or_default();
    let spread = (event.spread_seconds >= 1.0).then(|| format!(" (over {})", duration(event.spread_seconds)));
    format!("{attempt}{}{}", event.title.trim_end_matches('.'), spread.unwrap_or_default())
}

pub fn clocks(report: &Report) -> Table {
    let rows = report.clocks.iter().map(|clock| {
        let ran =
            format!("{} {}", duration(clock.ahead_seconds), if clock.ahead_seconds < 0.0 { "behind" } else { "ahead" });
        let reason = if clock.time_zone { "time zone" } else { "skew" };
        let basis = match clock.shared_moments {
            0 => "the node's digest".to_owned(),
            moments => count(moments as usize, "shared moment"),
        };
        [clock.clock.clone(), ran, reason.to_owned(), basis]
    });
    table("Clock corrections", ["clock", "ran", "likely", "estimated from"], rows)
}

pub fn environment(report: &Report) -> Table {
    let own = &report.environment;
    let models = (!own.gpu_models.is_empty()).then(|| own.gpu_models.join(", "));
    let job = [("Job", &own.job_id), ("Scheduler", &own.scheduler), ("Nodes", &own.nodes), ("GPU model", &models)];
    let job = job.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value.clone()?]));
    let gpus = own.culprit_gpus.iter().map(|gpu| {
        let (index, address) =
            (gpu.index.map(|index| format!("index {index}")), gpu.pci_address.as_ref().map(|own| format!("PCI {own}")));
        let parts: Vec<String> = [gpu.model.clone(), gpu.host.clone(), index, address].into_iter().flatten().collect();
        [gpu.rank.map_or_else(|| "GPU at fault".to_owned(), |rank| format!("GPU of rank {rank}")), parts.join(", ")]
    });
    let versions = report.job.versions.iter().map(|(name, version)| [name.clone(), version.clone()]);
    table("Environment", ["item", "value"], job.chain(gpus).chain(versions))
}

pub fn step_time(performance: &Performance) -> Table {
    let mean = performance.step.filter(|_| performance.ranks.len() > 1).map(|step| ("mean".to_owned(), step));
    let ranks = performance
        .ranks
        .iter()
        .map(|rank| (format!("{}{}", rank.label, if rank.straggler { " (straggler)" } else { "" }), rank.step));
    let rows = mean.into_iter().chain(ranks).map(|(label, step)| {
        let [compute, communication, input, sync, idle] = step.parts().map(|(_, ms)| share(ms, &step));
        [label, format!("{:.1} ms", step.total_ms), compute, communication, input, sync, idle]
    });
    table("Step time by rank", ["rank", "step", "compute", "communication", "input", "sync", "idle"], rows)
}

pub fn share(ms: f64, step: &Breakdown) -> String {
    format!("{:.0}%", 100.0 * ms / step.total_ms.max(f64::MIN_POSITIVE))
}

pub fn device(memory: &DeviceMemory) -> String {
    let owner = memory.rank.map_or_else(|| memory.file.clone(), |rank| format!("rank {rank}"));
    format!("{owner}, GPU {}", memory.device)
}

pub fn memory(performance: &Performance) -> Table {
    let rows = performance.memory.iter().map(|memory| {
        let [reserved, allocated, fragmented, peak] =
            [memory.reserved_bytes, memory.allocated_bytes, memory.fragmented_bytes, memory.peak_bytes]
                .map(words::memory);
        let failed = memory.failed_request_bytes.map(words::memory).unwrap_or_default();
        [device(memory), reserved, allocated, fragmented, peak, failed]
    });
    table("GPU memory", ["device", "reserved", "allocated", "fragmented", "peak", "failed request"], rows)
}

pub fn memory_owners(memory: &DeviceMemory) -> Table {
    let rows = memory.owners.iter().map(|owner| {
        [
            words::memory(owner.bytes),
            owner.kind.to_string(),
            owner.place.clone(),
            owner.module.clone().unwrap_or_default(),
        ]
    });
    table(&format!("Largest owners of memory on {}", device(memory)), ["size", "kind", "allocated at", "module"], rows)
}

/// The tree of calls. With `is_brief`, only from where the ranks part.
pub fn stacks(stacks: &Stacks, is_brief: bool) -> Table {
    let calls = &stacks.calls;
    let is_trunk = |depth: &u32| {
        calls.iter().filter(|own| own.depth == *depth).count() == 1 && calls.iter().any(|own| own.depth > *depth)
    };
    // The calls that all ranks share are not indented, or a deep stack would push the fork off the page.
    let trunk = (0..).take_while(is_trunk).count().saturating_sub(1) as u32;
    let rows = calls.iter().filter(|own| !is_brief || own.depth >= trunk).map(|own| {
        let branch = own.depth.checked_sub(trunk + 1).map(|inner| format!("{}╰ ", "· ".repeat(inner.min(32) as usize)));
        [
            format!("{}{}", branch.unwrap_or_default(), own.place),
            own.processes.to_string(),
            brief_ranks(&parse_ranks(&own.ranks)),
        ]
    });
    table(&format!("Where the ranks stand{}", left_out(stacks.omitted)), ["call", "count", "ranks"], rows)
}

pub fn differences(report: &Report) -> Table {
    let rows = report.differences.iter().flatten().map(|own| {
        let [here, there] = [&own.evidence, &own.baseline_evidence].map(|line| line.as_ref().map(words::source));
        [own.summary.clone(), here.unwrap_or_default(), there.unwrap_or_default()]
    });
    table("What changed since the baseline", ["change", "in this run", "in the baseline"], rows)
}

pub fn baseline(comparison: &Comparison) -> Table {
    let rows = comparison.changes.iter().filter(|change| change.before.max(change.after) >= 0.05).map(|change| {
        let [before, after] = [change.before, change.after].map(|value| format!("{value:.1} {}", change.unit));
        let relative = (change.before > 0.0).then(|| format!("{:+.0}%", 100.0 * (change.after / change.before - 1.0)));
        [change.measure.clone(), before, after, relative.unwrap_or_default()]
    });
    table("Compared with the baseline", ["measure", "baseline", "this run", "change"], rows)
}
