//! Messages that compare the ranks themselves: monitored barriers, desync reports, fingerprints, Horovod and JAX.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Logs;
use crate::diagnose::waits::call::{Arguments, Call, Operation, own_frame};
use crate::diagnose::waits::facts::{CallTable, Named, Source, WaitFacts};
use crate::job::Matched;
use crate::ranges::parse_ranks;
use crate::rules::{RuleRole, Tag};

pub fn add<'a>(logs: &Logs<'a>, facts: &mut WaitFacts<'a>) {
    let mut seen = rustc_hash::FxHashSet::default();
    // `[Rank 0]: Rank 5 failed to pass monitoredBarrier in 30000 ms`
    for matched in logs.tagged(Tag::NamesAbsent) {
        facts.has_timeouts = true;
        let list = matched.found.get("ranks").unwrap_or_default();
        if seen.insert(list) {
            for rank in global_ranks(logs, facts, &matched, parse_ranks(list)) {
                name(facts, rank, matched);
            }
        }
    }
    for (rank, matched) in listed_absent(logs, RuleRole::Symptom) {
        name(facts, rank, matched);
    }
    add_desync_snapshot(logs, facts);
    add_fingerprints(logs, facts);
}

/// Notes that another rank reports this one as absent.
fn name<'a>(facts: &mut WaitFacts<'a>, rank: u32, matched: Matched<'a>) {
    facts.rank_facts(rank).named.get_or_insert(Named { citation: matched.into(), host: None, is_unreachable: false });
}

/// The ranks listed one to a line below the last heading of that role in each file.
pub fn listed_absent<'a>(logs: &Logs<'a>, role: RuleRole) -> BTreeMap<u32, Matched<'a>> {
    let mut headings = FxHashMap::default();
    for heading in logs.tagged(Tag::ListsAbsent).filter(|heading| heading.rule.role == role) {
        // In a file of many writers the lists interleave, so the first writer's last heading counts.
        let line = heading.observation.fact.last_line().number;
        headings
            .entry(heading.observation.file)
            .and_modify(|first: &mut u64| *first = line.min(*first))
            .or_insert(line);
    }
    if headings.is_empty() {
        return BTreeMap::new();
    }
    let is_listed = |entry: &Matched<'_>| {
        headings.get(&entry.observation.file).is_some_and(|&line| entry.observation.fact.last_line().number >= line)
    };
    logs.tagged(Tag::AbsentEntry)
        .filter(is_listed)
        .filter_map(|entry| Some((entry.found.rank("ranks")?, entry)))
        .collect()
}

/// Empty if the numbers are those of a sub-group whose members are unknown.
fn global_ranks(logs: &Logs<'_>, facts: &WaitFacts<'_>, matched: &Matched<'_>, ranks: Vec<u32>) -> Vec<u32> {
    if !matched.rule.has_tag(Tag::GroupLocal) {
        return ranks;
    }
    let writer = logs.rank_of(matched);
    let waits = writer.map_or(&[][..], |writer| facts.waits_of(writer));
    let group = waits.iter().find(|wait| wait.source == Source::Timeout).and_then(|wait| wait.group);
    match group.map(|id| &facts[id]).filter(|group| !group.is_world) {
        Some(group) => ranks.into_iter().filter_map(|position| group.listed?.get(position)).collect(),
        None => {
            let is_local = matched.found.rank("group_rank").zip(writer).is_some_and(|(own, global)| own != global);
            let in_sub_group = facts.all_waits().any(|wait| wait.group.is_some_and(|id| !facts[id].is_world));
            if is_local || (group.is_none() && in_sub_group) { Vec::new() } else { ranks }
        }
    }
}

/// The first desync report's table of who started which operation.
fn add_desync_snapshot<'a>(logs: &Logs<'a>, facts: &mut WaitFacts<'a>) {
    const MAX_ROWS: u64 = 16;
    let mut call_table = CallTable { is_final: true, ..CallTable::default() };
    let rows: Vec<Matched<'a>> = logs.tagged(Tag::DesyncStarted).take(256).collect();
    let headings: Vec<Matched<'a>> = logs.tagged(Tag::DesyncSequence).take(256).collect();
    for row in rows.iter().filter(|row| row.observation.process == rows[0].observation.process) {
        let is_above = |heading: &&Matched<'_>| {
            heading.observation.file == row.observation.file
                && row.line.number.wrapping_sub(heading.line.number) < MAX_ROWS
        };
        let Some(sequence) = headings.iter().rfind(is_above).and_then(|heading| heading.found.number("code")) else {
            continue;
        };
        let operation = Operation::parse(row.found.get("operation").unwrap_or_default());
        let ranks = global_ranks(logs, facts, row, parse_ranks(row.found.get("ranks").unwrap_or_default()));
        call_table.calls.extend(
            ranks.into_iter().map(|rank| (rank, sequence, Call::logged(operation, row.observation.file, row.line))),
        );
    }
    facts.call_tables.push(call_table);
}

/// Only what each rank says of itself counts: the peer's fingerprint in its message can be garbage.
fn add_fingerprints<'a>(logs: &Logs<'a>, facts: &mut WaitFacts<'a>) {
    let mut calls = BTreeMap::new();
    let mut first_sequence = None;
    for matched in logs.tagged(Tag::Fingerprint) {
        let (Some(rank), Some(operation)) = (logs.rank_of(&matched), matched.found.get("operation")) else { continue };
        let operation = Operation::parse(operation);
        let dimensions =
            matched.found.get("shape").map(|shape| shape.split([',', ' ']).filter_map(|size| size.parse().ok()));
        let elements = dimensions.map(|sizes| sizes.fold(1, u64::saturating_mul));
        let call = Call {
            arguments: Arguments::new(operation, elements, elements, matched.found.get("dtype").unwrap_or_default()),
            site: own_frame(matched.observation.fact.frames()),
            ..Call::logged(operation, matched.observation.file, matched.line)
        };
        // They met in one check, whatever number each gives it.
        let sequence = *first_sequence.get_or_insert(matched.found.number("sequence").unwrap_or(0));
        calls.entry(rank).or_insert((rank, sequence, call));
    }
    facts
        .call_tables
        .insert(0, CallTable { calls: calls.into_values().collect(), is_final: true, ..CallTable::default() });
}
