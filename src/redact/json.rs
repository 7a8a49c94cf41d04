//! The string values of JSON that we wrote ourselves. Working on the text reaches every field of a
//! report or digest, including those added later.

use std::borrow::Cow;
use std::ops::Range;

/// Fields that hold our own vocabulary, which a host or user of the same name must not change.
const VOCABULARY: [&str; 11] = [
    "rule",
    "role",
    "category",
    "confidence",
    "verdict",
    "kind",
    "headline_kind",
    "limit",
    "limit_before",
    "moment",
    "state",
];

pub struct JsonString<'a> {
    /// The nearest field name before it.
    pub field: &'a str,
    pub value: Cow<'a, str>,
    /// With its quotes.
    pub span: Range<usize>,
}

pub fn strings(json: &str) -> impl Iterator<Item = JsonString<'_>> {
    let (bytes, mut at, mut field) = (json.as_bytes(), 0, "");
    std::iter::from_fn(move || {
        loop {
            let start = at + memchr::memchr(b'"', &bytes[at..])?;
            let (mut end, mut escaped) = (start + 1, false);
            loop {
                end += memchr::memchr2(b'"', b'\\', bytes.get(end..)?)?;
                if bytes[end] == b'"' {
                    break;
                }
                (end, escaped) = (end + 2, true);
            }
            at = end + 1;
            let raw = &json[start + 1..end];
            if bytes.get(at) == Some(&b':') {
                field = raw;
            } else if !VOCABULARY.contains(&field) {
                let value = if escaped { Cow::Owned(serde_json::from_str(&json[start..at]).ok()?) } else { raw.into() };
                return Some(JsonString { field, value, span: start..at });
            }
        }
    })
}
