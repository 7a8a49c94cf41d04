//! Several runs or commands in one file.

use firstfault::Category::{Exception, GpuOom, Storage};
use firstfault::{Role, Verdict};

use super::{assert_each, cites, fails_with, has_finished, steps, steps_on, timeout};
use crate::support::{analyze, analyze_log, assert_cause, crash, lost_peer};

const OOM: &str = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.";
const EXIT: &str = "srun: error: box1: task 0: Exited with exit code 1\n";

#[test]
fn an_earlier_runs_error_is_a_warning_once_a_later_run_has_finished() {
    let report = analyze_log(&(steps(1..=5) + &crash(OOM) + &steps_on(3, 1..=100)));
    assert!(has_finished(&report), "{:#?}", report.findings);
    let earlier = &report.findings[0];
    assert_eq!((earlier.role, earlier.category, earlier.earlier_attempt), (Role::Warning, GpuOom, Some(1)));
    assert_eq!(report.job.attempts, 2);
}

#[test]
fn the_last_of_the_appended_runs_decides() {
    let report = analyze_log(&(steps(1..=5) + &crash(OOM) + &steps_on(3, 1..=9) + &crash("KeyError: 'lr'")));
    assert!(assert_cause(&report, Exception, &[]).title.contains("KeyError"));
    assert_eq!((report.job.attempts, report.job.last_step), (2, Some(9)));
}

#[test]
fn runs_are_told_apart_in_each_ranks_file() {
    let log = |rank| {
        let end = |culprit, error| if rank == culprit { crash(error) } else { lost_peer() };
        let text = steps(1..=5) + &end(0, OOM) + &steps_on(3, 1..=9) + &end(2, "KeyError: 'lr'");
        (format!("rank_{rank}.log"), text)
    };
    assert_cause(&analyze(&[0, 1, 2].map(log)), Exception, &[2]);
}

#[test]
fn a_retry_loop_without_times_is_judged_by_its_last_try() {
    let run = |last: u32| (1..=last).map(|step| format!("step {step}/20 loss=1.{step}\n")).collect::<String>();
    let failed_twice = (run(6) + &crash(OOM) + EXIT).repeat(2);
    let report = analyze_log(&(failed_twice.clone() + &run(20)));
    assert!(has_finished(&report), "{:#?}", report.findings);
    assert_eq!(report.job.attempts, 3);
    let report = analyze_log(&(failed_twice + &run(8) + &crash("KeyError: 'lr'") + EXIT));
    assert!(fails_with(&report, Exception, "KeyError"), "{:#?}", report.findings);
}

#[test]
fn output_that_was_buffered_until_the_death_is_no_new_run() {
    let report = analyze_log(&(steps(1..=5) + &timeout(0) + EXIT + &steps(6..=9)));
    assert_eq!(report.job.attempts, 1);
    assert_ne!(report.verdict, Verdict::Healthy);
}

#[test]
fn a_banner_that_the_launcher_flushes_as_it_dies_is_no_new_run() {
    let banner = "Setting OMP_NUM_THREADS environment variable for each process to be 1 in default\n";
    let launcher =
        crash("subprocess.CalledProcessError: Command '['python', 'fit.py']' returned non-zero exit status 1.");
    let death = crash(OOM) + &launcher + banner + "Killing subprocess 71\nKilling subprocess 72\n";
    assert!(fails_with(&analyze_log(&death), GpuOom, "CUDA out of memory"));
    let relaunched = analyze_log(&(death + &steps(1..=3)));
    assert_eq!((relaunched.job.attempts, relaunched.verdict), (2, Verdict::Healthy));
}

#[test]
fn options_that_the_shell_runs_after_the_work_do_not_fail_the_job() {
    let missing = |name: &str| format!("go.sh: line 7: {name}: command not found\n");
    let ending =
        |first: &str| analyze_log(&(steps(95..=100) + "Training finished\n" + &missing(first) + &missing("--tiles")));
    let report = ending("--seed");
    assert!(has_finished(&report) && cites(&report, "--seed"), "{}", report.headline);
    assert_eq!(ending("torchrun").verdict, Verdict::Failed);
}

#[test]
fn a_helper_command_may_fail_while_the_script_goes_on() {
    let helpers = [
        "go.sh: line 4: module: command not found\n".to_owned(),
        "mkdir: cannot create directory 'out': File exists\n".to_owned(),
        crash("ModuleNotFoundError: No module named 'gpustat'"),
        EXIT.to_owned(),
    ];
    let went_on = |end: &str| helpers.clone().map(|helper| (helper + &steps(1..=9) + end, ()));
    assert_each(went_on("Training finished\n"), |report, ()| has_finished(report));
    assert_each(went_on(&crash(OOM)), |report, ()| fails_with(report, GpuOom, "CUDA out of memory"));
}

#[test]
fn a_command_that_misses_the_output_of_a_failed_one_is_a_symptom() {
    let next =
        crash("FileNotFoundError: [Errno 2] No such file or directory: 'out/last.pt'").replace("fit.py", "score.py");
    let launch = "The following values were not passed to `accelerate launch` and had defaults used instead:\n";
    let report = analyze_log(&[launch, &steps(1..=5), &crash(OOM), EXIT, launch, &next, EXIT].concat());
    let roles: Vec<_> = report.findings.iter().map(|finding| (finding.role, finding.category)).collect();
    assert_eq!(roles, [(Role::Cause, GpuOom), (Role::Symptom, Storage)]);
}

#[test]
fn noise_after_the_work_does_not_fail_the_job() {
    let noise = [
        "2031-01-01 00:17:00,000 ERROR the metrics socket is already closed\n".to_owned(),
        "Exception ignored in: <function Pool.__del__ at 0x7f00aa>\nTraceback (most recent call last):\n  \
         File \"/proj/pool.py\", line 5, in __del__\n    self.close()\nOSError: handle is closed\n"
            .to_owned(),
        lost_peer(),
    ];
    let rows = noise.map(|noise| (steps(95..=100) + "Training finished\n" + &noise, ()));
    assert_each(rows, |report, ()| has_finished(report));
}

#[test]
fn a_death_after_the_work_is_a_failure_of_a_job_whose_work_is_done() {
    let report = analyze_log(&(steps(95..=100) + "Training finished\n" + &crash("KeyError: 'best'") + EXIT));
    assert!(report.verdict == Verdict::Failed && cites(&report, "KeyError"), "{:#?}", report.findings);
    assert!(report.job.finished);
}

/// What a program prints first, in this second after midnight.
fn opening(second: u32) -> String {
    let lines = ["reading the settings", "building the mesh", "placing the tiles", "warming the cache"];
    lines.map(|line| format!("2031-01-01 00:00:{second:02},000 INFO {line}\n")).concat()
}

#[test]
fn a_relaunch_seconds_later_is_a_new_run() {
    let usage = "fit.py: error: unrecognized arguments: --tiles\n".to_owned();
    let rows = [crash("KeyError: 'lr'"), usage].map(|end| (opening(1) + &end + &opening(30), ()));
    assert_each(rows, |report, ()| (report.verdict, report.job.attempts) == (Verdict::Healthy, 2));
}

#[test]
fn work_that_is_no_step_shows_a_new_run_too() {
    let opening = "reading the settings\nbuilding the mesh\nplacing the tiles\nwarming the cache\n";
    let work: String = (1..=150).map(|sweep| format!("sweep {sweep} residual = 0.{}\n", 900 - sweep)).collect();
    let report = analyze_log(&[opening, &crash("KeyError: 'lr'"), opening, &work].concat());
    assert_eq!((report.verdict, report.job.attempts), (Verdict::Healthy, 2));
}

#[test]
fn a_launcher_that_trips_after_the_collapse_is_no_new_cause() {
    let launch = "The following values were not passed to `accelerate launch` and had defaults used instead:\n";
    let agent = "Traceback (most recent call last):\n  File \"/env/bin/torchrun\", line 8, in <module>\n    main()\n  \
                 File \"/env/site-packages/torch/distributed/launcher/api.py\", line 240, in launch_agent\n    go()\n\
                 KeyError: 3\n";
    let report = analyze_log(&[launch, &steps(1..=5), &crash(OOM), EXIT, launch, agent, EXIT].concat());
    assert!(fails_with(&report, GpuOom, "CUDA out of memory"), "{:#?}", report.findings);
}

#[test]
fn an_edit_to_the_code_or_the_command_line_shows_a_new_run() {
    let edited = crash("KeyError: 'lr'") + &crash("TypeError: no tiles").replace("go(batch)", "run(batch)");
    let rejected = "fit.py: error: argument --tiles: invalid choice\nfit.py: error: argument --rate: no value\n";
    let same = crash("KeyError: 'lr'") + &crash("TypeError: no tiles");
    let rows = [(edited, ("TypeError", 2)), (rejected.to_owned(), ("--rate", 2)), (same, ("KeyError", 1))];
    assert_each(rows, |report, (words, attempts)| cites(report, words) && report.job.attempts == attempts);
}

#[test]
fn a_helpers_bare_error_does_not_explain_a_time_limit() {
    let log = "ShellSetupError: run `tiler init` first\n\
               slurmstepd: error: *** JOB 7 ON box1 CANCELLED AT 2031-01-01T05:00:00 DUE TO TIME LIMIT ***\n";
    assert!(fails_with(&analyze_log(log), firstfault::Category::Scheduler, "TIME LIMIT"));
}
