//! What is and is not the same event.

use std::collections::BTreeSet;

use hookbox::model::{Request, Slot};
use hookbox::provider::Overrides;
use http::Method;

use crate::support::{Source, post};

#[test]
fn ids_that_differ_in_any_way_get_different_keys() {
    let long = "a".repeat(100_000);
    let (long_x, long_y) = (format!("\"{long}x\""), format!("\"{long}y\""));
    let ids: [&[u8]; 13] = [
        br#""a\u0000x""#,
        br#""a\u0000y""#,
        b"9007199254740992",
        b"9007199254740993",
        br#""\ud83d""#,
        br#""\ud83e""#,
        br#""\ufffd""#,
        b"\"\xE9\"",
        b"\"\xFF\"",
        br#""\\xFF""#,
        br#""\\x5CxFF""#,
        long_x.as_bytes(),
        long_y.as_bytes(),
    ];
    let source = Source::named("stripe");
    let keys: BTreeSet<_> = ids.iter().map(|id| source.keys([br#"{"id":"#, *id, b"}"].concat()).remove(0)).collect();
    assert_eq!(keys.len(), ids.len());
    assert!(keys.iter().all(|key| key.len() < 1100 && !key.starts_with("sha256:")));
}

#[test]
fn usual_ids_are_spelled_as_they_are() {
    let source = Source::keyed("{/a}:{/b}", "off");
    assert_eq!(source.keys(r#"{"a":"100% é\\n","b":"urn:x:1"}"#), [r"100% é\n:urn:x:1"]);
    assert_eq!(source.keys(r#"{"a":"x:y","b":1}"#), [r"x\x3Ay:1"]);
}

#[test]
fn a_key_is_read_despite_what_lies_elsewhere() {
    let body = b"\xEF\xBB\xBF{\"a\":\"\xFF\xFE\",\"b\":\"\\ud83d\",\"c\":1e999,\"\xE9\":\"x\ny\",\"id\":\"evt_1\"}\r\n";
    let source = Source::named("stripe");
    let accepted = source.accept(&source.signed(body));
    assert_eq!((accepted.items[0].key.as_deref(), accepted.unsplit), (Some("evt_1"), None));
}

#[test]
fn a_generic_source_guesses_no_key() {
    let source = Source::named("none");
    let key = |headers| source.accept(&post("", headers, r#"{"id":1}"#)).items.remove(0).key;
    assert_eq!(key(&[]), None);
    assert_eq!(key(&[("Idempotency-Key", "k")]).unwrap(), "k");
    assert_eq!(source.accept(&post("", &[], "{not json")).unsplit, None, "nothing had to read it");
}

#[test]
fn a_key_that_names_the_request_does_not_merge_its_items() {
    let split = || Overrides { split: Some("/*".parse().unwrap()), ..Overrides::default() };
    let batch = post("", &[("Idempotency-Key", "k")], "[1,2]");
    let keys: Vec<_> =
        Source::with("none", split()).accept(&batch).items.into_iter().flat_map(|item| item.key).collect();
    assert_eq!(keys, ["k:1", "k:2"]);
    assert_eq!(Source::with("standard", split()).keys("[1,2]"), ["1:1", "1:2"]);
}

#[test]
fn the_content_hash_tells_requests_apart_but_ignores_the_token() {
    let (key, kind) = (Some("[{/id}]".parse().unwrap()), Some("{header.X-Event}".parse().unwrap()));
    let source = Source::with("token", Overrides { key, kind, ..Overrides::default() });
    let bearer = ("Authorization", "Bearer secret-for-tests");
    let key = |request: Request| source.accept(&request).items.remove(0).key.unwrap();
    let plain = || post("", &[bearer], "{}");
    assert_eq!(key(plain()), "sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a");
    assert_eq!(key(plain()), key(post("token=secret-for-tests", &[], "{}")));
    let others = [
        plain(),
        post("order=1", &[bearer], "{}"),
        post("", &[bearer, ("X-Event", "paid")], "{}"),
        Request { subpath: "order=1".into(), ..plain() },
        Request { method: Method::DELETE, ..plain() },
    ];
    assert_eq!(BTreeSet::from(others.map(key)).len(), 5);
}

#[test]
fn a_change_that_recurs_later_is_a_new_event() {
    let source = Source::named("whatsapp");
    let key = |time| source.keys(format!(r#"{{"entry":[{{"id":"1","time":{time},"changes":[{{"field":"f"}}]}}]}}"#));
    assert_eq!(key(1), key(1));
    assert_ne!(key(1), key(2));
}

#[test]
fn a_fingerprint_ignores_only_what_changes_between_attempts() {
    let source = Source::named("hubspot");
    let fingerprint = |attempt, value| {
        source.items(format!(r#"[{{"eventId":1,"attemptNumber":{attempt},"propertyValue":{value}}}]"#))[0].fingerprint
    };
    assert_eq!(fingerprint(0, 5), fingerprint(10, 5));
    assert_ne!(fingerprint(0, 5), fingerprint(0, 6));
}

#[test]
fn presence_has_a_slot_for_each_participant() {
    let slot = |provider, body: &str| Source::named(provider).items(body).remove(0).slot;
    let waha = r#"{"event":"presence.update","session":"s","timestamp":5,
        "payload":{"id":"group","presences":[{"participant":"a:1"},{"participant":"b"}]}}"#;
    assert_eq!(slot("waha", waha), Some(Slot { name: r"presence.update:s:group:a\x3A1:b".into(), version: Some(5) }));
    let evolution = r#"{"event":"presence.update","instance":"i","date_time":"1970-01-01T00:00:01.5Z",
        "data":{"id":"group","presences":{"a":{}}}}"#;
    assert_eq!(slot("evolution", evolution), Some(Slot { name: "presence.update:i:group:a".into(), version: None }));
    assert_eq!(slot("waha", r#"{"event":"presence.update"}"#), None, "with no slot it is kept as an event");
}

#[test]
fn a_message_and_its_statuses_share_an_entity() {
    let body = r#"{"entry":[{"changes":[{"value":{"messages":[{"id":"m","from":"7"}],
        "statuses":[{"id":"m","status":"read","recipient_id":"7"}],"metadata":{"phone_number_id":"1"}}},
        {"value":{"metadata":{"phone_number_id":"2"},"messages":[{"id":"n","from":"7"}]}}]}]}"#;
    let entities: Vec<_> = Source::named("whatsapp").items(body).into_iter().flat_map(|item| item.entity).collect();
    assert_eq!(entities, ["1:7", "1:7", "2:7"]);
}

#[test]
fn a_sources_settings_override_every_rule() {
    let overrides =
        Overrides { kind: Some("x".parse().unwrap()), key: Some("{/n}".parse().unwrap()), ..Overrides::default() };
    let item = Source::with("telegram", overrides).items(r#"{"update_id":1,"message":{},"n":2}"#).remove(0);
    assert_eq!((item.kind.as_str(), item.key.as_deref()), ("x", Some("2")));
}

#[test]
fn a_long_value_around_the_items_still_tells_them_apart() {
    let long = "a".repeat(100_000);
    let body = format!(r#"[{{"team":"{long}x","list":[1,2]}},{{"team":"{long}y","list":[1]}}]"#);
    let source = Source::keyed("{../../team}:{hash}", "/*/list/*");
    let keys = source.keys(&body);
    assert_eq!(BTreeSet::from_iter(&keys).len(), 3);
    assert_eq!(source.keys(&source.narrowed(&body)[2]), keys[2..]);
}
