//! Delivery to a real JetStream server: the message, its subject and size, and outages.

use std::time::Duration;

use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::stream::{Config, DiscardPolicy, RetentionPolicy};

use crate::nats_server::*;
use crate::support::*;

fn down_cause(hookbox: &Hookbox, words: &str) {
    eventually(&format!("status says {words}"), || {
        text(&hookbox.wait_for_problem("destination.down")["text"]).contains(words)
    });
}

fn fates(hookbox: &Hookbox) -> Vec<String> {
    hookbox.settled().iter().map(fate).collect()
}

#[test]
fn a_message_has_the_plain_body_and_the_headers_that_http_gets() {
    let ((server, bus), app) = (NatsServer::with_stream(""), App::start());
    let hookbox = Hookbox::start(&(shop_to(&app, "") + &bus_destination("shop", &server.url(), "")));
    let body = r#"{ "id": "café", "type": "order.paid" }"#;
    let request = Request::post("/hooks/shop", gzip(body)).with("Content-Encoding", "gzip");
    hookbox.accept(&request.with("Content-Type", "application/json").with("Nats-Rollup", "all").with("Cookie", "a"));
    let id = text(&hookbox.settled()[0]["id"]);

    let [message] = &bus.messages()[..] else { panic!("not one message") };
    assert_eq!((message.subject.as_str(), &message.payload[..]), ("hooks.shop", body.as_bytes()));
    let mut expected = app.request(1).headers.0.clone();
    expected.retain(|(name, _)| name.starts_with("Hookbox-") || name == "Content-Type");
    expected.push(("Nats-Msg-Id".into(), id.clone()));
    let headers = message.headers.iter().flat_map(|headers| headers.iter());
    let headers = headers.map(|(name, values)| (name.to_string(), values[0].to_string()));
    assert_eq!(sorted(headers.collect()), sorted(expected));

    hookbox.ok(&format!("replay {id}"));
    hookbox.settled();
    assert_eq!(bus.headers("Nats-Msg-Id"), [id.clone(), format!("{id}:1")]);
}

#[test]
fn a_batch_is_narrowed_and_a_credential_in_its_body_stays_behind() {
    let (server, bus) = NatsServer::with_stream("");
    let hookbox = Hookbox::start(&(source("msgraph") + &bus_destination("msgraph", &server.url(), "")));
    let items = ["one", "two"].map(|id| json!({ "id": id, "resource": id, "clientState": sign::SECRET }));
    hookbox.accept(&Request::post("/hooks/msgraph", json!({ "value": items }).to_string()));
    hookbox.settled();
    let resources = bus.messages().into_iter().map(|message| {
        assert!(!format!("{message:?}").contains(sign::SECRET), "{message:?}");
        column(rows(&serde_json::from_slice::<Value>(&message.payload).unwrap()["value"]), "resource")
    });
    assert_eq!(sorted(resources.collect()), [["one"], ["two"]]);
}

#[test]
fn a_senders_text_stays_within_one_token() {
    let (server, bus) = NatsServer::with_stream("");
    let hookbox = Hookbox::start(&shop_to_bus(&server.url(), "subject = 'hooks.{/to|subpath}.end'\nconcurrency = 1"));
    for to in ["a.b", "*", ">", ".", "a b\t\r\nPUB", "$JS", "é%2E", "", &"x".repeat(5000), "last"] {
        hookbox.post(json!({ "id": format!("{}:{to:.9}", to.len()), "to": to }));
    }
    assert_eq!(fates(&hookbox)[7..], ["dead (rejected) after 1", "dead (rejected) after 1", "delivered after 1"]);
    let subjects: Vec<_> = bus.messages().iter().map(|message| message.subject.to_string()).collect();
    let tokens = ["a%2Eb", "%2A", "%3E", "%2E", "a%20b%09%0D%0APUB", "%24JS", "%C3%A9%252E", "last"];
    assert_eq!(subjects, tokens.map(|token| format!("hooks.{token}.end")));
}

#[test]
fn a_message_past_either_size_limit_is_dead_and_takes_no_other_with_it() {
    let (server, bus) = NatsServer::with_stream("max_payload: 20000");
    bus.update(Config { max_message_size: 10_000, ..hooks() });
    let hookbox = Hookbox::start(&shop_to_bus(&server.url(), ""));
    hookbox.ok("pause bus");
    // The second fits the server's limit only without its headers.
    for (id, size) in [("server", 2_000_000), ("headers", 19_950), ("stream", 15_000)] {
        hookbox.post(json!({ "id": id, "pad": "x".repeat(size) }));
    }
    hookbox.events(0..50);
    hookbox.ok("resume bus");
    assert_eq!(fates(&hookbox), [["dead (rejected) after 1"; 3].as_slice(), &["delivered after 1"; 50]].concat());
    for (key, limit) in [("server", "max_payload"), ("headers", "max_payload"), ("stream", "max_msg_size")] {
        hookbox.ok(&format!("show {key}")).mentions(&["too large", limit]);
    }
    assert_eq!(bus.keys().len(), 50);
}

#[test]
fn events_wait_at_no_cost_for_a_server_then_a_stream_then_room_in_it() {
    let mut server = NatsServer::new("");
    let hookbox = Hookbox::start(&shop_to_bus(&server.url(), "retry = { attempts = 1 }"));
    hookbox.events(0..20);
    down_cause(&hookbox, "cannot connect");

    server.serve();
    down_cause(&hookbox, "no stream takes the subject hooks.shop");

    let bus = Bus::connect(&server.url());
    bus.create(Config { max_messages: 5, discard: DiscardPolicy::New, ..hooks() });
    down_cause(&hookbox, "maximum messages exceeded");

    bus.update(hooks());
    assert_eq!(fates(&hookbox), ["delivered after 1"; 20]);
    assert_eq!(sorted(bus.keys()), sorted(hookbox.keys("")));
    eventually("status is clear", || hookbox.run("status").status.success());
}

#[test]
fn a_subscriber_is_not_taken_for_a_stream() {
    let mut server = NatsServer::new("");
    server.serve();
    let bus = Bus::connect(&server.url());
    let _subscriber = bus.runtime.block_on(bus.client.subscribe("hooks.>")).unwrap();
    bus.runtime.block_on(bus.client.request("$JS.API.INFO", "".into())).unwrap();
    let hookbox = Hookbox::start(&shop_to_bus(&server.url(), "timeout = '500ms'\nretry = { attempts = 1 }"));
    hookbox.event("a");
    down_cause(&hookbox, "no stream");
    assert_eq!(fate(&hookbox.list("")[0]), "pending after 0");
}

#[test]
fn a_publish_with_no_answer_is_repeated_under_its_id_and_stored_once() {
    let (mut server, bus) = NatsServer::with_stream("");
    let hookbox = Hookbox::start(&shop_to_bus(&server.url(), "timeout = '1s'"));
    hookbox.event("before");
    hookbox.settled();
    server.signal(libc::SIGSTOP);
    hookbox.event("unanswered");
    eventually("it has timed out", || hookbox.ok("show unanswered").stdout.contains("no acknowledgement"));
    server.signal(libc::SIGCONT);
    assert_eq!(fates(&hookbox), ["delivered after 1", "delivered after 2"]);
    assert_eq!(bus.keys(), ["before", "unanswered"]);
}

#[test]
fn an_entity_keeps_its_order_through_restarts_of_the_server() {
    let (mut server, bus) = NatsServer::with_stream("");
    // The first server of the list never runs.
    let absent = NatsServer::new("");
    let hookbox = Hookbox::start(&shop_to_bus(&format!("{}, {}", absent.url(), server.url()), "ordered = true"));
    for number in 0..300 {
        hookbox.post(json!({ "id": format!("{}-{number:03}", number % 3), "entity": number % 3 }));
        match number % 100 {
            40 => server.kill(),
            60 => server.serve(),
            _ => {}
        }
    }
    hookbox.settled();
    let mut keys = bus.keys();
    keys.sort_by_key(|key| key.as_bytes()[0]);
    assert_eq!(keys, sorted(hookbox.keys("")));
}

#[test]
fn check_names_the_command_for_a_missing_stream_and_for_a_short_window() {
    let mut server = NatsServer::new("");
    let hookbox = Hookbox::new(&shop_to_bus(&server.url(), "subject = 'hooks.{source}.{type}'"));
    hookbox.run("check").exits(1).mentions(&["cannot connect"]);
    server.serve();
    hookbox.run("check").exits(1).mentions(&["no stream", "nats stream add hooks --subjects='hooks.shop.*'"]);

    let bus = Bus::connect(&server.url());
    bus.create(Config { subjects: vec!["hooks.*.paid".into()], max_age: Duration::from_hours(1), ..hooks() });
    let fix = "nats stream edit hooks --dupe-window=72h --max-age=72h";
    hookbox.ok("check").mentions(&["only some of hooks.shop.*", "duplicate window", "2m", fix]);

    bus.update(Config { duplicate_window: Duration::from_hours(72), ..hooks() });
    let findings = hookbox.ok("check --json").json();
    assert_eq!(column(findings.iter().filter(|finding| finding["subject"] == "destination bus"), "level"), ["ok"]);
    assert!(bus.messages().is_empty());
}

#[test]
fn check_fails_a_stream_that_would_keep_nothing_or_store_a_repeat() {
    let mut server = NatsServer::new("");
    server.serve();
    let (bus, hookbox) = (Bus::connect(&server.url()), Hookbox::new(&shop_to_bus(&server.url(), "")));
    let create = |retention| bus.create(Config { retention, duplicate_window: Duration::from_hours(72), ..hooks() });
    create(RetentionPolicy::WorkQueue);
    hookbox.run("check").exits(1).mentions(&["work queue", "restarts", "--retention=limits"]);

    bus.runtime.block_on(bus.jetstream.delete_stream("hooks")).unwrap();
    create(RetentionPolicy::Interest);
    hookbox.run("check").exits(1).mentions(&["no consumer", "keeps none", "--retention=limits"]);

    let consumer = pull::Config { durable_name: Some("app".into()), ..Default::default() };
    bus.runtime.block_on(bus.stream().create_consumer(consumer)).unwrap();
    hookbox.ok("check").mentions(&["interest retention", "stores a repeat"]);
}

#[test]
fn a_subject_with_no_stream_keeps_only_its_own_events_waiting() {
    let (server, bus) = NatsServer::with_stream("");
    bus.update(Config { subjects: vec!["hooks.good".into()], ..hooks() });
    let hookbox = Hookbox::start(&shop_to_bus(&server.url(), "subject = 'hooks.{type}'\nretry = { attempts = 1 }"));
    let post = |kind: &str, number: usize| hookbox.post(json!({ "id": format!("{kind}-{number}"), "type": kind }));
    for number in 0..100 {
        post("stray", number);
    }
    down_cause(&hookbox, "no stream takes the subject hooks.stray");

    for number in 0..100 {
        post("good", number);
    }
    eventually("the others are delivered", || hookbox.list("--status delivered").len() == 100);
    // Long enough for the stray events to be tried again.
    throughout(3000, "the destination is up", || {
        !column(rows(&hookbox.status()["problems"]), "kind").contains(&"destination.down".into())
    });

    bus.update(hooks());
    assert_eq!(fates(&hookbox), ["delivered after 1"; 200]);
}
