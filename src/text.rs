//! Keeps text from outside as text, wherever it goes.

use std::fmt::Write;
use std::io;

/// How much of one string from a peer or a file goes into a reason.
const EXCERPT_LIMIT: usize = 256;

pub fn excerpt(text: &str) -> String {
    one_line(text, EXCERPT_LIMIT)
}

/// Escapes whatever could start a line or steer a terminal, and cuts near `limit` bytes.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for letter in text.chars() {
        if line.len() >= limit {
            line.push_str("...");
            break;
        }
        if is_unprintable(letter) {
            line.extend(letter.escape_default());
        } else {
            line.push(letter);
        }
    }
    line
}

/// Whether it could start a line, steer a terminal or turn the direction of the text.
fn is_unprintable(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A Prometheus label's value, with its quotes. Prometheus rejects JSON's `\u` escapes.
pub fn label(text: &str) -> String {
    quoted(&one_line(text, usize::MAX))
}

/// A JSON string, with its quotes. Go's `%q` reads the same for one line.
pub fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => quoted.extend(['\\', letter]),
            _ if is_unprintable(letter) => _ = write!(quoted, "\\u{:04x}", u32::from(letter)),
            _ => quoted.push(letter),
        }
    }
    quoted + "\""
}

/// What the names of hosts, drivers and agents are made of.
pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._".contains(&byte)
}

/// Whether `text` is `pattern`, in which each `*` stands for any characters or none.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let rest = text
        .strip_prefix(start)
        .and_then(|rest| rest.strip_suffix(end));
    (middle
        .split('*')
        .fold(rest, |rest, part| Some(rest?.split_once(part)?.1)))
    .is_some()
}

/// Writes `%XX` for `%` and for every byte that is not to be kept.
pub fn percent_encode(text: &str, keep: fn(u8) -> bool) -> String {
    let mut encoded = String::new();
    for byte in text.bytes() {
        match byte != b'%' && keep(byte) {
            true => encoded.push(byte.into()),
            false => _ = write!(encoded, "%{byte:02X}"),
        }
    }
    encoded
}

/// A bad escape stays as it is.
pub fn percent_decode(mut encoded: &[u8]) -> String {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut bytes = Vec::new();
    while let [first, rest @ ..] = encoded {
        if let [b'%', high, low, after @ ..] = encoded
            && let (Some(high), Some(low)) = (digit(high), digit(low))
        {
            bytes.push((high * 16 + low) as u8);
            encoded = after;
        } else {
            bytes.push(*first);
            encoded = rest;
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// With no padding. `last_digits` is `+/`, or `-_` for names and URLs.
pub fn base64(bytes: &[u8], last_digits: [u8; 2]) -> String {
    let byte = |index: usize| bytes.get(index).copied().unwrap_or(0);
    let digit = |place: usize| {
        let (index, offset) = (place * 6 / 8, place * 6 % 8);
        let pair = u16::from_be_bytes([byte(index), byte(index + 1)]);
        char::from(match (pair >> (10 - offset)) as u8 & 63 {
            value @ 0..26 => b'A' + value,
            value @ 26..52 => b'a' + (value - 26),
            value @ 52..62 => b'0' + (value - 52),
            62 => last_digits[0],
            _ => last_digits[1],
        })
    };
    (0..(bytes.len() * 8).div_ceil(6)).map(digit).collect()
}

/// The system's words for an error, without their number.
pub fn os_error(error: impl Into<io::Error>) -> String {
    let mut words = error.into().to_string();
    if let Some(number) = words.find(" (os error") {
        words.truncate(number);
        if let Some(initial) = words.get_mut(..1) {
            initial.make_ascii_lowercase();
        }
    }
    words
}

/// The warning for a flag or an option that does nothing. `cause` is like "without deep".
pub fn no_effect(setting: &str, cause: &str) -> String {
    [setting, " has no effect ", cause].concat()
}

/// The end of an error line: the valid word nearest to `word`, if one is near.
pub fn suggestion(word: &str, valid: &mut dyn Iterator<Item = &str>) -> String {
    let nearest = valid.map(|valid| (edit_distance(word, valid), valid)).min();
    match nearest {
        Some((distance, valid)) if distance <= (word.len() / 3).max(2).min(valid.len() - 1) => {
            format!("; did you mean {}?", quoted(valid))
        }
        _ => String::new(),
    }
}

fn edit_distance(from: &str, to: &str) -> usize {
    let mut row: Vec<usize> = (1..=to.len()).collect();
    let mut last = to.len();
    for (done, old) in from.bytes().enumerate() {
        let mut diagonal = done;
        last = done + 1;
        for (cell, new) in row.iter_mut().zip(to.bytes()) {
            last = (diagonal + usize::from(old != new)).min(last.min(*cell) + 1);
            diagonal = std::mem::replace(cell, last);
        }
    }
    last
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Seeded strings made of `pieces`, for property tests.
    pub fn jumbles(pieces: &'static [&'static str]) -> impl Iterator<Item = String> {
        let mut random = fastrand::Rng::with_seed(7);
        (0..5000).map(move |_| {
            let length = random.usize(0..8);
            (0..length)
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect()
        })
    }

    const AWKWARD: &[&str] = &[
        "a", "%", "4", "1", "\n", "\x1b", "\"", "\\", "é", "\u{202e}", "\u{9b}", " ",
    ];

    #[test]
    fn a_label_escapes_only_backslashes_and_quotes() {
        assert_eq!(label("a\"\\\n\t\x01é"), r#""a\"\\\\n\\t\\u{1}é""#);
    }

    #[test]
    fn outside_text_stays_on_one_line() {
        assert_eq!(one_line("a\nb\x1b[0m", 99), "a\\nb\\u{1b}[0m");
        assert_eq!(one_line("ééé", 3), "éé...");
        for text in jumbles(AWKWARD) {
            let line = one_line(&text, 99);
            assert!(!line.chars().any(char::is_control), "{line:?}");
            assert_eq!(one_line(&line, 999), line);
        }
    }

    #[test]
    fn escapes_round_trip() {
        for text in jumbles(AWKWARD) {
            assert_eq!(
                serde_json::from_str::<String>(&quoted(&text)).unwrap(),
                text
            );
            assert!(!quoted(&text).contains(is_unprintable), "{text:?}");
            let encoded = percent_encode(&text, |byte| byte.is_ascii_graphic());
            assert_eq!(percent_decode(encoded.as_bytes()), text);
        }
        assert_eq!(percent_decode(b"100% %zz %4"), "100% %zz %4");
    }

    #[test]
    fn a_star_stands_for_anything() {
        for (pattern, text) in [
            ("a", "a"),
            ("*", ""),
            ("a*c", "abc"),
            ("a*b**c*", "abbc.sock"),
        ] {
            assert!(matches_pattern(pattern, text), "{pattern}");
        }
        for (pattern, text) in [("a", "ab"), ("a*a", "a"), ("*b*a*", "ab"), ("a*", "ba")] {
            assert!(!matches_pattern(pattern, text), "{pattern}");
        }
    }

    #[test]
    fn only_a_near_miss_is_suggested() {
        let suggest = |word| suggestion(word, &mut ["serve", "check", "dra"].into_iter());
        assert_eq!(suggest("sevre"), "; did you mean \"serve\"?");
        assert_eq!(suggest("dar"), "; did you mean \"dra\"?");
        assert_eq!(suggest("frobnicate"), "");
    }
}
