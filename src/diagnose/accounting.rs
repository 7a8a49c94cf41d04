//! What Slurm's record of the job adds to its logs: how it ended, and on which nodes.

use super::candidate::{Candidate, Citation};
use super::claim::{Note, Proposal, numbered};
use super::rule_ids;
use crate::job::{Attempt, FileId, Signal};
use crate::ranges::fold_hosts;
use crate::read::accounting::Record;
use crate::rules::{Strength, Tag, wordings};
use crate::{Category, Role};

type Cited<'a> = (FileId, &'a Record);

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let (outcome, mut proposal) = (&attempt.outcome, Proposal::default());
    if let Some(job) = outcome.job_record() {
        add_ending(attempt, job, candidates, &mut proposal);
    }
    if let Some(killed) = outcome.deciding_records().find(|(_, record)| record.is_memory_kill()) {
        add_memory_kill(attempt, killed, candidates, &mut proposal);
    }
    let unopened = outcome.deciding_records().find(|(_, record)| record.could_not_open_output());
    proposal.candidates.extend(unopened.map(output_not_opened));
    proposal
}

fn output_not_opened<'a>((file, record): Cited<'a>) -> Candidate<'a> {
    Candidate {
        role: Role::Cause,
        strength: Strength::Indirect,
        title: format!("{} did not start, because Slurm could not open its output file", subject(record)).into(),
        evidence: vec![Citation::Line(file, &record.line)],
        ..Candidate::worded(&wordings::SLURM_OUTPUT_NOT_OPENED)
    }
}

fn subject(record: &Record) -> String {
    record.step.as_ref().map_or("The job".to_owned(), |step| format!("Step {step}"))
}

fn add_ending<'a>(
    attempt: &'a Attempt<'a>,
    (file, job): Cited<'a>,
    candidates: &[Candidate<'a>],
    proposal: &mut Proposal<'a>,
) {
    let is_node_failure = ["NODE_FAIL", "BOOT_FAIL", "REQUEUED"].contains(&job.state.as_str());
    let rule = match job.state.as_str() {
        _ if is_node_failure && !job.failed_nodes.is_empty() => rule_ids::SLURM_NODE_FAILURE,
        "NODE_FAIL" | "BOOT_FAIL" => rule_ids::SLURM_SOME_NODE_FAILED,
        "TIMEOUT" | "DEADLINE" => rule_ids::SLURM_TIME_LIMIT,
        "PREEMPTED" => rule_ids::SLURM_PREEMPTED,
        "REQUEUED" => rule_ids::SLURM_REQUEUED,
        "CANCELLED" => rule_ids::SLURM_CANCELLED,
        _ => return,
    };
    let Some(mut ending) = attempt.rules.find(rule).map(|id| Candidate::of_rule(&attempt.rules[id])) else { return };
    if rule == rule_ids::SLURM_NODE_FAILURE {
        let nodes = fold_hosts(&job.failed_nodes);
        ending.title = ending.title.replace("{host}", &nodes).into();
        ending.advice = ending.advice.replace("{host}", &nodes).into();
        ending.details.push(format!("Of the job's nodes, Slurm lists {nodes} as failed or down."));
        ending.hosts.clone_from(&job.failed_nodes);
    }
    match job.cancelled_by {
        Some(uid) if Some(uid) == job.uid => ending.details.push("Its own user cancelled it.".to_owned()),
        Some(0) => ending.details.push("Root cancelled it: an administrator, or a script of the site's.".to_owned()),
        Some(uid) => ending.details.push(format!("The user with id {uid} cancelled it.")),
        None => {}
    }
    if job.cancelled_by.is_some() {
        ending.advice = "Resubmit if that was a mistake.".into();
    }
    if let Some(limit) = job.limit_seconds.filter(|_| job.state == "TIMEOUT") {
        ending.details.push(format!("The limit was --time={}:{:02}:00.", limit / 3600, limit / 60 % 60));
    }
    ending.evidence.push(Citation::Line(file, &job.line));
    // The log may say the same, or say more exactly why a job was requeued or which node failed.
    let says_as_much = |logged: &Candidate<'_>| match rule {
        rule_ids::SLURM_REQUEUED => logged.category == Category::Scheduler && !logged.has_tag(Tag::Cancellation),
        rule_ids::SLURM_SOME_NODE_FAILED => logged.has_tag(Tag::NodeFailure),
        _ => logged.rule == rule,
    };
    add_or_confirm(ending, says_as_much, candidates, proposal);
}

fn add_memory_kill<'a>(
    attempt: &'a Attempt<'a>,
    (file, killed): Cited<'a>,
    candidates: &[Candidate<'a>],
    proposal: &mut Proposal<'a>,
) {
    let job = attempt.outcome.job_record().map(|(_, job)| job);
    let Some(id) = attempt.rules.find(rule_ids::SLURM_OOM_KILL) else { return };
    let mut kill = Candidate::of_rule(&attempt.rules[id]);
    kill.title = "The job ran out of host memory".into();
    kill.meaning = "Slurm recorded that the kernel killed one of its processes for exceeding the job's memory.".into();
    let requested = killed.requested_memory.as_ref().or(job.and_then(|job| job.requested_memory.as_ref()));
    if let Some((peak, requested)) = killed.peak_memory.as_ref().zip(requested) {
        kill.details.push(format!("The job asked for {requested}; its largest task was last seen holding {peak}."));
    }
    kill.evidence.push(Citation::Line(file, &killed.line));
    add_or_confirm(kill, |logged| logged.has_tag(Tag::OomKill), candidates, proposal);
}

fn add_or_confirm<'a>(
    new: Candidate<'a>,
    is_same: impl Fn(&Candidate<'a>) -> bool,
    candidates: &[Candidate<'a>],
    proposal: &mut Proposal<'a>,
) {
    let Some((id, logged)) = numbered(candidates).find(|(_, logged)| logged.is_failure() && is_same(logged)) else {
        return proposal.candidates.push(new);
    };
    let advice = Some(new.advice).filter(|_| logged.has_tag(Tag::Cancellation));
    proposal.note(id, Note { advice, evidence: new.evidence, details: new.details, ..Note::default() });
}

/// All there is to say when the logs show nothing.
pub fn bare_status<'a>((file, record): Cited<'a>) -> Option<Candidate<'a>> {
    const SHELL_SIGNAL: u8 = 128;
    if record.state != "FAILED" && (record.exit_code, record.signal) == (0, 0) {
        return None;
    }
    let who = subject(record);
    let signal = if record.signal == 0 { record.exit_code.saturating_sub(SHELL_SIGNAL) } else { record.signal };
    let name = Signal::numbered(signal.into()).map_or(format!("signal {signal}"), |known| known.name.to_owned());
    let (role, category, title) = match i32::from(signal) {
        // From 24.11 a job whose node fails has this status too, and only the controller's state tells the two apart.
        libc::SIGHUP if record.signal != 0 && record.step.is_none() && record.state != "FAILED" => {
            (Role::Symptom, Category::Unknown, "The job lost a node, or was ended by SIGHUP".to_owned())
        }
        libc::SIGKILL | libc::SIGTERM => (Role::Cause, Category::Killed, format!("{who} was killed by {name}")),
        libc::SIGSEGV | libc::SIGABRT | libc::SIGBUS | libc::SIGILL | libc::SIGFPE => {
            (Role::Cause, Category::Crash, format!("{who} crashed with {name}"))
        }
        _ if record.signal != 0 => (Role::Cause, Category::Killed, format!("{who} was ended by {name}")),
        _ => (Role::Symptom, Category::Unknown, format!("{who} exited with code {}", record.exit_code)),
    };
    let hidden = hidden_signal(record);
    let doubt = hidden.map(|signal| {
        let whole = record.exit_code + SHELL_SIGNAL;
        format!("Up to 25.05, sacct prints {whole} as {}. That would mean {}.", record.exit_code, signal.name)
    });
    let title = match hidden {
        Some(signal) => format!("{title}, which may stand for {}", signal.name),
        None => title,
    };
    let candidate = Candidate {
        details: Vec::from_iter(doubt),
        variant: format!("{}:{}", record.exit_code, record.signal),
        role,
        category,
        strength: Strength::Indirect,
        title: title.into(),
        evidence: vec![Citation::Line(file, &record.line)],
        ..Candidate::worded(&wordings::SLURM_EXIT_STATUS)
    };
    Some(if role == Role::Symptom { candidate.tagged(Tag::Summary) } else { candidate.tagged(Tag::BareStatus) })
}

/// The signal behind a code that `sacct` may have shortened. Programs use the other small codes for themselves.
fn hidden_signal(record: &Record) -> Option<Signal> {
    const USUAL: [i32; 5] = [libc::SIGABRT, libc::SIGBUS, libc::SIGKILL, libc::SIGSEGV, libc::SIGTERM];
    let may_hide_one = record.may_lack_128 && record.signal == 0 && USUAL.contains(&record.exit_code.into());
    Signal::numbered(record.exit_code.into()).filter(|_| may_hide_one)
}
