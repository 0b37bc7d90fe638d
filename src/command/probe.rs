//! `probe`: one Check, with `grpc_health_probe`'s lines and exit codes.

use std::task::Poll;
use std::time::{Duration, Instant};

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
use crate::transport::net::{Dial, Stream};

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
    #[cfg(feature = "cluster")]
    pub tls: Option<crate::transport::net::TlsOptions>,
}

/// Puts TLS on a stream, if that is asked for.
type Secure = Box<dyn Fn(Stream) -> Result<Stream, String>>;

enum Connecting {
    Dialing(Dial),
    /// As in grpc-go, a connection counts only once the server has spoken.
    Greeting(Box<Channel>),
    Pausing(Instant),
}

impl Probe {
    pub fn run(self) -> Outcome {
        let event_loop = &mut EventLoop::new()?;
        let task = event_loop.task();
        self.options.iter().for_each(|line| self.trace(line));
        self.trace("establishing connection");
        let secure = match self.load_tls() {
            Ok(secure) => secure,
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
        let Some(mut channel) = self.connect(&address, &secure, event_loop, &task)? else {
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
        secure: &Secure,
        event_loop: &mut EventLoop,
        task: &Task,
    ) -> Result<Option<Box<Channel>>, String> {
        let deadline = event_loop.now() + self.connect_timeout;
        let mut state = Connecting::Dialing(Dial::new(address.clone()));
        let mut last_reason = String::new();
        while event_loop.now() < deadline {
            let mut pause = |why: &str, now: Instant| {
                if std::mem::replace(&mut last_reason, why.into()) != why {
                    self.trace(&format!("not connected yet: {why}"));
                }
                Connecting::Pausing(now + REDIAL_PAUSE)
            };
            let (now, mut next_try) = (event_loop.now(), None);
            state = match state {
                Connecting::Pausing(until) if now < until => {
                    Connecting::Pausing(*next_try.insert(until))
                }
                Connecting::Pausing(_) => Connecting::Dialing(Dial::new(address.clone())),
                Connecting::Dialing(mut dial) => match dial.advance(event_loop, task) {
                    Poll::Ready(Ok(stream)) => {
                        Connecting::Greeting(Box::new(Channel::new(secure(stream)?)?))
                    }
                    Poll::Ready(Err(failure)) => pause(&failure.to_string(), now),
                    Poll::Pending => {
                        next_try = Some(dial.deadline().unwrap_or(deadline));
                        Connecting::Dialing(dial)
                    }
                },
                Connecting::Greeting(mut channel) => {
                    channel.receive(task);
                    if channel.is_greeted() && channel.closed().is_none() {
                        return Ok(Some(channel));
                    }
                    channel.flush(event_loop, task);
                    match channel.closed() {
                        Some(why) => pause(why, now),
                        None => {
                            next_try = Some(deadline);
                            Connecting::Greeting(channel)
                        }
                    }
                }
            };
            if next_try.is_some() {
                task.wake_at(earliest([next_try, Some(deadline)]));
                event_loop.next()?;
            }
        }
        Ok(None)
    }

    fn load_tls(&self) -> Result<Secure, String> {
        #[cfg(feature = "cluster")]
        if let Some(options) = &self.tls {
            let tls = crate::transport::net::Tls::load(options)?;
            return Ok(Box::new(move |stream| stream.secure(&tls)));
        }
        Ok(Box::new(Ok))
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
                Err(CallError::Broken(why)) => Err(Status::new(Status::UNAVAILABLE, why)),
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
