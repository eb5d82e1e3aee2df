//! A type says what happened, and a filter on a plainer name still takes the event.

use super::public_source;
use crate::support::sign::SendGrid;
use crate::support::*;

/// The event has this type, and a destination whose `types` is `filter` gets it.
#[track_caller]
fn assert_type(config: &str, request: &Request, kind: &str, filter: &str) {
    let (app, source) = (App::start(), request.target.split(['/', '?']).nth(2).unwrap());
    let filtered = |name, filter| destination(name, source, &app.url("/in"), &format!("types = ['{filter}']"));
    let hookbox = Hookbox::start(&format!("{config}{}{}", filtered("app", filter), filtered("other", "other")));
    hookbox.accept(request);
    let events = hookbox.settled();
    assert_eq!(column(&events, "type"), [kind]);
    assert_eq!(column(rows(&events[0]["deliveries"]), "destination"), ["app"], "with the filter {filter}");
}

#[test]
fn telnyx_has_a_type_wherever_it_is_written() {
    for body in [r#"{"id":"1","event":"a.b","data":{}}"#, r#"{"data":{"event_type":"a.b"}}"#, r#"{"event_type":"a.b"}"#]
    {
        assert_type(&sign::telnyx_source(), &sign::telnyx(body), "a.b", "a.b");
    }
}

#[test]
fn a_shopify_type_has_its_action() {
    let event = || sign::shopify("{}").with("Shopify-Webhook-Id", "w1");
    let (product, order) = (event().with("Shopify-Topic", "Product"), event().with("X-Shopify-Topic", "orders/paid"));
    assert_type(&source("shopify"), &order, "orders/paid", "orders/paid");
    assert_type(&source("shopify"), &product.with("Shopify-Action", "delete"), "Product,delete", "Product");
}

#[test]
fn a_generic_hubspot_type_names_its_object() {
    for (subscription, kind) in [("deal.creation", "deal.creation"), ("object.creation", "object.creation,0-3")] {
        let batch = json!([{ "eventId": 1, "subscriptionType": subscription, "objectTypeId": "0-3" }]);
        assert_type(&public_source("hubspot"), &sign::hubspot(&batch.to_string()), kind, subscription);
    }
}

#[test]
fn a_mercado_pago_type_names_its_topic() {
    for (topic, action, kind) in [
        ("payment", "payment.updated", "payment.updated"),
        ("subscription_preapproval", "updated", "subscription_preapproval,updated"),
        ("topic_merchant_order_wh", "update", "topic_merchant_order_wh,update"),
    ] {
        let body = json!({ "id": 1, "type": topic, "action": action });
        assert_type(&source("mercadopago"), &sign::mercadopago("7", &body.to_string()), kind, action);
    }
}

#[test]
fn a_whole_batch_goes_where_any_of_its_items_is_wanted() {
    let sendgrid = SendGrid::generate();
    assert_type(&sendgrid.source(), &sendgrid.batch(&[("open", "1"), ("bounce", "2")]), "bounce,open", "bounce");
}
