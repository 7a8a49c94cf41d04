//! `firstfault rules`: list the rules, show one, or check a site's own.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use super::output::Output;
use crate::Error;
use crate::report::printable;
use crate::rules::wordings::SUMMARIES;
use crate::rules::{Rule, RuleRole, RuleSet, Setting};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  firstfault rules list xid
  firstfault rules show cuda.out-of-memory
  firstfault rules check site-rules/ --line 'bmc: fan 3 has stopped'")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the rules and the analyzers' findings, one a line
    List {
        /// List only the rules whose id, category, title or literals hold this text
        text: Option<String>,
        #[command(flatten)]
        site: Site,
    },
    /// Print a rule as a rule file, which can be copied and changed, or say what an analyzer's id means
    Show {
        /// The id, as in a report's `rule` field
        id: String,
        #[command(flatten)]
        site: Site,
    },
    /// Check rule files for mistakes, and against their own examples
    Check {
        /// Rule files, or folders of them [default: the built-in rules]
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Also say which rules match this line, and what they capture
        #[arg(long, value_name = "TEXT")]
        line: Option<String>,
    },
}

#[derive(clap::Args)]
struct Site {
    /// Add a site's own rules, from a file or a folder; may be repeated
    #[arg(long, value_name = "PATH")]
    patterns: Vec<PathBuf>,
}

pub fn run(args: &Args) -> Result<ExitCode, Error> {
    let text = match &args.command {
        Command::List { text, site } => list(&RuleSet::load(&site.patterns)?, text.as_deref().unwrap_or_default())?,
        Command::Show { id, site } => show(&RuleSet::load(&site.patterns)?, id)?,
        Command::Check { paths, line } => check(paths, line.as_deref())?,
    };
    Output::STDOUT.write(text.as_bytes()).map(|()| ExitCode::SUCCESS)
}

/// The id, role, category and summary of each rule and analyzer that mentions a text, by id.
fn mentioning(rules: &RuleSet, text: &str) -> Vec<[String; 4]> {
    let text = text.to_lowercase();
    let mentions = |own: &str| own.to_lowercase().contains(&text);
    let of_rules = rules.iter().filter_map(|(_, rule)| {
        let category = if rule.is_finding() { rule.category.to_string() } else { "-".to_owned() };
        let is_wanted = [&rule.id, &category, &rule.title].into_iter().chain(&rule.literals).any(|own| mentions(own));
        is_wanted.then(|| [rule.id.clone(), rule.role.name().to_owned(), category, rule.summary()])
    });
    let of_analyzers = SUMMARIES
        .iter()
        .filter(|own| [own.id, own.category, own.text].into_iter().any(mentions))
        .map(|own| [own.id, "analyzer", own.category, own.text].map(str::to_owned));
    let mut found: Vec<[String; 4]> = of_rules.chain(of_analyzers).collect();
    found.sort();
    found
}

fn list(rules: &RuleSet, text: &str) -> Result<String, Error> {
    let found = mentioning(rules, text);
    let width = found.iter().map(|[id, ..]| id.len()).max();
    let width = width.ok_or_else(|| Error::message(format!("no rule mentions `{}`", printable(text))))?;
    let lines = found.iter().map(|[id, role, category, summary]| {
        let line = format!("{id:width$}  {role:8}  {category:19}  {summary}");
        format!("{}\n", printable(line.trim_end()))
    });
    Ok(lines.collect())
}

fn show(rules: &RuleSet, id: &str) -> Result<String, Error> {
    let Some(found) = rules.find(id) else { return show_analyzer(rules, id) };
    let rule = &rules[found];
    let fields = toml::to_string_pretty(rule).map_err(Error::message)?;
    let fields = fields.replace("\n[[explains]]\n", "\n[[rule.explains]]\n");
    let set = fields.lines().filter(|line| !line.ends_with(" = []") && !line.ends_with(" = \"\""));
    let fields: Vec<&str> = set.collect();
    Ok(format!("# From {}\nversion = 1\n\n[[rule]]\n{}\n", printable(&rule.origin), fields.join("\n")))
}

fn show_analyzer(rules: &RuleSet, id: &str) -> Result<String, Error> {
    const SUGGESTED: usize = 8;
    if let Some(analyzer) = SUMMARIES.iter().find(|analyzer| analyzer.id == id) {
        const NO_FILE: &str = "An analyzer derives this finding from the files, so it has no rule to copy and change.";
        return Ok(format!("# {id}: {}.\n# {NO_FILE}\n", analyzer.text));
    }
    let similar: Vec<String> = mentioning(rules, id).into_iter().take(SUGGESTED).map(|[id, ..]| id).collect();
    let help = if similar.is_empty() {
        "`firstfault rules list` lists them".to_owned()
    } else {
        format!("did you mean {}?", similar.join(", "))
    };
    Err(Error::with_help(format!("there is no rule `{}`", printable(id)), help))
}

fn check(paths: &[PathBuf], line: Option<&str>) -> Result<String, Error> {
    if paths.is_empty() && line.is_none() {
        RuleSet::check_built_in()?;
    }
    let (built_in, rules) = (RuleSet::load(&[])?, RuleSet::load(paths)?);
    let is_checked = |rule: &&Rule| {
        paths.is_empty() || built_in.find(&rule.id).is_none_or(|original| built_in[original].origin != rule.origin)
    };
    let checked: Vec<&Rule> = rules.iter().map(|(_, rule)| rule).filter(is_checked).collect();
    let mut text = format!(
        "{} valid.\n",
        if checked.len() == 1 { "1 rule is".to_owned() } else { format!("{} rules are", checked.len()) }
    );
    for rule in checked.iter().filter(|_| !paths.is_empty()) {
        let replaces = built_in.find(&rule.id).map(|_| "replaces the built-in rule of that id".to_owned());
        for remark in
            replaces.into_iter().chain(rules.doubts(rule, |id| SUMMARIES.iter().any(|analyzer| analyzer.id == id)))
        {
            let _ = writeln!(text, "{}: {}", rule.id, printable(&remark));
        }
    }
    Ok(text + &line.map(|line| matches(&rules, line)).unwrap_or_default())
}

fn matches(rules: &RuleSet, line: &str) -> String {
    let plain = rules.matches(line.as_bytes(), Setting::Plain);
    let mut text = String::new();
    for (found, _) in rules.matches(line.as_bytes(), Setting::Exception { frames: "" }) {
        let rule = &rules[found.rule];
        let place = if plain.iter().any(|(own, _)| own.rule == found.rule) {
            ""
        } else {
            ", in an exception or a severe line only"
        };
        let effect = if rule.role == RuleRole::Harmless { ", which silences the rest" } else { "" };
        let _ = writeln!(text, "The line matches {} ({}{effect}{place}).", rule.id, rule.role.name());
        for (name, value) in &found.captures {
            let _ = writeln!(text, "  {name} = {}", printable(value));
        }
    }
    for (rule, mark) in rules.rules_marking(line.as_bytes()) {
        let _ = writeln!(text, "The line matches {} (marks {}).", rule.id, format!("{mark:?}").to_lowercase());
    }
    if text.is_empty() { "No rule matches the line.\n".to_owned() } else { text }
}
