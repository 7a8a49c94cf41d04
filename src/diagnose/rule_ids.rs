//! The rules of `patterns/` that analyzers name. Most analyzers go by tags instead, which a site's rules can have too.

macro_rules! rule_ids {
    ($($name:ident = $id:literal,)*) => {
        $(pub const $name: &str = $id;)*

        #[test]
        fn each_is_the_id_of_a_built_in_rule() {
            let rules = crate::rules::RuleSet::load(&[]).unwrap();
            $(assert!(rules.find($name).is_some(), "there is no rule {}", $name);)*
        }
    };
}

rule_ids! {
    CUDA_DEVICE_ASSERT = "cuda.device-assert",
    CUDA_LAUNCH_FAILURE = "cuda.launch-failure",
    GLOO_TIMEOUT = "gloo.timeout",
    KERNEL_OOM_KILL = "kernel.oom-kill",
    KUBERNETES_OOM_KILLED = "kubernetes.oom-killed",
    NCCL_BLOCKING_WAIT_TIMEOUT = "nccl.blocking-wait-timeout",
    NCCL_TIMEOUT = "nccl.timeout",
    NCCL2_TIMEOUT = "nccl2.timeout",
    RAS_UNREACHABLE = "ras.unreachable",
    SHELL_KILLED = "shell.killed",
    SLURM_CANCELLED = "slurm.cancelled",
    SLURM_JOB_OUT_OF_MEMORY = "slurm.job-out-of-memory",
    SLURM_NODE_FAILURE = "slurm.node-failure",
    SLURM_OOM_KILL = "slurm.oom-kill",
    SLURM_PREEMPTED = "slurm.preempted",
    SLURM_REQUEUED = "slurm.requeued",
    SLURM_SOME_NODE_FAILED = "slurm.some-node-failed",
    SLURM_TASK_OUT_OF_MEMORY = "slurm.task-out-of-memory",
    SLURM_TIME_LIMIT = "slurm.time-limit",
}
