//! Rebuilds each node's list of workers from what its launcher printed while shutting them down.

use rustc_hash::FxHashMap;

use super::matches::Filed;
use super::writers::{Who, Writers};
use crate::rules::Tag;

/// The most workers that one launcher is believed to have.
const MAX_WORKERS: u32 = 1024;

/// One launcher's workers.
#[derive(Debug, Default)]
pub struct Node<'r> {
    pub site: usize,
    pub host: Option<&'r str>,
    pub first_rank: Option<u32>,
    /// At least this many.
    pub size: u32,
    /// Local rank and pid.
    pub pids: Vec<(u32, u32)>,
    /// The pids that it found running.
    stopped: Vec<u32>,
}

pub fn nodes<'r>(writers: &Writers<'r>) -> Vec<Node<'r>> {
    let mut nodes: Vec<Node<'r>> = Vec::new();
    let mut by_failed_pid = FxHashMap::default();
    for lines in writers.matches.tagged(Tag::Launcher).chunk_by(|a, b| a.holder == b.holder) {
        let writer = &writers.all[lines[0].holder];
        let mut open = Node { site: writer.site, host: writer.who.host, ..Node::default() };
        for &Filed { rule, found, .. } in lines {
            match Who::captured(found) {
                // `Sending process 71 closing signal SIGTERM`
                Who { pid: Some(pid), .. } if rule.has_tag(Tag::Stop) => open.stopped.push(pid),
                // `failed (exitcode: 1) local_rank: 2 (pid: 72) of binary: python`
                Who { rank: None, local_rank: Some(local), pid: Some(pid), .. } if local < MAX_WORKERS => {
                    open.pids.push((local, pid));
                    if rule.has_tag(Tag::Exit) {
                        by_failed_pid.entry((writer.site, local, pid)).or_insert_with(Vec::new).push(nodes.len());
                        let next = Node { site: writer.site, host: writer.who.host, ..Node::default() };
                        nodes.push(std::mem::replace(&mut open, next));
                    }
                }
                _ => {}
            }
        }
        if !open.pids.is_empty() || !open.stopped.is_empty() {
            nodes.push(open);
        }
    }
    add_summaries(&mut nodes, by_failed_pid, writers);
    nodes.iter_mut().for_each(Node::number_stopped);
    nodes
}

/// A failure table gives global ranks and the host. Its root cause is the worker that the launcher named before.
fn add_summaries<'r>(
    nodes: &mut Vec<Node<'r>>,
    mut by_failed_pid: FxHashMap<(usize, u32, u32), Vec<usize>>,
    writers: &Writers<'r>,
) {
    let mut tables: Vec<(Node<'r>, Option<usize>)> = Vec::new();
    let mut by_first_rank = FxHashMap::default();
    for Filed { holder, found, .. } in writers.matches.tagged(Tag::Exit) {
        let writer = &writers.all[holder];
        let Who { rank: Some(rank), local_rank: Some(local), pid: Some(pid), host, .. } = Who::captured(found) else {
            continue;
        };
        let Some(first) = rank.checked_sub(local).filter(|_| local < MAX_WORKERS) else { continue };
        let index = *by_first_rank.entry(first).or_insert_with(|| {
            tables.push((Node { site: writer.site, host, first_rank: Some(first), ..Node::default() }, None));
            tables.len() - 1
        });
        let (table, launcher) = &mut tables[index];
        table.pids.push((local, pid));
        if launcher.is_none() {
            *launcher = by_failed_pid.get_mut(&(writer.site, local, pid)).and_then(Vec::pop);
        }
    }
    for (mut table, launcher) in tables {
        match launcher {
            Some(index) => {
                table.stopped = std::mem::take(&mut nodes[index].stopped);
                nodes[index] = table;
            }
            None => nodes.push(table),
        }
    }
}

impl Node<'_> {
    /// Workers are started in order, so their pids give their local ranks if the known ones bear that out.
    fn number_stopped(&mut self) {
        /// Pids further apart are those of two nodes whose lines were mixed.
        const NEAR: u32 = 512;
        self.pids.sort_unstable();
        self.pids.dedup();
        let anchor = self.pids.first().copied();
        let mut all: Vec<u32> = self.pids.iter().map(|&(_, pid)| pid).chain(self.stopped.iter().copied()).collect();
        all.retain(|&pid| anchor.is_none_or(|(_, known)| pid.abs_diff(known) < NEAR));
        all.sort_unstable();
        all.dedup();
        if let Some((local, pid)) = anchor {
            let by_distance = |other: u32| (other.checked_add(local)?).checked_sub(pid).filter(|&local| local < 16);
            let by_order = |other: u32| all.binary_search(&other).ok().map(|index| index as u32);
            let fits =
                |number: &dyn Fn(u32) -> Option<u32>| self.pids.iter().all(|&(local, pid)| number(pid) == Some(local));
            let gaps = all.last().zip(all.first()).map_or(0, |(last, first)| (last - first + 1) as usize - all.len());
            // One missing pid among consecutive ones is a worker that had already left, or just another process.
            let is_consecutive = fits(&by_distance) && all.iter().all(|&pid| by_distance(pid).is_some()) && gaps <= 1;
            let is_even = all.len().is_multiple_of(2);
            if fits(&by_order) && (is_even || !is_consecutive || gaps == 0) {
                self.pids = (0..).zip(all.iter().copied()).collect();
            } else if is_consecutive {
                self.pids = all.iter().filter_map(|&pid| Some((by_distance(pid)?, pid))).collect();
            }
        }
        let numbered = self.pids.iter().map(|&(local, _)| local + 1).max().unwrap_or(0);
        self.size = if anchor.is_some() { numbered.max(all.len() as u32).min(MAX_WORKERS) } else { 0 };
    }
}
