//! What analyzers emit: things that went wrong, and what each can explain. Never scores.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::job::{Attempt, FileId, Matched, ProcessId, TimeInterval};
use crate::read::{ExceptionKind, Line};
use crate::rules::wordings::Wording;
use crate::rules::{Explains, Match, Rule, RuleRole, Scope, Strength, Tag, TagSet};
use crate::{ActionKind, Category, Evidence, Frame, LookAt, Role, Table};

/// One thing that went wrong in one place. Candidates with the same rule and variant become one finding.
#[derive(Clone, Debug, Default)]
pub struct Candidate<'a> {
    /// The stable id of its rule or analyzer.
    pub rule: &'a str,
    /// Keeps unlike faults of one rule apart, such as two different exceptions.
    pub variant: String,
    /// What it would be if nothing explained it. One that the job survived is a warning.
    pub role: Role,
    pub category: Category,
    pub strength: Strength,
    /// Overrides what the category would advise.
    pub action: Option<ActionKind>,

    /// The process that it happened in, whether or not that is to blame.
    pub process: Option<ProcessId>,
    /// Global ranks: those to blame for a cause, those affected otherwise.
    pub ranks: Vec<u32>,
    pub hosts: Vec<String>,
    /// A device index or PCI address, for the reader.
    pub gpu: Option<String>,
    /// Whether `ranks` was inferred in a way that could be wrong.
    pub ranks_inferred: bool,
    pub look_at: LookAt,

    pub time: Option<TimeInterval>,
    /// The line that it was logged on; within a file this orders better than time.
    pub position: Option<(FileId, u64)>,
    /// Whether it is logged only after what it causes, so that its time and position prove nothing.
    pub printed_late: bool,
    /// An index into [`Attempt::observations`].
    pub observation: Option<usize>,
    /// The match that it was made from. Its captures fill the `{name}`s in the texts.
    pub found: Option<&'a Match>,
    /// Of the exception that it was made from.
    pub exception_kind: Option<ExceptionKind>,
    /// How many times it was logged; 0 counts as once.
    pub count: u64,

    pub tags: TagSet,
    /// All the tags of the rules that it was made from, by which others' `explains` may name it.
    pub tag_names: Cow<'a, [String]>,
    /// Beyond the symptoms, which every cause explains.
    pub explains: Cow<'a, [Explains]>,

    /// `{who}` stands for the ranks of all the candidates folded together, so use the past tense.
    pub title: Cow<'a, str>,
    pub meaning: Cow<'a, str>,
    pub advice: Cow<'a, str>,
    pub details: Vec<String>,
    /// The most telling line first; never empty.
    pub evidence: Vec<Citation<'a>>,
    pub traceback: Cow<'a, [Frame]>,
    pub tables: Vec<Table>,
    pub ruled_out: Vec<String>,
    pub settings: Vec<String>,
}

/// Evidence that is copied only if its candidate is among the few that get shown.
#[derive(Clone, Debug)]
pub enum Citation<'a> {
    Line(FileId, &'a Line),
    Made(Evidence),
}

/// The candidates that have a tag, or a category.
pub struct Effects(String);

impl From<Tag> for Effects {
    fn from(tag: Tag) -> Self {
        Self(tag.name().to_owned())
    }
}

impl From<Category> for Effects {
    fn from(category: Category) -> Self {
        Self(category.to_string())
    }
}

impl<'a> Candidate<'a> {
    /// A candidate with all that a rule says about itself.
    pub fn of_rule(rule: &'a Rule) -> Self {
        Self {
            rule: &rule.id,
            role: match rule.role {
                RuleRole::Cause => Role::Cause,
                RuleRole::Symptom => Role::Symptom,
                _ => Role::Warning,
            },
            category: rule.category,
            strength: rule.strength,
            action: rule.action,
            printed_late: rule.printed_late,
            tags: rule.steering,
            tag_names: Cow::Borrowed(&rule.tags),
            explains: Cow::Borrowed(&rule.explains),
            title: Cow::Borrowed(&rule.title),
            meaning: Cow::Borrowed(&rule.meaning),
            advice: Cow::Borrowed(&rule.advice),
            ..Self::default()
        }
    }

    /// A candidate with an analyzer's id, category and fixed texts.
    pub fn worded(wording: &Wording) -> Self {
        Self::default().reworded(wording)
    }

    /// Gives it an analyzer's id, category and fixed texts, in place of those that it has.
    pub fn reworded(self, wording: &Wording) -> Self {
        Self {
            rule: wording.id,
            category: wording.category.unwrap_or_default(),
            title: wording.title.into(),
            meaning: wording.meaning.into(),
            advice: wording.advice.into(),
            ..self
        }
    }

    /// Places it in a process, and names that process's rank and host.
    pub fn in_process(mut self, attempt: &Attempt<'_>, id: ProcessId) -> Self {
        let process = attempt.process(id);
        self.process = Some(id);
        self.ranks = process.rank.into_iter().collect();
        self.hosts = process.host.iter().cloned().collect();
        self
    }

    pub fn tagged(mut self, tag: Tag) -> Self {
        self.tags.insert(tag);
        self
    }

    pub fn explaining(mut self, effects: impl Into<Effects>, scope: Scope) -> Self {
        self.explains.to_mut().push(Explains { tag: effects.into().0, scope });
        self
    }

    pub fn has_tag(&self, tag: Tag) -> bool {
        self.tags.contains(tag)
    }

    /// What an `explains` may call it, apart from its category.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let added = self.tags.iter().map(Tag::name).filter(|&name| self.tag_names.iter().all(|own| own != name));
        self.tag_names.iter().map(String::as_str).chain(added.map(|name| name as &str)).chain([self.rule])
    }

    pub fn is_cause(&self) -> bool {
        self.role == Role::Cause
    }

    pub fn is_failure(&self) -> bool {
        self.role != Role::Warning
    }

    /// Whether its process timed out waiting for another, or lost one.
    pub fn is_of_victim(&self) -> bool {
        self.has_tag(Tag::Timeout) || self.has_tag(Tag::PeerClosed)
    }

    pub fn capture(&self, name: &str) -> Option<&'a str> {
        self.found?.get(name)
    }

    pub fn host(&self) -> Option<&str> {
        self.hosts.first().map(String::as_str)
    }

    /// Makes it a warning, since the job got past it.
    pub fn mark_survived(&mut self, reason: &str) {
        self.role = Role::Warning;
        self.details.push(reason.to_owned());
    }

    /// By the clocks if they can tell, or else by the order of a file that holds both.
    pub fn came_before(&self, other: &Candidate<'_>) -> bool {
        let by_line = self.position.zip(other.position).is_some_and(|(a, b)| a.0 == b.0 && a.1 < b.1);
        well_before(self.time, other.time) || (by_line && !well_before(other.time, self.time))
    }
}

pub fn well_before(a: Option<TimeInterval>, b: Option<TimeInterval>) -> bool {
    /// What is left of clock skew after correction, and of the delay in logging.
    const MARGIN: i64 = 5 * TimeInterval::SECOND;
    a.zip(b).is_some_and(|(a, b)| a.latest.saturating_add(MARGIN) < b.earliest)
}

/// Per file, the first line on which one of some candidates was logged.
pub struct FirstLines(FxHashMap<FileId, u64>);

impl FirstLines {
    pub fn of(positions: impl Iterator<Item = (FileId, u64)>) -> Self {
        let mut first = FxHashMap::default();
        for (file, line) in positions {
            first.entry(file).and_modify(|known: &mut u64| *known = line.min(*known)).or_insert(line);
        }
        Self(first)
    }

    pub fn among(candidates: &[Candidate<'_>], wanted: impl Fn(&Candidate<'_>) -> bool) -> Self {
        Self::of(candidates.iter().filter(|candidate| wanted(candidate)).filter_map(|candidate| candidate.position))
    }

    pub fn precede(&self, position: Option<(FileId, u64)>) -> bool {
        position.is_some_and(|(file, line)| self.0.get(&file).is_some_and(|&first| first < line))
    }
}

impl Citation<'_> {
    pub fn to_evidence(&self, attempt: &Attempt<'_>) -> Evidence {
        match self {
            Self::Line(file, line) => attempt.cite(*file, line),
            Self::Made(evidence) => evidence.clone(),
        }
    }
}

impl<'a> From<Matched<'a>> for Citation<'a> {
    fn from(matched: Matched<'a>) -> Self {
        Self::Line(matched.observation.file, matched.line)
    }
}
