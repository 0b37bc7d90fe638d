//! The seeds of a random test.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `schedule` for `NAME_SCHEDULES` seeds, from `NAME_SEED` on, and returns how many those were.
/// A failure names its seed.
pub fn each_seed(name: &str, usual_count: u64, schedule: &mut dyn FnMut(u64)) -> u64 {
    let setting = |suffix, default| {
        std::env::var(format!("{name}_{suffix}")).map_or(default, |text| text.parse().unwrap())
    };
    let (first, count) = (setting("SEED", 0), setting("SCHEDULES", usual_count));
    for seed in first..first + count {
        let outcome = catch_unwind(AssertUnwindSafe(|| schedule(seed)));
        assert!(outcome.is_ok(), "{name}_SEED={seed}");
    }
    count
}
