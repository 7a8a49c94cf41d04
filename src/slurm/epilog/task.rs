//! Decides what one call of the epilog has to do for its job, once it is no longer root.

use std::cell::{LazyCell, OnceCell};
use std::fs::File;
use std::time::UNIX_EPOCH;

use super::hook::{Caller, Hook};
use super::meeting::Meeting;
use super::{glance, tell};
use crate::pipeline::Pipeline;
use crate::read::Reading;
use crate::read::accounting::Record;
use crate::slurm::answer::{self, Answer};
use crate::slurm::command::Programs;
use crate::slurm::kernel::{Asker, KernelLog};
use crate::slurm::logs::Logs;
use crate::slurm::search::Search;
use crate::slurm::settings::Settings;
use crate::slurm::{node, now, variable};
use crate::{Category, Ending, Error, Options, Verdict};

/// The node may be running other jobs.
const MAX_THREADS: usize = 8;

pub struct Task<'a> {
    pub(super) hook: Hook,
    pub(super) settings: &'a Settings,
    pub(super) programs: Programs,
    pub(super) logs: Logs,
    has_asked: bool,
    /// A node that was down runs the epilog of its last job when it comes back.
    is_late: bool,
    /// What the controller said: one record, or one for each part of a heterogeneous job.
    pub(super) records: Vec<Record>,
    /// The start as Slurm gave it, which tells the runs of a requeued job apart.
    pub(super) run: Option<i64>,
}

/// Loading the rules takes longer than all else that most nodes do.
pub struct LazyPipeline<'a> {
    options: &'a Options,
    without_site_rules: &'a Options,
    pipeline: OnceCell<Result<Pipeline<'a>, String>>,
}

impl<'a> Task<'a> {
    pub fn new(hook: Hook, settings: &'a Settings, programs: Programs) -> Self {
        let logs = if hook.job.work_dir.is_absolute() { hook.job.logs() } else { Logs::default() };
        let is_late = hook.has_ended_long_ago();
        Self { is_late, run: hook.job.start, hook, settings, programs, logs, has_asked: false, records: Vec::new() }
    }

    pub fn run(mut self, kernel_log: Option<File>) -> Result<(), Error> {
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        let without_site_rules = &Options { threads: Some(threads), ..Options::default() };
        let options = &Options { patterns: self.settings.patterns.clone(), ..without_site_rules.clone() };
        let pipeline = LazyPipeline { options, without_site_rules, pipeline: OnceCell::new() };
        let kernel_log = LazyCell::new(|| kernel_log.and_then(|file| KernelLog::read(file).map_err(tell).ok()));

        // Without a status, a node other than the first needs to know how the job ended only if it has news.
        let wants_state = self.settings.ask_controller
            && self.hook.caller == Caller::Node
            && (self.hook.is_first() || self.news(kernel_log.as_ref(), &pipeline)?.is_some());
        if (!self.may_have_failed(wants_state) || self.has_recovered())
            && !self.failed_in_silence(&kernel_log, &pipeline)?
        {
            if self.hook.is_first() && self.hook.restarts > 0 && !self.logs.are_guessed {
                self.retire_earlier_report();
            }
            return Ok(());
        }
        let meeting = self.meet();
        let speaks_for_job = self.hook.is_first() || self.has_asked;
        let lacks_facts = self.is_unsure_of_logs()
            || self.hook.job.start.is_none()
            || self.hook.may_have_lost_node()
            || self.settings.ask_controller
            || variable("SLURM_HET_JOB_ID").is_some()
            || glance::shows_lost_node(&self.logs);
        if lacks_facts && !self.has_asked && (meeting.is_some() || speaks_for_job) {
            self.ask(meeting.as_ref());
        }
        let is_running_again =
            self.records.iter().any(|record| ["PENDING", "RUNNING"].contains(&record.state.as_str()));
        if self.is_late && (is_running_again || meeting.as_ref().is_some_and(Meeting::has_report)) {
            return Ok(());
        }
        self.settle_start();
        if self.logs.are_guessed {
            return Err(Error::message("cannot tell this job's log from others' without an answer from scontrol"));
        }

        let news = self.news(kernel_log.as_ref(), &pipeline)?;
        match (meeting.filter(|_| !self.logs.paths.is_empty()), news) {
            (Some(meeting), news) => self.report_together(&meeting, news, &pipeline),
            (None, news) if speaks_for_job || news.is_some() => {
                let logs = if speaks_for_job { self.logs.paths.clone() } else { Vec::new() };
                let delivery = self.report(logs, Vec::new(), news.unwrap_or_default(), speaks_for_job, &pipeline)?;
                // With no place to meet, only one call may tell of the job's report.
                if let Some(delivery) = delivery.filter(|_| self.hook.is_first() || !speaks_for_job) {
                    delivery.deliver(&self.hook, self.settings, self.logs.paths.first(), true);
                }
                Ok(())
            }
            (None, _) => Ok(()),
        }
    }

    /// Costs a job that ended well one look at the end of its log and, in a few cases, one question in all.
    fn may_have_failed(&mut self, wants_state: bool) -> bool {
        if self.settings.always || self.hook.has_bad_status() || glance::shows_trouble(&self.hook.job, &self.logs) {
            return true;
        }
        let cannot_look = self.logs.are_cut_off || (self.logs.paths.is_empty() && !self.hook.knows_outputs);
        let cannot_look = cannot_look || (self.settings.check_clean_exits && self.logs.are_guessed);
        let is_to_ask = wants_state
            || (cannot_look && self.hook.is_first())
            || (self.hook.is_deputy() && glance::fell_silent(&self.logs));
        if !is_to_ask {
            return false;
        }
        self.ask(None);
        self.records.iter().any(ended_badly) || glance::shows_trouble(&self.hook.job, &self.logs)
    }

    /// Whether a requeued job has now ended well. Its log and its steps' status still show the earlier run's trouble.
    fn has_recovered(&mut self) -> bool {
        if self.hook.restarts == 0 || self.hook.own_record().is_failure() || self.settings.always {
            return false;
        }
        if !self.has_asked {
            self.ask(self.meet().as_ref());
        }
        !self.records.is_empty()
            && !self.records.iter().any(ended_badly)
            && !glance::shows_trouble_since_requeue(&self.hook.job, &self.logs)
    }

    fn meet(&self) -> Option<Meeting> {
        let has_logs = !self.logs.paths.is_empty() || self.logs.are_cut_off || !self.hook.knows_outputs;
        let meeting = (has_logs && self.hook.caller != Caller::Controller)
            .then(|| Meeting::open(&self.hook.job, self.settings.deadline()))?;
        meeting.map_err(|error| tell(format_args!("cannot meet the other nodes: {error}"))).ok()
    }

    /// Whether a job that exited 0 had dead ranks or a NaN loss, if the site wants to know.
    fn failed_in_silence(
        &self,
        kernel_log: &LazyCell<Option<KernelLog>, impl FnOnce() -> Option<KernelLog>>,
        pipeline: &LazyPipeline<'_>,
    ) -> Result<bool, Error> {
        if !self.settings.check_clean_exits || self.logs.are_guessed || self.logs.paths.is_empty() {
            return Ok(false);
        }
        let has_events = |news: Reading| news.files.iter().any(node::is_kernel_log);
        if !self.hook.is_first() && !self.news(kernel_log.as_ref(), pipeline)?.is_some_and(has_events) {
            return Ok(false);
        }
        let pipeline = pipeline.get()?;
        let report = pipeline.diagnose(&pipeline.read_files(&self.with_files_beside(self.logs.paths.clone()))?);
        let is_earlier_runs =
            self.hook.restarts > 0 && report.findings.first().is_some_and(|top| top.category == Category::Scheduler);
        Ok((report.verdict == Verdict::Failed || report.job.ending == Ending::Died) && !is_earlier_runs)
    }

    fn is_unsure_of_logs(&self) -> bool {
        self.logs.are_guessed || (self.logs.paths.is_empty() && !self.hook.knows_outputs)
    }

    fn ask(&mut self, meeting: Option<&Meeting>) {
        self.has_asked = true;
        let job = &mut self.hook.job;
        let ask = || answer::ask_scontrol(&job.number, &self.programs);
        // What a hook within the job was told is out of date by the time of the nodes', and so is what an earlier run's was.
        let written = self.logs.paths.first().filter(|_| self.hook.restarts > 0).and_then(|log| log.metadata().ok());
        let name = format!("scontrol-{:?}-{}", self.hook.caller, written.map_or(0, |log| log.len()));
        let text = meeting.map_or_else(ask, |meeting| meeting.share(&name, ask)).map_err(tell).unwrap_or_default();
        let mut answer = Answer::of_scontrol(&text);
        let Some(own) = answer.rows.iter().position(|row| row.raw_job() == Some(&job.number)) else { return };
        // A job stays in that state until its nodes' epilogs are done.
        let is_completing = answer.rows[own].get("state") == Some("COMPLETING");
        self.is_late |= self.hook.caller == Caller::Node && self.hook.part.is_none() && !is_completing;
        // Of a job that is requeued for a lost node, nothing else shows it.
        let restarts = answer.rows[own].get("restarts").and_then(|count| count.parse::<u32>().ok());
        if is_completing && self.hook.counted_restarts.zip(restarts).is_some_and(|(then, now)| now > then) {
            answer.rows.iter_mut().for_each(|row| row.set("state", "REQUEUED"));
        }
        let row = &answer.rows[own];
        if self.hook.part.is_some() {
            // The first part's log need not be named as this part was told.
            job.outputs.clear();
        }
        job.learn(row);
        let is_own =
            |record: &Record| record.part().is_some() || record.raw_job.as_ref().unwrap_or(&record.job) == &job.number;
        self.records = answer.rows.iter().filter_map(|row| row.record(&mut { usize::MAX })).filter(is_own).collect();
        self.run = job.start;
        // A requeued job's record is already that of its next run, and ours has only just ended.
        job.start.take_if(|_| row.state() == "REQUEUED");
        job.end = None;
        self.logs = job.logs();
    }

    /// Without a start from Slurm, the birth of the log has to do, or else the last stretch of the job.
    fn settle_start(&mut self) {
        const LAST_STRETCH: i64 = 1800;
        let born = || self.logs.paths.first()?.metadata().ok()?.created().ok()?.duration_since(UNIX_EPOCH).ok();
        let earliest = now() - LAST_STRETCH;
        let guess = || born().and_then(|born| born.as_secs().try_into().ok()).unwrap_or(earliest).max(earliest);
        self.hook.job.start = self.hook.job.start.or_else(|| Some(guess()));
    }

    /// What only this node can know: its kernel's events and the job's files on its own disks.
    fn news(&self, kernel_log: Option<&KernelLog>, pipeline: &LazyPipeline<'_>) -> Result<Option<Reading>, Error> {
        let job = &self.hook.job;
        if self.hook.caller == Caller::Controller {
            return Ok(None);
        }
        let (number, sluid) = (self.hook.part.as_ref().unwrap_or(&job.number), variable("SLURM_JOB_SLUID"));
        let asker = Asker { uid: job.uid, job: Some(number), sluid: sluid.as_deref(), window: job.window() };
        let events = match kernel_log.filter(|log| log.has_records_in(&asker.window)) {
            Some(log) => log.excerpt(&self.hook.node, &asker, &pipeline.get()?.rules),
            None => String::new(),
        };
        let files =
            Search::new(job, &self.logs.paths, self.settings.patience()).in_node_folders(&self.settings.node_folders);
        if events.is_empty() && files.is_empty() {
            return Ok(None);
        }
        let mut reading = pipeline.get()?.read_files(&files)?;
        node::add_kernel_log(&mut reading, &events, &self.hook.node, pipeline.get()?)?;
        node::attribute(&mut reading, &self.hook.node, None);
        Ok(Some(reading))
    }
}

fn ended_badly(record: &Record) -> bool {
    match record.state.as_str() {
        "RUNNING" | "COMPLETED" => false,
        // When a heterogeneous job's script ends, Slurm cancels the later parts.
        "COMPLETING" | "CANCELLED" if record.part() > Some("0") => false,
        "COMPLETING" => record.is_failure(),
        _ => true,
    }
}

impl<'a> LazyPipeline<'a> {
    pub fn get(&self) -> Result<&Pipeline<'a>, Error> {
        let pipeline = self.pipeline.get_or_init(|| {
            let built_in_only = |mistake| {
                tell(format_args!("leaving out the site's rules: {mistake}"));
                Pipeline::new(self.without_site_rules)
            };
            Pipeline::new(self.options).or_else(built_in_only).map_err(|error| error.to_string())
        });
        pipeline.as_ref().map_err(Error::message)
    }
}
