//! libFuzzer around the target that `FUZZ_TARGET` names. It writes that target's seeds into
//! `FUZZ_CORPUS` first.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use plugprobe::fuzzing::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap();
    TARGETS
        .iter()
        .find(|target| target.name == name)
        .expect("no such target")
});

fn write_seeds() {
    let corpus = env::var("FUZZ_CORPUS").unwrap();
    for (number, seed) in TARGET.seeds.iter().enumerate() {
        fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.run)(input));
