//! What the checks of kubelet plugins share: finding one, calling it, and the kubelet's view of it.

mod connection;
mod deep;
#[cfg(test)]
mod deep_tests;
pub mod devices;
pub mod endpoint;
mod examine;
mod instances;
pub mod names;
mod presence;
mod rules;
mod search;
#[cfg(test)]
mod tests;

pub use connection::REGISTERING;
pub use deep::DeepSettings;
pub use examine::{Demands, Examiner, device_call, info_call, probe_csi};
pub use instances::{Instances, any_match, excuse_unmounted};
pub use rules::{CSI, DEVICE, DRA, TYPES};
pub use search::Search;
