//! `make demo`: the real `serve` beside a stand-in DRA plugin that is killed and comes back.
//! Any answer other than the one announced ends it with a failing status.

#[path = "../support/mod.rs"]
#[allow(dead_code, reason = "only the black-box suite uses all of it")]
mod support;

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode};

use support::client::Verdict;
use support::node::Node;
use support::plugin::{DRIVER, Layout};
use support::process::Process;
use support::server::Server;

const AS_PLUGIN: &str = "--stand-in-plugin";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    match arguments.as_slice() {
        [flag, root] if flag == AS_PLUGIN => {
            Layout::plain(Path::new(root), DRIVER).run_as_process();
        }
        [binary] if Path::new(binary).is_file() => demonstrate(&Node::with_binary(binary.into())),
        _ => {
            eprintln!("usage: demo PATH_TO_PLUGPROBE");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn demonstrate(node: &Node) {
    println!("1. Start a stand-in DRA plugin, and plugprobe beside it.");
    let plugin = start_plugin(node);
    let root = node.root().display();
    println!("   $ KUBELET_ROOT={root} plugprobe serve --listen 127.0.0.1:0 dra:{DRIVER}");
    let server = node.serve(&format!("dra:{DRIVER}"));
    ask(&server).assert_serving();

    println!("\n2. Kill the plugin. Its socket files stay behind.");
    println!("   $ kill -KILL {}", plugin.pid());
    plugin.stop(libc::SIGKILL);
    ask(&server).assert_fails("refused");

    println!("\n3. Bring it back. The very next check passes.");
    let _plugin = start_plugin(node);
    ask(&server).assert_serving();

    println!("\n4. Stop plugprobe. It logged only the changes:");
    for line in server.stop().stderr.lines() {
        println!("   {line}");
    }
}

fn start_plugin(node: &Node) -> Process {
    let mut command = Command::new(env::current_exe().unwrap());
    let plugin = Process::spawn(command.arg(AS_PLUGIN).arg(node.root()));
    plugin.await_stdout("plugin is up");
    println!("   {DRIVER} runs as process {}", plugin.pid());
    plugin
}

fn ask(server: &Server) -> Verdict {
    let verdict = server.check("liveness");
    print!("   gRPC health check on {}: ", server.address);
    match &verdict {
        Verdict::Serving => println!("SERVING"),
        Verdict::NotServing(reason) => println!("NOT_SERVING\n   {reason}"),
    }
    verdict
}
