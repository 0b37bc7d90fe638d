//! From the endpoint that a plugin names, which is a path on the host, to that socket's path here.

use std::path::Path;
use std::rc::Rc;

use crate::model::evidence::{Evidence, Stop, catch};
use crate::model::need::Directories;
use crate::model::reason::Code;
use crate::model::report::Plugin;

/// Where the endpoint may be, the likeliest first: the kubelet's directories can be mounted
/// somewhere else here than they are on the host.
pub fn local_paths(directories: &Directories, endpoint: &str) -> Vec<Rc<Path>> {
    let (mut paths, endpoint) = (Vec::new(), Path::new(endpoint));
    let mounts = [
        (&*directories.plugins, "plugins"),
        (&*directories.registry, "plugins_registry"),
        (&*directories.device_plugins, "device-plugins"),
    ];
    for directory in endpoint.ancestors().skip(1) {
        let name = directory.file_name();
        for (mount, usual) in mounts {
            if (name == Some(usual.as_ref()) || (name.is_some() && name == mount.file_name()))
                && let Ok(rest) = endpoint.strip_prefix(directory)
            {
                paths.push(mount.join(rest).into());
            }
        }
    }
    paths.push(endpoint.into());
    paths.dedup();
    paths
}

/// The socket that serves the plugin's calls. With no endpoint that is the registration socket, as
/// it is for the kubelet.
pub fn locate(
    evidence: &mut dyn Evidence,
    directories: &Directories,
    plugin: &Plugin,
) -> Result<Rc<Path>, Stop> {
    let mut paths = local_paths(directories, &plugin.info.endpoint);
    paths.retain(|_| !plugin.info.endpoint.is_empty());
    for path in paths.iter().filter(|_| paths.len() > 1) {
        if !catch(evidence.socket(path))?.is_err_and(|failure| failure.code == Code::Missing) {
            return Ok(Rc::clone(path));
        }
    }
    // If it is nowhere, the reason names the first path: that is the one to mount.
    Ok(Rc::clone(paths.first().unwrap_or(&plugin.socket)))
}
