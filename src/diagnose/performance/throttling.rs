//! Joins a slow rank or a slowdown to the throttling that `nvidia-smi` shows.

use std::collections::BTreeSet;

use crate::diagnose::candidate::Candidate;
use crate::diagnose::gpus::{self, Throttle};
use crate::job::Attempt;
use crate::rules::wordings;

/// Only a GPU of the slow ranks counts or, if the whole job is slow, any.
pub fn join<'a>(attempt: &'a Attempt<'a>, mut warning: Candidate<'a>) -> Candidate<'a> {
    let bears_on_it = |throttle: &Throttle<'_>| match (throttle.rank, throttle.host) {
        _ if warning.rule == wordings::PERFORMANCE_SLOWDOWN.id => true,
        (Some(rank), _) => warning.ranks.binary_search(&rank).is_ok(),
        (None, Some(host)) => warning.hosts.binary_search_by(|own| own.as_str().cmp(host)).is_ok(),
        (None, None) => false,
    };
    let throttled: Vec<Throttle<'a>> = gpus::throttles(attempt).into_iter().filter(bears_on_it).collect();
    let Some(first) = throttled.first() else { return warning };
    let gpu = format!("GPU {}{}", first.gpu, first.host.map(|host| format!(" on {host}")).unwrap_or_default());
    warning.title = format!("{}; {gpu} is throttled", warning.title).into();
    warning.details.push(format!("nvidia-smi shows {gpu} slowed by {}; one slow GPU sets the pace.", first.reason));
    warning.evidence.push(first.evidence.clone());
    warning.advice = wordings::PERFORMANCE_SLOWDOWN_THROTTLED.advice.into();
    let hosts: BTreeSet<&str> = throttled.iter().filter_map(|throttle| throttle.host).collect();
    warning.look_at.hosts = hosts.into_iter().map(str::to_owned).collect();
    warning
}
