//! Makes texts equal that differ only in what varies from rank to rank.
//!
//! `read::text::shape_of` is the usual mask. It takes a line's prefixes off, and goes by its first 20 words, so lines
//! of one format are equal however they go on. The two here read a text to its end, where two faults may differ.

use std::hash::Hasher;

use rustc_hash::FxHasher;

/// Says whether two errors are one fault. It drops whole words with a digit or a slash, so no part of an id or a path
/// stays: `cannot open shard-7.bin` and `cannot open /data/a.bin` are equal. Fingerprints in stored reports are made
/// from the result, so it must never change.
pub fn message_without_particulars(message: &str) -> String {
    message.split(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit() || c == '/')).collect()
}

/// Says whether two ranks printed the same line. It drops only runs of letters and digits that hold a digit: times,
/// ranks, hosts, addresses and ids. A path stays, since one that differs on a single rank is a lead.
pub fn hash_without_numbers(line: &str) -> u64 {
    let words = line.as_bytes().split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
    let mut hasher = FxHasher::default();
    words.filter(|word| !word.is_empty() && !word.iter().any(u8::is_ascii_digit)).for_each(|word| hasher.write(word));
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_tells_lines_apart_but_not_faults() {
        let [first, second, other] = ["gpu01 opens /data/a.bin", "gpu02 opens /data/a.bin", "gpu02 opens /data/b.bin"];
        assert_eq!(message_without_particulars(first), message_without_particulars(other));
        assert_eq!(hash_without_numbers(first), hash_without_numbers(second));
        assert_ne!(hash_without_numbers(first), hash_without_numbers(other));
    }
}
