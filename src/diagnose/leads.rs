//! What there is to go by where nothing names a fault: a wait that never ends, and what only one rank or host printed.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::candidate::{Candidate, Citation};
use super::claim::Proposal;
use super::masks::hash_without_numbers;
use crate::job::{Attempt, FileId};
use crate::read::Line;
use crate::rules::{Strength, Tag, wordings};
use crate::{LookAt, Role};

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    if candidates.iter().any(Candidate::is_cause) {
        Proposal::default()
    } else if candidates.iter().any(Candidate::is_failure) {
        Proposal::of(odd_one_out(attempt))
    } else {
        Proposal::of(endless_wait(attempt))
    }
}

/// A log whose last words are the same wait or retry, over and over.
fn endless_wait<'a>(attempt: &'a Attempt<'a>) -> Option<Candidate<'a>> {
    let (file, wait) = attempt.outcome.endless_wait?;
    let over = wait
        .micros()
        .map(|micros| format!(" over {}", crate::units::duration(micros as f64 / 1e6)))
        .unwrap_or_default();
    let candidate = Candidate {
        role: Role::Symptom,
        meaning: format!("The line came {} times{over}, and no work follows it.", wait.count).into(),
        evidence: vec![Citation::Line(file, &wait.line)],
        ..Candidate::worded(&wordings::LEAD_ENDLESS_WAIT)
    };
    Some(candidate.tagged(Tag::Summary))
}

/// The other ranks ran the same code, so they show what is normal.
fn odd_one_out<'a>(attempt: &'a Attempt<'a>) -> Option<Candidate<'a>> {
    const ENOUGH_RANKS: usize = 3;
    const LAST_LINES: usize = 4;
    type Cited<'a> = (FileId, &'a Line);
    let mut printed: FxHashMap<u64, Vec<(u32, Cited<'a>)>> = FxHashMap::default();
    let ranks = Vec::from_iter(attempt.ranks().filter(|(_, process)| !process.tail.is_empty()));
    let last_lines = ranks.par_iter().flat_map_iter(|&(rank, process)| {
        let ordinary = process
            .streams
            .iter()
            .flat_map(|&(file, own)| own.closing.iter().rev().take(LAST_LINES).map(move |own| (file, &own.line)));
        let observations = process.observations.iter().map(|&index| &attempt.observations[index]);
        let severe = observations.filter(|own| own.fact.severe().is_some()).map(|own| (own.file, own.fact.last_line()));
        ordinary.chain(severe.rev().take(1)).map(move |cited| (hash_without_numbers(&cited.1.text), rank, cited))
    });
    for (shape, rank, cited) in last_lines.collect::<Vec<_>>() {
        printed.entry(shape).or_default().push((rank, cited));
    }
    let all = ranks.len();
    let mut odd: BTreeMap<Vec<u32>, Cited<'a>> = BTreeMap::new();
    for lines in printed.values().filter(|lines| lines.len() * 2 < all) {
        let mut ranks: Vec<u32> = lines.iter().map(|&(rank, _)| rank).collect();
        ranks.dedup();
        let is_one_host = attempt.host_of_rank(ranks[0]).is_some() && attempt.hosts_of_ranks(&ranks).len() == 1;
        // Rank 0 logs for everyone, so what it alone prints is no surprise.
        if ranks != [0] && (ranks.len() == 1 || is_one_host) {
            let latest = odd.entry(ranks).or_insert(lines[0].1);
            *latest = std::cmp::max_by_key(*latest, lines[0].1, |(_, line)| line.number);
        }
    }
    let (ranks, (file, line)) = odd.pop_first().filter(|_| odd.is_empty() && all >= ENOUGH_RANKS)?;
    let hosts = attempt.hosts_of_ranks(&ranks);
    let lead = Candidate {
        strength: Strength::Vague,
        look_at: LookAt { ranks: ranks.clone(), hosts: hosts.clone() },
        ranks,
        hosts,
        evidence: vec![Citation::Line(file, line)],
        ..Candidate::worded(&wordings::LEAD_UNUSUAL_LINE)
    };
    Some(lead.tagged(Tag::Lead))
}
