use std::process::ExitCode;

fn main() -> ExitCode {
    plugprobe::run()
}
