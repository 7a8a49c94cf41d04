//! Follows messages of several lines, one channel at a time: exceptions, stack dumps and launchers' tables.

use std::ops::Range;

use super::bytes::contains;
use super::channels::Channel;
use super::excerpt::Message;
use super::lines::{AFTER_BLOCK, LineReader, Parsed};
use super::prefix::Tags;
use super::stack_dump::{self, OpenDump};
use super::traceback;
use crate::read::Fact;
use crate::rules::{Match, Tag};

/// How many lines of other processes may lie inside one traceback of a large log.
const TORN_APART: u32 = 1 << 17;

pub enum Taken {
    Whole,
    /// Rules have been tried, and these matches are not the block's.
    Except(Vec<(Match, Range<usize>)>),
    No,
}

impl LineReader<'_> {
    pub(super) fn read_block_line(&mut self, line: &Parsed<'_>) -> Taken {
        if self.channels.is_empty() && !may_open_block(line.prefix.body) {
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
        if self.channels.give_back(key, channel) {
            self.wanted_for_unfinished = TORN_APART;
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
        for mut channel in std::mem::take(&mut self.channels).into_all() {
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
