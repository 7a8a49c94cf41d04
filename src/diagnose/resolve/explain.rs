//! Decides which causes follow from others. What is left unexplained is ranked.

use rustc_hash::FxHashMap;

use crate::diagnose::candidate::{Candidate, well_before};
use crate::job::{Attempt, FileId, ProcessId};
use crate::rules::{Scope, Strength, Tag};
use crate::{Category, Role};

/// How many explainers of one kind and place are tried. They are in order, and the rest are alike.
const TRIED: usize = 8;

/// For each candidate, the one that it follows from. `candidates` are in the order of their ranking.
pub fn explainers(attempt: &Attempt<'_>, candidates: &[Candidate<'_>]) -> Vec<Option<usize>> {
    let causes: Vec<usize> = (0..candidates.len()).filter(|&index| candidates[index].role == Role::Cause).collect();
    let mut graph = Graph { attempt, candidates, causes: &causes, explained_by: vec![None; candidates.len()] };
    graph.by_own_waiting();
    graph.by_declared_edges();
    graph.around_endings();
    graph.absences();
    graph.explained_by
}

struct Graph<'a> {
    attempt: &'a Attempt<'a>,
    candidates: &'a [Candidate<'a>],
    causes: &'a [usize],
    explained_by: Vec<Option<usize>>,
}

/// Where an explainer is filed, so that each candidate meets only those near it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place<'a> {
    Rank(u32),
    Host(&'a str),
    Anywhere,
    Unknown,
}

impl<'a> Graph<'a> {
    fn link(&mut self, effect: usize, cause: usize) -> bool {
        let would_loop =
            std::iter::successors(Some(cause), |&index| self.explained_by[index]).any(|index| index == effect);
        let is_new = self.explained_by[effect].is_none() && !would_loop;
        if is_new {
            self.explained_by[effect] = Some(cause);
        }
        is_new
    }

    /// A process that timed out, or lost a peer, raises further errors because of that.
    fn by_own_waiting(&mut self) {
        let mut in_process: FxHashMap<ProcessId, usize> = FxHashMap::default();
        let mut in_file: FxHashMap<FileId, usize> = FxHashMap::default();
        for (index, symptom) in self.candidates.iter().enumerate().filter(|(_, symptom)| symptom.role == Role::Symptom)
        {
            let (Some(process), Some((file, _))) = (symptom.process, symptom.position) else { continue };
            let keep_first = |known: &mut usize| {
                *known = if symptom.position < self.candidates[*known].position { index } else { *known }
            };
            if symptom.has_tag(Tag::Timeout) {
                keep_first(in_file.entry(file).or_insert(index));
            }
            if symptom.is_of_victim() {
                keep_first(in_process.entry(process).or_insert(index));
            }
        }
        for &index in self.causes {
            let effect = &self.candidates[index];
            let (Some(observation), Some((file, _))) = (effect.observation, effect.position) else { continue };
            let observation = &self.attempt.observations[observation];
            let is_in_turn = observation.fact.exception().is_some()
                || matches!(effect.category, Category::Crash | Category::CudaError | Category::Exception);
            if !is_in_turn
                || effect.printed_late
                || effect.category == Category::Hardware
                || effect.has_tag(Tag::Mismatch)
            {
                continue;
            }
            let is_single = self.attempt.process(observation.process).is_single;
            let symptom = if is_single { in_process.get(&observation.process) } else { in_file.get(&file) };
            if let Some(&symptom) = symptom.filter(|&&symptom| self.candidates[symptom].came_before(effect)) {
                self.link(index, symptom);
            }
        }
    }

    fn by_declared_edges(&mut self) {
        let candidates = self.candidates;
        let mut filed: FxHashMap<(&str, Place<'_>), Vec<(usize, Scope)>> = FxHashMap::default();
        for &index in self.causes {
            for edge in candidates[index].explains.iter() {
                let own = places(&candidates[index], edge.scope);
                let unknown = own.is_empty().then_some(Place::Unknown);
                for place in own.into_iter().chain(unknown).chain([Place::Anywhere]) {
                    let explainers = filed.entry((&edge.tag, place)).or_default();
                    explainers.extend((explainers.len() < TRIED).then_some((index, edge.scope)));
                }
            }
        }
        if filed.is_empty() {
            return;
        }
        for &index in self.causes {
            let effect = &candidates[index];
            let category = effect.category.to_string();
            let near =
                [places(effect, Scope::Process), places(effect, Scope::Host), vec![Place::Unknown, Place::Anywhere]]
                    .concat();
            let tags = effect.names().chain([&*category]);
            let keys = tags.flat_map(|tag| near.iter().map(move |&place| (tag, place)));
            let mut explainers: Vec<(usize, Scope)> =
                keys.filter_map(|key| filed.get(&key)).flatten().copied().collect();
            explainers.retain(|&(cause, scope)| can_explain(&candidates[cause], effect, scope));
            explainers.into_iter().any(|(cause, _)| self.link(index, cause));
        }
    }

    /// A time limit or a cancellation ends a job that had already failed, or else brings on the errors after it.
    fn around_endings(&mut self) {
        let candidates = self.candidates;
        let (endings, faults): (Vec<usize>, Vec<usize>) =
            self.causes.iter().partition(|&&index| candidates[index].has_tag(Tag::Ending));
        let is_outside = |&index: &usize| !candidates[index].has_tag(Tag::Exit);
        let first_endings: Vec<usize> = endings.iter().copied().filter(is_outside).take(TRIED).collect();
        for &fault in
            faults.iter().filter(|&&fault| !candidates[fault].printed_late && candidates[fault].position.is_some())
        {
            let is_after = |&&ending: &&usize| candidates[ending].came_before(&candidates[fault]);
            if let Some(&ending) =
                first_endings.iter().find(is_after).filter(|_| !candidates[fault].has_tag(Tag::Absence))
            {
                self.link(fault, ending);
            }
        }
        let ended_at = first_endings.first().and_then(|&ending| candidates[ending].time);
        // The ending itself makes workers exit and lose their peers, so these count only if they are clearly older.
        let shows_failure = |symptom: &Candidate<'_>| {
            let is_loss = symptom.has_tag(Tag::PeerClosed) || symptom.has_tag(Tag::Exit);
            symptom.role == Role::Symptom
                && (symptom.has_tag(Tag::Timeout) || is_loss && well_before(symptom.time, ended_at))
        };
        let timeouts = (0..candidates.len()).filter(|&index| shows_failure(&candidates[index]));
        let standing = faults.iter().copied().filter(|&index| self.explained_by[index].is_none());
        let earlier: Vec<usize> = standing.take(TRIED).chain(timeouts.take(TRIED)).collect();
        for ending in endings {
            let can_precede = |fault: &Candidate<'_>| {
                let is_certain = fault.came_before(&candidates[ending]) || candidates[ending].has_tag(Tag::Exit);
                is_certain
                    || (fault.strength > Strength::Vague && !candidates[ending].came_before(fault))
                    || fault.has_tag(Tag::Absence)
            };
            earlier.iter().any(|&fault| can_precede(&candidates[fault]) && self.link(ending, fault));
        }
    }

    /// A rank is missing from a collective because it, or one that it waits for, failed. A launcher stops
    /// workers, and so brings on their errors, for the same reason.
    fn absences(&mut self) {
        let candidates = self.candidates;
        let is_fault = |&index: &usize| {
            self.explained_by[index].is_none()
                && ![Tag::Absence, Tag::Aftermath, Tag::Ending].into_iter().any(|tag| candidates[index].has_tag(tag))
        };
        let faults: Vec<usize> = self.causes.iter().copied().filter(is_fault).take(4 * TRIED).collect();
        let is_dependent =
            |&&index: &&usize| candidates[index].has_tag(Tag::Absence) || candidates[index].has_tag(Tag::Aftermath);
        for &absence in self.causes.iter().filter(is_dependent) {
            let is_telling = |fault: &Candidate<'_>| {
                fault.strength > Strength::Vague
                    || fault.ranks.iter().any(|rank| candidates[absence].ranks.contains(rank))
            };
            faults.iter().any(|&fault| is_telling(&candidates[fault]) && self.link(absence, fault));
        }
    }
}

fn places<'a>(candidate: &'a Candidate<'_>, scope: Scope) -> Vec<Place<'a>> {
    const MAX_PLACES: usize = 64;
    match scope {
        Scope::Process | Scope::Gpu if !candidate.ranks.is_empty() => {
            candidate.ranks.iter().take(MAX_PLACES).map(|&rank| Place::Rank(rank)).collect()
        }
        Scope::Job => Vec::new(),
        _ => candidate.hosts.iter().take(MAX_PLACES).map(|host| Place::Host(host)).collect(),
    }
}

fn can_explain(cause: &Candidate<'_>, effect: &Candidate<'_>, scope: Scope) -> bool {
    fn may_share<T: PartialEq>(a: &[T], b: &[T]) -> bool {
        a.is_empty() || b.is_empty() || a.iter().take(64).any(|item| b.contains(item))
    }
    let is_near = match scope {
        Scope::Job => true,
        Scope::Host => may_share(&cause.hosts, &effect.hosts),
        Scope::Process | Scope::Gpu => may_share(&cause.hosts, &effect.hosts) && may_share(&cause.ranks, &effect.ranks),
    };
    // A scheduler reports what it does as it does it, so its place in a file counts too.
    let is_too_late = if cause.has_tag(Tag::Ending) && !effect.has_tag(Tag::Ending) {
        effect.came_before(cause)
    } else {
        well_before(effect.time, cause.time)
    };
    is_near && cause.rule != effect.rule && (cause.printed_late || !is_too_late)
}
