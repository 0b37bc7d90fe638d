//! `device:SOCKET[,resource=NAME][,min=N]`: a device plugin answers GetDevicePluginOptions and, where
//! that can be seen, the kubelet is connected to it and has its devices.

use std::path::Path;
use std::rc::Rc;

use super::node_config::NodeConfig;
use super::plugin::{Demands, Examiner, any_match, devices, excuse_unmounted};
use super::settings::{Settings, parse_count};
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::report::Report;
use crate::text::quoted;
use crate::transport::Address;

pub fn build(settings: &Settings<'_>, node: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    let resource = settings.get("resource");
    let mistake = match resource {
        None if settings.get("min").is_some() => "min needs resource=NAME".into(),
        Some(_) if !node.can_count_devices() => {
            "resource needs --pod-resources or --cluster-view".into()
        }
        Some(name) if !crate::resource::is_resource_name(name) => format!(
            "{} is not a resource name, such as example.com/gpu",
            quoted(name)
        ),
        _ => String::new(),
    };
    if !mistake.is_empty() {
        return Err(mistake);
    }
    let demands = Demands {
        least: settings.get("min").map(parse_count).transpose()?,
        ..Demands::default()
    };
    Ok(Box::new(Device {
        address: Address::parse_socket(settings.target)?,
        resource: resource.map(String::from),
        examiner: Examiner::new(node, demands),
    }))
}

struct Device {
    address: Address,
    resource: Option<String>,
    examiner: Examiner,
}

impl Check for Device {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let mut result = any_match(evidence, &self.address, &mut |evidence, address| {
            (self.examiner).examine_device(evidence, address, self.resource.as_deref())
        });
        if let Address::Unix(path) = &self.address
            && let Some(folder) = path
                .parent()
                .filter(|folder| folder.ends_with("device-plugins"))
        {
            result = excuse_unmounted(evidence, folder, result);
        }
        result?.and_then(|| {
            let pod_resources = self.examiner.node.pod_resources.as_deref();
            if let Some(folder) = pod_resources.and_then(Path::parent) {
                devices::require_folder(evidence, "--pod-resources", folder)?;
            }
            Ok(Report::SERVING)
        })
    }
}
