//! Finds the numbers in a file's path. `choose::name` asks whether one is a job's id, `job::paths` whether a rank.

use crate::ranges::MAX_RANKS;

/// A run of digits, and the path on either side of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digits<'a> {
    pub before: &'a str,
    pub digits: &'a str,
    pub after: &'a str,
}

/// Every run of digits, from the left.
pub fn digit_runs(path: &str) -> impl Iterator<Item = Digits<'_>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let start = from + path[from..].find(|c: char| c.is_ascii_digit())?;
        let digits = leading_digits(&path[start..]);
        from = start + digits.len();
        Some(Digits { before: &path[..start], digits, after: &path[from..] })
    })
}

/// The last number in a name, if it can be a rank, and what stands around it: 3 in `trace_3.json`.
pub fn last_number(name: &str) -> Option<(u32, (&str, &str))> {
    let Digits { before, digits, after } = digit_runs(name).last()?;
    Some((as_rank(digits)?, (before, after)))
}

pub fn leading_digits(text: &str) -> &str {
    &text[..text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len())]
}

pub fn as_rank(digits: &str) -> Option<u32> {
    digits.parse().ok().filter(|&rank| rank < MAX_RANKS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_number_can_be_the_rank() {
        assert_eq!(Vec::from_iter(digit_runs("7b/é12_03.log").map(|run| run.digits)), ["7", "12", "03"]);
        assert_eq!(last_number("7b/é12_03.log"), Some((3, ("7b/é12_", ".log"))));
        assert_eq!((last_number("rank3-20260314101500"), last_number("train.log")), (None, None));
    }
}
