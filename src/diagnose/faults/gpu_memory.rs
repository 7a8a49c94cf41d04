//! Why a GPU's memory ran out, and where in the program.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::leak::Leak;
use super::out_of_memory::{Numbers, Shortage, gib, size};
use crate::diagnose::candidate::Candidate;
use crate::diagnose::claim::{Note, Proposal, numbered};
use crate::job::{Attempt, Matched, ProcessId};
use crate::rules::{Tag, wordings};
use crate::{ActionKind, Category, Frame, Table};

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Loading,
    Evaluation,
    Optimizer,
    Backward,
    Forward,
}

pub fn analyze<'a>(attempt: &'a Attempt<'a>, candidates: &[Candidate<'a>]) -> Proposal<'a> {
    let mut proposal = Proposal::default();
    let leaks = Leak::all(attempt);
    let (modules, summaries) = (Lines::of(attempt, Tag::OomModule), Lines::of(attempt, Tag::MemorySummary));
    let mut has_failed = false;
    for (id, candidate) in
        numbered(candidates).filter(|(_, candidate)| candidate.category == Category::GpuOom && candidate.is_failure())
    {
        has_failed = true;
        let mut note = Note::default();
        let module_line = modules.about(attempt, candidate.process).last().copied();
        let activity = module_line.and_then(|line| Activity::named(line.found.get("phase")?));
        let activity = activity.or_else(|| Activity::of_stack(&candidate.traceback));
        let shortage = read_numbers(candidate, activity, &mut note);
        let module = module_line.and_then(|line| line.found.get("module"));
        note.details.extend(place(activity, module, &candidate.traceback));
        note.evidence.extend(module_line.map(Into::into));
        note.tables.extend(summary_table(summaries.about(attempt, candidate.process)));

        let own_leak = candidate.process.and_then(|process| leaks.get(&process));
        // Often one rank logs for all, and they run the same code.
        if let Some(leak) = own_leak.or_else(|| leaks.values().next())
            && matches!(shortage, None | Some(Shortage::Capacity | Shortage::Fragmentation))
        {
            note.details.push(leak.describe());
            note.advice = Some(Cow::Borrowed(wordings::MEMORY_CLIMBING.advice));
        }
        proposal.note(id, note);
    }
    if !has_failed {
        proposal.candidates.extend(leaks.iter().filter_map(|(&process, leak)| leak.warning(attempt, process)));
    }
    proposal
}

fn read_numbers(candidate: &Candidate<'_>, activity: Option<Activity>, note: &mut Note<'_>) -> Option<Shortage> {
    let found = candidate.found.filter(|_| candidate.has_tag(Tag::AllocatorNumbers))?;
    let numbers = Numbers::of(found);
    let shortage = match &numbers {
        Some(numbers) => numbers.shortage(),
        // `Tried to allocate more than 1EB memory.` has no other numbers.
        None if found.get("request") == Some("more than 1EB") => Shortage::Absurd,
        None if found.get("rejected").is_some() => Shortage::Limit,
        None => Shortage::Capacity,
    };
    note.summary = numbers.map(|numbers| numbers.explain());
    let advice = match shortage {
        Shortage::Absurd => {
            "Check the shapes at that line: an unintended broadcast, or a size that is quadratic in the input."
        }
        Shortage::Limit => "Raise or remove the limit (set_per_process_memory_fraction), or use a smaller batch.",
        Shortage::OtherProcesses(held, listed) if listed > 2 && held < 2.0 * listed as f64 => {
            "The other ranks each opened this GPU: call torch.cuda.set_device(LOCAL_RANK) first, and give torch.load a map_location."
        }
        Shortage::OtherProcesses(..) => {
            note.action = Some(ActionKind::Investigate);
            "See with nvidia-smi who else uses this GPU: another job, a leftover of an earlier run, or a second rank."
        }
        Shortage::Fragmentation => {
            "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or pad batches to a few fixed sizes."
        }
        Shortage::Capacity => match activity {
            Some(Activity::Loading) => {
                "Load onto the CPU or the meta device, in a smaller data type, and shard before moving to the GPU."
            }
            Some(Activity::Evaluation) => {
                "Evaluate under torch.no_grad() with a smaller batch, and move results to the CPU as they come."
            }
            Some(Activity::Optimizer) => {
                "Shard or offload the optimizer's state (FSDP, ZeRO), or use an 8-bit optimizer."
            }
            _ => return Some(shortage),
        },
    };
    note.advice = Some(Cow::Borrowed(advice));
    Some(shortage)
}

impl Activity {
    fn named(word: &str) -> Option<Self> {
        Self::of_function(&word.to_ascii_lowercase())
    }

    /// A forward pass also runs inside evaluation and inside a checkpointed backward, so those come first.
    fn of_stack(frames: &[Frame]) -> Option<Self> {
        let of_frame = |frame: &Frame| match Self::of_function(&frame.function) {
            None if frame.file.contains("/optim/") || frame.code.contains("optimizer.step(") => Some(Self::Optimizer),
            None if frame.code.contains(".backward(") => Some(Self::Backward),
            activity => activity,
        };
        let activities: Vec<Self> = frames.iter().filter_map(of_frame).collect();
        // Lightning runs the forward pass inside the optimizer's step.
        let order = [Self::Backward, Self::Evaluation, Self::Forward, Self::Optimizer, Self::Loading];
        order.into_iter().find(|activity| activities.contains(activity))
    }

    fn of_function(name: &str) -> Option<Self> {
        let name = name.trim_start_matches('_');
        let starts = |stems: &[&str]| stems.iter().any(|stem| name.starts_with(stem));
        if name.ends_with("backward") {
            Some(Self::Backward)
        } else if starts(&["evaluat", "eval_", "validat", "predict"]) && !name.contains("frame") {
            Some(Self::Evaluation)
        } else if name.ends_with("forward") {
            Some(Self::Forward)
        } else if starts(&["optimizer"]) {
            Some(Self::Optimizer)
        } else if starts(&["load_", "from_pretrained"]) || matches!(name, "load" | "loading" | "convert") {
            Some(Self::Loading)
        } else {
            None
        }
    }

    fn in_words(self) -> &'static str {
        match self {
            Self::Loading => "while loading the model",
            Self::Evaluation => "during evaluation",
            Self::Optimizer => "in the optimizer's step",
            Self::Backward => "in the backward pass",
            Self::Forward => "in the forward pass",
        }
    }
}

fn place(activity: Option<Activity>, module: Option<&str>, frames: &[Frame]) -> Option<String> {
    let module = module.map(str::to_owned).or_else(|| module_path(frames));
    let own_frame = frames.iter().rfind(|frame| frame.is_user_code()).map(|frame| {
        format!("at {}:{} ({})", frame.file.rsplit('/').next().unwrap_or_default(), frame.line, frame.function)
    });
    // The frame alone would only repeat the traceback.
    let own_frame = own_frame.filter(|_| activity.is_some() || module.is_some());
    let parts = [
        activity.map(|activity| activity.in_words().to_owned()),
        module.map(|name| format!("in module {name}")),
        own_frame,
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| format!("It happened {}.", parts.join(", ")))
}

/// The innermost submodules being called, from the `self.name(…)` in each `forward`.
fn module_path(frames: &[Frame]) -> Option<String> {
    const DEPTH: usize = 3;
    let calls = frames.windows(2).filter(|pair| {
        pair[0].function == "forward" && !pair[0].file.contains("/torch/") && pair[1].function.ends_with("call_impl")
    });
    let names = calls.filter_map(|pair| {
        let mut called = pair[0].code.split("self.").skip(1).filter_map(|rest| {
            let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '.')?;
            rest[end..].starts_with('(').then(|| &rest[..end])
        });
        // With two calls on the line, the stack does not say which was running.
        called.next().filter(|_| called.next().is_none())
    });
    let names: Vec<&str> = names.collect();
    (!names.is_empty()).then(|| names[names.len().saturating_sub(DEPTH)..].join("."))
}

/// The last `torch.cuda.memory_summary()` that a process printed.
fn summary_table(rows: &[Matched<'_>]) -> Option<Table> {
    let rows = rows.iter().filter_map(|row| {
        let last = row.observation.fact.repeats.as_ref().and_then(|repeats| repeats.last_match.as_ref());
        let found = last.unwrap_or(row.found);
        let cell = |name| found.get(name).and_then(gib).map(size);
        Some(vec![found.get("group")?.to_owned(), cell("current")?, cell("peak")?])
    });
    let rows: Vec<Vec<String>> = rows.take(3).collect();
    let header = ["Memory", "Now", "Peak"].map(str::to_owned).to_vec();
    (!rows.is_empty()).then(|| Table { title: "torch.cuda.memory_summary()".to_owned(), header, rows })
}

/// The lines with one tag, by writer.
struct Lines<'a>(FxHashMap<ProcessId, Vec<Matched<'a>>>);

impl<'a> Lines<'a> {
    fn of(attempt: &'a Attempt<'a>, tag: Tag) -> Self {
        let mut notes: FxHashMap<_, Vec<_>> = FxHashMap::default();
        attempt.tagged(tag).for_each(|note| notes.entry(note.observation.process).or_default().push(note));
        Self(notes)
    }

    /// A process's own or, since plain prints carry no rank, those of the one unlabelled writer.
    fn about(&self, attempt: &Attempt<'_>, process: Option<ProcessId>) -> &[Matched<'a>] {
        let only = self.0.iter().next().filter(|(id, _)| self.0.len() == 1 && attempt.process(**id).rank.is_none());
        process.and_then(|process| self.0.get(&process)).or(only.map(|(_, notes)| notes)).map_or(&[], Vec::as_slice)
    }
}
