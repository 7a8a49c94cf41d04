//! The stored form of a text log's facts.

use serde::{Deserialize, Serialize};

use super::accounting::Record;
use super::gpus::GpuStatus;
use super::line::{Frame, Line, Stamp};
use super::wire::{Count, Flaw, Float, Match, Rank, Run, Size, Unpacking, Wire, wire, wire_enum};
use crate::read;
use crate::rules::RuleSet;

wire! {
    Log for read::Log { "streams" = streams: Vec<Stream>, "lost_traceback" = lost_traceback: Option<Line> }
    Stream for read::Stream {
        "label" = label: Label,
        "run" = run: Run,
        "facts" = facts: Vec<Fact>,
        "steps" = steps: Vec<Step>,
        "tail" = tail: Vec<Line>,
        "closing" = closing: Vec<Remark>,
        "warnings" = warnings: Vec<Remark>,
        "busy_until" = busy_until: Count,
        "depth" = depth: Count,
        "span" = span: Option<(Stamp, Stamp)>,
        "calls" = calls: Vec<Calls>,
        "has_unseen_steps" = has_unseen_steps: bool,
        "gpus" = gpus: Option<Box<GpuStatus>>,
        "records" = records: Vec<Record>,
    }
    Label for read::Label {
        "task" = task: Option<Rank>,
        "local_rank" = local_rank: Option<Rank>,
        "name" = name: Option<String>,
        "rank" = rank: Option<Rank>,
        "host" = host: Option<String>,
        "likely_host" = likely_host: Option<String>,
        "pid" = pid: Option<u32>,
        "kernel" = kernel: bool,
    }
    Fact for read::Fact {
        "line" = line: Line,
        "kind" = kind: FactKind,
        "level" = level: Level,
        "depth" = depth: Count,
        "between" = between: (Option<Stamp>, Option<Stamp>),
        "named_rank" = named_rank: Option<Rank>,
        "context" = context: Vec<String>,
        "repeats" = repeats: Option<Box<Repeats>>,
    }
    Severe for read::Severe { "gist" = gist: String, "rest" = rest: Vec<Line>, "matches" = matches: Vec<(Match, Line)> }
    Remark for read::Remark {
        "line" = line: Line,
        "kind" = kind: RemarkKind,
        "count" = count: Count,
        "first" = first: (Count, Option<Stamp>),
        "runaway" = runaway: Option<Box<Runaway>>,
    }
    Runaway for read::Runaway { "onset" = onset: Line, "count" = count: Count, "is_huge" = is_huge: bool }
    Repeats for read::Repeats { "count" = count: Count, "last" = last: Line, "last_match" = last_match: Option<Match> }
    Exception for read::Exception {
        "links" = links: Vec<Link>,
        "kind" = kind: ExceptionKind,
        "interleaved" = interleaved: bool,
    }
    Link for read::Link {
        "type_name" = type_name: String,
        "message" = message: String,
        "line" = line: Line,
        "detail" = detail: Option<Line>,
        "frames" = frames: Vec<Frame>,
        "matches" = matches: Vec<(Match, Line)>,
    }
    StackDump for read::StackDump {
        "frames" = frames: Vec<Frame>,
        "frame_line" = frame_line: Line,
        "crashed" = crashed: bool,
        "pid" = pid: Option<u32>,
    }
    Step for read::Step {
        "line" = line: Count,
        "text" = text: Option<String>,
        "stamp" = stamp: Option<Stamp>,
        "number" = number: Option<u64>,
        "total" = total: Option<u64>,
        "is_bar" = is_bar: bool,
        "is_final" = is_final: bool,
        "loss" = loss: Option<Float>,
        "grad_norm" = grad_norm: Option<Float>,
        "loss_scale" = loss_scale: Option<Float>,
        "seconds" = seconds: Option<Float>,
        "memory_gib" = memory_gib: Option<Float>,
    }
    Calls for read::Calls {
        "communicator" = communicator: u64,
        "size" = size: Option<Size>,
        "count" = count: Count,
        "latest" = latest: Vec<Call>,
    }
    Call for read::Call {
        "operation" = operation: String,
        "elements" = elements: u64,
        "datatype" = datatype: u32,
        "line" = line: Line,
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FactKind {
    Event(Match),
    Exception(Box<Exception>),
    Stack(Box<StackDump>),
    Severe(Box<Severe>),
    #[default]
    Missing,
}

impl Wire<read::FactKind> for FactKind {
    fn pack(live: &read::FactKind, rules: &RuleSet) -> Self {
        match live {
            read::FactKind::Event(found) => Self::Event(Wire::pack(found, rules)),
            read::FactKind::Exception(exception) => Self::Exception(Wire::pack(exception, rules)),
            read::FactKind::Stack(dump) => Self::Stack(Wire::pack(dump, rules)),
            read::FactKind::Severe(severe) => Self::Severe(Wire::pack(severe, rules)),
        }
    }

    fn unpack(self, unpacking: &mut Unpacking<'_>) -> Result<read::FactKind, Flaw> {
        match self {
            Self::Event(found) => found.unpack(unpacking).map(read::FactKind::Event),
            Self::Exception(exception) if exception.links.is_empty() => Err(Flaw::Impossible("exception")),
            Self::Exception(exception) => exception.unpack(unpacking).map(read::FactKind::Exception),
            Self::Stack(dump) => dump.unpack(unpacking).map(read::FactKind::Stack),
            Self::Severe(severe) => severe.unpack(unpacking).map(read::FactKind::Severe),
            Self::Missing => Err(Flaw::Impossible("fact")),
        }
    }
}

wire_enum! {
    ExceptionKind for read::ExceptionKind {
        "uncaught" = Uncaught,
        "top_level" = TopLevel,
        "printed" = Printed,
        "thread" = Thread,
        "ignored" = Ignored,
        "terminate" = Terminate,
    }
    Level for read::Level {
        "unstated" = Unstated,
        "mild" = Mild,
        "complaint" = Complaint,
        "error" = Error,
        "fatal" = Fatal,
    }
    RemarkKind for read::RemarkKind { "plain" = Plain, "wait" = Wait, "monitor" = Monitor, "farewell" = Farewell }
}
