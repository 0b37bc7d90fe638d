//! Plain values that every layer shares. Pure.

mod address;
pub mod call;
pub mod check;
pub mod duration;
pub mod evidence;
pub mod inventory;
pub mod need;
pub mod policy;
pub mod reason;
pub mod report;
mod rpc_status;
pub mod secret;
pub mod socket_table;
mod streak;
pub mod tally;
pub mod text;

pub use address::{Address, known_ips};
pub use rpc_status::RpcStatus;
pub use streak::Streak;
