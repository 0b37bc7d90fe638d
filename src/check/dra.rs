//! `dra:DRIVER`: GetInfo on the registration socket, then an empty NodePrepareResources.

use super::node_config::NodeConfig;
use super::plugin::{DRA, Examiner, Search};
use super::settings::Settings;
use crate::model::check::Check;
use crate::model::evidence::{Evidence, Stop};
use crate::model::report::Report;
use crate::model::text::{is_name_byte, quoted};

pub fn build(settings: &Settings<'_>, node: &NodeConfig) -> Result<Box<dyn Check>, String> {
    let driver = settings.target;
    if !driver.bytes().all(is_name_byte) {
        return Err(format!(
            "{} is not a driver name, such as gpu.example.com",
            quoted(driver)
        ));
    }
    Ok(Box::new(Dra {
        search: Search::new(DRA, driver, node.pod_uid.as_deref(), node),
        examiner: Examiner::new(node),
    }))
}

struct Dra {
    search: Search,
    examiner: Examiner,
}

impl Check for Dra {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        self.search.find(evidence, &mut self.examiner)
    }
}
