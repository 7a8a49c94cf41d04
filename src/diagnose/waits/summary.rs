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
use crate::{LookAt, Role};

impl<'a> WaitAnalysis<'_, 'a> {
    /// `None` if there is nothing to cite.
    pub fn summary(&self) -> Option<Candidate<'a>> {
        let mut nodes: Vec<&Node<'_, 'a>> = self.graph.nodes.iter().collect();
        nodes.sort_by_key(|node| {
            (node.lacking().next().is_some(), node.wait.source, std::cmp::Reverse(node.waiting.len()))
        });
        let mut summary = Candidate {
            rule: "hang.unexplained",
            role: Role::Symptom,
            evidence: nodes.iter().take(3).map(|node| self.cite(node)).collect(),
            time: first_timeout(self.facts),
            settings: settings::for_next_run(self.attempt, self.facts),
            ..Candidate::default()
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
        let (is_first, is_numbered) = (wait.sequence == Some(1), wait.sequence.is_some());
        summary.meaning = match is_first {
            true => "It is the group's first collective, so the transport between these ranks may never have worked.",
            false => "Nothing tells these ranks apart. When every member enters a collective and it does not end, the fault is usually below PyTorch: a link, a NIC or a GPU.",
        }
        .into();
        summary.advice = match is_first {
            true => "Run nccl-tests on the same nodes. Check NCCL_SOCKET_IFNAME and the firewall; on one node, try NCCL_P2P_DISABLE=1, which points to ACS or the IOMMU.",
            false => "Read the kernel logs and link counters of these hosts.",
        }
        .into();
        if count == 1 {
            summary.meaning = "One rank's timeout does not show whether the others had entered the collective.".into();
            summary.advice = "Analyse again with the output of every rank. If one had long work of its own, raise init_process_group's timeout or move that work.".into();
        }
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
        summary.meaning =
            "The ranks that time out are victims. The one that they waited for is among those with no timeout here."
                .into();
        summary.advice = "Read the output of the ranks listed, and the kernel logs of their hosts.".into();
        if unheard.is_empty() {
            summary.meaning =
                "Every rank here was waiting, and these files do not say who belongs to which group.".into();
            summary.advice = "Rerun with the flight recorder on, and analyse its dumps together with the logs.".into();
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
        summary.meaning = "A CUDA or NCCL call never returned. One stuck GPU does this to all that wait for it, so the first to print is no more suspect than the rest.".into();
        summary.advice =
            "Read the kernel logs of these hosts. During the next hang, run `py-spy dump --native` on every rank."
                .into();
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
