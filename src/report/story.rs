//! The sentences that every format opens with, so that all of them tell the same story.

use std::collections::BTreeSet;

use super::words::{self, count, sentence};
use super::{mentions, performance};
use crate::ranges::{fold_hosts, name_ranks};
use crate::{
    ActionKind, Category, Ending, Evidence, Finding, Frame, HeadlineKind, LastWords, Phase, Report, Role, Sensitive,
    Verdict,
};

pub struct Story<'a> {
    pub mood: Mood,
    pub headline: &'a str,
    /// `gpu_oom, high confidence`.
    pub tag: String,
    /// Where and when.
    pub place: String,
    /// The finding that the headline is about.
    pub lead: Option<&'a Finding>,
    /// What to quote of it.
    pub evidence: Vec<&'a Evidence>,
    pub others: &'a [Finding],
    /// None is empty.
    pub parts: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mood {
    Failed,
    Inconclusive,
    Slow,
    /// Nothing failed, and nothing shows that the job finished.
    Open,
    Healthy,
}

/// A labelled group of sentences, the most important first.
pub struct Part {
    pub label: &'static str,
    pub items: Vec<String>,
    /// How many items a summary of one screen has room for.
    pub room: usize,
}

impl<'a> Story<'a> {
    pub fn of(report: &'a Report) -> Self {
        let kind = report.kind_of_headline();
        let is_slow = kind == HeadlineKind::Slowness;
        let lead =
            report.findings.first().filter(|_| report.verdict != Verdict::Healthy || kind != HeadlineKind::Ending);
        let (mood, tag) = match (report.verdict, lead) {
            (Verdict::Failed, Some(cause)) => (Mood::Failed, tag(cause)),
            (Verdict::Failed | Verdict::Inconclusive, _) => (Mood::Inconclusive, "inconclusive".to_owned()),
            (Verdict::Healthy, Some(_)) => (Mood::Slow, if is_slow { "healthy, slow" } else { "healthy" }.to_owned()),
            (Verdict::Healthy, None) if !report.job.finished => (Mood::Open, "healthy".to_owned()),
            (Verdict::Healthy, None) => (Mood::Healthy, "healthy".to_owned()),
        };
        let others = &report.findings[usize::from(lead.is_some())..];
        let measured = report.performance.as_ref().filter(|_| report.verdict == Verdict::Healthy);
        let parts = [
            ("Said", 5, lead.map(last_words).unwrap_or_default()),
            ("Why", 4, lead.map(why).unwrap_or_default()),
            ("Step", 1, measured.map(performance::step).unwrap_or_default()),
            ("Memory", 3, measured.map(performance::fullest).unwrap_or_default()),
            ("Change", 7, changes(report)),
            ("End", 2, ending(report)),
            ("Also", 2, mentions::of_role(Role::Cause, lead, others)),
            (if mood == Mood::Failed { "Then" } else { "Seen" }, 3, mentions::of_role(Role::Symptom, lead, others)),
            ("Before", 2, mentions::of_attempts(others)),
            ("Not", 2, lead.map(|lead| lead.ruled_out.iter().map(|text| sentence(text)).collect()).unwrap_or_default()),
            ("Next", 4, lead.map(|lead| next(report, lead)).unwrap_or_default()),
        ];
        let parts = parts.into_iter().map(|(label, room, items)| Part { label, items, room });
        Self {
            mood,
            headline: &report.headline,
            tag,
            place: lead
                .filter(|lead| mood != Mood::Slow || !lead.hosts.is_empty())
                .map_or_else(|| extent(report), place),
            lead,
            evidence: lead.map(|lead| key_evidence(lead, others)).unwrap_or_default(),
            others,
            parts: parts.filter(|part| !part.items.is_empty()).collect(),
        }
    }
}

pub fn tag(finding: &Finding) -> String {
    match finding.role {
        Role::Cause => format!("{}, {}", finding.category, words::confidence(finding.confidence)),
        Role::Symptom => "symptom".to_owned(),
        Role::Warning => format!("{}, warning", finding.category),
    }
}

/// `gpu0004, GPU 5 · after step 48210 · 2026-03-14 10:03:52`.
pub fn place(finding: &Finding) -> String {
    let hosts = (!finding.hosts.is_empty()).then(|| words::hosts(&finding.hosts));
    let gpus = (1..=4).contains(&finding.gpus.len()).then(|| format!("GPU {}", finding.gpus.join(", ")));
    let machine: Vec<String> = hosts.into_iter().chain(gpus).collect();
    let about = if finding.time_estimated { "about " } else { "" };
    dotted([
        (!machine.is_empty()).then(|| machine.join(", ")),
        finding.phase.and_then(phase).map(str::to_owned),
        finding
            .after_step
            .map(|step| format!("after step {step}{}", if finding.step_is_lower_bound { " or later" } else { "" })),
        match (&finding.time, &finding.time_latest) {
            (Some(time), Some(latest)) => {
                let latest = latest.strip_prefix(time.get(..11).unwrap_or(time)).unwrap_or(latest);
                Some(format!("between {time} and {latest}"))
            }
            (None, Some(latest)) => Some(format!("by {latest}")),
            (time, None) => time.as_ref().map(|time| format!("{about}{time}")),
        },
    ])
}

fn phase(phase: Phase) -> Option<&'static str> {
    match phase {
        Phase::Startup => Some("at start-up"),
        Phase::Loading => Some("while loading"),
        Phase::Training => Some("while training"),
        Phase::Evaluation => Some("while evaluating"),
        Phase::Saving => Some("while saving"),
        Phase::Shutdown => Some("at shutdown"),
        Phase::Other => None,
    }
}

/// `waiting for a lock (x3; rank 1 only, train.log:86)`.
fn last_words(finding: &Finding) -> Vec<String> {
    let quote = |said: &LastWords| {
        let times = if said.count > 1 { format!(" (x{})", said.count) } else { String::new() };
        let who = said.rank.map(|rank| format!("rank {rank}, ")).unwrap_or_default();
        let is_beside = finding.evidence.first().is_some_and(|cited| cited.file == said.line.file);
        let source = said
            .line
            .line
            .filter(|_| is_beside)
            .map_or_else(|| words::source(&said.line), |line| format!("line {line}"));
        format!("{}{times}  [{who}{source}]", words::shorten(&said.message, 140))
    };
    finding.last_words.iter().map(quote).collect()
}

/// How far a job got that did not fail.
fn extent(report: &Report) -> String {
    let job = &report.job;
    dotted([
        // The headline of a job that has not finished gives its step.
        job.last_step
            .filter(|_| job.ending == Ending::Finished || job.ending_evidence.is_none() || report.performance.is_some())
            .map(|step| format!("last step {step}")),
        job.end.as_ref().map(|end| format!("last output {end}")),
    ])
}

fn dotted<const N: usize>(parts: [Option<String>; N]) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// What a finding means, and what these files add. For slowness the measurements are the point, and come first.
pub fn why(finding: &Finding) -> Vec<String> {
    let mut texts: Vec<&String> = finding.details.iter().collect();
    texts.insert(if is_slowness(finding) { texts.len() } else { 0 }, &finding.meaning);
    texts.into_iter().filter(|text| !text.is_empty()).map(|text| sentence(text)).collect()
}

fn is_slowness(finding: &Finding) -> bool {
    finding.role == Role::Warning && matches!(finding.category, Category::Performance | Category::Straggler)
}

/// What differs from the baseline. Of a run that did not fail, its speed is what the reader came for.
fn changes(report: &Report) -> Vec<String> {
    let measured = report.performance.as_ref().and_then(|performance| performance.baseline.as_ref());
    let mut items: Vec<String> = report.differences.iter().flatten().map(|own| own.summary.clone()).collect();
    match measured {
        Some(measured) if !measured.changes.is_empty() => {
            items.insert(if report.verdict == Verdict::Healthy { 0 } else { items.len() }, measured.summary.clone());
        }
        Some(measured) if items.is_empty() => {
            items.push(format!("No logged setting, version or kind of line differs. {}", measured.summary));
        }
        _ => {}
    }
    items
}

/// What a `healthy` verdict is worth.
fn ending(report: &Report) -> Vec<String> {
    const UNPROVEN: &str = "Nothing says that the job finished. It may still be running, or have been killed without \
                            a word: check its exit status.";
    const MAX_QUOTE: usize = 180;
    let Some(proof) = report.job.ending_evidence.as_ref().filter(|_| report.verdict == Verdict::Healthy) else {
        return Vec::new();
    };
    let text = proof.text.trim();
    let cut = if text.chars().count() > MAX_QUOTE { "…" } else { "" };
    let quote = format!("{}: {text:.MAX_QUOTE$}{cut}", words::source(proof));
    [quote].into_iter().chain((report.job.ending == Ending::Unknown).then(|| UNPROVEN.to_owned())).collect()
}

fn next(report: &Report, lead: &Finding) -> Vec<String> {
    let order = match report.action.kind {
        ActionKind::Fix => "Fix before rerunning.".to_owned(),
        // A time limit or a cancellation is somebody's choice, and the advice says what a rerun needs.
        ActionKind::Retry if lead.category == Category::Scheduler => String::new(),
        ActionKind::Retry => "A rerun may succeed unchanged.".to_owned(),
        ActionKind::Exclude => format!("Rerun with --exclude={}.", fold_hosts(&report.action.exclude_hosts)),
        ActionKind::None | ActionKind::Investigate => String::new(),
    };
    let advice = format!("{order} {}", sentence(&lead.advice)).trim().to_owned();
    // What was saved after the values went bad holds them.
    let is_spoilt = lead.category == Category::Numerics && report.job.last_step > lead.after_step;
    let checkpoint = report.job.last_checkpoint.as_ref().filter(|_| report.verdict != Verdict::Healthy && !is_spoilt);
    let checkpoint = checkpoint.map(|saved| format!("Last checkpoint: {saved}"));
    let is_everyone = lead.look_at.ranks.len() > 1
        && lead.look_at.ranks.len() as u32 >= report.job.world_size.unwrap_or(report.job.ranks_seen);
    let steps =
        [look_at(lead).filter(|_| !is_everyone), (!advice.is_empty()).then_some(advice), settings(lead), checkpoint];
    steps.into_iter().flatten().collect()
}

fn look_at(finding: &Finding) -> Option<String> {
    match (finding.look_at.ranks.as_slice(), finding.look_at.hosts.as_slice()) {
        ([], []) => None,
        (ranks, []) => Some(format!("Look at {}.", name_ranks(ranks))),
        ([], hosts) => Some(format!("Look at {}.", words::hosts(hosts))),
        (ranks, hosts) => Some(format!("Look at {} on {}.", name_ranks(ranks), words::hosts(hosts))),
    }
}

fn settings(finding: &Finding) -> Option<String> {
    let is_news = finding.settings.iter().any(|setting| !finding.advice.contains(setting));
    is_news.then(|| format!("To see more next time, set {}", finding.settings.join(" ")))
}

/// The few frames that say most: the innermost of the user's own code, or else the innermost of all.
pub fn key_frames(finding: &Finding, room: usize) -> Vec<&Frame> {
    let mut own: Vec<&Frame> = finding.traceback.iter().filter(|frame| frame.is_user_code()).collect();
    if own.iter().any(|frame| frame.file != "<string>") {
        own.retain(|frame| frame.file != "<string>");
    }
    own.dedup_by_key(|frame| (&frame.file, frame.line));
    if own.len() > 1 && own[0].function == "<module>" {
        own.remove(0);
    }
    match own.len() {
        0 => finding.traceback.last().into_iter().collect(),
        length => own[length.saturating_sub(room)..].to_vec(),
    }
}

/// The first piece of evidence, and the next that neither repeats it nor belongs to another finding.
fn key_evidence<'a>(lead: &'a Finding, others: &[Finding]) -> Vec<&'a Evidence> {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 2)
    }
    let Some((first, rest)) = lead.evidence.split_first() else { return Vec::new() };
    let frames: Vec<String> = key_frames(lead, 2).into_iter().flat_map(words::frame_lines).collect();
    let said: BTreeSet<&str> =
        frames.iter().chain([&first.text]).chain(&lead.details).flat_map(|text| words(text)).collect();
    let is_news = |item: &&Evidence| {
        let is_others = others.iter().any(|other| other.evidence.first().is_some_and(|own| own.text == item.text));
        let is_others = is_others || lead.last_words.iter().any(|said| said.line.text == item.text);
        // Of the lines that a finding without a cause cites from before the end, the last words are the best.
        let is_earlier = lead.category == Category::Unknown
            && item.file == first.file
            && item.line < first.line
            && !lead.last_words.is_empty();
        let new_words: BTreeSet<&str> = words(&item.text).filter(|word| !said.contains(word)).collect();
        // Evidence without a line is a measurement, and differs in its numbers.
        !is_others && !is_earlier && (item.line.is_none() || new_words.len() > 2)
    };
    [first].into_iter().chain(rest.iter().find(is_news)).collect()
}

/// `Read 512 of 512 ranks on 64 hosts: 513 files, 4.1 GB.`
pub fn coverage(report: &Report) -> String {
    let job = &report.job;
    let of_job = job.id.as_ref().map(|id| format!("job {id}, ")).unwrap_or_default();
    let files = format!("{}, {}", count(job.files as usize, "file"), words::size(job.bytes));
    let files = if report.skipped.is_empty() { files } else { format!("{files} ({} skipped)", report.skipped.len()) };
    let ranks = match (job.ranks_seen, job.world_size) {
        (0, _) => return format!("Read {of_job}{files}."),
        (seen, Some(world)) if seen <= world => format!("{seen} of {}", count(world as usize, "rank")),
        (seen, _) => count(seen as usize, "rank"),
    };
    let hosts = if job.hosts.is_empty() { String::new() } else { format!(" on {}", count(job.hosts.len(), "host")) };
    format!("Read {of_job}{ranks}{hosts}: {files}.")
}

/// Which rule found it, how often, and why it is ranked where it is.
pub fn provenance(finding: &Finding) -> String {
    let times = if finding.count > 1 { format!(", logged {} times", finding.count) } else { String::new() };
    format!("{}{times}. {}", finding.rule, sentence(&finding.placement)).trim_end().to_owned()
}

/// `train.log: cut off after 3 MB`.
pub fn notice(notice: &crate::Notice) -> String {
    notice.file.as_ref().map_or_else(|| notice.text.clone(), |file| format!("{file}: {}", notice.text))
}

/// `Replaced: 2 secrets, 1 user name.`
pub fn redaction(report: &Report) -> Option<String> {
    let kinds = report.redacted.iter().map(|replaced| {
        let (one, many) = match replaced.kind {
            Sensitive::Secret => ("secret", "secrets"),
            Sensitive::Email => ("e-mail address", "e-mail addresses"),
            Sensitive::User => ("user name", "user names"),
            Sensitive::Address => ("IP address", "IP addresses"),
            Sensitive::Host => ("host name", "host names"),
            Sensitive::Folder => ("folder", "folders"),
        };
        format!("{} {}", replaced.values, if replaced.values == 1 { one } else { many })
    });
    (!report.redacted.is_empty()).then(|| format!("Replaced: {}.", kinds.collect::<Vec<_>>().join(", ")))
}

/// All there is to do about a finding other than the first.
pub fn remedies(finding: &Finding) -> Vec<String> {
    let advice = (!finding.advice.is_empty()).then(|| sentence(&finding.advice));
    [look_at(finding), advice, settings(finding)]
        .into_iter()
        .flatten()
        .filter(|_| finding.role != Role::Symptom)
        .collect()
}

/// What led to a piece of evidence: the traceback for a finding's first, or else the lines before it.
pub fn lead_up(finding: &Finding, index: usize) -> Vec<String> {
    if index == 0 && !finding.traceback.is_empty() {
        finding.traceback.iter().flat_map(words::frame_lines).collect()
    } else {
        finding.evidence[index].context.clone()
    }
}
