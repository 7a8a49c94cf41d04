//! Reads the stacks that faulthandler and py-spy print, innermost frame first.

use super::bytes::{contains, pid, split_once};
use super::excerpt::{Message, printable};
use super::traceback::{parse_frame, trim_frames};
use crate::Frame;
use crate::read::{Fact, FactKind, Line, StackDump};

/// One process's dump, as far as it has been read.
pub struct OpenDump {
    pub stream: usize,
    header: Line,
    crashed: bool,
    pid: Option<u32>,
    /// From a heading above it.
    pub rank: Option<u32>,
    /// The threads so far; the last is being read.
    threads: Vec<Thread>,
}

#[derive(Default)]
struct Thread {
    is_current: bool,
    frames: Vec<(Frame, Line)>,
}

/// Whether the line opens a dump, and if so whether it is the first of a new one.
pub fn header(body: &[u8]) -> Option<bool> {
    let body = body.trim_ascii();
    let is_thread = (body.starts_with(b"Thread ")
        || body.starts_with(b"Current thread ")
        || body.starts_with(b"Stack "))
        && (body.ends_with(b"(most recent call first):") || contains(body, b" (idle)") || contains(body, b" (active"));
    let is_start = body.starts_with(b"Fatal Python error: ") || body.starts_with(b"Timeout (") && body.ends_with(b")!");
    (is_thread || is_start || py_spy_pid(body).is_some()).then_some(!is_thread)
}

/// The main thread's frames in one process's dump, outermost first.
pub fn main_stack(text: &str) -> Vec<Frame> {
    let mut dump = OpenDump::new(0, b"", Line::default());
    for line in text.lines().map(|line| super::excerpt::without_colour(line.as_bytes())) {
        match header(&line) {
            Some(false) => dump.start_thread(&line),
            _ => drop(dump.take(&Message { text: &line, ..Message::default() }, &line)),
        }
    }
    dump.finish().map(|fact| fact.frames().to_vec()).unwrap_or_default()
}

/// From `Process 123: python train.py`.
fn py_spy_pid(body: &[u8]) -> Option<u32> {
    let (process, rest) = pid(body.strip_prefix(b"Process ")?)?;
    rest.starts_with(b": ").then_some(process)
}

impl OpenDump {
    pub fn new(stream: usize, body: &[u8], header: Line) -> Self {
        let crashed = contains(body, b"Fatal Python error: ");
        Self { stream, header, crashed, pid: py_spy_pid(body), rank: None, threads: Vec::new() }
    }

    /// faulthandler prints the main thread last, so a thread after it belongs to another dump.
    pub fn is_complete(&self) -> bool {
        self.pid.is_none() && self.threads.last().is_some_and(Thread::is_main)
    }

    pub fn start_thread(&mut self, body: &[u8]) {
        const MAX_THREADS: usize = 512;
        if self.threads.len() == MAX_THREADS {
            self.threads.retain(|thread| thread.is_current || thread.is_main());
            self.threads.truncate(MAX_THREADS / 2);
        }
        self.threads.push(Thread { is_current: contains(body, b"Current thread"), frames: Vec::new() });
    }

    /// Takes the line if it is part of the dump.
    pub fn take(&mut self, message: &Message<'_>, body: &[u8]) -> bool {
        const MAX_FRAMES: usize = 256;
        let Some(frame) = parse_frame(body).map(|frame| frame.to_frame()).or_else(|| py_spy_frame(body)) else {
            // py-spy indents the locals that it prints.
            let is_note =
                body.starts_with(b"Python v") || body.starts_with(b"        ") || contains(body, b"<no Python frame>");
            return is_note || body.trim_ascii().is_empty();
        };
        // A traceback's frames have a comma where these have none.
        let Some(thread) = self.threads.last_mut().filter(|_| !contains(body, b", in ")) else { return false };
        if thread.frames.len() < MAX_FRAMES {
            thread.frames.push((frame, message.cite(0, None)));
        }
        true
    }

    pub fn finish(mut self) -> Option<Fact> {
        self.threads.retain(|thread| !thread.frames.is_empty());
        let current = self.threads.iter().position(|thread| thread.is_current && self.crashed);
        let index = current.or_else(|| self.threads.iter().position(Thread::is_main)).unwrap_or(0);
        let thread = self.threads.into_iter().nth(index)?;
        let own = thread.frames.iter().find(|(frame, _)| frame.is_user_code());
        let frame_line = own.or(thread.frames.first())?.1.clone();
        let frames = trim_frames(thread.frames.into_iter().rev().map(|(frame, _)| frame).collect());
        let dump = StackDump { frames, frame_line, crashed: self.crashed, pid: self.pid };
        Some(Fact { named_rank: self.rank, ..Fact::new(self.header, FactKind::Stack(Box::new(dump))) })
    }
}

impl Thread {
    fn is_main(&self) -> bool {
        self.frames.last().is_some_and(|(frame, _)| matches!(&*frame.function, "<module>" | "_run_module_as_main"))
    }
}

/// `    function (file.py:12)`.
fn py_spy_frame(body: &[u8]) -> Option<Frame> {
    let (function, place) = split_once(body.strip_prefix(b"    ")?.trim_ascii_end().strip_suffix(b")")?, b" (")?;
    let (file, line) = match memchr::memrchr(b':', place) {
        Some(colon) => (&place[..colon], super::decimal(&place[colon + 1..])?),
        None => (place, 0),
    };
    (!function.starts_with(b" ")).then(|| Frame {
        file: printable(file),
        line,
        function: printable(function),
        code: String::new(),
    })
}
