//! The system calls that std lacks. All `unsafe` of the tests is here.
//!
//! Every call passes plain integers, or pointers to values that outlive the call.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{io, mem, ptr};

pub fn uid() -> u32 {
    unsafe { libc::geteuid() }
}

pub fn signal(pid: u32, signal: i32) {
    checked(unsafe { libc::kill(pid as i32, signal) }).unwrap();
}

pub fn make_fifo(path: &Path) {
    checked(unsafe { libc::mkfifo(c_path(path).as_ptr(), 0o600) }).unwrap();
}

/// Makes a file look years old. Unlike `File::set_modified`, this works on a socket.
pub fn backdate(path: &Path) {
    let mut times: [libc::timeval; 2] = unsafe { mem::zeroed() };
    times
        .iter_mut()
        .for_each(|time| time.tv_sec = 1_600_000_000);
    checked(unsafe { libc::utimes(c_path(path).as_ptr(), times.as_ptr()) }).unwrap();
}

/// Gives a function that says whether anyone has opened this directory since.
pub fn watch_opening(directory: &Path) -> impl Fn() -> bool + use<> {
    let fd = checked(unsafe { libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC) }).unwrap();
    let events = unsafe { std::fs::File::from_raw_fd(fd) };
    let path = c_path(directory);
    checked(unsafe { libc::inotify_add_watch(fd, path.as_ptr(), libc::IN_OPEN) }).unwrap();
    move || io::Read::read(&mut &events, &mut [0; 4096]).is_ok()
}

pub fn accept(listener: &OwnedFd) -> io::Result<OwnedFd> {
    let (address, length) = (ptr::null_mut(), ptr::null_mut());
    let fd = unsafe { libc::accept4(listener.as_raw_fd(), address, length, libc::SOCK_CLOEXEC) };
    checked(fd).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

pub fn set_backlog(listener: &impl AsRawFd, length: i32) {
    checked(unsafe { libc::listen(listener.as_raw_fd(), length) }).unwrap();
}

/// Unlike `close`, this takes effect while a half-started child still shares the descriptor.
pub fn shut_down(socket: &impl AsRawFd) {
    unsafe { libc::shutdown(socket.as_raw_fd(), libc::SHUT_RDWR) };
}

/// Whether the other end has closed, even if unread bytes remain.
pub fn is_hung_up(socket: &impl AsRawFd) -> bool {
    let mut entry = libc::pollfd {
        fd: socket.as_raw_fd(),
        events: libc::POLLRDHUP,
        revents: 0,
    };
    unsafe { libc::poll(&mut entry, 1, 0) > 0 }
}

/// Shrinks a pipe to the least that the kernel allows, and returns that size.
pub fn shrink_pipe(pipe: &impl AsRawFd) -> usize {
    checked(unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, 1) }).unwrap() as usize
}

/// Crowds of connections need more than the usual soft limit of 1,024 descriptors.
pub fn raise_descriptor_limit() {
    let mut limit: libc::rlimit = unsafe { mem::zeroed() };
    checked(unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) }).unwrap();
    limit.rlim_cur = limit.rlim_max;
    checked(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }).unwrap();
}

pub fn limit_descriptors(command: &mut Command, count: libc::rlim_t) -> &mut Command {
    let limit = libc::rlimit {
        rlim_cur: count,
        rlim_max: count,
    };
    let apply = move || checked(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }).map(drop);
    unsafe { command.pre_exec(apply) }
}

pub fn close_stderr(command: &mut Command) -> &mut Command {
    unsafe { command.pre_exec(|| checked(libc::close(libc::STDERR_FILENO)).map(drop)) }
}

/// Makes file modes bind the command even as root, as in a pod with no capabilities.
pub fn obey_file_modes(command: &mut Command) -> &mut Command {
    const DAC_OVERRIDE: libc::c_ulong = 1;
    const DAC_READ_SEARCH: libc::c_ulong = 2;
    let drop_both = || {
        for capability in [DAC_OVERRIDE, DAC_READ_SEARCH] {
            // This fails for an ordinary user, who has neither.
            unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) };
        }
        Ok(())
    };
    unsafe { command.pre_exec(drop_both) }
}

/// Makes the next child of this thread process 1 of a new namespace, where that is allowed.
pub fn unshare_pids() -> bool {
    unshare(libc::CLONE_NEWPID)
}

/// Gives this thread and its children their own mounts and loopback, where that is allowed.
pub fn isolate_thread() -> bool {
    if !unshare(libc::CLONE_NEWNET | libc::CLONE_NEWNS) {
        return false;
    }
    let root = Path::new("/");
    mount(root, root, libc::MS_REC | libc::MS_PRIVATE);

    let socket = std::os::unix::net::UnixDatagram::unbound().unwrap();
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).unwrap();
    true
}

/// Shows `source` in the place of `target`. Only for a thread that is isolated.
pub fn bind_mount(source: &Path, target: &Path) {
    let namespace = |of| std::fs::read_link(format!("/proc/{of}/ns/mnt")).unwrap();
    assert_ne!(namespace("thread-self"), namespace("self"));
    mount(source, target, libc::MS_BIND);
}

fn mount(source: &Path, target: &Path, flags: libc::c_ulong) {
    let (source, target, none) = (c_path(source), c_path(target), ptr::null());
    checked(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), none, flags, none.cast()) })
        .unwrap();
}

fn unshare(flags: i32) -> bool {
    checked(unsafe { libc::unshare(flags) })
        .inspect_err(|error| super::skip(&format!("cannot make a namespace: {error}")))
        .is_ok()
}

fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap()
}

fn checked(result: i32) -> io::Result<i32> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(result),
    }
}
