//! Two real events are never taken for one, and a retry is still a repeat.

use super::public_source;
use crate::support::*;

/// Each request is an event of its own, and is a plain duplicate when it comes again.
#[track_caller]
fn assert_distinct(config: &str, requests: &[Request]) {
    assert_eq!(stored_from_two_rounds(config, requests), vec!["unrouted"; requests.len()]);
}

/// Nothing tells a retry from a new event, so each copy is an event.
#[track_caller]
fn assert_always_new(config: &str, requests: &[Request]) {
    assert_eq!(stored_from_two_rounds(config, requests), vec!["unrouted"; 2 * requests.len()]);
}

/// The status of each stored event, after every request has been sent twice.
#[track_caller]
fn stored_from_two_rounds(config: &str, requests: &[Request]) -> Vec<String> {
    let hookbox = Hookbox::start(config);
    for request in requests.iter().chain(requests) {
        hookbox.accept(request);
    }
    column(&hookbox.list(""), "status")
}

#[test]
fn a_whatsapp_message_follows_the_notice_that_it_is_unavailable() {
    let notice = json!({ "id": "wamid.A", "from": "7", "type": "unsupported", "errors": [{ "code": 131060 }] });
    let message = json!({ "id": "wamid.A", "from": "7", "type": "text", "text": { "body": "Hello" } });
    let requests = [notice, message].map(|message| sign::whatsapp_change(json!({ "messages": [message] })));
    assert_distinct(&source("whatsapp"), &requests);
}

#[test]
fn each_member_of_a_whatsapp_group_has_a_status_of_their_own() {
    for spelling in ["participant_recipient_id", "recipient_participant_id", "recipient_participant_user_id"] {
        let status = |member| json!({ "id": "wamid.A", "status": "read", "recipient_id": "group", spelling: member });
        let requests = ["7", "8"].map(|member| sign::whatsapp_change(json!({ "statuses": [status(member)] })));
        assert_distinct(&source("whatsapp"), &requests);
    }
}

#[test]
fn a_whatsapp_error_can_happen_again() {
    assert_always_new(&source("whatsapp"), &[sign::whatsapp_change(json!({ "errors": [{ "code": 130429 }] }))]);
}

#[test]
fn each_evolution_edit_and_vote_is_an_event() {
    let update = |(minute, (name, value)): (usize, (&str, Value))| {
        let data = json!({ "keyId": "3EB0A", "status": "SERVER_ACK", name: value });
        let time = format!("2026-03-01T10:0{minute}:00.000Z");
        sign::evolution(
            &json!({ "event": "messages.update", "instance": "i", "data": data, "date_time": time }).to_string(),
        )
    };
    let edit = |text| ("message", json!({ "conversation": text }));
    let vote = |option| ("pollUpdates", json!([{ "name": option, "voters": ["7"] }]));
    let changes = [("fromMe", json!(true)), edit("at 5"), edit("at 6"), edit("at 5"), vote("yes"), vote("no")];
    assert_distinct(&source("evolution"), &Vec::from_iter(changes.into_iter().enumerate().map(update)));
}

#[test]
fn each_version_of_a_mercado_pago_order_is_an_event() {
    let requests = [(1, "opened"), (2, "opened"), (3, "closed")].map(|(version, status)| {
        let kind = "topic_merchant_order_wh";
        let order = json!({ "type": kind, "action": "update", "id": "7001", "version": version, "status": status });
        sign::mercadopago("7001", &order.to_string())
    });
    assert_distinct(&source("mercadopago"), &requests);
}

#[test]
fn an_adyen_reference_that_names_a_file_or_a_card_is_not_the_whole_key() {
    let requests = [
        sign::adyen("REPORT_AVAILABLE", "batch_1.csv", "", "ShopEU", "2026-03-01T00:00:00Z"),
        sign::adyen("REPORT_AVAILABLE", "batch_1.csv", "", "ShopUS", "2026-03-01T00:00:00Z"),
        sign::adyen("REPORT_AVAILABLE", "batch_1.csv", "", "ShopUS", "2026-03-02T00:00:00Z"),
        sign::adyen("RECURRING_CONTRACT", "CARD1", "PAYMENT1", "ShopEU", "2026-03-01T00:00:00Z"),
        sign::adyen("RECURRING_CONTRACT", "CARD1", "PAYMENT2", "ShopEU", "2026-03-01T00:00:00Z"),
    ];
    assert_distinct(&source("adyen").replace(sign::SECRET, sign::ADYEN_KEY), &requests);
}

#[test]
fn a_messenger_field_can_change_on_another_day() {
    let entry = |time: &str| sign::messenger(&format!(r#"{{"entry":[{{"id":"1",{time}"changed_fields":["feed"]}}]}}"#));
    assert_distinct(&source("messenger"), &[entry(r#""time":1767225600,"#), entry(r#""time":1767312000,"#)]);
    assert_always_new(&source("messenger"), &[entry("")]);
}

#[test]
fn paystack_content_is_a_key_only_with_an_id_of_the_event() {
    let event = |kind: &str, data: Value| sign::paystack(&json!({ "event": kind, "data": data }).to_string());
    let refund =
        |reference: Value| json!({ "transaction_reference": "t1", "refund_reference": reference, "amount": 5 });
    let unnamed = [
        event("refund.pending", refund(Value::Null)),
        event("refund.processing", refund(Value::Null)),
        event("charge.dispute.remind", json!({ "id": 1 })),
        event("customeridentification.failed", json!({ "customer_id": 1 })),
    ];
    assert_always_new(&source("paystack"), &unnamed);
    let named = [event("refund.processed", refund(json!("r1"))), event("charge.success", json!({ "id": 1 }))];
    assert_distinct(&source("paystack"), &named);
}

#[test]
fn a_shopify_request_with_no_id_is_new_each_time() {
    let notice = || sign::shopify(r#"{"kind":"FULFILLMENT_REQUEST"}"#);
    assert_always_new(&source("shopify"), &[notice()]);
    let named = [notice().with("X-Shopify-Webhook-Id", "w1"), sign::shopify(r#"{"action_run_id":"r1"}"#)];
    assert_distinct(&source("shopify"), &named);
}

#[test]
fn a_push_from_an_older_gitlab_can_happen_again() {
    let hook = |body: &str| Request::post("/hooks/gitlab", body).with("X-Gitlab-Token", sign::SECRET);
    let push = || hook(r#"{"object_kind":"push","before":"0","after":"b"}"#);
    assert_always_new(&source("gitlab"), &[push()]);
    assert_distinct(&source("gitlab"), &[push().with("Idempotency-Key", "k"), hook(r#"{"build_id":1}"#)]);
}

#[test]
fn a_caller_can_press_one_key_twice() {
    let form = |form| sign::twilio("https://hooks.example.com/hooks/twilio", form);
    let digit = || form("CallSid=CA1&CallStatus=in-progress&Digits=1");
    assert_always_new(&public_source("twilio"), &[digit()]);
    let named = [digit().with("I-Twilio-Idempotency-Token", "t"), form("CallSid=CA1&RecordingSid=RE1")];
    assert_distinct(&public_source("twilio"), &named);
}

#[test]
fn a_hubspot_workflow_can_run_again() {
    assert_always_new(&public_source("hubspot"), &[sign::hubspot(r#"{"email":"someone@example.com"}"#)]);
    assert_distinct(&public_source("hubspot"), &[sign::hubspot(r#"{"callbackId":"c1"}"#)]);
}

#[test]
fn a_status_with_no_id_or_time_can_come_again() {
    assert_always_new(&sign::telnyx_source(), &[sign::telnyx(r#"{"campaignId":"c1","status":"DORMANT"}"#)]);
    assert_always_new(&source("waha"), &[sign::waha(r#"{"event":"chat.archive","payload":{"archived":true}}"#)]);
}

#[test]
fn a_waha_message_under_both_of_its_senders_names_is_one_event() {
    let message = |(number, id): (usize, &str)| {
        let payload = json!({ "id": id, "from": id.split('_').nth(1), "body": "Hello" });
        let event =
            json!({ "id": number, "timestamp": number, "event": "message.any", "session": "s", "payload": payload });
        sign::waha(&event.to_string())
    };
    let requests = |ids: &[&str]| Vec::from_iter(ids.iter().copied().enumerate().map(message));
    let twins = requests(&["false_15550101@c.us_3EB0A", "false_99001@lid_3EB0A"]);
    assert_eq!(stored_from_two_rounds(&source("waha"), &twins), ["unrouted"]);
    let others = ["false_7@c.us_A", "false_7@c.us_B", "true_7@c.us_A", "true_8@c.us_A", "false_9@g.us_A_7@c.us"];
    assert_distinct(&source("waha"), &requests(&others));
}

#[test]
fn one_rule_of_a_preset_can_say_that_equal_content_repeats() {
    let config = "[providers.mine]\nverify = { scheme = 'none' }\nkey = '{/id}'\n\
                  item = [{ when = { '{/kind}' = 'ping' }, equal_content_can_repeat = true }]\n\
                  [sources.shop]\nprovider = 'mine'";
    let post = |body| Request::post("/hooks/shop", body);
    assert_always_new(config, &[post(r#"{"kind":"ping"}"#)]);
    assert_distinct(config, &[post(r#"{"kind":"ping","id":1}"#), post(r#"{"kind":"other"}"#)]);
}
