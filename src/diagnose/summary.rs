//! What was read, and how far the job got.

use std::collections::{BTreeMap, BTreeSet};

use crate::job::{Attempt, Matched, Process, TimeInterval};
use crate::read::Step;
use crate::read::accounting::Record;
use crate::rules::{Match, Tag};
use crate::{Allocation, JobSummary};

pub fn summarize(attempt: &Attempt<'_>, earlier: &[Attempt<'_>]) -> JobSummary {
    // A host that a message only speaks of may be a peer's address, or no part of the job.
    let is_of_job = |process: &&Process<'_>| {
        process.rank.is_some() || process.pid.is_some() || !process.is_kernel && !process.steps.is_empty()
    };
    let exited = attempt.exits.iter().map(|exit| attempt.process(exit.process));
    let erred = attempt
        .outcome
        .troubles
        .iter()
        .filter(|trouble| trouble.links.is_some())
        .map(|own| attempt.process(own.process));
    let processes =
        attempt.processes.iter().filter(is_of_job).chain(exited).chain(erred.filter(|process| process.has_output));
    let hosts: BTreeSet<&String> = processes.filter_map(|process| process.host.as_ref()).collect();
    let furthest = attempt.processes.iter().filter_map(last_step).max_by_key(|step| step.number);
    JobSummary {
        world_size: attempt.world_size,
        ranks_seen: (0..attempt.coverage.rank_count).filter(attempt.seen_ranks()).count() as u32,
        hosts: hosts.into_iter().cloned().collect(),
        files: attempt.files.len() as u64,
        bytes: attempt.files.iter().map(|file| file.bytes).sum(),
        unread_files: attempt.reading.unread.chunk_by(|a, b| a.file == b.file).count() as u64,
        attempts: earlier.len() as u32 + 1,
        start: attempt.span.and_then(TimeInterval::display),
        end: attempt.span.and_then(|span| TimeInterval::at(span.latest - 1).display()),
        ending: attempt.outcome.ending,
        ending_evidence: attempt.outcome.proof.as_ref().map(|(file, line)| attempt.cite(*file, line)),
        finished: attempt.outcome.is_complete,
        last_step: furthest.and_then(|step| step.number),
        planned_steps: furthest.and_then(|step| step.total),
        allocation: attempt.outcome.job_record().map(|(_, job)| allocation(job, attempt)),
        last_checkpoint: last_checkpoint(attempt).or_else(|| earlier.iter().rev().find_map(last_checkpoint)),
        versions: versions(attempt),
        ..JobSummary::default()
    }
}

fn allocation(job: &Record, attempt: &Attempt<'_>) -> Allocation {
    let parts = || attempt.outcome.parts().map(|(_, part)| part);
    let mut seen = BTreeSet::new();
    Allocation {
        state: Some(job.state.clone()).filter(|state| !state.is_empty()),
        exit_code: job.exit_code,
        signal: job.signal,
        nodes: parts().flat_map(|part| &part.nodes).filter(|&node| seen.insert(node)).cloned().collect(),
        uid: job.uid,
        gpus: parts().filter_map(|part| part.gpus).reduce(u32::saturating_add),
        seconds: job.seconds,
    }
}

fn last_step<'r>(process: &Process<'r>) -> Option<&'r Step> {
    let steps = || process.steps.iter().rev();
    let numbered = || steps().filter(|timed| timed.step.number.is_some());
    // Hugging Face logs losses with no step number, under a bar that counts the steps.
    let under_bar = || {
        let since_loss = steps().skip_while(|timed| timed.step.loss.is_none());
        let total = since_loss.filter(|timed| timed.step.is_bar).take(3).filter_map(|timed| timed.step.total).max()?;
        numbered().find(|timed| timed.step.total == Some(total))
    };
    let counted = numbered().find(|timed| !timed.step.is_bar);
    counted.or_else(|| numbered().find(|timed| timed.is_training())).or_else(under_bar).map(|timed| timed.step)
}

/// A save that was only begun counts once training has gone on after it.
fn last_checkpoint(attempt: &Attempt<'_>) -> Option<String> {
    let saves = attempt.tagged(Tag::Checkpoint).flat_map(|saved: Matched<'_>| {
        let (observation, fact) = (saved.observation, saved.observation.fact);
        let last = fact.repeats.as_ref().and_then(|repeats| repeats.last_match.as_ref());
        let last = last.map(|found| (observation.last_time, fact.last_line().number, found));
        let steps = &attempt.process(observation.process).steps;
        let went_on =
            move |line| steps.last().is_some_and(|timed| timed.file == observation.file && timed.step.line > line);
        let both = [(observation.time, saved.line.number, saved.found)].into_iter().chain(last);
        both.filter(move |&(_, line, found)| found.get("begun").is_none() || went_on(line))
    });
    let named = saves.filter_map(|(time, line, found)| {
        Some((found.number::<u64>("step"), time.map(TimeInterval::instant), line, checkpoint_name(found)?))
    });
    named.max().map(|(.., name)| name)
}

fn checkpoint_name(found: &Match) -> Option<String> {
    match (found.get("step"), found.get("path")) {
        (Some(_), Some(_)) => Some(found.fill("step {step} in {path}")),
        (Some(_), None) => Some(found.fill("step {step}")),
        (None, path) => path.map(|_| found.fill("{path}")),
    }
}

/// Nodes that disagree show as a list, which is itself worth seeing.
fn versions(attempt: &Attempt<'_>) -> BTreeMap<String, String> {
    const MAX_VERSIONS: usize = 3;
    let logged =
        attempt.tagged(Tag::Version).filter_map(|line| Some((line.found.get("group")?, line.found.get("version")?)));
    let drivers = attempt.gpu_listings().filter_map(|(_, status, _)| Some(("Driver", status.driver.as_deref()?)));
    let cuda = attempt.gpu_listings().filter_map(|(_, status, _)| Some(("CUDA", status.cuda.as_deref()?)));
    let mut all: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (name, version) in logged.chain(drivers).chain(cuda) {
        let name = match name {
            "torch" | "Torch" | "pytorch" | "Pytorch" | "pyTorch" => "PyTorch",
            "transformers" => "Transformers",
            "LLM engine" => "vLLM",
            "Driver" => "NVIDIA driver",
            name => name,
        };
        all.entry(name).or_default().insert(version);
    }
    // Python's own folders give its version away.
    let frames = attempt.outcome.troubles.iter().take(8).flat_map(|own| own.fact.frames());
    let mut folders = frames.filter_map(|frame| frame.file.split_once("/lib/python")?.1.split('/').next());
    if let Some(version) = folders.find(|version| version.len() < 6 && version.starts_with("3.")) {
        all.entry("Python").or_insert_with(|| [version].into());
    }
    let listed = |versions: BTreeSet<&str>| versions.into_iter().take(MAX_VERSIONS).collect::<Vec<_>>().join(", ");
    all.into_iter().map(|(name, versions)| (name.to_owned(), listed(versions))).collect()
}
