//! Joins the kernel's and `nvidia-smi`'s reports of a GPU's fault to the job's own errors on that host.
//! One fault prints a burst of codes, and only one of them leads.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::ByHost;
use super::node_records::is_record;
use crate::Category;
use crate::diagnose::candidate::Candidate;
use crate::diagnose::claim::{Claim, Id, Note, Proposal};
use crate::job::Attempt;
use crate::rules::{Strength, Tag};

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let of_job = |category| {
        ByHost::of(candidates, |candidate| {
            candidate.is_cause() && candidate.category == category && !is_record(attempt, candidate)
        })
    };
    let (errors, crashes) = (of_job(Category::CudaError), of_job(Category::Crash));
    let explained = lead_with_one_fault(candidates, &errors, &mut proposal);
    // `Xid (PCI:0000:4b:00): 31` goes with a CUDA error, and `traps: python[611] trap invalid opcode` with a crash.
    for (tag, errors) in [(Tag::XidApplication, &errors), (Tag::KernelCrash, &crashes)] {
        let records = ByHost::of(candidates, |candidate| candidate.is_cause() && candidate.has_tag(tag));
        support(candidates, &records, errors, &explained, &mut proposal);
    }
    proposal
}

/// Gives the candidates that follow from the leading faults.
fn lead_with_one_fault<'a>(
    candidates: &[Candidate<'a>],
    errors: &ByHost,
    proposal: &mut Proposal<'a>,
) -> FxHashSet<Id> {
    let is_of_burst = |candidate: &Candidate<'_>| {
        [Tag::GpuFault, Tag::Xid, Tag::XidFollows].into_iter().any(|tag| candidate.has_tag(tag))
    };
    let burst = ByHost::of(candidates, |candidate| candidate.is_cause() && is_of_burst(candidate));
    let mut faults: Vec<usize> =
        burst.all.iter().copied().filter(|&index| candidates[index].has_tag(Tag::GpuFault)).collect();
    faults.sort_by_key(|&index| {
        let fault = &candidates[index];
        let order = fault.time.map_or(i64::MAX, |time| time.instant());
        (
            fault.has_tag(Tag::XidFollows),
            Reverse(fault.strength),
            fault.ranks.is_empty(),
            !fault.has_tag(Tag::Xid),
            order,
        )
    });
    let (mut led, mut explained) = (FxHashSet::default(), FxHashSet::default());
    for lead in faults {
        let fault = &candidates[lead];
        if explained.contains(&lead) || !led.insert(fault.host()) {
            continue;
        }
        let (mut ranks, mut hosts, mut gpu) = (&fault.ranks, &fault.hosts, &fault.gpu);
        let mut cited = vec![fault.rule];
        for id in burst.near(fault.host()) {
            let other = &candidates[id];
            // The same fault on another host or GPU is folded into the same finding.
            if other.rule == fault.rule
                || (hosts.is_empty() && is_of_other_ranks(other, fault))
                || !explained.insert(id)
            {
                continue;
            }
            if other.has_tag(Tag::GpuFault) && !cited.contains(&other.rule) {
                cited.push(other.rule);
                gpu = if gpu.is_none() { &other.gpu } else { gpu };
                hosts = if hosts.is_empty() { &other.hosts } else { hosts };
                proposal.claim(id, Claim::ExplainedBy(lead));
            } else {
                proposal.claim(id, Claim::Follows);
            }
        }
        let near = errors_of(fault, hosts.first(), candidates, errors);
        if let Some(first) = near.first().map(|&id| &candidates[id]) {
            ranks = if ranks.is_empty() && near.iter().all(|&id| candidates[id].ranks == first.ranks) {
                &first.ranks
            } else {
                ranks
            };
            hosts = if hosts.is_empty() && near.iter().all(|&id| candidates[id].hosts == first.hosts) {
                &first.hosts
            } else {
                hosts
            };
        }
        for (index, &id) in near.iter().enumerate() {
            proposal.claim(id, if index == 0 { Claim::ExplainedBy(lead) } else { Claim::Follows });
        }
        explained.extend(near);
        proposal.owner(lead, ranks.clone(), hosts.clone());
        proposal.note(lead, Note { gpu: gpu.clone(), ..Note::default() });
    }
    explained
}

fn is_of_other_ranks(other: &Candidate<'_>, fault: &Candidate<'_>) -> bool {
    !other.ranks.is_empty() && !fault.ranks.is_empty() && other.ranks != fault.ranks
}

/// A GPU that fails takes the CUDA context of its rank with it, and often those of its NVLink peers.
fn errors_of(fault: &Candidate<'_>, host: Option<&String>, candidates: &[Candidate<'_>], errors: &ByHost) -> Vec<Id> {
    let mut near = errors.near(host.map(String::as_str));
    near.retain(|&id| fault.strength == Strength::Direct || candidates[id].strength < Strength::Direct);
    near.retain(|&id| !candidates[id].has_tag(Tag::KernelAssertion));
    near
}

/// The job's own error has the rank and the stack, so the kernel's line about it only confirms it.
fn support(
    candidates: &[Candidate<'_>],
    records: &ByHost,
    errors: &ByHost,
    explained: &FxHashSet<Id>,
    proposal: &mut Proposal<'_>,
) {
    for &id in records.all.iter().filter(|id| !explained.contains(id)) {
        let record = &candidates[id];
        let near = errors.near(record.host());
        let same_rank = near.iter().find(|&&error| candidates[error].ranks == record.ranks);
        let Some(&error) = same_rank.or(near.first()).filter(|error| !explained.contains(error)) else { continue };
        proposal.claim(id, Claim::ExplainedBy(error));
        match record.capture("library") {
            Some(library) => proposal.detail(error, format!("The kernel places the crash in {library}.")),
            None if record.has_tag(Tag::Xid) => {
                proposal.detail(error, "The kernel's Xid is one of an application's fault, not the hardware's.");
            }
            None => {}
        }
    }
}
