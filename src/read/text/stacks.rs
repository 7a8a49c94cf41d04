//! Collects a traceback's frames as one text, so that the stack that thousands of ranks print is made once and shared.

use std::fmt::Write;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::traceback::{FrameLine, trim_frames};
use crate::Frame;

/// The frames so far, outermost first.
#[derive(Default)]
pub struct OpenStack {
    /// Four lines for each: its file, line, function and code. None of them can hold a line end of its own.
    text: String,
    starts: Vec<usize>,
}

#[derive(Clone, Default)]
pub struct Stack {
    /// Trimmed.
    pub frames: Arc<[Frame]>,
    /// All the frames, in the form that rules match.
    pub for_rules: Arc<str>,
}

/// The stacks that were made lately, by their text.
#[derive(Default)]
pub struct KnownStacks {
    by_text: FxHashMap<Box<str>, Stack>,
    bytes: usize,
}

impl OpenStack {
    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.starts.clear();
    }

    /// With `only_new`, a frame at a place that is already there is left out.
    pub fn push(&mut self, frame: &FrameLine<'_>, only_new: bool) {
        const MAX_FRAMES: usize = 400;
        const USUAL_BYTES: usize = 1024;
        let start = self.text.len();
        self.text.reserve(USUAL_BYTES.saturating_sub(start));
        self.text.push_str(&frame.file());
        let _ = writeln!(self.text, "\n{}", frame.line);
        let (earlier, place) = self.text.split_at(start);
        if only_new && self.starts.iter().any(|&other| earlier[other..].starts_with(place)) {
            return self.text.truncate(start);
        }
        self.text.extend([&*frame.function(), "\n\n"]);
        self.starts.push(start);
        if self.starts.len() > MAX_FRAMES {
            let cut = self.starts[MAX_FRAMES / 4]..self.starts[MAX_FRAMES / 2];
            self.starts.drain(MAX_FRAMES / 4..MAX_FRAMES / 2);
            self.starts[MAX_FRAMES / 4..].iter_mut().for_each(|start| *start -= cut.len());
            self.text.drain(cut);
        }
    }

    pub fn lacks_code(&self) -> bool {
        self.text.ends_with("\n\n")
    }

    /// Gives the latest frame the code that it lacks.
    pub fn add_code(&mut self, code: &str) {
        self.text.pop();
        self.text.extend([code, "\n"]);
    }

    pub fn finish(&self, known: &mut KnownStacks) -> Stack {
        const MAX_KNOWN_BYTES: usize = 1 << 20;
        if let Some(stack) = known.by_text.get(&*self.text) {
            return stack.clone();
        }
        let (mut frames, mut for_rules) = (Vec::with_capacity(self.starts.len()), String::new());
        let lines: Vec<&str> = self.text.split('\n').collect();
        for &[file, line, function, code] in lines.as_chunks().0 {
            for_rules.extend([file, ":", function, ": ", code, "\n"]);
            let line = line.parse().unwrap_or(0);
            frames.push(Frame { file: file.into(), line, function: function.into(), code: code.into() });
        }
        let stack = Stack { frames: trim_frames(frames).into(), for_rules: for_rules.into() };
        if known.bytes > MAX_KNOWN_BYTES {
            *known = KnownStacks::default();
        }
        known.bytes += self.text.len();
        known.by_text.insert(self.text.as_str().into(), stack.clone());
        stack
    }
}

#[cfg(test)]
mod tests {
    use super::super::traceback::parse_frame;
    use super::*;

    fn stack_of(lines: impl Iterator<Item = u32>, only_new: bool, known: &mut KnownStacks) -> Stack {
        let mut open = OpenStack::default();
        for line in lines {
            open.push(&parse_frame(format!("File \"a.py\", line {line}, in go").as_bytes()).unwrap(), only_new);
            if open.lacks_code() {
                open.add_code(&format!("go({line})"));
            }
        }
        open.finish(known)
    }

    #[test]
    fn a_deep_stack_keeps_both_its_ends() {
        let stack = stack_of(0..2000, false, &mut KnownStacks::default());
        assert_eq!(
            Vec::from_iter(stack.frames.iter().map(|frame| frame.line)),
            [0, 1992, 1993, 1994, 1995, 1996, 1997, 1998, 1999]
        );
        assert!(stack.frames.iter().all(|frame| frame.code == format!("go({})", frame.line)));
    }

    #[test]
    fn equal_stacks_are_shared() {
        let mut known = KnownStacks::default();
        let (plain, mixed) =
            (stack_of([1, 12].into_iter(), false, &mut known), stack_of([1, 1, 12, 1].into_iter(), true, &mut known));
        assert!(Arc::ptr_eq(&plain.frames, &mixed.frames));
        assert_eq!(&*plain.for_rules, "a.py:go: go(1)\na.py:go: go(12)\n");
    }
}
