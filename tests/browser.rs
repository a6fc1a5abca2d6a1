//! Drives headless Chromium through ChromeDriver.

use crate::support::BackgroundProcess;
use serde_json::{Value, json};
use std::process::Command;
use std::time::{Duration, Instant};

pub struct Browser {
    session: String,
    _driver: BackgroundProcess,
}

fn post_json(url: &str, body: Value) -> Value {
    let response = minreq::post(url).with_body(body.to_string()).with_timeout(60).send().unwrap();
    assert_eq!(response.status_code, 200, "{}", response.as_str().unwrap());
    serde_json::from_slice::<Value>(response.as_bytes()).unwrap()["value"].take()
}

impl Browser {
    pub fn start() -> Option<Self> {
        if !crate::support::is_installed("chromedriver") {
            return None;
        }
        let mut driver = BackgroundProcess::start(Command::new("chromedriver").arg("--port=0"));
        let line = driver.wait_for_line("started successfully on port ");
        let root = format!("http://127.0.0.1:{}/session", line.trim_end_matches('.').rsplit(' ').next().unwrap());
        let flags = "--headless --window-size=1280,800 --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update --disable-dev-shm-usage";
        let mut flags = Vec::from_iter(flags.split_whitespace());
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Chromium's sandbox does not start as root.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let session =
            post_json(&root, json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}}));
        Some(Self { session: format!("{root}/{}", session["sessionId"].as_str().unwrap()), _driver: driver })
    }

    pub fn open(&self, url: &str) {
        post_json(&format!("{}/url", self.session), json!({"url": url}));
    }

    /// The text of each element that `selector` matches.
    pub fn get_texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])].map(it => it.textContent.trim())";
        serde_json::from_value(self.run_script(script, json!([selector]))).unwrap()
    }

    pub fn run_script(&self, script: &str, arguments: Value) -> Value {
        post_json(&format!("{}/execute/sync", self.session), json!({"script": script, "args": arguments}))
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.run_script(&format!("return {expression}"), json!([]))
    }

    /// Waits until the page shows the view that its address names, or an error.
    pub fn wait_until_loaded(&self) {
        // The task that a new address has queued runs before this timer.
        let script = "return new Promise(function poll(resolve) {
            setTimeout(() => document.body.ariaBusy === 'false' ? resolve() : poll(resolve), 20) })";
        self.run_script(script, json!([]));
    }

    /// Presses and releases a key, given as a WebDriver key code.
    pub fn press_key(&self, key: char) {
        let actions = ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        self.perform_actions(json!({"type": "key", "id": "keyboard", "actions": actions}));
    }

    /// Clicks twice, with enough time between for the page to change under the pointer.
    pub fn double_click(&self, selector: &str) {
        let [down, up] = ["pointerDown", "pointerUp"].map(|kind| json!({"type": kind, "button": 0}));
        let origin = self.find_element(selector);
        let actions = json!([{"type": "pointerMove", "origin": origin, "x": 0, "y": 0}, down, up, {"type": "pause", "duration": 100}, down, up]);
        self.perform_actions(json!({"type": "pointer", "id": "mouse", "actions": actions}));
    }

    fn perform_actions(&self, source: Value) {
        post_json(&format!("{}/actions", self.session), json!({"actions": [source]}));
    }

    fn find_element(&self, selector: &str) -> Value {
        post_json(&format!("{}/element", self.session), json!({"using": "css selector", "value": selector}))
    }

    /// Waits until the elements that `selector` matches contain `text`.
    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, text: &str) {
        let start = Instant::now();
        while !self.get_texts(selector).join(" ").contains(text) {
            assert!(start.elapsed().as_secs() < 30, "no `{text}` in {:?}", self.get_texts(selector));
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn click(&self, selector: &str) {
        let element = self.find_element(selector);
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        post_json(&format!("{}/element/{id}/click", self.session), json!({}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = minreq::delete(&self.session).with_timeout(30).send();
    }
}
