//! What the file system can say at once.

use std::collections::BinaryHeap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustix::io::Errno;

use crate::engine::Outcome;
use crate::model::evidence::{Fact, Listing};
use crate::model::reason::{Code, Failure};
use crate::model::text;
use crate::sys::file;
use crate::transport::net::{path_failure, socket_metadata};

/// In one listing.
const ENTRY_LIMIT: usize = 32 * 1024;
const SOCKET_LIMIT: usize = 4096;

pub fn socket(path: &Path) -> Outcome {
    socket_metadata(path).map(|file| describe(&file))
}

pub fn version(path: &Path) -> Outcome {
    let file = fs::metadata(path).map_err(|error| unreadable(path, error))?;
    Ok(describe(&file))
}

fn describe(metadata: &Metadata) -> Fact {
    Fact::File(file::identify(metadata), file::age(metadata))
}

pub fn unreadable(path: &Path, error: io::Error) -> Failure {
    Failure::new(Code::BadFile, text::os_error(error)).during(&path.display())
}

/// Every socket under `root`, as the kubelet's watcher sees them: at any depth, dot names left out.
/// `None` while no descriptor is free.
pub fn list_sockets(root: &Path) -> Option<Outcome> {
    let (mut sockets, mut directories) = (BinaryHeap::new(), vec![root.to_owned()]);
    let (mut entries_seen, mut is_cut) = (0, false);
    while let Some(directory) = directories.pop().filter(|_| !is_cut) {
        let entries = match fs::read_dir(&directory) {
            Ok(entries) => entries,
            Err(error)
                if matches!(
                    Errno::from_io_error(&error),
                    Some(Errno::MFILE | Errno::NFILE)
                ) =>
            {
                return None;
            }
            Err(_) if directory != root => continue,
            Err(error) => {
                let failure = path_failure(root, error, "no such directory");
                return Some(Err(failure.during(&root.display())));
            }
        };
        for entry in entries.flatten() {
            let path = entry.path();
            match entry.file_type() {
                _ if entry.file_name().as_encoded_bytes().starts_with(b".") => {}
                Ok(kind) if kind.is_dir() => directories.push(path),
                Ok(kind) if kind.is_socket() || (kind.is_symlink() && leads_to_socket(&path)) => {
                    sockets.push(path.into_os_string());
                }
                _ => {}
            }
            entries_seen += 1;
            is_cut = entries_seen > ENTRY_LIMIT || sockets.len() > SOCKET_LIMIT;
            if is_cut {
                break;
            }
        }
    }
    let sockets = sockets
        .into_sorted_vec()
        .into_iter()
        .map(|path| PathBuf::from(path).into())
        .collect();
    Some(Ok(Fact::Listing(Rc::new(Listing { sockets, is_cut }))))
}

fn leads_to_socket(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.file_type().is_socket())
}
