//! How each rank ended, and where it ran.

use std::collections::BTreeMap;

use super::candidate::Candidate;
use super::resolve::fold;
use super::timeline::training_steps;
use crate::job::Attempt;
use crate::ranges::fold_ranks;
use crate::rules::Tag;
use crate::{Category, HostRanks, RankGroup, RankState, Ranks, Report, Role, Verdict};

/// Beyond these, ranks that failed each in its own way are grouped by state alone.
const MOST_DETAILED: usize = 32;

/// `candidates` are ranked, and `report` has its verdict, findings, waits and summary.
pub fn of(attempt: &Attempt<'_>, candidates: &[Candidate<'_>], report: &Report) -> Ranks {
    let count = attempt.ranks().last().map_or(0, |(rank, _)| rank + 1).max(attempt.coverage.rank_count);
    let mut states = States { is_settled: vec![false; count as usize], groups: BTreeMap::new() };
    let groups = fold::groups(candidates);
    let settle = |states: &mut States, state_of: &dyn Fn(&Candidate<'_>) -> Option<RankState>| {
        for (group, state) in groups.iter().filter_map(|group| Some((group, state_of(group.first())?))) {
            let ranks = group.members.iter().flat_map(|member| &member.ranks);
            states.settle(state, &predicate(group.first()), ranks.copied());
        }
    };
    let is_seen = &attempt.seen_ranks();

    // The first state that fits a rank is the one that it gets.
    settle(&mut states, &at_fault);
    let top = report.findings.first().filter(|_| report.verdict != Verdict::Healthy);
    states.settle(RankState::Suspect, "", top.into_iter().flat_map(|top| &top.look_at.ranks).copied().filter(is_seen));
    settle(&mut states, &in_consequence);
    for wait in report.waits.iter().flat_map(|waits| &waits.waits) {
        states.settle(RankState::Waiting, &format!("waited in {}", wait.operation), wait.waiting.iter().copied());
    }
    let stopped = attempt.ranks().filter(|(_, process)| process.stopped_by_launcher).map(|(rank, _)| rank);
    states.settle(RankState::Stopped, "stopped by the launcher", stopped);
    settle(&mut states, &on_exit);
    let rest = match top {
        Some(top) if top.category == Category::Scheduler => RankState::Stopped,
        None if report.job.finished => RankState::Finished,
        _ => RankState::Quiet,
    };
    states.settle(rest, "", (0..count).filter(is_seen));
    states.settle(RankState::Missing, "", 0..count);

    let groups = states.groups.into_iter().map(|((state, detail), ranks)| {
        let processes = ranks.iter().filter_map(|&rank| attempt.process_of_rank(rank));
        let steps = processes
            .filter_map(|id| training_steps(&attempt.process(id).steps).rev().find_map(|timed| timed.step.number));
        RankGroup { state, detail, last_steps: steps.clone().min().zip(steps.max()), ranks: fold_ranks(&ranks) }
    });
    Ranks { groups: groups.collect(), placement: placement(attempt) }
}

struct States {
    is_settled: Vec<bool>,
    groups: BTreeMap<(RankState, String), Vec<u32>>,
}

impl States {
    fn settle(&mut self, state: RankState, detail: &str, ranks: impl Iterator<Item = u32>) {
        let is_open =
            |&rank: &u32| self.is_settled.get_mut(rank as usize).is_some_and(|is| !std::mem::replace(is, true));
        let ranks: Vec<u32> = ranks.filter(is_open).collect();
        if !ranks.is_empty() {
            let detail = if self.groups.len() < MOST_DETAILED { detail } else { "" };
            self.groups.entry((state, detail.to_owned())).or_default().extend(ranks);
        }
    }
}

fn at_fault(candidate: &Candidate<'_>) -> Option<RankState> {
    match (candidate.role, candidate.category) {
        (Role::Cause, _) => Some(RankState::Culprit),
        (Role::Warning, Category::Straggler) => Some(RankState::Suspect),
        _ => None,
    }
}

fn in_consequence(candidate: &Candidate<'_>) -> Option<RankState> {
    let is_reported_by_other = [Tag::Exit, Tag::Opinion, Tag::Wrapper, Tag::Ending, Tag::Absence]
        .into_iter()
        .any(|tag| candidate.has_tag(tag));
    let state = if candidate.has_tag(Tag::Timeout) { RankState::Waiting } else { RankState::Failed };
    (candidate.role == Role::Symptom && !is_reported_by_other).then_some(state)
}

fn on_exit(candidate: &Candidate<'_>) -> Option<RankState> {
    let is_stop = [Tag::Sigterm, Tag::Sigkill, Tag::Ending].into_iter().any(|tag| candidate.has_tag(tag));
    let is_end = candidate.role == Role::Symptom && (is_stop || candidate.has_tag(Tag::Exit));
    is_end.then_some(if is_stop { RankState::Stopped } else { RankState::Failed })
}

/// Its title without the subject, which the group gives.
fn predicate(candidate: &Candidate<'_>) -> String {
    fold::word(candidate, candidate.title.strip_prefix("{who} ").unwrap_or(&candidate.title), "this rank")
}

fn placement(attempt: &Attempt<'_>) -> Vec<HostRanks> {
    let mut by_host: BTreeMap<&String, (Vec<u32>, Vec<Option<u32>>)> = BTreeMap::new();
    for (rank, process) in attempt.ranks() {
        if let Some(host) = &process.host {
            let (ranks, gpus) = by_host.entry(host).or_default();
            ranks.push(rank);
            gpus.push(process.gpu);
        }
    }
    let mut hosts = Vec::from_iter(by_host);
    hosts.sort_by_key(|(_, (ranks, _))| ranks[0]);
    let hosts = hosts.into_iter().map(|(host, (ranks, gpus))| HostRanks {
        host: host.clone(),
        ranks: fold_ranks(&ranks),
        gpus: gpus.into_iter().collect::<Option<_>>().unwrap_or_default(),
    });
    hosts.collect()
}
