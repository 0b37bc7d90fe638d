//! `grpc:ADDRESS[,service=S]`: the standard health Check says SERVING.

use std::rc::Rc;

use prost::Message;

use super::node_config::NodeConfig;
use super::settings::Settings;
use crate::engine::call::{Call, CallKind};
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::report::Report;
use crate::proto::health::{self, HealthCheckRequest, HealthCheckResponse, ServingStatus};
use crate::transport::Address;
use crate::verdict::{Code, Failure};

pub fn build(settings: &Settings<'_>, _: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    let request = HealthCheckRequest {
        service: settings.get("service").unwrap_or_default().into(),
    };
    let kind = CallKind::Grpc {
        method: health::CHECK,
        message: request.encode_to_vec().into(),
    };
    let address = Address::parse(settings.target)?;
    Ok(Box::new(Grpc(Call::new(address, kind))))
}

struct Grpc(Call);

impl Check for Grpc {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let reply = evidence.call(&self.0)?;
        let HealthCheckResponse { status } = reply.decode(&self.0)?;
        if status == ServingStatus::Serving as i32 {
            return Ok(reply.pass(&self.0));
        }
        let joint = if reply.reason.is_empty() { "" } else { ": " };
        let status = health::status_name(status);
        let text = format!("the server says {status}{joint}{}", reply.reason);
        Err(Failure::new(Code::NotReady, text).during(&self.0).into())
    }
}
