//! Runs the parsers of a capture on given texts, with no process to look at.

use super::awaited::{file_system, holder};
use super::probe::Stat;
use crate::read::live::{Awaited, AwaitedKind, Probe};
use crate::read::text::{main_stack, printable};

/// `path` is what it waits on, or empty.
pub fn probe(pid: u32, [stat, path, locks, mounts, dump]: [&str; 5]) -> Option<Probe> {
    let awaited = (!path.is_empty()).then(|| {
        let (name, holder) = (printable(path.as_bytes()), holder(locks, pid));
        let kind = if holder.is_some() { AwaitedKind::Lock } else { AwaitedKind::File };
        Awaited { kind, file_system: file_system(mounts, &name), name, holder }
    });
    let state = Stat::parse(&printable(stat.as_bytes()))?.state;
    Some(Probe { pid, state, system_call: "read".to_owned(), awaited, frames: main_stack(dump), ..Probe::default() })
}
