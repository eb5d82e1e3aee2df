//! What `init` and `check` tell the user of a preset.

use crate::support::sign::SendGrid;
use crate::support::*;

fn init(provider: &str) -> (Hookbox, Output) {
    let hookbox = Hookbox::new("");
    std::fs::remove_file(hookbox.path("hookbox.toml")).unwrap();
    let output = hookbox.ok(&format!("init --provider {provider}"));
    (hookbox, output)
}

#[test]
fn a_generated_secret_fits_the_providers_form() {
    for (provider, lengths) in [("lemonsqueezy", 32..=40), ("twitch", 32..=100), ("asaas", 32..=255)] {
        let secret = std::fs::read_to_string(init(provider).0.path(&format!("{provider}.secret"))).unwrap();
        assert!(lengths.contains(&secret.trim().len()), "{provider}: {secret}");
    }
}

#[test]
fn init_says_where_a_handler_cannot_stay_as_it_is() {
    init("telnyx").1.mentions(&["late delivery", "`secret`"]);
    init("standard").1.mentions(&["public key"]);
    init("twilio").1.mentions(&["TwiML", "Conversations"]);
    assert!(!init("linear").1.stdout.contains("late deliver"));
}

#[test]
fn check_warns_of_each_signature_that_is_not_renewed() {
    let check = |config: &str| Hookbox::new(config).ok("check");
    check(&sign::telnyx_source()).mentions(&["late delivery"]);
    let sendgrid = SendGrid::generate().source();
    assert!(!check(&sendgrid).stdout.contains("batch"));
    check(&(sendgrid + "split = '/*'")).mentions(&["batch", "no signature"]);
    for provider in ["linear", "mailgun", "standard"] {
        assert!(!check(&source(provider)).stdout.contains("passed on"), "{provider}");
    }
}

#[test]
fn check_warns_of_a_standard_source_that_has_only_a_public_key() {
    let config = source("standard").replace(sign::SECRET, &format!("whpk_{}", sign::base64([7; 32])));
    Hookbox::new(&config).ok("check").mentions(&["public key", "late delivery"]);
}

#[test]
fn a_secret_of_the_wrong_kind_is_refused_with_the_cause() {
    let check = |provider: &str, secret: &str| {
        let hookbox = Hookbox::new(&format!(
            "public_url = 'https://hooks.example.com'\n\
             [sources.s]\nprovider = '{provider}'\nsecret = {{ file = 's.secret' }}"
        ));
        hookbox.write("s.secret", secret);
        hookbox.run("check")
    };
    for (provider, secret, words) in [
        ("stripe", "sk_test_madeup", ["API key", "whsec_"]),
        ("stripe", "rk_live_madeup", ["API key", "whsec_"]),
        ("stripe", "pk_test_madeup", ["publishable", "whsec_"]),
        ("slack", "xoxb-madeup", ["bot token", "Signing Secret"]),
        ("paystack", "pk_test_madeup", ["public key", "secret key"]),
        ("shopify", "shpat_madeup", ["access token", "client secret"]),
        ("twilio", &format!("ACmadeup{}", "0".repeat(26)), ["Account SID", "Auth Token"]),
    ] {
        let output = check(provider, secret).mentions(&words);
        assert!(!output.status.success() && !output.all().contains("madeup"), "{}", output.all());
    }
    check("paystack", "sk_test_madeup").exits(0);
    check("github", "sk_test_madeup").exits(0);
}
