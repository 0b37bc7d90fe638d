//! Sockets, and the protocols that are spoken on them.

mod address;
mod causes;
mod connector;
pub mod grpc;
pub mod http_client;
pub mod http_server;
pub mod net;

pub use address::Address;
pub use causes::NO_ANSWER;
pub use connector::{Connector, Greeting};
