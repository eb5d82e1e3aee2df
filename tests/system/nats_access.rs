//! Signing in to a real NATS server, TLS, and mistakes in those settings.

use async_nats::ConnectOptions;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use nkeys::KeyPair;

use crate::https_destination::CERTIFICATES;
use crate::nats_server::*;
use crate::shell::sh;
use crate::support::*;

/// Starts a server and makes its stream, signed in with `options`.
fn guarded(settings: &str, options: ConnectOptions) -> (NatsServer, Bus) {
    let mut server = NatsServer::new(settings);
    server.serve();
    let bus = Bus::connect_with(&server.url(), options);
    bus.create(hooks());
    (server, bus)
}

/// An event waits under the `wrong` configuration, and goes after a reload with the `right` one.
fn waits_until_right(hookbox: &mut Hookbox, bus: &Bus, [wrong, right]: [String; 2], cause: &str) {
    hookbox.configure(&wrong);
    hookbox.serve();
    hookbox.event("a");
    assert_mentions(&text(&hookbox.wait_for_problem("destination.down")["text"]), &[cause]);
    let said = hookbox.run("status").all() + &hookbox.run("check").all();
    hookbox.reload(&right);
    assert_eq!((fate(&hookbox.settled()[0]), bus.keys()), ("delivered after 1".into(), vec!["a".into()]));
    assert!(!(said + &hookbox.log()).contains("hunter"));
}

#[test]
fn a_password_or_token_in_the_url_signs_in_and_is_never_shown() {
    let by_password = ConnectOptions::with_user_and_password("me".into(), "hunter/2".into());
    for (settings, options, userinfo) in [
        ("authorization { user: me, password: 'hunter/2' }", by_password, "me:hunter%2F"),
        ("authorization { token: hunter2 }", ConnectOptions::with_token("hunter2".into()), "hunter"),
    ] {
        let (server, bus) = guarded(settings, options);
        let configs = [1, 2].map(|end| shop_to_bus(&format!("nats://{userinfo}{end}@{}", server.port.addr), ""));
        waits_until_right(&mut Hookbox::new(""), &bus, configs, "refused to sign");
    }
}

#[test]
fn a_seed_signs_in_and_needs_no_permission_but_to_publish() {
    let (admin, user) = (KeyPair::new_user(), KeyPair::new_user());
    let users = format!(
        "authorization {{ users: [{{ nkey: {} }}, {{ nkey: {}, permissions: {{ publish: hooks.shop }} }}] }}",
        admin.public_key(),
        user.public_key()
    );
    let (server, bus) = guarded(&users, ConnectOptions::with_nkey(admin.seed().unwrap()));
    let mut hookbox = Hookbox::new("");
    hookbox.write("user.nk", user.seed().unwrap() + "\r\n");
    let settings = |to| format!("subject = 'hooks.{to}'\ncredentials = {{ file = 'user.nk' }}");
    let configs = ["other", "shop"].map(|to| shop_to_bus(&server.url(), &settings(to)));
    waits_until_right(&mut hookbox, &bus, configs, "may not publish to hooks.other");
    hookbox.ok("check").mentions(&["cannot ask"]);
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> String {
    let claims = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats });
    let parts = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), claims];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

fn creds(account: &KeyPair) -> String {
    let user = KeyPair::new_user();
    let jwt = jwt(account, &user, json!({ "type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1 }));
    let block = |name, text| format!("-----BEGIN {name}-----\r\n{text}\r\n------END {name}------\r\n\r\n");
    block("NATS USER JWT", jwt) + &block("USER NKEY SEED", user.seed().unwrap())
}

#[test]
fn a_creds_file_signs_in() {
    let (operator, system, account) = (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account());
    let preload = |account: &KeyPair, disk_storage: i64| {
        let limits = json!({ "subs": -1, "conn": -1, "data": -1, "payload": -1, "disk_storage": disk_storage });
        let claims = json!({ "type": "account", "version": 2, "limits": limits });
        format!("{}: '{}'", account.public_key(), jwt(&operator, account, claims))
    };
    let settings = format!(
        "operator: '{}'\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {{ {}, {} }}",
        jwt(&operator, &operator, json!({ "type": "operator", "version": 2 })),
        system.public_key(),
        preload(&system, 0),
        preload(&account, -1)
    );
    let (server, bus) = guarded(&settings, ConnectOptions::with_credentials(&creds(&account)).unwrap());
    let mut hookbox = Hookbox::new("");
    hookbox.write("wrong", creds(&KeyPair::new_account()));
    hookbox.write("right", creds(&account));
    let configs = ["wrong", "right"].map(|file| shop_to_bus(&server.url(), &format!("credentials.file = '{file}'")));
    waits_until_right(&mut hookbox, &bus, configs, "refused to sign");
}

#[test]
fn a_servers_certificate_must_come_from_the_ca() {
    let mut server = NatsServer::new("tls { cert_file: app.pem, key_file: app.key }");
    sh(&server.path(""), CERTIFICATES).finish().exits(0);
    server.serve();
    let url = format!("tls://localhost:{}", server.port.addr.port());
    let bus = Bus::connect_with(&url, ConnectOptions::new().add_root_certificates(server.path("ca.pem")));
    bus.create(hooks());
    let configs = ["stranger.pem", "ca.pem"].map(|ca| shop_to_bus(&url, &format!("ca = {:?}", server.path(ca))));
    waits_until_right(&mut Hookbox::new(""), &bus, configs, "certificate");
}

#[test]
fn a_mistake_in_the_settings_is_explained_without_its_secret() {
    let url = &NatsServer::new("").url();
    let spoilt = |start| url.replace("nats://", start);
    for (url, settings, words) in [
        (&spoilt("http://me:hunter2@"), "", "nats://127.0.0.1:4222"),
        (&spoilt("nats://me:hunter/2@"), "", "percent-encoded"),
        (&" , ".to_owned(), "", "write each server"),
        (url, "# no subject", "add a subject"),
        (url, "subject = 'hooks.>'", "no space"),
        (url, "subject = 'hooks.[{type}]'", "empty token"),
        (url, "credentials = 'hunter2'", "no user's seed"),
        (url, "ca = 'hookbox.toml'", "no certificate"),
        (url, "method = 'PUT'", "cannot go with"),
    ] {
        let said = Hookbox::new(&shop_to_bus(url, settings)).run("check").exits(2).mentions(&["line", words]).all();
        assert!(!said.contains("hunter"), "{said}");
    }
}
