//! The single things that processes did, before they are folded into events.

use crate::diagnose::candidate::Candidate;
use crate::diagnose::resolve::fold;
use crate::job::{Attempt, FileId, ProcessId, TimeInterval, TimedStep};
use crate::read::Line;
use crate::rules::Tag;
use crate::{Category, EventKind, Evidence, Role};

#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub kind: EventKind,
    pub time: Option<TimeInterval>,
    pub ranks: &'a [u32],
    pub hosts: &'a [String],
    pub position: Option<(FileId, u64)>,
    what: What<'a>,
}

#[derive(Clone, Copy)]
enum What<'a> {
    Candidate(&'a Candidate<'a>),
    Milestone(Milestone<'a>),
}

/// Something that is no finding, but shows how far the job was.
#[derive(Clone, Copy)]
struct Milestone<'a> {
    title: &'static str,
    process: ProcessId,
    step: Option<u64>,
    line: Option<&'a str>,
}

/// Like moments together; causes, then milestones, then symptoms, then warnings. `candidates` are ranked.
pub fn of<'a>(attempt: &'a Attempt<'a>, candidates: &'a [Candidate<'a>]) -> Vec<Vec<Moment<'a>>> {
    let is_event = |candidate: &Candidate<'_>| {
        let is_placed = candidate.role != Role::Warning || candidate.time.is_some() || candidate.position.is_some();
        is_placed && ![Tag::Summary, Tag::Wrapper, Tag::Opinion].into_iter().any(|tag| candidate.has_tag(tag))
    };
    let groups = fold::groups(candidates).into_iter().filter(|group| is_event(group.first()));
    let mut groups: Vec<Vec<Moment<'a>>> =
        groups.map(|group| group.members.into_iter().map(of_candidate).collect()).collect();
    let causes = groups.partition_point(|group| group[0].kind == EventKind::Cause);
    if let Some(top) = groups[..causes].first_mut() {
        top[0].kind = EventKind::FirstFault;
    }
    groups.splice(causes..causes, milestones(attempt).into_iter().filter(|group| !group.is_empty()));
    place_fault(&mut groups);
    place_symptoms(&mut groups);
    groups
}

/// A traceback has no time of its own, but it came after the last step if nothing says otherwise:
/// the ranks step together.
fn place_fault(groups: &mut [Vec<Moment<'_>>]) {
    let Some((faults, rest)) = groups.split_first_mut().filter(|(top, _)| top[0].kind == EventKind::FirstFault) else {
        return;
    };
    let of_kind = |kind| rest.iter().flatten().filter(move |moment| moment.kind == kind);
    let first_symptom = of_kind(EventKind::Symptom).filter_map(|moment| Some(moment.time?.latest)).min();
    let last_progress = of_kind(EventKind::Progress).filter_map(Moment::instant).max();
    let Some(stall) = last_progress.filter(|&stall| first_symptom.is_none_or(|symptom| stall <= symptom)) else {
        return;
    };
    let is_fatal = |moment: &Moment<'_>| match moment.what {
        What::Candidate(candidate) => candidate.category != Category::Numerics,
        What::Milestone(_) => false,
    };
    for fault in faults.iter_mut().filter(|fault| is_fatal(fault)) {
        let known = fault.time.unwrap_or(TimeInterval { earliest: i64::MIN, latest: i64::MAX, estimated: true });
        if known.earliest < stall && stall <= known.latest {
            fault.time = Some(TimeInterval { earliest: stall, estimated: true, ..known });
        }
    }
}

/// An untimed line usually follows its neighbour closely, but a timeout comes after a long silence,
/// and no symptom comes before its cause.
fn place_symptoms(groups: &mut [Vec<Moment<'_>>]) {
    let fault = groups.first().map(|top| top[0]).filter(|top| top.kind == EventKind::FirstFault);
    for symptom in groups.iter_mut().flatten().filter(|moment| moment.kind == EventKind::Symptom) {
        let (What::Candidate(candidate), Some(time)) = (symptom.what, &mut symptom.time) else { continue };
        if !time.estimated || time.earliest == i64::MIN {
            continue;
        }
        let start = fault.and_then(|fault| fault.instant()).unwrap_or(i64::MIN).max(time.earliest);
        let waited = candidate.found.and_then(|found| found.number::<u32>("waited_ms")).map(|ms| i64::from(ms) * 1000);
        time.earliest = start.saturating_add(waited.unwrap_or(0)).min(time.latest);
    }
}

fn of_candidate<'a>(candidate: &'a Candidate<'a>) -> Moment<'a> {
    Moment {
        kind: match candidate.role {
            Role::Cause => EventKind::Cause,
            Role::Symptom if candidate.has_tag(Tag::Exit) => EventKind::Exit,
            Role::Symptom => EventKind::Symptom,
            Role::Warning => EventKind::Warning,
        },
        time: candidate.time,
        ranks: &candidate.ranks,
        hosts: &candidate.hosts,
        position: candidate.position,
        what: What::Candidate(candidate),
    }
}

fn milestones<'a>(attempt: &'a Attempt<'a>) -> [Vec<Moment<'a>>; 5] {
    let moment = |kind, time, position, milestone: Milestone<'a>| {
        let process = attempt.process(milestone.process);
        let (ranks, hosts) = (process.rank.as_slice(), process.host.as_slice());
        Moment { kind, time, ranks, hosts, position: Some(position), what: What::Milestone(milestone) }
    };
    let of_step = |title, process, timed: &TimedStep<'a>| {
        let milestone = Milestone { title, process, step: timed.step.number, line: timed.step.text.as_deref() };
        moment(EventKind::Progress, timed.time, (timed.file, timed.step.line), milestone)
    };
    let (mut firsts, mut lasts) = (Vec::new(), Vec::new());
    for (id, process) in (0..).map(ProcessId).zip(&attempt.processes) {
        let mut steps = training_steps(&process.steps);
        lasts.extend(steps.next_back().map(|last| of_step("Last step logged", id, last)));
        firsts.extend(steps.next().map(|first| of_step("First step logged", id, first)));
    }
    let tagged = |tag, kind, title| {
        let moments = attempt.tagged(tag).filter(|matched| matched.found.get("begun").is_none()).map(move |matched| {
            let (seen, line) = (matched.observation, matched.observation.fact.last_line());
            let milestone = Milestone { title, process: seen.process, step: None, line: Some(&line.text) };
            moment(kind, seen.last_time.or(seen.time), (seen.file, line.number), milestone)
        });
        moments.collect()
    };
    [
        firsts,
        lasts,
        tagged(Tag::Checkpoint, EventKind::Progress, "Checkpoint saved"),
        tagged(Tag::Finished, EventKind::Progress, "Work finished"),
        tagged(Tag::Stop, EventKind::Exit, "The launcher stopped its remaining ranks"),
    ]
}

pub fn training_steps<'s, 'a>(steps: &'s [TimedStep<'a>]) -> impl DoubleEndedIterator<Item = &'s TimedStep<'a>> {
    steps.iter().filter(|timed| timed.is_training())
}

impl Moment<'_> {
    pub fn instant(&self) -> Option<i64> {
        self.time.map(TimeInterval::instant).filter(|&instant| instant != i64::MAX)
    }

    /// Words `together`, of which it is one.
    pub fn title(&self, attempt: &Attempt<'_>, together: &[Self], ranks: &[u32], hosts: &[String]) -> String {
        let milestone = match self.what {
            What::Candidate(candidate) => {
                return fold::word(candidate, &candidate.title, &fold::who(attempt, candidate.process, ranks, hosts));
            }
            What::Milestone(milestone) => milestone,
        };
        let steps = together.iter().filter_map(|moment| match moment.what {
            What::Milestone(milestone) => milestone.step,
            What::Candidate(_) => None,
        });
        let steps = match steps.clone().min().zip(steps.max()) {
            Some((low, high)) if low == high => format!(": {low}"),
            Some((low, high)) => format!(": {low} to {high}"),
            None => String::new(),
        };
        let by = (!ranks.is_empty()).then(|| format!(" by {}", fold::who(attempt, None, ranks, hosts)));
        format!("{}{}{steps}", milestone.title, by.unwrap_or_default())
    }

    pub fn evidence(&self, attempt: &Attempt<'_>) -> Option<Evidence> {
        match self.what {
            What::Candidate(candidate) => Some(candidate.evidence.first()?.to_evidence(attempt)),
            What::Milestone(milestone) => {
                let (file, number) = self.position?;
                Some(attempt.cite(file, &Line { number, text: milestone.line?.to_owned(), stamp: None }))
            }
        }
    }
}
