//! Tokens: accepted, kept out of the store, and sent on the way they came.

use hookbox::model::Request;
use hookbox::provider::{Overrides, Preset, Secrets, Signing};
use sha2::{Digest, Sha256};

use crate::support::{Source, URL, now, post, secrets, text};

const BEARER: (&str, &str) = ("Authorization", "bearer secret-for-tests");

fn stored(source: &Source, mut request: Request) -> Request {
    source.accept(&request);
    source.provider.strip_credentials(&mut request);
    request
}

fn forwarded(source: &Source, request: Request) -> Request {
    let mut request = stored(source, request);
    source
        .provider
        .sign(&source.credentials, &mut request, &Signing { url: URL, now: now(), narrowed: false, id: "hb_1" })
        .unwrap();
    request
}

fn with_digests() -> Source {
    let token_digests =
        ["acme", "globex"].map(|name| (name.to_owned(), Sha256::digest(format!("{name}-token")).into()));
    let secrets = Secrets { token_digests: token_digests.into(), ..Secrets::default() };
    Source::new(Preset::builtin("token").unwrap(), Overrides::default(), secrets)
}

#[test]
fn a_token_is_not_stored_and_the_rest_is_untouched() {
    let headers = [("A", "1"), BEARER, ("B", "2"), ("B", "3"), ("C", "4")];
    let request = stored(&Source::named("token"), post("r=a%2Fb&&%74oken=secret-for-tests&k=1&k=2&", &headers, ""));
    assert_eq!(request.query, "r=a%2Fb&&token=&k=1&k=2&");
    assert_eq!(request.headers.values().collect::<Vec<_>>(), ["1", "2", "3", "4"]);
    let stripe = Source::named("stripe");
    let mut request = stripe.signed("{}");
    request.headers.insert("authorization", "Basic dTpw".parse().unwrap());
    assert_eq!(stored(&stripe, request).headers.keys().collect::<Vec<_>>(), ["content-type", "stripe-signature"]);
}

#[test]
fn a_token_goes_on_the_way_it_came() {
    let source = Source::named("token");
    let way = |query, headers| {
        let request = forwarded(&source, post(query, headers, ""));
        (request.header("authorization").map(str::to_owned), request.query)
    };
    let header = Some("Bearer secret-for-tests".to_owned());
    assert_eq!(way("a=1", &[BEARER]), (header.clone(), "a=1".into()));
    assert_eq!(way("token=secret-for-tests&a=1", &[]), (None, "token=secret-for-tests&a=1".into()));
    assert_eq!(way("token=secret-for-tests", &[BEARER]), (header, "token=secret-for-tests".into()));
}

#[test]
fn a_digest_names_its_caller_and_cannot_be_sent_on() {
    let source = with_digests();
    assert_eq!(source.accept(&post("token=globex-token", &[], "")).caller, "globex");
    source.refuse(&post(&format!("token={}", hex::encode(Sha256::digest("acme-token"))), &[], ""));
    let request = forwarded(&source, post("a=1&token=acme-token", &[], ""));
    assert_eq!((request.query.as_str(), request.headers.len()), ("a=1", 0));
    assert!(source.sample("1").unwrap_err().contains("--token"));
    let sent = source.provider.compose(&source.credentials, None, URL, now(), "1", Some("acme-token")).unwrap();
    assert_eq!(source.accept(&sent).caller, "acme");
}

#[test]
fn a_password_alone_goes_with_any_user() {
    let source = |secret| Source::new(Preset::builtin("basic").unwrap(), Overrides::default(), secrets(&[secret]));
    let request = source("ana:open").signed("{}");
    source("open").accept(&request);
    source("bob:open").refuse(&request);
    source("bob:open").refuse(&source("ana:bob:open").signed("{}"));
}

#[test]
fn gitlabs_signing_token_is_never_sent_as_a_token() {
    let source = |list| Source::new(Preset::builtin("gitlab").unwrap(), Overrides::default(), secrets(list));
    let signing = source(&["whsec_c2VjcmV0"]);
    assert_eq!(forwarded(&signing, signing.signed("{}")).header("x-gitlab-token"), None);
    let request = forwarded(&source(&["whsec_c2VjcmV0", "plain"]), signing.signed("{}"));
    assert_eq!(request.header("x-gitlab-token"), Some("plain"));
    signing.accept(&request);
}

#[test]
fn a_partner_gets_no_signature_and_no_credential() {
    let github = Source::named("github");
    let headers = [("X-Hub-Signature", "a"), ("X-GitHub-Event", "push"), ("X-Hub-Signature-256", "b")];
    let mut request = post("", &headers, "{}");
    github.provider.strip_signatures(&mut request);
    assert_eq!(request.headers.keys().collect::<Vec<_>>(), ["x-github-event"]);

    let evolution = Source::named("evolution");
    let mut request = stored(&evolution, post("token=secret-for-tests", &[], r#"{"apikey": "live", "n":1.0}"#));
    request.query.insert_str(0, "token=partners-own&");
    evolution.provider.strip_signatures(&mut request);
    assert_eq!(
        (request.query.as_str(), text(&request.body).as_str()),
        ("token=partners-own", r#"{"apikey": "", "n":1.0}"#)
    );
}

#[test]
fn credentials_inside_a_body_are_masked() {
    for (name, body, masked) in [
        (
            "evolution",
            r#"{"apikey":"a","data":{"apikey":1},"apikey":"b"}"#,
            r#"{"apikey":"***","data":{"apikey":1},"apikey":"***"}"#,
        ),
        (
            "evolution",
            r#"{"apikey":null,"destination":"https://a/b"}"#,
            r#"{"apikey":null,"destination":"https://a/b"}"#,
        ),
        ("evolution", r#"{"destination":"https://a/b?token=c"}"#, r#"{"destination":"***"}"#),
        ("evolution", r#"{broken "apikey" : "a\"b", "apikey":"cut sho"#, r#"{broken "apikey" : "***", "apikey":"***""#),
        (
            "msgraph",
            r#"{"value":[{"clientState":"a"},{"clientState":"b"}]}"#,
            r#"{"value":[{"clientState":"***"},{"clientState":"***"}]}"#,
        ),
        ("slack", "a=b+c&token=t&d", "a=b+c&token=***&d"),
        ("slack", "payload=%7B%22token%22%3A%22t%22%7D", "payload=%7B%22token%22%3A%22***%22%7D"),
        ("stripe", r#"{"token":"t"}"#, r#"{"token":"t"}"#),
    ] {
        assert_eq!(text(&Source::named(name).provider.mask(&body.into())), masked);
    }
}
