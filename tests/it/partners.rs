//! Partners who sign up while hookbox runs, post with their own token and are called back at their own URL.

use std::fs;

use crate::panel::Visitor;
use crate::support::*;

const PAYMENTS: &str = "[sources.payments]\nprovider = 'token'\npartners = true\nstrict = true\n\
                        key = '{/event}:{/external_id}'\ntype = '{/event}'\nentity = '{/email}'\n";

fn config(settings: &str) -> String {
    let retry = if settings.contains("retry") { "" } else { "retry = { attempts = 3, first = '20ms', max = '50ms' }" };
    format!(
        "{}{PAYMENTS}[destinations.callbacks]\nsources = ['payments']\npartner = '{{caller}}'\n{retry}\n{settings}",
        admin()
    )
}

fn start(settings: &str) -> Hookbox {
    Hookbox::start(&config(&format!("allow_private = true\n{settings}")))
}

struct Partner {
    token: String,
    secret: String,
}

fn add(hookbox: &Hookbox, name: &str, options: &str) -> Partner {
    let made = hookbox.ok(&format!("partner add {name} --json {options}")).object();
    Partner { token: text(&made["token"]), secret: text(&made["secret"]) }
}

fn add_at(hookbox: &Hookbox, name: &str, app: &App) -> Partner {
    add(hookbox, name, &format!("--url {}", app.url(&format!("/{name}"))))
}

impl Partner {
    fn post(&self, body: Value) -> Request {
        Request::post("/hooks/payments", body.to_string()).with("Authorization", format!("Bearer {}", self.token))
    }

    fn event(&self, kind: &str, id: impl ToString) -> Request {
        self.post(json!({ "event": kind, "external_id": id.to_string(), "email": "one" }))
    }

    fn payment(&self, id: impl ToString) -> Request {
        self.event("paid", id)
    }
}

fn listed(hookbox: &Hookbox, name: &str) -> Value {
    hookbox.ok("partner list --json").json().into_iter().find(|row| row["name"] == name).unwrap()
}

#[test]
fn each_partner_posts_as_itself_and_is_called_back_with_its_own_secret() {
    let (app, mut hookbox) = (App::start(), start(""));
    let partners = ["acme", "globex"].map(|name| (name, add_at(&hookbox, name, &app)));
    for (round, (name, partner)) in partners.iter().enumerate() {
        hookbox
            .accept(&Request { target: "/hooks/payments?debug=1".into(), ..partner.payment(1) }.with("Cookie", "a=b"));
        let got = app.request(round + 1);
        assert_eq!((&*got.target, got.header("Hookbox-Caller")), (&*format!("/{name}"), *name));
        assert!(sign::standard_accepts(&partner.secret, &got));
        assert_eq!(["Authorization", "Cookie"].map(|name| got.headers.get(name)), [None; 2]);
        hookbox.restart();
    }
    let event = &hookbox.list("--partner globex")[..];
    assert_eq!((event.len(), &event[0]["deliveries"][0]["destination"]), (1, &json!("callbacks")));
    assert_eq!(event[0]["deliveries"][0]["partner"], "globex");
    assert_eq!(column(&hookbox.list("--caller acme"), "seq"), ["1"]);
    assert_eq!(hookbox.list("--destination callbacks --status delivered").len(), 2);
    assert_eq!(hookbox.send(&Partner { token: "hbt_guess".into(), secret: String::new() }.payment(2)).status, 401);

    hookbox.ok("replay --partner acme");
    hookbox.settled();
    assert_eq!((app.count(), &*app.request(3).target), (3, "/acme"));
}

#[test]
fn an_entitys_timeline_keeps_to_its_caller() {
    let callers = format!("token_sha256 = {{ acme = '{}' }}", sign::sha256_hex("hbt_own"));
    let hookbox = Hookbox::start(&format!("[sources.own]\nprovider = 'token'\nentity = '{{/order}}'\n{callers}"));
    hookbox.accept(&Request::post("/hooks/own", r#"{"order":"7"}"#).with("Authorization", "Bearer hbt_own"));
    hookbox.ok("show 1").mentions(&["--entity 7 --source own --caller acme"]);
}

#[test]
fn a_partners_token_is_good_only_where_partners_are() {
    let hookbox = Hookbox::start(&(source("token") + PAYMENTS));
    let acme = add(&hookbox, "acme", "");
    assert_eq!(hookbox.send(&Request { target: "/hooks/token".into(), ..acme.payment(1) }).status, 401);
    hookbox.accept(&acme.payment(1));
}

#[test]
fn a_strict_source_refuses_a_missing_key_and_a_reused_one_and_stores_neither() {
    let hookbox = Hookbox::start(&format!("{PAYMENTS}split = '/*'"));
    let acme = add(&hookbox, "acme", "");
    let item = |id: u32, amount: u32| json!({ "event": "paid", "external_id": id, "amount": amount });
    hookbox.accept(&acme.post(item(1, 100)));
    assert_eq!(hookbox.accept(&acme.post(item(1, 100))).json()["status"], "duplicate");
    for (body, status) in [
        (json!({ "event": "paid" }), 400),
        (json!([item(2, 100), { "event": "paid" }]), 400),
        (item(1, 999), 409),
        (json!([item(2, 100), item(1, 999)]), 409),
        (json!([item(3, 100), item(3, 999)]), 409),
    ] {
        let answer = hookbox.send(&acme.post(body.clone()));
        assert_eq!(answer.status, status, "{body}");
        assert_mentions(&answer.text(), &["key", if status == 400 { "{/external_id}" } else { "" }]);
    }
    assert_eq!(hookbox.send(&Request { body: b"not JSON".into(), ..acme.payment(4) }).status, 400);
    assert_eq!(hookbox.keys(""), ["paid:1"]);
    assert_eq!(hookbox.accept(&acme.post(item(2, 100))).json()["new"], 1);
}

#[test]
fn one_partners_trouble_delays_no_other_and_is_no_problem_of_hookboxs() {
    let (good, hanging, gone) = (App::start(), App::scripted([Answer::Hang]), App::away());
    let hookbox = start("");
    for (name, app) in [("hanging", &hanging), ("gone", &gone), ("good", &good)] {
        let partner = add_at(&hookbox, name, app);
        hookbox.accept_all((0..20).map(|id| partner.payment(id)));
    }
    good.wait_for(20);
    eventually("the absent one's are dead", || listed(&hookbox, "gone")["dead"] == 20);
    assert_eq!(fate(&hookbox.list("--partner gone --dead")[0]), "dead (exhausted) after 3");
    assert_eq!(column(&[listed(&hookbox, "gone"), listed(&hookbox, "good")], "health"), ["failing", "ok"]);
    assert_eq!(listed(&hookbox, "hanging")["pending"], 20);
    assert_eq!(hookbox.list("--partner hanging --status pending").len(), 20);
    assert_eq!(hookbox.status()["destinations"][0]["in_flight"], 1);
    throughout(1_500, "all is well", || hookbox.run("status").status.success());
    assert_mentions(&Visitor::sign_in(&hookbox).page("/partners"), &["hanging", "/events?partner=gone"]);
    hanging.release();
}

#[test]
fn a_callback_is_retried_after_no_answer_408_or_429() {
    let app = App::scripted([Answer::Reset, Answer::Status(408), Answer::Status(429), Answer::Status(200)]);
    let hookbox = start("retry = { first = '20ms', max = '50ms' }");
    hookbox.accept(&add_at(&hookbox, "acme", &app).payment(1));
    assert_eq!(fate(&hookbox.settled()[0]), "delivered after 4");
}

#[test]
fn a_410_stops_callbacks_until_there_is_a_new_url() {
    let (gone, new) = (App::scripted([Answer::Status(410)]), App::start());
    let mut hookbox = start("");
    let acme = add_at(&hookbox, "acme", &gone);
    hookbox.accept(&acme.payment(1));
    eventually("it is stopped", || listed(&hookbox, "acme")["health"] == "stopped");
    hookbox.accept(&acme.payment(2));
    hookbox.restart();
    hookbox.accept(&acme.payment(3));
    throughout(200, "nothing more is sent", || gone.count() == 1);
    hookbox.ok(&format!("partner set acme --url {}", new.url("/new")));
    hookbox.settled();
    assert_eq!(sorted(new.keys()), ["paid:2", "paid:3"]);
}

#[test]
fn set_and_remove_apply_to_what_is_waiting() {
    let (app, hookbox) = (App::start(), start("ordered = true"));
    let [acme, globex] = ["acme", "globex"].map(|name| add(&hookbox, name, ""));
    for (kind, id) in [("paid", 1), ("refunded", 2), ("paid", 3)] {
        [&acme, &globex].iter().for_each(|partner| _ = hookbox.accept(&partner.event(kind, id)));
    }
    assert_eq!(listed(&hookbox, "acme")["health"], "no_url");
    assert_eq!(hookbox.ok("partner set acme --type pai* --json").object()["discarded"], 1);
    hookbox.ok(&format!("partner set acme --url {}", app.url("/{caller}[x]?a={b}")));
    assert_eq!(app.wait_for(2)[0].target, "/%7Bcaller%7D%5Bx%5D?a=%7Bb%7D");
    assert_eq!(app.keys(), ["paid:1", "paid:3"]);
    hookbox.accept(&acme.event("refunded", 4));
    assert_eq!(hookbox.show("refunded:4")["status"], "unrouted");

    assert_eq!(hookbox.ok("partner remove globex --json").object()["discarded"], 3);
    assert_eq!(hookbox.send(&globex.payment(5)).status, 401);
    hookbox.run("partner add globex").exits(2).mentions(&["retired"]);
    hookbox.run("partner add acme").exits(2).mentions(&["already"]);
    hookbox.run("partner set nobody --type a").exits(1).mentions(&["no partner"]);
    assert_eq!(column(&hookbox.ok("partner list --json").json(), "name"), ["acme"]);
    hookbox.settled();
}

#[test]
fn pause_holds_every_partner_and_a_kill_loses_no_callback() {
    let (app, mut hookbox) = (App::start(), start(""));
    let partners = ["acme", "globex"].map(|name| add_at(&hookbox, name, &app));
    hookbox.accept(&partners[0].payment(0));
    hookbox.settled();
    hookbox.ok("pause callbacks");
    hookbox.accept_all(partners.iter().flat_map(|partner| (1..=10).map(|id| partner.payment(id))));
    hookbox.kill();
    hookbox.serve();
    throughout(200, "they wait", || app.count() == 1);
    hookbox.ok("discard --partner globex");
    hookbox.ok("resume callbacks");
    hookbox.settled();
    assert_eq!(app.count(), 11);
}

#[test]
fn after_a_rotation_the_old_token_and_secret_stay_good_unless_it_is_now() {
    let (app, hookbox) = (App::start(), start(""));
    let first = add_at(&hookbox, "acme", &app);
    let rotate = |options: &str| {
        let made = hookbox.ok(&format!("partner rotate acme --json {options}")).object();
        Partner { token: text(&made["token"]), secret: text(&made["secret"]) }
    };
    let second = rotate("");
    [&first, &second].iter().enumerate().for_each(|(id, partner)| _ = hookbox.accept(&partner.payment(id)));
    assert!([&first, &second].iter().all(|partner| sign::standard_accepts(&partner.secret, &app.request(2))));

    let third = Partner { secret: rotate("--secret --now").secret, ..rotate("--token --now") };
    assert_eq!([&first, &second, &third].map(|partner| hookbox.send(&partner.payment(2)).status), [401, 401, 200]);
    let accepted = [&first, &second, &third].map(|partner| sign::standard_accepts(&partner.secret, &app.request(3)));
    assert_eq!(accepted, [false, false, true]);
}

#[test]
fn the_api_does_what_the_commands_do() {
    let (app, hookbox) = (App::start(), start(""));
    let put = |body: Value| {
        let request = Request::new("PUT", "/api/partners/acme", body.to_string());
        hookbox.ask(request.with("Authorization", format!("Bearer {API_TOKEN}")))
    };
    let made = put(json!({ "url": app.url("/one") })).json();
    let acme = Partner { token: text(&made["token"]), secret: text(&made["secret"]) };
    assert_eq!(put(json!({ "url": app.url("/two") })).json()["token"], Value::Null, "it is given only once");
    assert_eq!([put(json!({ "uri": "x" })).status, put(json!({ "url": "ftp://x" })).status], [400; 2]);
    hookbox.accept(&acme.payment(1));
    assert!(app.request(1).target == "/two" && sign::standard_accepts(&acme.secret, &app.request(1)));
    hookbox.settled();
    assert_eq!(hookbox.api("GET", "/api/partners").json()["partners"], json!([listed(&hookbox, "acme")]));
    assert_eq!(hookbox.api("POST", "/api/partners/acme/rotate?token&now").json()["secret"], Value::Null);
    assert_eq!(hookbox.send(&acme.payment(2)).status, 401);
    assert_eq!(
        ["acme", "nobody"].map(|name| hookbox.api("DELETE", &format!("/api/partners/{name}")).status),
        [200, 404]
    );
}

#[test]
fn an_event_for_nobody_is_a_dead_letter_that_a_sign_up_and_a_replay_cure() {
    let app = App::start();
    let to_named = "[destinations.callbacks]\nsources = ['shop']\npartner = '{/to}'\nallow_private = true";
    let hookbox = Hookbox::start(&format!("{SHOP}{to_named}"));
    hookbox.post(json!({ "id": "late", "to": "acme" }));
    hookbox.post(json!({ "id": "nameless" }));
    assert_eq!(Vec::from_iter(hookbox.settled().iter().map(fate)), ["dead (rejected) after 1"; 2]);
    hookbox.ok("show late").mentions(&["no partner was named `acme`"]);
    add_at(&hookbox, "acme", &app);
    hookbox.ok("replay late");
    assert_eq!(fate(&hookbox.settled()[0]), "delivered after 1");
}

#[test]
fn a_url_that_leads_to_this_machine_is_refused_when_it_is_given_and_when_it_is_used() {
    let (app, mut hookbox) = (App::start(), start(""));
    let acme = add_at(&hookbox, "acme", &app);
    hookbox.reload(&config(""));
    eventually("it has reloaded", || hookbox.log().contains("reloaded"));
    hookbox.accept(&acme.payment(1));
    hookbox.settled();
    hookbox.ok("show 1").mentions(&["not a public address"]);

    for host in ["127.0.0.1", "localhost", "LOCALHOST", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "a@127.0.0.1"] {
        let line = format!("partner add other --url http://{host}:{}/", app.addr().port());
        hookbox.run(&line).exits(2).mentions(&["not a public address"]);
    }
    for url in ["acme.example.com", "http://", "http://a:b/", "ftp://example.com/"] {
        hookbox.run(&format!("partner add other --url {url}")).exits(2).mentions(&["URL"]);
    }
    assert_eq!(app.count(), 0);
}

#[test]
fn no_token_is_stored_and_no_secret_is_shown() {
    let (app, mut hookbox) = (App::scripted([Answer::Status(500)]), start("retry = { first = '1h' }"));
    let acme = add(&hookbox, "acme", &format!("--url http://user:hunter2@{}/in?key=hunter3", app.addr()));
    hookbox.accept(&acme.payment(1));
    eventually("it is failing", || listed(&hookbox, "acme")["health"] == "failing");
    assert_eq!(app.request(1).header("Authorization"), format!("Basic {}", sign::base64("user:hunter2")));
    let visitor = Visitor::sign_in(&hookbox);
    let pages = ["/partners", "/actions", "/events/1"].map(|page| visitor.page(page));
    let commands = ["partner list", "partner list --json", "show 1", "show 1 --curl", "status"];
    let shown = pages.concat() + &commands.map(|line| hookbox.run(line).all()).concat() + &hookbox.log();
    assert!([&*acme.token, &acme.secret, "hunter"].iter().all(|secret| !shown.contains(secret)), "{shown}");
    hookbox.stop();
    assert!(memchr::memmem::find(&fs::read(hookbox.database()).unwrap(), acme.token.as_bytes()).is_none());
}

#[test]
fn a_rename_waits_for_a_slow_partner_only_at_that_partner() {
    let (slow, fast) = (App::scripted([Answer::Hang, Answer::Status(200)]), App::start());
    let hookbox = start("ordered = true");
    let [of_slow, of_fast] = [("slow", &slow), ("fast", &fast)].map(|(name, app)| add_at(&hookbox, name, app));
    hookbox.accept(&of_slow.payment(1));
    slow.wait_for(1);
    hookbox
        .configure(&config("allow_private = true\nordered = true\nwas = 'callbacks'").replace(".callbacks", ".back"));
    hookbox.ok("reload");
    hookbox.accept_all([of_slow.payment(2), of_fast.payment(3)]);
    fast.wait_for(1);
    throughout(300, "the slow one's next waits", || slow.count() == 1);
    slow.release();
    slow.wait_for(2);
}

#[test]
fn a_dry_run_removes_nobody() {
    let hookbox = start("");
    hookbox.accept(&add(&hookbox, "acme", "").payment(1));
    hookbox.ok("partner remove acme --dry-run").mentions(&["Would remove acme", "1 pending delivery"]);
    assert_eq!(listed(&hookbox, "acme")["pending"], 1);
}
