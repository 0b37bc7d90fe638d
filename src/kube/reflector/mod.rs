//! List and watch. `docs/internals/list-watch.md` has its rules.

mod machine;
mod requests;

pub use machine::Reflector;
