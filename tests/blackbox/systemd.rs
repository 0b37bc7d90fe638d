//! Notifications on `NOTIFY_SOCKET`.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::Command;
use std::time::Instant;

use crate::CSI;
use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, Plugin};
use crate::support::server::Server;
use crate::support::{PATIENCE, leave_time};

struct Manager(UnixDatagram);

impl Manager {
    fn listen(node: &Node, command: &mut Command) -> Self {
        command.env("NOTIFY_SOCKET", node.path("notify"));
        Self(UnixDatagram::bind(node.path("notify")).unwrap())
    }

    /// Reads on until a notification holds `text`.
    #[track_caller]
    fn expect(&self, text: &str) -> String {
        self.0.set_read_timeout(Some(PATIENCE)).unwrap();
        let start = Instant::now();
        let messages = std::iter::from_fn(|| self.receive());
        let mut in_time = messages.take_while(|_| start.elapsed() < PATIENCE);
        in_time.find(|message| message.contains(text)).expect(text)
    }

    fn drain(&self) -> String {
        self.0.set_nonblocking(true).unwrap();
        let messages: Vec<_> = std::iter::from_fn(|| self.receive()).collect();
        self.0.set_nonblocking(false).unwrap();
        messages.join("\n")
    }

    fn receive(&self) -> Option<String> {
        let mut buffer = [0; 4096];
        let length = self.0.recv(&mut buffer).ok()?;
        Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
    }
}

fn supervised(node: &Node, options: &str, variables: &[(&str, &str)]) -> (Manager, Server) {
    let mut command = node.serve_command(&format!("{CSI} {options}"));
    let manager = Manager::listen(node, command.envs(variables.iter().copied()));
    let server = Server::start(&mut command);
    manager.expect("READY=1");
    (manager, server)
}

const WATCHDOG: (&str, &str) = ("WATCHDOG_USEC", "400000");

#[test]
fn ready_comes_whatever_the_plugins_state_and_status_on_each_change() {
    let node = Node::new();
    let (manager, server) = supervised(&node, "", &[]);
    server.check("").assert_fails("missing");
    assert!(manager.expect("missing: ").contains("STATUS="));
    server.check("").assert_fails("missing");
    assert_eq!(manager.drain(), "");

    let plugin = Plugin::csi(&node.path("csi.sock"), None);
    server.check("").assert_serving();
    assert!(!manager.expect("STATUS=").contains("missing"));
    leave_time();
    assert_eq!((manager.drain().as_str(), plugin.count(CSI_PROBE)), ("", 1));
}

#[test]
fn the_watchdog_is_fed_for_as_long_as_liveness_passes() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), None);
    let (manager, _server) = supervised(&node, "--interval 50ms", &[WATCHDOG]);
    for _ in 0..3 {
        manager.expect("WATCHDOG=1");
    }
    plugin.set_ready(false);
    manager.expect("not-ready: ");
    plugin.await_calls(CSI_PROBE, plugin.count(CSI_PROBE) + 5);
    assert!(!manager.drain().contains("WATCHDOG=1"));
    plugin.set_ready(true);
    manager.expect("WATCHDOG=1");
}

#[test]
fn the_watchdog_is_fed_during_the_grace_and_however_long_the_interval() {
    let node = Node::new();
    let (manager, _server) = supervised(&node, "--grace 1h --interval 1h", &[WATCHDOG]);
    for _ in 0..3 {
        manager.expect("WATCHDOG=1");
    }
}

#[test]
fn a_watchdog_meant_for_another_process_is_left_alone() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), None);
    let (manager, _server) = supervised(&node, "", &[WATCHDOG, ("WATCHDOG_PID", "1")]);
    leave_time();
    assert!(!manager.drain().contains("WATCHDOG=1"));
    assert_eq!(plugin.count(CSI_PROBE), 0);
}

#[test]
fn an_abstract_socket_works() {
    let node = Node::new();
    let name = node.root().to_str().unwrap();
    let address = SocketAddr::from_abstract_name(name).unwrap();
    let manager = Manager(UnixDatagram::bind_addr(&address).unwrap());
    let mut command = node.serve_command(CSI);
    let _server = Server::start(command.env("NOTIFY_SOCKET", format!("@{name}")));
    manager.expect("READY=1");
}

#[test]
fn a_manager_that_does_not_read_or_is_gone_stops_nothing() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), None);
    let (manager, server) = supervised(&node, "", &[]);
    // More changes than a socket's queue holds.
    for change in 0..600 {
        plugin.set_ready(change % 2 == 0);
        assert_eq!(server.get("/readyz").status == 200, change % 2 == 0);
    }
    drop(manager);
    plugin.set_ready(true);
    server.check("").assert_serving();
    server.stop();
}

#[test]
fn the_status_is_not_serving_while_one_check_has_never_passed() {
    let node = Node::new();
    let _plugin = Plugin::csi(&node.path("csi.sock"), None);
    let (manager, server) = supervised(&node, "late=csi:$ROOT/late.sock", &[]);
    server.check("csi").assert_serving();
    assert_eq!(manager.expect("STATUS="), "STATUS=late: not checked yet");
    let _late = Plugin::csi(&node.path("late.sock"), None);
    server.check("late").assert_serving();
    assert_eq!(manager.expect("STATUS="), "STATUS=SERVING");
}

#[test]
fn what_could_not_be_sent_is_logged_once_and_sent_later() {
    let node = Node::new();
    let mut command = node.serve_command(CSI);
    let server = Server::start(command.env("NOTIFY_SOCKET", node.path("notify")));
    server.process.await_log("cannot notify systemd");
    server.check("").assert_fails("missing");
    leave_time();
    let manager = Manager::listen(&node, &mut command);
    manager.expect("READY=1");
    manager.expect("STATUS=csi: NOT_SERVING: missing: ");
    assert_eq!(server.stop().stderr.matches("cannot notify").count(), 1);
}

#[test]
fn a_watchdog_with_no_socket_gets_one_warning() {
    let node = Node::new();
    for (micros, warnings) in [("1000000", 1), ("0", 0), ("", 0)] {
        let mut command = node.serve_command(CSI);
        let log = Server::start(command.env("WATCHDOG_USEC", micros))
            .stop()
            .stderr;
        assert_eq!(log.matches("NOTIFY_SOCKET").count(), warnings, "{log}");
    }
}

#[test]
fn a_watchdog_on_plugprobe_itself_is_fed_whatever_the_checks_say() {
    let node = Node::new();
    let options = "--watchdog plugprobe/self --interval 20ms";
    let (manager, _server) = supervised(&node, options, &[WATCHDOG]);
    manager.expect("STATUS=csi: NOT_SERVING: missing: ");
    manager.drain();
    for _ in 0..3 {
        manager.expect("WATCHDOG=1");
    }
}

#[test]
fn the_watchdog_can_follow_one_check_and_a_wrong_name_is_refused() {
    let node = Node::new();
    let (manager, _server) = supervised(&node, "flag=file:flag --watchdog flag", &[WATCHDOG]);
    manager.expect("bad-file: ");
    leave_time();
    assert!(!manager.drain().contains("WATCHDOG=1"));
    node.write("flag", "");
    manager.expect("WATCHDOG=1");
    let outcome = node.run(&format!("serve --listen 127.0.0.1:0 {CSI} --watchdog self"));
    outcome.assert_refused(&["--watchdog", "plugprobe/self"]);
}

#[test]
fn a_watchdog_that_no_check_can_starve_gets_a_warning() {
    for (arguments, warnings) in [
        ("plugins:", 1),
        ("plugins: --watchdog plugprobe/self", 0),
        ("plugins: --watchdog readiness", 0),
        ("plugins: dra:a", 0),
    ] {
        let node = Node::new();
        let mut command = node.serve_command(arguments);
        let _manager = Manager::listen(&node, command.envs([WATCHDOG]));
        let log = Server::start(&mut command).stop().stderr;
        assert_eq!(
            log.matches("follows plugprobe alone").count(),
            warnings,
            "{log}"
        );
    }
}

#[test]
fn a_registry_that_is_not_mounted_does_not_starve_the_watchdog() {
    let node = Node::new();
    std::fs::remove_dir(node.path("plugins_registry")).unwrap();
    let mut command = node.serve_command(crate::DRA);
    let manager = Manager::listen(&node, command.envs([WATCHDOG]));
    let _server = Server::start(&mut command);
    manager.expect("WATCHDOG=1");
}
