//! The scan of a large log, on logs that are large only against a small plan.

use std::fmt::Write;

use proptest::prelude::*;

use super::scan::Scanner;
use super::*;
use crate::input::Window;
use crate::read::{Fact, Log};

const SAMPLING: Plan = Plan { whole: 0, head: 400, tail: 400, exceptions: 512, step: 0, parallel: false };
const WHOLE: Plan = Plan { head: usize::MAX, ..SAMPLING };

pub static RULES: std::sync::LazyLock<RuleSet> = std::sync::LazyLock::new(|| RuleSet::load(&[]).unwrap());

/// Reads `text` through windows of about `step` new bytes, each with no more history than is promised.
fn scan(text: &str, plan: Plan, step: usize) -> Log {
    let mut memos = super::memo::Memos::default();
    let mut scanner = Scanner::new(&RULES, plan, &mut memos, Focus::default(), None);
    let mut shown = 0;
    while shown < text.len() {
        let end = text[(shown + step).min(text.len())..].find('\n').map_or(text.len(), |at| shown + step + at + 1);
        let start = shown.saturating_sub(scanner.history());
        let bytes = &text.as_bytes()[start..end];
        scanner.feed(&Window { bytes, offset: start as u64, fresh: shown - start, is_last: end == text.len() });
        shown = end;
    }
    scanner.finish().log
}

#[derive(Clone, Debug)]
enum Piece {
    Steps(u32),
    NanSteps(u32),
    Chatter(u32),
    Warnings(u32),
    Calls(u32),
    Traceback(u32),
    Timeout(u32),
}

fn piece() -> impl Strategy<Value = Piece> {
    prop_oneof![
        (1..1500u32).prop_map(Piece::Steps),
        (1..300u32).prop_map(Piece::NanSteps),
        (1..1500u32).prop_map(Piece::Chatter),
        (1..100u32).prop_map(Piece::Warnings),
        (1..100u32).prop_map(Piece::Calls),
        (0..4u32).prop_map(Piece::Traceback),
        (0..4u32).prop_map(Piece::Timeout),
    ]
}

fn write_log(pieces: &[Piece]) -> String {
    let (mut text, mut step) = (String::new(), 0);
    for piece in pieces {
        let (count, task) = match *piece {
            Piece::Traceback(task) | Piece::Timeout(task) => (1, task),
            Piece::Steps(count)
            | Piece::NanSteps(count)
            | Piece::Chatter(count)
            | Piece::Warnings(count)
            | Piece::Calls(count) => (count, 0),
        };
        for _ in 0..count {
            step += 1;
            let lines = match piece {
                Piece::Steps(_) => format!("2031-01-02 03:04:05 INFO step {step}/99999 loss=1.5"),
                Piece::NanSteps(_) => format!("2031-01-02 03:04:05 INFO step {step}/99999 loss=nan"),
                Piece::Chatter(_) => "2031-01-02 03:04:05 DEBUG fans are turning at a moderate speed".to_owned(),
                Piece::Warnings(_) => "Process 9 did not exit after SIGKILL within 30s".to_owned(),
                Piece::Calls(_) => format!(
                    "box{}:7:7 [0] NCCL INFO {}: opCount 0 count {step} datatype 7 op 0 root 0 comm 0x1a [nranks=4]{}",
                    step / 9 % 2,
                    ["AllReduce", "ReduceScatter", "Reduce", "AllGather", "Broadcast"][step % 5],
                    if step % 13 == 0 { "Bus error" } else { "" },
                ),
                Piece::Traceback(_) => format!(
                    "Traceback (most recent call last):\n  File \"fit.py\", line {step}, in go\n    go()\nOddError: no"
                ),
                Piece::Timeout(_) => {
                    format!("[Rank {task}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=3, ")
                }
            };
            lines.lines().for_each(|line| writeln!(text, "{task}: {line}").unwrap());
        }
    }
    text
}

/// What must not depend on how closely a log is read: every fact, its place and its count, and every NCCL call.
fn essentials(log: &Log) -> Vec<(u64, String, u64, u64)> {
    let facts = log.streams.iter().flat_map(|stream| &stream.facts);
    let facts =
        facts.map(|fact: &Fact| (fact.line.number, fact.line.text.clone(), fact.count(), fact.last_line().number));
    let calls = log.streams.iter().flat_map(|stream| &stream.calls);
    let mut all: Vec<_> =
        facts.chain(calls.map(|calls| (0, String::new(), calls.count, calls.latest[0].line.number))).collect();
    all.sort();
    all
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, failure_persistence: None, rng_seed: proptest::test_runner::RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn chunk_size_and_threads_change_nothing(pieces in prop::collection::vec(piece(), 1..24), step in 100..90_000usize) {
        let text = write_log(&pieces);
        // As text, since NaN equals nothing.
        let read = |plan, step| format!("{:?}", scan(&text, plan, step));
        let at_once = read(SAMPLING, text.len());
        prop_assert_eq!(&read(SAMPLING, step), &at_once);
        prop_assert_eq!(&read(Plan { parallel: true, ..SAMPLING }, 8 * step), &at_once);
    }

    #[test]
    fn the_prefilter_loses_no_fact(pieces in prop::collection::vec(piece(), 1..16)) {
        let text = write_log(&pieces);
        prop_assert_eq!(essentials(&scan(&text, SAMPLING, 50_000)), essentials(&scan(&text, WHOLE, 50_000)));
    }
}

#[test]
fn the_last_step_and_the_first_nan_are_found_in_the_middle() {
    use Piece::{Chatter, NanSteps, Steps};
    let text = write_log(&[Steps(3000), NanSteps(20), Steps(2000), NanSteps(1500), Chatter(9000)]);
    let log = scan(&text, SAMPLING, 70_000);
    let steps = &log.streams[0].steps;
    assert_eq!(steps.last().unwrap().number, Some(6520));
    let onset = steps.iter().rposition(|step| step.is_finite()).unwrap() + 1;
    assert_eq!((steps[onset].number, steps[onset].line), (Some(5021), 5021));
}

#[test]
fn an_exception_group_in_the_middle_keeps_its_own_error() {
    let filler = write_log(&[Piece::Chatter(2000)]);
    let group = "  + Exception Group Traceback (most recent call last):\n  |   File \"a.py\", line 3, in <module>\n  | ExceptionGroup: two\n";
    let log = scan(&format!("{filler}{group}{filler}"), SAMPLING, 70_000);
    let fact = log.streams.iter().flat_map(|stream| &stream.facts).next().unwrap();
    assert_eq!((&*fact.exception().unwrap().links[0].type_name, fact.line.number), ("ExceptionGroup", 2003));
}

#[test]
fn a_crash_with_a_short_message_is_found_in_the_middle() {
    let filler = write_log(&[Piece::Chatter(2000)]);
    for crash in [
        "Killed",
        "Aborted",
        "Bus error",
        "Segmentation fault",
        "go.sh: line 2:  71 Aborted      (core dumped) ./fit",
        "LLVM ERROR: no luck",
        "fit: a.c:7: go: Assertion `n > 0' failed.",
    ] {
        let log = scan(&format!("{filler}{crash}\n{filler}"), SAMPLING, 70_000);
        let mut found = essentials(&log);
        found.dedup();
        assert_eq!(found, [(2001, crash.to_owned(), 1, 2001)]);
    }
}

#[test]
fn long_runs_of_equal_lines_are_counted_in_full() {
    let call = "box1:7:7 [0] NCCL INFO AllReduce: opCount 0 count 8 datatype 7 op 0 root 0 comm 0x1a [nranks=4]";
    for line in ["Killed", "ERROR the tile is stale", "KeyError: 'lr'", call] {
        let text = format!("{line}\n").repeat(3000) + &write_log(&[Piece::Traceback(0), Piece::Chatter(20)]);
        assert_eq!(essentials(&scan(&text, SAMPLING, 50_000)), essentials(&scan(&text, WHOLE, 50_000)), "{line}");
    }
}

#[test]
fn an_error_among_redraws_is_found() {
    let redraws: String = (100..900).map(|done| format!("\r{done} of 900 tiles")).collect();
    let text = format!("Killed\n{redraws}\rCRITICAL 71 tiles{redraws}\n{}", write_log(&[Piece::Chatter(20)]));
    assert_eq!(essentials(&scan(&text, SAMPLING, 50_000)), essentials(&scan(&text, WHOLE, 50_000)));
}

#[test]
fn a_run_of_equal_lines_adds_nothing_to_the_exception_above_it() {
    for gap in 80..95 {
        let (other, equal) = ((0..gap).map(|line| format!("Killed {line}\n")), "Killed\n".repeat(200));
        let text = format!("{equal}KeyError: 'lr'\n{}{equal}{equal}", other.collect::<String>());
        let log = scan(&text, SAMPLING, 50_000);
        let raised = log.streams.iter().flat_map(|stream| &stream.facts).find(|fact| fact.exception().is_some());
        assert_eq!(raised.map(Fact::count), Some(1));
    }
}
