//! What the job was doing when it failed, where a stack or its last lines show it. The words are in `patterns/lines.toml`.

use crate::diagnose::candidate::Candidate;
use crate::job::{Attempt, Process, ProcessId};
use crate::read::RemarkKind;
use crate::rules::Mark;
use crate::{Category, Finding, Phase};

/// Where a stack shows several, the first holds: an evaluation runs within the training loop, and loads data.
const PHASES: [(Mark, Phase); 5] = [
    (Mark::Saving, Phase::Saving),
    (Mark::Evaluation, Phase::Evaluation),
    (Mark::Startup, Phase::Startup),
    (Mark::Training, Phase::Training),
    (Mark::Loading, Phase::Loading),
];

pub fn of(
    attempt: &Attempt<'_>,
    lead: &Finding,
    others: &[Finding],
    top: &Candidate<'_>,
    subjects: &[ProcessId],
) -> Option<Phase> {
    if lead.category == Category::Numerics {
        return None;
    }
    let steps = || attempt.processes.iter().flat_map(|process| process.steps.last());
    let has_trained =
        attempt.processes.iter().any(|process| process.steps.iter().any(|timed| timed.step.loss.is_some()));
    let shown_by = |texts: &[String]| {
        let wanted = PHASES.map(|(mark, _)| mark);
        let marks: Vec<_> =
            texts.iter().flat_map(|text| attempt.rules.further_marks(text.as_bytes(), &wanted)).collect();
        let is_possible = |phase| !has_trained || !matches!(phase, Phase::Startup | Phase::Loading);
        PHASES
            .iter()
            .find(|&&(mark, phase)| is_possible(phase) && marks.iter().any(|own| own.0 == mark))
            .map(|own| own.1)
    };
    // A line that names the fault has no stack, but the exception that it led to in the same ranks has.
    let of_same_ranks = others
        .iter()
        .filter(|other| !lead.ranks.is_empty() && other.ranks == lead.ranks && other.earlier_attempt.is_none());
    let stack = [lead]
        .into_iter()
        .chain(of_same_ranks)
        .map(|own| &own.traceback[..])
        .find(|own| !own.is_empty())
        .unwrap_or_default();
    let frames: Vec<String> = stack.iter().map(|frame| format!("in {}(): {}", frame.function, frame.code)).collect();
    let has_closing_lines = subjects.first().is_some_and(|&id| attempt.process(id).closing().next().is_some());
    let worker = attempt.processes.iter().find(|process| !process.steps.is_empty());
    let speaker = subjects
        .first()
        .map(|&id| attempt.process(id))
        .filter(|process| has_closing_lines || !process.steps.is_empty());
    let last_line = speaker.or(worker).and_then(|process| last_line(process, top));
    let is_leaving = frames.is_empty()
        || stack
            .iter()
            .any(|frame| ["destroy", "shutdown", "finalize"].iter().any(|word| frame.function.contains(word)));
    let is_done = is_leaving && attempt.outcome.is_complete && steps().any(|last| last.step.is_final);
    shown_by(&frames)
        .or_else(|| shown_by(last_line.as_slice()).filter(|_| frames.is_empty()))
        .or((is_done && lead.after_step.is_some()).then_some(Phase::Shutdown))
        .or((matches!(lead.category, Category::Rendezvous) && !has_trained).then_some(Phase::Startup))
        .or((has_trained && last_line.is_none() && frames.is_empty() && lead.after_step.is_some())
            .then_some(Phase::Training))
}

/// Its last ordinary line or progress bar before the fault, unless that is a step of training.
fn last_line(process: &Process<'_>, top: &Candidate<'_>) -> Option<String> {
    let is_before = |file, line| top.position.is_none_or(|(own, at)| own != file || line < at);
    let remarks = process
        .closing()
        .filter(|(file, remark)| remark.kind != RemarkKind::Monitor && is_before(*file, remark.line.number));
    let remark = remarks.last().map(|(_, own)| (own.line.number, Some(&own.line.text)));
    let step = process.steps.iter().rfind(|timed| is_before(timed.file, timed.step.line));
    let step = step.map(|timed| (timed.step.line, timed.step.text.as_ref().filter(|_| !timed.is_training())));
    remark.into_iter().chain(step).max_by_key(|(line, _)| *line)?.1.cloned()
}
