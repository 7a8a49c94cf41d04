//! Follows the waits to where they end.

use std::collections::BTreeSet;

use super::call::Operation;
use super::facts::{Dump, Source, Wait, WaitFacts};
use super::graph::Graph;
use super::status::{RankStatus, RankStatuses, fewer_steps};
use super::vote::{are_few, camps, minority};
use crate::job::Attempt;

/// Rank lists are sorted.
pub enum Origin<'s, 'a> {
    /// At ranks whose own error or death is reported already.
    Failed(Vec<u32>),
    /// At ranks that never arrived, and logged no error.
    Absent { ranks: Vec<u32>, is_certain: bool },
    /// At ranks that wait in a collective which their peers never issued.
    FewOutOfStep(Vec<u32>),
    /// At two sides in different calls, neither of which can be blamed.
    Divided([&'s Wait<'a>; 2]),
    /// Nowhere. `blamed` is the minority that left the others' order, if there is one.
    Deadlock { nodes: Vec<usize>, blamed: Vec<u32> },
    /// The files do not show where.
    Unknown,
}

impl Origin<'_, '_> {
    pub fn ranks(&self) -> &[u32] {
        match self {
            Self::Failed(ranks)
            | Self::Absent { ranks, .. }
            | Self::FewOutOfStep(ranks)
            | Self::Deadlock { blamed: ranks, .. } => ranks,
            Self::Divided(_) | Self::Unknown => &[],
        }
    }
}

/// All that is known of the waits.
#[derive(Clone, Copy)]
pub struct WaitAnalysis<'s, 'a> {
    pub attempt: &'a Attempt<'a>,
    pub facts: &'s WaitFacts<'a>,
    pub statuses: &'s RankStatuses,
    pub graph: &'s Graph<'s, 'a>,
}

impl<'s, 'a> WaitAnalysis<'s, 'a> {
    /// Tries the kinds of evidence from the most direct to the least.
    pub fn origin(&self) -> Origin<'s, 'a> {
        let awaited = self.graph.awaited(self.facts);
        self.failed()
            .or_else(|| self.seen_elsewhere(&awaited))
            .or_else(|| self.without_timeout_or_dump(&awaited))
            .or_else(|| self.cycle())
            .or_else(|| self.out_of_step())
            .or_else(|| self.in_another_call())
            .unwrap_or(Origin::Unknown)
    }

    pub fn waiter_count(&self) -> usize {
        self.statuses.ranks(&[RankStatus::Waiting]).len().max(self.facts.unattributed_count)
    }

    fn has_open_wait(&self) -> bool {
        self.graph.nodes.iter().any(|node| node.is_open) || !self.facts.unattributed.is_empty()
    }

    /// The ranks of these statuses that some wait lacks or, failing that, may lack.
    fn lacked(&self, statuses: &[RankStatus], awaited: &BTreeSet<u32>) -> Vec<u32> {
        let all = self.statuses.ranks(statuses);
        let is_lacked = |rank: &u32| {
            awaited.contains(rank) || matches!(self.statuses.of(*rank), RankStatus::Stalled | RankStatus::Late)
        };
        let certain: Vec<u32> = all.iter().copied().filter(is_lacked).collect();
        if certain.is_empty() && self.has_open_wait() { all } else { certain }
    }

    /// Awaited or not: a rank whose GPU faults has usually enqueued the collective first.
    fn failed(&self) -> Option<Origin<'s, 'a>> {
        Some(self.statuses.ranks(&[RankStatus::Failed])).filter(|ranks| !ranks.is_empty()).map(Origin::Failed)
    }

    fn seen_elsewhere(&self, awaited: &BTreeSet<u32>) -> Option<Origin<'s, 'a>> {
        let ranks = self.lacked(&[RankStatus::Elsewhere, RankStatus::Stalled, RankStatus::Late], awaited);
        let is_named = |rank: &u32| self.facts.ranks.get(rank).is_some_and(|rank_facts| rank_facts.named.is_some());
        let (waiters, named) = (self.waiter_count(), ranks.iter().filter(|rank| is_named(rank)).count());
        if named > 1 && named == self.facts.rank_count as usize {
            // Each is waited for in one tensor while it waits in another.
            return Some(Origin::Deadlock { nodes: Vec::new(), blamed: Vec::new() });
        }
        if ranks.is_empty() || (waiters == 0 && named == 0) {
            return None;
        }
        if let [node] = &self.graph.nodes[..]
            && node.wait.slot().is_some()
            && named == 0
            && ranks.len() > 1
            && are_few(waiters, ranks.len())
        {
            return Some(Origin::FewOutOfStep(node.waiting.clone()));
        }
        let is_certain =
            named == ranks.len() || (ranks.len() <= waiters && (self.facts.has_timeouts || self.facts.has_dumps));
        Some(Origin::Absent { ranks, is_certain })
    }

    /// Ranks that left no timeout or no dump. Many of those are more likely ranks that were stopped early, or not copied.
    fn without_timeout_or_dump(&self, awaited: &BTreeSet<u32>) -> Option<Origin<'s, 'a>> {
        let waiters = self.waiter_count();
        let mut ranks = self.lacked(&[RankStatus::Silent], awaited);
        let all_silent = ranks.len();
        if ranks.is_empty() {
            ranks = self.missing_dumps_that_explain_a_wait();
        }
        let lacks_dump = |rank: &u32| self.facts.ranks.get(rank).is_none_or(|own| matches!(own.dump, Dump::Missing));
        if self.facts.has_dumps && ranks.iter().any(lacks_dump) {
            ranks.retain(lacks_dump);
        }
        let behind = fewer_steps(self.attempt, &ranks);
        if are_few(behind.len(), waiters) {
            ranks = behind;
        }
        // Gloo's waiters fail together, each as its neighbour leaves; a launcher can stop NCCL's before their watchdog fires.
        let fail_together = self.facts.all_waits().any(|wait| wait.call.site.is_some() && wait.sequence.is_none());
        let is_plausible = are_few(ranks.len(), waiters)
            || (all_silent > 0 && ranks.len() <= waiters && (fail_together || self.fill_hosts(&ranks)));
        let is_known = ranks.iter().all(|&rank| self.attempt.process_of_rank(rank).is_some());
        let is_certain = all_silent == 1 && is_known && waiters > 1 && waiters + 1 == self.facts.rank_count as usize;
        (is_plausible && !ranks.is_empty()).then_some(Origin::Absent { ranks, is_certain })
    }

    /// The ranks without a dump, if they are all that some collective lacks.
    fn missing_dumps_that_explain_a_wait(&self) -> Vec<u32> {
        let is_unheard = |rank: &u32| matches!(self.statuses.of(*rank), RankStatus::NoDump | RankStatus::Unknown);
        let mut gaps = BTreeSet::new();
        for node in self.graph.nodes.iter().filter(|node| node.lacking().all(|rank| is_unheard(&rank))) {
            // A cut-off dump may be the culprit's, so nobody beside it is blamed for having none.
            if node.absent.iter().all(|&rank| self.statuses.of(rank) == RankStatus::NoDump) {
                gaps.extend(&node.absent);
            }
        }
        if gaps.is_empty() && self.has_open_wait() && self.statuses.ranks(&[RankStatus::Unknown]).is_empty() {
            return self.statuses.ranks(&[RankStatus::NoDump]);
        }
        gaps.into_iter().collect()
    }

    /// Whether the ranks are all that one host has.
    fn fill_hosts(&self, ranks: &[u32]) -> bool {
        let [host] = &self.attempt.hosts_of_ranks(ranks)[..] else { return false };
        let on_host = self.attempt.ranks().filter(|(_, process)| process.host.as_ref() == Some(host));
        on_host.map(|(rank, _)| rank).eq(ranks.iter().copied())
    }

    fn cycle(&self) -> Option<Origin<'s, 'a>> {
        let nodes = self.graph.cycle();
        if nodes.is_empty() {
            // Without peers on record, a job whose every rank receives, or sends, is still a deadlock.
            let operation = self.graph.nodes.first()?.wait.call.operation();
            let all_alike = self.graph.nodes.iter().all(|node| node.is_open && node.wait.call.operation() == operation);
            let is_whole = self.waiter_count() == self.facts.rank_count as usize && self.waiter_count() > 1;
            return (matches!(operation, Operation::Send | Operation::Receive) && all_alike && is_whole)
                .then(|| Origin::Deadlock { nodes: (0..self.graph.nodes.len()).collect(), blamed: Vec::new() });
        }
        let votes =
            nodes.iter().flat_map(|&index| self.graph.nodes[index].waiting.iter().map(move |&rank| (rank, index)));
        let blamed = minority(&camps(votes, |&index| index));
        Some(Origin::Deadlock { nodes, blamed })
    }

    /// All ranks wait, but a few in an earlier or a later collective of the same group.
    fn out_of_step(&self) -> Option<Origin<'s, 'a>> {
        if !self.statuses.ranks(&[RankStatus::Silent, RankStatus::NoDump]).is_empty() {
            return None;
        }
        let behind = &self.statuses.slightly_behind;
        if let [early, late] = &self.graph.nodes[..]
            && early.wait.slot().zip(late.wait.slot()).is_some_and(|(early, late)| early.0 == late.0)
            && self.statuses.ranks(&[RankStatus::Unknown]).is_empty()
        {
            let (operation, counts) = (early.wait.call.operation(), (early.waiting.len(), late.waiting.len()));
            let is_other_call = operation != late.wait.call.operation() && early.wait.source == Source::Timeout;
            match counts {
                // The root of a broadcast rightly gets ahead.
                _ if !operation.needs_everyone() => {}
                (2.., 1) => return Some(Origin::FewOutOfStep(late.waiting.clone())),
                (1, 2..) if is_other_call => return Some(Origin::FewOutOfStep(early.waiting.clone())),
                (1, 1) => return is_other_call.then_some(Origin::Divided([early.wait, late.wait])),
                _ => {}
            }
        }
        (!behind.is_empty() && behind.len() < self.waiter_count())
            .then(|| Origin::Absent { ranks: behind.clone(), is_certain: false })
    }

    /// With only stacks to go by: all ranks wait, and a few in another call than all the rest.
    fn in_another_call(&self) -> Option<Origin<'s, 'a>> {
        let is_by_stack = |wait: &Wait<'_>| {
            wait.source != Source::Counters && wait.sequence.is_none() && wait.call.operation() != Operation::Unknown
        };
        let nodes = &self.graph.nodes;
        if self.waiter_count() != self.facts.rank_count as usize
            || !nodes.iter().map(|node| node.wait).chain(&self.facts.unattributed).all(is_by_stack)
        {
            return None;
        }
        let Some(most) = nodes.iter().max_by_key(|node| node.waiting.len()) else {
            let sides = camps((0..).zip(&self.facts.unattributed), |wait| wait.call.operation());
            let [usual, odd] = &sides[..] else { return None };
            return (odd.ranks.len() == 1).then_some(Origin::Divided([usual.vote, odd.vote]));
        };
        let odd = nodes.iter().filter(|node| !std::ptr::eq(*node, most));
        let mut ranks: Vec<u32> = odd.clone().flat_map(|node| &node.waiting).copied().collect();
        ranks.sort_unstable();
        let is_other_operation = odd.clone().all(|node| node.wait.call.operation() != most.wait.call.operation());
        // A send beside a receive is a matching pair.
        let are_all_p2p = nodes.iter().all(|node| node.wait.call.operation().is_point_to_point());
        match &nodes[..] {
            _ if are_all_p2p || !self.facts.unattributed.is_empty() => None,
            [one, other] if self.facts.rank_count == 2 => Some(Origin::Divided([one.wait, other.wait])),
            // Several ranks in the same operation at another line may simply be another group.
            _ => (most.waiting.len() > 1
                && are_few(ranks.len(), most.waiting.len())
                && (ranks.len() == 1 || is_other_operation))
                .then_some(Origin::FewOutOfStep(ranks)),
        }
    }
}
