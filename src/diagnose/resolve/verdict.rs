//! Turns an attempt's candidates into its verdict, its ranked findings and the action.

use super::fold::{self, Group};
use super::{explain, inconclusive, ranking};
use crate::diagnose::candidate::{Candidate, Citation};
use crate::job::{Attempt, TimeInterval};
use crate::ranges::{is_plain_host, name_ranks};
use crate::rules::{Scope, Strength, Tag, wordings};
use crate::{Action, ActionKind, Finding, Notice, Role, Verdict};

/// Per role; a reader gets no further, and a hostile log can have any number.
const MAX_FINDINGS: usize = 40;

pub struct Ruling {
    pub verdict: Verdict,
    pub action: Action,
    pub findings: Vec<Finding>,
    pub notices: Vec<Notice>,
}

/// Leaves `candidates` in their final roles and order.
pub fn decide<'a>(attempt: &'a Attempt<'a>, candidates: &mut Vec<Candidate<'a>>) -> Ruling {
    if candidates.iter().any(|candidate| candidate.role == Role::Cause) {
        ranking::order(candidates);
        let explainers = explain::explainers(attempt, candidates);
        demote_explained(attempt, candidates, &explainers);
    }
    let has = |candidates: &[Candidate<'_>], role| candidates.iter().any(|candidate| candidate.role == role);
    let verdict = match (has(candidates, Role::Cause), has(candidates, Role::Symptom)) {
        (true, _) => Verdict::Failed,
        (false, true) => Verdict::Inconclusive,
        (false, false) => Verdict::Healthy,
    };
    if verdict == Verdict::Failed {
        candidates.retain(|candidate| !candidate.has_tag(Tag::Summary));
        candidates.extend(victim_named_by_launcher(attempt, candidates));
    }
    ranking::order(candidates);
    if verdict == Verdict::Inconclusive && !candidates[0].has_tag(Tag::Summary) {
        candidates.insert(0, inconclusive::summary(attempt, candidates));
    }
    let mut groups = fold::groups(candidates);
    let is_routine = |group: &Group<'_, '_>| group.first().has_tag(Tag::Routine) || group.first().has_tag(Tag::Wrapper);
    if groups.iter().filter(|group| group.first().role != Role::Warning && !is_routine(group)).count()
        > usize::from(verdict == Verdict::Inconclusive)
    {
        groups.retain(|group| group.first().role == Role::Cause || !is_routine(group));
    }
    let found = groups.len();
    let groups: Vec<_> = groups
        .chunk_by(|a, b| a.first().role == b.first().role)
        .flat_map(|role| role.iter().take(MAX_FINDINGS))
        .collect();
    let causes: Vec<&Candidate<'_>> =
        groups.iter().map(|group| group.first()).filter(|first| first.role == Role::Cause).collect();
    let findings: Vec<Finding> = groups.iter().map(|group| finding(attempt, group, &causes)).collect();
    let text =
        format!("{} more findings were left out; a report keeps {MAX_FINDINGS} of each role.", found - findings.len());
    let notices = Vec::from_iter((found > findings.len()).then_some(Notice { file: None, text }));
    Ruling { verdict, action: action(attempt, verdict, &causes, &findings), findings, notices }
}

/// What follows from something else becomes a symptom, and lends its explainer its evidence.
fn demote_explained(attempt: &Attempt<'_>, candidates: &mut [Candidate<'_>], explainers: &[Option<usize>]) {
    const MAX_EVIDENCE: usize = 4;
    for (effect, &cause) in explainers.iter().enumerate() {
        let Some(Ok([effect, cause])) = cause.map(|cause| candidates.get_disjoint_mut([effect, cause])) else {
            continue;
        };
        effect.role = Role::Symptom;
        effect.tags.insert(Tag::Explained);
        if cause.role == Role::Cause && cause.evidence.len() < MAX_EVIDENCE && !effect.has_tag(Tag::Ending) {
            cause.evidence.extend(effect.evidence.first().cloned());
        }
        let is_same_process = cause
            .explains
            .iter()
            .any(|edge| edge.scope == Scope::Process && effect.names().any(|name| name == edge.tag));
        let is_unlabelled =
            cause.process.is_some_and(|id| attempt.process(id).rank.is_none() && !attempt.process(id).is_kernel);
        if is_same_process && is_unlabelled && !effect.ranks_inferred {
            cause.ranks.extend(&effect.ranks);
            cause.hosts.extend_from_slice(&effect.hosts);
        }
        if is_same_process && cause.traceback.is_empty() {
            cause.traceback.clone_from(&effect.traceback);
        }
    }
}

/// Readers trust the launcher's "root cause", so the report says when it names a victim.
fn victim_named_by_launcher<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Option<Candidate<'a>> {
    let causes = || candidates.iter().filter(|candidate| candidate.role == Role::Cause);
    let blamed: rustc_hash::FxHashSet<u32> = causes().flat_map(|cause| cause.ranks.iter().copied()).collect();
    let named = || {
        attempt
            .exits
            .iter()
            .filter(|exit| exit.named_first)
            .filter_map(|exit| Some((attempt.process(exit.process).rank?, exit)))
    };
    let victims: rustc_hash::FxHashSet<u32> = candidates
        .iter()
        .filter(|other| other.is_of_victim())
        .flat_map(|victim| victim.ranks.iter().copied())
        .collect();
    let mistaken: Vec<_> = named().filter(|(rank, _)| victims.contains(rank) && !blamed.contains(rank)).collect();
    let &(_, exit) = mistaken.first().filter(|_| !blamed.is_empty())?;
    let mut ranks: Vec<u32> = mistaken.iter().map(|&(rank, _)| rank).collect();
    ranks.sort_unstable();
    let verdict = if ranks.len() == 1 { "that rank was only a victim" } else { "those were only victims" };
    let opinion = Candidate {
        role: Role::Symptom,
        title: format!("{} names {} as the first failure; {verdict}", exit.reporter, name_ranks(&ranks)).into(),
        evidence: vec![Citation::Line(exit.cited.file, exit.cited.line)],
        time: exit.cited.time,
        hosts: attempt.hosts_of_ranks(&ranks),
        ranks,
        ..Candidate::worded(&wordings::LAUNCHER_NAMES_VICTIM)
    };
    Some(opinion.tagged(Tag::Opinion))
}

fn finding(attempt: &Attempt<'_>, group: &Group<'_, '_>, causes: &[&Candidate<'_>]) -> Finding {
    let first = group.first();
    let mut finding = group.finding(attempt);
    finding.confidence = ranking::confidence(attempt, first, &finding, causes);
    finding.placement = placement(first, causes).to_owned();
    let is_victim = first.role == Role::Symptom && first.is_of_victim();
    if let Some(delay) = causes.first().filter(|_| is_victim).and_then(|cause| delay(cause.time?, first.time?)) {
        let when = format!(", {delay} later");
        finding.title += &when;
        finding.predicate = finding.predicate.map(|predicate| predicate + &when);
    }
    finding
}

/// Only for a time that was logged, after one that is known closely enough.
fn delay(cause: TimeInterval, effect: TimeInterval) -> Option<String> {
    let seconds =
        effect.earliest.checked_sub(cause.earliest).filter(|_| !effect.estimated && cause.earliest > i64::MIN)?
            / TimeInterval::SECOND;
    let about = if cause.estimated { "up to " } else { "" };
    (seconds >= 10).then(|| format!("{about}{}", crate::units::duration(seconds as f64)))
}

fn placement(candidate: &Candidate<'_>, causes: &[&Candidate<'_>]) -> &'static str {
    let top = causes.first().filter(|top| !std::ptr::eq(**top, candidate));
    match (candidate.role, top) {
        (Role::Cause, None) if causes.len() == 1 => "It is the only fatal error that nothing else explains",
        (Role::Cause, None) if causes[1].strength < candidate.strength => {
            "Of the fatal errors that nothing explains, it has the most direct evidence"
        }
        (Role::Cause, None) if candidate.came_before(causes[1]) => {
            "Of the fatal errors that nothing explains, it came first"
        }
        (Role::Cause, None) => "The files do not show whether it or the next cause came first",
        (Role::Cause, Some(top)) if candidate.strength < top.strength => {
            "Nothing explains it, but its evidence is less direct"
        }
        (Role::Cause, Some(_)) => "Nothing explains it, and it did not come first",
        (Role::Symptom, _) if candidate.has_tag(Tag::Summary) => "Only symptoms were found",
        (Role::Symptom, _) if candidate.has_tag(Tag::Explained) => "It follows from another finding",
        (Role::Symptom, _) => "It shows that something else failed",
        (Role::Warning, _) if candidate.strength == Strength::Vague => "It is only a lead",
        (Role::Warning, _) => "It did not end the job",
    }
}

fn action(attempt: &Attempt<'_>, verdict: Verdict, causes: &[&Candidate<'_>], findings: &[Finding]) -> Action {
    let all_hosts: rustc_hash::FxHashSet<_> =
        attempt.processes.iter().filter_map(|process| process.host.as_ref()).collect();
    let kinds = causes.iter().zip(findings).map(|(cause, finding)| {
        let hosts: Vec<&String> = finding.hosts.iter().filter(|host| is_plain_host(host)).collect();
        (ranking::action(cause, finding.confidence, hosts.len(), all_hosts.len()), hosts)
    });
    let otherwise = if verdict == Verdict::Healthy { ActionKind::None } else { ActionKind::Investigate };
    let kind = match kinds.clone().next().map_or(otherwise, |(kind, _)| kind) {
        // The host may be another job's.
        ActionKind::Exclude if attempt.reading.may_be_blend => ActionKind::Investigate,
        kind => kind,
    };
    let excluding = kinds.filter(|&(own, _)| kind == ActionKind::Exclude && own == kind);
    let hosts: std::collections::BTreeSet<&String> = excluding.flat_map(|(_, hosts)| hosts).collect();
    Action { kind, exclude_hosts: hosts.into_iter().cloned().collect() }
}
