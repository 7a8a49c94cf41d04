//! The processes that NCCL's RAS reports single out, in text or in JSON: dead, failed or behind.

use rustc_hash::{FxHashMap, FxHashSet};

use super::candidate::{Candidate, Citation};
use super::claim::Proposal;
use super::rule_ids;
use crate::job::{Attempt, Matched};
use crate::read::Content;
use crate::read::ras::{Communicator, RasReport};
use crate::rules::{Scope, Strength, Tag, wordings};
use crate::{Category, Role};

/// In the order of NCCL's result codes, from 1, as RAS words them.
const ERRORS: [&str; 8] = [
    "Unhandled CUDA error",
    "System error",
    "Internal error",
    "Invalid argument",
    "Invalid usage",
    "Remote process error",
    "In progress",
    "Timeout",
];

pub struct Flagged<'a> {
    pub problem: Problem<'a>,
    /// Global.
    pub rank: Option<u32>,
    pub host: &'a str,
    pub citation: Citation<'a>,
    pid: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Problem<'a> {
    Missing,
    Error(&'a str),
    /// With whether an earlier report had the same counts, if there is one.
    Behind(Option<bool>),
}

/// An error that a communicator holds is a cause, unless it only tells of another process.
pub fn analyze<'a>(attempt: &'a Attempt<'a>, _: &[Candidate<'a>]) -> Proposal<'a> {
    let candidate = |flagged: Flagged<'a>| {
        let error = match flagged.problem {
            Problem::Error(error) => error,
            // In the text form a rule says this, and a rank that is known is named as absent.
            Problem::Missing if flagged.rank.is_none() && matches!(flagged.citation, Citation::Made(_)) => {
                let rule = &attempt.rules[attempt.rules.find(rule_ids::RAS_UNREACHABLE)?];
                return Some(Candidate {
                    evidence: vec![flagged.citation],
                    hosts: vec![flagged.host.to_owned()],
                    ..Candidate::of_rule(rule)
                });
            }
            _ => return None,
        };
        let (role, category, wording) = match error {
            _ if error.contains("Remote") || error.contains("Timeout") => {
                (Role::Symptom, Category::Unknown, &wordings::RAS_COMMUNICATOR_ERROR_OF_PEER)
            }
            _ if error.contains("CUDA") => (Role::Cause, Category::CudaError, &wordings::RAS_COMMUNICATOR_ERROR_CUDA),
            _ if error.contains("System") => (Role::Cause, Category::Network, &wordings::RAS_COMMUNICATOR_ERROR_SYSTEM),
            _ => (Role::Cause, Category::Exception, &wordings::RAS_COMMUNICATOR_ERROR),
        };
        let candidate = Candidate {
            variant: error.to_owned(),
            role,
            category,
            strength: Strength::Indirect,
            ranks: flagged.rank.into_iter().collect(),
            hosts: vec![flagged.host.to_owned()],
            title: format!("{{who}} had an error in an NCCL communicator: {error}").into(),
            evidence: vec![flagged.citation],
            ..Candidate::worded(wording)
        };
        Some(candidate.explaining(Tag::Absence, Scope::Job))
    };
    Proposal::of(flagged(attempt).into_iter().filter_map(candidate))
}

/// Each process once for each kind of problem.
pub fn flagged<'a>(attempt: &'a Attempt<'a>) -> Vec<Flagged<'a>> {
    let reports = attempt.artifacts().filter_map(|(id, file, _)| match &file.content {
        Content::Ras(report) => Some(in_json(attempt, id, report)),
        _ => None,
    });
    let mut all: Vec<Flagged<'a>> = reports.flatten().chain(in_text(attempt)).collect();
    if all.is_empty() {
        return all;
    }
    // A process that one communicator numbers globally is that rank in the others too, and so is one that a log names.
    let logged = attempt.ranks().filter_map(|(rank, process)| Some(((process.host.as_deref(), process.pid?), rank)));
    let mut known: FxHashMap<(Option<&str>, u32), u32> =
        all.iter().filter_map(|own| Some(((Some(own.host), own.pid?), own.rank?))).collect();
    known.extend(logged);
    let mut seen = FxHashSet::default();
    all.retain_mut(|own| {
        own.rank = own.pid.and_then(|pid| known.get(&(Some(own.host), pid))).copied().or(own.rank);
        seen.insert((own.host, own.pid, own.rank, std::mem::discriminant(&own.problem)))
    });
    all
}

fn in_json<'a>(attempt: &'a Attempt<'a>, file: crate::job::FileId, report: &'a RasReport) -> Vec<Flagged<'a>> {
    let members = || report.communicators.iter().flat_map(|own| &own.members);
    let processes = members()
        .map(|member| (&member.host, member.pid, member.pid.is_none().then_some(member.position)))
        .collect::<FxHashSet<_>>()
        .len();
    let is_world = |communicator: &&Communicator| {
        communicator.size as usize >= processes && communicator.size >= attempt.coverage.rank_count
    };
    let world = report.communicators.iter().find(is_world).into_iter().flat_map(|own| &own.members);
    let ranks: FxHashMap<_, u32> = world
        .filter(|member| member.pid.is_some())
        .map(|member| ((&member.host, member.pid), member.position))
        .collect();
    let mut flagged = Vec::new();
    for communicator in &report.communicators {
        let most = communicator.members.iter().filter_map(|own| own.launched).max();
        let behind = communicator.members.iter().filter(|own| own.launched.is_some() && own.launched < most).count();
        for member in &communicator.members {
            let (problem, words) = match (member.launched, member.error) {
                (None, _) => (Problem::Missing, "did not answer".to_owned()),
                (_, Some(code)) => {
                    let error = ERRORS.get((code as usize).wrapping_sub(1)).copied().unwrap_or("Unknown error");
                    (Problem::Error(error), format!("reports: {error}"))
                }
                (Some(own), _) if Some(own) < most && 2 * behind <= communicator.members.len() => (
                    Problem::Behind(report.is_still),
                    format!("has launched {own} collectives, and others {}", most.unwrap_or(0)),
                ),
                _ => continue,
            };
            let process = member.pid.map(|pid| format!(", process {pid} on {},", member.host)).unwrap_or_default();
            let text =
                format!("member {} of a communicator of {}{process} {words}", member.position, communicator.size);
            flagged.push(Flagged {
                problem,
                rank: ranks
                    .get(&(&member.host, member.pid))
                    .copied()
                    .or(is_world(&communicator).then_some(member.position)),
                host: attempt.host_of_address(&member.host),
                citation: Citation::Made(attempt.cite_file(file, text)),
                pid: member.pid,
            });
        }
    }
    flagged
}

/// The lines of the blocks `INCOMPLETE` and `ERROR`. The source of waits reads those with counts.
fn in_text<'a>(attempt: &'a Attempt<'a>) -> Vec<Flagged<'a>> {
    let tags = [Tag::RasGroup, Tag::RasHeading, Tag::RasRank, Tag::RasError];
    let mut lines: Vec<Matched<'a>> = tags.into_iter().flat_map(|tag| attempt.tagged(tag)).collect();
    lines.sort_by_key(|matched| (matched.observation.file, matched.line.number));
    let (mut flagged, mut has_world, mut is_world, mut is_incomplete) = (Vec::new(), false, false, false);
    for line in lines {
        let found = line.found;
        if line.rule.has_tag(Tag::RasGroup) {
            // The first group is the largest. It spans the job if each of its communicators has all the group's ranks.
            has_world =
                found.get("size") == found.get("all") && found.rank("size") >= Some(attempt.coverage.rank_count);
        } else if line.rule.has_tag(Tag::RasHeading) {
            (is_world, is_incomplete) =
                (has_world && found.get("group") == Some("0"), found.get("code") == Some("INCOMPLETE"));
        } else if let Some(problem) =
            found.get("error").map(Problem::Error).or(is_incomplete.then_some(Problem::Missing))
        {
            flagged.push(Flagged {
                problem,
                rank: found.rank("ranks").filter(|_| is_world),
                host: attempt.host_of_address(found.get("peer").unwrap_or_default()),
                pid: found.number("process"),
                citation: line.into(),
            });
        }
    }
    flagged
}
