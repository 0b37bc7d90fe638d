//! `device:SOCKET[,resource=NAME][,min=N]`: a device plugin answers GetDevicePluginOptions and, where
//! that can be seen, the kubelet is connected to it and has its devices.

use super::node_config::NodeConfig;
use super::plugin::{self, Examiner, any_match};
use super::settings::Settings;
use crate::model::Address;
use crate::model::check::Check;
use crate::model::evidence::{Evidence, Stop};
use crate::model::report::Report;
use crate::model::text::quoted;

pub fn build(settings: &Settings<'_>, node: &NodeConfig) -> Result<Box<dyn Check>, String> {
    let resource = settings.get("resource");
    let least = (settings.get("min")).map_or(Some(1), |count| count.parse().ok());
    let mistake = match resource {
        None if settings.get("min").is_some() => "min needs resource=NAME".into(),
        Some(_) if node.pod_resources.is_none() => "resource needs --pod-resources".into(),
        Some(name) if !plugin::is_resource_name(name) => format!(
            "{} is not a resource name, such as example.com/gpu",
            quoted(name)
        ),
        _ => String::new(),
    };
    if !mistake.is_empty() {
        return Err(mistake);
    }
    Ok(Box::new(Device {
        address: Address::parse_socket(settings.target)?,
        resource: resource.map(String::from),
        least: least.ok_or("min should be a whole number")?,
        examiner: Examiner::new(node),
    }))
}

struct Device {
    address: Address,
    resource: Option<String>,
    least: usize,
    examiner: Examiner,
}

impl Check for Device {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let wanted = self.resource.as_deref().map(|name| (name, self.least));
        any_match(evidence, &self.address, &mut |evidence, address| {
            self.examiner.examine_device(evidence, address, wanted)
        })
    }
}
