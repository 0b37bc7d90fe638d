//! What the checks of kubelet plugins share: finding one, calling it, and the kubelet's view of it.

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
pub use rules::{CSI, DEVICE, DRA, is_driver_name, is_resource_name};
pub use search::Search;
