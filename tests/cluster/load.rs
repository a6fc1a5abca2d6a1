//! `rpstar load`.

use super::test_cluster::{PROTOCOLS, TestCluster, generate_binary_records};
use crate::support::{RPSTAR, wait_until};
use serde_json::json;
use std::io::Write;
use std::process::{Command, Stdio};

#[test]
fn any_bytes_survive_scan_and_load_into_a_new_cluster() {
    let source = TestCluster::start_new(PROTOCOLS[2], 8);
    let records = generate_binary_records();
    source.put_all(&records);
    assert!(!source.run("scan").stdout.contains('\x1b'));
    for (scan_flags, load_flags) in [("--json", ""), ("", "--format tsv")] {
        let target = TestCluster::start_new(PROTOCOLS[3], 3);
        let source_directory = source.get_path("").display().to_string();
        let script =
            format!("$R scan --cluster {source_directory} {scan_flags} | $R load - {load_flags} --timeout 60s");
        target.run_script(&script).assert_exit_code(0).assert_prints("Loaded ");
        assert!(target.scan_all() == records, "{load_flags}");
    }
}

#[test]
fn load_accepts_a_bom_crlf_and_blank_lines_and_the_last_line_for_a_key_wins() {
    let cluster = TestCluster::start_new("moulinette", 3);
    let lines =
        String::from_iter((0..200).map(|number| format!(" {{\"value\": \"{number}\", \"key\": \"k\"}} \r\n\r\n")));
    let output = cluster.directory.write("in.jsonl", format!("\u{feff}{}", lines.trim_end())).run("load in.jsonl");
    output.assert_exit_code(0).assert_prints("Loaded 200 records.");
    assert_eq!(cluster.run("get k").stdout, "199");
}

#[test]
fn tables_as_spreadsheets_and_editors_save_them_give_the_same_records() {
    let cluster = TestCluster::start_new("rp-c", 1);
    let files = [
        ("in.csv", "", "k1,é\nk2,\"a,\"\"b\"\"\nc\"\n"),
        ("IN.CSV", "", "\u{feff}Key,Value\r\n\r\nk1,é\r\n,\r\nk2,\"a,\"\"b\"\"\nc\""),
        ("in.csv", "", "value,key\ré,k1\r\"a,\"\"b\"\"\nc\",k2\r"),
        ("in.csv", "", "sep=;\nkey;value;\nk1;é;\nk2;\"a,\"\"b\"\"\nc\";\n"),
        ("in.csv", "", "k1;é\nk2;\"a,\"\"b\"\"\nc\"\n"),
        ("in.txt", "--format CSV --header --delimiter |", "name|role\nk1|é\nk2|\"a,\"\"b\"\"\nc\"\n"),
        ("in.tsv", "", "k1\té\t\nk2\ta,\"b\"\\nc\n"),
        ("in.tsv", "--header", "\u{feff}key\tvalue\r\n\r\nk1\t\\u{e9}\r\n\t\r\nk2\ta,\"b\"\\x0ac"),
    ];
    for (name, flags, content) in files {
        cluster.directory.write(name, content).run(&format!("load {name} {flags}")).assert_exit_code(0);
        assert_eq!(cluster.run("scan").stdout, "k1\té\nk2\ta,\"b\"\\nc\n", "{content:?}");
        cluster.run("del --prefix k").assert_exit_code(0);
    }
}

#[test]
fn a_bad_line_is_named_with_what_was_loaded() {
    let cluster = TestCluster::start_new("rp-c", 1);
    let long_key = json!({"key": "b".repeat(300), "value": ""}).to_string();
    let long_line = "x".repeat(2 << 20);
    let cases: [(_, &[u8], _); 15] = [
        ("jsonl", b"{\"key\": \"b\"", "EOF while parsing an object"),
        ("jsonl", b"{\"key\": \"b\"}", "it needs either `value` or `value_base64`"),
        ("jsonl", b"{\"key\": \"b\", \"value\": 1}", "invalid type: integer `1`, expected a string"),
        ("jsonl", long_key.as_bytes(), "a key has at most 256 bytes"),
        ("jsonl", long_line.as_bytes(), "a line has at most"),
        ("jsonl", b"b,2", "expected JSON Lines"),
        ("tsv", b"b 2", "expected 2 fields, a key and a value, separated by `\\t`, but found 1"),
        ("tsv", b"b\t2\t3", "expected 2 fields, a key and a value, separated by `\\t`, but found 3"),
        ("tsv", b"b\tC:\\dir", "`\\d` does not begin a valid escape"),
        ("tsv", b"b\tcaf\xe9", "expected UTF-8 text"),
        ("csv", b"b,2,3", "expected 2 fields, a key and a value, separated by `,`, but found 3"),
        ("csv", b",2", "expected a key, but its field is empty"),
        ("csv", b"b,caf\xe9", "expected UTF-8 text"),
        ("csv", b"b,\"2", "this row does not end"),
        ("csv", long_line.as_bytes(), "this row does not end"),
    ];
    for (format, line, cause) in cases {
        let [first, last] = [("a", 1), ("c", 3)].map(|(key, value)| match format {
            "jsonl" => format!("{{\"key\": \"{key}\", \"value\": \"{value}\"}}\r\n"),
            "tsv" => format!("{key}\t{value}\r\n"),
            _ => format!("{key},{value}\r\n"),
        });
        let content = [first.as_bytes(), b"\n", line, b"\n", last.as_bytes()].concat();
        let output = cluster.directory.write(&format!("in.{format}"), content).run(&format!("load in.{format}"));
        let progress = "1 records are loaded, among them all before line 3. Nothing from there on is.";
        assert!(output.stderr.contains(progress), "{output:?}");
        output.assert_rejects(&format!("in.{format}:3: {cause}"));
        assert_eq!(cluster.run("scan").stdout, "a\t1\n");
    }
}

#[test]
fn another_format_or_encoding_is_named_and_nothing_is_loaded() {
    let cluster = TestCluster::start_new("rp-c", 1);
    cluster.run("backup backup").assert_exit_code(0);
    cluster.run("load backup").assert_rejects("a backup, which `rpstar restore` reads");
    let cases: [(_, &[u8], _); 8] = [
        ("in.json", b"[{\"key\": \"a\", \"value\": \"1\"}]", "one object on each line, but this is a JSON array"),
        ("in.json", b"{\n  \"key\": \"a\",\n  \"value\": \"1\"\n}", "but this is indented JSON"),
        ("in.tsv", b"\xff\xfea\0\t\x001\0", "expected UTF-8 text, but this is UTF-16"),
        ("in.csv", b"a\0,\x001\0", "expected UTF-8 text, but this is UTF-16"),
        ("in.csv", b"{\"key\":\"a\",\"value\":\"1\"}", "expected CSV, but this is JSON"),
        ("in.csv", b"Users,\n,\nkey,value\na,1", "remove the title rows"),
        ("in.csv", b"key, value\na, 1", "a space after its delimiter"),
        ("in.xlsx", b"PK\x03\x04", "export it as CSV"),
    ];
    for (name, content, message) in cases {
        cluster.directory.write(name, content).run(&format!("load {name}")).assert_rejects(message);
    }
    assert_eq!(cluster.scan_all(), []);
}

#[test]
fn records_from_a_pipe_are_loaded_while_it_stays_open() {
    let cluster = TestCluster::start_new("rp-c", 1);
    for (format, line) in
        [("jsonl", "{\"key\": \"jsonl\", \"value\": \"1\"}\n"), ("tsv", "tsv\t1\n"), ("csv", "csv,1\n")]
    {
        let mut command = Command::new(RPSTAR);
        command.args(["load", "-", "--format", format]).current_dir(cluster.directory.path());
        let mut load = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        load.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        wait_until(|| cluster.run(&format!("get {format}")).stdout == "1");
        assert!(load.wait().unwrap().success());
    }
}
