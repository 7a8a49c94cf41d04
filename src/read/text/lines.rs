//! Turns the lines that the scanner picks into facts: prefixes first, then blocks. `record` takes the rest.

use super::ahead::Ahead;
use super::blocks::Taken;
use super::bytes::{contains, may_hold_clock, split_once};
use super::channels::Channels;
use super::excerpt::{Message, opening, without_colour};
use super::forms::Learner;
use super::json_line::Record;
use super::memo::Memos;
use super::prefix::{Prefix, Tags};
use super::restarts::{MAX_RUNS, Restarts};
use super::severe::OpenMessage;
use super::streams::Streams;
use super::{progress, runs, split, traceback};
use crate::read::export::Export;
use crate::read::{ExceptionKind, Level, Line, Log, Stamp};
use crate::rules::{RuleSet, Setting};

/// How many of the lines after a block's line are parsed as well.
pub const AFTER_BLOCK: u32 = 48;
/// How many lines below its header a traceback's first frame may lie, with a container's lines between them.
const IN_TRACEBACK: u64 = 40;

pub struct LineReader<'r> {
    pub(super) rules: &'r RuleSet,
    /// What the container that the lines came in says about each.
    export: Option<&'r Export>,
    pub(super) learner: Learner,
    pub(super) streams: Streams,
    pub(super) restarts: Restarts,
    pub(super) message: Option<OpenMessage>,
    pub(super) channels: Channels,
    /// The days that have passed in a file whose times have no date, and its latest time.
    undated: (i64, i64),
    /// How many more lines are wanted whatever they hold.
    pub(super) wanted: u32,
    /// And how many more while a traceback has not shown its error.
    pub(super) wanted_for_unfinished: u32,
    /// The latest header of a traceback, and whether a frame has followed it.
    header: Option<(Line, bool)>,
    /// The lines above a file's first timeout may be the last words of the rank that the others waited for.
    pub(super) has_timeout: bool,
    /// The rank in the latest heading above stack dumps.
    pub(super) stack_heading: Option<u32>,
    /// For the line that is about to be read.
    pub(super) ahead: Ahead,
    /// How many equal lines that one stands for.
    pub(super) weight: u64,
    pub(super) memos: &'r mut Memos,
}

/// What is known about a message from outside its own text.
#[derive(Clone, Copy, Default)]
pub struct Envelope<'a> {
    pub tags: Tags<'a>,
    pub stamp: Option<Stamp>,
    pub exception_kind: Option<ExceptionKind>,
    /// A JSON record's own.
    level: Level,
    /// Whether it has already been unpacked from another line.
    is_inner: bool,
}

/// A message with its prefixes read.
pub struct Parsed<'a> {
    pub message: Message<'a>,
    pub prefix: Prefix<'a>,
    pub stamp: Option<Stamp>,
    pub stream: usize,
    pub exception_kind: Option<ExceptionKind>,
    /// As stated outside its text.
    pub level: Level,
    /// How many equal lines it stands for.
    pub weight: u64,
}

impl<'a> Envelope<'a> {
    pub(super) fn of(export: &'a Export, number: u64) -> Option<Self> {
        let entry = export.entries.get(number as usize - 1)?;
        let source = &export.sources[entry.source];
        let [name, host] = [&source.name, &source.host].map(|text| text.as_deref().map(str::as_bytes));
        Some(Self {
            tags: Tags { name, host, rank: source.rank, pid: source.pid, kernel: source.is_kernel, ..Tags::default() },
            stamp: entry.stamp,
            exception_kind: source.is_cell_error.then_some(ExceptionKind::Uncaught),
            ..Self::default()
        })
    }
}

impl Parsed<'_> {
    pub fn body_start(&self) -> usize {
        self.message.text.len() - self.prefix.body.len()
    }
}

impl<'r> LineReader<'r> {
    pub fn new(rules: &'r RuleSet, memos: &'r mut Memos, export: Option<&'r Export>) -> Self {
        Self {
            rules,
            export,
            wanted_for_unfinished: 0,
            header: None,
            learner: Learner::default(),
            streams: Streams::default(),
            restarts: Restarts::default(),
            message: None,
            channels: Channels::default(),
            weight: 1,
            undated: (0, 0),
            wanted: 0,
            has_timeout: false,
            stack_heading: None,
            ahead: Ahead::default(),
            memos,
        }
    }

    pub(super) fn prefix<'a>(&self, line: &'a [u8], outer: Tags<'a>) -> Prefix<'a> {
        Prefix::parse(line, outer, self.learner.forms(self.rules))
    }

    pub fn read(&mut self, message: Message<'_>) {
        self.wanted = self.wanted.saturating_sub(1);
        self.wanted_for_unfinished = self.wanted_for_unfinished.saturating_sub(1);
        let text = without_colour(message.text);
        let message = Message { text: &text, ..message };
        self.watch_for_traceback(&message);
        self.read_glued(
            message,
            self.export.and_then(|export| Envelope::of(export, message.number)).unwrap_or_default(),
        );
    }

    /// Whether the next line is wanted whatever it holds.
    pub fn is_attentive(&self) -> bool {
        self.wanted > 0 || (self.wanted_for_unfinished > 0 && self.channels.has_unfinished())
    }

    /// The stream that stands for a line's channel.
    pub(super) fn channel_of(&mut self, line: &Parsed<'_>) -> usize {
        if line.prefix.channel == line.prefix.tags { line.stream } else { self.streams.index(line.prefix.channel) }
    }

    /// Notes a traceback in any wrapping, even one that is not understood.
    fn watch_for_traceback(&mut self, message: &Message<'_>) {
        if let Some(at) = super::bytes::find(message.text, traceback::HEADER) {
            self.header = Some((message.cite(at, None), false));
        }
        if let Some((_, has_frame)) = self
            .header
            .as_mut()
            .filter(|(header, has_frame)| !has_frame && message.number < header.number + IN_TRACEBACK)
        {
            *has_frame = contains(message.text, b"\", line ");
        }
    }

    /// Reads a line that stands for `weight` like it, out of turn and so outside any block.
    pub fn read_repeated(&mut self, message: Message<'_>, weight: u64) {
        let text = without_colour(message.text);
        let line =
            self.parse(Message { text: &text, ..message }, self.prefix(&text, Tags::default()), Envelope::default());
        let matches = self.rules.matches(&text, Setting::Plain);
        self.record_plain(&Parsed { weight, ..line }, matches);
    }

    fn read_glued<'a>(&mut self, mut message: Message<'a>, mut envelope: Envelope<'a>) {
        let length = message.text.len();
        loop {
            let mut prefix = self.prefix(message.text, envelope.tags);
            let glued = if message.joints.is_empty() { split::glued_at(prefix.body) } else { None };
            // Searching the rest of the line again for each message in it would be quadratic.
            let is_at_an_end = message.text.len() == length || glued.is_none();
            if !envelope.is_inner && is_at_an_end && self.read_packed(&message, &prefix, envelope.stamp) {
                return;
            }
            let Some(at) = glued else { return self.read_one(message, prefix, envelope) };
            let (own, rest) = message.text.split_at(message.text.len() - prefix.body.len() + at);
            prefix = self.prefix(own, envelope.tags);
            self.read_one(Message { text: own, ..message }, prefix, envelope);
            // What relays put in front of the line holds for all of it; a worker's own prefix does not.
            envelope.tags = Tags { rank: None, ..prefix.channel };
            if rest.starts_with(b"[") {
                envelope.tags.local_rank = envelope.tags.local_rank.filter(|_| rest.starts_with(b"[rank"));
            }
            message = Message { text: rest, before: &[], ..message };
        }
    }

    /// Reads the lines packed into a JSON record, or into one line by escaping their ends.
    fn read_packed(&mut self, message: &Message<'_>, prefix: &Prefix<'_>, outer: Option<Stamp>) -> bool {
        let mut envelope =
            Envelope { tags: prefix.tags, stamp: prefix.any_stamp().or(outer), is_inner: true, ..Envelope::default() };
        let inner = |text| Message { text, number: message.number, ..Message::default() };
        if let Some(record) = Record::parse(prefix.body) {
            envelope.tags = record.tags(prefix.tags);
            envelope.stamp = record.stamp().or(envelope.stamp);
            envelope.level = record.level();
            envelope.exception_kind = if record.is_last_words() {
                Some(ExceptionKind::Uncaught)
            } else {
                (envelope.level == Level::Mild).then_some(ExceptionKind::Ignored)
            };
            let whole = self.parse(*message, Prefix { tags: envelope.tags, stamp: None, ..*prefix }, envelope);
            if record.lines().all(|line| progress::parse(line.as_bytes()).is_none()) {
                let step = progress::parse(whole.prefix.body);
                step.into_iter().for_each(|step| self.record_step(&whole, step));
            }
            self.streams.note_line(whole.stream, message.number, message.text, whole.stamp);
            for line in record.lines() {
                let text = without_colour(line.as_bytes());
                self.read_glued(Message { text: &text, number: message.number, ..Message::default() }, envelope);
            }
            return true;
        }
        let Some((_, after)) = split_once(prefix.body, traceback::HEADER) else { return false };
        let Some(separator) = [":\\n", ":#012"].into_iter().find(|end| after.starts_with(end.as_bytes())) else {
            return false;
        };
        if !contains(after, b", line ") {
            return false;
        }
        let unescaped = String::from_utf8_lossy(prefix.body).replace("\\\"", "\"");
        for line in unescaped.split(&separator[1..]) {
            self.read_glued(inner(line.as_bytes()), envelope);
        }
        true
    }

    fn parse<'a>(&mut self, message: Message<'a>, prefix: Prefix<'a>, envelope: Envelope<'a>) -> Parsed<'a> {
        let stamp = prefix.any_stamp().map(|stamp| self.across_midnight(stamp)).or(envelope.stamp);
        Parsed {
            message,
            prefix,
            stamp,
            stream: self.streams.index(prefix.tags),
            exception_kind: envelope.exception_kind,
            weight: self.weight,
            level: if prefix.level >= Level::Error { prefix.level } else { envelope.level },
        }
    }

    fn across_midnight(&mut self, stamp: Stamp) -> Stamp {
        if stamp.has_date() {
            return stamp;
        }
        const MAX_DAYS: i64 = 3650;
        let (days, latest) = &mut self.undated;
        *days += i64::from(stamp.micros < *latest - Stamp::DAY / 2 && *days < MAX_DAYS);
        *latest = stamp.micros;
        Stamp { micros: stamp.micros + *days * Stamp::DAY, ..stamp }
    }

    fn read_one<'a>(&mut self, message: Message<'a>, prefix: Prefix<'a>, envelope: Envelope<'a>) {
        if prefix.body.trim_ascii().is_empty() {
            return;
        }
        let line = self.parse(message, prefix, envelope);
        if let Some(stamp) = line.stamp {
            self.channels.note_time(stamp);
        }
        if !line.prefix.partial || !self.hold_partial(&line) {
            self.read_whole(&line);
        }
        if !envelope.is_inner {
            self.streams.note_line(line.stream, message.number, message.text, line.stamp);
        }
    }

    pub(super) fn read_whole(&mut self, line: &Parsed<'_>) {
        match self.read_block_line(line) {
            // Each of the other processes may print a line or two before this one prints its next.
            Taken::Whole => self.wanted = AFTER_BLOCK + 2 * self.streams.all.len() as u32,
            Taken::Except(matches) => self.record_plain(line, matches),
            Taken::No => {
                let work_out = |text: &[u8]| self.rules.matches(text, Setting::Plain);
                let matches = self.ahead.matches.or(line.message.text, |text| self.memos.matches.get(text, work_out));
                self.record_plain(line, matches);
            }
        }
    }

    /// The nearest earlier time. The scanner may have passed it by, so for what matters it is looked up.
    pub(super) fn stamp_before(&self, line: &Parsed<'_>, look_back: bool) -> Option<Stamp> {
        const LINES: usize = 12;
        if !look_back || !may_hold_clock(line.message.near()) {
            return self.streams.last_stamp();
        }
        let near = line.message.lines_before().take(LINES).filter(|text| may_hold_clock(text));
        let mut stamps = near.filter_map(|text| self.prefix(&text, Tags::default()).any_stamp());
        stamps.find(|stamp| stamp.has_date()).or(self.streams.last_stamp())
    }

    pub fn finish(mut self, tail_start: u64) -> (Log, Vec<String>) {
        let starts = self.restarts.finish(&self.streams.all, self.streams.depth.count);
        if starts.len() >= MAX_RUNS {
            self.streams.reach_limit(format!("more than {MAX_RUNS} restarts; the later runs were not told apart"));
        }
        let mut facts = self.streams.all.iter().flat_map(|stream| &stream.facts);
        let has_exception = facts.any(|own| own.first.exception().is_some());
        let went_on = |header: &Line| {
            self.streams
                .all
                .iter()
                .any(|own| own.steps.last().is_some_and(|step| step.line > header.number + IN_TRACEBACK))
        };
        let lost = self.header.filter(|(header, has_frame)| *has_frame && !has_exception && !went_on(header));
        let log = runs::split(self.rules, self.streams.all, &starts, tail_start);
        (Log { lost_traceback: lost.map(|(header, _)| header), ..log }, self.streams.limits)
    }
}

/// The lines just before a message, oldest first.
pub fn context(message: &Message<'_>) -> Vec<String> {
    const LINES: usize = 3;
    // Workers that fail together all print their names first, and only the nearest can be this one's.
    let before =
        message.lines_before().enumerate().filter(|(at, text)| *at == 0 || !traceback::introduces_another(text));
    let mut lines: Vec<String> = before.take(LINES).map(|(_, text)| opening(&text, 240)).collect();
    lines.reverse();
    lines
}
