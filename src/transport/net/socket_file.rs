//! The file behind a unix socket.

use std::fs::{self, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::rc::Rc;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::SocketAddrUnix;

use crate::sys::socket_table;
use crate::text;
use crate::verdict::{Code, Failure};

/// The longest path that fits a socket address with its final zero.
const PATH_LIMIT: usize = 107;

/// Fails unless there is a socket at `path`.
pub fn socket_metadata(path: &Path) -> Result<Metadata, Failure> {
    let file = fs::metadata(path).map_err(|error| path_failure(path, error, "no such socket"))?;
    let kind = match file.file_type() {
        kind if kind.is_socket() => return Ok(file),
        kind if kind.is_dir() => "a directory",
        kind if kind.is_file() => "a regular file",
        _ => "a pipe or a device",
    };
    let text = format!("this is {kind}, not a socket");
    Err(Failure::new(Code::NotASocket, text))
}

/// Gives our end of a connection a name that shows whose it is in `/proc/net/unix`, and returns
/// the path that the listener was bound to. Without the name the call still works.
pub(super) fn label(socket: &OwnedFd) -> Option<Rc<[u8]>> {
    let peer = SocketAddrUnix::try_from(rustix::net::getpeername(socket).ok()??).ok()?;
    let bound = peer.path_bytes()?;
    let unique = RandomState::new().hash_one(());
    let name = format!("{}/{unique:x}", socket_table::label(bound));
    let _ = rustix::net::bind(
        socket,
        &SocketAddrUnix::new_abstract_name(name.as_bytes()).ok()?,
    );
    Some(bound.into())
}

/// Says why `path` could not be used; `absent` is the text for when it alone is missing.
pub fn path_failure(path: &Path, error: io::Error, absent: &str) -> Failure {
    match error.kind() {
        ErrorKind::PermissionDenied => {
            let uid = rustix::process::geteuid().as_raw();
            let barrier = path
                .ancestors()
                .find_map(|path| Some((path, fs::metadata(path).ok()?)));
            let rights = barrier.map(describe_rights).unwrap_or_default();
            // Our own rights are at fault, so restarting the peer would cure nothing.
            Failure::advisory(
                Code::Denied,
                format!("permission denied for uid {uid}{rights}")
                    + &crate::sys::host::selinux_note(),
            )
        }
        ErrorKind::NotFound => match path.parent() {
            Some(parent) if parent != Path::new("") && !parent.exists() => {
                let parent = parent.display();
                Failure::new(
                    Code::Missing,
                    format!("no such directory {parent}; is it mounted?"),
                )
            }
            _ => Failure::new(Code::Missing, absent),
        },
        _ => Failure::new(Code::Missing, text::os_error(error)),
    }
}

fn describe_rights((path, file): (&Path, Metadata)) -> String {
    let (path, mode) = (path.display(), file.mode() & 0o7777);
    format!(
        "; {path} has owner {}:{} and mode {mode:04o}",
        file.uid(),
        file.gid()
    )
}

/// Connects by way of `/proc` if the path is too long for a socket address.
pub(super) fn connect(socket: &OwnedFd, path: &Path) -> Result<(), Errno> {
    if path.as_os_str().len() <= PATH_LIMIT {
        return rustix::net::connect(socket, &SocketAddrUnix::new(path)?);
    }
    let file = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let alias = SocketAddrUnix::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    rustix::net::connect(socket, &alias).map_err(|error| match error {
        Errno::NOENT => Errno::NAMETOOLONG,
        other => other,
    })
}
