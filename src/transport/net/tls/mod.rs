//! TLS for outgoing connections. Only the `cluster` build has an implementation.

#[cfg(feature = "cluster")]
mod rustls;
mod session;

#[cfg(feature = "cluster")]
pub use rustls::load;
pub use session::{Tls, TlsOptions, TlsSession};

/// Reads the files that the options name. An error is one line.
type LoadTls = fn(&TlsOptions) -> Result<Tls, String>;

/// Code that tests this constant first is left out of the default build.
#[cfg(feature = "cluster")]
pub const LOAD_TLS: Option<LoadTls> = Some(load);
#[cfg(not(feature = "cluster"))]
pub const LOAD_TLS: Option<LoadTls> = None;
