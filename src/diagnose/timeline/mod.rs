//! Puts what the ranks did in order of time, and folds what they did together.

mod moments;
mod order;
mod raw;
mod view;

use std::collections::BTreeSet;

use chrono::DateTime;

use moments::Moment;
pub(super) use moments::training_steps;
pub use raw::Excerpt;
pub use view::{View, When};

use super::candidate::Candidate;
use super::diagnose_attempt;
use crate::job::{Attempt, Job, TimeInterval};
use crate::ranges::{fold_hosts, fold_ranks};
use crate::read::Line;
use crate::{Event, EventKind, Timeline};

/// An event, with the aligned time that it is sorted by.
type Placed = (Option<i64>, Event);

/// The few events that tell the story of an attempt, for the report.
pub fn summary(attempt: &Attempt<'_>, candidates: &[Candidate<'_>]) -> Timeline {
    const MOST_EVENTS: usize = 48;
    let groups = moments::of(attempt, candidates);
    let origin = origin(&groups);
    finish(fold(attempt, groups, MOST_EVENTS), origin, MOST_EVENTS)
}

/// All attempts, as far as `view` shows them. `fetch` gets the raw lines that the view asks for.
pub fn whole(job: &Job<'_>, view: &View, fetch: impl FnOnce(&[Excerpt<'_>]) -> Vec<Vec<Line>>) -> Timeline {
    const MOST_EVENTS: usize = 2000;
    let diagnoses: Vec<_> = job.attempts.iter().map(diagnose_attempt).collect();
    let Some(deciding) = super::next_command::deciding_attempt(&job.attempts, &diagnoses) else {
        return Timeline::default();
    };
    let last = &job.attempts[deciding];
    let groups = moments::of(last, &diagnoses[deciding].1);
    let origin = origin(&groups);
    let most_events = if view.per_rank { usize::MAX } else { MOST_EVENTS };
    let shown = |attempt: &Attempt<'_>, groups: Vec<Vec<Moment<'_>>>| {
        let groups = groups.into_iter().map(|group| group.into_iter().filter(|moment| view.shows(moment, origin)));
        if view.per_rank {
            groups.flatten().map(|moment| event(attempt, &[moment])).collect()
        } else {
            fold(attempt, groups.map(Iterator::collect).collect(), usize::MAX)
        }
    };

    let excerpts = raw::choose(last, &groups, view);
    let lines = excerpts.iter().zip(fetch(&excerpts)).flat_map(|(excerpt, lines)| excerpt.events(lines));
    let mut events: Vec<Placed> = shown(last, groups);
    let mut lines: Vec<Placed> = lines.filter(|(time, _)| view.shows_time(*time, origin)).collect();
    for ((number, attempt), (_, candidates)) in (1..).zip(&job.attempts).zip(&diagnoses) {
        if number as usize == deciding + 1 {
            continue;
        }
        let earlier_attempt = Some(number).filter(|&number| number as usize <= deciding);
        events.extend(shown(attempt, moments::of(attempt, candidates)).into_iter().map(|(time, event)| {
            let kind = match event.kind {
                EventKind::FirstFault | EventKind::Cause if earlier_attempt.is_none() => EventKind::Symptom,
                EventKind::FirstFault => EventKind::Cause,
                kind => kind,
            };
            (time, Event { kind, earlier_attempt, ..event })
        }));
    }
    let most_events = most_events.saturating_add(lines.len());
    lines.append(&mut events);
    finish(lines, origin, most_events)
}

/// The time of the first fault or, without one, of the first event.
fn origin(groups: &[Vec<Moment<'_>>]) -> Option<i64> {
    let fault = groups.iter().flatten().find(|moment| moment.kind == EventKind::FirstFault);
    fault.and_then(Moment::instant).or_else(|| groups.iter().flatten().filter_map(Moment::instant).min())
}

/// Each group becomes one event, or a few if its moments lie far apart.
fn fold(attempt: &Attempt<'_>, groups: Vec<Vec<Moment<'_>>>, most_worded: usize) -> Vec<Placed> {
    const APART: i64 = 30 * TimeInterval::SECOND;
    const MOST_SPLITS: usize = 4;
    let mut events = Vec::new();
    for mut group in groups {
        group.sort_by_key(|moment| moment.instant().unwrap_or(i64::MAX));
        let gap = |a: &Moment<'_>, b: &Moment<'_>| a.instant().zip(b.instant()).map_or(0, |(a, b)| b.saturating_sub(a));
        let mut gaps: Vec<i64> =
            group.windows(2).map(|pair| gap(&pair[0], &pair[1])).filter(|&gap| gap > APART).collect();
        gaps.sort_unstable_by(|a, b| b.cmp(a));
        let widest_kept = gaps.get(MOST_SPLITS).copied().unwrap_or(APART);
        for together in group.chunk_by(|a, b| gap(a, b) <= widest_kept) {
            // Beyond the limit an event is only counted, so its words are not worth making.
            let unworded = || (None, Event { kind: EventKind::Warning, ..Event::default() });
            events.push(if events.len() < most_worded { event(attempt, together) } else { unworded() });
        }
    }
    events
}

/// `together` is in order of time, and not empty.
fn event(attempt: &Attempt<'_>, together: &[Moment<'_>]) -> Placed {
    let fault = together.iter().find(|moment| moment.kind == EventKind::FirstFault);
    let first = fault.unwrap_or(&together[0]);
    let mut ranks: Vec<u32> = together.iter().flat_map(|moment| moment.ranks).copied().collect();
    ranks.sort_unstable();
    ranks.dedup();
    let hosts: BTreeSet<&String> = together.iter().flat_map(|moment| moment.hosts).collect();
    let hosts: Vec<String> = hosts.into_iter().cloned().collect();
    let (start, end) = (first.instant(), together.iter().filter_map(Moment::instant).max());
    let event = Event {
        kind: first.kind,
        title: first.title(attempt, together, &ranks, &hosts),
        ranks: fold_ranks(&ranks),
        hosts: fold_hosts(&hosts),
        spread_seconds: start.zip(end).map_or(0.0, |(start, end)| seconds_between(start, end)),
        time_estimated: first.time.is_some_and(|time| time.estimated),
        evidence: first.evidence(attempt),
        ..Event::default()
    };
    (start, event)
}

/// `events` come with the most telling first, which is also their order when their times are equal.
fn finish(mut events: Vec<Placed>, origin: Option<i64>, most: usize) -> Timeline {
    let omitted = events.len().saturating_sub(most) as u32;
    events.truncate(most);
    let precedence = |kind| (kind != EventKind::Line, kind);
    events.sort_by_key(|(time, event)| {
        (event.earlier_attempt.unwrap_or(u32::MAX), time.unwrap_or(i64::MAX), precedence(event.kind))
    });
    events.chunk_by_mut(|a, b| a.1.earlier_attempt == b.1.earlier_attempt).for_each(order::by_lines);
    let events = events.into_iter().map(|(time, event)| Event {
        time: time
            .and_then(DateTime::from_timestamp_micros)
            .map(|time| time.format("%Y-%m-%d %H:%M:%S%.3f").to_string()),
        seconds: origin.zip(time).map(|(origin, time)| seconds_between(origin, time)),
        ..event
    });
    Timeline { events: events.collect(), omitted }
}

/// To the millisecond.
fn seconds_between(from: i64, to: i64) -> f64 {
    (to.saturating_sub(from) / 1000) as f64 / 1e3
}
