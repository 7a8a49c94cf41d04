//! Warns when logged steps get slower for good, or are slower on some ranks than on the rest.

use rayon::prelude::*;

use super::measure::{median, quantile, time};
use super::pace::{self, Pace};
use super::remedy;
use crate::diagnose::candidate::{Candidate, Citation};
use crate::diagnose::series::cite_step;
use crate::job::{Attempt, Process};
use crate::ranges::name_ranks;
use crate::rules::{Strength, Tag, wordings};

/// On each side of a comparison.
const MIN_SAMPLES: usize = 5;
const MIN_FACTOR: f64 = 1.25;
/// A milder slowdown must also last [`LASTING_MS`]: short runs on a shared machine vary that much.
const PLAIN_FACTOR: f64 = 3.0;
const LASTING_MS: f64 = 120_000.0;

struct Series<'a> {
    process: &'a Process<'a>,
    paces: Vec<Pace<'a>>,
}

/// One set of steps that is slower than another.
struct Gap<'a> {
    usual: Pace<'a>,
    slow: Pace<'a>,
}

pub fn find<'a>(attempt: &'a Attempt<'a>) -> Option<Candidate<'a>> {
    let all = attempt.processes.par_iter().map(|process| Series { process, paces: pace::of(process) });
    let all: Vec<Series<'a>> = all.filter(|series| series.paces.len() >= MIN_SAMPLES).collect();
    let warning = slow_ranks(attempt, &all).or_else(|| slowdown(attempt, &all))?;
    Some(Candidate { strength: Strength::Indirect, ..warning.tagged(Tag::Slow) })
}

/// Whether nearly all of `slow` is well above nearly all of `usual`. Pauses for evaluation or checkpoints
/// stretch only some samples, so they do not move the lower ones.
fn gap<'a>(usual: &[Pace<'a>], slow: &[Pace<'a>]) -> Option<Gap<'a>> {
    let level = |paces: &[Pace<'_>], share| quantile(paces.iter().map(|pace| pace.ms), share);
    if usual.len().min(slow.len()) < MIN_SAMPLES {
        return None;
    }
    let (before, after) = (level(usual, 0.5), level(slow, 0.5));
    let lasted_ms = after * slow.iter().map(|pace| pace.steps as f64).sum::<f64>();
    let least = if lasted_ms >= LASTING_MS { MIN_FACTOR } else { PLAIN_FACTOR };
    let apart = level(slow, 0.1) > level(usual, 0.75).max(before * least.sqrt());
    let middle = |paces: &[Pace<'a>], ms: f64| paces.iter().find(|pace| pace.ms == ms).copied();
    (apart && after >= before * least)
        .then(|| Some(Gap { usual: middle(usual, before)?, slow: middle(slow, after)? }))?
}

/// Where the steps turned slow and stayed so.
fn turning_point<'a>(paces: &[Pace<'a>]) -> Option<(usize, Gap<'a>)> {
    let (early, late) = (&paces[..(paces.len() / 5).max(MIN_SAMPLES)], &paces[paces.len() - MIN_SAMPLES..]);
    let between = (pace::typical_ms(early)? * pace::typical_ms(late)?).sqrt();
    // The split that leaves the fewest samples on the wrong side.
    let balances = paces.iter().scan(0, |balance, pace| {
        *balance += if pace.ms < between { 1 } else { -1 };
        Some(*balance)
    });
    let split = balances.enumerate().max_by_key(|&(_, balance)| balance)?.0 + 1;
    let stays = late.iter().all(|pace| pace.ms >= between);
    gap(&paces[..split], &paces[split..]).filter(|_| stays).map(|gap| (split, gap))
}

fn slowdown<'a>(attempt: &Attempt<'_>, all: &[Series<'a>]) -> Option<Candidate<'a>> {
    let turned = all.iter().filter_map(|series| Some((series, turning_point(&series.paces)?)));
    let turned: Vec<_> = turned.collect();
    let (series, (split, gap)) = turned.get(turned.len() / 2).filter(|_| turned.len() * 2 >= all.len())?;
    let onset = series.paces[split - 1].at;
    let when = onset.step.number.map_or_else(|| "partway".to_owned(), |number| format!("after step {number}"));
    let mut warning = remedy::warning(
        &wordings::PERFORMANCE_SLOWDOWN,
        &format!("Steps became {:.1} times slower {when}", gap.factor()),
    );
    let (before, after) = (time(gap.usual.ms), time(gap.slow.ms));
    warning.details.push(format!("A step took {before} before, and {after} from then to the end of the log."));
    warning.evidence = gap.cite(attempt, series);
    warning.time = onset.time;
    Some(warning)
}

fn slow_ranks<'a>(attempt: &Attempt<'_>, all: &[Series<'a>]) -> Option<Candidate<'a>> {
    let ranked: Vec<(u32, &Series<'a>)> =
        all.iter().filter_map(|series| Some((series.process.rank?, series))).collect();
    // A rank whose log ends early must not be compared with a later, slower stretch of the others'.
    let last_number = |series: &Series<'_>| series.paces.last().and_then(|pace| pace.at.step.number);
    let reached = ranked.iter().filter_map(|(_, series)| last_number(series)).min().unwrap_or(u64::MAX);
    let recent = ranked.iter().map(|&(rank, series)| {
        let end = series.paces.iter().rposition(|pace| pace.at.step.number <= Some(reached)).map_or(0, |last| last + 1);
        let paces = &series.paces[(end / 2).min(end.saturating_sub(MIN_SAMPLES))..end];
        (rank, paces, median(paces.iter().map(|pace| pace.ms)))
    });
    let mut recent: Vec<_> = recent.filter(|(_, paces, _)| paces.len() >= MIN_SAMPLES).collect();
    recent.sort_by(|a, b| a.2.total_cmp(&b.2));
    let &(_, usual, _) = recent.get(recent.len().checked_sub(1)? / 2)?;
    let slow: Vec<(u32, Gap<'a>)> =
        recent.iter().filter_map(|&(rank, paces, _)| Some((rank, gap(usual, paces)?))).collect();
    let (slowest, worst) = slow.last()?;
    let (_, series) = ranked.iter().find(|(rank, _)| rank == slowest)?;

    let mut ranks: Vec<u32> = slow.iter().map(|&(rank, _)| rank).collect();
    ranks.sort_unstable();
    let title = format!("Steps take {:.1} times as long on {} as on the others", worst.factor(), name_ranks(&ranks));
    let mut warning = remedy::warning(&wordings::PERFORMANCE_SLOW_RANK, &title);
    warning.details.push(format!("A step takes {} there and {} elsewhere.", time(worst.slow.ms), time(worst.usual.ms)));
    warning.evidence = worst.cite(attempt, series);
    warning.hosts = attempt.hosts_of_ranks(&ranks);
    warning.ranks = ranks;
    Some(warning)
}

impl<'a> Gap<'a> {
    fn factor(&self) -> f64 {
        self.slow.ms / self.usual.ms
    }

    /// Most steps' text is not kept, so the last of the slow ones stands for them.
    fn cite(&self, attempt: &Attempt<'_>, slow: &Series<'a>) -> Vec<Citation<'a>> {
        let kept = [self.slow.at]
            .into_iter()
            .chain(slow.process.steps.iter().rev())
            .find_map(|timed| cite_step(attempt, timed));
        kept.into_iter().chain(cite_step(attempt, self.usual.at)).collect()
    }
}
