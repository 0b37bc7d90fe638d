//! `grpc:ADDRESS[,service=S]`: the standard health Check says SERVING.

use prost::Message;

use super::node::Node;
use super::settings::Settings;
use crate::model::Address;
use crate::model::check::{Check, Evidence, Report, Stop};
use crate::model::evidence::{Call, Request};
use crate::model::reason::{Code, Failure};
use crate::proto::health::{self, HealthCheckRequest, HealthCheckResponse, ServingStatus};

pub fn build(settings: &Settings<'_>, _: &Node) -> Result<Box<dyn Check>, String> {
    let request = HealthCheckRequest {
        service: settings.get("service").unwrap_or_default().into(),
    };
    Ok(Box::new(Grpc(Call {
        request: Request::Grpc {
            method: health::CHECK,
            message: request.encode_to_vec().into(),
        },
        ..Call::empty(Address::parse(settings.target)?, health::CHECK)
    })))
}

struct Grpc(Call);

impl Check for Grpc {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let HealthCheckResponse { status } = evidence.call(&self.0)?.decode(&self.0)?;
        if status == ServingStatus::Serving as i32 {
            return Ok(Report::SERVING);
        }
        let text = format!("the server says {}", health::status_name(status));
        Err(Failure::new(Code::NotReady, text).during(&self.0).into())
    }
}
