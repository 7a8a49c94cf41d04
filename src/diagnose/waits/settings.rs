//! The environment variables that would show more next time. Their names changed between PyTorch versions.

use super::facts::WaitFacts;
use crate::job::Attempt;
use crate::rules::Tag;

pub const COMPARE_CALLS: &str = "TORCH_DISTRIBUTED_DEBUG=DETAIL";

pub fn for_next_run(attempt: &Attempt<'_>, facts: &WaitFacts<'_>) -> Vec<String> {
    let waits: Vec<&str> = attempt.tagged(Tag::Timeout).map(|matched| matched.rule.id.as_str()).collect();
    let all_from = |prefixes: &[&str]| {
        !waits.is_empty() && waits.iter().all(|id| prefixes.iter().any(|prefix| id.starts_with(prefix)))
    };
    let settings: &[&str] = if all_from(&["gloo.", "barrier."]) || facts.groups.iter().any(|group| group.is_gloo) {
        // Gloo writes no dump by itself.
        &[COMPARE_CALLS]
    } else if all_from(&["horovod."]) {
        &["HOROVOD_LOG_LEVEL=debug"]
    } else if all_from(&["jax."]) {
        &["NCCL_DEBUG=INFO"]
    } else if facts.has_dumps {
        &["TORCH_NCCL_ENABLE_TIMING=1", "NCCL_DEBUG=INFO"]
    } else {
        match stated_version(attempt).unwrap_or_else(|| implied_version(attempt)) {
            version if version < (2, 2) => &["NCCL_DESYNC_DEBUG=1", "NCCL_DEBUG=INFO"],
            version if version < (2, 8) => &[
                "TORCH_NCCL_TRACE_BUFFER_SIZE=2000",
                "TORCH_NCCL_DUMP_ON_TIMEOUT=1",
                "TORCH_NCCL_DEBUG_INFO_TEMP_FILE=<shared folder>/rank_",
                "NCCL_DEBUG=INFO",
            ],
            version if version < (2, 15) => &[
                "TORCH_FR_BUFFER_SIZE=2000",
                "TORCH_NCCL_DUMP_ON_TIMEOUT=1",
                "TORCH_FR_DUMP_TEMP_FILE=<shared folder>/rank_",
                "NCCL_DEBUG=INFO",
            ],
            _ => &[
                "TORCH_FR_BUFFER_SIZE=2000",
                "TORCH_FR_DUMP_ON_TIMEOUT=1",
                "TORCH_FR_DUMP_TEMP_FILE=<shared folder>/rank_",
                "NCCL_DEBUG=INFO",
            ],
        }
    };
    settings.iter().map(|&setting| setting.to_owned()).collect()
}

fn stated_version(attempt: &Attempt<'_>) -> Option<(u32, u32)> {
    let is_torch = |name: &str| name.to_ascii_lowercase().ends_with("torch");
    let stated = attempt.tagged(Tag::Version).find(|matched| matched.found.get("group").is_some_and(is_torch))?;
    let mut numbers = stated.found.get("version")?.split(|c: char| !c.is_ascii_digit()).map(str::parse);
    numbers.next()?.ok().zip(numbers.next()?.ok())
}

/// The oldest version that words its timeouts this way. Later ones of the same backend still read the older names.
fn implied_version(attempt: &Attempt<'_>) -> (u32, u32) {
    let mut timeouts = attempt.tagged(Tag::InCollective).filter(|matched| matched.rule.id.starts_with("nccl"));
    let has_counters = attempt.tagged(Tag::Counters).chain(attempt.tagged(Tag::DumpSignal)).next().is_some();
    match timeouts.next() {
        Some(matched) if matched.rule.id.starts_with("nccl2.") => (2, 15),
        Some(matched) if !has_counters && !matched.line.text.contains("[rank") && matched.line.stamp.is_none() => {
            (2, 1)
        }
        _ => (2, 2),
    }
}
