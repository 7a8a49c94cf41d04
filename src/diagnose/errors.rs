//! Makes one candidate of each exception and of each line that a rule calls a finding.

use std::borrow::Cow;

use super::candidate::{Candidate, Citation};
use super::claim::Proposal;
use super::masks::message_without_particulars;
use crate::job::{Attempt, Observation, Signal, Survival, Trouble, short_host};
use crate::ranges::{expand_hosts, parse_ranks};
use crate::read::{ExceptionKind, FactKind, Line, Link};
use crate::rules::{Blame, Match, RuleRole, Strength, Tag, wordings};
use crate::{Category, Frame, Role};

pub fn analyze<'a>(attempt: &'a Attempt<'a>, _: &[Candidate<'a>]) -> Proposal<'a> {
    let troubles = attempt
        .outcome
        .troubles
        .iter()
        .filter(|trouble| !trouble.is_severe_line() || trouble.survival == Survival::AfterWork);
    // Healthy start-ups print `UNAVAILABLE: failed to connect to all addresses` too, so such a line counts only if the
    // output ends with it.
    let telling = troubles.filter(|trouble| trouble.stands() || !trouble.has_tag(Tag::LastWords));
    Proposal::of(telling.map(|trouble| of_trouble(attempt, trouble)))
}

pub fn of_trouble<'a>(attempt: &'a Attempt<'a>, trouble: &Trouble<'a>) -> Candidate<'a> {
    let observation = &attempt.observations[trouble.observation];
    let mut candidate = match (trouble.known, trouble.links) {
        (Some(known), _) if trouble.term.is_some() => Candidate {
            strength: Strength::Indirect,
            ..with_term(of_match(attempt, observation, known.found, known.line), trouble)
        },
        (Some(known), _) => of_match(attempt, observation, known.found, known.line),
        (None, Some([link, ..])) => with_term(unknown_exception(attempt, trouble, link), trouble),
        (None, None) => with_term(unknown_line(trouble).in_process(attempt, trouble.process), trouble),
    };
    match trouble.links {
        Some(links) => add_chain(attempt, trouble, links, &mut candidate),
        None => add_crash_dump(attempt, trouble, &mut candidate),
    }
    match trouble.survival {
        Survival::Stands => {}
        Survival::Rivalled => candidate.strength = candidate.strength.min(Strength::Indirect),
        Survival::MayBeHandled => {
            candidate.details.push("It was caught and the output goes on, so it may have been handled.".to_owned());
            candidate = candidate.tagged(Tag::Doubted);
        }
        Survival::LastResort => candidate = candidate.tagged(Tag::LastResort),
        Survival::AfterWork => {
            candidate.mark_survived("The work was done by then, and nothing shows that the job failed.")
        }
        Survival::Outlived(reason) => candidate.mark_survived(reason),
    }
    Candidate {
        time: trouble.time,
        position: Some((trouble.file, trouble.fact.line.number)),
        observation: Some(trouble.observation),
        exception_kind: trouble.exception_kind(),
        count: trouble.fact.count(),
        ..candidate
    }
}

/// `Fatal Python error: Segmentation fault` both reports the crash and heads a stack dump.
fn add_crash_dump<'a>(attempt: &'a Attempt<'a>, trouble: &Trouble<'a>, crash: &mut Candidate<'a>) {
    let later = attempt.observations[trouble.observation + 1..].iter();
    for own in later.take_while(|own| (own.file, own.fact.line.number) == (trouble.file, trouble.fact.line.number)) {
        if let FactKind::Stack(dump) = &own.fact.kind
            && dump.crashed
        {
            crash.traceback = Cow::Borrowed(&dump.frames);
            crash.evidence.push(Citation::Line(own.file, &dump.frame_line));
        }
    }
}

fn of_match<'a>(
    attempt: &'a Attempt<'a>,
    observation: &Observation<'a>,
    found: &'a Match,
    line: &'a Line,
) -> Candidate<'a> {
    let rule = &attempt.rules[found.rule];
    let mut candidate = Candidate::of_rule(rule).in_process(attempt, observation.process);
    match rule.blames {
        Blame::Process => {}
        Blame::Host => {
            candidate.ranks.clear();
            if let Some(hosts) = found.get("host").and_then(expand_hosts) {
                candidate.hosts = hosts.iter().map(|host| short_host(host).to_owned()).collect();
            }
        }
        Blame::Named => {
            candidate.ranks = parse_ranks(found.get("ranks").unwrap_or_default());
            candidate.hosts = attempt.hosts_of_ranks(&candidate.ranks);
        }
        Blame::Nobody => (candidate.ranks, candidate.hosts) = (Vec::new(), Vec::new()),
    }
    let is_on_gpu = matches!(rule.category, Category::GpuOom | Category::CudaError | Category::Hardware);
    if is_on_gpu {
        let own = || attempt.process(observation.process).gpu.map(|gpu| gpu.to_string());
        candidate.gpu =
            found.get("pci").map(str::to_owned).or_else(own).or_else(|| found.get("gpu").map(str::to_owned));
    }
    if rule.role != RuleRole::Symptom && !found.captures.is_empty() {
        candidate.variant = found.fill(&rule.title);
    }
    if let Some(signal) = found.get("signal").and_then(Signal::parse).filter(|_| rule.has_tag(Tag::LauncherSignal)) {
        name_sender(&mut candidate, signal);
    }
    Candidate { found: Some(found), evidence: vec![Citation::Line(observation.file, line)], ..candidate }
}

/// A launcher reports one signal as `15` and as `SIGTERM`, which must fold together. Each signal has its usual sender.
fn name_sender(candidate: &mut Candidate<'_>, signal: Signal) {
    let (sender, advice) = match signal.name {
        "SIGHUP" => {
            ("a terminal that closed", "Start the job with sbatch or in tmux; nohup does not protect torchrun.")
        }
        "SIGINT" => ("Ctrl-C", "Rerun if that was a mistake."),
        "SIGTERM" => (
            "a scheduler, a container runtime or kill",
            "Find the sender in the scheduler's or pod's events, then rerun.",
        ),
        _ => return,
    };
    candidate.title = candidate.title.replace("{signal}", signal.name).into();
    candidate.variant = signal.name.to_owned();
    candidate.meaning = format!("No rank failed: the signal came from outside, usually from {sender}.").into();
    candidate.advice = advice.into();
}

fn add_chain<'a>(
    attempt: &Attempt<'_>,
    trouble: &Trouble<'a>,
    [link, first, last]: [&'a Link; 3],
    candidate: &mut Candidate<'a>,
) {
    let findings = |link: &'a Link| link.matches.iter().filter(|(found, _)| attempt.rules[found.rule].is_finding());
    let further =
        findings(link).take(2).map(|(_, line)| line).chain(trouble.term.map(|term| term.line)).chain(&link.detail);
    for line in [&link.line, &first.line, &last.line].into_iter().chain(further) {
        if !candidate.evidence.iter().any(|cited| matches!(cited, Citation::Line(_, known) if *known == line)) {
            candidate.evidence.push(Citation::Line(trouble.file, line));
        }
    }
    if trouble.known.is_none() && !std::ptr::eq(first, last) {
        let end = Some(headline_of(last)).filter(|end| *end != headline_of(link));
        candidate.details.extend(end.map(|end| format!("Its chain ends in {end}")));
        // A timeout in a `finally` block leaves open whether the first error was any more than a step on the way.
        if findings(last).any(|(found, _)| !attempt.rules[found.rule].has_tag(Tag::Wrapper)) {
            candidate.strength = candidate.strength.min(Strength::Indirect);
        }
    }
    // The error that was being handled need not be the one to mend.
    let ends_otherwise = |(found, _): &(Match, Line)| {
        attempt.rules[found.rule].role == RuleRole::Cause
            && attempt.rules[found.rule].strength == Strength::Direct
            && attempt.rules[found.rule].category != candidate.category
    };
    if !std::ptr::eq(link, last) && findings(last).any(ends_otherwise) {
        candidate.tags.insert(Tag::Doubted);
    }
    candidate.traceback = Cow::Borrowed(if link.frames.is_empty() { trouble.fact.frames() } else { &link.frames });
}

/// An errno text, a signal or a device's memory gives a category to any program's message.
fn with_term<'a>(candidate: Candidate<'a>, trouble: &Trouble<'a>) -> Candidate<'a> {
    let Some(term) = trouble.term.map(|term| term.rule).filter(|term| term.category != Category::Unknown) else {
        return candidate;
    };
    let (meaning, advice) = (Cow::Borrowed(&*term.meaning), Cow::Borrowed(&*term.advice));
    let mut candidate = Candidate { category: term.category, meaning, advice, action: term.action, ..candidate };
    term.steering.iter().for_each(|tag| candidate.tags.insert(tag));
    candidate.tag_names.to_mut().extend(term.tags.iter().cloned());
    if term.blames == Blame::Nobody {
        (candidate.ranks, candidate.hosts) = (Vec::new(), Vec::new());
    }
    candidate.tagged(Tag::Unclassified)
}

fn unknown_line<'a>(trouble: &Trouble<'a>) -> Candidate<'a> {
    let gist = trouble.fact.severe().map_or("", |severe| &severe.gist);
    Candidate {
        variant: message_without_particulars(gist),
        role: Role::Cause,
        category: Category::Exception,
        title: format!("{{who}} {}: {}", if trouble.stands() { "stopped after" } else { "logged" }, shortened(gist))
            .into(),
        evidence: vec![Citation::Line(trouble.file, &trouble.fact.line)],
        ..Candidate::worded(&wordings::LEAD_LAST_ERROR)
    }
}

fn unknown_exception<'a>(attempt: &Attempt<'_>, trouble: &Trouble<'a>, link: &'a Link) -> Candidate<'a> {
    // Frames can be torn or lost, so they tell only errors without a message apart.
    let place = link.frames.last().filter(|_| link.message.is_empty() && attempt.process(trouble.process).is_single);
    let place = place.map(|frame| format!("{}:{}", frame.file, frame.line));
    let variant = format!("{} {}", link.type_name, place.unwrap_or_else(|| message_without_particulars(&link.message)));
    if trouble.exception_kind() == Some(ExceptionKind::Terminate) {
        return unknown_abort(trouble, link, variant).in_process(attempt, trouble.process);
    }
    // What fails in a collective or a store may only be reacting to another process.
    let is_in_communication = link.type_name.starts_with("torch.distributed.Dist")
        || link.type_name == "RuntimeError"
            && link.frames.last().is_some_and(|frame| frame.file.ends_with("distributed_c10d.py"));
    let candidate = Candidate {
        variant,
        role: Role::Cause,
        strength: if is_in_communication { Strength::Indirect } else { Strength::Direct },
        title: format!("{{who}} raised {}", headline_of(link)).into(),
        advice: where_to_start(if link.frames.is_empty() { trouble.fact.frames() } else { &link.frames }),
        evidence: vec![Citation::Line(trouble.file, &link.line)],
        ..Candidate::worded(&wordings::PYTHON_EXCEPTION)
    };
    let candidate = candidate.in_process(attempt, trouble.process);
    if is_programming_error(link) { candidate } else { candidate.tagged(Tag::Unclassified) }
}

fn where_to_start(frames: &[Frame]) -> Cow<'static, str> {
    let Some(own) = frames.iter().rfind(|frame| frame.is_user_code() && frame.file != "<string>") else {
        return wordings::PYTHON_EXCEPTION.advice.into();
    };
    format!(
        "Start at {}:{}, the innermost frame of your own code.",
        own.file.rsplit('/').next().unwrap_or_default(),
        own.line
    )
    .into()
}

/// Other errors, and those from inside a library, can as well be about the data, the machine or a peer.
fn is_programming_error(link: &Link) -> bool {
    const MISTAKES: [&str; 7] = [
        "AttributeError",
        "IndexError",
        "KeyError",
        "NameError",
        "TypeError",
        "UnboundLocalError",
        "ZeroDivisionError",
    ];
    let is_own = link.frames.last().is_some_and(Frame::is_user_code);
    let is_check = matches!(&*link.type_name, "AssertionError" | "NotImplementedError" | "ValueError");
    MISTAKES.contains(&&*link.type_name) || (is_check && is_own)
}

fn unknown_abort<'a>(trouble: &Trouble<'a>, link: &'a Link, variant: String) -> Candidate<'a> {
    // Without its `what():` line, `terminate called after throwing an instance of 'c10::DistBackendError'` only
    // repeats the error that was logged before it.
    let is_bare = link.message.is_empty();
    let candidate = Candidate {
        variant,
        role: if is_bare && link.type_name.starts_with("c10::Dist") { Role::Symptom } else { Role::Cause },
        strength: if is_bare { Strength::Vague } else { Strength::Direct },
        title: format!("{{who}} aborted on {}", headline_of(link)).into(),
        evidence: vec![Citation::Line(trouble.file, &link.line)],
        ..Candidate::worded(&wordings::CPP_UNCAUGHT_EXCEPTION)
    };
    if candidate.role == Role::Symptom { candidate.tagged(Tag::Wrapper) } else { candidate.tagged(Tag::Unclassified) }
}

/// `KeyError: 'label'`, short enough for a title.
fn headline_of(link: &Link) -> String {
    let name = link
        .type_name
        .rsplit('.')
        .next()
        .filter(|name| name.starts_with(char::is_uppercase))
        .unwrap_or(&link.type_name);
    // In `[/src/gloo/transport/tcp/pair.cc:534] Connection closed by peer`, the path could fill the title.
    let located = link.message.strip_prefix("[/").and_then(|rest| rest.split_once("] "));
    let message = located.map_or(&*link.message, |(_, message)| message);
    if message.is_empty() { name.to_owned() } else { format!("{name}: {}", shortened(message)) }
}

fn shortened(message: &str) -> String {
    const MAX_CHARACTERS: usize = 90;
    match message.char_indices().nth(MAX_CHARACTERS) {
        Some((cut, _)) => format!("{}…", message[..cut].trim_end()),
        None => message.to_owned(),
    }
}
