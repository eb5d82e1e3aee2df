//! Certificates from pebble, a real ACME server, in a network that has only loopback.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::*;
use parking_lot::Mutex;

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
    pub fn prepare(dir: &Path) -> Authority {
        let authority = Authority::new("pebble");
        let [cert, key] = authority.issue(1);
        for (name, pem) in [("pebble-ca.pem", authority.pem()), ("pebble.pem", cert), ("pebble.key", key)] {
            fs::write(dir.join(name), pem).unwrap();
        }
        authority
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
        let pebble = Process::spawn(pebble.env("PEBBLE_VA_SLEEPTIME", "4").env("PEBBLE_WFE_NONCEREJECT", "0"));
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

type Seen = Arc<Mutex<Vec<(Instant, Request)>>>;

/// hookbox, with a proxy between it and pebble. `answer` gets each request, and a way to pass it on.
fn proxied(answer: impl Fn(&Request, &dyn Fn() -> String) -> String + Send + 'static) -> (Hookbox, Seen) {
    let acme = format!("domains = ['{DOMAIN}'], email = 'ops@example.test', {}", PEBBLE.replace("14000", "14001"));
    let hookbox = Hookbox::new(&format!("[tls]\nacme = {{ {acme} }}"));
    let (authority, seen) = (Pebble::prepare(&hookbox.path("")), Seen::default());
    let (root, log) = (authority.pem(), seen.clone());
    authority.serve(TcpListener::bind("127.0.0.1:14001").unwrap(), move |request| {
        log.lock().push((Instant::now(), request.clone()));
        answer(&request, &|| request.send_as_http1(([127, 0, 0, 1], 14000).into(), "localhost", &root).unwrap().answer)
    });
    (hookbox, seen)
}

fn problem(status: u16, headers: &str, detail: &str) -> String {
    let body = json!({ "type": "urn:ietf:params:acme:error:rateLimited", "status": status, "detail": detail });
    format!("HTTP/1.1 {status} No\r\nContent-Type: application/problem+json\r\n{headers}\r\n{body}")
}

#[test]
fn a_slow_validation_gets_one_post_of_its_challenge_and_polls_as_told() {
    in_private_network(|| {
        let posted = Mutex::new(None);
        let (mut hookbox, seen) = proxied(move |request, pass_on| {
            let mut posted = posted.lock();
            if request.target.starts_with("/chalZ") && posted.replace(Instant::now()).is_some() {
                return problem(409, "", "Authorization is already being validated");
            }
            let answer = pass_on();
            // For three seconds the validation seems to go on, however quick pebble is.
            if posted.is_none_or(|at| at.elapsed() > Duration::from_secs(3)) {
                return answer;
            }
            // Each replacement is as long as what it replaces, so that Content-Length holds.
            let answer = ["ready", "valid"].iter().fold(answer, |answer, status| {
                answer.replace(&format!("   \"status\": \"{status}\""), "  \"status\":\"pending\"")
            });
            answer.replacen("\r\n", "\r\nRetry-After: 2\r\n", 1)
        });
        let pebble = Pebble::start(&hookbox.path(""), hookbox.addr().port(), 86_400);
        hookbox.serve();
        wait_for("it has a certificate", || certificate(&hookbox, &pebble.root));
        assert!(!hookbox.log().contains("Cannot"), "{}", hookbox.log());
        let seen = seen.lock();
        let challenges = Vec::from_iter((0..seen.len()).filter(|index| seen[*index].1.target.starts_with("/chalZ")));
        let [index] = challenges[..] else { panic!("the challenge was posted {} times", challenges.len()) };
        assert!(seen[index + 1].0 - seen[index].0 >= Duration::from_secs(2));
    });
}

#[test]
fn a_rate_limit_is_shown_whole_and_waited_out_even_through_a_reload() {
    in_private_network(|| {
        let detail = format!("too many certificates {}, see the end", "for this name ".repeat(80));
        let (refusal, is_first) = (problem(429, "Retry-After: 5\r\n", &detail), Mutex::new(true));
        let (mut hookbox, seen) = proxied(move |request, pass_on| {
            let is_limited = request.target == "/order-plz" && std::mem::take(&mut *is_first.lock());
            if is_limited { refusal.clone() } else { pass_on() }
        });
        let pebble = Pebble::start(&hookbox.path(""), hookbox.addr().port(), 86_400);
        hookbox.serve();
        wait_for_trouble(&hookbox, &detail);
        hookbox.server().signal(libc::SIGHUP);
        wait_for("it has a certificate", || certificate(&hookbox, &pebble.root));
        let seen = seen.lock();
        let index = seen.iter().position(|(_, request)| request.target == "/order-plz").unwrap();
        assert!(seen[index + 1].0 - seen[index].0 >= Duration::from_secs(5));
    });
}

#[test]
fn an_outage_of_the_server_shows_in_its_own_words() {
    in_private_network(|| {
        let (mut hookbox, _) = proxied(|_, _| "HTTP/1.1 503 No\r\n\r\nDown for maintenance".to_owned());
        hookbox.serve();
        wait_for_trouble(&hookbox, "503 Service Unavailable: Down for maintenance");
    });
}

/// The files are named and filled as version 0.1.0 stores them.
#[test]
fn a_stored_certificate_is_served_with_no_order_and_a_stored_account_is_used() {
    in_private_network(|| {
        let (mut hookbox, seen) = proxied(|_, pass_on| pass_on());
        let pebble = Pebble::start(&hookbox.path(""), hookbox.addr().port(), 86_400);
        let file = |kind: &str, name: &str| {
            let digest = hex::decode(sign::sha256_hex(format!("{name}\0https://localhost:14001/dir"))).unwrap();
            format!("hookbox-data/acme/cached_{kind}_{}", BASE64_URL_SAFE_NO_PAD.encode(digest))
        };
        let (issuer, account) =
            (Authority::new("earlier"), rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
        let [cert, key] = issuer.issue(36_500);
        fs::create_dir_all(hookbox.path("hookbox-data/acme")).unwrap();
        hookbox.write(&file("cert", DOMAIN), format!("{key}\n{cert}"));
        hookbox.write(&file("account", "mailto:ops@example.test"), account.serialize_der());
        hookbox.serve();
        Request::get("/healthz").send_securely(hookbox.addr(), "localhost", &issuer.pem()).unwrap();
        throughout(500, "nothing is ordered", || seen.lock().is_empty());
        hookbox.stop();

        hookbox.write(&file("cert", DOMAIN), &key[..40]);
        hookbox.serve();
        wait_for("it has replaced the damaged one", || certificate(&hookbox, &pebble.root));
        let decode = |value: &Value| BASE64_URL_SAFE_NO_PAD.decode(text(value)).unwrap();
        let sign_up = seen.lock().iter().find(|(_, request)| request.method == "POST").unwrap().1.json();
        let header: Value = serde_json::from_slice(&decode(&sign_up["protected"])).unwrap();
        assert_eq!(decode(&header["jwk"]["x"]), account.public_key_raw()[1..33]);
    });
}
