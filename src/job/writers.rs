//! What each stream's label and path say about its writer, before anything is inferred.

use rustc_hash::{FxHashMap, FxHashSet};

use super::matches::MatchIndex;
use super::paths::PathHints;
use super::split::Part;
use super::{FileId, short_host};
use crate::read::{Content, Fact, FileReading, Label, Stream};
use crate::rules::{Match, RuleSet, Tag};

/// What is known about one process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Who<'r> {
    pub rank: Option<u32>,
    pub local_rank: Option<u32>,
    pub host: Option<&'r str>,
    pub pid: Option<u32>,
    pub name: Option<&'r str>,
}

pub struct Writer<'r> {
    pub file: FileId,
    pub stream: Option<&'r Stream>,
    /// An index into [`Writers::sites`].
    pub site: usize,
    pub who: Who<'r>,
    pub is_kernel: bool,
    pub is_log: bool,
    pub reports_exits: bool,
    /// As stated by a dump or trace.
    pub world_size: Option<u32>,
}

/// Output that came through one pipe: a file or folder, and within it a task, pod or remote host.
#[derive(Default)]
pub struct Site<'r> {
    pub path: &'r str,
    pub task: Option<u32>,
    pub path_rank: Option<u32>,
    pub path_number: Option<(u32, (&'r str, &'r str))>,
    /// Whether a launcher wrote here, or sorted its workers' output.
    pub has_launcher: bool,
    /// The global ranks that its lines name, sorted.
    pub ranks: Vec<u32>,
    pub host: Option<&'r str>,
}

pub struct Writers<'r> {
    pub all: Vec<Writer<'r>>,
    pub sites: Vec<Site<'r>>,
    pub matches: MatchIndex<'r>,
    /// The one host that all prefixes seem to name. It counts only if nothing else names one.
    pub likely_host: Option<&'r str>,
}

impl<'r> Who<'r> {
    fn labelled(label: &'r Label) -> Self {
        let host = label.host.as_deref().and_then(host_name);
        Self { rank: label.rank, local_rank: label.local_rank, host, pid: label.pid, name: label.name.as_deref() }
    }

    /// The process that a match is about, as far as its captures say.
    pub fn captured(found: &'r Match) -> Self {
        let mut who = Self::default();
        for (name, value) in &found.captures {
            match &**name {
                "rank" => who.rank = found.rank("rank"),
                "local_rank" => who.local_rank = found.rank("local_rank"),
                "host" => who.host = host_name(value),
                "pid" => who.pid = value.parse().ok().filter(|&pid| pid > 0),
                _ => {}
            }
        }
        who
    }

    /// Fills what is unknown from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            rank: self.rank.or(other.rank),
            local_rank: self.local_rank.or(other.local_rank),
            host: self.host.or(other.host),
            pid: self.pid.or(other.pid),
            name: self.name.or(other.name),
        }
    }
}

fn place_of(label: &Label) -> (Option<&str>, Option<&str>) {
    (label.host.as_deref(), label.name.as_deref())
}

/// `None` for what names no one machine.
fn host_name(text: &str) -> Option<&str> {
    Some(short_host(text)).filter(|host| !host.is_empty() && *host != "localhost" && !host.contains(['[', ',']))
}

impl<'r> Writer<'r> {
    pub fn facts(&self) -> &'r [Fact] {
        self.stream.map_or(&[], |stream| &stream.facts)
    }
}

impl<'r> Writers<'r> {
    pub fn new(files: &'r [FileReading], hints: &[PathHints<'r>], parts: &[Part<'r>], rules: &'r RuleSet) -> Self {
        let mut sites: Vec<Site<'r>> = Vec::new();
        let mut site_indices = FxHashMap::default();
        let labels = parts.iter().filter_map(|&(file, stream)| Some((file, &stream?.label)));
        let relayed = labels.filter(|(_, label)| label.pid.is_none() && place_of(label) != (None, None));
        let relays: FxHashSet<_> = relayed.map(|(file, label)| (file, place_of(label))).collect();
        let labels = parts.iter().filter_map(|&(_, stream)| Some(&stream?.label));
        let likely_hosts: FxHashSet<_> = labels.filter_map(|label| host_name(label.likely_host.as_deref()?)).collect();
        let mut matches = MatchIndex::new(rules);
        let mut all: Vec<Writer<'r>> = Vec::with_capacity(parts.len());
        for &(file, stream) in parts {
            let (reading, hint) = (&files[file.0], &hints[file.0]);
            let label = stream.map(|stream| &stream.label);
            let owner = &reading.owner;
            let likely_host = label.and_then(|label| label.likely_host.as_deref()).filter(|_| likely_hosts.len() > 1);
            let stated = Who {
                rank: owner.rank,
                host: likely_host.or(owner.host.as_deref()).and_then(host_name),
                pid: owner.pid,
                ..Who::default()
            };
            let who = label.map(Who::labelled).unwrap_or_default().or(Who { local_rank: hint.local_rank, ..stated });
            let task = label.and_then(|label| label.task);
            // A host or name beside a pid may be that process's own. It is a relay's if it also comes without one.
            let (host, name) = label.map(place_of).unwrap_or_default();
            let is_relay = |place: &_| who.pid.is_none() || relays.contains(&(file, *place));
            let relay = [(host, name), (None, name)].into_iter().find(is_relay);
            let is_log = matches!(reading.content, Content::Log(_));
            let site = *site_indices.entry((hint.site, is_log, task, relay.unwrap_or_default())).or_insert_with(|| {
                sites.push(Site {
                    path: &reading.name,
                    task,
                    path_rank: hint.rank,
                    path_number: hint.numbered,
                    ..Site::default()
                });
                sites.len() - 1
            });
            let writer = Writer {
                file,
                stream,
                site,
                who,
                is_kernel: label.is_some_and(|label| label.kernel),
                is_log,
                reports_exits: false,
                world_size: owner.world_size,
            };
            sites[site].has_launcher |= who.local_rank.is_some();
            writer.facts().iter().for_each(|fact| matches.add(all.len(), fact));
            all.push(writer);
        }
        for filed in matches.tagged(Tag::Launcher) {
            sites[all[filed.holder].site].has_launcher = true;
        }
        for filed in matches.select(|rule| rule.has_tag(Tag::Exit) || rule.has_tag(Tag::Stop)) {
            all[filed.holder].reports_exits = true;
        }
        Self {
            all,
            sites,
            matches,
            likely_host: likely_hosts.iter().next().copied().filter(|_| likely_hosts.len() == 1),
        }
    }
}
