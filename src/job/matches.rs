//! All rule matches filed by rule, so that a question about a few rules does not walk every fact.

use crate::read::{Fact, Line};
use crate::rules::{Match, Rule, RuleSet, Tag};

pub struct MatchIndex<'r> {
    rules: &'r RuleSet,
    by_rule: Vec<Vec<Filed<'r>>>,
    count: usize,
}

#[derive(Clone, Copy)]
pub struct Filed<'r> {
    /// The index of the writer or observation that holds it.
    pub holder: usize,
    pub rule: &'r Rule,
    pub found: &'r Match,
    pub line: &'r Line,
    pub fact: &'r Fact,
    order: usize,
}

impl<'r> MatchIndex<'r> {
    pub fn new(rules: &'r RuleSet) -> Self {
        Self { rules, by_rule: rules.iter().map(|_| Vec::new()).collect(), count: 0 }
    }

    pub fn add(&mut self, holder: usize, fact: &'r Fact) {
        for (found, line) in fact.matches() {
            let filed = Filed { holder, rule: &self.rules[found.rule], found, line, fact, order: self.count };
            self.by_rule[found.rule.index()].push(filed);
            self.count += 1;
        }
    }

    /// The matches of the rules that are `wanted`, in the order in which they were added.
    pub fn select(&self, wanted: impl Fn(&Rule) -> bool) -> Vec<Filed<'r>> {
        let lists = self.by_rule.iter().filter(|list| list.first().is_some_and(|filed| wanted(filed.rule)));
        let mut selected = lists.map(Vec::as_slice).collect::<Vec<_>>().concat();
        selected.sort_by_key(|filed| filed.order);
        selected
    }

    pub fn tagged(&self, tag: Tag) -> Vec<Filed<'r>> {
        self.select(|rule| rule.has_tag(tag))
    }
}
