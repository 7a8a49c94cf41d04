use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Category;

/// One thing that went wrong, folded over all the ranks where it did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Finding {
    #[serde(deserialize_with = "super::known_or_default")]
    pub role: Role,
    /// The stable id of the rule or analyzer behind it.
    pub rule: String,
    #[serde(deserialize_with = "super::known_or_default")]
    pub category: Category,
    #[serde(deserialize_with = "super::known_or_default")]
    pub confidence: Confidence,
    pub title: String,
    /// The title without the ranks, processes or job that it starts with, if any: `ran out of GPU memory`.
    /// Null only in a report that is older than this field.
    pub predicate: Option<String>,
    /// Global ranks. A cause lists those it blames, never its victims; a symptom those that showed it.
    pub ranks: Vec<u32>,
    pub hosts: Vec<String>,
    /// Device indices or PCI addresses.
    pub gpus: Vec<String>,
    /// Leads: where to look for what these files do not show.
    pub look_at: LookAt,
    /// The most telling line first.
    pub evidence: Vec<Evidence>,
    /// What the culprit printed shortly before, in order. Only the first finding has them.
    pub last_words: Vec<LastWords>,
    /// What the job was doing, where a stack or its last lines show it. Only the first finding has one.
    pub phase: Option<Phase>,
    /// When it first happened, on the aligned clock, as `YYYY-MM-DD HH:MM:SS`.
    pub time: Option<String>,
    /// Whether `time` comes from neighbouring lines rather than the line itself.
    pub time_estimated: bool,
    /// Set when the neighbouring lines are far apart, or none before it has a time: it happened no later than this.
    pub time_latest: Option<String>,
    /// The last training step logged before it.
    pub after_step: Option<u64>,
    /// Whether a later step may lie in a part of a large log that could not be read a second time.
    pub step_is_lower_bound: bool,
    /// How many times it was logged.
    pub count: u64,
    /// What it means.
    pub meaning: String,
    /// What these files add to the meaning, one sentence each.
    pub details: Vec<String>,
    /// What to do about it.
    pub advice: String,
    /// Why it is ranked where it is.
    pub placement: String,
    /// Outermost call first.
    pub traceback: Vec<Frame>,
    pub tables: Vec<Table>,
    /// Explanations that the files contradict.
    pub ruled_out: Vec<String>,
    /// `NAME=value` settings that would show more in the next run.
    pub settings: Vec<String>,
    /// The same for the same fault in another run, whatever its rank, host or time.
    pub fingerprint: String,
    /// Set when it ended an earlier attempt, counted from 1.
    pub earlier_attempt: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// It ended the job, and nothing else explains it.
    Cause,
    /// It follows from something else.
    Symptom,
    /// It did not end the job.
    #[default]
    Warning,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Confidence {
    /// A lead.
    #[default]
    Low,
    /// Likely; read the evidence first.
    Medium,
    /// An expert would act on it without reading further.
    High,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LookAt {
    pub ranks: Vec<u32>,
    pub hosts: Vec<String>,
}

/// A line that led up to a fault.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct LastWords {
    /// Without its prefixes and time.
    pub message: String,
    /// The last of its kind.
    pub line: Evidence,
    /// Null if the line does not show who wrote it.
    pub rank: Option<u32>,
    /// How many lines of its kind were seen; a large log may hold more.
    pub count: u64,
    /// Whether most other ranks did not end with the like.
    pub is_unusual: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    Startup,
    Loading,
    Training,
    Evaluation,
    Saving,
    Shutdown,
    /// One that a later release added.
    #[serde(other)]
    Other,
}

/// One line of input.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Evidence {
    /// Relative to the folder given.
    pub file: String,
    /// Counted from 1, as `grep -n` does; null for a dump or trace.
    pub line: Option<u64>,
    /// Without control codes, and shortened with `…`.
    pub text: String,
    /// The lines that led up to it, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub context: Vec<String>,
}

/// One call in a Python stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Frame {
    pub file: String,
    pub line: u32,
    pub function: String,
    /// The source line, if it was printed.
    pub code: String,
}

impl Frame {
    /// Whether this is the user's own code rather than Python's, a package's or a compiler's.
    pub(crate) fn is_user_code(&self) -> bool {
        const INSTALLED: [&str; 6] =
            ["site-packages/", "dist-packages/", "/lib/python", "inductor_", "/torch/", "/bin/"];
        let synthetic = self.file.starts_with('<') && self.file != "<string>";
        // py-spy prints paths relative to the package root.
        let shortened = self.file.starts_with("torch/");
        // Cython prints its files' paths relative to their packages too.
        let shortened = shortened || (self.file.ends_with(".pyx") && !self.file.starts_with('/'));
        !(synthetic || shortened || INSTALLED.iter().any(|part| self.file.contains(part)))
    }
}

/// A small table that supports a finding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Table {
    pub title: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}
