//! Files that the loop can read without being held up.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, StatxFlags};

const SMALL_FILE_LIMIT: u64 = 4 * 1024 * 1024;

#[derive(Clone, Copy, Debug)]
pub struct FileInfo {
    pub id: FileId,
    /// Since it was last written or, for a socket, made. It comes from the wall clock. A time in
    /// the future counts by its distance, so that a clock that was set back makes no file look new.
    pub age: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId {
    pub identity: FileIdentity,
    /// Changes when the file is written, or its owner or mode is changed.
    pub version: [u64; 3],
}

/// Changes only when another file takes the path. A new file can get an old one's inode, so the
/// time of its birth counts too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileIdentity {
    pub device: u64,
    pub inode: u64,
    pub born: u64,
}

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

pub fn describe(path: &Path, file: &fs::Metadata) -> FileInfo {
    let nanos =
        |seconds: i64, nanos: i64| (seconds as u64).wrapping_mul(1_000_000_000) ^ nanos as u64;
    let written = nanos(file.mtime(), file.mtime_nsec());
    // Not every file system records a birth. A socket's time of writing is its birth too, unless
    // somebody has touched the file.
    let birth = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::BTIME).ok();
    let birth = birth.filter(|found| found.stx_mask & StatxFlags::BTIME.bits() != 0);
    let identity = FileIdentity {
        device: file.dev(),
        inode: file.ino(),
        born: birth.map_or(written, |found| {
            nanos(found.stx_btime.tv_sec, found.stx_btime.tv_nsec.into())
        }),
    };
    // A writer can set a file's time of writing back, but not the time of that change.
    let changed = match file.is_file() {
        true => nanos(file.ctime(), file.ctime_nsec()),
        false => written,
    };
    let owner = u64::from(file.uid()) << 32 | u64::from(file.gid());
    let version = [changed, owner, file.len() << 16 | u64::from(file.mode())];
    let elapsed = file.modified().map(|time| time.elapsed());
    let age = elapsed.map(|elapsed| elapsed.unwrap_or_else(|ahead| ahead.duration()));
    FileInfo {
        id: FileId { identity, version },
        age: age.unwrap_or_default(),
    }
}
