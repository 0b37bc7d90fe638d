//! Plugins that misbehave. Each gets its reason, and the first check after recovery passes.

use std::env;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::Command;

use prost::Message;

use crate::support::client::Verdict;
use crate::support::node::Node;
use crate::support::plugin::{DRIVER, GET_INFO, Layout, PREPARE, REGISTRATION, SERVICE};
use crate::support::process::Process;
use crate::support::server::Server;
use crate::support::socket::{Bound, Listener, Socket, loopback};
use crate::support::wire::{
    ACK, DATA, END_STREAM, Frame, GOAWAY, PING, PREFACE, RST_STREAM, SETTINGS, frame, grpc_frame,
    headers,
};
use crate::support::{assert_mentions, eventually, millis, os};
use crate::{CSI, DRA};

/// One server, and one of its plugin's two sockets on which faults are staged.
struct Stage {
    server: Server,
    node: Node,
    socket: &'static str,
}

impl Stage {
    fn both() -> [Self; 2] {
        [REGISTRATION, SERVICE].map(|socket| {
            let node = Node::new();
            let server = node.serve(DRA);
            Self {
                server,
                node,
                socket,
            }
        })
    }

    /// The verdict while the socket answers a request with `bytes` and hangs up.
    #[track_caller]
    fn verdict_on(&self, bytes: Vec<u8>) -> Verdict {
        self.verdict_with(move |socket| {
            // A server's settings come unasked, and a client may wait for them.
            let settings = frame(SETTINGS, 0, 0, &[]);
            let rest = bytes.strip_prefix(settings.as_slice());
            if rest.is_some() {
                socket.write_all(&settings)?;
                read_request(socket)?;
            }
            socket.write_all(rest.unwrap_or(&bytes))?;
            socket.shutdown(std::net::Shutdown::Write)?;
            io::copy(socket, &mut io::sink()).map(drop)
        })
    }

    #[track_caller]
    fn verdict_with(
        &self,
        talk: impl Fn(&mut Socket) -> io::Result<()> + Clone + Send + 'static,
    ) -> Verdict {
        let _plugin = self.node.plugin();
        let _faulty = Listener::talking(self.node.socket(self.socket), talk);
        let verdict = self.server.check("");
        self.assert_recovers();
        verdict
    }

    #[track_caller]
    fn assert_recovers(&self) {
        let _plugin = self.node.plugin();
        self.server.check("").assert_serving();
    }

    /// A right reply, frame by frame: settings, their acknowledgement, headers, data, trailers.
    fn reply(&self) -> [Vec<u8>; 5] {
        let message = match self.socket {
            REGISTRATION => self.node.layout().info.encode_to_vec(),
            _ => Vec::new(),
        };
        let fields = [(":status", "200"), ("content-type", "application/grpc")];
        [
            frame(SETTINGS, 0, 0, &[]),
            frame(SETTINGS, ACK, 0, &[]),
            headers(1, 0, &fields),
            frame(DATA, 0, 1, &grpc_frame(&message)),
            headers(1, END_STREAM, &[("grpc-status", "0")]),
        ]
    }

    /// The verdict on a right reply in which `bytes` stand for the frames from `index` on.
    #[track_caller]
    fn verdict_on_ending(&self, index: usize, bytes: &[&[u8]]) -> Verdict {
        self.verdict_on([self.reply()[..index].concat(), bytes.concat()].concat())
    }
}

fn read_request(socket: &mut Socket) -> io::Result<()> {
    socket.read_exact(&mut [0; PREFACE.len()])?;
    while !Frame::read(socket)?.ends_stream() {}
    Ok(())
}

fn go_away(last_stream: u8, error: u8) -> Vec<u8> {
    frame(GOAWAY, 0, 0, &[0, 0, 0, last_stream, 0, 0, 0, error])
}

#[test]
fn silent_after_accept() {
    for stage in Stage::both() {
        let _plugin = stage.node.plugin();
        let _silent = Listener::silent(stage.node.socket(stage.socket));
        eventually("a timeout on that socket", || {
            let verdict = stage.server.check_within("", millis(300));
            verdict.assert_fails("timeout").contains(stage.socket)
        });
        stage.assert_recovers();
    }
}

#[test]
fn a_full_backlog() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve(&format!("{DRA} --timeout 1m"));
    let bound = Bound::new(node.socket(REGISTRATION));
    os::set_backlog(&bound.socket, 0);
    let _queued = node.socket(REGISTRATION).connect();

    let text = server.check_within("", millis(300)).assert_fails("timeout");
    assert_mentions(&text, &[REGISTRATION]);
    server.process.assert_comes_to_rest();

    // The same socket starts to accept.
    let _accepting = plugin.accept(bound);
    server.check("").assert_serving();
}

#[test]
fn hanging_up_at_once() {
    for stage in Stage::both() {
        let text = stage.verdict_with(|_| Ok(())).assert_fails("protocol");
        assert_mentions(&text, &[stage.socket]);
    }
}

#[test]
fn garbage() {
    let mut random = fastrand::Rng::with_seed(1);
    for stage in Stage::both() {
        for length in [1, 8, 9, 100, 5000, 100_000] {
            let garbage: Vec<_> = (0..length).map(|_| random.u8(..)).collect();
            for index in 0..5 {
                let verdict = stage.verdict_on_ending(index, &[&garbage]);
                verdict.assert_fails("protocol");
            }
        }
    }
}

#[test]
fn a_reply_cut_at_any_byte() {
    for stage in Stage::both() {
        let whole = stage.reply().concat();
        for length in 0..whole.len() {
            let verdict = stage.verdict_on(whole[..length].to_vec());
            let reason = verdict.reason();
            assert!(reason.starts_with("protocol: "), "at {length}: {reason}");
        }
        stage.verdict_on(whole).assert_serving();
    }
}

#[test]
fn goaway_at_any_moment() {
    for stage in Stage::both() {
        let reply = stage.reply();
        for index in 1..reply.len() {
            for ending in [go_away(0, 0), go_away(1, 0), go_away(1, 2)] {
                let verdict = stage.verdict_on_ending(index, &[&ending]);
                verdict.assert_fails("protocol");
            }
        }
        // A graceful one promises to finish our call.
        for index in 1..=reply.len() {
            let ending = [&go_away(1, 0)[..], &reply[index..].concat()];
            stage.verdict_on_ending(index, &ending).assert_serving();
        }
    }
}

#[test]
fn a_reply_that_is_http2_and_not_grpc() {
    for stage in Stage::both() {
        let [.., data, trailers] = stage.reply();
        let message = |bytes: &[u8]| frame(DATA, 0, 1, bytes);
        let no_trailers = frame(DATA, END_STREAM, 1, &[]);
        let no_status = headers(1, END_STREAM, &[("other", "0")]);
        let endings: [(&str, &[&[u8]]); 8] = [
            ("no trailers", &[&data, &no_trailers]),
            ("no status", &[&data, &no_status]),
            ("no message", &[&trailers]),
            ("two messages", &[&data, &data, &trailers]),
            (
                "half a message",
                &[&message(&[0, 0, 0, 0, 9, 1]), &trailers],
            ),
            ("compressed", &[&message(&[1, 0, 0, 0, 0]), &trailers]),
            ("oversize", &[&message(&[0, 0xff, 0xff, 0xff, 0xff])]),
            ("reset", &[&data, &frame(RST_STREAM, 0, 1, &[0, 0, 0, 2])]),
        ];
        for (fault, ending) in endings {
            let verdict = stage.verdict_on_ending(3, ending);
            let reason = verdict.reason();
            assert!(reason.starts_with("protocol: "), "{fault}: {reason}");
        }
        let not_found = headers(1, END_STREAM, &[(":status", "404")]);
        assert_mentions(stage.verdict_on_ending(2, &[&not_found]).reason(), &["404"]);
    }
}

#[test]
fn a_message_that_is_not_protobuf() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve(DRA);
    plugin.set(GET_INFO, Ok(vec![0xff; 3]));
    server.check("").assert_fails("protocol");
    plugin.answer(GET_INFO, node.layout().info);
    server.check("").assert_serving();
}

#[test]
fn an_oversize_reply_does_not_spoil_the_next() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve(DRA);
    let idle_kib = server.process.resident_kib();
    plugin.set(PREPARE, Ok(vec![0; 32 << 20]));
    server.check("").assert_fails("protocol");
    plugin.answer(PREPARE, ());
    server.check("").assert_serving();
    server.process.assert_within_memory_limit(idle_kib);
}

#[test]
fn a_peer_that_talks_without_end_starves_no_other_check() {
    let node = Node::new();
    let _plugin = node.plugin();
    let endless = |opening: Vec<u8>, repeated: Vec<u8>| {
        move |socket: &mut Socket| {
            let mut replies = socket.try_clone()?;
            std::thread::spawn(move || io::copy(&mut replies, &mut io::sink()));
            socket.write_all(&opening)?;
            let batch = repeated.repeat(1000);
            (0..10_000).try_for_each(|_| socket.write_all(&batch))
        }
    };
    let pings = endless(frame(SETTINGS, 0, 0, &[]), frame(PING, 0, 0, &[0; 8]));
    let _pings = Listener::talking(node.socket("csi.sock"), pings);
    let fields = endless(b"HTTP/1.1 200 OK\r\n".into(), b"X: y\r\n".into());
    let fields = Listener::talking(loopback(), fields);
    let hints = endless(Vec::new(), b"HTTP/1.1 103 Early Hints\r\n\r\n".into());
    let hints = Listener::talking(loopback(), hints);

    let (fields, hints) = (&fields.address, &hints.address);
    let checks = format!("{DRA} {CSI} fields=http://{fields}/ hints=http://{hints}/");
    let server = node.serve(&checks);
    let idle_kib = server.process.resident_kib();
    for name in ["csi", "fields", "hints"] {
        let verdict = server.check_within(name, millis(200));
        let code = verdict.reason().split(':').next().unwrap();
        assert!(["timeout", "protocol"].contains(&code), "{verdict:?}");
        server.check(DRIVER).assert_serving();
    }
    server.process.assert_within_memory_limit(idle_kib);
}

#[test]
fn stopped_and_continued() {
    // The plugin needs a process of its own, so this test runs itself once more to play it.
    const PLUGIN_ROOT: &str = "STAND_IN_PLUGIN_ROOT";
    if let Some(root) = env::var_os(PLUGIN_ROOT) {
        return Layout::plain(Path::new(&root), DRIVER).run_as_process();
    }
    let node = Node::new();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["faulty_plugins::stopped_and_continued", "--nocapture"]);
    let plugin = Process::spawn(command.env(PLUGIN_ROOT, node.root()));
    plugin.await_stdout("plugin is up");

    let server = node.serve(&format!("{DRA} --timeout 4s"));
    // Stopped before the first connection, and then under a kept one until the run has expired.
    for patience in [300, 20_000] {
        plugin.signal(libc::SIGSTOP);
        eventually("stopped", || plugin.is_stopped());
        let verdict = server.check_within("", millis(patience));
        assert_mentions(&verdict.assert_fails("timeout"), &["GetInfo"]);
        plugin.signal(libc::SIGCONT);
        server.check("").assert_serving();
    }
}
