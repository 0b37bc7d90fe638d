//! The routes of the `cluster` build.

use std::fmt::Write;
use std::time::Instant;

use super::message::Response;
use crate::cluster::Agents;
use crate::model::reason::status_word;
use crate::model::text::quoted;
use crate::server::connection::Turn;

const JSON: &str = "application/json";

/// kube-proxy's answer to any request on a Service's health port, byte for byte.
pub fn service_health(service: &str, is_caller_ipv6: bool, turn: &Turn<'_>) -> Option<Response> {
    let monitor = &turn.backend.monitor;
    let count = monitor
        .cluster
        .as_ref()?
        .ports
        .local_endpoints(service, is_caller_ipv6)?;
    let is_healthy = monitor.latest(turn.backend.proxy_health.as_ref()?, turn.now) == Some(Ok(()));
    let (namespace, name) = service.split_once('/')?;
    let (namespace, name) = (quoted(namespace), quoted(name));
    let body = format!(
        "{{\n\t\"service\": {{\n\t\t\"namespace\": {namespace},\n\t\t\"name\": {name}\n\t}},\n\
         \t\"localEndpoints\": {count},\n\t\"serviceProxyHealthy\": {is_healthy}\n}}"
    );
    let date = httpdate::fmt_http_date(turn.event_loop.wall_time());
    let more_headers = format!("X-Load-Balancing-Endpoint-Weight: {count}\r\nDate: {date}\r\n");
    Some(Response {
        content_type: JSON,
        more_headers,
        ..Response::health(count > 0 && is_healthy, body)
    })
}

pub fn agent_table(agents: &Agents, now: Instant) -> Response {
    let mut body = String::from("{\"agents\":[");
    for (place, entry) in agents.entries(now).enumerate() {
        let _ = write!(
            body,
            "{}\n{{\"node\":{},\"agent\":{},\"state\":\"{:?}\",\"seconds\":{},\"verdict\":\"{}\"}}",
            if place == 0 { "" } else { "," },
            quoted(entry.node),
            quoted(entry.agent),
            entry.state,
            entry.age.as_secs(),
            status_word(entry.is_healthy),
        );
    }
    Response {
        content_type: JSON,
        ..Response::health(true, body + "\n]}\n")
    }
}
