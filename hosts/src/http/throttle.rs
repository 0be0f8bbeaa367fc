//! Reading a host's request to slow down, and making every concurrent request obey it.

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use tokio::time::Instant;

use super::Answer;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// A wrong header must not silence a long-running process for good.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// How long the host wants us to pause, if this answer is throttling. `earlier` counts this request's earlier pauses.
pub(super) fn requested_pause(answer: &Answer, earlier: u32, now: Timestamp) -> Option<Duration> {
    let until = |time: Timestamp| Duration::try_from(now.duration_until(time)).unwrap_or_default();
    let retry_after = answer.header("retry-after").and_then(|value| {
        let date = || DateTimeParser::new().parse_timestamp(value).ok().map(until);
        value.trim().parse().ok().map(Duration::from_secs).or_else(date)
    });
    let header = |names: [&str; 2]| names.iter().find_map(|name| answer.header(name));
    let exhausted = header(["x-ratelimit-remaining", "ratelimit-remaining"]) == Some("0");
    let reset = header(["x-ratelimit-reset", "ratelimit-reset"])
        .filter(|_| exhausted)
        .and_then(|seconds| Timestamp::from_second(seconds.parse().ok()?).ok())
        .map(|time| until(time) + SHORTEST_PAUSE);
    let mentions = |words: &str| String::from_utf8_lossy(&answer.body).to_lowercase().contains(words);
    let throttled = match answer.status {
        StatusCode::TOO_MANY_REQUESTS => true,
        StatusCode::FORBIDDEN => retry_after.is_some() || exhausted || mentions("rate limit"),
        StatusCode::SERVICE_UNAVAILABLE => retry_after.is_some(),
        _ => false,
    };
    throttled.then(|| {
        // GitHub asks for at least a minute after a secondary limit that names no time.
        let guess = || Duration::from_secs(if mentions("secondary rate limit") { 60 } else { 2 } << earlier.min(10));
        retry_after.or(reset).unwrap_or_else(guess).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    })
}

/// The time before which no request may leave.
#[derive(Default)]
pub(super) struct Gate {
    opens: Option<Instant>,
}

impl Gate {
    /// Keeps the gate shut for `pause`. Returns how much that adds to the pause already under way.
    pub fn shut(&mut self, now: Instant, pause: Duration) -> Duration {
        let added = pause.saturating_sub(self.remaining(now));
        self.opens = self.opens.max(Some(now + pause));
        added
    }

    pub fn remaining(&self, now: Instant) -> Duration {
        self.opens.map(|opens| opens.saturating_duration_since(now)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::answer::tests::answer;

    fn pause(status: u16, headers: &[(&'static str, &str)], body: &str, earlier: u32) -> Option<u64> {
        let now = "2027-01-01T00:00:00Z".parse().unwrap();
        requested_pause(&answer(status, headers, body), earlier, now).map(|pause| pause.as_secs())
    }

    #[test]
    fn waits_as_told() {
        assert_eq!(pause(429, &[("retry-after", "7")], "", 0), Some(7));
        assert_eq!(pause(403, &[("retry-after", "7")], "", 0), Some(7));
        assert_eq!(pause(503, &[("retry-after", "Fri, 01 Jan 2027 00:00:30 GMT")], "", 0), Some(30));
        assert_eq!(pause(403, &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1798761640")], "", 0), Some(41));
    }

    #[test]
    fn backs_off_when_not_told_how_long() {
        assert_eq!([0, 1, 2].map(|earlier| pause(429, &[], "", earlier)), [Some(2), Some(4), Some(8)]);
        assert_eq!(pause(403, &[], "You have exceeded a secondary rate limit", 1), Some(120));
    }

    #[test]
    fn absurd_times_are_bounded() {
        assert_eq!(pause(429, &[("retry-after", "0")], "", 0), Some(1));
        assert_eq!(pause(429, &[("retry-after", "18446744073709551615")], "", 0), Some(3600));
        assert_eq!(pause(429, &[("retry-after", "soon")], "", 99), Some(2048));
    }

    #[test]
    fn a_plain_refusal_or_a_last_success_is_not_throttling() {
        assert_eq!(pause(403, &[("x-ratelimit-remaining", "12"), ("x-ratelimit-reset", "1798761640")], "no", 0), None);
        assert_eq!(pause(200, &[("x-ratelimit-remaining", "0")], "", 0), None);
    }

    #[test]
    fn overlapping_pauses_count_once() {
        let (mut gate, now, seconds) = (Gate::default(), Instant::now(), Duration::from_secs);
        assert_eq!([10, 4, 12].map(|pause| gate.shut(now, seconds(pause))), [10, 0, 2].map(seconds));
        assert_eq!(gate.remaining(now + seconds(5)), seconds(7));
    }
}
