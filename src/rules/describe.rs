//! Rules in words, for `firstfault rules` and for `docs/rules.md`.

use super::Prefilter;
use super::check::split_example;
use super::{Rule, RuleRole, RuleSet, Scan, Setting, Tag};

impl RuleRole {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cause => "cause",
            Self::Symptom => "symptom",
            Self::Warning => "warning",
            Self::Info => "info",
            Self::Harmless => "harmless",
        }
    }
}

impl Rule {
    /// The rule in one line.
    pub fn summary(&self) -> String {
        match (self.title.as_str(), self.meaning.as_str()) {
            ("", "") if self.marks.is_some() => "Tells what kind of line it is".to_owned(),
            ("", "") => format!("Gives analyzers: {}", self.tags.join(", ")),
            ("", meaning) => meaning.to_owned(),
            (title, _) => match title.strip_prefix("{who}") {
                Some(rest) => format!("A rank{}", rest.replace("{who}", "a rank")),
                None => title.replace("{who}", "a rank"),
            },
        }
    }
}

impl RuleSet {
    /// What is valid in a rule, but probably not meant. `is_analyzers` knows the ids that no rule has.
    pub fn doubts(&self, rule: &Rule, is_analyzers: impl Fn(&str) -> bool) -> Vec<String> {
        let is_known = |name: &str| {
            self.iter().any(|(_, other)| {
                other.id == name || other.tags.iter().any(|tag| tag == name) || other.category.to_string() == name
            })
        };
        let is_silenced = |example: &&String| {
            let (frames, line) = split_example(example);
            self.matches(line.as_bytes(), Setting::Exception { frames })
                .iter()
                .all(|(own, _)| self[own.rule].id != rule.id)
        };
        let short = rule.literals.iter().filter(|text| rule.scan == Scan::Everywhere && text.len() < Prefilter::LONG);
        let unknown = rule.overrides.iter().filter(|id| self.find(id).is_none());
        let can_occur = |tag: &str| is_known(tag) || Tag::named(tag).is_some_and(is_exit_tag) || is_analyzers(tag);
        let unused = rule.explains.iter().filter(|edge| !can_occur(&edge.tag));
        let is_withheld = |tag: Tag| !rule.has_tag(tag) && self.iter().any(|(_, other)| other.has_tag(tag));
        let internal = rule.tags.iter().filter(|name| Tag::named(name).is_some_and(is_withheld));
        let silenced = rule.examples.iter().filter(|_| rule.marks.is_none()).filter(is_silenced);
        (short.map(|text| format!("the literal `{text}` is under {} bytes, which slows the scan", Prefilter::LONG)))
            .chain(unknown.map(|id| format!("it overrides `{id}`, which is no rule")))
            .chain(
                unused.map(|edge| format!("it explains `{}`, which no rule has as its id, tag or category", edge.tag)),
            )
            .chain(internal.map(|tag| format!("the tag `{tag}` does not steer the analysis; only `explains` sees it")))
            .chain(silenced.map(|example| format!("another rule silences it on: {example}")))
            .collect()
    }
}

/// The tags that a launcher's report of an exit gets from its status.
fn is_exit_tag(tag: Tag) -> bool {
    [Tag::ExitCode, Tag::Sigkill, Tag::Sigabrt, Tag::Sigsegv, Tag::Sigbus, Tag::Sigill, Tag::Sigterm].contains(&tag)
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    const INTRODUCTION: &str = "# Rules

The messages that firstfault knows, by file under `patterns/`. `firstfault rules show ID` prints a rule in full, and
[site-rules.md](site-rules.md) explains the format. `{name}` stands for a value from the message. Rules that only feed
analyzers are left out.

This page is generated: `UPDATE_DOCS=1 cargo test rule_reference` rewrites it.
";

    fn reference(rules: &RuleSet) -> String {
        let cell = |text: &str| text.replace('|', "\\|").replace('<', "&lt;").replace("__", "\\_\\_");
        let shown: Vec<&Rule> = rules.iter().map(|(_, rule)| rule).filter(|rule| rule.role != RuleRole::Info).collect();
        let mut page = INTRODUCTION.to_owned();
        for topic in shown.chunk_by(|a, b| a.origin == b.origin) {
            write!(
                page,
                "\n## {}\n\n| Rule | Kind | What it means | What to do |\n|---|---|---|---|\n",
                topic[0].origin
            )
            .unwrap();
            for rule in topic {
                let (kind, what) = match rule.role {
                    RuleRole::Harmless => ("harmless".to_owned(), rule.meaning.clone()),
                    role => (
                        format!("{}, {}", role.name(), rule.category),
                        format!("**{}.** {}", rule.summary(), rule.meaning),
                    ),
                };
                writeln!(page, "| `{}` | {kind} | {} | {} |", rule.id, cell(&what), cell(&rule.advice)).unwrap();
            }
        }
        page
    }

    #[test]
    fn the_rule_reference_is_up_to_date() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/rules.md");
        let page = reference(&RuleSet::load(&[]).unwrap());
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &page).unwrap();
        }
        let is_current = std::fs::read_to_string(path).is_ok_and(|written| written == page);
        assert!(is_current, "docs/rules.md is out of date: run UPDATE_DOCS=1 cargo test rule_reference");
    }
}
