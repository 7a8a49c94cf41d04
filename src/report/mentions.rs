//! The other findings in a line each, without saying anything twice.

use super::words::sentence;
use crate::ranges::fold_ranks;
use crate::rules::wordings;
use crate::{Category, Finding, Role};

/// The titles of the findings in this role that add something to the lead and to each other.
pub fn of_role(role: Role, lead: Option<&Finding>, others: &[Finding]) -> Vec<String> {
    let mut said: Vec<&Finding> = lead.into_iter().filter(|lead| lead.role == Role::Cause).collect();
    let first = said.len();
    for other in others.iter().filter(|other| other.role == role) {
        if !said.iter().any(|earlier| echoes(earlier, other)) {
            said.push(other);
        }
    }
    said[first..].iter().map(|finding| sentence(&finding.title)).collect()
}

/// Two rules may see one thing, and a banner of several lines may be taken for several errors.
fn echoes(earlier: &Finding, later: &Finding) -> bool {
    const BANNER_LINES: u64 = 12;
    let is_beside = earlier.evidence.first().zip(later.evidence.first()).is_some_and(|(a, b)| {
        a.file == b.file && a.line.zip(b.line).is_some_and(|(a, b)| a.abs_diff(b) <= BANNER_LINES)
    });
    let is_same_shortage = matches!(later.category, Category::GpuOom | Category::HostOom)
        && (earlier.category, &earlier.ranks) == (later.category, &later.ranks);
    let is_of_others = later.ranks.iter().any(|rank| earlier.ranks.binary_search(rank).is_err());
    let is_unknown_line = later.rule == wordings::LEAD_LAST_ERROR.id && earlier.rule != later.rule && !is_of_others;
    (is_unknown_line && is_beside)
        || is_same_shortage
        || later.title.starts_with(earlier.title.trim_end_matches('.'))
        || (earlier.title_without_subject() == later.title_without_subject()
            && (!is_of_others || earlier.role == later.role))
}

/// What ended the earlier attempts, the latest first, with equal ends together.
pub fn of_attempts(others: &[Finding]) -> Vec<String> {
    let mut ends: Vec<(&str, Vec<u32>)> = Vec::new();
    for (title, attempt) in others.iter().rev().filter_map(|other| Some((&*other.title, other.earlier_attempt?))) {
        match ends.iter_mut().find(|(known, _)| *known == title) {
            Some((_, attempts)) => attempts.insert(0, attempt),
            None => ends.push((title, vec![attempt])),
        }
    }
    let line = |(title, attempts): (&str, Vec<u32>)| {
        format!("Attempt{} {}: {}", if attempts.len() > 1 { "s" } else { "" }, fold_ranks(&attempts), sentence(title))
    };
    ends.into_iter().map(line).collect()
}
