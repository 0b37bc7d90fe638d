//! How many healthy devices of each resource the node has, by the kubelet's pod-resources API and
//! by the Node's status.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use crate::check::node_config::NodeConfig;
use crate::engine::call::{Call, Reply};
use crate::engine::evidence::{Evidence, Stop, catch};
use crate::engine::need::FileAt;
use crate::engine::policy::Policy;
use crate::engine::report::{DeviceCount, Report};
use crate::proto::ALLOCATABLE;
use crate::resource::Resource;
use crate::verdict::{Code, Failure, Verdict};

/// How long the Node's counts can lag behind the device plugins. A plugin takes some seconds to
/// register with a new kubelet, and the kubelet updates the Node every 10 s.
pub const RECOUNTING: Duration = Duration::from_secs(30);

/// Fails if a folder that the user has named is not there. Waiting would not cure that.
pub fn require_folder(evidence: &mut dyn Evidence, flag: &str, folder: &Path) -> Result<(), Stop> {
    match catch(evidence.get(FileAt(folder.into())))? {
        Err(failure) if failure.code == Code::BadFile => {
            Err(Failure::advisory(Code::Missing, failure.text())
                .during(&flag)
                .into())
        }
        _ => Ok(()),
    }
}

/// The kubelet's count of every resource, or why that is unknown.
pub fn ask_kubelet(
    evidence: &mut dyn Evidence,
    socket: &Path,
) -> Result<Result<Rc<Reply>, Report>, Stop> {
    let call = Call::on_socket(&socket.into(), ALLOCATABLE, &Policy::METERED);
    let reply = catch(evidence.call(&call))?;
    if let (Err(_), Some(folder)) = (&reply, socket.parent()) {
        require_folder(evidence, "--pod-resources", folder)?;
    }
    Ok(reply.map_err(|failure| Report::unknown(failure.text())))
}

/// The scheduler goes by the Node, and the kubelet by its own count. So each must show `least`
/// devices. `None` stands for a resource that nobody requires: the Node alone is enough for that,
/// as it also has resources that no plugin serves.
pub fn judge(
    evidence: &mut dyn Evidence,
    node: &NodeConfig,
    name: &str,
    least: Option<u64>,
) -> Result<Report, Stop> {
    let mut report = Report::SERVING;
    if let Some(view) = node.cluster_view() {
        report = view
            .judge_resource(name, least, evidence.clock().now)
            .or_else(|gap| gap.report(evidence))?;
        if least.is_none() {
            return Ok(report);
        }
    }
    let Some(socket) = &node.pod_resources else {
        return Ok(report);
    };
    Ok(report.and(match ask_kubelet(evidence, socket)? {
        Ok(reply) => count("kubelet", &reply.resources, name, least.unwrap_or(1)),
        Err(unknown) => unknown,
    }))
}

/// `source` says whose `resources` they are.
pub fn count(source: &str, resources: &[Resource], name: &str, least: u64) -> Report {
    let found = resources.iter().find(|resource| *resource.name == *name);
    let (healthy, all) = found.map_or((0, 0), |found| (found.healthy, found.capacity));
    let mut text = format!("the {source} has {healthy} healthy devices of {name}");
    if all > healthy {
        text += &format!(" (and {} unhealthy)", all - healthy);
    }
    let advice = match found {
        Some(_) if all == 0 => "no plugin has registered any: read the plugin's log, or restart it",
        Some(_) if all > healthy => {
            "their plugin has stopped, or reports them unhealthy: read its log"
        }
        _ => "read the plugin's log",
    };
    let verdict = if healthy < least {
        Failure::advisory(
            Code::NoDevices,
            format!("{text}, expected at least {least}; {advice}"),
        )
        .into()
    } else if all > healthy {
        Verdict::unchecked(&text)
    } else {
        Verdict::Pass
    };
    Report {
        devices: Some(DeviceCount { healthy, all }),
        ..Report::new(verdict)
    }
}
