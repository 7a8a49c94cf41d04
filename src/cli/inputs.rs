//! The arguments of every subcommand that reads a job's files.

use std::path::{Path, PathBuf};

use super::output::Output;
use super::progress;
use crate::file_names::digit_runs;
use crate::input::{self, Gathered, Meter, Origin, Source};
use crate::pipeline::Pipeline;
use crate::ranges::MAX_RANKS;
use crate::read::Reading;
use crate::{Error, MmapMode, Notice, Options, slurm};

const HEADING: &str = "Reading";

#[derive(clap::Args)]
pub struct Inputs {
    /// Log files, folders, archives or digests; - is standard input
    #[arg(value_name = "PATH", required_unless_present = "job")]
    paths: Vec<PathBuf>,
    /// Take this job out of the paths' many or, without a path, ask Slurm where its files are
    #[arg(long, value_name = "ID", value_parser = job_id, help_heading = HEADING)]
    job: Option<String>,
    /// Add a site's own rules, from a file or a folder; may be repeated
    #[arg(long, value_name = "PATH", help_heading = HEADING)]
    patterns: Vec<PathBuf>,
    /// How many ranks the job had, if its files do not say
    #[arg(long, value_name = "N", help_heading = HEADING)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_RANKS)))]
    world_size: Option<u32>,
    /// How many threads to read with [default: one per core, and more for files that are slow to read]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// When to memory-map files rather than read them
    #[arg(long, value_name = "WHEN", value_enum, default_value_t, help_heading = HEADING)]
    mmap: MmapMode,
}

impl Inputs {
    pub fn options(&self) -> Options {
        Options {
            patterns: self.patterns.clone(),
            world_size: self.world_size,
            job: self.job.clone(),
            threads: self.threads.map(usize::from),
            mmap: self.mmap,
            baseline: None,
        }
    }

    /// Makes `--world-size` part of a reading that is going to be stored.
    pub fn record_world_size(&self, reading: &mut Reading) {
        for file in &mut reading.files {
            file.owner.world_size = self.world_size.or(file.owner.world_size);
        }
    }

    pub fn job(&self) -> Option<&str> {
        self.job.as_deref()
    }

    /// The job that Slurm is to be asked about.
    pub fn slurm_job(&self) -> Option<&str> {
        self.job().filter(|_| self.paths.is_empty())
    }

    pub fn has_paths(&self) -> bool {
        !self.paths.is_empty()
    }

    /// Finds the files and reads them.
    pub fn read(&self, pipeline: &Pipeline<'_>, output: &Output<'_>) -> Result<&'static mut Reading, Error> {
        let reading = match self.slurm_job() {
            Some(id) => read_job(id, pipeline, output),
            None => read_found(pipeline.find(&self.paths)?, self.job(), pipeline, output),
        };
        reading.map(leak)
    }

    /// The files that are there now, of a job that may not have written any yet. Only at first must Slurm know the job.
    pub fn present_files(&self, pipeline: &Pipeline<'_>, is_first: bool) -> Result<Vec<PathBuf>, Error> {
        let found = match self.slurm_job().map(|id| (id, slurm::look_up(id))) {
            None => self.find_existing(pipeline),
            Some((_, Ok(job))) => pipeline.find(&job.paths).unwrap_or_default(),
            Some((id, Err(why))) if is_first => return Err(Error::message(format!("cannot find job {id}: {why}"))),
            Some(_) => Gathered::default(),
        };
        if found.items.iter().any(|source| source.origin == Origin::Pipe) {
            return Err(Error::with_help("cannot watch a pipe", "send the output to a file, and watch that"));
        }
        Ok(found.items.into_iter().filter_map(|source| source.path).collect())
    }

    fn find_existing(&self, pipeline: &Pipeline<'_>) -> Gathered<Source> {
        let existing: Vec<PathBuf> =
            self.paths.iter().filter(|path| path.exists() || path.as_os_str() == "-").cloned().collect();
        // A file may be rotated away between the two looks.
        pipeline.find(&existing).unwrap_or_default()
    }

    /// `None` if there is nothing to read yet.
    pub fn read_what_is_there(&self, pipeline: &Pipeline<'_>, output: &Output<'_>) -> Result<Option<Reading>, Error> {
        if let Some(id) = self.slurm_job() {
            return Ok(read_job(id, pipeline, output).ok());
        }
        let mut found = self.find_existing(pipeline);
        output.keep_apart_from(&mut found.items)?;
        Ok(pipeline.read_job(found, self.job(), &Meter::default()).ok())
    }

    /// The same for a command that goes through the logs again, for whose sake pipes are kept in temporary files.
    pub fn read_to_replay(&self, pipeline: &Pipeline<'_>, output: &Output<'_>) -> Result<&'static mut Reading, Error> {
        if self.paths.is_empty() {
            return self.read(pipeline, output);
        }
        read_kept(pipeline.find(&self.paths)?, self.job(), pipeline, output).map(leak)
    }

    /// A baseline that is no path is a job's id: that of a job among the paths given, or else one that Slurm knows.
    pub fn read_baseline(
        &self,
        baseline: &Path,
        pipeline: &Pipeline<'_>,
        output: &Output<'_>,
    ) -> Result<&'static mut Reading, Error> {
        let Some(id) = baseline.to_str().filter(|_| !baseline.exists()).and_then(|text| job_id(text).ok()) else {
            return read_kept(pipeline.find(&[baseline.to_owned()])?, None, pipeline, output).map(leak);
        };
        let folders: Vec<PathBuf> = self.paths.iter().filter(|path| path.is_dir()).cloned().collect();
        let is_named = |found: &Gathered<Source>| {
            found
                .items
                .iter()
                .any(|source| digit_runs(&source.name).any(|run| id.split(['_', '+']).next() == Some(run.digits)))
        };
        match pipeline.find(&folders).ok().filter(is_named) {
            Some(found) => read_found(found, Some(&id), pipeline, output).map(leak),
            None => read_job(&id, pipeline, output).map(leak),
        }
    }
}

/// Asks Slurm where a job's files are, and reads them.
fn read_job(id: &str, pipeline: &Pipeline<'_>, output: &Output<'_>) -> Result<Reading, Error> {
    let job = match slurm::look_up(id) {
        Ok(job) => job,
        Err(why) => return read_found(files_here(id, &why, pipeline)?, Some(id), pipeline, output),
    };
    let mut found = pipeline.find(&job.paths)?;
    output.keep_apart_from(&mut found.items)?;
    let mut reading = progress::show(|meter| pipeline.read_as_one(found, meter));
    job.add_to(&mut reading, pipeline)?;
    Ok(reading)
}

fn read_kept(
    mut found: Gathered<Source>,
    job: Option<&str>,
    pipeline: &Pipeline<'_>,
    output: &Output<'_>,
) -> Result<Reading, Error> {
    output.keep_apart_from(&mut found.items)?;
    input::keep_pipes(&mut found.items)?;
    read_found(found, job, pipeline, output)
}

fn job_id(text: &str) -> Result<String, &'static str> {
    let is_id =
        text.splitn(2, ['_', '+']).all(|number| number.bytes().all(|byte| byte.is_ascii_digit()) && !number.is_empty());
    let mistake = "a job's id is a number such as 4711, 4711_3 in an array, or a SLUID";
    if is_id || crate::choose::is_sluid(text) { Ok(text.to_owned()) } else { Err(mistake) }
}

/// The files in and below the current folder that bear the id of a job which Slurm does not know.
fn files_here(id: &str, why: &str, pipeline: &Pipeline<'_>) -> Result<Gathered<Source>, Error> {
    let paths = slurm::named_here(id);
    if paths.is_empty() {
        let help = format!("name the folder that holds its log: firstfault --job {id} FOLDER");
        return Err(Error::with_help(format!("cannot find job {id}: {why}"), help));
    }
    let mut found = pipeline.find(&paths)?;
    let text = format!("Took the files here that bear the id {id}, since Slurm could not say more ({why}).");
    found.notices.push(Notice { file: None, text });
    Ok(found)
}

/// Reads files under a progress bar, once it is sure that the output will not replace one of them.
fn read_found(
    mut found: Gathered<Source>,
    job: Option<&str>,
    pipeline: &Pipeline<'_>,
    output: &Output<'_>,
) -> Result<Reading, Error> {
    output.keep_apart_from(&mut found.items)?;
    progress::show(|meter| pipeline.read_job(found, job, meter))
}

/// The process is about to end, and millions of small frees would delay that.
fn leak(reading: Reading) -> &'static mut Reading {
    Box::leak(Box::new(reading))
}
