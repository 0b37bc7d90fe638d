//! `probe`: one Check, with `grpc_health_probe`'s lines and exit codes.

use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use http::header::USER_AGENT;
use http::uri::Scheme;
use http::{HeaderName, HeaderValue};
use prost::Message;

use super::main_loop::{App, Client, Plan};
use crate::duration::format;
use crate::monitor::Monitor;
use crate::proto::RpcStatus;
use crate::proto::health::{self, HealthCheckRequest, HealthCheckResponse, ServingStatus};
use crate::secret::redact;
use crate::sys::logging::say;
use crate::sys::{EventLoop, Task, Token, earliest};
use crate::text::quoted;
use crate::transport::grpc::{self, Call, CallError, Channel, status};
use crate::transport::net::{Tls, TlsOptions};
use crate::transport::{Address, Connector, Greeting};

const BAD_FLAG: u8 = 1;
const CONNECTION_FAILED: u8 = 2;
const RPC_FAILED: u8 = 3;
const UNHEALTHY: u8 = 4;
const REDIAL_PAUSE: Duration = Duration::from_millis(100);

pub struct Probe {
    pub addr: String,
    pub service: String,
    pub connect_timeout: Duration,
    pub rpc_timeout: Duration,
    pub user_agent: HeaderValue,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub verbose: bool,
    /// What `-v` says of the flags.
    pub options: String,
    pub tls: Option<TlsOptions>,
    /// In place of the address's own.
    pub authority: Option<String>,
}

/// An exit status, and the last line.
type Ending = (u8, String);

fn conclude((status, line): Ending) -> u8 {
    say(&line);
    status
}

/// The engine has no check to run: the two time-outs and the lines are this command's own.
struct Probing {
    attempt: Attempt,
    task: Task,
    monitor: Monitor,
}

impl Client for Probing {
    fn monitor(&mut self) -> &mut Monitor {
        &mut self.monitor
    }

    fn advance(&mut self, _: Token, event_loop: &mut EventLoop) -> Option<u8> {
        match self.attempt.advance(event_loop, &self.task) {
            Poll::Ready(ending) => Some(conclude(ending)),
            Poll::Pending => None,
        }
    }
}

/// A probe under way.
struct Attempt {
    probe: Probe,
    address: Address,
    tls: Option<Tls>,
    stage: Stage,
    began: Instant,
    deadline: Instant,
    last_reason: String,
}

enum Stage {
    Pausing(Instant),
    Connecting(Connector),
    /// With the time of the connection.
    Calling(Box<Channel>, Call, Instant),
}

impl Probe {
    pub fn run(self) -> Result<u8, String> {
        let (mut app, monitor) = App::new(Plan::default())?;
        let task = app.event_loop.task();
        task.wake();
        match self.start(app.event_loop.now()) {
            Ok(attempt) => app.run(&mut Probing {
                attempt,
                task,
                monitor,
            }),
            Err(ending) => Ok(conclude(ending)),
        }
    }

    fn start(self, now: Instant) -> Result<Attempt, Ending> {
        self.options.lines().for_each(|line| self.trace(line));
        let tls = crate::transport::net::LOAD_TLS.zip(self.tls.as_ref());
        let tls = (tls.map(|(load, options)| load(options)).transpose()).map_err(|error| {
            (
                BAD_FLAG,
                format!("failed to initialize tls credentials. error={error}"),
            )
        })?;
        self.trace("establishing connection");
        Ok(Attempt {
            address: Address::parse(&self.addr).map_err(|error| self.cannot_connect(&error))?,
            tls,
            stage: Stage::Pausing(now),
            began: now,
            deadline: now + self.connect_timeout,
            last_reason: String::new(),
            probe: self,
        })
    }

    fn cannot_connect(&self, cause: &str) -> Ending {
        let addr = quoted(&redact(&self.addr));
        (
            CONNECTION_FAILED,
            format!("error: failed to connect service at {addr}: {cause}"),
        )
    }

    fn call(&self, address: &Address, channel: &mut Channel) -> Result<Call, CallError> {
        let scheme = if self.tls.is_some() {
            Scheme::HTTPS
        } else {
            Scheme::HTTP
        };
        let authority = match &self.authority {
            Some(host) if host.parse::<std::net::Ipv6Addr>().is_ok() => format!("[{host}]"),
            Some(authority) => authority.clone(),
            None => address.authority(),
        };
        let mut head = grpc::request_head_at(scheme, &authority, health::CHECK);
        let headers = head.headers_mut();
        headers.insert(USER_AGENT, self.user_agent.clone());
        for (name, value) in &self.headers {
            // The flags allow far fewer than the map holds.
            let _ = headers.try_append(name.clone(), value.clone());
        }
        if let Ok(timeout) = HeaderValue::try_from(status::format_timeout(self.rpc_timeout)) {
            headers.insert(status::TIMEOUT, timeout);
        }
        let service = self.service.clone();
        Call::start(
            channel,
            head,
            &HealthCheckRequest { service }.encode_to_vec(),
        )
    }

    fn judge(&self, reply: Result<Vec<u8>, CallError>) -> Ending {
        let answer = match reply.map(|reply| HealthCheckResponse::decode(reply.as_slice())) {
            Ok(Ok(response)) => Ok(response.status),
            Ok(Err(_)) => Err(RpcStatus::new(
                RpcStatus::INTERNAL,
                "the reply is not a HealthCheckResponse",
            )),
            Err(CallError::Status(status) | CallError::Malformed(status)) => Err(status),
            Err(CallError::Lost(why) | CallError::Broken(why)) => {
                Err(RpcStatus::new(RpcStatus::UNAVAILABLE, why))
            }
        };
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
            RpcStatus::UNIMPLEMENTED => format!(
                "error: this server does not implement the grpc health protocol (grpc.health.v1.Health): {}",
                status.message
            ),
            RpcStatus::DEADLINE_EXCEEDED => format!(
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

impl Attempt {
    fn advance(&mut self, event_loop: &mut EventLoop, task: &Task) -> Poll<Ending> {
        let now = event_loop.now();
        if matches!(self.stage, Stage::Pausing(until) if until <= now) {
            self.stage = Stage::Connecting(Connector::new(self.address.clone(), self.tls.clone()));
        }
        if let Err(ending) = self.connect(event_loop, task) {
            return Poll::Ready(ending);
        }
        let next = match &mut self.stage {
            Stage::Calling(..) => return self.await_reply(event_loop, task),
            _ if now >= self.deadline => {
                let (addr, within) = (quoted(&self.probe.addr), format(self.probe.connect_timeout));
                let line = format!("timeout: failed to connect service {addr} within {within}");
                return Poll::Ready((CONNECTION_FAILED, line));
            }
            Stage::Pausing(until) => Some(*until),
            Stage::Connecting(connector) => connector.deadline(),
        };
        task.wake_at(earliest([next, Some(self.deadline)]));
        Poll::Pending
    }

    /// As in grpc-go, a connection counts once the server has spoken, and a failure means a pause.
    fn connect(&mut self, event_loop: &mut EventLoop, task: &Task) -> Result<(), Ending> {
        let (now, probe) = (event_loop.now(), &self.probe);
        let Stage::Connecting(connector) = &mut self.stage else {
            return Ok(());
        };
        let reason = match connector.poll_channel(Greeting::Await, event_loop, task) {
            Poll::Pending => return Ok(()),
            Poll::Ready(Err(failure)) if connector.is_unsupported() => {
                return Err(probe.cannot_connect(failure.text()));
            }
            Poll::Ready(Err(failure)) => failure.to_string(),
            Poll::Ready(Ok(mut channel)) => match probe.call(&self.address, &mut channel) {
                Err(CallError::Lost(why)) => why,
                Err(error) => return Err(probe.judge(Err(error))),
                Ok(call) => {
                    let took = format(now - self.began);
                    probe.trace(&format!("connection established (took {took})"));
                    self.stage = Stage::Calling(channel, call, now);
                    self.deadline = now + probe.rpc_timeout;
                    task.wake_at(Some(self.deadline));
                    return Ok(());
                }
            },
        };
        if reason != self.last_reason {
            probe.trace(&format!("not connected yet: {reason}"));
        }
        (self.stage, self.last_reason) = (Stage::Pausing(now + REDIAL_PAUSE), reason);
        Ok(())
    }

    fn await_reply(&mut self, event_loop: &EventLoop, task: &Task) -> Poll<Ending> {
        let Stage::Calling(channel, call, connected) = &mut self.stage else {
            return Poll::Pending;
        };
        let now = event_loop.now();
        let ending = self
            .probe
            .judge(match call.advance(channel, event_loop, task) {
                // A server that gives up at our deadline resets the stream.
                Poll::Pending | Poll::Ready(Err(_)) if now >= self.deadline => Err(
                    CallError::Status(RpcStatus::new(RpcStatus::DEADLINE_EXCEEDED, "")),
                ),
                outcome => ready!(outcome),
            });
        if ending.0 == 0 {
            let (connect, rpc) = (format(*connected - self.began), format(now - *connected));
            self.probe
                .trace(&format!("time elapsed: connect={connect} rpc={rpc}"));
        }
        Poll::Ready(ending)
    }
}
