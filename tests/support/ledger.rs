//! The ledger example's configuration, and its two partners.

use super::{App, Hookbox, Request, text};

/// Without its port, and with its first retry brought forward.
pub fn config() -> String {
    let example = include_str!("../../examples/ledger/hookbox.toml");
    example.replace("listen = \"127.0.0.1:8080\"", "").replace("first = \"60s\"", "first = \"20ms\"")
}

/// The tokens of acme and globex.
pub struct Tokens([String; 2]);

impl Tokens {
    /// Each is called back at `/hooks/NAME` of `partners`.
    pub fn sign_up(hookbox: &Hookbox, partners: &App) -> Self {
        let add =
            |name| hookbox.ok(&format!("partner add {name} --json --url {}", partners.url(&format!("/hooks/{name}"))));
        Self(["acme", "globex"].map(|name| text(&add(name).object()["token"])))
    }

    pub fn payment(&self, partner: &str, number: usize, email: &str, amount: &str) -> Request {
        let body =
            format!(r#"{{"event":"payment_success","external_id":"{number}","email":"{email}","amount":{amount}}}"#);
        let token = &self.0[usize::from(partner == "globex")];
        Request::post("/hooks/payments", body).with("Authorization", format!("Bearer {token}"))
    }
}
