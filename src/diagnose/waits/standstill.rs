//! A job that was ended from outside long after its last step was hung, not slow.

use super::facts::WaitFacts;
use super::settings;
use super::status::fewer_steps;
use super::vote::are_few;
use crate::Role;
use crate::diagnose::candidate::{Candidate, Citation};
use crate::diagnose::series::cite_step;
use crate::job::{Attempt, FileId, TimeInterval, TimedStep, zones};
use crate::ranges::name_ranks;
use crate::read::{Remark, RemarkKind};
use crate::rules::{Scope, Strength, Tag, wordings};
use crate::units::duration;

const SECOND: i64 = TimeInterval::SECOND;

/// The time between the job's last step and its end.
pub struct Standstill<'a> {
    last: TimedStep<'a>,
    /// An index into the candidates.
    ending: usize,
    length: i64,
    /// The longest of the last pauses between logged steps, which may hold a checkpoint or an evaluation.
    longest_pause: i64,
    /// From the first step to the last.
    worked: i64,
    /// Whether the ranks logged anything in its second half.
    has_output: bool,
    /// The wait or retry that was all that they logged.
    retry: Option<(FileId, &'a Remark)>,
}

impl<'a> Standstill<'a> {
    pub fn measure(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Option<Self> {
        const RECENT_STEPS: usize = 32;
        let endings =
            candidates.iter().enumerate().filter(|(_, own)| own.role == Role::Cause && own.has_tag(Tag::Ending));
        let (ended, ending) = endings.filter_map(|(index, own)| Some((own.time?.exact()?, index))).min()?;
        let last_steps = attempt.processes.iter().filter_map(|process| Some((process, process.steps.last()?)));
        let (process, last) = last_steps.max_by_key(|(_, last)| last.time.map(|time| time.latest))?;
        let (first, stopped) = (process.steps.iter().find_map(|step| step.time?.exact())?, last.time?.exact()?);
        let recent: Vec<i64> =
            process.steps.iter().rev().take(RECENT_STEPS).filter_map(|step| step.time?.exact()).collect();
        let length = ended.saturating_sub(stopped);
        // The ending itself makes the ranks print, and a launcher's warning precedes it by a minute or two.
        let second_half = stopped.saturating_add(length / 2)..ended.saturating_sub((length / 10).max(2 * SECOND));
        let mut lines = attempt.processes.iter().filter(|process| !process.is_kernel).flat_map(|process| &process.tail);
        let closing = || attempt.processes.iter().flat_map(|process| process.closing());
        let is_late = |own: &Remark| {
            own.line.stamp.zip(last.step.stamp).is_some_and(|(own, step)| own.micros - step.micros > length / 2)
        };
        let retry =
            closing().find(|(_, remark)| remark.kind == RemarkKind::Wait && remark.count >= 5 && is_late(remark));
        let retry = retry.filter(|_| {
            closing().all(|(_, remark)| remark.kind == RemarkKind::Wait || !is_late(remark) || remark.count == 1)
        });
        Some(Self {
            retry,
            last: *last,
            ending,
            length,
            longest_pause: recent
                .windows(2)
                .map(|pair| pair[0].saturating_sub(pair[1]))
                .max()
                .filter(|_| recent.len() > 2)?,
            worked: stopped.saturating_sub(first),
            has_output: retry.is_none()
                && lines.any(|line| {
                    line.time.and_then(TimeInterval::exact).is_some_and(|time| second_half.contains(&time))
                }),
        })
    }

    /// Whether the job was making progress when it was ended, so that whatever was dumped then shows no hang.
    pub fn is_brief(&self) -> bool {
        self.length <= self.longest_pause.saturating_mul(3).max(2 * SECOND)
    }

    pub fn is_hang(&self) -> bool {
        let is_done = self.last.step.total.is_some() && self.last.step.number >= self.last.step.total;
        // A time zone that nobody corrected looks like hours of silence.
        let may_be_zone = zones::may_explain_silence(self.length, self.longest_pause.saturating_mul(2).max(5 * SECOND));
        let is_long = match self.has_output {
            true => self.length > 2 * 3600 * SECOND,
            false => {
                self.length > 1200 * SECOND
                    || (self.length > 30 * SECOND && self.length > self.worked.saturating_mul(2))
            }
        };
        is_long && self.length > self.longest_pause.saturating_mul(10) && !is_done && !may_be_zone
    }

    pub fn sentence(&self) -> String {
        let (length, pause) = (duration(self.length as f64 / 1e6), duration(self.longest_pause as f64 / 1e6));
        format!("The job was ended {length} after its last logged step; until then, steps came at most {pause} apart.")
    }

    pub fn candidate(
        &self,
        attempt: &Attempt<'_>,
        facts: &WaitFacts<'_>,
        candidates: &[Candidate<'a>],
    ) -> Candidate<'a> {
        let last_step = cite_step(attempt, &self.last);
        let ending = candidates[self.ending].evidence.first().cloned();
        let ranks: Vec<u32> = attempt.ranks().map(|(rank, _)| rank).collect();
        let behind =
            Some(fewer_steps(attempt, &ranks)).filter(|behind| are_few(behind.len(), ranks.len() - behind.len()));
        let lead =
            behind.as_ref().map(|behind| format!("That step is missing from the output of {}.", name_ranks(behind)));
        let ranks = behind.unwrap_or_default();
        let wording =
            if self.retry.is_some() { &wordings::HANG_UNTIL_THE_END_RETRYING } else { &wordings::HANG_UNTIL_THE_END };
        Candidate {
            role: Role::Cause,
            strength: Strength::Indirect,
            time: self.last.time,
            title: format!("The job stood still for {} before it was ended", duration(self.length as f64 / 1e6)).into(),
            details: [self.sentence()].into_iter().chain(lead).collect(),
            hosts: attempt.hosts_of_ranks(&ranks),
            ranks,
            ranks_inferred: true,
            settings: settings::for_next_run(attempt, facts),
            evidence: (self.retry.map(|(file, own)| Citation::Line(file, &own.line)).into_iter())
                .chain(last_step)
                .chain(ending)
                .collect(),
            ..Candidate::worded(wording)
        }
        .tagged(Tag::Absence)
        .explaining(Tag::Ending, Scope::Job)
    }
}
