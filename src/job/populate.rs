//! Fills an attempt: one process per identity, and each fact, step and last line under its process.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::clocks::Clocks;
use super::directory::Directory;
use super::writers::{Who, Writer, Writers};
use super::{Attempt, Cited, Observation, Process, ProcessId, TimedStep, coverage, exits};
use crate::read::{Fact, FactKind};
use crate::rules::Tag;

/// Hands out one process per identity.
pub struct Roster<'a, 'r> {
    pub attempt: &'a mut Attempt<'r>,
    pub directory: &'a Directory<'r>,
    unranked: FxHashMap<(Option<usize>, Who<'r>, bool), ProcessId>,
}

pub fn fill<'r>(attempt: &mut Attempt<'r>, writers: &Writers<'r>, directory: &Directory<'r>) {
    let mut roster = Roster { attempt, directory, unranked: FxHashMap::default() };
    roster.attempt.processes.reserve(directory.ranks.len());
    for (&rank, &who) in &directory.ranks {
        roster.add(Who { rank: Some(rank), ..who }, false);
    }
    let placed = |writer: &Writer<'r>| writer.who.or(Who { host: writers.sites[writer.site].host, ..Who::default() });
    let owners: Vec<ProcessId> =
        writers.all.iter().map(|writer| roster.find(writer.site, placed(writer), writer.is_kernel)).collect();
    let clocks = Clocks::align(roster.attempt, writers, &owners);
    let timed = writers.all.par_iter().enumerate().map(|(index, writer)| timed_lines(writer, index, &clocks));
    let timed: Vec<_> = timed.collect();
    for (index, ((writer, &owner), (steps, tail))) in writers.all.iter().zip(&owners).zip(timed).enumerate() {
        let file = writer.file;
        roster.attempt.file_owners[file.0] = Some(owner);
        let process = &mut roster.attempt.processes[owner.0];
        process.has_output |= writer.is_log;
        let Some(stream) = writer.stream else { continue };
        let time = |stamp: Option<_>| stamp.map(|stamp| clocks.interval(index, stamp));
        join(&mut process.steps, steps);
        join(&mut process.tail, tail);
        process.calls.extend(stream.calls.iter().map(|calls| (file, calls)));
        process.streams.push((file, stream));
        for fact in &stream.facts {
            let process = roster.subject(writer, owner, fact);
            let first = time(fact.line.stamp).or_else(|| clocks.between(index, fact.between));
            let last_time = time(fact.last_line().stamp).or(first);
            roster.attempt.observations.push(Observation { process, file, fact, time: first, last_time });
            if writer.reports_exits {
                exits::record(&mut roster, writer, fact, first);
            }
        }
    }
    exits::merge_repeats(attempt);
    put_in_order(attempt);
    attempt.coverage = coverage::assess(attempt, writers, directory);
    (attempt.span, attempt.clocks) = (clocks.span, clocks.corrections);
}

/// A writer's steps and last lines, on the job's one clock.
fn timed_lines<'r>(writer: &Writer<'r>, index: usize, clocks: &Clocks) -> (Vec<TimedStep<'r>>, Vec<Cited<'r>>) {
    let (file, Some(stream)) = (writer.file, writer.stream) else { return Default::default() };
    let time = |stamp: Option<_>| stamp.map(|stamp| clocks.interval(index, stamp));
    let steps = stream.steps.iter().map(|step| TimedStep { file, step, time: time(step.stamp) });
    (steps.collect(), stream.tail.iter().map(|line| Cited { file, line, time: time(line.stamp) }).collect())
}

/// Most processes have one writer, whose list need not be copied.
fn join<T>(all: &mut Vec<T>, more: Vec<T>) {
    if all.is_empty() { *all = more } else { all.extend(more) }
}

impl<'r> Roster<'_, 'r> {
    pub fn find(&mut self, site: usize, who: Who<'r>, is_kernel: bool) -> ProcessId {
        if let Some(rank) = who.rank {
            return self.attempt.process_of_rank(rank).unwrap_or_else(|| self.add(who, false));
        }
        // A pid on a known host is the same process in every file.
        let key = match who {
            Who { pid: Some(_), host: Some(_), .. } => (None, Who { local_rank: None, name: None, ..who }, is_kernel),
            _ => (Some(site), who, is_kernel),
        };
        if let Some(&id) = self.unranked.get(&key) {
            return id;
        }
        let id = self.add(who, is_kernel);
        self.unranked.insert(key, id);
        id
    }

    fn add(&mut self, Who { rank, local_rank, host, pid, name }: Who<'r>, is_kernel: bool) -> ProcessId {
        let id = ProcessId(self.attempt.processes.len());
        self.attempt.by_rank.extend(rank.map(|rank| (rank, id)));
        self.attempt.processes.push(Process {
            rank,
            local_rank,
            host: host.map(str::to_owned),
            pid,
            name: name.map(str::to_owned),
            is_single: rank.is_some() || pid.is_some(),
            is_kernel,
            ..Process::default()
        });
        id
    }

    /// The process that a fact is about: the one that it names, or else its writer.
    fn subject(&mut self, writer: &Writer<'r>, owner: ProcessId, fact: &'r Fact) -> ProcessId {
        let mut named = Who::default();
        for (found, _) in fact.matches() {
            let rule = &self.attempt.rules[found.rule];
            if rule.has_tag(Tag::Identity) {
                self.note_identity(owner, found);
            }
            // An exit is its reporter's line; the process that ended is in `Attempt::exits`.
            if !found.captures.is_empty() && !rule.has_tag(Tag::Exit) && !rule.has_tag(Tag::Stop) {
                named = named.or(Who::captured(found));
            }
        }
        if let FactKind::Stack(dump) = &fact.kind {
            named.pid = dump.pid;
        }
        let is_anonymous = writer.who.rank.is_none();
        named.rank = named.rank.or_else(|| self.directory.rank_in_group(fact).filter(|_| is_anonymous));
        if named == Who::default() || (!is_anonymous && named.rank.is_none() && named.host.is_none()) {
            return owner;
        }
        let writers_host = self.attempt.process(owner).host.as_deref();
        let is_elsewhere = named.host.is_some() && named.host != writers_host;
        let who = self.directory.complete(writer.site, Who { host: named.host.or(writer.who.host), ..named });
        if who.rank.is_none() && !is_elsewhere {
            return owner;
        }
        let id = self.find(writer.site, Who { pid: who.pid.filter(|_| !writer.is_kernel), ..who }, writer.is_kernel);
        let speaks_itself = !writer.is_kernel && who.rank.is_some() && named.pid.is_none_or(|_| named.rank.is_some());
        self.attempt.processes[id.0].has_output |= speaks_itself;
        id
    }

    fn note_identity(&mut self, owner: ProcessId, found: &crate::rules::Match) {
        let process = &mut self.attempt.processes[owner.0];
        if process.is_single && process.bus_id.is_none() {
            const PCI_FUNCTION: u64 = 0xf;
            process.gpu = process.gpu.or(found.number("index")).or(found.number("gpu"));
            process.bus_id =
                found.get("bus").and_then(|bus| u64::from_str_radix(bus, 16).ok()).map(|id| id & !PCI_FUNCTION);
        }
        if let (Some(address), Some(host)) = (found.get("address"), &process.host) {
            self.attempt.addresses.insert(address.to_owned(), host.clone());
        }
    }
}

fn put_in_order(attempt: &mut Attempt<'_>) {
    const TAIL_LINES: usize = 4;
    attempt.observations.sort_by_key(|observation| (observation.file, observation.fact.line.number));
    for (index, observation) in attempt.observations.iter().enumerate() {
        attempt.processes[observation.process.0].observations.push(index);
        attempt.matches.add(index, observation.fact);
    }
    attempt.processes.par_iter_mut().for_each(|process| {
        process.steps.sort_by_key(|timed| (timed.file, timed.step.line));
        process.tail.sort_by_key(|cited| (cited.file, cited.line.number));
        // Of a process's several files, the one that it wrote to last ends its tail.
        let mut by_file: Vec<_> = process.tail.chunk_by(|a, b| a.file == b.file).collect();
        if by_file.len() > 1 {
            by_file.sort_by_key(|lines| {
                lines.iter().rev().find_map(|cited| cited.time).map_or(i64::MAX, |time| time.earliest)
            });
            process.tail = by_file.concat();
        }
        process.tail.drain(..process.tail.len().saturating_sub(TAIL_LINES));
    });
}
