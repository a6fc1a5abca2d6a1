//! The calls that serve the Explorer, and never return.

use crate::subprocess::{create_child_command, get_child_case};
use crate::test_model::Counters;
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

fn build_model() -> Counters {
    Counters::new(2, 3).always("second stays low", |_, state| state.counts[1] < 2)
}

struct Server {
    process: Child,
    url: String,
}

impl Server {
    /// Runs `serve` in a process of its own.
    fn start(serve: impl FnOnce()) -> Self {
        if get_child_case().is_some() {
            serve();
            panic!("the server has returned");
        }
        let mut process = create_child_command("serve", "").stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map_while(Result::ok);
        Self { url: lines.find(|line| line.starts_with("http://127.0.0.1:")).unwrap_or_default(), process }
    }

    fn get_text(&self, path: &str) -> String {
        minreq::get(format!("{}{path}", self.url)).send().unwrap().as_str().unwrap().to_owned()
    }

    /// The path of the property's counterexample, once there is one.
    fn get_counterexample(&self) -> Value {
        serde_json::from_str::<Value>(&self.get_text(".status")).unwrap()["properties"][0][2].take()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn compat_serve_searches_when_its_button_is_pressed() {
    let server = Server::start(|| drop(rpstar_checker::compat::checker(build_model()).serve("127.0.0.1:0")));
    assert!(server.get_text("").contains("<html"));
    assert_eq!(server.get_counterexample(), Value::Null);
    assert_eq!(minreq::post(format!("{}.runtocompletion", server.url)).send().unwrap().status_code, 200);
    assert_eq!(server.get_counterexample(), "0/1/1");
    assert!(server.get_text(".states/0/1/1").contains("counts"));
    assert_eq!(server.get_text(".states/0/x"), "The URL has `x` as an index; expected a non-negative integer.");
}

#[test]
fn a_replay_opens_on_its_run() {
    let server = Server::start(|| {
        let trace = build_model().into_search().run().trace("second stays low").unwrap();
        build_model().into_search().replay(&trace).unwrap().explore(0).unwrap();
    });
    assert_eq!(server.get_counterexample(), "0/1/1");
    assert!(server.get_text("app.js").contains("OPENING_PATH = '0/1/1'"));
}
