//! Each kind of evidence, translated into the one [`WaitFacts`].

mod coll_lines;
mod dumps;
mod gloo;
mod ras;
mod reports;
mod stacks;
mod stale;
mod timeouts;
mod traces;

use rustc_hash::FxHashSet;

pub use dumps::call_of;
pub use reports::listed_absent;
pub use stacks::{has_sure_rank, waits_for_device, went_on};

use super::facts::WaitFacts;
use crate::Role;
use crate::diagnose::candidate::Candidate;
use crate::job::{Attempt, Matched};
use crate::rules::Tag;

/// An attempt's logs without what the job survived.
pub struct Logs<'a> {
    pub attempt: &'a Attempt<'a>,
    survived: FxHashSet<usize>,
}

impl<'a> Logs<'a> {
    pub fn new(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Self {
        let observations = |survived: bool| {
            let chosen = candidates.iter().filter(move |candidate| (candidate.role == Role::Warning) == survived);
            chosen.filter_map(|candidate| candidate.observation)
        };
        let mut survived: FxHashSet<usize> = observations(true).collect();
        observations(false).for_each(|index| _ = survived.remove(&index));
        Self { attempt, survived }
    }

    pub fn tagged(&self, tag: Tag) -> impl Iterator<Item = Matched<'a>> + use<'a, '_> {
        self.attempt.tagged(tag).filter(|matched| !self.survived.contains(&matched.index))
    }

    pub fn rank_of(&self, matched: &Matched<'_>) -> Option<u32> {
        self.attempt.process(matched.observation.process).rank
    }
}

/// `is_hung`: whether the job is known to have stood still, apart from any timeout.
pub fn gather<'a>(logs: &Logs<'a>, is_hung: bool) -> WaitFacts<'a> {
    let mut facts = WaitFacts::default();
    facts.rank_count = logs.attempt.coverage.rank_count;
    dumps::add(logs, &mut facts);
    timeouts::add(logs, &mut facts);
    gloo::settle_last_entries(&mut facts);
    reports::add(logs, &mut facts);
    ras::add(logs, &mut facts, is_hung);
    coll_lines::add(logs.attempt, &mut facts, is_hung);
    stacks::add(logs.attempt, &mut facts, is_hung);
    traces::add(logs.attempt, &mut facts);
    for rank_facts in facts.ranks.values_mut() {
        rank_facts.waits.sort_by_key(|wait| wait.source);
    }
    facts
}
