//! Names the rank that went away without a word, when all that its peers saw was a closed connection.

use super::attribution::quiet_ranks;
use super::candidate::{Candidate, Citation};
use super::claim::{Note, Proposal, causes};
use super::exits::{Errors, is_own_error};
use super::reasons::last_lines;
use crate::Role;
use crate::job::Attempt;
use crate::rules::{Strength, Tag, wordings};

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let own_errors = || candidates.iter().filter(|candidate| is_own_error(attempt, candidate));
    let is_plain = |candidate: &Candidate<'_>| {
        candidate.role == Role::Symptom && !candidate.has_tag(Tag::Timeout) && !candidate.ranks.is_empty()
    };
    let Some(witness) =
        own_errors().find(|candidate| candidate.has_tag(Tag::PeerClosed)).filter(|_| own_errors().all(is_plain))
    else {
        return proposal;
    };
    let mut gone = quiet_ranks(attempt, &Errors::among(attempt, candidates), None);
    let process = |rank| attempt.process_of_rank(rank).map(|id| attempt.process(id));
    gone.retain(|&rank| process(rank).is_none_or(|process| !process.stopped_by_launcher));
    let hosts = attempt.hosts_of_ranks(&gone);
    // Victims that are killed before they can print are as quiet, so one rank or one whole host must stand out.
    let is_whole_host = hosts.len() == 1
        && attempt.ranks().filter(|(_, process)| process.host.as_ref() == hosts.first()).count() == gone.len();
    if gone.len() != 1 && !is_whole_host {
        return proposal;
    }
    let witness = (witness.evidence[0].clone(), witness.time);
    let reason = "Every other rank lost its connection or was stopped by the launcher.".to_owned();
    if let Some((exit, _)) =
        causes(candidates).find(|(_, candidate)| candidate.has_tag(Tag::Exit) && candidate.ranks.is_empty())
    {
        let details = vec![format!("The launcher does not say which rank it was. {reason}")];
        proposal.owner(exit, gone, hosts);
        proposal.note(exit, Note { details, evidence: vec![witness.0], ..Note::default() });
        return proposal;
    }
    if candidates.iter().any(|candidate| candidate.role == Role::Cause && !candidate.has_tag(Tag::Ending)) {
        return proposal;
    }
    let own_last = process(gone[0]).and_then(|process| process.tail.last());
    let last_words =
        own_last.map_or_else(|| last_lines(attempt, &gone), |cited| vec![Citation::Line(cited.file, cited.line)]);
    // srun reports every task that fails, and another launcher those of its own host.
    let was_watched = attempt.exits.iter().any(|exit| {
        let reported = attempt.process(exit.process);
        reported.rank.is_some() && (reported.host.as_ref() == hosts.first() || exit.reporter == "srun")
    });
    let has_message = matches!(gone[..], [rank] if ends_in_message(attempt, rank));
    let wording = match (was_watched, has_message) {
        (true, _) => &wordings::EXIT_EARLY,
        (false, true) => &wordings::EXIT_AFTER_MESSAGE,
        (false, false) => &wordings::EXIT_VANISHED,
    };
    proposal.candidates.push(
        Candidate {
            role: Role::Cause,
            strength: Strength::Indirect,
            process: attempt.process_of_rank(gone[0]),
            time: witness.1,
            details: vec![reason],
            evidence: last_words.into_iter().chain([witness.0]).collect(),
            ranks: gone,
            hosts,
            ranks_inferred: !was_watched,
            ..Candidate::worded(wording)
        }
        .tagged(Tag::Absence)
        .tagged(Tag::SelfExit),
    );
    proposal
}

/// Whether its last line is bare text after a logger's lines, as `sys.exit("…")` prints.
fn ends_in_message(attempt: &Attempt<'_>, rank: u32) -> bool {
    let Some(process) = attempt.process_of_rank(rank).map(|id| attempt.process(id)) else { return false };
    let Some((last, earlier)) = process.tail.split_last() else { return false };
    let place = (last.file, last.line.number);
    let mut facts = process.observations.iter().map(|&index| &attempt.observations[index]);
    let is_known = facts.any(|own| (own.file, own.fact.last_line().number) == place)
        || process.steps.last().is_some_and(|timed| (timed.file, timed.step.line) == place);
    // Rank 0 prints remarks of every kind.
    let is_bare = rank > 0
        && last.line.stamp.is_none()
        && earlier.len() > 1
        && earlier.iter().all(|own| own.file == last.file && own.line.stamp.is_some());
    is_bare && !is_known
}
