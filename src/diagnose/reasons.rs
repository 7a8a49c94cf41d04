//! An exit or an abort is only how a process left. Its reason is the first severe message of its closing stretch.

use std::collections::BTreeMap;

use super::candidate::{Candidate, Citation, FirstLines};
use super::claim::{Claim, Note, Proposal, causes};
use super::errors;
use crate::job::{Attempt, FileId, ProcessId, Trouble};
use crate::read::{Level, RemarkKind};
use crate::rules::{Scope, Strength, Tag};
use crate::{Category, Role};

/// Messages with no more than this many ordinary lines between them are about one thing.
const TOGETHER: u64 = 2;
/// How many causes get lines added. The rest are their like on other ranks.
const MAX_NOTED: usize = 16;

/// The tags of what says that a process left, and not why.
const WITHOUT_REASON: [Tag; 6] =
    [Tag::ExitCode, Tag::SelfExit, Tag::Sigabrt, Tag::AbortReport, Tag::BareStatus, Tag::LastResort];

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    // A kernel log covers other jobs too, so it speaks only where it is all there is, and only of what is fatal.
    let is_kernel_alone = attempt.processes.iter().all(|process| process.is_kernel || !process.has_output);
    let is_in_job = |trouble: &&Trouble<'_>| {
        trouble.is_severe_line()
            && (!attempt.process(trouble.process).is_kernel || is_kernel_alone && trouble.fact.level == Level::Fatal)
    };
    let said: Vec<&Trouble<'a>> =
        attempt.outcome.troubles.iter().filter(is_in_job).filter(|trouble| trouble.stands()).collect();
    let mut proposal = Proposal::default();
    // After one process has logged `FATAL: …`, others may crash on their way out:
    // `Fatal Python error: Segmentation fault`.
    let fatal = said.iter().filter(|trouble| trouble.fact.level == Level::Fatal && !trouble.is_second_hand());
    let fatal = FirstLines::of(fatal.map(|own| (own.file, own.fact.line.number)));
    let is_later_crash =
        |candidate: &Candidate<'_>| candidate.has_tag(Tag::CrashReport) && fatal.precede(candidate.position);
    if !causes(candidates).any(|(_, candidate)| {
        !gives_no_reason(candidate) && !candidate.has_tag(Tag::Ending) && !is_later_crash(candidate)
    }) {
        proposal.candidates = reasons(attempt, candidates, &said);
    }
    let has_reason = proposal.candidates.iter().any(Candidate::is_cause);
    for (id, _) in causes(candidates).filter(|(_, candidate)| has_reason && is_later_crash(candidate)) {
        proposal.claim(id, Claim::Aftermath);
    }
    for (id, cause) in causes(candidates).take(MAX_NOTED) {
        let mut evidence = lines_beside(attempt, cause, &said);
        if gives_no_reason(cause)
            && evidence.is_empty()
            && !has_reason
            && !cause.has_tag(Tag::Absence)
            && !cause.has_tag(Tag::LastResort)
        {
            evidence = last_lines(attempt, &cause.ranks);
        }
        proposal.note(id, Note { evidence, ..Note::default() });
        if let Some(named) = named_just_before(attempt, cause, &said) {
            proposal.claim(id, Claim::Kind(named.category()));
            let known = named
                .known
                .or(named.term)
                .map(|known| (known.found.fill(&known.rule.meaning), known.found.fill(&known.rule.advice)));
            let (meaning, advice) = known.map(|(meaning, advice)| (meaning.into(), advice.into())).unzip();
            proposal.note(id, Note { meaning, advice, ..Note::default() });
        }
        // An exit code with no message and no place says that the job failed, and no more.
        if cause.has_tag(Tag::ExitCode)
            && cause.strength == Strength::Vague
            && cause.ranks.is_empty()
            && cause.hosts.is_empty()
        {
            proposal.claim(id, Claim::Follows);
        }
    }
    proposal
}

fn gives_no_reason(candidate: &Candidate<'_>) -> bool {
    WITHOUT_REASON.into_iter().any(|tag| candidate.has_tag(tag))
}

/// One candidate for each writer whose last words are as grave as any.
fn reasons<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>], said: &[&Trouble<'a>]) -> Vec<Candidate<'a>> {
    let first_hand = first_hand(attempt, candidates, said);
    let was_ended =
        causes(candidates).any(|(_, candidate)| candidate.has_tag(Tag::Ending) && !candidate.has_tag(Tag::Exit));
    let has_victims = candidates.iter().any(|candidate| candidate.is_failure() && candidate.is_of_victim());
    let has_exit = causes(candidates).any(|(_, candidate)| gives_no_reason(candidate));
    let least = match (was_ended, has_victims && !has_exit) {
        (true, _) if !has_exit => Level::Fatal,
        (_, true) => Level::Error,
        _ => Level::Complaint,
    };
    let Some(gravest) = first_hand.iter().map(|trouble| trouble.level).max().filter(|&level| level >= least) else {
        return unexplained_last_error(attempt, candidates, said).into_iter().collect();
    };
    let mut by_writer: BTreeMap<(FileId, ProcessId), Vec<&Trouble<'a>>> = BTreeMap::new();
    first_hand.iter().for_each(|own| by_writer.entry((own.file, own.process)).or_default().push(own));
    let stretches = by_writer.values().filter_map(|all| stretch(all, gravest));
    stretches.map(|stretch| reason(attempt, candidates, stretch)).collect()
}

/// Leaves out what a process said after it had lost a peer, and what was said once the job was over.
fn first_hand<'t, 'a>(
    attempt: &Attempt<'_>,
    candidates: &[Candidate<'_>],
    said: &[&'t Trouble<'a>],
) -> Vec<&'t Trouble<'a>> {
    let victims = || {
        candidates.iter().filter(|candidate| {
            candidate.role == Role::Symptom
                && ![Tag::Exit, Tag::Ending, Tag::Wrapper].into_iter().any(|tag| candidate.has_tag(tag))
        })
    };
    let victim_processes: rustc_hash::FxHashSet<ProcessId> = victims().filter_map(|own| own.process).collect();
    let first_victims = FirstLines::of(victims().filter_map(|candidate| candidate.position));
    let verdicts = FirstLines::among(candidates, |candidate| {
        candidate.is_failure() && [Tag::Exit, Tag::Ending, Tag::Wrapper].into_iter().any(|tag| candidate.has_tag(tag))
    });
    let place = |trouble: &Trouble<'_>| Some((trouble.file, trouble.fact.line.number));
    let is_of_victim = |trouble: &Trouble<'_>| match attempt.process(trouble.process).is_single {
        true => {
            victim_processes.contains(&trouble.process)
                || attempt.process(trouble.process).rank.is_none() && first_victims.precede(place(trouble))
        }
        false => first_victims.precede(place(trouble)),
    };
    let mut own: Vec<&Trouble<'a>> = said
        .iter()
        .copied()
        .filter(|trouble| trouble.level > Level::Mild && !trouble.is_second_hand() && !is_of_victim(trouble))
        .collect();
    // A launcher's verdict can overtake a worker's buffered output, so a late message may do if it names a fault.
    let has_timely = own.iter().any(|trouble| !verdicts.precede(place(trouble)) && trouble.level >= Level::Error);
    let reporters: rustc_hash::FxHashSet<ProcessId> =
        candidates.iter().filter(|candidate| candidate.has_tag(Tag::Wrapper)).filter_map(|own| own.process).collect();
    let is_of_reporter =
        |trouble: &Trouble<'_>| attempt.process(trouble.process).is_single && reporters.contains(&trouble.process);
    own.retain(|trouble| {
        !verdicts.precede(place(trouble))
            || !has_timely
                && (trouble.category() != Category::Exception
                    || trouble.level == Level::Fatal && !is_of_reporter(trouble))
    });
    own
}

/// The messages that stand together with a writer's last one of this level. `all` are in line order.
fn stretch<'s, 't, 'a>(all: &'s [&'t Trouble<'a>], level: Level) -> Option<&'s [&'t Trouble<'a>]> {
    let together = all.chunk_by(|a, b| a.fact.depth.abs_diff(b.fact.depth) <= TOGETHER);
    together.rev().find(|stretch| stretch.iter().any(|trouble| trouble.level == level))
}

fn reason<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>], stretch: &[&Trouble<'a>]) -> Candidate<'a> {
    let first = stretch.iter().position(|trouble| trouble.level >= Level::Error).unwrap_or(0);
    let named = stretch[first..].iter().find(|trouble| trouble.category() != Category::Exception);
    let lead = named.filter(|_| stretch[first].category() == Category::Exception).unwrap_or(&stretch[first]);
    let mut reason = errors::of_trouble(attempt, lead).tagged(Tag::Unclassified);
    let others = stretch[first.saturating_sub(2)..].iter().filter(|own| own.observation != lead.observation);
    reason.evidence.extend(rest_of(lead).take(if lead.level == Level::Fatal { 4 } else { 2 }));
    reason.evidence.extend(others.take(4).flat_map(|own| [cite(own)].into_iter().chain(rest_of(own).take(1))));

    let level = stretch.iter().map(|trouble| trouble.level).max().unwrap_or_default();
    let has_failed = attempt.outcome.has_failed;
    let is_firm = level == Level::Fatal || (level == Level::Error && has_failed);
    reason.strength = if is_firm { Strength::Indirect } else { Strength::Vague };
    if level == Level::Complaint && !has_failed {
        return Candidate { role: Role::Symptom, ..reason }.tagged(Tag::LastError);
    }
    let may_be_same_process =
        |exit: &&Candidate<'_>| reason.ranks.is_empty() && !exit.ranks.is_empty() && !exit.has_tag(Tag::LastResort);
    let exits: Vec<&Candidate<'_>> = causes(candidates)
        .map(|(_, candidate)| candidate)
        .filter(|own| gives_no_reason(own))
        .filter(may_be_same_process)
        .collect();
    if lead.known.or(lead.term).is_none_or(|known| known.rule.blames == crate::rules::Blame::Process) {
        reason.ranks.extend(exits.iter().flat_map(|exit| &exit.ranks));
        reason.hosts.extend(exits.iter().flat_map(|exit| exit.hosts.iter().cloned()));
    }
    reason.printed_late = false;
    WITHOUT_REASON
        .into_iter()
        .filter(|&tag| tag != Tag::LastResort)
        .fold(reason, |reason, tag| reason.explaining(tag, Scope::Process))
}

/// An unexplained error at the very end rules out `healthy`, even if it only tells of a wait or of an exit status.
fn unexplained_last_error<'a>(
    attempt: &'a Attempt<'a>,
    candidates: &[Candidate<'a>],
    said: &[&Trouble<'a>],
) -> Option<Candidate<'a>> {
    let last = said
        .iter()
        .filter(|trouble| trouble.level > Level::Mild)
        .max_by_key(|trouble| trouble.level)
        .filter(|_| !candidates.iter().any(Candidate::is_failure))?;
    Some(Candidate { role: Role::Symptom, ..errors::of_trouble(attempt, last) }.tagged(Tag::LastError))
}

/// A library logs what went wrong, and then throws an exception that says less.
fn named_just_before<'t, 'a>(
    attempt: &Attempt<'_>,
    cause: &Candidate<'_>,
    said: &[&'t Trouble<'a>],
) -> Option<&'t Trouble<'a>> {
    let is_bare = cause.has_tag(Tag::Unclassified) && !cause.has_tag(Tag::Vocabulary);
    let raised = &attempt.observations[cause.observation.filter(|_| is_bare)?];
    let is_same_writer =
        |trouble: &Trouble<'_>| trouble.process == raised.process || !attempt.process(trouble.process).is_single;
    let before =
        &said[..said.partition_point(|own| (own.file, own.fact.line.number) < (raised.file, raised.fact.line.number))];
    let mut adjacent =
        before.iter().rev().take_while(|own| (own.file, own.fact.depth) == (raised.file, raised.fact.depth));
    adjacent
        .find(|trouble| {
            is_same_writer(trouble)
                && trouble.fact.level >= Level::Error
                && trouble.category() != Category::Exception
                && !trouble.is_second_hand()
        })
        .copied()
}

/// The severe lines around a cause. Where it names its fault directly, only those that name the same kind of fault.
fn lines_beside<'a>(attempt: &Attempt<'_>, cause: &Candidate<'_>, said: &[&Trouble<'a>]) -> Vec<Citation<'a>> {
    const MAX_LINES: usize = 3;
    let Some((file, line)) = cause.position else { return Vec::new() };
    let at = attempt.observations.partition_point(|own| (own.file, own.fact.line.number) < (file, line));
    let Some(depth) = attempt.observations.get(at).map(|own| own.fact.depth) else { return Vec::new() };
    let is_plain = cause.strength == Strength::Direct && !cause.has_tag(Tag::Unclassified);
    let is_telling = |trouble: &&Trouble<'a>| {
        let is_of_other_rank = attempt
            .process(trouble.process)
            .rank
            .is_some_and(|rank| !cause.ranks.is_empty() && !cause.ranks.contains(&rank));
        let is_alike = trouble.category() == cause.category && trouble.category() != Category::Exception;
        let apart = if trouble.file == file { trouble.fact.depth.abs_diff(depth) } else { u64::MAX };
        let is_near = match is_plain {
            _ if is_alike => apart <= 3 * TOGETHER || cause.has_tag(Tag::Footer),
            true => false,
            false if trouble.category() != Category::Exception || trouble.level >= Level::Error => {
                apart <= 2 * TOGETHER
            }
            false => apart <= 1,
        };
        is_near && !is_of_other_rank && !trouble.is_second_hand()
    };
    let mut near: Vec<&Trouble<'a>> = said.iter().copied().filter(is_telling).collect();
    near.sort_by_key(|trouble| {
        (trouble.category() == Category::Exception, trouble.fact.line.number > line, trouble.fact.line.number)
    });
    near.into_iter().take(MAX_LINES).map(cite).collect()
}

/// The last ordinary lines of some ranks or, if their output cannot be told apart, of the unlabelled output.
pub fn last_lines<'a>(attempt: &'a Attempt<'a>, ranks: &[u32]) -> Vec<Citation<'a>> {
    const LINES: usize = 3;
    let deaths = attempt.outcome.troubles.iter().filter(|trouble| trouble.stands() && !trouble.is_severe_line());
    let deaths = FirstLines::of(
        deaths
            .map(|own| (own.file, own.fact.line.number))
            .chain(attempt.exits.iter().map(|exit| (exit.cited.file, exit.cited.line.number))),
    );
    let own = ranks
        .first()
        .and_then(|&rank| attempt.process_of_rank(rank))
        .map(|id| attempt.process(id))
        .filter(|process| !process.streams.is_empty());
    let writers = attempt
        .processes
        .iter()
        .filter(|process| own.map_or(ranks.is_empty() || process.rank.is_none(), |own| std::ptr::eq(own, *process)));
    let mut lines: Vec<_> = writers
        .flat_map(|process| process.closing())
        .filter(|(file, remark)| {
            remark.kind != RemarkKind::Monitor && !deaths.precede(Some((*file, remark.line.number)))
        })
        .collect();
    lines.sort_by_key(|(file, own)| (*file, own.line.number));
    lines[lines.len().saturating_sub(LINES)..]
        .iter()
        .rev()
        .map(|(file, own)| Citation::Line(*file, &own.line))
        .collect()
}

fn cite<'a>(trouble: &Trouble<'a>) -> Citation<'a> {
    Citation::Line(trouble.file, &trouble.fact.line)
}

fn rest_of<'a>(trouble: &Trouble<'a>) -> impl Iterator<Item = Citation<'a>> + use<'a> {
    let file = trouble.file;
    trouble.fact.severe().into_iter().flat_map(|severe| &severe.rest).map(move |line| Citation::Line(file, line))
}
