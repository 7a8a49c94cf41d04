//! Hangs and collective mismatches: finds the ranks that everyone else waited for.
//!
//! Every source of evidence is translated into one [`facts::WaitFacts`]. Members that disagree on a collective vote;
//! otherwise each rank gets a [`status::RankStatus`], and the [`graph::Graph`] of waits is followed to its origin.

mod absentee;
mod call;
pub mod checks;
mod disorder;
mod facts;
mod graph;
mod hang;
mod mismatch;
mod origin;
mod section;
mod settings;
mod sources;
mod standstill;
mod status;
mod stuck;
mod summary;
mod vote;

use rustc_hash::FxHashSet;

pub use call::{Operation, own_frame, place_of};
use facts::{Source, WaitFacts};
use graph::Graph;
use origin::{Origin, WaitAnalysis};
use sources::Logs;
pub use sources::{has_sure_rank, waits_for_device, went_on};
use standstill::Standstill;
pub use status::fewer_steps;
use status::{RankStatuses, first_timeout, is_teardown_error, own_errors};
pub use vote::{are_few, commonest};

use super::candidate::Candidate;
use super::claim::{Claim, Note, Proposal, causes, numbered};
use super::rule_ids;
use super::silence::Silence;
use crate::Category;
use crate::job::Attempt;
use crate::rules::{Scope, Tag};
use crate::{Role, Waits};

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    proposal.waits = follow(attempt, candidates, &mut proposal);
    proposal
}

fn follow<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>], proposal: &mut Proposal<'a>) -> Option<Waits> {
    let logs = Logs::new(attempt, candidates);
    let standstill = Standstill::measure(attempt, candidates);
    let was_running = standstill.as_ref().is_some_and(Standstill::is_brief);
    let standstill = standstill.filter(Standstill::is_hang);
    let is_stalled = Silence::measure(attempt).is_some_and(|silence| silence.is_stall());
    let facts = sources::gather(&logs, standstill.is_some() || is_stalled);
    if facts.ranks.is_empty() && facts.unattributed.is_empty() && facts.call_tables.is_empty() && standstill.is_none() {
        return None;
    }
    let statuses = RankStatuses::new(attempt, &facts, candidates);
    let graph = Graph::new(&facts, &statuses);
    let analysis = WaitAnalysis { attempt, facts: &facts, statuses: &statuses, graph: &graph };

    let has_failed = facts.has_timeouts
        || candidates.iter().any(|candidate| candidate.role != Role::Warning && !candidate.has_tag(Tag::Ending));
    let went_on = !has_failed && (was_running || attempt.outcome.is_complete);
    if let Some(waits) = report_mismatch(analysis, went_on, candidates, proposal) {
        return waits;
    }
    let is_stuck = facts.has_timeouts
        || standstill.is_some()
        || is_stalled
        || (!went_on && stuck::is_shown_by_dumps(analysis, candidates));
    if !is_stuck {
        return None;
    }
    name_timeouts(&facts, candidates, proposal);
    let origin = analysis.origin();
    let found = match &origin {
        Origin::Failed(ranks) => {
            let errors: Vec<usize> = own_errors(&facts, candidates).map(|(_, index)| index).collect();
            // Timeouts are findings of their own, and say the same.
            if let ([index], false) = (&errors[..], candidates.iter().any(|other| other.has_tag(Tag::Timeout))) {
                analysis.who_waited(ranks).into_iter().for_each(|detail| proposal.detail(*index, detail));
            }
            None
        }
        Origin::Absent { ranks, .. } if standstill.is_none() && stuck::was_ended_first(attempt, ranks, candidates) => {
            None
        }
        Origin::Absent { ranks, is_certain } => {
            let is_own =
                |candidate: &Candidate<'_>| matches!(candidate.ranks[..], [rank] if ranks.binary_search(&rank).is_ok());
            let first_timeout = first_timeout(&facts);
            let late = causes(candidates)
                .filter(|(_, candidate)| is_own(candidate) && is_teardown_error(candidate, first_timeout));
            late.for_each(|(id, _)| proposal.claim(id, Claim::Follows));
            Some(analysis.absent(ranks, *is_certain))
        }
        Origin::Divided(sides) => Some(analysis.divided(*sides)),
        Origin::FewOutOfStep(ranks) => Some(analysis.few_out_of_step(ranks)),
        Origin::Deadlock { nodes, blamed } => Some(analysis.deadlock(nodes, blamed)),
        Origin::Unknown => match &standstill {
            Some(standstill) if !facts.has_timeouts => Some(standstill.candidate(attempt, &facts, candidates)),
            _ => analysis.summary(),
        },
    };
    if let Some(mut found) = found.filter(|found| !found.evidence.is_empty()) {
        found
            .details
            .extend(standstill.as_ref().map(Standstill::sentence).filter(|sentence| !found.details.contains(sentence)));
        proposal.candidates.push(found);
    }
    match &origin {
        Origin::Deadlock { nodes, blamed } => section::section(analysis, blamed, nodes, true),
        Origin::FewOutOfStep(ranks) => section::section(
            analysis,
            ranks,
            &nodes_where(&graph, |node| ranks.binary_search(&node.witness).is_ok()),
            false,
        ),
        Origin::Divided(_) | Origin::Unknown => {
            section::section(analysis, &[], &nodes_where(&graph, |node| node.lacking().next().is_none()), false)
        }
        _ => section::section(analysis, origin.ranks(), &[], false),
    }
}

/// Reports what members disagreed on. Gives the report's section if that is why the job stopped.
fn report_mismatch<'a>(
    analysis: WaitAnalysis<'_, 'a>,
    went_on: bool,
    candidates: &[Candidate<'a>],
    proposal: &mut Proposal<'a>,
) -> Option<Option<Waits>> {
    let facts = analysis.facts;
    let mismatches = mismatch::find(facts);
    let first = mismatches.first()?;
    let was_passed = first.was_passed(facts);
    // A rank that fails often calls a barrier on its way out.
    let failed: FxHashSet<u32> = own_errors(facts, candidates).map(|(rank, _)| rank).collect();
    let has_failed = |rank: u32| failed.contains(&rank);
    let follows_error = !was_passed && first.ranks().any(has_failed) && !first.ranks().all(has_failed);
    let role = match first.is_recent && !went_on {
        true if follows_error => Role::Symptom,
        true => Role::Cause,
        false => Role::Warning,
    };
    let mut candidate = mismatch::candidate(analysis.attempt, facts, &mismatches, role);
    if role != Role::Cause {
        candidate.explains = Default::default();
        proposal.candidates.push(candidate);
        return None;
    }
    // It corrupts whatever its members compute next.
    let categories = [Category::Exception, Category::Numerics, Category::Crash].into_iter();
    candidate = (categories.filter(|&category| was_passed || category != Category::Numerics))
        .fold(candidate, |candidate, category| candidate.explaining(category, Scope::Job))
        .explaining(Tag::Exit, Scope::Job)
        .explaining(Tag::Ending, Scope::Job);
    let ends = nodes_where(analysis.graph, |node| {
        mismatches.iter().any(|own| node.wait.slot() == own.group.zip(Some(own.sequence)))
    });
    let waits = section::section(analysis, &candidate.ranks, &ends, false);
    name_timeouts(facts, candidates, proposal);
    proposal.candidates.push(candidate);
    Some(waits)
}

/// Says in the timeouts' titles which collective it was, if it was the same for all.
fn name_timeouts(facts: &WaitFacts<'_>, candidates: &[Candidate<'_>], proposal: &mut Proposal<'_>) {
    /// Other rules' titles say more than that it was a timeout, such as that a monitored barrier failed.
    const PLAIN_TIMEOUTS: [&str; 4] =
        [rule_ids::NCCL_TIMEOUT, rule_ids::NCCL_BLOCKING_WAIT_TIMEOUT, rule_ids::NCCL2_TIMEOUT, rule_ids::GLOO_TIMEOUT];
    let mut timeouts = facts
        .all_waits()
        .filter(|wait| wait.source == Source::Timeout)
        .map(|wait| (wait.call.operation(), wait.sequence, wait));
    let Some((operation, sequence, wait)) = timeouts.next() else { return };
    if operation != call::Operation::Unknown && timeouts.all(|other| (other.0, other.1) == (operation, sequence)) {
        let title = format!("{{who}} timed out in {}", wait.call.name(sequence));
        let note = Note { title: Some(title.into()), ..Note::default() };
        let is_plain = |candidate: &Candidate<'_>| {
            candidate.has_tag(Tag::InCollective) && PLAIN_TIMEOUTS.contains(&candidate.rule)
        };
        numbered(candidates)
            .filter(|(_, candidate)| is_plain(candidate))
            .for_each(|(id, _)| proposal.note(id, note.clone()));
    }
}

fn nodes_where(graph: &Graph<'_, '_>, test: impl Fn(&graph::Node<'_, '_>) -> bool) -> Vec<usize> {
    (0..graph.nodes.len()).filter(|&index| test(&graph.nodes[index])).collect()
}
