//! Digests: what `read` found in some files, to be analysed elsewhere in their place.
//!
//! A digest is zstd-compressed JSON lines: a [`Header`], then one [`File`] per line.

mod accounting;
mod file;
mod gpus;
mod line;
mod live;
mod log;
mod merge;
mod performance;
mod recording;
mod thin;
mod version_1;
mod wire;

use std::io::{self, BufRead, BufReader, Read, Write};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use file::File;
pub use merge::{Collected, merge};
pub use thin::thin;
use wire::{Unpacking, Wire};

use super::{FileReading, Reading};
use crate::input::Document;
use crate::redact::{Depth, Redactor, Survey};
use crate::rules::RuleSet;
use crate::{Error, Notice};

/// Raised only by a change that an older release would misread; new fields and kinds of file need none.
const VERSION: u32 = 2;
const OPENING: &[u8] = b"{\"firstfault_digest\":";
/// Far beyond what the readers keep of any one file.
const MAX_LINE: u64 = 1 << 30;
const MAX_FILES: usize = 1_000_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Header {
    firstfault_digest: u32,
    release: String,
    node: Option<String>,
    /// How many lines follow, so that a digest that was cut off is noticed.
    files: usize,
    skipped: Vec<Notice>,
    notices: Vec<Notice>,
    unread: Vec<Notice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    present: Option<super::live::Present>,
    #[serde(skip_serializing_if = "wire::is_default")]
    may_be_blend: bool,
}

/// A reading that is about to be written.
pub struct Digest<'a> {
    pub reading: &'a Reading,
    pub rules: &'a RuleSet,
    /// Where it was collected. This tells files of the same name apart; their `Owner` says whose they are.
    pub node: Option<&'a str>,
}

impl Digest<'_> {
    /// The content of a digest file, without what it and `survey` show to be sensitive.
    pub fn to_bytes(&self, survey: Survey) -> Result<Vec<u8>, Error> {
        self.redacted(&self.survey(survey.depth).merge(survey).finish()?)
    }

    pub fn survey(&self, depth: Depth) -> Survey {
        let lines = self.reading.files.par_iter().map(|file| self.line(file)).chain([self.header()]);
        let surveys = lines.map(|line| {
            let mut survey = Survey::new(depth);
            survey.json(&line);
            survey
        });
        surveys.reduce(|| Survey::new(depth), Survey::merge)
    }

    pub fn redacted(&self, redactor: &Redactor) -> Result<Vec<u8>, Error> {
        const LEVEL: i32 = 9;
        const FILES_AT_ONCE: usize = 64;
        let compress = || -> io::Result<Vec<u8>> {
            let mut out = zstd::Encoder::new(Vec::new(), LEVEL)?;
            out.include_checksum(true)?;
            writeln!(out, "{}", redactor.json(&self.header()))?;
            for files in self.reading.files.chunks(FILES_AT_ONCE) {
                let lines: Vec<String> = files.par_iter().map(|file| redactor.json(&self.line(file)).into()).collect();
                lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
            }
            out.finish()
        };
        compress().map_err(|error| Error::message(format!("cannot compress the digest: {error}")))
    }

    fn header(&self) -> String {
        to_json(&Header {
            firstfault_digest: VERSION,
            release: env!("CARGO_PKG_VERSION").to_owned(),
            node: self.node.map(str::to_owned),
            files: self.reading.files.len(),
            skipped: self.reading.skipped.clone(),
            notices: self.reading.notices.clone(),
            unread: self.reading.unread.clone(),
            present: self.reading.present,
            may_be_blend: self.reading.may_be_blend,
        })
    }

    fn line(&self, file: &FileReading) -> String {
        to_json(&File::pack(file, self.rules))
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("wire types are plain data with string keys")
}

pub fn recognises(head: &[u8]) -> bool {
    head.starts_with(OPENING)
}

/// Reads what it can; the rest becomes notices.
pub fn read(document: &mut Document<'_>, rules: &RuleSet, reading: &mut Reading) {
    let name = document.name.clone();
    let longest = MAX_LINE.min(document.to_hold);
    let mut lines = BufReader::new(document.reader());
    let mut next_line = || {
        let mut line = Vec::new();
        let whole = (&mut lines).take(longest).read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n");
        whole.then_some(line)
    };
    let header = match next_line().map(|line| read_header(&line)) {
        Some(Ok(header)) => header,
        Some(Err(why)) => return reading.note_unread(Notice::about(&name, why)),
        None => return reading.note_unread(Notice::about(&name, "the digest is cut off, or expands past the limit")),
    };

    let mut unpacking = Unpacking::new(rules);
    let (mut files, mut first_flaw) = (Vec::new(), None);
    for line in std::iter::from_fn(next_line).take(header.files.min(MAX_FILES)) {
        let file = serde_json::from_slice::<File>(&line).map_err(|error| error.to_string());
        match file.and_then(|file| file.unpack(&mut unpacking).map_err(|flaw| flaw.to_string())) {
            Ok(file) => files.push(file),
            Err(flaw) => drop(first_flaw.get_or_insert(flaw)),
        }
    }
    if header.firstfault_digest == 1 {
        files.iter_mut().for_each(|file| version_1::upgrade(file, rules));
    }
    if files.len() < header.files {
        let why = first_flaw.unwrap_or_else(|| "it is cut off".to_owned());
        let text = format!("only {} of the digest's {} files could be read: {why:.200}", files.len(), header.files);
        reading.note_unread(Notice::about(&name, text));
    }
    reading.notices.extend(unpacking.complaint().map(|text| Notice::about(&name, text)));
    reading.present = header.present.filter(|present| (0..1 << 40).contains(&present.now));
    reading.may_be_blend = header.may_be_blend;
    reading.notices.extend(header.notices);
    reading.unread.extend(header.unread);
    reading.skipped.extend(header.skipped);
    let stem = || name.rsplit_once('.').map_or(name.as_str(), |(stem, _)| stem).to_owned();
    reading.collected.push(Collected { origin: header.node.unwrap_or_else(stem), files });
}

fn read_header(line: &[u8]) -> Result<Header, String> {
    // The version comes first and is read alone, since a later header may have any shape.
    let digits = line.iter().skip(OPENING.len()).take_while(|byte| byte.is_ascii_digit()).take(9);
    let version = digits.fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
    if !(1..=VERSION).contains(&version) {
        return Err(format!(
            "a digest of version {version}, and this release reads up to version {VERSION}: upgrade firstfault"
        ));
    }
    serde_json::from_slice(line).map_err(|error| format!("the digest is damaged: {:.200}", error.to_string()))
}
