//! How long a running job has made no progress, beside the pauses that it has shown before.

use super::candidate::Citation;
use super::series::cite_step;
use crate::Ending;
use crate::job::{Attempt, FileId, Process, TimeInterval, TimedStep};
use crate::read::live::Present;
use crate::rules::Mark;
use crate::units::duration;

/// In seconds. A job that has worked for longer gets up to the second, since its first long pause may be yet to come.
const PATIENCE: (f64, f64) = (60.0, 300.0);
/// Before the first step, after the last, with no known pace, and in a save or an evaluation.
const LONG_PATIENCE: f64 = 1800.0;

/// All in seconds.
pub struct Silence<'a> {
    pub seconds: f64,
    /// Between two steps so far; `None` if the logs do not show it.
    longest_pause: Option<f64>,
    patience: f64,
    /// Whether the user chose the patience, which stacks then do not shorten.
    is_chosen: bool,
    /// Whether the log says that a save or an evaluation has begun.
    pub is_announced: bool,
    /// The last sign of progress.
    pub evidence: Option<Citation<'a>>,
}

impl<'a> Silence<'a> {
    /// `None` unless the job is known to be running.
    pub fn measure(attempt: &'a Attempt<'a>) -> Option<Self> {
        let present = Present::of(attempt.reading).filter(|_| attempt.outcome.ending == Ending::Running)?;
        let age_of = |file: FileId| attempt.files[file.0].modified.map(|written| (present.now - written) as f64);
        let stepping = attempt.processes.iter().filter_map(|process| Some((process, process.steps.last()?)));
        let latest = stepping.max_by_key(|(_, last)| {
            (last.time.and_then(TimeInterval::exact), age_of(last.file).map(|age| -age as i64), last.step.line)
        });
        let Some((process, last)) = latest else { return Self::without_steps(attempt, present) };

        // Going by the file's own age needs no time zone. Lines after the last step date it further back.
        let later = attempt.processes.iter().flat_map(|process| &process.tail).filter(|cited| cited.file == last.file);
        let since = later
            .filter_map(|cited| cited.time?.exact())
            .max()
            .zip(last.time.and_then(TimeInterval::exact))
            .map_or(0.0, |(end, step)| seconds(end - step));
        let is_busy = |process: &Process<'_>| {
            process.streams.iter().any(|&(file, stream)| file == last.file && stream.busy_until > last.step.line)
        };
        let since = if attempt.processes.iter().any(is_busy) { 0.0 } else { since.max(0.0) };
        let logged = pace(&process.steps);
        let watched = present.watched.filter(|own| own.worked > 0);
        let longest_pause = [logged.map(|own| own.0), watched.map(|own| f64::from(own.longest_pause))]
            .into_iter()
            .flatten()
            .reduce(f64::max);
        let worked = logged.map_or(0.0, |own| own.1).max(watched.map_or(0.0, |own| f64::from(own.worked)));
        let has_trained = process.steps.iter().any(TimedStep::is_training);
        let is_announced = is_in_long_phase(attempt, last);
        let is_long = longest_pause.is_none() || last.step.is_final || !has_trained || is_announced;
        let usual = if is_long { LONG_PATIENCE } else { worked.clamp(PATIENCE.0, PATIENCE.1) };
        let by_files = age_of(last.file).map(|age| age + since);
        Some(Self {
            seconds: by_files.into_iter().chain(present.watched.map(|own| f64::from(own.silence))).reduce(f64::max)?,
            longest_pause,
            patience: present.patience.map_or(usual, f64::from),
            is_chosen: present.patience.is_some(),
            is_announced,
            evidence: cite_step(attempt, last),
        })
    }

    /// Any output counts as progress.
    fn without_steps(attempt: &'a Attempt<'a>, present: Present) -> Option<Self> {
        let written = |file: FileId| attempt.files[file.0].modified;
        let last = attempt
            .processes
            .iter()
            .filter_map(|process| process.tail.last())
            .max_by_key(|own| (written(own.file), own.line.number))?;
        let watched = present.watched.filter(|own| own.worked > 0);
        Some(Self {
            seconds: (present.now - written(last.file)?) as f64,
            longest_pause: watched.map(|own| f64::from(own.longest_pause)),
            patience: present.patience.map_or(LONG_PATIENCE, f64::from),
            is_chosen: present.patience.is_some(),
            is_announced: false,
            evidence: Some(Citation::Line(last.file, last.line)),
        })
    }

    /// Whether it is longer than anything that the job has shown, which with stacks that show a wait is a hang.
    pub fn is_unusual(&self) -> bool {
        const MOMENT: f64 = 10.0;
        let usual = self.longest_pause.map_or(PATIENCE.0, |pause| 3.0 * pause).max(MOMENT);
        self.is_stall() || (!self.is_chosen && self.seconds > usual)
    }

    pub fn is_stall(&self) -> bool {
        self.seconds > self.limit()
    }

    fn limit(&self) -> f64 {
        self.patience.max(3.0 * self.longest_pause.unwrap_or(0.0))
    }

    pub fn sentence(&self) -> String {
        match self.longest_pause {
            Some(pause) => format!("Until then, its longest pause was {}.", duration(pause)),
            None => "Its logs do not show how long its pauses usually are.".to_owned(),
        }
    }
}

/// The longest pause between two logged steps, and the time from the first step to the last.
fn pace(steps: &[TimedStep<'_>]) -> Option<(f64, f64)> {
    const RECENT: usize = 16;
    let timed: Vec<(i64, Option<u64>)> =
        steps.iter().filter_map(|timed| Some((timed.time?.exact()?, timed.step.number))).collect();
    let gap = |pair: &[(i64, Option<u64>)]| {
        let steps = pair[1].1.zip(pair[0].1).and_then(|(later, earlier)| later.checked_sub(earlier));
        (seconds(pair[1].0 - pair[0].0).max(0.0), steps.unwrap_or(1).max(1) as f64)
    };
    let gaps: Vec<(f64, f64)> = timed.windows(2).map(gap).collect();
    if gaps.len() < 2 {
        // A progress bar has no time, but gives its rate.
        let rates = steps.iter().filter_map(|timed| timed.step.seconds.filter(|_| timed.step.is_bar));
        return rates.reduce(f32::max).filter(|_| steps.len() > 2).map(|slowest| (f64::from(slowest), PATIENCE.1));
    }
    let mut rates: Vec<f64> = gaps.iter().map(|(time, steps)| time / steps).collect();
    rates.sort_by(f64::total_cmp);
    // The older steps are a sample, so the usual time of those that were left out is no pause.
    let stride = gaps.iter().rev().take(RECENT).map(|(_, steps)| *steps).fold(f64::MAX, f64::min);
    let longest =
        gaps.iter().map(|(time, steps)| time - (steps - stride).max(0.0) * rates[rates.len() / 2]).fold(0.0, f64::max);
    Some((longest, seconds(timed.last()?.0 - timed.first()?.0)))
}

/// Whether some line after the last step says that a save or an evaluation has begun.
fn is_in_long_phase(attempt: &Attempt<'_>, last: &TimedStep<'_>) -> bool {
    const ASKED: usize = 16;
    let last_lines = attempt.processes.iter().take(ASKED).filter_map(|process| process.closing().last());
    let mut recent =
        last_lines.filter(|(file, own)| *file != last.file || own.line.number + ASKED as u64 > last.step.line);
    recent.any(|(_, own)| {
        !attempt.rules.further_marks(own.line.text.as_bytes(), &[Mark::Saving, Mark::Evaluation]).is_empty()
    })
}

fn seconds(micros: i64) -> f64 {
    micros as f64 / 1e6
}
