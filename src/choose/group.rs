//! Sorts files into jobs. Splitting one job is worse than blending two, so a number in a name counts as a job's id
//! only when something confirms it.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem::find;

use super::entry::{AT_ONCE, Entry, Family, PEEKS, TOGETHER, ends, is_batch_log};
use super::name::{self, Number};
use super::short;

/// The jobs that some files belong to.
pub struct Jobs<'a> {
    entries: &'a [Entry<'a>],
    /// By id.
    jobs: BTreeMap<String, Job>,
    /// Per file.
    owners: Vec<Option<String>>,
    pub unconfirmed: Vec<Unconfirmed>,
}

/// One of several files of one shape, whose numbers may be ids.
#[derive(Debug)]
pub struct Unconfirmed {
    pub file: String,
    pub number: String,
}

#[derive(Default)]
struct Job {
    last_written: Option<i64>,
    /// Indices of its files.
    files: Vec<usize>,
}

impl<'a> Jobs<'a> {
    /// `known` is a job id from elsewhere.
    pub fn of(entries: &'a [Entry<'a>], known: Option<&'a str>) -> Self {
        Self::new(entries, known, false)
    }

    /// For files that the user says are from many jobs, which confirms what looks like an id.
    pub fn of_many(entries: &'a [Entry<'a>]) -> Self {
        Self::new(entries, None, true)
    }

    fn new(entries: &'a [Entry<'a>], known: Option<&'a str>, are_many: bool) -> Self {
        let mut families: BTreeMap<String, Family<'a>> = BTreeMap::new();
        let known_number = known.and_then(|job| job.split('_').next());
        let mut ids: BTreeSet<&str> = known_number.into_iter().collect();
        for entry in entries.iter().filter(|entry| !name::is_own_report(entry.name)) {
            for number in name::numbers(entry.name).filter(Number::is_plausible).take(4) {
                if number.is_certain() || name::is_output(entry.name) {
                    families.entry(number.shape()).or_default().push((number, entry));
                }
            }
        }
        // Tasks are counted from 0, and jobs never.
        families.retain(|_, family| !family.iter().any(|(number, _)| number.digits.starts_with('0')));
        ids.extend(
            families.values().flatten().filter(|(number, _)| number.is_certain()).map(|(number, _)| number.digits),
        );
        let mut unconfirmed = Vec::new();
        for family in families.values() {
            let numbers: BTreeSet<&str> = family.iter().map(|(number, _)| number.digits).collect();
            let looks_like_jobs = family[0].0.after.ends_with(".out");
            if (are_many && looks_like_jobs)
                || numbers.iter().any(|number| ids.contains(number))
                || holds_jobs(family, numbers.len())
            {
                ids.extend(numbers);
            } else if numbers.len() > 1 && looks_like_jobs {
                unconfirmed.extend(as_unconfirmed(family));
            }
        }
        let short = short::Ids::among(entries, &families, &ids, known_number);
        unconfirmed.extend(short.doubtful.iter().flat_map(as_unconfirmed));
        for (shape, family) in short.batch_logs {
            ids.extend(family.iter().map(|(number, _)| number.digits));
            families.entry(shape).or_default().extend(family);
        }
        // One job's files may bear its number or its SLUID, and nothing here relates the two.
        let goes_by_sluid = known.is_some_and(name::is_sluid) || ids.is_empty();
        let mut arrays = arrays(&families, &ids);
        arrays.extend(known_number.filter(|&number| Some(number) != known));

        let mut jobs: BTreeMap<String, Job> = BTreeMap::new();
        let mut owners = Vec::new();
        for (file, entry) in entries.iter().enumerate() {
            let is_id = |number: &Number| {
                let is_short_id = || number.is_short() && short.shapes.contains(&number.shape());
                ids.contains(number.digits) && (number.names(number.digits) || is_short_id())
            };
            let by_number = name::numbers(entry.name).filter(is_id).last().and_then(|number| {
                if !arrays.contains(number.digits) {
                    return Some(number.digits.to_owned());
                }
                Some(format!("{}_{}", number.digits, number.index?.parse::<u64>().ok()?))
            });
            let owner = name::sluid_in(entry.name).filter(|_| goes_by_sluid).map(str::to_owned).or(by_number);
            if let Some(id) = owner.as_ref().filter(|_| !name::is_own_report(entry.name)) {
                let job = jobs.entry(id.clone()).or_default();
                job.last_written = job.last_written.max(entry.modified);
                job.files.push(file);
            }
            owners.push(owner);
        }
        Self { entries, jobs, owners, unconfirmed }
    }

    /// Per file, the job whose id it bears.
    pub fn owners(&self) -> impl Iterator<Item = Option<&str>> {
        self.owners.iter().map(Option::as_deref)
    }

    /// Their ids, the newest first. Where copying has levelled the times, the higher id is the newer.
    pub fn newest_first(&self) -> Vec<&str> {
        let newest = self.jobs.values().filter_map(|job| job.last_written).max().unwrap_or(0);
        let mut ids: Vec<&str> = self.jobs.keys().map(String::as_str).collect();
        ids.sort_by_cached_key(|&id| {
            let written = self.jobs[id].last_written.unwrap_or(newest).min(newest.saturating_sub(TOGETHER));
            let numbers: Vec<u64> = id.split('_').filter_map(|number| number.parse().ok()).collect();
            std::cmp::Reverse((written, numbers, id))
        });
        ids
    }

    /// Per file, whether it is this job's. One that bears no id is, unless its time shows it to be another job's.
    pub fn members(&self, id: &str) -> Vec<bool> {
        let job = &self.jobs[id];
        let born = self.start_of(job);
        let others = self.jobs.iter().filter(|(other, _)| *other != id);
        let other_ends: BTreeSet<i64> = others.filter_map(|(_, other)| other.last_written).collect();
        let is_foreign = |written: i64| {
            let from_own_end = job.last_written.map_or(0, |end| end.abs_diff(written));
            let mut near = other_ends.range(written.saturating_sub(TOGETHER)..=written.saturating_add(TOGETHER));
            let ended_with_another = near.any(|end| end.abs_diff(written) + AT_ONCE < from_own_end);
            let is_older = born.is_some_and(|born| written.saturating_add_unsigned(AT_ONCE) < born);
            ended_with_another || (is_older && !other_ends.is_empty())
        };
        let member = |(entry, owner): (&Entry, &Option<String>)| match owner {
            Some(owner) => owner == id,
            None => !entry.modified.is_some_and(is_foreign),
        };
        self.entries.iter().zip(&self.owners).map(member).collect()
    }

    /// When its first file was made, unless a copy kept an older time of writing.
    fn start_of(&self, job: &Job) -> Option<i64> {
        let born = |&file: &usize| {
            let made = self.entries[file].path?.metadata().ok()?.created().ok()?;
            i64::try_from(made.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs()).ok()
        };
        let first = job.files.iter().take(PEEKS).filter_map(born).min()?;
        (first <= job.last_written?).then_some(first)
    }
}

fn as_unconfirmed(family: &Family<'_>) -> Vec<Unconfirmed> {
    let of = |(number, entry): &(Number, &Entry)| Unconfirmed { file: entry.name.into(), number: number.digits.into() };
    family.iter().map(of).collect()
}

/// Whether the numbers in these files of one shape are job ids rather than, say, process ids.
fn holds_jobs(family: &Family<'_>, distinct: usize) -> bool {
    let mut batch_logs = BTreeSet::new();
    for (number, entry) in family.iter().rev().take(PEEKS) {
        let text = ends(entry);
        let mut mentions = ["JOB ", "STEP ", "StepId=", "JobId=", "JOB_ID=", "JOBID=", "Job ID: ", "job "].iter();
        if mentions.any(|words| find(&text, format!("{words}{}", number.digits).as_bytes()).is_some()) {
            return true;
        }
        if is_batch_log(&text) {
            batch_logs.insert(number.digits);
        }
    }
    batch_logs.len() >= distinct.min(2) || ended_apart(family)
}

/// Whether files that are named as a scheduler's were finished at times of their own, far apart.
/// Most ranks of one job fall silent together, though that may be days before the others.
fn ended_apart(family: &Family<'_>) -> bool {
    const APART: u64 = 12 * 3600;
    let is_named_so = |(number, _): &(Number, _)| {
        number.digits.len() > 4 && [".out", ".err"].iter().any(|end| number.after.ends_with(end))
    };
    let mut last_written: BTreeMap<&str, Option<i64>> = BTreeMap::new();
    for (number, entry) in family {
        let last = last_written.entry(number.digits).or_default();
        *last = entry.modified.max(*last);
    }
    let mut ends: Vec<i64> = last_written.into_values().flatten().collect();
    ends.sort_unstable();
    let moments = ends.chunk_by(|a, b| a.abs_diff(*b) <= AT_ONCE).count();
    family.iter().all(is_named_so) && 2 * moments > ends.len() && ends[0].abs_diff(ends[ends.len() - 1]) > APART
}

/// The ids after which `_3` is the index in an array, and not the number of a task.
fn arrays<'a>(families: &BTreeMap<String, Family<'a>>, ids: &BTreeSet<&str>) -> BTreeSet<&'a str> {
    let mut by_id: BTreeMap<&str, Family<'a>> = BTreeMap::new();
    for &(number, entry) in families.values().flatten().filter(|(number, _)| ids.contains(number.digits)) {
        by_id.entry(number.digits).or_default().push((number, entry));
    }
    by_id.retain(|_, files| {
        let has_plain_log = files.iter().any(|(number, _)| number.index.is_none() && number.is_certain());
        let indexed = || files.iter().filter(|(number, _)| number.index.is_some());
        let by_default_name = |(number, _): &(Number, _)| number.before.ends_with("slurm-") && number.is_certain();
        let batch_logs = indexed().take(PEEKS).filter(|(_, entry)| is_batch_log(&ends(entry)));
        !has_plain_log
            && (indexed().any(by_default_name)
                || batch_logs.map(|(number, _)| number.index).collect::<BTreeSet<_>>().len() > 1)
    });
    by_id.into_keys().collect()
}
