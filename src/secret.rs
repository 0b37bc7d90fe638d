//! Keeps passwords, queries and the values of options out of messages.

use crate::text::is_name_byte;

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

/// A URL's path as a reason may show it. What follows may be a token, or a mistyped header.
pub fn path_only(path: &str) -> String {
    match path.find(SEPARATORS).and_then(|end| path.get(..=end)) {
        Some(shown) => [shown, "..."].concat(),
        None => path.into(),
    }
}

/// The name that a flag, an option or a header begins with, and `...` for whatever follows it.
pub fn name_only(text: &str) -> String {
    match text.split_once(|letter: char| letter.is_ascii() && !is_name_byte(letter as u8)) {
        Some((name, _)) => [name, "..."].concat(),
        None => text.into(),
    }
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
            assert!(!has_user(text), "{text}");
        }
    }
}
