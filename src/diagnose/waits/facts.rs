//! Where every rank stood when the job stopped. The sources fill it in; nothing here decides.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::call::Call;
use crate::Frame;
use crate::diagnose::candidate::Citation;
use crate::job::{FileId, TimeInterval};
use crate::read::Line;
use crate::read::recorder::{Members, Recording};

#[derive(Default)]
pub struct WaitFacts<'a> {
    /// The world size, or the least that it can be.
    pub rank_count: u32,
    pub groups: Vec<Group<'a>>,
    by_name: FxHashMap<&'a str, Vec<GroupId>>,
    pub ranks: BTreeMap<u32, RankFacts<'a>>,
    /// Waits of processes whose rank is unknown.
    pub unattributed: Vec<Wait<'a>>,
    /// How many processes those are, at most.
    pub unattributed_count: usize,
    pub call_tables: Vec<CallTable<'a>>,
    /// Sorted ranks whose dump an older job left behind.
    pub stale_dumps: Vec<u32>,
    pub has_dumps: bool,
    /// Whether a timeout or a stall report that the job did not survive was logged.
    pub has_timeouts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(usize);

#[derive(Default)]
pub struct Group<'a> {
    pub name: &'a str,
    pub purpose: &'a str,
    pub is_world: bool,
    /// Gloo marks a collective that timed out like one that finished.
    pub is_gloo: bool,
    /// Without a list, and unless it is the world, the ranks with `progress` are the members known.
    pub listed: Option<&'a Members>,
    pub progress: BTreeMap<u32, Progress>,
}

/// The numbers of a member's last collectives in a group.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub entered: u64,
    pub finished: u64,
}

/// What the files say of one rank.
#[derive(Default)]
pub struct RankFacts<'a> {
    /// Oldest first within each source, and the most exact source first.
    pub waits: Vec<Wait<'a>>,
    pub dump: Dump<'a>,
    /// Where a stack dump found it, if that was not in a collective.
    pub stack: Option<Stack<'a>>,
    /// Where a signal found it. That is long after the others gave up, so it shows but does not prove.
    pub interrupted: Option<Stack<'a>>,
    /// A line of its own which shows that it had not entered what its peers wait in.
    pub behind: Option<Citation<'a>>,
    /// Another's report that it did not arrive.
    pub named: Option<Named<'a>>,
    pub watchdog_stuck: Option<Citation<'a>>,
    /// How many works its stuck watchdog had queued.
    pub queued: Option<u64>,
    /// Whether it was alive to hear of another rank's timeout.
    pub heard_signal: bool,
}

#[derive(Clone, Copy, Default)]
pub enum Dump<'a> {
    #[default]
    Missing,
    /// Cut off, or written before the job stopped.
    Unusable,
    Read(FileId, &'a Recording),
}

/// A dump that was read, and whose it is.
#[derive(Clone, Copy)]
pub struct RankDump<'a> {
    pub rank: u32,
    pub file: FileId,
    pub recording: &'a Recording,
}

#[derive(Clone, Copy)]
pub struct Stack<'a> {
    /// Outermost first.
    pub frames: &'a [Frame],
    pub file: FileId,
    pub line: &'a Line,
}

pub struct Named<'a> {
    pub citation: Citation<'a>,
    pub host: Option<&'a str>,
    /// Whether it did not answer at all, rather than lag behind.
    pub is_unreachable: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Wait<'a> {
    pub source: Source,
    pub group: Option<GroupId>,
    pub sequence: Option<u64>,
    /// The global rank at the other end of a send or receive.
    pub peer: Option<u32>,
    pub call: Call<'a>,
    /// When it gave up.
    pub ended: Option<TimeInterval>,
    pub waited_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Dump,
    Timeout,
    /// The counters in a dump signal, or NCCL's COLL lines.
    Counters,
    Stack,
    /// It lost a peer or was aborted, which also befalls a rank that arrives late.
    Failure,
}

/// The numbered calls in one group according to one source. Sources spell calls differently, so each has its own.
#[derive(Default)]
pub struct CallTable<'a> {
    pub group: Option<GroupId>,
    pub histories: Vec<History<'a>>,
    /// Rank, number and call.
    pub calls: Vec<(u32, u64, Call<'a>)>,
    /// Whether its calls are the last that each rank made, or show a job that was still running.
    pub is_final: bool,
}

/// One rank's calls as a dump holds them.
pub struct History<'a> {
    pub rank: u32,
    pub newest: u64,
    /// Indices into `calls`, newest first.
    pub indices: &'a [u16],
    pub calls: Rc<[Call<'a>]>,
}

impl<'a> WaitFacts<'a> {
    pub fn rank_facts(&mut self, rank: u32) -> &mut RankFacts<'a> {
        self.rank_count = self.rank_count.max(rank + 1);
        self.ranks.entry(rank).or_default()
    }

    pub fn add_wait(&mut self, rank: Option<u32>, wait: Wait<'a>) {
        let Some(rank) = rank else { return self.unattributed.push(wait) };
        let waits = &mut self.rank_facts(rank).waits;
        // Most ranks have only one, and there may be many ranks.
        waits.reserve_exact(usize::from(waits.is_empty()));
        waits.push(wait);
    }

    pub fn waits_of(&self, rank: u32) -> &[Wait<'a>] {
        self.ranks.get(&rank).map_or(&[], |rank_facts| &rank_facts.waits)
    }

    pub fn all_waits(&self) -> impl Iterator<Item = &Wait<'a>> {
        self.ranks.values().flat_map(|rank_facts| &rank_facts.waits).chain(&self.unattributed)
    }

    /// The known group of that name which `fits`, or else `new` as a new one.
    pub fn find_or_add(&mut self, new: Group<'a>, fits: impl Fn(&Group<'a>) -> bool) -> GroupId {
        let namesakes = self.by_name.entry(if new.is_world { "0" } else { new.name }).or_default();
        namesakes.iter().copied().find(|id| fits(&self.groups[id.0])).unwrap_or_else(|| {
            namesakes.push(GroupId(self.groups.len()));
            self.groups.push(new);
            GroupId(self.groups.len() - 1)
        })
    }

    pub fn world(&mut self) -> GroupId {
        self.find_or_add(Group { name: "0", is_world: true, ..Group::default() }, |_| true)
    }

    /// In rank order for the world, and else in the group's own.
    pub fn members(&self, id: GroupId) -> Vec<u32> {
        match &self[id] {
            Group { is_world: true, .. } => (0..self.rank_count).collect(),
            Group { listed: Some(members), .. } => members.iter().collect(),
            Group { progress, .. } => progress.keys().copied().collect(),
        }
    }

    /// `all_reduce #12 of group 3 (TENSOR_PARALLEL)`.
    pub fn describe(&self, wait: &Wait<'_>) -> String {
        let name = match (wait.peer, wait.call.operation()) {
            (Some(peer), super::call::Operation::Send) => format!("a send to rank {peer}"),
            (Some(peer), _) => format!("a receive from rank {peer}"),
            (None, _) => wait.call.name(wait.sequence),
        };
        self.in_group(name, wait.group)
    }

    pub fn in_group(&self, name: String, group: Option<GroupId>) -> String {
        match group.and_then(|id| self[id].label()) {
            Some(label) => format!("{name} of group {label}"),
            None => name,
        }
    }
}

impl<'a> std::ops::Index<GroupId> for WaitFacts<'a> {
    type Output = Group<'a>;

    fn index(&self, id: GroupId) -> &Group<'a> {
        &self.groups[id.0]
    }
}

impl std::ops::IndexMut<GroupId> for WaitFacts<'_> {
    fn index_mut(&mut self, id: GroupId) -> &mut Self::Output {
        &mut self.groups[id.0]
    }
}

impl Group<'_> {
    pub fn knows_members(&self) -> bool {
        self.is_world || self.listed.is_some()
    }

    /// `None` for the world, which needs no mention.
    pub fn label(&self) -> Option<String> {
        const SHOWN: usize = 12;
        (!self.is_world).then(|| match self.purpose {
            "" => format!("{:.SHOWN$}", self.name),
            purpose => format!("{:.SHOWN$} ({purpose})", self.name),
        })
    }

    pub fn has_entered(&self, rank: u32, sequence: u64) -> bool {
        self.progress.get(&rank).is_some_and(|progress| progress.entered >= sequence)
    }
}

impl<'a> Wait<'a> {
    pub fn new(source: Source, call: Call<'a>) -> Self {
        Self { source, group: None, sequence: None, peer: None, call, ended: None, waited_ms: None }
    }

    /// Its group and number, if it is a collective and both are known.
    pub fn slot(&self) -> Option<(GroupId, u64)> {
        self.group.zip(self.sequence).filter(|_| !self.call.operation().is_point_to_point())
    }

    pub fn began(&self) -> Option<TimeInterval> {
        let (ended, waited) = (self.ended?, i64::try_from(self.waited_ms?).ok()?.checked_mul(1000)?);
        let earlier = |time: i64| if time == i64::MAX { time } else { time.saturating_sub(waited) };
        // An untimed line follows its neighbour by the wait itself.
        let earliest = if ended.estimated { ended.earliest } else { earlier(ended.earliest) };
        Some(TimeInterval { earliest, latest: earlier(ended.latest).max(earliest), estimated: true })
    }
}

impl<'a> CallTable<'a> {
    pub fn for_each(&self, mut visit: impl FnMut(u32, u64, &Call<'a>)) {
        for history in &self.histories {
            for (sequence, &index) in (0..=history.newest).rev().zip(history.indices) {
                if let Some(call) = history.calls.get(usize::from(index)) {
                    visit(history.rank, sequence, call);
                }
            }
        }
        self.calls.iter().for_each(|(rank, sequence, call)| visit(*rank, *sequence, call));
    }
}
