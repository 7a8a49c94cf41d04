//! Finds the lines at which a file's job started again: something ended a run, and then a run began.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::edits::Edits;
use super::opening::{Opening, Replay};
use super::prefix::Tags;
use super::streams::OpenStream;
use crate::read::{Fact, Stamp, Step};

pub const MAX_RUNS: usize = 1000;
/// A table of results that a script prints after a failure looks like work, but is shorter than this.
const SUMMARY_LINES: u64 = 100;
const SECOND: i64 = 1_000_000;

#[derive(Default)]
pub struct Restarts {
    pub opening: Opening,
    pub edits: Edits,
    /// The lines of the ends that show an edit.
    edited: FxHashSet<u64>,
    /// The first line of each run but the first.
    starts: Vec<u64>,
    ends: Vec<End>,
    /// The last sign in this run that something ended.
    last_trouble: Option<u64>,
    first_start_since_trouble: Option<u64>,
    /// Per launcher's stream, the line and time of a failure that it has not yet given up on.
    unconcluded: FxHashMap<usize, (u64, Option<i64>)>,
    /// Hashes of this run's start-up lines.
    announced: FxHashSet<u64>,
    has_launcher: bool,
    /// The first line of the latest run, and the file's depth there, if a line without a time announced it.
    untimed_start: Option<(u64, u64)>,
}

/// A line at which a process or the job ended.
#[derive(Clone, Copy)]
pub struct End {
    pub line: u64,
    pub stamp: Option<Stamp>,
    pub stream: usize,
    pub kind: EndKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum EndKind {
    /// A process died of an error of its own; the hash tells errors apart.
    Error(u64),
    /// A process died because another had.
    Victim,
    /// A launcher's, a shell's or the scheduler's word.
    Verdict,
}

/// What lies between one end and the next.
struct Gap<'a> {
    /// The ends of the run so far, and all later ones. The first is never empty.
    ended: &'a [End],
    later: &'a [End],
    /// Of the run so far, and in the gap.
    steps_before: &'a [&'a Step],
    steps: &'a [&'a Step],
    replays: &'a [Replay],
    /// Whether it holds work that is no step.
    is_busy: bool,
    /// Whether nothing more goes wrong in the file.
    is_calm: bool,
    /// Whether the next end is of changed code or arguments.
    is_edited: bool,
}

impl Restarts {
    pub fn note_trouble(&mut self, line: u64) {
        self.last_trouble = self.last_trouble.max(Some(line));
        self.first_start_since_trouble = None;
    }

    pub fn note_end(&mut self, end: End) {
        const MAX_ENDS: usize = 1 << 16;
        self.note_trouble(end.line);
        self.opening.note_trouble(end.line);
        if self.ends.len() < MAX_ENDS {
            self.ends.push(end);
        }
    }

    pub fn note_edit(&mut self, line: u64) {
        if self.edited.len() < MAX_RUNS {
            self.edited.insert(line);
        }
    }

    /// torchrun names one failure per attempt, and prints its table only when it gives up. So a second failure with
    /// no table in between shows a restart.
    pub fn note_failure(&mut self, launcher: usize, line: u64, micros: Option<i64>) {
        const QUICKEST_RESTART: i64 = 3 * SECOND;
        let Some((earlier, then)) = self.unconcluded.insert(launcher, (line, micros)) else { return };
        let had_time = then.zip(micros).is_some_and(|(then, now)| now - then > QUICKEST_RESTART);
        let is_new =
            had_time && self.starts.last().is_none_or(|&start| start <= earlier) && self.starts.len() < MAX_RUNS;
        self.starts.extend(is_new.then_some(earlier + 1));
    }

    pub fn note_table(&mut self) {
        self.unconcluded.clear();
    }

    /// Notes a line that a rule knows to be printed once per start. After an ending it begins a new run if this run has
    /// printed it before, or if it is the first word of a launcher, whose workers cannot have died before it.
    pub fn restarts_at(&mut self, channel: Tags<'_>, fact: &Fact, is_launchers: bool) -> bool {
        const MAX_ANNOUNCEMENTS: usize = 1 << 18;
        let Some((found, _)) = fact.matches().next() else { return false };
        let identity = ["rank", "group_rank", "size"].map(|name| found.get(name));
        let announcement =
            FxBuildHasher.hash_one((channel.task, channel.local_rank, channel.name, found.rule, identity));
        let is_start = self.announced.contains(&announcement) || (is_launchers && !self.has_launcher);
        let ended =
            self.last_trouble.filter(|&trouble| is_start && trouble < fact.line.number && self.starts.len() < MAX_RUNS);
        if ended.is_some() {
            let start = self.first_start_since_trouble.unwrap_or(fact.line.number);
            self.starts.push(start);
            self.untimed_start = fact.line.stamp.is_none().then_some((start, fact.depth));
            self.last_trouble = None;
            self.announced.clear();
        }
        self.has_launcher |= is_launchers;
        self.first_start_since_trouble.get_or_insert(fact.line.number);
        if self.announced.len() < MAX_ANNOUNCEMENTS {
            self.announced.insert(announcement);
        }
        ended.is_some()
    }

    /// The first line of each run but the first, in order. `depth` is the file's at its end.
    pub fn finish(mut self, streams: &[OpenStream], depth: u64) -> Vec<u64> {
        self.drop_flushed_start(streams, depth);
        if !self.ends.is_empty() {
            self.ends.sort_by_key(|end| end.line);
            self.find_last_restart(streams);
            self.find_first_srun(streams);
            self.find_unannounced(streams);
        }
        self.starts.sort_unstable();
        self.starts.dedup();
        self.starts
    }

    /// What a launcher prints to a buffered stdout comes out as it exits, so `Setting OMP_NUM_THREADS…` can stand below
    /// its own traceback. Then the file ends, with nothing that a new run would print.
    fn drop_flushed_start(&mut self, streams: &[OpenStream], depth: u64) {
        const FLUSHED_LINES: u64 = 2;
        let Some((start, depth_at_start)) = self.untimed_start else { return };
        let has_run = |stream: &OpenStream| {
            stream.steps.last().is_some_and(|step| step.line > start)
                || stream.span.is_some_and(|[_, (line, _)]| line > start)
        };
        if depth - depth_at_start <= FLUSHED_LINES && self.last_trouble < Some(start) && !streams.iter().any(has_run) {
            self.starts.retain(|&other| other != start);
        }
    }

    /// A launcher that names a failure and never gives up has restarted its workers, if any progress follows.
    fn find_last_restart(&mut self, streams: &[OpenStream]) {
        let Some(failed) = self.unconcluded.values().map(|&(line, _)| line).max() else { return };
        if self.starts.iter().any(|&start| start > failed) {
            return;
        }
        let later: Vec<&Step> =
            streams.iter().flat_map(|stream| &stream.steps).filter(|step| step.line > failed).collect();
        if let Some(first) = later.iter().map(|step| step.line).min().filter(|_| shows_training(&later)) {
            // Other nodes' workers die a little later.
            let ended = self.ends.iter().map(|end| end.line).filter(|&line| line < first).max();
            self.starts.push(ended.unwrap_or(failed) + 1);
        }
    }

    /// What died before `srun -l` labelled its first line was an earlier command of the batch script.
    fn find_first_srun(&mut self, streams: &[OpenStream]) {
        let tasks = || streams.iter().filter(|stream| stream.label.task.is_some());
        let ran = tasks().any(|task| !task.steps.is_empty())
            || self.ends.iter().any(|end| streams[end.stream].label.task.is_some());
        let first = tasks().map(|task| task.first_line).min().filter(|&first| ran && self.ends[0].line < first);
        let is_new = |&first: &u64| self.starts.iter().all(|&start| start > first);
        self.starts.extend(first.filter(is_new));
    }

    fn find_unannounced(&mut self, streams: &[OpenStream]) {
        let mut steps: Vec<&Step> = streams.iter().flat_map(|stream| &stream.steps).collect();
        steps.sort_by_key(|step| step.line);
        let steps_within = |from: u64, to: u64| {
            &steps[steps.partition_point(|step| step.line <= from)
                ..steps.partition_point(|step| step.line < to.max(from + 1))]
        };
        let mut announced = self.starts.clone();
        announced.sort_unstable();
        let mut busy: Vec<u64> = streams.iter().map(|own| own.closing.busy_until).collect();
        busy.sort_unstable();
        let mut run_start = 0;
        for (index, end) in self.ends.iter().enumerate() {
            let next = self.ends.get(index + 1).map_or(u64::MAX, |next| next.line);
            let known = announced.partition_point(|&start| start <= end.line);
            run_start = run_start.max(known.checked_sub(1).map_or(0, |last| announced[last]));
            if announced.get(known).is_some_and(|&start| start <= next) || self.starts.len() >= MAX_RUNS {
                continue;
            }
            let replays = &self.opening.replays;
            let is_busy = busy
                .get(busy.partition_point(|&line| line <= end.line + SUMMARY_LINES))
                .is_some_and(|&line| line < next);
            let gap = Gap {
                is_busy,
                is_edited: self.edited.contains(&next),
                is_calm: self.last_trouble <= Some(end.line),
                ended: &self.ends[self.ends.partition_point(|own| own.line < run_start).min(index)..=index],
                later: &self.ends[index + 1..],
                steps_before: steps_within(run_start, end.line),
                steps: steps_within(end.line, next),
                replays: &replays[replays.partition_point(|own| own.line <= end.line)
                    ..replays.partition_point(|own| own.line <= next)],
            };
            if let Some(start) = gap.start_of_run() {
                self.starts.push(start);
                run_start = start;
            }
        }
    }
}

impl Gap<'_> {
    fn start_of_run(&self) -> Option<u64> {
        let end = self.ended.last()?;
        let replayed = self.replays.first().map(|replay| replay.line);
        if self.opens_again() {
            replayed
        } else if self.is_edited {
            replayed.or(Some(end.line + 1))
        } else if self.trains_again(end) {
            replayed.into_iter().chain([self.steps[0].line]).min()
        } else {
            self.ends_again_much_later(end).then_some(end.line + 1)
        }
    }

    /// A slow rank prints the opening lines late too, and so does a buffer that is flushed at exit. So a new run must
    /// also show itself by the clock, by training, or by dying in a way of its own.
    fn opens_again(&self) -> bool {
        const RECENT: usize = 64;
        let paused = self.replays.iter().filter(|replay| replay.after_pause).count();
        let recent = || self.ended.iter().rev().take(RECENT);
        let was_concluded = recent().any(|end| end.kind == EndKind::Verdict);
        let next = self.later.first();
        // A verdict with no death before it would be about the process that has just died.
        let timed = self.replays.iter().filter(|replay| replay.is_timed).count();
        let goes_on = (self.is_busy && self.replays.len() > 2) || (self.is_calm && timed > 2);
        let trains = (shows_training(self.steps) || goes_on)
            && (was_concluded || next.is_none_or(|next| matches!(next.kind, EndKind::Error(_))));
        let dies = next.is_some_and(|next| {
            let is_new = matches!(next.kind, EndKind::Error(_)) && recent().all(|end| end.kind != next.kind);
            let was_alone = self.replays.len() > 2 && recent().all(|end| end.stream == next.stream);
            is_new && (was_concluded || was_alone)
        });
        match (paused, self.replays.len()) {
            (2.., _) => true,
            (1, _) => shows_training(self.steps) || dies,
            (0, 2..) => trains || dies,
            _ => false,
        }
    }

    /// Output that was buffered until the end also follows an ending, but it is older and carries on the count.
    fn trains_again(&self, end: &End) -> bool {
        const PAUSE: i64 = 5 * SECOND;
        let mut steps = self.steps.iter().filter(|step| !step.is_bar);
        let is_all_there_was = self.steps_before.is_empty() && self.later.is_empty();
        let trains_first = end.kind == EndKind::Verdict && is_all_there_was && shows_training(self.steps);
        let (Some(first), Some(last)) = (steps.next(), steps.next_back()) else { return trains_first };
        if let (Some(ended), Some(stamp)) = (end.stamp, last.stamp) {
            return passed(ended, stamp) > PAUSE && first.number != last.number;
        }
        match self.steps_before.iter().rev().filter(|step| !step.is_bar).find_map(|step| step.number) {
            Some(reached) => first.number.zip(last.number).is_some_and(|(first, last)| first < reached && first < last),
            None => trains_first,
        }
    }

    /// A run that dies before it prints anything has only its verdict to show for itself.
    fn ends_again_much_later(&self, end: &End) -> bool {
        /// Longer than any node outlives the others, unless the scheduler has to end it.
        const APART: i64 = 2 * 3600 * SECOND;
        const REACH: usize = 64;
        let dies = self.later.first().is_some_and(|next| matches!(next.kind, EndKind::Error(_)));
        let reported =
            self.ended.iter().rev().take(REACH).find_map(|own| own.stamp).filter(|_| end.kind == EndKind::Verdict);
        let next = self.later.iter().take(REACH).find_map(|own| own.stamp);
        dies && reported.zip(next).is_some_and(|(then, now)| passed(then, now) > APART)
    }
}

/// Whether there are more different steps than ranks print on their way out.
fn shows_training(steps: &[&Step]) -> bool {
    const ENOUGH: usize = 3;
    let training = steps.iter().filter(|step| !step.is_bar || step.loss.is_some());
    let marks = training.map(|step| (step.number, step.loss.filter(|_| step.number.is_none()).map(f32::to_bits)));
    let mut different = FxHashSet::default();
    marks.into_iter().any(|mark| different.insert(mark) && different.len() == ENOUGH)
}

/// Where one of the two lacks its year, only the time of day is compared.
fn passed(then: Stamp, now: Stamp) -> i64 {
    let micros = now.micros - then.micros;
    let is_alike = (then.has_year, then.has_date()) == (now.has_year, now.has_date());
    if is_alike { micros } else { (micros + Stamp::DAY / 2).rem_euclid(Stamp::DAY) - Stamp::DAY / 2 }
}
