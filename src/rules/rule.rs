//! One rule, as `docs/site-rules.md` describes it.

use std::ops::Range;
use std::sync::OnceLock;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::pattern::Pattern;
use super::{Match, RuleId, Tag, TagSet};
use crate::{ActionKind, Category, utf8};

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    /// The emitter and version that its wording came from.
    pub source: Option<String>,
    pub role: RuleRole,
    #[serde(default)]
    pub category: Category,
    /// What kind of line this is, for an `info` rule that gives no fact of its own.
    pub marks: Option<Mark>,
    /// A line must hold one of these before the regex is tried.
    pub literals: Vec<String>,
    /// Without one, a literal is enough.
    pub regex: Option<String>,
    /// Must match the traceback above the line, written as one `file:function: code` line per frame.
    pub frames: Option<String>,
    #[serde(default)]
    pub scan: Scan,
    /// `{who}` stands for the ranks, and `{name}` for a capture; so too in `meaning` and `advice`.
    #[serde(default)]
    pub title: String,
    #[serde(default)]
    pub meaning: String,
    #[serde(default)]
    pub advice: String,
    /// Without one, the category decides.
    pub action: Option<ActionKind>,
    #[serde(default)]
    pub strength: Strength,
    #[serde(default)]
    pub fatal: Fatality,
    #[serde(default)]
    pub blames: Blame,
    /// Whether it is printed only after the errors that it causes.
    #[serde(default)]
    pub printed_late: bool,
    /// What it is, for analyzers and for other rules' `explains`.
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default)]
    pub explains: Vec<Explains>,
    /// Ids of broader rules that give way when both match a line.
    #[serde(default)]
    pub overrides: Vec<String>,
    /// Lines that must match. With `frames`, the frames come first and the line last.
    pub examples: Vec<String>,
    #[serde(default)]
    pub near_misses: Vec<String>,
    /// Those of its tags that steer readers and analyzers.
    #[serde(skip)]
    pub steering: TagSet,
    /// The file that it came from.
    #[serde(skip)]
    pub origin: String,
    /// Compiling every regex at start-up would cost more than reading most jobs.
    #[serde(skip)]
    compiled: OnceLock<Option<Compiled>>,
}

#[derive(Debug)]
struct Compiled {
    line: Pattern,
    /// Per group; the alternatives `size` and `size__2` both give `size`.
    names: Vec<Option<CompactString>>,
    frames: Option<Pattern>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleRole {
    /// Can be why a job died.
    Cause,
    /// Shows that something failed, but not what.
    Symptom,
    /// Worth knowing, but never ends a job.
    Warning,
    /// No finding: it only feeds analyzers, through its tags and captures.
    Info,
    /// Looks alarming and is not; it silences every other finding on its line.
    Harmless,
}

/// What a line is, whichever program wrote it. These rules see it without the prefixes of relays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// Plain words of failure, which healthy runs print too.
    Complaint,
    /// Logged as an error.
    Error,
    /// The program says that it cannot go on.
    Fatal,
    /// From an exit hook or a stack: neither work nor an error.
    Aside,
    /// A level below error. It counts if it stands before the words of failure.
    Mild,
    /// The line itself says that the error was dealt with.
    Handled,
    /// A wait or a retry.
    Wait,
    /// A monitor's report, which goes on whether or not the job does.
    Monitor,
    /// What programs print last when all went well.
    Farewell,
    /// A stage before or between the work, whose end is not the job's.
    Preparation,
    /// A warning that may bear on a fault, unlike one about a deprecation.
    Warning,
    /// The phases of a job.
    Startup,
    Loading,
    Training,
    Evaluation,
    Saving,
}

impl Mark {
    /// The others are sought only on the few lines where they could change something.
    pub(super) fn is_sought_on_every_line(self) -> bool {
        self <= Self::Aside
    }
}

/// Which lines a rule is tried on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scan {
    /// All. Each literal under 15 bytes slows the scan a little.
    #[default]
    Everywhere,
    /// An exception's error line or a severe line that no other rule knows, and the rest of its message.
    Exceptions,
    /// All lines of a small job; of a large one, the start, the end, samples and the lines near events.
    Sampled,
}

/// How directly a message names the fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Strength {
    /// It usually hides a more specific message.
    Vague,
    /// It is real, but leaves open what lies behind it.
    Indirect,
    #[default]
    Direct,
}

/// Whether a message outside a traceback means that its process is done for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fatality {
    /// Whatever is printed afterwards.
    Always,
    /// Unless the job makes progress afterwards.
    #[default]
    Usually,
    /// Only if no progress follows and something else shows that the job failed.
    Maybe,
}

/// Whom a cause blames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Blame {
    /// The process that it is about, and that process's host.
    #[default]
    Process,
    /// The captured `host`, or else the one that logged it.
    Host,
    /// The captured `ranks`.
    Named,
    /// No rank and no host.
    Nobody,
}

/// Says that findings with a tag follow from this one.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Explains {
    /// A tag, a category or a rule id.
    pub tag: String,
    pub scope: Scope,
}

/// How near two findings must be for one to explain the other. What is unknown counts as near.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Process,
    Gpu,
    Host,
    Job,
}

impl Rule {
    pub fn has_tag(&self, tag: Tag) -> bool {
        self.steering.contains(tag)
    }

    /// Whether it says what its line means. One that only picks a rank or a version out of the line does not.
    pub fn accounts_for_line(&self) -> bool {
        use Tag::{Block, Checkpoint, DeviceModel, Filter, Identity, NonFinite, Start, Variable, Version};
        let is_incidental = |tag: Tag| {
            matches!(tag, Identity | Start | Version | Variable | DeviceModel | NonFinite | Filter | Checkpoint | Block)
        };
        self.role != RuleRole::Info || !self.tags.iter().all(|name| Tag::named(name).is_some_and(is_incidental))
    }

    /// Whether it only brings lines to the attention of a parser in the text reader.
    pub fn marks_lines_only(&self) -> bool {
        self.role == RuleRole::Info
            && [Tag::Block, Tag::NcclCall, Tag::NonFinite].into_iter().any(|tag| self.has_tag(tag))
    }

    pub fn can_capture(&self, name: &str) -> bool {
        self.compiled().is_some_and(|compiled| compiled.names.iter().flatten().any(|own| own == name))
    }

    pub fn is_finding(&self) -> bool {
        matches!(self.role, RuleRole::Cause | RuleRole::Symptom | RuleRole::Warning)
    }

    pub(super) fn has_literal(&self, line: &[u8]) -> bool {
        self.literals.iter().any(|literal| memchr::memmem::find(line, literal.as_bytes()).is_some())
    }

    pub(super) fn silences(&self, other: &Rule) -> bool {
        (self.role == RuleRole::Harmless && other.is_finding()) || self.overrides.contains(&other.id)
    }

    /// Matches a line that holds one of the literals.
    pub(super) fn apply(&self, id: RuleId, line: &[u8], frames: &str) -> Option<(Match, Range<usize>)> {
        let compiled = self.compiled()?;
        if compiled.frames.as_ref().is_some_and(|regex| regex.find(frames.as_bytes()).is_none()) {
            return None;
        }
        if compiled.names.iter().all(Option::is_none) {
            let span = compiled.line.find(line)?;
            return Some((Match { rule: id, captures: Vec::new() }, span));
        }
        let groups = compiled.line.groups(line)?;
        let mut captures = Vec::with_capacity(groups.iter().flatten().count() - 1);
        captures.extend(compiled.names.iter().zip(groups.iter()).filter_map(|(name, group)| {
            const MAX_CAPTURE: usize = 1 << 16;
            let bytes = &line[group?];
            Some((name.clone()?, utf8::lossy(&bytes[..bytes.len().min(MAX_CAPTURE)]).into()))
        }));
        Some((Match { rule: id, captures }, groups.iter().next()??))
    }

    fn compiled(&self) -> Option<&Compiled> {
        self.compiled.get_or_init(|| self.compile()).as_ref()
    }

    /// `None` for a malformed regex, which loading a site's rules and testing ours both rule out.
    fn compile(&self) -> Option<Compiled> {
        let any_literal = || self.literals.iter().map(|text| regex::escape(text)).collect::<Vec<_>>().join("|");
        let line = Pattern::new(&self.regex.clone().unwrap_or_else(any_literal)).ok()?;
        let names = line.names().map(|name| name.map(|name| capture_name(name).into())).collect();
        let frames = self.frames.as_deref().map(Pattern::new).transpose().ok()?;
        Some(Compiled { line, names, frames })
    }
}

pub(super) fn capture_name(group: &str) -> &str {
    group.split_once("__").map_or(group, |(name, _)| name)
}
