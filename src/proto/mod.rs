//! The messages of `proto/`. `make proto` rewrites `generated/`.

#![allow(clippy::enum_variant_names)]

use prost::encoding::{WireType, encode_key, encode_varint};

mod rpc_status;

pub use rpc_status::RpcStatus;

pub const ALLOCATABLE: &str = "/v1.PodResourcesLister/GetAllocatableResources";

/// A field that holds a string, bytes or a message. A message is its fields, one after the other.
/// Replies of a few such fields are written with this, as generated encoders cost kilobytes.
pub fn field(number: u32, value: &[u8]) -> Vec<u8> {
    let mut field = Vec::new();
    encode_key(number, WireType::LengthDelimited, &mut field);
    encode_varint(value.len() as u64, &mut field);
    field.extend_from_slice(value);
    field
}

pub mod csi {
    include!("generated/csi.v1.rs");
}

pub mod device {
    include!("generated/v1beta1.rs");
}

pub mod dra {
    include!("generated/k8s.io.kubelet.pkg.apis.dra.v1.rs");
}

#[allow(dead_code, reason = "List's reply is written with `field`")]
pub mod health {
    include!("generated/grpc.health.v1.rs");

    pub use health_check_response::ServingStatus;

    pub const CHECK: &str = "/grpc.health.v1.Health/Check";

    /// The name of a status on the wire, or its number if it has none.
    pub fn status_name(status: i32) -> String {
        ServingStatus::try_from(status)
            .map_or_else(|_| status.to_string(), |known| known.as_str_name().into())
    }
}

/// The binary counts this reply without building it, in `fetch/tally.rs`.
#[cfg(test)]
pub mod pod_resources {
    include!("generated/v1.rs");
}

#[allow(dead_code, reason = "the replies are written with `field`")]
pub mod reflection {
    include!("generated/grpc.reflection.v1.rs");
}

pub mod registration {
    include!("generated/pluginregistration.rs");

    pub const GET_INFO: &str = "/pluginregistration.Registration/GetInfo";
}

/// A proto file as reflection serves it.
pub struct File {
    pub name: &'static str,
    pub package: &'static str,
    pub service: &'static str,
    /// Separated by spaces, without the package.
    pub symbols: &'static str,
    pub descriptor: &'static [u8],
}

pub const SERVED_FILES: &[File] = include!("generated/files.rs");
