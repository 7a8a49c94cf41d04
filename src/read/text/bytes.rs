//! Small parsers over bytes, since log text need not be UTF-8.

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

use crate::ranges::MAX_RANKS;

/// The value of `digits`, if that is all they are and it fits.
pub fn decimal(digits: &[u8]) -> Option<u32> {
    number(digits).filter(|(_, rest)| rest.is_empty()).and_then(|(value, _)| value.try_into().ok())
}

/// The number that `text` starts with, and what follows it.
#[inline]
pub fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    const MAX_DIGITS: usize = 19;
    let (digits, rest) = take_while(text, |byte| byte.is_ascii_digit());
    (1..=MAX_DIGITS)
        .contains(&digits.len())
        .then(|| (digits.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0')), rest))
}

#[inline]
pub fn rank(text: &[u8]) -> Option<(u32, &[u8])> {
    number(text).filter(|&(value, _)| value < u64::from(MAX_RANKS)).map(|(value, rest)| (value as u32, rest))
}

#[inline]
pub fn pid(text: &[u8]) -> Option<(u32, &[u8])> {
    const PID_MAX: u64 = 1 << 22;
    number(text).filter(|&(value, _)| value <= PID_MAX).map(|(value, rest)| (value as u32, rest))
}

#[inline]
pub fn take_while(text: &[u8], wanted: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|&byte| !wanted(byte)).unwrap_or(text.len()))
}

/// For single lines, where building a searcher would cost more than the search.
#[inline]
pub fn find(text: &[u8], needle: &[u8]) -> Option<usize> {
    let starts = text.get(..=text.len().checked_sub(needle.len())?)?;
    memchr::memchr_iter(needle[0], starts).find(|&at| text[at..].starts_with(needle))
}

#[inline]
pub fn contains(text: &[u8], needle: &[u8]) -> bool {
    find(text, needle).is_some()
}

/// What comes before and after the first `separator`.
#[inline]
pub fn split_once<'a>(text: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    find(text, separator).map(|at| (&text[..at], &text[at + separator.len()..]))
}

pub fn first(text: &[u8], length: usize) -> &[u8] {
    &text[..text.len().min(length)]
}

pub fn indent(text: &[u8]) -> usize {
    text.len() - text.trim_ascii_start().len()
}

/// Whether `text` may hold a time of day: it has two colons with two bytes between them.
pub fn may_hold_clock(text: &[u8]) -> bool {
    // Without an early exit, so that it is vectorised.
    let later = text.get(3..).unwrap_or_default();
    text.iter().zip(later).fold(false, |any, (&first, &second)| any | (first == b':') & (second == b':'))
}

pub fn count_lines(text: &[u8]) -> u64 {
    // Every byte of every log comes through here, and memchr counts only 32 at a time.
    let (blocks, rest) = text.as_chunks::<64>();
    let in_blocks = dispatch!(Level::new(), simd => {
        let mut count = 0;
        for block in blocks {
            count += u64::from(u8x64::from_slice(simd, block).simd_eq(b'\n').to_bitmask().count_ones());
        }
        count
    });
    in_blocks + memchr::memchr_iter(b'\n', rest).count() as u64
}

/// Without an early exit, so that it is vectorised.
pub fn is_printable_ascii(text: &[u8]) -> bool {
    text.iter().fold(true, |plain, byte| plain & (b' '..=b'~').contains(byte))
}
