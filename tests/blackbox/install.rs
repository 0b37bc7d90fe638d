//! The `install` command.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::DRA;
use crate::support::node::{Node, binary, binary_is_wrapper};
use crate::support::process::run;

#[test]
fn the_copy_is_whole_and_anyone_may_run_it_whatever_the_umask() {
    let node = Node::new();
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"umask 077 && exec "$0" install plugins/probe"#]);
    run(command.arg(binary()).env_clear().current_dir(node.root())).assert_exit(0);
    let copy = node.path("plugins/probe");
    let mode = fs::metadata(&copy).unwrap().permissions().mode();
    assert_eq!(mode & 0o7777, 0o755);
    assert_eq!(fs::read_dir(node.path("plugins")).unwrap().count(), 1);
    if !binary_is_wrapper() {
        assert!(fs::read(&copy).unwrap() == fs::read(binary()).unwrap());
        Node::with_binary(copy).run("--version").assert_exit(0);
    }
}

#[test]
fn an_old_file_is_replaced_in_one_step_and_not_written_over() {
    let node = Node::new();
    let path = node.write("probe", "old");
    fs::hard_link(&path, node.path("still-open")).unwrap();
    node.run("install probe").assert_exit(0);
    assert!(fs::read(path).unwrap().starts_with(b"\x7fELF"));
    assert_eq!(fs::read(node.path("still-open")).unwrap(), b"old");
}

#[test]
fn a_copy_that_is_running_can_be_replaced_even_by_itself() {
    if binary_is_wrapper() {
        return crate::support::skip("the binary is behind an emulator");
    }
    let volume = Node::new();
    volume.run("install probe").assert_exit(0);
    let node = Node::with_binary(volume.path("probe"));
    let server = node.serve(DRA);
    let line = format!("install {}", volume.path("probe").display());
    node.run(&line).assert_exit(0);
    server.check("").assert_fails("missing");
    node.run("--version").assert_exit(0);
}

#[test]
fn a_path_that_cannot_be_written_is_named() {
    let node = Node::new();
    node.write("file", "");
    node.run("install $ROOT/file/probe")
        .assert_refused(&["file/probe"]);
}
