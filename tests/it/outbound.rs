//! What leaves for a partner, or for another machine.

use crate::support::*;

fn names(got: &Received) -> Vec<String> {
    let names = got.headers.0.iter().map(|(name, _)| name.to_lowercase());
    sorted(names.filter(|name| !name.starts_with("hookbox-") && name != "expect").collect())
}

fn from_the_application() -> Request {
    let request = Request::post("/hooks/shop?debug=1", r#"{"id":"a"}"#).with("Content-Type", "application/json");
    request.with("Cookie", "session=1").with("X-Api-Key", "key").with("X-Order", "7").with("User-Agent", "shop")
}

#[test]
fn a_partner_gets_none_of_the_applications_own_headers_unless_they_are_named() {
    let (partner, settings) = (App::start(), format!("secret = '{}'\n", sign::SECRET));
    let named = settings.clone() + "pass_headers = ['X-Order']\nheaders = { X-Tenant = 'acme' }";
    let hookbox =
        Hookbox::start(&(shop_to(&partner, &settings) + &destination("named", "shop", &partner.url("/named"), &named)));
    hookbox.accept(&from_the_application());
    let mut got = partner.wait_for(2);
    got.sort_by_key(|got| got.target.clone());
    let usual =
        "content-length content-type host idempotency-key user-agent webhook-id webhook-signature webhook-timestamp";
    assert_eq!((&*got[0].target, &*names(&got[0]).join(" ")), ("/in", usual));
    assert_eq!((&*got[1].target, names(&got[1]).join(" ")), ("/named", format!("{usual} x-order x-tenant")));
}

#[test]
fn remove_headers_drops_what_it_names_and_nothing_else() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, "remove_headers = ['cookie', 'X-API-KEY']"));
    hookbox.accept(&from_the_application());
    let got = app.request(1);
    assert_eq!(["Cookie", "X-Api-Key", "X-Order"].map(|name| got.headers.get(name)), [None, None, Some("7")]);
}

#[test]
fn a_gzipped_event_is_signed_and_sent_plain_to_a_destination_with_a_secret() {
    let partner = App::start();
    let hookbox = Hookbox::start(&shop_to(&partner, &format!("secret = '{}'", sign::SECRET)));
    hookbox.accept(&Request::post("/hooks/shop", gzip(r#"{"id":"a"}"#)).with("Content-Encoding", "gzip"));
    let got = partner.request(1);
    assert_eq!((&got.body[..], got.headers.get("Content-Encoding")), (&br#"{"id":"a"}"#[..], None));
    assert!(sign::standard_accepts(sign::SECRET, &got));
}
