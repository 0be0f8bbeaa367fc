//! Times as people write them.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, civil};

/// Reads `2026-03-31`, `2026-03-31 09:00`, RFC 3339, `today`, `yesterday`, or an age such as `7d`, `36h` or
/// `2 weeks ago`. Times without an offset are in UTC.
pub fn parse_time(text: &str, now: Timestamp) -> Option<Timestamp> {
    let text = text.trim();
    // `20260331` and `123456d` are commits.
    if text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    let now = now.to_zoned_datetime(TimeZone::UTC);
    let time = match text {
        "now" => now,
        "today" => now.start_of_day().ok()?,
        "yesterday" => now.yesterday().ok()?.start_of_day().ok()?,
        _ if let Ok(exact) = text.parse() => return Some(exact),
        _ if let Ok(local) = text.parse::<civil::DateTime>() => local.to_zoned_datetime(TimeZone::UTC).ok()?,
        // git also writes `2.weeks.ago`.
        _ => {
            let age: Span = text.parse().or_else(|_| text.replace('.', " ").replace("last ", "1 ").parse()).ok()?;
            now.checked_sub(age.abs()).ok()?
        }
    };
    Some(time.timestamp())
}

/// The same for the end of a period, so that a day counts in full.
pub fn parse_end_time(text: &str, now: Timestamp) -> Option<Timestamp> {
    let text = text.trim();
    let is_day = matches!(text, "today" | "yesterday")
        || (!text.contains(['T', 't', ' ']) && text.parse::<civil::Date>().is_ok());
    parse_time(text, now)?.checked_add(SignedDuration::from_secs(if is_day { 24 * 3600 - 1 } else { 0 })).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_ends_with_the_whole_of_its_last_day() {
        let read = |text| parse_end_time(text, Timestamp::UNIX_EPOCH).unwrap().to_string();
        assert_eq!(read("2026-03-01"), "2026-03-01T23:59:59Z");
        assert_eq!(read("2026-03-01 00:00"), "2026-03-01T00:00:00Z");
    }

    #[test]
    fn reads_dates_and_ages_but_not_revisions() {
        let read = |text| parse_time(text, "2026-03-31T12:00:00Z".parse().unwrap()).map(|time| time.to_string());
        for (text, time) in [
            ("2026-03-01", "2026-03-01T00:00:00Z"),
            ("2026-03-01 09:30", "2026-03-01T09:30:00Z"),
            ("2026-03-01T09:30:00+02:00", "2026-03-01T07:30:00Z"),
            ("yesterday", "2026-03-30T00:00:00Z"),
            ("7d", "2026-03-24T12:00:00Z"),
            ("36h", "2026-03-30T00:00:00Z"),
            ("2 weeks ago", "2026-03-17T12:00:00Z"),
            ("2.weeks.ago", "2026-03-17T12:00:00Z"),
            ("last week", "2026-03-24T12:00:00Z"),
            ("1 month", "2026-02-28T12:00:00Z"),
        ] {
            assert_eq!(read(text).as_deref(), Some(time), "{text}");
        }
        for revision in ["main", "v1.2.3", "1.2", "HEAD~3", "123456d", "20260301", "2026-13-01", ""] {
            assert_eq!(read(revision), None, "{revision}");
        }
    }
}
