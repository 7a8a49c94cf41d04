//! The processes whose stacks are known, from `collect --stacks` or from dumps that users took themselves.

use std::collections::{BTreeMap, BTreeSet};

use crate::Frame;
use crate::diagnose::candidate::Citation;
use crate::diagnose::waits::{has_sure_rank, own_frame, place_of, went_on};
use crate::job::{Attempt, FileId, Observation, Process};
use crate::read::live::{Inspection, Probe};
use crate::read::{Content, FactKind, FileReading, Line, StackDump};

pub struct Member<'a> {
    pub rank: Option<u32>,
    pub host: Option<&'a str>,
    pub pid: Option<u32>,
    /// Whether the label of its dump is its rank.
    pub is_labelled: bool,
    /// Outermost first.
    pub frames: &'a [Frame],
    pub probe: Option<&'a Probe>,
    pub workers: &'a [Probe],
    file: FileId,
    line: Option<&'a Line>,
}

pub fn inspections<'a>(attempt: &'a Attempt<'a>) -> impl Iterator<Item = (FileId, &'a FileReading, &'a Inspection)> {
    attempt.artifacts().filter_map(|(id, file, _)| match &file.content {
        Content::Inspection(inspection) => Some((id, file, &**inspection)),
        _ => None,
    })
}

/// By rank, and then by host and pid. Of several stacks of one process, the last.
pub fn gather<'a>(attempt: &'a Attempt<'a>) -> Vec<Member<'a>> {
    let inspected = inspections(attempt).map(|(id, file, inspection)| Member {
        rank: file.owner.rank,
        host: file.owner.host.as_deref(),
        pid: file.owner.pid,
        is_labelled: false,
        frames: &inspection.own.frames,
        probe: Some(&inspection.own),
        workers: &inspection.workers,
        file: id,
        line: None,
    });
    let mut members: Vec<Member<'a>> = inspected.collect();
    if members.is_empty() {
        members = dumped(attempt);
    }
    let identity = |member: &Member<'a>| match (member.rank, member.pid) {
        (Some(rank), _) => (false, rank, None, (FileId(0), 0)),
        (None, Some(pid)) => (true, pid, member.host, (member.file, 0)),
        (None, None) => (true, 0, member.host, (member.file, member.line.map_or(0, |line| line.number))),
    };
    members.into_iter().map(|own| (identity(&own), own)).collect::<BTreeMap<_, _>>().into_values().collect()
}

fn dumped<'a>(attempt: &'a Attempt<'a>) -> Vec<Member<'a>> {
    let dumps: Vec<_> = attempt
        .observations
        .iter()
        .filter_map(|observation| Some((observation, live_dump(attempt, observation)?)))
        .collect();
    if dumps.is_empty() {
        return Vec::new();
    }
    let mut by_pid: BTreeMap<u32, Vec<&Process<'_>>> = BTreeMap::new();
    attempt
        .ranks()
        .filter_map(|(_, process)| Some((process.pid?, process)))
        .for_each(|(pid, own)| by_pid.entry(pid).or_default().push(own));
    // Under `srun --label` with a task on each node, a label counts the nodes in the order of their names.
    let task = |observation: &Observation<'_>| {
        attempt.process(observation.process).streams.iter().find(|(file, _)| *file == observation.file)?.1.label.task
    };
    let tasks: BTreeSet<u32> = dumps.iter().filter_map(|(own, _)| task(own)).collect();
    let hosts: BTreeSet<&str> = attempt.ranks().filter_map(|(_, process)| process.host.as_deref()).collect();
    let node = |observation: &Observation<'_>| {
        hosts.iter().nth(task(observation).filter(|_| tasks.len() == hosts.len())? as usize).copied()
    };
    let member = |(observation, dump): (&'a Observation<'a>, &'a StackDump)| {
        let process = attempt.process(observation.process);
        let is_labelled = has_sure_rank(attempt, observation);
        let host =
            if task(observation).is_some() && !is_labelled { node(observation) } else { process.host.as_deref() };
        let with_pid = dump.pid.and_then(|pid| by_pid.get(&pid)).map_or(&[][..], Vec::as_slice);
        let mut same = with_pid.iter().filter(|own| host.is_none() || own.host.as_deref() == host);
        let by_pid = same.next().filter(|_| same.next().is_none()).and_then(|own| own.rank);
        let rank = observation.fact.named_rank.or(process.rank.filter(|_| is_labelled)).or(by_pid);
        Member {
            rank,
            host: rank.and_then(|rank| attempt.host_of_rank(rank)).or(host),
            pid: dump.pid,
            is_labelled,
            frames: &dump.frames,
            probe: None,
            workers: &[],
            file: observation.file,
            line: Some(&dump.frame_line),
        }
    };
    // Those who dump every Python process get the launchers and the idle workers too.
    let is_helper = |frame: &Frame| {
        frame.function == "_worker_loop"
            || frame.file.contains("distributed/elastic/")
            || frame.file.ends_with("resource_tracker.py")
    };
    dumps
        .iter()
        .copied()
        .map(member)
        .filter(|member| member.is_labelled || !member.frames.iter().any(is_helper))
        .collect()
}

fn live_dump<'a>(attempt: &Attempt<'_>, observation: &Observation<'a>) -> Option<&'a StackDump> {
    let FactKind::Stack(dump) = &observation.fact.kind else { return None };
    (!dump.crashed && !went_on(attempt.process(observation.process), observation)).then_some(dump)
}

impl<'a> Member<'a> {
    /// `Rank 2 on gpu02`, or `Process 4100`.
    pub fn name(&self) -> String {
        let who = match (self.rank, self.pid) {
            (Some(rank), _) => format!("Rank {rank}"),
            (None, Some(pid)) => format!("Process {pid}"),
            (None, None) => "A process".to_owned(),
        };
        self.host.map_or_else(|| who.clone(), |host| format!("{who} on {host}"))
    }

    pub fn cite(&self, attempt: &Attempt<'_>) -> Citation<'a> {
        match (self.line, self.probe) {
            (Some(line), _) => Citation::Line(self.file, line),
            (None, probe) => self.cite_probe(attempt, probe.unwrap_or(&Probe::default())),
        }
    }

    /// One of its own, or a worker's.
    pub fn cite_probe(&self, attempt: &Attempt<'_>, probe: &Probe) -> Citation<'a> {
        let call = system_call(probe).map(|call| format!(", in {call}")).unwrap_or_default();
        let frame = own_frame(&probe.frames).or(probe.frames.last());
        let place = frame.map(|frame| format!(", from {} ({})", frame.function, place_of(frame))).unwrap_or_default();
        let text = format!("pid {}: state {}, {}% of a core{call}{place}", probe.pid, probe.state, probe.cpu_percent);
        Citation::Made(attempt.cite_file(self.file, text))
    }
}

/// `open('shard-412')`, or `futex`.
pub fn system_call(probe: &Probe) -> Option<String> {
    match &probe.awaited {
        Some(awaited) => Some(format!("{}('{}')", probe.system_call, awaited.name)),
        None => (!probe.system_call.is_empty()).then(|| probe.system_call.clone()),
    }
}
