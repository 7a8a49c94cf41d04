//! Every rank raises a distributed checkpoint's error. The errors quoted below it are those of the ranks that it lists.

use rustc_hash::FxHashMap;

use crate::diagnose::candidate::Candidate;
use crate::diagnose::claim::{Proposal, causes};
use crate::job::Attempt;
use crate::ranges::parse_ranks;

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let mut lists: FxHashMap<_, Vec<u32>> = FxHashMap::default();
    for (id, candidate) in causes(candidates) {
        let Some(observation) = candidate.observation.map(|index| &attempt.observations[index]) else { continue };
        let Some(exception) = observation.fact.exception() else { continue };
        let writer = (observation.process, observation.file);
        if let Some(ranks) = exception.links.iter().find_map(|link| listed_ranks(&link.message)) {
            lists.insert(writer, ranks);
        }
        if let Some(ranks) = lists.get(&writer) {
            proposal.owner(id, ranks.clone(), attempt.hosts_of_ranks(ranks));
        }
    }
    proposal
}

/// From `CheckpointException ranks:dict_keys([1, 3])`.
///
/// Nothing for a list so long that it was cut: every rank then keeps its own copy of the error.
fn listed_ranks(message: &str) -> Option<Vec<u32>> {
    let (_, rest) = message.split_once("CheckpointException ranks:dict_keys([")?;
    Some(parse_ranks(&rest.split_once("])")?.0.replace(' ', ""))).filter(|ranks| !ranks.is_empty())
}
