//! Where the loss or the gradients stopped being finite for good, and on which rank first.

use std::borrow::Cow;

use crate::Role;
use crate::diagnose::candidate::Candidate;
use crate::diagnose::claim::{Note, Proposal, causes};
use crate::diagnose::series::cite_step;
use crate::job::{Attempt, ProcessId, TimedStep};
use crate::read::Step;
use crate::rules::{Scope, Strength, Tag, wordings};

#[derive(Clone, Copy, PartialEq)]
enum Quantity {
    Loss,
    GradientNorm,
}

/// The run of values that are not finite at the end of one process's steps.
struct Onset<'a> {
    process: ProcessId,
    quantity: Quantity,
    first: &'a TimedStep<'a>,
    /// How many such values were logged, as far as they were sampled.
    length: usize,
}

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let processes =
        || attempt.processes.iter().enumerate().map(|(index, process)| (ProcessId(index), &process.steps[..]));
    let onsets: Vec<Onset<'a>> = processes().filter_map(|(id, steps)| Onset::of(id, steps)).collect();
    let Some(first) = onsets.iter().min_by_key(|onset| onset.order()) else {
        let warnings = processes().filter_map(|(id, steps)| recovered(attempt, id, steps));
        return Proposal::of(warnings.chain(super::runaway::find(attempt)));
    };
    let Some(mut cause) = diverged(attempt, first, &onsets) else { return proposal };
    let stops = causes(candidates).filter(|(_, candidate)| candidate.has_tag(Tag::Diverged));
    match stops.clone().next() {
        None => proposal.candidates.push(cause),
        // The program's own check says as much, and may name the rank.
        Some(_) if cause.ranks.is_empty() => {
            let note = Note { details: cause.details, evidence: cause.evidence[..1].to_vec(), ..Note::default() };
            stops.for_each(|(id, _)| proposal.note(id, note.clone()));
        }
        Some((_, stop)) => {
            cause.evidence.extend(stop.evidence.first().cloned());
            proposal
                .candidates
                .push(Candidate { strength: Strength::Direct, ..cause }.explaining(Tag::Diverged, Scope::Job));
        }
    }
    proposal
}

impl Quantity {
    fn of(self, step: &Step) -> Option<f32> {
        if self == Self::Loss { step.loss } else { step.grad_norm }
    }

    fn name(self) -> &'static str {
        if self == Self::Loss { "loss" } else { "gradient norm" }
    }
}

impl<'a> Onset<'a> {
    fn of(process: ProcessId, steps: &'a [TimedStep<'a>]) -> Option<Self> {
        let onsets =
            [Quantity::Loss, Quantity::GradientNorm].map(|quantity| Self::in_quantity(process, steps, quantity));
        onsets.into_iter().flatten().min_by_key(|onset| (onset.first.file, onset.first.step.line))
    }

    fn in_quantity(process: ProcessId, steps: &'a [TimedStep<'a>], quantity: Quantity) -> Option<Self> {
        /// Mixed precision skips a step now and then, and many at first while its scale settles.
        const ORDINARY_SKIPS: usize = 2;
        const SETTLING_STEPS: u64 = 32;
        let is_bad = |timed: &TimedStep<'_>| quantity.of(timed.step).is_some_and(|value| !value.is_finite());
        let logged = steps.iter().filter(|timed| quantity.of(timed.step).is_some());
        logged.clone().next_back().filter(|last| is_bad(last))?;
        let logged: Vec<&TimedStep<'_>> = logged.collect();
        let mut runs = logged.chunk_by(|a, b| is_bad(a) == is_bad(b)).filter(|run| is_bad(run[0]));
        let run = runs.next_back()?;
        // A run that the job rewound from, rather than trained through, was not survived.
        let is_passed = |earlier: &&[&TimedStep<'_>]| {
            earlier[earlier.len() - 1].step.number.zip(run[0].step.number).is_none_or(|(end, start)| end < start)
        };
        let longest_survived = runs.filter(is_passed).map(<[_]>::len).max().unwrap_or(0);
        let last = run[run.len() - 1].step;
        // Hugging Face shows a NaN loss as 0.
        let is_scaled =
            last.loss != Some(0.0) && last.loss_scale.map_or(quantity == Quantity::GradientNorm, |scale| scale > 1.0);
        let is_settling = run.len() == logged.len() && last.number.unwrap_or(run.len() as u64) < SETTLING_STEPS;
        let is_ordinary = is_scaled && (is_settling || run.len() <= ORDINARY_SKIPS);
        (run.len() > longest_survived && !is_ordinary).then(|| Self {
            process,
            quantity,
            first: run[0],
            length: run.len(),
        })
    }

    /// Step numbers order better than clocks.
    fn order(&self) -> (u64, i64) {
        (self.first.step.number.unwrap_or(u64::MAX), self.first.time.map_or(i64::MAX, |time| time.instant()))
    }
}

fn diverged<'a>(attempt: &'a Attempt<'a>, first: &Onset<'a>, onsets: &[Onset<'a>]) -> Option<Candidate<'a>> {
    let (step, what) = (first.first.step, first.quantity.name());
    let value = if first.quantity.of(step).is_some_and(f32::is_nan) { "NaN" } else { "infinite" };
    let at = step.number.map(|number| format!(" at step {number}")).unwrap_or_default();
    let ranks = first_ranks(attempt, step.number, onsets);
    let whose = if ranks.is_empty() { "The" } else { "{who}'s" };
    let mut details: Vec<String> = blow_up(&attempt.process(first.process).steps, first.first).into_iter().collect();
    if !ranks.is_empty() {
        details.push("Other ranks were still finite at that step; averaging gradients spreads it.".to_owned());
    }
    let wording = match onsets.iter().map(|onset| onset.length).max() {
        Some(1) => &wordings::NUMERICS_NOT_FINITE_LAST_VALUE,
        _ => &wordings::NUMERICS_NOT_FINITE,
    };
    let mut from_onset =
        attempt.process(first.process).steps.iter().skip_while(|timed| !std::ptr::eq(timed.step, step));
    let mut evidence = vec![from_onset.find_map(|timed| cite_step(attempt, timed))?];
    evidence.extend(
        onsets.iter().find(|later| later.order().0 > first.order().0).and_then(|later| cite_step(attempt, later.first)),
    );
    Some(Candidate {
        role: Role::Cause,
        strength: if onsets.iter().any(|onset| onset.length > 1) { Strength::Direct } else { Strength::Indirect },
        process: Some(first.process),
        hosts: attempt.hosts_of_ranks(&ranks),
        ranks,
        time: first.first.time,
        position: Some((first.first.file, step.line)),
        title: Cow::Owned(format!("{whose} {what} turned {value}{at}")),
        details,
        evidence,
        ..Candidate::worded(wording)
    })
}

/// The ranks that turned first. None if all did at once, or if one rank logs for all.
fn first_ranks(attempt: &Attempt<'_>, step: Option<u64>, onsets: &[Onset<'_>]) -> Vec<u32> {
    let Some(step) = step else { return Vec::new() };
    let first = onsets.iter().filter(|onset| onset.first.step.number == Some(step));
    let mut ranks: Vec<u32> = first.filter_map(|onset| attempt.process(onset.process).rank).collect();
    ranks.sort_unstable();
    let is_finite_then = |timed: &TimedStep<'_>| {
        timed.step.number >= Some(step) && timed.step.is_finite() && timed.step.loss.or(timed.step.grad_norm).is_some()
    };
    let others = attempt.ranks().filter(|(rank, _)| ranks.binary_search(rank).is_err());
    let finite = others.filter(|(_, process)| process.steps.iter().rev().any(is_finite_then)).count();
    // Every value that is not finite is found, even in a log whose other steps are only sampled.
    let turned_later = |onset: &Onset<'_>| {
        let later = onset.first.step.number.and_then(|own| own.checked_sub(step)).filter(|&later| later > 0);
        later.is_some_and(|later| later.is_multiple_of(interval(&attempt.process(onset.process).steps)))
    };
    if finite > 0 || onsets.iter().any(turned_later) { ranks } else { Vec::new() }
}

/// Every how many steps a process logs; 0 if that is unknown.
fn interval(steps: &[TimedStep<'_>]) -> u64 {
    let gaps = steps.windows(2).filter_map(|pair| pair[1].step.number?.checked_sub(pair[0].step.number?));
    gaps.filter(|&gap| gap > 0).min().unwrap_or(0)
}

/// How far the last finite values had risen above the usual ones.
fn blow_up(steps: &[TimedStep<'_>], onset: &TimedStep<'_>) -> Option<String> {
    const USUAL: usize = 20;
    const RECENT: usize = 3;
    let before = || steps.iter().take_while(|timed| !std::ptr::eq(timed.step, onset.step));
    let rise = |quantity: Quantity, factor: f32| {
        let values: Vec<f32> =
            before().filter_map(|timed| quantity.of(timed.step)).filter(|value| value.is_finite()).collect();
        let peak = values.iter().rev().take(RECENT).copied().reduce(f32::max)?;
        let mut usual: Vec<f32> = values.iter().rev().take(USUAL).copied().collect();
        usual.sort_by(f32::total_cmp);
        let usual = usual[usual.len() / 4];
        let has_fallen = values.first().is_some_and(|&start| start >= peak) && values.last() < Some(&peak);
        // A noisy value has been about as high before.
        let was_as_high = values.iter().rev().take(USUAL).skip(RECENT).any(|&old| old * 1.5 > peak)
            && !values.iter().rev().take(2 * RECENT).is_sorted_by(|later, earlier| later >= earlier);
        Some((usual > 0.0 && peak > usual * factor && !has_fallen && !was_as_high).then(|| {
            let peak = if peak < 1e6 { format!("{peak:.3}") } else { format!("{peak:.1e}") };
            format!("the {} rose from {usual:.3} to {peak}", quantity.name())
        }))
    };
    let checked: Vec<Option<String>> =
        [rise(Quantity::Loss, 2.0), rise(Quantity::GradientNorm, 10.0)].into_iter().flatten().collect();
    let rises: Vec<&str> = checked.iter().flatten().map(String::as_str).collect();
    let gap = before().last().and_then(|last| onset.step.number?.checked_sub(last.step.number?));
    let was_sampled = gap.is_some_and(|gap| gap > interval(steps).saturating_mul(2));
    match (checked.len(), rises.len()) {
        (_, 0) if was_sampled => None,
        (0, _) => Some(
            "No finite value was logged before it: check the inputs, the initial weights and the data type.".to_owned(),
        ),
        (_, 0) => {
            Some("The values logged before it show no blow-up, which points to one batch or operation.".to_owned())
        }
        _ => Some(format!("Just before, {}: training was diverging.", rises.join(" and "))),
    }
}

fn recovered<'a>(attempt: &'a Attempt<'a>, process: ProcessId, steps: &'a [TimedStep<'a>]) -> Option<Candidate<'a>> {
    let is_unscaled_nan = |timed: &&TimedStep<'_>| {
        timed.step.loss.is_some_and(|loss| !loss.is_finite()) && timed.step.loss_scale.is_none_or(|scale| scale <= 1.0)
    };
    let timed = steps.iter().filter(is_unscaled_nan).find(|timed| timed.step.text.is_some())?;
    let candidate = Candidate {
        time: timed.time,
        evidence: vec![cite_step(attempt, timed)?],
        ..Candidate::worded(&wordings::NUMERICS_RECOVERED)
    };
    Some(candidate.in_process(attempt, process))
}
