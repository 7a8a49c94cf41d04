//! How a reader's types and their stored forms map to each other. A digest is input like any other,
//! so whatever the later stages rely on is checked on the way in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::rules::{self, RuleSet};

/// The stored form of `Live`.
pub trait Wire<Live>: Sized {
    fn pack(live: &Live, rules: &RuleSet) -> Self;
    fn unpack(self, unpacking: &mut Unpacking<'_>) -> Result<Live, Flaw>;
}

#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    /// Drops the nearest list item or optional value around it, and nothing more.
    #[error("it names an unknown rule")]
    UnknownRule,
    #[error("it holds an impossible {0}")]
    Impossible(&'static str),
}

pub struct Unpacking<'a> {
    rules: &'a RuleSet,
    unknown_rules: BTreeSet<String>,
}

impl<'a> Unpacking<'a> {
    pub fn new(rules: &'a RuleSet) -> Self {
        Self { rules, unknown_rules: BTreeSet::new() }
    }

    pub fn complaint(&self) -> Option<String> {
        let some: Vec<String> = self.unknown_rules.iter().take(5).map(|id| format!("{id:.80}")).collect();
        (!some.is_empty()).then(|| {
            format!(
                "lines matched by rules unknown here were left out ({}); use the release and --patterns that collected it",
                some.join(", ")
            )
        })
    }
}

/// Declares the stored form of a struct, field by field. A field added to the struct fails to compile
/// until it is listed, and one that is renamed keeps its key. Defaults are not written, and a missing key reads as one.
macro_rules! wire {
    ($($name:ident for $live:path { $($key:literal = $field:ident: $stored:ty),* $(,)? })*) => {$(
        #[derive(Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        pub struct $name {
            $(#[serde(rename = $key, skip_serializing_if = "super::wire::is_default")] pub $field: $stored,)*
        }

        impl super::wire::Wire<$live> for $name {
            fn pack(live: &$live, rules: &crate::rules::RuleSet) -> Self {
                Self { $($field: super::wire::Wire::pack(&live.$field, rules),)* }
            }

            fn unpack(self, unpacking: &mut super::wire::Unpacking<'_>) -> Result<$live, super::wire::Flaw> {
                type Live = $live;
                Ok(Live { $($field: super::wire::Wire::unpack(self.$field, unpacking)?,)* })
            }
        }
    )*};
}
pub(super) use wire;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares the stored form of an enum without fields. The first variant is the default.
macro_rules! wire_enum {
    ($($name:ident for $live:path { $first_key:literal = $first:ident $(, $key:literal = $variant:ident)* $(,)? })*) => {$(
        #[derive(Default, PartialEq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            #[default]
            #[serde(rename = $first_key)]
            $first,
            $(#[serde(rename = $key)] $variant,)*
        }

        impl super::wire::Wire<$live> for $name {
            fn pack(live: &$live, _: &crate::rules::RuleSet) -> Self {
                type Live = $live;
                match live {
                    Live::$first => Self::$first,
                    $(Live::$variant => Self::$variant,)*
                }
            }

            fn unpack(self, _: &mut super::wire::Unpacking<'_>) -> Result<$live, super::wire::Flaw> {
                type Live = $live;
                Ok(match self {
                    Self::$first => Live::$first,
                    $(Self::$variant => Live::$variant,)*
                })
            }
        }
    )*};
}
pub(super) use wire_enum;

/// Declares types that are stored as they are.
macro_rules! verbatim {
    ($($name:ty),*) => {$(
        impl Wire<$name> for $name {
            fn pack(live: &$name, _: &RuleSet) -> Self {
                Clone::clone(live)
            }

            fn unpack(self, _: &mut Unpacking<'_>) -> Result<Self, Flaw> {
                Ok(self)
            }
        }
    )*};
}

verbatim!(bool, u8, i16, u16, i32, u32, u64, String);

/// Declares numbers that later stages index by or compute with.
macro_rules! bounded {
    ($($name:ident($number:ty) in $range:expr, $what:literal;)*) => {$(
        #[derive(Default, PartialEq, Serialize, Deserialize)]
        pub struct $name($number);

        impl Wire<$number> for $name {
            fn pack(live: &$number, _: &RuleSet) -> Self {
                Self(*live.clamp($range.start(), $range.end()))
            }

            fn unpack(self, _: &mut Unpacking<'_>) -> Result<$number, Flaw> {
                if $range.contains(&self.0) { Ok(self.0) } else { Err(Flaw::Impossible($what)) }
            }
        }
    )*};
}

/// The end of the year 9999.
const LAST_SECOND: i64 = 253_402_300_799;

bounded! {
    Rank(u32) in 0..=crate::ranges::MAX_RANKS - 1, "rank";
    Size(u32) in 0..=crate::ranges::MAX_RANKS, "world size";
    Run(u32) in 0..=1 << 16, "number of restarts";
    Count(u64) in 0..=1 << 44, "count";
    Seconds(i64) in -LAST_SECOND..=LAST_SECOND, "time";
    Micros(i64) in -LAST_SECOND * 1_000_000..=LAST_SECOND * 1_000_000, "time";
}

/// A number as text, since JSON has no NaN or infinity.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Float(String);

impl<F: std::str::FromStr + std::fmt::LowerExp> Wire<F> for Float {
    fn pack(live: &F, _: &RuleSet) -> Self {
        Self(format!("{live:e}"))
    }

    fn unpack(self, _: &mut Unpacking<'_>) -> Result<F, Flaw> {
        self.0.parse().map_err(|_| Flaw::Impossible("number"))
    }
}

/// A rule is named by its id, which outlasts releases.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Match {
    rule: String,
    #[serde(default, skip_serializing_if = "is_default")]
    captures: BTreeMap<String, String>,
}

impl Wire<rules::Match> for Match {
    fn pack(live: &rules::Match, rules: &RuleSet) -> Self {
        // Backwards, so that the first capture of a name stays, as in `Match::get`.
        let captures = live.captures.iter().rev().map(|(name, value)| (name.to_string(), value.to_string()));
        Self { rule: rules[live.rule].id.clone(), captures: captures.collect() }
    }

    fn unpack(self, unpacking: &mut Unpacking<'_>) -> Result<rules::Match, Flaw> {
        let Some(rule) = unpacking.rules.find(&self.rule) else {
            unpacking.unknown_rules.insert(self.rule);
            return Err(Flaw::UnknownRule);
        };
        Ok(rules::Match {
            rule,
            captures: self.captures.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        })
    }
}

fn if_known<T>(unpacked: Result<T, Flaw>) -> Option<Result<T, Flaw>> {
    Some(unpacked).filter(|unpacked| !matches!(unpacked, Err(Flaw::UnknownRule)))
}

impl<L, W: Wire<L>> Wire<Option<L>> for Option<W> {
    fn pack(live: &Option<L>, rules: &RuleSet) -> Self {
        live.as_ref().map(|live| W::pack(live, rules))
    }

    fn unpack(self, unpacking: &mut Unpacking<'_>) -> Result<Option<L>, Flaw> {
        self.and_then(|stored| if_known(stored.unpack(unpacking))).transpose()
    }
}

impl<L, W: Wire<L>> Wire<Vec<L>> for Vec<W> {
    fn pack(live: &Vec<L>, rules: &RuleSet) -> Self {
        live.iter().map(|live| W::pack(live, rules)).collect()
    }

    fn unpack(self, unpacking: &mut Unpacking<'_>) -> Result<Vec<L>, Flaw> {
        self.into_iter().filter_map(|stored| if_known(stored.unpack(unpacking))).collect()
    }
}

impl<L, W: Wire<L>> Wire<Arc<[L]>> for Vec<W> {
    fn pack(live: &Arc<[L]>, rules: &RuleSet) -> Self {
        live.iter().map(|live| W::pack(live, rules)).collect()
    }

    fn unpack(self, unpacking: &mut Unpacking<'_>) -> Result<Arc<[L]>, Flaw> {
        Wire::<Vec<L>>::unpack(self, unpacking).map(Arc::from)
    }
}

impl<L, W: Wire<L>> Wire<Box<L>> for Box<W> {
    fn pack(live: &Box<L>, rules: &RuleSet) -> Self {
        Box::new(W::pack(live, rules))
    }

    fn unpack(self, unpacking: &mut Unpacking<'_>) -> Result<Box<L>, Flaw> {
        (*self).unpack(unpacking).map(Box::new)
    }
}

impl<L, M, V: Wire<L>, W: Wire<M>> Wire<(L, M)> for (V, W) {
    fn pack(live: &(L, M), rules: &RuleSet) -> Self {
        (V::pack(&live.0, rules), W::pack(&live.1, rules))
    }

    fn unpack(self, unpacking: &mut Unpacking<'_>) -> Result<(L, M), Flaw> {
        Ok((self.0.unpack(unpacking)?, self.1.unpack(unpacking)?))
    }
}
