//! What an analyzer gives back: new candidates, and claims about those that there are. Only the resolver acts on them.

use std::borrow::Cow;

use super::candidate::{Candidate, Citation};
use crate::job::ProcessId;
use crate::{ActionKind, Category, LookAt, Performance, Stacks, Table, Waits};

/// A position in the list of candidates that the analyzer was given.
pub type Id = usize;

#[derive(Default)]
pub struct Proposal<'a> {
    pub candidates: Vec<Candidate<'a>>,
    pub claims: Vec<(Id, Claim<'a>)>,
    /// Sections of the report that come of the same work.
    pub waits: Option<Waits>,
    pub performance: Option<Performance>,
    pub stacks: Option<Stacks>,
}

/// In the order in which the resolver applies them.
pub enum Claim<'a> {
    /// It is the same fault as this other candidate, which says what the fault was and is then dropped.
    SameFault {
        named_by: Id,
    },
    /// It adds nothing to another report of the same fault.
    Redundant,
    Owner(Owner),
    /// No rule knows it, but a line beside it names this kind of fault.
    Kind(Category),
    /// It may only have been brought on by the end of the job, so any other cause explains it.
    Aftermath,
    /// A node's own record that bears on this job. Its time is not on the job's clock.
    NodeRecord,
    Note(Box<Note<'a>>),
    /// It follows from this other cause, which cites it.
    ExplainedBy(Id),
    /// It follows from some other failure.
    Follows,
    /// It did not end the job, as this shows.
    Survived(&'static str),
}

#[derive(Clone, Default)]
pub struct Owner {
    pub ranks: Vec<u32>,
    pub hosts: Vec<String>,
    /// Set if it happened in this process.
    pub process: Option<ProcessId>,
    /// Whether the way that the ranks were found could be wrong.
    pub is_inferred: bool,
}

/// Additions to what a candidate says. None changes how it is ranked.
#[derive(Clone, Default)]
pub struct Note<'a> {
    /// Goes before the details that it has.
    pub summary: Option<String>,
    pub details: Vec<String>,
    pub evidence: Vec<Citation<'a>>,
    pub tables: Vec<Table>,
    pub settings: Vec<String>,
    pub title: Option<Cow<'a, str>>,
    pub meaning: Option<Cow<'a, str>>,
    pub advice: Option<Cow<'a, str>>,
    pub action: Option<ActionKind>,
    pub look_at: Option<LookAt>,
    pub gpu: Option<String>,
}

impl<'a> Proposal<'a> {
    pub fn of(candidates: impl IntoIterator<Item = Candidate<'a>>) -> Self {
        Self { candidates: candidates.into_iter().collect(), ..Self::default() }
    }

    pub fn claim(&mut self, id: Id, claim: Claim<'a>) {
        self.claims.push((id, claim));
    }

    pub fn note(&mut self, id: Id, note: Note<'a>) {
        self.claim(id, Claim::Note(Box::new(note)));
    }

    pub fn detail(&mut self, id: Id, detail: impl Into<String>) {
        self.note(id, Note { details: vec![detail.into()], ..Note::default() });
    }

    /// Has a candidate cite another report of the same fault as well.
    pub fn cite(&mut self, id: Id, other: &Candidate<'a>) {
        self.note(id, Note { evidence: other.evidence.iter().take(1).cloned().collect(), ..Note::default() });
    }

    pub fn owner(&mut self, id: Id, ranks: Vec<u32>, hosts: Vec<String>) {
        self.claim(id, Claim::Owner(Owner { ranks, hosts, ..Owner::default() }));
    }
}

/// The candidates with their ids.
pub fn numbered<'c, 'a>(
    candidates: &'c [Candidate<'a>],
) -> impl DoubleEndedIterator<Item = (Id, &'c Candidate<'a>)> + Clone {
    candidates.iter().enumerate()
}

/// The same for the causes alone.
pub fn causes<'c, 'a>(
    candidates: &'c [Candidate<'a>],
) -> impl DoubleEndedIterator<Item = (Id, &'c Candidate<'a>)> + Clone {
    numbered(candidates).filter(|(_, candidate)| candidate.is_cause())
}
