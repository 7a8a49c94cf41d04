//! What a reader should know about the input before trusting the report.

use super::candidate::Candidate;
use crate::Notice;
use crate::job::{Attempt, Job};
use crate::read::Content;
use crate::rules::Blame;

/// `candidates` are the deciding attempt's, in their final order.
pub fn of(job: &Job<'_>, attempt: &Attempt<'_>, candidates: &[Candidate<'_>]) -> Vec<Notice> {
    let forgotten = (job.forgotten > 0).then(|| {
        format!(
            "The job started {} times; only the last {} were read.",
            job.forgotten + job.attempts.len(),
            job.attempts.len()
        )
    });
    let texts = [emptiness(job), anonymity(attempt, candidates), forgotten, sampling(attempt)];
    texts.into_iter().flatten().map(|text| Notice { file: None, text }).collect()
}

/// No failure in no text is not good news.
fn emptiness(job: &Job<'_>) -> Option<String> {
    let is_empty = job.reading.files.iter().all(|file| file.bytes == 0 && matches!(file.content, Content::Log(_)));
    is_empty.then(|| "Every log is empty: the job did not start, or its output went elsewhere.".to_owned())
}

/// Only some of a job's ranks logged its cause, and nothing says which.
fn anonymity(attempt: &Attempt<'_>, candidates: &[Candidate<'_>]) -> Option<String> {
    let top = candidates.first().filter(|top| top.is_cause() && top.observation.is_some())?;
    let alike = || {
        candidates.iter().filter(|candidate| {
            candidate.is_cause() && (candidate.rule, &candidate.variant) == (top.rule, &top.variant)
        })
    };
    let ranks = attempt.coverage.rank_count;
    let is_anonymous = top.found.is_none_or(|found| attempt.rules[found.rule].blames == Blame::Process)
        && alike().all(|own| own.ranks.is_empty())
        && alike().map(|own| own.count.max(1)).sum::<u64>() < ranks.into();
    is_anonymous.then(|| {
        "The job has several ranks, and these lines do not say whose they are. Label them (srun -l, torchrun --tee 3, \
         mpirun --tag-output), or declare their prefix with --patterns."
            .to_owned()
    })
}

fn sampling(attempt: &Attempt<'_>) -> Option<String> {
    let is_unsure = attempt.ranks().any(|(_, process)| process.has_unseen_steps());
    is_unsure
        .then(|| "Part of a large log was only sampled, so some ranks may have got further than is shown.".to_owned())
}
