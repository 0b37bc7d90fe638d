//! Clients that never stop talking.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use super::Target;
use crate::support::http::request;
use crate::support::plugin::{GET_INFO, HEALTH_CHECK, PREPARE};
use crate::support::socket::{Address, Socket};
use crate::support::wire::{
    self, CONTINUATION, DATA, HEADERS, PING, SETTINGS, WINDOW_UPDATE, frame, greeting,
};
use crate::support::{PATIENCE, eventually, leave_time, millis, os};

const MOST_CONNECTIONS: usize = 500;

/// Says `opening`, then `next(0)`, `next(1)` and so on, and starts over when it is cut off.
struct Flood<F> {
    opening: Vec<u8>,
    next: F,
    sent: AtomicUsize,
    is_over: AtomicBool,
}

impl<F: Fn(u32) -> Vec<u8> + Sync> Flood<F> {
    /// Floods both listeners while the kubelet probes. Gives the number of items sent.
    #[track_caller]
    fn run(target: &Target, opening: Vec<u8>, next: F) -> usize {
        let flood = Self {
            opening,
            next,
            sent: AtomicUsize::new(0),
            is_over: AtomicBool::new(false),
        };
        thread::scope(|scope| {
            for address in [&target.server.address, &target.unix] {
                for reads in [true, false] {
                    let flood = &flood;
                    scope.spawn(move || flood.keep_up(address, reads));
                }
            }
            eventually("a flood", || flood.sent.load(Relaxed) > 0);
            target.assert_kubelet_is_served();
            leave_time();
            target.assert_kubelet_is_served();
            flood.is_over.store(true, Relaxed);
        });
        target.assert_unharmed();
        flood.sent.into_inner()
    }

    fn keep_up(&self, address: &Address, reads: bool) {
        let start = Instant::now();
        let goes_on = || !self.is_over.load(Relaxed) && start.elapsed() < PATIENCE / 3;
        for _ in (0..MOST_CONNECTIONS).take_while(|_| goes_on()) {
            let socket = address.connect();
            socket.set_nonblocking(true).unwrap();
            // Being cut off is the server's right.
            let _ = self.pour(&socket, reads, goes_on);
            os::shut_down(&socket);
        }
    }

    fn pour(&self, mut socket: &Socket, reads: bool, goes_on: impl Fn() -> bool) -> io::Result<()> {
        let mut unsent = self.opening.clone();
        let mut items = 0..;
        while goes_on() {
            if unsent.is_empty() {
                unsent.extend(items.by_ref().take(100).flat_map(&self.next));
                self.sent.fetch_add(100, Relaxed);
            }
            match socket.write(&unsent) {
                Ok(count) => drop(unsent.drain(..count)),
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) => thread::sleep(millis(1)),
            }
            if reads {
                // Ends with WouldBlock once all that has come is read.
                let _ = io::copy(&mut socket, &mut io::sink());
            }
        }
        Ok(())
    }
}

/// Repeats one frame that asks for no run.
#[track_caller]
fn assert_frames_are_harmless(opening: &[u8], repeated: Vec<u8>) {
    let target = Target::start("");
    Flood::run(&target, [&greeting(), opening].concat(), |_| {
        repeated.clone()
    });
    assert_eq!(target.plugin.count(PREPARE), 6);
}

/// Floods with requests, which must share their runs.
#[track_caller]
fn assert_requests_share_runs(frames: impl Fn(u32) -> Vec<u8> + Sync) {
    let target = Target::start("");
    let requests = Flood::run(&target, greeting(), |index| frames(2 * index + 1));
    for method in [GET_INFO, PREPARE] {
        let calls = target.plugin.count(method);
        assert!(calls < 6 + requests / 10, "{calls} calls for {requests}");
    }
}

fn check_headers() -> Vec<u8> {
    wire::headers(1, 0, &wire::request_fields(HEALTH_CHECK))
}

#[test]
fn pings() {
    assert_frames_are_harmless(&[], frame(PING, 0, 0, &[0; 8]));
}

#[test]
fn settings() {
    assert_frames_are_harmless(&[], frame(SETTINGS, 0, 0, &[0, 4, 0, 1, 0, 0]));
}

#[test]
fn window_updates() {
    assert_frames_are_harmless(&[], frame(WINDOW_UPDATE, 0, 0, &[0, 0, 0, 1]));
}

#[test]
fn frames_of_an_unknown_type() {
    assert_frames_are_harmless(&[], frame(0x7f, 0, 0, &[0; 100]));
}

#[test]
fn empty_data_frames() {
    assert_frames_are_harmless(&check_headers(), frame(DATA, 0, 1, &[]));
}

#[test]
fn endless_headers() {
    let block = wire::header_block(&wire::request_fields(HEALTH_CHECK));
    let more = wire::header_block(&[("padding", &"x".repeat(100))]);
    for fragment in [&more[..], &[]] {
        let opening = frame(HEADERS, 0, 1, &block);
        assert_frames_are_harmless(&opening, frame(CONTINUATION, 0, 1, fragment));
    }
}

#[test]
fn streams_opened_and_reset() {
    let fields = wire::request_fields(HEALTH_CHECK);
    assert_requests_share_runs(|id| [wire::request(id, &fields), wire::cancel(id)].concat());
}

#[test]
fn streams_that_provoke_a_reset() {
    let fields = wire::request_fields(HEALTH_CHECK);
    let zero_window_update = |id| frame(WINDOW_UPDATE, 0, id, &[0; 4]);
    assert_requests_share_runs(|id| [wire::request(id, &fields), zero_window_update(id)].concat());
}

#[test]
fn requests_without_pause() {
    let fields = wire::request_fields(HEALTH_CHECK);
    assert_requests_share_runs(|id| wire::request(id, &fields));
}

#[test]
fn pipelined_scrapes() {
    let target = Target::start("");
    Flood::run(&target, Vec::new(), |_| request("GET", "/metrics").into());
    assert_eq!(target.plugin.count(PREPARE), 6);
}

#[test]
fn a_connection_that_sends_frames_and_no_requests_is_closed() {
    let target = Target::start("");
    let mut socket = target.unix.connect();
    let mut replies = socket.try_clone().unwrap();
    thread::spawn(move || io::copy(&mut replies, &mut io::sink()));
    socket.write_all(&greeting()).unwrap();
    let pings = frame(PING, 0, 0, &[0; 8]).repeat(1000);
    assert!((0..1000).any(|_| socket.write_all(&pings).is_err()));
    assert!(os::is_hung_up(&socket));
}
