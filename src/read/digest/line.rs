//! The stored form of what several kinds of file hold: lines, their times, and frames.

use super::wire::{Count, Micros, wire};
use crate::read;

wire! {
    Stamp for read::Stamp {
        "micros" = micros: Micros,
        "resolution" = resolution: u32,
        "has_year" = has_year: bool,
        "zone" = zone: Option<i16>,
    }
    Line for read::Line { "number" = number: Count, "text" = text: String, "stamp" = stamp: Option<Stamp> }
    Frame for crate::Frame {
        "file" = file: String,
        "line" = line: u32,
        "function" = function: String,
        "code" = code: String,
    }
}
