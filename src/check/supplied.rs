//! A check whose verdict the `cluster` build keeps up to date.

#![allow(dead_code, reason = "the default build has no cluster")]

use crate::model::check::{Check, Evidence, Report, Stop};
use crate::model::evidence::{Need, Topic};

pub fn supplied(topic: Topic) -> Box<dyn Check> {
    Box::new(Supplied(topic))
}

struct Supplied(Topic);

impl Check for Supplied {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let verdict = evidence.verdict(Need::Cluster(self.0.clone()))?;
        Ok(Report::new(verdict))
    }
}
