//! Tells the job ids of a new cluster, which have up to three digits, from the numbers of tasks, nodes and shards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use memchr::memmem::find;
use regex::bytes::Regex;

use super::entry::{self, AT_ONCE, Entry, Family, PEEKS, TOGETHER};
use super::name::{self, Number};

/// A short number is an id only in the shapes that show it to be one.
#[derive(Default)]
pub struct Ids<'a> {
    pub shapes: BTreeSet<String>,
    /// Those of the shapes that are the jobs' own logs, and so say which jobs there are.
    pub batch_logs: BTreeMap<String, Family<'a>>,
    pub doubtful: Vec<Family<'a>>,
}

/// What the lines in some files say of the numbers in their names.
#[derive(Clone, Copy, PartialEq)]
enum Numbered {
    Jobs,
    SomethingElse,
    Unknown,
}

impl<'a> Ids<'a> {
    /// `long` holds the other numbers, of which `ids` are jobs. `known` is an id from elsewhere.
    pub fn among(
        entries: &'a [Entry<'a>],
        long: &BTreeMap<String, Family<'a>>,
        ids: &BTreeSet<&str>,
        known: Option<&str>,
    ) -> Self {
        /// Beside a job with an id this high, a short number counts something else.
        const FAR_ON: u64 = 2000;
        let mut found = Self::default();
        if ids.iter().any(|id| id.parse().is_ok_and(|id: u64| id >= FAR_ON)) {
            return found;
        }
        let with_long_id = || long.values().flatten().filter(|(number, _)| ids.contains(number.digits));
        let judged =
            Vec::from_iter(families(entries).into_iter().map(|(shape, family)| (numbered(&family), shape, family)));
        let mut proven =
            judged.iter().filter(|(numbered, ..)| *numbered == Numbered::Jobs).flat_map(|(.., family)| family);
        let is_known = |(number, _): &(Number, &Entry)| Some(number.digits) == known;
        let has_log = with_long_id().any(is_known) || proven.any(is_known);
        let mut others = Vec::new();
        for (numbered, shape, family) in judged {
            let is_sought = |(number, entry): &(Number, &Entry)| {
                Some(number.digits) == known && number.stands_alone() && name::is_output(entry.name)
            };
            match numbered {
                Numbered::SomethingElse => {}
                Numbered::Unknown if has_log || !family.iter().any(is_sought) => others.push((shape, family)),
                _ => drop(found.batch_logs.insert(shape, family)),
            }
        }
        found.shapes.extend(found.batch_logs.keys().cloned());
        let job_ends = last_written(with_long_id().chain(found.batch_logs.values().flatten()));
        for (shape, family) in others {
            if family[0].0.may_be_short_id() && follow_jobs(&family, &job_ends) {
                found.shapes.insert(shape);
            } else if may_be_jobs(&family) {
                found.doubtful.push(family);
            }
        }
        found
    }
}

/// The files with a short number, by their shapes. Tasks are counted from 0 and jobs never, so those shapes are left out.
fn families<'a>(entries: &'a [Entry<'a>]) -> BTreeMap<String, Family<'a>> {
    let (mut families, mut counted) = (BTreeMap::<String, Family<'a>>::new(), BTreeSet::new());
    for entry in entries.iter().filter(|entry| !name::is_own_report(entry.name)) {
        for number in name::numbers(entry.name).filter(|number| number.is_short() && !number.is_certain()).take(4) {
            if number.digits.starts_with('0') {
                counted.insert(number.shape());
            } else {
                families.entry(number.shape()).or_default().push((number, entry));
            }
        }
    }
    families.retain(|shape, _| !counted.contains(shape));
    families
}

fn numbered(family: &Family<'_>) -> Numbered {
    static JOB: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)(?:\*\*\* (?:JOB|STEP) |StepId=|JobId=|SLURM_JOB_ID=)(\d+)").expect("a constant")
    });
    let varies =
        family.iter().any(|(number, _)| (number.digits, number.index) != (family[0].0.digits, family[0].0.index));
    // One file alone is hard to tell from a coincidence, and so is one match in a name that speaks against it.
    let is_likely = family[0].0.may_be_short_id();
    let (mut naming_themselves, mut batch_logs) = (BTreeSet::new(), BTreeSet::new());
    let peeked = family.iter().rev().filter(|(_, entry)| (varies || is_likely) && name::is_output(entry.name));
    for (number, entry) in peeked.take(PEEKS) {
        let text = entry::ends(entry);
        let named: Vec<&[u8]> = JOB.captures_iter(&text).filter_map(|found| Some(found.get(1)?.as_bytes())).collect();
        if named.contains(&number.digits.as_bytes()) {
            naming_themselves.insert(number.digits);
        } else if is_hosts_name(number, &text) || (!named.is_empty() && number.index.is_none()) {
            return Numbered::SomethingElse;
        }
        batch_logs.extend(entry::is_batch_log(&text).then_some((number.digits, number.index)));
    }
    let is_proven =
        naming_themselves.len() > 1 || (is_likely && (!naming_themselves.is_empty() || batch_logs.len() > 1));
    if is_proven { Numbered::Jobs } else { Numbered::Unknown }
}

/// As in `dgx-2.out`, which holds `srun: error: dgx-2: task 1`.
fn is_hosts_name(number: &Number<'_>, text: &[u8]) -> bool {
    let stem = number.before.rsplit(['/', '_', '.']).next().unwrap_or_default();
    let starts = std::iter::once(0).chain(stem.match_indices('-').map(|(at, _)| at + 1));
    let mut names = starts.filter(|&at| at < stem.len()).map(|at| format!("{}{}", &stem[at..], number.digits));
    names.any(|name| {
        [format!("{name}:"), format!(": {name}\n")].iter().any(|words| find(text, words.as_bytes()).is_some())
    })
}

fn last_written<'a: 'b, 'b>(
    files: impl Iterator<Item = &'b (Number<'a>, &'a Entry<'a>)>,
) -> BTreeMap<&'a str, Option<i64>> {
    let mut ends: BTreeMap<&str, Option<i64>> = BTreeMap::new();
    for (number, entry) in files {
        let end = ends.entry(number.digits).or_default();
        *end = entry.modified.max(*end);
    }
    ends
}

/// Whether each file bears the id of a job that is known, and was written by the time that job ended.
fn follow_jobs(family: &Family<'_>, job_ends: &BTreeMap<&str, Option<i64>>) -> bool {
    family.iter().all(|(number, entry)| {
        let is_in_time = |end: &Option<i64>| {
            entry.modified.zip(*end).is_none_or(|(written, end)| written <= end.saturating_add_unsigned(AT_ONCE))
        };
        job_ends.get(number.digits).is_some_and(is_in_time)
    })
}

/// Logs that are named as a scheduler's are, or that mostly ended at times of their own.
fn may_be_jobs(family: &Family<'_>) -> bool {
    let by_number = last_written(family.iter());
    let mut ends: Vec<i64> = by_number.values().flatten().copied().collect();
    ends.sort_unstable();
    let moments = ends.chunk_by(|a, b| b - a <= TOGETHER).count();
    let (number, entry) = family[0];
    let ended_apart = name::is_output(entry.name) && moments > 1 && 2 * moments > ends.len();
    by_number.len() > 1 && (ended_apart || (number.stands_alone() && entry.name.ends_with(".out")))
}
