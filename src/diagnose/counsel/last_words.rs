//! Picks the few lines that led up to the fault: warnings first, and what the other ranks did not print.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnose::candidate::Candidate;
use crate::job::{Attempt, FileId, Process, ProcessId};
use crate::read::text::{message_of, shape_of};
use crate::read::{FactKind, Line, RemarkKind};
use crate::rules::RuleRole;
use crate::{Category, Finding, LastWords};

const MOST: usize = 3;
/// How many other ranks are asked whether they printed the same.
const PEERS: usize = 16;
/// Further above the end, a warning that others printed too has nothing to do with it.
const NEAR_LINES: u64 = 2000;
/// An ordinary line that came this often is the job's usual output.
const USUAL: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Warning,
    Wait,
    Ordinary,
}

#[derive(Clone, Copy)]
struct Said<'a> {
    file: FileId,
    line: &'a Line,
    count: u64,
    kind: Kind,
}

struct Chooser<'a> {
    attempt: &'a Attempt<'a>,
    lead: &'a Finding,
    /// By shape, how many of the `peers` ended with it.
    printers: FxHashMap<u64, usize>,
    peers: usize,
    /// Per file, the line from which on all is the job's end.
    ends: FxHashMap<FileId, u64>,
    /// Whether the finding says only that the job or a process ended, and not where it stood.
    is_bare: bool,
}

pub fn of(attempt: &Attempt<'_>, lead: &Finding, top: &Candidate<'_>, subjects: &[ProcessId]) -> Vec<LastWords> {
    let chooser = Chooser::new(attempt, lead, top);
    let mut chosen: Vec<(Kind, LastWords)> = Vec::new();
    for process in speakers(attempt, lead, subjects) {
        // A rank that never came may go on printing after the others have given up.
        let is_absent = process.rank.is_some() && top.position.is_none();
        let is_before =
            |said: &Said<'_>| is_absent || chooser.ends.get(&said.file).is_none_or(|&end| said.line.number < end);
        let mut said: Vec<Said<'_>> = said_by(attempt, process).filter(is_before).collect();
        said.sort_by_key(|own| (own.file, Reverse(own.line.number)));
        for in_file in said.chunk_by(|a, b| a.file == b.file) {
            let legible = in_file.iter().map(|own| (own, message_of(attempt.rules, &own.line.text)));
            let legible = legible.filter(|(_, message)| is_legible(message) && !is_in_title(lead, message));
            chosen.extend(
                legible.enumerate().filter_map(|(later, (own, message))| chooser.judge(process, own, message, later)),
            );
        }
    }
    chosen.sort_by_key(|(kind, own)| {
        (!own.is_unusual, *kind == Kind::Ordinary, own.rank.is_none(), Reverse(own.line.line))
    });
    let mut shapes: FxHashSet<u64> =
        lead.evidence.iter().take(1).map(|cited| shape_of(attempt.rules, &cited.text)).collect();
    let mut has_ordinary = false;
    chosen.retain(|(kind, own)| {
        let is_second = *kind == Kind::Ordinary && !own.is_unusual && std::mem::replace(&mut has_ordinary, true);
        !is_second && shapes.insert(shape_of(attempt.rules, &own.line.text))
    });
    let mut words: Vec<LastWords> = chosen.into_iter().take(MOST).map(|(_, words)| words).collect();
    words.sort_by(|a, b| (&a.line.file, a.line.line).cmp(&(&b.line.file, b.line.line)));
    words
}

impl<'a> Chooser<'a> {
    fn new(attempt: &'a Attempt<'a>, lead: &'a Finding, top: &Candidate<'_>) -> Self {
        let others =
            attempt.ranks().filter(|(rank, process)| process.has_output && lead.ranks.binary_search(rank).is_err());
        let (mut printers, mut peers) = (FxHashMap::default(), 0);
        for (_, peer) in others.take(PEERS) {
            let shapes: FxHashSet<u64> =
                said_by(attempt, peer).map(|own| shape_of(attempt.rules, &own.line.text)).collect();
            shapes.into_iter().for_each(|shape| *printers.entry(shape).or_default() += 1);
            peers += 1;
        }
        let fatal = attempt.outcome.troubles.iter().filter(|trouble| trouble.stands() && !trouble.is_severe_line());
        let exits = attempt.exits.iter().map(|exit| (exit.cited.file, exit.cited.line.number));
        let mut ends = FxHashMap::default();
        for (file, line) in fatal.map(|own| (own.file, own.fact.line.number)).chain(exits).chain(top.position) {
            ends.entry(file).and_modify(|known: &mut u64| *known = line.min(*known)).or_insert(line);
        }
        let says_little = super::fit::asks_to_read(&lead.advice)
            || matches!(
                lead.category,
                Category::Killed
                    | Category::Scheduler
                    | Category::Hang
                    | Category::CollectiveMismatch
                    | Category::Crash
                    | Category::HostOom
                    | Category::Unknown
            );
        Self { attempt, lead, printers, peers, ends, is_bare: says_little && lead.traceback.is_empty() }
    }

    /// `later` counts the lines of the process that lie between this one and the end.
    fn judge(
        &self,
        process: &Process<'_>,
        said: &Said<'_>,
        message: String,
        later: usize,
    ) -> Option<(Kind, LastWords)> {
        let Said { file, line, count, kind } = *said;
        let is_blamed =
            process.rank.is_some_and(|rank| self.lead.ranks.contains(&rank) || self.lead.look_at.ranks.contains(&rank));
        let printers = self.printers.get(&shape_of(self.attempt.rules, &line.text)).copied().unwrap_or(0);
        // Rank 0 logs for everyone, so an ordinary line that it alone prints is no surprise.
        let is_unusual = is_blamed && 2 * printers < self.peers && (kind != Kind::Ordinary || process.rank != Some(0));
        let steps = || process.steps.iter().filter(|own| own.file == file);
        let is_telling = if kind == Kind::Warning {
            let is_near = self.ends.get(&file).is_some_and(|&end| line.number + NEAR_LINES > end);
            let is_of_training = steps().any(|timed| timed.is_training() && timed.step.line < line.number);
            let is_last = steps().next_back().is_none_or(|last| last.step.line <= line.number) && later == 0;
            // In a file without steps, a lone warning is as likely to date from the start.
            let may_be_old = self.lead.after_step.is_some() && steps().next().is_none() && count < 3 && !self.is_bare;
            (is_of_training && (is_near || is_unusual))
                || (is_unusual && later < MOST && !may_be_old)
                || (is_last && self.is_bare)
        } else {
            // Without a step in its file, the line may be older than the steps in another.
            let is_since_work = steps()
                .next_back()
                .map_or(self.lead.after_step.is_none() || is_blamed, |last| last.step.line < line.number);
            let is_new = count < USUAL || kind == Kind::Wait;
            let shows_place = self.is_bare && later == 0 && (is_new || self.lead.after_step.is_none());
            is_since_work && (shows_place || (is_unusual && is_new && later < MOST))
        };
        let count = if kind == Kind::Ordinary { 1 } else { count };
        is_telling.then(|| {
            (kind, LastWords { message, line: self.attempt.cite(file, line), rank: process.rank, count, is_unusual })
        })
    }
}

/// Not a heading, a row of numbers, a piece of source code or of a torn traceback, or a notice of deprecation.
fn is_legible(message: &str) -> bool {
    let words = message.split([' ', '\t']).map(|word| word.trim_matches(|c: char| !c.is_alphanumeric() && c != '_'));
    let plain = words.filter(|word| word.chars().count() > 1 && word.chars().all(char::is_alphabetic)).count();
    // The launcher's lines are not the program's.
    (plain > 1 || (plain == 1 && message.contains('/')))
        && !message.starts_with("srun: ")
        && !message.ends_with([':', '('])
        && !["\", line ", "eprecated", "Traceback", "KeyboardInterrupt"].iter().any(|part| message.contains(part))
}

/// `User defined signal 2`, above the launcher's report of that signal.
fn is_in_title(lead: &Finding, message: &str) -> bool {
    lead.title.to_lowercase().contains(message.to_lowercase().trim_end_matches('.'))
}

/// The subjects, and the unlabelled lines of their files, which may be theirs. With no subject, whoever did the work.
fn speakers<'a, 'r>(attempt: &'a Attempt<'r>, lead: &Finding, subjects: &[ProcessId]) -> Vec<&'a Process<'r>> {
    let mut speakers: Vec<&Process<'_>> = subjects.iter().map(|&id| attempt.process(id)).collect();
    let cited = lead.evidence.first().and_then(|cited| attempt.files.iter().position(|file| file.name == cited.file));
    let files: Vec<FileId> =
        speakers.iter().flat_map(|process| &process.streams).map(|(file, _)| *file).chain(cited.map(FileId)).collect();
    let is_labelled = speakers
        .iter()
        .any(|process| process.rank.is_some() && (!process.steps.is_empty() || process.closing().next().is_some()));
    let is_unowned = |process: &&Process<'_>| process.rank.is_none() && process.pid.is_none() && !process.is_kernel;
    let beside = attempt
        .processes
        .iter()
        .filter(is_unowned)
        .filter(|process| process.streams.iter().any(|(file, _)| files.contains(file)));
    speakers.extend(beside.filter(|_| !is_labelled).take(2));
    if lead.ranks.is_empty() {
        speakers.extend(attempt.processes.iter().find(|process| !process.steps.is_empty()));
    }
    speakers
}

/// Its closing lines, its last warnings, and its complaints.
fn said_by<'a>(attempt: &'a Attempt<'a>, process: &'a Process<'a>) -> impl Iterator<Item = Said<'a>> {
    let remarks = process.streams.iter().flat_map(|&(file, stream)| {
        let is_warning = |line: &Line| stream.warnings.iter().any(|warning| warning.line.number == line.number);
        let closing =
            stream.closing.iter().filter(move |own| own.kind != RemarkKind::Monitor && !is_warning(&own.line));
        let closing =
            closing.map(|remark| (remark, if remark.kind == RemarkKind::Wait { Kind::Wait } else { Kind::Ordinary }));
        let both = closing.chain(stream.warnings.iter().map(|own| (own, Kind::Warning)));
        both.map(move |(own, kind)| Said { file, line: &own.line, count: own.count, kind })
    });
    let observations = process.observations.iter().rev().take(32).map(|&index| &attempt.observations[index]);
    let complaints = observations.filter(|own| match &own.fact.kind {
        FactKind::Severe(_) => true,
        FactKind::Event(found) => attempt.rules[found.rule].role == RuleRole::Warning,
        _ => false,
    });
    remarks.chain(complaints.map(|own| Said {
        file: own.file,
        line: own.fact.last_line(),
        count: own.fact.count(),
        kind: Kind::Warning,
    }))
}
