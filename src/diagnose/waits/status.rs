//! Sums up each rank in one word: was it waiting, or could it be the one that the others waited for?

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::facts::{Dump, GroupId, RankFacts, Source, Wait, WaitFacts};
use super::vote::{are_few, commonest};
use crate::Role;
use crate::diagnose::candidate::Candidate;
use crate::job::{Attempt, ExitStatus, TimeInterval};
use crate::rules::Tag;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RankStatus {
    Waiting,
    /// It raised an error of its own, or was killed.
    Failed,
    /// Its dump, stack or counters, or a peer's report, show that it was not waiting.
    Elsewhere,
    /// It enqueued collectives that its peers finished, and never finished them itself.
    Stalled,
    /// It entered the collective only after its peers had given up.
    Late,
    /// Its timeout would be in these files, and is not.
    Silent,
    /// Others left a dump and it did not.
    NoDump,
    Unknown,
}

pub struct RankStatuses {
    of_rank: Vec<RankStatus>,
    /// Ranks that lag by a single collective, which also happens to the neighbours of a broken link.
    pub slightly_behind: Vec<u32>,
}

impl RankStatuses {
    pub fn new(attempt: &Attempt<'_>, facts: &WaitFacts<'_>, candidates: &[Candidate<'_>]) -> Self {
        let nothing = RankFacts::default();
        let status = |rank| by_evidence(attempt, facts, rank, facts.ranks.get(&rank).unwrap_or(&nothing));
        let mut statuses = Self { of_rank: (0..facts.rank_count).map(status).collect(), slightly_behind: Vec::new() };
        statuses.note_exits(attempt, facts);
        statuses.note_stuck_watchdogs(facts);
        statuses.note_lags(facts);
        statuses.note_late_arrivals(attempt, facts);
        own_errors(facts, candidates).for_each(|(rank, _)| statuses.set(rank, RankStatus::Failed));
        statuses
    }

    pub fn of(&self, rank: u32) -> RankStatus {
        self.of_rank.get(rank as usize).copied().unwrap_or(RankStatus::Unknown)
    }

    /// Sorted.
    pub fn ranks(&self, statuses: &[RankStatus]) -> Vec<u32> {
        (0..).zip(&self.of_rank).filter(|(_, own)| statuses.contains(own)).map(|(rank, _)| rank).collect()
    }

    fn set(&mut self, rank: u32, status: RankStatus) {
        if let Some(own) = self.of_rank.get_mut(rank as usize) {
            *own = status;
        }
    }

    /// A rank that failed by itself wrote one of the timeouts that bear no rank, or was aborted by its watchdog.
    fn note_exits(&mut self, attempt: &Attempt<'_>, facts: &WaitFacts<'_>) {
        let mut unexplained = facts.unattributed_count;
        for exit in &attempt.exits {
            let process = attempt.process(exit.process);
            let Some(rank) = process.rank.filter(|_| !process.stopped_by_launcher) else { continue };
            let status = match (self.of(rank), exit.status) {
                (RankStatus::Waiting | RankStatus::Failed, _) => continue,
                (_, ExitStatus::Signal(libc::SIGTERM)) => continue,
                (RankStatus::Elsewhere, ExitStatus::Signal(libc::SIGABRT)) => continue,
                (_, ExitStatus::Code(1) | ExitStatus::Signal(libc::SIGABRT)) if !facts.unattributed.is_empty() => {
                    unexplained = unexplained.saturating_sub(1);
                    RankStatus::Waiting
                }
                (_, ExitStatus::Signal(libc::SIGABRT)) => RankStatus::Unknown,
                _ => RankStatus::Failed,
            };
            self.set(rank, status);
        }
        if unexplained > 0 {
            // Some of the silent ranks wrote those. Those left over had to be stopped, or logged fewer steps.
            let silent = self.ranks(&[RankStatus::Silent]);
            let was_stopped =
                |rank: &u32| attempt.process_of_rank(*rank).is_some_and(|id| attempt.process(id).stopped_by_launcher);
            let marked = [silent.iter().copied().filter(was_stopped).collect(), fewer_steps(attempt, &silent)];
            let left_over = marked.into_iter().find(|marked: &Vec<u32>| marked.len() + unexplained == silent.len());
            for rank in silent {
                match &left_over {
                    Some(left_over) if left_over.binary_search(&rank).is_ok() => {}
                    Some(_) => self.set(rank, RankStatus::Waiting),
                    None => self.set(rank, RankStatus::Unknown),
                }
            }
        }
    }

    /// Waiting for a peer can block a watchdog too, so a stuck one stands out only among ranks that timed out.
    fn note_stuck_watchdogs(&mut self, facts: &WaitFacts<'_>) {
        let stuck = facts
            .ranks
            .iter()
            .filter(|(_, rank_facts)| rank_facts.watchdog_stuck.is_some() && rank_facts.waits.is_empty());
        let stuck: Vec<u32> = stuck.map(|(&rank, _)| rank).collect();
        let stands_out = are_few(stuck.len(), self.ranks(&[RankStatus::Waiting]).len());
        for rank in stuck {
            if self.of(rank) != RankStatus::Elsewhere {
                self.set(rank, if stands_out { RankStatus::Elsewhere } else { RankStatus::Waiting });
            }
        }
    }

    fn note_lags(&mut self, facts: &WaitFacts<'_>) {
        let mut furthest: FxHashMap<GroupId, u64> = FxHashMap::default();
        let mut laggards = BTreeMap::<GroupId, BTreeSet<u32>>::new();
        for (&rank, rank_facts) in &facts.ranks {
            let mut lag = 0;
            for wait in rank_facts.waits.iter().filter(|wait| wait.source == rank_facts.waits[0].source) {
                let Some((id, sequence)) = wait.slot().filter(|(id, _)| !facts[*id].is_gloo) else { continue };
                let finished = || facts[id].progress.values().map(|progress| progress.finished).max().unwrap_or(0);
                if wait.call.operation().needs_everyone() && *furthest.entry(id).or_insert_with(finished) >= sequence {
                    lag += usize::from(wait.source == Source::Dump);
                    laggards.entry(id).or_default().insert(rank);
                }
            }
            if lag > 1 {
                self.set(rank, RankStatus::Stalled);
            }
        }
        let few = laggards.into_iter().filter(|(id, ranks)| {
            are_few(ranks.len(), facts[*id].progress.len() - ranks.len().min(facts[*id].progress.len()))
        });
        self.slightly_behind = few.flat_map(|(_, ranks)| ranks).collect::<BTreeSet<_>>().into_iter().collect();
    }

    /// Compares only ranks of one host, whose clock cannot be to blame.
    fn note_late_arrivals(&mut self, attempt: &Attempt<'_>, facts: &WaitFacts<'_>) {
        let timed = || {
            facts.ranks.iter().filter_map(|(&rank, rank_facts)| {
                let wait = rank_facts.waits.iter().find(|wait| wait.source == Source::Timeout)?;
                Some((
                    rank,
                    (attempt.host_of_rank(rank)?, wait.slot()?),
                    wait.ended.filter(|time| !time.estimated)?,
                    wait,
                ))
            })
        };
        let mut first_to_give_up = FxHashMap::default();
        for (_, key, ended, _) in timed() {
            first_to_give_up
                .entry(key)
                .and_modify(|first: &mut i64| *first = ended.earliest.min(*first))
                .or_insert(ended.earliest);
        }
        let is_late = |key, wait: &Wait<'_>| wait.began().is_some_and(|began| began.earliest > first_to_give_up[&key]);
        let late: Vec<u32> = timed().filter(|&(_, key, _, wait)| is_late(key, wait)).map(|(rank, ..)| rank).collect();
        if are_few(late.len(), timed().count() - late.len()) {
            late.into_iter().for_each(|rank| self.set(rank, RankStatus::Late));
        }
    }
}

fn by_evidence(attempt: &Attempt<'_>, facts: &WaitFacts<'_>, rank: u32, rank_facts: &RankFacts<'_>) -> RankStatus {
    let has_dump = matches!(rank_facts.dump, Dump::Read(..));
    let is_elsewhere =
        has_dump || rank_facts.stack.is_some() || rank_facts.behind.is_some() || rank_facts.named.is_some();
    let is_waiting = rank_facts.waits.iter().any(|wait| match wait.source {
        // A peer that is merely late finds the others gone. Gloo's dumps omit sends and receives.
        Source::Failure => !is_elsewhere || wait.call.operation().is_point_to_point(),
        // Horovod and JAX have one rank print the wait of all, though it may be the absent one.
        Source::Timeout if rank_facts.named.is_some() => wait.sequence.is_some() || wait.call.site.is_some(),
        _ => true,
    });
    match rank_facts.dump {
        _ if is_waiting => RankStatus::Waiting,
        _ if is_elsewhere => RankStatus::Elsewhere,
        _ if facts.has_timeouts
            && (attempt.coverage.covers(rank) && attempt.coverage.filtered.is_none() || rank_facts.heard_signal) =>
        {
            RankStatus::Silent
        }
        Dump::Missing if facts.has_dumps => RankStatus::NoDump,
        _ => RankStatus::Unknown,
    }
}

/// The causes that are one rank's own error rather than an outcome of its wait, with their indices.
pub fn own_errors<'s>(
    facts: &'s WaitFacts<'_>,
    candidates: &'s [Candidate<'_>],
) -> impl Iterator<Item = (u32, usize)> + 's {
    let first_timeout = first_timeout(facts);
    candidates.iter().enumerate().filter_map(move |(index, candidate)| {
        let &[rank] = candidate.ranks.as_slice() else { return None };
        let is_error = candidate.role == Role::Cause
            && ![Tag::Exit, Tag::Absence, Tag::Ending, Tag::Mismatch, Tag::Wrapper]
                .into_iter()
                .any(|tag| candidate.has_tag(tag));
        let follows = |wait: &Wait<'_>| {
            let logged = wait.call.line.map(|line| (wait.call.file, line.number)).zip(candidate.position);
            matches!(wait.source, Source::Timeout | Source::Failure)
                && logged.is_some_and(|(waited, raised)| waited.0 != raised.0 || waited.1 < raised.1)
        };
        let mut waits = facts.waits_of(rank).iter();
        (is_error && !waits.any(follows) && !is_teardown_error(candidate, first_timeout)).then_some((rank, index))
    })
}

pub fn first_timeout(facts: &WaitFacts<'_>) -> Option<TimeInterval> {
    facts
        .all_waits()
        .filter(|wait| wait.source == Source::Timeout)
        .filter_map(|wait| wait.ended)
        .min_by_key(|time| time.latest)
}

/// An ordinary exception after the timeouts comes from the teardown. A GPU's fault can surface that late, and counts.
pub fn is_teardown_error(candidate: &Candidate<'_>, first_timeout: Option<TimeInterval>) -> bool {
    candidate.category == crate::Category::Exception
        && first_timeout.zip(candidate.time).is_some_and(|(timeout, raised)| timeout.precedes(raised))
}

/// Those of the ranks that logged fewer steps than most ranks did.
pub fn fewer_steps(attempt: &Attempt<'_>, ranks: &[u32]) -> Vec<u32> {
    let last_step = |rank| attempt.process(attempt.process_of_rank(rank)?).steps.last()?.step.number;
    let usual = commonest(attempt.ranks().filter_map(|(rank, _)| last_step(rank))).filter(|&(_, count)| count > 1);
    let is_behind = |rank: &u32| last_step(*rank).zip(usual).is_some_and(|(own, (usual, _))| own < usual);
    ranks.iter().copied().filter(is_behind).collect()
}
