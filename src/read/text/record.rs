//! Files a line that is part of no traceback or stack dump: as a rule's event, a step, a severe line or an ordinary one.

use super::ahead::Matches;
use super::level::{self, Tone};
use super::lines::{AFTER_BLOCK, LineReader, Parsed, context};
use super::restarts::{End, EndKind};
use super::shape::Shape;
use super::tables::Table;
use super::{progress, source_code};
use crate::read::{Fact, FactKind, Level, Stamp, Step};
use crate::rules::{Match, RuleRole, Tag};

/// How many of the lines after a possible cause are parsed as well.
const AFTER_CAUSE: u32 = 8;

impl LineReader<'_> {
    pub(super) fn record_plain(&mut self, line: &Parsed<'_>, matches: Matches) {
        let (mut is_known, mut table) = (false, None);
        for (found, span) in matches {
            let rule = &self.rules[found.rule];
            if rule.role == RuleRole::Info && (rule.has_tag(Tag::GpuTable) || rule.has_tag(Tag::AccountingTable)) {
                table = Some(if rule.has_tag(Tag::GpuTable) { Table::Gpus } else { Table::Accounting });
                continue;
            }
            is_known |= rule.accounts_for_line();
            if rule.has_tag(Tag::StackHeading) {
                self.stack_heading = found.rank("ranks");
                continue;
            }
            if rule.has_tag(Tag::NcclCall) {
                self.streams.all[line.stream].calls.record(line.message.text, line.message.number, line.weight);
            }
            if rule.has_tag(Tag::Block) {
                self.wanted = AFTER_BLOCK;
            }
            let is_marker = rule.role == RuleRole::Harmless || rule.marks_lines_only();
            // A script that echoes an error has not had it, but one that echoes an assignment has made it.
            let is_quoted = || {
                !rule.has_tag(Tag::Variable)
                    && source_code::quotes(line.prefix.body, span.start.saturating_sub(line.body_start()))
            };
            if is_marker || is_quoted() {
                continue;
            }
            self.record_event(line, found, span.start);
        }
        self.read_table_line(line, table);
        let step = self.ahead.step.or(line.prefix.body, |body| self.memos.step.get(body, progress::parse));
        let step = step.filter(|_| !line.prefix.tags.kernel);
        let is_training = step.as_ref().is_some_and(|step| {
            step.is_bar
                || step.loss_scale.or(step.grad_norm).is_some()
                || (step.loss.is_some() && step.number.is_some())
        });
        let is_ordinary = is_known || is_training || self.record_unknown(line, step.is_some());
        if let Some(step) = step.filter(|_| is_ordinary) {
            self.record_step(line, step);
        }
    }

    /// Files a line that no rule accounts for. False if it can be no step: `ERROR at step 4/90` is none.
    fn record_unknown(&mut self, line: &Parsed<'_>, is_step: bool) -> bool {
        let work_out = |body: &[u8]| level::tone(self.rules, body);
        let worded = self.ahead.tone.or(line.prefix.body, |body| self.memos.tone.get(body, work_out));
        let tone = match (line.level, worded) {
            (Level::Mild, Tone::Severe(_, focus)) => Tone::Severe(Level::Mild, focus),
            // Standard error is often passed on at level INFO, so only plain words are excused by it.
            (_, Tone::Severe(Level::Complaint, focus)) if line.prefix.level == Level::Mild => {
                Tone::Severe(Level::Mild, focus)
            }
            (stated @ (Level::Error | Level::Fatal), _) => Tone::Severe(stated, 0),
            (_, tone) => tone,
        };
        let level = if let Tone::Severe(level, _) = tone { level } else { Level::Unstated };
        if !is_step && self.continue_message(line, level) {
            return false;
        }
        match tone {
            Tone::Aside => false,
            Tone::Severe(Level::Mild, focus) => {
                self.record_ordinary(line, is_step);
                self.record_warning(line, focus);
                true
            }
            Tone::Severe(level, focus) if level >= Level::Error || !is_step => {
                self.record_severe(line, level, focus);
                false
            }
            _ => {
                self.record_ordinary(line, is_step);
                true
            }
        }
    }

    fn record_ordinary(&mut self, line: &Parsed<'_>, is_step: bool) {
        let shape = self.ahead.shape.or(line.prefix.text(), |text| self.memos.shape.get(text, Shape::of));
        if shape.word_count == 0 || line.prefix.tags.kernel {
            return;
        }
        if !is_step {
            self.restarts.opening.note_line(line.message.number, line.stamp, shape);
        }
        self.streams.depth.note(shape);
        let stream = &mut self.streams.all[line.stream];
        stream.depth = (line.message.number, self.streams.depth.count);
        stream.closing.note(self.rules, line, shape, is_step);
    }

    fn record_event(&mut self, line: &Parsed<'_>, found: Match, focus: usize) {
        let rule = &self.rules[found.rule];
        let Some(found) = self.gather_fields(line, found) else { return };
        let written = found.get("time").and_then(|time| Stamp::find(time.as_bytes(), time.len()));
        let stamp = written.map(|(stamp, _)| stamp).or(line.stamp).or_else(|| {
            const REACH: usize = 200;
            rule.is_finding().then(|| Stamp::find(line.prefix.body, REACH)).flatten().map(|(stamp, _)| stamp)
        });
        let mut fact = Fact::new(line.message.cite(focus, stamp), FactKind::Event(found));
        fact.depth = self.streams.depth.count;
        if rule.role == RuleRole::Cause {
            let own = || level::around(self.rules, line.prefix.body, focus.saturating_sub(line.body_start()));
            fact.level = if line.level == Level::Unstated { own() } else { line.level };
        }
        if stamp.is_none() {
            fact.between.0 = self.stamp_before(line, rule.is_finding());
        }
        if rule.role == RuleRole::Cause {
            fact.context = context(&line.message);
            self.wanted = self.wanted.max(AFTER_CAUSE);
        }
        if rule.has_tag(Tag::Timeout) && !std::mem::replace(&mut self.has_timeout, true) {
            fact.context = context(&line.message);
        }
        if rule.has_tag(Tag::ListsAbsent) {
            self.wanted = self.wanted.max(AFTER_CAUSE);
        }
        let number = fact.line.number;
        let is_success =
            fact.matches().any(|(found, _)| found.number("code") == Some(0) && found.get("signal").is_none());
        if (rule.has_tag(Tag::Exit) && !is_success) || rule.has_tag(Tag::Ending) || rule.has_tag(Tag::ShellReport) {
            self.restarts.note_end(End { line: number, stamp, stream: line.stream, kind: EndKind::Verdict });
        } else if rule.has_tag(Tag::UsageError) {
            let kind = EndKind::Error(super::streams::fold_key(&fact));
            if self.restarts.edits.has_new_arguments(&line.message.text[focus..]) {
                self.restarts.note_edit(number);
            }
            self.restarts.note_end(End { line: number, stamp, stream: line.stream, kind });
        } else if rule.has_tag(Tag::Timeout) || rule.has_tag(Tag::Stop) {
            self.restarts.note_trouble(number);
        }
        if rule.has_tag(Tag::Record) {
            self.restarts.note_table();
        } else if rule.has_tag(Tag::FirstFailure) && rule.has_tag(Tag::Launcher) && line.prefix.tags.pid.is_some() {
            self.restarts.note_failure(line.stream, number, stamp.map(|stamp| stamp.micros));
        }
        if rule.has_tag(Tag::Start)
            && self.restarts.restarts_at(line.prefix.channel, &fact, rule.has_tag(Tag::Launcher))
        {
            self.close_blocks();
            self.streams.forget_folds();
        }
        self.streams.add_fact(line.stream, fact, line.weight);
    }

    pub(super) fn record_step(&mut self, line: &Parsed<'_>, step: Step) {
        if !source_code::quotes(line.prefix.body, 0) {
            if step.loss.is_some() {
                self.restarts.opening.note_step();
            }
            let cited = line.message.cite(0, None);
            self.streams
                .add_step(line.stream, Step { line: cited.number, text: Some(cited.text), stamp: line.stamp, ..step });
        }
    }
}
