//! Headless Chromium, driven by its DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, PipeWriter, Write, pipe};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use parking_lot::{Mutex, MutexGuard};
use tempfile::TempDir;

use crate::support::*;

pub struct Browser {
    requests: PipeWriter,
    messages: Receiver<Value>,
    session: Option<Value>,
    last_id: u64,
    /// Uncaught exceptions, and whatever the Content-Security-Policy had to block.
    pub complaints: Vec<Value>,
    process: Process,
    _profile: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    /// One at a time, since several would starve a small machine.
    pub fn start() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock();
        let ((input, requests), (answers, output)) = (pipe().unwrap(), pipe().unwrap());
        let profile = TempDir::new().unwrap();
        // Chromium talks on descriptors 3 and 4. As root it starts only without its sandbox.
        let script = "exec chromium --headless --no-sandbox --disable-background-networking --disable-dev-shm-usage \
                      --no-proxy-server --remote-debugging-pipe --user-data-dir=\"$0\" 3<&0 4>&1 >&2";
        let process = Process::spawn_with(Command::new("sh").args(["-c", script]).arg(profile.path()), |command| {
            command.stdin(input).stdout(output);
        });
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            let mut all = BufReader::new(answers).split(0).map_while(Result::ok);
            all.try_for_each(|message| sender.send(serde_json::from_slice(&message).unwrap()))
        });
        let complaints = Vec::new();
        let mut browser =
            Self { requests, messages, session: None, last_id: 0, complaints, process, _profile: profile, _turn: turn };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        let attached = browser.call("Target.attachToTarget", json!({ "targetId": tab, "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser
    }

    /// Null if the call failed, as one does while the page is changing.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        write!(self.requests, "{request}\0").unwrap();
        loop {
            let mut message = self.messages.recv_timeout(LONGEST_WAIT).expect("chromium answers");
            if message["id"] == self.last_id {
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown" || message["params"]["entry"]["source"] == "security" {
                self.complaints.push(message);
            }
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    /// Waits until the loaded page shows `words` in an element that matches `selector`.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, words: &str) {
        self.with_element(selector, words, "");
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str, words: &str) {
        self.with_element(selector, words, "element.click()");
    }

    #[track_caller]
    fn with_element(&mut self, selector: &str, words: &str, action: &str) {
        let (selector, words) = (json!(selector), json!(words));
        let script = format!(
            "document.readyState === 'complete' && [...document.querySelectorAll({selector})]
                .filter((element) => element.innerText.includes({words})).some((element) => {{ {action}; return true }})"
        );
        eventually(&format!("{selector} shows {words}"), || self.evaluate(&script) == true);
    }

    /// Presses each key in turn; `\r` is Enter.
    pub fn press(&mut self, keys: &str) {
        for key in keys.chars() {
            let (name, code) = if key == '\r' { ("Enter".to_owned(), 13) } else { (key.to_string(), 0) };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({ "type": kind, "key": name, "text": key, "windowsVirtualKeyCode": code });
                self.call("Input.dispatchKeyEvent", event);
            }
        }
    }
}

impl Drop for Browser {
    /// Asked to close, Chromium takes its helper processes with it.
    fn drop(&mut self) {
        let _ = write!(self.requests, "{}\0", json!({ "id": 0, "method": "Browser.close" }));
        if !std::thread::panicking() {
            eventually("chromium ends", || !self.process.is_running());
        }
    }
}
