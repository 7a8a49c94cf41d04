//! NCCL's RAS reports, which someone asked of the live job.

use rustc_hash::FxHashMap;

use super::Logs;
use crate::diagnose::ras::{self, Problem};
use crate::diagnose::waits::facts::{Named, WaitFacts};
use crate::job::Matched;
use crate::ranges::parse_ranks;
use crate::rules::Tag;

pub fn add<'a>(logs: &Logs<'a>, facts: &mut WaitFacts<'a>, is_hung: bool) {
    for flagged in ras::flagged(logs.attempt) {
        // Counts differ in any running job. They mean something once a later report shows the same.
        let is_absent = match flagged.problem {
            Problem::Missing => true,
            Problem::Behind(is_still) => is_still.unwrap_or(facts.has_timeouts || is_hung),
            Problem::Error(_) => false,
        };
        if let Some(rank) = flagged.rank.filter(|_| is_absent) {
            facts.has_timeouts = true;
            facts.rank_facts(rank).named.get_or_insert(Named {
                citation: flagged.citation,
                host: Some(flagged.host),
                is_unreachable: flagged.problem == Problem::Missing,
            });
        }
    }
    let mut lines: Vec<Matched<'a>> =
        [Tag::RasCount, Tag::RasRank].into_iter().flat_map(|tag| logs.tagged(tag)).collect();
    let is_unreachable = logs.tagged(Tag::RasUnreachable).next().is_some();
    if lines.is_empty() && !is_unreachable {
        return;
    }
    let mut by_pid: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    for (rank, process) in logs.attempt.ranks() {
        by_pid.entry(process.pid.unwrap_or(0)).or_default().push(rank);
    }
    let name = |facts: &mut WaitFacts<'a>, matched: Matched<'a>, pid: &str, position: Option<u32>| {
        let host = matched.found.get("peer").map(|address| logs.attempt.host_of_address(address));
        let same_pid = matched.found.number(pid).and_then(|pid| by_pid.get(&pid)).map_or(&[][..], Vec::as_slice);
        let on_host =
            same_pid.iter().copied().find(|&rank| same_pid.len() == 1 || logs.attempt.host_of_rank(rank) == host);
        if let Some(rank) = on_host.or(position) {
            facts.has_timeouts = true;
            facts.rank_facts(rank).named.get_or_insert(Named {
                citation: matched.into(),
                host,
                is_unreachable: matched.rule.has_tag(Tag::RasProcess),
            });
        }
    };

    // A communicator's counts are adjacent lines, the highest first:
    //   14 ranks have launched up to operation 912
    //   Rank 11 has launched up to operation 911 -- GPU 3 managed by process 70412 on node 10.8.1.7
    lines.sort_by_key(|matched| (matched.observation.file, matched.line.number));
    let is_next = |a: &Matched<'_>, b: &Matched<'_>| {
        a.observation.file == b.observation.file && a.line.number + 1 == b.line.number
    };
    for communicator in lines.chunk_by(is_next) {
        let most = &communicator[0];
        let repeated = most.observation.fact.repeats.as_ref().and_then(|repeats| repeats.last_match.as_ref());
        let is_still = repeated.map(|last| last.get("launched") == most.found.get("launched"));
        if !is_still.unwrap_or(facts.has_timeouts || is_hung) {
            continue;
        }
        let is_world = size(communicator) >= facts.rank_count;
        let mut launched = 0;
        for &line in communicator {
            if line.rule.has_tag(Tag::RasCount) || line.found.get("launched").or(line.found.get("idle")).is_some() {
                launched = line.found.number::<u64>("launched").unwrap_or(0);
            }
            if line.rule.has_tag(Tag::RasRank) && Some(launched) < most.found.number("launched") {
                name(facts, line, "process", line.found.rank("ranks").filter(|_| is_world));
            }
        }
    }

    if is_unreachable {
        // `The missing rank: 11` counts within a communicator. It passes for the global rank if no other is missing.
        let missing: Vec<u32> = logs
            .tagged(Tag::RasMissing)
            .flat_map(|line| parse_ranks(line.found.get("ranks").unwrap_or_default()))
            .take(2)
            .collect();
        for process in logs.tagged(Tag::RasProcess) {
            name(facts, process, "code", missing.first().copied().filter(|_| missing.len() == 1));
        }
    }
}

fn size(communicator: &[Matched<'_>]) -> u32 {
    let is_alone = |line: &Matched<'_>| line.found.get("launched").or(line.found.get("idle")).is_some();
    communicator
        .iter()
        .map(|line| line.found.rank("tasks").unwrap_or(is_alone(line).into()))
        .fold(0, u32::saturating_add)
}
