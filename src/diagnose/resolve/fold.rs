//! Folds equal candidates over ranks into findings, and words them.

use rustc_hash::FxHashMap;

use crate::diagnose::candidate::Candidate;
use crate::job::{Attempt, ProcessId, TimeInterval};
use crate::ranges::{fold_hosts, name_ranks};
use crate::{Evidence, Finding, LookAt};

const MAX_EVIDENCE: usize = 8;
/// How many of a finding's candidates, beyond the first, add a line of evidence.
const FURTHER_WITNESSES: usize = 2;

/// Candidates that make one finding, the best ranked first.
pub struct Group<'g, 'a> {
    pub members: Vec<&'g Candidate<'a>>,
}

/// Keeps the order of each group's first member.
pub fn groups<'g, 'a>(candidates: &'g [Candidate<'a>]) -> Vec<Group<'g, 'a>> {
    let mut groups: Vec<Group<'g, 'a>> = Vec::new();
    let mut indices = FxHashMap::default();
    for candidate in candidates {
        let index = *indices
            .entry((candidate.role, candidate.rule, candidate.category, &candidate.variant))
            .or_insert(groups.len());
        match groups.get_mut(index) {
            Some(group) => group.members.push(candidate),
            None => groups.push(Group { members: vec![candidate] }),
        }
    }
    groups
}

impl<'g, 'a> Group<'g, 'a> {
    pub fn first(&self) -> &'g Candidate<'a> {
        self.members[0]
    }

    /// Without its confidence and placement, which depend on the other findings.
    pub fn finding(&self, attempt: &Attempt<'_>) -> Finding {
        let first = self.first();
        let (ranks, hosts) = (self.union(|member| &member.ranks), self.union(|member| &member.hosts));
        let count = self.members.iter().map(|member| member.count.max(1)).sum();
        let who = who(attempt, first.process, &ranks, &hosts);
        let word = |text: &str| word(first, text, &who);
        let title =
            if ranks.len() > 1 { in_plural(&first.title, first.found.is_some()) } else { first.title.to_string() };
        Finding {
            role: first.role,
            rule: first.rule.to_owned(),
            category: first.category,
            title: word(&title),
            predicate: Some(word(without_subject(&title))),
            gpus: self.union(|member| member.gpu.as_slice()),
            look_at: LookAt {
                ranks: self.union(|member| &member.look_at.ranks),
                hosts: self.union(|member| &member.look_at.hosts),
            },
            evidence: self.evidence(attempt),
            time: first.time.filter(|time| time.earliest > i64::MIN).and_then(TimeInterval::display),
            time_estimated: first.time.is_some_and(|time| time.estimated),
            time_latest: first.time.and_then(TimeInterval::distant_end).and_then(TimeInterval::display),
            after_step: super::step::before(attempt, first),
            step_is_lower_bound: first.process.is_some_and(|id| attempt.process(id).has_unseen_steps()),
            count,
            meaning: word(&first.meaning),
            details: first.details.clone(),
            advice: word(&first.advice),
            traceback: first.traceback.to_vec(),
            tables: first.tables.clone(),
            ruled_out: first.ruled_out.clone(),
            settings: first.settings.clone(),
            fingerprint: crate::diagnose::fingerprint::of(first),
            ranks,
            hosts,
            ..Finding::default()
        }
    }

    fn union<T: Clone + Ord + 'g>(&self, items: impl Fn(&'g Candidate<'a>) -> &'g [T]) -> Vec<T> {
        let mut all: Vec<&T> = self.members.iter().flat_map(|&member| items(member)).collect();
        all.dedup();
        all.sort_unstable();
        all.dedup();
        all.into_iter().cloned().collect()
    }

    fn evidence(&self, attempt: &Attempt<'_>) -> Vec<Evidence> {
        let first = self.first();
        let others =
            self.members[1..].iter().filter(|member| member.ranks != first.ranks || member.position != first.position);
        let further = others.filter_map(|member| member.evidence.first()).take(FURTHER_WITNESSES);
        let mut evidence: Vec<Evidence> = Vec::new();
        for item in first.evidence.iter().chain(further).map(|cited| cited.to_evidence(attempt)) {
            if evidence.len() < MAX_EVIDENCE && !evidence.contains(&item) {
                evidence.push(item);
            }
        }
        if let (Some(item), Some(observation)) =
            (evidence.first_mut(), first.observation.map(|index| &attempt.observations[index]))
            && item.context.is_empty()
            && (item.line == attempt.cite(observation.file, &observation.fact.line).line
                || observation.fact.exception().is_some())
        {
            item.context.clone_from(&observation.fact.context);
        }
        evidence
    }
}

/// One of a candidate's texts, with its captures and its subject filled in.
pub fn word(candidate: &Candidate<'_>, text: &str, who: &str) -> String {
    with_subject(&candidate.found.map_or_else(|| text.to_owned(), |found| found.fill(text)), who)
}

/// Of a title that is not filled in yet, so that no rank or host has to be told from its words. `The job was
/// cancelled` and `The job step was cancelled` say the same.
fn without_subject(title: &str) -> &str {
    ["{who} ", "The job step ", "The job "].iter().find_map(|subject| title.strip_prefix(subject)).unwrap_or(title)
}

pub fn who(attempt: &Attempt<'_>, process: Option<ProcessId>, ranks: &[u32], hosts: &[String]) -> String {
    let name = process.and_then(|id| attempt.process(id).name.as_deref());
    match (ranks.len(), hosts.len(), name) {
        (2, _, _) if attempt.world_size == Some(2) => "both ranks".to_owned(),
        (3.., _, _) if Some(ranks.len() as u32) == attempt.world_size => format!("all {} ranks", ranks.len()),
        (1.., _, _) => name_ranks(ranks),
        (0, 1, Some("launcher")) => format!("the launcher on {}", hosts[0]),
        (0, 1..=4, _) => format!("a process on {}", fold_hosts(hosts)),
        (0, 5.., _) => format!("processes on {} hosts", hosts.len()),
        (0, 0, Some(name)) => format!("process {name}"),
        (0, 0, None) => "a process".to_owned(),
    }
}

/// Only a rule's title is all ours; another may quote the log.
fn in_plural(title: &str, is_of_rule: bool) -> String {
    match title.strip_prefix("{who}").filter(|_| is_of_rule) {
        Some(_) => title.replace("{who} was ", "{who} were ").replace(" its ", " their "),
        None => title.to_owned(),
    }
}

fn with_subject(text: &str, who: &str) -> String {
    match text.strip_prefix("{who}") {
        Some(rest) => format!("{}{}{rest}", who[..1].to_uppercase(), &who[1..]),
        None => text.replacen("{who}", who, 1),
    }
}
