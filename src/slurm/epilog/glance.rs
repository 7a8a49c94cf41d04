//! The quick look that tells a job that ended well from one that only says so: a cancelled job exits with 0.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use memchr::memmem::{find, rfind};

use crate::slurm::job::Job;
use crate::slurm::logs::Logs;
use crate::slurm::now;
use crate::slurm::search::tail;

const END_OF_RUN: [&str; 3] = ["DUE TO NODE FAILURE", "DUE TO JOB REQUEUE", "DUE TO PREEMPTION"];
const TAIL: usize = 64 << 10;
/// A log that Slurm wrote its last words to is no older than this.
const FRESH: i64 = 300;
/// Slurm needs longer than this to give up on a node.
const SILENT: i64 = 10;

/// Whether the end of a log is worth an analysis, which then decides.
pub fn shows_trouble(job: &Job, logs: &Logs) -> bool {
    shows_trouble_in(job, logs, |log| tail(log, TAIL))
}

/// The same for what follows Slurm's lines about the last requeue, in a log that is appended to.
pub fn shows_trouble_since_requeue(job: &Job, logs: &Logs) -> bool {
    shows_trouble_in(job, logs, |log| {
        let tail = tail(log, TAIL);
        let Some(requeue) = END_OF_RUN.iter().filter_map(|words| rfind(&tail, words.as_bytes())).max() else {
            return tail;
        };
        let is_slurms =
            |line: &&[u8]| ["srun: ", "slurmstepd", "*** "].iter().any(|words| find(line, words.as_bytes()).is_some());
        tail[requeue..]
            .split_inclusive(|&byte| byte == b'\n')
            .skip(1)
            .skip_while(is_slurms)
            .flatten()
            .copied()
            .collect()
    })
}

fn shows_trouble_in(job: &Job, logs: &Logs, end_of: impl Fn(&Path) -> Vec<u8>) -> bool {
    let own =
        [format!("*** JOB {} ", job.number), format!("*** STEP {}.", job.number), format!("StepId={}.", job.number)];
    // A script can swallow its program's failure.
    let anyones = ["srun: error: ", "Traceback (most recent call last)", "Watchdog caught", "mpirun noticed"];
    let anyones = if logs.are_guessed { &[] } else { &anyones[..] };
    logs.paths.iter().filter(|log| !logs.are_guessed || age(log) < FRESH).any(|log| {
        let tail = end_of(log);
        own.iter()
            .map(String::as_str)
            .chain(anyones.iter().copied())
            .any(|words| find(&tail, words.as_bytes()).is_some())
    })
}

/// Whether the end of a log tells of an ending for which only the controller can name the node or the reason.
pub fn shows_lost_node(logs: &Logs) -> bool {
    let says_so = |tail: Vec<u8>| END_OF_RUN.iter().any(|words| find(&tail, words.as_bytes()).is_some());
    logs.paths.iter().take(2).any(|log| says_so(tail(log, TAIL)))
}

/// Whether the log stopped well before the job did, as it does when the node that wrote it has died.
pub fn fell_silent(logs: &Logs) -> bool {
    let mut ages = logs.paths.iter().map(|log| age(log));
    // Of several jobs' logs, any one may be this job's.
    if logs.are_guessed { ages.any(|age| age >= SILENT) } else { ages.min().is_some_and(|age| age >= SILENT) }
}

fn age(log: &Path) -> i64 {
    log.metadata().map_or(0, |file| now().saturating_sub(file.mtime()))
}
