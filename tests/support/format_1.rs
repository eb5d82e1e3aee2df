//! A format 1 database with one of everything, and what hookbox 0.1.0 said of it.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;

pub const WALLET_SCHEMA: &str = "CREATE TABLE notes (note TEXT)";

pub fn database() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/fixtures/format-1.db")
}

/// What [`contents`] gave when the database was saved.
pub fn expected() -> Value {
    serde_json::from_slice(&fs::read(database().with_extension("json")).unwrap()).unwrap()
}

/// Every event as `show` gives it, with a digest of its bytes; and the states.
pub fn contents(hookbox: &Hookbox) -> Value {
    let events = column(&hookbox.list(""), "seq").into_iter().map(|seq| {
        let mut event = hookbox.show(&seq);
        event["body"] = sign::sha256_hex(text(&event["body"])).into();
        event["bytes"] = sign::sha256_hex(hookbox.ok(&format!("show {seq} --body")).bytes).into();
        event
    });
    json!({ "events": Vec::from_iter(events), "states": hookbox.ok("state --json").json() })
}

/// A hookbox with the fixture's configuration, and no database.
pub fn prepare(app: &App) -> Hookbox {
    let hookbox = Hookbox::new(&config(app, true));
    hookbox.write("note.sql", "INSERT INTO notes VALUES (:key); SELECT :key AS noted;");
    rusqlite::Connection::open(hookbox.path("wallet.db")).unwrap().execute_batch(WALLET_SCHEMA).unwrap();
    hookbox
}

pub fn config(app: &App, has_till: bool) -> String {
    let to = |name: &str, source, settings: &str| destination(name, source, &app.url(&format!("/{name}")), settings);
    let till = if has_till { "till" } else { "shop" };
    let parts = [
        "retention = 'forever'\ndedupe_window = 'forever'\n".to_owned() + &admin(),
        SHOP.to_owned() + &source("whatsapp") + &source("waha"),
        if has_till { SHOP.replace("shop", "till") } else { String::new() },
        format!("[sources.partners]\nprovider = 'token'\ntoken_sha256 = {{ acme = '{}' }}\n", sign::sha256_hex("acme")),
        to("app", "shop", "types = ['now.*']"),
        to("slow", "shop", "types = ['slow.*']\nordered = true\nretry = { first = '1h' }"),
        to("paused", "shop", "types = ['paused.*']"),
        to("chat", "whatsapp", ""),
        to("presence", "waha", ""),
        to("accounts", till, "types = ['till.*']"),
        to("receipts", "noted", ""),
        "[destinations.wallet]\nsources = ['partners']\nsqlite = 'wallet.db'\nscript = 'note.sql'\nemit = 'noted'"
            .into(),
    ];
    parts.concat()
}

/// As [`prepare`], with a copy of the fixture in `data_dir`.
pub fn installed(app: &App) -> Hookbox {
    let hookbox = prepare(app);
    fs::create_dir(hookbox.path("hookbox-data")).unwrap();
    fs::copy(database(), hookbox.database()).unwrap();
    hookbox
}

/// Checks that `found` has all that `expected` has. Its objects may have gained members.
#[track_caller]
pub fn assert_includes(found: &Value, expected: &Value) {
    match (found, expected) {
        (Value::Object(_), Value::Object(members)) => {
            members.iter().for_each(|(name, value)| assert_includes(&found[name], value));
        }
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => {
            found.iter().zip(expected).for_each(|(found, expected)| assert_includes(found, expected));
        }
        _ => assert_eq!(found, expected),
    }
}
