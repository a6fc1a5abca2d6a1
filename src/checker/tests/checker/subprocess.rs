//! Runs a test's body in a process of its own, for what is per process: memory, file size limits, and servers.

use std::process::{Command, Stdio};

const CASE_VARIABLE: &str = "RPSTAR_TEST_CASE";

/// The case that this process is to run, if a test has started it.
pub fn get_child_case() -> Option<String> {
    std::env::var(CASE_VARIABLE).ok()
}

/// A command that runs the current test again, for `case`, after the shell commands in `setup`.
pub fn create_child_command(case: &str, setup: &str) -> Command {
    let test_name = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setup}\nexec \"$@\""), "sh"]).arg(std::env::current_exe().unwrap());
    command.args(["--exact", &test_name, "--nocapture", "--quiet", "--test-threads=2"]);
    command.env(CASE_VARIABLE, case).stdin(Stdio::null());
    command
}

pub fn assert_child_passes(case: &str, setup: &str) {
    let output = create_child_command(case, setup).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{case}: {text}");
}
