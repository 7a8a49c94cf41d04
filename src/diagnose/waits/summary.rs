//! What to say when the waits lead nowhere: what is known, what that rules out, and where to look.

use std::collections::BTreeSet;

use super::call::Operation;
use super::facts::{Dump, Source};
use super::graph::Node;
use super::mismatch::table;
use super::origin::WaitAnalysis;
use super::settings;
use super::status::{RankStatus, fewer_steps, first_timeout};
use super::vote::{camps, minority};
use crate::diagnose::candidate::Candidate;
use crate::ranges::name_ranks;
use crate::rules::Tag;
use crate::rules::wordings::{self, Wording};
use crate::{LookAt, Role};

impl<'a> WaitAnalysis<'_, 'a> {
    /// `None` if there is nothing to cite.
    pub fn summary(&self) -> Option<Candidate<'a>> {
        let mut nodes: Vec<&Node<'_, 'a>> = self.graph.nodes.iter().collect();
        nodes.sort_by_key(|node| {
            (node.lacking().next().is_some(), node.wait.source, std::cmp::Reverse(node.waiting.len()))
        });
        let mut summary = Candidate {
            role: Role::Symptom,
            evidence: nodes.iter().take(3).map(|node| self.cite(node)).collect(),
            time: first_timeout(self.facts),
            settings: settings::for_next_run(self.attempt, self.facts),
            ..Candidate::worded(&wordings::HANG_UNEXPLAINED)
        };
        summary.evidence.extend(self.cite_unattributed());
        summary.evidence.extend(self.facts.ranks.values().find_map(|rank_facts| rank_facts.watchdog_stuck.clone()));
        if nodes.len() > 1 {
            let calls = nodes.iter().map(|node| (&node.waiting[..], &node.wait.call));
            summary.tables.push(table("Who waited where".to_owned(), calls));
        }
        let unheard =
            self.statuses.ranks(&[RankStatus::Silent, RankStatus::NoDump, RankStatus::Unknown, RankStatus::Elsewhere]);
        let leads = match nodes.first() {
            None if self.facts.unattributed.is_empty() => self.stuck_watchdogs(&mut summary),
            Some(node)
                if node.wait.slot().is_some()
                    && !node.is_open
                    && node.lacking().next().is_none()
                    && unheard.is_empty() =>
            {
                self.all_entered(node, &mut summary)
            }
            Some(node) if nodes.len() == 1 && unheard.is_empty() => self.all_entered(node, &mut summary),
            first => self.some_unheard(first.copied(), unheard, &mut summary),
        };
        summary.look_at = LookAt { hosts: self.attempt.hosts_of_ranks(&leads), ranks: leads };
        (!summary.evidence.is_empty()).then(|| summary.tagged(Tag::Summary))
    }

    fn all_entered(&self, node: &Node<'_, '_>, summary: &mut Candidate<'_>) -> Vec<u32> {
        let (wait, count) = (node.wait, node.waiting.len());
        let is_everyone = count == self.facts.rank_count as usize;
        let is_size_known = self.attempt.world_size.is_some() || self.facts.has_dumps || !is_everyone;
        let who = match (is_everyone, is_size_known) {
            _ if count == 1 => format!("Rank {}", node.waiting[0]),
            (true, true) => format!("All {count} ranks"),
            (true, false) => format!("All {count} ranks in these files"),
            (false, _) => format!("{count} ranks"),
        };
        summary.title = format!("{who} waited in {}", self.facts.describe(wait)).into();
        let is_numbered = wait.sequence.is_some();
        let wording = match wait.sequence {
            _ if count == 1 => &wordings::HANG_UNEXPLAINED_ONE_TIMEOUT,
            Some(1) => &wordings::HANG_UNEXPLAINED_FIRST_COLLECTIVE,
            _ => &wordings::HANG_UNEXPLAINED_ALL_ENTERED,
        };
        explain(summary, wording);
        if is_size_known && count > 1 {
            summary.ruled_out.push("A rank that died or was busy elsewhere: every member was waiting.".to_owned());
        } else if count > 1 {
            summary
                .details
                .push("The files do not give the job's size. If it had more ranks, look at those.".to_owned());
        }
        if is_numbered && wait.call.arguments.elements.is_some() && count > 1 {
            summary
                .ruled_out
                .push("A mismatch of operation or size: all called the same under the same number.".to_owned());
        } else if !is_numbered {
            summary.details.push(
                "These messages carry no sequence number, so the ranks may be in different collectives.".to_owned(),
            );
        }
        if !is_everyone {
            summary.details.push("The other ranks wait for these, in other groups.".to_owned());
            return node.waiting.clone();
        }
        self.attempt.coverage.covered.iter().copied().filter(|&rank| rank >= self.facts.rank_count).collect()
    }

    fn some_unheard(&self, node: Option<&Node<'_, '_>>, unheard: Vec<u32>, summary: &mut Candidate<'_>) -> Vec<u32> {
        let wait = node.map(|node| node.wait).or(self.facts.unattributed.first());
        let what = match wait.filter(|_| self.graph.nodes.len() <= 1) {
            Some(wait) => self.facts.describe(wait),
            None if wait.is_some_and(|wait| wait.call.operation() == Operation::Unknown) => "collectives".to_owned(),
            None => "different collectives".to_owned(),
        };
        let waiting = self.statuses.ranks(&[RankStatus::Waiting]);
        let who = if waiting.is_empty() { "some ranks".to_owned() } else { name_ranks(&waiting) };
        summary.title = format!("The files do not show whom {who} waited for in {what}").into();
        if unheard.is_empty() {
            explain(summary, &wordings::HANG_UNEXPLAINED_UNKNOWN_GROUPS);
        } else if !waiting.is_empty() {
            summary
                .ruled_out
                .push(format!("A fault of {}: the wait shows that the code got that far.", name_ranks(&waiting)));
        }
        let is_damaged = |rank: &u32| self.facts.ranks.get(rank).is_some_and(|own| matches!(own.dump, Dump::Unusable));
        let (damaged, unknown): (Vec<u32>, Vec<u32>) =
            self.statuses.ranks(&[RankStatus::Unknown]).into_iter().partition(is_damaged);
        let reasons = [
            (
                self.statuses.ranks(&[RankStatus::Silent]),
                "No timeout came from {}, too many to blame: a launcher can stop waiting ranks before theirs fires.",
            ),
            (self.statuses.ranks(&[RankStatus::NoDump]), "There is no dump of {}."),
            (damaged, "The dump of {} is cut off or was written too early, which is no sign of a fault."),
            (unknown, "The files hold no output that is known to be from {}, so that silence proves nothing."),
        ];
        let reasons = reasons.into_iter().filter(|(ranks, _)| !ranks.is_empty());
        summary.details.extend(reasons.map(|(ranks, text)| text.replace("{}", &name_ranks(&ranks))));
        if self.facts.unattributed.iter().any(|wait| wait.source == Source::Dump) {
            summary
                .details
                .insert(0, "Some dumps do not say whose they are: end each file's name with its rank.".to_owned());
        }
        summary.details.extend(self.attempt.coverage.filtered.clone());
        let behind: BTreeSet<u32> = fewer_steps(self.attempt, &unheard)
            .into_iter()
            .chain(self.statuses.slightly_behind.iter().copied())
            .collect();
        if !behind.is_empty() {
            summary.details.push(format!(
                "Start with {}, which got less far than the rest.",
                name_ranks(&Vec::from_iter(behind.clone()))
            ));
        }
        behind.into_iter().chain(unheard).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn stuck_watchdogs(&self, summary: &mut Candidate<'_>) -> Vec<u32> {
        let stuck = self.statuses.ranks(&[RankStatus::Waiting]);
        summary.title = format!("The NCCL watchdog got stuck on {}", name_ranks(&stuck)).into();
        explain(summary, &wordings::HANG_UNEXPLAINED_STUCK_WATCHDOGS);
        let queues = self.facts.ranks.iter().filter_map(|(&rank, rank_facts)| Some((rank, rank_facts.queued?)));
        let odd = minority(&camps(queues, |&queued| queued));
        if odd.is_empty() {
            return self.statuses.ranks(&[RankStatus::Silent, RankStatus::Unknown]);
        }
        summary.details.push(format!(
            "Unlike the others, {} had queued another number of collectives, which is a weak lead.",
            name_ranks(&odd)
        ));
        odd
    }
}

fn explain(summary: &mut Candidate<'_>, wording: &Wording) {
    (summary.meaning, summary.advice) = (wording.meaning.into(), wording.advice.into());
}
