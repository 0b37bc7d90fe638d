//! A check whose verdict the cluster keeps up to date.

use crate::model::check::Check;
use crate::model::evidence::{Evidence, Stop};
use crate::model::need::{Cluster, Topic};
use crate::model::report::Report;

pub struct Supplied(pub Topic);

impl Check for Supplied {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let verdict = evidence.get(Cluster(self.0.clone()))?;
        Ok(Report::new((*verdict).clone()))
    }
}
