//! Looks at processes twice, a moment apart, through /proc and py-spy.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{PATIENCE, awaited, timed};
use crate::Frame;
use crate::read::live::{Awaited, Probe};
use crate::read::text::{main_stack, printable};
use crate::slurm::Programs;

const MOMENT: Duration = Duration::from_secs(1);
const PROC_LIMIT: Duration = Duration::from_secs(2);
const NO_PY_SPY: &str =
    "py-spy is not on the PATH there, so there are no Python stacks; `pip install py-spy` provides it";

/// From `/proc/PID/stat`, which answers even for a frozen process.
#[derive(Clone, Default)]
pub struct Stat {
    pub name: String,
    pub state: String,
    pub parent: u32,
    /// In hundredths of a second, of all threads.
    pub cpu: u64,
    pub started: u64,
}

#[derive(Default)]
struct Glance {
    stat: Stat,
    sleeps: u64,
    bytes: u64,
}

pub struct Prober {
    programs: Programs,
}

impl Prober {
    pub fn new(programs: Programs) -> Self {
        Self { programs }
    }

    /// By pid, without those that have ended. Also says what could not be seen, and what would allow it.
    pub fn probe(&self, pids: &[u32]) -> (BTreeMap<u32, Probe>, Vec<String>) {
        let first_stacks = self.stacks(pids);
        let (start, before) = (Instant::now(), timed::for_each(pids, PROC_LIMIT, Glance::of));
        std::thread::sleep(if pids.is_empty() { Duration::ZERO } else { MOMENT });
        let (hundredths, after) =
            (start.elapsed().as_millis() as u64 / 10, timed::for_each(pids, PROC_LIMIT, Glance::of));
        let calls = timed::for_each(pids, PROC_LIMIT, awaited::of);
        let stacks = first_stacks.into_iter().zip(self.stacks(pids));
        let (mut probes, mut complaints) = (BTreeMap::new(), Vec::new());
        for ((((&pid, before), after), call), (first, second)) in
            pids.iter().zip(before).zip(after).zip(calls).zip(stacks)
        {
            let Some(after) = after.unwrap_or_else(|| Stat::read(pid).map(|stat| Glance { stat, ..Glance::default() }))
            else {
                continue;
            };
            let before = before.flatten().unwrap_or_default();
            let call: Result<(String, Option<Awaited>), _> = call.unwrap_or_else(|| Ok(Default::default()));
            complaints.extend(call.is_err().then(what_allows_ptrace));
            complaints.extend(first.clone().err().zip(second.clone().err()).map(|(why, _)| why));
            let (first, second) = (first.unwrap_or_default(), second.unwrap_or_default());
            let (system_call, awaited) = call.unwrap_or_default();
            let probe = Probe {
                pid,
                cpu_percent: (100 * after.stat.cpu.saturating_sub(before.stat.cpu) / hundredths.max(1)).min(100_000)
                    as u32,
                state: after.stat.state,
                system_call,
                awaited,
                has_moved: !first.is_empty() && !second.is_empty() && !is_same_place(&first, &second),
                has_traffic: after.bytes.saturating_sub(before.bytes) > 1 << 20,
                has_woken: after.sleeps > before.sleeps,
                frames: if second.is_empty() { first } else { shared_part(&first, second) },
            };
            probes.insert(pid, probe);
        }
        (probes, complaints)
    }

    /// Empty for a program that is not Python.
    fn stacks(&self, pids: &[u32]) -> Vec<Result<Vec<Frame>, String>> {
        let programs = self.programs.clone();
        let results = timed::for_each(pids, PATIENCE + MOMENT, move |pid| python_stack(pid, &programs));
        let late = |pid| Err(format!("process {pid} gave no stack within {} s", PATIENCE.as_secs()));
        results.into_iter().zip(pids).map(|(result, pid)| result.unwrap_or_else(|| late(pid))).collect()
    }
}

fn python_stack(pid: u32, programs: &Programs) -> Result<Vec<Frame>, String> {
    const TRIES: usize = 4;
    let maps = std::fs::read(format!("/proc/{pid}/maps"));
    if maps.is_ok_and(|maps| memchr::memmem::find(&maps, b"python").is_none()) {
        return Ok(Vec::new());
    }
    if !programs.has("py-spy") {
        return Err(NO_PY_SPY.to_owned());
    }
    // Without --nonblocking py-spy stops the process. With it, it may catch a stack that is changing, and is tried again.
    let dump = || programs.run("py-spy", &["dump", "--nonblocking", "--full-filenames", "--pid", &pid.to_string()]);
    let mut why = String::new();
    for _ in 0..TRIES {
        match dump() {
            Ok(text) => return Ok(main_stack(&text)),
            Err(complaint) if complaint.contains("ermission") || complaint.contains("not permitted") => {
                return Err(what_allows_ptrace());
            }
            Err(complaint) if complaint.contains("no answer") => return Err(complaint),
            Err(complaint) => why = printable(complaint.as_bytes()),
        }
    }
    Err(why)
}

fn what_allows_ptrace() -> String {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let remedy = match scope.trim() {
        "3" => "kernel.yama.ptrace_scope is 3, which only a reboot with a lower value changes".to_owned(),
        scope @ ("1" | "2") => format!(
            "kernel.yama.ptrace_scope is {scope}; run this as root with --job, or have `sysctl kernel.yama.ptrace_scope=0` set"
        ),
        _ => "run this as the job's own user or as root, and give a container the capability SYS_PTRACE".to_owned(),
    };
    format!("the kernel refused to show stacks and system calls (ptrace): {remedy}")
}

/// A loop goes from line to line, and into what it calls, without getting anywhere.
fn is_same_place(first: &[Frame], second: &[Frame]) -> bool {
    let own = |frames: &[Frame]| frames.iter().rposition(Frame::is_user_code).map_or(frames.len(), |last| last + 1);
    let depth = own(first).min(own(second));
    let last = depth.saturating_sub(1);
    first[..last] == second[..last]
        && (&first[last].file, &first[last].function) == (&second[last].file, &second[last].function)
}

/// The second stack, without the calls that a loop happened to be in.
fn shared_part(first: &[Frame], mut second: Vec<Frame>) -> Vec<Frame> {
    if !first.is_empty() && is_same_place(first, &second) {
        let shared =
            first.iter().zip(&second).take_while(|(a, b)| (&a.file, &a.function) == (&b.file, &b.function)).count();
        second.truncate(shared);
    }
    second
}

impl Stat {
    pub fn read(pid: u32) -> Option<Self> {
        Self::parse(&printable(&std::fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        Some(Self {
            name: name.to_owned(),
            state: fields.first()?.to_string(),
            parent: number(1)? as u32,
            cpu: number(11)?.saturating_add(number(12)?),
            started: number(19)?,
        })
    }
}

impl Glance {
    fn of(pid: u32) -> Option<Self> {
        let counter = |file: &str, names: &[&str]| -> u64 {
            let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
            let fields = text.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| names.contains(name));
            fields.filter_map(|(_, value)| value.trim().parse::<u64>().ok()).sum()
        };
        Some(Self {
            stat: Stat::read(pid)?,
            sleeps: counter("status", &["voluntary_ctxt_switches"]),
            bytes: counter("io", &["rchar", "wchar"]),
        })
    }
}
