//! Parts files that are known to be from many jobs.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::TOGETHER;
use super::group::Jobs;
use crate::input::Source;

/// One job's files.
#[derive(Default)]
pub struct Part {
    pub id: Option<String>,
    pub files: Vec<Source>,
}

/// Goes by the job ids in the names and, where there are none, by the topmost folder or the name.
pub fn split(sources: &[Source]) -> Vec<Part> {
    let entries = super::entries(sources);
    let jobs = Jobs::of_many(&entries);
    let files = || sources.iter().zip(jobs.owners());
    fn folder(source: &Source) -> &str {
        source.name.split_once('/').map_or("", |(folder, _)| folder)
    }

    let mut jobs_in: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let mut written: BTreeMap<i64, &str> = BTreeMap::new();
    for (source, id) in files().filter_map(|(source, id)| Some((source, id?))) {
        jobs_in.entry(folder(source)).or_default().insert(id);
        written.extend(source.modified.map(|time| (time, id)));
    }
    let ended_with = |source: &Source| {
        let time = source.modified?;
        let mut near = written.range(time.saturating_sub(TOGETHER)..=time.saturating_add(TOGETHER));
        let id = near.next()?.1;
        near.take(64).all(|(_, other)| other == id).then_some(*id)
    };

    let mut parts: BTreeMap<(Option<&str>, &str), Part> = BTreeMap::new();
    for (source, id) in files() {
        let id = match (id, jobs_in.get(folder(source))) {
            (Some(_), _) | (None, None) => id,
            (None, Some(ids)) if ids.len() == 1 => ids.first().copied(),
            (None, Some(_)) => match ended_with(source) {
                Some(id) => Some(id),
                None => continue,
            },
        };
        let part = parts.entry((id, if id.is_some() { "" } else { job_name(&source.name) })).or_default();
        part.id = id.map(str::to_owned);
        part.files.push(source.clone());
    }
    parts.into_values().collect()
}

/// Loose files are a job each, except for one's `.out` and `.err`, and for the files of ranks and nodes.
fn job_name(path: &str) -> &str {
    match path.split_once('/') {
        Some((folder, _)) => folder,
        None if super::numbers(path).any(|number| number.counts_something()) => "",
        None => [".out", ".err"].iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path),
    }
}
