//! After `erase`, no file in `data_dir` holds what was removed, and everything else is as it was.

use std::fs;
use std::io::Read;

use memchr::memmem;

use crate::support::*;

/// Random, so that no compressor can write them as references to earlier text.
const MAIL: &str = "qzv7kx3wj9@p8y2mfh5.example";
const KEY: &str = "ord_Jx82LqPw71Zt";
const ENTITY: &str = "cus_Vb64NhRy09Ks";
const ALL: [&str; 3] = [MAIL, KEY, ENTITY];

/// A file's bytes, and whatever the zstd frames and gzip streams that start in it give before they break off.
fn readings(bytes: Vec<u8>) -> Vec<Vec<u8>> {
    let mut readings = Vec::new();
    let mut read = |mut stream: Box<dyn Read + '_>| _ = stream.read_to_end(readings.push_mut(Vec::new()));
    for at in memmem::find_iter(&bytes, b"\x28\xb5\x2f\xfd") {
        read(Box::new(zstd::stream::read::Decoder::new(&bytes[at..]).unwrap().single_frame()));
    }
    for at in memmem::find_iter(&bytes, b"\x1f\x8b\x08") {
        read(Box::new(flate2::read::GzDecoder::new(&bytes[at..])));
    }
    readings.push(bytes);
    readings
}

/// The stored frames that are cut into pieces, put together again.
fn frames(hookbox: &Hookbox) -> Vec<u8> {
    let db = rusqlite::Connection::open(hookbox.database()).unwrap();
    let Ok(mut select) = db.prepare("SELECT piece FROM compressed_requests ORDER BY id") else { return Vec::new() };
    select.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap().flat_map(Result::unwrap).collect()
}

/// Each of `texts` that can be read from a file in `data_dir`, with that file.
fn traces(hookbox: &Hookbox, texts: &[&str]) -> Vec<String> {
    let paths = fs::read_dir(hookbox.path("hookbox-data")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter(|path| path.is_file()).map(|path| (fs::read(&path).unwrap(), path)).collect();
    files.push((frames(hookbox), "its frames".into()));
    let mut found = Vec::new();
    for (bytes, path) in files {
        let readings = readings(bytes);
        let is_there = |text: &&&str| readings.iter().any(|reading| memmem::find(reading, text.as_bytes()).is_some());
        found.extend(texts.iter().filter(is_there).map(|text| format!("{text} in {}", path.display())));
    }
    found
}

#[track_caller]
fn assert_gone(hookbox: &Hookbox, texts: &[&str]) {
    assert_eq!(traces(hookbox, texts), [""; 0]);
}

fn hers() -> Value {
    json!({ "id": KEY, "type": "paid", "entity": ENTITY, "mail": MAIL })
}

fn padded(mut event: Value, bytes: usize) -> Value {
    event["padding"] = "lorem ipsum ".repeat(bytes / 12).into();
    event
}

fn batch(items: &[Value]) -> Value {
    json!({ "account": "acme", "items": items })
}

#[test]
fn nothing_is_left_of_an_event_and_a_repeat_is_still_a_duplicate() {
    for (is_served, padding) in [(true, 0), (true, 5_000), (false, 200_000)] {
        let app = App::answering(|got| Answer::Full(Response::new(500, &got.body)));
        let mut hookbox = Hookbox::start(&(admin() + &shop_to(&app, "ordered = true\nretry = { first = '1h' }")));
        let event = padded(hers(), padding);
        hookbox.accept(&Request::post(&format!("/hooks/shop/{KEY}?to={MAIL}"), event.to_string()).with("X-To", MAIL));
        eventually("it has failed", || hookbox.list("--failing").len() == 1);
        hookbox.post(json!({ "id": KEY, "other": "content" }));
        hookbox.ok("pause app");
        hookbox.ok(&format!("replay {KEY} --find {MAIL}"));
        hookbox
            .accept_all((0..300).map(|id| Request::post("/hooks/shop", json!({ "id": id, "entity": id }).to_string())));
        assert!(ALL.iter().all(|text| !traces(&hookbox, &[text]).is_empty()));
        if !is_served {
            hookbox.kill();
        }

        let plan = hookbox.ok(&format!("erase --json --dry-run --find {}", MAIL.to_uppercase())).object();
        assert_eq!((&plan["events"], &plan["discarded"]), (&json!(2), &json!(1)));
        assert_eq!(hookbox.show("1")["key"], KEY);
        let said = hookbox.ok(&format!("erase --find {}", MAIL.to_uppercase()));
        said.mentions(&["2 events", "backups", "replicas", "destinations"]);
        assert_gone(&hookbox, &[MAIL, KEY, ENTITY, &MAIL.to_uppercase()]);

        if !is_served {
            hookbox.serve();
        }
        assert_eq!(hookbox.post(event)["status"], "duplicate");
        assert_eq!(hookbox.post(json!({ "id": KEY, "mail": MAIL }))["status"], "duplicate");
        assert_gone(&hookbox, &ALL);
        let erased = hookbox.show(KEY);
        assert_eq!(
            (fate(&erased), &erased["body"], &erased["type"]),
            ("discarded after 1".into(), &json!(""), &json!("paid"))
        );
        hookbox.run("replay 1").exits(1).mentions(&["erased"]);
        hookbox.run("show 1 --body").exits(1).mentions(&["erased"]);
        assert_eq!(hookbox.ok("replay --status discarded --json").object()["deliveries"], 0);
        let logged = &hookbox.api("GET", "/api/actions").json()["actions"][0];
        assert_eq!(
            (text(&logged["action"]), text(&logged["detail"]), &logged["count"]),
            ("erase".into(), "--find …".into(), &json!(2))
        );
        assert_eq!(hookbox.list("--status pending").len(), 300);
    }
}

#[test]
fn a_neighbour_in_the_batch_stays_whole_and_can_be_replayed() {
    for (is_gzipped, padding) in [(false, 0), (true, 0), (false, 5_000), (false, 100_000)] {
        let app = App::start();
        let to_app = destination("app", "shop", &app.url("/"), "match = { '{/type}' = 'paid' }");
        let hookbox = Hookbox::start(&format!("{SHOP}split = '/items/*'\n{to_app}"));
        let other = |id: &str| padded(json!({ "id": id, "type": "paid" }), padding);
        let post = |items: &[Value]| {
            let body = serde_json::to_string_pretty(&batch(items)).unwrap();
            let gzipped = Request::post("/hooks/shop", gzip(&body)).with("Content-Encoding", "gzip");
            hookbox.accept(&if is_gzipped { gzipped } else { Request::post("/hooks/shop", body) });
        };
        post(&[other("a"), hers(), other("b")]);
        // Stored for its new item, with a repeat that is no event.
        post(&[hers(), other("c")]);
        let bodies = |from: usize, count| {
            sorted(app.wait_for(from + count)[from..].iter().map(|got| got.body.clone()).collect())
        };
        let before: Vec<_> =
            bodies(0, 4).into_iter().filter(|body| memmem::find(body, KEY.as_bytes()).is_none()).collect();
        hookbox.settled();

        hookbox.ok(&format!("erase {KEY}"));
        assert_gone(&hookbox, &ALL);
        assert_eq!(hookbox.ok("replay --source shop --json").object()["deliveries"], 3);
        assert_eq!(bodies(4, 3), before);
        post(&[other("d"), hers()]);
        assert_eq!(app.request(8).key(), "d");
        assert!(!readings(frames(&hookbox)).concat().windows(KEY.len()).any(|it| it == KEY.as_bytes()));
        assert!(hookbox.list(&format!("--find {MAIL}")).is_empty());
    }
}

#[test]
fn an_attempt_in_flight_is_whole_and_its_answer_is_not_kept() {
    for padding in [0, 200_000] {
        let app = App::start();
        let (arrived, may_answer) = (std::sync::mpsc::channel(), std::sync::Arc::new(std::sync::Barrier::new(2)));
        let barrier = may_answer.clone();
        app.answer(move |got| {
            arrived.0.send(got.body.clone()).unwrap();
            barrier.wait();
            Answer::Full(Response::new(500, MAIL))
        });
        let hookbox = Hookbox::start(&shop_to(&app, ""));
        let event = padded(hers(), padding);
        hookbox.post(event.clone());
        assert_eq!(arrived.1.recv().unwrap(), event.to_string().as_bytes());
        let mut erasing = hookbox.spawn(&format!("erase --entity {ENTITY}"));
        eventually("it is discarded", || hookbox.show("1")["status"] == "discarded");
        eventually("the erasure is over", || !erasing.is_running());
        may_answer.wait();
        erasing.finish().exits(0);
        eventually("its attempt is recorded", || fate(&hookbox.show("1")) == "discarded after 1");
        assert_gone(&hookbox, &ALL);
        assert_eq!(app.count(), 1);
    }
}

#[test]
fn emitted_children_states_and_kept_refusals_go_too() {
    erases_children_states_and_refusals(["--entity", ENTITY]);
}

#[test]
fn where_takes_states_and_kept_refusals_as_it_does_events() {
    let test = format!("'{ENTITY}' IN (:body ->> 'entity', :body ->> '$.items[0].entity')");
    erases_children_states_and_refusals(["--where", &test]);
}

#[test]
fn where_takes_a_state_that_no_event_names() {
    let hookbox = Hookbox::start(&source("waha"));
    for session in [ENTITY, "other"] {
        let state = json!({ "event": "session.status", "session": session, "payload": { "status": "WORKING" } });
        hookbox.accept(&sign::waha(&state.to_string()));
    }
    hookbox.run_args(&["erase", "--where", &format!(":body ->> 'session' = '{ENTITY}'")]).exits(0);
    assert_eq!(column(&hookbox.ok("state --json").json(), "slot"), ["session.status:other"]);
}

fn erases_children_states_and_refusals([filter, value]: [&str; 2]) {
    let preset = "[providers.chat]\nverify = { scheme = 'none' }\nsplit = '/items/*'\nkey = '{/id}'\nentity = '{/entity}'\n\
                  item = [{ when = { '{/type}' = 'typing' }, slot = 'typing:{/entity}' }]\n";
    let script =
        "[destinations.wallet]\nsources = ['shop']\nsqlite = 'wallet.db'\nscript = 'echo.sql'\nemit = 'echoed'\n";
    let github = source("github") + "key = '{/id}'\nentity = '{/entity}'\n";
    let mut hookbox = Hookbox::new(&format!("{preset}[sources.shop]\nprovider = 'chat'\n{github}{script}"));
    hookbox.write("echo.sql", "SELECT :body AS said;");
    rusqlite::Connection::open(hookbox.path("wallet.db")).unwrap().execute_batch(format_1::WALLET_SCHEMA).unwrap();
    hookbox.serve();
    let typing = |entity: &str| json!({ "type": "typing", "entity": entity });
    hookbox.post(batch(&[typing(ENTITY), hers(), typing("other"), json!({ "id": "kept" })]));
    let forged = |body: Value| {
        let request =
            Request::post("/hooks/github", body.to_string()).with("X-Hub-Signature-256", format!("sha256={:064}", 0));
        assert_eq!(hookbox.send(&request).status, 401);
    };
    forged(hers());
    forged(json!({ "id": "kept" }));
    eventually("the children are there", || hookbox.list("--source echoed").len() == 2);

    for flag in ["--dry-run", "--yes"] {
        let erased = hookbox.run_args(&["erase", "--json", filter, value, flag]).exits(0).object();
        assert_eq!(["events", "states", "refused"].map(|name| text(&erased[name])), ["2", "1", "1"], "{flag}");
    }
    assert_gone(&hookbox, &ALL);
    let states = hookbox.ok("state --json").json();
    assert_eq!(column(&states, "value"), [batch(&[typing("other")]).to_string()]);
    assert_eq!(hookbox.ok("refused --json").json().len(), 1);
    assert_eq!(hookbox.list("--find kept").len(), 2);
}

#[test]
fn an_empty_or_mistyped_filter_erases_nothing() {
    let hookbox = Hookbox::start(&(admin() + SHOP));
    hookbox.post(json!({ "id": "a-y b" }));
    let lines: [&[&str]; 9] = [
        &[],
        &["--yes"],
        &["--find", " "],
        &["--grep", " "],
        &["--grep", "-y"],
        &["--entity", ""],
        &["--source", ""],
        &["--source", "shopp"],
        &["--source", "shop", "--since", ""],
    ];
    for line in lines {
        hookbox.run_args(&[&["erase"], line].concat()).exits(2);
    }
    hookbox.run("erase 1 missing").exits(1);
    hookbox.run_args(&["erase", "", "--source", "shop"]).exits(1);
    for query in ["", "find=", "source=shop&fnid=x", "source=shop&dry_run=yes", "event=1&entity=%20"] {
        assert_eq!(hookbox.api("POST", &format!("/api/erase?{query}")).status, 400, "{query}");
    }
    hookbox.ok("erase 1 --find other");
    assert_eq!(hookbox.keys(""), ["a-y b"]);

    let through = &hookbox.api("POST", "/api/erase?source=shop&dry_run=true").json()["through"];
    hookbox.event("later");
    assert_eq!(hookbox.api("POST", &format!("/api/erase?source=shop&through={through}")).json()["events"], 1);
    assert_eq!(hookbox.keys(""), ["", "later"]);
}

#[test]
fn it_names_the_files_that_it_cannot_clear() {
    let mut hookbox = Hookbox::start(SHOP);
    hookbox.post(hers());
    hookbox.ok("backup hookbox-data/nightly.sqlite");
    hookbox.stop();
    let kept = text(&hookbox.ok("restore hookbox-data/nightly.sqlite --json").object()["kept"]);
    hookbox.serve();
    let reader = rusqlite::Connection::open(hookbox.database()).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM events").unwrap();
    hookbox.run("erase 1").exits(1).mentions(&[&kept, "nightly.sqlite", "hookbox.db-wal"]);

    drop(reader);
    for entry in fs::read_dir(hookbox.path("hookbox-data")).unwrap().map(Result::unwrap) {
        if ["nightly", "replaced"].iter().any(|word| entry.file_name().to_string_lossy().contains(word)) {
            fs::remove_file(entry.path()).unwrap();
        }
    }
    hookbox.ok("erase 1");
    assert_gone(&hookbox, &ALL);
}

#[test]
fn running_it_again_finishes_what_a_kill_cut_short() {
    let mut hookbox = Hookbox::start(&format!("{SHOP}split = '/items/*'"));
    for first in [0, 2_000] {
        let item = |id: usize| json!({ "id": id, "mail": if id.is_multiple_of(2) { MAIL } else { "other" } });
        hookbox.post(batch(&Vec::from_iter((first..first + 2_000).map(item))));
    }
    let erasing = hookbox.spawn(&format!("erase --find {MAIL}"));
    eventually("it has begun", || hookbox.show("#1")["erased_at"].is_string());
    let mut erasing = erasing;
    erasing.signal(libc::SIGKILL);
    hookbox.kill();
    hookbox.serve();
    hookbox.ok(&format!("erase --find {MAIL}"));
    assert_gone(&hookbox, &[MAIL]);
    assert_eq!(hookbox.list("--find other").len(), 2_000);
}

#[test]
fn format_1_leaves_nothing_either_in_its_rows_or_in_its_free_pages() {
    let app = App::away();
    let hookbox = format_1::installed(&app);
    let old = rusqlite::Connection::open(hookbox.database()).unwrap();
    let freed = format!(
        "PRAGMA secure_delete = OFF; CREATE TABLE pruned AS SELECT '{}' AS body; DROP TABLE pruned",
        MAIL.repeat(900)
    );
    old.execute_batch(&freed).unwrap();
    drop(old);
    let expected = format_1::expected();
    let (shop, others): (Vec<_>, Vec<_>) =
        rows(&expected["events"]).iter().partition(|event| event["source"] == "shop");
    let in_batch = others.iter().find(|event| !rows(&event["siblings"]).is_empty()).unwrap();
    let key = text(&in_batch["key"]);
    let texts = [MAIL, &key, "/hooks/shop"];
    assert!(texts.iter().all(|text| !traces(&hookbox, &[text]).is_empty()));

    assert_eq!(hookbox.ok("erase --source shop --json").object()["events"], shop.len());
    hookbox.ok(&format!("erase #{}", in_batch["seq"]));
    assert_gone(&hookbox, &texts);
    let mut hookbox = hookbox;
    for event in others.iter().filter(|event| event["seq"] != in_batch["seq"]) {
        assert_eq!(
            sign::sha256_hex(hookbox.ok(&format!("show #{} --body", event["seq"])).bytes),
            text(&event["bytes"])
        );
    }
    hookbox.serve();
    assert_eq!(hookbox.event(text(&shop[0]["key"]))["status"], "duplicate");
    assert_eq!(hookbox.list("--source shop").len(), shop.len());
}

#[test]
fn prune_overwrites_the_bodies_that_it_frees() {
    let mut hookbox = Hookbox::start(SHOP);
    hookbox.post(json!({ "id": 1, "mail": MAIL }));
    hookbox.post(json!({ "id": 2, "mail": vec![MAIL; 40] }));
    let before = moment();
    hookbox.event("kept");
    hookbox.stop();
    hookbox.ok(&format!("prune --before {before}"));
    assert_gone(&hookbox, &[MAIL]);
}

#[test]
fn webhooks_that_come_meanwhile_are_all_taken_and_the_database_stays_sound() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.post(hers());
    let (mut erasing, mut sent) = (hookbox.spawn(&format!("erase {KEY}")), 0);
    while erasing.is_running() {
        hookbox.events(sent..sent + 16);
        sent += 16;
    }
    erasing.finish().exits(0);
    assert_eq!(
        hookbox.settled().iter().filter(|event| event["key"] != "" && event["status"] == "delivered").count(),
        sent
    );
    let db = rusqlite::Connection::open(hookbox.database()).unwrap();
    assert_eq!(db.query_one("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));
    assert_gone(&hookbox, &ALL);
}

#[test]
fn text_that_only_a_header_or_the_path_holds_is_found() {
    let hookbox = Hookbox::start(&(source("github") + SHOP));
    for filter in ["--find", "--grep"] {
        let forged = Request::post("/hooks/github", "{}").with("X-GitHub-Delivery", KEY);
        assert_eq!(hookbox.send(&forged.with("X-Hub-Signature-256", format!("sha256={:064}", 0))).status, 401);
        assert_eq!(hookbox.run_args(&["erase", "--json", filter, KEY]).exits(0).object()["refused"], 1);
    }
    hookbox.accept(&Request::post(&format!("/hooks/shop/{}", MAIL.replace('@', "%40")), r#"{"id":"a"}"#));
    assert_eq!(hookbox.run_args(&["erase", "--json", "--find", MAIL]).exits(0).object()["events"], 1);
    assert_gone(&hookbox, &ALL);
}
