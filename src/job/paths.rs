//! What a file's path suggests about whose it is. Content outranks all of it.

use crate::file_names::{as_rank, last_number, leading_digits};
use crate::read::{Content, FileReading};

#[derive(Debug, Default, PartialEq)]
pub struct PathHints<'r> {
    /// The same for files that hold one writer's output, such as `job.out` and `job.err`, and for all the
    /// files in one launcher's log folder.
    pub site: &'r str,
    /// From `rank_3.log` or `rank.3/stdout`.
    pub rank: Option<u32>,
    /// From torchrun's `attempt_0/3/`.
    pub attempt: Option<u32>,
    pub local_rank: Option<u32>,
    /// The last number in `site` and the text around it, as in per-task files. It may be anything.
    pub numbered: Option<(u32, (&'r str, &'r str))>,
}

impl<'r> PathHints<'r> {
    pub fn of(file: &'r FileReading) -> Self {
        let mut hints = Self::of_name(&file.name);
        if !matches!(file.content, Content::Log(_)) && file.owner.rank.is_none() && file.owner.host.is_none() {
            // Dumps are named by a prefix and the rank.
            let ending = hints.numbered.filter(|(_, (before, after))| after.is_empty() && !names_node(before));
            hints.rank = hints.rank.or(ending.map(|(number, _)| number));
        }
        hints
    }

    fn of_name(name: &'r str) -> Self {
        if let Some((site, rest)) = name.rsplit_once("attempt_")
            && let [attempt, local_rank, _] = rest.split('/').collect::<Vec<_>>()[..]
            && let (Ok(attempt), Some(local_rank)) = (attempt.parse(), as_rank(local_rank))
        {
            return Self { site, attempt: Some(attempt), local_rank: Some(local_rank), ..Self::default() };
        }
        let site = without_stream_name(name);
        Self { site, rank: named_rank(site), numbered: last_number(site), ..Self::default() }
    }
}

/// The words of a path that could be a host's name, longest first.
pub fn host_words(name: &str) -> impl Iterator<Item = &str> {
    const MAX_DASHES: usize = 8;
    name.rsplit(['/', '.', '_']).flat_map(|word| {
        let dashes = || word.match_indices('-').map(|(at, _)| at).take(MAX_DASHES);
        let starts = std::iter::once(0).chain(dashes().map(|at| at + 1));
        starts.flat_map(move |start| {
            let mut ends: Vec<usize> = dashes().filter(|&end| end > start).chain([word.len()]).collect();
            ends.reverse();
            ends.into_iter().map(move |end| &word[start..end])
        })
    })
}

/// A word of the path that is a host's name by its looks alone, such as `node07`.
pub fn evident_host(name: &str) -> Option<&str> {
    name.rsplit(['/', '.', '_', '-']).find(|word| {
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        // `node0` and `gpu3` are more often an index than a name.
        ["node", "host", "gpu", "nid", "dgx", "cn", "compute"].contains(&stem) && word.len() - stem.len() >= 2
    })
}

pub fn names_node(before_number: &str) -> bool {
    let stem = before_number.trim_end_matches(['_', '-', '.']);
    ["node", "host", "node_rank", "noderank", "pod", "machine"].iter().any(|word| stem.ends_with(word))
}

fn without_stream_name(mut name: &str) -> &str {
    const ENDINGS: [&str; 13] = [
        ".gz", ".zst", ".xz", ".log", ".txt", ".jsonl", ".json", ".pickle", ".pkl", ".out", ".err", "stdout", "stderr",
    ];
    while let Some(stem) = ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)) {
        name = stem.trim_end_matches(['.', '/', '_', '-']);
    }
    name
}

fn named_rank(site: &str) -> Option<u32> {
    let lower = site.to_ascii_lowercase();
    let mut ranks = lower.rmatch_indices("rank").filter_map(|(at, word)| {
        let rank = as_rank(leading_digits(lower[at + word.len()..].trim_start_matches(['_', '-', '.', '='])))?;
        let kind = lower[..at].trim_end_matches(['_', '-']);
        let is_partial = ["local", "node", "tp", "pp", "dp", "mp", "lora"].iter().any(|part| kind.ends_with(part));
        (!is_partial).then_some(rank)
    });
    ranks.next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_global_rank_is_taken_from_a_name() {
        for (name, rank) in [
            ("logs/rank_12.log", Some(12)),
            ("out/1/rank.03/stderr", Some(3)),
            ("Rank7.jsonl.gz", Some(7)),
            ("node_rank_1.log", None),
            ("local_rank0.txt", None),
            ("slurm-77.out", None),
        ] {
            assert_eq!(PathHints::of_name(name).rank, rank, "{name}");
        }
    }

    #[test]
    fn a_torchrun_folder_gives_the_attempt_and_the_local_rank() {
        let hints = PathHints::of_name("a/none_x/attempt_2/5/stderr.log");
        assert_eq!(
            hints,
            PathHints { site: "a/none_x/", attempt: Some(2), local_rank: Some(5), ..PathHints::default() }
        );
    }

    #[test]
    fn the_two_streams_of_one_writer_share_a_site() {
        assert_eq!(PathHints::of_name("job-4.out").site, PathHints::of_name("job-4.err.gz").site);
        assert!(host_words("x/dmesg-ip-10-0-0-1.txt").any(|word| word == "ip-10-0-0-1"));
    }
}
