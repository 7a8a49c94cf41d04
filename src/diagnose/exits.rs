//! Makes candidates of processes that ended without a word of their own.

use rustc_hash::FxHashSet;

use super::accounting;
use super::candidate::{Candidate, Citation, FirstLines, well_before};
use super::claim::{Claim, Proposal, causes};
use super::faults::node_records::is_record;
use crate::job::{Attempt, Exit, ExitStatus, FileId, ProcessId, Signal};
use crate::rules::wordings::{self, Wording};
use crate::rules::{Strength, Tag};
use crate::{Category, Role};

const SIGHUP: ExitStatus = ExitStatus::Signal(1);
const SIGINT: ExitStatus = ExitStatus::Signal(2);
const SIGILL: ExitStatus = ExitStatus::Signal(4);
const SIGTRAP: ExitStatus = ExitStatus::Signal(5);
const SIGABRT: ExitStatus = ExitStatus::Signal(6);
const SIGBUS: ExitStatus = ExitStatus::Signal(7);
const SIGFPE: ExitStatus = ExitStatus::Signal(8);
const SIGKILL: ExitStatus = ExitStatus::Signal(9);
const SIGSEGV: ExitStatus = ExitStatus::Signal(11);
const SIGTERM: ExitStatus = ExitStatus::Signal(15);

/// The fatal errors that could account for an exit.
pub struct Errors {
    pub in_process: FxHashSet<ProcessId>,
    /// Where the first timeout or lost peer was logged.
    pub first_victim: Option<(FileId, u64)>,
    /// Whether some have no known rank, and so could be anyone's.
    has_unattributed: bool,
    has_unattributed_crash: bool,
    has_cause: bool,
    has_any: bool,
}

impl Errors {
    pub fn among(attempt: &Attempt<'_>, candidates: &[Candidate<'_>]) -> Self {
        let own: Vec<_> = candidates.iter().filter(|candidate| is_own_error(attempt, candidate)).collect();
        let fatal = || own.iter();
        let of_ranks =
            fatal().flat_map(|candidate| candidate.ranks.iter().filter_map(|&rank| attempt.process_of_rank(rank)));
        Self {
            in_process: fatal().filter_map(|candidate| candidate.process).chain(of_ranks).collect(),
            first_victim: fatal().filter(|error| error.is_of_victim()).filter_map(|victim| victim.position).min(),
            has_unattributed: fatal().any(|candidate| {
                candidate.ranks.is_empty() && candidate.process.is_none_or(|id| attempt.process(id).rank.is_none())
            }),
            has_unattributed_crash: fatal()
                .any(|candidate| candidate.category == Category::Crash && candidate.ranks.is_empty()),
            has_cause: fatal().any(|candidate| candidate.role == Role::Cause),
            has_any: fatal().next().is_some(),
        }
    }
}

/// Whether it is something that a worker died of, rather than a word from outside.
pub fn is_own_error(attempt: &Attempt<'_>, candidate: &Candidate<'_>) -> bool {
    let is_outside =
        [Tag::Wrapper, Tag::Ending, Tag::Exit].into_iter().any(|tag| candidate.has_tag(tag)) || candidate.printed_late;
    candidate.role != Role::Warning && !is_outside && candidate.process.is_some_and(|id| !attempt.process(id).is_kernel)
}

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let errors = Errors::among(attempt, candidates);
    let has_ranked_exit = attempt.exits.iter().any(|exit| attempt.process(exit.process).rank.is_some());
    let is_announced =
        |tag| candidates.iter().any(|candidate| candidate.role != Role::Warning && candidate.has_tag(tag));
    let (kills_itself, is_cleaned_up) = (is_announced(Tag::KillsItself), is_announced(Tag::CleanUp));
    // `Observed flight recorder dump signal from another rank` means that some watchdog is about to abort its process.
    let has_watchdog_fired = attempt.tagged(Tag::DumpSignal).next().is_some();
    let first_timeout = candidates.iter().find(|candidate| candidate.is_failure() && candidate.has_tag(Tag::Timeout));
    let first_death = causes(candidates).find(|(_, candidate)| {
        candidate.strength > Strength::Vague && candidate.exception_kind.is_some_and(|kind| kind.ends_process())
    });
    for (index, exit) in attempt.exits.iter().enumerate() {
        let mut candidate = describe(exit).in_process(attempt, exit.process).tagged(Tag::Exit);
        let process = attempt.process(exit.process);
        let is_first = exit.named_first || attempt.exits[0].cited.line == exit.cited.line;
        let is_stop = matches!(exit.status, SIGTERM | SIGKILL | SIGHUP | SIGINT);
        let is_unseen = process.rank.is_none_or(|rank| !attempt.coverage.covers(rank));
        let has_own_error = process.is_single && errors.in_process.contains(&exit.process);
        let is_accounted_for = match exit.status {
            _ if is_stop && process.stopped_by_launcher => true,
            // SGLang kills its own processes after `SIGQUIT received. … It usually means one child failed.`
            SIGKILL => has_own_error || kills_itself,
            // `srun: Terminating StepId=7001.0`
            SIGTERM if is_cleaned_up => true,
            SIGABRT
                if (is_unseen && has_watchdog_fired)
                    || first_timeout.is_some_and(|own| well_before(own.time, candidate.time)) =>
            {
                true
            }
            // The ranks that are left crash as they lose their peers, and the script passes the first status on.
            ExitStatus::Signal(_)
                if !is_first && !is_stop && first_death.is_some_and(|(_, own)| own.came_before(&candidate)) =>
            {
                true
            }
            _ if exit.is_of_job && index > 0 => true,
            ExitStatus::Code(_) if process.rank.is_none() => errors.has_any || has_ranked_exit || index > 0,
            ExitStatus::Code(1) | SIGABRT => {
                has_own_error
                    || errors.has_unattributed
                    || (errors.has_any && is_unseen)
                    || (errors.has_cause && !is_first)
            }
            ExitStatus::Code(_) => has_own_error || errors.has_cause,
            ExitStatus::Signal(_) => has_own_error || (errors.has_unattributed_crash && process.rank.is_none()),
        };
        if is_accounted_for {
            candidate.role = Role::Symptom;
            candidate = candidate.tagged(Tag::Routine);
        } else if is_stop && (!is_first || exit.status == SIGTERM && !exit.named_first) {
            // Schedulers clear up with these after something else has ended the job.
            candidate.strength = Strength::Vague;
            candidate = candidate.tagged(Tag::Ending);
        } else if is_unseen && matches!(exit.status, ExitStatus::Code(_)) {
            candidate.details.push("No output in these files is labelled as its own.".to_owned());
            candidate.look_at.ranks.clone_from(&candidate.ranks);
        } else if is_first && errors.first_victim.is_some() {
            candidate.strength = candidate.strength.max(Strength::Indirect);
        }
        proposal.candidates.push(candidate);
    }
    // A kernel's event counts only against a job that failed, which Slurm's status may be alone in showing.
    if attempt.exits.is_empty()
        && candidates.iter().all(|candidate| !candidate.is_failure() || is_record(attempt, candidate))
    {
        proposal.candidates.extend(attempt.outcome.deciding_records().find_map(accounting::bare_status));
    }
    for exit in &attempt.outcome.helper_exits {
        let mut helper = Candidate { hosts: Vec::new(), ..describe(exit) };
        helper
            .mark_survived("It was an earlier command of the script; the job's work began after it, and was finished.");
        proposal.candidates.push(helper);
    }
    mark_errors_of_next_commands(candidates, &mut proposal);
    proposal
}

/// A job script goes on after its launcher has reported a death, and its next command misses that run's results.
fn mark_errors_of_next_commands(candidates: &[Candidate<'_>], proposal: &mut Proposal<'_>) {
    let is_death = |candidate: &&Candidate<'_>| {
        candidate.is_cause()
            && candidate.strength > Strength::Vague
            && [Tag::Sigkill, Tag::Sigsegv, Tag::Sigbus, Tag::Sigill].into_iter().any(|tag| candidate.has_tag(tag))
    };
    let deaths = FirstLines::of(
        candidates.iter().chain(&proposal.candidates).filter(is_death).filter_map(|candidate| candidate.position),
    );
    for (id, error) in
        causes(candidates).filter(|(_, candidate)| candidate.ranks.is_empty() && candidate.exception_kind.is_some())
    {
        if deaths.precede(error.position)
            && matches!(error.category, Category::Exception | Category::Storage | Category::Data)
        {
            proposal.claim(id, Claim::Aftermath);
        }
    }
}

fn describe<'a>(exit: &Exit<'a>) -> Candidate<'a> {
    let (wording, tag, strength, setting) = kind_of(exit.status);
    let title = match exit.status {
        ExitStatus::Code(code) => format!("{{who}} exited with code {code}"),
        ExitStatus::Signal(number) => match Signal::numbered(number) {
            Some(signal) => format!("{{who}} died of {} ({})", signal.name, signal.description.to_lowercase()),
            None => format!("{{who}} died of signal {number}"),
        },
    };
    let candidate = Candidate {
        variant: title.clone(),
        role: Role::Cause,
        strength,
        time: exit.cited.time,
        position: Some((exit.cited.file, exit.cited.line.number)),
        title: title.into(),
        evidence: vec![Citation::Line(exit.cited.file, exit.cited.line)],
        settings: Vec::from_iter(setting.map(str::to_owned)),
        ..Candidate::worded(wording)
    };
    candidate.tagged(tag)
}

/// Its wording, its tag, how much it says of the fault, and the setting that would show more next time.
fn kind_of(status: ExitStatus) -> (&'static Wording, Tag, Strength, Option<&'static str>) {
    use Strength::{Direct, Indirect, Vague};
    const SHOW_STACK: Option<&str> = Some("PYTHONFAULTHANDLER=1");
    match status {
        ExitStatus::Code(_) => (&wordings::EXIT_CODE, Tag::ExitCode, Vague, Some("PYTHONUNBUFFERED=1")),
        SIGSEGV => (&wordings::EXIT_SEGMENTATION_FAULT, Tag::Sigsegv, Direct, SHOW_STACK),
        SIGILL | SIGTRAP | SIGFPE => (&wordings::EXIT_BAD_INSTRUCTION, Tag::Sigill, Direct, SHOW_STACK),
        SIGBUS => (&wordings::EXIT_BUS_ERROR, Tag::Sigbus, Direct, SHOW_STACK),
        SIGABRT => (&wordings::EXIT_ABORT, Tag::Sigabrt, Indirect, SHOW_STACK),
        SIGKILL => (&wordings::EXIT_KILLED, Tag::Sigkill, Indirect, None),
        ExitStatus::Signal(_) => (&wordings::EXIT_SIGNAL, Tag::Sigterm, Indirect, None),
    }
}
