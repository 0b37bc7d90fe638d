//! How many healthy devices of a resource the kubelet has, by its pod-resources API.

use std::path::Path;

use crate::model::call::Call;
use crate::model::evidence::{Evidence, Stop, catch};
use crate::model::policy::Policy;
use crate::model::reason::{Code, Failure};
use crate::model::report::Report;
use crate::proto::pod_resources::AllocatableResourcesResponse;

const ALLOCATABLE: &str = "/v1.PodResourcesLister/GetAllocatableResources";

pub fn judge(
    evidence: &mut dyn Evidence,
    socket: &Path,
    resource: &str,
    least: usize,
) -> Result<Report, Stop> {
    let call = Call::on_socket(&socket.into(), ALLOCATABLE, &Policy::METERED);
    let devices = match catch(evidence.call(&call))?.and_then(|reply| reply.decode(&call)) {
        Ok(AllocatableResourcesResponse { devices }) => devices,
        Err(no_evidence) => return Ok(Report::unknown(no_evidence.text())),
    };
    // A device is listed once for each NUMA node that it is on.
    let mut ids: Vec<String> = Vec::new();
    let ours = devices
        .into_iter()
        .filter(|listed| listed.resource_name == resource);
    for id in ours.flat_map(|listed| listed.device_ids) {
        if let (Err(index), true) = (ids.binary_search(&id), ids.len() < least) {
            ids.insert(index, id);
        }
    }
    if ids.len() >= least {
        return Ok(Report::SERVING);
    }
    let text = format!(
        "the kubelet has {} healthy devices of {resource}, expected at least {least}; read the \
         plugin's log",
        ids.len()
    );
    Ok(Failure::advisory(Code::NoDevices, text).into())
}
