//! What a load balancer and an operator see of a running server.

use std::io::{Read, Write};
use std::net::SocketAddr;

use serde_json::Value;

use crate::support::client::Verdict;
use crate::support::http::Response;
use crate::support::server::Server;
use crate::support::socket::Address;
use crate::support::{eventually, poll, reason_text};

pub const V4: &str = "127.0.0.1";
pub const V6: &str = "::1";

pub fn at(host: &str, port: u16) -> Address {
    Address::Tcp(SocketAddr::new(host.parse().unwrap(), port))
}

/// The answer of a health port, or `None` if it is closed or just closing.
pub fn ask(host: &str, port: u16) -> Option<Response> {
    let mut socket = at(host, port).try_connect().ok()?;
    let request = "GET /healthz HTTP/1.1\r\nHost: node\r\nConnection: close\r\n\r\n";
    socket.write_all(request.as_bytes()).ok()?;
    let mut text = String::new();
    socket.read_to_string(&mut text).ok()?;
    let (head, body) = text.split_once("\r\n\r\n")?;
    Some(Response {
        status: head[9..12].parse().unwrap(),
        head: head.into(),
        body: body.into(),
    })
}

/// kube-proxy's body for a Service of the namespace `shop`.
pub fn body(name: &str, count: usize, healthy: bool) -> String {
    format!(
        "{{\n\t\"service\": {{\n\t\t\"namespace\": \"shop\",\n\t\t\"name\": \"{name}\"\n\t}},\n\
         \t\"localEndpoints\": {count},\n\t\"serviceProxyHealthy\": {healthy}\n}}"
    )
}

#[track_caller]
pub fn await_port(port: u16, name: &str, count: usize) {
    await_answer(V4, port, name, count, true);
}

#[track_caller]
pub fn await_answer(host: &str, port: u16, name: &str, count: usize, healthy: bool) {
    let expected = body(name, count, healthy);
    let Some(answer) = poll(|| ask(host, port).filter(|answer| answer.body == expected)) else {
        panic!("expected {expected}, got {:#?}", ask(host, port));
    };
    assert_eq!(answer.status, if count > 0 && healthy { 200 } else { 503 });
    let weight = answer.header("X-Load-Balancing-Endpoint-Weight");
    assert_eq!(weight, Some(&*count.to_string()));
}

/// The port says this now, with no waiting.
#[track_caller]
pub fn assert_port(port: u16, name: &str, count: usize) {
    assert_eq!(ask(V4, port).expect("closed").body, body(name, count, true));
}

pub fn is_closed(host: &str, port: u16) -> bool {
    at(host, port).try_connect().is_err()
}

#[track_caller]
pub fn await_closed(port: u16) {
    eventually("the port closes", || is_closed(V4, port));
}

#[track_caller]
pub fn await_source(server: &Server) {
    let good = || server.check("cluster") == Verdict::Serving;
    eventually("the source is good", good);
}

/// Waits until the source fails with this code, which only readiness may show. Gives the TEXT.
#[track_caller]
pub fn await_loss(server: &Server, code: &str) -> String {
    let lost = || match server.check("cluster") {
        Verdict::NotServing(reason) if reason.starts_with(code) => Some(reason),
        _ => None,
    };
    let reason = poll(lost).unwrap_or_else(|| panic!("no {code}: {:?}", server.check("cluster")));
    assert_ne!(server.check("readiness"), Verdict::Serving);
    server.check("liveness").assert_serving();
    reason_text(&reason, code)
}

pub fn agent_rows(server: &Server) -> Vec<Value> {
    let table: Value = serde_json::from_str(&server.get("/agents").body).unwrap();
    table["agents"].as_array().expect("no table").clone()
}

/// `/agents` as sorted lines of `NODE AGENT STATE VERDICT`.
pub fn agent_table(server: &Server) -> Vec<String> {
    let line = |row: &Value| {
        let cells = ["node", "agent", "state", "verdict"].map(|key| row[key].as_str().expect(key));
        cells.join(" ")
    };
    let mut lines: Vec<_> = agent_rows(server).iter().map(line).collect();
    lines.sort();
    lines
}

#[track_caller]
pub fn await_table(server: &Server, expected: &[&str]) {
    if poll(|| (agent_table(server) == expected).then_some(())).is_none() {
        assert_eq!(agent_table(server), expected);
    }
}

/// The lines of the log that hold `text`.
pub fn logged(server: &Server, text: &str) -> usize {
    let log = server.process.log();
    log.lines().filter(|line| line.contains(text)).count()
}
