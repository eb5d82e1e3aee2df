//! Looking at events: `list`, `show`, their filters, and manners that all commands share.

use std::process::Stdio;

use crate::support::*;

/// Delivered, rejected, unknown and unrouted events, from two sources.
fn assorted() -> Hookbox {
    let app = App::answering(|got| match got.key() {
        "refused" => Answer::Status(400),
        "lost" => Answer::Reset,
        _ => Answer::Status(200),
    });
    let hookbox = Hookbox::start(&(shop_to(&app, "") + &SHOP.replace("shop", "till")));
    for (key, kind, note) in
        [("fine", "invoice.paid", "100%"), ("refused", "invoice.void", "1000"), ("lost", "refund", "")]
    {
        hookbox.post(json!({ "id": key, "type": kind, "note": note }));
    }
    hookbox.accept(&Request::post("/hooks/till", r#"{"id":"other","type":"refund"}"#));
    hookbox.settled();
    hookbox
}

#[test]
fn filters_select_the_same_events_with_the_server_running_or_stopped() {
    let mut hookbox = assorted();
    for running in [true, false] {
        for (filters, keys) in [
            ("", &["fine", "refused", "lost", "other"][..]),
            ("--limit 2", &["lost", "other"]),
            ("--source till", &["other"]),
            ("--destination app", &["fine", "refused", "lost"]),
            ("--type refund", &["lost", "other"]),
            ("--type invoice.*", &["fine", "refused"]),
            ("--status unrouted", &["other"]),
            ("--status delivered", &["fine"]),
            ("--dead", &["refused", "lost"]),
            ("--reason unknown", &["lost"]),
            ("--grep 100%", &["fine"]),
            ("--dead --type refund --since 1h", &["lost"]),
            ("--until 1h", &[]),
        ] {
            assert_eq!(hookbox.keys(filters), keys, "{filters}");
        }
        for command in ["replay", "discard"] {
            assert_eq!(
                hookbox.ok(&format!("{command} --reason unknown --grep lost --dry-run --json")).object()["events"],
                1
            );
        }
        if running {
            hookbox.stop();
        }
    }
}

#[test]
fn times_are_understood_as_people_type_them() {
    let hookbox = Hookbox::start(SHOP);
    hookbox.event("a");
    let count = |flag, time: &str| hookbox.run_args(&["list", "--json", flag, time]).exits(0).json().len();
    let past = [
        "30s",
        "1h30m",
        "1H",
        "7d",
        "1w",
        "2 hours ago",
        "Yesterday",
        "2020-01-02",
        "2020-01-02 14:00",
        "2020-01-02t14:00:00z",
    ];
    for time in past {
        assert_eq!([count("--since", time), count("--until", time)], [1, 0], "{time}");
    }
    assert_eq!([count("--since", "2100-01-02"), count("--until", "TODAY")], [0, 0]);
    hookbox.run("list --since 01/02/2027").exits(2).mentions(&["01/02/2027", "month"]);
    hookbox.run("list --since soon").exits(2).mentions(&["soon"]);

    // An hour from now in UTC is two hours ago on a clock that is three hours ahead.
    let wall_clock = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1)).strftime("%F %R").to_string();
    let in_the_east = Process::spawn(hookbox.command(&["list", "--json", "--since", &wall_clock]).env("TZ", "EAT-3"));
    assert_eq!([count("--since", &wall_clock), in_the_east.finish().exits(0).json().len()], [0, 1]);
}

#[test]
fn a_misspelt_name_is_an_error_that_suggests_the_nearest() {
    let app = App::away();
    let hookbox = Hookbox::start(&(SHOP.to_owned() + &destination("billing", "shop", &app.url("/"), "")));
    for (line, nearest) in [
        ("list --source shpo", "shop"),
        ("tail --source shpo", "shop"),
        ("list --destination biling", "billing"),
        ("replay --destination biling", "billing"),
        ("discard --source shpo", "shop"),
        ("list --status daed", "dead"),
        ("list --reason unkown", "unknown"),
        ("pause biling", "billing"),
        ("resume biling", "billing"),
        ("state shpo", "shop"),
        ("send shpo", "shop"),
        ("providers strpe", "stripe"),
        ("replya", "replay"),
    ] {
        hookbox.run(line).exits(2).mentions(&[nearest]);
    }
}

#[test]
fn show_finds_an_event_by_seq_id_or_key() {
    let hookbox = Hookbox::start(SHOP);
    let body = r#"{"id":"order-1","type":"paid","entity":"ana"}"#;
    hookbox.accept(&Request::post("/hooks/shop/eu?a=%2F", body).with("X-Tag", "a"));
    let shown = hookbox.show("order-1");
    assert_eq!([hookbox.show(&text(&shown["seq"])), hookbox.show(&text(&shown["id"]))], [shown.clone(), shown.clone()]);
    for (pointer, value) in [
        ("/source", "shop"),
        ("/type", "paid"),
        ("/entity", "ana"),
        ("/body", body),
        ("/request/method", "POST"),
        ("/request/path", "/hooks/shop/eu"),
        ("/request/query", "a=%2F"),
    ] {
        assert_eq!(shown.pointer(pointer), Some(&json!(value)), "{pointer}");
    }
    assert_mentions(&shown["request"]["headers"].to_string(), &[r#"["x-tag","a"]"#]);
    hookbox.ok("show order-1").mentions(&["paid", "x-tag", "ana"]);
    hookbox.run("show order-2").exits(1).mentions(&["order-2"]);
}

#[test]
fn a_key_that_two_sources_share_is_not_guessed_at() {
    let hookbox = Hookbox::start(&(SHOP.to_owned() + &SHOP.replace("shop", "till")));
    hookbox.event("same");
    hookbox.accept(&Request::post("/hooks/till", shop_event("same").body));
    assert!(!hookbox.run("show same").mentions(&["shop", "till"]).status.success());
}

#[test]
fn a_senders_control_characters_reach_no_terminal() {
    let app = App::scripted([Answer::Full(Response::new(400, "no\x1b[2J"))]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    let (tail, nasty) = (hookbox.spawn("tail"), "a\x1b[31m\r\n\x07\u{9b}\x7f-end");
    hookbox.post(json!({ "id": nasty, "type": nasty, "entity": nasty }));
    hookbox.accept(&Request::post("/hooks/shop", b"n=\xe9\xff\x1b[2J"));
    let events = hookbox.settled();
    eventually("tail has shown it", || tail.stdout().contains("-end"));
    let mut outputs = vec![tail.stdout(), hookbox.log()];
    outputs.extend(["list", "list --json", "status"].map(|line| hookbox.run(line).all()));
    for (event, flag) in events.iter().flat_map(|event| ["", "--json", "--curl"].map(|flag| (event, flag))) {
        outputs.push(String::from_utf8(hookbox.ok(&format!("show {} {flag}", event["seq"])).bytes).unwrap());
    }
    for output in outputs {
        assert!(!output.contains(|letter: char| letter.is_control() && letter != '\n'), "{output:?}");
    }
    assert!(hookbox.ok("list").stdout.lines().count() <= 3, "a heading and a line for each event");
}

#[test]
fn a_pipe_gets_every_event_and_may_close_early() {
    let hookbox = Hookbox::start(SHOP);
    hookbox.events(0..1200);
    let seqs: Vec<u64> = hookbox.list("").iter().map(|event| event["seq"].as_u64().unwrap()).collect();
    assert!(seqs.len() == 1200 && seqs.is_sorted_by(|one, next| one < next));
    for args in [&["list"][..], &["list", "--json"], &["tail"], &["providers"], &["completions", "bash"]] {
        let (_, closed) = std::io::pipe().unwrap();
        let output =
            Process::spawn_with(&mut hookbox.command(args), |command| _ = command.stdout(Stdio::from(closed))).finish();
        assert_eq!(output.stderr, "", "{args:?}");
        assert!(matches!(output.status.code(), Some(0) | None), "{args:?} ended with {}", output.status);
    }
}

#[test]
fn reading_commands_need_no_secret_and_no_earlier_run() {
    let hookbox = Hookbox::new("[sources.stripe]\nprovider = 'stripe'\nsecret = { env = 'ONLY_THE_SERVICE_HAS_IT' }");
    assert!(hookbox.list("").is_empty());
    assert_eq!(hookbox.run("status --json").exits(1).object()["running"], false);
}

#[test]
fn every_command_has_help_with_examples_and_completions() {
    let hookbox = Hookbox::new("");
    let commands = "serve init tail list show replay discard status state pause resume check send verify providers token \
                    prune backup restore panel completions";
    let commands: Vec<&str> = commands.split(' ').collect();
    for command in &commands {
        hookbox.ok(&format!("{command} --help")).mentions(&["example"]);
    }
    for line in ["--help", "completions bash", "completions zsh", "completions fish"] {
        hookbox.ok(line).mentions(&commands);
    }
}
