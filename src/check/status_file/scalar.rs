//! What a scalar means to yaml.v2, which follows YAML 1.1.

use std::rc::Rc;

/// Twice the longest Kubernetes name. Anchors keep their text, so it must be short.
const MAX_KEPT_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool(bool),
    /// Numbers and dates too: a string field takes them as they are written.
    Text,
    /// The text does not fit its tag.
    Mistagged,
}

#[derive(Clone)]
pub struct Scalar {
    pub kind: Kind,
    /// The value as a string field gets it, cut to `MAX_KEPT_BYTES`.
    pub text: Rc<str>,
    /// Whether the whole text is the name of the node that is searched for.
    pub names_node: bool,
    pub is_merge_key: bool,
}

impl Scalar {
    /// `plain` says that the scalar has no quotes and no tag but `!`.
    pub fn resolve(mut text: String, tag: Option<&str>, plain: bool, node: &str) -> Self {
        let standard_tag = tag.and_then(|tag| tag.strip_prefix("tag:yaml.org,2002:"));
        let is_merge_key = text == "<<" && (plain || standard_tag == Some("merge"));
        let kind = match (standard_tag, plain_kind(&text)) {
            (None, kind) if plain && tag.is_none() => kind,
            (Some("null"), kind @ Kind::Null) | (Some("bool"), kind @ Kind::Bool(_)) => kind,
            (Some("int"), _) if is_integer(&text) => Kind::Text,
            (Some("float"), _) if is_integer(&text) || is_float(&text) => Kind::Text,
            (Some("timestamp"), _) if starts_with_date(&text) => Kind::Text,
            (Some("null" | "bool" | "int" | "float" | "timestamp"), _) => Kind::Mistagged,
            (Some("binary"), _) => decode_base64(&text).map_or(Kind::Mistagged, |decoded| {
                text = decoded;
                Kind::Text
            }),
            _ => Kind::Text,
        };
        if kind == Kind::Null {
            text.clear();
        }
        let kept = (0..=text.len().min(MAX_KEPT_BYTES))
            .rev()
            .find_map(|end| text.get(..end));
        Self {
            kind,
            text: kept.unwrap_or_default().into(),
            names_node: text == node,
            is_merge_key,
        }
    }
}

fn plain_kind(text: &str) -> Kind {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Kind::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Kind::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Kind::Bool(false)
        }
        _ => Kind::Text,
    }
}

fn without_sign(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn is_digits(text: &str, radix: u32) -> bool {
    text.chars().any(|c| c != '_') && text.chars().all(|c| c == '_' || c.is_digit(radix))
}

fn is_integer(text: &str) -> bool {
    let digits = without_sign(text);
    match digits.split_at_checked(2) {
        Some(("0x" | "0X", rest)) => is_digits(rest, 16),
        Some(("0o" | "0O", rest)) => is_digits(rest, 8),
        Some(("0b" | "0B", rest)) => is_digits(rest, 2),
        _ => is_digits(digits, if digits.starts_with('0') { 8 } else { 10 }),
    }
}

fn is_float(text: &str) -> bool {
    let number = without_sign(text);
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let decimal = match mantissa.split_once('.').unwrap_or((mantissa, "")) {
        (digits, "") | ("", digits) => is_digits(digits, 10),
        (whole, fraction) => is_digits(whole, 10) && is_digits(fraction, 10),
    };
    decimal && is_digits(without_sign(exponent), 10)
        || matches!(number, ".inf" | ".Inf" | ".INF")
        || matches!(text, ".nan" | ".NaN" | ".NAN")
}

fn starts_with_date(text: &str) -> bool {
    let mut parts = text.split(['-', 'T', 't', ' ']);
    [4..=4, 1..=2, 1..=2].iter().all(|width| {
        parts
            .next()
            .is_some_and(|part| width.contains(&part.len()) && is_digits(part, 10))
    })
}

fn decode_base64(text: &str) -> Option<String> {
    let mut decoded = Vec::new();
    let (mut bits, mut spare_bits, mut padding) = (0_u32, 0, 0);
    for symbol in text.bytes() {
        let sextet = match symbol {
            b'\r' | b'\n' => continue,
            b'=' => {
                padding += 1;
                continue;
            }
            _ if padding > 0 => return None,
            b'A'..=b'Z' => symbol - b'A',
            b'a'..=b'z' => symbol - b'a' + 26,
            b'0'..=b'9' => symbol - b'0' + 52,
            b'+' => 62,
            b'/' => 63,
            _ => return None,
        };
        bits = bits << 6 | u32::from(sextet);
        spare_bits += 6;
        if spare_bits >= 8 {
            spare_bits -= 8;
            decoded.push((bits >> spare_bits).to_le_bytes()[0]);
        }
    }
    // Bytes that are not UTF-8 name no node and no key.
    (padding <= 2 && spare_bits == 2 * padding)
        .then(|| String::from_utf8(decoded).unwrap_or_default())
}
