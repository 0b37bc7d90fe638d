//! URLs, and the references that redirects give. No error repeats one, as it may hold a password.

use std::fmt::Write;

use crate::transport::Address;

const NO_URL: &str = "the redirect's Location is no URL";

#[derive(Clone)]
pub struct Url {
    pub is_secure: bool,
    pub address: Address,
    /// With the query.
    pub path: String,
    /// The address, as a redirect wrote it if one did.
    pub authority: String,
    /// The user's `Host` header, which is sent in place of that.
    pub own_host: Option<String>,
}

impl Url {
    /// `text` is `//HOST[:PORT][/PATH]`.
    pub fn parse(is_secure: bool, text: &str) -> Result<Self, &'static str> {
        const FORM: &str = "the URL should be http://HOST:PORT/PATH";
        let (authority, path) = split_authority(text.strip_prefix("//").ok_or(FORM)?);
        if authority.contains('@') {
            return Err("a URL takes no user or password; use ,header=Authorization:VALUE");
        }
        let path = before(path, '#');
        if !path.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("the URL's path must be ASCII with no spaces; write others as %XX");
        }
        let default_port = if is_secure { 443 } else { 80 };
        let address = Address::parse_tcp(authority, Some(default_port)).or(Err(FORM))?;
        Ok(Self {
            is_secure,
            authority: address.authority(),
            own_host: None,
            address,
            path: [if path.starts_with('/') { "" } else { "/" }, path].concat(),
        })
    }

    /// Where a `Location` leads; `None` for another host, which the kubelet does not follow.
    pub fn follow(&self, location: &str) -> Result<Option<Self>, &'static str> {
        let location = escape(before(location, '#'));
        let (scheme, rest) = match location.split_once(':') {
            Some((scheme, rest)) if !scheme.contains(['/', '?']) => (Some(scheme), rest),
            _ => (None, location.as_str()),
        };
        if scheme.is_some_and(|scheme| !is_scheme(scheme)) {
            return Err(NO_URL);
        }
        // To Go, `///a` is a path.
        let Some(rest) = (rest.strip_prefix("//")).filter(|rest| !rest.starts_with('/')) else {
            let path = resolve(&self.path, rest);
            return Ok(scheme.is_none().then(|| Self {
                path,
                ..self.clone()
            }));
        };
        let (authority, path) = split_authority(rest);
        let authority = authority.rsplit('@').next().unwrap_or_default();
        let own = self.address.authority();
        if host(authority) != host(&own) {
            return Ok(None);
        }
        let is_secure = match scheme {
            None => self.is_secure,
            Some(scheme) if scheme.eq_ignore_ascii_case("http") => false,
            Some(scheme) if scheme.eq_ignore_ascii_case("https") => true,
            Some(_) => return Err("the redirect is to neither http nor https"),
        };
        let url = Self::parse(is_secure, &["//", authority, &resolve("/", path)].concat());
        Ok(Some(Self {
            authority: authority.into(),
            // Go keeps it only while no redirect names a scheme.
            own_host: self.own_host.clone().filter(|_| scheme.is_none()),
            ..url.or(Err(NO_URL))?
        }))
    }
}

fn is_scheme(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
    text.starts_with(|first: char| first.is_ascii_alphabetic()) && text.bytes().all(is_allowed)
}

fn before(text: &str, end: char) -> &str {
    text.split(end).next().unwrap_or(text)
}

fn split_authority(text: &str) -> (&str, &str) {
    let end = text.bytes().position(|byte| b"/?#".contains(&byte));
    text.split_at(end.unwrap_or(text.len()))
}

fn host(authority: &str) -> &str {
    before(
        authority,
        if authority.starts_with('[') { ']' } else { ':' },
    )
}

/// Leaves the escapes that are there already and, as Go does, the signs in a query.
fn escape(text: &str) -> String {
    let (mut escaped, query) = (String::new(), before(text, '?').len());
    for (place, byte) in text.bytes().enumerate() {
        match byte.is_ascii_graphic() && (place >= query || !b"\"<>\\^`{|}".contains(&byte)) {
            true => escaped.push(byte.into()),
            false => _ = write!(escaped, "%{byte:02X}"),
        }
    }
    escaped
}

/// RFC 3986, section 5.2, for a reference that is a path and a query.
fn resolve(base: &str, reference: &str) -> String {
    let (path, query) = reference.split_at(before(reference, '?').len());
    let mut resolved = String::from(before(base, '?'));
    if path.is_empty() {
        return if query.is_empty() {
            base.into()
        } else {
            resolved + query
        };
    }
    let drop_last = |path: &mut String| path.truncate(path.rfind('/').unwrap_or(0));
    match path.starts_with('/') {
        true => resolved.clear(),
        false => drop_last(&mut resolved),
    }
    let mut is_directory = false;
    for segment in path.strip_prefix('/').unwrap_or(path).split('/') {
        is_directory = matches!(segment, "." | "..");
        match segment {
            "." => {}
            ".." => drop_last(&mut resolved),
            _ => resolved = resolved + "/" + segment,
        }
    }
    resolved + if is_directory { "/" } else { "" } + query
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::tests::jumbles;

    #[test]
    fn references_resolve_as_in_rfc_3986() {
        for (reference, path) in [
            ("g", "/b/c/g"),
            ("./g/", "/b/c/g/"),
            ("/g", "/g"),
            ("?y", "/b/c/d;p?y"),
            ("", "/b/c/d;p?q"),
            (".", "/b/c/"),
            ("../..", "/"),
            ("../../../g", "/g"),
            ("g?y/../x", "/b/c/g?y/../x"),
        ] {
            assert_eq!(resolve("/b/c/d;p?q", reference), path, "{reference}");
        }
    }

    #[test]
    fn no_location_leaves_the_host_or_breaks_the_request_line() {
        let base = Url::parse(false, "//a:1/b/c").unwrap();
        let pieces = &[
            "http:", "//", "a", "b", "@", ":2", "/", "..", "?", "#", " ", "\r\n", "é", "[",
        ];
        for location in jumbles(pieces) {
            if let Ok(Some(url)) = base.follow(&location) {
                assert!(url.address.authority().starts_with("a:"), "{location}");
                let is_plain = (url.path.clone() + &url.authority)
                    .bytes()
                    .all(|byte| byte.is_ascii_graphic());
                assert!(is_plain && url.path.starts_with('/'), "{location}");
            }
        }
    }
}
