//! The JSON API.

use crate::panel::Visitor;
use crate::support::*;

#[test]
fn only_a_configured_token_gets_in_and_a_reload_changes_which() {
    let mut hookbox = Hookbox::start(&(admin() + SHOP));
    let cookie = Visitor::sign_in(&hookbox).cookie;
    let digest = format!("Bearer {}", sign::sha256_hex(API_TOKEN));
    for (name, value) in
        [("Accept", "*/*"), ("Cookie", &cookie), ("Authorization", "Bearer "), ("Authorization", &digest)]
    {
        for path in ["/api/events", "/api/status", "/api/replay", "/api/nowhere", "/api", "/api/"] {
            let response = hookbox.ask(Request::get(path).with(name, value));
            assert_eq!(response.status, 401, "{path} with {name}");
            assert_mentions(&text(&response.json()["error"]), &["token_sha256"]);
        }
    }
    assert_eq!(hookbox.api("GET", "/api/status").json()["running"], true);

    let made = hookbox.ok("token --json").object();
    hookbox
        .reload(&format!("[admin]\nlisten = '127.0.0.1:0'\ntoken_sha256 = {{ crm = [{}] }}\n{SHOP}", made["sha256"]));
    eventually("the old token is refused", || hookbox.api("GET", "/api/status").status == 401);
    let request = Request::get("/api/status").with("Authorization", format!("bearer {}", text(&made["token"])));
    assert_eq!(hookbox.ask(request).status, 200);
}

#[test]
fn it_reads_what_the_commands_read() {
    let hookbox = Hookbox::start(&(admin() + SHOP + &source("waha")));
    hookbox.events((0..25).map(|n| format!("order/{n}")));
    let (mut seen, mut cursor) = (Vec::new(), json!(0));
    while !cursor.is_null() {
        let page = hookbox.api("GET", &format!("/api/events?source=shop&since=1h&limit=10&cursor={cursor}")).json();
        seen.extend_from_slice(rows(&page["events"]));
        cursor = page["next"].clone();
    }
    assert_eq!(seen, hookbox.list(""));
    assert_eq!(hookbox.api("GET", "/api/events?order=newest&limit=1").json()["events"][0], seen[24]);
    assert_eq!(hookbox.api("GET", "/api/events/order%2F7").json(), hookbox.show("order/7"));

    hookbox.accept(&sign::waha(r#"{"event":"session.status","session":"main","payload":{"status":"WORKING"}}"#));
    assert_eq!(
        hookbox.api("GET", "/api/states?source=waha").json()["states"],
        json!(hookbox.ok("state --json").json())
    );

    hookbox.event("order/7");
    hookbox.send(&Request::post("/hooks/waha", "{}"));
    for period in ["hour", "day", "week"] {
        eventually("the chart has the counts", || {
            let chart = hookbox.api("GET", &format!("/api/traffic?period={period}")).json();
            let sum = |name| rows(&chart["slices"]).iter().map(|slice| slice[name].as_u64().unwrap()).sum::<u64>();
            ["accepted", "duplicate", "refused", "failed"].map(sum) == [25, 1, 1, 0]
        });
    }
}

#[test]
fn it_changes_only_what_was_clearly_asked_and_logs_that() {
    let app = App::answering(|_| Answer::Status(400));
    let hookbox = Hookbox::start(&(admin() + &shop_to(&app, "")));
    hookbox.events(["a", "b"]);
    hookbox.settled();
    let group = &hookbox.api("GET", "/api/dead").json()["groups"][0];
    assert_eq!([&group["count"], &group["latest"][0]["last_attempt"]["status"]], [2, 400]);
    for (method, target, status, words) in [
        ("POST", "/api/replay", 400, "say what"),
        ("POST", "/api/replay?dead&sorce=shop", 400, "did you mean `source`"),
        ("POST", "/api/replay?dead&source=", 400, "unknown source"),
        ("POST", "/api/replay?dead&grep=", 400, "grep"),
        ("POST", "/api/replay?dead=false", 400, "dead"),
        ("POST", "/api/replay?dead&dry_run=yes", 400, "true or false"),
        ("POST", "/api/destinations/ap/pause", 400, "did you mean `app`"),
        ("GET", "/api/replay?dead", 405, "POST"),
        ("GET", "/api/events?limit=5000", 400, "1000"),
        ("GET", "/api/events/99", 404, "no event"),
        ("GET", "/api/nowhere", 404, "no such route"),
    ] {
        let response = hookbox.api(method, target);
        assert_eq!(response.status, status, "{target}");
        assert_mentions(&text(&response.json()["error"]), &[words]);
    }
    let in_body = Request::post("/api/replay?dead", r#"{"dry_run":true}"#);
    assert_eq!(hookbox.ask(in_body.with("Authorization", format!("Bearer {API_TOKEN}"))).status, 400);
    assert_eq!(hookbox.api("POST", "/api/replay?dead&dry_run=true").json()["deliveries"], 2);

    assert_eq!(hookbox.api("POST", "/api/destinations/app/pause").json()["changed"], true);
    hookbox.api("POST", "/api/replay?event=a");
    hookbox.api("POST", "/api/discard?dead=true");
    assert_eq!([hookbox.keys("--status pending"), hookbox.keys("--status discarded")], [["a"], ["b"]]);
    let log = hookbox.api("GET", "/api/actions").json();
    assert_eq!(column(rows(&log["actions"]), "action"), ["discard", "replay", "pause"]);
    assert_eq!(column(rows(&log["actions"]), "via"), ["api"; 3]);
}
