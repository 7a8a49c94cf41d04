//! Peels the stacked prefixes off a line: those of relays here, and the writer's own in `header`.

use super::bytes::{contains, find, first, pid, rank, split_once, take_while};
use super::excerpt::printable;
use super::forms::Forms;
use crate::read::{Label, Level, Stamp};
use crate::rules::{Field, Form, FormList};

/// How far into a message its header may reach.
pub const HEADER: usize = 64;

/// A [`Label`] that borrows from its line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tags<'a> {
    pub task: Option<u32>,
    pub local_rank: Option<u32>,
    pub name: Option<&'a [u8]>,
    pub rank: Option<u32>,
    pub host: Option<&'a [u8]>,
    pub likely_host: Option<&'a [u8]>,
    pub pid: Option<u32>,
    pub kernel: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Prefix<'a> {
    /// What the relays said. They mark every line, so all lines of a traceback share it.
    pub channel: Tags<'a>,
    /// All that is known of the writer.
    pub tags: Tags<'a>,
    /// The time that a relay added.
    pub relay_stamp: Option<Stamp>,
    /// The writer's own time.
    pub stamp: Option<Stamp>,
    /// Whether it has the `[rankN]: ` of PyTorch's hook for uncaught exceptions.
    pub hooked: bool,
    /// The level in a prefix that was learnt or declared.
    pub level: Level,
    /// Whether a container runtime says that the next line continues it.
    pub partial: bool,
    /// What the writer wrote, header included.
    pub body: &'a [u8],
    /// Where in the body the writer's time ends.
    pub stamp_end: usize,
}

impl Tags<'_> {
    pub fn to_label(self) -> Label {
        let Self { task, local_rank, name, rank, host, likely_host, pid, kernel } = self;
        let [name, host, likely_host] = [name, host, likely_host].map(|text| text.map(printable));
        Label { task, local_rank, name, rank, host, likely_host, pid, kernel }
    }
}

impl<'a> Prefix<'a> {
    /// `outer` is what is known from outside the line, such as the fields of a JSON record.
    pub fn parse(line: &'a [u8], outer: Tags<'a>, forms: Forms<'_>) -> Self {
        let mut prefix = Self::parse_writer(line, outer, forms);
        prefix.read_stamped_header();
        prefix
    }

    /// Like [`Prefix::parse`], but leaves out the time and all that stands behind it.
    pub fn parse_writer(line: &'a [u8], outer: Tags<'a>, forms: Forms<'_>) -> Self {
        const MAX_RELAYS: usize = 8;
        let mut prefix = Self { tags: outer, body: line, ..Self::default() };
        let mut bracket = None;
        let mut last_form = None;
        for _ in 0..MAX_RELAYS {
            let rest = (prefix.in_any_form(forms.of_site, &mut last_form))
                .or_else(|| prefix.relayed(&mut bracket))
                .or_else(|| prefix.in_any_form(forms.learnt, &mut last_form))
                .or_else(|| prefix.in_any_form(forms.built_in, &mut last_form));
            let Some(rest) = rest else { break };
            prefix.body = rest;
        }
        // An outer `[rankN]:` can be told from an inner one on some lines only, so the channel ignores which it is.
        prefix.channel = Tags { rank: bracket.or(prefix.tags.rank), ..prefix.tags };
        if prefix.tags.rank.is_none() && bracket.is_some() {
            prefix.channel.local_rank = None;
        }
        prefix.read_nccl_header(prefix.body);
        prefix
    }

    /// The body after the writer's time, if that stands in front of the message.
    pub fn text(&self) -> &'a [u8] {
        const HEADER_LETTERS: usize = 16;
        let (lead, rest) = self.body.split_at(self.stamp_end);
        let letters = |text: &[u8]| text.iter().filter(|byte| byte.is_ascii_alphabetic()).take(HEADER_LETTERS).count();
        if letters(lead) < HEADER_LETTERS && letters(rest) > 0 { rest } else { self.body }
    }

    pub fn any_stamp(&self) -> Option<Stamp> {
        self.stamp.or(self.relay_stamp)
    }

    fn relayed(&mut self, bracket: &mut Option<u32>) -> Option<&'a [u8]> {
        match self.body.first()? {
            b'[' => self.bracketed(bracket),
            b'(' => self.actor(),
            b' ' | b'0'..=b'9' => self.numbered().or_else(|| self.named()),
            b'a'..=b'z' | b'A'..=b'Z' => self.named(),
            _ => None,
        }
    }

    /// No form is peeled twice in a row, since `{name} ` would take a line apart word by word.
    #[inline]
    fn in_any_form<'f>(&mut self, forms: &'f FormList, last: &mut Option<&'f Form>) -> Option<&'a [u8]> {
        let forms = forms.for_line(self.body);
        // Behind a writer's rank, another is part of the message: `[rank3]: [Rank 1] Watchdog…`.
        if forms.is_empty() || self.tags.rank.is_some() {
            return None;
        }
        let mut unused = forms.iter().filter(|&form| last.is_none_or(|last| !std::ptr::eq(last, form)));
        let (form, rest) = unused.find_map(|form| Some((form, self.in_form(form)?)))?;
        *last = Some(form);
        Some(rest)
    }

    #[inline(never)]
    fn in_form(&mut self, form: &Form) -> Option<&'a [u8]> {
        let number = |digits| super::bytes::decimal(digits);
        let (body, mut name_start) = (self.body, None);
        form.peel(body, |field, value| match field {
            Field::Rank => self.tags.rank = number(value),
            Field::LocalRank => self.tags.local_rank = number(value),
            Field::Pid => self.tags.pid = number(value),
            Field::Host => self.tags.likely_host = Some(value),
            // A name in several fields reaches from the first to the last, and a number keeps its word: `node 1 gpu 3`.
            Field::Name => {
                let start = value.as_ptr().addr() - body.as_ptr().addr();
                let with_key = || {
                    body[..start]
                        .trim_ascii_end()
                        .iter()
                        .rposition(|byte| !byte.is_ascii_alphabetic())
                        .map_or(0, |at| at + 1)
                };
                let from =
                    *name_start.get_or_insert_with(|| if value[0].is_ascii_digit() { with_key() } else { start });
                self.tags.name = Some(body[from..start + value.len()].trim_ascii_start());
            }
            Field::Time if form.has_frozen_time => {}
            Field::Time => self.relay_stamp = Stamp::find(value, value.len()).map(|(stamp, _)| stamp),
            Field::Level => self.level = super::level::named(value),
            Field::Number | Field::Word => {}
        })
    }

    fn bracketed(&mut self, bracket: &mut Option<u32>) -> Option<&'a [u8]> {
        let text = &self.body[1..];
        let (role, rest) = take_while(text, |byte| byte.is_ascii_lowercase() || byte == b'_');
        if let Some((index, rest)) = rank(rest) {
            if let (false, Some(rest)) = (role.is_empty(), rest.strip_prefix(b"]:")) {
                return Some(self.ranked(role, index, rest, bracket));
            }
            if let (true, None, Some(rest)) = (role.is_empty(), self.tags.task, rest.strip_prefix(b"] ")) {
                self.tags.task = Some(index);
                return Some(rest);
            }
        }
        self.open_mpi(text)
    }

    /// `[default3]:` is torchrun's and local. `[rank3]:` is PyTorch's and global, unless the role is `rank`.
    fn ranked(&mut self, role: &[u8], index: u32, rest: &'a [u8], bracket: &mut Option<u32>) -> &'a [u8] {
        if role != b"rank" {
            self.tags.local_rank = Some(index);
            return rest;
        }
        *bracket = Some(index);
        match rest {
            [] | [b' ', ..] => {
                (self.tags.rank, self.hooked) = (Some(index), true);
                return rest.get(1..).unwrap_or_default();
            }
            [b'[', b'I' | b'W' | b'E' | b'F', b' ' | b'0'..=b'9', ..]
            | [b'V' | b'I' | b'W' | b'E' | b'C', b'0'..=b'1', b'0'..=b'9', ..] => self.tags.rank = Some(index),
            _ => self.tags.local_rank = Some(index),
        }
        rest
    }

    /// `[job,3]<stdout>:`, from version 5 with `[host:pid]` inside, a space behind and perhaps a time in front.
    fn open_mpi(&mut self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (tag, rest) = text.split_at(find(first(text, 2 * HEADER), b"]<std")?);
        let (_, rest) = split_once(first(rest, 12), b">:").map(|(stream, _)| rest.split_at(stream.len() + 2))?;
        // Horovod's launcher leaves the job out.
        let (before, after) = split_once(tag, b",").unwrap_or((b"", tag));
        let (task, detail) = rank(after)?;
        self.tags.task = Some(task);
        self.relay_stamp = Stamp::find(before, HEADER).map(|(stamp, _)| stamp).or(self.relay_stamp);
        if let Some((host, process)) = detail.strip_prefix(b"][").and_then(|detail| split_once(detail, b":")) {
            (self.tags.host, self.tags.pid) = (Some(host), pid(process).map(|(pid, _)| pid));
        }
        // One space in front of text is version 5's; an even number is the text's own indentation.
        Some(&rest[super::bytes::indent(rest) % 2..])
    }

    /// Ray's and vLLM's `(Name pid=7, ip=10.0.0.1) `.
    fn actor(&mut self) -> Option<&'a [u8]> {
        let close = find(first(self.body, 2 * HEADER), b")")?;
        let (name, process) = split_once(&self.body[1..close], b"pid=")?;
        let (process, rest) = pid(process)?;
        self.tags.pid = Some(process);
        self.tags.name = Some(name.trim_ascii()).filter(|name| !name.is_empty());
        self.tags.host = rest.strip_prefix(b", ip=").or(self.tags.host);
        if let Some((_, index)) = split_once(name, b" rank=").or_else(|| split_once(name, b"[rank=")) {
            self.tags.rank = rank(index).map(|(index, _)| index);
        }
        let rest = &self.body[close + 1..];
        Some(rest.strip_prefix(b" ").unwrap_or(rest))
    }

    /// srun's `  7: `, or the time that a container runtime or log service put in front.
    fn numbered(&mut self) -> Option<&'a [u8]> {
        if self.tags.task.is_none()
            && self.tags.rank.is_none()
            && let Some((task, rest)) = rank(self.body.trim_ascii_start())
            && let Some(rest) = after_colon(rest)
        {
            self.tags.task = Some(task);
            return Some(rest);
        }
        if self.body.get(10) != Some(&b'T') || self.relay_stamp.is_some() {
            return None;
        }
        let (stamp, span) = Stamp::find(self.body, 11).filter(|(stamp, _)| stamp.zone.is_some())?;
        self.relay_stamp = Some(stamp);
        let rest = self.body[span.end..].get(1..).unwrap_or_default();
        if let [b's', b't', b'd', _, _, _, b' ', flag @ (b'F' | b'P'), rest @ ..] = rest {
            self.partial = *flag == b'P';
            return Some(rest.get(1..).unwrap_or_default());
        }
        self.read_syslog_header(rest);
        Some(rest.strip_prefix(b"| ").unwrap_or(rest))
    }

    /// pdsh's `node7: `, PALS's `node7 3: `, Compose's `worker-1  | ` or Open MPI 4's time.
    fn named(&mut self) -> Option<&'a [u8]> {
        if self.body.get(24) == Some(&b'[') && self.body[3] == b' ' && contains(first(self.body, HEADER), b"]<std") {
            self.relay_stamp = Some(Stamp::find(self.body, 11)?.0);
            return Some(&self.body[24..]);
        }
        if self.tags.host.is_some() || self.tags.rank.is_some() {
            return None;
        }
        let (host, rest) = take_while(first(self.body, 2 * HEADER), is_host_byte);
        let rest = &self.body[host.len()..][..if rest.is_empty() { 0 } else { self.body.len() - host.len() }];
        if !matches!(rest, [b':'] | [b':', b' ', ..] | [b' ', ..]) {
            return None;
        }
        if let Some(rest) = after_colon(rest).filter(|_| looks_like_host(host)) {
            self.tags.host = Some(host);
            return Some(rest);
        }
        if let Some((task, rest)) = rest.get(1..).and_then(rank)
            && let Some(rest) = after_colon(rest).filter(|_| looks_like_host(host))
        {
            (self.tags.host, self.tags.task) = (Some(host), Some(task));
            return Some(rest);
        }
        let rest =
            rest.trim_ascii_start().strip_prefix(b"| ").filter(|_| looks_like_host(host) && contains(host, b"-"))?;
        self.tags.name = Some(host);
        Some(rest)
    }
}

fn after_colon(text: &[u8]) -> Option<&[u8]> {
    if text == b":" { Some(&[]) } else { text.strip_prefix(b": ") }
}

#[inline]
pub fn is_host_byte(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

/// Cluster hosts are numbered. So are many settings and counters, which begin in familiar ways.
fn looks_like_host(word: &[u8]) -> bool {
    // `cv2.error` and `urllib3.exceptions.ProtocolError` are exceptions.
    if word.ends_with(b"rror") || word.ends_with(b"xception") {
        return false;
    }
    const OTHER_WORDS: [&[u8]; 12] = [
        b"rank",
        b"step",
        b"epoch",
        b"iter",
        b"cuda",
        b"layer",
        b"python",
        b"slurmstepd",
        b"fp",
        b"bf",
        b"torch",
        b"lib",
    ];
    let is_address = word.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.');
    if is_address {
        return word.iter().filter(|&&byte| byte == b'.').count() == 3;
    }
    word[0].is_ascii_lowercase()
        && word.iter().any(u8::is_ascii_digit)
        && !word.iter().any(|&byte| byte.is_ascii_uppercase() || byte == b'_')
        && !word.ends_with(b".py")
        && !word.ends_with(b".sh")
        && !OTHER_WORDS.iter().any(|other| word.starts_with(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> String {
        let learner = super::super::forms::Learner::default();
        let forms = learner.forms(&super::super::tests::RULES);
        let prefix = Prefix::parse(line.as_bytes(), Tags::default(), forms);
        let Label { task, local_rank, name, rank, host, pid, kernel, .. } = prefix.tags.to_label();
        let numbers = [("task", task), ("local", local_rank), ("rank", rank), ("pid", pid)];
        let mut parts: Vec<_> =
            numbers.iter().filter_map(|(key, value)| Some(format!("{key}={}", (*value)?))).collect();
        parts.extend(name.into_iter().chain(host).chain(kernel.then(|| "kernel".to_owned())));
        parts.join(" ")
    }

    #[test]
    fn tells_global_ranks_from_other_numbers() {
        for (line, expected) in [
            (" 3: [default1]:[rank25]: Traceback", "task=3 local=1 rank=25"),
            ("[rank0]:[rank8]: ValueError", "local=0 rank=8"),
            ("[rank0]:[titan] 2031-01-02 03:04:05,006 - root - INFO - go", "local=0"),
            ("[rank9]:[E102 03:04:05.1 ProcessGroupNCCL.cpp:1] [Rank 1] late", "rank=9"),
            ("[E102 03:04:05.1 ProcessGroupNCCL.cpp:1] [Rank 1] late", ""),
            ("[E ProcessGroupNCCL.cpp:1] [Rank 1] late", ""),
            ("[rank4]:W0102 03:04:05.006000 812 torch/a.py:1] hm", "rank=4 pid=812"),
            ("W0102 03:04:05.006000 140000000000000 torch/a.py:1] hm", ""),
            ("[1,6]<stderr>:oops", "task=6"),
            ("[job@1,6][box2:55]<stderr>: oops", "task=6 pid=55 box2"),
            ("Tue May  6 07:08:09 2031[1,6]<stdout>:hi", "task=6"),
            ("[6]<stderr>:oops", "task=6"),
            ("[12] hi", "task=12"),
            ("box7: [2031-01-02 03:04:05,006] [INFO] [Rank 8] hi", "rank=8 box7"),
            ("x1000c0s1b0n0 17: hi", "task=17 x1000c0s1b0n0"),
            ("(Trainer pid=41, ip=10.1.2.3) hi", "pid=41 Trainer 10.1.2.3"),
            ("[2031-01-02 03:04:05 DP1 TP3] hi", "DP1 TP3"),
            ("[pod/job-2/main] 2031-01-02T03:04:05.123456789Z [rank2]: hi", "rank=2 job-2"),
            ("[2031-01-02 03:04:05] box2:55:56 [0] a.cc:1 NCCL WARN hi", "pid=55 box2"),
            ("Jan  2 03:04:05 box2 kernel: hi", "box2 kernel"),
            ("[   12.000345] hi", "kernel"),
            ("2031-01-02 03:04:05 | rank=3 | hi", "rank=3"),
            ("2031-01-02 03:04:05 INFO waiting for rank 3 - again", ""),
            ("RuntimeError: [Rank 0]: hi", ""),
            ("step10: fine", ""),
            ("[rank4000000000]: hi", ""),
        ] {
            assert_eq!(read(line), expected, "{line}");
        }
    }
}
