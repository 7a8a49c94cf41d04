//! What the files state about who logged an error, and the one join of those statements.

use std::collections::BTreeSet;

use super::quiet_ranks;
use crate::diagnose::candidate::Candidate;
use crate::diagnose::exits::Errors;
use crate::job::{Attempt, Process};

/// The error's writers are among these ranks.
#[derive(Clone)]
pub struct Statement {
    pub ranks: BTreeSet<u32>,
    /// Completes "The line has no rank's label; …".
    pub basis: &'static str,
    /// Whether it could be wrong.
    pub is_inferred: bool,
    /// Whether each of the ranks is known to have failed, so that none is blamed wrongly if the error was logged more often.
    pub have_all_failed: bool,
}

impl Statement {
    pub fn new(ranks: impl IntoIterator<Item = u32>, basis: &'static str, is_inferred: bool) -> Self {
        Self { ranks: ranks.into_iter().collect(), basis, is_inferred, have_all_failed: false }
    }
}

/// Narrows the ranks down, surest statement first, to as many as the `times` that the error was logged. A statement that
/// says nothing, or contradicts a surer one, is passed over, so more evidence never loses a rank.
pub fn join(statements: impl IntoIterator<Item = Statement>, times: u64) -> Option<Statement> {
    let mut joined: Option<Statement> = None;
    for mut own in statements {
        if let Some(known) = &joined {
            own.ranks.retain(|rank| known.ranks.contains(rank));
            own.is_inferred |= known.is_inferred;
        }
        if own.ranks.is_empty() || joined.as_ref().is_some_and(|known| known.ranks == own.ranks && own.is_inferred) {
            continue;
        }
        if own.ranks.len() == 1 || own.ranks.len() as u64 == times {
            return Some(own);
        }
        joined = Some(own);
    }
    joined.filter(|own| own.have_all_failed && own.ranks.len() as u64 <= times)
}

/// The ranks that logged no error under their own name. What comes after the victims' errors can be a second error of theirs.
pub fn quiet(attempt: &Attempt<'_>, errors: &Errors, error: &Candidate<'_>) -> Statement {
    let is_early =
        errors.first_victim.is_none_or(|victim| error.position.is_none_or(|own| own.0 != victim.0 || own < victim));
    let is_telling = is_early && attempt.coverage.rank_count > 1;
    let ranks = if is_telling { quiet_ranks(attempt, errors, error.hosts.first()) } else { Vec::new() };
    let basis = if ranks.len() == 1 {
        "every other rank logged an error of its own"
    } else {
        "it was logged once for each of these ranks"
    };
    Statement::new(ranks, basis, false)
}

/// The rank in the message, or in the line that introduces it.
pub fn named(attempt: &Attempt<'_>, error: &Candidate<'_>) -> Statement {
    let rank = error.observation.and_then(|index| attempt.observations[index].fact.named_rank);
    let is_possible = |&rank: &u32| attempt.world_size.is_none_or(|size| rank < size);
    Statement::new(
        rank.filter(is_possible).filter(|_| error.count <= 1),
        "its words, or the line above, name this one",
        true,
    )
}

/// The ranks that work on the GPU which the message names. A rank may also stray onto another's GPU.
pub fn on_gpu(attempt: &Attempt<'_>, error: &Candidate<'_>) -> Statement {
    let Some(gpu) = error.found.and_then(|found| found.number::<u32>("gpu")).filter(|_| error.count <= 1) else {
        return Statement::new(None, "", true);
    };
    let uses_it = |(_, process): &(u32, &Process<'_>)| {
        process.gpu.or(process.local_rank) == Some(gpu)
            && error.hosts.first().is_none_or(|host| process.host.as_ref() == Some(host))
    };
    let is_local = attempt.coverage.is_one_node && attempt.coverage.rank_count > gpu.max(1);
    let users = attempt.ranks().filter(uses_it).map(|(rank, _)| rank);
    // With GPUs unknown for some ranks, one node's user of that index would pass for the only one.
    let knows_all = attempt.ranks().filter(|(_, process)| process.gpu.or(process.local_rank).is_some()).count() as u32
        == attempt.coverage.rank_count;
    let ranks: Vec<u32> =
        if is_local { vec![gpu] } else { users.filter(|_| knows_all && attempt.coverage.rank_count > 1).collect() };
    Statement::new(ranks, "it names the GPU that this rank works on", true)
}

/// The ranks that lack the last step which most ranks logged.
pub fn behind(attempt: &Attempt<'_>) -> Statement {
    let last = |process: &Process<'_>| process.steps.iter().rfind(|timed| timed.is_training())?.step.number;
    let steps: Vec<(u32, u64)> = attempt
        .ranks()
        .filter_map(|(rank, process)| Some((rank, last(process).filter(|_| !process.has_unseen_steps())?)))
        .collect();
    let furthest = steps.iter().map(|&(_, step)| step).max();
    let behind: Vec<u32> = steps.iter().filter(|&&(_, step)| Some(step) < furthest).map(|&(rank, _)| rank).collect();
    let is_telling = steps.len() as u32 == attempt.coverage.rank_count && 2 * behind.len() < steps.len();
    Statement::new(behind.into_iter().filter(|_| is_telling), "every other rank logged a later step", true)
}
