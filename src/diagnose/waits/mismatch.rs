//! Finds the first collective on which a group's members disagree, and lets them vote.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::call::{Arguments, Call, Operation};
use super::facts::{CallTable, GroupId, WaitFacts};
use super::vote::{Camp, camps, minority};
use crate::diagnose::candidate::Candidate;
use crate::job::Attempt;
use crate::ranges::{brief_ranks, name_ranks};
use crate::rules::wordings::{self, Wording};
use crate::rules::{Scope, Tag};
use crate::{LookAt, Role, Table};

const MAX_ROWS: usize = 6;
/// A job that ran further than this past a disagreement did not die of it.
const RECENT: u64 = 16;

pub struct Mismatch<'a> {
    pub group: Option<GroupId>,
    pub sequence: u64,
    /// The largest first.
    camps: Vec<Camp<Call<'a>>>,
    /// The minority; empty in a tie.
    pub odd: Vec<u32>,
    /// Whether the job stopped at it or just after it.
    pub is_recent: bool,
}

/// The disagreements worth reporting: those at the end before earlier ones, and clear votes before ties.
pub fn find<'a>(facts: &WaitFacts<'a>) -> Vec<Mismatch<'a>> {
    let mut found: Vec<Mismatch<'a>> = facts.call_tables.iter().filter_map(first_in).collect();
    let worth = |mismatch: &Mismatch<'_>| (mismatch.is_recent, !mismatch.odd.is_empty());
    let best = found.iter().map(worth).max();
    found.retain(|mismatch| Some(worth(mismatch)) == best);
    found
}

fn first_in<'a>(call_table: &CallTable<'a>) -> Option<Mismatch<'a>> {
    let mut expected: FxHashMap<u64, Arguments<'a>> = FxHashMap::default();
    let mut disputed = std::collections::BTreeSet::new();
    let mut newest = 0;
    call_table.for_each(|_, sequence, call| {
        newest = newest.max(sequence);
        if call.arguments.is_comparable()
            && !expected.entry(sequence).or_insert(call.arguments).agrees_with(&call.arguments)
        {
            disputed.insert(sequence);
        }
    });
    // After one rank skips a call, all later ones are disputed; the trouble begins where that last stretch does.
    let last = *disputed.last()?;
    let mut sequence = last;
    for &earlier in disputed.iter().rev() {
        if sequence - earlier <= RECENT {
            sequence = earlier;
        }
    }
    let mut votes = BTreeMap::new();
    call_table.for_each(|rank, own, call| {
        if own == sequence && call.arguments.is_comparable() {
            votes.entry(rank).or_insert(*call);
        }
    });
    // What some of them do not state cannot divide them.
    let has_sizes = votes.values().all(|call| call.arguments.elements.is_some());
    let has_dtypes = votes.values().all(|call| call.arguments.dtype.is_some());
    let camps = camps(votes.into_iter(), |call| {
        let Arguments { operation, elements, dtype } = call.arguments;
        (operation, elements.filter(|_| has_sizes), dtype.filter(|_| has_dtypes))
    });
    let is_recent = call_table.is_final && newest - last <= RECENT;
    (camps.len() > 1).then(|| Mismatch { group: call_table.group, sequence, odd: minority(&camps), camps, is_recent })
}

impl<'a> Mismatch<'a> {
    pub fn ranks(&self) -> impl Iterator<Item = u32> {
        self.camps.iter().flat_map(|camp| &camp.ranks).copied()
    }

    /// Whether some rank went on from it, which a rank that raised an error before it would not have.
    pub fn was_passed(&self, facts: &WaitFacts<'_>) -> bool {
        self.group.is_some()
            && self
                .ranks()
                .all(|rank| facts.waits_of(rank).iter().all(|wait| wait.slot() != self.group.zip(Some(self.sequence))))
    }

    fn title(&self, facts: &WaitFacts<'_>) -> String {
        let (usual, odd) = (&self.camps[0].vote, &self.camps[1].vote);
        let collective = facts.in_group(usual.name(Some(self.sequence)), self.group);
        let (operation, other) = (usual.operation(), odd.operation());
        match (self.odd.is_empty(), operation != other, usual.arguments.elements != odd.arguments.elements) {
            (true, true, _) => format!("Ranks called {operation} and {other} at the same time"),
            (true, _, true) => format!("Ranks passed different sizes to {collective}"),
            (true, ..) => format!("Ranks passed different data types to {collective}"),
            (false, true, _) => format!("{{who}} called {other} where the others called {operation}"),
            (false, _, true) => format!("{{who}} passed another size to {collective}"),
            (false, ..) => format!("{{who}} passed another data type to {collective}"),
        }
    }

    fn wording(&self) -> &'static Wording {
        let (usual, odd) = (&self.camps[0].vote.arguments, &self.camps[1].vote.arguments);
        match (usual.operation, odd.operation) {
            (usual, odd) if usual != odd && (usual == Operation::Barrier || odd == Operation::Barrier) => {
                &wordings::COLLECTIVE_MISMATCH_BARRIER
            }
            (usual, odd) if usual != odd => &wordings::COLLECTIVE_MISMATCH,
            _ if usual.elements != odd.elements => &wordings::COLLECTIVE_MISMATCH_SIZE,
            _ => &wordings::COLLECTIVE_MISMATCH_DATA_TYPE,
        }
    }
}

/// One candidate for all of them, described by the first.
pub fn candidate<'a>(
    attempt: &Attempt<'_>,
    facts: &WaitFacts<'a>,
    mismatches: &[Mismatch<'a>],
    role: Role,
) -> Candidate<'a> {
    let first = &mismatches[0];
    let mut ranks: Vec<u32> = mismatches.iter().flat_map(|mismatch| &mismatch.odd).copied().collect();
    ranks.sort_unstable();
    ranks.dedup();
    let number = facts.in_group(format!("collective #{}", first.sequence), first.group);
    // The odd call first, then the usual one.
    let cited = first.camps.iter().skip(1).take(2).chain(&first.camps[..1]);
    let evidence = cited.map(|camp| {
        camp.vote.cite(attempt, || {
            format!("rank {} called {}", camp.first, facts.in_group(camp.vote.name(Some(first.sequence)), first.group))
        })
    });
    let mut details = Vec::new();
    let mut look_at = LookAt::default();
    if ranks.is_empty() {
        details.push("No call has a majority, so neither side is blamed.".to_owned());
        look_at.ranks = first.ranks().collect();
        look_at.ranks.sort_unstable();
    } else if mismatches.len() > 1 && mismatches.iter().any(|other| other.odd != first.odd) {
        details.push(format!("The table shows {}; other groups disagree as well.", name_ranks(&first.odd)));
    }
    if role == Role::Warning {
        details.push("The job went on afterwards, possibly with wrong values.".to_owned());
    }
    Candidate {
        role,
        hosts: attempt.hosts_of_ranks(&ranks),
        ranks,
        look_at,
        title: first.title(facts).into(),
        details,
        evidence: evidence.collect(),
        tables: vec![table(
            format!("Who called what as {number}"),
            first.camps.iter().map(|camp| (&camp.ranks[..], &camp.vote)),
        )],
        ..Candidate::worded(first.wording())
    }
    .explaining(Tag::Mismatch, Scope::Job)
    .explaining(Tag::Absence, Scope::Job)
}

/// Leaves out the columns that no call fills.
pub fn table<'c>(title: String, calls: impl Iterator<Item = (&'c [u32], &'c Call<'c>)>) -> Table {
    let row = |(ranks, call): (&[u32], &Call<'_>)| {
        let dtype = call.arguments.dtype.unwrap_or_default().to_owned();
        let size = if call.arguments.elements.is_some() { call.size() } else { String::new() };
        [brief_ranks(ranks), call.operation().to_string(), size, dtype, call.place().unwrap_or_default()]
    };
    let rows: Vec<[String; 5]> = calls.take(MAX_ROWS).map(row).collect();
    let filled = |cells: &[String; 5]| {
        let columns = (0..cells.len()).filter(|&column| rows.iter().any(|row| !row[column].is_empty()));
        columns.map(|column| cells[column].clone()).collect()
    };
    let header = ["Ranks", "Operation", "Size", "Type", "Called from"].map(str::to_owned);
    Table { title, header: filled(&header), rows: rows.iter().map(filled).collect() }
}
