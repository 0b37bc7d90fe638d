//! `tcp://HOST:PORT`: as the kubelet's `tcpSocket`, a connection can be opened.

use std::rc::Rc;

use super::node_config::NodeConfig;
use super::settings::Settings;
use crate::engine::call::{Call, CallKind};
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::report::Report;
use crate::transport::Address;

pub fn build(settings: &Settings<'_>, _: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    let address = (settings.target.strip_prefix("//"))
        .and_then(|address| Address::parse_tcp(address, None).ok())
        .ok_or("a TCP check is tcp://HOST:PORT")?;
    Ok(Box::new(Tcp(Call::new(address, CallKind::Connect))))
}

struct Tcp(Call);

impl Check for Tcp {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        evidence.call(&self.0).map(|_| Report::SERVING)
    }
}
