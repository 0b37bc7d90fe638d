//! Kubernetes label selectors.

use std::fmt;

use super::json::Labels;
use crate::text::quoted;

/// The default one matches everything.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    text: String,
    terms: Vec<(String, Test)>,
}

#[derive(Clone, Debug)]
enum Test {
    Present,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let ends_term = |letter| {
            in_set = (in_set || letter == '(') && letter != ')';
            letter == ',' && !in_set
        };
        let terms = match text.trim() {
            "" => Vec::new(),
            text => text
                .split(ends_term)
                .map(|term| parse_term(term.trim()))
                .collect::<Result<_, _>>()?,
        };
        Ok(Self {
            text: text.trim().into(),
            terms,
        })
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.terms.iter().all(|(key, test)| {
            let value = labels.get(key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::Present => value.is_some(),
                Test::Absent => value.is_none(),
                Test::In(set) => {
                    value.is_some_and(|value| set.iter().any(|member| member == value))
                }
                Test::NotIn(set) => {
                    value.is_none_or(|value| !set.iter().any(|member| member == value))
                }
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn parse_term(term: &str) -> Result<(String, Test), String> {
    if let Some(key) = term.strip_prefix('!') {
        return Ok((checked_key(key.trim())?, Test::Absent));
    }
    let key_end = term.find(|letter: char| letter.is_whitespace() || "=!<>(".contains(letter));
    let (key, rest) = term.split_at(key_end.unwrap_or(term.len()));
    let malformed = || {
        format!(
            "{} should be like k=v, k!=v, k in (a,b), k notin (a,b), k or !k",
            quoted(term)
        )
    };
    let operators = ["==", "=", "!=", ">", "<", "in", "notin"];
    let found = operators
        .iter()
        .find_map(|operator| Some((*operator, rest.trim().strip_prefix(operator)?.trim())));
    let set = |text: &str| {
        let inner = text
            .strip_prefix('(')
            .and_then(|text| text.strip_suffix(')'))
            .ok_or_else(malformed)?;
        inner
            .split(',')
            .map(|value| checked_value(value.trim()))
            .collect::<Result<Vec<_>, _>>()
    };
    let number = |text: &str| {
        checked_value(text)?
            .parse()
            .map_err(|_| format!("{} is not a whole number", quoted(text)))
    };
    let test = match found {
        None if rest.is_empty() => Test::Present,
        None => return Err(malformed()),
        Some(("=" | "==", value)) => Test::In(vec![checked_value(value)?]),
        Some(("!=", value)) => Test::NotIn(vec![checked_value(value)?]),
        Some((">", bound)) => Test::Above(number(bound)?),
        Some(("<", bound)) => Test::Below(number(bound)?),
        Some(("in", values)) => Test::In(set(values)?),
        Some((_, values)) => Test::NotIn(set(values)?),
    };
    Ok((checked_key(key)?, test))
}

fn checked_key(key: &str) -> Result<String, String> {
    let (prefix, name) = key.split_once('/').unwrap_or(("a", key));
    let is_dns_label = |label: &str| {
        is_word(label) && !label.contains(|letter: char| letter == '_' || letter.is_uppercase())
    };
    match is_word(name) && prefix.len() <= 253 && prefix.split('.').all(is_dns_label) {
        true => Ok(key.into()),
        false => Err(format!("{} is not a label key", quoted(key))),
    }
}

/// Taints and Node conditions have keys of this form too.
pub fn is_key(key: &str) -> bool {
    checked_key(key).is_ok()
}

fn checked_value(value: &str) -> Result<String, String> {
    match value.is_empty() || is_word(value) {
        true => Ok(value.into()),
        false => Err(format!("{} is not a label value", quoted(value))),
    }
}

fn is_word(word: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric();
    word.len() <= 63
        && word.starts_with(is_plain)
        && word.ends_with(is_plain)
        && word
            .chars()
            .all(|letter| is_plain(letter) || "-_.".contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels() -> Labels {
        let mut labels = Labels::default();
        labels.insert("app", "gpu");
        labels.insert("example.com/tier", "2");
        labels
    }

    #[test]
    fn every_operator() {
        let matches = |text| Selector::parse(text).unwrap().matches(&labels());
        for text in [
            "",
            "app",
            "!x",
            "app = gpu",
            "app==gpu,x!=y",
            "app in (a, gpu),x notin(a)",
            "example.com/tier>1",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in [
            "x",
            "!app",
            "app=",
            "app!=gpu",
            "app notin (a,gpu)",
            "example.com/tier<2",
            "app>1",
        ] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn mistakes_are_refused() {
        for text in [
            "=a", "a,", "a b", "a in b", "a in (b", "a=b=c", "a=-b", "A.com/b", "a/b/c", "a>x",
            "!a=b",
        ] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_pair_matches_when_both_halves_do() {
        let pieces = &[
            "app", "gpu", "=", "!", " in ", "(", ")", ",", " ", "é", ">", "1",
        ];
        for text in crate::text::tests::jumbles(pieces).filter(|text| !text.trim().is_empty()) {
            if let Ok(selector) = Selector::parse(&text) {
                let with = |term| {
                    Selector::parse(&format!("{text},{term}"))
                        .unwrap()
                        .matches(&labels())
                };
                assert_eq!(
                    (with("app"), with("!app")),
                    (selector.matches(&labels()), false),
                    "{text}"
                );
            }
        }
    }
}
