//! The API server's client: list and watch into a [`Store`], single requests, and Events. It knows
//! no check. A job says which objects it wants by giving a [`Source`] a store to fill.

mod client;
mod events;
mod file;
mod name_check;
mod object;
pub mod pacing;
mod reflector;
mod source;
mod status;
mod store;
pub mod unary;

pub use client::{ApiRequest, ApiServer, Secrets, escape};
pub use events::{Event, Events};
pub use name_check::{NameCheck, describe_unknown_name};
pub use object::{CORE, Header, Kind, Object, Query};
pub use source::{Origin, Source};
#[cfg(test)]
pub use status::ApiStatus;
pub use store::{AnyStore, Shared, Store, SyncState};
