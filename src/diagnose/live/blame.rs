//! Tells the processes that wait from those that they wait for, and whether that is a hang or only a pause.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::members::{Member, system_call};
use crate::diagnose::candidate::Candidate;
use crate::diagnose::silence::Silence;
use crate::diagnose::waits::{Operation, are_few, commonest, own_frame, place_of, waits_for_device};
use crate::job::Attempt;
use crate::ranges::name_ranks;
use crate::read::live::{AwaitedKind, Probe};
use crate::rules::wordings::{self, Wording};
use crate::rules::{Mark, Scope, Strength, Tag};
use crate::units::duration;
use crate::{ActionKind, Frame, LookAt, Role};

const NETWORK_FILE_SYSTEMS: [&str; 9] = ["nfs", "lustre", "gpfs", "beegfs", "ceph", "wekafs", "cifs", "fuse", "panfs"];

type Side<'m, 'a> = Vec<&'m Member<'a>>;

pub fn find<'a>(
    attempt: &'a Attempt<'a>,
    members: &[Member<'a>],
    silence: Option<Silence<'a>>,
) -> Option<Candidate<'a>> {
    let (waiting, elsewhere) = sides(members);
    let is_dump = members.iter().all(|member| member.probe.is_none());
    let probes = || waiting.iter().chain(&elsewhere).filter_map(|member| member.probe);
    let waiters_moved =
        2 * waiting.iter().filter(|member| member.probe.is_some_and(|probe| probe.has_moved)).count() > waiting.len();
    let is_announced = silence.as_ref().is_some_and(|own| own.is_announced && !own.is_stall());
    let is_working = !elsewhere.is_empty() && elsewhere.iter().all(|own| is_at_work(attempt, own, is_announced));
    // Ranks that all stand alike may be importing together, or passing through collectives without logging.
    let most_have_woken = 2 * probes().filter(|probe| probe.has_woken).count() > members.len();
    let may_all_work = elsewhere.is_empty() && (most_have_woken || !waiting.iter().any(|own| is_in_collective(own)));
    let is_hung = match &silence {
        Some(silence) => {
            !waiters_moved && if is_working || may_all_work { silence.is_stall() } else { silence.is_unusual() }
        }
        // Nobody takes dumps by hand of a job that looks well.
        None if is_dump => members.len() > 1 && !attempt.outcome.is_complete,
        None => !is_working && !may_all_work && !most_have_woken && probes().all(|probe| !probe.has_moved),
    };
    if !is_hung {
        return None;
    }
    let since = silence.as_ref().map(|own| format!(" for {}", duration(own.seconds))).unwrap_or_default();
    let can_blame_the_rest =
        elsewhere.len() <= waiting.len() || elsewhere.iter().all(|member| member.probe.is_some_and(is_frozen));
    let mut found = match &elsewhere[..] {
        [] => all_wait(attempt, &waiting, &since)?,
        _ if can_blame_the_rest && !is_working => awaited(attempt, &elsewhere, &waiting, &since),
        _ => unclear(attempt, &elsewhere, &waiting, &since, is_dump)?,
    };
    if let Some(silence) = silence {
        found.details.extend(Some(silence.sentence()).filter(|_| found.is_cause()));
        found.evidence.extend(silence.evidence);
    } else if !is_dump {
        found.details.push("No log shows how long this has lasted; the two looks were a second apart.".to_owned());
        found.strength = found.strength.min(Strength::Indirect);
    }
    Some(found)
}

/// Those that wait for others, and the rest.
fn sides<'m, 'a>(members: &'m [Member<'a>]) -> (Side<'m, 'a>, Side<'m, 'a>) {
    let is_free = |member: &Member<'_>| !member.probe.is_some_and(is_frozen);
    // NCCL's collectives return at once, and their callers stop at whichever later line needs the result.
    let crowd = commonest(members.iter().filter(|own| is_free(own)).map(place));
    let crowd = crowd
        .filter(|&(_, count)| (count > 1 && 2 * count > members.len()) || members.iter().any(|own| !is_free(own)))
        .map(|(crowd, _)| crowd);
    let has_collective = members.iter().any(is_in_collective);
    members
        .iter()
        .partition(|own| is_free(own) && (is_in_collective(own) || (!has_collective && Some(place(own)) == crowd)))
}

fn is_in_collective(member: &Member<'_>) -> bool {
    Operation::of_stack(member.frames) != Operation::Unknown || waits_for_device(member.frames)
}

fn place<'a>(member: &Member<'a>) -> (&'a str, u32) {
    let by_call = || member.probe.map_or("", |probe| &probe.system_call);
    let frame = own_frame(member.frames).or(member.frames.last());
    frame.map_or_else(|| (by_call(), 0), |frame| (&frame.file, frame.line))
}

/// Stopped, in uninterruptible sleep, or blocked on a file, a lock or a named pipe: no collective does that.
fn is_frozen(probe: &Probe) -> bool {
    let is_on_file = probe.awaited.as_ref().is_some_and(|awaited| {
        awaited.kind != AwaitedKind::Socket
            && !awaited.name.starts_with("/dev/")
            && !awaited.name.starts_with("pipe:")
            && !awaited.name.starts_with("anon_inode:")
    });
    matches!(&*probe.state, "T" | "t" | "Z")
        || ((probe.state == "D" || is_on_file) && !probe.has_woken && !probe.has_traffic && !probe.has_moved)
}

/// Moving data, going from function to function, or in a save, an evaluation, a load or an import without being blocked.
fn is_at_work(attempt: &Attempt<'_>, member: &Member<'_>, is_announced: bool) -> bool {
    let Some(probe) = member.probe.filter(|probe| !is_frozen(probe) && !member.workers.iter().any(is_frozen)) else {
        return false;
    };
    let is_long_work = |frame: &Frame| {
        let text = format!("in {}(): ", frame.function);
        frame.file.contains("importlib._bootstrap")
            || !attempt
                .rules
                .further_marks(text.as_bytes(), &[Mark::Saving, Mark::Evaluation, Mark::Loading])
                .is_empty()
    };
    is_announced
        || probe.has_traffic
        || probe.has_moved
        || member.workers.iter().any(|probe| probe.has_traffic)
        || member.frames.iter().any(is_long_work)
}

/// The worker that a process waits for: one that is in the user's code, while the process waits on a queue or a child.
fn awaited_worker<'a>(member: &Member<'a>) -> Option<&'a Probe> {
    const CHANNELS: [&str; 5] = ["multiprocessing/", "utils/data/", "subprocess.py", "queue.py", "concurrent/"];
    let probe = member.probe.filter(|probe| !is_frozen(probe))?;
    let is_channel = |frame: &Frame| CHANNELS.iter().any(|part| frame.file.contains(part));
    let library = &member.frames[member.frames.iter().rposition(Frame::is_user_code).map_or(0, |own| own + 1)..];
    let waits = library.iter().any(is_channel)
        || probe.system_call == "wait"
        || probe.awaited.as_ref().is_some_and(|awaited| awaited.kind == AwaitedKind::Pipe);
    // A forked worker has its parent's frames below its own, and an idle one ends in a queue.
    let is_busy = |worker: &&Probe| {
        worker.frames.iter().rfind(|frame| frame.is_user_code() || is_channel(frame)).is_some_and(Frame::is_user_code)
    };
    let frozen = member.workers.iter().find(|worker| is_frozen(worker) && worker.state != "Z");
    frozen.or_else(|| member.workers.iter().find(is_busy)).filter(|_| waits)
}

/// ` at data.py:88`, or nothing without a frame of the user's.
fn at_own_line(member: &Member<'_>) -> String {
    own_frame(member.frames).map(|frame| format!(" at {}", place_of(frame))).unwrap_or_default()
}

/// `in open('shard-412') at data.py:88`.
fn doing(frames: &[Frame], probe: Option<&Probe>) -> String {
    let at = own_frame(frames).or(frames.last()).map(|frame| format!(" at {}", place_of(frame))).unwrap_or_default();
    let function = || own_frame(frames).or(frames.last()).map(|frame| frame.function.clone());
    match probe {
        Some(probe) if matches!(&*probe.state, "T" | "t") => format!("stopped by a signal or a debugger{at}"),
        Some(probe) if is_frozen(probe) && probe.awaited.is_some() => {
            format!("in {}{at}", system_call(probe).unwrap_or_default())
        }
        Some(probe) if probe.state == "D" && is_frozen(probe) => format!("in uninterruptible sleep{at}"),
        Some(probe) if probe.state == "R" => {
            format!("computing{}{at}", function().map(|name| format!(" in {name}")).unwrap_or_default())
        }
        _ => format!(
            "in {}{at}",
            function().or_else(|| probe.and_then(system_call)).unwrap_or_else(|| "its own code".to_owned())
        ),
    }
}

/// The first of those at the commonest place, and how many stand there.
fn typical<'m, 'a>(members: &[&'m Member<'a>]) -> Option<(&'m Member<'a>, usize)> {
    let (usual, count) = commonest(members.iter().map(|own| place(own)))?;
    Some((members.iter().find(|own| place(own) == usual)?, count))
}

/// `511 ranks wait for it in all_reduce at train.py:140`.
fn who_waits(waiting: &[&Member<'_>], whom: &str) -> Option<String> {
    let (model, count) = typical(waiting)?;
    let call = match (Operation::of_traceback(model.frames), own_frame(model.frames)) {
        (Operation::Unknown, _) => doing(model.frames, model.probe.filter(|probe| probe.state != "R")),
        (operation, frame) => {
            format!("in {operation}{}", frame.map(|frame| format!(" at {}", place_of(frame))).unwrap_or_default())
        }
    };
    let noun = if waiting.iter().all(|own| own.rank.is_some()) { "rank" } else { "other" };
    let who = if waiting.len() == 1 { format!("1 {noun} waits") } else { format!("{} {noun}s wait", waiting.len()) };
    Some(format!(
        "{who}{whom}{} {call}",
        if count < waiting.len() { format!(", {count} of them") } else { String::new() }
    ))
}

fn awaited<'a>(
    attempt: &'a Attempt<'a>,
    culprits: &[&Member<'a>],
    waiting: &[&Member<'a>],
    since: &str,
) -> Candidate<'a> {
    let first = culprits.iter().find(|member| member.probe.is_some_and(is_frozen)).unwrap_or(&culprits[0]);
    let worker = awaited_worker(first);
    let tense = if since.is_empty() { "is" } else { "has been" };
    let what = match worker {
        Some(worker) => {
            let at = at_own_line(first);
            format!("{tense} waiting{at}{since} for its worker, which is {}", doing(&worker.frames, Some(worker)))
        }
        None => format!("{tense} {}{since}", doing(first.frames, first.probe)),
    };
    let (alike, whom) = (
        culprits.iter().all(|own| place(own) == place(first)),
        if culprits.len() > 1 { " for them" } else { " for it" },
    );
    let others = match (culprits.len() - 1, alike) {
        (0, _) => String::new(),
        (more, true) => format!(", like {more} more"),
        (more, false) => format!(", and {more} more are elsewhere"),
    };
    let waiters = who_waits(waiting, whom).map(|text| format!("; {text}")).unwrap_or_default();
    let stuck = worker.or(first.probe);
    let (wording, meaning) = explain(stuck, culprits.iter().chain(waiting).copied());
    let is_seen =
        first.probe.is_some_and(is_frozen) || (!first.frames.is_empty() && are_few(culprits.len(), waiting.len()));
    let evidence = [first.cite(attempt)].into_iter().chain(worker.map(|worker| first.cite_probe(attempt, worker)));
    let candidate = Candidate {
        strength: if is_seen && first.probe.is_some() { Strength::Direct } else { Strength::Indirect },
        title: format!("{} {what}{others}{waiters}", first.name()).into(),
        meaning: meaning.map_or(wording.meaning.into(), Cow::Owned),
        action: (*wording == wordings::HANG_STUCK_FILE_SYSTEM).then_some(ActionKind::Retry),
        traceback: Cow::Borrowed(first.frames),
        evidence: evidence.chain(waiting.first().map(|own| own.cite(attempt))).collect(),
        ..blaming(attempt, culprits).reworded(wording)
    };
    [Tag::Ending, Tag::Exit].into_iter().fold(candidate, |candidate, tag| candidate.explaining(tag, Scope::Job))
}

/// The wording, and the meaning if that holds values.
fn explain<'m, 'a: 'm>(
    probe: Option<&Probe>,
    mut all: impl Iterator<Item = &'m Member<'a>>,
) -> (&'static Wording, Option<String>) {
    let Some(probe) = probe else { return (&wordings::HANG_STUCK, None) };
    let file_system = probe.awaited.as_ref().and_then(|awaited| awaited.file_system.as_deref());
    let remote = file_system.filter(|own| NETWORK_FILE_SYSTEMS.iter().any(|kind| own.starts_with(kind)));
    match (&*probe.state, probe.awaited.as_ref().filter(|_| is_frozen(probe)).map(|own| (own.kind, own.holder))) {
        ("T" | "t", _) => (&wordings::HANG_STUCK_STOPPED, None),
        (_, Some((AwaitedKind::Lock, holder))) => {
            let rank =
                holder.and_then(|pid| all.find(|own| own.pid == Some(pid))?.rank).map(|rank| format!("rank {rank}"));
            let holder = rank
                .or(holder.map(|pid| format!("process {pid}")))
                .unwrap_or_else(|| "a process on another node, or one that has gone".to_owned());
            (&wordings::HANG_STUCK_LOCK, Some(format!("The lock is held by {holder}.")))
        }
        (_, Some((AwaitedKind::Pipe, _))) => (&wordings::HANG_STUCK_PIPE, None),
        (state, _) if remote.is_some() && is_frozen(probe) => {
            let meaning = remote.map(|kind| format!("The {kind} file system does not answer it (state {state})."));
            (&wordings::HANG_STUCK_FILE_SYSTEM, meaning)
        }
        ("D", _) if is_frozen(probe) => (&wordings::HANG_STUCK_IN_KERNEL, None),
        ("R", _) => {
            let meaning = format!("It uses {}% of a core, and both looks found it there.", probe.cpu_percent);
            (&wordings::HANG_STUCK_COMPUTING, Some(meaning))
        }
        _ => (&wordings::HANG_STUCK, None),
    }
}

/// Nobody is outside a collective: a few are in another one, or those that are awaited have no stack.
fn all_wait<'a>(attempt: &'a Attempt<'a>, waiting: &[&Member<'a>], since: &str) -> Option<Candidate<'a>> {
    let operation = |member: &Member<'_>| Operation::of_traceback(member.frames);
    let (usual, _) = commonest(waiting.iter().map(|own| operation(own)))?;
    let (most, odd): (Side<'_, '_>, Side<'_, '_>) = waiting.iter().partition(|own| operation(own) == usual);
    let seen: BTreeSet<u32> = waiting.iter().filter_map(|own| own.rank).collect();
    let unseen: Vec<u32> =
        (0..attempt.coverage.rank_count).filter(|rank| seen.len() == waiting.len() && !seen.contains(rank)).collect();
    let is_plain = |operation: Operation| operation != Operation::Unknown && !operation.is_point_to_point();
    if let Some(first) = odd.first()
        && unseen.is_empty()
        && most.len() > 1
        && are_few(odd.len(), most.len())
        && is_plain(usual)
        && odd.iter().all(|own| is_plain(operation(own)))
    {
        let at = at_own_line(first);
        return Some(Candidate {
            strength: Strength::Indirect,
            title: format!("{} waits in {}{at}, while {}", first.name(), operation(first), who_waits(&most, "")?)
                .into(),
            traceback: Cow::Borrowed(first.frames),
            evidence: vec![first.cite(attempt), most[0].cite(attempt)],
            ..blaming(attempt, &odd).reworded(&wordings::COLLECTIVE_OUT_OF_STEP)
        });
    }
    let named = typical(waiting)?.0;
    let other = waiting.iter().find(|own| operation(own) != operation(named));
    let (meaning, advice) = match (&unseen[..], other) {
        ([], Some(first)) if is_plain(operation(named)) && is_plain(operation(first)) => {
            let at = at_own_line(first);
            let rest =
                "If both calls are of one group, the ranks are out of step; the stacks do not show which side erred.";
            (
                format!("{} is in {}{at} instead. {rest}", first.name(), operation(first)),
                wordings::COLLECTIVE_OUT_OF_STEP.advice,
            )
        }
        ([], _) => {
            (wordings::HANG_UNEXPLAINED_ALIKE_STACKS.meaning.to_owned(), wordings::HANG_UNEXPLAINED_ALIKE_STACKS.advice)
        }
        _ => (
            format!(
                "There is no stack of {}: no such process was found, or its node did not answer.",
                name_ranks(&unseen)
            ),
            wordings::HANG_UNEXPLAINED_MISSING_STACK.advice,
        ),
    };
    let summary = Candidate {
        role: Role::Symptom,
        title: format!("The job has stood still{since}: {}", who_waits(waiting, "")?).into(),
        meaning: meaning.into(),
        advice: advice.into(),
        look_at: LookAt { hosts: attempt.hosts_of_ranks(&unseen), ranks: unseen },
        evidence: [named].iter().chain(other).map(|own| own.cite(attempt)).collect(),
        ..Candidate::worded(&wordings::HANG_UNEXPLAINED)
    };
    Some(summary.tagged(Tag::Summary))
}

/// Those that are elsewhere are at work, or too many to be blamed.
fn unclear<'a>(
    attempt: &'a Attempt<'a>,
    elsewhere: &[&Member<'a>],
    waiting: &[&Member<'a>],
    since: &str,
    is_dump: bool,
) -> Option<Candidate<'a>> {
    let first = elsewhere.first().filter(|_| !is_dump || !waiting.is_empty())?;
    let suspects = if elsewhere.len() <= waiting.len() { elsewhere } else { &[] };
    let Candidate { ranks, hosts, .. } = blaming(attempt, suspects);
    let summary = Candidate {
        role: Role::Symptom,
        title: format!("The job has made no progress{since}, and its stacks do not show that it is stuck").into(),
        meaning: format!("{} is {}, and may only be slow.", first.name(), doing(first.frames, first.probe)).into(),
        details: who_waits(waiting, "").into_iter().collect(),
        look_at: LookAt { ranks, hosts },
        evidence: vec![first.cite(attempt)],
        ..Candidate::worded(&wordings::HANG_UNEXPLAINED_MAYBE_SLOW)
    };
    Some(summary.tagged(Tag::Summary))
}

fn blaming<'a>(attempt: &Attempt<'_>, members: &[&Member<'_>]) -> Candidate<'a> {
    let ranks: Vec<u32> = members.iter().filter_map(|own| own.rank).collect();
    let hosts: BTreeSet<&str> = members.iter().filter_map(|own| own.host).collect();
    let process = ranks.first().filter(|_| ranks.len() == 1).and_then(|&rank| attempt.process_of_rank(rank));
    Candidate {
        role: Role::Cause,
        process,
        ranks,
        hosts: hosts.into_iter().map(str::to_owned).collect(),
        ..Candidate::default()
    }
}
