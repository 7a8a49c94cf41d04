//! Sums up a failure of which only symptoms were found, and says where else to look.

use crate::diagnose::candidate::Candidate;
use crate::job::Attempt;
use crate::ranges::name_ranks;
use crate::rules::{Strength, Tag, wordings};
use crate::{LookAt, Role};

/// `candidates` are in order and hold a symptom.
pub fn summary<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Candidate<'a> {
    const CITED: usize = 3;
    const MAX_PEERS: usize = 16;
    let symptoms = || candidates.iter().filter(|candidate| candidate.role == Role::Symptom);
    let captures = symptoms()
        .filter_map(|symptom| symptom.observation)
        .flat_map(|index| attempt.observations[index].fact.matches());
    let mut hosts: Vec<&str> =
        captures.filter_map(|(found, _)| found.get("peer")).map(|peer| attempt.host_of_address(peer)).collect();
    hosts.sort_unstable();
    hosts.dedup();
    hosts.retain(|host| !["localhost", "127.0.0.1", "::1"].contains(host));
    hosts.truncate(MAX_PEERS);
    let mut ranks = attempt.coverage.missing();
    let mut details: Vec<String> = attempt.coverage.filtered.iter().cloned().collect();
    if ranks.len() as u32 == attempt.coverage.rank_count || symptoms().all(|symptom| symptom.ranks.is_empty()) {
        ranks.clear();
    } else if !ranks.is_empty() {
        details.insert(0, format!("The output of {} is not in these files.", name_ranks(&ranks)));
    }
    if let Some(lead) = candidates.iter().find(|candidate| candidate.has_tag(Tag::Lead) && ranks.is_empty()) {
        details.push(format!("A lead: {} printed something last that the others did not.", name_ranks(&lead.ranks)));
        ranks.clone_from(&lead.ranks);
    }
    let lost_store = symptoms().any(|symptom| symptom.has_tag(Tag::StoreClosed));
    if lost_store {
        details.push("The store that went away runs in rank 0 or in the first node's launcher.".to_owned());
    }
    let lost_peer = symptoms().any(|symptom| symptom.has_tag(Tag::PeerClosed));
    let wording = if lost_peer {
        &wordings::JOB_CAUSE_NOT_FOUND_LOST_PEER
    } else if symptoms().all(|symptom| symptom.has_tag(Tag::LastError)) {
        &wordings::JOB_CAUSE_NOT_FOUND_LAST_ERROR
    } else if symptoms().all(|symptom| symptom.has_tag(Tag::Exit)) {
        &wordings::JOB_CAUSE_NOT_FOUND_EXIT_STATUS
    } else {
        &wordings::JOB_CAUSE_NOT_FOUND
    };
    let advised = if attempt.outcome.records.is_empty() { wording } else { &wordings::JOB_CAUSE_NOT_FOUND_WITH_RECORD };
    let mut evidence: Vec<_> = symptoms().filter_map(|symptom| symptom.evidence.first().cloned()).take(CITED).collect();
    if !symptoms().any(|symptom| symptom.is_of_victim() || symptom.has_tag(Tag::LastError)) {
        evidence.extend(crate::diagnose::reasons::last_lines(attempt, &[]));
    }
    let not_found = symptoms().any(|symptom| {
        !symptom.has_tag(Tag::Exit) && !symptom.has_tag(Tag::Wrapper) && !symptom.has_tag(Tag::LastError)
    });
    Candidate {
        role: Role::Symptom,
        strength: Strength::Vague,
        look_at: LookAt { ranks, hosts: hosts.into_iter().map(str::to_owned).collect() },
        time: symptoms().next().and_then(|symptom| symptom.time),
        advice: advised.advice.into(),
        details,
        evidence,
        ruled_out: not_found
            .then(|| "An uncaught error of its own in any process whose output is here".to_owned())
            .into_iter()
            .collect(),
        settings: ["PYTHONFAULTHANDLER=1", "PYTHONUNBUFFERED=1", "NCCL_DEBUG=WARN"].map(str::to_owned).to_vec(),
        ..Candidate::worded(wording)
    }
    .tagged(Tag::Summary)
}
