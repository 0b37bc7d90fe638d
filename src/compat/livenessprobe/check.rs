//! What the CSI livenessprobe asks: the driver's name, once, and then Probe.

use std::rc::Rc;

use crate::check::probe_csi;
use crate::model::Address;
use crate::model::check::{Check, Evidence, Plugin, Report, Stop};
use crate::model::evidence::Call;
use crate::model::reason::{Code, Failure};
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
            let answer = evidence.call(&call)?;
            let GetPluginInfoResponse { name } = answer.decode(&call)?;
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
                latency: Some(answer.reply().took),
            }));
        }
        let verdict = match probe_csi(evidence, &self.address) {
            Ok(()) => Ok(()),
            Err(Stop::Failed(failure)) => Err(failure),
            Err(waiting) => return Err(waiting),
        };
        Ok(Report {
            plugin: self.plugin.clone(),
            ..Report::new(verdict)
        })
    }
}
