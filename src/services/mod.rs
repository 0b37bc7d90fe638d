//! `--service-health`: opens each Service's health port, and answers load balancers on it.

mod job;
mod objects;
mod pool;
mod ports;
mod table;

pub use job::ServiceHealth;
pub use ports::Budget;
