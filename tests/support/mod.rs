//! What the black-box tests, the soak and the demo share: a scratch node, the binary as a
//! process, stand-in peers and clients. Include it with `#[path]`.

pub mod call;
pub mod client;
pub mod http;
pub mod node;
pub mod os;
pub mod peer;
pub mod plugin;
pub mod pod_resources;
pub mod process;
pub mod server;
pub mod socket;
pub mod usage;
pub mod wire;

use std::io::{self, Write};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

/// The longest wait for something that must happen. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).enable_all().build().unwrap()
});

/// Runs a future to its end, which must come within [`PATIENCE`].
#[track_caller]
pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME
        .block_on(async { tokio::time::timeout(PATIENCE, future).await })
        .expect("no answer")
}

/// Polls until `probe` gives a value, for at most [`PATIENCE`].
pub fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(value) = probe() {
            return Some(value);
        }
        thread::sleep((start.elapsed() / 8).clamp(millis(1), millis(50)));
    }
    None
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let held = poll(|| holds().then_some(()));
    assert!(held.is_some(), "never happened: {what}");
}

/// Leaves time for something that must not happen. A slow machine cannot make that fail.
pub fn leave_time() {
    thread::sleep(millis(300));
}

/// Says that a test, or a part of it, cannot run here. In CI that fails it.
#[track_caller]
pub fn skip(reason: &str) {
    let is_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
    assert!(!is_ci, "skipped in CI: {reason}");
    // The test harness would hide `eprintln!`.
    let test = thread::current().name().unwrap_or("a test").to_owned();
    let _ = writeln!(io::stderr(), "skipped: {test}: {reason}");
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no {word:?} in {text:?}");
    }
}

/// The TEXT of a reason, which must read `CODE: TEXT` with this code.
#[track_caller]
pub fn reason_text(reason: &str, code: &str) -> String {
    match reason.split_once(": ") {
        Some((found, text)) if found == code && !text.is_empty() => text.to_owned(),
        _ => panic!("expected the code {code:?} in {reason:?}"),
    }
}
