//! What follows from who had the fault and who did not: all ranks, a few, one host of many, or only a restart.

use crate::job::Attempt;
use crate::ranges::name_ranks;
use crate::rules::{Tag, wordings};
use crate::{ActionKind, Category, Finding, Role};

pub fn advise(cause: &mut Finding, others: &[Finding], attempt: &Attempt<'_>) {
    let all = attempt.coverage.rank_count as usize;
    let has_rival = others.iter().any(|other| other.role == Role::Cause);
    // A rank that was merely stopped might have had it a moment later. One that went on to wait did not.
    let waited = |finding: &&Finding| {
        attempt
            .rules
            .find(&finding.rule)
            .map(|id| &attempt.rules[id])
            .is_some_and(|rule| rule.has_tag(Tag::Timeout) || rule.has_tag(Tag::PeerClosed))
    };
    let was_spared = |rank: &u32| {
        cause.ranks.binary_search(rank).is_err()
            && others.iter().filter(waited).any(|own| own.ranks.binary_search(rank).is_ok())
    };
    let spared: Vec<u32> = attempt.ranks().map(|(rank, _)| rank).filter(was_spared).collect();
    if let Some(sentence) = of_one_host(cause, &spared, attempt).filter(|_| !has_rival) {
        cause.advice = format!("{sentence} {}", cause.advice);
    } else if cause.rule == wordings::PYTHON_EXCEPTION.id && all > 1 && cause.ranks.len() == all {
        cause.advice += " Every rank raised it, so it lies in the code, settings or input that they share.";
    } else if cause.rule == wordings::PYTHON_EXCEPTION.id && !cause.ranks.is_empty() && !spared.is_empty() && !has_rival
    {
        let who = name_ranks(&cause.ranks);
        cause.advice +=
            &format!(" Other ranks got past it, so look at what differs for {who}: the data, or a branch on the rank.");
    }
}

/// Several ranks had it, all on one host: and either those of another host got past it, or it has all of that host's
/// ranks and none of several other hosts'.
fn of_one_host(cause: &Finding, spared: &[u32], attempt: &Attempt<'_>) -> Option<String> {
    use Category::{CollectiveMismatch, GpuOom, Hang, Hardware, HostOom};
    let [host] = &cause.hosts[..] else { return None };
    let ranks = attempt.ranks().map(|(rank, _)| rank).filter(|&rank| attempt.coverage.covers(rank));
    let (there, elsewhere): (Vec<u32>, Vec<u32>) = ranks.partition(|&rank| attempt.host_of_rank(rank) == Some(host));
    let stands_out = attempt.hosts_of_ranks(spared).iter().any(|other| other != host)
        || (there == cause.ranks && attempt.hosts_of_ranks(&elsewhere).len() > 2);
    let is_all_there = cause.ranks.len() > 1 && cause.ranks.iter().all(|rank| there.binary_search(rank).is_ok());
    (stands_out && is_all_there && !matches!(cause.category, Hardware | GpuOom | HostOom | Hang | CollectiveMismatch))
        .then(|| format!("Only ranks on {host} had it: compare that host's mounts, software and devices with the others', or rerun without it."))
}

/// A job that connected and trained, and then could not connect when it was restarted, has the right settings.
pub fn after_restart(cause: &mut Finding, attempt: &Attempt<'_>, earlier: &[Attempt<'_>]) -> Option<ActionKind> {
    let has_trained = |attempt: &Attempt<'_>| {
        attempt.processes.iter().any(|process| process.steps.iter().any(|step| step.is_training()))
    };
    let before = earlier.last().filter(|before| has_trained(before) && !has_trained(attempt))?;
    let pause = before.span.zip(attempt.span).map(|(before, now)| now.earliest.saturating_sub(before.latest));
    let was_at_once = pause.is_some_and(|pause| pause < 120 * crate::job::TimeInterval::SECOND);
    if !was_at_once || !matches!(cause.category, Category::Network | Category::Rendezvous) {
        return None;
    }
    cause.meaning = "The attempt just before connected and trained, so the network's settings are right.".to_owned();
    cause.advice =
        "The restart may have met what that attempt left behind: addresses in the store, a port in use, or a \
                    process. Start the job afresh, and mend what ended the attempt before."
            .to_owned();
    Some(ActionKind::Retry)
}
