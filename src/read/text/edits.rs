//! Notices that a program or its command line was changed between two deaths, which then belong to different runs.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::Frame;
use crate::read::Exception;

/// What the run so far has shown of its code and arguments. All its processes share them.
#[derive(Default)]
pub struct Edits {
    code: FxHashMap<(String, u32), String>,
    /// The stacks of the latest exception, which the next mostly shares.
    latest: Vec<Arc<[Frame]>>,
    usage_error: Option<Vec<u8>>,
}

impl Edits {
    /// Whether a frame shows other code than an earlier traceback did at the same place.
    pub fn has_new_code(&mut self, exception: &Exception) -> bool {
        const MAX_PLACES: usize = 1024;
        let stacks = || exception.links.iter().map(|link| &link.frames);
        if exception.interleaved || stacks().eq(&self.latest) {
            return false;
        }
        let frames: Vec<_> = stacks().flat_map(|stack| stack.iter()).filter(|frame| !frame.code.is_empty()).collect();
        // Another process's output may be glued to a line's end.
        let differs = |a: &str, b: &str| !a.starts_with(b) && !b.starts_with(a);
        let is_new = frames
            .iter()
            .any(|frame| self.code.get(&(frame.file.clone(), frame.line)).is_some_and(|old| differs(old, &frame.code)));
        if is_new || self.code.len() > MAX_PLACES {
            *self = Self::default();
        }
        self.code.extend(frames.iter().map(|frame| ((frame.file.clone(), frame.line), frame.code.clone())));
        self.latest = stacks().cloned().collect();
        is_new
    }

    /// Whether the command line is rejected for another reason than before. Ranks differ only in their numbers.
    pub fn has_new_arguments(&mut self, message: &[u8]) -> bool {
        let words: Vec<u8> = message.iter().copied().filter(u8::is_ascii_alphabetic).collect();
        let old = self.usage_error.replace(words.clone());
        old.is_some_and(|old| !old.starts_with(&words) && !words.starts_with(&old))
    }
}
