//! `csi:SOCKET` or `csi:HOST:PORT`: Identity/Probe succeeds and does not say "not ready".
//! `csi:DRIVER`: so does the driver that a registrar of this name points to.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::node::Node;
use super::plugin::{self, CSI, Examiner, Search, any_match};
use super::settings::Settings;
use crate::model::Address;
use crate::model::check::{Check, Evidence, Plugin, Report, Stop};
use crate::model::evidence::Need;
use crate::model::reason::{Code, Failure};

pub fn build(settings: &Settings<'_>, node: &Node) -> Result<Box<dyn Check>, String> {
    let target = settings.target;
    let could_be_name = plugin::is_driver_name(target) && !target.contains(".sock");
    Ok(Box::new(Csi {
        address: Address::parse_csi(target)?,
        driver: could_be_name.then(|| Driver {
            name: target.into(),
            registry: node.registry.clone(),
            search: Search::new(CSI, target, None, node),
            examiner: Examiner::new(node),
            last_seen: None,
        }),
    }))
}

struct Csi {
    address: Address,
    /// While the target may be a name and not a path.
    driver: Option<Driver>,
}

struct Driver {
    name: String,
    registry: PathBuf,
    search: Search,
    examiner: Examiner,
    last_seen: Option<Rc<Plugin>>,
}

impl Check for Csi {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        if let Some(driver) = &mut self.driver {
            match evidence.socket(&Path::new(&driver.name).into()) {
                Ok(_) => self.driver = None,
                Err(Stop::Waiting) => return Err(Stop::Waiting),
                Err(Stop::Failed(_)) => return driver.evaluate(evidence),
            }
        }
        any_match(evidence, &self.address, &mut |evidence, address| {
            plugin::probe_csi(evidence, address).map(|()| Report::SERVING)
        })
    }
}

impl Driver {
    /// Restarting the driver does not bring its registrar back, so liveness follows the driver
    /// alone, at the endpoint that the registrar gave last.
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        // With no dot, or no registry to look in, it is as likely a socket that has yet to appear.
        let is_surely_a_name = match evidence.file(Need::File(self.registry.clone())) {
            Err(Stop::Waiting) => return Err(Stop::Waiting),
            registry => registry.is_ok() && self.name.contains('.'),
        };
        let found = self.search.find(evidence, &mut self.examiner);
        let last_seen = self.last_seen.clone();
        // Asked beside a silent registrar, so that there is an answer when time runs out.
        let probed = (last_seen.filter(|_| found.is_err()))
            .filter(|_| evidence.is_slow() || !matches!(found, Err(Stop::Waiting)))
            .map(|plugin| self.examiner.examine(evidence, plugin));
        let cause = match found {
            Ok(report) => {
                self.last_seen.clone_from(&report.plugin);
                return Ok(report);
            }
            Err(Stop::Failed(cause)) if probed.is_some() || is_surely_a_name => cause,
            Err(other) => return Err(other),
        };
        if let Some(report) = probed.transpose()?
            && (report.verdict.as_ref()).is_err_and(|failure| !failure.spares_liveness)
        {
            return Ok(report);
        }
        let text = format!("{cause}; read the log of the driver's node-driver-registrar");
        Err(Failure::advisory(Code::Unregistered, text).into())
    }
}
