//! HTTP callers that do not wait for their verdict.

use std::net::Shutdown;

use super::Target;
use crate::support::eventually;
use crate::support::http::{Connection, request};
use crate::support::plugin::PREPARE;
use crate::support::socket::Address;

fn ask(address: &Address) -> Connection {
    let mut connection = Connection::open(address);
    connection.send(&request("GET", "/healthz"));
    connection
}

#[test]
fn a_hang_up_frees_its_place_while_the_plugin_is_still_busy() {
    let target = Target::start("--timeout 1h");
    let process = &target.server.process;
    target.plugin.hold(PREPARE);
    let mut patient = ask(&target.server.address);
    target.plugin.await_calls(PREPARE, 1);
    // Connections to the plugin come and go meanwhile.
    let (before, slack) = (process.descriptors(), 4);
    for address in [&target.server.address, &target.unix] {
        let askers: Vec<_> = (0..100).map(|_| ask(address)).collect();
        eventually("all are in", || {
            process.descriptors() + slack >= before + 100
        });
        drop(askers);
        eventually("their places are free", || {
            process.descriptors() <= before + slack
        });
    }
    target.plugin.release(PREPARE);
    assert_eq!(patient.receive().body, "ok");
}

#[test]
fn a_caller_that_has_only_finished_sending_gets_its_verdict() {
    let target = Target::start("--timeout 1h");
    for (round, address) in [&target.server.address, &target.unix].iter().enumerate() {
        target.plugin.hold(PREPARE);
        let mut connection = ask(address);
        connection.socket().shutdown(Shutdown::Write).unwrap();
        target.plugin.await_calls(PREPARE, round + 1);
        target.plugin.release(PREPARE);
        let response = connection.receive();
        assert!(response.head.starts_with("HTTP/1.1 200 OK\r\n"));
        assert_eq!(response.body, "ok");
        connection.assert_closes();
    }
}
