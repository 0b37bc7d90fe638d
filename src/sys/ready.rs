//! Whether one descriptor is ready, asked outside the loop.

use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// Whether a read or a write would return without blocking, at once or within `seconds`. One that
/// would fail counts too. A signal ends the wait.
pub fn is_ready(fd: BorrowedFd<'_>, interest: PollFlags, seconds: u8) -> bool {
    let timeout = Timespec {
        tv_sec: seconds.into(),
        tv_nsec: 0,
    };
    let outcome = poll(
        &mut [PollFd::from_borrowed_fd(fd, interest)],
        Some(&timeout),
    );
    !matches!(outcome, Ok(0) | Err(Errno::INTR))
}
