//! Finds a log whose last words are the same wait or retry, over and over.

use crate::job::{Attempt, FileId, TimeInterval};
use crate::read::{Remark, RemarkKind};

/// Every rank may say once that it is waiting, so without times it takes many.
const UNTIMED_REPEATS: u64 = 20;
const LONG: i64 = 180 * TimeInterval::SECOND;

pub fn endless<'r>(attempt: &Attempt<'r>) -> Option<(FileId, &'r Remark)> {
    let closing = || {
        let remarks = attempt.processes.iter().flat_map(|process| process.closing());
        remarks.filter(|(_, remark)| remark.kind != RemarkKind::Monitor)
    };
    let is_long = |remark: &Remark| {
        remark.kind == RemarkKind::Wait
            && remark.micros().map_or(remark.count >= UNTIMED_REPEATS, |length| remark.count > 2 && length >= LONG)
    };
    let (file, wait) = closing().filter(|(_, own)| is_long(own)).max_by_key(|(_, own)| own.line.number)?;
    let mut steps = attempt.processes.iter().filter_map(|process| process.steps.last());
    let went_on = closing()
        .any(|(other, remark)| other == file && remark.kind != RemarkKind::Wait && remark.first.0 > wait.line.number)
        || steps.any(|timed| timed.file == file && timed.step.line > wait.first.0);
    (!went_on).then_some((file, wait))
}
