//! The reader of text logs. `scan` chooses the lines worth parsing, and `lines` turns them into facts.

mod ahead;
pub mod around;
mod blocks;
mod bytes;
mod calls;
mod channels;
mod closing;
mod draft;
mod echoes;
mod edits;
mod exception;
mod exception_lines;
mod excerpt;
mod focus;
mod forms;
mod header;
mod json_line;
mod level;
mod lines;
mod memo;
mod mention;
mod opening;
mod prefix;
mod progress;
mod record;
mod repeats;
mod restarts;
mod runs;
mod sampler;
mod scan;
mod sequel;
mod severe;
mod shape;
pub mod skim;
mod source_code;
mod split;
mod stack_dump;
mod stacks;
mod streams;
mod stride;
mod tables;
mod traceback;
pub mod transcript;
mod wrapped;

pub(super) use bytes::{decimal, is_printable_ascii};
pub use excerpt::printable;
pub use focus::{Doubt, Focus, choose_doubts};
pub use memo::MemoPool;
pub use sequel::can_follow;
pub use severe::{level_of, message_of, shape_of};
pub use stack_dump::main_stack;
pub(super) use traceback::HEADER as TRACEBACK_HEADER;

use super::export::{self, Export};
use super::{Content, FileReading, Reading};
use crate::Notice;
use crate::input::{Document, Source, Window};
use crate::rules::RuleSet;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// How closely text is read. Only `step` and `parallel` may differ without changing what is found.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// A file that is known to be no longer than this is parsed whole.
    whole: usize,
    /// Of any other, every line is parsed in this many bytes from its start.
    head: usize,
    /// And in this many before its end.
    tail: usize,
    /// How many different exceptions are kept of one process, beside its latest. With many files it is fewer.
    exceptions: u32,
    /// How many new bytes are scanned at a time.
    step: usize,
    /// Whether the parts of one file are shared among threads.
    parallel: bool,
}

impl Plan {
    /// A job up to this size is parsed whole, in less time than a person notices.
    const SMALL_JOB: usize = 16 * MIB;

    /// The files share one allowance for being parsed whole, the smallest first, so that a large file beside them
    /// changes nothing for the others. The rest share one for their starts and ends.
    pub fn for_sources(sources: &[Source]) -> Self {
        let mut sizes: Vec<usize> =
            sources.iter().map(|source| source.bytes.try_into().unwrap_or(usize::MAX)).collect();
        sizes.sort_unstable();
        let (mut left, mut large) = (Self::SMALL_JOB, sizes.len());
        for &size in &sizes {
            if size > left / large {
                break;
            }
            (left, large) = (left - size, large - 1);
        }
        let edge = (MIB / if large == 0 { sizes.len().max(1) } else { large }).max(400);
        let (whole, head) = match large {
            0 => (Self::SMALL_JOB, Self::SMALL_JOB.min(1024 * edge)),
            _ => (left / large, edge),
        };
        let exceptions = ((1 << 16) / sources.len().max(1)).clamp(16, 512) as u32;
        Self { whole, head, tail: edge, exceptions, step: 128 * KIB, parallel: false }
    }

    /// A file that would keep one thread busy long after the others have finished is split among them.
    fn for_file(self, size: Option<u64>) -> Self {
        let step = self.step.max(4 * self.tail);
        match size {
            Some(size) if size > 64 * MIB as u64 => Self { head: self.tail, step: 16 * MIB, parallel: true, ..self },
            Some(size) if size <= self.whole as u64 => Self { head: self.whole, step, ..self },
            _ => Self { step, ..self },
        }
    }

    /// For tests of what sampling must not change.
    #[cfg(test)]
    pub fn parsing(edge: usize) -> Self {
        Self { whole: 0, head: edge, tail: edge.min(MIB), exceptions: 512, step: 128 * KIB, parallel: false }
    }
}

/// `focus` is what an earlier reading of the same document left open.
pub fn read(
    document: &mut Document<'_>,
    rules: &RuleSet,
    plan: Plan,
    memos: &MemoPool,
    focus: Focus,
    reading: &mut Reading,
) {
    memos.lend(|memos| read_with(document, rules, plan, memos, focus, reading));
}

fn read_with(
    document: &mut Document<'_>,
    rules: &RuleSet,
    plan: Plan,
    memos: &mut memo::Memos,
    focus: Focus,
    reading: &mut Reading,
) {
    const PICKLE_START: u8 = 0x80;
    if document.head().first() == Some(&PICKLE_START) {
        reading.skipped.push(Notice::about(&document.name, "a pickle, but no dump or memory snapshot"));
        return;
    }
    let (name, plan) = (document.name.clone(), plan.for_file(document.size_hint()));
    let export = open_export(document, plan.head);
    let plan = if export.as_ref().is_some_and(|own| !own.entries.is_empty()) {
        Plan { head: usize::MAX, ..plan }
    } else {
        plan
    };
    let mut scanner = scan::Scanner::new(rules, plan, memos, focus, export.as_ref());
    let flaw = if let Some(export) = &export {
        scanner.study(&name, &export.text);
        scanner.feed(&Window { bytes: &export.text, offset: 0, fresh: 0, is_last: true });
        export.flaw.as_ref().map(|flaw| format!("it could not be read in full: {flaw}"))
    } else {
        scanner.study(&name, document.peek(plan.head));
        let outcome = document.windows(scanner.history(), plan.step, |window| scanner.feed(&window));
        outcome.err().map(|error| format!("only the first {} bytes could be read: {error}", scanner.length()))
    };
    let bytes = document.size_hint().filter(|_| export.is_some()).unwrap_or(scanner.length());
    let scan::Scanned { log, limits, doubt } = scanner.finish();
    flaw.into_iter().for_each(|flaw| reading.note_unread(Notice::about(&name, flaw)));
    reading.notices.extend(limits.into_iter().map(|limit| Notice::about(&name, limit)));
    reading.doubts.extend(doubt.map(|doubt| (name.clone(), doubt)));
    let origins = export.as_ref().map(Export::origins).unwrap_or_default();
    reading.files.push(FileReading { origins, ..FileReading::new(document, bytes, Content::Log(log)) });
}

/// An export that is too large to hold is read as plain text.
fn open_export(document: &mut Document<'_>, head: usize) -> Option<Export> {
    let container = export::recognise(document.peek(head.max(8 * KIB))).filter(|_| !export::is_too_large(document))?;
    Some(export::unpack(document, container))
}

/// A first push makes room for four, and a large job has several lists of one item for each rank.
fn push_sparingly<T>(list: &mut Vec<T>, item: T) {
    list.reserve_exact(usize::from(list.is_empty()));
    list.push(item);
}

#[cfg(test)]
mod tests;
