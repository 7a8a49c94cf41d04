//! Follows messages of several lines, one channel at a time: exceptions, stack dumps and launchers' tables.

use std::ops::Range;

use compact_str::CompactString;

use super::bytes::contains;
use super::exception::OpenException;
use super::excerpt::Message;
use super::lines::{AFTER_BLOCK, LineReader, Parsed};
use super::prefix::Tags;
use super::stack_dump::{self, OpenDump};
use super::traceback;
use crate::read::{Fact, Stamp};
use crate::rules::{Match, Tag};

/// How many lines of other processes may lie inside one traceback of a large log.
const TORN_APART: u32 = 1 << 17;

/// What is open on one channel.
#[derive(Default)]
pub struct Channel {
    pub exception: Option<OpenException>,
    dump: Option<OpenDump>,
    /// Captures of `field` rules that wait for their `record`.
    fields: Vec<(CompactString, CompactString)>,
    /// The latest `record`, which owns a traceback printed inside it.
    pub record: Option<Match>,
    /// The start of a line that a container runtime split, and the numbers of its parts.
    partial: (Vec<u8>, Vec<(usize, u64)>),
    /// Whether [`Channels`] counts it as such.
    is_unfinished: bool,
    awaits_time: bool,
}

/// The channels on which something is open, by the stream that stands for each.
#[derive(Default)]
pub struct Channels {
    open: Vec<Option<Box<Channel>>>,
    count: usize,
    /// How many hold a traceback that has not shown its error yet.
    unfinished: usize,
    /// Those whose exception no timed line has followed yet.
    awaiting_time: Vec<usize>,
}

impl Channels {
    pub fn has_unfinished(&self) -> bool {
        self.unfinished > 0
    }

    /// Gives the exceptions that are still open the first time that follows them.
    pub fn note_time(&mut self, stamp: Stamp) {
        while let Some(key) = self.awaiting_time.pop() {
            let Some(Some(channel)) = self.open.get_mut(key) else { continue };
            channel.awaits_time = false;
            if let Some(open) = &mut channel.exception {
                open.between.1.get_or_insert(stamp);
            }
        }
    }

    fn take(&mut self, key: usize) -> Option<Box<Channel>> {
        let channel = self.open.get_mut(key)?.take()?;
        self.count -= 1;
        Some(channel)
    }

    fn put(&mut self, key: usize, channel: Box<Channel>) -> &mut Channel {
        if self.open.len() <= key {
            self.open.resize_with(key + 1, || None);
        }
        self.count += 1;
        self.open[key].insert(channel)
    }

    fn open(&mut self, key: usize) -> &mut Channel {
        let channel = self.take(key).unwrap_or_default();
        self.put(key, channel)
    }
}

pub enum Taken {
    Whole,
    /// Rules have been tried, and these matches are not the block's.
    Except(Vec<(Match, Range<usize>)>),
    No,
}

impl LineReader<'_> {
    pub(super) fn read_block_line(&mut self, line: &Parsed<'_>) -> Taken {
        if self.channels.count == 0 && !may_open_block(line.prefix.body) {
            return Taken::No;
        }
        let key = self.channel_of(line);
        // Where other channels are in a traceback, this one's frames may be torn or boxed too.
        let may_start = |body| may_open_block(body) || traceback::parse_frame(body).is_some();
        let Some(mut channel) = self.channels.take(key).or_else(|| may_start(line.prefix.body).then(Box::default))
        else {
            return Taken::No;
        };
        let taken = if !channel.partial.0.is_empty() {
            let partial = std::mem::take(&mut channel.partial);
            self.channels.put(key, channel);
            return self.read_joined(line, partial);
        } else if let Some(taken) = self.read_dump_line(&mut channel, line) {
            taken
        } else {
            self.read_exception_line(&mut channel, line)
        };
        let is_at_error = channel.exception.as_ref().is_some_and(|open| open.has_error() && open.lines_since_own == 0);
        if is_at_error && !std::mem::replace(&mut channel.awaits_time, true) {
            self.channels.awaiting_time.push(key);
        }
        let is_unfinished = channel.exception.as_ref().is_some_and(OpenException::is_unfinished);
        match (std::mem::replace(&mut channel.is_unfinished, is_unfinished), is_unfinished) {
            (true, false) => self.channels.unfinished -= 1,
            (false, true) => {
                (self.channels.unfinished, self.wanted_for_unfinished) = (self.channels.unfinished + 1, TORN_APART)
            }
            _ => {}
        }
        if channel.exception.is_some()
            || channel.dump.is_some()
            || channel.record.is_some()
            || !channel.fields.is_empty()
        {
            self.channels.put(key, channel);
        }
        taken
    }

    /// Keeps a partial line for the one that completes it, unless it has grown too long.
    pub(super) fn hold_partial(&mut self, line: &Parsed<'_>) -> bool {
        const MAX_JOINED: usize = 1 << 16;
        let key = self.streams.index(Tags { rank: None, local_rank: None, ..line.prefix.channel });
        let (text, joints) = &mut self.channels.open(key).partial;
        if text.len() > MAX_JOINED || line.prefix.channel.rank.is_some() && !text.is_empty() {
            return false;
        }
        joints.push((text.len(), line.message.number));
        text.extend_from_slice(if text.is_empty() { line.message.text } else { line.prefix.body });
        self.wanted = self.wanted.max(1);
        true
    }

    fn read_joined(&mut self, last: &Parsed<'_>, (mut text, mut joints): (Vec<u8>, Vec<(usize, u64)>)) -> Taken {
        joints.push((text.len(), last.message.number));
        text.extend_from_slice(last.prefix.body);
        let prefix = self.prefix(&text, Tags::default());
        let message = Message { text: &text, number: joints[0].1, joints: &joints, before: &[] };
        let stream = self.streams.index(prefix.tags);
        self.read_whole(&Parsed { message, prefix, stream, ..*last });
        Taken::Except(Vec::new())
    }

    /// Joins a launcher's table row by row: `field` matches are held, and a `record` match takes them.
    pub(super) fn gather_fields(&mut self, line: &Parsed<'_>, mut found: Match) -> Option<Match> {
        let rule = &self.rules[found.rule];
        let is_field = rule.has_tag(Tag::Field);
        if !is_field && !rule.has_tag(Tag::Record) {
            return Some(found);
        }
        self.wanted = AFTER_BLOCK;
        let key = self.channel_of(line);
        let channel = self.channels.open(key);
        channel.fields.retain(|(name, _)| found.get(name).is_none());
        if is_field {
            channel.fields.append(&mut found.captures);
            return None;
        }
        found.captures.append(&mut channel.fields);
        channel.record = Some(found.clone());
        Some(found)
    }

    pub(super) fn close_blocks(&mut self) {
        for mut channel in std::mem::take(&mut self.channels).open.into_iter().flatten() {
            self.close_dump(&mut channel);
            self.close_exception(&mut channel);
        }
    }

    fn read_dump_line(&mut self, channel: &mut Channel, line: &Parsed<'_>) -> Option<Taken> {
        let body = line.prefix.body;
        let Some(starts_anew) = stack_dump::header(body) else {
            if channel.dump.as_mut()?.take(&line.message, body) {
                return Some(Taken::Whole);
            }
            // Other processes' timed lines can fall into the middle of a dump.
            if line.prefix.stamp.is_none() {
                self.close_dump(channel);
            }
            return None;
        };
        if starts_anew || channel.dump.as_ref().is_some_and(OpenDump::is_complete) {
            self.close_dump(channel);
        }
        let dump =
            channel.dump.get_or_insert_with(|| OpenDump::new(line.stream, body, line.message.cite(0, line.stamp)));
        dump.rank = dump.rank.or(self.stack_heading);
        if !starts_anew {
            dump.start_thread(body);
        }
        self.wanted = AFTER_BLOCK;
        Some(Taken::No)
    }

    fn close_dump(&mut self, channel: &mut Channel) {
        let Some(dump) = channel.dump.take() else { return };
        let stream = dump.stream;
        if let Some(fact) = dump.finish() {
            let between = (self.streams.last_stamp(), None);
            self.streams.add_fact(stream, Fact { between, ..fact }, 1);
        }
    }
}

/// A quick test that spares ordinary lines the search for their channel.
fn may_open_block(body: &[u8]) -> bool {
    let text = traceback::undecorated(body).trim_ascii_start();
    text.starts_with(b"File \"")
        || text.starts_with(b"what():")
        || contains(body, traceback::HEADER)
        || traceback::terminate_type(body).is_some()
        || stack_dump::header(body).is_some()
        || traceback::parse_error(text).is_some_and(|error| error.is_certain)
}
