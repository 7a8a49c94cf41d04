//! Decides what happened. One small analyzer per question proposes; one resolver decides.
//! Does no I/O and reads no clock.

mod accounting;
mod analyzers;
mod attribution;
mod candidate;
mod claim;
mod counsel;
mod environment;
mod errors;
mod exits;
mod faults;
mod fingerprint;
mod gpus;
mod leads;
mod live;
mod masks;
mod next_command;
mod notices;
pub mod performance;
mod ras;
mod reasons;
mod resolve;
mod rule_ids;
mod series;
mod silence;
mod states;
mod summary;
pub mod timeline;
mod unread;
mod vanished;
mod waits;

use candidate::Candidate;
use rayon::prelude::*;

use crate::job::{Attempt, Job};
use crate::read::Level;
use crate::rules::Tag;
use crate::{Ending, Finding, HeadlineKind, JobSummary, Report, Role, Verdict};

pub fn diagnose(job: &Job<'_>) -> Report {
    let mut diagnoses: Vec<_> = job.attempts.par_iter().map(diagnose_attempt).collect();
    let Some(deciding) = next_command::deciding_attempt(&job.attempts, &diagnoses) else { return Report::default() };
    let (attempt, earlier) = (&job.attempts[deciding], &job.attempts[..deciding]);
    let later_commands = diagnoses.split_off(deciding + 1);
    let Some((mut report, candidates)) = diagnoses.pop() else { return Report::default() };
    counsel::add(&mut report, attempt, earlier, candidates.first());
    next_command::add(&mut report, later_commands.into_iter().map(|(report, _)| report));
    report.findings.extend((1..).zip(diagnoses).filter_map(|(number, (report, _))| what_ended(report, number)));
    let (summary, series) = rayon::join(|| summary::summarize(attempt, earlier), || series::series(attempt));
    let (headline_kind, headline) = headline(attempt, &report, &candidates, &summary);
    let report = Report {
        schema_version: crate::model::SCHEMA_VERSION,
        headline,
        headline_kind: Some(headline_kind),
        job: JobSummary { id: job.reading.job.clone(), ..summary },
        clocks: attempt.clocks.clone(),
        series,
        notices: [job.reading.notices.clone(), report.notices, notices::of(job, attempt, &candidates)].concat(),
        skipped: job.reading.skipped.clone(),
        ..report
    };
    let (timeline, ranks) =
        rayon::join(|| timeline::summary(attempt, &candidates), || states::of(attempt, &candidates, &report));
    Report { timeline, ranks, environment: environment::of(attempt, &report), ..report }
}

/// Also gives the candidates, in their final roles and order.
fn diagnose_attempt<'a>(attempt: &'a Attempt<'a>) -> (Report, Vec<Candidate<'a>>) {
    diagnose_in_rounds(attempt, &analyzers::ROUNDS)
}

fn diagnose_in_rounds<'a>(attempt: &'a Attempt<'a>, rounds: &[&analyzers::Round]) -> (Report, Vec<Candidate<'a>>) {
    let (report, mut candidates) = analyzers::run(attempt, rounds);
    let ruling = resolve::decide(attempt, &mut candidates);
    (
        Report {
            verdict: ruling.verdict,
            action: ruling.action,
            findings: ruling.findings,
            notices: ruling.notices,
            ..report
        },
        candidates,
    )
}

fn headline(
    attempt: &Attempt<'_>,
    report: &Report,
    candidates: &[Candidate<'_>],
    job: &JobSummary,
) -> (HeadlineKind, String) {
    let top_has = |tag| candidates.first().is_some_and(|top| top.has_tag(tag));
    match report.findings.first() {
        Some(top) if report.verdict != Verdict::Healthy => (HeadlineKind::Failure, top.title.clone()),
        Some(top) if top_has(Tag::Slow) => {
            (HeadlineKind::Slowness, format!("The job is slow: {}", as_clause(&top.title)))
        }
        Some(top) if top_has(Tag::Measured) => {
            (HeadlineKind::Warning, format!("No failure was found, but {}", as_clause(&top.title)))
        }
        _ => (HeadlineKind::Ending, how_far_it_got(attempt, job)),
    }
}

fn how_far_it_got(attempt: &Attempt<'_>, job: &JobSummary) -> String {
    let step = match (job.last_step, job.planned_steps) {
        (Some(step), Some(planned)) => format!(" at step {step} of {planned}"),
        (Some(step), None) => format!(" at step {step}"),
        (None, _) => String::new(),
    };
    let has_errors =
        attempt.outcome.troubles.iter().any(|trouble| !trouble.is_severe_line() || trouble.level >= Level::Error);
    match job.ending {
        Ending::Finished => "The job finished, and no failure was found".to_owned(),
        Ending::Running => format!("The job is running{step}, and no failure was found"),
        _ if job.ending_evidence.is_none() => "No failure was found".to_owned(),
        _ => format!("The log stops{step}, with no {}error", if has_errors { "fatal " } else { "" }),
    }
}

/// Lowers a title's first letter, unless it starts with an acronym.
fn as_clause(title: &str) -> String {
    let mut clause = title.to_owned();
    if let Some(first) = clause.get_mut(..1).filter(|_| !title.as_bytes().get(1).is_some_and(u8::is_ascii_uppercase)) {
        first.make_ascii_lowercase();
    }
    clause
}

/// An earlier attempt's fault stays in the report, as a warning.
fn what_ended(report: Report, number: u32) -> Option<Finding> {
    let top = report.findings.into_iter().next().filter(|_| report.verdict != Verdict::Healthy)?;
    let placement = "It ended an earlier attempt, and the job was restarted".to_owned();
    Some(Finding { role: Role::Warning, earlier_attempt: Some(number), placement, ..top })
}

#[cfg(test)]
mod tests;
