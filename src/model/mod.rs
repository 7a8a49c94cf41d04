//! The report: what `diagnose` produces and every output format draws.
//!
//! These types are the JSON format and the public Rust API, so fields are only ever added.

mod category;
mod difference;
mod environment;
mod finding;
mod older;
mod performance;
mod redaction;
mod run;
mod series;
mod stacks;
mod timeline;
mod waits;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use category::Category;
pub use difference::{Difference, DifferenceKind};
pub use environment::{Environment, GpuIdentity};
pub use finding::{Confidence, Evidence, Finding, Frame, LastWords, LookAt, Phase, Role, Table};
pub use performance::{
    Breakdown, Change, Comparison, DeviceMemory, GpuTime, Limit, MemoryKind, MemoryMoment, MemoryOwner, MemoryPoint,
    MemoryShare, Performance, RankTime, StepTime,
};
pub use redaction::{Replaced, Sensitive};
pub use run::{Allocation, ClockCorrection, Ending, JobSummary, Notice};
pub use series::{Series, StepPoint};
pub use stacks::{StackCall, Stacks};
pub use timeline::{Event, EventKind, HostRanks, RankGroup, RankState, Ranks, Timeline};
pub use waits::{Wait, Waits};

/// The version of the JSON report format.
pub(crate) const SCHEMA_VERSION: u32 = 1;

/// Reads a value of an enumeration that a later release may have added to.
fn known_or_default<'de, D: serde::Deserializer<'de>, T: serde::de::DeserializeOwned + Default>(
    stored: D,
) -> Result<T, D::Error> {
    let name = serde_json::Value::String(String::deserialize(stored)?);
    Ok(T::deserialize(name).unwrap_or_default())
}

/// The default action says that nothing failed, which an unknown one must not be taken for.
fn known_action<'de, D: serde::Deserializer<'de>>(stored: D) -> Result<ActionKind, D::Error> {
    Ok(known_or_default::<D, Option<ActionKind>>(stored)?.unwrap_or(ActionKind::Investigate))
}

/// The diagnosis of one job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub schema_version: u32,
    pub verdict: Verdict,
    /// The answer in one line.
    pub headline: String,
    /// Null only in a report that is older than this field.
    #[serde(default)]
    pub headline_kind: Option<HeadlineKind>,
    pub action: Action,
    /// Likeliest cause first, then symptoms, then warnings.
    pub findings: Vec<Finding>,
    pub job: JobSummary,
    #[serde(default)]
    pub environment: Environment,
    /// Where time and GPU memory go; null without a profiler trace, a memory snapshot or a baseline.
    #[serde(default)]
    pub performance: Option<Performance>,
    /// What changed since the baseline, the likeliest to matter first; null without a baseline.
    #[serde(default)]
    pub differences: Option<Vec<Difference>>,
    /// Set when ranks were left waiting for each other.
    #[serde(default)]
    pub waits: Option<Waits>,
    /// Set when the files hold stacks of live processes.
    #[serde(default)]
    pub stacks: Option<Stacks>,
    #[serde(default)]
    pub ranks: Ranks,
    #[serde(default)]
    pub timeline: Timeline,
    /// Loss, step time and memory by step; null if no steps were logged.
    #[serde(default)]
    pub series: Option<Series>,
    /// Clocks that were shifted to agree with the others.
    #[serde(default)]
    pub clocks: Vec<ClockCorrection>,
    /// Input that was damaged, cut off or past a limit.
    #[serde(default)]
    pub notices: Vec<Notice>,
    /// Files that are not logs, dumps or traces.
    #[serde(default)]
    pub skipped: Vec<Notice>,
    /// What was masked or replaced in this report.
    #[serde(default)]
    pub redacted: Vec<Replaced>,
}

/// What a headline tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HeadlineKind {
    /// The first finding, of a job that is not healthy.
    Failure,
    /// The first finding, which makes a healthy job slow.
    Slowness,
    /// The first finding, which was measured in a healthy job, such as memory that grows.
    Warning,
    /// No finding, only how far the job got.
    #[serde(other)]
    Ending,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The files show a cause, or at least where it is.
    Failed,
    /// Only symptoms were found; naming a culprit would be a guess.
    Inconclusive,
    /// No failure was found, which does not prove success.
    #[default]
    Healthy,
}

/// What to do about the job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Action {
    #[serde(deserialize_with = "known_action")]
    pub kind: ActionKind,
    /// Hosts to keep the next run away from; empty unless `kind` is `exclude`.
    pub exclude_hosts: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ActionKind {
    /// Nothing failed.
    #[default]
    None,
    /// The same job can succeed as it is.
    Retry,
    /// Rerun without the hosts named.
    Exclude,
    /// A rerun fails again until the code, data or settings change.
    Fix,
    /// The files do not say enough.
    Investigate,
}
