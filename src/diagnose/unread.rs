//! What could not be read or understood may hold the failure, unless the rest shows how the job ended.

use super::candidate::{Candidate, Citation};
use super::claim::Proposal;
use crate::job::{Attempt, FileId};
use crate::read::Content;
use crate::rules::{Tag, wordings};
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
    Some(Candidate { evidence: vec![header], ..Candidate::worded(&wordings::INPUT_TRACEBACK_NOT_READ) })
}

fn unread_file<'a>(attempt: &'a Attempt<'a>) -> Option<Candidate<'a>> {
    const SHOWN: usize = 3;
    let notices = attempt.reading.unread.iter().take(SHOWN);
    let cite = |notice: &crate::Notice| {
        Some(Citation::Made(Evidence { file: notice.file.clone()?, text: notice.text.clone(), ..Evidence::default() }))
    };
    let evidence: Vec<_> = notices.filter_map(cite).collect();
    (!evidence.is_empty()).then(|| Candidate { evidence, ..Candidate::worded(&wordings::INPUT_UNREAD) })
}
