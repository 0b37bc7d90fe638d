//! From the endpoint that a plugin names, which is a path on the host, to that socket's path here.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::engine::evidence::{Evidence, Stop, catch};
use crate::engine::need::{Directories, FileAt};
use crate::engine::report::Plugin;
use crate::verdict::Code;

/// Where the endpoint may be, the likeliest first: the kubelet's directories can be mounted
/// somewhere else here than they are on the host.
pub fn local_paths(directories: &Directories, endpoint: &str) -> Vec<Rc<Path>> {
    let (mut paths, endpoint) = (Vec::new(), Path::new(endpoint));
    let mounts = mounts(directories);
    for directory in endpoint.ancestors().skip(1) {
        let name = directory.file_name();
        for (mount, usual) in &mounts {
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

/// Each with its usual name on the host. Some CSI drivers keep their sockets in `csi-plugins`.
fn mounts(directories: &Directories) -> Vec<(PathBuf, &'static str)> {
    let mut mounts = vec![
        (directories.plugins.clone(), "plugins"),
        (directories.registry.clone(), "plugins_registry"),
        (
            directories.plugins.with_file_name("csi-plugins"),
            "csi-plugins",
        ),
    ];
    for directory in &directories.device_plugins {
        mounts.push((directory.clone(), "device-plugins"));
    }
    mounts
}

pub struct Location {
    /// The socket that serves the plugin's calls. If it is nowhere, this is its likeliest path.
    pub socket: Rc<Path>,
    pub sight: Sight,
}

/// Whether we would see the socket if it were there.
#[derive(Clone, Copy, PartialEq)]
pub enum Sight {
    /// It is in none of our mounts.
    Blind,
    /// It is below a directory of the kubelet's that exists here, but its own folder does not. That
    /// folder may be gone, or a sidecar may have mounted only its siblings.
    NoFolder,
    Clear,
}

/// Remembers the last endpoint's paths. Working them out is a tenth of a check's instructions.
#[derive(Default)]
pub struct Locator {
    endpoint: String,
    paths: Vec<Rc<Path>>,
}

impl Locator {
    /// With no endpoint, the calls go to the registration socket, as the kubelet's do.
    pub fn locate(
        &mut self,
        evidence: &mut dyn Evidence,
        directories: &Directories,
        plugin: &Plugin,
    ) -> Result<Location, Stop> {
        let endpoint = &plugin.info.endpoint;
        let found = |socket, sight| {
            Ok(Location {
                socket: Rc::clone(socket),
                sight,
            })
        };
        if self.endpoint != *endpoint {
            (self.endpoint, self.paths) = (endpoint.clone(), local_paths(directories, endpoint));
        }
        let Some(likeliest) = self.paths.first().filter(|_| !endpoint.is_empty()) else {
            return found(&plugin.socket, Sight::Clear);
        };
        for path in &self.paths {
            if !catch(evidence.socket(path))?.is_err_and(|failure| failure.code == Code::Missing) {
                return found(path, Sight::Clear);
            }
        }
        let mut exists = |folder: &Path| catch(evidence.get(FileAt(folder.into())));
        let mut sight = Sight::Blind;
        for path in &self.paths {
            if exists(path.parent().unwrap_or(path))?.is_ok() {
                return found(likeliest, Sight::Clear);
            }
            for (mount, _) in mounts(directories) {
                if path.starts_with(&mount) && exists(&mount)?.is_ok() {
                    sight = Sight::NoFolder;
                }
            }
        }
        found(likeliest, sight)
    }
}
