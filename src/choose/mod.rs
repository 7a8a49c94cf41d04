//! Picks one job's files out of many jobs', so that a report never blends them.

mod blend;
mod entry;
mod group;
mod name;
mod short;
mod split;

use std::collections::BTreeSet;

use entry::Entry;
use group::{Jobs, Unconfirmed};
pub use name::{Number, is_output, is_own_report, is_sluid, numbers, sluid_in};
pub use split::{Part, split};

use crate::input::{Gathered, Origin, Source};
use crate::read::{Content, Reading};
use crate::{Error, Notice};

/// What the files' names say of their job.
#[derive(Debug)]
pub struct Chosen {
    pub job: Option<String>,
    pub unconfirmed: Vec<Unconfirmed>,
}

/// Keeps the files of the wanted job, or else of the newest. Done before reading, this is cheap.
pub fn among_sources(found: &mut Gathered<Source>, wanted: Option<&str>) -> Result<Chosen, Error> {
    let (choice, unconfirmed) = choose(&entries(&found.items), wanted, &mut found.notices, &mut found.skipped)?;
    Ok(Chosen { job: choice.map(|choice| choice.apply(&mut found.items)), unconfirmed })
}

/// The same for what archives and digests turned out to hold, and for the rows of `sacct`.
pub fn among_readings(
    reading: &mut Reading,
    wanted: Option<&str>,
    mut unconfirmed: Vec<Unconfirmed>,
) -> Result<(), Error> {
    if reading.files.iter().any(|file| file.path.is_none()) {
        let files = reading.files.iter();
        let entries: Vec<_> =
            files.map(|file| Entry { name: &file.name, path: None, modified: file.modified }).collect();
        let (choice, inner) = choose(&entries, wanted, &mut reading.notices, &mut reading.skipped)?;
        unconfirmed.extend(inner);
        if let Some(choice) = choice {
            reading.job = Some(choice.apply(&mut reading.files));
        }
    }
    if reading.job.is_none() && wanted.is_none() {
        blend::note(reading, &unconfirmed);
    }
    let logged = blend::logged(reading, "job");
    let mut ids = logged.iter().flatten().collect::<BTreeSet<_>>().into_iter();
    let sole_id = ids.next().filter(|_| ids.next().is_none()).cloned();
    let job = reading.job.take().or(wanted.map(str::to_owned)).or(sole_id);
    reading.job = keep_own_records(reading, job);
    Ok(())
}

/// A notebook that only lies beside a job's logs holds the output of other runs.
pub fn leave_out_notebooks(reading: &mut Reading, sources: &[Source]) {
    let is_named = |name: &str| sources.iter().any(|source| source.name == name && source.origin != Origin::Found);
    let is_stray = |name: &str| name.ends_with(".ipynb") && !is_named(name);
    if reading.files.iter().any(|file| !is_stray(&file.name) && matches!(file.content, Content::Log(_))) {
        let strays = reading.files.extract_if(.., |file| is_stray(&file.name));
        reading.skipped.extend(strays.map(|file| Notice::about(&file.name, "a notebook; name it to have it read")));
        for notices in [&mut reading.notices, &mut reading.unread] {
            notices.retain(|notice| !notice.file.as_deref().is_some_and(is_stray));
        }
    }
}

struct Choice {
    id: String,
    members: Vec<bool>,
}

impl Choice {
    fn apply<T>(self, files: &mut Vec<T>) -> String {
        let mut members = self.members.into_iter();
        files.retain(|_| members.next().unwrap_or(true));
        self.id
    }
}

fn entries(sources: &[Source]) -> Vec<Entry<'_>> {
    let sources = sources.iter();
    sources
        .map(|source| Entry { name: &source.name, path: source.path.as_deref(), modified: source.modified })
        .collect()
}

/// There is no choice if no name shows a job's id.
fn choose(
    entries: &[Entry<'_>],
    wanted: Option<&str>,
    notices: &mut Vec<Notice>,
    skipped: &mut Vec<Notice>,
) -> Result<(Option<Choice>, Vec<Unconfirmed>), Error> {
    let jobs = Jobs::of(entries, wanted);
    let ids = jobs.newest_first();
    let is_wanted = |id: &&str| wanted.is_none_or(|wanted| *id == wanted || id.split('_').next() == Some(wanted));
    let (matching, others): (Vec<&str>, Vec<&str>) = ids.into_iter().partition(is_wanted);
    let mut remark = |text| {
        let notice = Notice { file: None, text };
        if !notices.contains(&notice) {
            // A short report shows only the first notices.
            notices.insert(0, notice);
        }
    };
    match (&matching[..], wanted) {
        ([], Some(wanted)) if !others.is_empty() => {
            let help = format!("the jobs there are {}", list(&others));
            return Err(Error::with_help(format!("found no file of job {wanted}"), help));
        }
        ([newest, older @ ..], _) if !older.is_empty() => remark(format!(
            "These files are from {} jobs; this is the newest, {newest}. For another, add --job ID: {}.",
            matching.len(),
            list(older)
        )),
        _ => {}
    }
    let Some(&id) = matching.first() else { return Ok((None, jobs.unconfirmed)) };
    let members = jobs.members(id);
    let files = entries.iter().zip(jobs.owners()).zip(&members);
    let left_out = files.filter(|&((_, owner), &is_member)| owner.is_none() && !is_member);
    let why = "bears no job's id, and was written in another job's time; name it with this job's files to have it read";
    skipped.extend(left_out.map(|((entry, _), _)| Notice::about(entry.name, why)));
    Ok((Some(Choice { id: id.to_owned(), members }), Vec::new()))
}

/// Drops Slurm's records of other jobs, and gives the job's id, which they may be the first to tell.
fn keep_own_records(reading: &mut Reading, mut job: Option<String>) -> Option<String> {
    let stands_alone = reading.files.iter().all(|file| matches!(file.content, Content::Accounting(_)));
    for file in &mut reading.files {
        let Content::Accounting(records) = &mut file.content else { continue };
        let mut seen = BTreeSet::new();
        let ids = records.iter().rev().filter_map(|record| record.job.split('+').next());
        let ids: Vec<&str> = ids.filter(|&id| seen.insert(id)).collect();
        let remark = match (&job, &ids[..]) {
            (Some(job), _) if records.iter().any(|record| record.is_of(job)) => None,
            (Some(job), _) => Some(format!("holds no record of job {job}")),
            (None, []) => None,
            (None, [last, earlier @ ..]) if earlier.is_empty() || stands_alone => {
                job = Some((*last).to_owned());
                (ids.len() > 1).then(|| format!("this is its last job; for another, add --job ID: {}", list(earlier)))
            }
            (None, _) => Some(format!("was left out, since it lists {} jobs; --job ID says which this is", ids.len())),
        };
        reading.notices.extend(remark.map(|text| Notice::about(&file.name, text)));
        records.retain(|record| job.as_ref().is_some_and(|job| record.is_of(job)));
    }
    job
}

fn list(ids: &[&str]) -> String {
    const SHOWN: usize = 5;
    let more = if ids.len() > SHOWN { format!(" and {} more", ids.len() - SHOWN) } else { String::new() };
    ids[..ids.len().min(SHOWN)].join(", ") + &more
}

#[cfg(test)]
mod tests;
