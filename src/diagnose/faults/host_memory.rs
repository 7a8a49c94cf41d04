//! Joins a kill for host memory, which names no rank, to the process that died of it.

use super::ByHost;
use super::out_of_memory::size;
use crate::diagnose::candidate::Candidate;
use crate::diagnose::claim::{Claim, Proposal, causes};
use crate::diagnose::rule_ids;
use crate::job::Attempt;
use crate::rules::Tag;

/// Those that kill one process rather than the job, the most telling first.
const SINGLE_KILLS: [&str; 5] = [
    rule_ids::KERNEL_OOM_KILL,
    rule_ids::SLURM_OOM_KILL,
    rule_ids::SLURM_TASK_OUT_OF_MEMORY,
    rule_ids::KUBERNETES_OOM_KILLED,
    rule_ids::SLURM_JOB_OUT_OF_MEMORY,
];

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let is_reported = |rule: &&str| candidates.iter().any(|candidate| candidate.is_cause() && candidate.rule == *rule);
    let Some(lead) = SINGLE_KILLS.into_iter().find(is_reported) else { return proposal };
    let echoes = ByHost::of(candidates, |candidate| {
        candidate.is_cause() && candidate.rule != lead && SINGLE_KILLS.contains(&candidate.rule)
    });
    let victims = ByHost::of(candidates, |candidate| {
        let was_stopped = candidate.process.is_some_and(|process| attempt.process(process).stopped_by_launcher);
        candidate.is_cause()
            && (candidate.has_tag(Tag::WorkerDied) || (candidate.has_tag(Tag::Sigkill) && !was_stopped))
    });
    for (id, kill) in causes(candidates).filter(|(_, candidate)| candidate.rule == lead) {
        let (mut ranks, mut hosts) = (kill.ranks.clone(), kill.hosts.clone());
        let echoed = echoes.near(kill.host());
        if hosts.is_empty() {
            hosts = distinct(echoed.iter().flat_map(|&echo| candidates[echo].hosts.clone()));
        }
        echoed.iter().take(1).for_each(|&echo| proposal.cite(id, &candidates[echo]));
        let near = victims.near(hosts.first().filter(|_| hosts.len() == 1).map(String::as_str));
        let mut died: Vec<&Candidate<'a>> = near.into_iter().map(|victim| &candidates[victim]).collect();
        died.retain(|victim| hosts.is_empty() || victim.hosts.iter().all(|host| hosts.contains(host)));
        // `DataLoader worker (pid 5120) is killed by signal: Killed.` names the pid that the kernel killed.
        if let Some(&worker) = died
            .iter()
            .find(|candidate| candidate.capture("worker").is_some_and(|pid| kill.capture("pid") == Some(pid)))
        {
            died = vec![worker];
        }
        if let Some(first) = died.iter().find(|own| ranks.is_empty() || own.ranks == ranks) {
            proposal.cite(id, first);
            if first.has_tag(Tag::WorkerDied) {
                proposal
                    .detail(id, "The process killed was a DataLoader worker; each holds its own copy of the data set.");
            }
            if ranks.is_empty() {
                ranks = distinct(died.iter().flat_map(|own| own.ranks.clone()));
            }
            if hosts.is_empty() {
                hosts = distinct(died.iter().flat_map(|own| own.hosts.clone()));
            }
        }
        proposal.owner(id, ranks, hosts);
        resident(kill).into_iter().for_each(|detail| proposal.detail(id, detail));
    }
    echoes.all.iter().for_each(|&echo| proposal.claim(echo, Claim::Follows));
    proposal
}

fn resident(kill: &Candidate<'_>) -> Option<String> {
    let kib: f64 = kill.capture("resident_kb")?.parse().ok()?;
    let limit =
        if kill.capture("limit").is_some() { "the job's own limit was reached" } else { "the whole node ran out" };
    Some(format!("It held {} when {limit}.", size(kib / 1024.0 / 1024.0)))
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<std::collections::BTreeSet<T>>().into_iter().collect()
}
