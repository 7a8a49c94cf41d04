//! Slurm's file name patterns, such as `logs/%x-%j.out`. What is not known of the job becomes a wildcard.

use std::path::{Path, PathBuf};

use regex::bytes::RegexBuilder;

use super::job::{Array, Job, as_on_disk};

/// What Slurm writes for `%a` outside an array.
const NO_INDEX: &str = "4294967294";

pub struct Pattern {
    /// The folders that hold no wildcard, or the whole path if none does.
    fixed: PathBuf,
    /// A regex for each further part of the path.
    open: Vec<String>,
    /// Whether it cannot match another job's file of a different name.
    pub is_exact: bool,
}

enum Piece {
    Text(String),
    /// A regex.
    Any(String),
}

impl Pattern {
    pub fn new(text: &str, job: &Job) -> Self {
        // The working directory's own name may not be text.
        let inside = text.strip_prefix(&*job.work_dir.to_string_lossy()).and_then(|rest| rest.strip_prefix('/'));
        let text = inside.filter(|rest| !job.work_dir.as_os_str().is_empty() && !rest.starts_with('/')).unwrap_or(text);
        let mut expansion = Expansion { job, names_job: false, lacks_job: false };
        let pieces = if text.contains('\\') { vec![Piece::Text(text.replace('\\', ""))] } else { expansion.of(text) };
        let known = pieces.iter().map_while(|piece| match piece {
            Piece::Text(text) => Some(text.as_str()),
            Piece::Any(_) => None,
        });
        let known: Vec<&str> = known.collect();
        let (start, rest) = (known.concat(), &pieces[known.len()..]);
        if rest.is_empty() {
            return Self { fixed: as_on_disk(&job.work_dir.join(start)), open: Vec::new(), is_exact: true };
        }
        let (folder, begun) = start.split_at(start.rfind('/').map_or(0, |slash| slash + 1));
        let mut open = regex::escape(begun);
        for piece in rest {
            match piece {
                Piece::Text(text) => open.push_str(&regex::escape(text)),
                Piece::Any(regex) => open.push_str(regex),
            }
        }
        let open = open.split('/').filter(|part| !part.is_empty()).map(|part| format!("^{part}$")).collect();
        Self {
            fixed: as_on_disk(&job.work_dir.join(folder)),
            open,
            is_exact: expansion.names_job || !expansion.lacks_job,
        }
    }

    pub fn is_literal(&self) -> bool {
        self.open.is_empty()
    }

    /// The deepest folder that holds every match.
    pub fn folder(&self) -> &Path {
        if self.is_literal() { self.fixed.parent().unwrap_or(&self.fixed) } else { &self.fixed }
    }

    /// The paths that exist, sorted, and whether there were more than `most`.
    pub fn matches(&self, most: usize) -> (Vec<PathBuf>, bool) {
        let mut paths = Vec::from_iter(self.fixed.exists().then(|| self.fixed.clone()));
        let mut are_cut_off = false;
        for part in &self.open {
            let Ok(regex) = RegexBuilder::new(part).unicode(false).build() else { return (Vec::new(), false) };
            let entries = paths.iter().filter_map(|folder| folder.read_dir().ok()).flatten().map_while(Result::ok);
            let mut matching = entries.filter(|entry| regex.is_match(entry.file_name().as_encoded_bytes()));
            let deeper = matching.by_ref().take(most).map(|entry| entry.path()).collect();
            are_cut_off |= matching.next().is_some();
            paths = deeper;
        }
        paths.sort();
        (paths, are_cut_off)
    }
}

struct Expansion<'a> {
    job: &'a Job,
    /// Whether the job's own number was filled in.
    names_job: bool,
    /// Whether something that tells jobs apart was not.
    lacks_job: bool,
}

impl Expansion<'_> {
    fn of(&mut self, mut text: &str) -> Vec<Piece> {
        const MAX_WIDTH: usize = 10;
        let has_number = ["%j", "%J", "%A"].iter().any(|letter| text.contains(letter));
        let mut pieces = Vec::new();
        while let Some((before, after)) = text.split_once('%') {
            pieces.push(Piece::Text(before.to_owned()));
            let from_letter = after.trim_start_matches(|c: char| c.is_ascii_digit());
            let width = after[..after.len() - from_letter.len()].parse().unwrap_or(0).min(MAX_WIDTH);
            let mut letters = from_letter.chars();
            match letters.next().and_then(|letter| self.fill(letter, width, has_number)) {
                Some(piece) => (text, _) = (letters.as_str(), pieces.push(piece)),
                None => (text, _) = (after, pieces.push(Piece::Text("%".to_owned()))),
            }
        }
        pieces.push(Piece::Text(text.to_owned()));
        pieces
    }

    fn fill(&mut self, letter: char, width: usize, has_number: bool) -> Option<Piece> {
        let job = self.job;
        let padded = |digits: &str| Piece::Text(format!("{digits:0>width$}"));
        let any = |regex: &str| Piece::Any(regex.to_owned());
        self.names_job |= matches!(letter, 'j' | 'J') || (letter == 'S' && job.sluid.is_some());
        let mut unknown = |regex| {
            self.lacks_job = true;
            any(regex)
        };
        Some(match (letter, &job.array) {
            ('%', _) => Piece::Text("%".to_owned()),
            ('j', _) | ('A', Array::No) => padded(&job.number),
            ('J', _) => Piece::Any(format!(r"0*{}(\.(\d+|batch))?", regex::escape(&job.number))),
            ('A', Array::Task { job, .. }) => padded(job),
            ('a', Array::Task { index, .. }) => padded(index),
            ('b', Array::Task { index, .. }) => padded(&index[index.floor_char_boundary(index.len().max(1) - 1)..]),
            ('a', Array::No) => padded(NO_INDEX),
            ('A' | 'a' | 'b', _) => unknown(r"\d+"),
            ('x', _) => job.name.clone().map_or_else(|| unknown(".+"), Piece::Text),
            ('u', _) => job.user.clone().map_or_else(|| any(".+"), Piece::Text),
            ('t' | 'n' | 'r', _) => any(r"\d+"),
            ('s', _) => any(r"(\d+|batch)"),
            ('S', _) => job.sluid.clone().map_or_else(|| unknown(r"\w+"), Piece::Text),
            // A host's name need not be its node's, but without the job's number any name is too wide.
            ('N', _) if has_number => any(".+"),
            ('N', _) => {
                any(&format!("({})", job.nodes.iter().map(|node| regex::escape(node)).collect::<Vec<_>>().join("|")))
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_this_jobs_files_only() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["fit-52.out", "fit-152.out", "a b/52/0007.err", "s_50_3.log", "s_50_4.log", "n1.o", "n2.o", "%j"];
        std::fs::create_dir_all(folder.path().join("a b/52")).unwrap();
        files.iter().for_each(|name| std::fs::write(folder.path().join(name), "").unwrap());
        let mut job =
            Job { number: "52".into(), work_dir: folder.path().into(), nodes: vec!["n2".into()], ..Job::default() };
        let found = |text, job: &Job| {
            let pattern = Pattern::new(text, job);
            let paths = pattern.matches(9).0;
            let names: Vec<_> =
                paths.iter().map(|path| path.strip_prefix(&job.work_dir).unwrap().to_str().unwrap()).collect();
            (names.join(","), pattern.is_exact)
        };
        assert_eq!(found("%x-%j.out", &job), ("fit-52.out".into(), true));
        assert_eq!(found("%x/%J/%4t.err", &job), ("a b/52/0007.err".into(), true));
        assert_eq!(found("%N.o", &job), ("n2.o".into(), true));
        assert_eq!(found("\\%j", &job), ("%j".into(), true));
        assert_eq!(found("%%j", &job), ("%j".into(), true));
        assert_eq!(found("s_%A_%a.log", &job), ("s_50_3.log,s_50_4.log".into(), false));
        job.array = Array::Task { job: "50".into(), index: "4".into() };
        assert_eq!(found("s_%A_%a.log", &job), ("s_50_4.log".into(), true));
    }
}
