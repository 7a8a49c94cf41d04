//! Settles how an attempt ended and which of its errors it outlived, once, before any analyzer runs.
//!
//! The scheduler's record outweighs a launcher's report, which outweighs the program's words. But a script that exits 0
//! does not undo the death of its ranks.

mod finish;
mod records;
mod survival;
mod trouble;
mod wait;
mod work;

use finish::Finish;
pub use trouble::{Survival, Trouble};
use work::Work;

use super::{Attempt, Exit, FileId};
use crate::Ending;
use crate::read::accounting::Record;
use crate::read::{Content, Line, Remark};
use crate::rules::Tag;

#[derive(Default)]
pub struct Outcome<'r> {
    pub ending: Ending,
    /// The line that shows the ending.
    pub proof: Option<(FileId, Line)>,
    /// Whether something other than an unknown message or a doubtful one shows that the job failed.
    pub has_failed: bool,
    /// Whether the work was seen to complete, whatever came afterwards.
    pub is_complete: bool,
    /// The wait or retry that an unfinished job's log ends in.
    pub endless_wait: Option<(FileId, &'r Remark)>,
    /// Every exception, severe message and line that a rule calls a finding, by file and line.
    pub troubles: Vec<Trouble<'r>>,
    /// The exits of commands that failed before the job's real work began. They are not in [`Attempt::exits`].
    pub helper_exits: Vec<Exit<'r>>,
    /// Slurm's records of the job's last run: the job's own and its steps'.
    pub records: Vec<(FileId, &'r Record)>,
}

pub fn settle(attempt: &mut Attempt<'_>) {
    let records = records::of_last_run(attempt);
    let (mut troubles, (work, finish)) =
        rayon::join(|| trouble::all(attempt), || (Work::of(attempt), Finish::of(attempt)));
    let is_of_helper = |exit: &Exit<'_>| {
        let is_one_of_many = attempt.process(exit.process).rank > Some(0);
        !is_one_of_many && !exit.is_of_job && finish.follows_whole_run(&work, exit.cited.file, exit.cited.line.number)
    };
    let (helper_exits, exits): (Vec<_>, Vec<_>) = attempt.exits.iter().cloned().partition(is_of_helper);
    let outcome = Outcome { helper_exits, records, ..Outcome::default() };
    let recorded = outcome.deciding_records().find(|(_, record)| record.is_failure());
    let recorded = recorded.map(|(file, record)| (file, &record.line));
    let reported = recorded.or(exits.first().map(|exit| (exit.cited.file, exit.cited.line)));

    let judge = survival::Judge::new(attempt, &work, &finish, &exits, reported.is_some(), &troubles);
    judge.decide(&mut troubles);
    trouble::raise_levels(&mut troubles);

    // Of a job that was just seen to run, an error that may have been caught is not the end.
    let may_be_dead = judge.has_failed || attempt.reading.present.is_none();
    let said = troubles.iter().filter(|trouble| may_be_dead && trouble.shows_death(attempt));
    let said = said.min_by_key(|trouble| !trouble.has_tag(Tag::Ending)).map(|own| (own.file, &own.fact.line));
    let owned = |(file, line): (FileId, &Line)| (file, line.clone());
    let state = |wanted: &[&str]| {
        let job = outcome.job_record().filter(|(_, job)| wanted.contains(&job.state.as_str()));
        job.map(|(file, job)| (file, job.line.clone()))
    };
    let is_inspected = attempt.artifacts().any(|(_, file, _)| matches!(file.content, Content::Inspection(_)));
    let wait = wait::endless(attempt);
    let (ending, proof) = if let Some(death) = reported.or(said) {
        (Ending::Died, Some(owned(death)))
    } else if let Some(running) = state(&["RUNNING", "SUSPENDED", "CONFIGURING", "PENDING"]) {
        (Ending::Running, Some(running))
    } else if is_inspected && outcome.job_record().is_none() {
        (Ending::Running, None)
    } else if let Some(end) = finish.proof(attempt, &troubles, wait.is_some()).or_else(|| state(&["COMPLETED"])) {
        (Ending::Finished, Some(end))
    } else if attempt.reading.present.is_some() {
        (Ending::Running, None)
    } else {
        let last_lines = attempt.processes.iter().filter_map(|process| process.tail.last());
        let last = last_lines.max_by_key(|cited| (cited.time.map(|time| time.latest), cited.line.number));
        (Ending::Unknown, last.map(|cited| owned((cited.file, cited.line))))
    };
    let is_complete = ending == Ending::Finished || (ending == Ending::Died && finish.is_announced());
    let endless_wait = wait.filter(|_| ending != Ending::Finished);
    attempt.outcome =
        Outcome { ending, proof, endless_wait, has_failed: judge.has_failed, is_complete, troubles, ..outcome };
    attempt.exits = exits;
}
