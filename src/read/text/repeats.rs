//! Counts lines that a stream keeps repeating without parsing them, for logs in which every line is of interest.

use super::excerpt::{Message, without_colour};
use super::lines::LineReader;
use super::prefix::{Prefix, Tags};
use super::push_sparingly;
use crate::rules::{Hit, Rule, RuleRole, Tag};

/// How many lines of a kind are parsed before the rest are only counted.
const PARSED_FIRST: u32 = 6;

#[derive(Default)]
pub struct Repeats {
    /// Per stream, its few kinds of line.
    streams: Vec<Vec<Kind>>,
    /// The latest line's prefixes up to the end of NCCL's, and its stream. The next line mostly has the same.
    latest_nccl: Option<(Vec<u8>, usize)>,
}

/// The lines of one stream that hold the same literals.
struct Kind {
    literals: u64,
    treatment: Treatment,
    parsed: u32,
    skipped: u64,
    last_text: Vec<u8>,
    last_number: u64,
    /// Lines between the last two.
    spacing: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    Parse,
    Count,
    /// Parsed again after a pause, so that the first of each run is known.
    CountInRuns,
    NcclCall,
}

/// What became of a line.
#[derive(Clone, Copy, PartialEq)]
pub enum Counted {
    No,
    Yes,
    AsCall { stream: usize },
}

impl Repeats {
    /// Accounts for a line if that can be done without parsing it.
    pub fn count(&mut self, reader: &mut LineReader<'_>, hits: &[Hit], text: &[u8], number: u64) -> Counted {
        const MAX_LINE: usize = 4096;
        const MAX_KINDS: usize = 32;
        if hits.is_empty() || text.len() > MAX_LINE {
            return Counted::No;
        }
        let literals =
            hits.iter().fold(0u64, |key, hit| key.wrapping_mul(0x1_0001).wrapping_add(u64::from(hit.literal) + 1));
        let stream = self.stream_of(reader, text);
        if self.streams.len() <= stream {
            self.streams.resize_with(stream + 1, Vec::new);
        }
        let kinds = &mut self.streams[stream];
        let kind = match kinds.iter().position(|kind| kind.literals == literals) {
            Some(index) => &mut kinds[index],
            None if kinds.len() == MAX_KINDS => return Counted::No,
            None => {
                let rules =
                    hits.iter().flat_map(|&hit| reader.rules.prefilter().rules(hit)).map(|&id| &reader.rules[id]);
                let treatment = rules.map(treatment).reduce(|a, b| if a == b { a } else { Treatment::Parse });
                let treatment = treatment.unwrap_or(Treatment::Parse);
                let index = kinds.len();
                push_sparingly(
                    kinds,
                    Kind {
                        literals,
                        treatment,
                        parsed: 0,
                        skipped: 0,
                        last_text: Vec::new(),
                        last_number: 0,
                        spacing: 0,
                    },
                );
                &mut kinds[index]
            }
        };
        let treatment = kind.treatment;
        match treatment {
            Treatment::NcclCall => {
                reader.streams.all[stream].calls.record(text, number, 1);
                Counted::AsCall { stream }
            }
            Treatment::Count | Treatment::CountInRuns if kind.skip(reader, text, number) => Counted::Yes,
            _ => Counted::No,
        }
    }

    fn stream_of(&mut self, reader: &mut LineReader<'_>, text: &[u8]) -> usize {
        if let Some((_, stream)) = self.latest_nccl.as_ref().filter(|(header, _)| text.starts_with(header)) {
            return *stream;
        }
        let plain = without_colour(text);
        let prefix = Prefix::parse_writer(&plain, Tags::default(), reader.learner.forms(reader.rules));
        let stream = reader.streams.index(prefix.tags);
        if prefix.tags.pid != prefix.channel.pid
            && let Some(end) = memchr::memchr(b'[', prefix.body)
        {
            let (header, known) = self.latest_nccl.get_or_insert_default();
            plain[..=plain.len() - prefix.body.len() + end].clone_into(header);
            *known = stream;
        }
        stream
    }

    /// Parses the last line of each kind, to stand for those that were skipped.
    pub fn flush(&mut self, reader: &mut LineReader<'_>) {
        self.streams.iter_mut().flatten().for_each(|kind| kind.flush(reader));
    }
}

impl Kind {
    fn skip(&mut self, reader: &mut LineReader<'_>, text: &[u8], number: u64) -> bool {
        let spacing = number - self.last_number;
        if self.treatment == Treatment::CountInRuns && spacing > 3 * self.spacing {
            self.flush(reader);
            self.parsed = 0;
        }
        (self.last_number, self.spacing) = (number, spacing);
        if self.parsed < PARSED_FIRST {
            self.parsed += 1;
            return false;
        }
        self.skipped += 1;
        text.clone_into(&mut self.last_text);
        true
    }

    fn flush(&mut self, reader: &mut LineReader<'_>) {
        let skipped = std::mem::take(&mut self.skipped);
        if skipped > 0 {
            reader.read_repeated(
                Message { text: &self.last_text, number: self.last_number, ..Message::default() },
                skipped,
            );
        }
    }
}

/// A line that could be a fault is always parsed.
fn treatment(rule: &Rule) -> Treatment {
    match rule.role {
        RuleRole::Warning | RuleRole::Harmless => Treatment::Count,
        RuleRole::Info if rule.has_tag(Tag::NonFinite) => Treatment::CountInRuns,
        RuleRole::Info if rule.has_tag(Tag::NcclCall) => Treatment::NcclCall,
        _ => Treatment::Parse,
    }
}
