//! Files that the loop can read without being held up.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};

use crate::model::evidence::FileId;

const SMALL_FILE_LIMIT: u64 = 4 * 1024 * 1024;

pub fn read_small(path: &Path) -> io::Result<Vec<u8>> {
    let file = open_regular(path)?;
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    if size <= SMALL_FILE_LIMIT {
        bytes.reserve_exact(size as usize + 1);
        file.take(SMALL_FILE_LIMIT + 1).read_to_end(&mut bytes)?;
    }
    match size.max(bytes.len() as u64) <= SMALL_FILE_LIMIT {
        true => Ok(bytes),
        false => Err(io::Error::other("the file is over the limit of 4 MiB")),
    }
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

/// A new file can get an old one's inode, so the time that it was written counts too.
pub fn identify(file: &fs::Metadata) -> FileId {
    let written = (file.mtime() as u64).wrapping_mul(1_000_000_000) ^ file.mtime_nsec() as u64;
    // A writer can set the time of a regular file back, but not the time of that change.
    let changed = match file.is_file() {
        true => (file.ctime() as u64).wrapping_mul(1_000_000_000) ^ file.ctime_nsec() as u64,
        false => 0,
    };
    let owner = u64::from(file.uid()) << 32 | u64::from(file.gid());
    let shape = file.len() << 16 | u64::from(file.mode());
    FileId([file.ino(), file.dev(), written, changed, owner, shape])
}

pub fn age(file: &fs::Metadata) -> Duration {
    let age = file.modified().ok().and_then(|time| time.elapsed().ok());
    age.unwrap_or_default()
}
