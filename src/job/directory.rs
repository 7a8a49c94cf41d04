//! Works out who each writer is, by joining all that the files say about ranks, hosts and pids.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::launchers::{self, Node};
use super::matches::Filed;
use super::writers::{Who, Writers};
use super::{sites, world};
use crate::ranges::MAX_RANKS;
use crate::read::Fact;
use crate::rules::{Match, Tag};

#[derive(Default)]
pub struct Directory<'r> {
    pub world_size: Option<u32>,
    pub ranks: BTreeMap<u32, Who<'r>>,
    pub nodes: Vec<Node<'r>>,
    /// Whether srun's and MPI's task numbers are global ranks rather than launchers.
    pub tasks_are_ranks: bool,
    /// Whether a rank within a group may be taken as global.
    group_ranks_are_global: bool,
    by_pid: FxHashMap<u32, Vec<(Option<&'r str>, u32)>>,
    /// Per site, the global rank of local rank 0; `None` if several nodes write there.
    first_ranks: FxHashMap<usize, Option<u32>>,
    pub is_one_node: bool,
}

impl<'r> Directory<'r> {
    /// Also completes each writer's `who` and each site's ranks and host.
    pub fn compile(writers: &mut Writers<'r>, world_size: Option<u32>) -> Self {
        let introductions = writers.matches.tagged(Tag::Identity);
        let is_given = world_size.is_some();
        let world_size = world_size.or_else(|| world::stated_size(writers, &introductions));
        let mut directory = Self { world_size, ..Self::default() };
        directory.enter_statements(writers, &introductions);
        directory.nodes = launchers::nodes(writers);
        directory.is_one_node = directory.looks_like_one_node(writers);
        directory.enter_nodes();
        directory.tasks_are_ranks = world::tasks_are_ranks(writers, &directory);
        directory.group_ranks_are_global = world::group_ranks_are_global(writers, &introductions);
        directory.name_writers(writers);
        sites::place(writers, &mut directory);
        // A size that a rank exceeds was that of one group, or of another run.
        let highest = directory.ranks.keys().next_back().copied();
        directory.world_size = directory.world_size.filter(|&size| is_given || highest < Some(size));
        directory
    }

    pub fn host_of(&self, rank: u32) -> Option<&'r str> {
        self.ranks.get(&rank)?.host
    }

    /// Unless it has one already.
    pub fn set_host(&mut self, rank: u32, host: Option<&'r str>) {
        let who = self.ranks.entry(rank).or_default();
        who.host = who.host.or(host);
    }

    /// All that is known of a process seen at `site`.
    pub fn complete(&self, site: usize, who: Who<'r>) -> Who<'r> {
        let by_pid = || {
            let same_host =
                |&&(host, _): &&(Option<&str>, u32)| host.is_none() || who.host.is_none() || host == who.host;
            let mut ranks = self.by_pid.get(&who.pid?)?.iter().filter(same_host).map(|&(_, rank)| rank);
            ranks.next().filter(|_| ranks.next().is_none())
        };
        let by_local_rank = || {
            let first = self.first_ranks.get(&site).copied().unwrap_or(self.is_one_node.then_some(0));
            Some(first? + who.local_rank?)
        };
        let rank = who.rank.or_else(by_pid).or_else(by_local_rank);
        let entry = rank.and_then(|rank| self.ranks.get(&rank));
        Who { rank, ..who }.or(entry.copied().unwrap_or_default())
    }

    /// The rank that a line gives within its group, if that can be the global one.
    pub fn rank_in_group(&self, fact: &Fact) -> Option<u32> {
        if !self.group_ranks_are_global {
            return None;
        }
        let in_world = |found: &&Match| found.get("group").is_none_or(|group| group == "0");
        let mut found = fact.matches().map(|(found, _)| found).filter(in_world);
        found.find_map(|found| found.rank("group_rank"))
    }

    fn enter(&mut self, site: Option<usize>, who: Who<'r>) {
        let Some(rank) = who.rank else { return };
        let entry = self.ranks.entry(rank).or_default();
        *entry = entry.or(who);
        if let Some(pid) = who.pid {
            const MAX_SHARING: usize = 4;
            let owners = self.by_pid.entry(pid).or_default();
            match owners.iter().rposition(|&(_, known)| known == rank) {
                Some(known) => owners[known].0 = owners[known].0.or(who.host),
                // Containers give every node the same pids; a few entries show that as well as all would.
                None if owners.len() < MAX_SHARING => owners.push((entry.host, rank)),
                None => owners.iter_mut().for_each(|owner| owner.0 = None),
            }
        }
        if let (Some(site), Some(local_rank)) = (site, who.local_rank) {
            self.note_first_rank(site, rank.checked_sub(local_rank));
        }
    }

    fn note_first_rank(&mut self, site: usize, first: Option<u32>) {
        let known = self.first_ranks.entry(site).or_insert(first);
        *known = known.filter(|_| *known == first);
    }

    fn enter_statements(&mut self, writers: &mut Writers<'r>, introductions: &[Filed<'r>]) {
        for &Filed { holder, found, .. } in introductions {
            let writer = &mut writers.all[holder];
            let in_world = found.rank("group_rank").filter(|_| found.number("size") == self.world_size);
            let mut who = Who::captured(found).or(writer.who);
            who.rank = who.rank.or(in_world);
            if writer.who.pid.is_some() {
                writer.who.rank = writer.who.rank.or(who.rank);
            }
            writers.sites[writer.site].ranks.extend(who.rank);
            self.enter(Some(writer.site), who);
        }
        for writer in &writers.all {
            writers.sites[writer.site].ranks.extend(writer.who.rank);
            self.enter(Some(writer.site), writer.who);
        }
        for site in &mut writers.sites {
            site.ranks.sort_unstable();
            site.ranks.dedup();
        }
    }

    /// Local ranks are global if nothing suggests a second node.
    fn looks_like_one_node(&self, writers: &Writers<'r>) -> bool {
        const USUAL_NODE: u32 = 8;
        let node_size = self.nodes.iter().map(|node| node.size).max().unwrap_or(0).max(USUAL_NODE);
        let known_hosts = self.ranks.values().map(|entry| entry.host).chain(self.nodes.iter().map(|node| node.host));
        let of_workers =
            writers.all.iter().filter(|writer| writer.who.local_rank.is_some()).map(|writer| writer.who.host);
        let hosts: FxHashSet<_> = known_hosts.chain(of_workers).flatten().collect();
        let folders: FxHashSet<_> =
            writers.all.iter().filter(|writer| writer.who.local_rank.is_some()).map(|writer| writer.site).collect();
        let ranks = self.world_size.or(self.ranks.keys().next_back().map(|last| last + 1)).unwrap_or(0);
        let starts_late = self.nodes.iter().any(|node| node.first_rank > Some(0))
            || self.first_ranks.values().any(|first| *first != Some(0));
        hosts.len() <= 1 && self.nodes.len() <= 1 && folders.len() <= 2 && ranks <= node_size && !starts_late
    }

    fn enter_nodes(&mut self) {
        let mut nodes = std::mem::take(&mut self.nodes);
        for node in &mut nodes {
            let by_pid = || {
                node.pids.iter().find_map(|&(local, pid)| {
                    self.complete(usize::MAX, Who { pid: Some(pid), host: node.host, ..Who::default() })
                        .rank?
                        .checked_sub(local)
                })
            };
            node.first_rank = node.first_rank.or_else(by_pid).or(self.is_one_node.then_some(0));
            let Some(first) = node.first_rank else { continue };
            self.note_first_rank(node.site, Some(first));
            for local in 0..node.size {
                let pid = node.pids.iter().find(|&&(known, _)| known == local).map(|&(_, pid)| pid);
                self.enter(
                    None,
                    Who { rank: Some(first + local), local_rank: Some(local), host: node.host, pid, name: None },
                );
            }
        }
        self.nodes = nodes;
    }

    fn name_writers(&mut self, writers: &mut Writers<'r>) {
        let sole_ranks = sites::sole_ranks(&writers.sites, self.tasks_are_ranks);
        let only_tensor_parallel = writers
            .all
            .iter()
            .filter_map(|writer| writer.who.name)
            .all(|name| !name.contains("PP") && !name.contains("DP") || name.starts_with("EngineCore_DP0"));
        for writer in writers.all.iter_mut().filter(|writer| !writer.is_kernel && writer.who.rank.is_none()) {
            let coordinate = || writer.who.name.filter(|_| only_tensor_parallel).and_then(tensor_parallel_rank);
            let who = self.complete(writer.site, writer.who);
            // `[1734] ` in a job of 16 ranks is a pid.
            let is_beyond = |rank: u32| self.world_size.is_some_and(|size| size > 1 && rank / 8 >= size);
            let rank = who.rank.or(sole_ranks[writer.site].filter(|&rank| !is_beyond(rank))).or_else(coordinate);
            writer.who = Who { rank, ..writer.who };
            self.enter(None, writer.who);
            let site = &mut writers.sites[writer.site];
            if let Some((rank, Err(at))) = rank.map(|rank| (rank, site.ranks.binary_search(&rank))) {
                site.ranks.insert(at, rank);
            }
        }
    }
}

/// `TP3` in a worker's name.
fn tensor_parallel_rank(name: &str) -> Option<u32> {
    name.split([' ', '_']).find_map(|word| word.strip_prefix("TP")?.parse().ok()).filter(|&rank| rank < MAX_RANKS)
}
