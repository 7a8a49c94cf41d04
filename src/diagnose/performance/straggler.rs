//! Finds the ranks that the others wait for.

use std::collections::BTreeMap;

use super::arrivals::Arrivals;
use super::measure::{doing, mean, mean_step, median, percent, share, time};
use super::worker::Worker;
use super::{remedy, throttling};
use crate::diagnose::candidate::Candidate;
use crate::job::Attempt;
use crate::ranges::name_ranks;
use crate::read::trace::Activity;
use crate::rules::wordings::{self, Wording};
use crate::rules::{Strength, Tag};
use crate::{Breakdown, Table};

/// The least share of the step that counts as a delay.
const MIN_DELAY_GPU: f64 = 0.08;
/// Equal processes that share CPU cores can differ by a fifth for many steps in a row.
const MIN_DELAY_CPU: f64 = 0.3;
/// Without repeated steps, this many collectives must show the same thing.
const MIN_COLLECTIVES: u32 = 4;

/// How much less a worker waits than the median one: time that it takes for itself.
struct Delay {
    worker: usize,
    /// One per step that it shares with the others.
    ms: Vec<f64>,
    step_ms: f64,
    threshold: f64,
}

impl Delay {
    fn mean_ms(&self) -> f64 {
        mean(self.ms.iter().copied())
    }

    fn cost(&self) -> f64 {
        share(self.mean_ms(), self.step_ms).min(1.0)
    }

    fn late_steps(&self) -> usize {
        self.ms.iter().filter(|&&ms| ms >= self.step_ms * self.threshold / 2.0).count()
    }

    /// Whether the collectives themselves show it arriving late, rather than only hiding them better.
    fn is_confirmed(&self, arrivals: &Arrivals) -> bool {
        arrivals.shared > 0 && arrivals.peers_ms - arrivals.own_ms >= self.ms.iter().sum::<f64>() / 2.0
    }
}

/// Marks the stragglers, and describes them.
pub fn find<'a>(attempt: &'a Attempt<'a>, workers: &mut [Worker<'a>], arrivals: &[Arrivals]) -> Option<Candidate<'a>> {
    let delays = delays(workers);
    let regular = |delay: &&Delay| delay.cost() >= delay.threshold && delay.late_steps() * 4 >= delay.ms.len() * 3;
    let mut late: Vec<&Delay> = delays.iter().filter(regular).collect();
    if late.is_empty() {
        late.extend(occasional(&delays));
    }
    late.retain(|delay| {
        let own = &arrivals[delay.worker];
        let repeated = delay.ms.len() > 1 || (own.shared >= MIN_COLLECTIVES && own.last * 4 >= own.shared * 3);
        repeated && (delay.is_confirmed(own) || own.point_to_point || own.shared == 0)
    });
    let worst = *late.iter().max_by(|a, b| a.mean_ms().total_cmp(&b.mean_ms()))?;
    // A rank that is far less late than the worst waits for it like everyone else.
    late.retain(|delay| delay.mean_ms() >= worst.mean_ms() / 2.0);
    for delay in &late {
        workers[delay.worker].straggler = true;
    }
    Some(describe(attempt, workers, worst, &arrivals[worst.worker]))
}

fn delays(workers: &[Worker<'_>]) -> Vec<Delay> {
    let communicates = |worker: &Worker<'_>| worker.steps.values().any(|step| !step.collectives.is_empty());
    let comparable = workers.iter().enumerate().filter(|(_, worker)| communicates(worker) && !worker.trace.partial);
    let mut by_step: BTreeMap<u64, Vec<&Breakdown>> = BTreeMap::new();
    for (key, step) in comparable.clone().flat_map(|(_, worker)| worker.steady()) {
        by_step.entry(key).or_default().push(&step.time);
    }
    let typical = by_step.into_iter().filter(|(_, steps)| steps.len() > 1).map(|(key, steps)| {
        (key, (median(steps.iter().map(|step| step.communication_ms)), median(steps.iter().map(|step| step.total_ms))))
    });
    let typical: BTreeMap<u64, (f64, f64)> = typical.collect();
    let delays = comparable.map(|(index, worker)| {
        let shared = worker.steady().filter_map(|(key, step)| Some((typical.get(&key)?, step)));
        Delay {
            worker: index,
            ms: shared.clone().map(|((waited, _), step)| waited - step.time.communication_ms).collect(),
            step_ms: mean(shared.map(|((_, total), _)| *total)),
            threshold: if worker.own.gpu.is_some() { MIN_DELAY_GPU } else { MIN_DELAY_CPU },
        }
    });
    // Ranks that wait for each other have equally long steps; others belong to another run.
    let in_step = |delay: &Delay| (0.67..1.5).contains(&share(workers[delay.worker].step.total_ms, delay.step_ms));
    delays.filter(in_step).collect()
}

/// One rank that stalls in some steps only, while no other comes near.
fn occasional(delays: &[Delay]) -> Option<&Delay> {
    let stalled = |delay: &Delay| mean(delay.ms.iter().map(|ms| ms.max(0.0)));
    let worst = delays.iter().max_by(|a, b| a.cost().total_cmp(&b.cost()))?;
    let alone = delays.iter().all(|other| other.worker == worst.worker || stalled(other) * 4.0 <= stalled(worst));
    let long_stalls = worst.ms.iter().filter(|&&ms| ms >= worst.step_ms / 2.0).count();
    (alone && long_stalls >= 2 && worst.cost() >= worst.threshold).then_some(worst)
}

fn describe<'a>(attempt: &'a Attempt<'a>, workers: &[Worker<'a>], delay: &Delay, arrivals: &Arrivals) -> Candidate<'a> {
    let slow: Vec<&Worker<'a>> = workers.iter().filter(|worker| worker.straggler).collect();
    let peers: Vec<&Worker<'a>> = workers.iter().filter(|worker| !worker.straggler).collect();
    let worst = &workers[delay.worker];
    let ranks: Vec<u32> = slow.iter().filter_map(|worker| worker.rank).collect();
    let who = match slow.len() {
        count if count == ranks.len() => name_ranks(&ranks),
        1 => worst.label.clone(),
        count => format!("{count} processes"),
    };
    let title = format!("The others wait for {who} for {} of each step", percent(delay.cost()));
    let remedy = remedy_for(worst, &peers);
    let mut candidate = blame(attempt, remedy, &title, worst, &peers);

    let mut first = format!(
        "In {} of {} steps {} is late, by {} of a {} step on average",
        delay.late_steps(),
        delay.ms.len(),
        worst.label,
        time(delay.mean_ms()),
        time(delay.step_ms)
    );
    if delay.is_confirmed(arrivals) {
        first += &format!(
            "; it arrives last at {} of {} shared collectives, and spends {} in them where its peers spend {}",
            arrivals.last,
            arrivals.shared,
            time(arrivals.own_ms),
            time(arrivals.peers_ms)
        );
    } else {
        candidate.strength = Strength::Indirect;
        first += ", judging by how much less it waits; in a pipeline, its stage may simply be the heaviest";
    }
    candidate.details.insert(0, first + ".");
    if let Some(world) = attempt.world_size.filter(|&world| world as usize > workers.len()) {
        candidate.strength = Strength::Indirect;
        candidate.details.push(format!("Only {} of {world} ranks were traced; another may be later.", workers.len()));
    }
    candidate.hosts = slow.iter().filter_map(|worker| worker.host.map(str::to_owned)).collect();
    candidate.hosts.sort();
    candidate.hosts.dedup();
    candidate.ranks = ranks;
    // Throttling does not explain a rank that waits for its data or its host, or has more to do.
    if *remedy == wordings::PERFORMANCE_STRAGGLER { throttling::join(attempt, candidate) } else { candidate }
}

/// What a worker spends longer on than its median peer.
struct Excess<'a> {
    own: &'a Activity,
    usual_ms: f64,
    usual_calls: f64,
}

impl Excess<'_> {
    fn ms(&self) -> f64 {
        self.own.ms - self.usual_ms
    }
}

/// Those that matter, largest first.
fn excesses<'a>(slow: &Worker<'a>, peers: &[&Worker<'a>]) -> Vec<Excess<'a>> {
    const SHOWN: usize = 4;
    let all = slow.own.activities.iter().map(|own| {
        let is_same = |other: &&Activity| (&other.name, &other.within) == (&own.name, &own.within);
        let theirs: Vec<_> = peers.iter().map(|peer| peer.own.activities.iter().find(is_same)).collect();
        let usual = |measure: fn(&Activity) -> f64| median(theirs.iter().map(|found| found.map_or(0.0, measure)));
        Excess { own, usual_ms: usual(|other| other.ms), usual_calls: usual(|other| other.calls) }
    });
    let mut all: Vec<Excess<'a>> = all.collect();
    all.sort_by(|a, b| b.ms().total_cmp(&a.ms()));
    let least = all.first().map_or(0.0, |largest| largest.ms() / 10.0).max(slow.step.total_ms / 100.0);
    all.into_iter().take_while(|excess| excess.ms() >= least).take(SHOWN).collect()
}

/// By the part of the step in which it differs most from its peers.
pub fn remedy_for<'a>(slow: &Worker<'a>, peers: &[&Worker<'a>]) -> &'static Wording {
    let (own, usual) = (slow.step, mean_step(peers.iter().map(|peer| &peer.step)));
    let does_more = excesses(slow, peers).first().is_some_and(|excess| excess.own.calls > 1.2 * excess.usual_calls);
    let by_part = [
        (own.input_ms - usual.input_ms, &wordings::PERFORMANCE_STRAGGLER_INPUT),
        (own.idle_ms + own.sync_ms - usual.idle_ms - usual.sync_ms, &wordings::PERFORMANCE_STRAGGLER_HOST),
        (
            own.compute_ms - usual.compute_ms,
            if does_more { &wordings::PERFORMANCE_STRAGGLER_MORE_WORK } else { &wordings::PERFORMANCE_STRAGGLER },
        ),
    ];
    by_part
        .into_iter()
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(&wordings::PERFORMANCE_STRAGGLER, |(_, remedy)| remedy)
}

/// A warning that sets one worker beside its peers.
pub fn blame<'a>(
    attempt: &Attempt<'_>,
    remedy: &Wording,
    title: &str,
    slow: &Worker<'a>,
    peers: &[&Worker<'a>],
) -> Candidate<'a> {
    let compared = excesses(slow, peers);
    let mut candidate = remedy::warning(remedy, title).tagged(Tag::Slow);
    candidate.evidence = [slow].iter().chain(peers.first()).map(|worker| worker.cite(attempt)).collect();
    if let Some(&Excess { own, usual_ms, usual_calls }) = compared.first() {
        let calls = match own.calls.round() {
            _ if own.name.is_empty() || usual_calls < 1.0 || own.calls < 1.5 => String::new(),
            calls if calls == usual_calls.round() => ", in as many calls".to_owned(),
            calls => format!(", in {calls} calls against {usual_calls:.0}"),
        };
        let theirs = if usual_ms > 0.0 { time(usual_ms) } else { "next to none".to_owned() };
        let text = format!("Meanwhile it is in {}: {} a step against {theirs}{calls}.", doing(own), time(own.ms));
        candidate.details.push(text);
    }
    if compared.len() > 1 {
        let rows = compared.iter().map(|row| vec![doing(row.own), time(row.own.ms), time(row.usual_ms)]);
        candidate.tables.push(Table {
            title: "Time per step that differs".to_owned(),
            header: vec!["in".to_owned(), slow.label.clone(), "its peers".to_owned()],
            rows: rows.collect(),
        });
    }
    candidate
}
