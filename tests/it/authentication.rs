//! Who is let in, what the operator learns about the rest, and where credentials must not end up.

use std::os::unix::fs::PermissionsExt;

use ring::hmac;

use crate::support::sign::{OTHER_SECRET, SECRET};
use crate::support::*;

const EVENT: &str = r#"{"id":"evt_1","type":"invoice.paid"}"#;

#[test]
fn a_forged_request_gets_401_and_stores_nothing() {
    let mut hookbox = Hookbox::start(&["stripe", "github", "standard", "whatsapp"].map(source).concat());
    let body = r#"{"id":"evt_1","note":"left-by-a-forger"}"#;
    let genuine =
        [sign::stripe(body), sign::github("1", body), sign::standard("1", sign::now(), body), sign::whatsapp(body)];
    // Each signer puts the signature last.
    let forgeries: [fn(&mut Request); 4] = [
        |request| request.body.push(b' '),
        |request| drop(request.headers.0.pop()),
        |request| request.headers.0.last_mut().unwrap().1.clear(),
        |request| request.headers.0.last_mut().unwrap().1.truncate(30),
    ];
    for request in &genuine {
        for (index, forge) in forgeries.iter().enumerate() {
            let mut forged = request.clone();
            forge(&mut forged);
            assert_eq!(hookbox.send(&forged).status, 401, "forgery {index} for {}", request.target);
        }
    }
    assert!(hookbox.list("").is_empty());
    hookbox.stop();
    // Refused requests are kept there, and nowhere else.
    std::fs::remove_file(hookbox.path("hookbox-data/refused.db")).unwrap();
    hookbox.serve();
    assert_not_on_disk(&hookbox, "left-by-a-forger");
    for request in &genuine {
        assert_eq!(hookbox.accept(request).json()["new"], 1);
    }
}

#[test]
fn a_stale_signature_shows_the_operator_the_skew_and_the_sender_nothing() {
    for skew in [-400, 400] {
        let hookbox = Hookbox::start(&source("stripe"));
        let stale = hookbox.send(&sign::stripe_with(SECRET, sign::now() + skew, EVENT));
        let cause = text(&hookbox.status()["refusals"][0]["cause"]);
        assert!(["39", "40", "6m", "6 m"].iter().any(|amount| cause.contains(amount)), "no skew in {cause:?}");
        let forged = hookbox.send(&sign::stripe_with(OTHER_SECRET, sign::now(), EVENT));
        assert_eq!((stale.status, stale.text()), (401, forged.text()));
    }
}

#[test]
fn tolerance_can_be_narrowed_widened_or_turned_off() {
    for (tolerance, age, status) in [("1m", 120, 401), ("2h", 3600, 200), ("off", 86_400 * 400, 200)] {
        let hookbox = Hookbox::start(&format!("{}tolerance = '{tolerance}'", source("stripe")));
        assert_eq!(hookbox.send(&sign::stripe_with(SECRET, sign::now() - age, EVENT)).status, status, "{tolerance}");
    }
}

#[test]
fn one_good_signature_among_several_is_enough() {
    let (hookbox, now) = (Hookbox::start(&source("stripe")), sign::now());
    let [good, bad] = [SECRET, OTHER_SECRET].map(|secret| sign::stripe_v1(secret, now, EVENT.as_bytes()));
    for (signatures, status) in
        [(format!("v1={good},v1={bad}"), 200), (format!("v1={bad},v1={good}"), 200), (format!("v0={good}"), 401)]
    {
        let request = Request::post("/hooks/stripe", EVENT).with("Stripe-Signature", format!("t={now},{signatures}"));
        assert_eq!(hookbox.send(&request).status, status, "{signatures}");
    }
}

#[test]
fn any_listed_secret_verifies_and_the_first_signs() {
    let app = App::start();
    let stripe = format!("[sources.stripe]\nprovider = 'stripe'\nsecret = ['{SECRET}', {{ env = 'OLD' }}]");
    let mut hookbox = Hookbox::new(&(stripe + &destination("app", "stripe", &app.url("/"), "")));
    hookbox.serve_with(|command| _ = command.env("OLD", OTHER_SECRET));
    hookbox.accept(&sign::stripe_with(OTHER_SECRET, sign::now(), EVENT));
    assert!(sign::stripe_accepts(SECRET, &app.request(1)));
}

#[test]
fn a_secret_file_may_be_saved_by_any_editor_but_not_be_empty() {
    let mut hookbox = Hookbox::new("[sources.stripe]\nprovider = 'stripe'\nsecret = { file = 'stripe.secret' }");
    for content in [SECRET.into(), format!("{SECRET}\n"), format!("{SECRET}\r\n"), format!("\u{feff}{SECRET}\r\n")] {
        hookbox.write("stripe.secret", &content);
        hookbox.serve();
        assert_eq!(hookbox.send(&sign::stripe(EVENT)).status, 200, "{content:?}");
        hookbox.stop();
    }
    for content in ["", "\n"] {
        hookbox.write("stripe.secret", content);
        hookbox.run("serve").exits(2).mentions(&["stripe.secret", "empty"]);
    }
}

#[test]
fn a_signed_url_is_checked_against_public_url_and_signed_again_for_the_application() {
    let (app, form) = (App::start(), "MessageSid=SM1&SmsStatus=received&Body=a+b%21");
    let hookbox =
        Hookbox::start(&format!("public_url = 'https://hooks.example.com'\n{}", provider_to("twilio", &app, "")));
    let through_proxy = |url: &str| sign::twilio(url, form).with("Host", hookbox.addr());
    assert_eq!(hookbox.send(&through_proxy(&format!("http://{}/hooks/twilio", hookbox.addr()))).status, 401);
    assert_mentions(&hookbox.accept(&through_proxy("https://hooks.example.com/hooks/twilio")).text(), &["<Response"]);

    let got = app.request(1);
    assert_eq!([got.header("Host"), got.header("X-Forwarded-Proto")], ["hooks.example.com", "https"]);
    assert_eq!(got.header("X-Twilio-Signature"), sign::twilio_signature("https://hooks.example.com/in", &got.body));
}

#[test]
fn the_hmac_preset_follows_its_settings() {
    let settings = "header = 'X-Mac'\nalgorithm = 'sha512'\nencoding = 'base64'\nprefix = 'mac='";
    let hookbox = Hookbox::start(&(source("hmac") + settings));
    for (algorithm, status) in [(hmac::HMAC_SHA512, 200), (hmac::HMAC_SHA256, 401)] {
        let mac = sign::base64(sign::mac(algorithm, SECRET, &[EVENT.as_bytes()]));
        assert_eq!(
            hookbox.send(&Request::post("/hooks/hmac", EVENT).with("X-Mac", format!("mac={mac}"))).status,
            status
        );
    }
}

#[test]
fn a_provider_of_ones_own_verifies_splits_and_signs() {
    let app = App::start();
    let acme = "[providers.acme]
        verify = { scheme = 'hmac-sha256', header = 'X-Acme', prefix = 'sha256=' }
        [[providers.acme.item]]
        each = '/orders/*'
        type = 'order'
        key = '{../../shop}:{/number}'\n";
    let hookbox = Hookbox::start(&(acme.to_owned() + &provider_to("acme", &app, "concurrency = 1")));
    let body = r#"{"shop":"s","orders":[{"number":1},{"number":2}]}"#;
    let request =
        |secret| Request::post("/hooks/acme", body).with("X-Acme", sign::hub_signature(secret, body.as_bytes()));
    assert_eq!([OTHER_SECRET, SECRET].map(|secret| hookbox.send(&request(secret)).status), [401, 200]);
    let second = app.request(2);
    assert_eq!((second.key(), second.json()), ("s:2", json!({ "shop": "s", "orders": [{ "number": 2 }] })));
    assert_eq!(second.header("X-Acme"), sign::hub_signature(SECRET, &second.body));
}

#[test]
fn named_tokens_are_callers_with_keys_of_their_own() {
    let app = App::start();
    let [acme, globex] = ["token-of-acme", "token-of-globex"].map(sign::sha256_hex);
    let shop = format!(
        "[sources.shop]\nprovider = 'token'\nkey = '{{/id}}'\ntoken_sha256 = {{ acme = '{acme}', globex = '{}' }}",
        globex.to_uppercase()
    );
    let hookbox = Hookbox::start(&(shop + &destination("app", "shop", &app.url("/"), "concurrency = 1")));
    let bearing = |value: &str| hookbox.send(&shop_event(1001).with("Authorization", value)).status;
    assert_eq!(["Bearer wrong", "Bearer ", &format!("Bearer {acme}")].map(bearing), [401; 3]);
    assert_eq!(hookbox.send(&shop_event(1001)).status, 401);
    assert_eq!(["Bearer token-of-acme", "bearer token-of-acme"].map(bearing), [200; 2]);
    hookbox.accept(&Request::post("/hooks/shop?a=1&token=token-of-globex", r#"{"id":"1001"}"#));

    assert_eq!(hookbox.settled().len(), 2);
    let got = app.received();
    assert_eq!([got[0].header("Hookbox-Caller"), got[1].header("Hookbox-Caller")], ["acme", "globex"]);
    assert_ne!(got[0].header("Hookbox-Id"), got[1].header("Hookbox-Id"));
    assert_eq!((got[0].headers.get("Authorization"), &*got[1].target), (None, "/?a=1"));
    assert_not_on_disk(&hookbox, "token-of-");
}

#[test]
fn a_known_token_is_sent_again_but_never_stored() {
    let app = App::start();
    let basic = "[sources.basic]\nprovider = 'basic'\nsecret = 'ana:pass:word'";
    let hookbox = Hookbox::start(&(basic.to_owned() + &destination("app", "basic", &app.url("/"), "")));
    let header = |pair| format!("Basic {}", sign::base64(pair));
    let post = |pair| hookbox.send(&Request::post("/hooks/basic", EVENT).with("Authorization", header(pair))).status;
    let challenge = hookbox.send(&Request::post("/hooks/basic", EVENT));
    assert!(challenge.headers.all("WWW-Authenticate")[0].starts_with("Basic "), "some senders wait to be asked");
    assert_eq!(["ana:pass", "ana:pass:word"].map(post), [401, 200]);
    assert_eq!(app.request(1).header("Authorization"), header("ana:pass:word"));
    assert_not_on_disk(&hookbox, &sign::base64("ana:pass:word"));
}

#[test]
fn secrets_appear_in_no_report_log_or_metric() {
    let app = App::away();
    let settings = "wait_when_down = false\nheaders = { Authorization = 'Bearer hush-header' }";
    let config = "[admin]\nlisten = '127.0.0.1:0'\n[sources.graph]\nprovider = 'msgraph'\nsecret = 'hush-state'";
    let mut hookbox = Hookbox::start(
        &(config.to_owned() + &destination("app", "graph", &app.url("/hush-path?k=hush-query"), settings)),
    );
    let notification = |state| json!({ "value": [{ "id": "1", "subscriptionId": "s", "changeType": "created", "clientState": state }] });
    assert_eq!(hookbox.send(&Request::post("/hooks/graph", notification("hush-wrong").to_string())).status, 401);
    let accepted = hookbox.send(&Request::post("/hooks/graph", notification("hush-state").to_string()));
    assert!((200..300).contains(&accepted.status));
    let seq = &hookbox.settled()[0]["seq"];

    let commands = ["list", "list --json", "status", "status --json", "check"].map(String::from);
    for line in commands.into_iter().chain(["", "--json", "--curl"].map(|flag| format!("show {seq} {flag}"))) {
        let said = hookbox.run(&line).all();
        assert!(!said.is_empty() && !said.contains("hush-"), "{line} said:\n{said}");
    }
    let metrics = Request::get("/metrics").send_to(hookbox.admin_addr()).unwrap().text();
    assert!(!metrics.contains("hush-") && !hookbox.log().contains("hush-"));
    hookbox.ok(&format!("show {seq} --body")).mentions(&["hush-state"]);

    hookbox.stop();
    hookbox.configure(SHOP);
    assert!(!hookbox.ok(&format!("show {seq}")).stdout.contains("hush-"), "even once its source is gone");
}

#[test]
fn the_database_and_its_backups_are_readable_by_their_owner_only() {
    let hookbox = Hookbox::start(SHOP);
    hookbox.event("a");
    hookbox.ok("backup copy.db");
    for name in ["hookbox-data/hookbox.db", "hookbox-data/hookbox.db-wal", "copy.db"] {
        assert_eq!(hookbox.path(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
}

#[track_caller]
fn assert_not_on_disk(hookbox: &Hookbox, needle: &str) {
    let paths = hookbox.path("hookbox-data").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.is_file()) {
        let found = memchr::memmem::find(&std::fs::read(&path).unwrap(), needle.as_bytes());
        assert_eq!(found, None, "{needle} is in {}", path.display());
    }
}
