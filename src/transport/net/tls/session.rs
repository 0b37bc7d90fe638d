//! What a stream needs of TLS.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;

pub type Tls = Rc<dyn TlsConfig>;

/// Whom to trust, and who we are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsOptions {
    /// `None` for the system's certificates.
    pub ca_file: Option<PathBuf>,
    pub skips_verification: bool,
    /// A certificate file and its key file.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub server_name: String,
    /// Whether to offer HTTP/1.1 in place of HTTP/2.
    pub is_http1: bool,
}

pub trait TlsConfig {
    fn start(&self) -> Result<Box<dyn TlsSession>, String>;
}

/// Turns bytes into records and back. Each call drains all that it can, since no event would come
/// for what the session still held. A fault of TLS itself is an `InvalidData` error, or an
/// `Unsupported` one if the peer needs something that our TLS lacks.
pub trait TlsSession {
    /// Says whether the peer has ended TLS. It may leave the socket open until we do the same.
    fn decrypt(&mut self, records: &[u8], inbox: &mut Vec<u8>) -> io::Result<bool>;

    /// Takes from `outbox` only while `records` is empty, that is, while the socket keeps up.
    fn encrypt(&mut self, outbox: &mut Vec<u8>, records: &mut Vec<u8>) -> io::Result<()>;

    /// Whether the handshake has failed because we do not accept the server's certificate.
    fn has_refused_certificate(&self) -> bool;
}
