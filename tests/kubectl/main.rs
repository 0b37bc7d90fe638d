//! Black-box tests of `kubectl plugprobe`. `KUBECTL_PLUGPROBE_BIN` names another binary to test.

#![cfg(feature = "kubectl")]

mod blame;
mod input;
mod made;
mod nodes;
mod objects;
mod reading;
mod real;
mod reports;
mod run;
