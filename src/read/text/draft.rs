//! Turns the start of one line into the form of a prefix, and tells from other lines what its fields mean.

use rustc_hash::{FxHashMap, FxHashSet};

use super::bytes::{decimal, take_while};
use crate::read::Stamp;
use crate::rules::{Field, Form, Piece, word};

/// What a number follows if it is certainly a rank, or probably one.
const RANK_WORDS: &str = "rank global_rank globalrank grank world_rank rk r";
const PROCESS_WORDS: &str = "gpu proc process p pe worker w task t mpi replica device dev cuda";
/// And if it is something else.
const LOCAL_WORDS: &str = "local_rank localrank lrank local";
const MACHINE_WORDS: &str = "node node_rank host n nid cn algo pod machine server vm";
const GROUP_WORDS: &str = "dp tp pp ep cp group dp_rank tp_rank pp_rank ep_rank cp_rank group_rank";
const COUNTER_WORDS: &str = "step epoch ep iter iteration it batch line layer class fold trial run round stage attempt \
                             sample file test case level top rate";

/// A form whose fields are only known to be numbers, ids, times and levels.
pub struct Draft {
    form: Form,
    /// Per field, its place among the pieces and the word before it, in lower case.
    fields: Vec<(usize, String)>,
    /// Words outside the fields.
    pub words: usize,
    /// Whether the file's first line starts with the very same text.
    pub is_constant: bool,
}

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

impl Draft {
    pub fn of(lead: &[u8]) -> Self {
        let draft = Self::parse(lead, false);
        if draft.names_rank() { Self::parse(lead, true) } else { draft }
    }

    /// Beside a rank, a word such as `box1` names its machine rather than numbering the process once more.
    fn parse(lead: &[u8], has_rank: bool) -> Self {
        let mut draft = Self { form: Form::default(), fields: Vec::new(), words: 0, is_constant: false };
        let time = Stamp::find(lead, lead.len()).map(|(_, span)| span.start);
        let (mut at, mut key) = (0, String::new());
        while let Some(&byte) = lead.get(at) {
            let (rest, own) = (&lead[at..], word(&lead[at..]));
            // Letters behind a word's one number, as in `w3a`, are a word of their own.
            let stem = own.iter().rposition(|byte| !byte.is_ascii_alphabetic()).map_or(own, |last| &own[..=last]);
            let (letters, digits) = take_while(stem, |byte| !byte.is_ascii_digit());
            let (letters, digits) = if digits.is_empty() { (own, digits) } else { (letters, digits) };
            let is_rest_of_word = at > 0 && lead[at - 1].is_ascii_alphabetic();
            let name = String::from_utf8_lossy(letters).trim_end_matches(['-', '_', '.']).to_ascii_lowercase();
            let timed = Field::Time.length(rest).filter(|_| time == Some(at)).map(|length| (Field::Time, length));
            let field = match timed.or_else(|| Some((Field::Level, Field::Level.length(rest)?))) {
                Some(field) => Some(field),
                None if digits.is_empty() => None,
                None if letters.is_empty() && decimal(digits).is_some() && (stem == own || is_rest_of_word) => {
                    Some((Field::Number, digits.len()))
                }
                None if is_numbered_process(letters, &name, digits, has_rank) => None,
                None => Some((Field::Word, own.len())),
            };
            if let Some((field, length)) = field {
                draft.fields.push((draft.form.pieces.len(), std::mem::take(&mut key)));
                draft.form.pieces.push(Piece::Field(field));
                at += length;
            } else if own.is_empty() {
                let is_padding = byte == b' ' && draft.form.pieces.last() == Some(&Piece::Byte(b' '));
                draft.form.pieces.extend((!is_padding).then_some(Piece::Byte(byte)));
                at += 1;
            } else {
                draft.form.pieces.extend(letters.iter().copied().map(Piece::Byte));
                key = if name == "rank"
                    && [LOCAL_WORDS, MACHINE_WORDS, GROUP_WORDS].iter().any(|own| is_among(&key, own))
                {
                    key
                } else {
                    name
                };
                (at, draft.words) = (at + letters.len(), draft.words + 1);
            }
        }
        draft
    }

    /// What follows the prefix, and the values of its fields.
    pub fn peel<'a>(&self, line: &'a [u8]) -> Option<(&'a [u8], Vec<&'a [u8]>)> {
        let mut values = Vec::new();
        Some((self.form.peel(line, |_, value| values.push(value))?, values))
    }

    fn of_kind(&self, kind: Field) -> impl Iterator<Item = (usize, &str)> + Clone {
        let fields = self.fields.iter().enumerate();
        let wanted = fields.filter(move |(_, (place, _))| self.form.pieces[*place] == Piece::Field(kind));
        wanted.map(|(index, (_, key))| (index, key.as_str()))
    }

    /// The longest word outside its fields, which every line in this form holds.
    pub fn longest_word(&self) -> Vec<u8> {
        let letter = |piece: &Piece| {
            if let Piece::Byte(byte @ (b'a'..=b'z' | b'A'..=b'Z')) = piece { Some(*byte) } else { None }
        };
        let words = self.form.pieces.split(|piece| letter(piece).is_none());
        words.max_by_key(|word| word.len()).unwrap_or_default().iter().filter_map(letter).collect()
    }

    /// False if nothing that stands before `words` in `text` ends as this form does.
    pub fn may_stand_before(&self, words: &[u8], text: &[u8]) -> bool {
        let last = self.form.pieces.iter().rfind(|&&piece| piece != Piece::Byte(b' '));
        memchr::memmem::find_iter(text, words).any(|at| {
            let before = text[..at].iter().rfind(|&&byte| byte != b' ');
            match (last, before) {
                (_, None | Some(b'\n')) => false,
                // A colour code ends in `m`, and a no-break space is not ASCII.
                (Some(Piece::Byte(own)), Some(&byte @ b'!'..=b'~')) => own.eq_ignore_ascii_case(&byte) || byte == b'm',
                _ => true,
            }
        })
    }

    /// Whether some lines could make [`Self::names_writer`] true.
    pub fn may_name_writer(&self) -> bool {
        self.has_number() || self.of_kind(Field::Word).any(|(index, _)| index == 0)
    }

    pub fn has_time(&self) -> bool {
        self.of_kind(Field::Time).next().is_some()
    }

    pub fn has_number(&self) -> bool {
        self.of_kind(Field::Number).next().is_some()
    }

    pub fn names_rank(&self) -> bool {
        self.of_kind(Field::Number).any(|(_, key)| is_among(key, RANK_WORDS))
    }

    /// The field that holds the rank, given the fields' values on several lines.
    pub fn rank(&self, rows: &[Vec<&[u8]>]) -> Option<usize> {
        let is_total = |index: usize| {
            matches!(self.form.pieces[..self.fields[index].0], [.., Piece::Field(Field::Number), Piece::Byte(b'/')])
        };
        let is_free = |key: &str| {
            !is_among(key, "pid of")
                && !key.contains('.')
                && ![LOCAL_WORDS, MACHINE_WORDS, GROUP_WORDS, COUNTER_WORDS].iter().any(|own| is_among(key, own))
        };
        let numbers =
            self.of_kind(Field::Number).filter(|&(index, _)| !is_total(index) && self.pid(rows) != Some(index));
        let named = |words| numbers.clone().find(|(_, key)| is_among(key, words));
        let free: Vec<usize> = numbers.clone().filter(|(_, key)| is_free(key)).map(|(index, _)| index).collect();
        let values = |index: usize| rows.iter().filter_map(|row| decimal(row[index])).collect::<FxHashSet<u32>>();
        let is_dense = |values: &FxHashSet<u32>| values.iter().all(|&value| (value as usize) < 8 * values.len());
        let varying = || {
            let spreads = free.iter().map(|&index| (index, values(index)));
            let dense = spreads.filter(|(_, values)| values.len() > 1 && is_dense(values));
            dense.max_by_key(|(_, values)| values.len()).map(|(index, _)| index)
        };
        // A time comes with line numbers and threads' ids, and `llama3 | ` on every line is the name of a service.
        let is_glued = |index: usize| {
            matches!(self.form.pieces[..self.fields[index].0], [.., Piece::Byte(b'a'..=b'z' | b'A'..=b'Z')])
        };
        let alone = || {
            let &[index] = &free[..] else { return None };
            (if is_glued(index) { !self.is_constant } else { !self.has_time() }).then_some(index)
        };
        named(RANK_WORDS).or_else(|| named(PROCESS_WORDS)).map(|(index, _)| index).or_else(varying).or_else(alone)
    }

    pub fn has_several_ranks(&self, rows: &[Vec<&[u8]>]) -> bool {
        self.rank(rows).is_some_and(|index| rows.iter().any(|row| row[index] != rows[0][index]))
    }

    /// Whether it can tell writers apart: by a name in front, a rank or a pid.
    pub fn names_writer(&self, rows: &[Vec<&[u8]>]) -> bool {
        let has_id = self.of_kind(Field::Word).any(|(index, _)| index == 0);
        has_id || self.rank(rows).or(self.pid(rows)).is_some()
    }

    /// `pid=4100`, or syslog's `python[4100]:`.
    pub fn pid(&self, rows: &[Vec<&[u8]>]) -> Option<usize> {
        let is_syslogs = |index: usize| {
            let (before, after) = self.form.pieces.split_at(self.fields[index].0);
            matches!(before, [.., Piece::Byte(b'a'..=b'z') | Piece::Field(Field::Word), Piece::Byte(b'[')])
                && matches!(after, [_, Piece::Byte(b']'), Piece::Byte(b':'), ..])
                && (self.has_time() || rows.iter().all(|row| row[index].len() > 3))
        };
        self.of_kind(Field::Number).find(|&(index, key)| key == "pid" || is_syslogs(index)).map(|(index, _)| index)
    }

    /// The numbers of a machine, or of a rank within a group.
    fn places(&self) -> impl Iterator<Item = usize> {
        let numbers = self.of_kind(Field::Number);
        numbers.filter(|(_, key)| is_among(key, MACHINE_WORDS) || is_among(key, GROUP_WORDS)).map(|(index, _)| index)
    }

    /// A number that starts again on each machine is no global rank.
    fn is_global(&self, rank: usize, rows: &[Vec<&[u8]>]) -> bool {
        let mut machines = FxHashMap::default();
        let ids: Vec<usize> = self.of_kind(Field::Word).map(|(index, _)| index).take(1).collect();
        let is_on_one = |row: &Vec<&[u8]>| {
            ids.iter().all(|&id| *machines.entry(row[rank].to_vec()).or_insert(row[id].to_vec()) == row[id])
        };
        self.places().next().is_none() && rows.iter().all(is_on_one)
    }

    /// With `has_inner_rank`, the prefix is a node's or a pod's, whatever number it holds. If a number is not called a
    /// rank and differs from the one that the file gives in another way, it is a thread's or a worker's.
    pub fn finish(mut self, rows: &[Vec<&[u8]>], has_inner_rank: bool, file_rank: Option<u32>) -> Form {
        let agrees = |index: usize| file_rank.is_none() || rows.iter().all(|row| decimal(row[index]) == file_rank);
        let (number, pid) = (self.rank(rows), self.pid(rows));
        let rank =
            number.filter(|&own| !has_inner_rank && (self.names_rank() || agrees(own) && self.is_global(own, rows)));
        let names: Vec<usize> = self.places().chain(number).filter(|_| rank.is_none()).collect();
        let local = self.of_kind(Field::Number).find(|(_, key)| is_among(key, LOCAL_WORDS)).map(|(index, _)| index);
        let words = self.of_kind(Field::Word).map(|(index, _)| index);
        let mut ids = words.filter(|&index| rows.iter().all(|row| row[index][0].is_ascii_alphabetic()));
        // Beside a process an id names its machine. Alone it is all that tells writers apart.
        let id = (ids.next(), if rank.or(pid).or(local).is_some() { Field::Host } else { Field::Name });
        drop(ids);
        // Processes do not all print in one millisecond, so such a time was filled in once, at the start.
        let is_frozen = |index: usize| {
            rows.iter().all(|row| row[index] == rows[0][index] && row[index].iter().any(|byte| b".,".contains(byte)))
        };
        self.form.has_frozen_time =
            self.has_several_ranks(rows) && self.of_kind(Field::Time).any(|(index, _)| is_frozen(index));
        let names = names.into_iter().map(|index| (Some(index), Field::Name));
        for (index, field) in
            [(rank, Field::Rank), (pid, Field::Pid), (local, Field::LocalRank), id].into_iter().chain(names)
        {
            if let Some(index) = index {
                self.form.pieces[self.fields[index].0] = Piece::Field(field);
            }
        }
        self.form
    }
}

/// `rank_02`, `worker-2` and `agent7` number processes. `gpu01`, `node2` and `tiler-0` are names.
fn is_numbered_process(letters: &[u8], name: &str, digits: &[u8], has_rank: bool) -> bool {
    let is_plain = !digits.starts_with(b"0") || digits.len() == 1;
    let is_joined = letters.last().is_some_and(u8::is_ascii_alphabetic) && letters.len() == name.len();
    decimal(digits).is_some()
        && (is_among(name, RANK_WORDS)
            || is_among(name, LOCAL_WORDS)
            || is_plain && is_among(name, PROCESS_WORDS)
            || is_plain && is_joined && !has_rank && !is_among(name, MACHINE_WORDS) && !name.contains(['-', '.']))
}
