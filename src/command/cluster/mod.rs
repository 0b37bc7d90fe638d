//! Starts the jobs that need the API server, beside whichever command is running.

mod launch;
mod source_check;

pub use launch::ClusterJobs;
