//! Finds the rank behind an unlabelled error, from what its words, the victims, the launcher and the steps say.

mod statements;

use std::collections::{BTreeMap, BTreeSet};

use statements::Statement;

use super::candidate::{Candidate, FirstLines};
use super::claim::{Claim, Note, Owner, Proposal, causes};
use super::exits::{Errors, is_own_error};
use crate::job::{Attempt, Exit, ExitStatus};
use crate::read::ExceptionKind;
use crate::rules::{Blame, Tag};
use crate::{Category, LookAt, Role};

/// The kind of exit that an error leads to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ExitKind {
    Code,
    Crash,
}

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let (errors, mut proposal) = (Errors::among(attempt, candidates), Proposal::default());
    // Below a timeout, `terminate called after throwing an instance of 'c10::DistBackendError'` comes from the watchdog
    // of a rank that waited, never from the rank that kept quiet.
    let timeouts = FirstLines::among(candidates, |candidate| candidate.has_tag(Tag::Timeout));
    let is_rethrow = |candidate: &Candidate<'_>| {
        candidate.is_cause()
            && candidate.exception_kind == Some(ExceptionKind::Terminate)
            && timeouts.precede(candidate.position)
    };
    let has_exceptions =
        candidates.iter().any(|candidate| candidate.is_failure() && candidate.exception_kind.is_some());
    // Per file and kind of exit, the unlabelled errors that compete for the exits.
    let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, candidate) in candidates.iter().enumerate() {
        if let (Some((file, _)), Some(kind)) = (candidate.position, expected_exit(candidate, has_exceptions))
            && candidate.ranks.is_empty()
            && !is_rethrow(candidate)
            && is_own_error(attempt, candidate)
        {
            groups.entry((file, candidate.hosts.first().cloned(), kind)).or_default().push(index);
        }
    }
    const MAX_GROUPS: usize = 256;
    let is_alone = groups.len() == 1;
    for ((file, host, kind), members) in groups.into_iter().take(MAX_GROUPS) {
        let fits = |exit: &&Exit<'_>| {
            let process = attempt.process(exit.process);
            let is_near = match (&host, &process.host) {
                (Some(own), Some(other)) => own == other,
                _ => exit.cited.file == file || is_alone,
            };
            is_near
                && kind_of_exit(exit.status) == Some(kind)
                && !(process.is_single && errors.in_process.contains(&exit.process))
        };
        let mut exits: Vec<&Exit<'_>> = attempt.exits.iter().filter(fits).collect();
        if exits.iter().any(|exit| attempt.process(exit.process).rank.is_some()) {
            exits.retain(|exit| attempt.process(exit.process).rank.is_some());
        }
        attribute(attempt, candidates, &members, &exits, &errors, &mut proposal);
    }
    borrow_owners(attempt, candidates, &mut proposal);
    proposal
}

/// A library's unlabelled line about a fault comes from the ranks that then raise that fault under their own names.
fn borrow_owners(attempt: &Attempt<'_>, candidates: &[Candidate<'_>], proposal: &mut Proposal<'_>) {
    let place = |candidate: &Candidate<'_>| Some((candidate.position?.0, candidate.category));
    let mut raised: BTreeMap<_, BTreeSet<u32>> = BTreeMap::new();
    for (_, error) in causes(candidates)
        .filter(|(_, candidate)| candidate.exception_kind.is_some() && candidate.category != Category::Exception)
    {
        raised.entry(place(error)).or_default().extend(&error.ranks);
    }
    let is_line = |candidate: &Candidate<'_>| {
        candidate.exception_kind.is_none()
            && candidate.found.is_some_and(|found| attempt.rules[found.rule].blames == Blame::Process)
    };
    for (id, line) in causes(candidates)
        .filter(|(_, candidate)| candidate.ranks.is_empty() && is_line(candidate) && is_own_error(attempt, candidate))
    {
        // One of the lines that fold into a finding is enough to carry the names.
        if let Some(ranks) = raised.remove(&place(line)).filter(|ranks| !ranks.is_empty()) {
            let ranks: Vec<u32> = ranks.into_iter().collect();
            proposal.claim(
                id,
                Claim::Owner(Owner { hosts: attempt.hosts_of_ranks(&ranks), ranks, process: None, is_inferred: true }),
            );
        }
    }
}

/// If the job raised exceptions, a plain error line only leads up to one. Otherwise it may be all that a compiled
/// program printed before it exited.
fn expected_exit(candidate: &Candidate<'_>, has_exceptions: bool) -> Option<ExitKind> {
    match candidate.exception_kind {
        Some(ExceptionKind::Terminate) => Some(ExitKind::Crash),
        Some(_) => Some(ExitKind::Code),
        None if candidate.category == Category::Crash => Some(ExitKind::Crash),
        None => (!has_exceptions && candidate.is_cause() && candidate.found.is_some()).then_some(ExitKind::Code),
    }
}

fn kind_of_exit(status: ExitStatus) -> Option<ExitKind> {
    match status {
        ExitStatus::Code(_) => Some(ExitKind::Code),
        ExitStatus::Signal(4..=8 | 11) => Some(ExitKind::Crash),
        ExitStatus::Signal(_) => None,
    }
}

fn attribute(
    attempt: &Attempt<'_>,
    candidates: &[Candidate<'_>],
    members: &[usize],
    exits: &[&Exit<'_>],
    errors: &Errors,
    proposal: &mut Proposal<'_>,
) {
    let all = || members.iter().map(|&index| &candidates[index]);
    let blames_process = |candidate: &Candidate<'_>| {
        candidate.found.is_none_or(|found| attempt.rules[found.rule].blames == Blame::Process)
    };
    let causes: Vec<usize> = members
        .iter()
        .copied()
        .filter(|&index| candidates[index].role == Role::Cause && blames_process(&candidates[index]))
        .collect();
    let Some(first) = causes.first().map(|&index| &candidates[index]) else { return };
    // A crash is often reported in several ways, but two exceptions are two processes'.
    let is_alike = |other: &Candidate<'_>| {
        other.role == Role::Cause && (other.rule, &other.variant) == (first.rule, &first.variant)
            || other.position == first.position
            || first.category == Category::Crash && other.category == Category::Crash
    };
    let is_only_error = all().all(is_alike);
    let is_only_cause = causes.iter().all(|&index| is_alike(&candidates[index]));
    let times: u64 =
        all().filter(|other| other.role == Role::Cause && other.rule == first.rule).map(|other| other.count).sum();
    let exited: BTreeSet<u32> = exits.iter().filter_map(|exit| attempt.process(exit.process).rank).collect();
    let quiet = statements::quiet(attempt, errors, first);

    // Unlabelled victims exit too. After a lost connection the first to exit is still the culprit; after a timeout, the
    // waiters exit and the culprit may stay alive.
    let someone_waited = all().any(|candidate| candidate.has_tag(Tag::Timeout));
    let waiters: u64 = all().filter(|other| other.role == Role::Symptom).map(|other| other.count).sum();
    let by_launcher = if is_only_error {
        let basis = "the launcher reports no other failed rank without an error of its own";
        Statement { have_all_failed: true, ..Statement::new(exited.clone(), basis, false) }
    } else if !someone_waited {
        let first_out = exited.iter().copied().filter(|_| exited.len() == 1);
        Statement::new(first_out, "this rank was the first to exit, and the others only lost their connection", true)
    } else {
        let lingering = quiet.ranks.difference(&exited).copied().filter(|_| waiters == exited.len() as u64);
        Statement::new(lingering, "as many ranks exited as timed out, and this one alone stayed alive", true)
    };
    // As many quiet ranks as errors prove nothing if some of those ranks are unlabelled victims.
    let shared = [quiet.clone(), by_launcher, statements::behind(attempt)];
    let together = statements::join(shared, if is_only_error { times } else { 1 }).filter(|_| is_only_cause);
    let exit_hosts: Vec<_> = exits.iter().filter_map(|exit| attempt.process(exit.process).host.clone()).collect();
    for index in causes {
        let error = &candidates[index];
        let alone = || {
            statements::join([quiet.clone(), statements::named(attempt, error), statements::on_gpu(attempt, error)], 1)
        };
        let alone = || alone().filter(|_| is_only_cause || quiet.ranks.len() != 1);
        let Some(Statement { ranks, basis, is_inferred, .. }) = together.clone().or_else(alone) else {
            let look_at = Some(LookAt { ranks: exited.iter().copied().collect(), hosts: Vec::new() });
            proposal.note(index, Note { look_at, ..Note::default() });
            if is_only_error && exits.len() == 1 && error.hosts.is_empty() {
                proposal.owner(index, Vec::new(), exit_hosts.clone());
            }
            continue;
        };
        let ranks = Vec::from_iter(ranks);
        proposal.detail(index, format!("The line has no rank's label; {basis}."));
        if together.is_some() && times > ranks.len() as u64 && error.category != Category::Crash {
            proposal.detail(index, format!("It was logged {times} times, so other ranks hit it too."));
        }
        let process = if let [rank] = ranks[..] { attempt.process_of_rank(rank) } else { None };
        proposal
            .claim(index, Claim::Owner(Owner { hosts: attempt.hosts_of_ranks(&ranks), ranks, process, is_inferred }));
    }
}

/// The ranks, on a host if one is given, that logged no error. Empty unless the files would show all ranks' errors there.
pub fn quiet_ranks(attempt: &Attempt<'_>, errors: &Errors, host: Option<&String>) -> Vec<u32> {
    let is_there = |&rank: &u32| host.is_none_or(|host| attempt.host_of_rank(rank) == Some(host));
    let is_quiet = |&rank: &u32| attempt.process_of_rank(rank).is_none_or(|id| !errors.in_process.contains(&id));
    let quiet: Vec<u32> = (0..attempt.coverage.rank_count).filter(is_there).filter(is_quiet).collect();
    let is_seen = |&rank: &u32| attempt.coverage.covers(rank);
    if quiet.iter().all(is_seen) { quiet } else { Vec::new() }
}
