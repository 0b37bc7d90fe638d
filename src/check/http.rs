//! `http://HOST:PORT/PATH`: GET gives 200 to 399.

use super::{Node, Settings};
use crate::model::Address;
use crate::model::check::{Check, Evidence, Report, Stop};
use crate::model::evidence::{Call, Request};

pub fn build(settings: &Settings<'_>, _: &Node) -> Result<Box<dyn Check>, String> {
    let url = (settings.target)
        .strip_prefix("//")
        .ok_or("an HTTP check is http://HOST:PORT/PATH")?;
    let url = url.split('#').next().unwrap_or(url);
    let path_start = url.find(['/', '?']).unwrap_or(url.len());
    let (authority, path) = url.split_at(path_start);
    if !path.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("the URL's path must be ASCII with no spaces; write others as %XX".into());
    }
    let path = if path.starts_with('/') {
        path.into()
    } else {
        format!("/{path}")
    };
    Ok(Box::new(Http(Call {
        request: Request::Get { path },
        ..Call::empty(Address::parse_tcp(authority, Some(80))?, "")
    })))
}

struct Http(Call);

impl Check for Http {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        evidence.call(&self.0)?;
        Ok(Report::SERVING)
    }
}
