//! What could not be read or understood may hold the failure, unless the rest shows how the job ended.

use super::candidate::{Candidate, Citation};
use super::claim::Proposal;
use crate::job::{Attempt, FileId};
use crate::read::Content;
use crate::rules::Tag;
use crate::{Ending, Evidence, Role};

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let is_open = attempt.outcome.ending == Ending::Unknown && !candidates.iter().any(Candidate::is_failure);
    let found = is_open.then(|| lost_traceback(attempt).or_else(|| unread_file(attempt))).flatten();
    Proposal::of(found.map(|candidate| Candidate { role: Role::Symptom, ..candidate }.tagged(Tag::Summary)))
}

fn lost_traceback<'a>(attempt: &'a Attempt<'a>) -> Option<Candidate<'a>> {
    let header = attempt.files.iter().enumerate().find_map(|(index, file)| match &file.content {
        Content::Log(log) => Some(Citation::Line(FileId(index), log.lost_traceback.as_ref()?)),
        _ => None,
    })?;
    Some(Candidate {
        rule: "input.traceback-not-read",
        title: "A log holds a traceback whose error could not be read".into(),
        meaning: "It is cut off, or lies in a wrapping that firstfault does not know.".into(),
        advice: "Read on from that line. If the file is an export, save it as plain text, CSV or JSON.".into(),
        evidence: vec![header],
        ..Candidate::default()
    })
}

fn unread_file<'a>(attempt: &'a Attempt<'a>) -> Option<Candidate<'a>> {
    const SHOWN: usize = 3;
    let notices = attempt.reading.unread.iter().take(SHOWN);
    let cite = |notice: &crate::Notice| {
        Some(Citation::Made(Evidence { file: notice.file.clone()?, text: notice.text.clone(), ..Evidence::default() }))
    };
    let evidence: Vec<_> = notices.filter_map(cite).collect();
    (!evidence.is_empty()).then(|| Candidate {
        rule: "input.unread",
        title: "A file could not be read, and the rest does not show how the job ended".into(),
        meaning: "No failure was found in what was read.".into(),
        advice: "Get a whole, readable copy of that file, or leave it out.".into(),
        evidence,
        ..Candidate::default()
    })
}
