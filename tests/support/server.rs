//! A running `plugprobe serve`.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use super::call::Call;
use super::client::{Client, Verdict};
use super::process::{Outcome, Process};
use super::socket::Address;
use super::{http, poll, reason_text};

pub struct Server {
    pub process: Process,
    /// The first listener.
    pub address: Address,
    /// Keeps its node's folders. Without them, it would take the registry to be unmounted.
    pub root: Option<Arc<TempDir>>,
}

impl Server {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        Self::adopt(Process::spawn(command))
    }

    #[track_caller]
    pub fn adopt(process: Process) -> Self {
        let address = listeners(&process, 1).remove(0);
        Self {
            process,
            address,
            root: None,
        }
    }

    pub fn client(&self) -> Client {
        Client::connect(&self.address)
    }

    /// Asks as the kubelet does, on a new connection.
    #[track_caller]
    pub fn check(&self, service: &str) -> Verdict {
        self.client().check(service).unwrap()
    }

    /// Sends a deadline, but waits beyond it, so that a slow machine changes no verdict.
    #[track_caller]
    pub fn check_within(&self, service: &str, timeout: Duration) -> Verdict {
        let timeout = format!("{}m", timeout.as_millis());
        let call = Call::check(service).header("grpc-timeout", &timeout);
        call.send(&self.address).unwrap().verdict()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> http::Response {
        http::get(&self.address, path)
    }

    /// The document of `/status`.
    #[track_caller]
    pub fn status(&self) -> Value {
        let body = self.get("/status").body;
        serde_json::from_str(&body).expect(&body)
    }

    /// The entry of one check in `/status`; null if there is no such check.
    #[track_caller]
    pub fn entry(&self, name: &str) -> Value {
        let status = self.status();
        let mut checks = status["checks"].as_array().unwrap().iter();
        let found = checks.find(|check| check["name"] == name);
        found.cloned().unwrap_or_default()
    }

    /// Waits until the entry of this check is as wanted, and returns it.
    #[track_caller]
    pub fn await_entry(&self, name: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        match poll(|| Some(self.entry(name)).filter(&is_wanted)) {
            Some(entry) => entry,
            None => panic!("{name} is not as wanted in {:#}", self.status()),
        }
    }

    /// Waits until the check fails with this code. Gives the TEXT of the reason.
    #[track_caller]
    pub fn await_failure(&self, name: &str, code: &str) -> String {
        let entry = self.await_entry(name, |entry| entry["code"] == code);
        reason_text(entry["reason"].as_str().unwrap(), code)
    }

    /// Waits until the check passes with nothing unknown.
    #[track_caller]
    pub fn await_pass(&self, name: &str) -> Value {
        self.await_entry(name, |entry| {
            entry["status"] == "SERVING" && entry["unknown"].is_null()
        })
    }

    /// Waits until the check passes, but lacks evidence for a cause that holds `words`.
    #[track_caller]
    pub fn await_unknown(&self, name: &str, words: &str) {
        self.await_entry(name, |entry| {
            let cause = entry["unknown"].as_str();
            entry["status"] == "SERVING" && cause.is_some_and(|cause| cause.contains(words))
        });
    }

    /// The value of one series of `/metrics`, written with its labels.
    #[track_caller]
    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics").body;
        let value = |line: &str| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok();
        text.lines().find_map(value)
    }

    /// Sends SIGTERM, which must end it cleanly.
    #[track_caller]
    pub fn stop(self) -> Outcome {
        let outcome = self.process.stop(libc::SIGTERM);
        outcome.assert_exit(0);
        outcome
    }
}

/// Waits until the log names `count` listeners. One on all interfaces is reached by loopback.
#[track_caller]
pub fn listeners(process: &Process, count: usize) -> Vec<Address> {
    let parse = |line: &str| {
        let address = line.split_once("listening on ")?.1;
        let local = address.replace("[::]", "127.0.0.1");
        Some(Address::parse(&local.replace("0.0.0.0", "127.0.0.1")))
    };
    let announced = || {
        let addresses: Vec<_> = process.log().lines().filter_map(parse).collect();
        (addresses.len() >= count).then_some(addresses)
    };
    poll(announced).expect("too few listeners")
}
