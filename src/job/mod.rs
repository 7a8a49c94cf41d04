//! Joins the files' facts into processes, attempts and one clock, and settles how each attempt ended. Knows nothing of causes.

mod attempt;
mod calendar;
mod clocks;
mod coverage;
mod directory;
mod exits;
mod launchers;
mod matches;
mod outcome;
mod paths;
mod populate;
mod signals;
mod sites;
mod split;
mod time;
mod world;
mod writers;
pub mod zones;

pub use attempt::{
    Attempt, Cited, Coverage, Exit, ExitStatus, FileId, Matched, Observation, Process, ProcessId, TimedStep,
};
pub use outcome::{Outcome, Survival, Trouble};
pub use signals::Signal;
pub use time::TimeInterval;

use rayon::prelude::*;

use crate::read::Reading;
use crate::rules::RuleSet;

pub struct Job<'r> {
    pub reading: &'r Reading,
    /// Oldest first; never empty. Dumps, traces and other files that are not logs belong to the last.
    pub attempts: Vec<Attempt<'r>>,
    /// How many attempts before those were left out.
    pub forgotten: usize,
}

impl Job<'_> {
    pub fn has_logs(&self) -> bool {
        self.reading.files.iter().any(|file| matches!(file.content, crate::read::Content::Log(_)))
    }
}

pub fn assemble<'r>(reading: &'r Reading, rules: &'r RuleSet, world_size: Option<u32>) -> Job<'r> {
    let hints: Vec<_> = reading.files.par_iter().map(paths::PathHints::of).collect();
    let (attempts, forgotten) = split::into_attempts(&reading.files, &hints);
    let attempts = attempts.into_par_iter().map(|parts| {
        let mut writers = writers::Writers::new(&reading.files, &hints, &parts, rules);
        let directory = directory::Directory::compile(&mut writers, world_size);
        let mut attempt = Attempt::empty(reading, rules, directory.world_size);
        populate::fill(&mut attempt, &writers, &directory);
        outcome::settle(&mut attempt);
        attempt
    });
    Job { reading, attempts: attempts.collect(), forgotten }
}

/// A host name without its domain. IP addresses stay whole.
pub fn short_host(name: &str) -> &str {
    let is_address = name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') || name.contains(':');
    if is_address { name } else { name.split('.').next().unwrap_or(name) }
}
