//! A handler that was written for the provider gets the same meaning behind hookbox.

use crate::support::sign::{SECRET, SendGrid};
use crate::support::*;

/// For each item of a WhatsApp change, the names of the contacts that the application gets with it.
fn contacts_of_each(contacts: &[(&str, &str, &str)], mut value: Value) -> Vec<String> {
    let app = App::start();
    let hookbox = Hookbox::start(&provider_to("whatsapp", &app, "concurrency = 1"));
    let contact = |(name, member, id): &(&str, &str, &str)| json!({ "profile": { "name": name }, *member: id });
    value["contacts"] = contacts.iter().map(contact).collect();
    hookbox.accept(&sign::whatsapp_change(value));
    hookbox.settled();
    let names = |got: &Received| {
        assert_eq!(got.header("X-Hub-Signature-256"), sign::hub_signature(SECRET, &got.body));
        let contacts = got.json()["entry"][0]["changes"][0]["value"]["contacts"].take();
        column(rows(&contacts).iter().map(|contact| &contact["profile"]), "name").join(" ")
    };
    app.received().iter().map(names).collect()
}

#[test]
fn a_whatsapp_item_keeps_its_own_contact_only() {
    let contacts = [("A", "wa_id", "7"), ("B", "wa_id", "8"), ("C", "user_id", "US.9")];
    let value = json!({
        "messages": [
            { "id": "1", "from": "8" },
            { "id": "2", "from": "7" },
            { "id": "3", "from_user_id": "US.9" },
            { "id": "4", "from": "8" },
            { "id": "5", "from": "6" },
        ],
        "statuses": [
            { "id": "6", "status": "read", "recipient_id": "8" },
            { "id": "7", "status": "read", "recipient_id": "group", "recipient_participant_user_id": "US.9" },
        ],
    });
    assert_eq!(contacts_of_each(&contacts, value), ["B", "A", "C", "B", "", "B", "C"]);
}

#[test]
fn a_number_that_is_spelled_in_two_ways_still_finds_its_contact() {
    let contacts = [("A", "wa_id", "7"), ("B", "wa_id", "551155550100")];
    let value = json!({ "messages": [{ "id": "1", "from": "7" }, { "id": "2", "from": "5511955550100" }] });
    assert_eq!(contacts_of_each(&contacts, value), ["A", "B"]);
}

#[test]
fn evolution_may_append_the_events_name_to_the_token() {
    let app = App::start();
    let hookbox = Hookbox::start(&(provider_to("evolution", &app, "") + &source("token")));
    let post = |source: &str, token: &str| {
        let target = format!("/hooks/{source}?token={token}/messages-upsert");
        hookbox.send(&Request::post(&target, r#"{"event":"messages.upsert"}"#)).status
    };
    assert_eq!([post("evolution", "wrong"), post("evolution", ""), post("token", SECRET)], [401; 3]);
    assert_eq!(post("evolution", SECRET), 200);
    assert_eq!(app.wait_for(1)[0].target, format!("/in?token={SECRET}"));
    assert!(!hookbox.ok("show 1").stdout.contains(SECRET));
}

#[test]
fn an_evolution_state_is_heard_after_the_senders_clock_goes_back() {
    let app = App::start();
    let hookbox = Hookbox::start(&provider_to("evolution", &app, ""));
    for kind in ["connection.update", "qrcode.updated", "presence.update"] {
        for (state, time) in [("open", "2026-10-25T02:50:00.000Z"), ("close", "2026-10-25T02:10:00.000Z")] {
            let update =
                json!({ "event": kind, "instance": "i", "data": { "id": "7", "state": state }, "date_time": time });
            hookbox.accept(&sign::evolution(&update.to_string()));
            eventually("the application hears it", || app.received().iter().any(|got| got.json() == update));
        }
    }
}

#[test]
fn a_sendgrid_batch_arrives_as_it_was_signed() {
    let (app, sendgrid) = (App::start(), SendGrid::generate());
    let hookbox = Hookbox::start(&(sendgrid.source() + &destination("app", "sendgrid", &app.url("/in"), "")));
    let batch = sendgrid.batch(&[("open", "1"), ("bounce", "2"), ("open", "3")]);
    let requests =
        [&batch, &batch, &sendgrid.batch(&[("open", "1"), ("open", "4")]), &sendgrid.batch(&[("open", "5")])];
    assert_eq!(requests.map(|request| hookbox.accept(request).json()["new"].clone()), [1, 0, 1, 1]);
    let events = hookbox.settled();
    assert_eq!(column(&events, "type"), ["bounce,open", "open", "open"]);
    assert_eq!(events[2]["key"], "open:5");
    let got = app.received().into_iter().find(|got| got.body == batch.body).unwrap();
    for name in ["X-Twilio-Email-Event-Webhook-Signature", "X-Twilio-Email-Event-Webhook-Timestamp"] {
        assert_eq!(got.header(name), batch.header(name));
    }
}

#[test]
fn a_sendgrid_batch_is_split_on_request() {
    let sendgrid = SendGrid::generate();
    let hookbox = Hookbox::start(&(sendgrid.source() + "split = '/*'"));
    hookbox.accept(&sendgrid.batch(&[("open", "1"), ("bounce", "2")]));
    assert_eq!(hookbox.keys(""), ["open:1", "bounce:2"]);
}

#[test]
fn a_sendgrid_batch_is_split_for_a_destination_that_reads_items_or_has_its_own_secret() {
    let (app, sendgrid) = (App::start(), SendGrid::generate());
    let to = |name, settings: &str| destination(name, "sendgrid", &app.url("/in"), settings);
    let own_secret = to("partner", &format!("secret = '{SECRET}'"));
    for (destinations, events) in [
        (own_secret.clone(), 2),
        (own_secret + &to("app", ""), 1),
        (to("bounces", "match = { '{/event}' = 'bounce' }") + &to("app", ""), 2),
    ] {
        let hookbox = Hookbox::start(&(sendgrid.source() + &destinations));
        assert_eq!(hookbox.accept(&sendgrid.batch(&[("open", "1"), ("bounce", "2")])).json()["new"], events);
    }
}

#[test]
fn a_late_linear_event_gets_a_new_time_and_nothing_else_changes() {
    let then = sign::now() - 3600;
    let body = sign::linear_body(then);
    for request in [sign::linear(then, &body), sign::linear(then, gzip(&body)).with("Content-Encoding", "gzip")] {
        let app = App::start();
        let hookbox = Hookbox::start(&provider_to("linear", &app, ""));
        hookbox.accept(&request);
        let got = app.wait_for(1).remove(0);
        let time = got.json()["webhookTimestamp"].as_i64().unwrap();
        assert!(time / 1000 > then + 3000);
        assert_eq!(String::from_utf8_lossy(&got.body), body.replace(&(then * 1000).to_string(), &time.to_string()));
        assert_eq!(got.header("Linear-Signature"), sign::body_hex(&got.body));
        assert_eq!((got.header("Linear-Timestamp"), got.headers.get("Content-Encoding")), (&*time.to_string(), None));
    }
}

#[test]
fn a_late_mailgun_event_gets_a_new_time_and_signature() {
    let event = |time: i64| {
        let signature = sign::body_hex(format!("{time}t1").as_bytes());
        let block = json!({ "timestamp": time.to_string(), "token": "t1", "signature": signature, "parent-signature": signature });
        json!({ "signature": block, "event-data": { "event": "delivered", "id": "1" } })
    };
    let (app, then) = (App::start(), sign::now() - 3600);
    let hookbox = Hookbox::start(&provider_to("mailgun", &app, ""));
    hookbox.accept(&Request::post("/hooks/mailgun", event(then).to_string()));
    let got = app.wait_for(1)[0].json();
    let time = text(&got["signature"]["timestamp"]).parse().unwrap();
    assert!(time > then + 3000);
    assert_eq!(got, event(time));
}

#[test]
fn an_event_that_cannot_be_signed_is_not_sent_unsigned() {
    let app = App::away();
    let to_app = destination("app", "mailgun", &app.url("/in"), "");
    let mut hookbox = Hookbox::start(&format!("[sources.mailgun]\nprovider = 'none'\n{to_app}"));
    hookbox.accept(&Request::post("/hooks/mailgun", "not JSON"));
    hookbox.stop();
    hookbox.configure(&(source("mailgun") + &to_app));
    app.come_back();
    hookbox.serve();
    assert_eq!(column(&hookbox.settled(), "status"), ["dead"]);
    hookbox.ok("show 1").mentions(&["cannot be signed"]);
    assert_eq!(app.count(), 0);
}

#[test]
fn the_only_copy_of_a_slack_event_is_not_marked_as_a_retry() {
    let app = App::start();
    let partner = destination("partner", "slack", &app.url("/partner"), &format!("secret = '{SECRET}'"));
    let hookbox = Hookbox::start(&(provider_to("slack", &app, "") + &partner));
    let event = sign::slack(sign::now(), sign::JSON, r#"{"type":"event_callback","event_id":"Ev1"}"#);
    hookbox.accept(&event.with("X-Slack-Retry-Num", 1).with("X-Slack-Retry-Reason", "http_timeout"));
    for got in app.wait_for(2) {
        assert_eq!(["X-Slack-Retry-Num", "X-Slack-Retry-Reason"].map(|name| got.headers.get(name)), [None; 2]);
    }
}

#[test]
fn a_mailgun_token_is_good_for_one_content() {
    let (time, mut hookbox) = (sign::now(), Hookbox::start(&source("mailgun")));
    let block = json!({ "timestamp": time.to_string(), "token": "t1", "signature": sign::body_hex(format!("{time}t1").as_bytes()) });
    let event = |id: &str| {
        let body = json!({ "signature": block, "event-data": { "event": "delivered", "id": id } });
        Request::post("/hooks/mailgun", body.to_string())
    };
    hookbox.accept(&event("real"));
    hookbox.restart();
    assert_eq!(hookbox.send(&event("forged")).status, 401);
    assert_eq!(hookbox.accept(&event("real")).json()["status"], "duplicate");
    assert_eq!(hookbox.list("").len(), 1);
}
