//! `grpc:ADDRESS[,service=S]`: the standard health Check says SERVING.

use prost::Message;

use super::{Call, Check, Manner, Node, OneCall, Reply, Request, split_option};
use crate::model::Address;
use crate::model::reason::{Code, Verdict};
use crate::proto::health::{self, HealthCheckRequest, HealthCheckResponse, ServingStatus};

pub fn build(text: &str, _: &Node) -> Result<Box<dyn Check>, String> {
    let (address, service) = split_option(text, Some("service"))?;
    let request = HealthCheckRequest {
        service: service.unwrap_or_default().into(),
    };
    let call = Call {
        address: Address::parse(address)?,
        request: Request::Grpc {
            method: health::CHECK,
            message: request.encode_to_vec().into(),
        },
        manner: Manner::Fresh,
    };
    Ok(Box::new(OneCall { call, judge }))
}

fn judge(call: &Call, reply: Reply) -> Verdict {
    let status = call.decode::<HealthCheckResponse>(reply)?.status;
    if status == ServingStatus::Serving as i32 {
        return Ok(());
    }
    Err(call.failure(
        Code::NotReady,
        format!("the server says {}", health::status_name(status)),
    ))
}
