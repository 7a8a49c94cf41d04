//! Where a Slurm job's logs are, by its output patterns.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::job::{Array, Job};
use super::pattern::Pattern;

/// The files that fit a job's output patterns.
#[derive(Debug, Default)]
pub struct Logs {
    /// Standard output first.
    pub paths: Vec<PathBuf>,
    /// Whether other jobs' logs may be among them.
    pub are_guessed: bool,
    /// Whether there were too many to list.
    pub are_cut_off: bool,
}

impl Job {
    pub fn output_patterns(&self) -> Vec<Pattern> {
        let pattern = |text: &str| Pattern::new(text, self);
        if !self.outputs.is_empty() {
            return self.outputs.iter().map(|text| pattern(text)).collect();
        }
        let plain = pattern("slurm-%j.out");
        let is_plain = self.array == Array::No || (self.array == Array::Unknown && !plain.matches(1).0.is_empty());
        vec![if is_plain { plain } else { pattern("slurm-%A_%a.out") }]
    }

    pub fn logs(&self) -> Logs {
        const MOST_GUESSES: usize = 256;
        let mut logs = Logs::default();
        for pattern in self.output_patterns() {
            let (paths, are_cut_off) = pattern.matches(if pattern.is_exact { usize::MAX } else { MOST_GUESSES });
            logs.are_guessed |= !pattern.is_exact && (are_cut_off || !paths.is_empty());
            logs.are_cut_off |= are_cut_off;
            for path in paths {
                let is_old = |written| !pattern.is_literal() && written < *self.window().start();
                let is_log = path.metadata().is_ok_and(|file| file.is_file() && !is_old(file.mtime()));
                if is_log && !logs.paths.contains(&path) {
                    logs.paths.push(path);
                }
            }
        }
        logs
    }
}
