//! The form of a line prefix, such as `[Rank {rank}] `, and what it finds at the start of a line.

use serde::Deserialize;

use crate::ranges::MAX_RANKS;

/// A `[[prefix]]` of a rule file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredForm {
    pub form: String,
    /// Lines that must start with it.
    pub examples: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Form {
    pub pieces: Vec<Piece>,
    /// Whether its time says nothing about the line.
    pub has_frozen_time: bool,
}

/// Forms in the order in which they are tried.
#[derive(Clone, Debug, Default)]
pub struct FormList {
    forms: Vec<Form>,
    /// A bit for each byte that a line in one of them can start with.
    openings: [u64; 4],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Piece {
    /// In either case. A space stands for one or more, but at the end for at most one, since indentation follows.
    Byte(u8),
    Field(Field),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    Rank,
    LocalRank,
    Pid,
    Number,
    Host,
    Name,
    Word,
    Time,
    Level,
}

const FIELDS: [(&str, Field); 9] = [
    ("rank", Field::Rank),
    ("local_rank", Field::LocalRank),
    ("pid", Field::Pid),
    ("number", Field::Number),
    ("host", Field::Host),
    ("name", Field::Name),
    ("word", Field::Word),
    ("time", Field::Time),
    ("level", Field::Level),
];

impl DeclaredForm {
    pub fn compile(&self) -> Result<Form, String> {
        let form = Form::parse(&self.form)?;
        if self.examples.is_empty() {
            return Err("it needs an example".to_owned());
        }
        match self.examples.iter().find(|line| form.peel(line.as_bytes(), |_, _| {}).is_none()) {
            Some(line) => Err(format!("this example does not start with it: {line}")),
            None => Ok(form),
        }
    }
}

impl FormList {
    pub fn push(&mut self, form: Form) {
        for byte in (0..=u8::MAX).filter(|&byte| form.may_open_with(byte)) {
            self.openings[usize::from(byte / 64)] |= 1 << (byte % 64);
        }
        self.forms.push(form);
    }

    pub fn all(&self) -> &[Form] {
        &self.forms
    }

    /// All of them, or none if the line's first byte rules them out.
    #[inline]
    pub fn for_line(&self, line: &[u8]) -> &[Form] {
        let may_fit = line.first().is_some_and(|byte| self.openings[usize::from(byte / 64)] >> (byte % 64) & 1 == 1);
        if may_fit { &self.forms } else { &[] }
    }
}

impl FromIterator<Form> for FormList {
    fn from_iter<I: IntoIterator<Item = Form>>(forms: I) -> Self {
        let mut list = Self::default();
        forms.into_iter().for_each(|form| list.push(form));
        list
    }
}

impl Form {
    fn may_open_with(&self, byte: u8) -> bool {
        match self.pieces.first() {
            Some(Piece::Byte(opening)) => opening.eq_ignore_ascii_case(&byte),
            Some(Piece::Field(field)) if field.is_number() => byte.is_ascii_digit() || byte.is_ascii_whitespace(),
            Some(Piece::Field(Field::Time)) => is_of_date(byte),
            Some(Piece::Field(_)) => byte.is_ascii_alphanumeric(),
            None => false,
        }
    }

    /// `{{` is a brace.
    fn parse(mut text: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while let Some((before, rest)) = text.split_once('{') {
            pieces.extend(before.bytes().map(Piece::Byte));
            if let Some(rest) = rest.strip_prefix('{') {
                pieces.push(Piece::Byte(b'{'));
                text = rest;
                continue;
            }
            let (name, rest) = rest.split_once('}').ok_or("a brace is not closed")?;
            let Some(&(_, field)) = FIELDS.iter().find(|(known, _)| *known == name) else {
                return Err(format!("{{{name}}} is not one of {}", FIELDS.map(|(name, _)| name).join(", ")));
            };
            pieces.push(Piece::Field(field));
            text = rest;
        }
        pieces.extend(text.bytes().map(Piece::Byte));
        if pieces.iter().all(|&piece| piece == Piece::Byte(b' ')) {
            return Err("it is empty".to_owned());
        }
        Ok(Self { pieces, has_frozen_time: false })
    }

    /// What follows the prefix, if the line starts with it. Only then are its fields given to `found`.
    #[inline]
    pub fn peel<'a>(&self, line: &'a [u8], found: impl FnMut(Field, &'a [u8])) -> Option<&'a [u8]> {
        if let Piece::Byte(opening) = self.pieces.first()?
            && !opening.eq_ignore_ascii_case(line.first()?)
        {
            return None;
        }
        self.walk(line, |_, _| {})?;
        self.walk(line, found)
    }

    fn walk<'a>(&self, mut rest: &'a [u8], mut found: impl FnMut(Field, &'a [u8])) -> Option<&'a [u8]> {
        for (index, &piece) in self.pieces.iter().enumerate() {
            rest = match piece {
                Piece::Byte(b' ') if index + 1 == self.pieces.len() => {
                    let is_delimited = matches!(self.pieces[..index], [.., Piece::Byte(b']' | b')')]);
                    rest.strip_prefix(b" ").or((is_delimited || rest.is_empty()).then_some(rest))?
                }
                Piece::Byte(b' ') => rest.strip_prefix(b" ")?.trim_ascii_start(),
                Piece::Byte(byte) => rest.split_first().filter(|(first, _)| first.eq_ignore_ascii_case(&byte))?.1,
                Piece::Field(field) => {
                    let padded = if field.is_number() { rest.trim_ascii_start() } else { rest };
                    let (value, rest) = padded.split_at(field.length(padded)?);
                    found(field, value);
                    rest
                }
            };
        }
        Some(rest)
    }
}

impl Field {
    fn is_number(self) -> bool {
        matches!(self, Self::Rank | Self::LocalRank | Self::Pid | Self::Number)
    }

    /// Of its value at the start of `text`.
    pub fn length(self, text: &[u8]) -> Option<usize> {
        const LEVELS: [&[u8]; 9] =
            [b"INFO", b"DEBUG", b"TRACE", b"NOTICE", b"WARN", b"WARNING", b"ERROR", b"CRITICAL", b"FATAL"];
        let digits = || text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let length = match self {
            Self::Rank | Self::LocalRank => {
                let value = str::from_utf8(&text[..digits()]).ok()?.parse::<u32>().ok();
                value.filter(|&rank| rank < MAX_RANKS).map(|_| digits())?
            }
            Self::Pid | Self::Number => digits(),
            Self::Host | Self::Name | Self::Word => word(text).len(),
            Self::Time => time_length(text)?,
            Self::Level => LEVELS.iter().find(|level| level.eq_ignore_ascii_case(word(text)))?.len(),
        };
        (length > 0).then_some(length)
    }
}

/// The letters and digits that `text` starts with, and the dots, dashes and underscores between them.
pub fn word(text: &[u8]) -> &[u8] {
    let length =
        text.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_')).count();
    let end = text[..length].iter().rposition(u8::is_ascii_alphanumeric).map_or(0, |last| last + 1);
    if text.first().is_some_and(u8::is_ascii_alphanumeric) { &text[..end] } else { &[] }
}

fn is_of_date(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b' ' | b'-' | b'/' | b'.' | b'_')
}

/// A date in any order, a clock time, and its fraction and zone.
fn time_length(text: &[u8]) -> Option<usize> {
    const LONGEST_DATE: usize = 18;
    let colon = text.iter().take(LONGEST_DATE).take_while(|&&byte| is_of_date(byte)).count();
    let [b'0'..=b'9', b':', b'0'..=b'5', _, b':', b'0'..=b'6', _, rest @ ..] = text.get(colon.checked_sub(1)?..)?
    else {
        return None;
    };
    let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let fraction = if let [b'.' | b',', b'0'..=b'9', ..] = rest { 1 + digits(&rest[1..]) } else { 0 };
    let zone = match &rest[fraction..] {
        [b'Z', ..] => 1,
        [b'+' | b'-', b'0' | b'1', _, b':', b'0'..=b'5', _, ..] => 6,
        [b'+' | b'-', b'0' | b'1', _, b'0'..=b'5', b'0'..=b'9', ..] => 5,
        _ => 0,
    };
    Some(text.len() - rest.len() + fraction + zone)
}
