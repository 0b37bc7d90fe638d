//! `unix:SOCKET`: a connection to a stream socket can be opened.

use std::rc::Rc;

use super::node_config::NodeConfig;
use super::plugin::any_match;
use super::settings::Settings;
use crate::engine::call::{Call, CallKind};
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::report::Report;
use crate::transport::Address;

pub fn build(settings: &Settings<'_>, _: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    let address = Address::parse_socket(&["unix:", settings.target].concat())?;
    Ok(Box::new(Unix(address)))
}

struct Unix(Address);

impl Check for Unix {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        any_match(evidence, &self.0, &mut |evidence, address| {
            let call = Call::new(address.clone(), CallKind::Connect);
            evidence.call(&call).map(|_| Report::SERVING)
        })
    }
}
