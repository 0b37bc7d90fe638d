//! A check whose verdict the cluster keeps up to date.

use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::need::{Cluster, Topic};
use crate::engine::report::Report;

pub struct Supplied(pub Topic);

impl Check for Supplied {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let verdict = evidence.get(Cluster(self.0.clone()))?;
        Ok(Report::new((*verdict).clone().into()))
    }
}
