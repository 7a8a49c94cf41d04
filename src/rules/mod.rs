//! The rules of `patterns/*.toml`: what each message means, and how to find it fast.

mod check;
mod describe;
mod form;
mod load;
mod pattern;
mod prefilter;
mod rule;
mod tag;
mod template;
pub mod wordings;

use std::ops::Range;

use compact_str::CompactString;
use rustc_hash::FxHashMap;

pub use form::{Field, Form, FormList, Piece, word};
pub use load::built_in_texts;
use prefilter::LineFilter;
pub use prefilter::{Hit, Prefilter};
pub use rule::{Blame, Explains, Fatality, Mark, Rule, RuleRole, Scan, Scope, Strength};
pub use tag::{Tag, TagSet};

/// A rule's position in its [`RuleSet`]. Only the rule's `id` is stable between runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuleId(u32);

impl RuleId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A rule that matched a line, and what it captured.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    pub rule: RuleId,
    pub captures: Vec<(CompactString, CompactString)>,
}

impl Match {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.captures.iter().find(|(key, _)| &**key == name).map(|(_, value)| value.as_str())
    }

    /// The capture as a number; `None` if it is absent or does not fit.
    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.trim_ascii().parse().ok()
    }

    /// The capture as a rank; `None` if it is absent or no job could have it.
    pub fn rank(&self, name: &str) -> Option<u32> {
        self.number(name).filter(|&rank| rank < crate::ranges::MAX_RANKS)
    }
}

/// The built-in rules and a site's own.
pub struct RuleSet {
    rules: Vec<Rule>,
    pub prefixes: FormList,
    pub site_prefixes: FormList,
    by_id: FxHashMap<String, RuleId>,
    everywhere: Prefilter,
    sampled: LineFilter,
    in_exceptions: LineFilter,
    /// For the marks that are sought on every line, for warnings, and for the rest.
    common_marks: LineFilter,
    warning_marks: LineFilter,
    further_marks: LineFilter,
}

/// Where a line stands, which decides the rules that are tried on it.
#[derive(Clone, Copy)]
pub enum Setting<'a> {
    /// Outside any traceback.
    Plain,
    /// An exception's error line or the rest of its message, below these frames.
    Exception { frames: &'a str },
}

impl RuleSet {
    fn new(rules: Vec<Rule>, prefixes: Vec<Form>, site_prefixes: Vec<Form>) -> Self {
        let ids = || (0..).map(RuleId).zip(&rules);
        let literals = |wanted: fn(&Rule) -> bool| {
            let chosen = ids().filter(move |(_, rule)| wanted(rule));
            chosen.flat_map(|(id, rule)| rule.literals.iter().map(move |literal| (literal.as_str(), id)))
        };
        let (everywhere, (by_id, [sampled, in_exceptions, common_marks, warning_marks, further_marks])) = rayon::join(
            || Prefilter::new(literals(|rule| rule.scan == Scan::Everywhere)),
            || {
                let kinds: [fn(&Rule) -> bool; 5] = [
                    |rule| rule.scan == Scan::Sampled && rule.marks.is_none(),
                    |rule| rule.scan == Scan::Exceptions,
                    |rule| rule.marks.is_some_and(Mark::is_sought_on_every_line),
                    |rule| rule.marks == Some(Mark::Warning),
                    |rule| rule.marks.is_some_and(|mark| !mark.is_sought_on_every_line() && mark != Mark::Warning),
                ];
                (
                    ids().map(|(id, rule)| (rule.id.clone(), id)).collect(),
                    kinds.map(|kind| LineFilter::new(literals(kind))),
                )
            },
        );
        Self {
            rules,
            prefixes: prefixes.into_iter().collect(),
            site_prefixes: site_prefixes.into_iter().collect(),
            by_id,
            everywhere,
            sampled,
            in_exceptions,
            common_marks,
            warning_marks,
            further_marks,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (RuleId, &Rule)> {
        (0..).map(RuleId).zip(&self.rules)
    }

    pub fn find(&self, id: &str) -> Option<RuleId> {
        self.by_id.get(id).copied()
    }

    /// Finds the lines that are worth parsing wherever they lie.
    pub fn prefilter(&self) -> &Prefilter {
        &self.everywhere
    }

    /// The rules that match a line, and where. Rules that another of them overrides are left out.
    pub fn matches(&self, line: &[u8], setting: Setting<'_>) -> Vec<(Match, Range<usize>)> {
        let mut ids: Vec<RuleId> = Vec::new();
        self.everywhere.find_rules(line, &mut ids);
        self.sampled.find_rules(line, &mut ids);
        if matches!(setting, Setting::Exception { .. }) {
            self.in_exceptions.find_rules(line, &mut ids);
        }
        if ids.is_empty() {
            return Vec::new();
        }
        ids.sort_unstable();
        ids.dedup();
        self.confirm(ids, line, setting)
    }

    /// The marks of severe lines and of asides that fit `body`, and where each starts.
    pub fn common_marks(&self, body: &[u8]) -> Vec<(Mark, usize)> {
        self.marks(&self.common_marks, body, |_| true)
    }

    /// The same for those of the other marks that are `wanted`.
    pub fn further_marks(&self, body: &[u8], wanted: &[Mark]) -> Vec<(Mark, usize)> {
        self.marks(&self.further_marks, body, |mark| wanted.contains(mark))
    }

    pub fn is_warning(&self, body: &[u8]) -> bool {
        !self.marks(&self.warning_marks, body, |_| true).is_empty()
    }

    /// Every rule that gives `body` a mark.
    pub fn rules_marking<'a>(&'a self, body: &'a [u8]) -> impl Iterator<Item = (&'a Rule, Mark)> {
        let fitting = self.iter().filter(|&(id, rule)| rule.has_literal(body) && rule.apply(id, body, "").is_some());
        fitting.filter_map(|(_, rule)| Some((rule, rule.marks?)))
    }

    /// For asking about one of those marks at a time, which spares the regexes of the rest.
    pub fn mark_candidates<'a>(&'a self, body: &'a [u8]) -> MarkCandidates<'a> {
        MarkCandidates { rules: self, ids: self.further_marks.rules_in(body), body }
    }

    fn marks(&self, filter: &LineFilter, body: &[u8], is_wanted: impl Fn(&Mark) -> bool) -> Vec<(Mark, usize)> {
        let confirm = |id: RuleId| Some((self[id].marks.filter(&is_wanted)?, self[id].apply(id, body, "")?.1.start));
        let ids = filter.rules_in(body);
        if ids.is_empty() { Vec::new() } else { ids.into_iter().filter_map(confirm).collect() }
    }

    /// What [`RuleSet::matches`] must give: every rule tried in turn, with no prefilter.
    #[cfg(test)]
    pub fn matches_unfiltered(&self, line: &[u8], setting: Setting<'_>) -> Vec<(Match, Range<usize>)> {
        let applies = |rule: &Rule| rule.scan != Scan::Exceptions || matches!(setting, Setting::Exception { .. });
        let ids = self.iter().filter(|(_, rule)| applies(rule) && rule.has_literal(line));
        self.confirm(ids.map(|(id, _)| id).collect(), line, setting)
    }

    fn confirm(&self, ids: Vec<RuleId>, line: &[u8], setting: Setting<'_>) -> Vec<(Match, Range<usize>)> {
        let frames = match setting {
            Setting::Plain => "",
            Setting::Exception { frames } => frames,
        };
        let ids = ids.into_iter().filter(|&id| self[id].marks.is_none());
        let mut found: Vec<_> = ids.filter_map(|id| self[id].apply(id, line, frames)).collect();
        if found.len() > 1 {
            let rules: Vec<&Rule> = found.iter().map(|(found, _)| &self[found.rule]).collect();
            found.retain(|(found, _)| !rules.iter().any(|rule| rule.silences(&self[found.rule])));
        }
        found
    }
}

/// The rules for marks that have a literal in a line.
pub struct MarkCandidates<'a> {
    rules: &'a RuleSet,
    ids: Vec<RuleId>,
    body: &'a [u8],
}

impl MarkCandidates<'_> {
    pub fn has(&self, mark: Mark) -> bool {
        let mut marking = self.ids.iter().filter(|&&id| self.rules[id].marks == Some(mark));
        marking.any(|&id| self.rules[id].apply(id, self.body, "").is_some())
    }
}

impl std::ops::Index<RuleId> for RuleSet {
    type Output = Rule;

    fn index(&self, id: RuleId) -> &Rule {
        &self.rules[id.0 as usize]
    }
}
