//! Answers whether a process, or the job, went on working after some point.
//!
//! Work is a step, or one line repeated with new values. Exit hooks, monitors and retries are not work.

use rayon::prelude::*;

use rustc_hash::FxHashMap;

use super::Trouble;
use crate::job::{Attempt, Cited, FileId, Process, TimeInterval, TimedStep};
use crate::read::{CLOSING_SHAPES, RemarkKind};

/// How many steps near a point are looked at.
const NEAR: usize = 64;
/// What is left of clock skew after correction, and of the delay in logging.
pub const CLOCK_MARGIN: i64 = 10 * TimeInterval::SECOND;

pub struct Work<'a> {
    attempt: &'a Attempt<'a>,
    files: Vec<InFile<'a>>,
    /// The steps of the process that got furthest by the clock, latest last.
    latest: Vec<(i64, &'a TimedStep<'a>)>,
    working_files: usize,
    /// When the last step was logged or, without timed steps, the last line of the files that hold work.
    worked_until: Option<i64>,
}

#[derive(Clone, Default)]
struct InFile<'a> {
    /// In line order.
    steps: Vec<&'a TimedStep<'a>>,
    busy_until: u64,
    depth: u64,
    /// The first line and the count of each plain remark in its closing stretches.
    remarks: Vec<(u64, u64)>,
}

impl<'a> Work<'a> {
    pub fn of(attempt: &'a Attempt<'a>) -> Self {
        let mut files = vec![InFile::default(); attempt.files.len()];
        let mut latest: Vec<(i64, &TimedStep<'_>)> = Vec::new();
        for process in &attempt.processes {
            for steps in process.steps.chunk_by(|a, b| a.file == b.file) {
                files[steps[0].file.0].steps.extend(steps);
            }
            for &(file, stream) in &process.streams {
                let own = &mut files[file.0];
                (own.busy_until, own.depth) = (own.busy_until.max(stream.busy_until), own.depth.max(stream.depth));
                let plain = stream.closing.iter().filter(|remark| remark.kind == RemarkKind::Plain);
                own.remarks.extend(plain.map(|remark| (remark.first.0, remark.count)));
            }
            let timed = process.steps.iter().filter_map(|timed| Some((timed.time?.earliest, timed)));
            if timed.clone().map(|(time, _)| time).max() > latest.last().map(|&(time, _)| time) {
                latest = timed.collect();
                latest.sort_by_key(|&(time, _)| time);
            }
        }
        files.par_iter_mut().for_each(|file| {
            file.steps.sort_by_key(|timed| timed.step.line);
            file.remarks.sort_unstable();
        });
        let is_of_work = |cited: &&Cited<'_>| files[cited.file.0].has_work();
        let last_lines = attempt.processes.iter().filter_map(|process| process.tail.iter().rfind(is_of_work));
        let times = last_lines.map(|cited| Some(cited.time?.earliest));
        let last_line = || times.collect::<Option<Vec<i64>>>()?.into_iter().max();
        let worked_until = latest.last().map(|&(at, _)| at).or_else(last_line);
        Self {
            attempt,
            working_files: files.iter().filter(|file| file.has_work()).count(),
            worked_until,
            files,
            latest,
        }
    }

    /// How many new steps a file has between two lines, counted up to a few.
    pub fn steps_between(&self, file: FileId, from: u64, to: u64) -> usize {
        let steps = &self.files[file.0].steps;
        let (before, after) = steps.split_at(steps.partition_point(|timed| timed.step.line <= from));
        new_steps(before.iter().copied(), after[..after.partition_point(|timed| timed.step.line < to)].iter().copied())
    }

    /// How many new steps of its own process follow a trouble.
    pub fn own_steps_after(&self, trouble: &Trouble<'_>) -> usize {
        let steps = self.writer(trouble).map_or(&[][..], |process| &process.steps);
        let place = (trouble.file, trouble.last_line());
        let (before, after) = steps.split_at(steps.partition_point(|timed| (timed.file, timed.step.line) <= place));
        new_steps(before.iter(), after[..after.partition_point(|timed| timed.file == trouble.file)].iter())
    }

    /// How many new steps other files show well after a trouble.
    pub fn steps_elsewhere_after(&self, trouble: &Trouble<'_>) -> usize {
        let Some(time) = trouble.last_time else { return 0 };
        let (before, after) = self
            .latest
            .split_at(self.latest.partition_point(|&(at, _)| at <= time.latest.saturating_add(CLOCK_MARGIN)));
        let elsewhere = after.iter().map(|&(_, step)| step).filter(|step| step.file != trouble.file);
        new_steps(before.iter().map(|&(_, step)| step), elsewhere)
    }

    /// Whether the trouble's writer went on repeating a line with new values after `line`.
    pub fn is_busy_after(&self, trouble: &Trouble<'_>, line: u64) -> bool {
        match self.writer(trouble) {
            Some(process) => process.streams.iter().any(|&(file, own)| file == trouble.file && own.busy_until > line),
            None => self.is_file_busy_after(trouble.file, line),
        }
    }

    /// Whether one process printed it, went on, printed it again and went on again.
    pub fn went_on_between_repeats(&self, trouble: &Trouble<'_>) -> bool {
        let repeats = trouble.fact.line.number..trouble.last_line();
        let mut closing =
            self.writer(trouble).into_iter().flat_map(Process::closing).filter(|(file, _)| *file == trouble.file);
        closing.any(|(_, remark)| {
            remark.kind == RemarkKind::Plain && remark.first.0 < repeats.end && remark.line.number > repeats.end
        }) && !repeats.is_empty()
    }

    pub fn is_file_busy_after(&self, file: FileId, line: u64) -> bool {
        self.files[file.0].busy_until > line
    }

    /// Whether the job's work is logged only in other files, and nothing says that the trouble came after it.
    /// A start-up complaint is often the last line of standard error.
    pub fn may_have_followed_elsewhere(&self, trouble: &Trouble<'_>) -> bool {
        let exact = trouble.last_time.filter(|time| !time.estimated);
        let came_last = exact.zip(self.worked_until).is_some_and(|(own, at)| own.latest + CLOCK_MARGIN >= at);
        let own = &self.files[trouble.file.0];
        self.working_files > 0 && !own.has_work() && own.steps.is_empty() && !came_last
    }

    /// How many different ordinary lines its writer printed after a trouble, up to the file's depth `end` if given.
    pub fn lines_after(&self, trouble: &Trouble<'_>, end: Option<u64>) -> u64 {
        let in_file = end.unwrap_or(self.files[trouble.file.0].depth).saturating_sub(trouble.fact.depth);
        let Some(process) = self.writer(trouble) else { return in_file };
        let own =
            process.closing().filter(|(file, own)| *file == trouble.file && own.line.number > trouble.last_line());
        // In a file of its own, or one that it fills, the bounded closing stretch would count too few.
        Some(own.count() as u64).filter(|&count| count < CLOSING_SHAPES as u64).unwrap_or(in_file).min(in_file)
    }

    /// Whether more than `count` ordinary lines of its file follow a trouble, alike or not.
    pub fn has_lines_after(&self, trouble: &Trouble<'_>, count: u64) -> bool {
        let later =
            self.files[trouble.file.0].remarks.iter().rev().take_while(|&&(first, _)| first > trouble.last_line());
        later.take(count as usize + 1).map(|&(_, lines)| lines).sum::<u64>() > count
    }

    /// `None` for the unlabelled lines of several processes.
    fn writer(&self, trouble: &Trouble<'_>) -> Option<&'a Process<'a>> {
        Some(self.attempt.process(trouble.process)).filter(|process| process.is_single)
    }
}

impl InFile<'_> {
    fn has_work(&self) -> bool {
        /// More than the shards or files that a start-up loads.
        const LONG_BAR: u64 = 100;
        self.busy_until > 0
            || self.steps.last().is_some_and(|timed| timed.step.number >= Some(LONG_BAR))
            || self.steps.iter().filter(|timed| timed.is_training()).nth(1).is_some()
    }
}

pub fn last_per_file(lines: impl Iterator<Item = (FileId, u64)>) -> FxHashMap<FileId, u64> {
    let mut last = FxHashMap::default();
    for (file, line) in lines {
        last.entry(file).and_modify(|known: &mut u64| *known = line.max(*known)).or_insert(line);
    }
    last
}

/// Ranks print the same step each, and a bar redraws itself on exit: neither is progress.
fn new_steps<'a>(
    before: impl DoubleEndedIterator<Item = &'a TimedStep<'a>>,
    after: impl DoubleEndedIterator<Item = &'a TimedStep<'a>>,
) -> usize {
    const ENOUGH: usize = 3;
    let mark = |timed: &TimedStep<'_>| match (timed.step.number, timed.step.loss) {
        (None, None) => (None, Some(timed.step.line)),
        (number, loss) => (number, loss.filter(|_| number.is_none()).map(|loss| u64::from(loss.to_bits()))),
    };
    let mut after = after.rev().take(NEAR).peekable();
    if after.peek().is_none() {
        return 0;
    }
    let mut seen: Vec<_> = before.rev().take(4).map(mark).collect();
    let known = seen.len();
    for mark in after.map(mark) {
        if !seen.contains(&mark) && seen.len() < known + ENOUGH {
            seen.push(mark);
        }
    }
    seen.len() - known
}
