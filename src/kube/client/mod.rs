//! HTTP to the API server: HTTP/2 over TLS, or HTTP/1.1 in the clear.

mod arrival;
mod carrier;
mod keep_alive;
mod secure;

pub use arrival::Arrival;
pub use carrier::{ApiRequest, ApiServer, Client, Secrets, escape};
