//! How many healthy devices of each resource the node has, by the kubelet's pod-resources API and
//! by the Node's status.

use std::rc::Rc;

use crate::check::node_config::NodeConfig;
use crate::engine::call::{Call, Reply};
use crate::engine::evidence::{Evidence, Stop, catch};
use crate::engine::need::NodeResources;
use crate::engine::policy::Policy;
use crate::engine::report::Report;
use crate::proto::ALLOCATABLE;
use crate::resource::Resource;
use crate::verdict::{Code, Failure};

/// A source's answer; `None` if the flags do not ask for that source.
type Asked<T> = Result<Option<Result<Rc<T>, Failure>>, Stop>;

fn ask_cluster(evidence: &mut dyn Evidence, node: &NodeConfig) -> Asked<Vec<Resource>> {
    let ask = || catch(evidence.get(NodeResources()));
    node.has_cluster_view().then(ask).transpose()
}

fn ask_kubelet(evidence: &mut dyn Evidence, node: &NodeConfig) -> Asked<Reply> {
    let call = |socket| Call::on_socket(&Rc::from(socket), ALLOCATABLE, &Policy::METERED);
    let ask = |socket| catch(evidence.call(&call(socket)));
    node.pod_resources.as_deref().map(ask).transpose()
}

/// Whether a source is closed to us for good, as for want of a right. Waiting for it would keep a
/// gate shut for ever, so it is left out wherever the user has not required its count.
pub fn is_closed(failure: &Failure) -> bool {
    matches!(failure.code, Code::Denied | Code::Missing)
}

/// Fetches the node's resources, for discovery to see. Says why they are unknown, if they are.
pub fn survey(evidence: &mut dyn Evidence, node: &NodeConfig) -> Result<Report, Stop> {
    let failure = match ask_cluster(evidence, node)? {
        Some(Ok(_)) => None,
        Some(Err(failure)) if !is_closed(&failure) => Some(failure),
        _ => ask_kubelet(evidence, node)?.and_then(Result::err),
    };
    let failure = failure.filter(|failure| !is_closed(failure));
    Ok(failure.map_or(Report::SERVING, |failure| Report::unknown(failure.text())))
}

/// The scheduler goes by the Node, and the kubelet by its own count. So each must show `least`
/// devices. If `is_optional`, the Node is enough: it also has resources that no plugin serves.
pub fn judge(
    evidence: &mut dyn Evidence,
    node: &NodeConfig,
    name: &str,
    least: u64,
    is_optional: bool,
) -> Result<Report, Stop> {
    let count = |source: &str, resources: &[Resource]| {
        let found = resources.iter().find(|resource| *resource.name == *name);
        let (healthy, capacity) = found.map_or((0, 0), |found| (found.healthy, found.capacity));
        if healthy >= least {
            return Report::SERVING;
        }
        let of_all = match capacity > healthy {
            true => format!(" (and {} unhealthy)", capacity - healthy),
            false => String::new(),
        };
        let advice = match found {
            Some(_) if capacity == 0 => {
                "no plugin has registered any: read the plugin's log, or restart it"
            }
            Some(_) if capacity > healthy => {
                "their plugin has stopped, or reports them unhealthy: read its log"
            }
            _ => "read the plugin's log",
        };
        let text = format!(
            "the {source} has {healthy} healthy devices of {name}{of_all}, expected at least \
             {least}; {advice}"
        );
        Failure::advisory(Code::NoDevices, text).into()
    };
    let unknown = |failure: &Failure| Report::unknown(failure.text());
    let cluster = match ask_cluster(evidence, node)? {
        Some(Ok(resources)) if is_optional => return Ok(count("Node", &resources)),
        Some(Ok(resources)) => count("Node", &resources),
        Some(Err(failure)) if !is_closed(&failure) || node.pod_resources.is_none() => {
            unknown(&failure)
        }
        _ => Report::SERVING,
    };
    let kubelet = match ask_kubelet(evidence, node)? {
        Some(Ok(reply)) => count("kubelet", &reply.resources),
        Some(Err(failure)) => unknown(&failure),
        None => Report::SERVING,
    };
    Ok(kubelet.and(cluster))
}
