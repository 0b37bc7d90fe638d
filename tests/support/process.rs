//! A child process whose output is collected, and what it left when it ended.

use std::io::Read;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::{assert_mentions, os, poll, reason_text};

/// Killed when dropped.
pub struct Process {
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::adopt(piped(command).spawn().unwrap())
    }

    /// Starts the command as process 1, if a PID namespace can be made.
    pub fn spawn_as_init(command: &mut Command) -> Option<Self> {
        // A thread that has unshared can start no more threads, so use one that ends at once.
        let spawn = || os::unshare_pids().then(|| piped(command).spawn().unwrap());
        thread::scope(|scope| scope.spawn(spawn).join().unwrap()).map(Self::adopt)
    }

    /// Collects whichever outputs of the child are piped.
    pub fn adopt(mut child: Child) -> Self {
        Self {
            stdout: Capture::start(child.stdout.take()),
            stderr: Capture::start(child.stderr.take()),
            child,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: i32) {
        os::signal(self.pid(), signal);
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Standard error so far, in whole lines.
    pub fn log(&self) -> String {
        let mut log = self.stderr.text();
        log.truncate(log.rfind('\n').map_or(0, |end| end + 1));
        log
    }

    /// Waits for a line of the log that holds `text`, and returns that line.
    #[track_caller]
    pub fn await_log(&self, text: &str) -> String {
        let find = || Some(self.log().lines().find(|l| l.contains(text))?.to_owned());
        poll(find).unwrap_or_else(|| panic!("no {text:?} in the log"))
    }

    #[track_caller]
    pub fn await_stdout(&self, text: &str) {
        super::eventually(text, || self.stdout.text().contains(text));
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let status = poll(|| self.child.try_wait().unwrap()).expect("the process does not end");
        Outcome {
            status,
            stdout: self.stdout.finish(),
            stderr: self.stderr.finish(),
        }
    }

    #[track_caller]
    pub fn stop(self, signal: i32) -> Outcome {
        self.signal(signal);
        self.finish()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let ended = self.child.try_wait();
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("process {} ({ended:?}) logged:\n{}", self.pid(), self.log());
        }
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> Outcome {
    Process::spawn(command).finish()
}

fn piped(command: &mut Command) -> &mut Command {
    let pipe = Stdio::piped;
    command.stdin(pipe()).stdout(pipe()).stderr(pipe())
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    fn start(pipe: Option<impl Read + Send + 'static>) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = bytes.clone();
        let reader = pipe.map(|mut pipe| {
            thread::spawn(move || {
                let mut chunk = [0; 4096];
                while let Ok(count @ 1..) = pipe.read(&mut chunk) {
                    sink.lock().unwrap().extend(&chunk[..count]);
                }
            })
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    fn finish(&mut self) -> String {
        if let Some(reader) = self.reader.take() {
            reader.join().unwrap();
        }
        self.text()
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn assert_exit(&self, code: i32) -> &Self {
        assert_eq!(self.status.code(), Some(code), "{self:#?}");
        self
    }

    /// For `check`: every line says SERVING.
    #[track_caller]
    pub fn assert_serving(&self) {
        self.assert_exit(0);
        let serving = self.stdout.lines().all(|line| line.ends_with(": SERVING"));
        assert!(serving && !self.stdout.is_empty(), "{self:#?}");
    }

    /// For `check` with one check: its line and exit status are those of `code`. Gives the TEXT.
    #[track_caller]
    pub fn assert_fails(&self, code: &str) -> String {
        self.assert_exit(exit_status_of(code));
        assert_eq!(self.stdout.lines().count(), 1, "{self:#?}");
        let (_, reason) = self.stdout.split_once(": NOT_SERVING: ").unwrap();
        reason_text(reason.trim_end_matches('\n'), code)
    }

    /// Exit 1, and a single line on standard error that holds all of `words`.
    #[track_caller]
    pub fn assert_refused(&self, words: &[&str]) {
        self.assert_exit(1);
        assert_eq!(self.stdout, "");
        assert_eq!(self.stderr.lines().count(), 1, "{self:#?}");
        assert_mentions(&self.stderr, words);
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).expect(&self.stdout)
    }
}

fn exit_status_of(code: &str) -> i32 {
    match code {
        "missing" | "not-a-socket" | "refused" | "denied" => 2,
        "timeout" | "busy" | "protocol" | "rpc-error" | "slow" => 3,
        "mismatch" | "not-ready" | "bad-file" => 4,
        "unregistered" | "unpublished" | "no-devices" | "claim-error" => 4,
        _ => panic!("{code} is not a reason code"),
    }
}
