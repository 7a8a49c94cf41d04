//! What to try against each kind of waste, why, at what price, and how to tell that it worked.

use std::borrow::Cow;

use crate::diagnose::candidate::Candidate;
use crate::rules::{Strength, Tag};
use crate::{Category, Role};

pub struct Remedy {
    /// Under `opportunity.` if the cost is measured but may be the price of the workload.
    pub rule: &'static str,
    category: Category,
    why: &'static str,
    experiment: &'static str,
    trade_off: &'static str,
    confirmation: &'static str,
}

impl Remedy {
    pub fn is_defect(&self) -> bool {
        !self.rule.starts_with("opportunity.")
    }

    pub fn is_behind(&self, warning: &Candidate<'_>) -> bool {
        warning.meaning == self.why
    }

    pub fn warning<'a>(&self, title: &str) -> Candidate<'a> {
        let Self { experiment, trade_off, confirmation, .. } = self;
        Candidate {
            rule: self.rule,
            role: Role::Warning,
            category: self.category,
            strength: if self.is_defect() { Strength::Direct } else { Strength::Indirect },
            title: if self.is_defect() { title.to_owned() } else { format!("{title} (an opportunity)") }.into(),
            meaning: Cow::Borrowed(self.why),
            advice: format!("Try first: {experiment}. Trade-off: {trade_off}. It worked if {confirmation}.").into(),
            ..Candidate::default()
        }
        .tagged(Tag::Measured)
    }
}

pub const INPUT_IN_PROCESS: Remedy = Remedy {
    rule: "performance.input",
    category: Category::Performance,
    why: "The loader has no workers, so each batch is prepared while the training loop waits. Workers prepare the \
          next batches during the current step.",
    experiment: "DataLoader(num_workers=4, persistent_workers=True)",
    trade_off: "each worker takes a CPU core and its own share of host memory",
    confirmation: "input wait falls below 5% of the step in a new trace (--baseline compares the two)",
};

pub const INPUT_WORKERS: Remedy = Remedy {
    why: "The loader's workers deliver batches more slowly than the steps use them. More workers help if they are \
          short of CPU, and change nothing if they wait for storage.",
    experiment: "double num_workers; if the wait stays, copy the data to a local disk",
    ..INPUT_IN_PROCESS
};

pub const INPUT_CUSTOM: Remedy = Remedy {
    why: "The training loop waits while its next batch is fetched. Fetching ahead hides that behind the current step.",
    experiment: "reuse one cached batch for a few steps to see the ceiling, then fetch ahead in the background",
    trade_off: "the batches in flight take host memory",
    ..INPUT_IN_PROCESS
};

pub const RECOMPILATION: Remedy = Remedy {
    rule: "performance.recompilation",
    category: Category::Performance,
    why: "torch.compile compiles again whenever a guard fails, most often on a new input shape. With stable guards it \
          compiles once.",
    experiment: "run with TORCH_LOGS=recompiles to see the guard, then pad that dimension or mark it dynamic",
    trade_off: "padding wastes some compute, and dynamic shapes give slower kernels",
    confirmation: "no step after warm-up compiles",
};

pub const WARM_UP: Remedy = Remedy {
    rule: "opportunity.compilation",
    category: Category::Performance,
    why: "The first steps of a compiled model include its compilation, which a long run pays only once. A kept cache \
          lets the next run skip most of it.",
    experiment: "keep TORCHINDUCTOR_CACHE_DIR between runs, and profile later steps to see the steady state",
    trade_off: "the cache takes disk space and is tied to the PyTorch version and GPU model",
    confirmation: "the first step of the next run is much shorter",
};

pub const SYNCHRONIZATION: Remedy = Remedy {
    rule: "opportunity.synchronization",
    category: Category::Performance,
    why: "A blocking call lets the GPU's queue run dry, and the GPU then waits for the CPU to launch more. Without \
          the call the CPU stays ahead.",
    experiment: "remove the blocking call named above, or make it once in many steps; \
                 torch.cuda.set_sync_debug_mode(\"warn\") shows its line",
    trade_off: "values that the host reads, such as the logged loss, arrive later or less often",
    confirmation: "host synchronisation and step time both fall in a new trace (--baseline compares the two)",
};

pub const COPIES: Remedy = Remedy {
    why: "The GPU computes nothing while these copies run. A copy from pinned memory on its own stream can run beside \
          the previous step's kernels.",
    experiment: "copy the next batch on a side stream, with pin_memory=True and non_blocking=True",
    trade_off: "pinned memory cannot be swapped, and one more batch stays on the GPU",
    ..SYNCHRONIZATION
};

pub const LAUNCH_OVERHEAD: Remedy = Remedy {
    rule: "opportunity.launch-overhead",
    category: Category::Performance,
    why: "The GPU finishes each kernel before the CPU has launched the next. A CUDA graph launches them all in one \
          call. Profiling itself widens these gaps, most with stacks or shapes recorded.",
    experiment: "torch.compile(model, mode=\"reduce-overhead\"), or a larger batch",
    trade_off: "graphs need fixed shapes and more memory; a larger batch changes the optimisation",
    confirmation: "idle time falls in a new trace, and samples per second rise with the profiler off",
};

pub const HOST_WORK: Remedy = Remedy {
    rule: "opportunity.host-work",
    category: Category::Performance,
    why: "The step waits for code on the CPU. Whatever is taken out of that code comes off the step.",
    experiment: "profile with with_stack=True to find the function behind the longest item, then cache it or run it \
                 less often",
    trade_off: "work moved to a background thread or done less often gives its results later",
    confirmation: "idle time and step time fall by about that item's length (--baseline compares the two)",
};

pub const COMMUNICATION: Remedy = Remedy {
    rule: "opportunity.communication",
    category: Category::Performance,
    why: "Nothing computes during this communication. Fewer exchanges per sample, or more compute beside them, \
          shorten the step.",
    experiment: "double the work between exchanges: a larger micro-batch, or gradient accumulation under no_sync()",
    trade_off: "it takes more memory, and a larger global batch changes the optimisation",
    confirmation: "exposed communication takes a smaller share of the step and samples per second rise",
};

pub const FULL_PRECISION: Remedy = Remedy {
    rule: "opportunity.full-precision",
    category: Category::Performance,
    why: "These kernels multiply in full FP32, which leaves the tensor cores unused.",
    experiment: "torch.set_float32_matmul_precision(\"high\"), or autocast to bfloat16",
    trade_off: "products keep fewer digits, so compare the loss curves",
    confirmation: "the sgemm kernels are gone and compute time falls (--baseline compares the two)",
};

pub const UNUSED_GPU: Remedy = Remedy {
    rule: "opportunity.unused-gpu",
    category: Category::Performance,
    why: "Matrix operators that take milliseconds on the CPU's side are computing there; launching them on a GPU takes \
          microseconds.",
    experiment: "print next(model.parameters()).device, and move the model and its inputs to the GPU",
    trade_off: "the model and its batch must fit in GPU memory",
    confirmation: "a new trace holds kernels and the step is shorter",
};

pub const SLOW_COMPUTE: Remedy = Remedy {
    rule: "performance.straggler",
    category: Category::Straggler,
    why: "A collective ends only after its last member arrives, so every rank runs at this one's pace. It either has \
          more work or a slower device; moving it tells which.",
    experiment: "rerun with this rank on another device or node; if the delay follows the rank, even out its work \
                 (sequence lengths, rank-only branches)",
    trade_off: "it costs a restart, and a spare device",
    confirmation: "all ranks wait about equally long in collectives, and the step is shorter by up to the delay",
};

pub const MORE_WORK: Remedy = Remedy {
    why: "A collective ends only after its last member arrives, and this one makes more calls than its peers: it has \
          more work, not a slower device.",
    experiment: "find the branch or the data that gives this rank the extra calls, and spread or drop that work",
    trade_off: "balancing batches by cost changes the order of the data",
    ..SLOW_COMPUTE
};

pub const SLOW_INPUT: Remedy = Remedy {
    why: "A collective ends only after its last member arrives, so every rank waits for this one's data.",
    experiment: "give this rank another rank's shard; if it stays slow, check its host's storage and free CPU cores",
    trade_off: "the order of the data changes",
    ..SLOW_COMPUTE
};

pub const SLOW_HOST: Remedy = Remedy {
    why: "A collective ends only after its last member arrives, so every rank waits for the host code that holds this \
          one up.",
    experiment: "turn off what only this rank does (logging, saving, evaluation); if there is nothing, check its \
                 CPU binding and what else runs on its host",
    trade_off: "that work must then be done less often, or in the background",
    ..SLOW_COMPUTE
};

pub const SLOW_STAGE: Remedy = Remedy {
    rule: "performance.slow-stage",
    category: Category::Straggler,
    why: "A pipeline runs at the pace of its slowest stage. Every replica of this one is slow, which points to how \
          the model is split and not to a machine.",
    experiment: "move a layer from this stage to the lightest one",
    trade_off: "that stage needs more memory, and checkpoints may need resharding",
    confirmation: "the stages compute for about equally long and the step is shorter",
};

pub const SLOWDOWN: Remedy = Remedy {
    rule: "performance.slowdown",
    category: Category::Performance,
    why: "Unless the batch size or sequence length was raised there, something changed under the job: a throttled \
          GPU, a congested link or file system, or state that piles up.",
    experiment: "save nvidia-smi -q from every node and profile a few steps on all ranks, then restart from a checkpoint",
    trade_off: "a restart loses the steps since that checkpoint",
    confirmation: "steps take as long as they did before",
};

pub const SLOW_IN_LOGS: Remedy = Remedy {
    rule: "performance.slow-rank",
    why: "Ranks that exchange gradients run at the slowest one's pace. A log does not say what its timer covers: if it \
          includes collectives, these ranks may be the ones that wait.",
    experiment: "profile a few steps on all ranks, or rerun with these ranks on another node",
    confirmation: "all ranks log about the same step time",
    ..SLOW_COMPUTE
};

pub const THROTTLED: Remedy = Remedy {
    experiment: "rerun without that host, and have its cooling and power supply checked",
    trade_off: "it costs a restart, and a spare node",
    confirmation: "the step is shorter and nvidia-smi -q -d PERFORMANCE shows no active slowdown",
    ..SLOWDOWN
};

pub const RETAINED: Remedy = Remedy {
    rule: "memory.retained",
    category: Category::GpuOom,
    why: "Something keeps a tensor from every step, often a loss or output stored with its graph. At this rate the GPU \
          fills up however small the batch is.",
    experiment: "find what still refers to the tensors made at that line, and store .item() or .detach().cpu() instead",
    trade_off: "each such copy makes the CPU wait for the GPU",
    confirmation: "torch.cuda.memory_allocated() is the same at the start of every step",
};

/// Without a backward pass, it may be a cache that is meant to grow.
pub const GROWING_CACHE: Remedy = Remedy {
    rule: "opportunity.growing-memory",
    why: "Every forward pass leaves tensors behind. That is expected of a cache that is meant to grow, and a leak \
          otherwise.",
    experiment: "run under torch.inference_mode(), and move the results that are kept to the CPU",
    ..RETAINED
};

pub const FRAGMENTATION: Remedy = Remedy {
    rule: "opportunity.fragmentation",
    category: Category::GpuOom,
    why: "Free pieces of partly used segments can be neither joined nor given back. Expandable segments can do both.",
    experiment: "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
    trade_off: "mapping memory makes the first steps slower, and sharing tensors between processes may not work",
    confirmation: "reserved memory stays close to the peak that is allocated",
};

pub const CAPACITY: Remedy = Remedy {
    rule: "memory.snapshot-out-of-memory",
    category: Category::GpuOom,
    why: "The live tensors and the request together did not fit, so the largest owners have to shrink.",
    experiment: "shrink the largest owner above",
    trade_off: "less memory usually costs time",
    confirmation: "the step completes, with a lower peak in a new snapshot (--baseline compares the two)",
};

pub const CAPACITY_ACTIVATIONS: Remedy = Remedy {
    why: "Activations are the largest part of what was live, and they grow with the micro-batch.",
    experiment: "halve the micro-batch and accumulate gradients, or checkpoint the modules above",
    trade_off: "small batches use the GPU less well, and checkpointing runs the forward pass twice",
    ..CAPACITY
};

pub const CAPACITY_STATE: Remedy = Remedy {
    why: "The model's own state is the largest part of what was live, and a smaller batch does not shrink it.",
    experiment: "shard parameters, gradients and optimizer state over the ranks (FSDP or ZeRO)",
    trade_off: "every step communicates more",
    ..CAPACITY
};

pub const CAPACITY_FRAGMENTED: Remedy =
    Remedy { rule: CAPACITY.rule, confirmation: "the step completes with the same batch", ..FRAGMENTATION };

pub const CAPACITY_RETAINED: Remedy = Remedy { rule: CAPACITY.rule, ..RETAINED };
