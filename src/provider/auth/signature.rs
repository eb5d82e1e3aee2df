//! Verifying a signature, and making the same one.

use sha2::{Digest, Sha256};

use super::keys::{Hash, Key};
use super::message::Subject;
use super::{Proof, Signing, hubspot, in_body, mercadopago, time, twilio};
use crate::model::Request;
use crate::provider::Arrival;
use crate::provider::edit::{open_body, set_header};
use crate::provider::preset::{Scheme, SignedPart, Verify};
use crate::template::json::Value;
use crate::template::{Names, Scope};

/// Enough for any rotation. With a public key, each one costs a pass over the body.
const MAX_SIGNATURES: usize = 16;

/// The error is the cause of the refusal.
pub(super) fn verify<'a>(check: &Verify, keys: &'a [Key], scope: &Scope, at: &Arrival) -> Result<Proof<'a>, String> {
    let request = scope.request();
    let Some(header) = &check.header else {
        return in_body::verify_each(check, scope, |item| {
            let texts = in_body::proofs(check, item)?;
            verify_one(check, keys, scope, at, Some(item), texts.iter().map(|text| &**text))
        });
    };
    if !request.headers.contains_key(&header.name) {
        return Err(format!("no {header} header: is this the right provider, and has it been given the secret?"));
    }
    verify_one(check, keys, scope, at, None, entries(check, request))
}

fn verify_one<'a, 'e>(
    check: &Verify,
    keys: &'a [Key],
    scope: &Scope,
    at: &Arrival,
    item: Option<Value>,
    entries: impl Iterator<Item = &'e [u8]>,
) -> Result<Proof<'a>, String> {
    let signatures: Vec<_> = entries.filter_map(|entry| decode(check, entry)).take(MAX_SIGNATURES).collect();
    if signatures.is_empty() {
        return Err(format!("{} holds no signature of the form {}<{}>", place(check), check.prefix, check.encoding));
    }
    // A time that is merely part of a signed body is read only once the body is trusted.
    let is_signed_apart = check.signs_time_apart();
    let early = if is_signed_apart { time::read(check, scope, item)? } else { None };
    let subject = Subject { scope, url: at.url, timestamp: early.as_deref().unwrap_or_default(), item };
    let (hash, messages) = (subject.hash(check)?, subject.messages(check)?);
    let matching = keys.iter().find(|key| messages.iter().any(|message| key.made(hash, message, &signatures)));
    let key = matching.ok_or_else(|| mismatch(check, at))?;
    // The whole message counts: a token alone could be respelled by moving a digit between it and the time.
    let nonce = check.one_time.then(|| hex::encode(Sha256::digest(messages[0].concat())));
    // A signed body that names no time is authentic all the same.
    let timestamp = if is_signed_apart { early } else { time::read(check, scope, item).unwrap_or_default() };
    timestamp.map_or(Ok(()), |timestamp| time::check(check, &timestamp, at.now))?;
    Ok(Proof { caller: "", key: Some(key), nonce })
}

/// `None` if the entry is no signature of the check's form.
pub(super) fn decode(check: &Verify, entry: &[u8]) -> Option<Vec<u8>> {
    check.encoding.decode(entry.strip_prefix(check.prefix.as_bytes())?.trim_ascii()).filter(|bytes| !bytes.is_empty())
}

/// The entries of the signature header.
pub(super) fn entries<'a>(check: &'a Verify, request: &'a Request) -> impl Iterator<Item = &'a [u8]> {
    let values = check.header.iter().flat_map(|header| request.headers.get_all(&header.name));
    // No header holds a line break, so without a separator a value stays whole.
    let separator = check.separator.as_deref().unwrap_or("\n");
    let texts = values.filter_map(|value| str::from_utf8(value.as_bytes()).ok());
    texts.flat_map(move |text| text.split(separator)).map(|entry| entry.trim_ascii().as_bytes())
}

fn place(check: &Verify) -> String {
    match (&check.header, check.field.first()) {
        (Some(header), _) => format!("the {header} header"),
        (None, field) => format!("the body's {}", field.map(ToString::to_string).unwrap_or_default()),
    }
}

fn mismatch(check: &Verify, at: &Arrival) -> String {
    let place = place(check);
    match at.url.filter(|_| check.signs_url()) {
        Some(url) => format!(
            "the signature in {place} does not match: check the secret, and that the provider has exactly the URL \
             that was verified, {url}"
        ),
        None => format!("the signature in {place} does not match: the secret is wrong, or the request was changed"),
    }
}

/// Replaces the request's signature with one for each key.
pub(super) fn sign(check: &Verify, keys: &[Key], request: &mut Request, signing: &Signing) -> Result<(), String> {
    let timestamp = time::write(check, signing.now);
    prepare(check, request, signing, &timestamp)?;
    let url = Some(signing.url);
    let Some(header) = &check.header else {
        return in_body::write_each(check, request, |scope, item| {
            let subject = Subject { scope, url, timestamp: timestamp.as_bytes(), item: Some(item) };
            Ok(signatures(check, &keys[..1], &subject)?.0.concat())
        });
    };
    let scope = Scope::of_request(request, &request.body, Names::default());
    let subject = Subject { scope: &scope, url, timestamp: timestamp.as_bytes(), item: None };
    let (mut entries, mut others) = signatures(check, keys, &subject)?;
    if let Some(prefix) = &check.timestamp_prefix {
        entries.insert(0, format!("{prefix}{timestamp}"));
    }
    if check.scheme == Scheme::Hubspot {
        others.extend(hubspot::older_signature(&keys[0], request, &subject.whole_url()?));
    }
    set_header(request, &header.name, &entries.join(check.separator.as_deref().unwrap_or_default()))?;
    others.iter().try_for_each(|(name, value)| set_header(request, name, value))
}

/// Puts in place all that the signature will cover.
fn prepare(check: &Verify, request: &mut Request, signing: &Signing, timestamp: &str) -> Result<(), String> {
    for part in &check.signed.0 {
        let SignedPart::Header(header) = part else { continue };
        // The items of a batch cannot share its ID, or the application would take them for repeats.
        if !request.headers.contains_key(&header.name) || signing.narrowed && header.name.as_str().ends_with("-id") {
            set_header(request, &header.name, signing.id)?;
        }
    }
    let twin = check.timestamp_twin.iter().find(|twin| request.headers.contains_key(&twin.name));
    for header in check.timestamp_header.iter().chain(twin) {
        set_header(request, &header.name, timestamp)?;
    }
    if check.reads_body() {
        open_body(request)?;
    }
    if let Some(field) = &check.timestamp_field
        && (check.signs_time_apart() || in_body::has_field(request, field))
    {
        in_body::write_time(check, request, field, timestamp)?;
    }
    match check.scheme {
        Scheme::Twilio => twilio::cover_body(request),
        Scheme::Mercadopago => mercadopago::copy_id_to_query(request),
        _ => {}
    }
    Ok(())
}

type Headers = Vec<(http::HeaderName, String)>;

/// An entry for each key, and a new value for each twin header that the request has.
fn signatures(check: &Verify, keys: &[Key], subject: &Subject) -> Result<(Vec<String>, Headers), String> {
    let message = &subject.messages(check)?[0];
    let entry = |key: &Key, hash: Option<Hash>, prefix| -> Result<String, String> {
        let mac = hash.and_then(|hash| key.mac(hash, message)).ok_or("only a shared secret can sign")?;
        Ok(format!("{prefix}{}", check.encoding.encode(&mac)))
    };
    let hash = subject.hash(check)?;
    let entries = keys.iter().map(|key| entry(key, hash, &check.prefix)).collect::<Result<_, _>>()?;
    let twins = check.twins.iter().filter(|twin| subject.scope.request().headers.contains_key(&twin.header.name));
    let twins = twins.map(|twin| {
        let hash = twin.scheme.unwrap_or(check.scheme).hash();
        Ok((twin.header.name.clone(), entry(&keys[0], hash, &twin.prefix)?))
    });
    Ok((entries, twins.collect::<Result<_, String>>()?))
}
