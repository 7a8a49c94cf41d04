//! A rule's regex, which finds a match and its groups in one pass where it can.

use std::ops::Range;

use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind, PatternID, meta};

#[derive(Debug)]
pub struct Pattern {
    regex: meta::Regex,
    /// Finds the places where a match can begin.
    starts: Option<Prefilter>,
}

/// Where each group of a match lies. Group 0 is the whole.
pub struct Groups(Vec<Option<NonMaxUsize>>);

impl Pattern {
    /// Unicode classes make a regex hundreds of times slower, and log formats are ASCII.
    pub fn new(pattern: &str) -> Result<Self, String> {
        let syntax = syntax::Config::new().unicode(false).utf8(false).multi_line(true);
        let parsed = syntax::parse_with(pattern, &syntax).map_err(|error| error.to_string())?;
        // Only groups need the start, and finding literals in a long list of words takes longer than a small job does.
        const LONG_LIST: usize = 150;
        let has_groups = parsed.properties().explicit_captures_len() > 0;
        let starts = has_groups.then(|| Prefilter::from_hir_prefix(MatchKind::LeftmostFirst, &parsed)).flatten();
        let mut config = meta::Config::new()
            .utf8_empty(false)
            .auto_prefilter(has_groups || pattern.len() < LONG_LIST)
            .onepass(has_groups)
            .dfa(false);
        if starts.is_some() {
            config = config.prefilter(starts.clone());
        }
        let regex = meta::Builder::new().configure(config).build_from_hir(&parsed).map_err(|error| {
            error.size_limit().map_or_else(|| error.to_string(), |limit| format!("it compiles to over {limit} bytes"))
        })?;
        Ok(Self { regex, starts })
    }

    /// Each group's name, if it has one.
    pub fn names(&self) -> impl Iterator<Item = Option<&str>> {
        self.regex.group_info().pattern_names(PatternID::ZERO)
    }

    pub fn find(&self, text: &[u8]) -> Option<Range<usize>> {
        self.regex.find(text).map(|found| found.range())
    }

    /// A search goes over a match three times: for its end, its start and its groups. One that is told the start
    /// needs only the last, and nearly every match begins at one of the first places where it can.
    pub fn groups(&self, text: &[u8]) -> Option<Groups> {
        /// Each try may run to the end of the text, so their number is bounded.
        const TRIES: usize = 3;
        let mut slots = vec![None; self.regex.group_info().slot_len()];
        let mut input = Input::new(text);
        for _ in 0..TRIES {
            let Some(starts) = &self.starts else { break };
            input.set_start(starts.find(text, input.get_span())?.start);
            if self.regex.search_slots(&input.clone().anchored(Anchored::Yes), &mut slots).is_some() {
                return Some(Groups(slots));
            }
            slots.fill(None);
            input.set_start(input.start() + 1);
        }
        self.regex.search_slots(&input, &mut slots).map(|_| Groups(slots))
    }
}

impl Groups {
    pub fn iter(&self) -> impl Iterator<Item = Option<Range<usize>>> {
        self.0.as_chunks().0.iter().map(|&[start, end]| Some(start?.get()..end?.get()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::RuleSet;

    #[test]
    fn a_pattern_may_ask_for_unicode_classes() {
        assert_eq!(Pattern::new(r"(?u:\p{Han}+)").unwrap().find("a 错误".as_bytes()), Some(2..8));
    }

    #[test]
    fn groups_are_those_of_a_plain_search() {
        for (_, rule) in RuleSet::load(&[]).unwrap().iter() {
            let Some(source) = &rule.regex else { continue };
            let plain = regex::bytes::RegexBuilder::new(source).unicode(false).multi_line(true).build().unwrap();
            let pattern = Pattern::new(source).unwrap();
            for line in rule.examples.iter().chain(&rule.near_misses).map(String::as_bytes) {
                let after_false_starts = |count| [&line[..line.len() / 2].repeat(count), &b" "[..], line].concat();
                for text in [line.to_vec(), after_false_starts(1), after_false_starts(5), [b"x", line].concat()] {
                    let expected = plain.captures(&text).map(|all| all.iter().map(|own| Some(own?.range())).collect());
                    let found: Option<Vec<_>> = pattern.groups(&text).map(|groups| groups.iter().collect());
                    assert_eq!(found, expected, "{}: {}", rule.id, text.escape_ascii());
                }
            }
        }
    }
}
