//! Flight-recorder dumps: each rank's groups, progress, unfinished entries and history.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::{Logs, stale};
use crate::diagnose::waits::call::{Arguments, Call, Operation};
use crate::diagnose::waits::facts::{
    CallTable, Dump, Group, GroupId, History, Progress, RankDump, Source, Wait, WaitFacts,
};
use crate::job::{Attempt, FileId};
use crate::read::Content;
use crate::read::recorder::{self, Entry, Signature};

pub fn add<'a>(logs: &Logs<'a>, facts: &mut WaitFacts<'a>) {
    let mut dumps = newest_of_each_rank(logs.attempt, facts);
    facts.stale_dumps = stale::remove(logs, &mut dumps);
    for rank in facts.stale_dumps.clone() {
        facts.rank_facts(rank).dump = Dump::Missing;
    }
    facts.has_dumps = !dumps.is_empty();
    // Listed groups come first, so that a rank whose dump lacks the list finds them.
    for dump in &dumps {
        for group in dump.recording.groups.iter().filter(|group| group.members.count() > 0) {
            facts.rank_count = facts.rank_count.max(group.members.end());
            find_group(facts, dump, group);
        }
    }
    let mut call_tables = BTreeMap::new();
    for dump in &dumps {
        add_dump(facts, dump, &mut call_tables);
    }
    facts.call_tables.extend(call_tables.into_values());
    set_aside_early_dumps(facts);
}

/// A rank may have dumped twice, or in both forms. Gloo has a recorder of its own, so its dump is kept beside NCCL's.
fn newest_of_each_rank<'a>(attempt: &'a Attempt<'a>, facts: &mut WaitFacts<'a>) -> Vec<RankDump<'a>> {
    let mut newest: BTreeMap<(u32, bool), RankDump<'a>> = BTreeMap::new();
    let mut prefixes = FxHashSet::default();
    for (file, reading, process) in attempt.artifacts() {
        let Content::Recording(recording) = &reading.content else { continue };
        let Some(rank) = attempt.process(process).rank else {
            let first =
                recording.unfinished.first().and_then(|entry| Some((entry.sequence, recording.resolve(entry)?.1)));
            facts.unattributed.extend(
                first.map(|(sequence, signature)| Wait {
                    sequence,
                    ..Wait::new(Source::Dump, call_of(signature, file))
                }),
            );
            facts.unattributed_count = facts.unattributed.len();
            continue;
        };
        prefixes.extend(split_at_rank(&reading.name).map(|(_, prefix)| prefix));
        facts.rank_facts(rank).dump = Dump::Unusable;
        if !recording.is_damaged {
            let dump = RankDump { rank, file, recording };
            let worth = |dump: &RankDump<'_>| {
                let has_frames = dump.recording.signatures.iter().any(|signature| signature.site.is_some());
                (dump.recording.latest.map(|entry| entry.created), has_frames)
            };
            let kept = newest.entry((rank, recording.groups.iter().any(is_gloo))).or_insert(dump);
            *kept = if worth(&dump) > worth(kept) { dump } else { *kept };
        }
    }
    // A file that was cut off too early to be recognised is known by its name.
    let names = attempt.files.iter().map(|file| file.name.as_str()).chain(attempt.unread.iter().copied());
    for (rank, prefix) in names.filter_map(split_at_rank) {
        if prefixes.contains(&prefix) {
            facts.rank_facts(rank).dump = Dump::Unusable;
        }
    }
    newest.into_values().collect()
}

/// The last number in a file's own name, and what stands around it.
fn split_at_rank(path: &str) -> Option<(u32, (&str, &str))> {
    crate::file_names::last_number(path.rsplit('/').next()?)
}

fn is_gloo(group: &recorder::Group) -> bool {
    group.library == "gloo"
}

/// Names are reused by groups with other members, so both must agree. `None` if neither is known, as in 2.2.
fn find_group<'a>(facts: &mut WaitFacts<'a>, dump: &RankDump<'a>, group: &'a recorder::Group) -> Option<GroupId> {
    let listed = Some(&group.members).filter(|members| members.count() > 0);
    let (is_world, is_gloo) = (group.is_world(), is_gloo(group));
    let fits = |known: &Group<'_>| {
        known.is_gloo == is_gloo
            && (is_world
                || match (known.listed, listed) {
                    (Some(known), None) => known.contains(dump.rank),
                    (known, listed) => known == listed,
                })
    };
    let new = Group { name: &group.name, purpose: &group.purpose, is_world, is_gloo, listed, ..Group::default() };
    (is_world || !dump.recording.version.is_empty()).then(|| facts.find_or_add(new, fits))
}

fn add_dump<'a>(facts: &mut WaitFacts<'a>, dump: &RankDump<'a>, call_tables: &mut BTreeMap<GroupId, CallTable<'a>>) {
    let RankDump { rank, file, recording } = *dump;
    let calls: Rc<[Call<'a>]> = recording.signatures.iter().map(|signature| call_of(signature, file)).collect();
    for group in recording.groups.iter().filter(|group| group.is_numbered) {
        let Some((entered, id)) = group.entered.and_then(|entered| Some((entered, find_group(facts, dump, group)?)))
        else {
            continue;
        };
        let first_unfinished = recording.unfinished.iter().find_map(|entry| {
            entry.sequence.filter(|_| recording.resolve(entry).is_some_and(|(own, _)| std::ptr::eq(own, group)))
        });
        let finished = first_unfinished.map_or(entered, |sequence| sequence.saturating_sub(1));
        facts[id].progress.insert(rank, Progress { entered, finished });
        let call_table = call_tables.entry(id).or_insert_with(|| CallTable {
            group: Some(id),
            is_final: true,
            ..CallTable::default()
        });
        call_table.histories.push(History { rank, newest: entered, indices: &group.history, calls: Rc::clone(&calls) });
    }
    let mut waits: Vec<Wait<'a>> =
        recording.unfinished.iter().filter_map(|entry| wait_of(facts, dump, entry)).collect();
    if recording.latest.is_none() {
        waits.extend(counted_waits(facts, dump));
    }
    let rank_facts = facts.rank_facts(rank);
    rank_facts.waits.extend(waits);
    if !matches!(rank_facts.dump, Dump::Read(..)) {
        rank_facts.dump = Dump::Read(file, recording);
    }
}

/// With the recorder off, or keeping only unfinished entries, the counters are all there is.
fn counted_waits<'a>(facts: &mut WaitFacts<'a>, dump: &RankDump<'a>) -> Vec<Wait<'a>> {
    let call = Call { arguments: Arguments::default(), shape: &[], site: None, file: dump.file, line: None };
    let mut waits = Vec::new();
    for counter in &dump.recording.counters {
        let group = (counter.local_id == 0).then(|| facts.world());
        if counter.enqueued > counter.completed {
            waits.push(Wait { group, sequence: Some(counter.completed + 1), ..Wait::new(Source::Dump, call) });
        }
        // Its peers' entries may count collectives alone, where the counters count sends and receives too.
        if let Some(world) = group.filter(|_| dump.recording.counters.len() == 1) {
            facts[world]
                .progress
                .insert(dump.rank, Progress { entered: counter.enqueued, finished: counter.completed });
        }
    }
    waits
}

pub fn call_of(signature: &Signature, file: FileId) -> Call<'_> {
    let operation = Operation::parse(&signature.operation);
    let arguments = Arguments::new(operation, signature.input_elements, signature.output_elements, &signature.dtype);
    Call { arguments, shape: &signature.shape, site: signature.site.as_ref(), file, line: None }
}

pub fn wait_of<'a>(facts: &mut WaitFacts<'a>, dump: &RankDump<'a>, entry: &Entry) -> Option<Wait<'a>> {
    let (group, signature) = dump.recording.resolve(entry)?;
    let id = find_group(facts, dump, group);
    let peer = entry.peer.and_then(|position| match &facts[id?] {
        Group { is_world: true, .. } => Some(position).filter(|&rank| rank < facts.rank_count),
        group => group.listed?.get(position),
    });
    let sequence = entry.sequence.filter(|_| group.is_numbered);
    Some(Wait { group: id, sequence, peer, ..Wait::new(Source::Dump, call_of(signature, dump.file)) })
}

/// A rank cannot lack a collective that needs everyone and that a peer finished: its dump predates the others.
fn set_aside_early_dumps(facts: &mut WaitFacts<'_>) {
    let mut early = Vec::new();
    for call_table in &facts.call_tables {
        let Some(group) = call_table.group.map(|id| &facts[id]).filter(|group| !group.is_gloo) else { continue };
        let mut passed = 0;
        call_table.for_each(|rank, sequence, call| {
            if sequence > passed && call.operation().needs_everyone() && group.progress[&rank].finished >= sequence {
                passed = sequence;
            }
        });
        // One collective can finish without a member that called another.
        early
            .extend(group.progress.iter().filter(|(_, progress)| progress.entered + 1 < passed).map(|(&rank, _)| rank));
    }
    for rank in early {
        let rank_facts = facts.rank_facts(rank);
        (rank_facts.dump, rank_facts.waits) = (Dump::Unusable, Vec::new());
    }
}
