//! Durations as Go spells them. No floats, as their code is a large part of a small binary.

use std::time::Duration;

const SECOND: u64 = 1_000_000_000;
const UNITS: [(&str, u64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];

/// As [`parse_go`], and a bare number is seconds.
pub fn parse(text: &str) -> Option<Duration> {
    parse_go(text).or_else(|| scale(text, SECOND).and_then(from_nanos))
}

pub fn parse_go(text: &str) -> Option<Duration> {
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Some(Duration::ZERO);
    }
    let numeric = |letter: char| letter.is_ascii_digit() || letter == '.';
    let mut nanos = 0u64;
    loop {
        let (number, tail) = rest.split_at_checked(rest.find(|letter| !numeric(letter))?)?;
        let (unit, tail) = tail.split_at_checked(tail.find(numeric).unwrap_or(tail.len()))?;
        let (_, unit) = UNITS.iter().find(|(name, _)| *name == unit)?;
        nanos = nanos.checked_add(scale(number, *unit)?)?;
        rest = tail;
        if rest.is_empty() {
            return from_nanos(nanos);
        }
    }
}

/// Go's range, 292 years, also keeps sums with an `Instant` from overflowing.
fn from_nanos(nanos: u64) -> Option<Duration> {
    i64::try_from(nanos)
        .ok()
        .map(|_| Duration::from_nanos(nanos))
}

fn scale(number: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let digit = |letter: char| letter.to_digit(10).map(u64::from);
    let whole = whole.chars().try_fold(0u64, |sum, letter| {
        sum.checked_mul(10)?.checked_add(digit(letter)?)
    })?;
    let fraction = (fraction.chars().rev())
        .try_fold(0, |sum, letter| Some((sum + digit(letter)? * unit) / 10))?;
    whole.checked_mul(unit)?.checked_add(fraction)
}

/// `250ms`, `1.5s`, `1m0s`.
pub fn format(duration: Duration) -> String {
    let nanos = nanos(duration);
    let (minutes, within_minute) = (nanos / (60 * SECOND), decimal(nanos % (60 * SECOND), 9));
    match nanos {
        0 => "0s".into(),
        1..1_000 => format!("{nanos}ns"),
        1_000..1_000_000 => decimal(nanos, 3) + "µs",
        1_000_000..SECOND => decimal(nanos, 6) + "ms",
        _ if minutes == 0 => within_minute + "s",
        _ if minutes < 60 => format!("{minutes}m{within_minute}s"),
        _ => format!("{}h{}m{within_minute}s", minutes / 60, minutes % 60),
    }
}

/// As [`format`], with no more digits than a reader wants.
pub fn rounded(duration: Duration) -> String {
    let nanos = nanos(duration);
    let step = match nanos {
        0..10_000_000 => 10_000,
        10_000_000..SECOND => 1_000_000,
        _ if nanos < 60 * SECOND => SECOND / 10,
        _ => SECOND,
    };
    format(Duration::from_nanos(nanos - nanos % step))
}

/// A decimal number of seconds, for JSON and metrics.
pub fn seconds(duration: Duration) -> String {
    decimal(nanos(duration) / 1_000, 6)
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn decimal(value: u64, places: usize) -> String {
    let unit = 10u64.pow(places as u32);
    let text = format!("{}.{:0places$}", value / unit, value % unit);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::tests::jumbles;

    #[test]
    fn reads_what_go_reads() {
        for (text, millis) in [
            ("500ms", 500),
            ("1m30s", 90_000),
            (".5s", 500),
            ("1.5h", 5_400_000),
        ] {
            assert_eq!(
                parse_go(text),
                Some(Duration::from_millis(millis)),
                "{text}"
            );
        }
        for text in [
            "", "5", "s", ".s", "1d", "-1s", "1s5", "1.2.3s", "1 s", "9999999h",
        ] {
            assert_eq!(parse_go(text), None, "{text}");
        }
        assert_eq!(parse("2.5"), Some(Duration::from_millis(2500)));
    }

    #[test]
    fn writes_what_go_writes() {
        for text in [
            "0s", "7ns", "1.5µs", "250ms", "1.5s", "10s", "1m0s", "2h0m0.5s",
        ] {
            assert_eq!(format(parse_go(text).unwrap()), text);
        }
        assert_eq!(rounded(Duration::from_millis(61_789)), "1m1s");
        assert_eq!(seconds(Duration::from_micros(10_000_250)), "10.00025");
    }

    #[test]
    fn whatever_parses_survives_printing() {
        for text in jumbles(&["1", "0", "99999", ".", "s", "m", "h", "µ", "n", "+"]) {
            if let Some(duration) = parse(&text) {
                assert_eq!(parse_go(&format(duration)), Some(duration), "{text}");
            }
        }
    }
}
