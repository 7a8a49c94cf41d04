//! NCCL's COLL lines, counted per process and communicator.
//!
//! A communicator's address means nothing in another process. Its members are matched by the id in their init lines or,
//! without those, by being all that have a communicator of that size.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::diagnose::candidate::Citation;
use crate::diagnose::waits::call::{Arguments, Call, Operation};
use crate::diagnose::waits::facts::{CallTable, Source, Wait, WaitFacts};
use crate::diagnose::waits::vote::commonest;
use crate::job::{Attempt, FileId, Process, ProcessId};
use crate::read::{self, Calls};
use crate::rules::Tag;

/// In the order of NCCL's numbers for them.
const DATA_TYPES: [&str; 10] =
    ["int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64", "bfloat16"];

type Members<'a> = Vec<(u32, FileId, &'a Calls)>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Id(&'a str),
    /// The size, and how many communicators of that size the process used before.
    Size(u32, usize),
}

pub fn add<'a>(attempt: &'a Attempt<'a>, facts: &mut WaitFacts<'a>, is_hung: bool) {
    let is_stuck = facts.has_timeouts || is_hung;
    for (key, members) in communicators(attempt) {
        let Some((usual, holders)) = commonest(members.iter().map(|(_, _, calls)| calls.count)) else { continue };
        if 2 * holders <= members.len() {
            continue;
        }
        // Without a timeout, a lower count is as likely a log that was cut or not flushed.
        let has_laggard = is_stuck && members.iter().any(|(_, _, calls)| calls.count < usual);
        let level = || members.iter().filter(|(_, _, calls)| calls.count == usual).map(|(_, _, calls)| number(calls));
        let is_aligned =
            is_stuck || matches!(key, Key::Id(_)) || (level().min() == level().max() && level().min() > Some(Some(0)));
        let mut call_table = CallTable { is_final: true, ..CallTable::default() };
        for &(rank, file, calls) in &members {
            let Some(last) = calls.latest.last() else { continue };
            if calls.count == usual && is_aligned {
                // Equal counts are the only proof that no line was lost and the calls line up.
                let numbered = calls.latest.iter().rev().zip((0..=usual).rev());
                call_table.calls.extend(numbered.map(|(call, sequence)| (rank, sequence, call_of(call, file))));
            }
            if has_laggard && calls.count < usual {
                // In a smaller group it may be behind because it waits in another.
                if calls.size == Some(facts.rank_count) {
                    facts.rank_facts(rank).behind = Some(Citation::Line(file, &last.line));
                }
            } else if has_laggard && calls.size == Some(facts.rank_count) && facts.waits_of(rank).is_empty() {
                facts.add_wait(Some(rank), Wait::new(Source::Counters, call_of(last, file)));
            }
        }
        facts.call_tables.extend((is_stuck || !call_table.calls.is_empty()).then_some(call_table));
    }
}

fn communicators<'a>(attempt: &'a Attempt<'a>) -> BTreeMap<Key<'a>, Members<'a>> {
    let callers: Vec<(ProcessId, &Process<'_>)> =
        (0..).map(ProcessId).zip(&attempt.processes).filter(|(_, process)| !process.calls.is_empty()).collect();
    if callers.is_empty() {
        return BTreeMap::new();
    }
    let ids: FxHashMap<(ProcessId, u64), &str> = (attempt.tagged(Tag::Identity))
        .filter_map(|matched| {
            Some((
                (matched.observation.process, u64::from_str_radix(matched.found.get("comm")?, 16).ok()?),
                matched.found.get("comm_id")?,
            ))
        })
        .collect();
    // On one node whose every process has a device of its own, that device's number is the rank.
    let devices: Vec<Option<u32>> = callers.iter().map(|(_, own)| device(own)).collect();
    let are_ranks = callers.iter().all(|(_, own)| own.rank.is_none() && own.host == callers[0].1.host)
        && callers[0].1.calls.iter().any(|(_, calls)| calls.size == Some(callers.len() as u32))
        && devices
            .iter()
            .copied()
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .eq((0..callers.len() as u32).map(Some));
    let mut all: BTreeMap<Key<'a>, Members<'a>> = BTreeMap::new();
    for (&(id, process), device) in callers.iter().zip(devices) {
        let Some(rank) = process.rank.or(device.filter(|_| are_ranks)) else { continue };
        for (index, &(file, calls)) in process.calls.iter().enumerate() {
            let Some(size) = calls.size else { continue };
            let by_size =
                || Key::Size(size, process.calls[..index].iter().filter(|(_, own)| own.size == Some(size)).count());
            let by_id = ids.get(&(id, calls.communicator)).filter(|id| !id.trim_start_matches('0').is_empty());
            all.entry(by_id.map_or_else(by_size, |id| Key::Id(id))).or_default().push((rank, file, calls));
        }
    }
    let world = attempt.coverage.rank_count.max(callers.len() as u32);
    all.retain(|key, members| match *key {
        Key::Id(_) => members.iter().all(|(_, _, calls)| calls.size >= Some(members.len() as u32)),
        Key::Size(size, _) => size == world || (size as usize == members.len() && callers.len() as u32 == world),
    });
    all
}

/// From `host:pid:tid [2] NCCL INFO`.
fn device(process: &Process<'_>) -> Option<u32> {
    let (lead, _) = process.calls.first()?.1.latest.last()?.line.text.split_once("] NCCL INFO")?;
    lead.rsplit_once('[')?.1.parse().ok()
}

/// NCCL's own number of the last call, which stays 0 on one node.
fn number(calls: &Calls) -> Option<u64> {
    u64::from_str_radix(calls.latest.last()?.line.text.split_once("opCount ")?.1.split(' ').next()?, 16).ok()
}

fn call_of(call: &read::Call, file: FileId) -> Call<'_> {
    let operation = Operation::parse(&call.operation);
    let dtype = DATA_TYPES.get(call.datatype as usize).copied().unwrap_or_default();
    let arguments = Arguments::new(operation, Some(call.elements), Some(call.elements), dtype);
    Call { arguments, ..Call::logged(operation, file, &call.line) }
}
