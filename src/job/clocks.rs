//! Estimates how far each host's clock is off, from moments that all ranks share.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::calendar::Calendar;
use super::matches::Filed;
use super::writers::{Writer, Writers};
use super::{Attempt, ProcessId, TimeInterval, zones};
use crate::ClockCorrection;
use crate::read::Stamp;
use crate::rules::{RuleId, Tag};

const SECOND: i64 = TimeInterval::SECOND;
const QUARTER_HOUR: i64 = 900 * SECOND;

pub struct Clocks {
    /// Per writer.
    of_writers: Vec<WriterClock>,
    /// Per clock: how far ahead it runs, for stamps without and with a zone.
    ahead: Vec<[i64; 2]>,
    /// Whether zones are applied. Beside stamps that have none, the local reading compares better.
    uses_zones: bool,
    pub corrections: Vec<ClockCorrection>,
    pub span: Option<TimeInterval>,
}

#[derive(Clone, Copy)]
struct WriterClock {
    clock: usize,
    calendar: Calendar,
}

/// Something that happens on all ranks at once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Moment {
    Step(u64),
    /// Ranks reach these only roughly together.
    Event(RuleId, Option<u64>),
}

type Moments = FxHashMap<Moment, i64>;

impl Clocks {
    pub fn align(attempt: &Attempt<'_>, writers: &Writers<'_>, owners: &[ProcessId]) -> Self {
        let of_job = writers.all.par_iter().enumerate().filter(|(_, writer)| !writer.is_kernel);
        let stamps: Vec<(usize, Stamp)> =
            of_job.flat_map_iter(|(index, writer)| stamps_of(writer).map(move |stamp| (index, stamp))).collect();
        let dated = stamps.iter().filter(|(_, stamp)| stamp.has_year).map(|(_, stamp)| stamp.micros).max();
        let mut names: FxHashMap<&str, usize> = FxHashMap::default();
        let mut last_stamps = vec![None; attempt.files.len()];
        for writer in &writers.all {
            let last = &mut last_stamps[writer.file.0];
            *last = writer
                .stream
                .and_then(|stream| stream.span)
                .map(|(_, end)| end)
                .into_iter()
                .chain(*last)
                .max_by_key(|stamp| (!stamp.has_date(), stamp.micros));
        }
        let of_writers = writers.all.iter().zip(owners).map(|(writer, &owner)| {
            let file = &attempt.files[writer.file.0];
            let next = names.len();
            let clock = *names.entry(attempt.process(owner).host.as_deref().unwrap_or(&file.name)).or_insert(next);
            WriterClock { clock, calendar: Calendar::new(dated, file.modified, last_stamps[writer.file.0]) }
        });
        let of_writers = of_writers.collect();
        let names: BTreeMap<&str, usize> = names.into_iter().collect();
        let uses_zones = stamps.iter().all(|(_, stamp)| stamp.zone.is_some());
        let mut clocks =
            Self { of_writers, ahead: vec![[0; 2]; names.len()], uses_zones, corrections: Vec::new(), span: None };
        if names.len() > 1 {
            let moments = clocks.moments(writers);
            clocks.estimate(&moments, &names);
            clocks.adopt_collected(attempt, &moments, &names);
        }
        if stamps.iter().any(|(_, stamp)| stamp.zone.is_some()) {
            clocks.align_utc_with_local(&stamps);
        }
        let span = stamps.par_iter().map(|&(index, stamp)| clocks.interval(index, stamp)).reduce_with(|a, b| {
            TimeInterval { earliest: a.earliest.min(b.earliest), latest: a.latest.max(b.latest), estimated: false }
        });
        Self { span, ..clocks }
    }

    pub fn interval(&self, writer: usize, stamp: Stamp) -> TimeInterval {
        let WriterClock { clock, calendar } = self.of_writers[writer];
        let zone = stamp.zone.filter(|_| self.uses_zones).map_or(0, |minutes| i64::from(minutes) * 60 * SECOND);
        let earliest =
            calendar.micros(stamp).saturating_sub(zone + self.ahead[clock][usize::from(stamp.zone.is_some())]);
        TimeInterval { earliest, latest: earliest.saturating_add(stamp.resolution.into()), estimated: false }
    }

    /// The time of an untimed line. A later line with an earlier time was only flushed late, and bounds nothing.
    pub fn between(&self, writer: usize, (before, after): (Option<Stamp>, Option<Stamp>)) -> Option<TimeInterval> {
        let earliest = before.map(|stamp| self.interval(writer, stamp).earliest);
        let latest = after.map(|stamp| self.interval(writer, stamp).latest).filter(|&latest| Some(latest) >= earliest);
        earliest.or(latest)?;
        Some(TimeInterval {
            earliest: earliest.unwrap_or(i64::MIN),
            latest: latest.unwrap_or(i64::MAX),
            estimated: true,
        })
    }

    fn estimate(&mut self, moments: &[Moments], names: &BTreeMap<&str, usize>) {
        let Some(reference) = moments.iter().rev().max_by_key(|moments| moments.len()) else { return };
        let offsets: Vec<Option<(i64, usize)>> = moments.iter().map(|own| offset(own, reference)).collect();
        // The majority's clock is taken to be right.
        let mut sorted: Vec<i64> = offsets.iter().flatten().map(|&(ahead, _)| ahead).collect();
        sorted.sort_unstable();
        let middle = sorted.get(sorted.len().saturating_sub(1) / 2..=sorted.len() / 2).unwrap_or_default();
        let usual = middle.iter().copied().min_by_key(|ahead| ahead.abs()).unwrap_or(0);
        for (&name, &clock) in names {
            let Some((ahead, shared)) = offsets[clock].map(|(ahead, shared)| (ahead - usual, shared)) else { continue };
            if ahead.abs() > SECOND {
                self.ahead[clock] = [ahead; 2];
                let ahead_seconds = (ahead / 1000) as f64 / 1000.0;
                self.corrections.push(ClockCorrection {
                    clock: name.to_owned(),
                    ahead_seconds,
                    time_zone: zones::explains_clock_offset(ahead),
                    shared_moments: shared as u32,
                });
            }
        }
    }

    /// Where the logs share no step to go by, the clocks that `collect --clock` recorded have to do.
    fn adopt_collected(&mut self, attempt: &Attempt<'_>, moments: &[Moments], names: &BTreeMap<&str, usize>) {
        let recorded = attempt.files.iter().filter_map(|file| {
            let (name, &clock) = names.get_key_value(super::short_host(file.owner.host.as_ref()?))?;
            let host = file.owner.clock?;
            let zone = if self.uses_zones { 0 } else { i64::from(host.zone) * 60 * SECOND };
            Some((*name, (clock, zone, zone + i64::from(host.ahead_millis) * 1000)))
        });
        let recorded: BTreeMap<&str, (usize, i64, i64)> = recorded.collect();
        let mut sorted: Vec<(i64, i64)> = recorded.values().map(|&(_, zone, ahead)| (ahead, zone)).collect();
        sorted.sort_unstable();
        let middle = sorted.get(sorted.len().saturating_sub(1) / 2..=sorted.len() / 2).unwrap_or_default();
        let Some(&(usual, usual_zone)) = middle.iter().min_by_key(|(ahead, zone)| (ahead - zone).abs()) else { return };
        let has_steps = |moments: &&Moments| moments.keys().any(|moment| matches!(moment, Moment::Step(_)));
        if !self.corrections.is_empty() || moments.iter().filter(has_steps).count() > 1 {
            return;
        }
        for (name, (clock, zone, ahead)) in
            recorded.into_iter().filter(|(_, (.., ahead))| (ahead - usual).abs() > SECOND)
        {
            self.ahead[clock] = [ahead - usual; 2];
            self.corrections.push(ClockCorrection {
                clock: name.to_owned(),
                ahead_seconds: ((ahead - usual) / 1000) as f64 / 1000.0,
                time_zone: zone != usual_zone,
                shared_moments: 0,
            });
        }
    }

    /// Per clock, when it first saw each moment.
    fn moments(&self, writers: &Writers<'_>) -> Vec<Moments> {
        let note = |moments: &mut Moments, index: usize, moment: Moment, stamp: Stamp| {
            let time = self.interval(index, stamp).earliest;
            let first = moments.entry(moment).or_insert(time);
            *first = time.min(*first);
        };
        let mut by_clock = vec![Vec::new(); self.ahead.len()];
        self.of_writers.iter().enumerate().for_each(|(index, writer)| by_clock[writer.clock].push(index));
        let of_steps = by_clock.into_par_iter().map(|indices| {
            let mut moments = Moments::default();
            for index in indices {
                let steps = writers.all[index].stream.iter().flat_map(|stream| &stream.steps);
                for (number, stamp) in steps.filter(|step| !step.is_bar).filter_map(|step| step.number.zip(step.stamp))
                {
                    note(&mut moments, index, Moment::Step(number), stamp);
                }
            }
            moments
        });
        let mut moments: Vec<Moments> = of_steps.collect();
        let shared = writers.matches.select(|rule| rule.has_tag(Tag::InCollective) || rule.has_tag(Tag::Start));
        for Filed { holder, found, fact, .. } in shared.iter() {
            let Some(stamp) = fact.line.stamp else { continue };
            let moment = Moment::Event(found.rule, found.number("sequence"));
            note(&mut moments[self.of_writers[*holder].clock], *holder, moment, stamp);
        }
        moments
    }

    /// error.json and container runtimes write UTC where the job's own lines are local. Both end at about the same time.
    fn align_utc_with_local(&mut self, stamps: &[(usize, Stamp)]) {
        let mut ends = [None; 2];
        for &(index, stamp) in stamps {
            let end = &mut ends[usize::from(stamp.zone.is_some())];
            *end = (*end).max(Some(self.interval(index, stamp).latest));
        }
        let [Some(local), Some(zoned)] = ends else { return };
        if let Some(shift) = zones::shift_between_ends(local, zoned) {
            self.ahead.iter_mut().for_each(|ahead| ahead[1] += shift);
        }
    }
}

fn stamps_of<'r>(writer: &Writer<'r>) -> impl Iterator<Item = Stamp> + use<'r> {
    let span = writer.stream.and_then(|stream| stream.span).into_iter().flat_map(|(first, last)| [first, last]);
    span.chain(writer.facts().iter().filter_map(|fact| fact.line.stamp))
}

/// How far `own` runs ahead of `reference`, and on how many moments that rests. Small differences count as none.
fn offset(own: &Moments, reference: &Moments) -> Option<(i64, usize)> {
    let differences = |of_steps: bool| -> Vec<i64> {
        let wanted = own.iter().filter(|(moment, _)| matches!(moment, Moment::Step(_)) == of_steps);
        wanted.filter_map(|(moment, time)| Some(time.saturating_sub(*reference.get(moment)?))).collect()
    };
    let (mut differences, noise) = match differences(true) {
        steps if steps.is_empty() => (differences(false), QUARTER_HOUR),
        steps => (steps, 3 * SECOND / 2),
    };
    differences.sort_unstable();
    let median = *differences.get(differences.len() / 2)?;
    let spread = differences[differences.len() * 3 / 4].saturating_sub(differences[differences.len() / 4]);
    let is_real = median.saturating_abs() > noise && spread < median.saturating_abs() / 2;
    Some((if is_real { median } else { 0 }, differences.len()))
}
