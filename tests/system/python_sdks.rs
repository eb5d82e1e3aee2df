//! Stock Python libraries behind hookbox.

use std::net::SocketAddr;

use crate::python;
use crate::support::sign::{SECRET, SendGrid};
use crate::support::*;

fn handlers(sendgrid: &SendGrid) -> (Process, SocketAddr) {
    let mut command = python::command("python");
    python::serve(command.arg("sdk_handlers.py").env("SECRET", SECRET).env("SENDGRID_KEY", sendgrid.public_key()))
}

/// What the libraries have handed over, once there are `count` events.
fn handled(handlers: &Process, count: usize) -> Vec<String> {
    let lines = wait_for("the events are handled", || Some(handlers.json()).filter(|lines| lines.len() > count));
    sorted(lines[1..].iter().map(text).collect())
}

#[test]
fn pywa_attributes_each_item_of_a_batch_to_its_own_sender() {
    let (handlers, addr) = handlers(&SendGrid::generate());
    let to_app = destination("app", "whatsapp", &format!("http://{addr}/hooks/whatsapp"), "");
    let hookbox = Hookbox::start(&(source("whatsapp") + &to_app));
    let contact =
        |name, number| json!({ "profile": { "name": name }, "wa_id": number, "user_id": format!("US.{number}") });
    let message = |number, body| json!({ "id": body, "from": number, "timestamp": "1", "type": "text", "text": { "body": body } });
    hookbox.accept(&sign::whatsapp_change(json!({
        "contacts": [contact("First", "7"), contact("Second", "8")],
        "messages": [message("7", "one"), message("8", "two")],
        "statuses": [{ "id": "m", "status": "read", "timestamp": "1", "recipient_id": "8" }],
    })));
    assert_eq!(handled(&handlers, 3), ["First: one", "Second has read", "Second: two"]);
}

#[test]
fn sendgrids_verifier_accepts_a_batch_on_delivery_and_on_replay() {
    let sendgrid = SendGrid::generate();
    let (handlers, addr) = handlers(&sendgrid);
    let events = [("delivered", "1"), ("open", "2")];
    assert_eq!(SendGrid::generate().batch(&events).send_to(addr).unwrap().status, 403);

    let to_app = destination("app", "sendgrid", &format!("http://{addr}/hooks/sendgrid"), "");
    let hookbox = Hookbox::start(&(sendgrid.source() + &to_app));
    hookbox.accept(&sendgrid.batch(&events));
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"]);
    hookbox.ok("replay --since 1h");
    assert_eq!(handled(&handlers, 4), ["1", "1", "2", "2"]);
}
