//! Finding and reading the configuration, and saying what is wrong with it.

use crate::support::*;

#[test]
fn a_mistake_stops_the_start_and_shows_its_line_and_the_fix() {
    const SOURCE: &str = "[sources.shop]\nprovider = 'none'\n";
    const APP: &str = "[sources.shop]\nprovider = 'none'\n[destinations.app]\nsources = ['shop']\n";
    let app = App::away();
    let url = &*format!("url = '{}'", app.url("/"));
    // What comes before the faulty line, that line, what follows, and the words that help.
    for (before, line, after, words) in [
        ("", "retension = '30d'", "", &["retention"][..]),
        ("", "retention = 'a while'", "", &["a while"]),
        ("", "retention = 30", "", &["30"]),
        ("", "max_body = 'big'", "", &["big"]),
        ("", "public_url = 'hooks.example.com'", "", &["https://"]),
        ("", "trusted_proxies = ['nginx']", "", &["nginx"]),
        ("", "data_dir = 'unclosed", "", &[]),
        ("[sources.pay]\n", "provider = 'strip'", "secret = 's'", &["stripe"]),
        ("[sources.pay]\nprovider = 'token'\n", "token_sha256 = 'abc'", "", &["hookbox token"]),
        (SOURCE, "tolerence = '5m'", "", &["tolerance"]),
        (SOURCE, "key = '{/id'", "", &["}"]),
        (SOURCE, "key = '{heder.X-Id}'", "", &["header"]),
        (SOURCE, "allow_ips = ['192.0.2.0/33']", "", &["192.0.2.0/33"]),
        (&format!("{SOURCE}[destinations.app]\n"), "sources = ['shpo']", url, &["shop"]),
        (APP, "url = 'localhost:3000/in'", "", &["http"]),
        (APP, "concurrency = 0", url, &["concurrency"]),
        (APP, "rate = 'fast'", url, &["/s"]),
        (APP, "retry = { atempts = 3 }", url, &["attempts"]),
        (APP, "retry = { attempts = 0 }", url, &["attempts"]),
    ] {
        let hookbox = Hookbox::new(&format!("{before}{line}\n{after}"));
        let number = (before.lines().count() + 2).to_string();
        for command in ["serve", "check"] {
            let said = hookbox.run(command).exits(2).mentions(&["hookbox.toml"]).mentions(words).all();
            assert!(
                [format!("line {number}"), format!(":{number}")].iter().any(|place| said.contains(place)),
                "{said}"
            );
        }
        assert!(!hookbox.database().exists(), "{line}");
    }
}

#[test]
fn what_is_missing_or_contradictory_is_named() {
    let away = App::away();
    let url = away.url("/");
    let app = "[sources.shop]\nprovider = 'none'\n[destinations.app]\n";
    for (config, words) in [
        ("[sources.pay]\nsecret = 's'".into(), &["provider"][..]),
        ("[sources.pay]\nprovider = 'stripe'".into(), &["pay", "secret"]),
        ("[sources.pay]\nprovider = 'token'".into(), &["pay", "token"]),
        ("[sources.pay]\nprovider = 'stripe'\nsecret = ''".into(), &["empty"]),
        ("[sources.pay]\nprovider = 'stripe'\nsecret = []".into(), &["secret"]),
        ("[sources.pay]\nprovider = 'stripe'\nsecret = { env = 'NOT_SET' }".into(), &["NOT_SET"]),
        ("[sources.pay]\nprovider = 'stripe'\nsecret = { file = 'absent.secret' }".into(), &["absent.secret"]),
        ("[sources.hookbox]\nprovider = 'none'".into(), &["hookbox"]),
        (
            "[sources.a]\nprovider = 'none'\npath = '/same'\n[sources.b]\nprovider = 'none'\npath = '/same'".into(),
            &["/same"],
        ),
        (source("twilio"), &["public_url"]),
        (format!("{app}url = '{url}'"), &["sources"]),
        (format!("{app}sources = ['shop']"), &["url"]),
        (format!("{app}sources = ['shop']\nsqlite = 'a.db'"), &["script"]),
        (format!("{app}sources = ['shop']\nurl = '{url}'\nsqlite = 'a.db'"), &["url", "sqlite"]),
        (format!("{app}sources = ['shop']\nurl = 'http://{{/host}}/in'"), &["host"]),
    ] {
        Hookbox::new(&config).run("serve").exits(2).mentions(words);
    }
}

#[test]
fn an_error_does_not_quote_a_secret() {
    for config in [
        "[sources.pay]\nprovider = 'stripe'\nsecrte = 'hush-hush'",
        "[sources.pay]\nprovider = 'stripe'\nsecret = 'hush-hush",
        "[sources.pay]\nprovider = 'standard'\nsecret = 'whsec_hush-hush!'",
        "[destinations.chat]\nsources = ['hookbox']\nurl = 'htps://chat.example.com/hush-hush'",
        "[sources.pay]\nprovider = 'stripe'\nsecret = '''\n'''\nhush-hush==",
        "[tls]\ncert = 'cert.pem'\nkey = '-----BEGIN PRIVATE KEY----- hush-hush'",
    ] {
        let said = Hookbox::new(config).run("serve").exits(2).all();
        assert!(!said.contains("hush-hush"), "{said}");
    }
}

#[test]
fn a_file_with_a_bom_and_crlf_loads_and_port_zero_is_announced() {
    let mut hookbox = Hookbox::new("");
    hookbox.write("hookbox.toml", format!("\u{feff}listen = '127.0.0.1:0'\n{SHOP}").replace('\n', "\r\n"));
    hookbox.serve();
    assert_eq!(hookbox.event("a")["new"], 1);
}

#[test]
fn the_flag_beats_the_variable_which_beats_the_folder_and_paths_start_at_the_file() {
    let [flagged, named, local] = ["flagged", "named", "local"].map(|key| {
        let hookbox = Hookbox::start(SHOP);
        hookbox.event(key);
        hookbox
    });
    let file = flagged.path("hookbox.toml").display().to_string();
    for (args, key) in [
        (&["list", "--json"][..], "named"),
        (&["list", "--json", "--config", &file], "flagged"),
        (&["--config", &file, "list", "--json"], "flagged"),
    ] {
        let process = Process::spawn(local.command(args).env("HOOKBOX_CONFIG", named.path("hookbox.toml")));
        assert_eq!(process.finish().object()["key"], key);
    }
    local.run("serve --config absent.toml").exits(2).mentions(&["absent.toml"]);
    assert!(!local.path("absent.toml").exists());
}

#[test]
fn check_tries_each_destination_without_sending_it_anything() {
    let app = App::start();
    let hookbox = Hookbox::new(&shop_to(&app, ""));
    hookbox.ok("check");
    assert_eq!(app.count(), 0);
    app.go_away();
    hookbox.run("check").exits(1).mentions(&["app", "refused"]);
}

#[test]
fn init_writes_a_configuration_that_loads_and_never_overwrites_one() {
    let (hookbox, app) = (Hookbox::new(""), App::start());
    let (file, init) =
        (hookbox.path("hookbox.toml"), format!("init --config hookbox.toml --forward {}", app.url("/in")));
    std::fs::remove_file(&file).unwrap();
    hookbox.ok(&init).mentions(&["curl"]);
    hookbox.ok("check");
    let written = std::fs::read_to_string(&file).unwrap();
    assert_mentions(&written, &["#", &app.url("/in")]);
    assert!(!hookbox.run(&format!("{init} --provider stripe")).status.success());
    assert_eq!(std::fs::read_to_string(&file).unwrap(), written);

    std::fs::remove_file(&file).unwrap();
    hookbox.run(&format!("{init} --provider strip")).exits(2).mentions(&["stripe"]);
    hookbox.ok(&format!("{init} --provider stripe")).mentions(&["secret", "/hooks/stripe"]);
}

#[test]
fn a_value_with_two_readings_is_refused() {
    for (config, words) in [
        ("retention = '6M'".into(), &["ambiguous", "months"][..]),
        ("dedupe_window = '1y6m'".into(), &["ambiguous"]),
        ("retention = '0d'".into(), &["ambiguous", "forever"]),
        ("max_body = 32".into(), &["32MiB"]),
        (format!("{SHOP}retention = '6 M'"), &["ambiguous"]),
        (source("stripe") + "tolerance = '5M'", &["ambiguous"]),
        (shop_to(&App::away(), "rate = '600/M'"), &["ambiguous"]),
        (shop_to(&App::away(), "rate = '10/0s'"), &["zero"]),
    ] {
        Hookbox::new(&config).run("check").exits(2).mentions(words);
    }
    Hookbox::new(&format!("retention = '6m'\n{SHOP}")).ok("check").mentions(&["6 minutes"]);
}

#[test]
fn months_and_years_work_in_settings_and_commands() {
    let hookbox =
        Hookbox::start(&format!("retention = '6 months'\ndedupe_window = '1y'\n{SHOP}expect_every = '1H30M'"));
    hookbox.event("a");
    for command in ["prune --yes --before 6M", "list --since 6M"] {
        hookbox.run(command).exits(2).mentions(&["ambiguous"]);
    }
    hookbox.ok("prune --yes --before 6months");
    assert_eq!(hookbox.keys("--since 1Y"), ["a"]);
}
