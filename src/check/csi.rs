//! `csi:SOCKET` or `csi:HOST:PORT`: Identity/Probe succeeds and does not say "not ready".
//! `csi:DRIVER`: so does the driver that a registrar of this name points to.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::node_config::NodeConfig;
use super::plugin::{self, CSI, Demands, Examiner, Search, any_match};
use super::settings::Settings;
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop, catch};
use crate::engine::need::FileAt;
use crate::engine::report::{Plugin, Report};
use crate::transport::Address;
use crate::verdict::{Code, Failure};

pub fn build(settings: &Settings<'_>, node: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    let target = settings.target;
    let could_be_name = crate::resource::is_driver_name(target) && !target.contains(".sock");
    Ok(Box::new(Csi {
        address: Address::parse_csi(target)?,
        driver: could_be_name.then(|| Driver {
            name: target.into(),
            registry: node.directories.registry.clone(),
            search: Search::new(CSI, target, None, node),
            examiner: Examiner::new(node, Demands::default()),
            last_seen: None,
        }),
    }))
}

struct Csi {
    address: Address,
    /// `None` once the target is known to be a socket's path, and not a driver's name.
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
            match catch(evidence.socket(&Path::new(&driver.name).into()))? {
                Ok(_) => self.driver = None,
                Err(_) => return driver.evaluate(evidence),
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
        // A target with no dot, or with no registry to look in, may be a socket that is not there yet.
        let has_registry = catch(evidence.get(FileAt(self.registry.clone())))?.is_ok();
        let is_surely_a_name = has_registry && self.name.contains('.');
        let found = self.search.find(evidence, &mut self.examiner);
        let is_registrar_away = match &found {
            Ok(_) => false,
            // Probe the driver beside a silent registrar, to have its reply when time runs out.
            Err(Stop::Waiting) => evidence.is_slow(),
            Err(Stop::Failed(_)) => true,
        };
        let last_seen = self.last_seen.clone().filter(|_| is_registrar_away);
        let probed = last_seen.map(|plugin| self.examiner.examine(evidence, plugin));
        let cause = match found {
            Ok(report) => {
                self.last_seen.clone_from(&report.plugin);
                return Ok(report);
            }
            Err(Stop::Failed(cause)) if probed.is_some() || is_surely_a_name => cause,
            Err(other) => return Err(other),
        };
        if let Some(report) = probed.transpose()?
            && report
                .failure()
                .is_some_and(|failure| !failure.spares_liveness)
        {
            return Ok(report);
        }
        let text = format!(
            "{}; read the log of the driver's node-driver-registrar",
            cause.text()
        );
        Err(Failure::advisory(Code::Unregistered, text).into())
    }
}
