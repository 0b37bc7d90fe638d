//! Keeps passwords and the values of headers out of messages, however they were mistyped.

use crate::text::{is_name_byte, is_near};

/// What may come between an address and an option that was meant to follow it.
const SEPARATORS: [char; 8] = [',', ';', '?', '&', ' ', '\t', '\r', '\n'];

/// A check or an address as an error may show it: with no password, query or option.
pub fn redact(text: &str) -> String {
    let (shown, rest) = text.split_at(text.find(SEPARATORS).unwrap_or(text.len()));
    let more = if rest.is_empty() { "" } else { "..." };
    let Some((scheme, after)) = shown.split_once(':').filter(|_| text.contains('@')) else {
        return [shown, more].concat();
    };
    let slashes = if after.starts_with("//") { "//" } else { "" };
    // An `@` after a separator may end a password, or lie in a header's value.
    match after.rsplit_once('@').filter(|_| !rest.contains('@')) {
        Some((_, host)) => [scheme, ":", slashes, "...@", host, more].concat(),
        None => [scheme, ":", slashes, "..."].concat(),
    }
}

/// The name that a flag, an option or a header begins with, and `...` for whatever follows it.
pub fn name_only(text: &str) -> String {
    match text.split_once(|letter: char| letter.is_ascii() && !is_name_byte(letter as u8)) {
        Some((name, _)) => [name, "..."].concat(),
        None => text.into(),
    }
}

/// Whether the text holds what looks like a header, such as `,Header=A:b` or `;Cookie: a`.
pub fn has_header(text: &str) -> bool {
    text.match_indices(SEPARATORS).any(|(index, separator)| {
        let rest = text.get(index + 1..).unwrap_or_default();
        let Some((word, value)) = rest.split_once(['=', ':']) else {
            return false;
        };
        let (word, is_option) = (
            word.trim_ascii(),
            rest.as_bytes().get(word.len()) == Some(&b'='),
        );
        let lower = word.trim_start_matches('-').to_ascii_lowercase();
        let is_header_name = |name: &str| {
            let is = |known| name.eq_ignore_ascii_case(known);
            is("authorization") || is("cookie") || name.starts_with("X-")
        };
        // `?header=1` and `&leader=db:80` are ordinary parts of a query.
        let is_query = separator == "?" || separator == "&";
        let value = value.split('&').next().unwrap_or(value);
        match value.split_once(':') {
            _ if !is_option && is_header_name(word) => true,
            _ if lower == "header" && !is_query => true,
            Some((name, _)) if is_header_name(name.trim_ascii()) => true,
            Some(_) => lower == "header" || (!is_query && is_near(&lower, "header")),
            None => false,
        }
    })
}

/// Whether the text holds a URL with a user or a password.
pub fn has_user(text: &str) -> bool {
    let rest = (text.strip_prefix("//")).or(text.split_once("://").map(|(_, rest)| rest));
    let authority = rest.and_then(|rest| rest.split(['/', '?', '#']).next());
    authority.is_some_and(|authority| authority.contains('@'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_shows_the_address_and_no_more() {
        for (text, shown) in [
            ("dra:gpu.example.com", "dra:gpu.example.com"),
            ("http://web/a, Header=A:b", "http://web/a..."),
            ("http://me:a@b@web/a,grace=1s", "http://...@web/a..."),
            ("http://me:a,b@web/", "http://..."),
            ("http://web/,header=From:me@b", "http://..."),
            ("me:a@web:80", "me:...@web:80"),
        ] {
            assert_eq!(redact(text), shown);
        }
    }

    #[test]
    fn an_ordinary_target_holds_no_secret() {
        for text in [
            "//web/a?header=1&leader=db:80",
            "//web/a,leader=b",
            "//web/@me?at=12:30,sort=name:up",
            "authorization:50051",
            "unix:///run/a@b.sock",
        ] {
            assert!(!has_header(text) && !has_user(text), "{text}");
        }
    }
}
