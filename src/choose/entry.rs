//! A file as choosing sees it: its name, its time, and a look at its two ends.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::memmem::find;

use super::name::Number;

/// Files this near in time may have been finished, or copied, together.
pub const TOGETHER: i64 = 120;
/// Times that differ by less order nothing.
pub const AT_ONCE: u64 = 10;
/// How many files of one shape are opened to see whether Slurm wrote them.
pub const PEEKS: usize = 16;

/// What choosing needs to know of a file.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub path: Option<&'a Path>,
    pub modified: Option<i64>,
}

/// Files whose names differ only in a number, each with that number.
pub type Family<'a> = Vec<(Number<'a>, &'a Entry<'a>)>;

/// Only a batch script's own output has these lines, and a job has one batch script.
pub fn is_batch_log(text: &[u8]) -> bool {
    ["\nsrun: ", "*** JOB ", "=>> PBS: ", "# LSBATCH: "].iter().any(|words| find(text, words.as_bytes()).is_some())
}

/// The start and the end of a file, each after a line break.
pub fn ends(entry: &Entry<'_>) -> Vec<u8> {
    const LENGTH: usize = 8192;
    // Opening a pipe would use up its content.
    let Some(file) = entry.path.filter(|path| path.is_file()).and_then(|path| File::open(path).ok()) else {
        return Vec::new();
    };
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    let mut text = Vec::new();
    for offset in [0, size.saturating_sub(LENGTH as u64)] {
        let mut part = [0; LENGTH];
        let length = file.read_at(&mut part, offset).unwrap_or(0);
        text.push(b'\n');
        text.extend(&part[..length]);
    }
    text
}
