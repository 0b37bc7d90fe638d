//! A connected socket.

use std::io;
use std::mem::MaybeUninit;
use std::rc::Rc;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, Shutdown};

use super::tls::{LOAD_TLS, TlsSession};
use crate::sys::{EventLoop, Source, Task};

/// What one peer may have us read in one turn, so that it cannot starve the others.
const READ_BUDGET: usize = 4096;

pub struct Stream {
    source: Source,
    /// If we dialled a socket file, the path that its listener was bound to.
    pub bound: Option<Rc<[u8]>>,
    ended: bool,
    awaits_writable: bool,
    /// The peer takes no more, so what has arrived by now is all that counts.
    is_draining: bool,
    /// With the records that the socket has not taken yet.
    tls: Option<(Box<dyn TlsSession>, Vec<u8>)>,
}

impl Stream {
    pub(super) fn new(source: Source) -> Self {
        Self {
            source,
            bound: None,
            ended: false,
            awaits_writable: false,
            is_draining: false,
            tls: None,
        }
    }

    /// Appends one turn's worth of bytes, and asks for another turn if there may be more.
    pub fn receive(&mut self, inbox: &mut Vec<u8>, task: &Task) -> io::Result<()> {
        if self.ended || !self.source.is_readable() {
            return Ok(());
        }
        let mut space = [MaybeUninit::uninit(); READ_BUDGET];
        match rustix::net::recv(&self.source.fd, &mut space, RecvFlags::empty()) {
            Ok(((bytes, _), count)) => {
                let is_last = self.deliver(bytes, inbox)?;
                // A short read has emptied the socket, and more data will raise a new edge.
                let dry = count < READ_BUDGET;
                self.source.set_readable(!dry);
                self.ended = is_last
                    || count == 0
                    || (dry && (self.source.has_hung_up() || self.is_draining));
            }
            Err(Errno::AGAIN) => {
                self.source.set_readable(false);
                self.ended = self.is_draining;
            }
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        if self.source.is_readable() {
            task.yield_turn();
        }
        Ok(())
    }

    /// Says whether these bytes end the stream.
    fn deliver(&mut self, bytes: &[u8], inbox: &mut Vec<u8>) -> io::Result<bool> {
        if let Some((tls, _)) = self.tls.as_mut().filter(|_| LOAD_TLS.is_some()) {
            return tls.decrypt(bytes, inbox);
        }
        inbox.extend_from_slice(bytes);
        Ok(false)
    }

    /// Whether everything that the peer will ever send has been received.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Sends what the socket takes. If some is left, the task is woken when there is room.
    pub fn send(&mut self, outbox: &mut Vec<u8>, event_loop: &EventLoop) -> io::Result<()> {
        if let Some((mut tls, mut records)) = self.tls.take_if(|_| LOAD_TLS.is_some()) {
            let sent = (self.send_bytes(&mut records, event_loop))
                .and_then(|()| tls.encrypt(outbox, &mut records))
                .and_then(|()| self.send_bytes(&mut records, event_loop));
            self.tls = Some((tls, records));
            return sent;
        }
        self.send_bytes(outbox, event_loop)
    }

    /// Sends as a client. A peer that takes no more may have answered first, so that is no error:
    /// the stream ends once what has arrived is read, also if the peer keeps its other half open.
    pub fn send_or_drain(
        &mut self,
        outbox: &mut Vec<u8>,
        event_loop: &EventLoop,
        task: &Task,
    ) -> io::Result<()> {
        match self.send(outbox, event_loop) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                outbox.clear();
                if !std::mem::replace(&mut self.is_draining, true) {
                    self.source.set_readable(true);
                    task.wake();
                }
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Sends `outbox` and the end of the stream in one packet, and hears no more of the socket.
    /// Says whether all has left. Not for TLS.
    pub fn send_last(&mut self, outbox: &mut Vec<u8>, event_loop: &EventLoop) -> bool {
        let flags = SendFlags::NOSIGNAL | SendFlags::MORE;
        outbox.drain(..rustix::net::send(&self.source.fd, outbox, flags).unwrap_or(0));
        if outbox.is_empty() {
            event_loop.ignore(&self.source);
            self.finish_sending();
        }
        outbox.is_empty()
    }

    fn send_bytes(&mut self, outbox: &mut Vec<u8>, event_loop: &EventLoop) -> io::Result<()> {
        while !outbox.is_empty() {
            match rustix::net::send(&self.source.fd, outbox, SendFlags::NOSIGNAL) {
                Ok(count) => drop(outbox.drain(..count)),
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) if self.awaits_writable => return Ok(()),
                Err(Errno::AGAIN) => {
                    self.awaits_writable = true;
                    return event_loop.await_writable(&self.source);
                }
                Err(error) => return Err(error.into()),
            }
        }
        // An idle connection holds no buffer.
        *outbox = Vec::new();
        Ok(())
    }

    /// Whether the peer has answered what was sent with a reset.
    pub fn is_reset(&self) -> bool {
        rustix::net::sockopt::socket_error(&self.source.fd) != Ok(Ok(()))
    }

    pub fn finish_sending(&self) {
        // If the peer is gone, the next read says so.
        let _ = rustix::net::shutdown(&self.source.fd, Shutdown::Write);
    }

    /// Wraps all that follows in TLS. The handshake needs a send after each receive.
    pub fn secure(&mut self, session: Box<dyn TlsSession>) {
        self.tls = Some((session, Vec::new()));
    }

    pub fn has_refused_certificate(&self) -> bool {
        (self.tls.as_ref()).is_some_and(|(tls, _)| tls.has_refused_certificate())
    }

    /// Has the kernel notice a dead peer within half a minute.
    #[cfg(feature = "cluster")]
    pub fn keep_alive(&self) {
        use rustix::net::sockopt;
        use std::time::Duration;

        let socket = &self.source.fd;
        // Without them, the request's own deadline still ends the wait.
        let _ = sockopt::set_socket_keepalive(socket, true)
            .and_then(|()| sockopt::set_tcp_keepidle(socket, Duration::from_secs(15)))
            .and_then(|()| sockopt::set_tcp_keepintvl(socket, Duration::from_secs(5)))
            .and_then(|()| sockopt::set_tcp_keepcnt(socket, 2));
    }

    #[cfg(feature = "cluster")]
    pub fn is_peer_ipv6(&self) -> bool {
        let peer = rustix::net::getpeername(&self.source.fd).ok().flatten();
        let peer = peer.and_then(|peer| std::net::SocketAddr::try_from(peer).ok());
        peer.is_some_and(|peer| peer.ip().to_canonical().is_ipv6())
    }
}
