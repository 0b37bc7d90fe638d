//! What the CSI livenessprobe asks: the driver's name, once, and then Probe.

use std::rc::Rc;

use super::plugin::probe_csi;
use crate::engine::call::Call;
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop, catch};
use crate::engine::report::{KnownBy, Plugin, Report};
use crate::proto::csi::GetPluginInfoResponse;
use crate::proto::registration::PluginInfo;
use crate::text::excerpt;
use crate::transport::Address;
use crate::verdict::{Code, Failure};

pub struct NameAndProbe {
    address: Address,
    plugin: Option<Rc<Plugin>>,
}

impl NameAndProbe {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            plugin: None,
        }
    }
}

impl Check for NameAndProbe {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        if self.plugin.is_none() {
            let call = Call::empty(self.address.clone(), "/csi.v1.Identity/GetPluginInfo");
            let GetPluginInfoResponse { name } = evidence.call(&call)?.decode(&call)?;
            if name.is_empty() {
                Err(Failure::new(Code::Mismatch, "driver name is empty").during(&call))?;
            }
            self.plugin = Some(Rc::new(Plugin {
                socket: std::path::Path::new("").into(),
                bound: Default::default(),
                info: PluginInfo {
                    name: excerpt(&name),
                    ..PluginInfo::default()
                }
                .into(),
                known_by: KnownBy::Answer(evidence.latency().unwrap_or_default()),
            }));
        }
        let verdict = catch(probe_csi(evidence, &self.address))?;
        Ok(Report::new(verdict.into()).of(self.plugin.clone()))
    }
}
