//! Finds hundreds of literals, long and short, in one pass whose speed hardly depends on their number.

mod long;
mod short;

use fearless_simd::{Level, dispatch};
use rustc_hash::FxHashMap;

use super::RuleId;
use long::LongLiterals;
use short::ShortLiterals;

/// How many positions are tested before any that passed is looked at; branching on each would be mispredicted.
const BATCH: usize = u64::BITS as usize;

/// For whole files: literals of 15 bytes or more cost it next to nothing.
pub type Prefilter = Literals<8, 8, { 1 << 16 }>;
/// For single lines, whose literals are shorter: those of 7 bytes or more cost it little.
pub type LineFilter = Literals<4, 4, { 1 << 14 }>;

/// An occurrence of a literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub start: usize,
    pub literal: u32,
}

pub struct Literals<const WORD: usize, const STEP: usize, const SLOTS: usize> {
    /// Per literal.
    rules: Vec<Vec<RuleId>>,
    long: LongLiterals<WORD, STEP, SLOTS>,
    short: ShortLiterals,
    level: Level,
}

impl<const WORD: usize, const STEP: usize, const SLOTS: usize> Literals<WORD, STEP, SLOTS> {
    /// The shortest literal that counts as long.
    pub const LONG: usize = WORD + STEP - 1;

    pub(super) fn new<'a>(literals: impl Iterator<Item = (&'a str, RuleId)>) -> Self {
        let mut rules: Vec<Vec<RuleId>> = Vec::new();
        let mut known: FxHashMap<&str, usize> = FxHashMap::default();
        let (mut long, mut short) = (Vec::new(), Vec::new());
        for (text, rule) in literals {
            let index = *known.entry(text).or_insert_with(|| {
                let own_kind = if text.len() < Self::LONG { &mut short } else { &mut long };
                own_kind.push((rules.len() as u32, text.as_bytes()));
                rules.push(Vec::new());
                rules.len() - 1
            });
            rules[index].push(rule);
        }
        Self { rules, long: LongLiterals::new(&long), short: ShortLiterals::new(short), level: Level::new() }
    }

    /// The rules that a hit's line may match.
    pub fn rules(&self, hit: Hit) -> &[RuleId] {
        &self.rules[hit.literal as usize]
    }

    /// Adds every occurrence of a literal to `hits`, in no particular order.
    pub fn scan(&self, bytes: &[u8], hits: &mut Vec<Hit>) {
        self.scan_at(self.level, bytes, hits);
    }

    /// Adds the rules that have a literal in `line`, perhaps more than once.
    pub(super) fn find_rules(&self, line: &[u8], rules: &mut Vec<RuleId>) {
        let mut hits = Vec::new();
        self.scan(line, &mut hits);
        hits.into_iter().for_each(|hit| rules.extend_from_slice(self.rules(hit)));
    }

    /// Each of those rules once, in order.
    pub(super) fn rules_in(&self, line: &[u8]) -> Vec<RuleId> {
        let mut rules = Vec::new();
        self.find_rules(line, &mut rules);
        rules.sort_unstable();
        rules.dedup();
        rules
    }

    fn scan_at(&self, level: Level, bytes: &[u8], hits: &mut Vec<Hit>) {
        dispatch!(level, simd => self.long.scan(simd, bytes, hits, self.short.test(simd, bytes)));
    }
}

/// The positions of the ones in `bits`, lowest first.
#[inline(always)]
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn search<const WORD: usize, const STEP: usize, const SLOTS: usize>(
        level: Level,
        literals: &[String],
        text: &str,
    ) -> BTreeSet<(usize, u32)> {
        let filter = Literals::<WORD, STEP, SLOTS>::new(literals.iter().map(String::as_str).zip((0..).map(RuleId)));
        let mut hits = Vec::new();
        filter.scan_at(level, text.as_bytes(), &mut hits);
        hits.iter().flat_map(|&hit| filter.rules(hit).iter().map(move |rule| (hit.start, rule.0))).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn finds_what_a_plain_search_finds(
            literals in prop::collection::vec("[abq]{2,24}", 1..24),
            pieces in prop::collection::vec(("[abc]{0,20}", any::<prop::sample::Index>()), 0..100),
        ) {
            let text: String = pieces.iter().map(|(filler, pick)| format!("{filler}{}", pick.get(&literals))).collect();
            let expected: BTreeSet<_> = (0..text.len())
                .flat_map(|start| (0..).zip(&literals).map(move |(rule, literal)| (start, rule, literal)))
                .filter(|&(start, _, literal)| text[start..].starts_with(literal))
                .map(|(start, rule, _)| (start, rule))
                .collect();
            for level in [Level::new(), Level::baseline()] {
                prop_assert_eq!(&search::<8, 8, 64>(level, &literals, &text), &expected);
                prop_assert_eq!(&search::<4, 4, 64>(level, &literals, &text), &expected);
            }
        }
    }
}
