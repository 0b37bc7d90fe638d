//! `--nodeport-addresses` and hosts without IPv6, each in a network namespace of its own.

use std::net::TcpListener;
use std::process::Command;
use std::{fs, thread};

use crate::SERVICES;
use crate::objects::{service, slice_of};
use crate::observe::{V4, V6, await_answer, is_closed};
use crate::support::node::Node;
use crate::support::server::Server;
use crate::support::socket::{can_test_ipv6, has_ipv6};
use crate::support::{eventually, leave_time, os};

const PORT: u16 = 30_000;
const INSIDE: &str = "192.0.2.1";
const NEIGHBOUR: &str = "192.0.2.127";
const OUTSIDE: &str = "192.0.2.128";

fn isolated(test: impl FnOnce(&Node) + Send) {
    let body = || os::isolate_thread().then(|| test(&Node::new()));
    thread::scope(|scope| scope.spawn(body).join().unwrap());
}

fn address(verb: &str, address: &str) {
    let length = if address.contains(':') { 64 } else { 32 };
    let (mut ip, address) = (Command::new("ip"), &format!("{address}/{length}"));
    let status = ip.args(["address", verb, address, "dev", "lo"]).status();
    assert!(status.expect("install iproute2").success());
}

fn serve(node: &Node, arguments: &str) -> Server {
    let items = [service("web", PORT), slice_of("web", 1)];
    node.serve_objects(&format!("{SERVICES} {arguments}"), &items)
}

#[track_caller]
fn await_open(host: &str) {
    await_answer(host, PORT, "web", 1, true);
}

#[test]
fn without_a_restriction_every_address_answers() {
    isolated(|node| {
        address("add", INSIDE);
        let _server = serve(node, "");
        await_open(V4);
        await_open(INSIDE);
    });
}

#[test]
fn only_addresses_within_the_ranges_answer() {
    isolated(|node| {
        for host in [INSIDE, NEIGHBOUR, OUTSIDE] {
            address("add", host);
        }
        // The ranges overlap, which must not bind an address twice.
        let _server = serve(node, "--nodeport-addresses 192.0.2.0/25,192.0.2.1/32");
        await_open(INSIDE);
        await_open(NEIGHBOUR);
        assert_eq!([OUTSIDE, V4, V6].map(|h| is_closed(h, PORT)), [true; 3]);
    });
}

#[test]
fn a_range_of_one_family_opens_nothing_in_the_other() {
    isolated(|node| {
        if !can_test_ipv6() {
            return;
        }
        // Every real interface has such an address, and it cannot be bound without a scope.
        address("add", "fe80::1");
        for (range, open, closed) in [("::/0", V6, V4), ("0.0.0.0/0", V4, V6)] {
            let _server = serve(node, &format!("--nodeport-addresses {range}"));
            await_open(open);
            assert!(is_closed(closed, PORT), "{range}");
        }
    });
}

#[test]
fn no_match_opens_nothing_until_an_address_appears() {
    isolated(|node| {
        let server = serve(node, "--nodeport-addresses 192.0.2.0/25");
        server.process.await_log("--nodeport-addresses");
        leave_time();
        assert!(is_closed(V4, PORT));

        address("add", INSIDE);
        await_open(INSIDE);
        assert!(is_closed(V4, PORT));

        address("del", INSIDE);
        let released = || TcpListener::bind(("0.0.0.0", PORT)).is_ok();
        eventually("the port is released", released);
    });
}

#[test]
fn a_host_with_ipv6_switched_off_serves_ipv4() {
    isolated(|node| {
        if has_ipv6() {
            fs::write("/proc/sys/net/ipv6/conf/all/disable_ipv6", "1").unwrap();
        }
        assert!(!has_ipv6());
        for arguments in ["", "--nodeport-addresses ::/0,127.0.0.0/8"] {
            let _server = serve(node, arguments);
            await_open(V4);
        }
    });
}
