//! Learns a log's line prefixes from the log itself.
//!
//! A prefix is what stands before `Traceback (` and again before its frames, what stands before the header of one of
//! PyTorch's own messages, or a start that nearly all lines share but for a small number.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::bytes::{contains, decimal, first, rank};
use super::draft::Draft;
use super::excerpt::without_colour;
use super::level::{self, Tone};
use super::prefix::{Prefix, Tags};
use super::shape::Shape;
use super::traceback::HEADER;
use crate::rules::{Form, FormList, RuleSet};

const LONGEST_PREFIX: usize = 160;
const MAX_LEARNT: usize = 8;
/// How many lines that teach nothing are looked into.
const MAX_TRIES: u32 = 64;
/// How many lines below a traceback's header may hold its first frame.
const NEAR_LINES: usize = 2048;

/// What a process prints at the very start of a line.
static LINE_START: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?-u)Traceback \(most recent call last\)|\[rank\d+\]:|\[[EWF](?:\d{3,8} \d\d:\d\d:\d\d\.\d+)? \w+\.[ch]pp:";
    Regex::new(pattern).expect("a constant")
});

#[derive(Clone, Copy)]
pub struct Forms<'a> {
    /// These come before the relays that firstfault knows, and the others after them.
    pub of_site: &'a FormList,
    pub learnt: &'a FormList,
    pub built_in: &'a FormList,
}

#[derive(Clone, Default)]
pub struct Learner {
    pub learnt: FormList,
    /// The rank in the file's name, or else in the first of PyTorch's own prefixes.
    file_rank: Option<u32>,
    first_line: Vec<u8>,
    tries: u32,
}

impl Learner {
    pub fn forms<'a>(&'a self, rules: &'a RuleSet) -> Forms<'a> {
        Forms { of_site: &rules.site_prefixes, learnt: &self.learnt, built_in: &rules.prefixes }
    }

    /// Learns from a file's start, or the whole of a small one, before any line is read.
    pub fn study(&mut self, rules: &RuleSet, name: &str, text: &[u8]) {
        self.first_line = lines(first(text, LONGEST_PREFIX))
            .next()
            .filter(|line| !LINE_START.is_match(line))
            .unwrap_or_default()
            .into();
        let in_name = || rank(name.split_once("rank")?.1.trim_start_matches(['_', '-', '.']).as_bytes());
        let mut hooks =
            memchr::memmem::find_iter(text, b"\n[rank").filter_map(|at| rank(&text[at + b"\n[rank".len()..]));
        self.file_rank = in_name().or_else(|| hooks.find(|(_, rest)| rest.starts_with(b"]:"))).map(|(rank, _)| rank);
        let mut at = 0;
        while let Some(found) = LINE_START.find_at(text, at).filter(|_| self.tries < MAX_TRIES) {
            let start = memchr::memrchr2(b'\n', b'\r', &text[at..found.start()]).map_or(at, |end| at + end + 1);
            at = memchr::memchr2(b'\n', b'\r', &text[found.end()..]).map_or(text.len(), |length| found.end() + length);
            if start < found.start() {
                self.study_line(rules, &text[start..]);
            }
        }
        if let Some(form) = self.varying_start(rules, text).or_else(|| self.ranked_header(rules, text)) {
            self.add(form);
        }
    }

    /// Learns from the line that `text` starts with, if a line's start lies inside it. True if it did.
    pub fn study_line(&mut self, rules: &RuleSet, text: &[u8]) -> bool {
        let Some(line) = lines(first(text, 4 * LONGEST_PREFIX)).next().filter(|_| self.tries < MAX_TRIES) else {
            return false;
        };
        if !LINE_START.is_match(line.get(1..).unwrap_or_default()) {
            return false;
        }
        let prefix = Prefix::parse(&line, Tags::default(), self.forms(rules));
        let found = if prefix.hooked { None } else { LINE_START.find(first(prefix.body, LONGEST_PREFIX)) };
        let Some(found) = found else { return false };
        let lead = &prefix.body[..found.start()];
        if lead.iter().all(|byte| b" \t|+".contains(byte)) || lead.ends_with(b"Original ") {
            return false;
        }
        self.tries += 1;
        let mut draft = Draft::of(lead);
        draft.is_constant = contains(&self.first_line, lead);
        let has_inner_rank = found.as_bytes().starts_with(b"[rank");
        // Reading the lines below costs far more than the rest, so first see whether they could settle anything.
        let can_be_prefix = if found.as_bytes() == HEADER {
            (prefix.stamp.is_none() || draft.may_name_writer()) && draft.may_stand_before(b"File \"", near(text))
        } else if has_inner_rank {
            draft.may_stand_before(b"[rank", near(&text[line.len()..]))
        } else {
            draft.has_number()
        };
        if !can_be_prefix {
            return false;
        }
        let word = draft.longest_word();
        let finder = memchr::memmem::Finder::new(&word);
        let alike = lines(text).take(NEAR_LINES).filter(|line| finder.find(line).is_some());
        let bodies: Vec<Vec<u8>> = alike.map(|line| self.body(rules, &line).to_vec()).collect();
        let (rests, rows): (Vec<_>, Vec<_>) = bodies.iter().filter_map(|body| draft.peel(body)).unzip();
        let is_frame = |rest: &&[u8]| rest.trim_ascii_start().starts_with(b"File \"");
        let is_prefix = if found.as_bytes() == HEADER {
            // A logger's header with a time and no writer is followed line by line, as part of the traceback.
            rests.iter().any(is_frame) && (prefix.stamp.is_none() || draft.names_writer(&rows))
        } else if has_inner_rank {
            // Output that lacks its line end stands there too, but not on line after line.
            rests.iter().take(3).filter(|rest| rest.starts_with(b"[rank")).count() == 3
        } else {
            let is_delimited = lead.iter().any(u8::is_ascii_punctuation);
            let is_label = draft.words <= 2 && is_delimited && draft.rank(&rows).is_some();
            let before_headers = rests.iter().filter(|rest| LINE_START.is_match(first(rest, 64))).count();
            draft.names_rank() || is_label || (draft.has_several_ranks(&rows) && 2 * before_headers > rows.len())
        };
        let is_new = is_prefix && !rows.is_empty() && level::tone(rules, lead) != Tone::Aside;
        is_new && self.add(draft.finish(&rows, has_inner_rank, self.file_rank))
    }

    fn body<'a>(&self, rules: &RuleSet, line: &'a [u8]) -> &'a [u8] {
        Prefix::parse_writer(line, Tags::default(), self.forms(rules)).body
    }

    fn add(&mut self, form: Form) -> bool {
        let is_new = self.learnt.all().len() < MAX_LEARNT && !self.learnt.all().contains(&form);
        if is_new {
            self.learnt.push(form);
        }
        is_new
    }

    /// A logger's header that names the rank behind the time, as in `10:03:52 INFO [gpu01 rank=2] `. Tracebacks and other
    /// programs' lines lack it, so it need not be on most lines.
    fn ranked_header(&self, rules: &RuleSet, text: &[u8]) -> Option<Form> {
        const MODELS: usize = 4;
        const MOST_WORDS: usize = 4;
        static HEADED: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?-u)\d\d:\d\d:\d\d[^\n]{1,60}?[ \[(|](?:[Rr]ank|RANK|r)[ =:]?\d+(?:/\d+)? ?[\])|] ?";
            Regex::new(pattern).expect("a constant")
        });
        /// What each such header ends in. It is far quicker to seek, and two ranks take two.
        static RANK: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)[ \[(|](?:[Rr]ank|RANK|r)[ =:]?\d+(?:/\d+)? ?[\])|]").expect("a constant")
        });
        RANK.find_iter(near(text)).nth(1)?;
        let line_at = |at: usize| lines(&text[memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1)..]).next();
        let models = HEADED.find_iter(near(text)).take(MODELS).filter_map(|found| line_at(found.start()));
        let mut bodies: Option<Vec<Vec<u8>>> = None;
        models.into_iter().find_map(|model| {
            let prefix = Prefix::parse(&model, Tags::default(), self.forms(rules));
            let end = HEADED.find(prefix.body).filter(|_| prefix.tags == Tags::default())?.end();
            let draft =
                Some(Draft::of(&prefix.body[..end])).filter(|own| own.names_rank() && own.words <= MOST_WORDS)?;
            let bodies = bodies.get_or_insert_with(|| {
                lines(text)
                    .take(NEAR_LINES)
                    .map(|line| self.body(rules, first(&line, 2 * LONGEST_PREFIX)).to_vec())
                    .collect()
            });
            let (rests, rows): (Vec<_>, Vec<_>) = bodies.iter().filter_map(|body| draft.peel(body)).unzip();
            // One process may list all ranks under such a header, but then in one kind of line.
            let shapes: FxHashSet<u64> = rests.iter().map(|rest| Shape::of(rest).words).collect();
            (draft.has_several_ranks(&rows) && shapes.len() > 1).then(|| draft.finish(&rows, false, self.file_rank))
        })
    }

    /// A start that nearly all lines share, with a number in it that runs from zero over lines that are otherwise alike.
    fn varying_start(&self, rules: &RuleSet, text: &[u8]) -> Option<Form> {
        const SAMPLE: usize = 256;
        const ENOUGH_LINES: usize = 12;
        /// With more it is a sentence about a rank.
        const MOST_WORDS: usize = 4;
        let model = lines(text).nth(ENOUGH_LINES - 1)?;
        let prefix = Prefix::parse(&model, Tags::default(), self.forms(rules));
        if prefix.tags != Tags::default() {
            return None;
        }
        let start = first(prefix.body, LONGEST_PREFIX / 2);
        let is_end = |&end: &usize| end >= prefix.stamp_end && b"])>}|:".contains(&start[end - 1]);
        let mut sample: Option<Vec<Vec<u8>>> = None;
        (1..start.len()).filter(is_end).take(4).find_map(|end| {
            let draft = Draft::of(&start[..end + usize::from(start[end] == b' ')]);
            draft
                .rank(&[draft.peel(start)?.1])
                .or(draft.has_time().then_some(0))
                .filter(|_| draft.has_number() && draft.words <= MOST_WORDS)?;
            let sample = sample.get_or_insert_with(|| {
                lines(text)
                    .take(SAMPLE)
                    .map(|line| self.body(rules, first(&line, 2 * LONGEST_PREFIX)).to_vec())
                    .collect()
            });
            let (rests, rows): (Vec<_>, Vec<_>) = sample.iter().filter_map(|body| draft.peel(body)).unzip();
            let field = draft.rank(&rows).filter(|_| rows.len() * 5 >= sample.len() * 4)?;
            let mut printed: FxHashMap<u32, FxHashSet<u64>> = FxHashMap::default();
            for (rest, row) in rests.iter().zip(&rows) {
                printed.entry(decimal(row[field])?).or_default().insert(Shape::of(rest).words);
            }
            let numbers = rows.iter().map(|row| decimal(row[field]));
            // A count only rises, or starts again under the same words.
            let is_mixed = numbers.clone().zip(numbers.skip(1)).filter(|(a, b)| a > b).count() > 1;
            let is_varied = printed.values().all(|shapes| shapes.len() > 1) || draft.names_rank();
            let is_range = printed.len() > 1 && printed.keys().all(|&rank| (rank as usize) < printed.len());
            let has_inner_rank = rests.iter().any(|rest| contains(first(rest, 8), b"[rank"));
            (is_mixed && is_varied && is_range).then(|| draft.finish(&rows, has_inner_rank, self.file_rank))
        })
    }
}

/// As much of `text` as is learnt from.
fn near(text: &[u8]) -> &[u8] {
    first(text, 1 << 19)
}

fn lines(text: &[u8]) -> impl Iterator<Item = Cow<'_, [u8]>> {
    let (text, mut start) = (near(text), 0);
    let ends = memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]);
    let lines = ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end]);
    lines.filter(|line| !line.is_empty()).map(without_colour)
}
