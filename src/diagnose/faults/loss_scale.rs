//! A float16 loss scale that falls to nothing. One that falls from a huge start and settles is normal.

use crate::diagnose::candidate::{Candidate, Citation};
use crate::diagnose::claim::{Note, Proposal, causes};
use crate::diagnose::series::cite_step;
use crate::job::{Attempt, ProcessId};
use crate::rules::{Tag, wordings};
use crate::{Category, Role};

/// At or below this, scaling protects nothing.
const COLLAPSED: f64 = 1.0;
/// A scale that never was this high did not fall.
const WORKING: f64 = 16.0;

struct Fall<'a> {
    from: f64,
    to: f64,
    /// Whether training made no headway afterwards.
    is_final: bool,
    process: ProcessId,
    evidence: Citation<'a>,
}

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let has_collapsed = |fall: &Fall<'_>| fall.from >= WORKING && fall.to <= COLLAPSED;
    let Some(fall) = in_overflow_lines(attempt).chain(in_steps(attempt)).find(has_collapsed) else { return proposal };
    let sentence = format!("The loss scale fell from {} to {}.", fall.from, short(fall.to));
    for (id, _) in causes(candidates).filter(|(_, candidate)| candidate.category == Category::Numerics) {
        proposal.note(
            id,
            Note { details: vec![sentence.clone()], evidence: vec![fall.evidence.clone()], ..Note::default() },
        );
    }
    if !proposal.claims.is_empty() {
        return proposal;
    }
    Proposal::of([Candidate {
        role: if fall.is_final { Role::Cause } else { Role::Warning },
        process: Some(fall.process),
        details: vec![sentence],
        evidence: vec![fall.evidence],
        ..Candidate::worded(&wordings::NUMERICS_SCALE_COLLAPSED)
    }])
}

fn short(scale: f64) -> String {
    if scale < 0.01 { format!("{scale:.1e}") } else { scale.to_string() }
}

fn in_overflow_lines<'a>(attempt: &'a Attempt<'a>) -> impl Iterator<Item = Fall<'a>> {
    const FEW_STEPS: usize = 3;
    attempt.tagged(Tag::Overflow).filter_map(|overflow| {
        let (observation, fact) = (overflow.observation, overflow.observation.fact);
        let last = fact.repeats.as_ref()?.last_match.as_ref()?;
        let steps = attempt.processes.iter().flat_map(|process| &process.steps);
        let mut later =
            steps.filter(|timed| timed.file == observation.file && timed.step.line > fact.last_line().number);
        let to = last.number("scale").filter(|&to| to <= COLLAPSED)?;
        Some(Fall {
            from: overflow.found.number("scale").filter(|&from| from >= WORKING)?,
            to,
            is_final: later.nth(FEW_STEPS).is_none(),
            process: observation.process,
            evidence: Citation::Line(observation.file, fact.last_line()),
        })
    })
}

fn in_steps<'a>(attempt: &'a Attempt<'a>) -> impl Iterator<Item = Fall<'a>> {
    attempt.processes.iter().enumerate().filter_map(|(index, process)| {
        let last = process.steps.iter().rfind(|timed| timed.step.loss_scale.is_some())?;
        let scales = process.steps.iter().filter_map(|timed| timed.step.loss_scale);
        Some(Fall {
            from: scales.reduce(f32::max).filter(|&from| f64::from(from) >= WORKING)?.into(),
            to: last.step.loss_scale?.into(),
            // Megatron prints no loss for a step that it skipped.
            is_final: last.step.loss.is_none() || !last.step.is_finite(),
            process: ProcessId(index),
            evidence: cite_step(attempt, last)?,
        })
    })
}
