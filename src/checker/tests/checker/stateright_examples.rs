//! The examples in stateright's package run with their calls of `checker` replaced, and pass their own assertions.
//!
//! They are compiled as one unoptimized program, against the libraries that this test was built with.

use serde_json::Value;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

const LIBRARIES: &[&str] =
    &["choice", "env_logger", "num_cpus", "pico_args", "rpstar_checker", "serde", "serde_json", "stateright"];

/// Counts that depend on the order in which stateright visits states, with the counts of this crate.
const ORDER_DEPENDENT_COUNTS: &[(&str, &str, &str)] = &[
    ("2pc", "unique_state_count(), 665)", "unique_state_count(), 508)"),
    ("single-copy-register", "unique_state_count(), 54)", "unique_state_count(), 28)"),
];

/// An example, its arguments, and a part of its output. With `test`, it runs the example's own tests.
const RUNS: &[(&str, &str, &str)] = &[
    ("2pc", "test", "passed"),
    ("2pc", "check 3", "unique=288,"),
    ("increment", "check 2", "Discovered \"fin\" counterexample Path[4]"),
    ("increment", "check-sym 2", "Discovered \"fin\" counterexample Path[4]"),
    ("increment_lock", "check 3", "unique=61,"),
    ("increment_lock", "check-sym 3", "unique=13,"),
    ("interaction", "check", "Done."),
    ("linearizable-register", "test", "passed"),
    ("lww-register", "check 2 4", "Done."),
    ("paxos", "test", "passed"),
    ("raft", "check 3 5", "Done."),
    ("single-copy-register", "test", "passed"),
    // Its state space is infinite, and it sets no limit.
    ("timers", "check", "Checking."),
];

fn run_command(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Cargo's record of each library in `LIBRARIES`. They are built already, so it compiles nothing.
fn list_libraries() -> Vec<Value> {
    let manifest =
        run_command(Command::new(env!("CARGO")).args(["locate-project", "--workspace", "--message-format=plain"]));
    let arguments = ["test", "--offline", "--no-run", "--test=checker", "--message-format=json", "--manifest-path"];
    let messages = run_command(Command::new(env!("CARGO")).args(arguments).arg(manifest.trim()));
    let messages = messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let messages = Vec::from_iter(messages);
    let list_candidates = |name: &str| {
        Vec::from_iter(
            messages.iter().filter(|message| message["target"]["name"] == name && message["filenames"].is_array()),
        )
    };
    let get_file = |message: &Value| PathBuf::from(message["filenames"][0].as_str().unwrap());
    // The build script's dependencies have the same names. The checker's metadata has the file name suffix of its own.
    let metadata = std::fs::read(get_file(list_candidates("rpstar_checker")[0]).with_extension("rmeta")).unwrap();
    let is_linked = |message: &&Value| {
        let file = get_file(message);
        let suffix = file.file_stem().unwrap().to_str().unwrap().rsplit('-').next().unwrap();
        metadata.windows(suffix.len()).any(|bytes| bytes == suffix.as_bytes())
    };
    let find_library = |name: &&str| match list_candidates(name)[..] {
        [only] => only.clone(),
        ref several => several.iter().copied().find(is_linked).unwrap().clone(),
    };
    LIBRARIES.iter().map(find_library).collect()
}

fn convert_example(name: &str, source: &str) -> String {
    let function = if source.contains("ActorModel") { "actor_checker" } else { "checker" };
    // The method form of `function(model)`.
    let mut source = source.replace(".checker()", &format!(".pass_to(rpstar_checker::compat::{function})"));
    source = source.replace("-> CheckerBuilder<", "-> rpstar_checker::compat::CheckerBuilder<");
    for (_, theirs, ours) in ORDER_DEPENDENT_COUNTS.iter().filter(|(example, ..)| *example == name) {
        assert!(source.contains(theirs));
        source = source.replace(theirs, ours);
    }
    let tests = source.split("#[test]\nfn ").skip(1).map(|rest| format!("{}();", rest.split('(').next().unwrap()));
    let tests = String::from_iter(tests);
    let source = source.replace("#[cfg(test)]", "").replace("#[test]", "");
    format!(
        r#"{source}
        use crate::PassTo;
        pub fn run() {{
            if std::env::args().any(|argument| argument == "test") {{ {tests} println!("passed") }} else {{ main().unwrap() }}
        }}"#
    )
}

fn build_program(directory: &Path) -> PathBuf {
    let mut rustc = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
    let mut examples = Vec::new();
    for library in list_libraries() {
        let name = library["target"]["name"].as_str().unwrap();
        let file = Path::new(library["filenames"][0].as_str().unwrap());
        rustc.arg(format!("--extern={name}={}", file.display())).arg("-L").arg(file.parent().unwrap());
        if name == "stateright" {
            let manifest = Path::new(library["manifest_path"].as_str().unwrap());
            examples.extend(manifest.with_file_name("examples").read_dir().unwrap().map(|entry| entry.unwrap().path()));
        }
    }
    let mut modules =
        "trait PassTo: Sized { fn pass_to<T>(self, f: fn(Self) -> T) -> T { f(self) } } impl<T> PassTo for T {}"
            .to_owned();
    let mut arms = String::new();
    for (index, example) in examples.iter().enumerate() {
        let name = example.file_stem().unwrap().to_str().unwrap();
        assert!(RUNS.iter().any(|run| run.0 == name), "`{name}` is not in RUNS");
        let source = convert_example(name, &std::fs::read_to_string(example).unwrap());
        std::fs::write(directory.join(format!("example_{index}.rs")), source).unwrap();
        write!(modules, "mod example_{index};").unwrap();
        write!(arms, "{name:?} => example_{index}::run(),").unwrap();
    }
    let main =
        format!(r#"{modules} fn main() {{ match &*std::env::var("EXAMPLE").unwrap() {{ {arms} _ => panic!() }} }}"#);
    std::fs::write(directory.join("main.rs"), main).unwrap();
    run_command(rustc.args(["--edition=2021", "--cap-lints=allow", "main.rs"]).current_dir(directory));
    directory.join("main")
}

#[test]
fn every_example_of_stateright_runs_with_one_changed_call() {
    let directory = tempfile::tempdir().unwrap();
    let program = build_program(directory.path());
    let mut failures = String::new();
    for &(name, arguments, expected) in RUNS {
        let mut command = Command::new(&program);
        command.env("EXAMPLE", name).env("RUST_BACKTRACE", "0").args(arguments.split(' '));
        let (is_success, output) = if expected == "Checking." {
            (true, read_progress(&mut command))
        } else {
            let output = command.output().unwrap();
            (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
        };
        if !is_success || !output.contains(expected) {
            writeln!(failures, "{name} {arguments}: expected `{expected}` in {output}").unwrap();
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

/// The output of a search that never ends, up to its second progress line.
fn read_progress(command: &mut Command) -> String {
    use std::io::BufRead;
    let mut child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let lines = std::io::BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
    let progress = lines.filter(|line| line.starts_with("Checking.")).nth(1);
    child.kill().and_then(|()| child.wait()).unwrap();
    progress.unwrap_or_default()
}
