//! Sockets that never block.

mod dial;
mod listener;
mod resolve;
mod socket;
mod socket_file;
mod stream;
pub mod tls;

pub(super) use dial::Dial;
pub use dial::Obstacle;
pub use listener::Listener;
pub use socket_file::{path_failure, socket_metadata};
pub use stream::Stream;
pub use tls::{LOAD_TLS, Tls, TlsOptions};
