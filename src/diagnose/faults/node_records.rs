//! Decides which of a node's own records bear on this job. A kernel log covers the node's whole
//! uptime and all its jobs; with no job's log beside it, it is judged on its own.

use rustc_hash::FxHashMap;

use crate::Category;
use crate::diagnose::candidate::Candidate;
use crate::diagnose::claim::{Claim, Id, Note, Proposal, numbered};
use crate::diagnose::gpus::GpuUsers;
use crate::diagnose::rule_ids;
use crate::job::{Attempt, ProcessId, TimeInterval, zones};
use crate::read::smi::bus_id;
use crate::rules::{Strength, Tag};

const MINUTE: i64 = 60 * TimeInterval::SECOND;
/// `dmesg -T` reconstructs its times, and drifts.
const SLACK: i64 = 5 * MINUTE;
/// The longest usual timeout: how long before the first complaint a fault may lie.
const LONGEST_WAIT: i64 = 65 * MINUTE;

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    if !candidates.iter().any(|candidate| is_record(attempt, candidate)) {
        return proposal;
    }
    let (job, owners) = (JobFacts::of(attempt, candidates), Owners::of(attempt));
    for (id, record) in numbered(candidates).filter(|(_, candidate)| is_record(attempt, candidate)) {
        let is_own = owners.attribute(attempt, (id, record), &mut proposal);
        let Some(job) = job.as_ref().filter(|_| record.is_failure()) else { continue };
        proposal
            .claim(id, job.why_unrelated(attempt, record, is_own, &owners).map_or(Claim::NodeRecord, Claim::Survived));
    }
    proposal
}

pub fn is_record(attempt: &Attempt<'_>, candidate: &Candidate<'_>) -> bool {
    const KERNEL_TAGS: [Tag; 3] = [Tag::NodeState, Tag::Xid, Tag::KernelCrash];
    let writer = candidate.observation.map(|index| attempt.process(attempt.observations[index].process));
    writer.is_some_and(|writer| writer.is_kernel)
        || candidate.rule == rule_ids::KERNEL_OOM_KILL
        || KERNEL_TAGS.into_iter().any(|tag| candidate.has_tag(tag))
}

struct Owners<'a> {
    gpus: GpuUsers<'a>,
    pids: FxHashMap<u32, Vec<ProcessId>>,
}

impl<'a> Owners<'a> {
    fn of(attempt: &'a Attempt<'a>) -> Self {
        let mut pids: FxHashMap<u32, Vec<ProcessId>> = FxHashMap::default();
        for (index, process) in attempt.processes.iter().enumerate().filter(|(_, process)| process.rank.is_some()) {
            process.pid.into_iter().for_each(|pid| pids.entry(pid).or_default().push(ProcessId(index)));
        }
        Self { gpus: GpuUsers::of(attempt), pids }
    }

    /// Names the rank that a record is about, and says whether its pid proves it to be this job's.
    fn attribute(
        &self,
        attempt: &'a Attempt<'a>,
        (id, record): (Id, &Candidate<'a>),
        proposal: &mut Proposal<'a>,
    ) -> bool {
        const MAX_SAME_PID: usize = 256;
        let host = record.process.and_then(|process| attempt.process(process).host.as_deref());
        let pid = ["process", "thread", "pid"].into_iter().find_map(|name| record.capture(name)?.parse().ok());
        let same_pid = pid.and_then(|pid| self.pids.get(&pid)).into_iter().flatten().take(MAX_SAME_PID);
        let mut on_host = same_pid
            .filter(|&&id| host.is_none() || attempt.process(id).host.as_deref().is_none_or(|own| Some(own) == host));
        let by_pid = on_host.next().filter(|_| on_host.next().is_none()).copied();
        let address = record.capture("pci");
        let by_address = address.and_then(|address| self.gpus.find(host, Some(bus_id(address)?), None));
        if let Some(owner) = by_address.or(by_pid).map(|id| attempt.process(id)) {
            let hosts = owner.host.as_deref().or(host).map(str::to_owned);
            proposal.owner(id, owner.rank.into_iter().collect(), hosts.into_iter().collect());
        }
        proposal.note(id, Note { gpu: address.map(str::to_owned), ..Note::default() });
        by_pid.is_some()
    }
}

/// What the job's own logs say.
struct JobFacts {
    window: Option<(i64, i64)>,
    last_progress: Option<i64>,
    /// When it first showed an error that a GPU's fault would cause, if it did and the time is known.
    gpu_error: Option<Option<i64>>,
    has_failed: bool,
    has_finished: bool,
    has_own_cause: bool,
    was_killed: bool,
    has_crashed: bool,
}

impl JobFacts {
    fn of(attempt: &Attempt<'_>, candidates: &[Candidate<'_>]) -> Option<Self> {
        let failures =
            || candidates.iter().filter(|candidate| candidate.is_failure() && !is_record(attempt, candidate));
        let steps = || attempt.processes.iter().filter_map(|process| process.steps.last());
        if failures().next().is_none() && steps().next().is_none() && attempt.ranks().next().is_none() {
            return None;
        }
        let last_progress = steps().filter_map(|step| step.time?.exact()).max();
        let lead_time = if last_progress.is_some() { SLACK } else { LONGEST_WAIT };
        let is_gpu_error =
            |candidate: &&Candidate<'_>| matches!(candidate.category, Category::CudaError | Category::Hardware);
        let is_own_cause = |candidate: &Candidate<'_>| {
            use Category::*;
            let is_unrelated = matches!(
                candidate.category,
                Exception | GpuOom | Data | Numerics | CollectiveMismatch | Environment | Rendezvous
            );
            is_unrelated
                && candidate.is_cause()
                && candidate.strength != Strength::Vague
                && !candidate.has_tag(Tag::Exit)
                && !candidate.has_tag(Tag::NoGpu)
        };
        Some(Self {
            window: attempt.span.map(|span| (span.earliest.saturating_sub(lead_time), span.latest)),
            last_progress,
            gpu_error: failures().find(is_gpu_error).map(|error| error.time.map(TimeInterval::instant)),
            has_failed: failures().next().is_some(),
            has_finished: attempt.outcome.is_complete,
            has_own_cause: failures().any(is_own_cause),
            was_killed: failures()
                .any(|own| [Tag::Sigkill, Tag::WorkerDied, Tag::OomKill].into_iter().any(|tag| own.has_tag(tag))),
            has_crashed: failures().any(|own| own.category == Category::Crash),
        })
    }

    fn why_unrelated(
        &self,
        attempt: &Attempt<'_>,
        record: &Candidate<'_>,
        is_own: bool,
        owners: &Owners<'_>,
    ) -> Option<&'static str> {
        let first = record.time.and_then(TimeInterval::exact);
        let last = record.observation.and_then(|index| attempt.observations[index].last_time?.exact()).or(first);
        let in_other_zone =
            self.gpu_error.flatten().zip(first).is_some_and(|(error, own)| zones::may_part_one_event(error, own));
        let times = first.zip(last).filter(|_| !in_other_zone);
        let host = record.process.and_then(|process| attempt.process(process).host.as_deref());
        let is_foreign = record.capture("pci").and_then(bus_id).is_some_and(|gpu| owners.gpus.is_foreign(host, gpu));
        // A job that died without a word can have died well after its last line.
        let silence = if self.has_failed { SLACK } else { LONGEST_WAIT };
        let window = self.window.zip(times).filter(|_| !is_own);
        let is_timed = window.is_some() || is_own;

        if window.is_some_and(|((start, _), (_, last))| last < start) {
            Some("It was logged before this job started.")
        } else if window.is_some_and(|((_, end), (first, _))| first > end.saturating_add(silence)) {
            Some("It was logged after this job had ended.")
        } else if self
            .last_progress
            .zip(times)
            .is_some_and(|(progress, (_, last))| progress > last.saturating_add(SLACK))
        {
            Some("The job went on training after it.")
        } else if !self.has_failed && (self.has_finished || !is_timed) {
            Some("The job's own logs show no failure.")
        } else if is_own {
            None
        } else if is_foreign && self.gpu_error.is_none() {
            Some("It is about a GPU that this job did not use.")
        } else if self.has_own_cause && self.gpu_error.is_none() {
            Some("The job failed for a reason of its own, which this does not explain.")
        } else if self.has_failed && !is_timed && record.has_tag(Tag::OomKill) && !self.was_killed {
            Some("No process of this job is known to have been killed.")
        } else if record.has_tag(Tag::KernelCrash) && !self.has_crashed && !is_timed {
            Some("No process of this job is known to have crashed.")
        } else {
            None
        }
    }
}
