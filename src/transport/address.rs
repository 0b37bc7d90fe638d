//! Where a peer is, as gRPC spells it.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::rc::Rc;

use crate::secret::redact;
use crate::text::{is_name_byte, quoted};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// An empty host is this one.
    Tcp {
        host: String,
        port: u16,
    },
    Unix(Rc<Path>),
    Abstract(String),
}

impl Address {
    /// `HOST:PORT`, `:PORT`, `[::1]:PORT`, `dns:HOST:PORT`, `unix:PATH` or `unix-abstract:NAME`.
    pub fn parse(text: &str) -> Result<Self, String> {
        if let Some(name) = text.strip_prefix("unix-abstract:") {
            return Ok(Self::Abstract(name.into()));
        }
        if text.starts_with("unix:") {
            return Self::parse_socket(text);
        }
        for (scheme, default_port) in [("dns:", Some(443)), ("passthrough:", None)] {
            // `dns:53` is a host and its port.
            if let Some(rest) = text
                .strip_prefix(scheme)
                .filter(|rest| rest.contains([':', '/']))
            {
                let bare = rest.strip_prefix("///").or(rest.strip_prefix('/'));
                let address = Self::parse_tcp(bare.unwrap_or(rest), default_port);
                return address.or_else(|_| Self::parse_tcp(text, None));
            }
        }
        Self::parse_tcp(text, None)
    }

    /// What a CSI driver listens on: a path, any gRPC address, or `tcp://HOST:PORT`.
    pub fn parse_csi(text: &str) -> Result<Self, String> {
        match text.strip_prefix("tcp://") {
            Some(address) => Self::parse_tcp(address, None),
            None => Self::parse(text).or_else(|_| Self::parse_socket(text)),
        }
    }

    /// A path, or a `unix:` URL.
    pub fn parse_socket(text: &str) -> Result<Self, String> {
        let path = match text.strip_prefix("unix://") {
            Some(path) if !path.starts_with('/') => {
                let text = quoted(&redact(text));
                return Err(format!(
                    "{text} should be unix:///ABSOLUTE/PATH or unix:PATH"
                ));
            }
            Some(path) => path,
            None => text.strip_prefix("unix:").unwrap_or(text),
        };
        match path.is_empty() {
            true => Err(format!("{} names no socket", quoted(&redact(text)))),
            false => Ok(Self::Unix(Path::new(path).into())),
        }
    }

    pub fn parse_tcp(text: &str, default_port: Option<u16>) -> Result<Self, String> {
        let malformed = || {
            format!(
                "{} should be HOST:PORT, [IPV6]:PORT or unix:PATH",
                quoted(&redact(text))
            )
        };
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()),
            None => (text, default_port.filter(|_| !text.is_empty())),
        };
        let host = match host
            .strip_prefix('[')
            .and_then(|host| host.strip_suffix(']'))
        {
            Some(inner) if inner.parse::<Ipv6Addr>().is_ok() => inner,
            None if host.bytes().all(is_name_byte) => host,
            _ => return Err(malformed()),
        };
        Ok(Self::Tcp {
            host: host.into(),
            port: port.ok_or_else(malformed)?,
        })
    }

    /// The name that a server's certificate must have.
    pub fn server_name(&self) -> String {
        match self {
            Self::Tcp { host, .. } if !host.is_empty() => host.clone(),
            _ => "localhost".into(),
        }
    }

    /// Whether a connection to it stays on this host.
    pub fn is_local(&self) -> bool {
        let Self::Tcp { host, .. } = self else {
            return true;
        };
        known_ips(host).is_some_and(|ips| ips.iter().all(IpAddr::is_loopback))
    }

    /// What goes in `:authority` or `Host`.
    pub fn authority(&self) -> String {
        match self {
            Self::Tcp { host, port } if host.is_empty() => format!("localhost:{port}"),
            Self::Tcp { .. } => self.to_string(),
            // Strict servers refuse a path here.
            Self::Unix(_) | Self::Abstract(_) => "localhost".into(),
        }
    }
}

/// The IP addresses of a host that needs no resolver.
pub fn known_ips(host: &str) -> Option<Vec<IpAddr>> {
    match host {
        "" | "localhost" => Some(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]),
        // A server that says it listens there may have IPv4 alone.
        "::" => Some(vec![
            Ipv6Addr::UNSPECIFIED.into(),
            Ipv4Addr::UNSPECIFIED.into(),
        ]),
        _ => Some(vec![host.parse().ok()?]),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => write!(f, "{}", path.display()),
            Self::Abstract(name) => write!(f, "unix-abstract:{name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::tests::jumbles;

    #[test]
    fn reads_grpc_spellings() {
        for (text, shown) in [
            (":80", ":80"),
            ("[::1]:80", "[::1]:80"),
            ("dns:///web.local:80", "web.local:80"),
            ("dns:web.local:80", "web.local:80"),
            ("dns:///web.local", "web.local:443"),
            ("dns:53", "dns:53"),
            ("unix:///run/a.sock", "/run/a.sock"),
            ("unix:/run/a.sock", "/run/a.sock"),
            ("unix:a.sock", "a.sock"),
        ] {
            assert_eq!(Address::parse(text).unwrap().to_string(), shown);
        }
        for text in [
            "",
            "web",
            "dns://10.0.0.1/web:80",
            "::1:80",
            "web:65536",
            "/run/a.sock",
            "unix://a.sock",
            "unix:",
        ] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn every_accepted_address_makes_a_valid_authority() {
        for text in jumbles(&[
            "a", ":", ":80", "[", "]", "::1", "/", "unix:", "é", " ", "%",
        ]) {
            if let Ok(address) = Address::parse(&text) {
                assert!(
                    address.authority().parse::<http::uri::Authority>().is_ok(),
                    "{text}"
                );
            }
        }
    }
}
