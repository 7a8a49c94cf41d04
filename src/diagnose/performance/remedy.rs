//! Makes a warning of something that was measured. Its wording says what to try against it.

use crate::Role;
use crate::diagnose::candidate::Candidate;
use crate::rules::wordings::Wording;
use crate::rules::{Strength, Tag};

/// The others are opportunities: their cost is measured, but may be the price of the workload.
pub fn is_defect(remedy: &Wording) -> bool {
    !remedy.id.starts_with("opportunity.")
}

pub fn warning<'a>(remedy: &Wording, title: &str) -> Candidate<'a> {
    let (strength, title) = match is_defect(remedy) {
        true => (Strength::Direct, title.to_owned()),
        false => (Strength::Indirect, format!("{title} (an opportunity)")),
    };
    Candidate { role: Role::Warning, strength, title: title.into(), ..Candidate::worded(remedy) }.tagged(Tag::Measured)
}
