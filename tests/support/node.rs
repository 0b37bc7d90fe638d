//! A scratch directory that stands for a node's kubelet root, and commands that run in it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use tempfile::TempDir;

use super::plugin::{DRIVER, Layout, Plugin};
use super::process::{Outcome, Process};
use super::server::Server;
use super::socket::Address;

pub struct Node {
    root: Arc<TempDir>,
    binary: PathBuf,
}

impl Node {
    pub fn new() -> Self {
        Self::with_binary(binary())
    }

    pub fn with_binary(binary: PathBuf) -> Self {
        let root = Arc::new(TempDir::new().unwrap());
        for directory in ["plugins", "plugins_registry", "device-plugins"] {
            fs::create_dir(root.path().join(directory)).unwrap();
        }
        let binary = std::path::absolute(binary).unwrap();
        Self { root, binary }
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root().join(relative)
    }

    pub fn socket(&self, relative: &str) -> Address {
        Address::Unix(self.path(relative))
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn layout(&self) -> Layout {
        Layout::plain(self.root(), DRIVER)
    }

    /// A healthy DRA plugin for [`DRIVER`].
    pub fn plugin(&self) -> Plugin {
        self.layout().start()
    }

    /// The binary with the words of `line`, where `$ROOT` stands for this node's directory. Its
    /// environment holds only `KUBELET_ROOT`, so no default leads to the machine's own kubelet.
    pub fn command(&self, line: &str) -> Command {
        let root = self.root().to_str().unwrap();
        let mut command = Command::new(&self.binary);
        command
            .args(line.split_whitespace().map(|w| w.replace("$ROOT", root)))
            .current_dir(root)
            .env_clear()
            .env("KUBELET_ROOT", root);
        command
    }

    pub fn spawn(&self, line: &str) -> Process {
        Process::spawn(&mut self.command(line))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        self.spawn(line).finish()
    }

    /// `serve` with these arguments, on a free loopback port.
    pub fn serve_command(&self, arguments: &str) -> Command {
        self.command(&format!("serve --listen 127.0.0.1:0 {arguments}"))
    }

    #[track_caller]
    pub fn serve(&self, arguments: &str) -> Server {
        let mut server = Server::start(&mut self.serve_command(arguments));
        server.root = Some(Arc::clone(&self.root));
        server
    }
}

/// The binary under test. It may be a script that execs an emulator.
pub fn binary() -> PathBuf {
    let built = option_env!("CARGO_BIN_EXE_plugprobe").map(Into::into);
    let chosen = env::var_os("PLUGPROBE_BIN").filter(|path| !path.is_empty());
    std::path::absolute(chosen.or(built).expect("PLUGPROBE_BIN is not set")).unwrap()
}

pub fn binary_is_wrapper() -> bool {
    fs::read(binary()).unwrap().starts_with(b"#!")
}

/// Whether the binary is one that ships, so that the documented figures bind it.
pub fn binary_is_release() -> bool {
    let is_chosen = env::var_os("PLUGPROBE_BIN").is_some_and(|path| !path.is_empty());
    is_chosen && !binary().iter().any(|part| part == "debug") && !binary_is_wrapper()
}
