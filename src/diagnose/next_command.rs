//! Tells a new attempt from the next command of a batch script, which fails only because the one before it did.

use super::candidate::Candidate;
use crate::job::{Attempt, TimeInterval};
use crate::rules::Tag;
use crate::{Finding, Report, Role, Verdict};

type Diagnosis<'a> = (Report, Vec<Candidate<'a>>);

/// The last attempt that is more than the next command after the one before it.
pub fn deciding_attempt(attempts: &[Attempt<'_>], diagnoses: &[Diagnosis<'_>]) -> Option<usize> {
    (0..attempts.len())
        .rfind(|&index| index == 0 || !is_next_command(&attempts[index - 1..=index], &diagnoses[index - 1..=index]))
}

/// It began at once, did no work, and either missed a file that another program should have left or shows only victims.
fn is_next_command(attempts: &[Attempt<'_>], diagnoses: &[Diagnosis<'_>]) -> bool {
    /// A person who looks at an error and starts something else takes longer.
    const AT_ONCE: i64 = 120 * TimeInterval::SECOND;
    let ([before, attempt], [(earlier, earlier_causes), (report, causes)]) = (attempts, diagnoses) else {
        return false;
    };
    let pause = before.span.zip(attempt.span).map(|(before, own)| own.earliest.saturating_sub(before.latest));
    let has_worked = attempt.processes.iter().flat_map(|process| &process.steps).any(|timed| timed.is_training());
    if earlier.verdict != Verdict::Failed || has_worked || pause.is_some_and(|pause| pause > AT_ONCE) {
        return false;
    }
    let programs = causes.first().and_then(program).zip(earlier_causes.first().and_then(program));
    match report.verdict {
        Verdict::Failed if is_launcher_error(&causes[0]) => true,
        Verdict::Failed => causes[0].has_tag(Tag::MissingInput) && programs.is_some_and(|(own, other)| own != other),
        Verdict::Inconclusive => {
            !causes.iter().any(|own| own.has_tag(Tag::Timeout)) && causes.iter().any(Candidate::is_of_victim)
        }
        Verdict::Healthy => false,
    }
}

/// torchrun's agents trip over their own state when the job collapses around them.
fn is_launcher_error(cause: &Candidate<'_>) -> bool {
    let is_in_torchrun = |file: &str| file.contains("distributed/launcher/") || file.contains("distributed/elastic/");
    cause.found.is_none() && cause.traceback.last().is_some_and(|frame| is_in_torchrun(&frame.file))
}

fn program<'c>(cause: &'c Candidate<'_>) -> Option<&'c str> {
    cause.traceback.iter().find(|frame| frame.is_user_code()).map(|frame| frame.file.as_str())
}

/// What ended the later commands becomes a symptom of the deciding attempt's cause.
pub fn add(report: &mut Report, later_commands: impl Iterator<Item = Report>) {
    for top in later_commands.filter_map(|command| command.findings.into_iter().next()) {
        let placement = "A later command failed without the results of the first".to_owned();
        let symptoms_end = report.findings.partition_point(|finding| finding.role != Role::Warning);
        report.findings.insert(symptoms_end, Finding { role: Role::Symptom, placement, ..top });
    }
}
