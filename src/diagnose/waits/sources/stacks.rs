//! Stack dumps of py-spy and faulthandler, and the tracebacks of ranks that were interrupted.

use std::collections::BTreeMap;

use crate::Frame;
use crate::diagnose::waits::call::{Call, Operation, own_frame};
use crate::diagnose::waits::facts::{Source, Stack, Wait, WaitFacts};
use crate::diagnose::waits::vote::{are_few, commonest};
use crate::job::{Attempt, Observation, Process};
use crate::read::{FactKind, StackDump};

pub fn add<'a>(attempt: &'a Attempt<'a>, facts: &mut WaitFacts<'a>, is_hung: bool) {
    let mut dumps: BTreeMap<u32, (&Observation<'a>, &StackDump)> = BTreeMap::new();
    for observation in &attempt.observations {
        let process = attempt.process(observation.process);
        match (&observation.fact.kind, process.rank) {
            (FactKind::Stack(dump), _) if dump.crashed || went_on(process, observation) => {}
            (FactKind::Stack(_), Some(_)) if !has_sure_rank(attempt, observation) => {}
            (FactKind::Stack(dump), Some(rank)) => drop(dumps.insert(rank, (observation, dump))),
            (FactKind::Exception(_), Some(rank)) if facts.has_timeouts || is_hung => {
                add_interrupted(facts, rank, observation)
            }
            _ => {}
        }
    }
    let in_collective = |dump: &StackDump| Operation::of_stack(&dump.frames) != Operation::Unknown;
    let is_anyone_in_collective = dumps.values().any(|(_, dump)| in_collective(dump));
    let crowd = commonest(dumps.values().map(|(_, dump)| place(&dump.frames)));
    let crowd = crowd.filter(|&(_, count)| count > 1 && are_few(dumps.len() - count, count)).map(|(crowd, _)| crowd);
    for (rank, (observation, dump)) in dumps {
        let is_waiting = match crowd {
            _ if in_collective(dump) => true,
            // NCCL's collectives return at once, and their callers stop at whichever later line needs the result.
            Some(crowd) if crowd == place(&dump.frames) => !is_anyone_in_collective || waits_for_device(&dump.frames),
            Some(_) => false,
            None => waits_for_device(&dump.frames),
        };
        let stack = Stack { frames: &dump.frames, file: observation.file, line: &dump.frame_line };
        match is_waiting {
            true => facts.add_wait(Some(rank), wait_of(stack)),
            false => facts.rank_facts(rank).stack = Some(stack),
        }
    }
}

fn wait_of(stack: Stack<'_>) -> Wait<'_> {
    let call = Call::logged(Operation::of_stack(stack.frames), stack.file, stack.line);
    Wait::new(Source::Stack, Call { site: own_frame(stack.frames), ..call })
}

/// A signal or Ctrl-C that found a rank in a collective shows that it was waiting.
fn add_interrupted<'a>(facts: &mut WaitFacts<'a>, rank: u32, observation: &Observation<'a>) {
    let is_interrupt =
        |name: &str| name == "KeyboardInterrupt" || name.ends_with("SignalException") || name == "SystemExit";
    let links = observation.fact.exception().map_or(&[][..], |exception| &exception.links);
    if let Some(link) = links.first().filter(|link| is_interrupt(&link.type_name)) {
        // The innermost frame of a signal's exception is its handler.
        let handlers = link.frames.iter().rev().take_while(|frame| frame.function.ends_with("handler")).count();
        let stack =
            Stack { frames: &link.frames[..link.frames.len() - handlers], file: observation.file, line: &link.line };
        match Operation::of_stack(stack.frames) != Operation::Unknown || waits_for_device(stack.frames) {
            true => facts.add_wait(Some(rank), wait_of(stack)),
            false => facts.rank_facts(rank).interrupted = Some(stack),
        }
    }
}

/// Whether a dump's label is a rank. One under which the dumps of several processes stand is a node's.
pub fn has_sure_rank(attempt: &Attempt<'_>, dump: &Observation<'_>) -> bool {
    let process = attempt.process(dump.process);
    let mut pids = process.observations.iter().filter_map(|&index| match &attempt.observations[index].fact.kind {
        FactKind::Stack(dump) if !dump.frames.iter().any(|frame| frame.function == "_worker_loop") => dump.pid,
        _ => None,
    });
    process.rank.is_some()
        && dump.fact.named_rank.is_none()
        && pids.next().is_none_or(|first| pids.all(|pid| pid == first))
}

/// Whether the process logged a step after its stack was dumped.
pub fn went_on(process: &Process<'_>, dump: &Observation<'_>) -> bool {
    process.steps.last().is_some_and(|step| match step.file == dump.file {
        true => step.step.line > dump.fact.last_line().number,
        false => dump.last_time.or(dump.time).zip(step.time).is_some_and(|(dumped, stepped)| dumped.precedes(stepped)),
    })
}

/// Whether it is blocked in PyTorch on the GPU, on DDP's reductions or on a collective's result.
pub fn waits_for_device(frames: &[Frame]) -> bool {
    frames.last().is_some_and(|frame| {
        frame.file.contains("torch/")
            && (frame.file.contains("/distributed/")
                || frame.file.ends_with("parallel/distributed.py")
                || ["synchronize", "backward", "_engine_run_backward"].contains(&frame.function.as_str()))
    })
}

fn place(frames: &[Frame]) -> Option<(&str, u32)> {
    frames.last().map(|frame| (frame.file.as_str(), frame.line))
}
