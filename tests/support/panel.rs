//! The admin listener, as a signed-in browser and a program with a token reach it.

use super::{Hookbox, Request, Response, sign, text};

pub const API_TOKEN: &str = "hbt_made-up-for-tests";

/// `[admin]` on a free port, taking [`API_TOKEN`].
pub fn admin() -> String {
    format!("[admin]\nlisten = '127.0.0.1:0'\ntoken_sha256 = '{}'\n", sign::sha256_hex(API_TOKEN))
}

impl Hookbox {
    #[track_caller]
    pub fn sign_in_link(&self) -> String {
        text(&self.ok("panel --json").object()["url"])
    }

    /// Sends a request to the admin listener, under that address unless it has a `Host` already.
    #[track_caller]
    pub fn ask(&self, request: Request) -> Response {
        let has_host = request.headers.get("Host").is_some();
        let request = if has_host { request } else { request.with("Host", self.admin_addr()) };
        request.send_to(self.admin_addr()).unwrap()
    }

    #[track_caller]
    pub fn api(&self, method: &str, target: &str) -> Response {
        self.ask(Request::new(method, target, "").with("Authorization", format!("Bearer {API_TOKEN}")))
    }
}
