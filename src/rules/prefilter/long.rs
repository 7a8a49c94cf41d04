//! A literal of 15 bytes covers a whole aligned 8-byte word wherever it lies, so it is enough to look each such
//! word up in a table.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x64};
use rustc_hash::FxHashMap;

use super::{BATCH, Hit, ones};

/// Phrases that fill healthy logs. A literal is indexed by its part that shares least with them.
const COMMON_TEXT: &str = "| number of nan iterations:   0 | number of skipped iterations: | consumed samples: \
    | elapsed time per iteration (ms): | learning rate: | global batch size: | lm loss: | loss scale: 1.0 | \
    grad norm: ] NCCL INFO Channel 00/0 : via P2P/CUMEM via NET/IB/ ProcessGroupNCCL.cpp: [PG ID 0 PG GUID \
    WARNING INFO DEBUG ERROR Warning: checkpoint memory allocated reserved on device timeout training \
    torch/distributed/elastic/ site-packages/torch/ temperature forward backward optimizer retrying \
    : opCount 0 datatype sendbuff 0x recvbuff 0x stream 0x comm 0x [nranks=                 ----------------";

/// How far past a batch a word, or the test for short literals, may reach.
const OVERLAP: usize = 8;

/// Marks a slot that words with different tags share.
const ANY_TAG: u8 = u8::MAX;

/// Hashes `WORD` bytes at every `STEP`th position into a table of `SLOTS` tags.
pub struct LongLiterals<const WORD: usize, const STEP: usize, const SLOTS: usize> {
    table: Box<[u8; SLOTS]>,
    /// Each word's part of `holders`.
    words: FxHashMap<u64, Range<u32>>,
    holders: Vec<Holder>,
    /// All the literals, end to end.
    text: Vec<u8>,
}

/// A literal that holds a word.
struct Holder {
    literal: u32,
    /// Of the word in the literal.
    offset: u32,
    text: Range<u32>,
    /// Literals that share a word mostly differ in their first or last, which is cheaper to see.
    ends: [u64; 2],
}

impl<const WORD: usize, const STEP: usize, const SLOTS: usize> LongLiterals<WORD, STEP, SLOTS> {
    /// The bytes that a batch of words covers.
    const SPAN: usize = BATCH * STEP + OVERLAP;

    pub fn new(literals: &[(u32, &[u8])]) -> Self {
        // A word that many literals hold is likely to fill logs too, and costs more to verify.
        let mut commonness: FxHashMap<u64, usize> = FxHashMap::default();
        let all_words = literals.iter().flat_map(|(_, text)| text.array_windows::<WORD>());
        all_words.for_each(|word| *commonness.entry(value(word)).or_default() += 1);
        commonness.extend(COMMON_TEXT.as_bytes().array_windows::<WORD>().map(|word| (value(word), literals.len())));
        let (mut held, mut all_text) = (Vec::with_capacity(literals.len() * STEP), Vec::new());
        for &(literal, text) in literals {
            let words: Vec<u64> = text.array_windows::<WORD>().map(value).collect();
            let costs: Vec<usize> = words.iter().map(|word| commonness[word]).collect();
            let parts = costs.windows(STEP).map(|part| part.iter().sum::<usize>());
            let rarest = parts.zip(0..).min().map_or(0, |(_, start)| start);
            let (place, ends) = (all_text.len() as u32..(all_text.len() + text.len()) as u32, Self::ends(text));
            all_text.extend_from_slice(text);
            let indexed = words.into_iter().zip(0..).skip(rarest).take(STEP);
            held.extend(indexed.map(|(word, offset)| (word, Holder { literal, offset, text: place.clone(), ends })));
        }
        held.sort_unstable_by_key(|(word, _)| *word);
        let mut table: Box<[u8; SLOTS]> = vec![0; SLOTS].try_into().expect("it has that length");
        let mut words = FxHashMap::with_capacity_and_hasher(held.len(), Default::default());
        for (&(word, _), index) in held.iter().zip(0..) {
            let (slot, tag) = (&mut table[Self::slot(hash(word))], tag(hash(word)));
            *slot = if *slot == 0 || *slot == tag { tag } else { ANY_TAG };
            words.entry(word).or_insert(index..index).end += 1;
        }
        Self { table, words, holders: held.into_iter().map(|(_, holder)| holder).collect(), text: all_text }
    }

    /// Calls `meanwhile` with every 64th position and the 72 bytes from there, padded with zeros. The look-ups mostly
    /// wait for the cache, so vector work between them costs little.
    #[inline(always)]
    pub fn scan<S: Simd>(
        &self,
        simd: S,
        bytes: &[u8],
        hits: &mut Vec<Hit>,
        meanwhile: impl Fn(usize, &[u8], &mut Vec<Hit>),
    ) {
        let mut start = 0;
        while let Some(batch) = bytes.get(start..start + Self::SPAN) {
            let (hashes, tags) = Self::hashes_and_tags(batch);
            // Loading the hashes back is several times faster than picking them out of vector registers.
            let hashes = std::hint::black_box(&hashes);
            let mut found = [0; BATCH];
            for block in 0..STEP {
                for word in block * (BATCH / STEP)..(block + 1) * (BATCH / STEP) {
                    found[word] = self.table[Self::slot(hashes[word])];
                }
                meanwhile(start + block * BATCH, &batch[block * BATCH..][..BATCH + OVERLAP], hits);
            }
            let found = u8x64::from_slice(simd, std::hint::black_box(&found));
            let suspects = found.simd_eq(u8x64::from_slice(simd, &tags)) | found.simd_eq(ANY_TAG);
            for index in ones(suspects.to_bitmask()) {
                self.verify(bytes, start + index * STEP, hits);
            }
            start += BATCH * STEP;
        }
        // Most single lines are all rest, and far shorter than a batch.
        let mut at = start;
        while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk::<WORD>) {
            let hash = hash(value(word));
            let found = self.table[Self::slot(hash)];
            if found == tag(hash) || found == ANY_TAG {
                self.verify(bytes, at, hits);
            }
            at += STEP;
        }
        while let Some(block) = bytes.get(start..start + BATCH + OVERLAP) {
            meanwhile(start, block, hits);
            start += BATCH;
        }
        let mut padded = [0; 2 * BATCH + OVERLAP];
        let rest = &bytes[start..];
        padded[..rest.len()].copy_from_slice(rest);
        meanwhile(start, &padded[..BATCH + OVERLAP], hits);
        if rest.len() > BATCH {
            meanwhile(start + BATCH, &padded[BATCH..], hits);
        }
    }

    /// The compiler vectorises both loops.
    #[inline(always)]
    fn hashes_and_tags(batch: &[u8]) -> ([u32; BATCH], [u8; BATCH]) {
        let (mut hashes, mut tags) = ([0; BATCH], [0; BATCH]);
        for (index, own) in hashes.iter_mut().enumerate() {
            *own = batch[index * STEP..].first_chunk::<WORD>().map_or(0, |word| hash(value(word)));
        }
        for (own, &hash) in tags.iter_mut().zip(&hashes) {
            *own = tag(hash);
        }
        (hashes, tags)
    }

    #[inline(always)]
    fn slot(hash: u32) -> usize {
        (hash >> (u32::BITS - SLOTS.ilog2())) as usize
    }

    #[inline(always)]
    fn ends(text: &[u8]) -> [u64; 2] {
        [text.first_chunk::<WORD>().map_or(0, value), text.last_chunk::<WORD>().map_or(0, value)]
    }

    #[inline(never)]
    fn verify(&self, bytes: &[u8], position: usize, hits: &mut Vec<Hit>) {
        let word = bytes.get(position..).and_then(<[u8]>::first_chunk::<WORD>);
        let Some(part) = word.and_then(|word| self.words.get(&value(word))) else { return };
        for Holder { literal, offset, text, ends } in &self.holders[part.start as usize..part.end as usize] {
            if let Some(start) = position.checked_sub(*offset as usize)
                && let Some(seen) = bytes.get(start..start + text.len())
                && Self::ends(seen) == *ends
                && *seen == self.text[text.start as usize..text.end as usize]
            {
                hits.push(Hit { start, literal: *literal });
            }
        }
    }
}

#[inline(always)]
fn value<const WORD: usize>(word: &[u8; WORD]) -> u64 {
    let mut padded = [0; 8];
    padded[..WORD].copy_from_slice(word);
    u64::from_le_bytes(padded)
}

/// In halves, since vector units multiply 32 bits at a time.
#[inline(always)]
fn hash(word: u64) -> u32 {
    (word as u32).wrapping_mul(0x9e37_79b1) ^ ((word >> 32) as u32).wrapping_mul(0x85eb_ca6b)
}

/// Bits of the hash that the slot does not use. Never 0, which marks an empty slot.
#[inline(always)]
fn tag(hash: u32) -> u8 {
    (hash >> 7) as u8 | 1
}
