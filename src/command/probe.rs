//! `probe`: one Check, with `grpc_health_probe`'s lines and exit codes.

use std::task::Poll;
use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use prost::Message;

use super::Outcome;
use crate::model::Address;
use crate::model::duration::format;
use crate::model::text::quoted;
use crate::proto::health::{self, HealthCheckRequest, HealthCheckResponse, ServingStatus};
use crate::sys::logging::say;
use crate::sys::{EventLoop, Task, earliest};
use crate::transport::grpc::{self, Call, CallError, Channel, Status, status};
use crate::transport::net::{Tls, TlsOptions};
use crate::transport::{Connector, Greeting};

const CONNECTION_FAILED: u8 = 2;
const RPC_FAILED: u8 = 3;
const UNHEALTHY: u8 = 4;
const REDIAL_PAUSE: Duration = Duration::from_millis(100);

pub struct Probe {
    pub addr: String,
    pub service: String,
    pub connect_timeout: Duration,
    pub rpc_timeout: Duration,
    /// The user agent among them.
    pub headers: HeaderMap,
    pub verbose: bool,
    /// What `-v` says of the flags.
    pub options: Vec<String>,
    pub tls: Option<TlsOptions>,
}

impl Probe {
    pub fn run(self) -> Outcome {
        let event_loop = &mut EventLoop::new()?;
        let task = event_loop.task();
        self.options.iter().for_each(|line| self.trace(line));
        self.trace("establishing connection");
        let tls = crate::LOAD_TLS.zip(self.tls.as_ref());
        let tls = match tls.map(|(load, options)| load(options)).transpose() {
            Ok(tls) => tls,
            Err(error) => {
                say(&format!(
                    "failed to initialize tls credentials. error={error}"
                ));
                return Ok(1);
            }
        };
        let began = event_loop.now();
        let address = match Address::parse(&self.addr) {
            Ok(address) => address,
            Err(error) => {
                say(&format!(
                    "error: failed to connect service at {}: {error}",
                    quoted(&self.addr)
                ));
                return Ok(CONNECTION_FAILED);
            }
        };
        let Some(mut channel) = self.connect(&address, tls, event_loop, &task)? else {
            let (addr, within) = (quoted(&self.addr), format(self.connect_timeout));
            say(&format!(
                "timeout: failed to connect service {addr} within {within}"
            ));
            return Ok(CONNECTION_FAILED);
        };
        let connected = event_loop.now();
        self.trace(&format!(
            "connection established (took {})",
            format(connected - began)
        ));

        let (status, line) = self.judge(self.call(&address, &mut channel, event_loop, &task)?);
        if status == 0 {
            let (connect, rpc) = (
                format(connected - began),
                format(event_loop.now() - connected),
            );
            self.trace(&format!("time elapsed: connect={connect} rpc={rpc}"));
        }
        say(&line);
        Ok(status)
    }

    /// Tries again after any failure, until the time is up.
    fn connect(
        &self,
        address: &Address,
        tls: Option<Tls>,
        event_loop: &mut EventLoop,
        task: &Task,
    ) -> Result<Option<Box<Channel>>, String> {
        let deadline = event_loop.now() + self.connect_timeout;
        let (mut connector, mut next_try) = (None, event_loop.now());
        let mut last_reason = String::new();
        while event_loop.now() < deadline {
            if connector.is_none() && event_loop.now() >= next_try {
                connector = Some(Connector::new(address.clone(), tls.clone()));
            }
            // As in grpc-go, a connection counts only once the server has spoken.
            let outcome = (connector.as_mut())
                .map(|connector| connector.poll_channel(Greeting::Await, event_loop, task));
            let reason = match outcome {
                Some(Poll::Ready(Ok(channel))) => match channel.closed() {
                    None => return Ok(Some(channel)),
                    Some(why) => Some(why.into()),
                },
                Some(Poll::Ready(Err(failure))) => Some(failure.to_string()),
                _ => None,
            };
            if let Some(reason) = reason {
                if reason != last_reason {
                    self.trace(&format!("not connected yet: {reason}"));
                }
                (connector, next_try, last_reason) =
                    (None, event_loop.now() + REDIAL_PAUSE, reason);
            }
            let next = connector
                .as_ref()
                .map_or(Some(next_try), Connector::deadline);
            task.wake_at(earliest([next, Some(deadline)]));
            event_loop.next()?;
        }
        Ok(None)
    }

    fn call(
        &self,
        address: &Address,
        channel: &mut Channel,
        event_loop: &mut EventLoop,
        task: &Task,
    ) -> Result<Result<i32, Status>, String> {
        let deadline = event_loop.now() + self.rpc_timeout;
        task.wake_at(Some(deadline));
        let mut head = grpc::request_head(address, health::CHECK);
        head.headers_mut().extend(self.headers.clone());
        let timeout = HeaderValue::try_from(status::format_timeout(self.rpc_timeout));
        head.headers_mut()
            .insert(status::TIMEOUT, timeout.map_err(|error| error.to_string())?);
        let request = HealthCheckRequest {
            service: self.service.clone(),
        }
        .encode_to_vec();

        let reply = match Call::start(channel, head, &request) {
            Err(error) => Err(error),
            Ok(mut call) => loop {
                match call.advance(channel, event_loop, task) {
                    Poll::Ready(Ok(reply)) => break Ok(reply),
                    _ if event_loop.now() >= deadline => {
                        return Ok(Err(Status::new(Status::DEADLINE_EXCEEDED, "")));
                    }
                    Poll::Ready(error) => break error,
                    Poll::Pending => _ = event_loop.next()?,
                }
            },
        };
        Ok(
            match reply.map(|reply| HealthCheckResponse::decode(reply.as_slice())) {
                Ok(Ok(response)) => Ok(response.status),
                Ok(Err(_)) => Err(Status::new(
                    Status::INTERNAL,
                    "the reply is not a HealthCheckResponse",
                )),
                Err(CallError::Status(status) | CallError::Malformed(status)) => Err(status),
                Err(CallError::Lost(why) | CallError::Broken(why)) => {
                    Err(Status::new(Status::UNAVAILABLE, why))
                }
            },
        )
    }

    fn judge(&self, answer: Result<i32, Status>) -> (u8, String) {
        let status = match answer {
            Ok(status) if status == ServingStatus::Serving as i32 => {
                return (0, "status: SERVING".into());
            }
            Ok(status) => {
                return (
                    UNHEALTHY,
                    format!(
                        "service unhealthy (responded with \"{}\")",
                        health::status_name(status)
                    ),
                );
            }
            Err(status) => status,
        };
        let line = match status.code {
            Status::UNIMPLEMENTED => format!(
                "error: this server does not implement the grpc health protocol (grpc.health.v1.Health): {}",
                status.message
            ),
            Status::DEADLINE_EXCEEDED => format!(
                "timeout: health rpc did not complete within {}",
                format(self.rpc_timeout)
            ),
            _ => format!(
                "error: health rpc failed: rpc error: code = {} desc = {}",
                status.code_name(),
                status.message
            ),
        };
        (RPC_FAILED, line)
    }

    fn trace(&self, line: &str) {
        if self.verbose {
            say(line);
        }
    }
}
