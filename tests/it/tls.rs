//! HTTPS with a certificate from files.

use std::io::Read;
use std::os::unix::process::CommandExt;

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::support::*;

const FILES: &str = "[tls]\ncert = 'cert.pem'\nkey = 'key.pem'\n";

fn install(hookbox: &Hookbox, [cert, key]: [String; 2]) {
    hookbox.write("cert.pem", cert);
    hookbox.write("key.pem", key);
}

/// Configured with a certificate from the authority, and not yet running.
fn secured(config: &str) -> (Hookbox, Authority) {
    let (hookbox, authority) = (Hookbox::new(&format!("{FILES}{config}")), Authority::new("first"));
    install(&hookbox, authority.issue(90));
    (hookbox, authority)
}

fn accepts(hookbox: &Hookbox, authority: &Authority, request: &Request) -> bool {
    request.send_securely(hookbox.addr(), "localhost", &authority.pem()).is_ok_and(|answer| answer.status == 200)
}

#[test]
fn webhooks_arrive_over_https_and_send_still_works() {
    let app = App::start();
    let (mut hookbox, authority) = secured(&provider_to("github", &app, ""));
    hookbox.serve();
    assert_mentions(&hookbox.log(), &["listening on https://"]);
    let body = "x".repeat(3_000_000);
    assert!(accepts(&hookbox, &authority, &sign::github("a", &body)));
    assert!(app.request(1).body == body.as_bytes());
    assert_eq!(app.request(1).header("X-Forwarded-Proto"), "https");

    hookbox.ok("send github").mentions(&["delivered"]);
    hookbox.ok("check").mentions(&["cert.pem is valid until"]);
    hookbox.ok("status");
}

#[test]
fn failed_handshakes_show_among_the_refusals() {
    let (mut hookbox, _) = secured(SHOP);
    hookbox.serve();
    assert!(!accepts(&hookbox, &Authority::new("stranger"), &shop_event("a")));
    eventually("it is shown", || hookbox.status()["refusals"].to_string().contains("UnknownCA"));
    assert!(shop_event("plain").send_to(hookbox.addr()).is_err());
    assert!(hookbox.list("").is_empty());
}

#[test]
fn a_reload_takes_a_new_certificate_and_a_bad_pair_keeps_the_old_one() {
    let ((mut hookbox, first), second) = (secured(SHOP), Authority::new("second"));
    hookbox.serve();
    let [cert, key] = second.issue(90);
    hookbox.write("cert.pem", &cert);
    hookbox.server().signal(libc::SIGHUP);
    let problem = hookbox.wait_for_problem("tls.certificate");
    assert_mentions(&text(&problem["text"]), &["old certificate", "key.pem is not the key"]);
    assert!(accepts(&hookbox, &first, &shop_event("a")));

    // As an editor on Windows saves them.
    install(&hookbox, [cert, key].map(|pem| format!("\u{feff}{}", pem.replace('\n', "\r\n"))));
    hookbox.server().signal(libc::SIGHUP);
    eventually("the new one is served", || accepts(&hookbox, &second, &shop_event("b")));
    eventually("the problem is gone", || hookbox.run("status").status.success());

    hookbox.reload(SHOP);
    eventually("it asks for a restart", || hookbox.run("status").stdout.contains("[tls] needs a restart"));
    assert!(accepts(&hookbox, &second, &shop_event("c")));
}

#[test]
fn a_certificate_near_its_end_is_a_problem() {
    let (mut hookbox, authority) = secured(SHOP);
    for (days, words) in [(3, "expires in"), (0, "expired at")] {
        install(&hookbox, authority.issue(days));
        hookbox.serve();
        assert_mentions(&text(&hookbox.wait_for_problem("tls.certificate")["text"]), &[words]);
        hookbox.ok("check").mentions(&[words]);
        hookbox.stop();
    }
}

#[test]
fn check_notices_a_missing_intermediate() {
    let (hookbox, root) = secured(SHOP);
    let intermediate = root.intermediate("R10");
    let [cert, key] = intermediate.issue(90);
    for (rest, is_missing) in
        [(String::new(), true), (root.intermediate("R11").pem(), true), (intermediate.pem(), false)]
    {
        install(&hookbox, [cert.clone() + &rest, key.clone()]);
        assert_eq!(hookbox.ok("check").stdout.contains("lacks the intermediate certificate of CN=R10"), is_missing);
    }
}

#[test]
fn mistakes_are_named_and_nothing_starts() {
    let (hookbox, _) = secured(SHOP);
    let acme = |settings: &str| format!("acme = {{ directory = 'https://127.0.0.1:1/', {settings} }}");
    for (settings, words) in [
        ("cert = 'cert.pem'".into(), "both `cert` and `key`"),
        (format!("key = 'key.pem'\n{}", acme("domains = ['a.test']")), "either"),
        ("cert = 'missing.pem'\nkey = 'key.pem'".into(), "missing.pem"),
        ("cert = 'key.pem'\nkey = 'key.pem'".into(), "certificates in PEM form"),
        ("cert = 'cert.pem'\nkey = 'cert.pem'".into(), "private key"),
        (acme("domains = []"), "write domains"),
        (acme("domains = ['*.a.test']"), "wildcard"),
        (acme("domains = ['https://a.test']"), "scheme"),
        (acme("domains = ['a.test'], email = 'ops'"), "write email"),
        (acme("domains = ['a.test'], ca = 'missing.pem'"), "missing.pem"),
        (acme("domains = ['a.test']").replace("https", "http"), "https://"),
    ] {
        hookbox.configure(&format!("[tls]\n{settings}\n{SHOP}"));
        for command in ["check", "serve"] {
            hookbox.run(command).exits(2).mentions(&[words, "line"]);
        }
    }
}

#[test]
fn unfinished_handshakes_count_against_the_cap_and_are_ended() {
    let (mut hookbox, authority) = secured(SHOP);
    // Room for 40 connections.
    let limit = || Ok(setrlimit(Resource::Nofile, Rlimit { current: Some(128), maximum: Some(128) })?);
    // SAFETY: between fork and exec the closure makes one system call and allocates nothing.
    hookbox.serve_with(|command| _ = unsafe { command.pre_exec(limit) });
    let crowd: Vec<_> = (0..50).map(|_| Connection::open(hookbox.addr()).unwrap()).collect();
    assert!(accepts(&hookbox, &authority, &shop_event("a")));

    let (oldest, mut newest) = (&mut crowd[0].stream(), crowd[49].stream());
    assert_eq!(oldest.read(&mut [0]).unwrap(), 0, "the oldest made room");
    newest.set_nonblocking(true).unwrap();
    assert!(newest.read(&mut [0]).is_err(), "the newest is still open");
    eventually("its deadline passes", || newest.read(&mut [0]).is_ok());
}
