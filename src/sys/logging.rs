//! Standard error and output, which may be closed or full.

use std::io::{self, Write};

use log::LevelFilter;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::model::text;

/// Under `PIPE_BUF`, so that a pipe with any room takes a whole line without blocking.
const LINE_LIMIT: usize = 3900;

/// Starts the log. `filter` is `RUST_LOG`, which `verbose` beats.
pub fn start(verbose: bool, filter: Option<&str>) {
    let mut builder = env_logger::Builder::new();
    builder.filter_level(if verbose {
        LevelFilter::Debug
    } else {
        LevelFilter::Info
    });
    if let (false, Some(filter)) = (verbose, filter) {
        builder.parse_filters(filter);
    }
    // No time stamp: container runtimes and journald add their own.
    builder.format(|line, record| {
        let message = text::one_line(&record.args().to_string(), LINE_LIMIT);
        writeln!(line, "{} {message}", record.level())
    });
    builder.target(env_logger::Target::Pipe(Box::new(LossyStderr {
        dropped: 0,
    })));
    // It fails only if there is a logger already.
    let _ = builder.try_init();
}

/// One line on standard error, outside the log.
pub fn say(line: &str) {
    let _ = io::stderr().write_all((text::one_line(line, LINE_LIMIT) + "\n").as_bytes());
}

/// A command's result. If nobody reads it, the exit status still tells.
pub fn print(output: &str) {
    let _ = io::stdout().write_all(output.as_bytes());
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

        // O_NONBLOCK would be simpler, but it is shared with whoever else holds the pipe.
        let stderr = io::stderr();
        let mut watched = [PollFd::new(&stderr, PollFlags::OUT)];
        let has_room = poll(&mut watched, Some(&Timespec::default())) == Ok(1);
        self.dropped = match has_room && rustix::io::write(&stderr, &output).is_ok() {
            true => 0,
            false => self.dropped.saturating_add(1),
        };
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
