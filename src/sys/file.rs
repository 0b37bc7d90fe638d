//! Files that the loop can read without being held up.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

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
