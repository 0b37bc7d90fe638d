//! What the CSI livenessprobe asks: the driver's name, once, and then Probe.

use std::rc::Rc;

use crate::check::plugin::probe_csi;
use crate::model::Address;
use crate::model::call::Call;
use crate::model::check::Check;
use crate::model::evidence::{Evidence, Stop, catch};
use crate::model::reason::{Code, Failure};
use crate::model::report::{Plugin, Report};
use crate::model::text::excerpt;
use crate::proto::csi::GetPluginInfoResponse;
use crate::proto::registration::PluginInfo;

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
                latency: evidence.latency(),
            }));
        }
        let verdict = catch(probe_csi(evidence, &self.address))?;
        Ok(Report::new(verdict).of(self.plugin.clone()))
    }
}
