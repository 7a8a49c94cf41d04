//! Decides what each line is to its channel's exception: a header, a frame, the error, its message, or none of those.

use super::blocks::Taken;
use super::bytes::{contains, find, first, indent};
use super::channels::Channel;
use super::exception::OpenException;
use super::level::{self, Tone};
use super::lines::{self, LineReader, Parsed};
use super::prefix::Tags;
use super::restarts::{End, EndKind};
use super::traceback::{self, ErrorLine};
use super::{mention, streams};
use crate::read::{ExceptionKind, Fact, Stamp};
use crate::rules::{Blame, Match, RuleRole, Scan, Setting, Tag};

/// How many lines of others an unfinished traceback, or a finished one's message, may have in it.
const PATIENCE_IN_FRAMES: u32 = 200;
const PATIENCE_IN_MESSAGE: u32 = 120;

impl LineReader<'_> {
    pub(super) fn read_exception_line(&mut self, channel: &mut Channel, line: &Parsed<'_>) -> Taken {
        let unheaded = channel.exception.as_ref().and_then(|open| open.without_header(line.prefix.body));
        let body = traceback::undecorated(unheaded.unwrap_or(line.prefix.body));
        let is_foreign =
            unheaded.is_none() && (line.prefix.stamp.is_some() || line.prefix.tags.pid != line.prefix.channel.pid);
        if let Some(column) = find(body, traceback::HEADER).filter(|&at| !super::source_code::quotes(body, at)) {
            if !channel.exception.as_ref().is_some_and(|open| open.absorbs_header(body)) {
                self.open_exception(channel, line, line.prefix.body.len() - body.len() + column);
            }
            return self.with_open(channel, |open| open.add_header());
        }
        if let Some(type_name) = traceback::terminate_type(body) {
            self.open_exception(channel, line, 0);
            return self.with_open(channel, |open| {
                open.kind = Some(ExceptionKind::Terminate);
                open.weight = line.weight;
                open.add_terminate(type_name, line.message.cite(0, line.stamp));
            });
        }
        if let Some(message) = body.trim_ascii_start().strip_prefix(b"what():") {
            if !channel.exception.as_ref().is_some_and(|open| open.awaits_what()) {
                self.open_exception(channel, line, 0);
            }
            self.with_open(channel, |open| {
                open.kind = Some(ExceptionKind::Terminate);
                open.weight = line.weight;
                open.add_what(message.trim_ascii(), line.message.cite(0, line.stamp));
            });
            return self.match_message(channel, line, true);
        }
        if let Some(frame) = traceback::parse_frame(body).filter(|_| !is_foreign) {
            if channel.exception.is_none() {
                self.open_exception(channel, line, 0);
            }
            return self.with_open(channel, |open| open.add_frame(&frame, body));
        }
        if let Some(error) = traceback::parse_error(body).filter(|_| !is_foreign)
            && self.add_error(channel, line, &error, body)
        {
            return self.match_message(channel, line, true);
        }
        self.read_other_line(channel, line, body, is_foreign)
    }

    fn add_error(&mut self, channel: &mut Channel, line: &Parsed<'_>, error: &ErrorLine<'_>, body: &[u8]) -> bool {
        let is_expected =
            |open: &OpenException| open.expects(error, body) || (error.is_certain && open.awaits_inner(self.rules));
        if !channel.exception.as_ref().is_some_and(is_expected) {
            // An error line can be all that was pasted, or all that a wrapper printed.
            if !error.is_certain || indent(body) > 0 || (error.message.is_empty() && body.ends_with(b":")) {
                return false;
            }
            self.open_exception(channel, line, 0);
        }
        let Some(open) = &mut channel.exception else { return false };
        (open.lines_since_own, open.depth, open.weight) = (0, self.streams.depth.count, line.weight);
        self.restarts.opening.note_trouble(line.message.number);
        let focus = line.message.text.len() - body.len();
        if let Some((stream, earlier)) =
            open.add_error(error, line.message.cite(focus, line.stamp), &mut self.memos.stacks)
        {
            self.record_exception(stream, earlier, 1);
        }
        true
    }

    fn read_other_line(&mut self, channel: &mut Channel, line: &Parsed<'_>, body: &[u8], is_foreign: bool) -> Taken {
        let Some(open) = &mut channel.exception else { return Taken::No };
        if !is_foreign && open.take_source(body) {
            return Taken::Whole;
        }
        open.lines_since_own += 1;
        let in_message = open.has_error() && !open.in_frames();
        let patience = if in_message { PATIENCE_IN_MESSAGE } else { PATIENCE_IN_FRAMES };
        let has_moved_on = in_message && (is_foreign || super::progress::parse(body).is_some() && !line.prefix.hooked);
        if open.lines_since_own > patience || has_moved_on {
            self.close_exception(channel);
            return Taken::No;
        }
        if !open.has_error() || is_foreign {
            return Taken::No;
        }
        let is_attached = open.is_continued() || line.prefix.hooked || indent(body) > 0 || body.starts_with(b"nccl");
        open.add_message_line(body, || line.message.cite(0, None));
        self.match_message(channel, line, is_attached)
    }

    /// Gives the open exception the matches that are about it. A line that is not `attached` to it may be anyone's.
    fn match_message(&mut self, channel: &mut Channel, line: &Parsed<'_>, is_attached: bool) -> Taken {
        const NEAR: u32 = 12;
        let Some(open) = &mut channel.exception else { return Taken::No };
        let mut others = Vec::new();
        let mut ends_message = false;
        let mut matches = self.rules.matches(line.message.text, Setting::Exception { frames: open.frames_text() });
        // A general term says nothing of the exception if a rule knows the line, or the line may be another's.
        if open.lines_since_own > 0
            && (!is_attached || matches.iter().any(|(found, _)| self.rules[found.rule].scan != Scan::Exceptions))
        {
            matches.retain(|(found, _)| !self.rules[found.rule].has_tag(Tag::Vocabulary));
        }
        for (found, span) in matches {
            let rule = &self.rules[found.rule];
            let is_table = rule.has_tag(Tag::Field) || rule.has_tag(Tag::Record);
            let is_personal = matches!(rule.blames, Blame::Process | Blame::Named) && !rule.printed_late;
            // Another process's watchdog may print its own rank right below.
            let is_introduction = rule.role == RuleRole::Info && rule.can_capture("group_rank");
            let is_own = open.lines_since_own == 0
                || (is_attached && !is_table && (is_personal || line.prefix.hooked))
                || (rule.scan == Scan::Exceptions && open.lines_since_own <= NEAR && !is_introduction)
                || (rule.blames == Blame::Named && open.is_listing(found.rule));
            ends_message |= is_table;
            if rule.marks_lines_only() || (rule.role == RuleRole::Harmless && open.lines_since_own > 0) {
                continue;
            } else if is_own {
                open.add_match(found, line.message.cite(span.start, line.stamp));
            } else if rule.scan != Scan::Exceptions {
                others.push((found, span));
            }
        }
        if open.lines_since_own == 0 || (is_attached && others.is_empty()) {
            return Taken::Whole;
        }
        if ends_message {
            self.close_exception(channel);
        }
        Taken::Except(others)
    }

    fn with_open(&mut self, channel: &mut Channel, change: impl FnOnce(&mut OpenException)) -> Taken {
        if let Some(open) = &mut channel.exception {
            open.lines_since_own = 0;
            change(open);
        }
        Taken::Whole
    }

    /// Opens an exception whose first line has `lead` bytes of its body in front.
    fn open_exception(&mut self, channel: &mut Channel, line: &Parsed<'_>, lead: usize) {
        self.close_exception(channel);
        let lead = &line.prefix.body[..lead];
        let mut open = OpenException::new(line.stream);
        open.context = lines::context(&line.message);
        (open.stamp, open.depth) = (line.stamp, self.streams.depth.count);
        open.kind = line.exception_kind;
        let is_owner =
            |record: &&Match| contains(lead, b"traceback :") || self.rules[record.rule].has_tag(Tag::Section);
        if line.prefix.hooked && line.prefix.stamp.is_none() {
            open.kind = Some(ExceptionKind::Uncaught);
        } else if line.prefix.stamp.is_some() {
            open.header = lead.to_vec();
            open.kind = open.kind.or(is_mild(lead).then_some(ExceptionKind::Ignored));
        } else if let Some(record) = channel.record.as_ref().filter(is_owner) {
            let tags =
                Tags { rank: record.rank("rank"), host: record.get("host").map(str::as_bytes), ..line.prefix.tags };
            open.stream = self.streams.index(tags);
            open.stamp = record.get("time").and_then(|time| Some(Stamp::find(time.as_bytes(), time.len())?.0));
            open.kind = (!lead.is_empty()).then_some(ExceptionKind::Uncaught);
        } else {
            self.adopt_introduction(&mut open, line);
        }
        open.between.0 = self.stamp_before(line, true);
        channel.exception = Some(open);
    }

    /// The line before a traceback often says who logged it, when, and how seriously.
    fn adopt_introduction(&mut self, open: &mut OpenException, line: &Parsed<'_>) {
        const REACH: usize = 6;
        const IGNORING: [&[u8]; 3] =
            [b"Exception ignored ", b"--- Logging error ---", b"Error in atexit._run_exitfuncs"];
        for (index, text) in line.message.lines_before().take(REACH).enumerate() {
            let before = self.prefix(&text, Tags::default());
            // `[rank 2] failed:` has a prefix that the traceback below it lacks.
            if index == 0 && line.prefix.tags.rank.is_none() && !before.hooked {
                let is_error = || traceback::parse_error(before.body).is_some_and(|error| error.is_certain);
                let is_complaint = || matches!(level::tone(self.rules, before.body), Tone::Severe(..));
                let named = before.tags.rank.or_else(|| mention::sole_rank(before.body));
                open.named_rank = named.filter(|_| !is_error() && is_complaint());
            }
            if before.channel != line.prefix.channel {
                continue;
            }
            let header = first(before.body, 100);
            let is_record = before.stamp.is_some() && !before.body[0].is_ascii_alphabetic();
            if IGNORING.iter().any(|words| contains(before.body, words)) {
                open.kind = Some(ExceptionKind::Ignored);
            } else if before.body.starts_with(b"Exception in thread ") {
                open.kind = Some(ExceptionKind::Thread);
            } else if is_record
                && [&b"ERROR"[..], b"CRITICAL", b"FATAL", b"WARN"].iter().any(|level| contains(header, level))
            {
                open.kind = open.kind.or(contains(header, b"WARN").then_some(ExceptionKind::Ignored));
                open.introduced_by = Some((self.streams.index(before.tags), before.stamp));
            }
            return;
        }
    }

    pub(super) fn close_exception(&mut self, channel: &mut Channel) {
        let weight = channel.exception.as_ref().map_or(1, |open| open.weight);
        if let Some((stream, fact)) = channel.exception.take().and_then(OpenException::finish) {
            self.record_exception(stream, fact, weight);
        }
    }

    fn record_exception(&mut self, stream: usize, fact: Fact, weight: u64) {
        if let Some(exception) = fact.exception().filter(|exception| exception.kind.ends_process()) {
            if self.restarts.edits.has_new_code(exception) {
                self.restarts.note_edit(fact.line.number);
            }
            let rules = || fact.matches().map(|(found, _)| &self.rules[found.rule]);
            let kind = if rules().any(|rule| rule.has_tag(Tag::Launcher)) {
                EndKind::Verdict
            } else if rules().any(|rule| {
                rule.role == RuleRole::Symptom || rule.has_tag(Tag::Absence) || rule.has_tag(Tag::NcclResult)
            }) {
                EndKind::Victim
            } else {
                EndKind::Error(streams::fold_key(&fact))
            };
            // Without its time: other processes may go on for a while, so only a step count that falls shows a restart.
            self.restarts.note_end(End { line: fact.line.number, stamp: None, stream, kind });
        }
        self.streams.add_fact(stream, fact, weight);
    }
}

/// Whether a logger's header has a level that does not end a program.
fn is_mild(header: &[u8]) -> bool {
    matches!(header, [b'W' | b'I' | b'V', b'0'..=b'9', ..]) || contains(header, b"WARN") || contains(header, b"DEBUG")
}
