//! The four endings, and the line that proves each.

use firstfault::{Ending, Verdict};

use super::{after_training, assert_each, has_finished, proof, steps};
use crate::support::{analyze, analyze_log, crash};

#[test]
fn a_log_that_just_stops_is_not_said_to_have_finished() {
    let report = analyze_log(&steps(1..=26));
    assert_eq!((report.verdict, report.job.ending, report.job.finished), (Verdict::Healthy, Ending::Unknown, false));
    assert_eq!(report.headline, "The log stops at step 26 of 100, with no error");
    assert_eq!(report.job.ending_evidence.unwrap().line, Some(26));
}

#[test]
fn the_headline_says_only_what_is_known_of_the_steps() {
    let rows = [
        ("step 7 loss=1.2\nstep 8 loss=1.1\n", "The log stops at step 8, with no error"),
        ("reading the mesh\n", "The log stops, with no error"),
    ];
    assert_each(rows.map(|(log, headline)| (log.to_owned(), headline)), |report, headline| report.headline == headline);
}

#[test]
fn ordinary_ends_prove_that_a_job_finished() {
    let solved = |last: &str| format!("reading the mesh\nsolving for pressure\n{last}\n");
    let rows = [
        (steps(95..=100), "step 100/100"),
        (after_training("Training finished"), "Training finished"),
        (solved("Total wall time: 0:41:07"), "Total wall time"),
        (solved("Done."), "Done."),
        (solved("State: COMPLETED (exit code 0)"), "COMPLETED"),
        (solved("Subject: Job 512: <mesh> in cluster <east> Done"), "Job 512"),
        (solved("    Exit_status = 0"), "Exit_status"),
        (solved("LAUNCH INFO 2031-01-01 00:09:00,000 Pod completed"), "Pod completed"),
        (solved("Job 'raysubmit_Zq81mTx4' succeeded"), "succeeded"),
    ];
    assert_each(rows, |report, words| {
        has_finished(report)
            && proof(report).contains(words)
            && report.headline == "The job finished, and no failure was found"
    });
}

#[test]
fn the_end_of_a_stage_is_not_the_end_of_the_job() {
    let stages = [
        "Loading checkpoint shards: 100%|##########| 4/4 [00:08<00:00,  2.00s/it]\n".to_owned(),
        "Done.\n".to_owned(),
        steps(98..=100) + "Training finished\n",
    ];
    let rows = stages.map(|stage| (stage + &super::steps_on(2, 1..=9), Ending::Unknown));
    assert_each(rows, |report, ending| report.job.ending == ending);
}

#[test]
fn a_death_is_proved_by_the_line_that_reports_it() {
    let rows = [
        (crash("KeyError: 'lr'"), "KeyError"),
        (crash("KeyError: 'lr'") + "srun: error: box1: task 0: Exited with exit code 1", "exit code 1"),
        ("slurmstepd: error: *** JOB 7 ON box1 CANCELLED AT 2031-01-01T05:00:00 ***".to_owned(), "CANCELLED"),
        // A script that exits 0 does not undo the death of its program.
        (crash("KeyError: 'lr'") + "State: COMPLETED (exit code 0)", "KeyError"),
    ];
    assert_each(rows.map(|(ending, words)| (after_training(&ending), words)), |report, words| {
        (report.verdict, report.job.ending) == (Verdict::Failed, Ending::Died) && proof(report).contains(words)
    });
}

#[test]
fn slurms_record_settles_the_ending_of_a_silent_log() {
    let recorded = |state: &str| {
        analyze(&[("slurm-640.out", steps(1..=26)), ("sacct.txt", format!("JobID|State|ExitCode\n640|{state}\n"))])
    };
    for (state, ending) in
        [("RUNNING|0:0", Ending::Running), ("COMPLETED|0:0", Ending::Finished), ("FAILED|1:0", Ending::Died)]
    {
        let report = recorded(state);
        assert_eq!((report.job.ending, report.verdict == Verdict::Healthy), (ending, ending != Ending::Died));
        assert_eq!(report.job.ending_evidence.unwrap().file, "sacct.txt");
    }
    assert_eq!(recorded("RUNNING|0:0").headline, "The job is running at step 26 of 100, and no failure was found");
}

#[test]
fn a_full_bar_of_a_preparation_finishes_nothing() {
    let bar = |label| format!("starting up\n{label}: 100%|##########| 4/4 [00:08<00:00,  2.00s/it]\n");
    let rows = [
        (bar("Loading checkpoint shards"), Ending::Unknown),
        (bar("Capturing CUDA graphs"), Ending::Unknown),
        (bar("Scoring tiles"), Ending::Finished),
    ];
    assert_each(rows, |report, ending| report.job.ending == ending);
}

#[test]
fn an_exit_hook_finishes_neither_a_short_count_nor_an_endless_wait() {
    let hook = "wandb: Find logs at: ./wandb/run-20310101_000000-k3x9/logs\n";
    let waits = "tile server not ready, retrying\n".repeat(40);
    let rows = [(steps(1..=26) + hook, Verdict::Healthy), (waits + hook, Verdict::Inconclusive)];
    assert_each(rows, |report, verdict| (report.verdict, report.job.ending) == (verdict, Ending::Unknown));
}

#[test]
fn closing_words_above_an_error_prove_no_finish() {
    let failed_task = |task: u32| {
        format!(
            "asked question {task}\nfuture: <Task finished name='Task-{task}'>\nTraceback (most recent call last):\n  \
             File \"/proj/ask.py\", line 5, in ask\n    post()\nValueError: no balance\n"
        )
    };
    let report = analyze_log(&(1..40).map(failed_task).collect::<String>());
    assert_ne!(report.job.ending, Ending::Finished, "{}", proof(&report));
}
