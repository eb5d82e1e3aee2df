//! Splitting a batch, and narrowing its envelope.

use crate::support::{Source, text};

#[test]
fn narrowing_removes_other_items_and_their_emptied_lists() {
    let envelope =
        |value: &str| format!(r#"{{"object":"w","entry":[{{"id":"1","changes":[{{"value":{{{value}}}}}]}}]}}"#);
    let batch = envelope(r#""messages":[{"id": "a"},{"id":"b"}],"contacts":[1,2],"statuses":[{"id":"c"}]"#);
    assert_eq!(
        Source::named("whatsapp").narrowed(&batch),
        [
            envelope(r#""messages":[{"id": "a"}],"contacts":[1,2]"#),
            envelope(r#""messages":[{"id":"b"}],"contacts":[1,2]"#),
            envelope(r#""contacts":[1,2],"statuses":[{"id":"c"}]"#),
        ]
    );
}

#[test]
fn lists_side_by_side_leave_no_stray_comma() {
    let narrowed = Source::keyed("{hash}", "/*/*").narrowed(r#"{"a":[1], "b":[2], "c":[3]}"#);
    assert_eq!(narrowed, [r#"{"a":[1]}"#, r#"{"b":[2]}"#, r#"{"c":[3]}"#]);
}

#[test]
fn a_lone_item_goes_out_untouched() {
    let body = r#" { "events" : [ {"id":"a"} ] } "#;
    let place = Source::named("gocardless").items(body).remove(0).place;
    assert!(place.is_whole());
    assert!(body[place.item_at..].starts_with(r#"{"id""#));
}

#[test]
fn what_no_rule_knows_becomes_an_event_too() {
    let source = Source::named("messenger");
    let body =
        r#"{"entry":[{"id":"1","messaging":[{"message":{"mid":"a"}},7],"standby":[{}],"novel":[{}]},{"id":"2"},null]}"#;
    let kinds: Vec<_> = source.items(body).into_iter().map(|item| item.kind).collect();
    assert_eq!(kinds, ["message", "", "standby", "novel", "", ""]);
    assert_eq!(source.narrowed(body)[3], r#"{"entry":[{"id":"1","novel":[{}]}]}"#);
    assert_eq!(source.narrowed(body)[4], r#"{"entry":[{"id":"2"}]}"#);
}

#[test]
fn an_envelope_with_no_items_is_one_event_and_its_id_is_no_key() {
    let source = Source::keyed("{/id}", "/events/*");
    for body in [r#"{"id":"account","events":[]}"#, r#"{"id":"account","events":{"a":{"id":1}}}"#, "[]", "7"] {
        let keys = source.keys(body);
        assert!(keys.len() == 1 && keys[0].starts_with("sha256:"), "{body}: {keys:?}");
    }
    assert_eq!(Source::keyed("{/id}", "/*").keys(r#"{"id":"single","tags":[1,2]}"#), ["single"]);
}

#[test]
fn past_a_limit_the_body_is_one_event_and_says_why() {
    let source = Source::keyed("{/id}", "/*");
    let list = |count: usize| format!("[{}0]", "0,".repeat(count - 1));
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    for (body, items, why) in [
        (list(10_000), 10_000, ""),
        (list(10_001), 1, "more than 10,000 items"),
        (nested(128), 1, ""),
        (nested(129), 1, "deeper than 128"),
        ("[".repeat(1_000_000), 1, "deeper than 128"),
        (r#"[{"id":1},{"id":"#.into(), 1, "not valid JSON"),
        (r#"[{"id":1}] [{"id":2}]"#.into(), 1, "not valid JSON"),
        (String::new(), 1, "not valid JSON"),
        ("payload=[1,2]".into(), 1, "inside a form"),
    ] {
        let accepted = source.accept(&source.signed(&body));
        let said = accepted.unsplit.unwrap_or_default();
        assert!(said.contains(why) && said.is_empty() == why.is_empty(), "{body:.20}: {said}");
        assert_eq!(accepted.items.len(), items, "{body:.20}");
        assert!(why.is_empty() || accepted.items[0].place.is_whole());
    }
}

#[test]
fn an_item_costs_a_few_ranges_however_many_siblings_it_has() {
    let messages: Vec<_> = (0..10_000).map(|n| format!(r#"{{"id":"{n}","from":"7"}}"#)).collect();
    let value = format!(r#"{{"messages":[{}],"metadata":{{"phone_number_id":"1"}}}}"#, messages.join(","));
    let items = Source::named("whatsapp").items(format!(r#"{{"entry":[{{"changes":[{{"value":{value}}}]}}]}}"#));
    assert_eq!(items.len(), 10_000);
    assert!(items.iter().all(|item| item.place.ranges.len() <= 3 && item.entity.as_deref() == Some("1:7")));
}

#[test]
fn each_of_many_senders_keeps_one_contact_wherever_the_list_stands() {
    let list =
        |member: &str| Vec::from_iter((0..10_000).map(|n| format!(r#"{{"id":{n},"{member}":"{n}"}}"#))).join(" , ");
    let (contacts, messages) =
        (format!(r#""contacts":[{}]"#, list("wa_id")), format!(r#""messages":[{}]"#, list("from")));
    let source = Source::named("whatsapp");
    for value in [format!("{contacts},{messages}"), format!("{messages},{contacts}")] {
        let body = bytes::Bytes::from(format!(r#"{{"entry":[{{"changes":[{{"value":{{{value}}}}}]}}]}}"#));
        for (n, item) in source.items(&body).iter().enumerate() {
            let narrowed = text(&item.place.envelope(&body));
            assert!(narrowed.contains(&format!(r#""contacts":[{{"id":{n},"wa_id":"{n}"}}]"#)), "{narrowed}");
            assert!(narrowed[item.place.item_at..].starts_with(&format!(r#"{{"id":{n},"from""#)), "{narrowed}");
        }
    }
}
