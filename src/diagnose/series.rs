//! Loss, step time and memory by step, for charts.

use super::candidate::Citation;
use crate::job::{Attempt, TimeInterval, TimedStep};
use crate::read::Line;
use crate::{Series, StepPoint};

const MAX_POINTS: usize = 400;
/// The end of a run is what a failure is read from, so it is not thinned.
const LAST_POINTS: usize = 50;

pub fn series(attempt: &Attempt<'_>) -> Option<Series> {
    let richness = |steps: &[TimedStep<'_>]| {
        let count = |wanted: fn(&TimedStep<'_>) -> bool| steps.iter().filter(|step| wanted(step)).count();
        (count(|timed| timed.step.loss.is_some()), count(|timed| timed.is_training()))
    };
    let process =
        attempt.processes.iter().max_by_key(|process| (richness(&process.steps), std::cmp::Reverse(process.rank)))?;
    let steps: Vec<&TimedStep<'_>> = process.steps.iter().filter(|step| step.is_training()).collect();
    let is_numbered = steps.iter().filter(|timed| timed.step.number.is_some()).count() * 2 > steps.len();

    let mut points: Vec<StepPoint> = Vec::new();
    for (index, timed) in steps.iter().enumerate() {
        let Some(number) = (if is_numbered { timed.step.number } else { Some(index as u64 + 1) }) else { continue };
        let finite = |value: Option<f32>| value.filter(|value| value.is_finite());
        let from_times = || seconds_per_step(steps[index.checked_sub(1)?], timed);
        points.push(StepPoint {
            step: number,
            loss: finite(timed.step.loss),
            grad_norm: finite(timed.step.grad_norm),
            non_finite: !timed.step.is_finite(),
            seconds: finite(timed.step.seconds.or_else(from_times)),
            memory_gib: finite(timed.step.memory_gib),
        });
    }
    (points.len() > 1).then(|| Series { rank: process.rank, points: thin(points) })
}

/// `None` for the many steps whose text is not kept.
pub fn cite_step<'a>(attempt: &Attempt<'_>, timed: &TimedStep<'_>) -> Option<Citation<'a>> {
    let line = Line { number: timed.step.line, text: timed.step.text.clone()?, stamp: None };
    Some(Citation::Made(attempt.cite(timed.file, &line)))
}

fn seconds_per_step(from: &TimedStep<'_>, to: &TimedStep<'_>) -> Option<f32> {
    let steps = to.step.number?.checked_sub(from.step.number?).filter(|&steps| steps > 0)?;
    let logged = |timed: &TimedStep<'_>| timed.time?.exact();
    let micros = logged(to)?.checked_sub(logged(from)?).filter(|&micros| micros > 0)?;
    Some(micros as f32 / TimeInterval::SECOND as f32 / steps as f32)
}

fn thin(points: Vec<StepPoint>) -> Vec<StepPoint> {
    let stride = points.len().div_ceil(MAX_POINTS - LAST_POINTS);
    let last_start = points.len().saturating_sub(LAST_POINTS);
    let turn = points.iter().rposition(|point| !point.non_finite);
    let is_kept = |index: usize| {
        index.is_multiple_of(stride) || index >= last_start || turn.is_some_and(|turn| index.abs_diff(turn) <= 1)
    };
    points.into_iter().enumerate().filter(|&(index, _)| is_kept(index)).map(|(_, point)| point).collect()
}
