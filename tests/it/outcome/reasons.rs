//! Severe messages that no rule knows.

use firstfault::Category::{Exception, Storage};
use firstfault::{Category, Ending, Verdict};

use super::{after_training, assert_causes, assert_each, cites, fails_with, has_finished, steps, timeout};
use crate::support::{analyze, analyze_log, assert_cause, crash};

const EXIT: &str = "srun: error: box1: task 0: Exited with exit code 2";

#[test]
fn a_level_marks_an_unknown_message_as_the_cause() {
    assert_causes(&[
        ("2031-01-01 00:01:00,000 CRITICAL the tile index is stale", Exception, "tile index"),
        ("2031-01-01 00:01:00,000 - ERROR - the tile index is stale", Exception, "tile index"),
        ("F0101 00:01:00.000000  4242 tiles.cc:51] the tile index is stale", Exception, "tile index"),
        (r#"time=2031-01-01T00:01:00Z level=fatal msg="the tile index is stale""#, Exception, "tile index"),
        (r#"{"time":"2031-01-01T00:01:00Z","level":"fatal","msg":"the tile index is stale"}"#, Exception, "tile index"),
    ]);
}

#[test]
fn other_languages_errors_are_causes_with_the_lines_that_continue_them() {
    assert_causes(&[
        ("thread 'main' panicked at src/tiles.rs:51:9:\nthe tile index is stale", Exception, "tile index"),
        ("panic: the tile index is stale\n\ngoroutine 1 [running]:\nmain.main()", Exception, "tile index"),
        ("At line 51 of file tiles.f90\nFortran runtime error: Bad integer for item 2", Exception, "Bad integer"),
        ("ERROR: LoadError: DomainError with -2.0:\nStacktrace:\n [1] top-level scope", Exception, "DomainError"),
        ("--> TILER FATAL ERROR:\n    the tile index is stale", Exception, "tile index"),
        (
            " %%%%%%%%%%%%%%%%%%%%\n     Error in routine retile (4):\n     the tile index is stale\n %%%%%%%%%%%%%%%%%%%%",
            Exception,
            "tile index",
        ),
    ]);
}

#[test]
fn a_shells_complaint_is_enough_for_a_log_of_one_line() {
    let rows = [
        ("cp: cannot stat 'tiles.bin': No such file or directory\n", Storage),
        ("go.sh: line 3: TILES: unbound variable\n", Exception),
    ];
    assert_each(rows.map(|(log, category)| (log.to_owned(), (category, log))), |report, (category, log)| {
        fails_with(report, category, log.trim())
    });
}

#[test]
fn a_severe_message_that_work_follows_is_no_cause() {
    let messages = [
        "2031-01-01 00:00:55,000 ERROR the tile index is stale",
        "2031-01-01 00:00:55,000 CRITICAL the tile index is stale",
        "cp: cannot stat 'tiles.bin': No such file or directory",
    ];
    let rows = messages.map(|message| (after_training(message) + &steps(6..=12), Verdict::Healthy));
    assert_each(rows, |report, verdict| report.verdict == verdict);
}

#[test]
fn a_measured_or_handled_error_is_not_severe() {
    let lines = [
        "Relative error: 0.004",
        "2031-01-01 00:01:00,000 WARNING could not refresh the tile index",
        "cannot lock the tile index, falling back to a copy",
    ];
    assert_each(lines.map(|line| (after_training(line), Verdict::Healthy)), |report, verdict| {
        report.verdict == verdict
    });
}

#[test]
fn a_fatal_message_on_one_rank_explains_its_peers_timeouts() {
    let log = |rank| {
        let fatal = || "2031-01-01 00:01:00,000 FATAL the tile index is stale".to_owned();
        (format!("rank_{rank}.log"), after_training(&if rank == 2 { fatal() } else { timeout(rank) }))
    };
    let report = analyze(&[0, 1, 2, 3].map(log));
    assert!(assert_cause(&report, Exception, &[2]).evidence[0].text.contains("tile index"));
}

#[test]
fn an_abort_or_an_exit_is_only_how_a_process_left() {
    let exits = [
        "MPI_ABORT was invoked on rank 0 in communicator MPI_COMM_WORLD\nwith errorcode 1.",
        "application called MPI_Abort(MPI_COMM_WORLD, 1) - process 0",
        "srun: error: box1: task 0: Aborted (core dumped)",
        EXIT,
    ];
    let rows = exits.map(|exit| (after_training(&format!("ERROR: the tile index is stale\n{exit}")), "tile index"));
    assert_each(rows, |report, words| {
        fails_with(report, Exception, words) && report.headline.contains(words) && report.job.ending == Ending::Died
    });
}

#[test]
fn a_job_that_died_with_nothing_severe_shows_its_last_lines() {
    let report = analyze_log(&after_training(&format!("the tile index has 3 rows and wants 4\n{EXIT}")));
    assert!(report.verdict != Verdict::Healthy && cites(&report, "3 rows and wants 4"), "{:#?}", report.findings);
}

fn waits(minutes: u32) -> String {
    (1..=minutes).map(|minute| format!("2031-01-01 01:{minute:02}:00,000 INFO waiting for the tile server\n")).collect()
}

#[test]
fn a_log_that_ends_in_the_same_wait_is_inconclusive() {
    let logs = [after_training(&waits(12)), "tile server not ready, retrying\n".repeat(40)];
    assert_each(logs.map(|log| (log, "lead.endless-wait")), |report, rule| {
        report.verdict == Verdict::Inconclusive && report.findings[0].rule == rule && cites(report, "tile server")
    });
}

#[test]
fn a_wait_that_is_short_or_over_is_no_finding() {
    assert_eq!(analyze_log(&after_training(&waits(2))).findings, []);
    let report = analyze_log(&(waits(12) + &super::steps_on(2, 95..=100)));
    assert!(has_finished(&report) && report.findings.is_empty(), "{:#?}", report.findings);
}

#[test]
fn a_heading_is_quoted_with_the_line_below_it() {
    let endings = [
        "FATAL: in routine retile (3):\n    the tile index is stale".to_owned(),
        crash("TilerError: 1 check failed:\n    the tile index is stale"),
    ];
    assert_each(endings.map(|ending| (after_training(&ending), ())), |report, ()| {
        report.headline.contains("the tile index is stale")
    });
}

#[test]
fn banners_of_compiled_programs_are_causes() {
    assert_causes(&[
        (" * [ABORT]  the density holds NaN/Inf *", Category::Numerics, "[ABORT]"),
        (
            "*** SIGTERM received at time=1770000000 on cpu 41 ***\nPC: @     0x7f00aa11  (unknown)  poll",
            Category::Killed,
            "SIGTERM",
        ),
    ]);
}

#[test]
fn a_printed_system_exit_gives_way_to_the_message_before_it() {
    let ending = "ERROR: the tile index is stale\n".to_owned() + &crash("SystemExit: 2");
    assert_causes(&[
        (&ending, Category::Exception, "tile index"),
        (&crash("SystemExit: 2"), Category::Exception, "SystemExit"),
    ]);
}

#[test]
fn an_error_that_is_a_number_is_a_result() {
    assert_eq!(analyze_log("solving\nthe tiling error is 0.00002\n").findings, []);
}

#[test]
fn a_known_line_belongs_to_the_task_that_exited() {
    let log = "GPUassert: invalid argument tile.cu 40\nsrun: error: box1: task 2: Exited with exit code 1\n";
    assert_cause(&analyze_log(log), Category::CudaError, &[2]);
}

#[test]
fn a_dotted_exception_name_is_no_host() {
    let report = analyze_log(&crash("cv2.error: OpenCV(4.9.0) (-215:Assertion failed) !_src.empty() in function 'f'"));
    assert_eq!(assert_cause(&report, Category::Data, &[]).hosts, [""; 0]);
}

#[test]
fn a_native_stack_does_not_part_a_message_from_its_abort() {
    let frames: String = ('a'..='z')
        .flat_map(|a| [a, a.to_ascii_uppercase()])
        .map(|name| format!(" 1 0x0000000000400d6e go_{name}x()  ???:0\n"))
        .collect();
    let aborted = format!(
        "tile.c:25  Fatal: the tile index is stale\n{frames}Program received signal SIGABRT: Process abort signal."
    );
    assert_causes(&[(&aborted, Category::Exception, "tile index")]);
}

#[test]
fn a_fatal_message_comes_before_the_crashes_that_follow_it() {
    let ending = "forrtl: severe (408): fort: (2): Subscript #1 of the array TILES is too large\n\
                  forrtl: severe (174): SIGSEGV, segmentation fault occurred";
    assert_causes(&[(ending, Category::Exception, "TILES")]);
}

#[test]
fn the_fabric_and_mpirun_have_their_say() {
    assert_causes(&[
        (
            "UCX  ERROR the port is not armed\nsrun: error: box1: task 0: Exited with exit code 1",
            Category::Network,
            "not armed",
        ),
        (
            "mpirun was unable to launch the specified application as it could not\nsweep done",
            Category::Environment,
            "unable to launch",
        ),
    ]);
}

#[test]
fn the_error_under_a_ruled_title_is_the_headline() {
    for ending in [
        "SOLVER ERROR: -------- Error Message --------\nSOLVER ERROR: the mesh is folded",
        "======== ERROR ========\nthe mesh is folded",
        "======== ERROR ========\n=======================\nFATAL the mesh is folded",
        &format!("==== ERROR ====\nERROR a tile is stale\n{}==== ERROR ====\nERROR the mesh is folded", steps(6..=20)),
    ] {
        let report = analyze_log(&after_training(ending));
        assert!(report.headline.ends_with("the mesh is folded"), "{}", report.headline);
    }
}

#[test]
fn a_level_letter_behind_the_time_counts() {
    let ending = |level: char| format!("[2031-01-01 00:01:00,120 {level} 4101 4101] pool.cc:88: the lease is void");
    let verdicts = ['W', 'E', 'C'].map(|level| analyze_log(&after_training(&ending(level))).verdict);
    assert_eq!(verdicts, [Verdict::Healthy, Verdict::Failed, Verdict::Failed]);
}

#[test]
fn losing_a_server_of_the_job_names_no_cause() {
    let unanswered =
        crash("requests.exceptions.ReadTimeout: HTTPConnectionPool(host='127.0.0.1', port=8000): Read timed out.");
    for ending in [&unanswered, "FATAL the call failed: Unavailable: OS Error"] {
        assert_eq!(analyze_log(&after_training(ending)).verdict, Verdict::Inconclusive, "{ending}");
    }
}

#[test]
fn an_error_counts_if_the_work_in_another_file_stops_with_it() {
    let busy: String = (10..40).map(|second| format!("2031-01-01 00:00:{second},000 tiles held {second}\n")).collect();
    let verdict_at = |second: u32| {
        let error = format!("2031-01-01 00:00:{second},000 ERROR the lease is void\n");
        analyze(&[("job.out", &busy), ("job.err", &error)]).verdict
    };
    assert_eq!([verdict_at(11), verdict_at(41)], [Verdict::Healthy, Verdict::Failed]);
}

#[test]
fn an_exit_with_status_zero_is_no_cause_and_hides_none() {
    assert_eq!(analyze_log(&after_training(&crash("SystemExit: 0"))).verdict, Verdict::Inconclusive);
    let chain = crash("KeyError: 'lr'") + "\nDuring handling of the above exception, another exception occurred:\n\n";
    assert_causes(&[(&(chain + &crash("SystemExit: 0")), Exception, "KeyError")]);
}

#[test]
fn rays_routine_errors_end_nothing() {
    for words in
        ["/tmp/ray is over 95% full, available space: 1 GB", "Failed to connect. Metrics will not be exported."]
    {
        let ending = format!("[2031-01-01 00:01:00,120 E 4101 4101] main.cc:88: {words}");
        assert_eq!(analyze_log(&after_training(&ending)).verdict, Verdict::Healthy, "{words}");
    }
}
