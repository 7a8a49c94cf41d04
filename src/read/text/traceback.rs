//! The grammar of Python tracebacks and C++ `terminate` blocks, one line at a time.

use std::borrow::Cow;

use super::bytes::{contains, find, first, number, split_once, take_while};
use super::excerpt::{as_opening, as_printable};
use crate::Frame;

pub const HEADER: &[u8] = b"Traceback (most recent call last)";

/// Removes the bars that exception groups and Rich draw in front of a line.
pub fn undecorated(body: &[u8]) -> &[u8] {
    match body.trim_ascii_start() {
        [b'|', b' ', rest @ ..] => rest,
        b"|" => &[],
        _ => body,
    }
}

pub struct FrameLine<'a> {
    file: &'a [u8],
    pub line: u32,
    function: &'a [u8],
}

impl FrameLine<'_> {
    const MAX_NAME: usize = 300;

    pub fn file(&self) -> Cow<'_, str> {
        as_printable(first(self.file, Self::MAX_NAME))
    }

    pub fn function(&self) -> Cow<'_, str> {
        as_printable(first(self.function, Self::MAX_NAME))
    }

    pub fn to_frame(&self) -> Frame {
        Frame { file: self.file().into(), line: self.line, function: self.function().into(), code: String::new() }
    }
}

/// `File "train.py", line 3, in main`, faulthandler's form without the comma, or Rich's `│ train.py:3 in main │`.
pub fn parse_frame(body: &[u8]) -> Option<FrameLine<'_>> {
    let (file, line, rest) = if let Some(boxed) = body.trim_ascii_start().strip_prefix("│ ".as_bytes()) {
        let (place, rest) = take_while(boxed, |byte| byte != b' ');
        let colon = memchr::memrchr(b':', place).filter(|_| rest.starts_with(b" in "))?;
        (&place[..colon], number(&place[colon + 1..])?.0, rest)
    } else {
        let (file, rest) = split_once(split_once(body, b"File \"")?.1, b"\", line ")?;
        let (line, rest) = number(rest)?;
        (file, line, rest)
    };
    let function = split_once(first(rest, 6), b"in ")
        .map_or(&[][..], |(lead, _)| take_while(&rest[lead.len() + 3..], |byte| byte > b' ').0);
    Some(FrameLine { file, line: line.try_into().unwrap_or(0), function })
}

/// The source line under a frame, unless the line only underlines one.
pub fn source_line(body: &[u8]) -> Option<Cow<'_, str>> {
    const MAX_CODE: usize = 200;
    let code = body.trim_ascii();
    let code = match code.strip_prefix("│".as_bytes()) {
        Some(boxed) => {
            let (_, code) = number(split_once(boxed, "❱".as_bytes())?.1.trim_ascii_start())?;
            return Some(as_opening(code, MAX_CODE).replace('│', " ").trim().to_owned().into());
        }
        None => code,
    };
    code.iter().any(u8::is_ascii_alphanumeric).then(|| as_opening(code, MAX_CODE))
}

pub struct ErrorLine<'a> {
    pub type_name: &'a [u8],
    pub message: &'a [u8],
    /// Whether the name alone shows that it is an exception.
    pub is_certain: bool,
}

/// `package.SomeError: message`, or just the name.
pub fn parse_error(body: &[u8]) -> Option<ErrorLine<'_>> {
    const SUFFIXES: [&[u8]; 5] = [b"Error", b"Exception", b"ExceptionGroup", b"KeyboardInterrupt", b"SystemExit"];
    let text = body.trim_ascii();
    let (name, rest) =
        take_while(first(text, 160), |byte| byte.is_ascii_alphanumeric() || byte == b'.' || byte == b'_');
    let rest = &text[name.len()..][..if rest.is_empty() { 0 } else { text.len() - name.len() }];
    // Ray names what it wraps: `RayTaskError(ValueError): …`.
    let rest = match split_once(first(rest, 80), b"):") {
        Some((inner, _)) if rest[0] == b'(' && inner[1..].iter().all(u8::is_ascii_alphanumeric) => {
            &rest[inner.len() + 1..]
        }
        _ => rest,
    };
    let message = if rest.is_empty() && name.len() == text.len() { rest } else { rest.strip_prefix(b":")? };
    let class = &name[memchr::memrchr(b'.', name).map_or(0, |dot| dot + 1)..];
    let is_class = class.first()?.is_ascii_uppercase() || (class.len() < name.len() && !message.is_empty());
    if !is_class || !class.iter().any(u8::is_ascii_lowercase) || name[0].is_ascii_digit() {
        return None;
    }
    let is_certain = class != b"Error" && SUFFIXES.iter().any(|suffix| class.ends_with(suffix));
    Some(ErrorLine { type_name: untangled(name), message: message.trim_ascii(), is_certain })
}

/// Processes that print at once give `ValueErrorValueError`.
fn untangled(name: &[u8]) -> &[u8] {
    let once = find(name, b"Error").map_or(name, |at| &name[..at + b"Error".len()]);
    if name.chunks(once.len()).all(|part| part == once) { once } else { name }
}

/// The type in `terminate called after throwing an instance of 'std::bad_alloc'`.
pub fn terminate_type(body: &[u8]) -> Option<&[u8]> {
    const OPENING: &[u8] = b"terminate called after throwing an instance of '";
    // Every parsed line comes through here, and a quote is far rarer than a `t`.
    let quote = memchr::memchr_iter(b'\'', body).find(|&at| body[..=at].ends_with(OPENING))?;
    let rest = &body[quote + 1..];
    Some(take_while(first(rest, 160), |byte| byte != b'\'').0)
}

/// Whether the next traceback belongs to the same exception.
pub fn announces_chain(body: &[u8]) -> bool {
    let text = body.trim_ascii();
    text.starts_with(b"During handling of the above exception")
        || text.starts_with(b"The above exception was the direct cause")
        || (text.starts_with(b"+") && contains(text, b"------ "))
}

/// Whether Python printed the line above an unrelated traceback: another process's, a thread's or a destructor's.
pub fn introduces_another(text: &[u8]) -> bool {
    let is_process = text.strip_prefix(b"Process ").is_some_and(|name| !name.contains(&b' '));
    is_process || text.starts_with(b"Exception in thread ") || text.starts_with(b"Exception ignored ")
}

/// Keeps a long stack's outermost and innermost frames, and the innermost of the user's own.
pub fn trim_frames(frames: Vec<Frame>) -> Vec<Frame> {
    const INNERMOST: usize = 8;
    const OWN: usize = 8;
    let count = frames.len();
    let mut own = 0;
    let mut kept: Vec<Frame> = (frames.into_iter().enumerate().rev())
        .filter(|(index, frame)| {
            let is_own = frame.is_user_code();
            own += usize::from(is_own);
            *index == 0 || index + INNERMOST >= count || (is_own && own <= OWN)
        })
        .map(|(_, frame)| frame)
        .collect();
    kept.reverse();
    kept.shrink_to_fit();
    kept
}
