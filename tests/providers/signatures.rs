//! Refusals, handshakes and re-signing, beyond what the vectors show.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use hookbox::model::Request;
use hookbox::provider::{Arrival, Overrides, Preset, Signing, StandardSigner, Tolerance, Verdict};
use jiff::SignedDuration;

use crate::support::{Source, URL, now, post, secret_for, secrets, text};

fn resign(source: &Source, request: &mut Request, narrowed: bool) {
    source
        .provider
        .sign(&source.credentials, request, &Signing { url: URL, now: now(), narrowed, id: "hb_1" })
        .unwrap();
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn skew_is_named_only_when_the_signature_is_good() {
    let source = Source::named("stripe");
    let request = source.signed("{}");
    let cause = |source: &Source, request: &Request, seconds| match source.receive_at(
        request,
        URL,
        now() + SignedDuration::from_secs(seconds),
    ) {
        Verdict::Refused(refusal) => refusal.cause,
        _ => "accepted".into(),
    };
    assert_eq!([cause(&source, &request, 300), cause(&source, &request, -300)], ["accepted"; 2]);
    assert!(cause(&source, &request, 400).contains("400 s behind"));
    assert!(cause(&source, &request, -400).contains("400 s ahead"));
    assert!(cause(&source, &Request { body: "[]".into(), ..request.clone() }, 400).contains("does not match"));
    let lenient = Source::with("stripe", Overrides { tolerance: Some(Tolerance::Off), ..Overrides::default() });
    assert_eq!(cause(&lenient, &request, 1_000_000), "accepted");
}

#[test]
fn a_refusal_names_the_header_or_the_url_and_stays_short() {
    assert!(Source::named("github").refuse(&post("", &[], "{}")).cause.contains("no X-Hub-Signature-256 header"));
    let source = Source::named("square");
    let request = Request { query: "key=private".into(), ..source.signed("{}") };
    let cause = source.refuse(&request).cause;
    assert!(cause.contains(URL) && !cause.contains("private"), "{cause}");
    let Verdict::Refused(refusal) = source.receive_at(&request, &"é".repeat(5000), now()) else { panic!("accepted") };
    assert!(refusal.cause.len() <= 400);
}

#[test]
fn any_listed_secret_verifies_and_the_first_signs() {
    let source = |list| Source::new(Preset::builtin("stripe").unwrap(), Overrides::default(), secrets(list));
    let (old, new, both) = (source(&["old"]), source(&["new"]), source(&["new", "old"]));
    let mut request = old.signed("{}");
    both.accept(&request);
    resign(&both, &mut request, false);
    new.accept(&request);
    old.refuse(&request);
}

#[test]
fn the_good_signature_may_come_first_or_last() {
    let source = Source::named("stripe");
    let header = source.signed("{}").header("stripe-signature").unwrap().to_owned();
    for value in [format!("{header},v1=00"), format!("v1=00,v1=zz, {header}")] {
        source.accept(&post("", &[("Stripe-Signature", &value)], "{}"));
    }
}

#[test]
fn the_hmac_preset_takes_its_four_settings() {
    let [header, algorithm, encoding, prefix] = ["X-Sig", "SHA-1", "base64", "sha1="].map(|text| Some(text.into()));
    let overrides = Overrides { header, algorithm, encoding, prefix, ..Overrides::default() };
    let source = Source::new(Preset::builtin("hmac").unwrap(), overrides, secrets(&["Jefe"]));
    // RFC 2202, test case 2.
    source.accept(&post("", &[("X-Sig", "sha1=7/zfauXrL6LSdBbV8YTfnCWafHk=")], "what do ya want for nothing?"));
}

#[test]
fn gzip_is_verified_as_it_came_and_read_inflated() {
    let source = Source::named("stripe");
    let compressed = |body: Vec<u8>| {
        let mut request = source.signed(body);
        request.headers.insert("content-encoding", "GZIP".parse().unwrap());
        request
    };
    let request = compressed(gzip(br#"{"id":"evt_1"}"#));
    assert_eq!(source.accept(&request).items[0].key.as_deref(), Some("evt_1"));
    assert!(request.inflated(14).is_ok() && request.inflated(13).is_err());
    assert_eq!(source.accept(&compressed(b"not gzip".into())).plain, "not gzip");

    let status = |request: &Request| {
        let arrival = Arrival { source: "test", url: None, now: now(), max_body: 1000 };
        let Verdict::Refused(refusal) = source.provider.receive(&source.credentials, request, &arrival) else {
            return 200;
        };
        refusal.status.as_u16()
    };
    let mut large = compressed(gzip(&[0; 100_000]));
    assert_eq!(status(&large), 413);
    large.headers.remove("stripe-signature");
    assert_eq!(status(&large), 401, "a stranger's body is not inflated");
}

#[test]
fn nothing_unsigned_can_ride_along() {
    let changed = |name, from: &str, to: &str| {
        let source = Source::named(name);
        let request = source.sample("1").unwrap();
        source.accept(&request);
        assert!(text(&request.body).contains(from));
        source.refuse(&Request { body: text(&request.body).replacen(from, to, 1).into(), ..request });
    };
    changed("adyen", r#""success":"true""#, r#""success":"true","amount":{"value":1}"#);
    changed("adyen", r#""amount":"#, r#""amount":{"value":1},"amount":"#);
    changed("adyen", "}}]}", r#"}},{"other":{}}]}"#);
    changed("adyen", "}}]}", r#"}}],"notificationItems":[{"NotificationRequestItem":{}}]}"#);
    changed("msgraph", "}}]}", r#"}},{"id":"2"}]}"#);
    changed("mercadopago", r#""live_mode""#, r#""data":{"id":"2"},"live_mode""#);
    Source::named("msgraph").refuse(&post("", &[], r#"{"value":[]}"#));

    let gitea = Source::named("gitea");
    let request = gitea.signed("payload=%7B%7D");
    gitea.accept(&request);
    gitea.refuse(&Request { body: "payload=%7B%7D&payload=%5B%5D".into(), ..request });

    let twilio = Source::named("twilio");
    let request = twilio.signed("");
    twilio.refuse(&Request { body: "{}".into(), ..request });
}

#[test]
fn a_public_key_is_never_an_hmac_key() {
    let public = "z2k+tdYAaVn45gmUAjTTxlRE2pUiizscfc3TAFg+iEo=";
    let source =
        |secret: String| Source::new(Preset::builtin("standard").unwrap(), Overrides::default(), secrets(&[&secret]));
    source(format!("whpk_{public}")).refuse(&source(format!("whsec_{public}")).signed("{}"));
}

#[test]
fn a_signature_that_cannot_be_renewed_passes_through_unless_it_is_false() {
    let source = Source::named("sendgrid");
    let headers = [
        ("A", "1"),
        ("X-Twilio-Email-Event-Webhook-Signature", "c2ln"),
        ("X-Twilio-Email-Event-Webhook-Timestamp", "1"),
        ("B", "2"),
        ("C", "3"),
    ];
    let mut request = post("", &headers, "[]");
    resign(&source, &mut request, false);
    assert_eq!(request.headers, post("", &headers, "").headers);
    resign(&source, &mut request, true);
    assert_eq!(request.headers.keys().collect::<Vec<_>>(), ["a", "b", "c"]);
}

#[test]
fn an_item_of_a_batch_is_signed_under_its_own_id() {
    let source = Source::named("standard");
    let mut request = source.signed("[1]");
    resign(&source, &mut request, false);
    assert_eq!(request.header("webhook-id"), Some("1"));
    resign(&source, &mut request, true);
    assert_eq!(source.accept(&request).items[0].key.as_deref(), Some("hb_1"));
}

#[test]
fn outbound_requests_have_a_signature_for_each_secret() {
    let list = [secret_for("standard"), "whsec_b3RoZXI"];
    let mut request = post("", &[("webhook-id", "theirs")], "{}");
    StandardSigner::new(&secrets(&list).secrets).unwrap().sign(&mut request, "hb_1", now());
    for secret in list {
        let partner = Source::new(Preset::builtin("standard").unwrap(), Overrides::default(), secrets(&[secret]));
        assert_eq!(partner.accept(&request).items[0].key.as_deref(), Some("hb_1"));
    }
    assert!(StandardSigner::new(&secrets(&["not base64!"]).secrets).unwrap_err().contains("whsec_"));
}

#[test]
fn handshakes_give_nothing_away() {
    let handshake = |source: &Source, request| match source.receive(&request) {
        Verdict::Handshake(reply) => reply,
        other => panic!("{other:?}"),
    };
    let graph = handshake(&Source::named("msgraph"), post("validationToken=%3Cb%3E%2541", &[], ""));
    assert_eq!(
        (text(&graph.body).as_str(), graph.headers["x-content-type-options"].to_str().unwrap()),
        ("<b>%41", "nosniff")
    );
    assert_eq!(handshake(&Source::named("slack"), post("", &[], "ssl_check=1&token=x")).body, "");

    let secret = secrets(&["whsec_aG9va2JveC10ZXN0LXN0YW5kYXJkLXNlY3JldC0wMDE="]);
    let standard = Source::new(Preset::builtin("standard").unwrap(), Overrides::default(), secret);
    let reply = handshake(&standard, post("", &[("webhook-challenge", "hookbox-test-challenge")], ""));
    assert_eq!(reply.headers["webhook-challenge-response"], "v1,duWIZ4EXQpo4DisuH2jQPcOpzcjQMUyTICaaF59f+D4=");

    Source::named("zoom").refuse(&post("", &[], r#"{"event":"endpoint.url_validation","payload":{"plainToken":"x"}}"#));
    let meta = post("hub.mode=subscribe&hub.verify_token=&hub.challenge=1", &[], "");
    let refusal = Source::named("whatsapp").refuse(&Request { method: http::Method::GET, ..meta });
    assert!(refusal.status == 403 && refusal.cause.contains("no verify_token"));
}

#[test]
fn some_providers_get_a_reply_of_their_own() {
    let reply = |name, body: &str| {
        let source = Source::named(name);
        let request = if body.is_empty() { source.sample("1").unwrap() } else { source.signed(body) };
        source.accept(&request).reply.map(|reply| text(&reply.body))
    };
    assert_eq!(reply("twilio", "").unwrap(), "<Response/>");
    assert_eq!(reply("adyen", "").unwrap(), "[accepted]");
    assert_eq!(reply("telegram", "").unwrap(), "");
    assert_eq!(reply("slack", "command=%2Fa&trigger_id=1").unwrap(), "");
    assert_eq!(reply("slack", ""), None);
}

#[test]
fn a_signature_that_leaves_the_body_out_is_a_nonce_however_it_is_respelled() {
    let source = Source::with("mailgun", Overrides { tolerance: Some(Tolerance::Off), ..Overrides::default() });
    let nonce = |body: &str| source.accept(&post("", &[], body)).nonce.unwrap();
    let [captured, other] = ["abc", "abd"].map(|token| text(&source.sample(token).unwrap().body));
    assert_ne!(nonce(&captured), nonce(&other));
    for (from, to) in [("delivered", "failed"), (r#""abc""#, r#""\u0061bc""#), (r#"0","token":""#, r#"","token":"0"#)] {
        assert!(captured.contains(from));
        assert_eq!(nonce(&captured.replace(from, to)), nonce(&captured));
    }
    let stripe = Source::named("stripe");
    assert_eq!(stripe.accept(&stripe.signed("{}")).nonce, None);
}

#[test]
fn a_signed_payload_brings_no_other_part_of_a_multipart_form_along() {
    let gitea = Source::named("gitea");
    let body = "--b\r\nContent-Disposition: form-data; name=payload\r\n\r\n{}\r\n--b\r\n\r\nunsigned\r\n--b--";
    let mut request = Request { body: body.into(), ..gitea.signed("{}") };
    request.headers.insert("content-type", "multipart/form-data; boundary=b".parse().unwrap());
    gitea.refuse(&request);
}
