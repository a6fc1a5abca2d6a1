//! A user's own protocol under every command: the chain replication example, as the tutorial runs it.

use crate::cluster::find_free_ports;
use crate::support::{BackgroundProcess, CommandOutput, RPSTAR, TestDirectory, collect_strings, run, wait_until};
use std::path::{Path, PathBuf};
use std::process::Command;

const SCENARIO: &str = include_str!("../src/cli/examples/chain.toml");

/// `ci/tutorial` builds the example outside the workspace, and names that program in `RPSTAR_CHAIN_PROGRAM`.
fn create_command(arguments: &str) -> Command {
    let example = || Path::new(RPSTAR).with_file_name("examples/chain_replication");
    let program = std::env::var_os("RPSTAR_CHAIN_PROGRAM").map_or_else(example, PathBuf::from);
    assert!(program.exists(), "{} is missing: run `cargo build --examples`", program.display());
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace());
    command
}

fn run_chain(directory: &TestDirectory, arguments: &str) -> CommandOutput {
    directory.run_command(&mut create_command(arguments))
}

#[test]
fn the_chain_is_verified_with_the_properties_that_come_free() {
    let directory = TestDirectory::new();
    directory.write("chain.toml", SCENARIO);
    let report = run_chain(&directory, "check chain.toml --json").assert_exit_code(0).parse_json();
    let names = collect_strings(&report["scenarios"][0]["properties"], "name");
    let expected = ["no-lost-write", "linearizable", "expected-results", "tail-follows-head", "requests-answered"];
    assert_eq!(names[..expected.len()], expected);
    run_chain(&directory, "simulate chain.toml --seeds 20").assert_exit_code(0);
    run_chain(&directory, "simulate --protocol chain --seeds 20").assert_exit_code(0);
}

#[test]
fn check_and_simulate_find_the_bug_and_its_traces_replay() {
    let directory = TestDirectory::new();
    directory.write("bug.toml", SCENARIO.replace("\"chain\"", "\"chain-early-ack\""));
    let output = run_chain(&directory, "check bug.toml --property linearizable").assert_exit_code(1);
    output.assert_prints("read a = absent at step 6, but client 0's put a 1 was acknowledged at step 3");
    run_chain(&directory, "replay rpstar-traces/bug.linearizable.json").assert_exit_code(1);
    let mut explorer =
        BackgroundProcess::start(create_command("explore bug.toml --no-open").current_dir(directory.path()));
    assert_eq!(minreq::get(explorer.wait_for_line("http://")).send().unwrap().status_code, 200);
    for target in ["bug.toml", "--protocol chain-early-ack"] {
        let report = run_chain(&directory, &format!("simulate {target} --seeds 20 --json")).assert_exit_code(1);
        let replay = format!("replay {}", report.parse_json()["failures"][0]["trace"].as_str().unwrap());
        run_chain(&directory, &replay).assert_exit_code(1);
    }
}

#[test]
fn real_nodes_serve_keep_their_writes_across_a_restart_and_pass_an_audit() {
    let directory = TestDirectory::new();
    let request = |arguments: &str| run_chain(&directory, &format!("{arguments} --cluster demo --record"));
    let start_nodes = || {
        let nodes = BackgroundProcess::start(create_command("up demo --record").current_dir(directory.path()));
        wait_until(|| request("status --timeout 200ms").code == 0);
        nodes
    };
    let init = format!("init demo --protocol chain --nodes 3 --port {}", find_free_ports());
    run_chain(&directory, &init).assert_exit_code(0);
    let nodes = start_nodes();
    ["put alice admin", "put bob guest", "del bob"].into_iter().for_each(|it| _ = request(it).assert_exit_code(0));
    request("put alice guest --if-absent").assert_exit_code(1);
    drop(nodes);
    request("status --timeout 200ms").assert_exit_code(3);
    let nodes = start_nodes();
    request("get alice").assert_exit_code(0).assert_prints("admin");
    assert_eq!(request("scan").assert_exit_code(0).stdout, "alice\tadmin\n");
    request("bench put --requests 50 --keys 10").assert_exit_code(0);
    drop(nodes);
    run_chain(&directory, "audit demo").assert_exit_code(0);
    run_chain(&directory, "add-node --cluster demo").assert_rejects("protocol `chain` has a fixed set of nodes");
    directory.run("status --cluster demo").assert_rejects("the protocols are rp-n, rp-c, rp-s and moulinette");
}

#[test]
fn torture_finds_the_bug_and_no_violation_without_it() {
    let directory = TestDirectory::new();
    let run_torture = |protocol| {
        run_chain(&directory, &format!("torture --protocol {protocol} --duration 3s --seed 1 --keep {protocol} --json"))
    };
    // A busy machine may answer too few requests for a pass, which is exit code 3.
    let correct = run_torture("chain");
    assert!(matches!(correct.code, 0 | 3) && correct.parse_json()["flaw"].is_null(), "{correct:?}");
    run_torture("chain-early-ack").assert_exit_code(1);
}

#[test]
fn an_unknown_protocol_is_refused_with_those_that_the_program_has() {
    run("simulate --protocol chain").assert_rejects("the protocols are rp-n, rp-c, rp-s and moulinette");
    run_chain(&TestDirectory::new(), "simulate --protocol chian")
        .assert_rejects("moulinette, chain and chain-early-ack");
}
