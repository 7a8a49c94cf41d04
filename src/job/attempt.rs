//! One start of the job: its processes and what each of them logged.

use std::collections::{BTreeMap, BTreeSet};

use super::matches::{Filed, MatchIndex};
use super::{Outcome, TimeInterval};
use crate::read::smi::GpuStatus;
use crate::read::{Calls, Fact, FileReading, Line, Reading, Remark, Step, Stream};
use crate::rules::{Match, Rule, RuleSet, Tag};
use crate::{ClockCorrection, Evidence};

/// An index into [`Attempt::files`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub usize);

/// An index into [`Attempt::processes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId(pub usize);

pub struct Attempt<'r> {
    pub rules: &'r RuleSet,
    /// All files of the job, whichever attempt they belong to.
    pub files: &'r [FileReading],
    /// The names of the files that could not be read.
    pub unread: Vec<&'r str>,
    /// All that was read, for what it says of the job as a whole.
    pub reading: &'r Reading,
    pub processes: Vec<Process<'r>>,
    /// By file, then by line.
    pub observations: Vec<Observation<'r>>,
    /// What launchers and schedulers said about processes that ended.
    pub exits: Vec<Exit<'r>>,
    pub outcome: Outcome<'r>,
    /// As stated by the user, a log line or a dump.
    pub world_size: Option<u32>,
    pub coverage: Coverage,
    pub clocks: Vec<ClockCorrection>,
    /// From the first to the last time that the job's own processes logged; kernel logs do not count.
    pub span: Option<TimeInterval>,
    pub(super) matches: MatchIndex<'r>,
    pub(super) by_rank: BTreeMap<u32, ProcessId>,
    /// Per file; set for the files of this attempt that belong to one process or one host.
    pub(super) file_owners: Vec<Option<ProcessId>>,
    /// IP address to host name.
    pub(super) addresses: BTreeMap<String, String>,
}

/// A writer of lines. Without a rank it may be a launcher, a kernel, or several processes at once.
#[derive(Debug, Default)]
pub struct Process<'r> {
    pub rank: Option<u32>,
    /// Its place among the ranks of its node.
    pub local_rank: Option<u32>,
    /// Without its domain.
    pub host: Option<String>,
    pub pid: Option<u32>,
    /// A pod, actor or worker name.
    pub name: Option<String>,
    /// Its GPU's index on the host.
    pub gpu: Option<u32>,
    /// Its GPU's PCI address as NCCL's `busId`, with the function number cleared.
    pub bus_id: Option<u64>,
    /// Whether it is known to be one process rather than the unlabelled lines of several.
    pub is_single: bool,
    pub is_kernel: bool,
    /// Whether any line of its own is in the files. A launcher's word about it does not count.
    pub has_output: bool,
    /// Whether its launcher found it still running and stopped it.
    pub stopped_by_launcher: bool,
    /// Indices into [`Attempt::observations`].
    pub observations: Vec<usize>,
    /// By file, then by line.
    pub steps: Vec<TimedStep<'r>>,
    /// Its last few lines, oldest first.
    pub tail: Vec<Cited<'r>>,
    pub calls: Vec<(FileId, &'r Calls)>,
    pub streams: Vec<(FileId, &'r Stream)>,
}

impl<'r> Process<'r> {
    /// Whether sampling may have passed over its last steps.
    pub fn has_unseen_steps(&self) -> bool {
        self.streams.iter().any(|(_, stream)| stream.has_unseen_steps)
    }

    /// What it printed since it last did work, apart from errors.
    pub fn closing(&self) -> impl Iterator<Item = (FileId, &'r Remark)> + Clone {
        self.streams.iter().flat_map(|&(file, stream)| stream.closing.iter().map(move |remark| (file, remark)))
    }
}

impl TimedStep<'_> {
    /// A bar with no loss may count files or shards.
    pub fn is_training(&self) -> bool {
        !self.step.is_bar || self.step.loss.is_some()
    }
}

/// A fact, with its writer and its time.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'r> {
    pub process: ProcessId,
    pub file: FileId,
    pub fact: &'r Fact,
    pub time: Option<TimeInterval>,
    /// Of its last repeat.
    pub last_time: Option<TimeInterval>,
}

/// One rule match within an observation.
#[derive(Clone, Copy)]
pub struct Matched<'a> {
    /// An index into [`Attempt::observations`].
    pub index: usize,
    pub observation: &'a Observation<'a>,
    pub rule: &'a Rule,
    pub found: &'a Match,
    pub line: &'a Line,
}

#[derive(Clone, Copy, Debug)]
pub struct TimedStep<'r> {
    pub file: FileId,
    pub step: &'r Step,
    pub time: Option<TimeInterval>,
}

#[derive(Clone, Copy, Debug)]
pub struct Cited<'r> {
    pub file: FileId,
    pub line: &'r Line,
    pub time: Option<TimeInterval>,
}

/// A launcher's or scheduler's report that a process ended.
#[derive(Clone, Debug)]
pub struct Exit<'r> {
    /// Has no rank when the report does not say which process it was, or means a launcher.
    pub process: ProcessId,
    pub status: ExitStatus,
    /// `torchrun`, `srun`, `mpirun`.
    pub reporter: &'r str,
    /// Whether the reporter calls it the first failure, which is only its opinion.
    pub named_first: bool,
    /// Whether it is the status of the whole batch job.
    pub is_of_job: bool,
    pub cited: Cited<'r>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ExitStatus {
    Code(i32),
    Signal(i32),
}

/// Whose output the files hold, which decides whether silence means anything.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// The world size or, if none was stated, the number of ranks that the files imply.
    pub rank_count: u32,
    /// Sorted ranks whose errors, had there been any, would be in these files.
    pub covered: Vec<u32>,
    /// Why lines may be absent although their file is here, such as Ray's folding or a rank filter.
    pub filtered: Option<String>,
    /// Whether all ranks ran on one node, and not as tasks of srun or MPI, which may each see one GPU.
    pub is_one_node: bool,
}

impl Coverage {
    pub fn covers(&self, rank: u32) -> bool {
        self.covered.binary_search(&rank).is_ok()
    }

    /// The ranks whose output is not in the files.
    pub fn missing(&self) -> Vec<u32> {
        (0..self.rank_count).filter(|&rank| !self.covers(rank)).collect()
    }
}

impl<'r> Attempt<'r> {
    pub(super) fn empty(reading: &'r Reading, rules: &'r RuleSet, world_size: Option<u32>) -> Self {
        let files = &reading.files;
        Self {
            rules,
            files,
            unread: reading.skipped.iter().chain(&reading.notices).filter_map(|own| own.file.as_deref()).collect(),
            reading,
            processes: Vec::new(),
            observations: Vec::new(),
            exits: Vec::new(),
            outcome: Outcome::default(),
            world_size,
            coverage: Coverage::default(),
            clocks: Vec::new(),
            span: None,
            matches: MatchIndex::new(rules),
            by_rank: BTreeMap::new(),
            file_owners: vec![None; files.len()],
            addresses: BTreeMap::new(),
        }
    }

    pub fn process(&self, id: ProcessId) -> &Process<'r> {
        &self.processes[id.0]
    }

    pub fn process_of_rank(&self, rank: u32) -> Option<ProcessId> {
        self.by_rank.get(&rank).copied()
    }

    /// The processes whose global rank is known, by rank.
    pub fn ranks(&self) -> impl Iterator<Item = (u32, &Process<'r>)> {
        self.by_rank.iter().map(|(&rank, &id)| (rank, self.process(id)))
    }

    pub fn host_of_rank(&self, rank: u32) -> Option<&str> {
        self.process(self.process_of_rank(rank)?).host.as_deref()
    }

    /// The sorted, distinct hosts of some ranks.
    pub fn hosts_of_ranks(&self, ranks: &[u32]) -> Vec<String> {
        let hosts: BTreeSet<&str> = ranks.iter().filter_map(|&rank| self.host_of_rank(rank)).collect();
        hosts.into_iter().map(str::to_owned).collect()
    }

    /// The host behind an IP address or a full name; an unknown address stands for itself.
    pub fn host_of_address<'a>(&'a self, address: &'a str) -> &'a str {
        self.addresses.get(address).map_or_else(|| super::short_host(address), String::as_str)
    }

    /// The files of this attempt that are not logs, with the process or host that each belongs to.
    pub fn artifacts(&self) -> impl Iterator<Item = (FileId, &'r FileReading, ProcessId)> {
        let files =
            self.files.iter().enumerate().filter(|(_, file)| !matches!(file.content, crate::read::Content::Log(_)));
        files.filter_map(|(index, file)| Some((FileId(index), file, self.file_owners[index]?)))
    }

    /// Each listing of GPUs, in a file of its own or in a log, with the process or host that it belongs to.
    pub fn gpu_listings(&self) -> impl Iterator<Item = (FileId, &'r GpuStatus, ProcessId)> {
        let of_files = self.artifacts().filter_map(|(id, file, owner)| match &file.content {
            crate::read::Content::Gpus(status) => Some((id, status, owner)),
            _ => None,
        });
        let streams = self.processes.iter().zip(0..).flat_map(|(own, id)| own.streams.iter().map(move |own| (own, id)));
        of_files.chain(streams.filter_map(|(&(file, stream), id)| Some((file, stream.gpus.as_deref()?, ProcessId(id)))))
    }

    /// Tells whether a rank's errors would be in the logs, or it left a dump or trace.
    pub fn seen_ranks(&self) -> impl Fn(&u32) -> bool + use<'_, 'r> {
        let with_files: BTreeSet<u32> = self.artifacts().filter_map(|(_, _, owner)| self.process(owner).rank).collect();
        move |rank| self.coverage.covers(*rank) || with_files.contains(rank)
    }

    /// Every match of a rule that has this tag, by file and then by line.
    pub fn tagged<'a>(&'a self, tag: Tag) -> impl Iterator<Item = Matched<'a>> + use<'a, 'r> {
        self.matches.tagged(tag).into_iter().map(|Filed { holder, rule, found, line, .. }| Matched {
            index: holder,
            observation: &self.observations[holder],
            rule,
            found,
            line,
        })
    }

    pub fn cite(&self, file: FileId, line: &Line) -> Evidence {
        let (file, number) = self.files[file.0].locate(line.number);
        Evidence { file, line: Some(number), text: line.text.clone(), context: Vec::new() }
    }

    /// Evidence from a file that has no lines, described in words.
    pub fn cite_file(&self, file: FileId, text: String) -> Evidence {
        Evidence { file: self.files[file.0].name.clone(), line: None, text, context: Vec::new() }
    }
}
