//! Picks out the observations that report something wrong, each with the rule that says most about it.

use crate::Category;
use crate::job::{Attempt, FileId, ProcessId, TimeInterval};
use crate::read::{Exception, ExceptionKind, Fact, FactKind, Level, Line, Link};
use crate::rules::{Fatality, Match, Rule, RuleRole, RuleSet, Strength, Tag};

pub struct Trouble<'r> {
    /// An index into [`Attempt::observations`].
    pub observation: usize,
    pub process: ProcessId,
    pub file: FileId,
    pub fact: &'r Fact,
    pub time: Option<TimeInterval>,
    pub last_time: Option<TimeInterval>,
    /// `None` if no rule knows it.
    pub known: Option<Known<'r>>,
    /// Of an exception: the link that says most, and the first and the last that are no wrappers.
    pub links: Option<[&'r Link; 3]>,
    /// A term of the general vocabulary in it, if no rule knows it or only a vague one.
    pub term: Option<Known<'r>>,
    /// The fact's, unless [`raise_levels`] found that it is graver than it says.
    pub level: Level,
    pub survival: Survival,
}

/// Whether the job got past a trouble, as `survival.rs` decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Survival {
    /// Nothing shows that the job got past it.
    Stands,
    /// It was caught or only remarked on, and something else did end a process.
    Rivalled,
    /// It was caught, and much output follows it.
    MayBeHandled,
    /// It was only a warning, or far from the end: a cause if the job has no better one.
    LastResort,
    /// It was logged after the work was done, and nothing shows that the job failed.
    AfterWork,
    /// With how that is known.
    Outlived(&'static str),
}

#[derive(Clone, Copy)]
pub struct Known<'r> {
    pub rule: &'r Rule,
    pub found: &'r Match,
    pub line: &'r Line,
}

pub fn all<'r>(attempt: &Attempt<'r>) -> Vec<Trouble<'r>> {
    let rules = attempt.rules;
    let troubles = attempt.observations.iter().enumerate().filter_map(|(index, own)| {
        let fact = own.fact;
        let (known, links) = match &fact.kind {
            FactKind::Event(found) if rules[found.rule].is_finding() => {
                (Some(Known { rule: &rules[found.rule], found, line: &fact.line }), None)
            }
            FactKind::Exception(exception) => in_chain(rules, exception).map(|(known, links)| (known, Some(links)))?,
            FactKind::Severe(severe) => (best_match(rules, &severe.matches), None),
            _ => return None,
        };
        let matches = fact.matches().map(|(found, line)| Known { rule: &rules[found.rule], found, line });
        // The vocabulary lists its more telling terms first.
        let term = matches.filter(|known| known.rule.has_tag(Tag::Vocabulary)).min_by_key(|known| known.found.rule);
        Some(Trouble {
            observation: index,
            process: own.process,
            file: own.file,
            fact,
            time: own.time,
            last_time: own.last_time,
            known,
            links,
            term: term.filter(|term| {
                known.is_none_or(|known| {
                    known.rule.strength == Strength::Vague
                        && known.rule.role == RuleRole::Cause
                        && term.rule.category != Category::Unknown
                })
            }),
            level: fact.level,
            survival: Survival::Stands,
        })
    });
    troubles.collect()
}

/// A complaint that nothing outlived is an error if it names a fault, or if several follow each other as an error's
/// way up a call stack does.
pub fn raise_levels(troubles: &mut [Trouble<'_>]) {
    const CASCADE: usize = 3;
    let mut last: Vec<&mut Trouble<'_>> = troubles
        .iter_mut()
        .filter(|trouble| trouble.is_severe_line() && trouble.stands() && trouble.level > Level::Mild)
        .collect();
    for together in last.chunk_by_mut(|a, b| (a.process, a.file, a.fact.depth) == (b.process, b.file, b.fact.depth)) {
        let is_cascade = together.len() >= CASCADE && together.iter().all(|trouble| trouble.level == Level::Complaint);
        for own in together.iter_mut().filter(|trouble| is_cascade || trouble.category() != Category::Exception) {
            own.level = own.level.max(Level::Error);
        }
    }
}

/// `None` for an exception that is harmless.
fn in_chain<'r>(rules: &'r RuleSet, exception: &'r Exception) -> Option<(Option<Known<'r>>, [&'r Link; 3])> {
    let outermost = exception.links.last()?;
    let is_harmless = |(found, line): &(Match, Line)| {
        rules[found.rule].role == RuleRole::Harmless && line.number == outermost.line.number
    };
    if outermost.matches.iter().any(is_harmless) {
        return None;
    }
    let is_wrapper =
        |link: &Link| best_match(rules, &link.matches).is_some_and(|known| known.rule.has_tag(Tag::Wrapper));
    let mut own: Vec<&Link> = exception.links.iter().filter(|link| !is_wrapper(link)).collect();
    if own.is_empty() {
        own = exception.links.iter().collect();
    }
    let (first, last) = (*own.first()?, *own.last()?);
    let classified = || own.iter().filter_map(|&link| Some((link, best_match(rules, &link.matches)?)));
    // What was raised while handling a peer's failure is no fault of this process's.
    let starts_as_victim =
        classified().next().filter(|(link, known)| std::ptr::eq(*link, first) && is_of_victim(known.rule));
    let best = starts_as_victim.or_else(|| classified().rev().max_by_key(|(_, known)| specificity(known.rule)));
    // A timeout in a `finally` block hides the error that led there.
    let best = best.filter(|(link, known)| std::ptr::eq(*link, first) || !is_of_victim(known.rule));
    Some((best.map(|(_, known)| known), [best.map_or(first, |(link, _)| link), first, last]))
}

fn best_match<'r>(rules: &'r RuleSet, matches: &'r [(Match, Line)]) -> Option<Known<'r>> {
    let matches = matches.iter().map(|(found, line)| Known { rule: &rules[found.rule], found, line });
    matches.filter(|known| known.rule.is_finding()).rev().max_by_key(|known| specificity(known.rule))
}

fn is_of_victim(rule: &Rule) -> bool {
    rule.role == RuleRole::Symptom && (rule.has_tag(Tag::Timeout) || rule.has_tag(Tag::PeerClosed))
}

/// A vague cause says less than a clear symptom: an unspecified NCCL error whose detail is a closed peer is that.
fn specificity(rule: &Rule) -> (u8, Strength, bool) {
    let class = match rule.role {
        RuleRole::Cause if rule.strength > Strength::Vague => 4,
        RuleRole::Symptom if is_of_victim(rule) => 3,
        RuleRole::Cause => 2,
        RuleRole::Symptom => 1,
        _ => 0,
    };
    (class, rule.strength, rule.category != Category::Exception)
}

impl<'r> Trouble<'r> {
    pub fn rule(&self) -> Option<&'r Rule> {
        self.known.map(|known| known.rule)
    }

    pub fn role(&self) -> RuleRole {
        self.rule().map_or(RuleRole::Cause, |rule| rule.role)
    }

    pub fn category(&self) -> Category {
        let named = self.term.filter(|term| term.rule.category != Category::Unknown).or(self.known);
        named.map_or(Category::Exception, |known| known.rule.category)
    }

    pub fn has_tag(&self, tag: Tag) -> bool {
        self.known.or(self.term).is_some_and(|known| known.rule.has_tag(tag))
    }

    /// Whether it only tells of a wait for another process, the loss of one, or an exit status.
    pub fn is_second_hand(&self) -> bool {
        self.role() == RuleRole::Symptom || self.has_tag(Tag::SecondHand)
    }

    pub fn exception_kind(&self) -> Option<ExceptionKind> {
        self.fact.exception().map(|exception| exception.kind)
    }

    /// Whether only its level marks it as an error.
    pub fn is_severe_line(&self) -> bool {
        self.fact.severe().is_some()
    }

    pub fn last_line(&self) -> u64 {
        self.fact.last_line().number
    }

    pub fn stands(&self) -> bool {
        self.role() != RuleRole::Warning && !matches!(self.survival, Survival::Outlived(_) | Survival::AfterWork)
    }

    /// Programs routinely catch missing modules and files, but seldom recover from a failure of memory or the GPU.
    pub fn is_seldom_survived(&self) -> bool {
        matches!(self.category(), Category::GpuOom | Category::HostOom | Category::CudaError | Category::Hardware)
    }

    pub(super) fn fatality(&self) -> Fatality {
        match self.exception_kind() {
            None => self.rule().filter(|_| !self.is_severe_line()).map_or(Fatality::Usually, |rule| rule.fatal),
            Some(ExceptionKind::Uncaught) => Fatality::Always,
            Some(ExceptionKind::Thread) => Fatality::Maybe,
            Some(_) => Fatality::Usually,
        }
    }

    /// A warning of a closed connection, or a process that says it is still waiting, may be all that one node saw.
    pub(super) fn shows_death(&self, attempt: &Attempt<'_>) -> bool {
        let is_alive = self.fact.exception().is_none()
            && (self.has_tag(Tag::PeerClosed) || self.has_tag(Tag::LastWords) && !self.has_tag(Tag::Ending));
        let is_faint = self.is_severe_line()
            && (self.level < Level::Error || self.has_tag(Tag::SecondHand) && self.level < Level::Fatal);
        // The kernel's lines may be about another job.
        let is_of_node =
            attempt.process(self.process).is_kernel || self.has_tag(Tag::Xid) || self.has_tag(Tag::KernelCrash);
        self.stands() && !is_alive && !is_faint && !is_of_node
    }
}
