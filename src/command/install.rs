//! `install`: copy this binary, for an image with no shell.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::output::Outcome;
use crate::text;

pub fn run(path: &Path) -> Outcome {
    let is_directory = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let target = if is_directory {
        path.join("plugprobe")
    } else {
        path.into()
    };
    let binary = std::env::current_exe()
        .and_then(fs::read)
        .map_err(|error| format!("cannot read this binary: {}", text::os_error(error)))?;
    replace(&target, &binary).map_err(|error| {
        format!(
            "cannot install to {}: {}",
            target.display(),
            text::os_error(error)
        )
    })?;
    Ok(0)
}

/// A probe that runs meanwhile finds the old file or the new one, never a part.
fn replace(target: &Path, binary: &[u8]) -> io::Result<()> {
    let (draft, mut file) = create_beside(target)?;
    let written = (file.write_all(binary))
        .and_then(|()| file.set_permissions(Permissions::from_mode(0o755)))
        .and_then(|()| file.sync_all());
    // A file that is open for writing cannot be run.
    drop(file);
    written
        .and_then(|()| fs::rename(&draft, target))
        .inspect_err(|_| _ = fs::remove_file(&draft))
}

/// Every container is process 1, so a process ID would not make the name unique.
fn create_beside(target: &Path) -> io::Result<(PathBuf, File)> {
    let mut number = 0u32;
    loop {
        let draft = target.with_file_name(format!(".plugprobe-{number}.tmp"));
        match File::create_new(&draft) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            created => return Ok((draft, created?)),
        }
    }
}
