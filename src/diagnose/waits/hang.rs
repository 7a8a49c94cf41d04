//! Puts into words that some ranks never came.

use super::call::Operation;
use super::facts::Wait;
use super::graph::Node;
use super::origin::WaitAnalysis;
use super::status::{RankStatus, first_timeout};
use super::{settings, vote};
use crate::diagnose::candidate::{Candidate, Citation};
use crate::ranges::name_ranks;
use crate::read::Level;
use crate::rules::wordings::{self, Wording};
use crate::rules::{Scope, Strength, Tag};
use crate::{Evidence, LookAt, Role};

/// How many of several culprits get evidence and details of their own.
const DESCRIBED: usize = 2;

impl<'s, 'a> WaitAnalysis<'s, 'a> {
    pub fn absent(&self, ranks: &[u32], is_certain: bool) -> Candidate<'a> {
        let direct = self.waits_on(ranks);
        let wait = direct.first().map(|node| node.wait).or(self.facts.unattributed.first());
        let awaited = wait.map_or_else(|| UNNAMED.to_owned(), awaited);
        let status = vote::commonest(ranks.iter().map(|&rank| self.statuses.of(rank)))
            .map_or(RankStatus::Unknown, |(status, _)| status);
        let is_unreachable = |rank: &u32| {
            self.facts.ranks.get(rank).and_then(|own| own.named.as_ref()).is_some_and(|own| own.is_unreachable)
        };
        let error = self.attempt.outcome.troubles.iter().rfind(|trouble| {
            self.attempt.process(trouble.process).rank.is_some_and(|rank| ranks.binary_search(&rank).is_ok())
                && trouble.fact.level != Level::Mild
                && !trouble.is_second_hand()
        });
        let (wording, title) = match status {
            _ if ranks.iter().all(is_unreachable) => (&wordings::HANG_ABSENT_UNREACHABLE, None),
            RankStatus::Stalled | RankStatus::Waiting => (&wordings::HANG_STALLED, None),
            RankStatus::Late => {
                (&wordings::HANG_LATE, Some(format!("{{who}} reached {awaited} after the others had given up")))
            }
            RankStatus::NoDump => {
                (&wordings::HANG_NO_DUMP, Some(format!("{{who}} never reached {awaited} and left no dump")))
            }
            _ => (
                if error.is_some() { &wordings::HANG_ABSENT_AFTER_ERROR } else { &wordings::HANG_ABSENT },
                Some(format!("{{who}} never reached {awaited}")),
            ),
        };
        let mut candidate = Candidate {
            strength: if is_certain { Strength::Direct } else { Strength::Indirect },
            title: title.map_or(wording.title.into(), Into::into),
            details: self.who_waited(ranks).into_iter().collect(),
            ..self.blaming(wording, ranks)
        };
        for &rank in ranks.iter().take(DESCRIBED) {
            self.describe_absentee(rank, &mut candidate);
        }
        let witness = self.lines_before_the_timeouts().filter(|_| candidate.evidence.is_empty());
        let witness = witness.or_else(|| Some(self.cite(direct.first()?))).or_else(|| self.cite_unattributed());
        candidate.evidence.extend(witness);
        candidate.evidence.extend(error.map(|own| Citation::Line(own.file, own.fact.last_line())));
        candidate.time = wait.and_then(Wait::began).or_else(|| first_timeout(self.facts));
        if candidate.traceback.is_empty() && !self.facts.has_dumps {
            candidate.settings = settings::for_next_run(self.attempt, self.facts);
        }
        let unheard = self.statuses.ranks(&[RankStatus::NoDump, RankStatus::Unknown]);
        let unheard: Vec<u32> = unheard.into_iter().filter(|rank| ranks.binary_search(rank).is_err()).collect();
        if !unheard.is_empty() && self.facts.ranks.values().all(|rank_facts| rank_facts.named.is_none()) {
            candidate.details.push(format!("The files do not show where {} stood.", name_ranks(&unheard)));
            candidate.look_at = LookAt { hosts: self.attempt.hosts_of_ranks(&unheard), ranks: unheard };
        }
        candidate.tagged(Tag::Absence)
    }

    /// The sentence on who waited for the origins, directly and through others.
    pub fn who_waited(&self, origins: &[u32]) -> Option<String> {
        let first = *self.waits_on(origins).first()?;
        let place = first.wait.call.place().map(|place| format!(" ({place})")).unwrap_or_default();
        let lacked: Vec<u32> = first.lacking().filter(|rank| origins.binary_search(rank).is_ok()).collect();
        let whom = name_ranks(if lacked.is_empty() { origins } else { &lacked });
        let others = match self.graph.nodes.iter().map(|node| node.waiting.len()).sum::<usize>() - first.waiting.len() {
            0 => String::new(),
            further => format!("; {further} more waited in other calls"),
        };
        Some(format!(
            "In {}{place}, {} waited for {whom}{others}.",
            self.facts.describe(first.wait),
            name_ranks(&first.waiting)
        ))
    }

    /// The nodes that lack one of the ranks or, if none is known to, those that may. The largest collective first.
    fn waits_on(&self, ranks: &[u32]) -> Vec<&'s Node<'s, 'a>> {
        let nodes = self.graph.nodes.iter();
        let lacks = |node: &&Node<'_, '_>| node.lacking().any(|rank| ranks.binary_search(&rank).is_ok());
        let mut direct: Vec<_> = nodes.clone().filter(lacks).collect();
        if direct.is_empty() {
            direct = nodes.filter(|node| node.is_open || node.lacking().next().is_none()).collect();
        }
        direct.sort_by_key(|node| {
            (
                node.wait.peer.is_some(),
                node.lacking().count().max(ranks.len()),
                node.wait.source,
                std::cmp::Reverse(node.waiting.len()),
            )
        });
        direct
    }

    pub fn cite(&self, node: &Node<'_, 'a>) -> Citation<'a> {
        node.wait
            .call
            .cite(self.attempt, || format!("rank {} waits in {}", node.witness, self.facts.describe(node.wait)))
    }

    pub fn cite_unattributed(&self) -> Option<Citation<'a>> {
        let wait = self.facts.unattributed.first()?;
        Some(wait.call.cite(self.attempt, || format!("a rank waits in {}", self.facts.describe(wait))))
    }

    /// A rank that prints without a label, usually rank 0, may have written the lines above the first timeout.
    fn lines_before_the_timeouts(&self) -> Option<Citation<'a>> {
        let first =
            self.attempt.tagged(Tag::Timeout).next().filter(|first| !first.observation.fact.context.is_empty())?;
        let cited = self.attempt.cite(first.observation.file, first.line);
        Some(Citation::Made(Evidence { context: first.observation.fact.context.clone(), ..cited }))
    }

    pub fn blaming(&self, wording: &Wording, ranks: &[u32]) -> Candidate<'a> {
        let mut hosts = self.attempt.hosts_of_ranks(ranks);
        if hosts.is_empty() {
            let named = ranks.iter().filter_map(|rank| self.facts.ranks.get(rank)?.named.as_ref()?.host);
            hosts = named.map(str::to_owned).collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        }
        let process = match ranks {
            &[rank] => self.attempt.process_of_rank(rank),
            _ => None,
        };
        let candidate =
            Candidate { role: Role::Cause, process, ranks: ranks.to_vec(), hosts, ..Candidate::worded(wording) };
        [Tag::Sigabrt, Tag::ExitCode, Tag::Ending, Tag::RendezvousWait]
            .into_iter()
            .fold(candidate, |candidate, tag| candidate.explaining(tag, Scope::Job))
    }
}

fn awaited(wait: &Wait<'_>) -> String {
    match (wait.sequence, wait.call.operation(), wait.call.place()) {
        (_, operation, _) if operation.is_point_to_point() => "the send or receive that its peers waited in".to_owned(),
        (Some(_), ..) => wait.call.name(wait.sequence),
        (None, Operation::Unknown, _) => UNNAMED.to_owned(),
        (None, operation, Some(place)) => format!("the {operation} at {place}"),
        (None, operation, None) => format!("the {operation} that the others waited in"),
    }
}

const UNNAMED: &str = "the collective that the others waited in";
