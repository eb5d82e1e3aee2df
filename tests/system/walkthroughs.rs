//! What hookbox and its documentation tell a newcomer to type must work as typed.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::database_server::{Database, Engine, PASSWORD};
use crate::shell::{in_private_network, sh};
use crate::support::*;

fn serve(dir: &Path, script: &str) -> Process {
    let mut server = sh(dir, script);
    eventually("the server is ready", || {
        assert!(server.is_running(), "the server ended before it was ready");
        server.stderr().contains("listening on")
    });
    server
}

#[test]
fn serving_with_no_configuration_prints_a_curl_line_that_stores_an_event() {
    in_private_network(|| {
        assert!(
            !Path::new("/etc/hookbox/hookbox.toml").exists(),
            "this test needs a machine without hookbox installed"
        );
        let dir = TempDir::new().unwrap();
        let server = serve(dir.path(), "exec hookbox serve");
        let said = || (server.stdout() + &server.stderr()).replace("\\\n", " ");
        let curl = wait_for("curl is printed", || {
            said().lines().find(|line| line.trim().starts_with("curl ")).map(String::from)
        });
        sh(dir.path(), &curl).finish().exits(0).mentions(&["accepted"]);
        assert_eq!(sh(dir.path(), "hookbox list --json").finish().object()["status"], "pending");
        eventually("it says that nothing listens at the forwarding URL", || said().to_lowercase().contains("nothing"));
    });
}

/// Runs each `sh` block of the README in a copy of the ledger example's `folder`, after the commands in `prelude`. A block
/// that is followed by a `text` block only looks, and must come to print just that.
fn follow_ledger_readme(folder: &str, prelude: &str) {
    let (example, copy) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/ledger"), TempDir::new().unwrap());
    let files = format!("hookbox.toml partners.toml {folder}/*.sql");
    sh(&example, &format!("cp --parents {files} {}", copy.path().display())).finish().exits(0);
    let (dir, readme) = (copy.path().join(folder), fs::read_to_string(example.join(folder).join("README.md")).unwrap());
    let mut blocks = readme.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).peekable();
    let mut servers = Vec::new();
    while let Some((language, script)) = blocks.next() {
        assert_eq!(language, "sh");
        let run = || sh(&dir, &format!("{prelude}\n{script}")).finish();
        if script.starts_with("hookbox serve") {
            servers.push(serve(&dir, &format!("{prelude}\nexec {script}")));
        } else if let Some((_, expected)) = blocks.next_if(|(language, _)| *language == "text") {
            eventually(&format!("{script} prints {expected}"), || run().stdout.trim() == expected.trim());
        } else {
            run().exits(0);
        }
    }
    let callbacks = || sh(copy.path(), "hookbox list --json --config partners.toml").finish().json();
    eventually("each partner has verified its callback", || column(&callbacks(), "source") == ["acme", "globex"]);
}

#[test]
fn the_ledger_example_runs_as_its_readme_says() {
    in_private_network(|| follow_ledger_readme(".", ""));
}

#[test]
fn the_ledger_example_runs_on_postgres_and_mariadb_as_their_readmes_say() {
    in_private_network(|| {
        for engine in [Engine::Postgres, Engine::Mariadb] {
            let database = Database::start(engine, "");
            let (home, socket) = (database.path(""), database.path("socket"));
            let client =
                format!("[mysql]\nuser=app\npassword={PASSWORD}\ndatabase=shop\nsocket={}\n", socket.display());
            database.write(".my.cnf", &client);
            follow_ledger_readme(
                engine.key(),
                &format!("export HOME={} DATABASE_URL={}", home.display(), database.url()),
            );
        }
    });
}

#[test]
fn show_curl_repeats_the_request_whatever_its_body_holds() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    let body = b"@it's $(touch ran) `touch ran` \\n %s \"\r\n\x1b\xff\0\n";
    hookbox.accept(&Request::post("/hooks/shop?a=[1]&b='", body).with("X-Tag", "$(touch ran)'"));
    let curl = hookbox.ok(&format!("show {} --curl", hookbox.settled()[0]["seq"])).stdout;
    // Wherever the line aims, it reaches only this application.
    let copy = App::start();
    let script = format!("curl() {{ command curl --connect-to ::{} \"$@\"; }}\n{curl}", copy.addr());
    sh(&hookbox.path(""), &script).finish().exits(0);
    assert!(!hookbox.path("ran").exists(), "{curl}");
    let got = copy.request(1);
    assert_eq!((&*got.body, got.header("X-Tag")), (&body[..], "$(touch ran)'"));
}
