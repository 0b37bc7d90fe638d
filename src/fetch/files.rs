//! What the file system can say at once.

use std::collections::BinaryHeap;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::engine::need::{Directories, Listing, NodeListing};
use crate::sys::file::{self, FileInfo};
use crate::text::{self, matches_pattern};
use crate::transport::net::{path_failure, socket_metadata};
use crate::verdict::{Code, Cure, Failure};

/// In one listing.
const ENTRY_LIMIT: usize = 32 * 1024;
const SOCKET_LIMIT: usize = 4096;

/// `None` while no file descriptor is free. Our own shortage says nothing about a plugin.
type Listed<T> = Option<Result<T, Failure>>;

pub fn socket(path: &Path) -> Result<FileInfo, Failure> {
    socket_metadata(path).map(|metadata| file::describe(path, &metadata))
}

pub fn any_file(path: &Path) -> Result<FileInfo, Failure> {
    let metadata = fs::metadata(path).map_err(|error| unreadable(path, error))?;
    Ok(file::describe(path, &metadata))
}

pub fn unreadable(path: &Path, error: io::Error) -> Failure {
    let is_denied = error.kind() == ErrorKind::PermissionDenied;
    let mut failure = Failure::new(Code::BadFile, text::os_error(error));
    if is_denied {
        failure.cure = Cure::Other;
    }
    failure.during(&path.display())
}

pub fn list_node(directories: &Directories) -> Listed<NodeListing> {
    let may_exist = |path: &&PathBuf| path.try_exists().unwrap_or(true);
    let device_plugins = match directories.device_plugins.iter().find(may_exist) {
        Some(directory) => list(directory, Some("*"))?,
        None => Ok(Listing::default()),
    };
    Some(list(&directories.registry, None)?.and_then(|registry| {
        Ok(NodeListing {
            registry,
            device_plugins: device_plugins?,
        })
    }))
}

/// With a pattern, the sockets in `root` itself whose names match. It then touches nothing else,
/// since a volume that is mounted there can block for ever. With none, the sockets at any depth, as
/// the kubelet's watcher sees the registry. Names that begin with a dot are left out.
pub fn list(root: &Path, pattern: Option<&str>) -> Listed<Listing> {
    let mut walk = Walk {
        pattern,
        directories: vec![root.to_owned()],
        sockets: BinaryHeap::new(),
        entry_count: 0,
    };
    let mut gap = None;
    while let Some(directory) = walk.directories.pop() {
        let Err(error) = walk.read(&directory) else {
            continue;
        };
        if let Some(Errno::MFILE | Errno::NFILE) = Errno::from_io_error(&error) {
            return None;
        }
        let is_gone = error.kind() == ErrorKind::NotFound;
        let failure = path_failure(&directory, error, "no such directory");
        let failure = failure.during(&directory.display());
        if directory == root {
            return Some(Err(failure));
        }
        gap = gap.or((!is_gone).then(|| failure.text().into()));
    }
    if walk.is_full() {
        gap = Some(format!(
            "{} holds too many files to look at all",
            root.display()
        ));
    }
    let paths = walk
        .sockets
        .into_sorted_vec()
        .into_iter()
        .map(PathBuf::from);
    let sockets = paths.filter_map(|path| Some((socket(&path).ok()?, path)));
    let sockets = sockets.map(|(file, path)| (path.into(), file)).collect();
    Some(Ok(Listing { sockets, gap }))
}

struct Walk<'a> {
    pattern: Option<&'a str>,
    /// Those that are still to be read.
    directories: Vec<PathBuf>,
    /// Sockets, and links that may lead to one.
    sockets: BinaryHeap<OsString>,
    entry_count: usize,
}

impl Walk<'_> {
    fn read(&mut self, directory: &Path) -> io::Result<()> {
        let is_current = directory.as_os_str().is_empty();
        for entry in fs::read_dir(if is_current { ".".as_ref() } else { directory })? {
            self.entry_count += 1;
            if self.is_full() {
                self.directories.clear();
                break;
            }
            let entry = entry?;
            let name = entry.file_name();
            let is_match = |pattern| matches_pattern(pattern, &name.to_string_lossy());
            if name.as_encoded_bytes().starts_with(b".") || !self.pattern.is_none_or(is_match) {
                continue;
            }
            match entry.file_type() {
                Ok(kind) if kind.is_dir() && self.pattern.is_none() => {
                    self.directories.push(directory.join(name));
                }
                Ok(kind) if kind.is_socket() || kind.is_symlink() => {
                    self.sockets.push(directory.join(name).into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.entry_count > ENTRY_LIMIT || self.sockets.len() > SOCKET_LIMIT
    }
}
