//! `csi:SOCKET`: Identity/Probe succeeds and does not say "not ready".

use super::{Call, Check, Manner, Node, OneCall, Reply, split_option};
use crate::model::Address;
use crate::model::reason::{Code, Verdict};
use crate::proto::csi::ProbeResponse;

pub fn build(text: &str, _: &Node) -> Result<Box<dyn Check>, String> {
    Ok(at(Address::parse_socket(split_option(text, None)?.0)?))
}

pub fn at(address: Address) -> Box<dyn Check> {
    let call = Call::empty(address, "/csi.v1.Identity/Probe", Manner::Fresh);
    Box::new(OneCall { call, judge })
}

fn judge(call: &Call, reply: Reply) -> Verdict {
    match call.decode::<ProbeResponse>(reply)?.ready {
        Some(ready) if !ready.value => Err(call.failure(Code::NotReady, "the driver is not ready")),
        _ => Ok(()),
    }
}
