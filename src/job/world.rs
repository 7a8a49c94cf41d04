//! What the numbers in a job's lines mean: the world size, and whether tasks and ranks in groups are global ranks.

use rustc_hash::{FxHashMap, FxHashSet};

use super::directory::Directory;
use super::matches::Filed;
use super::writers::{Who, Writer, Writers};
use crate::rules::Tag;

pub fn stated_size(writers: &Writers<'_>, introductions: &[Filed<'_>]) -> Option<u32> {
    let statements = writers.matches.select(|rule| rule.can_capture("world") || rule.can_capture("peers"));
    let stated = statements
        .iter()
        .filter_map(|filed| filed.found.rank("world").or_else(|| Some(filed.found.rank("peers")? + 1)));
    let of_files = writers.all.iter().filter_map(|writer| writer.world_size);
    let labelled = writers.all.iter().filter_map(|writer| writer.who.rank).max().map_or(0, |last| last + 1);
    // The largest communicator is the world, unless more processes than that are seen.
    let mut members = FxHashSet::default();
    let sizes = introductions.iter().filter_map(|filed| {
        let size = filed.found.rank("size")?;
        let who = writers.all[filed.holder].who;
        members.insert((who.host, who.pid));
        Some(size)
    });
    let largest = sizes.max().filter(|&size| size as usize >= members.len());
    stated.chain(of_files).chain(largest).max().filter(|&size| size >= labelled.max(1))
}

/// A task of srun or MPI is a rank, unless a launcher runs under it.
pub fn tasks_are_ranks(writers: &Writers<'_>, directory: &Directory<'_>) -> bool {
    let mut labelled = writers.sites.iter().filter_map(|site| Some((site.task?, &site.ranks[..])));
    if labelled.clone().any(|(task, ranks)| !ranks.is_empty() && ranks != [task]) {
        return false;
    }
    let exits = writers.matches.tagged(Tag::Exit);
    let mut placed = exits.iter().filter_map(|exit| Some((exit.found.rank("tasks")?, Who::captured(exit.found).host?)));
    let is_elsewhere = |(task, host)| directory.host_of(task).is_some_and(|known| known != host);
    let agrees = labelled.any(|(task, ranks)| task > 0 && ranks == [task]);
    // A launcher's lines have the label of the task that it runs in. Without one, it started the labelled processes.
    let in_task = |writer: &&Writer<'_>| writers.sites[writer.site].task.is_some();
    let tasks_raise = writers
        .all
        .iter()
        .filter(in_task)
        .flat_map(Writer::facts)
        .any(|fact| fact.matches().next().is_some() || fact.exception().is_some());
    let has_launcher = writers.sites.iter().any(|site| site.has_launcher && (site.task.is_some() || !tasks_raise));
    agrees || !(has_launcher || placed.any(is_elsewhere))
}

/// In old versions, `[Rank 3] Watchdog caught collective operation timeout` gives only a rank within the group. It is
/// the global rank if there is no sign of a second group.
pub fn group_ranks_are_global(writers: &Writers<'_>, introductions: &[Filed<'_>]) -> bool {
    /// A watchdog prints its timeout up to three times.
    const ONE_RANKS_REPEATS: u64 = 4;
    let claims = writers.matches.select(|rule| rule.can_capture("group_rank") && !rule.has_tag(Tag::Identity));
    if claims.iter().all(|claim| writers.all[claim.holder].who.rank.is_some()) {
        return false;
    }
    let sizes: FxHashSet<_> = introductions.iter().filter_map(|filed| filed.found.get("size")).collect();
    let mut places = FxHashMap::default();
    let is_consistent = |claim: &Filed<'_>| {
        let Some(group_rank) = claim.found.rank("group_rank") else { return true };
        let writer = &writers.all[claim.holder];
        let place = (writers.sites[writer.site].task, writer.who.local_rank);
        match writer.who.rank {
            Some(rank) => rank == group_rank,
            None if claim.rule.has_tag(Tag::InCollective) && claim.fact.count() > ONE_RANKS_REPEATS => false,
            None => *places.entry(group_rank).or_insert(place) == place || place == (None, None),
        }
    };
    sizes.len() <= 1 && claims.iter().all(is_consistent)
}
