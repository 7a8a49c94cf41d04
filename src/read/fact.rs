//! What the text reader finds, grouped by the prefix that it came under.

use std::sync::Arc;

use super::Stamp;
use super::accounting::Record;
use super::smi::GpuStatus;
use crate::Frame;
use crate::rules::Match;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Log {
    /// In order of first appearance.
    pub streams: Vec<Stream>,
    /// The header of a traceback whose lines could not be put together, in a file that yielded no exception.
    pub lost_traceback: Option<Line>,
}

/// The lines of one file that share a label and a run. Their owner is not known yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stream {
    pub label: Label,
    /// How many restarts came before it in this file.
    pub run: u32,
    /// In line order.
    pub facts: Vec<Fact>,
    /// A bounded sample in line order; it keeps the latest steps and where values stop being finite.
    pub steps: Vec<Step>,
    /// The last few lines, oldest first. Empty if they lie too far from the end of a large file.
    pub tail: Vec<Line>,
    /// Its ordinary lines since it last did work, folded by shape, in the order of their last lines.
    pub closing: Vec<Remark>,
    /// Its last few kinds of warning, whether or not it worked after them.
    pub warnings: Vec<Remark>,
    /// Up to this line it went on repeating a line with new values, which is work in words that are no step's.
    pub busy_until: u64,
    /// The [`Fact::depth`] of its last ordinary line.
    pub depth: u64,
    /// The first and the last time seen.
    pub span: Option<(Stamp, Stamp)>,
    /// NCCL's COLL lines, per communicator.
    pub calls: Vec<Calls>,
    /// Whether its last step may lie among the lines that were passed over.
    pub has_unseen_steps: bool,
    /// From the tables of `nvidia-smi` and `sacct` among its lines.
    pub gpus: Option<Box<GpuStatus>>,
    pub records: Vec<Record>,
}

/// What a line's prefixes say about its writer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Label {
    /// The srun or MPI task, which is a rank only if no launcher runs under it.
    pub task: Option<u32>,
    /// From torchrun's `--tee`.
    pub local_rank: Option<u32>,
    /// A pod, actor or worker name.
    pub name: Option<String>,
    /// The global rank.
    pub rank: Option<u32>,
    pub host: Option<String>,
    /// A word of a prefix that looks like a host's name. It may be the job's, or its first node's.
    pub likely_host: Option<String>,
    pub pid: Option<u32>,
    /// Whether the lines are the kernel's.
    pub kernel: bool,
}

/// A line of a file, fit to be shown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    /// Counted from 1.
    pub number: u64,
    /// Without control codes, and shortened with `…`.
    pub text: String,
    pub stamp: Option<Stamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    /// The matched line, an exception's last error line or a stack dump's header.
    pub line: Line,
    pub kind: FactKind,
    pub level: Level,
    /// How many ordinary lines of the file came before its last repeat, not counting those that repeat a recent one.
    /// The difference between two facts says how much else happened between them, at any number of ranks.
    pub depth: u64,
    /// The nearest times before and after it in the file, for a line that has none.
    pub between: (Option<Stamp>, Option<Stamp>),
    /// The one rank that an error's own words, or the line that introduces it, speak of.
    pub named_rank: Option<u32>,
    /// The lines just before a possible cause.
    pub context: Vec<String>,
    pub repeats: Option<Box<Repeats>>,
}

/// How severe a line says that it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Logged as a warning or less, or said to be handled.
    Mild,
    #[default]
    Unstated,
    /// Plain words of failure.
    Complaint,
    Error,
    Fatal,
}

/// How many shapes a closing stretch keeps: more than one round of a solver's or trainer's loop prints.
pub const CLOSING_SHAPES: usize = 20;

/// The ordinary lines of one stream that have one shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Remark {
    /// The last of them.
    pub line: Line,
    pub kind: RemarkKind,
    pub count: u64,
    /// The number and time of the first.
    pub first: (u64, Option<Stamp>),
    /// Set if a value in them is NaN, infinite or growing without bound, to the end.
    pub runaway: Option<Box<Runaway>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RemarkKind {
    #[default]
    Plain,
    Wait,
    Monitor,
    Farewell,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Runaway {
    /// The first line with such a value.
    pub onset: Line,
    pub count: u64,
    /// Whether the values are huge rather than not finite.
    pub is_huge: bool,
}

/// Later lines of the same stream that said the same.
#[derive(Clone, Debug, PartialEq)]
pub struct Repeats {
    /// Not counting the first.
    pub count: u64,
    pub last: Line,
    /// What the last one's rule captured.
    pub last_match: Option<Match>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FactKind {
    /// A line outside any traceback that a rule matched.
    Event(Match),
    Exception(Box<Exception>),
    Stack(Box<StackDump>),
    /// A line that reports a failure in words that no rule knows.
    Severe(Box<Severe>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Severe {
    /// Its words, without the header in front of them.
    pub gist: String,
    /// The lines that continue it.
    pub rest: Vec<Line>,
    /// The rules for exceptions that match it or the rest.
    pub matches: Vec<(Match, Line)>,
}

/// A Python exception with its whole chain, or a C++ one that reached `terminate`.
#[derive(Clone, Debug, PartialEq)]
pub struct Exception {
    /// In the order printed; never empty.
    pub links: Vec<Link>,
    pub kind: ExceptionKind,
    /// Whether other processes' tracebacks were mixed into it, so that its frames may be theirs.
    pub interleaved: bool,
}

/// What the way that an exception was printed says about its effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExceptionKind {
    /// Printed by the hook that runs as the process dies.
    Uncaught,
    /// Unwound the whole stack, which an uncaught one does and a top-level handler's does too.
    TopLevel,
    /// Caught and printed; the process may or may not have gone on.
    Printed,
    /// Raised in a thread other than the main one.
    Thread,
    /// Logged as a warning, or ignored in a destructor or exit hook.
    Ignored,
    /// A C++ exception that aborted the process.
    Terminate,
}

/// One exception of a chain.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Link {
    /// `torch.OutOfMemoryError`.
    pub type_name: String,
    /// The first line of its message.
    pub message: String,
    pub line: Line,
    /// The line below a heading of its message such as NCCL's `Last error:`.
    pub detail: Option<Line>,
    /// Outermost first. A long stack keeps its ends and the user's own frames.
    pub frames: Arc<[Frame]>,
    /// The rules that matched its error line or the rest of its message.
    pub matches: Vec<(Match, Line)>,
}

/// Where a thread stood, according to faulthandler or py-spy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StackDump {
    /// Of the crashing thread, or else the main one; outermost first.
    pub frames: Vec<Frame>,
    /// The line of the innermost frame in the user's own code, or else of the innermost frame.
    pub frame_line: Line,
    /// Whether it was printed because of a fatal signal.
    pub crashed: bool,
    pub pid: Option<u32>,
}

/// A line that shows the job making progress.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    pub line: u64,
    /// Kept for a stream's last step and where values stop being finite.
    pub text: Option<String>,
    pub stamp: Option<Stamp>,
    pub number: Option<u64>,
    /// The number of the last step planned.
    pub total: Option<u64>,
    /// Whether it is a progress bar, which may count something other than training steps.
    pub is_bar: bool,
    /// Whether every count in it has reached its total; known only where the text is kept.
    pub is_final: bool,
    pub loss: Option<f32>,
    pub grad_norm: Option<f32>,
    pub loss_scale: Option<f32>,
    /// Seconds per step, if printed.
    pub seconds: Option<f32>,
    pub memory_gib: Option<f32>,
}

/// The collectives that one process enqueued on one NCCL communicator. Send and Recv are left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Calls {
    /// The communicator's address, meaningful in that process only.
    pub communicator: u64,
    pub size: Option<u32>,
    pub count: u64,
    /// The latest few, oldest first; the last is call number `count`.
    pub latest: Vec<Call>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    /// `AllReduce`.
    pub operation: String,
    pub elements: u64,
    /// NCCL's number for the data type.
    pub datatype: u32,
    pub line: Line,
}

impl ExceptionKind {
    pub fn ends_process(self) -> bool {
        matches!(self, Self::Uncaught | Self::TopLevel | Self::Terminate)
    }
}

impl Remark {
    /// The time from its first line to its last.
    pub fn micros(&self) -> Option<i64> {
        self.first.1.zip(self.line.stamp).map(|(first, last)| last.micros - first.micros)
    }
}

impl Step {
    pub fn is_finite(&self) -> bool {
        [self.loss, self.grad_norm].into_iter().flatten().all(f32::is_finite)
    }
}

impl Fact {
    pub fn new(line: Line, kind: FactKind) -> Self {
        Self {
            line,
            kind,
            level: Level::Unstated,
            depth: 0,
            between: (None, None),
            named_rank: None,
            context: Vec::new(),
            repeats: None,
        }
    }

    /// Every rule match in this fact, with its line.
    pub fn matches(&self) -> impl Iterator<Item = (&Match, &Line)> {
        let event = match &self.kind {
            FactKind::Event(found) => Some((found, &self.line)),
            _ => None,
        };
        let links = self.exception().into_iter().flat_map(|exception| &exception.links);
        let within = links.flat_map(|link| &link.matches).chain(self.severe().into_iter().flat_map(|own| &own.matches));
        event.into_iter().chain(within.map(|(found, line)| (found, line)))
    }

    pub fn severe(&self) -> Option<&Severe> {
        match &self.kind {
            FactKind::Severe(severe) => Some(severe),
            _ => None,
        }
    }

    pub fn exception(&self) -> Option<&Exception> {
        match &self.kind {
            FactKind::Exception(exception) => Some(exception),
            _ => None,
        }
    }

    /// The stack of a dump, or of an exception's first link that has one; outermost first.
    pub fn frames(&self) -> &[Frame] {
        match &self.kind {
            FactKind::Event(_) | FactKind::Severe(_) => &[],
            FactKind::Stack(dump) => &dump.frames,
            FactKind::Exception(exception) => {
                exception.links.iter().map(|link| &link.frames[..]).find(|frames| !frames.is_empty()).unwrap_or(&[])
            }
        }
    }

    /// How many times it was logged.
    pub fn count(&self) -> u64 {
        1 + self.repeats.as_ref().map_or(0, |repeats| repeats.count)
    }

    pub fn last_line(&self) -> &Line {
        self.repeats.as_ref().map_or(&self.line, |repeats| &repeats.last)
    }
}
