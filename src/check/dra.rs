//! `dra:DRIVER`: GetInfo on the registration socket, then an empty NodePrepareResources.

use std::rc::Rc;

use super::node_config::NodeConfig;
use super::plugin::{DRA, DeepSettings, Demands, Examiner, Search};
use super::settings::{Settings, parse_count};
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::report::Report;
use crate::text::{is_name_byte, quoted};

pub fn build(settings: &Settings<'_>, node: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    let driver = settings.target;
    if !driver.bytes().all(is_name_byte) {
        return Err(format!(
            "{} is not a driver name, such as gpu.example.com",
            quoted(driver)
        ));
    }
    let deep =
        |for_liveness| DeepSettings::parse(settings, for_liveness, node.is_serving).map(Some);
    let demands = Demands {
        least: settings.get("min").map(parse_count).transpose()?,
        deep: match settings.get("deep").unwrap_or("false") {
            "false" => None,
            "true" => deep(false)?,
            "liveness" => deep(true)?,
            _ => Err("deep should be true, liveness or false")?,
        },
        ..Demands::default()
    };
    Ok(Box::new(Dra {
        search: Search::new(DRA, driver, node.pod_uid.as_deref(), node),
        examiner: Examiner::new(node, demands),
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
