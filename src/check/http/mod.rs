//! `http://HOST:PORT/PATH` and `https://`: as the kubelet's `httpGet`, GET gives 200 to 399 once
//! redirects on the same host have been followed. `status` and `body` ask for more.

use std::path::PathBuf;
use std::rc::Rc;

use http::{HeaderName, HeaderValue};

use super::node_config::NodeConfig;
use super::settings::Settings;
use crate::engine::call::{Call, CallKind, Get, HttpResponse, Reply};
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::report::Report;
use crate::text::excerpt;
use crate::transport::Address;
use crate::transport::net::{LOAD_TLS, TlsOptions};
use crate::verdict::{Code, Failure};

mod url;

use url::Url;

pub const OPTIONS: &str = "header socket status body ca insecure";
/// As in the kubelet: the tenth redirect is not followed.
const REQUEST_LIMIT: u8 = 10;
const NEEDS_TLS: &str = "https needs the cluster build of plugprobe (--features cluster)";

pub fn build(settings: &Settings<'_>, _: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    Http::build(false, settings)
}

pub fn build_secure(settings: &Settings<'_>, _: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    LOAD_TLS.ok_or(NEEDS_TLS)?;
    Http::build(true, settings)
}

struct Http {
    url: Url,
    /// Dialled in place of the URL's host.
    socket: Option<Address>,
    headers: Vec<(String, String)>,
    /// Those that pass. If there are none, 200 to 399 do.
    statuses: Vec<u16>,
    /// The body must hold each of these.
    texts: Vec<String>,
    ca_file: Option<PathBuf>,
    is_insecure: bool,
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
            statuses: Vec::new(),
            texts: settings.all("body"),
            ca_file: settings.get("ca").map(PathBuf::from),
            is_insecure: settings.switch("insecure", false)?,
        };
        if http.is_insecure && http.ca_file.is_some() {
            return Err("ca and insecure=true exclude each other".into());
        }
        if http.texts.iter().any(String::is_empty) {
            return Err("body should be some text".into());
        }
        for status in settings.all("status") {
            let status = status.parse().ok().filter(|code| (200..600).contains(code));
            (http.statuses).push(status.ok_or("status should be one code from 200 to 599")?);
        }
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
        let address = self.socket.as_ref().unwrap_or(&url.address);
        let tls = || TlsOptions {
            ca_file: self.ca_file.clone(),
            // Nobody else can answer in the place of a server on this host.
            skips_verification: self.is_insecure || (self.ca_file.is_none() && address.is_local()),
            identity: None,
            server_name: url.address.server_name(),
            is_http1: true,
        };
        let get = Get {
            tls: (LOAD_TLS.is_some() && url.is_secure).then(tls),
            host: url.own_host.as_ref().unwrap_or(&url.authority).clone(),
            path: url.path.clone(),
            headers: self.headers.clone(),
            wants_any_body: !self.statuses.is_empty(),
            redirects,
        };
        Call::new(address.clone(), CallKind::Get(Rc::new(get)))
    }

    /// For the answer that no redirect leads on from.
    fn judge(&self, reply: &Reply) -> Result<(), Failure> {
        let (status, body) = (reply.http.status, String::from_utf8_lossy(&reply.message));
        let is_usual = self.statuses.is_empty();
        let miss = if is_usual && !(200..400).contains(&status) {
            ""
        } else if !is_usual && !self.statuses.contains(&status) {
            ", which is not the one that status= asks for"
        } else if let Some(fault) = &reply.http.fault {
            return Err(Failure::new(Code::Protocol, fault));
        } else if !self.texts.iter().all(|text| body.contains(text.as_str())) {
            ", but the body's first 10 KiB lack the text that body= asks for"
        } else {
            return Ok(());
        };
        let detail = match reply.reason.as_str() {
            "" => excerpt(body.trim_ascii()),
            reason => reason.into(),
        };
        let joint = if detail.is_empty() { "" } else { ": " };
        let text = format!("HTTP status {status}{miss}{joint}{detail}");
        Err(Failure::new(Code::NotReady, text))
    }
}

impl Check for Http {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let (mut url, mut redirects) = (self.url.clone(), 0);
        loop {
            let call = self.call(&url, redirects);
            let fail = |code, cause: &str| Failure::new(code, cause).during(&call);
            let reply = evidence.call(&call)?;
            let HttpResponse {
                status, location, ..
            } = &reply.http;
            let is_redirect = matches!(status, 301..=303 | 307 | 308) && !location.is_empty();
            let next = if is_redirect && !self.statuses.contains(status) {
                (url.follow(location)).map_err(|cause| fail(Code::Protocol, cause))?
            } else {
                None
            };
            let Some(next) = next else {
                (self.judge(&reply)).map_err(|failure| failure.during(&call))?;
                return Ok(reply.pass(&call));
            };
            redirects += 1;
            if redirects == REQUEST_LIMIT {
                return Err(fail(Code::NotReady, "stopped after 10 redirects").into());
            }
            if next.is_secure && LOAD_TLS.is_none() {
                let cause = format!("{call}: the redirect is not followed: {NEEDS_TLS}");
                return Ok(Report::unknown(&cause));
            }
            url = next;
        }
    }
}
