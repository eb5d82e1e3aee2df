//! Certificates from pebble, a real ACME server, in a network that has only loopback.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::shell::{in_private_network, sh};
use crate::support::*;

pub const DOMAIN: &str = "hooks.example.test";
/// The settings of `acme` that lead to [`Pebble`].
pub const PEBBLE: &str = "directory = 'https://localhost:14000/dir', ca = 'pebble-ca.pem'";

/// Finds every name at 127.0.0.1.
pub struct Pebble {
    /// What its certificates chain to.
    pub root: String,
    _processes: [Process; 2],
}

impl Pebble {
    /// Writes `pebble-ca.pem`, and the certificate that pebble itself presents.
    pub fn prepare(dir: &Path) {
        let authority = Authority::new("pebble");
        let [cert, key] = authority.issue(1);
        for (name, pem) in [("pebble-ca.pem", authority.pem()), ("pebble.pem", cert), ("pebble.key", key)] {
            fs::write(dir.join(name), pem).unwrap();
        }
    }

    /// Its challenges go to `port`, and its certificates last for `seconds`.
    pub fn start(dir: &Path, port: u16, seconds: u64) -> Self {
        let config = json!({ "pebble": {
            "listenAddress": "127.0.0.1:14000", "managementListenAddress": "127.0.0.1:15000",
            "certificate": "pebble.pem", "privateKey": "pebble.key",
            "httpPort": 1, "tlsPort": port, "certificateValidityPeriod": seconds,
        }});
        fs::write(dir.join("pebble.json"), config.to_string()).unwrap();
        let names = "exec pebble-challtestsrv -dns01 127.0.0.1:8053 -management 127.0.0.1:8055 -defaultIPv6 '' \
            -http01 '' -https01 '' -tlsalpn01 ''";
        let names = sh(dir, names);
        eventually("names resolve", || Connection::open(([127, 0, 0, 1], 8055).into()).is_ok());
        let mut pebble = Command::new("pebble");
        pebble.args(["-config", "pebble.json", "-dnsserver", "127.0.0.1:8053"]).current_dir(dir).env_clear();
        let pebble = Process::spawn(pebble.env("PEBBLE_VA_NOSLEEP", "1").env("PEBBLE_WFE_NONCEREJECT", "0"));
        let root = wait_for("pebble is ready", || {
            let fetched = sh(dir, "curl -fsS --cacert pebble-ca.pem https://localhost:15000/roots/0").finish();
            fetched.status.success().then_some(fetched.stdout)
        });
        Self { root, _processes: [names, pebble] }
    }
}

fn prepared(config: &str) -> Hookbox {
    let acme = format!("domains = ['{}'], email = 'ops@example.test', {PEBBLE}", DOMAIN.to_uppercase());
    let hookbox = Hookbox::new(&format!("[tls]\nacme = {{ {acme} }}\n{config}"));
    Pebble::prepare(&hookbox.path(""));
    hookbox
}

fn certificate(hookbox: &Hookbox, root: &str) -> Option<Vec<u8>> {
    Request::get("/healthz").send_securely(hookbox.addr(), DOMAIN, root).ok().map(|answer| answer.certificate)
}

fn wait_for_trouble(hookbox: &Hookbox, words: &str) {
    eventually(words, || text(&hookbox.wait_for_problem("tls.certificate")["text"]).contains(words));
}

#[test]
fn a_certificate_is_ordered_once_it_can_be_serves_a_webhook_and_is_reused_after_a_restart() {
    in_private_network(|| {
        let app = App::start();
        let mut hookbox = prepared(&provider_to("stripe", &app, ""));
        hookbox.serve();
        wait_for_trouble(&hookbox, "Cannot get a certificate for hooks.example.test");

        let pebble = Pebble::start(&hookbox.path(""), hookbox.addr().port(), 86_400);
        let root = pebble.root.clone();
        hookbox.server().signal(libc::SIGHUP);
        let first = wait_for("it has a certificate", || certificate(&hookbox, &root));
        let webhook = sign::stripe(r#"{"id":"evt_1"}"#);
        assert_eq!(webhook.send_securely(hookbox.addr(), DOMAIN, &root).unwrap().status, 200);
        assert_eq!(app.request(1).key(), "evt_1");
        eventually("the problem is gone", || hookbox.run("status").status.success());
        hookbox.ok("send stripe");
        let stored: Vec<_> = fs::read_dir(hookbox.path("hookbox-data/acme")).unwrap().map(Result::unwrap).collect();
        assert_eq!(
            Vec::from_iter(stored.iter().map(|it| it.metadata().unwrap().permissions().mode() & 0o777)),
            [0o600; 2]
        );

        drop(pebble);
        hookbox.restart();
        assert_eq!(certificate(&hookbox, &root), Some(first), "the very first handshake");
        hookbox.ok("status");
    });
}

#[test]
fn a_certificate_is_renewed_and_a_failed_renewal_shows() {
    in_private_network(|| {
        let mut hookbox = prepared(SHOP);
        let pebble = Pebble::start(&hookbox.path(""), hookbox.addr().port(), 12);
        hookbox.serve();
        let first = wait_for("it has a certificate", || certificate(&hookbox, &pebble.root));
        eventually("it has another", || certificate(&hookbox, &pebble.root).is_some_and(|next| next != first));
        drop(pebble);
        wait_for_trouble(&hookbox, "Cannot renew");
    });
}

#[test]
fn a_failed_challenge_shows_with_the_servers_own_words() {
    in_private_network(|| {
        let (mut hookbox, closed) = (prepared(SHOP), Port::reserve());
        let _pebble = Pebble::start(&hookbox.path(""), closed.addr.port(), 86_400);
        hookbox.serve();
        wait_for_trouble(&hookbox, &format!("the challenge failed: Failed to connect to {}", closed.addr));
    });
}
