//! Decides whose errors the files would show. Only then does a rank's silence mean anything.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::directory::Directory;
use super::writers::Writers;
use super::{Attempt, Coverage, FileId};
use crate::rules::Tag;

pub fn assess(attempt: &Attempt<'_>, writers: &Writers<'_>, directory: &Directory<'_>) -> Coverage {
    let seen = attempt.by_rank.keys().next_back().map_or(0, |last| last + 1);
    let rank_count = attempt.world_size.unwrap_or(0).max(seen);
    let mut covered: BTreeSet<u32> =
        attempt.ranks().filter(|(_, process)| process.has_output).map(|(rank, _)| rank).collect();
    let mut filtered = attempt.tagged(Tag::Filter).next().map(|matched| matched.rule.meaning.clone());

    let mut shown: FxHashMap<usize, FxHashSet<u32>> = FxHashMap::default();
    for writer in &writers.all {
        if let Some(local_rank) = writer.who.local_rank {
            shown.entry(writer.site).or_default().insert(local_rank);
        }
    }
    let with_errors = ranks_with_errors(attempt);
    let mut files_with_errors = vec![false; writers.sites.len()];
    writers.all.iter().for_each(|writer| files_with_errors[writer.site] |= with_errors.contains_key(&writer.file));
    for node in &directory.nodes {
        let Some(first) = node.first_rank else { continue };
        if shown.get(&node.site).is_some_and(|shown| shown.len() == 1 && node.size > 1) {
            filtered.get_or_insert_with(|| "The launcher shows the output of only one rank per node.".to_owned());
        } else if files_with_errors[node.site] && filtered.is_none() {
            covered.extend(first..first + node.size);
        }
    }
    if filtered.is_none() {
        let has_nodes = directory.nodes.iter().any(|node| node.first_rank.is_some() && node.size > 1);
        for ranks in with_errors.values() {
            covered.extend(shared_with(ranks, attempt.world_size, rank_count, has_nodes));
        }
    }
    let is_one_node = directory.is_one_node && writers.sites.iter().all(|site| site.task.is_none());
    Coverage { rank_count, covered: covered.into_iter().collect(), filtered, is_one_node }
}

/// The files that workers' errors went to, with the ranks among those workers.
fn ranks_with_errors(attempt: &Attempt<'_>) -> FxHashMap<FileId, BTreeSet<u32>> {
    let mut files: FxHashMap<FileId, BTreeSet<u32>> = FxHashMap::default();
    for observation in &attempt.observations {
        let rules = || observation.fact.matches().map(|(found, _)| &attempt.rules[found.rule]);
        let is_error = observation.fact.exception().is_some() || rules().any(|rule| rule.is_finding());
        if is_error && !rules().any(|rule| rule.has_tag(Tag::Launcher)) {
            files.entry(observation.file).or_default().extend(attempt.process(observation.process).rank);
        }
    }
    files
}

/// A file with the errors of most ranks of a job, or of a node, would have those of the rest too.
fn shared_with(
    ranks: &BTreeSet<u32>,
    world_size: Option<u32>,
    rank_count: u32,
    has_nodes: bool,
) -> std::ops::Range<u32> {
    const USUAL_NODE: u32 = 8;
    let (Some(&first), Some(&last)) = (ranks.first(), ranks.last()) else { return 0..0 };
    let is_most_of = |count: u32| ranks.len() > 1 && ranks.len() as u32 * 2 > count;
    let is_merged = !has_nodes || last - first >= USUAL_NODE;
    // With no size stated, the last rank may be the silent one.
    let all = world_size.unwrap_or_else(|| {
        if rank_count <= USUAL_NODE { rank_count.next_power_of_two() } else { rank_count.next_multiple_of(USUAL_NODE) }
    });
    if is_merged && is_most_of(rank_count) {
        0..all
    } else if is_merged && first / USUAL_NODE == last / USUAL_NODE && is_most_of(USUAL_NODE) {
        let start = first - first % USUAL_NODE;
        start..all.min(start + USUAL_NODE)
    } else {
        0..0
    }
}
