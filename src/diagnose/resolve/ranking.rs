//! The one order of candidates, the one measure of confidence and the one table of actions. None names a rule.

use std::cmp::Reverse;

use crate::diagnose::candidate::Candidate;
use crate::job::{Attempt, TimeInterval};
use crate::read::ExceptionKind;
use crate::rules::{Blame, Strength, Tag};
use crate::{ActionKind, Category, Confidence, Finding, Role};

/// Fatal before survived, direct before vague, then by aligned time, place in the file and rank.
pub fn order(candidates: &mut [Candidate<'_>]) {
    candidates.sort_by_cached_key(|candidate| {
        let is_slowness = candidate.role == Role::Warning && candidate.has_tag(Tag::Slow);
        let prominence = match candidate.role {
            Role::Cause => 0,
            Role::Symptom => symptom_prominence(candidate),
            Role::Warning => 1 + u8::from(!is_slowness),
        };
        // The analyzers of slowness know what costs most, and emit that first.
        let place = (!is_slowness).then(|| {
            let time = candidate.time.map_or(i64::MAX, TimeInterval::instant);
            (time, candidate.position, candidate.ranks.first().copied())
        });
        (candidate.role, prominence, Reverse(candidate.strength), place)
    });
}

/// A reader wants to hear of the victims first, and of the launcher's bookkeeping last.
fn symptom_prominence(candidate: &Candidate<'_>) -> u8 {
    const TAGS: [(Tag, u8); 8] = [
        (Tag::Summary, 0),
        (Tag::Routine, 6),
        (Tag::Wrapper, 6),
        (Tag::Timeout, 1),
        (Tag::PeerClosed, 2),
        (Tag::Opinion, 3),
        (Tag::Explained, 4),
        (Tag::Exit, 6),
    ];
    TAGS.iter().find(|&&(tag, _)| candidate.has_tag(tag)).map_or(5, |&(_, prominence)| prominence)
}

/// `high` takes direct evidence, a known owner and no rival. `rivals` are the other causes that nothing explains.
pub fn confidence(
    attempt: &Attempt<'_>,
    candidate: &Candidate<'_>,
    finding: &Finding,
    rivals: &[&Candidate<'_>],
) -> Confidence {
    let is_close = |rival: &&Candidate<'_>| {
        let died_first = rival.exception_kind.is_some_and(ExceptionKind::ends_process) && rival.came_before(candidate);
        let may_be_first = rival.strength >= candidate.strength && !candidate.came_before(rival);
        rival.category != candidate.category && (died_first || may_be_first)
    };
    // Where every rank logged it, nobody is to be singled out.
    let ranks = u64::from(attempt.coverage.rank_count);
    let blames_process = candidate.observation.is_some()
        && candidate.found.is_none_or(|found| attempt.rules[found.rule].blames == Blame::Process);
    let lacks_owner = blames_process
        && finding.ranks.is_empty()
        && ranks > 1
        && finding.count < ranks
        && candidate.category != Category::Hardware;
    let is_doubted = candidate.role == Role::Cause
        && (candidate.ranks_inferred
            || lacks_owner
            || [Tag::Unclassified, Tag::Doubted].into_iter().any(|tag| candidate.has_tag(tag))
            || rivals.iter().any(is_close));
    match candidate.strength {
        Strength::Direct if !is_doubted => Confidence::High,
        Strength::Direct | Strength::Indirect => Confidence::Medium,
        Strength::Vague => Confidence::Low,
    }
}

/// `hosts` are those that the cause blames, of `all_hosts` in the job.
pub fn action(cause: &Candidate<'_>, confidence: Confidence, hosts: usize, all_hosts: usize) -> ActionKind {
    use Category::*;
    let usual = match cause.category {
        Hardware => ActionKind::Exclude,
        Scheduler => ActionKind::Retry,
        GpuOom | HostOom | CudaError | Rendezvous | CollectiveMismatch | Environment | Storage | Data | Numerics
        | Exception => ActionKind::Fix,
        Network | Hang | Straggler | Crash | Killed | Performance | Unknown => ActionKind::Investigate,
    };
    let is_of_application = matches!(
        cause.category,
        Exception | CudaError | CollectiveMismatch | Data | Numerics | Crash | HostOom | Unknown
    );
    // A fault on most hosts at once is not theirs.
    let is_widespread = hosts > 2 && hosts * 2 > all_hosts;
    match cause.action.unwrap_or(usual) {
        _ if confidence == Confidence::Low => ActionKind::Investigate,
        ActionKind::Exclude if is_of_application || hosts == 0 || is_widespread => ActionKind::Investigate,
        action => action,
    }
}
