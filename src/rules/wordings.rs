//! The ids and fixed texts of the findings that analyzers make, from `patterns/analyzers/wordings.toml`.

use crate::Category;

/// An entry of that file, or a variant of one. A text that the analyzer has to write is empty.
#[derive(Debug, PartialEq, Eq)]
pub struct Wording {
    pub id: &'static str,
    /// `None` if it varies.
    pub category: Option<Category>,
    pub title: &'static str,
    pub meaning: &'static str,
    pub advice: &'static str,
}

/// What `firstfault rules` says of an entry.
pub struct Summary {
    pub id: &'static str,
    /// `-` if it varies.
    pub category: &'static str,
    pub text: &'static str,
}

// `build.rs` writes `SUMMARIES`, and a `Wording` for each entry and variant.
include!(concat!(env!("OUT_DIR"), "/wordings.rs"));

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::RuleSet;

    #[test]
    fn no_rule_has_an_analyzers_id() {
        let rules = RuleSet::load(&[]).unwrap();
        assert_eq!(SUMMARIES.iter().map(|summary| summary.id).find(|id| rules.find(id).is_some()), None);
    }

    #[test]
    fn a_variant_keeps_what_it_does_not_replace() {
        assert_eq!(Wording { meaning: HANG_ABSENT.meaning, ..HANG_ABSENT_AFTER_ERROR }, HANG_ABSENT);
        assert_ne!(HANG_ABSENT_AFTER_ERROR.meaning, HANG_ABSENT.meaning);
    }
}
