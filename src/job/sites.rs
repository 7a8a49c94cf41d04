//! Gives a site the one rank or the one host that all its lines are from, where there is one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::directory::Directory;
use super::paths;
use super::writers::{Site, Who, Writers};
use crate::ranges::parse_ranks;
use crate::rules::Tag;

/// Files whose names differ only in their last number.
#[derive(Default)]
struct Family {
    members: usize,
    highest: u32,
    /// Whether one's number is the rank that its lines name.
    is_confirmed: bool,
    is_contradicted: bool,
}

/// Per site, its one rank.
pub fn sole_ranks(sites: &[Site<'_>], tasks_are_ranks: bool) -> Vec<Option<u32>> {
    let mut families: FxHashMap<_, Family> = FxHashMap::default();
    for site in sites.iter().filter(|site| site.task.is_none()) {
        let Some((number, name)) = site.path_number else { continue };
        let family = families.entry(name).or_default();
        family.members += 1;
        family.highest = family.highest.max(number);
        family.is_confirmed |= number > 0 && site.ranks == [number];
        family.is_contradicted |= site.has_launcher || !(site.ranks.is_empty() || site.ranks == [number]);
    }
    families.retain(|(before, _), family| {
        let counts_tasks = (family.highest as usize) < family.members && !paths::names_node(before) && tasks_are_ranks;
        !family.is_contradicted && family.members > 1 && (family.is_confirmed || counts_tasks)
    });
    let is_single = |site: &Site<'_>| site.ranks.len() == 1 && !site.has_launcher;
    let singles: FxHashSet<u32> = sites.iter().filter(|site| is_single(site)).map(|site| site.ranks[0]).collect();
    let are_all_single = singles.len() > 1 && sites.iter().all(|site| site.ranks.len() <= 1);
    let sole_rank = |site: &Site<'_>| {
        let numbered = site.path_number.filter(|(_, name)| families.contains_key(name)).map(|(number, _)| number);
        let stated =
            if site.task.is_some() { site.task.filter(|_| tasks_are_ranks) } else { site.path_rank.or(numbered) };
        let may_be_anyones = site.ranks.is_empty() && (site.task.is_some() || !site.has_launcher);
        let stated = stated.filter(|&rank| site.ranks == [rank] || may_be_anyones);
        stated.or_else(|| (are_all_single && is_single(site)).then(|| site.ranks[0]))
    };
    sites.iter().map(sole_rank).collect()
}

/// The hosts that a site's lines name.
#[derive(Clone, Copy)]
enum Seen<'r> {
    None,
    One(&'r str),
    Several,
}

impl<'r> Seen<'r> {
    fn and(self, host: Option<&'r str>) -> Self {
        match (self, host) {
            (Self::None, Some(host)) => Self::One(host),
            (Self::One(known), Some(host)) if known != host => Self::Several,
            _ => self,
        }
    }
}

/// Gives sites their hosts, and through them the ranks that have none yet.
pub fn place<'r>(writers: &mut Writers<'r>, directory: &mut Directory<'r>) {
    let task_hosts = task_hosts(writers);
    if directory.tasks_are_ranks {
        task_hosts.iter().for_each(|(&task, &host)| directory.set_host(task, Some(host)));
    }
    let mut seen = vec![Seen::None; writers.sites.len()];
    let mut known: FxHashSet<&str> = directory.ranks.values().filter_map(|who| who.host).collect();
    known.extend(task_hosts.values());
    let of_writers = writers.all.iter().map(|writer| (writer.site, writer.who.host));
    for (site, host) in of_writers.chain(directory.nodes.iter().map(|node| (node.site, node.host))) {
        seen[site] = seen[site].and(host);
        known.extend(host);
    }
    let only_host = known.iter().next().copied().filter(|_| known.len() == 1 && directory.is_one_node);
    let is_nameless = known.is_empty() && writers.sites.iter().all(|site| paths::evident_host(site.path).is_none());
    let only_host = only_host.or(writers.likely_host.filter(|_| is_nameless));
    for (site, seen) in writers.sites.iter_mut().zip(seen) {
        let mut hosts = site.ranks.iter().map(|&rank| directory.host_of(rank));
        let agreed = match hosts.clone().fold(seen, Seen::and) {
            Seen::Several => continue,
            // One launcher's word covers its own ranks, not others that share its file.
            Seen::One(host) if site.task.is_some() || directory.is_one_node || hosts.all(|host| host.is_some()) => {
                Some(host)
            }
            _ => None,
        };
        let known_in_path = || paths::host_words(site.path).find(|word| known.contains(word));
        let of_task = || task_hosts.get(&site.task?).copied();
        site.host =
            agreed.or_else(of_task).or_else(known_in_path).or_else(|| paths::evident_host(site.path)).or(only_host);
        site.ranks.iter().for_each(|&rank| directory.set_host(rank, site.host));
    }
}

fn task_hosts<'r>(writers: &Writers<'r>) -> FxHashMap<u32, &'r str> {
    const MAX_TASKS_PER_HOST: usize = 1024;
    let mut hosts = FxHashMap::default();
    for exit in writers.matches.tagged(Tag::Exit) {
        if let (Some(tasks), Some(host)) = (exit.found.get("tasks"), Who::captured(exit.found).host) {
            hosts.extend(parse_ranks(tasks).into_iter().take(MAX_TASKS_PER_HOST).map(|task| (task, host)));
        }
    }
    hosts
}
