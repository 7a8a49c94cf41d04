//! Takes out of a finding's advice what does not apply to this job, or has been done already.

use super::circumstances::{Circumstances, Trait};
use crate::Finding;

/// Advice that names one of these is only for a job with that trait.
const NEEDS: [(Trait, &[&str]); 2] = [
    (Trait::Python, &["PYTHON", "py-spy"]),
    (Trait::PyTorch, &["TORCH_", "torch.", "PyTorch", "DataLoader", "num_workers", "init_process_group", "pin_memory"]),
];

/// How each scheduler shows its record of a job.
const RECORDS: [(&str, &str); 5] = [
    ("PBS", "`qstat -xf`"),
    ("LSF", "`bhist -l`"),
    ("Grid Engine", "`qacct -j`"),
    ("Flux", "`flux job eventlog`"),
    ("Kubernetes", "`kubectl describe pod`"),
];

const FOR_AMD: [(&str, &str); 6] = [
    ("an Xid", "amdgpu's errors"),
    ("nvidia-smi", "rocm-smi"),
    ("CUDA_LAUNCH_BLOCKING=1", "AMD_SERIALIZE_KERNEL=3"),
    ("compute-sanitizer", "rocgdb"),
    ("a CUDA error", "a HIP error"),
    ("nccl-tests", "rccl-tests"),
];

pub fn to_job(finding: &mut Finding, job: &Circumstances<'_>) {
    let mut advice = std::mem::take(&mut finding.advice);
    if let Some((_, command)) = RECORDS.iter().find(|(name, _)| job.scheduler == Some(name)) {
        advice = advice.replace("`sacct -j`", command).replace("ask sacct", &format!("ask {command}"));
    }
    if job.has(Trait::AmdGpu) {
        advice = FOR_AMD.iter().fold(advice, |advice, (nvidias, own)| advice.replace(nvidias, own));
    }
    let is_quoted = !finding.last_words.is_empty();
    let fits = |clause: &str| applies(clause, job) && !(is_quoted && asks_to_read(clause));
    finding.advice = without_clauses(&advice, fits);
    let has_nccl = job.has(Trait::Python) || job.has(Trait::Nccl);
    finding.settings.retain(|setting| applies(setting, job) && (has_nccl || !setting.starts_with("NCCL_")));
}

/// Whether advice sends the reader to the lines before the fault, which a report can quote.
pub fn asks_to_read(advice: &str) -> bool {
    ["Read the lines above", "Read the last lines", "Read what that rank printed"]
        .iter()
        .any(|start| advice.starts_with(start))
}

fn applies(clause: &str, job: &Circumstances<'_>) -> bool {
    let names = |terms: &[&str]| terms.iter().any(|term| clause.contains(term));
    let lacks_trait = NEEDS.iter().any(|(needed, terms)| names(terms) && !job.has(*needed));
    let is_for_slurm = names(&["sacct", "scontrol", "sbatch", "--mem,", "--time "]);
    let is_for_nvidia = names(&["Xid", "nvidia-smi", "CUDA_", "NCCL_", "nccl-tests"]);
    !(lacks_trait
        || (is_for_slurm && job.scheduler.is_some_and(|name| name != "Slurm"))
        || (is_for_nvidia && job.has(Trait::OtherAccelerator))
        || is_set_already(clause, job))
}

/// `NAME=value` where the log shows just that, and `Set NAME` where it shows any value.
fn is_set_already(clause: &str, job: &Circumstances<'_>) -> bool {
    let words = || clause.split([' ', '(', ')', '`']).map(|word| word.trim_end_matches([',', '.', ';']));
    let mut assigned = words().filter_map(|word| word.split_once('=')).peekable();
    let is_set = |(name, value): (&str, &str)| {
        job.variables.get(name).is_some_and(|set| set.eq_ignore_ascii_case(value) || (value, *set) == ("WARN", "INFO"))
    };
    let mut to_set = words().zip(words().skip(1)).filter(|(verb, _)| verb.eq_ignore_ascii_case("set"));
    (assigned.peek().is_some() && assigned.all(is_set)) || to_set.any(|(_, name)| job.variables.contains_key(name))
}

/// Keeps the clauses that `fits` accepts, and mends the seams.
fn without_clauses(advice: &str, fits: impl Fn(&str) -> bool) -> String {
    const JOINTS: [&str; 4] = ["; ", ", and ", ", or ", ", then "];
    let mut sentences = Vec::new();
    for sentence in advice.split_inclusive(". ").map(str::trim_end) {
        let (mut kept, mut joint, mut rest, mut is_whole) = (String::new(), "", sentence, true);
        loop {
            let next = JOINTS.iter().filter_map(|joint| Some((rest.find(joint)?, *joint))).min();
            let clause = next.map_or(rest, |(at, _)| &rest[..at]);
            // What is left of a sentence that starts with a condition would be advised without it.
            if !fits(clause) && clause.starts_with("If ") {
                is_whole = false;
                break;
            }
            is_whole &= fits(clause);
            kept.extend([if kept.is_empty() { "" } else { joint }, clause].into_iter().filter(|_| fits(clause)));
            let Some((at, next)) = next else { break };
            (joint, rest) = (next, &rest[at + next.len()..]);
        }
        if !is_whole && let Some(first) = kept.get_mut(..1) {
            first.make_ascii_uppercase();
            kept = format!("{}.", kept.trim_end_matches('.'));
        }
        sentences.extend((!kept.is_empty()).then_some(kept));
    }
    sentences.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clause_goes_and_the_sentence_stays_whole() {
        let without = |advice| without_clauses(advice, |clause| !clause.contains('X'));
        assert_eq!(without("Rerun with X, and read the log. Report it."), "Read the log. Report it.");
        assert_eq!(without("Raise the limit, or use X; check it."), "Raise the limit; check it.");
        assert_eq!(without("Retry. If it recurs, set X, and wait."), "Retry.");
        assert_eq!(without("nvidia-smi shows it; retry"), "nvidia-smi shows it; retry");
    }
}
