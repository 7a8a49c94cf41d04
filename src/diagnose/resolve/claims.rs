//! Applies the claims of one round of analyzers.

use crate::Role;
use crate::diagnose::candidate::Candidate;
use crate::diagnose::claim::{Claim, Id, Note, Owner, Proposal};
use crate::rules::{Strength, Tag};

/// How many lines a candidate may have before it stops citing those that it explains.
const MAX_EVIDENCE: usize = 4;

/// Claims are applied kind by kind, and within a kind by their analyzers' names, so the order in which the analyzers
/// ran does not matter.
pub fn apply<'a>(candidates: &mut Vec<Candidate<'a>>, mut proposals: Vec<(&str, Proposal<'a>)>) {
    proposals.sort_by_key(|&(analyzer, _)| analyzer);
    let (mut claims, mut added) = (Vec::new(), Vec::new());
    for (_, mut proposal) in proposals {
        claims.append(&mut proposal.claims);
        added.append(&mut proposal.candidates);
    }
    claims.sort_by_key(|(_, claim)| turn(claim));
    let mut is_dropped = vec![false; candidates.len()];
    for (id, claim) in claims {
        match claim {
            Claim::SameFault { named_by } => {
                with_other(candidates, id, named_by, take_name);
                is_dropped[named_by] = true;
            }
            Claim::Redundant => is_dropped[id] = true,
            Claim::Owner(owner) => set_owner(&mut candidates[id], owner),
            Claim::Kind(category) => candidates[id].category = category,
            Claim::Aftermath => {
                candidates[id].strength = candidates[id].strength.min(Strength::Indirect);
                candidates[id].tags.insert(Tag::Aftermath);
            }
            Claim::NodeRecord => {
                candidates[id].printed_late = true;
                candidates[id].tags.insert(Tag::NodeState);
            }
            Claim::Note(note) => add_note(&mut candidates[id], *note),
            Claim::ExplainedBy(cause) => with_other(candidates, id, cause, |effect, cause| {
                effect.role = Role::Symptom;
                if cause.evidence.len() < MAX_EVIDENCE {
                    cause.evidence.extend(effect.evidence.first().cloned());
                }
            }),
            Claim::Follows => candidates[id].role = Role::Symptom,
            Claim::Survived(reason) => candidates[id].mark_survived(reason),
        }
    }
    let mut is_dropped = is_dropped.into_iter();
    candidates.retain(|_| is_dropped.next() == Some(false));
    candidates.append(&mut added);
}

fn turn(claim: &Claim<'_>) -> u8 {
    match claim {
        Claim::SameFault { .. } | Claim::Redundant => 0,
        Claim::Owner(_) | Claim::Kind(_) | Claim::Aftermath | Claim::NodeRecord => 1,
        Claim::Note(_) => 2,
        Claim::ExplainedBy(_) | Claim::Follows => 3,
        Claim::Survived(_) => 4,
    }
}

fn with_other<'a>(
    candidates: &mut [Candidate<'a>],
    id: Id,
    other: Id,
    change: impl FnOnce(&mut Candidate<'a>, &mut Candidate<'a>),
) {
    if let Ok([own, other]) = candidates.get_disjoint_mut([id, other]) {
        change(own, other);
    }
}

/// It keeps its rank and its stack, and says what the other says.
fn take_name<'a>(own: &mut Candidate<'a>, named: &mut Candidate<'a>) {
    own.evidence.extend(named.evidence.first().cloned());
    (own.rule, own.found, own.category, own.strength, own.action) =
        (named.rule, named.found, named.category, named.strength, named.action);
    own.variant.clone_from(&named.variant);
    own.title.clone_from(&named.title);
    own.meaning.clone_from(&named.meaning);
    own.advice.clone_from(&named.advice);
    own.tags = named.tags;
    own.tag_names.clone_from(&named.tag_names);
}

fn set_owner(candidate: &mut Candidate<'_>, owner: Owner) {
    (candidate.ranks, candidate.hosts) = (owner.ranks, owner.hosts);
    candidate.ranks_inferred |= owner.is_inferred;
    candidate.process = owner.process.or(candidate.process);
}

fn add_note<'a>(candidate: &mut Candidate<'a>, note: Note<'a>) {
    fn replace<T>(own: &mut T, new: Option<T>) {
        new.into_iter().for_each(|new| *own = new);
    }
    candidate.details.splice(..0, note.summary);
    for detail in note.details {
        if !candidate.details.contains(&detail) {
            candidate.details.push(detail);
        }
    }
    candidate.evidence.extend(note.evidence);
    candidate.tables.extend(note.tables);
    candidate.settings.extend(note.settings);
    replace(&mut candidate.title, note.title);
    replace(&mut candidate.meaning, note.meaning);
    replace(&mut candidate.advice, note.advice);
    replace(&mut candidate.look_at, note.look_at);
    candidate.action = note.action.or(candidate.action);
    candidate.gpu = note.gpu.or(candidate.gpu.take());
}
