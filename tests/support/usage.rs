//! What a process costs, as /proc tells it.

use std::fs;
use std::time::Duration;

use super::node::binary_is_release;
use super::process::Process;
use super::{eventually, leave_time, millis};

const MEMORY_LIMIT_KIB: u64 = 12 * 1024;

impl Process {
    pub fn resident_kib(&self) -> u64 {
        self.status_number("VmRSS")
    }

    pub fn peak_resident_kib(&self) -> u64 {
        self.status_number("VmHWM")
    }

    pub fn threads(&self) -> u64 {
        self.status_number("Threads")
    }

    pub fn descriptors(&self) -> usize {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.pid()));
        entries.unwrap().count()
    }

    /// Rises each time that the process goes back to sleep.
    pub fn wake_ups(&self) -> u64 {
        self.status_number("voluntary_ctxt_switches")
    }

    pub fn cpu_time(&self) -> Duration {
        let stat = self.proc_file("stat");
        let after_name = stat.rsplit_once(") ").unwrap().1.split(' ');
        let user_and_system = after_name.skip(11).take(2);
        let ticks = user_and_system.map(|ticks| ticks.parse::<u64>().unwrap());
        millis(10 * ticks.sum::<u64>())
    }

    /// Whether a stop signal has reached every thread.
    pub fn is_stopped(&self) -> bool {
        let mut tasks = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap();
        tasks.all(|task| {
            let status = fs::read_to_string(task.unwrap().path().join("status"));
            status.is_ok_and(|status| status.contains("(stopped)"))
        })
    }

    /// Waits for a stretch of time in which the process uses next to no CPU.
    #[track_caller]
    pub fn assert_comes_to_rest(&self) {
        eventually("the loop rests", || {
            let before = self.cpu_time();
            leave_time();
            // A loop that spins is always runnable, however little CPU the machine gives it.
            self.cpu_time() - before <= millis(20) && self.status("State").starts_with('S')
        });
    }

    /// A release binary stays under the documented limit. Any other has more code resident, so
    /// the limit applies to its growth over `idle_kib`.
    #[track_caller]
    pub fn assert_within_memory_limit(&self, idle_kib: u64) {
        self.assert_peak_under(MEMORY_LIMIT_KIB, idle_kib);
    }

    /// As [`Self::assert_within_memory_limit`], for another limit.
    #[track_caller]
    pub fn assert_peak_under(&self, limit_kib: u64, idle_kib: u64) {
        let allowance = match binary_is_release() {
            true => limit_kib,
            false => limit_kib + idle_kib,
        };
        let peak = self.peak_resident_kib();
        println!("peak RSS {peak} KiB, idle {idle_kib} KiB");
        assert!(peak < allowance, "{peak} KiB is over {allowance} KiB");
    }

    pub fn status(&self, field: &str) -> String {
        let status = self.proc_file("status");
        let value = |line: &str| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().into());
        status.lines().find_map(value).expect("the process is dead")
    }

    fn status_number(&self, field: &str) -> u64 {
        self.status(field).trim_end_matches(" kB").parse().unwrap()
    }

    fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.pid())).unwrap()
    }
}
