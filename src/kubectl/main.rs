//! `kubectl plugprobe`. It is a crate of its own, so that the probe gains nothing from it.

fn main() -> std::process::ExitCode {
    eprintln!("kubectl-plugprobe: it has no commands yet");
    std::process::ExitCode::FAILURE
}
