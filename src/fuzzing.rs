//! What `make fuzz` feeds. It sits inside the crate because the parsers are private, and `make test`
//! runs each target on its seeds.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::check::status_file::Search;
use crate::cli;
use crate::command::main_loop::{App, Client};
use crate::command::{Command, Setup};
use crate::duration;
use crate::engine::Scope;
use crate::monitor::Monitor;
use crate::server::{Backend, Server};
use crate::sys::socket_table::SocketTable;
use crate::sys::{EventLoop, Task, Token};
use crate::text;
use crate::transport::Address;
use crate::transport::grpc::frame::{self, Deframer};
use crate::transport::grpc::{self};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub seeds: &'static [&'static [u8]],
}

/// Ends one write, or one connection, and begins the next.
const CUT: u8 = 0xff;

pub const TARGETS: [Target; 6] = [
    Target {
        name: "words",
        run: words,
        seeds: &[
            b"serve a=grpc:[::1]:80,service=b http://c/d --listen=unix:///e --grace 1m2.5s",
            b"wait --agent a=b/c!=d,e\tin\t(f,g) --node-name h --api-server https://i:1/j -- k",
            b"probe -addr=:1 -rpc-header a:b -rpc-timeout=1h -v=false",
        ],
    },
    Target { name: "framer", run: framer, seeds: &[b"\0\0\0\0\x02a\xffb\0\0\0\0\0"] },
    Target {
        name: "status-file",
        run: status_file,
        seeds: &[b"x: &a {restarted: !!bool yes}\nnodes:\n- <<: [*a]\n  node_name: \"n\" # b\n"],
    },
    Target {
        name: "socket-table",
        run: socket_table,
        seeds: &[
            b"Num RefCount\n0: 2 0 00010000 0001 01     7 /k/pod-resources/1\n\xff0: 3 0 0 0001 03 8 /a\n\
              0: 3 0 0 0001 03 9 @plugprobe/0123456789abcdef/1\n",
        ],
    },
    Target {
        name: "client",
        run: client,
        seeds: &[
            b"GET /healthz?verbose HTTP/1.1\r\nContent-Length: 1\r\n\r\nx\xffHEAD /metrics HTTP/1.0\r\n\r\n",
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0\
              \0\0\x42\x01\x04\0\0\0\x01\x83\x86\x04\x1c/grpc.health.v1.Health/Check\
              \x40\x0a:authority\x03a%b\x5f\x10application/grpc\xff\0\0\x05\0\x01\0\0\0\x01\0\0\0\0\0\
              \0\0\x22\x01\x04\0\0\0\x03\x83\x86\x04\x1c/grpc.health.v1.Health/Watch\xbf\xbe\
              \0\0\x05\0\x01\0\0\0\x03\0\0\0\0\0\
              \0\0\x3f\x01\x04\0\0\0\x05\x83\x86\x04\x39/grpc.reflection.v1.ServerReflection/ServerReflectionInfo\xbf\xbe\
              \0\0\x07\0\0\0\0\0\x05\0\0\0\0\x02\x3a\0",
        ],
    },
    Target {
        name: "server",
        run: server,
        seeds: &[
            b"\0\0\0\0\x04\0\0\0\0\0\0\0\x13\x01\x04\0\0\0\x01\x88\x5f\x10application/grpc\
              \0\0\x07\0\0\0\0\0\x01\0\0\0\0\x02\x08\x01\0\0\x0f\x01\x05\0\0\0\x01\0\x0bgrpc-status\x010",
            b"\x01HTTP/1.1 100 Go on\r\n\r\nHTTP/1.1 200 OK\r\n\r\n",
            b"\x02HTTP/1.1 200 OK\r\n\r\n{\"metadata\":{\"resourceVersion\":\"1\"},\"items\":[{\"spec\":{\"nodeName\":\"n\"}}]}\
              \xffHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n26\r\n{\"type\":\"ERROR\",\"object\":{\"code\":410}}\r\n0\r\n\r\n",
        ],
    },
];

/// The command line, and the small parsers of header values.
fn words(input: &[u8]) {
    let line = String::from_utf8_lossy(input);
    drop(parse(&line));
    grpc::status::parse_timeout(input);
    assert!(!text::one_line(&text::percent_decode(input), 80).contains('\n'));
    if let Some(parsed) = duration::parse(&line) {
        assert_eq!(duration::parse_go(&duration::format(parsed)), Some(parsed));
    }
}

fn framer(input: &[u8]) {
    let (mut deframer, mut framed_again) = (Deframer::new(64), Vec::new());
    for piece in pieces(input) {
        deframer.push(piece);
        while let Ok(Some(message)) = deframer.next() {
            framed_again.extend(frame::encode(&message));
        }
    }
    assert!(
        pieces(input)
            .collect::<Vec<_>>()
            .concat()
            .starts_with(&framed_again)
    );
}

fn status_file(input: &[u8]) {
    let mut search = Search::new(input.into(), "n");
    while search.advance().is_pending() {}
}

/// However the bytes are split, the table is the same, and a row that follows them is found.
fn socket_table(input: &[u8]) {
    let (mut split, mut whole) = (
        SocketTable::new(Instant::now()),
        SocketTable::new(Instant::now()),
    );
    pieces(input).for_each(|piece| split.push(piece));
    whole.push(&pieces(input).collect::<Vec<_>>().concat());
    assert_eq!((split.rows, split.kubelet), (whole.rows, whole.kubelet));
    split.push(b"\n0: 3 0 0 0001 03 42 /last\n");
    assert!(split.connections(b"/last").contains(&42));
}

/// Everything that a client sends on one connection. A second client must still be served.
fn client(input: &[u8]) {
    static SERVERS: AtomicUsize = AtomicUsize::new(0);
    let name = format!(
        "plugprobe-fuzz-{}-{}",
        std::process::id(),
        SERVERS.fetch_add(1, Ordering::Relaxed)
    );
    let (mut app, monitor) = setup("status-file:f,enabled=false").start().unwrap();
    let mut server = Server::new(Backend::new(monitor, false));
    let address = Address::Abstract(name.clone());
    server.listen(&address, &mut app.event_loop).unwrap();
    let mut converse = |pieces: &mut dyn Iterator<Item = &[u8]>| {
        let mut socket =
            UnixStream::connect_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        socket.set_nonblocking(true).unwrap();
        let mut answer = Vec::new();
        for piece in pieces {
            let _ = socket.write_all(piece);
            settle(&mut app, &mut server);
            let _ = socket.read_to_end(&mut answer);
        }
        answer
    };
    converse(&mut pieces(input));
    assert!(converse(&mut pieces(b"GET /livez HTTP/1.0\r\n\r\n")).ends_with(b"ok"));
}

/// Everything that a checked server, or the API server, answers. The first byte picks the check.
fn server(input: &[u8]) {
    thread_local!(static LISTENER: TcpListener = TcpListener::bind("127.0.0.1:0").unwrap());
    let Some((kind, answers)) = input.split_first() else {
        return;
    };
    LISTENER.with(|listener| {
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let checks = match kind % if cfg!(feature = "cluster") { 3 } else { 2 } {
            0 => format!("grpc:{address}"),
            1 => format!("http://{address}"),
            _ => format!("--agent a=!b --node-name n --api-server http://{address}"),
        };
        let (mut app, mut monitor) = setup(&checks).start().unwrap();
        let task = app.event_loop.task();
        let _pending = monitor.request(Scope::Readiness, None, task.waker(), app.event_loop.now());
        let mut server = Server::new(Backend::new(monitor, false));
        let mut run = || settle(&mut app, &mut server);
        run();
        for answer in pieces(answers) {
            let Ok((mut socket, _)) = listener.accept() else {
                break;
            };
            let _ = socket
                .write_all(answer)
                .and_then(|()| socket.shutdown(std::net::Shutdown::Write));
            run();
        }
        while listener.accept().is_ok() {}
    });
}

fn pieces(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|byte| *byte == CUT)
}

fn parse(line: &str) -> Result<Command, String> {
    cli::parse(
        ["plugprobe"]
            .into_iter()
            .chain(line.split(' '))
            .map(Into::into)
            .collect(),
        &|_| None,
    )
}

fn setup(checks: &str) -> Setup {
    match parse(&format!("check {checks}")) {
        Ok(Command::Check(mut check)) => {
            // `check` has no rounds, but a Watch does.
            check.setup.plan.interval = Duration::from_secs(1);
            check.setup.log_filter = Some("off".into());
            check.setup
        }
        _ => panic!("{checks}"),
    }
}

/// Runs the loop until a whole turn has had nothing to do. A loop that spins never returns.
fn settle(app: &mut App, server: &mut Server) {
    let marker = app.event_loop.task();
    marker.yield_turn();
    let mut settling = Settling {
        server,
        marker,
        quiet_turns: 0,
    };
    app.run(&mut settling).unwrap();
}

struct Settling<'a> {
    server: &'a mut Server,
    marker: Task,
    quiet_turns: u8,
}

impl Client for Settling<'_> {
    fn monitor(&mut self) -> &mut Monitor {
        &mut self.server.backend.monitor
    }

    fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> Option<u8> {
        if token == self.marker.token() {
            self.quiet_turns += 1;
            self.marker.yield_turn();
        } else {
            self.quiet_turns = 0;
            self.server.advance(token, event_loop);
        }
        (self.quiet_turns >= 2).then_some(0)
    }
}

#[test]
fn every_target_takes_its_seeds_and_changes_to_them() {
    let mut random = fastrand::Rng::with_seed(11);
    for Target { run, seeds, .. } in TARGETS {
        for seed in seeds {
            run(seed);
            for _ in 0..200 {
                let mut input = seed.to_vec();
                input[random.usize(..seed.len())] = random.u8(..);
                run(&input);
            }
        }
    }
}
