//! Stragglers in NCCL Inspector's timings. A collective ends for all members together, so the one that spends least time
//! in it came last.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::measure::{median, time};
use crate::Role;
use crate::diagnose::candidate::{Candidate, Citation};
use crate::job::Attempt;
use crate::read::Content;
use crate::read::inspector::Timing;
use crate::rules::{Strength, Tag, wordings};

const ENOUGH: usize = 8;
/// A shorter wait is within the jitter of launching kernels.
const NOTICEABLE_MICROS: u64 = 2000;

pub fn find<'a>(attempt: &'a Attempt<'a>) -> Option<Candidate<'a>> {
    let files: Vec<_> = (attempt.artifacts())
        .filter_map(|(id, file, owner)| match &file.content {
            Content::Timings(timings) => Some((id, &timings[..], owner)),
            _ => None,
        })
        .collect();
    let mut collectives: FxHashMap<u64, Vec<(usize, &Timing)>> = FxHashMap::default();
    for (index, (_, timings, _)) in files.iter().enumerate() {
        timings.iter().for_each(|timing| collectives.entry(timing.key).or_default().push((index, timing)));
    }
    // Per file, how many collectives it shares with others, and how long those waited where it came last.
    let mut tallies: BTreeMap<usize, (usize, Vec<f64>)> = BTreeMap::new();
    for mut members in collectives.into_values().filter(|members| members.len() > 1) {
        members.sort_by_key(|(index, timing)| (timing.micros, *index));
        members.iter().for_each(|(index, _)| tallies.entry(*index).or_default().0 += 1);
        let [(last, shortest), (_, next), ..] = members[..] else { continue };
        if next.micros > 2 * shortest.micros + NOTICEABLE_MICROS {
            tallies
                .entry(last)
                .or_default()
                .1
                .push((members[members.len() / 2].1.micros - shortest.micros) as f64 / 1e3);
        }
    }
    let habitual =
        tallies.into_iter().filter(|(_, (shared, waits))| waits.len() >= ENOUGH && 2 * waits.len() > *shared);
    let (index, (shared, waits)) = habitual.max_by_key(|(_, (_, waits))| waits.len())?;
    let (file, timings, owner) = files[index];
    // A place within a communicator is the rank only if that spans the job.
    let size = (files.len() as u32).max(attempt.coverage.rank_count);
    let rank = attempt
        .process(owner)
        .rank
        .or_else(|| timings.iter().find(|timing| timing.size >= size).map(|timing| timing.position));
    let text = format!(
        "it came last to {} of {shared} collectives, and the others waited {} in the median",
        waits.len(),
        time(median(waits.iter().copied()))
    );
    let straggler = Candidate {
        role: Role::Warning,
        strength: Strength::Indirect,
        ranks: rank.into_iter().collect(),
        evidence: vec![Citation::Made(attempt.cite_file(file, text))],
        hosts: attempt.process(owner).host.iter().cloned().collect(),
        ..Candidate::worded(&wordings::PERFORMANCE_LATE_ARRIVAL)
    };
    Some(straggler.tagged(Tag::Slow))
}
