use std::process::ExitCode;

/// musl's allocator maps and unmaps memory for every connection. glibc's builds use this one too,
/// so that the memory limits are measured once.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() -> ExitCode {
    plugprobe::run()
}
