//! A secret, decoded once into a key.

use std::borrow::Cow;
use std::sync::OnceLock;

use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretSlice};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;
use unicode_normalization::UnicodeNormalization;

use super::public::{self, Algorithm, Hash, PublicKey};
use crate::provider::preset::SecretEncoding;

pub enum Key {
    Shared(Box<SharedKey>),
    Public(PublicKey),
    /// A certificate in DER, at which a chain may end.
    Root(Vec<u8>),
}

/// A twin header or a Twilio request can ask for any hash. Each is keyed at its first use, since thousands of partners
/// each need only one.
pub struct SharedKey {
    bytes: SecretSlice<u8>,
    sha1: Keyed<Hmac<Sha1>>,
    sha256: Keyed<Hmac<Sha256>>,
    sha512: Keyed<Hmac<Sha512>>,
}

type Keyed<M> = OnceLock<Box<M>>;

impl Key {
    /// `None` if the secret is not of the kind that the algorithm takes.
    pub fn new(algorithm: Algorithm, encoding: SecretEncoding, secret: &str) -> Option<Self> {
        let bytes = match encoding {
            SecretEncoding::Text if algorithm.is_shared() => secret.into(),
            SecretEncoding::Text => public::der(secret)?,
            SecretEncoding::Nfkd => secret.nfkd().collect::<String>().into(),
            SecretEncoding::Hex => hex::decode(secret.trim()).ok()?,
            SecretEncoding::Base64 => public::unarmor(secret)?,
            SecretEncoding::Whsec => public::unarmor(secret.strip_prefix("whsec_").unwrap_or(secret))?,
            SecretEncoding::Whpk => public::unarmor(secret.strip_prefix("whpk_")?)?,
        };
        match algorithm {
            Algorithm::Hmac(_) | Algorithm::Digest(_) => Self::shared(bytes),
            Algorithm::Ed25519 => PublicKey::ed25519(bytes).map(Self::Public),
            _ => PublicKey::from_der(&bytes).filter(|key| key.suits(algorithm)).map(Self::Public),
        }
    }

    pub fn shared(bytes: Vec<u8>) -> Option<Self> {
        let (sha1, sha256, sha512) = Default::default();
        (!bytes.is_empty()).then(|| Self::Shared(Box::new(SharedKey { bytes: bytes.into(), sha1, sha256, sha512 })))
    }

    /// Empty for a key that is no secret.
    pub fn secret(&self) -> &[u8] {
        if let Self::Shared(key) = self { key.bytes.expose_secret() } else { &[] }
    }

    /// The HMAC-SHA256 of `bytes`; `None` for a public key.
    pub fn hmac(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.sign(Algorithm::Hmac(Hash::Sha256), &[bytes.into()])
    }

    /// `None` unless the key and the algorithm are shared ones.
    pub fn sign(&self, algorithm: Algorithm, message: &[Cow<[u8]>]) -> Option<Vec<u8>> {
        fn mac<M: Mac + KeyInit + Clone>(keyed: &Keyed<M>, secret: &[u8], message: &[Cow<[u8]>]) -> Vec<u8> {
            let keyed = keyed.get_or_init(|| Box::new(M::new_from_slice(secret).expect("HMAC takes any key")));
            message.iter().fold(M::clone(keyed), M::chain_update).finalize().into_bytes().to_vec()
        }
        fn digest<D: Digest>(message: &[Cow<[u8]>]) -> Vec<u8> {
            message.iter().fold(D::new(), D::chain_update).finalize().to_vec()
        }
        let Self::Shared(key) = self else { return None };
        match algorithm {
            Algorithm::Hmac(Hash::Sha1) => Some(mac(&key.sha1, self.secret(), message)),
            Algorithm::Hmac(Hash::Sha256) => Some(mac(&key.sha256, self.secret(), message)),
            Algorithm::Hmac(Hash::Sha512) => Some(mac(&key.sha512, self.secret(), message)),
            Algorithm::Digest(Hash::Sha1) => Some(digest::<Sha1>(message)),
            Algorithm::Digest(Hash::Sha256) => Some(digest::<Sha256>(message)),
            _ => None,
        }
    }

    /// Whether any of the signatures is this key's.
    pub fn made(&self, algorithm: Algorithm, message: &[Cow<[u8]>], signatures: &[Vec<u8>]) -> bool {
        if let Self::Public(key) = self {
            let message = if let [whole] = message { Cow::Borrowed(&**whole) } else { message.concat().into() };
            return signatures.iter().any(|signature| key.made(algorithm, &message, signature));
        }
        let expected = self.sign(algorithm, message);
        expected.is_some_and(|expected| signatures.iter().any(|signature| same(signature, &expected)))
    }
}

/// The kind of secret that [`Key::new`] takes, for a message.
pub fn expected_secret(algorithm: Algorithm, encoding: SecretEncoding) -> &'static str {
    match (algorithm, encoding) {
        (_, SecretEncoding::Whsec) => "`whsec_` followed by base64",
        (Algorithm::Ed25519, SecretEncoding::Hex) => "an Ed25519 public key in 64 hex digits",
        (Algorithm::Ed25519, _) => "an Ed25519 public key: 32 bytes in base64",
        (Algorithm::Ecdsa(_) | Algorithm::Es256, _) => "a P-256 public key: the base64 that starts with MFkw",
        (Algorithm::Rsa(_), _) => "an RSA public key of 2,048 bits or more: the PEM from -----BEGIN PUBLIC KEY----- on",
        (_, SecretEncoding::Hex) => "hex: copy the whole key as the provider shows it",
        _ => "base64: copy the whole key as the provider shows it",
    }
}

pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    Sha256::digest(bytes).into()
}

/// Takes the same time wherever the two differ.
pub fn same(one: &[u8], other: &[u8]) -> bool {
    one.ct_eq(other).into()
}
