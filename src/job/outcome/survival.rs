//! Judges each trouble by what came after it: handled errors, retries, start-up probes and noise at teardown are outlived.

use rustc_hash::{FxHashMap, FxHashSet};

use super::finish::Finish;
use super::trouble::{Survival, Trouble};
use super::work::{CLOCK_MARGIN, Work};
use crate::Category;
use crate::job::{Attempt, Exit, ExitStatus, FileId, ProcessId, TimeInterval};
use crate::read::{ExceptionKind, Level};
use crate::rules::{Fatality, RuleRole, Strength, Tag};

pub struct Judge<'a> {
    attempt: &'a Attempt<'a>,
    work: &'a Work<'a>,
    finish: &'a Finish,
    first_status: Option<ExitStatus>,
    /// Per file, the lines at which a launcher reported an exit.
    exit_lines: FxHashMap<FileId, Vec<u64>>,
    /// Per file, the line and depth of each sign of death. The footers after the first are not the program's output.
    deaths: FxHashMap<FileId, Vec<(u64, u64)>>,
    pub has_failed: bool,
    /// Whether the only sign of failure is that the job was ended from outside.
    was_only_ended: bool,
    has_timeout: bool,
}

impl<'a> Judge<'a> {
    /// `is_reported`: whether a launcher or the scheduler reports a failure.
    pub fn new(
        attempt: &'a Attempt<'a>,
        work: &'a Work<'a>,
        finish: &'a Finish,
        exits: &[Exit<'_>],
        is_reported: bool,
        troubles: &[Trouble<'_>],
    ) -> Self {
        let mut exit_lines: FxHashMap<FileId, Vec<u64>> = FxHashMap::default();
        exits.iter().for_each(|exit| exit_lines.entry(exit.cited.file).or_default().push(exit.cited.line.number));
        let first_status = exits.first().map(|exit| exit.status);
        let judge = Self {
            attempt,
            work,
            finish,
            first_status,
            exit_lines,
            deaths: FxHashMap::default(),
            has_failed: is_reported,
            was_only_ended: false,
            has_timeout: false,
        };
        let proofs: Vec<&Trouble<'_>> = troubles.iter().filter(|trouble| judge.proves_failure(trouble)).collect();
        let mut deaths: FxHashMap<FileId, Vec<(u64, u64)>> = FxHashMap::default();
        let reports = attempt.tagged(Tag::Exit).map(|matched| (matched.observation.file, matched.observation.fact));
        for (file, fact) in proofs.iter().map(|own| (own.file, own.fact)).chain(reports) {
            deaths.entry(file).or_default().push((fact.last_line().number, fact.depth));
        }
        deaths.values_mut().for_each(|lines| lines.sort_unstable());
        let is_stop = |exit: &Exit<'_>| matches!(exit.status, ExitStatus::Signal(1 | 2 | 9 | 15));
        let was_only_ended = match proofs.first() {
            Some(first) => first.has_tag(Tag::Ending),
            None => exits.iter().all(is_stop),
        };
        let has_timeout = proofs.iter().any(|own| own.has_tag(Tag::Timeout));
        Self { deaths, has_failed: is_reported || !proofs.is_empty(), was_only_ended, has_timeout, ..judge }
    }

    pub fn decide(&self, troubles: &mut [Trouble<'_>]) {
        for trouble in troubles.iter_mut().filter(|trouble| trouble.role() != RuleRole::Warning) {
            trouble.survival = match self.outlived(trouble) {
                Some(reason) => Survival::Outlived(reason),
                None if trouble.is_severe_line() => self.of_severe_line(trouble),
                None if self.may_be_handled(trouble) => self.of_possibly_handled(trouble),
                None => Survival::Stands,
            };
        }
        let ends = Ends::among(troubles);
        for trouble in troubles.iter_mut().filter(|trouble| trouble.stands()) {
            trouble.survival = self.judge_by_deaths(trouble, &ends).unwrap_or(trouble.survival);
        }
    }

    fn proves_failure(&self, trouble: &Trouble<'_>) -> bool {
        let is_decisive = match (trouble.role(), trouble.exception_kind()) {
            _ if trouble.is_severe_line() || trouble.has_tag(Tag::LastWords) => false,
            (RuleRole::Symptom, _) => true,
            (RuleRole::Cause, None) if trouble.has_tag(Tag::RemoteFault) || trouble.has_tag(Tag::Ending) => true,
            (RuleRole::Cause, None) => !self.is_of_kernel(trouble) && trouble.fatality() == Fatality::Always,
            (RuleRole::Cause, Some(kind)) => kind.ends_process(),
            _ => false,
        };
        is_decisive && self.outlived(trouble).is_none()
    }

    /// Why the job is known to have got past it, whatever kind of trouble it is.
    fn outlived(&self, trouble: &Trouble<'_>) -> Option<&'static str> {
        let (file, line, kind) = (trouble.file, trouble.last_line(), trouble.exception_kind());
        if kind == Some(ExceptionKind::Ignored) {
            return Some("It was logged as a warning, or ignored by Python.");
        }
        let harmless = &self.attempt.reading.harmless;
        if !harmless.is_empty() && harmless.contains(&trouble.fact.likeness(self.attempt.rules)) {
            return Some("The baseline printed it too, and got past it.");
        }
        let is_lost_peer = trouble.has_tag(Tag::PeerClosed);
        let is_teardown = is_lost_peer
            || trouble.role() == RuleRole::Symptom && !trouble.has_tag(Tag::Timeout) && !trouble.has_tag(Tag::Wrapper);
        let had_left = is_lost_peer && kind.is_none() && self.finish.had_left_before(file, line);
        if !self.has_failed && is_teardown && (self.finish.is_announced() || had_left) {
            return Some("The job finished its work; errors like this are common while it shuts down.");
        }
        let is_of_rank =
            self.attempt.process(trouble.process).rank.is_some() && kind.is_some_and(ExceptionKind::ends_process);
        if !is_of_rank && self.finish.follows_whole_run(self.work, file, line) {
            return Some("The job's work began after it, and was finished.");
        }
        if trouble.fatality() == Fatality::Always {
            return None;
        }
        if self.made_progress_after(trouble) {
            return Some("The job made progress after it.");
        }
        if self.has_failed {
            return None;
        }
        // `"POST /v1/completions HTTP/1.1" 200 OK`
        if !trouble.is_seldom_survived() && self.finish.has_served_after(file, line) {
            return Some("The server answered requests after it.");
        }
        let elsewhere = self.finish.is_announced() && kind != Some(ExceptionKind::TopLevel);
        // A script's `echo "Training finished"` runs however the program ended, so it undoes no fatal error by itself.
        let is_final = kind.is_some_and(ExceptionKind::ends_process)
            || trouble.has_tag(Tag::Wrapper)
            || trouble.has_tag(Tag::Ending)
            || trouble.fact.level == Level::Fatal;
        let has_worked =
            || self.work.steps_between(file, line, u64::MAX) > 0 || self.work.is_file_busy_after(file, line);
        if self.finish.is_announced_after(file, line).unwrap_or(elsewhere) && (!is_final || has_worked()) {
            return Some("The job went on to finish.");
        }
        // If the log ends just after `Exception in thread Thread-1:`, the main thread may be waiting for that thread.
        let is_last = kind.is_some()
            && self.lines_after(trouble) <= 2
            && !self.finish.is_done
            && !self.work.may_have_followed_elsewhere(trouble);
        (trouble.fatality() == Fatality::Maybe && !is_last).then_some("Nothing shows that the job failed.")
    }

    /// Other ranks get a step further before they need the one that died, and an exit hook may print one too. Steps
    /// after a launcher has reported the death are those of the ranks that were left.
    fn made_progress_after(&self, trouble: &Trouble<'_>) -> bool {
        let line = trouble.last_line();
        let has_died =
            trouble.exception_kind().is_some_and(ExceptionKind::ends_process) || trouble.has_tag(Tag::Ending);
        let needed = if has_died || trouble.fact.level >= Level::Error { 2 } else { 1 };
        let exits = self.exit_lines.get(&trouble.file).filter(|_| has_died).map_or(&[][..], Vec::as_slice);
        let reported = exits.get(exits.partition_point(|&exit| exit <= line)).copied().unwrap_or(u64::MAX);
        // The others' steps do not bring back a rank that has died.
        let streams = &self.attempt.process(trouble.process).streams;
        if has_died
            && trouble.links.is_some()
            && streams.iter().any(|(file, own)| *file == trouble.file && own.label.rank.is_some())
        {
            return self.work.own_steps_after(trouble) >= needed;
        }
        self.work.own_steps_after(trouble) >= needed
            || self.work.steps_between(trouble.file, line, reported) >= if self.has_failed { 2 } else { needed }
            || self.work.steps_elsewhere_after(trouble) >= 2
    }

    /// A line that only its level marks counts if it is among its writer's last words. The milder it is, and the less
    /// shows that the job failed, the closer to the end it must be.
    fn of_severe_line(&self, trouble: &Trouble<'_>) -> Survival {
        /// More lines than other ranks print before they notice a death.
        const LONG_AFTER: u64 = 200;
        let level = trouble.fact.level;
        let is_of_script =
            trouble.fact.matches().any(|(found, _)| self.attempt.rules[found.rule].has_tag(Tag::ScriptError));
        let names_death = matches!(trouble.category(), Category::Killed | Category::Scheduler | Category::Crash);
        let may_be_early = level < Level::Fatal && !names_death && self.work.may_have_followed_elsewhere(trouble);
        let reach = match (level, self.has_failed && !may_be_early) {
            (Level::Fatal, true) => 40,
            (Level::Error, true) => 12,
            (_, true) => 4,
            (Level::Fatal, false) => 8,
            (Level::Error, false) => 3,
            (_, false) => 0,
        };
        let is_busy =
            self.work.is_busy_after(trouble, trouble.last_line()) || self.work.went_on_between_repeats(trouble);
        let went_on = self.lines_after(trouble) > reach
            || self.work.is_busy_after(trouble, trouble.last_line() + LONG_AFTER)
            || self.was_survived_before(trouble)
            || (is_of_script && level < Level::Fatal && self.script_went_on(trouble))
            || (!self.has_failed && (is_busy || may_be_early || level == Level::Mild));
        match level {
            _ if went_on => Survival::Outlived("The program went on after it."),
            _ if self.has_failed => Survival::Stands,
            // Under `set -e`, a command that fails after the training ends the job.
            Level::Error if self.finish.is_done && !is_of_script => Survival::AfterWork,
            Level::Complaint if self.finish.is_done || self.finish.is_recorded => {
                Survival::Outlived("The job finished.")
            }
            _ => Survival::Stands,
        }
    }

    /// Under `set -e`, a script stops at once after `mv: cannot move 'a' to 'b': Read-only file system`.
    fn script_went_on(&self, trouble: &Trouble<'_>) -> bool {
        const EPILOGUE: u64 = 3;
        // Nodes that run one script complain together. With much between, one script complained and went on.
        let came_before = trouble.last_line() - trouble.fact.line.number > 4 * EPILOGUE * trouble.fact.count();
        came_before
            || self.lines_after(trouble) > EPILOGUE
            || self.work.has_lines_after(trouble, EPILOGUE) && self.lines_after(trouble) > 0
    }

    /// A caught exception, or a known message that need not end its process.
    fn of_possibly_handled(&self, trouble: &Trouble<'_>) -> Survival {
        /// More different lines than a program prints on its way out.
        const FAR: u64 = 30;
        let (is_busy, is_far) =
            (self.work.is_busy_after(trouble, trouble.last_line()), self.lines_after(trouble) > FAR);
        let is_repeated = self.work.went_on_between_repeats(trouble);
        let went_on = is_busy || is_far || self.was_survived_before(trouble) || is_repeated;
        let is_unharmed = !self.has_failed || (self.was_only_ended && !self.has_timeout);
        if went_on && is_unharmed && !trouble.is_seldom_survived() {
            return Survival::Outlived("The job went on logging its work.");
        }
        // Python prints frames when it dies. A tool prints only a line such as `CondaError: …`, and the script goes on.
        let is_of_helper = trouble.links.is_some()
            && trouble.known.is_none()
            && trouble.fact.frames().is_empty()
            && !self.attempt.process(trouble.process).is_single
            && self.work.steps_between(trouble.file, 0, trouble.last_line()) == 0;
        if is_of_helper && self.has_failed && is_unharmed && !trouble.is_seldom_survived() {
            return Survival::Outlived("It has no traceback, and the job ran on until it was ended from outside.");
        }
        if trouble.fact.exception().is_some() {
            let is_doubtful = is_busy
                || is_far
                || self.work.has_lines_after(trouble, FAR / 2)
                || trouble.fatality() == Fatality::Maybe && !self.has_failed;
            return if is_doubtful { Survival::MayBeHandled } else { Survival::Stands };
        }
        // Below a broken line continuation the shell takes options for commands, once the program has run without them:
        // `line 7: --seed: command not found`.
        let is_option =
            trouble.known.and_then(|known| known.found.get("program")).is_some_and(|name| name.starts_with('-'));
        let had_finished = self.finish.is_announced_after(trouble.file, trouble.fact.line.number) == Some(false);
        if is_option && had_finished && !self.has_failed {
            return Survival::AfterWork;
        }
        let is_of_helper = trouble.has_tag(Tag::ShellError)
            && (self.script_went_on(trouble) || self.work.may_have_followed_elsewhere(trouble));
        match trouble.fact.level == Level::Mild || is_of_helper {
            true if !self.has_failed => Survival::Outlived("Nothing shows that the job stopped because of it."),
            true => Survival::LastResort,
            false if trouble.category() == Category::Environment => Survival::LastResort,
            false => Survival::Stands,
        }
    }

    /// The same message came earlier too, and work followed it then.
    fn was_survived_before(&self, trouble: &Trouble<'_>) -> bool {
        let (first, last) = (trouble.fact.line.number, trouble.last_line());
        first < last
            && (self.work.steps_between(trouble.file, first, last) > 1
                || !self.has_failed && self.work.is_busy_after(trouble, first))
    }

    fn lines_after(&self, trouble: &Trouble<'_>) -> u64 {
        let deaths = self.deaths.get(&trouble.file).map_or(&[][..], Vec::as_slice);
        let next = deaths.get(deaths.partition_point(|&(line, _)| line <= trouble.last_line()));
        self.work.lines_after(trouble, next.map(|&(_, depth)| depth))
    }

    fn may_be_handled(&self, trouble: &Trouble<'_>) -> bool {
        let is_remark = || {
            let is_of_machine = matches!(trouble.category(), Category::Hardware | Category::Network)
                && trouble.fact.level != Level::Mild;
            let is_late = trouble.rule().is_some_and(|rule| rule.printed_late);
            !is_of_machine
                && !is_late
                && !self.is_of_kernel(trouble)
                && trouble.fatality() != Fatality::Always
                && !trouble.has_tag(Tag::Ending)
        };
        let is_printed = |kind| matches!(kind, ExceptionKind::Printed | ExceptionKind::Thread);
        trouble.role() == RuleRole::Cause
            && !trouble.is_severe_line()
            && trouble.exception_kind().map_or_else(is_remark, is_printed)
    }

    fn is_of_kernel(&self, trouble: &Trouble<'_>) -> bool {
        self.attempt.process(trouble.process).is_kernel
    }

    /// Judges a trouble that may have been handled by how the processes did end.
    fn judge_by_deaths(&self, trouble: &Trouble<'_>, ends: &Ends<'_>) -> Option<Survival> {
        if trouble.has_tag(Tag::LastWords) {
            // Healthy start-ups also print `UNAVAILABLE: failed to connect to all addresses`, and go on.
            let is_last = self.lines_after(trouble) == 0
                && self.work.steps_between(trouble.file, trouble.last_line(), u64::MAX) == 0
                && !ends.has_other
                && !self.finish.is_announced();
            return (!is_last).then_some(Survival::Outlived("It is not how the output ends."));
        }
        let explains_an_end = || {
            trouble.rule().is_some_and(|rule| rule.explains.iter().any(|edge| ends.names.contains(edge.tag.as_str())))
        };
        if !self.may_be_handled(trouble) || explains_an_end() {
            return None;
        }
        let is_exception = trouble.fact.exception().is_some();
        // A rank that printed an exception may hang on and starve the others, so only its own later error counts.
        let next_error =
            if is_exception { ends.deaths.get(&trouble.process).copied().flatten() } else { ends.first_death };
        let died_later = trouble
            .last_time
            .zip(next_error)
            .is_some_and(|(own, next)| own.latest.saturating_add(CLOCK_MARGIN) < next.earliest);
        let waited_later = is_exception
            && self.attempt.process(trouble.process).is_single
            && ends.waits.get(&trouble.process).is_some_and(|&place| place > (trouble.file, trouble.fact.line.number));
        // A thread's exception can starve its process, but cannot make it die of SIGKILL or SIGSEGV with nobody waiting.
        let died_otherwise = trouble.exception_kind() == Some(ExceptionKind::Thread)
            && matches!(self.first_status, Some(ExitStatus::Signal(9 | 11)))
            && !self.has_timeout
            && trouble.category() != Category::Killed;
        // A job that got as far as a collective had the environment that it needed.
        let had_started = !is_exception
            && trouble.category() == Category::Environment
            && (trouble.fact.level == Level::Mild || trouble.has_tag(Tag::ShellError))
            && !ends.waits.is_empty();
        if died_later || had_started || ((waited_later || died_otherwise) && !trouble.is_seldom_survived()) {
            return Some(Survival::Outlived("The process went on after it."));
        }
        let is_rivalled =
            !ends.deaths.is_empty() && !trouble.is_seldom_survived() && trouble.survival != Survival::LastResort;
        is_rivalled.then_some(Survival::Rivalled)
    }
}

/// How processes ended by their own account.
struct Ends<'r> {
    /// Of those that died of an exception which is no mere echo of something else.
    deaths: FxHashMap<ProcessId, Option<TimeInterval>>,
    first_death: Option<TimeInterval>,
    /// The rule ids, tags and categories of those exceptions.
    names: FxHashSet<std::borrow::Cow<'r, str>>,
    /// Where processes timed out in a collective.
    waits: FxHashMap<ProcessId, (FileId, u64)>,
    /// Whether any known trouble stands, beside last words and endings from outside.
    has_other: bool,
}

impl<'r> Ends<'r> {
    fn among(troubles: &[Trouble<'r>]) -> Self {
        let mut ends = Self {
            deaths: FxHashMap::default(),
            first_death: None,
            names: FxHashSet::default(),
            waits: FxHashMap::default(),
            has_other: false,
        };
        for trouble in troubles
            .iter()
            .filter(|trouble| trouble.stands() && !trouble.is_severe_line() && !trouble.has_tag(Tag::Ending))
        {
            ends.has_other |= !trouble.has_tag(Tag::LastWords);
            let is_telling =
                trouble.role() == RuleRole::Cause && trouble.rule().is_none_or(|rule| rule.strength > Strength::Vague);
            if is_telling && matches!(trouble.exception_kind(), Some(ExceptionKind::Uncaught | ExceptionKind::TopLevel))
            {
                ends.deaths.insert(trouble.process, trouble.time);
                let named = trouble.rule().into_iter().flat_map(|rule| rule.tags.iter().chain([&rule.id]));
                ends.names.extend(named.map(Into::into).chain([trouble.category().to_string().into()]));
            } else if trouble.has_tag(Tag::InCollective) {
                ends.waits.insert(trouble.process, (trouble.file, trouble.fact.line.number));
            }
        }
        Self {
            first_death: ends.deaths.values().copied().min_by_key(|time| time.map(|time| time.earliest)).flatten(),
            ..ends
        }
    }
}
