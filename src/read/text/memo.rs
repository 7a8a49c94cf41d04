//! Remembers what was worked out for a line, since ranks print the same lines and so do loops.

use std::hash::BuildHasher;
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxBuildHasher;

use super::ahead::Matches;
use super::level::Tone;
use super::shape::Shape;
use super::stacks::KnownStacks;
use crate::read::Step;

/// Enough for one rank's start-up and tracebacks, so that the next rank finds them.
const SLOTS: usize = 1 << 12;
/// A longer text seldom comes again, and this bounds the memory.
const LONGEST: usize = 512;

/// Passes memos on from one file to the next. All those files must be read with the same rules.
#[derive(Default)]
pub struct MemoPool(Mutex<Vec<Memos>>);

/// One for each question that needs nothing but a text.
#[derive(Default)]
pub(super) struct Memos {
    pub matches: Memo<Matches>,
    pub step: Memo<Option<Step>>,
    pub tone: Memo<Tone>,
    pub shape: Memo<Shape>,
    pub stacks: KnownStacks,
}

/// The results of one function of a text, in a table of fixed size.
pub(super) struct Memo<T>(Vec<Slot<T>>);

struct Slot<T> {
    /// The hash of the latest text that was not found. A text is kept only when it comes a second time.
    missed: u32,
    hash: u32,
    kept: Option<Box<(Box<[u8]>, T)>>,
}

impl MemoPool {
    pub(super) fn lend<T>(&self, work: impl FnOnce(&mut Memos) -> T) -> T {
        let spare = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut memos = spare().pop().unwrap_or_default();
        let result = work(&mut memos);
        spare().push(memos);
        result
    }
}

impl<T: Clone> Memo<T> {
    pub fn get(&mut self, text: &[u8], work_out: impl FnOnce(&[u8]) -> T) -> T {
        if text.len() > LONGEST {
            return work_out(text);
        }
        let hash = FxBuildHasher.hash_one(text) as u32;
        let slot = &mut self.0[hash as usize % SLOTS];
        if let Some(kept) = slot.kept.as_ref().filter(|kept| slot.hash == hash && *kept.0 == *text) {
            return kept.1.clone();
        }
        let result = work_out(text);
        if std::mem::replace(&mut slot.missed, hash) == hash {
            (slot.hash, slot.kept) = (hash, Some(Box::new((text.into(), result.clone()))));
        }
        result
    }
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| Slot { missed: 0, hash: 0, kept: None }).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_text_gets_its_own_result_when_slots_are_shared() {
        let mut memo = Memo::default();
        for text in (0..4 * SLOTS).flat_map(|number| [number, number, number / 2]).map(|number| number.to_string()) {
            assert_eq!(memo.get(text.as_bytes(), <[u8]>::to_vec), text.as_bytes());
        }
    }

    #[test]
    fn a_text_that_keeps_coming_is_worked_out_twice() {
        let (mut memo, mut calls) = (Memo::default(), 0);
        (0..10).for_each(|_| memo.get(b"loading shards", |_| calls += 1));
        assert_eq!(calls, 2);
    }
}
