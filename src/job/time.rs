//! Times on the job's one aligned clock.

use chrono::DateTime;

/// The span in which something happened, in microseconds of aligned wall-clock time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeInterval {
    /// `i64::MIN` if nothing timed came before it.
    pub earliest: i64,
    /// `i64::MAX` if nothing timed came after it.
    pub latest: i64,
    /// Whether it comes from neighbouring lines.
    pub estimated: bool,
}

impl TimeInterval {
    pub const SECOND: i64 = 1_000_000;

    pub fn at(micros: i64) -> Self {
        Self { earliest: micros, latest: micros, estimated: false }
    }

    /// Whether it certainly came first. Overlapping intervals order nothing.
    pub fn precedes(self, other: Self) -> bool {
        self.latest < other.earliest
    }

    /// The one time to show for it: an untimed line usually follows its neighbour closely.
    pub fn instant(self) -> i64 {
        if self.earliest == i64::MIN { self.latest } else { self.earliest }
    }

    /// Its time, if its own line gives that.
    pub fn exact(self) -> Option<i64> {
        (!self.estimated).then(|| self.instant())
    }

    /// Its end, if that is known and so far from its start that no one time can stand for it.
    pub fn distant_end(self) -> Option<Self> {
        let is_distant = self.latest.saturating_sub(self.earliest) > 60 * Self::SECOND;
        (is_distant && self.latest < i64::MAX).then(|| Self::at(self.latest - 1))
    }

    /// `YYYY-MM-DD HH:MM:SS`.
    pub fn display(self) -> Option<String> {
        let time = DateTime::from_timestamp_micros(self.instant())?.naive_utc();
        Some(time.format("%Y-%m-%d %H:%M:%S").to_string())
    }
}
