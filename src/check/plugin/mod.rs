//! What the checks of kubelet plugins share: finding one, calling it, and the kubelet's view of it.

use std::path::Path;

use crate::model::evidence::{Call, Policy};
use crate::proto::registration::GET_INFO;

mod examine;
mod instances;
pub mod names;
mod rules;
mod search;
#[cfg(test)]
mod tests;
mod view;

pub use examine::{Examiner, probe_csi};
pub use instances::{Instances, any_match};
pub use rules::{is_driver_name, is_resource_name};
pub use search::Search;

pub const DRA: &str = "DRAPlugin";
pub const CSI: &str = "CSIPlugin";
pub const DEVICE: &str = "DevicePlugin";

fn info_call(socket: &Path) -> Call {
    Call::on_socket(socket, GET_INFO, Policy::Plain)
}
