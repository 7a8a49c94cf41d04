//! Records the severe lines that no rule knows, with the lines that continue them.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::bytes::{first, indent};
use super::excerpt::opening;
use super::forms::Learner;
use super::level;
use super::lines::{self, LineReader, Parsed};
use super::prefix::{Prefix, Tags};
use super::shape::Shape;
use crate::Category;
use crate::read::{Fact, FactKind, Level, Line, Severe, Stamp};
use crate::rules::{Match, RuleSet, Scan, Setting, Tag};

/// How many of a message's further lines are kept.
const MAX_REST: usize = 6;

/// The latest severe message, while more of it may come.
#[derive(Clone, Copy)]
pub struct OpenMessage {
    channel: usize,
    /// Its stream and its place there, unless it only repeats an earlier one.
    fact: Option<(usize, usize)>,
    last_line: u64,
    /// How many more lines belong to it even if they are not indented.
    promised: u32,
    /// Whether it is only a ruled title so far, which leaves the error to the next line.
    is_title: bool,
}

impl LineReader<'_> {
    /// `focus` is where in the line's body the words of failure start.
    pub(super) fn record_severe(&mut self, line: &Parsed<'_>, level: Level, focus: usize) {
        const BANNER_LINES: u32 = 4;
        let text = line.prefix.text();
        let severe = Severe { gist: gist(text), rest: Vec::new(), matches: self.matches_in_message(line) };
        let cited = line.message.cite(line.body_start() + focus, line.stamp);
        let named_rank = super::mention::sole_rank(text);
        let mut fact = Fact { level, named_rank, ..Fact::new(cited, FactKind::Severe(Box::new(severe))) };
        if level >= Level::Error {
            fact.context = lines::context(&line.message);
            self.wanted = self.wanted.max(MAX_REST as u32);
        }
        if line.stamp.is_none() {
            fact.between.0 = self.stamp_before(line, level >= Level::Error);
        }
        let place = self.streams.add_severe(line.stream, fact, Shape::of(text).words, line.weight);
        let is_title = is_ruled_title(text);
        let is_banner = level == Level::Fatal && line.prefix.stamp.is_none();
        self.message = Some(OpenMessage {
            channel: self.channel_of(line),
            fact: place.map(|place| (line.stream, place)),
            last_line: line.message.number,
            promised: if is_banner { BANNER_LINES } else { u32::from(announces_more(text) || is_title) },
            is_title,
        });
    }

    /// A warning is no cause, but one that names a kind of fault is worth citing beside a cause.
    pub(super) fn record_warning(&mut self, line: &Parsed<'_>, focus: usize) {
        let mut matches = self.matches_in_message(line);
        matches.retain(|(found, _)| {
            self.rules[found.rule].has_tag(Tag::Vocabulary) && self.rules[found.rule].category != Category::Unknown
        });
        if !matches.is_empty() {
            let severe = FactKind::Severe(Box::new(Severe { matches, ..Severe::default() }));
            let fact = Fact {
                level: Level::Mild,
                ..Fact::new(line.message.cite(line.body_start() + focus, line.stamp), severe)
            };
            self.streams.add_severe(line.stream, fact, Shape::of(line.prefix.text()).words, line.weight);
        }
    }

    /// Takes the line if it goes on with the severe message just above it. A grave line is a message of its own,
    /// unless it stands under a title.
    pub(super) fn continue_message(&mut self, line: &Parsed<'_>, level: Level) -> bool {
        /// Banners have blank lines in them.
        const NEAR: u64 = 3;
        let Some(mut open) = self.message.take_if(|open| level < Level::Error || open.is_title && open.fact.is_some())
        else {
            return false;
        };
        let body = line.prefix.body;
        let is_near = line.message.number <= open.last_line + NEAR && line.prefix.stamp.is_none();
        if !is_near || (open.promised == 0 && indent(body) == 0) || self.channel_of(line) != open.channel {
            return false;
        }
        let has_words = body.iter().any(u8::is_ascii_alphabetic);
        if let Some(place) = open.fact.filter(|_| has_words) {
            let fact = self.streams.fact_mut(place);
            fact.level = if open.is_title { fact.level.max(level) } else { fact.level };
            let matches = self.matches_in_message(line);
            if let FactKind::Severe(severe) = &mut self.streams.fact_mut(place).kind
                && severe.rest.len() < MAX_REST
            {
                if open.is_title {
                    severe.gist = gist(body);
                } else if is_heading(&severe.gist) {
                    severe.gist = format!("{} {}", severe.gist, gist(body));
                }
                severe.rest.push(line.message.cite(0, None));
                severe.matches.extend(matches);
            }
        }
        open.is_title &= !has_words;
        open.promised = open.promised.saturating_sub(1).max(u32::from(announces_more(body) || open.is_title));
        self.message = Some(OpenMessage { last_line: line.message.number, ..open });
        true
    }

    /// What names the fault in an exception names it in any other error too.
    fn matches_in_message(&self, line: &Parsed<'_>) -> Vec<(Match, Line)> {
        const REACH: usize = 4096;
        let matches =
            self.rules.matches(first(line.message.text, REACH), Setting::Exception { frames: "" }).into_iter();
        let own = matches.filter(|(found, _)| self.rules[found.rule].scan == Scan::Exceptions);
        own.map(|(found, span)| (found, line.message.cite(span.start, line.stamp))).collect()
    }
}

/// The level and the gist of a line that was kept without them.
pub fn level_of(rules: &RuleSet, line: &str) -> (Level, String) {
    let prefix = Prefix::parse(line.as_bytes(), Tags::default(), Learner::default().forms(rules));
    (level::around(rules, prefix.body, prefix.body.len()), gist(prefix.text()))
}

/// A kept line's message, without its prefixes, its time and its level.
pub fn message_of(rules: &RuleSet, line: &str) -> String {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^[^\n]{0,40}?\b(?:INFO|WARN(?:ING)?|DEBUG|ERROR)\b[\] ]*(?:[-|:] *(?:[\w.]+(?: - |:))?)?")
            .expect("a constant")
    });
    let text = Prefix::parse(line.as_bytes(), Tags::default(), Learner::default().forms(rules)).text();
    let rest = HEADER.find(text).map(|header| &text[header.end()..]);
    let rest = without_header(rest.filter(|rest| rest.iter().any(u8::is_ascii_alphabetic)).unwrap_or(text));
    // Transformers puts the time behind the level.
    gist(Stamp::find(rest, 12).filter(|(_, span)| span.start == 0).map_or(rest, |(_, span)| &rest[span.end..]))
}

/// Equal for kept lines that differ only in their prefixes, times, numbers, ids and paths.
pub fn shape_of(rules: &RuleSet, line: &str) -> u64 {
    Shape::of(Prefix::parse(line.as_bytes(), Tags::default(), Learner::default().forms(rules)).text()).words
}

impl Fact {
    /// Equal for the same message in another run, if it ended its process in both or in neither.
    pub fn likeness(&self, rules: &RuleSet) -> (u64, bool) {
        (shape_of(rules, &self.line.text), self.exception().is_some_and(|raised| raised.kind.ends_process()))
    }
}

fn gist(text: &[u8]) -> String {
    const MAX_GIST: usize = 300;
    opening(without_header(text), MAX_GIST).trim_end_matches([' ', '*']).to_owned()
}

/// `Error in routine fit (3):` and `[ABORT]` leave the reason to the line below.
fn is_heading(gist: &str) -> bool {
    // So does `FATAL IO ERROR: (version 2)`.
    let unqualified = gist.rsplit_once(" (").filter(|(_, aside)| aside.ends_with(')')).map_or(gist, |(rest, _)| rest);
    gist.ends_with(':') || unqualified.ends_with("ERROR:") || !gist.contains(' ')
}

/// `PETSC ERROR: -------- Error Message --------` or `======= FATAL ERROR =======`.
fn is_ruled_title(text: &[u8]) -> bool {
    static TITLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)[-=*#!]{4} *(?:fatal )?error(?: message| summary| report)? *[-=*#!]{4,}\s*$")
            .expect("a constant")
    });
    matches!(text.trim_ascii_end().last(), Some(b'-' | b'=' | b'*' | b'#' | b'!')) && TITLE.is_match(text)
}

fn announces_more(text: &[u8]) -> bool {
    text.trim_ascii_end().ends_with(b":")
}

/// Drops a logger's bracketed fields and glog's `4101 arena.cc:88]`, as long as some words remain.
fn without_header(mut text: &[u8]) -> &[u8] {
    const REACH: usize = 80;
    while let Some(close) = memchr::memchr(b']', first(text, REACH)) {
        let (field, rest) = (&text[..close], &text[close + 1..]);
        let is_field =
            memchr::memrchr(b'[', field).is_none_or(|open| !field[..open].iter().any(u8::is_ascii_alphabetic));
        if !is_field || !rest.iter().any(u8::is_ascii_alphabetic) {
            break;
        }
        text = rest;
    }
    &text[text.iter().position(|byte| !b" \t-|:*>=!#".contains(byte)).unwrap_or(0)..]
}
