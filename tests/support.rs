//! Runs the command in a directory of its own.

use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const RPSTAR: &str = env!("CARGO_BIN_EXE_rpstar");

/// Loses a write as published, to a key that is markup and a terminal escape.
pub const MARKUP_SCENARIO: &str = r#"protocol = "rp-n"
servers = 2
preload = ["0", "1"]
clients = [["put <b>x</b>\u001b 1", "put <b>x</b>\u001b 2"]]
"#;

pub struct TestDirectory(TempDir);

#[derive(Debug)]
pub struct CommandOutput {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl TestDirectory {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path().join(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    /// `arguments` are split at spaces.
    pub fn run(&self, arguments: &str) -> CommandOutput {
        self.run_command(Command::new(RPSTAR).args(arguments.split_whitespace()))
    }

    /// The file of the first counterexample that `check` finds with these arguments.
    pub fn save_counterexample(&self, arguments: &str) -> String {
        let report = self.run(&format!("check {arguments} --json")).assert_exit_code(1).parse_json();
        let properties = report["scenarios"][0]["properties"].as_array().unwrap();
        properties.iter().find_map(|property| property["trace"].as_str()).unwrap().to_owned()
    }

    pub fn start(&self, arguments: &str) -> BackgroundProcess {
        BackgroundProcess::start(Command::new(RPSTAR).args(arguments.split_whitespace()).current_dir(self.path()))
    }

    pub fn run_command(&self, command: &mut Command) -> CommandOutput {
        let output = command.current_dir(self.path()).output().unwrap();
        let decode = |bytes| String::from_utf8(bytes).unwrap();
        CommandOutput {
            code: output.status.code().unwrap(),
            stdout: decode(output.stdout),
            stderr: decode(output.stderr),
        }
    }
}

pub fn run(arguments: &str) -> CommandOutput {
    TestDirectory::new().run(arguments)
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no `{text}` in:\n{}", self.stdout);
        self
    }

    /// Asserts exit code 2, empty standard output, and `text` on standard error.
    #[track_caller]
    pub fn assert_rejects(self, text: &str) {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        assert_eq!(self.assert_exit_code(2).stdout, "");
    }

    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// The values of `key` in a JSON list of objects.
pub fn collect_strings<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}

/// Tests that need a tool pass without it, except that with `RPSTAR_REQUIRE_TOOLS` set they fail.
pub fn is_installed(tool: &str) -> bool {
    let is_installed = Command::new(tool).arg("--version").output().is_ok();
    assert!(is_installed || std::env::var_os("RPSTAR_REQUIRE_TOOLS").is_none(), "{tool} is not installed");
    is_installed
}

/// A process that is killed when this is dropped.
pub struct BackgroundProcess {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
}

impl BackgroundProcess {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    #[track_caller]
    pub fn wait_for_line(&mut self, text: &str) -> String {
        let mut lines = (&mut self.stdout).lines().map(Result::unwrap);
        lines.find(|line| line.contains(text)).unwrap_or_else(|| panic!("it ended without printing `{text}`"))
    }

    /// Waits for the process to close its standard output.
    pub fn read_remaining_output(&mut self) -> String {
        std::io::read_to_string(&mut self.stdout).unwrap()
    }
}

impl Drop for BackgroundProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The same as [`run_in_namespace`], with three hosts on a bridge.
pub fn run_on_bridge(script: &str) {
    run_in_namespace(&[include_str!("bridge.sh"), script].concat());
}

/// Runs a script in a network namespace of its own, where `$R` is the command.
pub fn run_in_namespace(script: &str) {
    let create_command = |script: &str| {
        let mut command = Command::new("unshare");
        // With a namespace of processes too, nothing outlives the script.
        command.args([
            "--map-root-user",
            "--net",
            "--mount",
            "--pid",
            "--fork",
            "--mount-proc",
            "--kill-child",
            "timeout",
            "120",
            "sh",
            "-euc",
        ]);
        command.arg(script).env("R", RPSTAR).env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command
    };
    if !create_command("ip link set lo up").output().is_ok_and(|output| output.status.success()) {
        assert!(std::env::var_os("RPSTAR_REQUIRE_TOOLS").is_none(), "network namespaces cannot be made");
        return;
    }
    TestDirectory::new().run_command(&mut create_command(script)).assert_exit_code(0);
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed().as_secs() < 60, "the condition did not hold within 60 s");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn get_doc_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name)
}

/// Compares a generated page of the manual with `content`, after rewriting it if `RPSTAR_UPDATE_DOCS` is set.
#[track_caller]
pub fn assert_up_to_date(name: &str, content: &str) {
    if std::env::var_os("RPSTAR_UPDATE_DOCS").is_some() {
        std::fs::write(get_doc_path(name), content).unwrap();
    }
    let is_up_to_date = std::fs::read_to_string(get_doc_path(name)).is_ok_and(|old| old == content);
    assert!(is_up_to_date, "docs/{name} is stale: run the tests with RPSTAR_UPDATE_DOCS=1");
}

/// Runs each case on a thread of its own, for cases that mostly wait. It panics if any of them does.
pub fn run_concurrently<T: Send>(cases: impl IntoIterator<Item = T>, run_case: impl Fn(T) + Sync) {
    std::thread::scope(|scope| cases.into_iter().for_each(|case| _ = scope.spawn(|| run_case(case))));
}
