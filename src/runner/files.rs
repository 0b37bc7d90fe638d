//! The file system, in bounded pieces.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::model::reason::{Code, Failure};
use crate::model::text;
use crate::sys::file;
use crate::transport::net::path_failure;

/// Directory entries looked at in one listing.
const ENTRY_LIMIT: usize = 4096;

/// Every socket under `root`, as the kubelet's watcher sees them: at any depth, dot names left out.
pub fn list_sockets(root: &Path) -> Result<Vec<PathBuf>, Failure> {
    let (mut sockets, mut directories) = (Vec::new(), vec![root.to_owned()]);
    let mut seen = 0..ENTRY_LIMIT;
    while let Some(directory) = directories.pop() {
        let entries = match fs::read_dir(&directory) {
            Ok(entries) => entries,
            Err(_) if directory != root => continue,
            Err(error) => {
                return Err(path_failure(root, error, "no such directory").during(&root.display()));
            }
        };
        for (entry, _) in entries.flatten().zip(&mut seen) {
            let path = entry.path();
            match entry.file_type() {
                _ if entry.file_name().as_encoded_bytes().starts_with(b".") => {}
                Ok(kind) if kind.is_dir() => directories.push(path),
                Ok(kind) if kind.is_socket() || (kind.is_symlink() && leads_to_socket(&path)) => {
                    // In order, so that reasons and tables do not change from run to run.
                    let place = sockets
                        .partition_point(|known: &PathBuf| known.as_os_str() < path.as_os_str());
                    sockets.insert(place, path);
                }
                _ => {}
            }
        }
    }
    Ok(sockets)
}

fn leads_to_socket(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.file_type().is_socket())
}

pub fn read_status_file(path: &Path) -> Result<Vec<u8>, Failure> {
    file::read_small(path)
        .map_err(|error| Failure::new(Code::BadFile, text::os_error(error)).during(&path.display()))
}
