//! Stand-ins for other tools. Each keeps that tool's flags, output and exit codes.

mod go_flags;
pub mod grpc_health_probe;
pub mod livenessprobe;
