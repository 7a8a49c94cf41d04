//! What a file's path says about the job that wrote it.

use compact_str::CompactString;

use crate::file_names::{Digits, digit_runs, leading_digits};

/// Words before a number that show it to count something other than jobs.
const COUNTED: [&str; 28] = [
    "dgx",
    "compute",
    "attempt",
    "workerlog",
    "rank",
    "r",
    "pid",
    "p",
    "proc",
    "process",
    "worker",
    "task",
    "node",
    "nid",
    "host",
    "gpu",
    "cn",
    "nccl",
    "core",
    "step",
    "steps",
    "iter",
    "epoch",
    "checkpoint",
    "ckpt",
    "seed",
    "shard",
    "port",
];

/// The same for a short number only: `run-4711` is a job, and `run-2` a second try.
const COUNTED_IF_SHORT: &str =
    "run exp try trial fold split part stage layer version v bs batch lr tp pp dp n gpus nodes";

const SEPARATORS: [char; 4] = ['-', '_', '.', '='];

/// A number in a path that may be a job's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number<'a> {
    pub digits: &'a str,
    /// The number after an underscore: the index in an array, or a task's.
    pub index: Option<&'a str>,
    /// The path up to it.
    pub before: &'a str,
    /// The path after it and its index.
    pub after: &'a str,
}

impl Number<'_> {
    /// Whether a scheduler gave the file this name: `slurm-7.out`, `train.o4711`, `lsf.4711.err`.
    pub fn is_certain(&self) -> bool {
        let stem = self.before.rsplit('/').next().unwrap_or_default();
        let after = without_compression(self.after);
        // A checkpoint may end in its epoch, as `.e120`.
        let least_digits = [(".o", 3), (".e", 5)].into_iter().find(|(end, _)| stem.ends_with(end));
        let by_pbs = after.is_empty() && least_digits.is_some_and(|(_, least)| self.digits.len() >= least);
        by_pbs || (["slurm-", "slurm_", "slurm.", "lsf."].contains(&stem) && [".out", ".err", ".log"].contains(&after))
    }

    /// Whether nothing speaks against its being a job's id.
    pub fn is_plausible(&self) -> bool {
        self.is_certain() || (self.digits.len() >= 4 && self.stands_alone() && !is_date(self.digits))
    }

    pub fn is_short(&self) -> bool {
        self.digits.len() < 4
    }

    /// The same for a short one. A number before it would be the job's, or the attempt's.
    pub fn may_be_short_id(&self) -> bool {
        let follows_number =
            self.before.strip_suffix(['-', '_', '.', '/']).and_then(|stem| numbers(stem).last()).is_some_and(
                |earlier| {
                    earlier.after.is_empty()
                        && (earlier.stands_alone() || earlier.before.ends_with("attempt_") || earlier.digits == "0")
                },
            );
        let word = self.word();
        self.is_short() && self.stands_alone() && !follows_number && !COUNTED_IF_SHORT.split(' ').any(|own| own == word)
    }

    /// Whether it starts a name or follows a word for a job, as in `9/`, `9-3.out` and `job_9`.
    pub fn leads(&self) -> bool {
        self.before.is_empty() || self.before.ends_with('/') || ["job", "jobid", "id", "slurm"].contains(&&*self.word())
    }

    /// Whether it is not padded, nor part of a word, a time or a counter.
    pub fn stands_alone(&self) -> bool {
        let stem = self.before.strip_suffix(SEPARATORS);
        let in_word = (stem.is_none() && !["", "job", "j", "id", "jobid", "o", "e"].contains(&&*self.word()))
            || (self.index.is_none() && self.after.starts_with(|c: char| c.is_ascii_alphabetic()));
        let earlier = stem.and_then(|stem| stem.rsplit(|c: char| !c.is_ascii_digit()).next());
        let is_time_of_day = self.digits.len() <= 6 && earlier.is_some_and(is_date);
        !(self.digits.starts_with('0') || in_word || is_time_of_day || self.counts_something())
    }

    /// Whether it follows a word such as `rank`.
    pub fn counts_something(&self) -> bool {
        COUNTED.contains(&&*self.word())
    }

    fn word(&self) -> CompactString {
        let stem = self.before.strip_suffix(SEPARATORS).unwrap_or(self.before);
        CompactString::from_str_to_lowercase(stem.rsplit(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default())
    }

    /// Whether it is this job, written as `4711` or `4711_3`.
    pub fn names(&self, job: &str) -> bool {
        let (digits, index) = job.split_once('_').map_or((job, None), |(digits, index)| (digits, Some(index)));
        let unpadded = |digits: &str| digits.parse::<u64>().ok();
        // A short id is also some rank's, shard's or day's number.
        let is_id = self.is_certain() || (self.digits.len() >= 3 && self.stands_alone());
        self.digits == digits && is_id && index.is_none_or(|index| self.index.and_then(unpadded) == unpadded(index))
    }

    /// The path without the numbers from here on, which the files of sibling jobs share.
    pub fn shape(&self) -> String {
        self.before.chars().chain(['#']).chain(self.after.chars().filter(|c| !c.is_ascii_digit())).collect()
    }
}

/// Every run of digits in a path.
pub fn numbers(path: &str) -> impl Iterator<Item = Number<'_>> {
    digit_runs(path).map(|Digits { before, digits, after }| {
        let index = after.strip_prefix('_').map(leading_digits).filter(|index| !index.is_empty());
        Number { digits, index, before, after: &after[index.map_or(0, |index| 1 + index.len())..] }
    })
}

/// Slurm's unique id for a job, from 25.11: `s` and 13 capitals or digits.
pub fn is_sluid(word: &str) -> bool {
    let is_of_sluid = |byte: u8| byte.is_ascii_digit() || (byte.is_ascii_uppercase() && !b"ILOU".contains(&byte));
    word.strip_prefix('s').is_some_and(|rest| rest.len() == 13 && rest.bytes().all(is_of_sluid))
}

pub fn sluid_in(path: &str) -> Option<&str> {
    path.split(|c: char| !c.is_ascii_alphanumeric()).find(|word| is_sluid(word))
}

/// Whether it ends as the files that schedulers write do.
pub fn is_output(path: &str) -> bool {
    [".out", ".err", ".log", ".txt", "stdout", "stderr"].iter().any(|end| without_compression(path).ends_with(end))
}

/// Whether the epilog wrote it.
pub fn is_own_report(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(stem, _)| stem.ends_with(".firstfault"))
}

fn without_compression(path: &str) -> &str {
    [".gz", ".zst", ".xz"].iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path)
}

/// A year, a day such as 20260314, or longer than any job id, as times are.
fn is_date(digits: &str) -> bool {
    let part = |range: std::ops::Range<usize>| digits[range].parse::<u32>().unwrap_or(0);
    match digits.len() {
        4 => (2015..2045).contains(&part(0..4)),
        8 => is_date(&digits[..4]) && (1..=12).contains(&part(4..6)) && (1..=31).contains(&part(6..8)),
        length => length > 8,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plausible(path: &str) -> Vec<&str> {
        numbers(path).filter(Number::is_plausible).map(|number| number.digits).collect()
    }

    #[test]
    fn job_ids_are_told_from_other_numbers() {
        assert_eq!(plausible("slurm-7.out"), ["7"]);
        assert_eq!(plausible("logs/llama7b-88123_4.err.gz"), ["88123"]);
        assert_eq!(plausible("job88123/rank_1234.log"), ["88123"]);
        assert_eq!(plausible("fit.o512"), ["512"]);
        for path in ["node1204.out", "run-20260314-101500.log", "2026-03-14.log", "a_0012.out", "7f3a-4675e.log"] {
            assert_eq!(plausible(path), [""; 0], "{path}");
        }
    }

    #[test]
    fn a_task_of_an_array_is_named_with_its_index() {
        let names = |path, job| numbers(path).any(|number| number.names(job));
        assert!(names("a-8812_03.out", "8812_3") && names("8812_3_log.out", "8812"));
        assert!(!names("a-8812_13.out", "8812_3") && !names("rank_8812.log", "8812") && !names("a-88120.out", "8812"));
    }
}
