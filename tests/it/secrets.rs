//! Secrets as people write and save them.

use crate::support::*;

const IN_FILE: &str = "[sources.stripe]\nprovider = 'stripe'\nsecret = { file = 'a.secret' }\n";

fn check_with_variable(value: &str) -> Output {
    let hookbox = Hookbox::new("[sources.a]\nprovider = 'token'\nsecret = { env = 'HOOK' }");
    Process::spawn(hookbox.command(&["check"]).env("HOOK", value)).finish()
}

#[test]
fn a_placeholder_is_refused_in_every_setting_that_is_a_secret() {
    let app = App::start();
    for config in [
        "[sources.a]\nprovider = 'token'\nsecret = '${HOOK_TOKEN}'".into(),
        "[sources.a]\nprovider = 'token'\nsecret = ['real', '$HOOK_TOKEN']".into(),
        "[sources.a]\nprovider = 'basic'\nsecret = 'shop:%PASSWORD%'".into(),
        "[sources.a]\nprovider = 'stripe'\nsecret = 'whsec_...'".into(),
        "[sources.a]\nprovider = 'github'\nsecret = '{ env = \"HOOK\" }'".into(),
        source("whatsapp") + "verify_token = '{{ verify_token }}'",
        shop_to(&app, "headers = { Authorization = 'Bearer $APP_TOKEN' }"),
        shop_to(&app, "secret = '<your secret>'"),
        SHOP.to_owned() + &destination("app", "shop", &app.url("/in/$APP_TOKEN"), ""),
    ] {
        for command in ["check", "serve"] {
            Hookbox::new(&config).run(command).exits(2).mentions(&["placeholder", "{ env ="]);
        }
    }
}

#[test]
fn so_is_one_that_a_file_or_variable_holds() {
    let hookbox = Hookbox::new(IN_FILE);
    hookbox.write("a.secret", "${STRIPE_SECRET}\n");
    hookbox.run("check").exits(2).mentions(&["a.secret", "placeholder"]);
    check_with_variable("${HOOK:-hush}").exits(2).mentions(&["HOOK", "placeholder"]);
}

#[test]
fn templates_and_passwords_with_punctuation_are_no_placeholders() {
    let app = App::start();
    let source = "[sources.a]\nprovider = 'token'\nsecret = '$p{a}<s>%s'\n";
    let headers = "headers = { X-From = '{source}', X-Price = '${/amount}', If-Match = '\"a\"' }";
    let hookbox = Hookbox::start(&(source.to_owned() + &destination("app", "a", &app.url("/{source}"), headers)));
    hookbox.accept(&Request::post("/hooks/a", r#"{"amount":5}"#).with("Authorization", "Bearer $p{a}<s>%s"));
    let request = app.request(1);
    assert_eq!([&request.target, request.header("X-From"), request.header("X-Price")], ["/a", "a", "$5"]);
}

#[test]
fn what_cannot_be_seen_around_a_secret_is_dropped() {
    let inline = format!("[sources.stripe]\nprovider = 'stripe'\nsecret = '{} '", sign::SECRET);
    for config in [&inline, IN_FILE] {
        let mut hookbox = Hookbox::new(config);
        hookbox.write("a.secret", format!("\u{feff}{}\u{200b}\u{a0}\r\n", sign::SECRET));
        hookbox.serve();
        hookbox.accept(&sign::stripe(r#"{"id":"evt_1"}"#));
    }
}

#[test]
fn a_secret_that_was_saved_with_more_than_itself_is_refused_with_the_cause() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let hookbox = Hookbox::new(IN_FILE);
    for (content, cause) in [
        (b"\"whsec_hush\"\n".to_vec(), "quotes"),
        (b"'whsec_hush'".to_vec(), "quotes"),
        (b"export STRIPE_SECRET=whsec_hush\n".to_vec(), "NAME=value"),
        (b"# From the dashboard\nwhsec_hush\n".to_vec(), "several lines"),
        (utf16("\u{feff}whsec_hush\r\n"), "UTF-16"),
        (format!("{0}\n{0}\n", "ab".repeat(32)).into(), "several lines"),
        (utf16("whsec_hush"), "UTF-16"),
    ] {
        hookbox.write("a.secret", content);
        let said = hookbox.run("check").exits(2).mentions(&["a.secret", cause]).all();
        assert!(!said.contains("hush") && !said.contains("create it"), "{said}");
    }
    check_with_variable("\"hush\"").exits(2).mentions(&["HOOK", "quotes"]);
}
