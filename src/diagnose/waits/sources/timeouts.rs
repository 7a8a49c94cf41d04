//! What the ranks logged as they gave up: timeouts, counters, dump signals and lost peers.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Logs;
use crate::diagnose::waits::call::{Arguments, Call, Operation, own_frame};
use crate::diagnose::waits::facts::{CallTable, Group, GroupId, Progress, Source, Wait, WaitFacts};
use crate::job::{Matched, ProcessId};
use crate::ranges::MAX_RANKS;
use crate::rules::{RuleRole, Tag};

/// A process prints one timeout several times, and works queued behind it time out too.
const MAX_WAITS: usize = 4;

pub fn add<'a>(logs: &Logs<'a>, facts: &mut WaitFacts<'a>) {
    let mut counters: FxHashMap<ProcessId, Vec<Matched<'a>>> = FxHashMap::default();
    for matched in logs.tagged(Tag::Counters) {
        counters.entry(matched.observation.process).or_default().push(matched);
    }
    let is_flat = has_one_group(logs);
    let mut call_tables = BTreeMap::<GroupId, CallTable<'a>>::new();
    // Where the watchdog's lines bear a rank, one without is the copy that `terminate` prints.
    let has_ranks = logs.tagged(Tag::Timeout).any(|matched| logs.rank_of(&matched).is_some());
    let is_copy = |matched: &Matched<'_>| {
        has_ranks && logs.rank_of(matched).is_none() && matched.observation.fact.frames().is_empty()
    };
    for matched in
        logs.tagged(Tag::Timeout).filter(|matched| !matched.rule.has_tag(Tag::WatchdogStuck) && !is_copy(matched))
    {
        facts.has_timeouts |= matched.rule.role == RuleRole::Symptom;
        let (rank, mut wait) = (logs.rank_of(&matched), wait_of(&matched, Source::Timeout));
        if rank.is_some_and(|rank| repeats(facts.waits_of(rank), &wait)) {
            merge(facts, rank, &wait);
            continue;
        }
        let own = counters.get(&matched.observation.process).filter(|_| rank.is_some()).map_or(&[][..], Vec::as_slice);
        let counter = own.iter().take(4 * MAX_WAITS).find(|counter| {
            counter.found.number::<u64>("sequence").is_none_or(|sequence| Some(sequence) == wait.sequence)
        });
        wait.group = match (counter, matched.found.get("group")) {
            (Some(counter), _) => group_of(facts, counter, rank),
            (None, Some(_)) => group_of(facts, &matched, rank),
            (None, None) => (is_flat && wait.sequence.is_some()).then(|| facts.world()),
        };
        if let Some((rank, (id, sequence))) = rank.zip(wait.slot()) {
            let enqueued = counter.and_then(|counter| counter.found.number("enqueued"));
            note_progress(&mut facts[id], rank, sequence, enqueued);
            let call_table = call_tables.entry(id).or_insert_with(|| CallTable {
                group: Some(id),
                is_final: true,
                ..CallTable::default()
            });
            call_table.calls.push((rank, sequence, wait.call));
        }
        facts.rank_count = facts.rank_count.max(gathered_from(&matched).unwrap_or(0));
        facts.add_wait(rank, wait);
    }
    facts.call_tables.extend(call_tables.into_values());
    add_dump_signals(logs, facts);
    add_stuck_watchdogs(logs, facts);
    add_failures(logs, facts);
    let victims = [Tag::Timeout, Tag::PeerClosed].into_iter().flat_map(|tag| logs.tagged(tag));
    let nameless = victims.filter(|matched| {
        logs.rank_of(matched).is_none()
            && !is_copy(matched)
            && (matched.rule.has_tag(Tag::Timeout) || !matched.observation.fact.frames().is_empty())
    });
    let counts: BTreeMap<usize, u64> =
        nameless.map(|matched| (matched.index, matched.observation.fact.count())).collect();
    facts.unattributed_count += counts.values().sum::<u64>().min(MAX_RANKS.into()) as usize;
}

/// Whether nothing hints at groups other than the world.
fn has_one_group(logs: &Logs<'_>) -> bool {
    let is_global = |matched: Matched<'_>| {
        let ranks = matched.found.rank("group_rank").map(|own| (own, logs.rank_of(&matched)));
        ranks.is_none_or(|(own, global)| Some(own) == global)
            && matched.found.get("group").is_none_or(|name| name == "0")
    };
    logs.tagged(Tag::InCollective).chain(logs.tagged(Tag::Counters)).all(is_global)
}

fn wait_of<'a>(matched: &Matched<'a>, source: Source) -> Wait<'a> {
    let (found, fact) = (matched.found, matched.observation.fact);
    // The frames of the link that holds the match; an earlier link is another error.
    let link = fact.exception().and_then(|exception| {
        let holds = |link: &&crate::read::Link| link.matches.iter().any(|(own, _)| std::ptr::eq(own, found));
        exception.links.iter().find(holds)
    });
    let frames = link.map_or(&[][..], |link| &link.frames);
    let operation = found.get("operation").map_or_else(|| Operation::of_traceback(frames), Operation::parse);
    let call = Call {
        arguments: Arguments::new(operation, found.number("input"), found.number("output"), ""),
        site: own_frame(frames),
        ..Call::logged(operation, matched.observation.file, matched.line)
    };
    Wait {
        sequence: found.number("sequence"),
        ended: matched.observation.time,
        waited_ms: found.number("waited_ms").or_else(|| found.number("limit_ms")),
        ..Wait::new(source, call)
    }
}

fn repeats(known: &[Wait<'_>], wait: &Wait<'_>) -> bool {
    let logged = || known.iter().filter(|known| known.source == Source::Timeout);
    logged().count() >= MAX_WAITS || logged().any(|known| wait.sequence.is_none() || known.sequence == wait.sequence)
}

/// A repeat may add the traceback that the first line lacked.
fn merge<'a>(facts: &mut WaitFacts<'a>, rank: Option<u32>, repeat: &Wait<'a>) {
    let waits = rank.map(|rank| &mut facts.rank_facts(rank).waits);
    if let Some(first) = waits.and_then(|waits| waits.iter_mut().find(|wait| wait.source == Source::Timeout)) {
        if first.call.operation() == Operation::Unknown {
            first.call.arguments = repeat.call.arguments;
        }
        first.call.site = first.call.site.or(repeat.call.site);
        first.waited_ms = first.waited_ms.or(repeat.waited_ms);
    }
}

/// `None` for a group known only by its number in that process, which its siblings share.
fn group_of<'a>(facts: &mut WaitFacts<'a>, matched: &Matched<'a>, rank: Option<u32>) -> Option<GroupId> {
    let (name, purpose) = (matched.found.get("group")?, matched.found.get("purpose").unwrap_or_default());
    let is_own_rank = matched.found.rank("group_rank").zip(rank).is_none_or(|(own, global)| own == global);
    if purpose == "default_pg" || (name == "0" && is_own_rank) {
        return Some(facts.world());
    }
    let is_shared = matched.found.get("shared_name").is_some() || !matched.rule.has_tag(Tag::Counters);
    let fits = |known: &Group<'_>| known.listed.zip(rank).is_none_or(|(members, rank)| members.contains(rank));
    is_shared.then(|| facts.find_or_add(Group { name, purpose, ..Group::default() }, fits))
}

/// The logged count of completed works mixes in sends and receives and may be garbage, so the timeout's number decides.
fn note_progress(group: &mut Group<'_>, rank: u32, sequence: u64, enqueued: Option<u64>) {
    const MAX_QUEUE: u64 = 10_000;
    let entered = enqueued.filter(|enqueued| enqueued.wrapping_sub(sequence) < MAX_QUEUE).unwrap_or(sequence);
    let finished = sequence.saturating_sub(1);
    let progress = group.progress.entry(rank).or_insert(Progress { entered, finished });
    *progress = Progress { entered: progress.entered.max(entered), finished: progress.finished.min(finished) };
}

/// `OpType=_ALLGATHER_BASE, NumelIn=512, NumelOut=4096` shows that the group has 8 ranks.
fn gathered_from(matched: &Matched<'_>) -> Option<u32> {
    let (input, output): (u64, u64) = (matched.found.number("input")?, matched.found.number("output")?);
    let (part, whole) = match matched.found.get("operation")? {
        "_ALLGATHER_BASE" | "ALLGATHER" => (input, output),
        "_REDUCE_SCATTER_BASE" | "REDUCE_SCATTER" => (output, input),
        _ => return None,
    };
    let size = whole.checked_div(part).filter(|size| size * part == whole)?;
    u32::try_from(size).ok().filter(|&size| size <= MAX_RANKS)
}

/// `Received a global timeout from another rank … Last enqueued NCCL work: 12, last completed NCCL work: 11.`
/// Its counters are those of the process's first group, the world.
fn add_dump_signals<'a>(logs: &Logs<'a>, facts: &mut WaitFacts<'a>) {
    let awaited = facts.all_waits().filter_map(Wait::slot).filter(|(id, _)| facts[*id].is_world);
    let mut awaited = awaited.map(|(_, sequence)| sequence).min();
    let mut idle = Vec::new();
    for matched in logs.tagged(Tag::DumpSignal) {
        facts.has_timeouts |= matched.rule.is_finding();
        facts.rank_count = facts.rank_count.max(matched.found.rank("messenger").map_or(0, |rank| rank + 1));
        let Some(rank) = logs.rank_of(&matched) else { continue };
        facts.rank_facts(rank).heard_signal = true;
        let count = |name| matched.found.number::<i64>(name).map(|count| count.max(0).unsigned_abs());
        let Some((entered, finished)) = count("enqueued").zip(count("completed")) else { continue };
        if finished > entered || !facts.waits_of(rank).is_empty() {
            continue;
        }
        let world = facts.world();
        facts[world].progress.entry(rank).or_insert(Progress { entered, finished });
        if entered > finished {
            let wait =
                Wait::new(Source::Counters, Call::logged(Operation::Unknown, matched.observation.file, matched.line));
            facts.add_wait(Some(rank), Wait { group: Some(world), sequence: Some(finished + 1), ..wait });
            awaited = awaited.or(Some(finished + 1));
        } else {
            idle.push((rank, entered, matched));
        }
    }
    for (rank, _, matched) in idle.into_iter().filter(|(_, entered, _)| Some(*entered) < awaited) {
        facts.rank_facts(rank).behind = Some(matched.into());
    }
}

/// `Heartbeat monitor timed out! … workMetaList_.size()=7`
fn add_stuck_watchdogs<'a>(logs: &Logs<'a>, facts: &mut WaitFacts<'a>) {
    for matched in logs.tagged(Tag::WatchdogStuck) {
        facts.has_timeouts = true;
        if let Some(rank) = logs.rank_of(&matched) {
            let rank_facts = facts.rank_facts(rank);
            rank_facts.watchdog_stuck.get_or_insert(matched.into());
            rank_facts.queued = rank_facts.queued.or(matched.found.number("queued"));
        }
    }
}

/// A rank that lost a peer was in a collective too. Losing the store says less: a background thread polls it.
fn add_failures<'a>(logs: &Logs<'a>, facts: &mut WaitFacts<'a>) {
    let in_main_thread = |matched: &Matched<'_>| {
        !matched.rule.has_tag(Tag::StoreClosed) || !matched.observation.fact.frames().is_empty()
    };
    let others = [Tag::Aborted, Tag::RendezvousWait].into_iter().flat_map(|tag| logs.tagged(tag));
    for matched in logs.tagged(Tag::PeerClosed).filter(in_main_thread).chain(others) {
        let wait = Wait { sequence: None, ..wait_of(&matched, Source::Failure) };
        match logs.rank_of(&matched) {
            Some(rank) if facts.waits_of(rank).iter().any(|known| known.source != Source::Dump) => {}
            None if wait.call.site.is_none() => {}
            rank => facts.add_wait(rank, wait),
        }
    }
}
