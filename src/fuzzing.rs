//! What the targets in tests/fuzz call. Compiled only under `cargo fuzz`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use clap::ValueEnum;

use crate::input::Meter;
use crate::pipeline::Pipeline;
pub use crate::ranges::{expand_hosts, fold_hosts, fold_ranks, parse_ranks};
use crate::read::live::Inspection;
use crate::read::{self, Content, FileReading, Owner, Reading};
use crate::report::{self, Format, Look};
use crate::rules::{RuleSet, Setting};
use crate::{Options, capture};

static OPTIONS: LazyLock<Options> = LazyLock::new(|| Options { threads: Some(1), ..Options::default() });
static PIPELINE: LazyLock<Pipeline<'static>> = LazyLock::new(|| Pipeline::new(&OPTIONS).unwrap());

/// Takes files through every stage, and checks that the report is fit for a terminal and for a JSON parser.
pub fn analyze(files: &[(&str, &[u8])]) {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        std::fs::write(folder.path().join(Path::new(name)), content).unwrap();
    }
    let found = PIPELINE.find(&[PathBuf::from(folder.path())]).unwrap();
    let Ok(reading) = PIPELINE.read(found, &Meter::default()) else { return };
    check_report(&reading, files.iter().map(|(_, content)| content.len()).sum());
}

/// The same for one rank for each set of texts, as [`capture::fuzzing::probe`] takes them. Their pids start at 70.
pub fn analyze_captures(processes: &[[&str; 5]]) {
    let mut reading = Reading::default();
    for (rank, &texts) in (0..).zip(processes) {
        let Some(own) = capture::fuzzing::probe(70 + rank, texts) else { continue };
        let owner = Owner { rank: Some(rank), host: Some("box1".to_owned()), pid: Some(own.pid), ..Owner::default() };
        let content = Content::Inspection(Box::new(Inspection { own, ..Inspection::default() }));
        reading.add(FileReading { owner, ..FileReading::made(format!("stacks@box1/rank {rank}"), content) });
    }
    if !reading.files.is_empty() {
        check_report(&reading, processes.as_flattened().iter().map(|text| text.len()).sum());
    }
}

/// A rule file is either refused with a message that can be drawn, or its rules can be tried and worded.
pub fn load_rules(text: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let rules = match PIPELINE.in_parallel(|| RuleSet::load(&[file.path().to_owned()])) {
        Ok(rules) => rules,
        Err(error) => {
            let handler = miette::GraphicalReportHandler::new().with_wrap_lines(false);
            return handler.render_report(&mut String::new(), &error).unwrap();
        }
    };
    let examples =
        rules.iter().filter(|(_, rule)| Path::new(&rule.origin) == file.path()).flat_map(|(_, rule)| &rule.examples);
    for (found, _) in examples.flat_map(|line| rules.matches(line.as_bytes(), Setting::Exception { frames: "" })) {
        let rule = &rules[found.rule];
        std::hint::black_box([&rule.title, &rule.meaning, &rule.advice].map(|text| found.fill(text)));
    }
}

pub fn is_export(content: &[u8]) -> bool {
    read::export::recognise(content).is_some()
}

pub fn is_from_inspector(content: &[u8]) -> bool {
    read::inspector::recognises(content)
}

fn check_report(reading: &Reading, input_length: usize) {
    let report = PIPELINE.diagnose(reading);

    // One format for each input, since drawing costs more than reading does.
    let formats = Format::value_variants();
    let format = formats[input_length % formats.len()];
    let drawn = PIPELINE.in_parallel(|| report::render(&report, format, Look { verbose: true, ..Look::default() }));
    let drawn = drawn.unwrap();
    match format {
        Format::Json => drop(serde_json::from_str::<crate::Report>(&drawn).unwrap()),
        _ => assert_eq!(drawn.chars().find(|c| c.is_control() && !matches!(c, '\n' | '\t')), None),
    }
}
