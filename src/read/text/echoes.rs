//! Finds long runs of lines that add nothing to the one before, so that only their ends are parsed.

use std::ops::Range;

/// How many lines at a run's start are parsed, and at its end. That is enough to show work, and to fill a stream's tail.
const AT_START: u32 = 32;
const AT_END: usize = 8;

/// How far the scanner is into a run.
#[derive(Default)]
pub struct Echoes {
    seen: u32,
}

impl Echoes {
    /// How many of the lines after `line` can be left out, as far as `bytes` goes. Each is as long as it is.
    ///
    /// They are equal to it. With `is_redrawn`, as in `\r91.5%\r91.6%`, their digits may differ.
    pub fn after(&mut self, bytes: &[u8], line: Range<usize>, is_redrawn: bool) -> usize {
        let Some(with_end) = bytes.get(line.start..=line.end) else { return 0 };
        let is_alike = |(a, b): (&u8, &u8)| a == b || (a.is_ascii_digit() && b.is_ascii_digit());
        let mut echoes = bytes[line.end + 1..].chunks_exact(with_end.len()).take_while(|&next| {
            next.last() == with_end.last()
                && (next == with_end || is_redrawn && next.iter().zip(with_end).all(is_alike))
        });
        if echoes.next().is_none() {
            self.seen = 0;
            return 0;
        }
        self.seen = self.seen.saturating_add(1);
        if self.seen < AT_START { 0 } else { (1 + echoes.count()).saturating_sub(AT_END) }
    }
}
