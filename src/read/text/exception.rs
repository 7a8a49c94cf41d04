//! Assembles one channel's traceback lines into exceptions, with their chains.

use std::sync::Arc;

use super::bytes::{contains, indent};
use super::excerpt::{opening, printable};
use super::mention::sole_rank;
use super::stacks::{KnownStacks, OpenStack};
use super::traceback::{self, ErrorLine, FrameLine};
use crate::Frame;
use crate::read::{Exception, ExceptionKind, Fact, FactKind, Line, Link, Stamp};
use crate::rules::{Match, RuleId, RuleSet, Tag};

const MAX_LINKS: usize = 16;
const MAX_MATCHES: usize = 4096;
const MAX_MESSAGE: usize = 400;

/// An exception whose lines are still arriving.
pub struct OpenException {
    pub stream: usize,
    /// As far as the lines around it tell; its frames may say more.
    pub kind: Option<ExceptionKind>,
    pub context: Vec<String>,
    /// The time of the log record that it belongs to.
    pub stamp: Option<Stamp>,
    /// The nearest times before it and after its latest error line.
    pub between: (Option<Stamp>, Option<Stamp>),
    /// The logger's header in front of its first line, which may recur on the others.
    pub header: Vec<u8>,
    /// The stream and time of the log record just before it, which are its own if a logger printed it.
    pub introduced_by: Option<(usize, Option<Stamp>)>,
    /// The rank that the line before it says has failed.
    pub named_rank: Option<u32>,
    /// How many lines have come since its latest header, frame or error line.
    pub lines_since_own: u32,
    /// The file's depth at its latest error line.
    pub depth: u64,
    /// How many equal lines that one stands for.
    pub weight: u64,
    links: Vec<Link>,
    frames: OpenStack,
    frame_indent: usize,
    /// How many tracebacks have begun and not yet shown their error.
    unfinished: u32,
    interleaved: bool,
    is_caught_midway: bool,
    /// Whether frames are expected next, rather than more of a message.
    in_frames: bool,
    /// Whether what comes next was announced as part of it.
    continued: bool,
    /// Whether its message's latest line was a heading such as `Last error:`, or was its first and ended in a colon.
    announced: bool,
    /// Set between `terminate called…` and `what():`.
    terminate: Option<(String, Line)>,
    /// The latest link's frames in the form that rules match.
    frames_text: Arc<str>,
}

impl OpenException {
    pub fn new(stream: usize) -> Self {
        Self {
            stream,
            kind: None,
            context: Vec::new(),
            stamp: None,
            between: (None, None),
            header: Vec::new(),
            introduced_by: None,
            named_rank: None,
            lines_since_own: 0,
            depth: 0,
            weight: 1,
            links: Vec::new(),
            frames: OpenStack::default(),
            frame_indent: 0,
            unfinished: 0,
            interleaved: false,
            is_caught_midway: false,
            in_frames: false,
            continued: false,
            announced: false,
            terminate: None,
            frames_text: Arc::default(),
        }
    }

    /// The line without the logger's header, if it repeats that of the first line but for its digits.
    pub fn without_header<'a>(&self, body: &'a [u8]) -> Option<&'a [u8]> {
        let shared = self.header.len().min(body.len());
        let alike = |(a, b): (&u8, &u8)| a == b || (a.is_ascii_digit() && b.is_ascii_digit());
        let whole = !self.header.is_empty() && shared + 1 >= self.header.len();
        (whole && self.header.iter().zip(body).all(alike)).then(|| &body[shared..])
    }

    pub fn in_frames(&self) -> bool {
        self.in_frames
    }

    pub fn is_unfinished(&self) -> bool {
        self.unfinished > 0
    }

    pub fn is_continued(&self) -> bool {
        self.continued
    }

    pub fn frames_text(&self) -> &str {
        &self.frames_text
    }

    /// Whether a new `Traceback` header is part of it: its next link, or another process's mixed in.
    pub fn absorbs_header(&self, body: &[u8]) -> bool {
        let is_python = self.kind != Some(ExceptionKind::Terminate);
        is_python && (self.unfinished > 0 || self.continued || contains(body, b"Original Traceback"))
    }

    pub fn add_header(&mut self) {
        if self.unfinished > 0 {
            self.interleaved = true;
        } else {
            self.frames.clear();
        }
        self.unfinished = self.unfinished.saturating_add(1);
        self.in_frames = true;
    }

    pub fn add_frame(&mut self, frame: &FrameLine<'_>, body: &[u8]) {
        if !self.in_frames && self.unfinished == 0 {
            self.frames.clear();
        }
        (self.in_frames, self.continued, self.frame_indent) = (true, false, indent(body));
        // loguru prints the whole stack, and points at the frame that caught the exception.
        if body.starts_with(b"> File ") {
            self.is_caught_midway = frame.function() != "<module>";
        }
        self.frames.push(frame, self.interleaved);
    }

    /// Takes the line if it is source code under a frame.
    pub fn take_source(&mut self, body: &[u8]) -> bool {
        let is_boxed = body.starts_with("│".as_bytes()) || body.starts_with("╰".as_bytes());
        if !(self.in_frames || self.unfinished > 0) || (indent(body) <= self.frame_indent && !is_boxed) {
            return false;
        }
        if self.frames.lacks_code()
            && !self.interleaved
            && let Some(code) = traceback::source_line(body)
        {
            self.frames.add_code(&code);
        }
        true
    }

    /// Whether this line can end its frames.
    pub fn expects(&self, error: &ErrorLine<'_>, body: &[u8]) -> bool {
        if error.is_certain {
            return self.in_frames || self.unfinished > 0 || self.continued;
        }
        let follows_frames =
            self.unfinished > 0 && self.in_frames && !self.frames.is_empty() && self.lines_since_own == 0;
        follows_frames && (indent(body) < self.frame_indent || self.frame_indent == 0)
    }

    /// Whether its latest link only wraps an error that is still to come, as TorchScript's does after its listing.
    pub fn awaits_inner(&self, rules: &RuleSet) -> bool {
        self.links
            .last()
            .is_some_and(|link| link.matches.iter().any(|(found, _)| rules[found.rule].has_tag(Tag::ErrorBelow)))
    }

    /// Adds a link. An error that ends another process's traceback gives back the one before it.
    pub fn add_error(&mut self, error: &ErrorLine<'_>, line: Line, known: &mut KnownStacks) -> Option<(usize, Fact)> {
        let earlier = if self.interleaved && !self.continued { self.take_fact(self.context.clone()) } else { None };
        let stack = self.frames.finish(known);
        self.frames_text = stack.for_rules;
        self.unfinished = self.unfinished.saturating_sub(1);
        if self.unfinished == 0 {
            self.frames = OpenStack::default();
        }
        self.add_link(printable(error.type_name), error.message, line, stack.frames);
        earlier
    }

    pub fn add_terminate(&mut self, type_name: &[u8], line: Line) {
        self.terminate = Some((printable(type_name), line));
    }

    pub fn awaits_what(&self) -> bool {
        self.terminate.is_some()
    }

    pub fn add_what(&mut self, message: &[u8], line: Line) {
        let type_name = self.terminate.take().map_or_else(|| "C++ exception".to_owned(), |(name, _)| name);
        self.add_link(type_name, message, line, Arc::default());
    }

    fn add_link(&mut self, type_name: String, message: &[u8], line: Line, frames: Arc<[Frame]>) {
        if self.links.len() == MAX_LINKS {
            self.links.remove(MAX_LINKS / 2);
        }
        self.between.1 = None;
        // Most exceptions have one link and one match, and a large job holds an exception for each rank.
        self.links.reserve_exact(1);
        self.links.push(Link { type_name, message: opening(message, MAX_MESSAGE), line, frames, ..Link::default() });
        (self.in_frames, self.continued) = (false, message.is_empty() || message.ends_with(b":"));
        self.continued &= self.links.last().is_some_and(|link| link.line.text.ends_with(':'));
        self.announced = self.continued;
    }

    /// Notes a further line of the latest link's message.
    pub fn add_message_line(&mut self, body: &[u8], cite: impl FnOnce() -> Line) {
        if let Some(link) = self.links.last_mut().filter(|_| self.announced && body.iter().any(u8::is_ascii_alphabetic))
        {
            if link.message.ends_with(':') {
                link.message = format!("{} {}", link.message, opening(body.trim_ascii(), MAX_MESSAGE));
            }
            link.detail = Some(cite());
        }
        let text = body.trim_ascii();
        self.announced = text.last_chunk::<6>().is_some_and(|end| end.eq_ignore_ascii_case(b"error:"));
        // Frames with no header, such as the call stack under a logging error, need not end in an error.
        self.in_frames &= self.unfinished > 0;
        let goes_on = text.ends_with(b":") && !traceback::introduces_another(text);
        self.continued = traceback::announces_chain(body) || goes_on || text == b"\"\"\"";
    }

    pub fn add_match(&mut self, found: Match, line: Line) {
        if let Some(link) = self.links.last_mut().filter(|link| link.matches.len() < MAX_MATCHES) {
            super::push_sparingly(&mut link.matches, (found, line));
        }
    }

    /// Whether its latest match was of this rule, as when a message lists one rank a line.
    pub fn is_listing(&self, rule: RuleId) -> bool {
        self.links.last().and_then(|link| link.matches.last()).is_some_and(|(found, _)| found.rule == rule)
    }

    pub fn has_error(&self) -> bool {
        !self.links.is_empty()
    }

    /// The exception and the stream that it belongs to.
    pub fn finish(mut self) -> Option<(usize, Fact)> {
        if let Some((type_name, line)) = self.terminate.take() {
            self.add_link(type_name, b"", line, Arc::default());
        }
        let context = std::mem::take(&mut self.context);
        self.take_fact(context)
    }

    fn take_fact(&mut self, context: Vec<String>) -> Option<(usize, Fact)> {
        let links = std::mem::take(&mut self.links);
        let kind = self.kind_of(&links);
        let is_logged = matches!(kind, ExceptionKind::Printed | ExceptionKind::Ignored) && !self.interleaved;
        let introduction = self.introduced_by.filter(|_| is_logged || (self.kind.is_none() && !self.interleaved));
        let (stream, stamp) = introduction.unwrap_or((self.stream, self.stamp));
        let last = links.last()?;
        let line = Line { stamp: last.line.stamp.or(stamp), ..last.line.clone() };
        let named_rank = self.named_rank.filter(|_| !self.interleaved).or_else(|| sole_rank(last.message.as_bytes()));
        let exception = FactKind::Exception(Box::new(Exception { kind, links, interleaved: self.interleaved }));
        Some((
            stream,
            Fact { context, between: self.between, named_rank, depth: self.depth, ..Fact::new(line, exception) },
        ))
    }

    fn kind_of(&self, links: &[Link]) -> ExceptionKind {
        let outermost = || links.iter().filter_map(|link| link.frames.first());
        let starts_in = |place: &str| outermost().any(|frame| frame.file.ends_with(place));
        let is_top = outermost().any(|frame| matches!(&*frame.function, "<module>" | "_run_module_as_main"))
            || starts_in("multiprocessing/process.py");
        let is_top = is_top && !self.is_caught_midway;
        match self.kind {
            // `WARNING retrying` may stand just above a traceback that starts at `<module>`. That traceback unwound the
            // whole program, so the warning did not log it.
            Some(ExceptionKind::Ignored) if is_top && self.header.is_empty() => ExceptionKind::TopLevel,
            Some(kind) => kind,
            None if starts_in("/threading.py") => ExceptionKind::Thread,
            None if is_top => ExceptionKind::TopLevel,
            None => ExceptionKind::Printed,
        }
    }
}
