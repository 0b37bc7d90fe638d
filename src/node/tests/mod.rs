//! A whole node on a fake clock: DaemonSets and their pods, a kubelet, an API server that holds real
//! JSON, and plugprobe as `fullWatch` runs it.

mod api;
mod assertions;
mod install;
mod kubelet;
mod reasons;
mod schedule;
mod uninstalls;
mod verdicts;
mod world;
mod writes;
