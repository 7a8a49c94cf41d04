//! Whether each rank's last entry in a gloo dump is a wait. Its own mark cannot tell: a collective that
//! timed out is retired, and one that has just succeeded may not be yet.

use std::collections::BTreeMap;

use super::dumps::wait_of;
use crate::diagnose::waits::call::Operation;
use crate::diagnose::waits::facts::{Dump, GroupId, RankDump, Source, Wait, WaitFacts};

/// Ranks with their last entry.
type Waiters<'a> = Vec<(u32, Wait<'a>)>;

pub fn settle_last_entries(facts: &mut WaitFacts<'_>) {
    let mut lowest = BTreeMap::new();
    for ((id, sequence), waiters) in last_entries(facts) {
        let progress = &facts[id].progress;
        let lowest =
            *lowest.entry(id).or_insert_with(|| progress.values().map(|progress| progress.entered).min().unwrap_or(0));
        let is_unfinished = |rank: u32| facts.waits_of(rank).iter().any(|wait| wait.source == Source::Dump);
        let (unfinished, retired): (Waiters<'_>, Waiters<'_>) =
            waiters.iter().partition(|(rank, _)| is_unfinished(*rank));
        let is_majority = 2 * waiters.len() >= progress.len();
        let needs_everyone = waiters.iter().all(|(_, wait)| wait.call.operation().needs_everyone());
        let lacks_member = match unfinished.is_empty() {
            true => lowest.saturating_add(1) == sequence && is_majority && needs_everyone,
            false => lowest < sequence,
        };
        // A callback retires an entry a moment after its call has returned. If a peer has it as completed, so it was.
        let reports_completion = |&(rank, _): &(u32, Wait<'_>)| matches!(facts.ranks[&rank].dump, Dump::Read(_, own) if own.reports_completion);
        let was_completed = !facts.has_timeouts && needs_everyone && retired.iter().any(reports_completion);
        let has_failed = lacks_member || (2 * unfinished.len() >= waiters.len() && !was_completed);
        let is_waiting = |&(rank, wait): &(u32, Wait<'_>)| match facts.waits_of(rank).first() {
            None => has_failed,
            Some(logged) if logged.call.operation().is_point_to_point() => false,
            // A rank that arrived late logs a lost peer in the collective after its dump's last.
            Some(logged) if logged.source == Source::Failure && !is_majority => has_failed,
            Some(logged) => {
                has_failed || [Operation::Unknown, wait.call.operation()].contains(&logged.call.operation())
            }
        };
        let revived: Waiters<'_> = retired.into_iter().filter(is_waiting).collect();
        if revived.is_empty() && !has_failed {
            for (rank, _) in unfinished {
                facts.rank_facts(rank).waits.retain(|wait| wait.slot() != Some((id, sequence)));
            }
        }
        revived.into_iter().for_each(|(rank, wait)| facts.add_wait(Some(rank), wait));
    }
}

fn last_entries<'a>(facts: &mut WaitFacts<'a>) -> BTreeMap<(GroupId, u64), Waiters<'a>> {
    let dumps = facts.ranks.iter().filter_map(|(&rank, rank_facts)| match rank_facts.dump {
        Dump::Read(file, recording) => Some(RankDump { rank, file, recording }),
        _ => None,
    });
    let mut by_collective = BTreeMap::<_, Waiters<'a>>::new();
    for dump in dumps.collect::<Vec<_>>() {
        if let Some(wait) = dump.recording.latest.and_then(|entry| wait_of(facts, &dump, &entry))
            && let Some(slot) = wait.slot().filter(|(id, _)| facts[*id].is_gloo)
        {
            by_collective.entry(slot).or_default().push((dump.rank, wait));
        }
    }
    by_collective
}
