//! Makes raw log text safe and short enough to keep and to show.

use std::borrow::Cow;

use crate::read::{Line, Stamp};

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
const MAX_EXCERPT: usize = 560;

/// One message as the parsers see it, with the way back to the file's own lines.
#[derive(Clone, Copy, Default)]
pub struct Message<'a> {
    /// Without colour codes.
    pub text: &'a [u8],
    pub number: u64,
    /// Where later lines of the file were joined on, and their numbers.
    pub joints: &'a [(usize, u64)],
    /// The file's text before it, as far as that is at hand.
    pub before: &'a [u8],
}

impl Message<'_> {
    /// The line that holds byte `focus`, shortened around it.
    pub fn cite(&self, focus: usize, stamp: Option<Stamp>) -> Line {
        let later = self.joints.partition_point(|&(start, _)| start <= focus);
        let (start, number) = later.checked_sub(1).map_or((0, self.number), |joint| self.joints[joint]);
        let end = self.joints.get(later).map_or(self.text.len(), |&(end, _)| end);
        Line { number, text: excerpt(&self.text[start..end], focus - start), stamp }
    }

    /// As much of the text before it as is ever looked at.
    pub fn near(&self) -> &[u8] {
        const REACH: usize = 4096;
        &self.before[self.before.len().saturating_sub(REACH)..]
    }

    /// The non-blank lines before it, nearest first, without colour codes.
    pub fn lines_before(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let near = self.near();
        let is_whole = near.len() == self.before.len();
        // A line that the reach cuts into is left out.
        let starts = memchr::memrchr2_iter(b'\n', b'\r', near).map(|end| end + 1).chain(is_whole.then_some(0));
        let mut end = near.len();
        let lines = starts.map(move |start| &near[start..std::mem::replace(&mut end, start.saturating_sub(1))]);
        lines.map(without_colour).filter(|line| !line.trim_ascii().is_empty())
    }
}

/// Printable text, cut down to the part around `focus`.
pub fn excerpt(text: &[u8], focus: usize) -> String {
    const LEAD: usize = 60;
    let text = text.trim_ascii_end();
    let start = if text.len() <= MAX_EXCERPT || focus < MAX_EXCERPT / 3 { 0 } else { focus.min(text.len()) - LEAD };
    let end = text.len().min(start + MAX_EXCERPT);
    let shown = printable(&text[start..end]);
    if end - start == text.len() {
        return shown;
    }
    let ellipsis = |cut: bool| if cut { "…" } else { "" };
    format!("{}{}{}", ellipsis(start > 0), shown.trim_matches(char::REPLACEMENT_CHARACTER), ellipsis(end < text.len()))
}

/// The printable start of a text. The `…` of a cut also tells redaction that a secret may be cut short there.
pub fn opening(text: &[u8], length: usize) -> String {
    as_opening(text, length).into_owned()
}

pub fn as_opening(text: &[u8], length: usize) -> Cow<'_, str> {
    let text = text.trim_ascii_end();
    if text.len() <= length {
        return as_printable(text);
    }
    format!("{}…", as_printable(&text[..length]).trim_end_matches(char::REPLACEMENT_CHARACTER)).into()
}

/// Control and direction-changing characters become spaces, so that no two words are joined.
pub fn printable(text: &[u8]) -> String {
    as_printable(text).into_owned()
}

pub fn as_printable(text: &[u8]) -> Cow<'_, str> {
    if super::bytes::is_printable_ascii(text)
        && let Ok(plain) = str::from_utf8(text)
    {
        return Cow::Borrowed(plain);
    }
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let text = String::from_utf8_lossy(text);
    if text.contains(is_unsafe) { text.replace(is_unsafe, " ").into() } else { text }
}

/// Drops escape sequences and NULs. Other stray bytes stay, unlike with a terminal's parser, which
/// would swallow the text after them.
pub fn without_colour(line: &[u8]) -> Cow<'_, [u8]> {
    let Some(mut at) = memchr::memchr3(ESCAPE, 0, 0xc2, line) else { return Cow::Borrowed(line) };
    let mut plain = Vec::with_capacity(line.len());
    let mut rest = line;
    loop {
        plain.extend_from_slice(&rest[..at]);
        rest = match &rest[at..] {
            [ESCAPE, b'[', sequence @ ..] => {
                let (_, ending) = super::bytes::take_while(sequence, |byte| (0x20..0x40).contains(&byte));
                ending.get(1..).unwrap_or_default()
            }
            // A terminal's title or link, and the time that Buildkite puts before each line.
            [ESCAPE, b']' | b'_', string @ ..] if super::bytes::first(string, 256).contains(&BELL) => {
                super::bytes::split_once(string, &[BELL]).map_or(string, |(_, after)| after)
            }
            // Text pasted from a web page has no-break spaces.
            [0xc2, 0xa0, after @ ..] => {
                plain.push(b' ');
                after
            }
            [0xc2, after @ ..] => {
                plain.push(0xc2);
                after
            }
            [byte, after @ ..] => {
                let between_words = plain.last().is_some_and(u8::is_ascii_alphanumeric);
                plain.extend(between_words.then_some(b' '));
                super::bytes::take_while(after, |next| next == *byte).1
            }
            [] => &[],
        };
        match memchr::memchr3(ESCAPE, 0, 0xc2, rest) {
            Some(next) => at = next,
            None => {
                plain.extend_from_slice(rest);
                return Cow::Owned(plain);
            }
        }
    }
}
