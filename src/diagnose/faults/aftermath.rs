//! Errors whose meaning depends on what else happened: those that the end of the job brought on, and mere remarks.

use rustc_hash::FxHashSet;

use crate::Category;
use crate::diagnose::candidate::{Candidate, FirstLines};
use crate::diagnose::claim::{Claim, Id, Proposal, causes, numbered};
use crate::diagnose::rule_ids;
use crate::job::Attempt;
use crate::read::{ExceptionKind, Level};
use crate::rules::{Strength, Tag};

/// A symptom's tag, and the rule of the error that the program then brings on itself. After `DeepEP notify (GPU
/// reduction) timeout` the kernel traps, and after SGLang's `SIGQUIT received` the shell prints `Killed`.
const SELF_INFLICTED: [(Tag, &str); 2] =
    [(Tag::TrapsKernel, rule_ids::CUDA_LAUNCH_FAILURE), (Tag::KillsItself, rule_ids::SHELL_KILLED)];

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    for (tag, rule) in SELF_INFLICTED {
        let announced = FirstLines::among(candidates, |candidate| candidate.is_failure() && candidate.has_tag(tag));
        let effects =
            causes(candidates).filter(|(_, candidate)| candidate.rule == rule && announced.precede(candidate.position));
        effects.for_each(|(id, _)| proposal.claim(id, Claim::Follows));
    }
    mark_late_exceptions(attempt, candidates, &mut proposal);
    let explained = join_reason_lines(attempt, candidates, &mut proposal);
    demote_last_resorts(candidates, &explained, &mut proposal);
    // A scheduler's footer, such as `State: TIMEOUT`, repeats what the log may have said in full.
    for (id, footer) in causes(candidates).filter(|(_, candidate)| candidate.has_tag(Tag::Footer)) {
        let logged = causes(candidates).find(|(_, candidate)| {
            candidate.category == footer.category
                && !candidate.has_tag(Tag::Footer)
                && candidate.strength >= footer.strength
        });
        logged.into_iter().for_each(|(logged, _)| proposal.claim(id, Claim::ExplainedBy(logged)));
    }
    proposal
}

fn mark_late_exceptions(attempt: &Attempt<'_>, candidates: &[Candidate<'_>], proposal: &mut Proposal<'_>) {
    let stops = FirstLines::of(attempt.tagged(Tag::Stop).map(|stop| (stop.observation.file, stop.line.number)));
    let exits = FirstLines::of(attempt.exits.iter().map(|exit| (exit.cited.file, exit.cited.line.number)));
    let endings = FirstLines::among(candidates, |candidate| candidate.is_failure() && candidate.has_tag(Tag::Ending));
    let launchers =
        FirstLines::among(candidates, |candidate| candidate.has_tag(Tag::Launcher) && candidate.has_tag(Tag::Wrapper));
    let raised = FirstLines::among(candidates, |candidate| {
        candidate.is_cause() && candidate.exception_kind.is_some_and(|kind| kind != ExceptionKind::Terminate)
    });
    let second_hand: FxHashSet<usize> = attempt.tagged(Tag::ExitReport).map(|matched| matched.index).collect();
    for (id, error) in causes(candidates) {
        let Some(kind) = error.exception_kind else { continue };
        let passes_status_on =
            error.has_tag(Tag::Unclassified) && error.observation.is_some_and(|own| second_hand.contains(&own));
        if passes_status_on && error.ranks.is_empty() && launchers.precede(error.position) {
            // The program that started the launcher reports its failure: `RuntimeError: training exited with 1`.
            proposal.claim(id, Claim::Follows);
        } else if !kind.ends_process() && exits.precede(error.position) && endings.precede(error.position) {
            proposal.claim(id, Claim::Survived("It was caught, after the job had already failed."));
        } else if kind == ExceptionKind::Terminate && error.has_tag(Tag::Unclassified) && raised.precede(error.position)
        {
            // Background threads throw as a process that has failed shuts down.
            proposal.claim(id, Claim::Aftermath);
        } else if stops.precede(error.position)
            && error.process.is_some_and(|id| attempt.process(id).stopped_by_launcher)
        {
            proposal.claim(id, Claim::Aftermath);
        }
    }
}

/// A library may print its reason below an exception that no rule knows, or above its abort. Gives the lines that were joined to one.
fn join_reason_lines(
    attempt: &Attempt<'_>,
    candidates: &[Candidate<'_>],
    proposal: &mut Proposal<'_>,
) -> FxHashSet<Id> {
    const NEAR: usize = 3;
    let mut joined = FxHashSet::default();
    for (id, error) in causes(candidates)
        .filter(|(_, candidate)| candidate.has_tag(Tag::Unclassified) && !candidate.has_tag(Tag::Vocabulary))
    {
        let Some(raised) = error.observation.map(|index| &attempt.observations[index]) else { continue };
        let explains = |(_, own): &(Id, &Candidate<'_>)| {
            let said = own.observation.map(|index| &attempt.observations[index]);
            let is_next = said.is_some_and(|said| {
                said.file == raised.file
                    && said.fact.depth.abs_diff(raised.fact.depth) <= 1
                    && said.fact.level != Level::Mild
            });
            let is_same_writer = own.process == error.process || own.ranks.is_empty();
            is_next
                && is_same_writer
                && own.is_cause()
                && own.exception_kind.is_none()
                && !own.printed_late
                && !own.has_tag(Tag::Ending)
                && !matches!(own.category, Category::Crash | Category::Killed | Category::Scheduler)
        };
        let is_abort = error.exception_kind == Some(ExceptionKind::Terminate);
        let above = numbered(&candidates[..id])
            .rev()
            .take(usize::from(is_abort))
            .filter(|(_, own)| !own.has_tag(Tag::LastResort));
        if let Some((named_by, _)) = (id + 1..).zip(&candidates[id + 1..]).take(NEAR).chain(above).find(explains) {
            proposal.claim(id, Claim::SameFault { named_by });
            joined.insert(named_by);
        }
    }
    joined
}

/// A message that need not have ended anything gives way to a better cause, unless it explains that one.
fn demote_last_resorts(candidates: &[Candidate<'_>], joined: &FxHashSet<Id>, proposal: &mut Proposal<'_>) {
    let others = || candidates.iter().filter(|candidate| candidate.is_failure() && !candidate.has_tag(Tag::LastResort));
    let has_better = others().any(|candidate| {
        candidate.is_cause() && candidate.strength > Strength::Vague && !candidate.has_tag(Tag::Absence)
    });
    let has_raised = others()
        .any(|candidate| candidate.is_cause() && candidate.exception_kind.is_some_and(ExceptionKind::ends_process));
    if others().count() == candidates.len() || !(has_better || has_raised) {
        return;
    }
    let present: FxHashSet<&str> = others().flat_map(|own| own.names()).collect();
    for (id, remark) in
        causes(candidates).filter(|(id, candidate)| candidate.has_tag(Tag::LastResort) && !joined.contains(id))
    {
        // `line 12: module: command not found` did not stop a job whose program got as far as raising an error.
        let gives_way = has_better || remark.has_tag(Tag::ShellError);
        if gives_way && !remark.explains.iter().any(|edge| present.contains(edge.tag.as_str())) {
            proposal.claim(id, Claim::Survived("Nothing shows that the job stopped because of it."));
        }
    }
}
