//! Finds what most ranks lose their time to.

use super::arrivals::Arrivals;
use super::measure::{doing, percent, share, time};
use super::remedy;
use super::worker::Worker;
use crate::Limit;
use crate::diagnose::candidate::Candidate;
use crate::job::Attempt;
use crate::read::trace::Activity;
use crate::rules::wordings::{self, Wording};
use crate::rules::{Strength, Tag};

/// An opportunity that costs this share of the step makes the job slow.
const SLOW_SHARE: f64 = 0.35;
/// One step with fewer kernels than this shows little but start-up.
const MIN_KERNELS: f64 = 100.0;
/// By this step, a model's first compilations are over.
const WARM_STEP: u64 = 10;

/// One way in which one worker loses time.
struct Loss {
    limit: Limit,
    remedy: &'static Wording,
    /// Of the step.
    share: f64,
    title: String,
    detail: String,
}

type Check = fn(&Worker<'_>, &Arrivals) -> Option<Loss>;

/// The limit, and a warning for each loss that at least half of the workers have; largest first.
pub fn find<'a>(attempt: &Attempt<'_>, workers: &[Worker<'a>], arrivals: &[Arrivals]) -> (Limit, Vec<Candidate<'a>>) {
    let judged: Vec<_> = workers.iter().zip(arrivals).filter(|(worker, _)| shows_enough(worker)).collect();
    let mut checks: Vec<Check> = vec![input, compilation, synchronization, launches, host_work, unused_gpu, precision];
    if !workers.iter().any(|worker| worker.straggler) {
        checks.push(communication);
    }
    let mut common: Vec<(&Worker<'a>, Loss, usize)> = Vec::new();
    for check in checks {
        let hit = judged.iter().filter(|(worker, _)| !worker.straggler);
        let mut losses: Vec<_> = hit.filter_map(|&(worker, own)| Some((worker, check(worker, own)?))).collect();
        let count = losses.len();
        if count > 0 && count * 2 >= judged.len() {
            losses.sort_by(|a, b| a.1.share.total_cmp(&b.1.share));
            let (worker, loss) = losses.swap_remove(count / 2);
            common.push((worker, loss, count));
        }
    }
    common.sort_by(|a, b| b.1.share.total_cmp(&a.1.share));

    let wasteful = common.iter().map(|(_, loss, _)| loss.limit).find(|&limit| limit != Limit::GpuCompute);
    let limit = wasteful.unwrap_or_else(|| busy(judged.iter().map(|&(worker, _)| worker)));
    let warnings = common.into_iter().map(|(worker, loss, count)| {
        let mut candidate = remedy::warning(loss.remedy, &loss.title);
        let passes = [wordings::OPPORTUNITY_COMPILATION, wordings::OPPORTUNITY_FULL_PRECISION].contains(loss.remedy);
        if remedy::is_defect(loss.remedy) || (loss.share >= SLOW_SHARE && !passes) {
            candidate = candidate.tagged(Tag::Slow);
        }
        candidate.evidence.push(worker.cite(attempt));
        candidate.details.push(loss.detail);
        if judged.len() > 1 {
            candidate.details.push(format!("{count} of {} traced ranks show this.", judged.len()));
        }
        if worker.steady().count() == 1 {
            candidate.strength = Strength::Vague;
            candidate.details.push("The trace marks no repeated steps, so this may be start-up.".to_owned());
        }
        candidate
    });
    (limit, warnings.collect())
}

fn shows_enough(worker: &Worker<'_>) -> bool {
    let few_kernels = worker.own.gpu.is_some() && worker.per_step(|step| step.kernels.into()) < MIN_KERNELS;
    let brief = worker.steps.len() == 1 && (few_kernels || worker.own.gpu.is_none()) && worker.step.total_ms < 1000.0;
    !worker.trace.partial && !brief && worker.own.position.is_none()
}

/// The limit of a job that loses no time to speak of.
fn busy<'w>(workers: impl Iterator<Item = &'w Worker<'w>>) -> Limit {
    let mut limits = workers.map(|worker| match share(worker.step.compute_ms, worker.step.total_ms) {
        0.6.. if worker.own.gpu.is_some() => Limit::GpuCompute,
        0.6.. if !worker.own.drives_gpu => Limit::Cpu,
        _ => Limit::Unknown,
    });
    limits.find(|&limit| limit != Limit::Unknown).unwrap_or_default()
}

/// The share of the step, if it is worth a finding. A trace of the CPU alone has to show more, and one that
/// hides a GPU cannot tell what that did meanwhile.
fn notable(worker: &Worker<'_>, ms: f64, with_gpu: f64, without: f64) -> Option<f64> {
    let least = if worker.own.gpu.is_some() { with_gpu } else { without };
    Some(share(ms, worker.step.total_ms)).filter(|&share| share >= least && (!worker.gpu_is_hidden() || share >= 0.5))
}

fn longest<'a>(activities: impl Iterator<Item = &'a Activity>) -> String {
    let named: Vec<String> = activities.take(3).map(|own| format!("{} ({})", doing(own), time(own.ms))).collect();
    named.join(", ")
}

fn mentions(activity: &Activity, text: &str) -> bool {
    activity.name.contains(text) || activity.within.as_ref().is_some_and(|within| within.contains(text))
}

fn input(worker: &Worker<'_>, _: &Arrivals) -> Option<Loss> {
    let share = notable(worker, worker.step.input_ms, 0.1, 0.25)?;
    let uses = |loader| worker.own.activities.iter().any(|activity| mentions(activity, loader));
    let remedy = match () {
        () if uses("_SingleProcessDataLoaderIter") => &wordings::PERFORMANCE_INPUT,
        () if uses("_MultiProcessingDataLoaderIter") => &wordings::PERFORMANCE_INPUT_WORKERS,
        () => &wordings::PERFORMANCE_INPUT_CUSTOM_LOADER,
    };
    let waits = worker.steady().filter(|(_, step)| step.time.input_ms >= worker.step.input_ms / 4.0).count();
    let steps = worker.steady().count();
    // A new epoch starts its workers once.
    (waits > 1 || steps < 4).then(|| Loss {
        limit: Limit::Input,
        remedy,
        share,
        title: format!("Waiting for input takes {} of each step", percent(share)),
        detail: format!(
            "The loop waits for its batch in {waits} of {steps} steps, for {} of a {} step on average.",
            time(worker.step.input_ms),
            time(worker.step.total_ms)
        ),
    })
}

fn compilation(worker: &Worker<'_>, _: &Arrivals) -> Option<Loss> {
    let steps = worker.steps.values();
    let compiling_ms: f64 = steps.clone().map(|step| step.compile_ms).sum();
    let share = share(compiling_ms, steps.clone().map(|step| step.time.total_ms).sum());
    let compiling = steps.filter(|step| step.compile_ms > step.time.total_ms / 20.0);
    let count = compiling.clone().count();
    let recurs = count > 2 || compiling.filter(|step| step.number >= Some(WARM_STEP)).count() > 1;
    (share >= 0.1).then(|| Loss {
        limit: Limit::Compilation,
        remedy: if recurs { &wordings::PERFORMANCE_RECOMPILATION } else { &wordings::OPPORTUNITY_COMPILATION },
        share,
        title: format!(
            "{} takes {} of the traced time",
            if recurs { "Recompiling" } else { "Compiling" },
            percent(share)
        ),
        detail: format!("{count} of {} steps compile, for {} in all.", worker.steps.len(), time(compiling_ms)),
    })
}

fn synchronization(worker: &Worker<'_>, _: &Arrivals) -> Option<Loss> {
    let share = notable(worker, worker.step.sync_ms, 0.15, f64::INFINITY)?;
    let copies = worker.own.activities.iter().filter(|activity| activity.on_gpu && activity.name.starts_with("Memcpy"));
    let copying_ms: f64 = copies.clone().map(|copy| copy.ms).sum();
    let (remedy, what, detail) = match worker.own.blockers.first() {
        Some(call) if copying_ms < worker.step.sync_ms / 2.0 => {
            let detail =
                format!("The CPU blocks in {}, {:.0} times a step, for {}.", call.name, call.calls, time(call.ms));
            (&wordings::OPPORTUNITY_SYNCHRONIZATION, "Blocking calls leave", detail)
        }
        _ => (
            &wordings::OPPORTUNITY_SYNCHRONIZATION_COPIES,
            "Copies to and from the host leave",
            format!("Per step: {}.", longest(copies)),
        ),
    };
    let title = format!("{what} the GPU waiting for {} of each step", percent(share));
    Some(Loss { limit: Limit::Synchronization, remedy, share, title, detail })
}

fn launches(worker: &Worker<'_>, _: &Arrivals) -> Option<Loss> {
    let (gaps_ms, kernels) = (worker.per_step(|step| step.short_gaps_ms), worker.per_step(|step| step.kernels.into()));
    let lost = notable(worker, gaps_ms, 0.25, f64::INFINITY).filter(|_| kernels >= 10.0)?;
    Some(Loss {
        limit: Limit::LaunchOverhead,
        remedy: &wordings::OPPORTUNITY_LAUNCH_OVERHEAD,
        share: lost,
        title: format!("The GPU waits for kernel launches for {} of each step", percent(lost)),
        detail: format!(
            "A step launches {kernels:.0} kernels of {} on average; the short gaps between them add up to {}.",
            time(share(worker.step.compute_ms, kernels)),
            time(gaps_ms)
        ),
    })
}

fn host_work(worker: &Worker<'_>, _: &Arrivals) -> Option<Loss> {
    let ms = worker.step.idle_ms - worker.per_step(|step| step.short_gaps_ms + step.compile_ms);
    let share = notable(worker, ms, 0.25, 0.6).filter(|_| !worker.gpu_is_hidden())?;
    let what = if worker.own.gpu.is_some() { "The GPU waits for the CPU" } else { "No operator runs" };
    let explained = |activity: &Activity| mentions(activity, "DataLoader") || mentions(activity, "dynamo_timed");
    let on_host = worker.own.activities.iter().filter(|activity| !activity.on_gpu && !explained(activity));
    Some(Loss {
        limit: Limit::Cpu,
        remedy: &wordings::OPPORTUNITY_HOST_WORK,
        share,
        title: format!("{what} for {} of each step", percent(share)),
        detail: format!("Per step, the CPU is longest in {}.", longest(on_host)),
    })
}

fn communication(worker: &Worker<'_>, arrivals: &Arrivals) -> Option<Loss> {
    let transfer = if arrivals.shared > 0 { share(arrivals.transfer_ms, arrivals.own_ms) } else { 1.0 };
    // Ranks on shared CPU cores wait for each other by chance, so there only the transfer counts.
    let counted = worker.step.communication_ms * if worker.own.gpu.is_some() { 1.0 } else { transfer };
    notable(worker, counted, 0.2, 0.5).filter(|_| !worker.gpu_is_hidden())?;
    let lost = share(worker.step.communication_ms, worker.step.total_ms);
    let mut detail = format!("Collectives per step: {:.0}", worker.per_step(|step| step.collectives.len() as f64));
    if let Some(overlap) = worker.own.gpu.as_ref().and_then(|gpu| gpu.overlap_percent) {
        detail += &format!("; compute hides {overlap:.0}% of their time");
    }
    detail += &match arrivals.shared {
        0 => ". Without its peers' traces, transfer cannot be told from waiting for a slow rank.".to_owned(),
        _ => format!(
            ". At least {} of it is waiting for a peer, but no one rank is always late.",
            percent(1.0 - transfer)
        ),
    };
    let title = format!("Communication that nothing hides takes {} of each step", percent(lost));
    Some(Loss { limit: Limit::Communication, remedy: &wordings::OPPORTUNITY_COMMUNICATION, share: lost, title, detail })
}

fn unused_gpu(worker: &Worker<'_>, _: &Arrivals) -> Option<Loss> {
    const HEAVY: [&str; 6] = ["mm", "matmul", "linear", "conv", "attention", "einsum"];
    let device = worker.trace.device.as_ref().filter(|_| !worker.own.drives_gpu)?;
    let heavy = worker.own.activities.iter().filter(|activity| {
        activity.name.starts_with("aten::")
            && HEAVY.iter().any(|part| activity.name.contains(part))
            && activity.ms >= activity.calls
    });
    let share = notable(worker, heavy.clone().map(|own| own.ms).sum(), 0.0, 0.4)?;
    Some(Loss {
        limit: Limit::Cpu,
        remedy: &wordings::OPPORTUNITY_UNUSED_GPU,
        share,
        title: "The model computes on the CPU, although the host has a GPU".to_owned(),
        detail: format!("The trace lists {device} but holds no kernel. Per step: {}.", longest(heavy)),
    })
}

fn precision(worker: &Worker<'_>, _: &Arrivals) -> Option<Loss> {
    // Older GPUs have neither TF32 nor bfloat16; kernels are named after the generation that they are for.
    const PLAIN: [&str; 4] = ["ampere_sgemm", "cutlass_80_simt_sgemm", "sm80_xmma_gemm_f32f32_f32f32", "hopper_sgemm"];
    let plain = worker.own.activities.iter().filter(|activity| PLAIN.iter().any(|name| activity.name.contains(name)));
    let share = notable(worker, plain.clone().map(|own| own.ms).sum(), 0.3, f64::INFINITY)?;
    Some(Loss {
        limit: Limit::GpuCompute,
        remedy: &wordings::OPPORTUNITY_FULL_PRECISION,
        share,
        title: format!("FP32 matrix products take {} of each step", percent(share)),
        detail: format!("Per step: {}.", longest(plain)),
    })
}
