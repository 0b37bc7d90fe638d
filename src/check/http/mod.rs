//! `http://HOST:PORT/PATH[,header=NAME:VALUE]...[,socket=PATH]`, and `https://`: as the kubelet's
//! `httpGet`, GET gives 200 to 399 once redirects on the same host have been followed.

use std::rc::Rc;

use http::{HeaderName, HeaderValue};

use super::node_config::NodeConfig;
use super::settings::Settings;
use crate::engine::call::{Call, CallKind, Get, Reply};
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::report::Report;
use crate::text::excerpt;
use crate::transport::Address;
use crate::verdict::{Code, Failure};

mod url;

use url::Url;

/// As in the kubelet: the tenth redirect is not followed.
const REQUEST_LIMIT: u8 = 10;
const NEEDS_TLS: &str = "https needs the cluster build of plugprobe (--features cluster)";

pub fn build(settings: &Settings<'_>, _: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    Http::build(false, settings)
}

pub fn build_secure(settings: &Settings<'_>, _: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    crate::transport::net::LOAD_TLS.ok_or(NEEDS_TLS)?;
    Http::build(true, settings)
}

struct Http {
    url: Url,
    /// Dialled in place of the URL's host.
    socket: Option<Address>,
    headers: Vec<(String, String)>,
}

impl Http {
    fn build(is_secure: bool, settings: &Settings<'_>) -> Result<Box<dyn Check>, String> {
        let mut http = Self {
            url: Url::parse(is_secure, settings.target)?,
            socket: settings
                .get("socket")
                .map(Address::parse_socket)
                .transpose()?,
            headers: Vec::new(),
        };
        for header in settings.all("header") {
            let is_valid = |(name, value): &(&str, &str)| {
                HeaderName::try_from(*name).is_ok()
                    && HeaderValue::try_from(value.as_bytes()).is_ok()
            };
            let (name, value) = (header.split_once(':').filter(is_valid))
                .ok_or("a header should be NAME:VALUE, on one line")?;
            let (is, value) = (|known| name.eq_ignore_ascii_case(known), value.trim_ascii());
            if is("host") {
                http.url.own_host = (!value.is_empty()).then(|| value.into());
            // The kubelet drops these too, as the request has no body.
            } else if !is("content-length") && !is("transfer-encoding") {
                http.headers.push((name.into(), value.into()));
            }
        }
        Ok(Box::new(http))
    }

    fn call(&self, url: &Url, redirects: u8) -> Call {
        let get = Get {
            tls_name: url.is_secure.then(|| url.address.server_name()),
            host: url.own_host.as_ref().unwrap_or(&url.authority).clone(),
            path: url.path.clone(),
            headers: self.headers.clone(),
            redirects,
        };
        let address = self.socket.as_ref().unwrap_or(&url.address);
        Call::new(address.clone(), CallKind::Get(Rc::new(get)))
    }
}

impl Check for Http {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let (mut url, mut redirects) = (self.url.clone(), 0);
        loop {
            let call = self.call(&url, redirects);
            let fail = |code, cause: &str| Failure::new(code, cause).during(&call);
            let reply = evidence.call(&call)?;
            let Reply { message, http, .. } = &*reply;
            let next = match http.status {
                301..=303 | 307 | 308 if !http.location.is_empty() => url
                    .follow(&http.location)
                    .map_err(|cause| fail(Code::Protocol, cause))?,
                200..=399 => None,
                status => Err(fail(Code::NotReady, &describe(status, message)))?,
            };
            redirects += 1;
            url = match (next, &http.fault) {
                (None, None) => return Ok(Report::SERVING),
                (None, Some(fault)) => Err(fail(Code::Protocol, fault))?,
                _ if redirects == REQUEST_LIMIT => {
                    Err(fail(Code::NotReady, "stopped after 10 redirects"))?
                }
                (Some(next), _) if next.is_secure && crate::transport::net::LOAD_TLS.is_none() => {
                    let cause = ["the redirect is not followed: ", NEEDS_TLS].concat();
                    return Ok(Report::unknown(&format!("{call}: {cause}")));
                }
                (Some(next), _) => next,
            };
        }
    }
}

fn describe(status: u16, body: &[u8]) -> String {
    let body = excerpt(&String::from_utf8_lossy(body.trim_ascii()));
    let joint = if body.is_empty() { "" } else { ": " };
    format!("HTTP status {status}{joint}{body}")
}
