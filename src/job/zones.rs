//! Whether a difference between two times may come from time zones. Most logs give local time and name no zone.
//!
//! | function | the two times are | so a zone is taken to be |
//! |---|---|---|
//! | [`explains_clock_offset`] | of one step on two hosts | any quarter hours, within a minute |
//! | [`shift_between_ends`] | the last lines in UTC and in local time | half hours, within five minutes |
//! | [`may_explain_silence`] | a last step and the job's end, which follows it | half hours, and then one pause |
//! | [`may_part_one_event`] | of two reports that need not be of one event | whole hours, within a minute |
//!
//! All times are in microseconds.

use super::TimeInterval;

const SECOND: i64 = TimeInterval::SECOND;
const MINUTE: i64 = 60 * SECOND;
const QUARTER_HOUR: i64 = 15 * MINUTE;
const HALF_HOUR: i64 = 30 * MINUTE;
const HOUR: i64 = 60 * MINUTE;

/// No zone is this far from UTC. The furthest is 14 hours ahead.
pub const BEYOND_ANY: i64 = 15 * HOUR;

/// For a clock that is known to run `ahead`, and is corrected whatever the reason.
pub fn explains_clock_offset(ahead: i64) -> bool {
    ahead.abs() > QUARTER_HOUR && (-MINUTE..MINUTE).contains(&past_multiple(ahead, QUARTER_HOUR))
}

/// How far stamps with a zone run ahead of those without, given when the last of each kind was written.
pub fn shift_between_ends(local: i64, zoned: i64) -> Option<i64> {
    let apart = zoned.saturating_sub(local);
    let rest = past_multiple(apart, HALF_HOUR);
    let shift = apart.saturating_sub(rest);
    (shift.saturating_abs() <= 14 * HOUR && rest.abs() < 5 * MINUTE).then_some(shift)
}

/// Whether a job that seems to have been silent for `length` may have been ended within one of its usual pauses.
pub fn may_explain_silence(length: i64, usual_pause: i64) -> bool {
    length < BEYOND_ANY && (-SECOND..=usual_pause).contains(&past_multiple(length, HALF_HOUR))
}

/// For a kernel's record and a job's error. A kernel log shares no step with the job, so it cannot be aligned before.
pub fn may_part_one_event(a: i64, b: i64) -> bool {
    let apart = a.saturating_sub(b).saturating_abs();
    (HALF_HOUR..BEYOND_ANY).contains(&apart) && past_multiple(apart, HOUR).abs() <= MINUTE
}

/// How far `offset` lies past the nearest multiple of `unit`; negative if it falls short.
fn past_multiple(offset: i64, unit: i64) -> i64 {
    offset.saturating_add(unit / 2).rem_euclid(unit) - unit / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    const INDIA: i64 = 5 * HOUR + HALF_HOUR;

    #[test]
    fn the_surer_the_comparison_the_finer_the_zones() {
        let nepal = INDIA + QUARTER_HOUR;
        assert!(explains_clock_offset(-nepal + 2 * SECOND) && !explains_clock_offset(nepal + 3 * MINUTE));
        assert_eq!(shift_between_ends(INDIA + MINUTE, 0), Some(-INDIA));
        assert_eq!(shift_between_ends(nepal, 0), None);
        assert!(may_part_one_event(0, 8 * HOUR - SECOND) && !may_part_one_event(0, INDIA));
        assert!(!may_part_one_event(0, 24 * HOUR) && !may_part_one_event(i64::MIN, i64::MAX));
    }

    #[test]
    fn a_silence_may_outlast_a_zone_by_a_pause_but_not_fall_short_of_it() {
        assert!(may_explain_silence(INDIA + 20 * SECOND, MINUTE));
        assert!(!may_explain_silence(INDIA - 20 * SECOND, MINUTE) && !may_explain_silence(INDIA + 2 * MINUTE, MINUTE));
    }
}
