//! A connection that only shows that an HTTP/2 server still takes new ones.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::task::Poll;

use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SendFlags};

use super::socket::new_socket;
use super::socket_file;
use super::stream::Stream;
use crate::sys::{EventLoop, Source, Task};

/// The client's preface, with empty settings.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;

pub enum Knock {
    /// Off the loop: the greeting is most often there by the time that it is wanted.
    Unwatched(OwnedFd),
    Watched(Source),
    /// Whether the server has greeted it.
    Over(bool),
}

impl Knock {
    /// Dials `path` again, to which `kept` leads. `None` if that fails: a real dial then says why.
    pub fn new(path: &Path, kept: &Stream) -> Option<Self> {
        let socket = new_socket(AddressFamily::UNIX).ok()?;
        socket_file::connect(&socket, path).ok()?;
        if let Some(label) = &kept.label {
            socket_file::give_name(&socket, &(String::from(&**label) + "+"));
        }
        Some(Self::Unwatched(socket))
    }

    /// Ready with whether the server has greeted it, and has not turned it away since.
    pub fn poll(&mut self, event_loop: &mut EventLoop, task: &Task) -> Poll<bool> {
        let outcome = match self {
            Self::Unwatched(socket) | Self::Watched(Source { fd: socket, .. }) => hear(socket),
            Self::Over(is_greeted) => return Poll::Ready(*is_greeted),
        };
        *self = match (std::mem::replace(self, Self::Over(false)), outcome) {
            (_, Poll::Ready(is_greeted)) => Self::Over(is_greeted),
            (Self::Unwatched(socket), _) => {
                // Some servers speak only when spoken to. If this one has gone, the next read says so.
                let _ = rustix::net::send(&socket, PREFACE, SendFlags::NOSIGNAL);
                (event_loop.register(socket, task)).map_or(Self::Over(false), Self::Watched)
            }
            (watched, _) => watched,
        };
        match self {
            Self::Over(is_greeted) => Poll::Ready(*is_greeted),
            _ => Poll::Pending,
        }
    }
}

fn hear(socket: &OwnedFd) -> Poll<bool> {
    let mut space = [0; 256];
    let count = match rustix::net::recv(socket, &mut space, RecvFlags::empty()) {
        Err(Errno::AGAIN) => return Poll::Pending,
        outcome => outcome.map_or(0, |(count, _)| count),
    };
    let has_hung_up = || rustix::net::recv(socket, &mut [0], RecvFlags::PEEK) == Ok((0, 0));
    Poll::Ready(is_welcome(space.get(..count).unwrap_or_default()) && !has_hung_up())
}

/// Whether these frames begin with settings, and hold no goodbye.
fn is_welcome(mut frames: &[u8]) -> bool {
    let has_settings = matches!(frames, [0, _, _, SETTINGS, _, 0, 0, 0, 0, ..]);
    while let [_, high, low, kind, ..] = *frames {
        if kind == GOAWAY {
            return false;
        }
        let length = 9 + usize::from(u16::from_be_bytes([high, low]));
        frames = frames.get(length..).unwrap_or_default();
    }
    has_settings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_settings_with_no_goodbye_are_a_welcome() {
        let settings: &[u8] = b"\0\0\x06\x04\0\0\0\0\0\0\x05\0\x07\0\0";
        let window: &[u8] = b"\0\0\x04\x08\0\0\0\0\0\0\0\0\x07";
        let goodbye: &[u8] = b"\0\0\x08\x07\0\0\0\0\0\0\0\0\0\0\0\0\0";
        for (frames, expected) in [
            (&[settings][..], true),
            (&[settings, window], true),
            (&[&settings[..9]], true),
            (&[settings, window, goodbye], false),
            (&[window, settings], false),
            (&[&settings[..8]], false),
            (&[b"HTTP/1.1 400 Bad Request\r\n"], false),
            (&[], false),
        ] {
            assert_eq!(is_welcome(&frames.concat()), expected, "{frames:?}");
        }
    }
}
