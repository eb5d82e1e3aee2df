//! `hookbox backfill`, `hookbox check` and the setting.

use super::*;
use crate::support::api::TOKEN;

#[test]
fn the_command_rehearses_and_then_fetches_with_or_without_a_server() {
    for is_running in [true, false] {
        let mut scene = Scene::new("stripe", "1h", "");
        scene.api.account().rows.extend([aged("too_old", 7200), aged("a", 1800), aged("b", 900)]);
        if is_running {
            scene.hookbox.serve();
        }
        scene.hookbox.ok("backfill stripe --since 1h --dry-run").mentions(&["would fetch 2", "first webhook"]);
        assert!(scene.hookbox.list("").is_empty());
        let fetched = || scene.hookbox.ok("backfill stripe --since 1h --json").object()["fetched"].clone();
        assert_eq!([fetched(), fetched()], [2, 0]);
        if !is_running {
            scene.hookbox.serve();
        }
        scene.hookbox.settled();
        assert_eq!(scene.app.keys(), ["a", "b"]);
    }
}

#[test]
fn github_is_not_asked_in_a_dry_run_or_while_no_server_would_take_the_event() {
    let mut scene = Scene::new("github", "1h", "");
    scene.api.add(aged("missed", 60));
    scene.hookbox.ok("backfill github --since 1h --dry-run").mentions(&["1 missing event"]);
    scene.hookbox.run("backfill github --since 1h").exits(1).mentions(&["start hookbox"]);
    assert!(scene.api.account().redelivered.is_empty());
    scene.hookbox.serve();
    scene.hookbox.ok("backfill github --since 1h");
    assert_eq!(scene.app.request(1).key(), "missed");
}

#[test]
fn check_tries_the_credential() {
    for provider in ["stripe", "github", "paddle"] {
        let scene = Scene::new(provider, "1h", "");
        scene.hookbox.ok("check").mentions(&[&format!("backfill {provider}")]);
        scene.hookbox.configure(&scene.config("1h", "").replace(TOKEN, "rk_test_revoked"));
        let output = scene.hookbox.run("check").exits(1).mentions(&["401", "credential"]);
        assert!(!output.all().contains("rk_test_revoked"));
    }
}

#[test]
fn a_mistake_in_the_setting_is_explained() {
    for (provider, setting, words) in [
        ("stripe", "every = '1m'", "types = "),
        ("stripe", "types = 'a', tpyes = 'b'", "`types`"),
        ("github", "every = '1m'", "repos/OWNER"),
        ("github", "hook = 'repos/acme/../hooks/1'", "repos/OWNER"),
        ("github", "app_id = 7", "`key`"),
        ("github", "app_id = 7, key = 'not a key'", ".pem"),
        ("paddle", "hook = 'repos/a/b/hooks/1'", "ntfset_"),
        ("shopify", "every = '1m'", "stripe, github and paddle"),
    ] {
        let scene = Scene::new(provider, "1h", "");
        scene.hookbox.configure(&scene.config_with("", setting));
        let output = scene.hookbox.run("check").exits(2).mentions(&[words]);
        assert!(!output.all().contains(TOKEN));
    }
    let hookbox = Hookbox::new(&source("stripe"));
    hookbox.run("backfill stripe --since 1h").exits(2).mentions(&["no `backfill`"]);
}
