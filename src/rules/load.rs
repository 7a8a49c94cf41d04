//! Reads rule files, built in or a site's own, and points at their mistakes.

use std::ops::Range;
use std::path::{Path, PathBuf};

use miette::{Diagnostic, NamedSource, SourceSpan};
use rayon::prelude::*;
use serde::Deserialize;
use toml::Spanned;

use super::form::DeclaredForm;
use super::{Form, Rule, RuleSet, Tag, check};
use crate::Error;

/// The version of the rule file format.
const FORMAT_VERSION: u32 = 1;

/// The tags of `docs/site-rules.md`.
const DOCUMENTED_TAGS: [Tag; 26] = [
    Tag::Ending,
    Tag::Timeout,
    Tag::PeerClosed,
    Tag::Wrapper,
    Tag::Finished,
    Tag::RemoteFault,
    Tag::GpuFault,
    Tag::Diverged,
    Tag::LastWords,
    Tag::KillsItself,
    Tag::CleanUp,
    Tag::Served,
    Tag::Checkpoint,
    Tag::Version,
    Tag::Exit,
    Tag::ExitCode,
    Tag::Sigkill,
    Tag::Sigterm,
    Tag::Sigabrt,
    Tag::Sigsegv,
    Tag::Sigbus,
    Tag::Sigill,
    Tag::JobStatus,
    Tag::JobSucceeded,
    Tag::OrderlyExit,
    Tag::Vocabulary,
];

/// Each file of `patterns/`, and the same as JSON. `build.rs` writes the list.
const BUILT_IN: &[(File<'_>, &str)] = include!(concat!(env!("OUT_DIR"), "/built_in.rs"));

/// The text of the built-in rule files.
pub fn built_in_texts() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|(file, _)| file.text)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleFile {
    version: Spanned<u32>,
    #[serde(default)]
    rule: Vec<Spanned<Rule>>,
    #[serde(default)]
    prefix: Vec<Spanned<DeclaredForm>>,
}

/// A built-in file's JSON, which has no places to point at.
#[derive(Deserialize)]
struct Prepared {
    #[serde(default)]
    rule: Vec<Rule>,
    #[serde(default)]
    prefix: Vec<DeclaredForm>,
}

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{file} is not a valid rule file: {problem}")]
struct RuleFileError {
    file: String,
    problem: String,
    #[source_code]
    text: NamedSource<String>,
    #[label("here")]
    span: SourceSpan,
}

struct File<'a> {
    name: &'a str,
    text: &'a str,
}

impl RuleSet {
    /// The built-in rules, and those of the given files and folders. A site's rule replaces a built-in
    /// one of the same id.
    pub fn load(site: &[PathBuf]) -> Result<Self, Error> {
        let parsed = BUILT_IN.par_iter().map(|(file, json)| file.load_prepared(json));
        let (rules, prefixes): (Vec<_>, Vec<_>) = parsed.collect::<Result<_, Error>>()?;
        let mut rules: Vec<Rule> = rules.into_iter().flatten().collect();
        let mut site_prefixes = Vec::new();
        for path in site {
            for path in rule_files(path)? {
                let text = std::fs::read_to_string(&path).map_err(|error| unreadable(&path, &error))?;
                let (mut own, forms) = File { name: &path.display().to_string(), text: &text }.parse_and_check()?;
                site_prefixes.extend(forms);
                own.iter_mut().for_each(|rule| limit_steering(rule, &rules));
                rules.retain(|rule| own.iter().all(|own| own.id != rule.id));
                rules.extend(own);
            }
        }
        Ok(Self::new(rules, prefixes.concat(), site_prefixes))
    }

    /// Checks the built-in rules as a site's are checked on loading.
    pub fn check_built_in() -> Result<(), Error> {
        BUILT_IN.iter().try_for_each(|(file, _)| file.parse_and_check().map(drop))
    }
}

/// A site's tag steers analyzers only if it is documented, or the rule that it replaces has it too.
fn limit_steering(rule: &mut Rule, earlier: &[Rule]) {
    let replaced = earlier.iter().find(|other| other.id == rule.id);
    let steers = |&tag: &Tag| DOCUMENTED_TAGS.contains(&tag) || replaced.is_some_and(|replaced| replaced.has_tag(tag));
    rule.steering = rule.steering.iter().filter(steers).collect();
}

impl File<'_> {
    /// Fills in what a rule's own text leaves out.
    fn complete(&self, rule: &mut Rule) {
        rule.origin = self.name.to_owned();
        rule.steering = rule.tags.iter().filter_map(|name| Tag::named(name)).collect();
    }

    fn load_prepared(&self, json: &str) -> Result<(Vec<Rule>, Vec<Form>), Error> {
        let failure = |problem: String| self.error(&problem, 0..0);
        let mut file: Prepared = serde_json::from_str(json).map_err(|error| failure(error.to_string()))?;
        file.rule.iter_mut().for_each(|rule| self.complete(rule));
        let forms = file.prefix.iter().map(DeclaredForm::compile).collect::<Result<_, _>>();
        Ok((file.rule, forms.map_err(failure)?))
    }

    fn parse(&self) -> Result<(Vec<Spanned<Rule>>, Vec<Form>), Error> {
        let mut file: RuleFile =
            toml::from_str(self.text).map_err(|error| self.error(error.message(), error.span().unwrap_or(0..0)))?;
        if *file.version.get_ref() != FORMAT_VERSION {
            let problem = format!("this release reads rule files of version {FORMAT_VERSION}");
            return Err(self.error(&problem, file.version.span()));
        }
        file.rule.iter_mut().for_each(|rule| self.complete(rule.get_mut()));
        let forms = file.prefix.iter().map(|declared| {
            let mistake = |problem| format!("prefix {:?}: {problem}", declared.get_ref().form);
            declared.get_ref().compile().map_err(|problem| self.error(&mistake(problem), declared.span()))
        });
        let forms = forms.collect::<Result<_, _>>()?;
        Ok((file.rule, forms))
    }

    fn parse_and_check(&self) -> Result<(Vec<Rule>, Vec<Form>), Error> {
        let (rules, forms) = self.parse()?;
        for (index, spanned) in rules.iter().enumerate() {
            let rule = spanned.get_ref();
            let repeated = rules[..index].iter().any(|earlier| earlier.get_ref().id == rule.id);
            let mistake =
                if repeated { Some(check::Mistake::new("id", "this id is used twice")) } else { check::mistake(rule) };
            if let Some(mistake) = mistake {
                let span = self.span_of(index, &mistake).unwrap_or(spanned.span());
                return Err(self.error(&format!("rule {}: {}", rule.id, mistake.problem), span));
            }
        }
        Ok((rules.into_iter().map(Spanned::into_inner).collect(), forms))
    }

    fn span_of(&self, rule_index: usize, mistake: &check::Mistake) -> Option<Range<usize>> {
        let document = toml::de::DeTable::parse(self.text).ok()?;
        let field = document.get_ref().get("rule")?.get_ref().get(rule_index)?.get_ref().get(mistake.field)?;
        Some(mistake.item.and_then(|item| field.get_ref().get(item)).unwrap_or(field).span())
    }

    fn error(&self, problem: &str, span: Range<usize>) -> Error {
        Error::new(RuleFileError {
            file: self.name.to_owned(),
            problem: problem.to_owned(),
            text: NamedSource::new(self.name, self.text.to_owned()),
            span: span.into(),
        })
    }
}

fn rule_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = std::fs::read_dir(path).map_err(|error| unreadable(path, &error))?;
    let mut files: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    if files.is_empty() {
        return Err(Error::message(format!("{} holds no .toml rule files", path.display())));
    }
    Ok(files)
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    Error::message(format!("cannot read the rules in {}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::super::{Prefilter, RuleRole, Scan, Setting};
    use super::*;

    fn built_in() -> RuleSet {
        RuleSet::load(&[]).unwrap_or_else(|error| panic!("{:?}", miette::Report::new(error)))
    }

    #[test]
    fn every_rule_matches_its_examples_and_none_of_its_near_misses() {
        RuleSet::check_built_in().unwrap_or_else(|error| panic!("{:?}", miette::Report::new(error)));
        let rules = built_in();
        let untested: Vec<_> =
            rules.iter().filter(|(_, rule)| rule.near_misses.is_empty()).map(|(_, rule)| &rule.id).collect();
        assert!(untested.is_empty(), "no near miss: {untested:?}");
    }

    #[test]
    fn no_rule_loses_its_examples_to_another_rule_or_to_the_prefilter() {
        let rules = built_in();
        for (id, rule) in rules.iter().filter(|(_, rule)| rule.marks.is_none()) {
            for example in &rule.examples {
                let (frames, line) = check::split_example(example);
                let found = rules.matches(line.as_bytes(), Setting::Exception { frames });
                assert!(found.iter().any(|(found, _)| found.rule == id), "{} is silenced on: {line}", rule.id);
                assert_eq!(found, rules.matches_unfiltered(line.as_bytes(), Setting::Exception { frames }));
            }
        }
    }

    #[test]
    fn ids_are_unique_and_overridden_rules_exist() {
        let rules = built_in();
        for (id, rule) in rules.iter() {
            assert_eq!(rules.find(&rule.id), Some(id), "{} is defined twice", rule.id);
            for other in &rule.overrides {
                assert!(rules.find(other).is_some(), "{} overrides the unknown {other}", rule.id);
            }
        }
    }

    #[test]
    fn every_finding_says_where_its_wording_was_seen() {
        let rules = built_in();
        let unconfirmed = rules.iter().filter(|(_, rule)| rule.is_finding() && rule.source.is_none());
        assert_eq!(Vec::from_iter(unconfirmed.map(|(_, rule)| &rule.id)), [""; 0]);
    }

    #[test]
    fn every_line_is_searched_for_causes_with_few_short_literals() {
        let rules = built_in();
        let sampled = rules.iter().find(|(_, rule)| rule.scan == Scan::Sampled && rule.role == RuleRole::Cause);
        assert_eq!(sampled.map(|(_, rule)| &rule.id), None);
        let scanned = rules.iter().filter(|(_, rule)| rule.scan == Scan::Everywhere);
        let short: Vec<_> =
            scanned.flat_map(|(_, rule)| &rule.literals).filter(|text| text.len() < Prefilter::LONG).collect();
        assert!(short.len() <= 32, "so many slow every scan down: {short:?}");
    }

    #[test]
    fn the_prepared_rules_are_those_of_the_files() {
        for (file, json) in BUILT_IN {
            let (written, prepared) = (file.parse().unwrap(), file.load_prepared(json).unwrap());
            let rules: Vec<Rule> = written.0.into_iter().map(Spanned::into_inner).collect();
            assert_eq!(format!("{:?}", (rules, written.1)), format!("{prepared:?}"), "{}", file.name);
        }
    }
}
