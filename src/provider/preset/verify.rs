//! A preset's `verify` table: one way in which a request can prove where it came from.

use serde::Deserialize;

use super::{Header, List, Tolerance};
use crate::template::json::Pointer;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Verify {
    pub scheme: Scheme,
    pub header: Option<Header>,
    /// A query parameter that may hold the token.
    pub query: Option<String>,
    /// The sender may append `/event-name` to its whole URL, and so to a token in the query.
    #[serde(default)]
    pub path_after_query: bool,
    /// Where the body holds the signature or token.
    #[serde(default)]
    pub field: List<Pointer>,
    /// The items that must each have a `field` of their own.
    pub each: Option<Pointer>,
    #[serde(default)]
    pub prefix: String,
    /// What parts a header that holds several entries.
    pub separator: Option<String>,
    #[serde(default)]
    pub encoding: Encoding,
    #[serde(default)]
    pub secret_encoding: SecretEncoding,
    #[serde(default)]
    pub signed: Signed,
    /// What is signed holds a one-time token in place of the body, so a signature is good for one body only.
    #[serde(default)]
    pub one_time: bool,
    /// Marks the time among the signature header's entries.
    pub timestamp_prefix: Option<String>,
    pub timestamp_header: Option<Header>,
    pub timestamp_field: Option<Pointer>,
    /// A header that repeats the time. It is never trusted, but is kept true for handlers that read it.
    pub timestamp_twin: Option<Header>,
    #[serde(default)]
    pub timestamp_format: TimeFormat,
    #[serde(default)]
    pub tolerance: Tolerance,
    #[serde(default)]
    pub twins: Vec<Twin>,
}

/// Another header that signs the same bytes. It is never trusted, but is kept true for handlers that read it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Twin {
    pub header: Header,
    pub scheme: Option<Scheme>,
    #[serde(default)]
    pub prefix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    HmacSha1,
    HmacSha256,
    HmacSha512,
    Ed25519,
    EcdsaP256,
    Token,
    Basic,
    None,
    Standard,
    Twilio,
    Hubspot,
    Mercadopago,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::EnumString, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Encoding {
    #[default]
    Hex,
    Base64,
    Base64url,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretEncoding {
    #[default]
    Text,
    Hex,
    Base64,
    /// Base64, perhaps after `whsec_`.
    Whsec,
    /// Base64 after `whpk_`.
    Whpk,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TimeFormat {
    #[default]
    Seconds,
    Milliseconds,
    SecondsOrMilliseconds,
    Rfc3339,
}

/// The bytes that a signature covers, such as `{timestamp}.{body}`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Signed(pub Vec<SignedPart>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SignedPart {
    Text(String),
    Body,
    /// A form's `payload` field, or else the body.
    Payload,
    Timestamp,
    Url,
    Method,
    Header(Header),
    Field(Pointer),
}

impl Signed {
    pub fn has(&self, part: &SignedPart) -> bool {
        self.0.contains(part)
    }
}

impl Default for Signed {
    fn default() -> Self {
        Self(vec![SignedPart::Body])
    }
}

impl TryFrom<String> for Signed {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}').ok_or("a `{` is never closed: end the part with `}`")?;
            parts.extend([SignedPart::Text(before.to_owned()), signed_part(name)?]);
            rest = after;
        }
        if parts.is_empty() {
            return Err("fixed text would give every request the same signature: add a part such as {body}".into());
        }
        parts.push(SignedPart::Text(rest.to_owned()));
        Ok(Self(parts))
    }
}

fn signed_part(name: &str) -> Result<SignedPart, String> {
    if let Some(header) = name.strip_prefix("header.") {
        return header.to_owned().try_into().map(SignedPart::Header);
    }
    match name {
        "body" => Ok(SignedPart::Body),
        "payload" => Ok(SignedPart::Payload),
        "timestamp" => Ok(SignedPart::Timestamp),
        "url" => Ok(SignedPart::Url),
        "method" => Ok(SignedPart::Method),
        _ if name.starts_with('/') => name.parse().map(SignedPart::Field),
        _ => Err(format!(
            "`{{{name}}}` cannot be signed: write {{body}}, {{payload}}, {{timestamp}}, {{url}}, {{method}}, \
             {{header.Name}} or {{/json/pointer}}"
        )),
    }
}
