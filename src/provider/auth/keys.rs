//! Secrets, decoded once into keys and token digests.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use ring::signature::{ECDSA_P256_SHA256_ASN1, ED25519, UnparsedPublicKey};
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;

use super::Auth;
use crate::provider::Invalid;
use crate::provider::preset::{Encoding, Scheme, SecretEncoding, Verify};

/// What precedes the curve point in every P-256 SubjectPublicKeyInfo.
const P256_KEY_INFO: &[u8] = b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\
                               \x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

/// A source's secrets, as configured.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    pub secrets: Vec<SecretString>,
    /// Each token's caller, empty if it has none, and its SHA-256.
    pub token_digests: Vec<(String, [u8; 32])>,
    pub verify_tokens: Vec<SecretString>,
    /// Partners' tokens are good too, so it needs none of its own.
    pub has_partners: bool,
}

/// A source's secrets, ready for use with the provider that made them.
pub struct Credentials {
    /// For each of the provider's checks, the keys that suit it, in the order of the secrets.
    pub(super) keys: Vec<Vec<Key>>,
    token_digests: Vec<(String, [u8; 32])>,
    /// The secrets that are known as tokens, and whether each is meant for signing instead.
    tokens: Vec<(SecretString, bool)>,
    verify_token_digests: Vec<[u8; 32]>,
    /// Changes with any secret. It is as secret as the weakest of them.
    pub fingerprint: [u8; 32],
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

impl Credentials {
    /// The caller whose token this is. Digests are compared, so the time taken tells nothing about a token.
    pub(super) fn caller(&self, token: &[u8]) -> Option<&str> {
        self.caller_of_digest(&sha256(token))
    }

    fn caller_of_digest(&self, digest: &[u8; 32]) -> Option<&str> {
        self.token_digests.iter().find(|(_, known)| same(known, digest)).map(|(caller, _)| caller.as_str())
    }

    /// The caller whose token has this digest, and the token unless only its digest is known.
    pub(super) fn by_digest(&self, digest: &[u8; 32]) -> Option<(&str, Option<&str>)> {
        let mut tokens = self.tokens.iter().map(|(token, _)| token.expose_secret());
        Some((self.caller_of_digest(digest)?, tokens.find(|token| same(&sha256(token.as_bytes()), digest))))
    }

    /// The token to send. Beside a signature, a signing secret is never sent as one.
    pub(super) fn token(&self, signed: bool) -> Option<&str> {
        let own = self.tokens.iter().find(|(_, signs)| !signs);
        own.or(self.tokens.first().filter(|_| !signed)).map(|(token, _)| token.expose_secret())
    }

    pub(in crate::provider) fn check_verify_token(&self, token: &[u8]) -> Result<(), &'static str> {
        if self.verify_token_digests.is_empty() {
            return Err("the source has no verify_token: set one, and enter the same text at the provider");
        }
        let digest = sha256(token);
        let is_known = self.verify_token_digests.iter().any(|known| same(known, &digest));
        is_known.then_some(()).ok_or("the handshake's hub.verify_token is not the source's verify_token")
    }
}

impl Auth {
    pub fn credentials(&self, secrets: Secrets) -> Result<Credentials, Invalid> {
        let Secrets { secrets, mut token_digests, verify_tokens, has_partners } = secrets;
        let takes_token = self.checks.iter().any(Verify::is_token);
        let invalid = |setting, message: &str| Err(Invalid::new(setting, message));
        if !takes_token && !token_digests.is_empty() {
            return invalid("token_sha256", "this provider presents no token: remove `token_sha256`");
        }
        if has_partners && !self.checks.first().is_some_and(|check| check.is_token() && check.field.is_empty()) {
            return invalid("partners", "partners post with a token: set provider = \"token\"");
        }
        match (self.is_open(), secrets.is_empty() && token_digests.is_empty() && !has_partners) {
            (true, false) => return invalid("secret", "this provider checks nothing: remove `secret`, or use another"),
            (false, true) if takes_token => return invalid("secret", "set `secret` or `token_sha256`"),
            (false, true) => return invalid("secret", "set `secret`: this provider's requests are verified with one"),
            _ => {}
        }
        for (setting, list) in [("secret", &secrets), ("verify_token", &verify_tokens)] {
            if list.iter().any(|secret| secret.expose_secret().is_empty()) {
                return invalid(setting, "it is empty, so anybody could use it");
            }
        }
        let mut keys: Vec<Vec<Key>> = self.checks.iter().map(|_| Vec::new()).collect();
        let (mut tokens, mut fingerprint) = (Vec::new(), Sha256::new());
        token_digests.iter().for_each(|(_, digest)| fingerprint.update(digest));
        for secret in secrets {
            let text = secret.expose_secret();
            fingerprint.update(sha256(text.as_bytes()));
            let mut makes_key = false;
            for (check, keys) in self.checks.iter().zip(&mut keys) {
                // Many a plain token happens to be valid base64.
                if !takes_token || check.secret_encoding != SecretEncoding::Whsec || text.starts_with("whsec_") {
                    keys.extend(Key::new(check, text).inspect(|_| makes_key = true));
                }
            }
            if takes_token && text.contains(char::is_control) {
                return invalid("secret", "a token is one line, with no control characters");
            } else if takes_token {
                token_digests.push((String::new(), sha256(text.as_bytes())));
                tokens.push((secret.clone(), makes_key && text.starts_with("whsec_")));
            } else if !makes_key {
                return invalid("secret", &format!("the secret is not {}", expected_secret(&self.checks[0])));
            }
        }
        let verify_token_digests = verify_tokens.iter().map(|token| sha256(token.expose_secret().as_bytes())).collect();
        Ok(Credentials {
            keys,
            token_digests,
            tokens,
            verify_token_digests,
            fingerprint: fingerprint.finalize().into(),
        })
    }
}

pub(super) fn expected_secret(check: &Verify) -> &'static str {
    match (check.scheme, check.secret_encoding) {
        (_, SecretEncoding::Whsec) => "`whsec_` followed by base64",
        (Scheme::Ed25519, SecretEncoding::Hex) => "an Ed25519 public key in 64 hex digits",
        (Scheme::Ed25519, _) => "an Ed25519 public key: 32 bytes in base64",
        (Scheme::EcdsaP256, _) => "a P-256 public key: the base64 that starts with MFkw",
        (_, SecretEncoding::Hex) => "hex: copy the whole key as the provider shows it",
        _ => "base64: copy the whole key as the provider shows it",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hash {
    Sha1,
    Sha256,
    Sha512,
}

impl Scheme {
    /// `None` unless the scheme is an HMAC.
    pub(super) fn hash(self) -> Option<Hash> {
        match self {
            Self::HmacSha1 | Self::Twilio => Some(Hash::Sha1),
            Self::HmacSha256 | Self::Hubspot | Self::Mercadopago => Some(Hash::Sha256),
            Self::HmacSha512 => Some(Hash::Sha512),
            _ => None,
        }
    }
}

impl Verify {
    pub(super) fn hash(&self) -> Option<Hash> {
        self.scheme.hash()
    }
}

pub(in crate::provider) enum Key {
    Shared(Box<SharedKey>),
    Public(UnparsedPublicKey<Vec<u8>>),
}

/// Keyed for every hash, since a twin header or a Twilio request can ask for another.
pub(in crate::provider) struct SharedKey {
    pub(super) bytes: SecretSlice<u8>,
    sha1: Hmac<Sha1>,
    sha256: Hmac<Sha256>,
    sha512: Hmac<Sha512>,
}

impl Key {
    /// `None` if the secret is not of the kind that this check takes.
    pub(super) fn new(check: &Verify, secret: &str) -> Option<Self> {
        let base64 = |text: &str| {
            let lines = text.lines().filter(|line| !line.starts_with("-----"));
            STANDARD_NO_PAD.decode(lines.map(str::trim).collect::<String>().trim_end_matches('=')).ok()
        };
        let bytes = match check.secret_encoding {
            SecretEncoding::Text => secret.into(),
            SecretEncoding::Hex => hex::decode(secret.trim()).ok()?,
            SecretEncoding::Base64 => base64(secret)?,
            SecretEncoding::Whsec => base64(secret.strip_prefix("whsec_").unwrap_or(secret))?,
            SecretEncoding::Whpk => base64(secret.strip_prefix("whpk_")?)?,
        };
        match check.scheme {
            Scheme::Ed25519 if bytes.len() == 32 => Some(Self::Public(UnparsedPublicKey::new(&ED25519, bytes))),
            Scheme::EcdsaP256 => {
                let point = bytes.strip_prefix(P256_KEY_INFO).filter(|point| point.len() == 65)?;
                Some(Self::Public(UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, point.to_vec())))
            }
            _ => check.hash().and_then(|_| Self::shared(bytes)),
        }
    }

    pub(super) fn shared(bytes: Vec<u8>) -> Option<Self> {
        if bytes.is_empty() {
            return None;
        }
        Some(Self::Shared(Box::new(SharedKey {
            sha1: Hmac::new_from_slice(&bytes).ok()?,
            sha256: Hmac::new_from_slice(&bytes).ok()?,
            sha512: Hmac::new_from_slice(&bytes).ok()?,
            bytes: bytes.into(),
        })))
    }

    /// The HMAC-SHA256 of `bytes`; `None` for a public key.
    pub fn sign(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.mac(Hash::Sha256, &[bytes.into()])
    }

    pub(super) fn mac(&self, hash: Hash, message: &[Cow<[u8]>]) -> Option<Vec<u8>> {
        fn run<M: Mac + Clone>(keyed: &M, message: &[Cow<[u8]>]) -> Vec<u8> {
            message.iter().fold(keyed.clone(), M::chain_update).finalize().into_bytes().to_vec()
        }
        let Self::Shared(key) = self else { return None };
        Some(match hash {
            Hash::Sha1 => run(&key.sha1, message),
            Hash::Sha256 => run(&key.sha256, message),
            Hash::Sha512 => run(&key.sha512, message),
        })
    }

    /// Whether any of the signatures is this key's.
    pub(super) fn made(&self, hash: Option<Hash>, message: &[Cow<[u8]>], signatures: &[Vec<u8>]) -> bool {
        if let Self::Public(key) = self {
            let message = message.concat();
            return signatures.iter().any(|signature| key.verify(&message, signature).is_ok());
        }
        let expected = hash.and_then(|hash| self.mac(hash, message));
        expected.is_some_and(|expected| signatures.iter().any(|signature| same(signature, &expected)))
    }
}

impl Encoding {
    pub(super) fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => hex::encode(bytes),
            Self::Base64 => STANDARD.encode(bytes),
            Self::Base64url => URL_SAFE_NO_PAD.encode(bytes),
        }
    }

    pub(super) fn decode(self, text: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Hex => hex::decode(text).ok(),
            Self::Base64 => STANDARD.decode(text).ok(),
            Self::Base64url => URL_SAFE_NO_PAD.decode(str::from_utf8(text).ok()?.trim_end_matches('=')).ok(),
        }
    }
}

fn sha256(bytes: &[u8]) -> [u8; 32] {
    Sha256::digest(bytes).into()
}

fn same(one: &[u8], other: &[u8]) -> bool {
    one.ct_eq(other).into()
}
