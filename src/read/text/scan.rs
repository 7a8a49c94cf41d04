//! Searches every byte for the rules' literals, and picks the few lines that are worth parsing.
//!
//! Work is done in strides that lie at fixed offsets of the file. So neither the size of the windows
//! nor the number of threads can change which lines are picked.

use std::collections::VecDeque;

use rayon::prelude::*;

use super::ahead::Ahead;
use super::bytes::{count_lines, take_while};
use super::echoes::Echoes;
use super::excerpt::Message;
use super::focus::{Doubt, Focus, Unbroken};
use super::lines::LineReader;
use super::memo::Memos;
use super::prefix::Tags;
use super::repeats::{Counted, Repeats};
use super::sampler::StepSampler;
use super::stride::{LOOK_BACK, STRIDE, Stride};
use super::wrapped::{self, Paste};
use super::{KIB, Plan};
use crate::input::Window;
use crate::read::Log;
use crate::read::export::Export;
use crate::rules::{Hit, RuleSet};

/// The longest literal that a rule may have.
const LONGEST_LITERAL: usize = 200;
/// A longer line is parsed in pieces.
const MAX_LINE: usize = 256 * KIB;

/// How many strides of one file are searched at once.
const BATCH: usize = 32;
/// How many literals of one file are remembered for a second look.
const MAX_SURVEYED: usize = 1 << 18;

pub struct Scanner<'r> {
    rules: &'r RuleSet,
    plan: Plan,
    reader: LineReader<'r>,
    repeats: Repeats,
    echoes: Echoes,
    /// Where the next stride starts, and the number of the line there.
    stride: (u64, u64),
    /// Everything before this offset has been parsed or passed over.
    cursor: u64,
    focus: Focus,
    unbroken: Unbroken,
    /// Whether a prefix was learnt after lines that may have had it.
    learnt_late: bool,
    length: u64,
    sampler: StepSampler,
    margin: usize,
    hits: Vec<Hit>,
    hit_count: usize,
    /// For lines of the current stride, in order.
    ahead: VecDeque<Ahead>,
}

pub struct Scanned {
    pub log: Log,
    /// The limits that were reached.
    pub limits: Vec<String>,
    pub doubt: Option<Doubt>,
}

/// What was sought in a stride. A second look at a very large file need not seek it again.
#[derive(Clone, Debug)]
pub(super) struct Searched {
    newlines: u64,
    hits: Vec<Hit>,
    /// `None` until the stride has been read.
    progress: Option<LastProgress>,
}

#[derive(Clone, Copy, Debug)]
struct LastProgress {
    /// From the stride's start.
    at: Option<usize>,
    /// As it was after the stride.
    sampler: StepSampler,
}

impl<'r> Scanner<'r> {
    pub fn new(
        rules: &'r RuleSet,
        plan: Plan,
        memos: &'r mut Memos,
        mut focus: Focus,
        export: Option<&'r Export>,
    ) -> Self {
        let mut reader = LineReader::new(rules, memos, export);
        reader.learner.learnt = std::mem::take(&mut focus.forms);
        reader.streams.max_exceptions = plan.exceptions;
        Self {
            rules,
            plan,
            reader,
            repeats: Repeats::default(),
            echoes: Echoes::default(),
            stride: (0, 1),
            cursor: 0,
            focus,
            unbroken: Unbroken::default(),
            learnt_late: false,
            length: 0,
            sampler: StepSampler::default(),
            margin: 0,
            hits: Vec::new(),
            hit_count: 0,
            ahead: VecDeque::new(),
        }
    }

    /// Learns the prefixes of the text that is about to be fed.
    pub fn study(&mut self, name: &str, start: &[u8]) {
        self.reader.learner.study(self.rules, name, start);
    }

    /// A stride is held back until it is known whether it reaches into the file's tail.
    pub fn history(&self) -> usize {
        LOOK_BACK + STRIDE + self.plan.tail
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn feed(&mut self, window: &Window<'_>) {
        let Window { bytes, offset, is_last, .. } = *window;
        self.length = offset + bytes.len() as u64;
        let first = (self.stride.0 - offset) as usize;
        let ready = if is_last { bytes.len() } else { bytes.len().saturating_sub(self.plan.tail) };
        let count =
            if is_last { (ready.saturating_sub(first)).div_ceil(STRIDE) } else { ready.saturating_sub(first) / STRIDE };
        let span = |index: usize| (first + index * STRIDE, ready.min(first + (index + 1) * STRIDE));
        let tail = if is_last { bytes.len().saturating_sub(self.plan.tail) } else { usize::MAX };
        let (rules, head) = (self.rules, self.plan.head as u64);
        let search = |index: usize, mut hits: Vec<Hit>| {
            let (start, end) = span(index);
            let newlines = search(rules, bytes, start..end, &mut hits, offset + end as u64 > head);
            Searched { newlines, hits, progress: None }
        };
        if !self.plan.parallel {
            for index in 0..count {
                let mut searched = search(index, std::mem::take(&mut self.hits));
                self.read_stride(window, span(index), &mut searched, tail);
                self.hits = searched.hits;
            }
            return;
        }
        let passed = (self.stride.0 / STRIDE as u64) as usize;
        let survey = std::mem::take(&mut self.focus.survey);
        let mut number = self.stride.1;
        let is_in_focus = survey.iter().skip(passed).take(count).map(|known| {
            number += known.newlines;
            self.focus.wants(&(number - known.newlines..number + 1))
        });
        let (is_in_focus, learner) = (Vec::from_iter(is_in_focus), self.reader.learner.clone());
        let look_up = |index: usize| {
            let (start, end) = span(index);
            let known = survey.get(passed + index).cloned().map(|mut known| {
                known.hits.iter_mut().for_each(|hit| hit.start += start);
                known
            });
            let searched = known.unwrap_or_else(|| search(index, Vec::new()));
            let sample = searched.progress.and_then(|progress| Some(start + progress.at?));
            let is_whole = offset + (start as u64) < head || end > tail || is_in_focus.get(index) == Some(&true);
            let wanted = if is_whole { start..end } else { sample.map_or(0..0, |at| at..at + 1) };
            (searched, Ahead::of_lines(rules, learner.forms(rules), bytes, wanted))
        };
        let (mut ready, mut surveyed) = (Vec::<(Searched, Vec<Ahead>)>::new(), Vec::new());
        // One thread parses a batch while the others search the next.
        for batch in (0..count + BATCH).step_by(BATCH) {
            let parse = || {
                for (index, (mut searched, ahead)) in (batch.saturating_sub(BATCH)..).zip(ready) {
                    let (start, end) = span(index);
                    self.ahead = ahead.into();
                    self.read_stride(window, (start, end), &mut searched, tail);
                    self.hit_count += searched.hits.len();
                    let is_next = survey.len() + surveyed.len() == passed + index;
                    if is_next && end - start == STRIDE && self.hit_count < MAX_SURVEYED {
                        searched.hits.iter_mut().for_each(|hit| hit.start -= start);
                        surveyed.push(searched);
                    }
                }
            };
            let next = (batch..count.min(batch + BATCH)).into_par_iter().with_max_len(1);
            ready = rayon::join(parse, || next.map(look_up).collect()).1;
        }
        // Those addresses mean nothing in the next window.
        (self.ahead, self.reader.ahead) = Default::default();
        self.focus.survey = survey;
        self.focus.survey.append(&mut surveyed);
    }

    fn read_stride(&mut self, window: &Window<'_>, (start, end): (usize, usize), searched: &mut Searched, tail: usize) {
        let (first_number, newlines, mut hits) = (self.stride.1, searched.newlines, &searched.hits[..]);
        let mut stride = Stride {
            bytes: window.bytes,
            offset: window.offset,
            start,
            end,
            newlines,
            first_number,
            counted: (start, first_number),
        };
        self.stride = (window.offset + end as u64, first_number + newlines);
        let head = (self.plan.head as u64).saturating_sub(window.offset).min(usize::MAX as u64) as usize;
        let is_whole = end <= head;
        let mut paste = if is_whole {
            Paste::of(&window.bytes[start..end], self.reader.learner.forms(self.rules))
        } else {
            Paste::default()
        };
        // A later stride may merely lie inside an indented block.
        self.margin = if first_number == 1 { paste.margin } else { self.margin.min(paste.margin) };
        paste.margin = self.margin;
        let progress = searched.progress.get_or_insert_with(|| {
            let at = if is_whole { None } else { self.sampler.last_step(&stride, tail < end) };
            LastProgress { at: at.map(|at| at - start), sampler: self.sampler }
        });
        self.sampler = progress.sampler;
        let mut sample = progress.at.map(|at| start + at);
        let numbers = first_number..first_number + newlines + 1;
        let (file_head, head) = (head, if self.focus.wants(&numbers) { head.max(end) } else { head });
        let mut followed = &self.followed(&stride, &numbers)[..];
        loop {
            let next = self.cursor.saturating_sub(window.offset) as usize;
            hits = &hits[hits.iter().take_while(|hit| hit.start < next).count()..];
            sample = sample.filter(|&at| at >= next);
            followed = &followed[followed.partition_point(|&at| at < next)..];
            let is_wanted = next.max(start) < head || (next >= start && self.reader.is_attentive());
            let next_hit = hits.first().map_or(end, |hit| hit.start).min(followed.first().copied().unwrap_or(end));
            let target =
                if is_wanted { next.max(start) } else { next_hit.min(sample.unwrap_or(end)).min(tail.max(next)) };
            if target >= end {
                return;
            }
            let line = stride.line_around(target, next);
            let on_line = &hits[..hits.iter().take_while(|hit| hit.start < line.end).count()];
            let number = stride.number_at(line.start);
            // The line holds no line end, so the next count can start behind it.
            stride.counted = (line.end, number);
            self.unbroken.note(number, window.offset + line.start as u64 <= self.cursor);
            let must_parse = line.end >= tail
                || line.start < head
                || self.reader.is_attentive()
                || followed.first().is_some_and(|&at| at < line.end)
                || sample.is_some_and(|at| at < line.end);
            let text = &window.bytes[line.clone()];
            let counted =
                if must_parse { Counted::No } else { self.repeats.count(&mut self.reader, on_line, text, number) };
            if counted == Counted::No && !on_line.is_empty() && line.start >= head {
                self.learnt_late |= self.reader.learner.study_line(self.rules, &window.bytes[line.start..]);
            }
            let line_end = match counted {
                // Ranks that fail together print equal lines too, and there each line counts.
                Counted::No if line.start < file_head || self.reader.channels.has_unfinished() => {
                    self.parse(&stride, line, number, &paste)
                }
                Counted::No => {
                    let others = [sample, followed.first().copied(), hits.first().map(|hit| hit.start)];
                    let next_wanted = others.into_iter().flatten().min().unwrap_or(end);
                    self.parse_with_echoes(&stride, line, number, [end.min(tail), next_wanted])
                }
                Counted::AsCall { stream } if on_line.len() == 1 => {
                    self.count_calls(&mut stride, line, &mut hits, stream, sample.unwrap_or(tail).min(tail))
                }
                _ => line.end,
            };
            self.cursor = window.offset + line_end as u64 + 1;
        }
    }

    /// Where the prefixes of the followed streams lie in a stride, in order.
    fn followed(&self, stride: &Stride<'_>, numbers: &std::ops::Range<u64>) -> Vec<usize> {
        let bytes = &stride.bytes[stride.start..stride.bytes.len().min(stride.end + LONGEST_LITERAL)];
        let begun = self.focus.followed.iter().filter(|own| own.from < numbers.end);
        let found = begun.flat_map(|own| memchr::memmem::find_iter(bytes, &own.needle));
        let mut places: Vec<usize> = found.map(|at| stride.start + at).collect();
        places.sort_unstable();
        places
    }

    /// Counts the NCCL calls that directly follow the one in `line` and have its prefixes, up to `limit`. Returns where
    /// they end. They can be every line of a log, and this spares each the search for its start and its stream.
    fn count_calls(
        &mut self,
        stride: &mut Stride<'_>,
        line: std::ops::Range<usize>,
        hits: &mut &[Hit],
        stream: usize,
        limit: usize,
    ) -> usize {
        let (bytes, prefilter) = (&stride.bytes[..limit.min(stride.bytes.len())], self.rules.prefilter());
        let (prefixes, rules) = (&stride.bytes[line.start..hits[0].start], prefilter.rules(hits[0]));
        let calls = &mut self.reader.streams.all[stream].calls;
        let (mut end, mut number) = stride.counted;
        while let [_, hit, later @ ..] = *hits
            && bytes.get(end..hit.start).and_then(<[u8]>::split_first) == Some((&b'\n', prefixes))
            && prefilter.rules(*hit) == rules
            && let Some(length) = memchr::memchr2(b'\n', b'\r', &bytes[hit.start..])
            && later.first().is_none_or(|next| next.start > hit.start + length)
        {
            number += 1;
            calls.record(&bytes[end + 1..hit.start + length], number, 1);
            (end, *hits) = (hit.start + length, &hits[1..]);
        }
        stride.counted = (end, number);
        end
    }

    /// Parses a line, and lets it stand for the lines like it that follow. Returns where they end. Equal lines reach to
    /// `limit` at most, and redraws not past `next_wanted`.
    fn parse_with_echoes(
        &mut self,
        stride: &Stride<'_>,
        line: std::ops::Range<usize>,
        number: u64,
        [limit, next_wanted]: [usize; 2],
    ) -> usize {
        let is_redrawn = stride.bytes.get(line.end) == Some(&b'\r') && next_wanted > line.end;
        let limit = if is_redrawn { limit.min(next_wanted) } else { limit };
        let echoes = self.echoes.after(&stride.bytes[..limit], line.clone(), is_redrawn);
        // The digits of a label tell ranks apart.
        let is_labelled = || self.reader.prefix(&stride.bytes[line.clone()], Tags::default()).tags != Tags::default();
        let echoes = if echoes > 0 && is_redrawn && is_labelled() { 0 } else { echoes };
        self.reader.weight = 1 + echoes as u64;
        let end = self.parse(stride, line.clone(), number, &Paste::default());
        self.reader.weight = 1;
        end + echoes * (line.len() + 1)
    }

    /// Parses a line, or the lines that it was wrapped over. Returns where they end.
    fn parse(&mut self, stride: &Stride<'_>, line: std::ops::Range<usize>, number: u64, paste: &Paste) -> usize {
        while let Some(ahead) = self.ahead.pop_front_if(|ahead| ahead.start <= line.start) {
            self.reader.ahead = ahead;
        }
        let before = &stride.bytes[stride.earliest()..line.start];
        let forms = self.reader.learner.forms(self.rules);
        let at_width = paste.width.and_then(|width| wrapped::join(stride.bytes, line.clone(), number, width, forms));
        let in_phrase = || wrapped::join_phrase(stride.bytes, line.clone(), number, self.rules, forms);
        if let Some(joined) = at_width.or_else(|| paste.is_possible.then(in_phrase).flatten()) {
            self.reader.read(Message { text: &joined.text, number, joints: &joined.joints, before });
            return joined.end;
        }
        let margin = take_while(&stride.bytes[line.clone()], wrapped::is_margin).0.len().min(paste.margin);
        for start in (line.start + margin..line.end).step_by(MAX_LINE - LONGEST_LITERAL) {
            let text = &stride.bytes[start..line.end.min(start + MAX_LINE)];
            self.reader.read(Message { text, number, joints: &[], before });
        }
        line.end
    }

    pub fn finish(mut self) -> Scanned {
        self.repeats.flush(&mut self.reader);
        self.reader.close_blocks();
        let doubt = self.reader.take_stock(&self.unbroken, self.focus, self.learnt_late);
        let (log, limits) = self.reader.finish(self.unbroken.last_start());
        Scanned { log, limits, doubt }
    }
}

/// Fills `hits`, if asked, with the literals that start in `span`, in order. Returns the span's count of lines.
fn search(rules: &RuleSet, bytes: &[u8], span: std::ops::Range<usize>, hits: &mut Vec<Hit>, wants_hits: bool) -> u64 {
    hits.clear();
    if wants_hits {
        rules.prefilter().scan(&bytes[span.start..bytes.len().min(span.end + LONGEST_LITERAL)], hits);
        hits.retain_mut(|hit| {
            hit.start += span.start;
            hit.start < span.end
        });
        hits.sort_unstable();
    }
    count_lines(&bytes[span])
}
