//! Reads training progress: `key value` pairs in any framework's spelling, and progress bars.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::bytes::Regex;

use super::bytes::{contains, find, number, take_while};
use crate::read::Step;

/// Every progress line holds one of these.
pub static KEYWORDS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let words = ["loss", "Loss", "step", "Step", "iter", "Iter", "it/s", "s/it", "es/s", "ch/s"];
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(words).expect("ten literals fit")
});

/// The step that a line reports, without its place and time.
pub fn parse(body: &[u8]) -> Option<Step> {
    parse_until(body, |_| false)
}

/// Whether a raw line reports progress. Its first words usually settle that.
pub fn is_step(line: &[u8]) -> bool {
    parse_until(&super::excerpt::without_colour(line), Fields::show_progress).is_some()
}

fn parse_until(body: &[u8], is_enough: impl Fn(&Fields) -> bool) -> Option<Step> {
    const MAX_LINE: usize = 2048;
    let body = super::bytes::first(body, MAX_LINE);
    if !KEYWORDS.is_match(body) {
        return None;
    }
    let mut fields = Fields::default();
    let (mut rest, mut previous) = (body, &b""[..]);
    while !is_enough(&fields)
        && let Some(start) = rest.iter().position(u8::is_ascii_alphabetic)
    {
        let (word, after) = take_while(&rest[start..], |byte| byte.is_ascii_alphanumeric() || byte == b'_');
        fields.read(previous, word, after);
        (previous, rest) = (word, after);
    }
    let shows_progress = fields.show_progress();
    let mut step = fields.step;
    if let Some(bar) = bar(body) {
        let rate = if bar.count > 0 { rate(bar.details) } else { return None };
        return Some(Step { number: Some(bar.count), total: bar.total, is_bar: true, seconds: rate, ..step });
    }
    if fields.counted_nan && step.loss.is_none() {
        // Megatron leaves the loss out when it is NaN.
        step.loss = Some(f32::NAN);
    }
    if fields.is_evaluation && step.grad_norm.is_none() && !fields.named_training_loss {
        return Some(Step::default());
    }
    // DeepSpeed logs `step=0` with its settings, and MLPerf's `step` counts samples or epochs.
    if (step.number == Some(0) && step.loss.is_none()) || contains(body, b":::MLLOG") {
        step.number = None;
    }
    shows_progress.then_some(step)
}

/// Whether the step in this line is the last that was planned. `Epoch 3: 100%` leaves open how many epochs there are.
pub fn is_final(line: &[u8], step: &Step) -> bool {
    let own =
        step.number.zip(step.total).map(|(at, total)| if step.is_bar { at == total } else { is_reached(at, total) });
    if own == Some(false) {
        return false;
    }
    let counts = counts(line);
    let names_epoch =
        (contains(line, b"poch") || contains(line, b"Train: ")) && counts.iter().all(|count| !count.is_epoch);
    let is_per_epoch = names_epoch && (step.is_bar || own.is_none());
    !is_per_epoch && own.unwrap_or(!counts.is_empty()) && counts.iter().all(|count| count.is_reached)
}

/// Whether a line says `Epoch 10/10` and gives a result.
pub fn is_last_epoch(line: &[u8]) -> bool {
    let has_result = || line.windows(3).any(|near| matches!(near, [b'0'..=b'9', b'.', b'0'..=b'9']));
    let counts = counts(line);
    counts.iter().any(|count| count.is_epoch) && counts.iter().all(|count| count.is_reached) && has_result()
}

struct Count {
    is_epoch: bool,
    is_reached: bool,
}

/// Each `epoch 3/10`, `step 3 of 10` and `[ 3/10]` of a line.
fn counts(line: &[u8]) -> Vec<Count> {
    static COUNT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"(?i-u)(?:(epoch)|step|iter|iteration|batch)s?[ :=\[(]*(\d+) *(?:/|of) *(\d+)|\[ *(\d+)/ *(\d+)(?:\]| \()";
        Regex::new(pattern).expect("a constant")
    });
    if !contains(line, b"/") && !contains(line, b" of ") {
        return Vec::new();
    }
    let count = |found: regex::bytes::Captures<'_>| {
        let mut numbers = found.iter().skip(2).flatten().filter_map(|digits| number(digits.as_bytes()));
        Some(Count { is_epoch: found.get(1).is_some(), is_reached: is_reached(numbers.next()?.0, numbers.next()?.0) })
    };
    COUNT.captures_iter(line).filter_map(count).collect()
}

/// Counts may start from zero.
fn is_reached(at: u64, total: u64) -> bool {
    at == total || (at == total.saturating_sub(1) && total > 2)
}

/// Where the progress bar in `body` ends.
pub fn bar_end(body: &[u8]) -> Option<usize> {
    bar(body).map(|bar| bar.end)
}

#[derive(Default)]
struct Fields {
    step: Step,
    has_rate: bool,
    is_evaluation: bool,
    named_training_loss: bool,
    counted_nan: bool,
    /// `"steps": 40` beside a learning rate is a setting.
    is_plural: bool,
}

impl Fields {
    fn show_progress(&self) -> bool {
        let step = &self.step;
        let is_counted = step.number.is_some()
            && (step.total.is_some()
                || (self.has_rate && (!self.is_plural || step.seconds.is_some()))
                || step.grad_norm.is_some());
        is_counted || step.loss.is_some() || self.counted_nan
    }

    fn read(&mut self, previous: &[u8], word: &[u8], after: &[u8]) {
        /// Of a longer key only the ending counts, as in `value_function_clipped_loss`.
        const LONGEST_KEY: usize = 24;
        let mut lowered = [0; LONGEST_KEY];
        let word = &word[word.len().saturating_sub(LONGEST_KEY)..];
        lowered.iter_mut().zip(word).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
        let key = &lowered[..word.len()];
        let follows = |words: &[&[u8]]| words.iter().any(|word| previous.eq_ignore_ascii_case(word));
        let step = &mut self.step;
        match key {
            b"step" | b"steps" | b"iteration" | b"iter" | b"train_step" | b"num_updates" | b"global_step" => {
                if let Some((milliseconds, _)) = after.strip_prefix(b" (ms)").and_then(value) {
                    (step.seconds, self.has_rate) = (Some(milliseconds / 1000.0), true);
                } else if previous == b"timing_s" {
                    (step.seconds, self.has_rate) = (value(after).map(|(seconds, _)| seconds), true);
                } else if (step.number.is_none() || key == b"global_step")
                    && !follows(&[b"per", b"max", b"total", b"warmup", b"every", b"s", b"sec", b"ms"])
                    && let Some((count, rest)) = number(value_start(after)).filter(|(_, rest)| !is_fraction(rest))
                {
                    self.is_plural = key == b"steps";
                    // `Steps 1-20` sums up that many.
                    step.number = rest.strip_prefix(b"-").and_then(number).map(|(last, _)| last).max(Some(count));
                    let rest = rest.trim_ascii_start();
                    let total = rest.strip_prefix(b"/").or(rest.strip_prefix(b"of "));
                    let total = total.and_then(|rest| number(rest.trim_ascii_start()));
                    step.total = total.map(|(total, _)| total).filter(|&total| total >= count);
                }
            }
            b"loss" if follows(&[b"val", b"eval", b"valid", b"validation", b"test"]) => self.is_evaluation = true,
            b"val_loss" | b"eval_loss" | b"valid_loss" | b"test_loss" => self.is_evaluation |= value(after).is_some(),
            b"loss" | b"lm_loss" | b"total_loss" | b"per_token_loss" | b"train_loss" | b"training_loss" => {
                if let (None, Some((loss, _))) = (step.loss, value(after)) {
                    step.loss = Some(loss);
                    self.named_training_loss = !self.is_evaluation;
                }
            }
            b"loss_scale" => step.loss_scale = value(after).map(|(scale, _)| scale),
            b"scale" if follows(&[b"loss"]) => step.loss_scale = value(after).map(|(scale, _)| scale),
            b"grad_norm" | b"gnorm" | b"gradnorm" => step.grad_norm = value(after).map(|(norm, _)| norm),
            b"norm" if follows(&[b"grad", b"gradient"]) => step.grad_norm = value(after).map(|(norm, _)| norm),
            b"iterations" if follows(&[b"nan"]) => {
                self.counted_nan = value(after).is_some_and(|(count, _)| count > 0.0)
            }
            b"time" | b"dt" | b"step_time" | b"iter_time" | b"batch_time"
                if !follows(&[b"elapsed", b"total", b"data"]) =>
            {
                step.seconds = step.seconds.or_else(|| duration(after, key != b"time" && key != b"dt"));
                self.has_rate |= step.seconds.is_some();
            }
            b"memory" | b"mem" | b"memallocated" | b"gpu_mem" | b"allocated" | b"mem_used" | b"gpu_memory" => {
                step.memory_gib = step.memory_gib.or_else(|| size(after));
            }
            b"lr" | b"learning_rate" | b"skipped" | b"throughput" | b"tps" | b"mfu" | b"tflops"
            | b"currsamplespersec" => {
                self.has_rate = true;
            }
            // A part of the loss, such as `pg_loss`, is not charted but shows that the step was run.
            [.., b'_', b'l', b'o', b's', b's'] => self.has_rate |= value(after).is_some(),
            _ => {}
        }
    }
}

fn is_fraction(rest: &[u8]) -> bool {
    matches!(rest, [b'.', b'0'..=b'9', ..])
}

fn value_start(after_key: &[u8]) -> &[u8] {
    let (_, rest) = take_while(after_key, |byte| matches!(byte, b' ' | b'\t' | b':' | b'=' | b'\'' | b'"' | b'['));
    rest.strip_prefix(b"tensor(").unwrap_or(rest)
}

/// The number after a key, `nan` and `inf` included, and what follows it.
fn value(after_key: &[u8]) -> Option<(f32, &[u8])> {
    let text = value_start(after_key);
    let sign = usize::from(text.starts_with(b"-"));
    let (body, rest) = match text.get(sign)? {
        b'0'..=b'9' => take_while(text, |byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-')),
        _ => take_while(text, |byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'),
    };
    let parsed: f64 = std::str::from_utf8(body).ok()?.trim_end_matches(['.', '-']).parse().ok()?;
    // A huge value is still a finite one.
    Some((if parsed.is_finite() { parsed.clamp(f32::MIN.into(), f32::MAX.into()) } else { parsed } as f32, rest))
}

fn duration(after_key: &[u8], bare_is_seconds: bool) -> Option<f32> {
    if let Some(rest) = after_key.strip_prefix(b" (s)") {
        return value(rest).map(|(seconds, _)| seconds);
    }
    let (amount, rest) = value(after_key)?;
    match take_while(rest.trim_ascii_start(), |byte| byte.is_ascii_alphabetic()).0 {
        b"ms" => Some(amount / 1000.0),
        b"s" | b"sec" => Some(amount),
        _ => bare_is_seconds.then_some(amount),
    }
}

fn size(after_key: &[u8]) -> Option<f32> {
    let (amount, rest) = value(after_key)?;
    match rest.trim_ascii_start() {
        [b'G', ..] => Some(amount),
        [b'M', b'i' | b'B', ..] => Some(amount / 1024.0),
        _ => None,
    }
}

struct Bar<'a> {
    count: u64,
    total: Option<u64>,
    /// Between the square brackets.
    details: &'a [u8],
    end: usize,
}

/// tqdm's `| 12/40 [00:03<00:07, 4.00it/s]` or `12it [00:03, 4.00it/s]`.
fn bar(body: &[u8]) -> Option<Bar<'_>> {
    let open = memchr::memchr_iter(b'[', body).find(|&at| {
        at > 1 && body[at - 1] == b' ' && matches!(body[at + 1..], [b'0'..=b'9', _, b':', ..] | [b'0'..=b'9', b':', ..])
    })?;
    let lead = &body[..open - 1];
    let counter = &lead[memchr::memrchr(b' ', lead).map_or(0, |space| space + 1)..];
    let (count, rest) = number(counter)?;
    let total = match rest {
        [b'/', total @ ..] if contains(lead, b"|") => number(total).map(|(total, _)| total),
        b"it" => None,
        _ => return None,
    };
    let close = open + find(&body[open..], b"]")?;
    Some(Bar { count, total, details: &body[open + 1..close], end: close + 1 })
}

/// Seconds per item.
fn rate(details: &[u8]) -> Option<f32> {
    let (amount, unit) = value(super::bytes::split_once(details, b",")?.1)?;
    if unit.trim_ascii_start().starts_with(b"s/") { Some(amount) } else { (amount > 0.0).then(|| 1.0 / amount) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<String> {
        let step = parse(line.as_bytes())?;
        let shown = |value: Option<f32>| value.map_or("-".to_owned(), |value| value.to_string());
        let values = [step.number.map(|n| n as f32), step.loss, step.grad_norm, step.seconds, step.memory_gib];
        Some(values.map(shown).join(" "))
    }

    #[test]
    fn reads_each_framework() {
        for (line, expected) in [
            (
                " iteration  7/ 90 | elapsed time per iteration (ms): 1500.0 | lm loss: 2.5E+00 | loss scale: 1.0 | \
                 grad norm: 0.5 | number of nan iterations:   0 |",
                "7 2.5 0.5 1.5 -",
            ),
            (" iteration  8/ 90 | loss scale: 1.0 | number of nan iterations:   1 |", "8 NaN - - -"),
            ("INFO - step:  3  loss:  4.5  grad_norm: inf  memory: 12.5GiB(15%)  tps: 1,200", "3 4.5 inf - 12.5"),
            ("{'loss': '1.25', 'grad_norm': 'nan', 'epoch': '0.1'}", "- 1.25 NaN - -"),
            ("Epoch 2:  25%|██  | 5/20 [00:10<00:30, 2.00s/it, train_loss=0.75]", "5 0.75 - 2 -"),
            ("[Rank 0] step=50, skipped=7, lr=[1e-05]", "50 - - - -"),
            ("step:3 - actor/pg_loss:0.1 - actor/kl:0.2", "3 - - - -"),
            ("step:3 - timing_s/gen:12.5 - timing_s/step:30.5", "3 - - 30.5 -"),
            ("step:4/20 val_loss:3.1", "- - - - -"),
        ] {
            assert_eq!(read(line).as_deref(), Some(expected), "{line}");
        }
    }

    #[test]
    fn settings_and_remarks_are_not_progress() {
        for line in
            ["max_steps: 1000", "saving at iteration 5", "loss: nan_safe", "Attempted loss scale: 64", "steps: 10"]
        {
            assert_eq!(read(line), None, "{line}");
        }
    }

    #[test]
    fn stopping_early_finds_the_same_steps() {
        for (line, expected) in [
            ("step 7 loss 2.5 lr 0.1 grad_norm 1.0", true),
            ("lr 0.1 | tokens 4096 | step 7", true),
            ("step 7/90 val_loss 2.5", true),
            ("iteration 7 | number of nan iterations: 1", true),
            ("loss=2.5:   0%|          | 0/90 [00:00<?, ?it/s]", false),
            ("saving at step 7", false),
        ] {
            assert_eq!((is_step(line.as_bytes()), parse(line.as_bytes()).is_some()), (expected, expected), "{line}");
        }
    }
}
