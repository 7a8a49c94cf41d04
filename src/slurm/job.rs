//! What is known of a Slurm job.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use chrono::Local;

use crate::read::accounting::Row;

/// How far a file server's clock may differ from Slurm's, and a file's last write lag behind the job's end.
pub const SLACK: i64 = 5;

#[derive(Clone, Debug, Default)]
pub struct Job {
    /// Every job has one, also each task of an array.
    pub number: String,
    pub array: Array,
    /// Its unique id, from 25.11.
    pub sluid: Option<String>,
    pub name: Option<String>,
    pub user: Option<String>,
    pub uid: Option<u32>,
    pub work_dir: PathBuf,
    /// The `--output` and `--error` patterns, if any were given.
    pub outputs: Vec<String>,
    pub nodes: Vec<String>,
    /// Seconds since the epoch.
    pub start: Option<i64>,
    pub end: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Array {
    /// Nothing tells a node's epilog.
    #[default]
    Unknown,
    No,
    Task {
        job: String,
        index: String,
    },
}

impl Job {
    /// As users write it.
    pub fn id(&self) -> String {
        match &self.array {
            Array::Task { job, index } => format!("{job}_{index}"),
            _ => self.number.clone(),
        }
    }

    /// Adds what `scontrol` or `sacct` said.
    pub fn learn(&mut self, row: &Row) {
        let Some(record) = row.record(&mut { usize::MAX }) else { return };
        let text = |field| row.get(field).map(str::to_owned);
        let time = |field| Some(row.time(field)?.and_local_timezone(Local).earliest()?.timestamp());
        self.number = row.raw_job().unwrap_or(&record.job).to_owned();
        self.array = match record.job.split_once('_') {
            Some((job, index)) => Array::Task { job: job.to_owned(), index: index.to_owned() },
            None => Array::No,
        };
        self.name = text("jobname");
        self.user = row.user().map(str::to_owned).or(self.user.take());
        self.uid = self.uid.or(record.uid);
        if let Some(folder) = row.get("workdir").filter(|&folder| folder != self.work_dir.to_string_lossy()) {
            self.work_dir = as_on_disk(Path::new(folder));
        }
        // scontrol gives the paths with all filled in, also what we cannot fill in ourselves.
        let has_sluid_open = self.sluid.is_none() && self.outputs.iter().any(|text| text.contains("%S"));
        if self.outputs.is_empty() || (has_sluid_open && row.get("stdout").is_some()) {
            self.outputs = ["stdout", "stderr"].into_iter().filter_map(text).collect();
        }
        // While a job is cleaned up, Slurm lists only the nodes that have not finished.
        if self.nodes.is_empty() {
            self.nodes = record.nodes;
        }
        self.start = time("start");
        self.end = time("end").filter(|&end| end <= super::now());
    }

    /// When its files can have been written.
    pub fn window(&self) -> RangeInclusive<i64> {
        // The tasks get half a minute between SIGTERM and SIGKILL, and then their output is flushed.
        const DYING: i64 = 90;
        self.start.map_or(i64::MIN, |start| start - SLACK)..=self.end.map_or(i64::MAX, |end| end + DYING)
    }
}

/// Finds the names that were not UTF-8, and so came to us with `\u{fffd}` in them.
pub fn as_on_disk(path: &Path) -> PathBuf {
    path.iter().fold(PathBuf::new(), |folder, name| {
        let restored = name.to_str().filter(|name| name.contains('\u{fffd}')).and_then(|name| {
            let entries = folder.read_dir().ok()?.map_while(Result::ok).map(|entry| entry.file_name());
            let mut alike = entries.filter(|own| own.to_string_lossy() == name);
            alike.next().filter(|_| alike.next().is_none())
        });
        folder.join(restored.as_deref().unwrap_or(name))
    })
}
