//! Kubernetes objects, cut down to what a verdict needs, and pure judges of them. There is no I/O
//! here, and nothing that needs Linux: the kubectl plugin reads the same objects.
//!
//! Each type has a twin whose name ends in `Json`. serde fills that, and skips all other fields.

pub mod csi_node;
pub mod daemon_set;
pub mod json;
pub mod ledger;
pub mod metadata;
pub mod node;
pub mod plugin_pod;
pub mod pod_spec;
pub mod pod_state;
pub mod selector;
pub mod slices;
pub mod splitter;
pub mod taint;
#[cfg(test)]
mod tests;
