//! Reads launchers' and schedulers' reports of which processes ended and how.

use rustc_hash::FxHashMap;

use super::populate::Roster;
use super::writers::{Who, Writer};
use super::{Attempt, Cited, Exit, ExitStatus, Signal, TimeInterval};
use crate::ranges::parse_ranks;
use crate::read::Fact;
use crate::rules::{Match, Tag};

/// More reports than this add nothing, and one line can claim a million tasks.
const MAX_EXITS: usize = 1 << 18;

pub fn record<'r>(roster: &mut Roster<'_, 'r>, writer: &Writer<'r>, fact: &'r Fact, time: Option<TimeInterval>) {
    let rules = roster.attempt.rules;
    for (found, line) in fact.matches().filter(|(found, _)| !found.captures.is_empty()) {
        let rule = &rules[found.rule];
        if rule.has_tag(Tag::Stop) {
            let who = roster
                .directory
                .complete(writer.site, Who::captured(found).or(Who { host: writer.who.host, ..Who::default() }));
            if let Some(id) = who.rank.and_then(|rank| roster.attempt.process_of_rank(rank)) {
                roster.attempt.processes[id.0].stopped_by_launcher = true;
            }
        }
        let Some(status) = status(found).filter(|_| rule.has_tag(Tag::Exit) && roster.attempt.exits.len() < MAX_EXITS)
        else {
            continue;
        };
        let reporter = rule.id.split('.').next().unwrap_or_default();
        for who in subjects(roster, writer, found) {
            let process = roster.find(writer.site, who, false);
            let named_first = rule.has_tag(Tag::FirstFailure) || found.get("first").is_some();
            roster.attempt.exits.push(Exit {
                process,
                status,
                reporter,
                named_first,
                is_of_job: rule.has_tag(Tag::JobStatus),
                cited: Cited { file: writer.file, line, time },
            });
        }
    }
}

fn status(found: &Match) -> Option<ExitStatus> {
    /// A shell reports a signal as this plus its number.
    const SHELL_SIGNAL: i32 = 128;
    if let Some(signal) = found.get("signal") {
        return Signal::parse(signal).map(|signal| signal.number).or(found.number("signal")).map(ExitStatus::Signal);
    }
    Some(match found.number::<i16>("code").map(i32::from)? {
        0 => return None,
        code @ ..0 => ExitStatus::Signal(-code),
        code if Signal::numbered(code - SHELL_SIGNAL).is_some() => ExitStatus::Signal(code - SHELL_SIGNAL),
        code => ExitStatus::Code(code),
    })
}

fn subjects<'r>(roster: &Roster<'_, 'r>, writer: &Writer<'r>, found: &'r Match) -> Vec<Who<'r>> {
    let named = Who::captured(found).or(Who { host: writer.who.host, ..Who::default() });
    match found.get("tasks") {
        Some(tasks) if roster.directory.tasks_are_ranks => {
            parse_ranks(tasks).into_iter().take(MAX_EXITS).map(|task| Who { rank: Some(task), ..named }).collect()
        }
        // In `srun: error: n2: task 1: Killed` the task is a launcher such as torchrun. Without a name of its own it would
        // be one process with all the lines from n2 that bear no rank.
        Some(_) => vec![Who { name: Some("launcher"), ..named }],
        None => vec![roster.directory.complete(writer.site, named)],
    }
}

/// torchrun reports its first failure twice, and its table has the better time.
pub fn merge_repeats(attempt: &mut Attempt<'_>) {
    let mut merged: Vec<Exit<'_>> = Vec::new();
    let mut seen = FxHashMap::default();
    let mut exits = std::mem::take(&mut attempt.exits);
    exits.sort_by_key(|exit| (exit.cited.file, exit.cited.line.number));
    for exit in exits {
        let index = *seen.entry((exit.process, exit.status)).or_insert(merged.len());
        match merged.get_mut(index) {
            Some(known) => {
                known.named_first |= exit.named_first;
                if known.cited.time.is_none_or(|time| time.estimated) {
                    known.cited.time = exit.cited.time.or(known.cited.time);
                }
            }
            None => merged.push(exit),
        }
    }
    attempt.exits = merged;
}
