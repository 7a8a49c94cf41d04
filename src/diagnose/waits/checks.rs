//! Start-up checks that every rank reports alike, and whose culprit is found by comparing the reports.

use super::sources::{Logs, listed_absent};
use super::vote::{camps, minority};
use crate::diagnose::candidate::Candidate;
use crate::diagnose::claim::{Proposal, causes};
use crate::job::{Attempt, ExitStatus, Process};
use crate::ranges::name_ranks;
use crate::rules::{RuleRole, Tag};

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let logs = &Logs::new(attempt, candidates);
    let mut blame = |tag: Tag, ranks: Vec<u32>, detail: String| {
        let hosts = attempt.hosts_of_ranks(&ranks);
        let mut reports = causes(candidates).filter(|(_, candidate)| candidate.has_tag(tag)).map(|(id, _)| id);
        // The reports fold into one finding, so one of them is enough to carry the names.
        if let Some(first) = reports.next().filter(|_| !ranks.is_empty()) {
            proposal.owner(first, ranks, hosts);
            proposal.detail(first, detail);
            reports.for_each(|other| proposal.owner(other, Vec::new(), Vec::new()));
        }
    };

    // `DDP expects same model across all ranks, but Rank 2 has 54 params, while rank 0 has inconsistent 52 params.`
    let counts = logs
        .tagged(Tag::Parameters)
        .filter_map(|matched| Some((logs.rank_of(&matched)?, matched.found.number::<u64>("count")?)));
    let camps = camps(counts, |&count| count);
    if let [usual, odd, ..] = &camps[..] {
        let detail =
            format!("Most ranks have {} parameters, and {} has {}.", usual.vote, name_ranks(&odd.ranks[..1]), odd.vote);
        blame(Tag::Parameters, minority(&camps), detail);
    }

    // `params[4] in this process with sizes [10, 96] appears not to match sizes of the same param in process 0.`
    let differing: std::collections::BTreeSet<u32> =
        logs.tagged(Tag::DiffersFromFirst).filter_map(|matched| logs.rank_of(&matched)).collect();
    if differing.len() > 1 && 2 * differing.len() > attempt.coverage.rank_count as usize {
        blame(Tag::DiffersFromFirst, vec![0], "Most ranks differ from rank 0, so rank 0 is the odd one.".to_owned());
    }

    // Gloo's `op.preamble.length <= op.nbytes. 640 vs 512` aborts the receiver, whichever side has the wrong size.
    if let Some(rank) = only_rank_to_speak_and_abort(attempt)
        .filter(|_| causes(candidates).any(|(_, candidate)| candidate.has_tag(Tag::ReceiverAborts)))
    {
        blame(
            Tag::ReceiverAborts,
            vec![rank],
            format!("Rank {rank} aborted, and it alone had begun something else since its last step."),
        );
    }

    let absent: Vec<u32> = listed_absent(logs, RuleRole::Cause).into_keys().collect();
    let detail = format!("The coordinator lists {} as missing.", name_ranks(&absent));
    blame(Tag::ListsAbsent, absent, detail);
    proposal
}

/// The one rank that aborted, if it is also the only one that printed anything after its last step.
fn only_rank_to_speak_and_abort(attempt: &Attempt<'_>) -> Option<u32> {
    let aborted = attempt.exits.iter().filter(|exit| exit.status == ExitStatus::Signal(libc::SIGABRT));
    let aborted: std::collections::BTreeSet<u32> =
        aborted.filter_map(|exit| attempt.process(exit.process).rank).collect();
    let has_spoken = |process: &Process<'_>| {
        process.steps.last().is_some_and(|last| {
            process.closing().any(|(file, remark)| file == last.file && remark.line.number > last.step.line)
        })
    };
    let stepping = attempt.ranks().filter(|(_, process)| !process.steps.is_empty()).count();
    let speakers: Vec<u32> = attempt.ranks().filter(|(_, process)| has_spoken(process)).map(|(rank, _)| rank).collect();
    speakers.first().copied().filter(|rank| stepping > 2 && speakers.len() == 1 && aborted.iter().eq([rank]))
}
