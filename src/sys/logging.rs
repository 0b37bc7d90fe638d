//! Standard error and output, which may be closed or full.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU8, Ordering};

use log::LevelFilter;
use rustix::event::PollFlags;

use super::ready::is_ready;
use crate::text;

/// Under `PIPE_BUF`, so that a pipe with any room takes a whole line without blocking.
const LINE_LIMIT: usize = 3900;

/// Starts the log. `filter` is `RUST_LOG`, which `verbose` beats.
pub fn start(verbose: bool, filter: Option<&str>) {
    // env_logger's own parsing would report a bad filter with a write that can block or panic.
    let mut levels = env_filter::Builder::new();
    levels.filter_level(if verbose {
        LevelFilter::Debug
    } else {
        LevelFilter::Info
    });
    let filter = filter.filter(|_| !verbose).unwrap_or_default();
    let is_usable = levels.try_parse(filter).is_ok();
    let levels = levels.build();
    log::set_max_level(levels.filter());

    let stderr = Box::new(LossyStderr { dropped: 0 });
    let logger = env_logger::Builder::new()
        .filter_level(LevelFilter::max())
        // No time stamp: container runtimes and journald add their own.
        .format(|line, record| {
            let message = text::one_line(&record.args().to_string(), LINE_LIMIT);
            writeln!(line, "{} {message}", record.level())
        })
        .target(env_logger::Target::Pipe(stderr))
        .build();
    // It fails only if there is a logger already.
    let _ = log::set_boxed_logger(Box::new(env_filter::FilteredLog::new(logger, levels)));
    if !is_usable {
        log::warn!("RUST_LOG is ignored: {} is no filter", text::quoted(filter));
    }
}

/// One line on standard error, outside the log. A slow reader is given a second, but one that has
/// stopped must not keep the process from exiting.
pub fn say(line: &str) {
    static PATIENCE: AtomicU8 = AtomicU8::new(1);
    let line = text::one_line(line, LINE_LIMIT) + "\n";
    if !write_stderr(line.as_bytes(), PATIENCE.load(Ordering::Relaxed)) {
        PATIENCE.store(0, Ordering::Relaxed);
    }
}

/// O_NONBLOCK would be simpler, but it is shared with whoever else holds the pipe.
fn write_stderr(line: &[u8], seconds: u8) -> bool {
    let stderr = io::stderr();
    is_ready(stderr.as_fd(), PollFlags::OUT, seconds) && rustix::io::write(&stderr, line).is_ok()
}

/// A command's result. If nobody reads it, the exit status still tells.
pub fn print(output: &dyn AsRef<[u8]>) {
    let _ = io::stdout().write_all(output.as_ref());
}

/// Drops lines rather than wait for a reader, and says how many once it can.
struct LossyStderr {
    dropped: u32,
}

impl Write for LossyStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut output = match self.dropped {
            0 => Vec::new(),
            count => {
                format!("WARN {count} log lines were dropped: standard error was full\n").into()
            }
        };
        output.extend_from_slice(line);
        self.dropped = match write_stderr(&output, 0) {
            true => 0,
            false => self.dropped.saturating_add(1),
        };
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
