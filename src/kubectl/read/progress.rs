//! Collects what kubectl writes to standard error, and shows progress on a terminal once reading is slow.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::text::one_line;

const QUIET_TIME: Duration = Duration::from_secs(1);
const KEPT_LIMIT: usize = 64 * 1024;

/// Returns the text when kubectl closes it. `started` is when the first run of kubectl began.
pub fn follow(mut errors: impl Read + Send, activity: &str, started: Instant) -> String {
    let (sender, chunks) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = errors.read(&mut buffer) {
                _ = sender.send(String::from_utf8_lossy(buffer.split_at(length).0).into_owned());
            }
        });
        collect(&chunks, activity, started + QUIET_TIME)
    })
}

fn collect(chunks: &Receiver<String>, activity: &str, quiet_until: Instant) -> String {
    let mut text = String::new();
    loop {
        match chunks.recv_timeout(quiet_until.saturating_duration_since(Instant::now())) {
            Ok(chunk) => keep(&mut text, &chunk),
            Err(RecvTimeoutError::Disconnected) => return text,
            Err(RecvTimeoutError::Timeout) => break,
        }
    }
    // A login can be what takes the time, and the user must then see its prompt.
    show(&format!("{activity}...\n{text}"));
    for chunk in chunks {
        show(&chunk);
        keep(&mut text, &chunk);
    }
    text
}

fn keep(text: &mut String, chunk: &str) {
    if text.len() < KEPT_LIMIT {
        *text += chunk;
    }
}

fn show(text: &str) {
    let mut terminal = io::stderr();
    if terminal.is_terminal() {
        let lines: Vec<String> = text
            .split('\n')
            .map(|line| one_line(line.trim_end_matches('\r'), usize::MAX))
            .collect();
        _ = terminal.write_all(lines.join("\n").as_bytes());
    }
}
