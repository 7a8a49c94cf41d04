//! Counts NCCL's COLL lines. They can be every line of a log, so they are parsed by hand and late.

use super::bytes::{number, split_once, take_while};
use super::excerpt::excerpt;
use crate::read::{Call, Calls, Line};

const KEPT: usize = 4;
const MAX_COMMUNICATORS: usize = 256;

/// One process's calls.
#[derive(Default)]
pub struct CallLog {
    communicators: Vec<Communicator>,
}

#[derive(Default)]
struct Communicator {
    address: Vec<u8>,
    /// How its latest line ended, from the address on. The next mostly ends the same, which spares the search.
    ending: Vec<u8>,
    count: u64,
    /// Call `n` is at `n % KEPT`, with its line's number.
    latest: [(u64, Vec<u8>); KEPT],
}

impl CallLog {
    /// The line stands for `weight` equal ones. If for several, at least [`KEPT`] more must follow.
    pub fn record(&mut self, line: &[u8], line_number: u64, weight: u64) {
        const MAX_LINE: usize = 1024;
        if line.len() > MAX_LINE {
            return;
        }
        let familiar = self.communicators.iter().position(|known| line.ends_with(&known.ending));
        let Some(index) = familiar.or_else(|| self.communicator_of(line)) else { return };
        let communicator = &mut self.communicators[index];
        let (number, text) = &mut communicator.latest[communicator.count as usize % KEPT];
        *number = line_number;
        line.clone_into(text);
        communicator.count += weight;
    }

    /// By the ` comm 0x…` that stands near the line's end.
    fn communicator_of(&mut self, line: &[u8]) -> Option<usize> {
        const MARK: &[u8] = b" comm 0x";
        let digits = 1 + memchr::memrchr_iter(b'x', line).find(|&at| line[..=at].ends_with(MARK))?;
        let (address, _) = take_while(&line[digits..], |byte| byte > b' ');
        let index = match self.communicators.iter().position(|known| known.address == address) {
            Some(index) => index,
            None if self.communicators.len() == MAX_COMMUNICATORS => return None,
            None => {
                self.communicators.push(Communicator { address: address.to_vec(), ..Communicator::default() });
                self.communicators.len() - 1
            }
        };
        line[digits - MARK.len()..].clone_into(&mut self.communicators[index].ending);
        Some(index)
    }

    pub fn finish(self) -> Vec<Calls> {
        let finish = |Communicator { address, count, latest, .. }| {
            let kept = (count.saturating_sub(KEPT as u64)..count).map(|index| &latest[index as usize % KEPT]);
            Calls {
                communicator: u64::from_str_radix(&String::from_utf8_lossy(&address), 16).unwrap_or(0),
                size: kept.clone().next_back().and_then(|(_, text)| field(text, b"[nranks=")?.try_into().ok()),
                count,
                latest: kept.map(|(number, text)| call(text, *number)).collect(),
            }
        };
        self.communicators.into_iter().map(finish).collect()
    }
}

fn call(text: &[u8], number: u64) -> Call {
    let operation = split_once(text, b"NCCL INFO ")
        .map_or(&[][..], |(_, rest)| take_while(rest, |byte| byte.is_ascii_alphabetic()).0);
    Call {
        operation: String::from_utf8_lossy(operation).into_owned(),
        elements: field(text, b" count ").unwrap_or(0),
        datatype: field(text, b" datatype ").unwrap_or(0) as u32,
        line: Line { number, text: excerpt(&super::excerpt::without_colour(text), 0), stamp: None },
    }
}

fn field(text: &[u8], name: &[u8]) -> Option<u64> {
    number(split_once(text, name)?.1).map(|(value, _)| value)
}
