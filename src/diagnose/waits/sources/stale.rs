//! Tells dumps that an older job left behind: they hold no job id, and every job uses the same file names.

use rustc_hash::FxHashMap;

use super::Logs;
use crate::diagnose::waits::facts::RankDump;
use crate::job::{TimeInterval, zones};
use crate::rules::Tag;

const MINUTE: i64 = 60 * TimeInterval::SECOND;

/// Drops the stale dumps, and gives their ranks.
pub fn remove(logs: &Logs<'_>, dumps: &mut Vec<RankDump<'_>>) -> Vec<u32> {
    let mut stale = older_than_the_others(dumps);
    dumps.retain(|dump| stale.binary_search(&dump.rank).is_err());
    if predate_the_logs(logs, dumps) || contradict_the_logs(logs, dumps) {
        stale.extend(dumps.drain(..).map(|dump| dump.rank));
        stale.sort_unstable();
    }
    stale.dedup();
    stale
}

fn ended(dump: &RankDump<'_>) -> Option<i64> {
    dump.recording.latest.map(|entry| entry.created)
}

/// A dump that ends before the newest begins is stale, unless it is in step with them and only its clock is off.
fn older_than_the_others(dumps: &[RankDump<'_>]) -> Vec<u32> {
    let Some(began) = dumps.iter().max_by_key(|dump| ended(dump)).and_then(|dump| dump.recording.began) else {
        return Vec::new();
    };
    let gap = |dump: &RankDump<'_>| ended(dump).map_or(0, |ended| began.saturating_sub(ended));
    let mut current: FxHashMap<&str, u64> = FxHashMap::default();
    for group in dumps.iter().filter(|dump| gap(dump) <= 0).flat_map(|dump| &dump.recording.groups) {
        let furthest = current.entry(&group.name).or_default();
        *furthest = group.entered.unwrap_or(0).max(*furthest);
    }
    let is_stale = |dump: &&RankDump<'_>| {
        const IN_STEP: u64 = 2;
        let shared =
            dump.recording.groups.iter().filter_map(|group| Some((group.entered?, *current.get(&*group.name)?)));
        let (own, theirs) = shared.max().unwrap_or((0, u64::MAX));
        let timeout = i64::try_from(dump.recording.timeout_ms.unwrap_or(0)).unwrap_or(0).saturating_mul(1000);
        let is_far_older = gap(dump) > timeout.saturating_add(2 * MINUTE) && own.abs_diff(theirs) > IN_STEP;
        // Clocks differ by less than a time zone, and no rank is far ahead of its peers before they start.
        is_far_older
            || gap(dump) > zones::BEYOND_ANY
            || (gap(dump) > 0 && own.saturating_sub(theirs) > IN_STEP && dump.recording.unfinished.len() <= 1)
    };
    dumps.iter().filter(is_stale).map(|dump| dump.rank).collect()
}

/// Dumps are in UTC and logs in any zone.
fn predate_the_logs(logs: &Logs<'_>, dumps: &[RankDump<'_>]) -> bool {
    let stamps = logs.attempt.observations.iter().filter_map(|observation| observation.fact.line.stamp);
    let steps = logs.attempt.processes.iter().filter_map(|process| process.steps.first()?.step.stamp);
    let logged = stamps.chain(steps).filter(|stamp| stamp.has_year).map(|stamp| stamp.micros).min();
    let recorded = dumps.iter().filter_map(ended).max();
    logged
        .zip(recorded)
        .is_some_and(|(logged, recorded)| logged.saturating_sub(recorded) > zones::BEYOND_ANY + 2 * 60 * MINUTE)
}

/// Whether most ranks logged a timeout in a collective beyond any that their own dump knows.
fn contradict_the_logs(logs: &Logs<'_>, dumps: &[RankDump<'_>]) -> bool {
    let furthest = |dump: &RankDump<'_>| {
        let counted = dump.recording.counters.iter().map(|counter| counter.enqueued);
        dump.recording.groups.iter().filter_map(|group| group.entered).chain(counted).max()
    };
    let furthest: FxHashMap<u32, u64> = dumps.iter().filter_map(|dump| Some((dump.rank, furthest(dump)?))).collect();
    let beyond = logs.tagged(Tag::InCollective).filter_map(|matched| {
        Some(matched.found.number::<u64>("sequence")? > *furthest.get(&logs.rank_of(&matched)?)?)
    });
    beyond.map(|is_beyond| if is_beyond { 1 } else { -1 }).sum::<i64>() > 0
}
