//! `csi:SOCKET` or `csi:HOST:PORT`: Identity/Probe succeeds and does not say "not ready".
//! `csi:DRIVER`: so does the driver that a registrar of this name points to.

use std::path::Path;
use std::rc::Rc;

use super::node_config::NodeConfig;
use super::plugin::{self, CSI, Demands, Examiner, Search, any_match};
use super::settings::Settings;
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop, catch};
use crate::engine::report::{Plugin, Report};
use crate::transport::Address;
use crate::verdict::{Code, Cure, Failure};

pub fn build(settings: &Settings<'_>, node: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    let target = settings.target;
    let could_be_name = crate::resource::is_driver_name(target) && !target.contains(".sock");
    Ok(Box::new(Csi {
        address: Address::parse_csi(target)?,
        driver: could_be_name.then(|| Driver {
            name: target.into(),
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
        // A target with no dot may be a socket that is not there yet.
        let is_surely_a_name = self.name.contains('.');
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
            Err(Stop::Failed(mut cause)) if probed.is_none() && !is_surely_a_name => {
                if cause.code == Code::Missing {
                    cause.cure = Cure::Restart;
                }
                return Err(cause.into());
            }
            // Our own rights or mounts are at fault, and the registrar may be well.
            Err(Stop::Failed(cause)) if probed.is_none() && cause.spares_liveness() => {
                return Err(cause.into());
            }
            Err(Stop::Failed(cause)) => cause,
            Err(Stop::Waiting) => return Err(Stop::Waiting),
        };
        // A driver that hangs at its start keeps its registrar from making a socket.
        let cure = if probed.is_some() {
            Cure::Other
        } else {
            Cure::Doubtful
        };
        if let Some(report) = probed.transpose()?
            && report
                .failure()
                .is_some_and(|failure| !failure.spares_liveness())
        {
            return Ok(report);
        }
        let text = format!(
            "{}; read the log of the driver's node-driver-registrar",
            cause.text()
        );
        let mut failure = Failure::new(Code::Unregistered, text);
        failure.cure = cure;
        Err(failure.into())
    }
}
