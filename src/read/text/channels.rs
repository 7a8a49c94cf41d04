//! Holds the messages of several lines that are still arriving. A channel is the lines under one relay's label.

use compact_str::CompactString;

use super::exception::OpenException;
use super::stack_dump::OpenDump;
use crate::read::Stamp;
use crate::rules::Match;

/// What is open on one channel.
#[derive(Default)]
pub struct Channel {
    pub exception: Option<OpenException>,
    pub dump: Option<OpenDump>,
    /// Captures of `field` rules that wait for their `record`.
    pub fields: Vec<(CompactString, CompactString)>,
    /// The latest `record`, which owns a traceback printed inside it.
    pub record: Option<Match>,
    /// The start of a line that a container runtime split, and the numbers of its parts.
    pub partial: (Vec<u8>, Vec<(usize, u64)>),
    /// How [`Channels`] has it on record.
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
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn into_all(self) -> impl Iterator<Item = Box<Channel>> {
        self.open.into_iter().flatten()
    }

    /// Takes a channel back after a line, if anything is still open on it. True if the line began a traceback.
    pub fn give_back(&mut self, key: usize, mut channel: Box<Channel>) -> bool {
        let is_at_error = channel.exception.as_ref().is_some_and(|open| open.has_error() && open.lines_since_own == 0);
        if is_at_error && !std::mem::replace(&mut channel.awaits_time, true) {
            self.awaiting_time.push(key);
        }
        let is_unfinished = channel.exception.as_ref().is_some_and(OpenException::is_unfinished);
        let was_unfinished = std::mem::replace(&mut channel.is_unfinished, is_unfinished);
        self.unfinished = self.unfinished + usize::from(is_unfinished) - usize::from(was_unfinished);
        let has_table = channel.record.is_some() || !channel.fields.is_empty();
        if channel.exception.is_some() || channel.dump.is_some() || has_table {
            self.put(key, channel);
        }
        is_unfinished && !was_unfinished
    }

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

    pub fn take(&mut self, key: usize) -> Option<Box<Channel>> {
        let channel = self.open.get_mut(key)?.take()?;
        self.count -= 1;
        Some(channel)
    }

    pub fn put(&mut self, key: usize, channel: Box<Channel>) -> &mut Channel {
        if self.open.len() <= key {
            self.open.resize_with(key + 1, || None);
        }
        self.count += 1;
        self.open[key].insert(channel)
    }

    pub fn open(&mut self, key: usize) -> &mut Channel {
        let channel = self.take(key).unwrap_or_default();
        self.put(key, channel)
    }
}
