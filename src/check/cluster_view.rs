//! What a check can ask of the API server's objects. `node/view.rs` answers, in the cluster build.

use std::time::Instant;

use crate::engine::evidence::{Evidence, Stop};
use crate::engine::report::Report;
use crate::verdict::Failure;

pub trait ClusterView {
    /// Whether plugins must show in the cluster, as `--cluster-view` asks.
    fn judges_plugins(&self) -> bool;

    /// The minor version in our Node's status. It is `None` if nothing else needs that Node.
    fn kubelet_version(&self, now: Instant) -> Result<Option<u32>, Gap>;

    /// Whether the driver is in our node's CSINode.
    fn judge_csi_driver(&self, driver: &str, now: Instant) -> Result<Report, Gap>;

    /// Whether the driver has `least` usable devices. With `None`, an empty slice will do.
    fn judge_dra_driver(
        &self,
        driver: &str,
        least: Option<u64>,
        now: Instant,
    ) -> Result<Report, Gap>;

    /// Whether our Node has `least` healthy devices of the resource. With `None`, one will do.
    fn judge_resource(&self, name: &str, least: Option<u64>, now: Instant) -> Result<Report, Gap>;
}

/// Why some of the API server's objects cannot be used now.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub cause: Failure,
    /// They are on their way, and worth waiting for.
    pub is_coming: bool,
}

impl Gap {
    /// Waits for objects that are coming. Otherwise the verdict is unknown.
    pub fn report(&self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        if !self.is_coming {
            return Ok(Report::unknown(self.cause.text()));
        }
        evidence.await_news()?;
        Ok(Report::unknown(
            "the API server's list has not come in time",
        ))
    }
}
