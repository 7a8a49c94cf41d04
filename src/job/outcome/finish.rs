//! The signs that a job completed its work. Many good runs print no finish line, so lesser signs count too.

use rustc_hash::FxHashMap;

use super::Trouble;
use super::work::{Work, last_per_file};
use crate::job::{Attempt, FileId, Matched, Process, TimedStep};
use crate::read::{ExceptionKind, Line, RemarkKind};
use crate::rules::{Mark, RuleRole, RuleSet, Tag};

pub struct Finish {
    /// Per file, its last line that says the work is done, and its last that says a process is leaving in good order.
    announced: FxHashMap<FileId, u64>,
    left: FxHashMap<FileId, u64>,
    /// Per file, its last line that says a request was answered.
    served: FxHashMap<FileId, u64>,
    /// Whether the scheduler says that the batch job succeeded.
    pub is_recorded: bool,
    /// Whether the program says that it has finished, or has logged its final step.
    pub is_done: bool,
}

impl Finish {
    pub fn of(attempt: &Attempt<'_>) -> Self {
        let last_lines = |tag| last_per_file(attempt.tagged(tag).map(|matched| place(&matched)));
        let announced = last_lines(Tag::Finished);
        Self {
            is_done: !announced.is_empty()
                || attempt.processes.iter().any(|process| {
                    process.steps.iter().any(TimedStep::is_training) && final_step(attempt.rules, process).is_some()
                }),
            announced,
            left: last_lines(Tag::OrderlyExit),
            served: last_lines(Tag::Served),
            is_recorded: recorded(attempt).is_some(),
        }
    }

    pub fn is_announced(&self) -> bool {
        !self.announced.is_empty()
    }

    /// `None` if that file announces no finish.
    pub fn is_announced_after(&self, file: FileId, line: u64) -> Option<bool> {
        self.announced.get(&file).map(|&end| end > line)
    }

    pub fn has_served_after(&self, file: FileId, line: u64) -> bool {
        self.served.get(&file).is_some_and(|&end| end > line)
    }

    pub fn had_left_before(&self, file: FileId, line: u64) -> bool {
        self.left.get(&file).is_some_and(|&left| left < line)
    }

    /// Whether all of the job's work, and then its finish, come after this line.
    pub fn follows_whole_run(&self, work: &Work<'_>, file: FileId, line: u64) -> bool {
        let Some(&end) = self.announced.get(&file).filter(|&&end| end > line) else { return false };
        work.steps_between(file, 0, line) == 0
            && (work.steps_between(file, line, end) > 1 || work.is_file_busy_after(file, line))
    }

    /// The best line to show that a job which did not die has finished. Exit hooks also run when a wait is broken off.
    pub fn proof(&self, attempt: &Attempt<'_>, troubles: &[Trouble<'_>], was_waiting: bool) -> Option<(FileId, Line)> {
        if troubles.iter().any(|trouble| trouble.stands() && !attempt.process(trouble.process).is_kernel) {
            return None;
        }
        let unfinished =
            last_per_file(attempt.processes.iter().filter_map(|process| unfinished_step(attempt.rules, process)));
        // An earlier run or stage in the same file may have finished.
        let is_last = |&(file, line): &(FileId, &Line)| unfinished.get(&file).is_none_or(|&step| step < line.number);
        // Closing words are faint proof: asyncio prints `future: <Task finished …>` above each error that it reports.
        let raised = troubles.iter().filter(|trouble| {
            trouble.role() == RuleRole::Cause
                && trouble.exception_kind().is_some_and(|kind| kind != ExceptionKind::Ignored)
        });
        let raised = last_per_file(raised.map(|trouble| (trouble.file, trouble.last_line())));
        let is_after_errors = |&(file, line): &(FileId, &Line)| raised.get(&file).is_none_or(|&at| at < line.number);
        let said = |tag| {
            attempt
                .tagged(tag)
                .map(|matched| (matched.observation.file, matched.observation.fact.last_line()))
                .filter(is_last)
                .last()
        };
        let owned = |(file, line): (FileId, &Line)| (file, line.clone());
        (said(Tag::Finished).map(owned))
            .or_else(|| recorded(attempt).map(|matched| owned((matched.observation.file, matched.line))))
            .or_else(|| attempt.processes.iter().find_map(|own| final_step(attempt.rules, own)))
            .or_else(|| {
                said(Tag::OrderlyExit)
                    .or_else(|| said(Tag::ExitHook).filter(|_| !attempt.processes.iter().any(stops_short)))
                    .or_else(|| farewell(attempt).filter(is_last).filter(is_after_errors))
                    .filter(|_| !was_waiting)
                    .map(owned)
            })
    }
}

fn place(matched: &Matched<'_>) -> (FileId, u64) {
    (matched.observation.file, matched.observation.fact.last_line().number)
}

fn recorded<'a>(attempt: &'a Attempt<'_>) -> Option<Matched<'a>> {
    let is_zero = |matched: &Matched<'_>| matched.found.number("code") == Some(0);
    attempt.tagged(Tag::JobSucceeded).chain(attempt.tagged(Tag::JobStatus).filter(is_zero)).next()
}

/// Where a process last trained, if that was not its final step. A closing summary may hold a loss or two.
fn unfinished_step(rules: &RuleSet, process: &Process<'_>) -> Option<(FileId, u64)> {
    const IN_SUMMARY: usize = 3;
    let mut losses = process.steps.iter().rev().filter(|timed| timed.step.loss.is_some()).enumerate();
    let (_, timed) =
        losses.find(|&(later, timed)| later == IN_SUMMARY || (timed.step.total.is_some() && !timed.step.is_bar))?;
    final_step(rules, process).is_none().then_some((timed.file, timed.step.line))
}

/// Exit hooks print `wandb: Find logs at: …` after a crash too, so they cannot outweigh a count such as `step 40/1000`.
fn stops_short(process: &Process<'_>) -> bool {
    let counted = process
        .steps
        .iter()
        .rev()
        .take(8)
        .filter(|timed| timed.is_training())
        .find_map(|timed| timed.step.number.zip(timed.step.total));
    counted.is_some_and(|(at, total)| at < total - total / 10)
}

/// Its last step, if that and every other count that it was keeping has reached its total.
fn final_step(rules: &RuleSet, process: &Process<'_>) -> Option<(FileId, Line)> {
    const RECENT: usize = 48;
    let last = process.steps.iter().rfind(|timed| timed.step.text.is_some() && timed.step.is_final)?;
    let recent = || process.steps.iter().rev().take(RECENT);
    let mut totals: Vec<u64> = Vec::new();
    let mut counters = recent().filter_map(|timed| timed.step.number.zip(timed.step.total));
    let are_done = counters.all(|(at, total)| {
        totals.contains(&total) || {
            totals.push(total);
            at.saturating_add(1) >= total
        }
    });
    // A bar that fills at start-up, as when shards are loaded, has other lines after it and no loss anywhere.
    let is_work =
        recent().any(|timed| timed.is_training()) || process.closing().all(|(_, own)| own.line.number < last.step.line);
    let is_last = process.steps.last().is_some_and(|timed| std::ptr::eq(timed, last));
    let line = Line { number: last.step.line, text: last.step.text.clone()?, stamp: last.step.stamp };
    let prepares = || last.step.is_bar && !rules.further_marks(line.text.as_bytes(), &[Mark::Preparation]).is_empty();
    (are_done && is_work && is_last && !prepares()).then_some((last.file, line))
}

/// Closing words among the last few lines of a file.
fn farewell<'r>(attempt: &Attempt<'r>) -> Option<(FileId, &'r Line)> {
    const LAST_LINES: usize = 4;
    let mut remarks: Vec<_> = attempt.processes.iter().flat_map(Process::closing).collect();
    if remarks.iter().all(|(_, remark)| remark.kind != RemarkKind::Farewell) {
        return None;
    }
    remarks.sort_by_key(|(file, own)| (*file, std::cmp::Reverse(own.line.number)));
    let last_steps = last_per_file(
        attempt.processes.iter().filter_map(|process| process.steps.last()).map(|timed| (timed.file, timed.step.line)),
    );
    let latest = attempt
        .processes
        .iter()
        .filter_map(|process| process.steps.last()?.step.stamp)
        .max_by_key(|stamp| stamp.micros);
    let mut closing = remarks.chunk_by(|a, b| a.0 == b.0).flat_map(|in_file| in_file.iter().take(LAST_LINES));
    // What comes again and again, such as the time of each epoch, closes nothing.
    let is_closing = |&&(file, own): &&(FileId, &crate::read::Remark)| {
        let is_stale = own
            .line
            .stamp
            .zip(latest)
            .is_some_and(|(own, step)| own.has_year == step.has_year && own.micros < step.micros);
        own.kind == RemarkKind::Farewell && !is_stale && last_steps.get(&file).is_none_or(|&step| step <= own.first.0)
    };
    closing.find(is_closing).map(|&(file, own)| (file, &own.line))
}
