//! Whether ranks that were found waiting were stuck, or merely caught while the job ran or was being ended.

use super::facts::{Dump, Source};
use super::origin::WaitAnalysis;
use crate::Role;
use crate::diagnose::candidate::Candidate;
use crate::job::Attempt;
use crate::rules::Tag;

/// Without a timeout, only dumps can show a hang, and those of a running job must not be taken for one.
pub fn is_shown_by_dumps(analysis: WaitAnalysis<'_, '_>, candidates: &[Candidate<'_>]) -> bool {
    const JUST_BEFORE: std::ops::Range<i64> = -1..2;
    // A rank that was seen to leave needs no second explanation.
    if candidates.iter().any(|candidate| {
        candidate.role == Role::Cause && candidate.has_tag(Tag::Absence) && !candidate.ranks.is_empty()
    }) {
        return false;
    }
    let facts = analysis.facts;
    let nameless = facts.unattributed.iter().filter(|wait| wait.source == Source::Dump).count();
    let is_live = |rank: u32| match facts.ranks[&rank].dump {
        Dump::Read(file, recording) => {
            let written = analysis.attempt.files[file.0].modified.zip(recording.latest);
            written.is_some_and(|(written, entry)| {
                JUST_BEFORE.contains(&written.saturating_sub(entry.created / 1_000_000))
            })
        }
        _ => false,
    };
    let stacks = facts
        .ranks
        .values()
        .filter(|own| own.stack.is_some() || own.waits.iter().any(|wait| wait.source == Source::Stack))
        .count();
    nameless > 1
        || analysis.graph.nodes.iter().any(|node| match node.wait.source {
            Source::Dump => {
                let was_finished = node.wait.slot().is_some_and(|(id, sequence)| {
                    !facts[id].is_gloo && facts[id].progress.values().any(|progress| progress.finished >= sequence)
                });
                !was_finished && !node.waiting.iter().all(|&rank| is_live(rank))
            }
            Source::Stack => stacks > 1,
            _ => false,
        })
}

/// Whether the absent ranks were preempted, evicted or cancelled before the others gave up on them.
pub fn was_ended_first(attempt: &Attempt<'_>, absent: &[u32], candidates: &[Candidate<'_>]) -> bool {
    const COMPARED: usize = 64;
    let timeouts =
        || candidates.iter().filter(|candidate| candidate.role == Role::Symptom && candidate.has_tag(Tag::Timeout));
    let hosts = attempt.hosts_of_ranks(absent);
    let endings = candidates.iter().filter(|candidate| {
        candidate.role == Role::Cause && candidate.has_tag(Tag::Ending) && !candidate.has_tag(Tag::Exit)
    });
    timeouts().next().is_some()
        && endings.take(COMPARED).any(|ending| {
            let is_on_their_hosts = !ending.hosts.is_empty() && ending.hosts.iter().all(|host| hosts.contains(host));
            timeouts().all(|timeout| ending.came_before(timeout) || (is_on_their_hosts && !timeout.came_before(ending)))
        })
}
