//! What the files show of the job's scheduler, software, devices and environment variables.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use crate::job::Attempt;
use crate::read::Content;
use crate::rules::Tag;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    Python,
    PyTorch,
    AmdGpu,
    OtherAccelerator,
    Transformers,
    Accelerate,
    Lightning,
    Megatron,
    DeepSpeed,
    Torchtitan,
    Verl,
    Nccl,
    NcclInfo,
    Faulthandler,
}

/// Words of a line, a frame's path or a rule's id, in either case.
const SIGNS: [(Trait, &[&str]); 14] = [
    (Trait::Python, &[".py", "python", "paddle", "jax"]),
    (
        Trait::PyTorch,
        &["torch", "c10d", "c10::", "ProcessGroup", "[rank", "gloo", "DataLoader", "deepspeed", "megatron", "vllm"],
    ),
    (Trait::AmdGpu, &["rocm", "rccl", "amdgpu", "HIP error", "hipError", "HSA_STATUS", "AMD Instinct"]),
    (Trait::OtherAccelerator, &["ascend", "hccl", "torch_npu", "libtpu", "oneccl"]),
    (Trait::Transformers, &["transformers/trainer.py", "|trainer.py:"]),
    (Trait::Accelerate, &["accelerate/"]),
    (Trait::Lightning, &["lightning"]),
    (Trait::Megatron, &["megatron", "elapsed time per iteration"]),
    (Trait::DeepSpeed, &["deepspeed"]),
    (Trait::Torchtitan, &["torchtitan", "[titan]"]),
    (Trait::Verl, &["verl/"]),
    (Trait::Nccl, &["nccl"]),
    (Trait::NcclInfo, &["NCCL INFO"]),
    (Trait::Faulthandler, &["Fatal Python error"]),
];

pub struct Circumstances<'a> {
    pub scheduler: Option<&'static str>,
    traits: Vec<Trait>,
    /// Those that the log shows to be set.
    pub variables: BTreeMap<&'a str, &'a str>,
}

impl<'a> Circumstances<'a> {
    pub fn of(attempt: &'a Attempt<'a>) -> Self {
        let mut traits = traits(attempt);
        if traits.contains(&Trait::PyTorch) {
            traits.push(Trait::Python);
        }
        let logged = attempt
            .tagged(Tag::Variable)
            .filter_map(|matched| matched.found.get("group").zip(matched.found.get("value")));
        let implied = [(Trait::NcclInfo, ("NCCL_DEBUG", "INFO")), (Trait::Faulthandler, ("PYTHONFAULTHANDLER", "1"))];
        let implied = implied.into_iter().filter(|(sign, _)| traits.contains(sign)).map(|(_, variable)| variable);
        let inspected = attempt.files.iter().find_map(|file| match &file.content {
            Content::Inspection(inspection) => Some(&inspection.variables),
            _ => None,
        });
        let inspected = inspected.into_iter().flatten().map(|(name, value)| (&**name, &**value));
        Self { scheduler: scheduler(attempt), variables: logged.chain(implied).chain(inspected).collect(), traits }
    }

    pub fn has(&self, wanted: Trait) -> bool {
        self.traits.contains(&wanted)
    }
}

/// The ranks run one program, so the first and the last processes stand for all.
fn traits(attempt: &Attempt<'_>) -> Vec<Trait> {
    const ENOUGH: usize = 16;
    static FINDER: LazyLock<(AhoCorasick, Vec<Trait>)> = LazyLock::new(|| {
        let (words, traits): (Vec<&str>, _) =
            SIGNS.iter().flat_map(|&(own, words)| words.iter().map(move |&word| (word, own))).unzip();
        (AhoCorasick::builder().ascii_case_insensitive(true).build(words).expect("a few short literals"), traits)
    });
    let mut found = Vec::new();
    let mut look = |text: &str| {
        for hit in FINDER.0.find_overlapping_iter(text) {
            found.extend(Some(FINDER.1[hit.pattern()]).filter(|own| !found.contains(own)));
        }
    };
    let count = attempt.processes.len();
    for process in (0..count).filter(|&at| at < ENOUGH || at + ENOUGH >= count).map(|at| &attempt.processes[at]) {
        for fact in process.observations.iter().take(256).map(|&index| attempt.observations[index].fact) {
            look(&fact.line.text);
            fact.matches().for_each(|(found, _)| look(&attempt.rules[found.rule].id));
            fact.frames().iter().for_each(|frame| look(&frame.file));
        }
        process.closing().for_each(|(_, remark)| look(&remark.line.text));
        process.steps.last().and_then(|last| last.step.text.as_deref()).into_iter().for_each(&mut look);
    }
    // Only PyTorch writes dumps, traces and snapshots that firstfault reads.
    let is_of_torch =
        |content: &Content| matches!(content, Content::Recording(_) | Content::Trace(_) | Content::Snapshot(_));
    found.extend(attempt.files.iter().any(|file| is_of_torch(&file.content)).then_some(Trait::PyTorch));
    found
}

/// The scheduler whose messages, records or file names are among the files.
pub fn scheduler(attempt: &Attempt<'_>) -> Option<&'static str> {
    const BY_TOPIC: [(&str, &str); 9] = [
        ("slurm", "Slurm"),
        ("srun", "Slurm"),
        ("submitit", "Slurm"),
        ("pbs", "PBS"),
        ("lsf", "LSF"),
        ("jsrun", "LSF"),
        ("sge", "Grid Engine"),
        ("flux", "Flux"),
        ("kubernetes", "Kubernetes"),
    ];
    let of_topic = |topic: &str| BY_TOPIC.iter().find(|(own, _)| *own == topic).map(|(_, name)| *name);
    let topics = attempt.observations.iter().flat_map(|observation| observation.fact.matches());
    let mut topics = topics.filter_map(|(found, _)| attempt.rules[found.rule].id.split('.').next());
    let names =
        attempt.files.iter().take(64).flat_map(|file| file.name.rsplit('/').next()?.split(['-', '_', '.']).next());
    let recorded = (!attempt.outcome.records.is_empty()).then_some("Slurm");
    recorded.or_else(|| topics.find_map(of_topic)).or_else(|| names.filter(|name| *name == "slurm").find_map(of_topic))
}
