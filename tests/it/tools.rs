//! `token`, `providers`, `send` and `verify`.

use crate::support::sign::{OTHER_SECRET, SECRET};
use crate::support::*;

#[test]
fn token_prints_a_fresh_token_with_its_digest() {
    let hookbox = Hookbox::new("");
    let tokens = [(); 2].map(|()| {
        let said = hookbox.ok("token").stdout;
        let mut words = said.split(|letter: char| letter.is_whitespace() || "\"'".contains(letter));
        words.find(|word| word.len() >= 20 && said.contains(&sign::sha256_hex(word))).expect(&said).to_owned()
    });
    assert_ne!(tokens[0], tokens[1]);
}

#[test]
fn a_printed_preset_is_toml_that_says_how_to_verify() {
    let hookbox = Hookbox::new("");
    assert!(hookbox.ok("providers --json").json().len() >= 37);
    hookbox.ok("providers").mentions(&["stripe", "whatsapp", "token"]);
    let printed = hookbox.ok("providers stripe").mentions(&["Stripe-Signature"]).stdout;
    printed.parse::<toml::Table>().unwrap();
}

#[test]
fn send_signs_a_sample_or_a_file_and_shows_the_applications_answer() {
    let app = App::scripted([Answer::Full(Response::new(202, "much obliged"))]);
    let hookbox = Hookbox::start(&provider_to("stripe", &app, ""));
    hookbox.ok("send stripe").mentions(&["202", "much obliged"]);
    hookbox.ok("send stripe");
    assert_eq!(app.count(), 2, "each sample is a new event");
    hookbox.write("event.json", "{ \"id\": \"evt_file\" }\n");
    hookbox.ok("send stripe event.json");
    assert_eq!(app.request(3).body, b"{ \"id\": \"evt_file\" }\n");
}

#[test]
fn send_asks_for_a_token_of_which_only_the_digest_is_known() {
    let config = format!("[sources.shop]\nprovider = 'token'\ntoken_sha256 = '{}'", sign::sha256_hex("sesame"));
    let mut hookbox = Hookbox::start(&config);
    assert!(!hookbox.run("send shop").mentions(&["--token"]).status.success());
    hookbox.run("send shop --token wrong").exits(1).mentions(&["401"]);
    hookbox.ok("send shop --token sesame");
    assert_eq!(hookbox.list("").len(), 1);
    hookbox.stop();
    hookbox.run("send shop --token sesame").exits(1).mentions(&["serve"]);
}

#[test]
fn verify_reports_the_events_of_a_saved_request_and_stores_nothing() {
    let hookbox = Hookbox::new(&(source("stripe") + &source("whatsapp") + "verify_token = 'sesame'"));
    let saved = sign::stripe_with(SECRET, 1_767_225_600, r#"{"id":"evt_1","type":"invoice.paid"}"#).to_bytes();
    let saved = String::from_utf8(saved).unwrap();
    // As captured, and as an editor saves it.
    for file in [saved.clone(), saved.replace("\r\n", "\n") + "\n", format!("\u{feff}{saved}")] {
        hookbox.write("saved.http", &file);
        let verdict = hookbox.ok("verify stripe saved.http --json --at 2026-01-01T00:00:10Z").object();
        assert_eq!(
            [&verdict["accepted"], &verdict["reason"], &verdict["reply"]["status"]],
            [&json!(true), &json!(null), &json!(200)]
        );
        assert_eq!(
            ["key", "type", "volatile"].map(|name| column(rows(&verdict["events"]), name)),
            [["evt_1"], ["invoice.paid"], ["false"]]
        );
    }
    hookbox.write(
        "saved.http",
        Request::get("/?hub.mode=subscribe&hub.verify_token=sesame&hub.challenge=0042").to_bytes(),
    );
    let verdict = hookbox.ok("verify whatsapp saved.http --json").object();
    assert_eq!(
        [&verdict["accepted"], &verdict["reply"]["body"], &verdict["events"]],
        [&json!(true), &json!("0042"), &json!([])]
    );
    assert!(hookbox.list("").is_empty());
}

#[test]
fn verify_explains_a_refusal_in_words_that_lead_to_the_fix() {
    let hookbox =
        Hookbox::new(&format!("public_url = 'https://hooks.example.com'\n{}{}", source("stripe"), source("twilio")));
    for (name, request, word) in [
        ("stripe", Request::post("/hooks/stripe", "{}"), "Stripe-Signature"),
        ("stripe", sign::stripe_with(OTHER_SECRET, sign::now(), "{}"), "secret"),
        ("stripe", sign::stripe_with(SECRET, sign::now() - 7200, "{}"), "tolerance"),
        ("twilio", sign::twilio("https://old.example.com/sms", "a=b"), "https://hooks.example.com/hooks/twilio"),
    ] {
        hookbox.write("saved.http", request.to_bytes());
        let verdict = hookbox.run(&format!("verify {name} saved.http --json")).exits(1).object();
        assert_eq!((&verdict["accepted"], &verdict["reply"]["status"]), (&json!(false), &json!(401)));
        assert_mentions(&text(&verdict["reason"]), &[word]);
    }
    hookbox.write("saved.http", r#"{"id":"only the body"}"#);
    assert!(!hookbox.run("verify stripe saved.http").mentions(&["HTTP"]).status.success());
}
