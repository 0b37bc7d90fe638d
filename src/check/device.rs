//! `device:SOCKET`: a device plugin answers GetDevicePluginOptions.

use super::{Call, Check, Manner, Node, OneCall, split_option};
use crate::model::Address;
use crate::proto::device::DevicePluginOptions;

pub fn build(text: &str, _: &Node) -> Result<Box<dyn Check>, String> {
    Ok(at(Address::parse_socket(split_option(text, None)?.0)?))
}

pub fn at(address: Address) -> Box<dyn Check> {
    Box::new(OneCall {
        call: Call::empty(
            address,
            "/v1beta1.DevicePlugin/GetDevicePluginOptions",
            Manner::Fresh,
        ),
        judge: |call, reply| call.decode::<DevicePluginOptions>(reply).map(drop),
    })
}
