//! The file system, in bounded pieces.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::net::path_failure;
use crate::reason::{Code, Failure};
use crate::text;

const STATUS_FILE_LIMIT: u64 = 4 * 1024 * 1024;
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
    let read = || {
        let file = open_regular(path)?;
        let size = file.metadata()?.len();
        let mut bytes = Vec::new();
        if size <= STATUS_FILE_LIMIT {
            bytes.reserve_exact(size as usize + 1);
            file.take(STATUS_FILE_LIMIT + 1).read_to_end(&mut bytes)?;
        }
        match size.max(bytes.len() as u64) <= STATUS_FILE_LIMIT {
            true => Ok(bytes),
            false => Err(io::Error::other("the file is over the limit of 4 MiB")),
        }
    };
    read()
        .map_err(|error| Failure::new(Code::BadFile, text::os_error(error)).during(&path.display()))
}

/// Opening a FIFO can block and opening a device can have effects, so it looks first.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let require_regular = |file: fs::Metadata| match file.is_file() {
        true => Ok(()),
        false => Err(io::Error::other("this is not a regular file")),
    };
    require_regular(fs::metadata(path)?)?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    require_regular(file.metadata()?)?;
    Ok(file)
}
