//! What a wrong secret turned away comes back once it is right, and nothing else does.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, SystemTime};

use crate::alerts::{alert, watched};
use crate::panel::Visitor;
use crate::support::sign::{OTHER_SECRET, SECRET};
use crate::support::*;

const FORGED: &str = "whsec_forged";

fn signed(secret: &str, key: impl ToString) -> Request {
    sign::stripe_with(secret, sign::now(), json!({ "id": key.to_string() }).to_string())
}

/// `config` with the secret that the provider has moved on to.
fn rotated(config: &str) -> String {
    config.replace(SECRET, OTHER_SECRET)
}

#[track_caller]
fn refuse_all(hookbox: &Hookbox, requests: impl IntoIterator<Item = Request>) {
    let mut connection = Connection::open(hookbox.addr()).unwrap();
    for request in requests {
        assert_eq!(connection.send(&request).unwrap().status, 401);
    }
}

#[track_caller]
fn kept(hookbox: &Hookbox) -> Vec<Value> {
    hookbox.ok("refused --json").json()
}

#[track_caller]
fn reload(hookbox: &Hookbox, config: &str) -> Value {
    hookbox.configure(config);
    hookbox.ok("reload --json").object()["readmitted"].clone()
}

fn holds(file: impl AsRef<std::path::Path>, text: &str) -> bool {
    fs::read(file).is_ok_and(|bytes| bytes.windows(text.len()).any(|window| window == text.as_bytes()))
}

#[test]
fn a_thousand_refused_among_a_thousand_forgeries_are_each_delivered_once() {
    let app = App::start();
    let config = admin() + &provider_to("stripe", &app, "");
    let mut hookbox = Hookbox::start(&config);
    let pair = |number| [signed(OTHER_SECRET, format!("real-{number}")), signed(FORGED, format!("forged-{number}"))];
    refuse_all(&hookbox, (0..500).flat_map(pair));
    hookbox.restart();
    refuse_all(&hookbox, (500..1000).flat_map(pair));
    refuse_all(&hookbox, pair(7));
    assert_eq!((kept(&hookbox).len(), hookbox.list("").len()), (2002, 0));
    assert_eq!(hookbox.status()["sources"][0]["accepted"], 0);
    hookbox.ok("backup copy.db");
    assert!(!holds(hookbox.path("copy.db"), "forged-") && holds(hookbox.path("hookbox-data/refused.db"), "forged-"));

    assert_eq!(reload(&hookbox, &rotated(&config)), 1000);
    hookbox.settled();
    hookbox.restart();
    hookbox.ok("readmit");
    let real: Vec<_> = (0..1000).map(|number| format!("real-{number}")).collect();
    assert_eq!((sorted(app.keys()), hookbox.keys("")), (sorted(real.clone()), real));
    assert!(sign::stripe_accepts(OTHER_SECRET, &app.request(1)));
    assert_eq!(kept(&hookbox).len(), 1001);
    let event = hookbox.show("real-0");
    assert!(text(&event["refused_at"]) < text(&event["received_at"]), "{event}");
    assert_mentions(&Visitor::sign_in(&hookbox).page("/refusals"), &[r#""Readmitted">1,001"#, "does not match"]);
    hookbox.ok("status");
}

#[test]
fn a_start_readmits_too_and_so_does_the_command_with_no_server() {
    let config = admin() + &source("stripe") + &source("github");
    let mut hookbox = Hookbox::start(&config);
    let github = Request::post("/hooks/github", "{}").with("X-GitHub-Delivery", "d-1");
    let github = github.with("X-Hub-Signature-256", sign::hub_signature(OTHER_SECRET, b"{}"));
    refuse_all(&hookbox, [signed(OTHER_SECRET, "a"), github]);
    hookbox.stop();
    hookbox.configure(&rotated(&config));
    assert_eq!(hookbox.ok("readmit --dry-run --json").object()["events"], 2);
    assert_eq!(hookbox.ok("readmit --source stripe --json").object()["events"], 1);
    assert_eq!(column(&kept(&hookbox), "source"), ["github"]);
    hookbox.run("refused --source strpe").exits(2);
    hookbox.serve();
    eventually("it is an event", || hookbox.keys("").len() == 2);
    assert_mentions(&Visitor::sign_in(&hookbox).page("/actions"), &[">readmit", ">1 event<"]);
}

#[test]
fn only_a_changed_secret_admits() {
    let config = source("stripe");
    let hookbox = Hookbox::start(&config);
    let stale = |secret| sign::stripe_with(secret, sign::now() - 1000, r#"{"id":"stale"}"#);
    refuse_all(&hookbox, [stale(SECRET), stale(OTHER_SECRET), signed(OTHER_SECRET, "fresh")]);
    refuse_all(&hookbox, [Request::post("/hooks/stripe", "{}").with("Stripe-Signature", "no such form")]);
    assert_eq!(kept(&hookbox).len(), 3);
    for lax in [format!("{config}tolerance = 'off'"), "[sources.stripe]\nprovider = 'none'".to_owned()] {
        assert_eq!(reload(&hookbox, &lax), 0);
        assert_eq!(hookbox.ok("readmit --json").object()["events"], 0);
    }
    reload(&hookbox, &format!("{}tolerance = 'off'", rotated(&config)));
    assert_eq!(hookbox.keys(""), ["fresh"]);
}

#[test]
fn what_has_no_key_waits_for_the_command_and_a_state_is_never_overwritten() {
    let config = source("hmac") + "header = 'X-Signature'\n" + &source("waha");
    let hookbox = Hookbox::start(&rotated(&config));
    let keyless = Request::post("/hooks/hmac", "{}").with("X-Signature", sign::body_hex(b"{}"));
    let state = sign::waha(r#"{"event":"session.status","session":"s","payload":{"status":"STOPPED"}}"#);
    refuse_all(&hookbox, [keyless, state]);
    assert_eq!(reload(&hookbox, &config), 0);
    hookbox.ok("status").mentions(&["hookbox readmit"]);
    assert_eq!(hookbox.ok("readmit --json").object()["events"], 1);
    assert_eq!((kept(&hookbox).len(), hookbox.ok("state --json").json().len()), (0, 0));
    assert_eq!(hookbox.status()["notes"], json!([]));
}

#[test]
fn a_token_is_kept_only_as_its_digest_and_not_at_all_for_a_generic_source() {
    let (app, token) = (App::start(), "the-new-token-of-the-provider");
    let config = ["telegram", "evolution", "token"].map(source).concat() + &provider_to("msgraph", &app, "");
    let hookbox = Hookbox::start(&config);
    let graph = json!({ "value": [{ "id": "n1", "subscriptionId": "s", "clientState": token }] }).to_string();
    let evolution = json!({ "event": "messages.upsert", "data": { "key": { "id": "m" } }, "apikey": token });
    refuse_all(
        &hookbox,
        [
            Request::post("/hooks/telegram", r#"{"update_id":1,"message":{}}"#)
                .with("X-Telegram-Bot-Api-Secret-Token", token),
            Request::post(&format!("/hooks/evolution?token={token}"), evolution.to_string()),
            Request::post("/hooks/msgraph", &graph),
            Request::post("/hooks/token", "{}").with("Authorization", format!("Bearer {token}")),
            // Knowing the digest, which a configuration may show, proves nothing.
            Request::post("/hooks/msgraph", graph.replace(token, &sign::sha256_hex(token)).replace("n1", "n2")),
        ],
    );
    assert_eq!(column(&kept(&hookbox), "source"), ["telegram", "evolution", "msgraph", "msgraph"]);
    assert!(fs::read_dir(hookbox.path("hookbox-data")).unwrap().all(|file| !holds(file.unwrap().path(), token)));
    reload(&hookbox, &config.replace(SECRET, token));
    hookbox.ok("readmit");
    assert_eq!(sorted(column(&hookbox.list(""), "source")), ["evolution", "msgraph", "telegram"]);
    assert_eq!(app.request(1).body, graph.as_bytes());
}

#[test]
fn a_flood_stays_within_max_and_crowds_out_no_other_sender() {
    let config = format!("keep_refused = {{ max = '256KiB' }}\ntrusted_proxies = ['127.0.0.1']\n{}", source("stripe"));
    let hookbox = Hookbox::start(&config);
    let from = |address: &str, request: Request| request.with("X-Forwarded-For", address);
    let forgery = |number: usize| sign::stripe_with(FORGED, sign::now(), "x".repeat(number * 37 % 6000));
    hookbox.accept(&from("192.0.2.1", signed(SECRET, "good")));
    refuse_all(&hookbox, (0..60).map(|number| from("192.0.2.1", signed(OTHER_SECRET, number))));
    refuse_all(&hookbox, (60..65).map(|number| from("192.0.2.2", signed(OTHER_SECRET, number))));
    refuse_all(&hookbox, (0..600).map(|number| from(&format!("2001:db8::{number:x}"), forgery(number))));
    let count = |client| kept(&hookbox).iter().filter(|it| it["client"] == client).count();
    assert_eq!([count("192.0.2.1"), count("192.0.2.2")], [60, 5]);

    // Each of these holds less than the known sender does.
    refuse_all(&hookbox, (0..600).map(|number| from(&format!("2001:db8:{number:x}::1"), forgery(number))));
    assert_eq!(count("192.0.2.1"), 60);
    assert!(BTreeSet::from_iter(column(&kept(&hookbox), "client")).len() > 10);
    assert!(fs::metadata(hookbox.path("hookbox-data/refused.db")).unwrap().len() <= 256 << 10);
}

#[test]
fn nothing_is_kept_when_off_or_past_its_time_or_admitted_past_the_dedupe_window() {
    let hookbox = Hookbox::start(&format!("keep_refused = 'off'\n{}", source("stripe")));
    refuse_all(&hookbox, [signed(OTHER_SECRET, "a")]);
    assert!(kept(&hookbox).is_empty() && !hookbox.path("hookbox-data/refused.db").exists());

    let config =
        format!("keep_refused = 'off'\ndedupe_window = '1ms'\n{}keep_refused = {{ for = '1h' }}", source("stripe"));
    reload(&hookbox, &config);
    refuse_all(&hookbox, [signed(OTHER_SECRET, "a")]);
    assert_eq!(reload(&hookbox, &rotated(&config)), 0);
    assert_eq!(hookbox.ok("readmit --json").object()["too_old"], 1);
    reload(&hookbox, &config.replace("1h", "1ms"));
    assert!(kept(&hookbox).is_empty());

    hookbox.configure(&format!("keep_refused = '3d'\n{}", source("stripe")));
    hookbox.run("check").exits(2).mentions(&["for = ", "off"]);
}

#[test]
fn a_damaged_file_is_begun_again() {
    let mut hookbox = Hookbox::start(&source("stripe"));
    hookbox.stop();
    hookbox.write("hookbox-data/refused.db", "torn ".repeat(2000));
    hookbox.serve();
    eventually("the log says so", || hookbox.log().contains("was damaged"));
    refuse_all(&hookbox, [signed(OTHER_SECRET, "a")]);
    assert_eq!(kept(&hookbox).len(), 1);
}

#[test]
fn an_outage_is_told_once_with_the_sources_that_it_cost() {
    let (mut hookbox, pager) = watched(&(source("github") + &source("stripe")));
    hookbox.restart();
    assert_eq!(hookbox.status()["notes"], json!([]));
    hookbox.kill();
    let alive = fs::File::options().write(true).open(hookbox.path("hookbox-data/alive")).unwrap();
    alive.set_modified(SystemTime::now() - Duration::from_mins(150)).unwrap();
    hookbox.serve();
    let told = text(&alert(&pager, "hookbox.resumed")["text"]);
    assert_mentions(&told, &["2h 30m", "UTC", "github"]);
    assert!(!told.contains("stripe"), "{told}");
    hookbox.restart();
    hookbox.ok("status").mentions(&["2h 30m", "github"]);
    hookbox.stop();
    assert_eq!(hookbox.list("--source hookbox").len(), 1);
}

#[test]
fn a_jwt_in_a_header_of_its_own_is_readmitted() {
    let config = format!(
        "[providers.own]\nkey = '{{/id}}'\nverify = {{ scheme = 'jwt', header = 'X-Token', jwt.algorithm = 'HS256' }}\n\
         [sources.own]\nprovider = 'own'\nsecret = '{SECRET}'"
    );
    let hookbox = Hookbox::start(&config);
    // {"alg":"HS256"} and {}.
    let signed = "eyJhbGciOiJIUzI1NiJ9.e30";
    let signature = sign::base64(sign::mac(ring::hmac::HMAC_SHA256, OTHER_SECRET, &[signed.as_bytes()]));
    let signature = signature.replace('+', "-").replace('/', "_").replace('=', "");
    refuse_all(
        &hookbox,
        [Request::post("/hooks/own", r#"{"id":"a"}"#).with("X-Token", format!("{signed}.{signature}"))],
    );
    eventually("it is kept", || kept(&hookbox).len() == 1);
    assert_eq!(reload(&hookbox, &rotated(&config)), 1);
    assert!(!holds(hookbox.database(), &signature) && !hookbox.ok("show a --json").all().contains(&signature));
}

#[test]
fn a_request_from_before_a_restore_is_unknown_only_if_the_restore_has_lost_events() {
    for (is_retried, expected) in [(true, "dead (unknown) after 1"), (false, "delivered after 1")] {
        let app = App::start();
        let config = provider_to("stripe", &app, "");
        let mut hookbox = Hookbox::start(&config);
        hookbox.ok("backup before.db");
        refuse_all(&hookbox, [signed(OTHER_SECRET, "a")]);
        if is_retried {
            hookbox.accept(&signed(SECRET, "a"));
            hookbox.settled();
        }
        hookbox.stop();
        // The second finds nothing that the backup lacks, and must remember the first.
        (0..2).for_each(|_| drop(hookbox.ok("restore before.db")));
        hookbox.serve();
        assert_eq!(reload(&hookbox, &rotated(&config)), 1);
        assert_eq!((fate(&hookbox.settled()[0]), app.count()), (expected.into(), 1));
    }
}
