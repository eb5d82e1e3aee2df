//! Standard Webhooks, outbound.

use std::fmt;
use std::sync::LazyLock;

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use super::parts::key::{Key, expected_secret};
use super::parts::public::{Algorithm, Hash};
use super::parts::scheme::{Check, Signing};
use super::schemes;
use crate::model::Request;
use crate::provider::Preset;
use crate::provider::edit::set_header;
use crate::provider::preset::SecretEncoding;

const ALGORITHM: Algorithm = Algorithm::Hmac(Hash::Sha256);

/// Signs attempts for a destination that has its own secret.
pub struct StandardSigner {
    check: &'static Check,
    keys: Box<[Key]>,
}

impl StandardSigner {
    pub fn new(secrets: &[SecretString]) -> Result<Self, String> {
        static CHECK: LazyLock<Check> = LazyLock::new(|| {
            let preset = Preset::builtin("standard").expect("`standard` is built in");
            schemes::checks(preset.verify).expect("and is valid").remove(0)
        });
        let check = &*CHECK;
        let keys: Option<Box<[_]>> =
            secrets.iter().map(|secret| Key::new(ALGORITHM, SecretEncoding::Whsec, secret.expose_secret())).collect();
        let keys = keys.filter(|keys| !keys.is_empty()).ok_or_else(|| {
            let expected = expected_secret(ALGORITHM, SecretEncoding::Whsec);
            format!("the secret is not {expected}: make one with `echo whsec_$(openssl rand -base64 32)`")
        })?;
        Ok(Self { check, keys })
    }

    /// `id` is an event's. Sets `webhook-id` and `webhook-timestamp`, and one signature for each secret.
    pub fn sign(&self, request: &mut Request, id: &str, now: Timestamp) {
        let signing = Signing { url: "", now, narrowed: false, id };
        set_header(request, &http::HeaderName::from_static("webhook-id"), id)
            .and_then(|()| self.check.scheme.sign(self.check, &self.keys, request, &signing))
            .expect("an event's id fits a header, and this scheme reads neither the URL nor the body's fields");
    }
}

impl fmt::Debug for StandardSigner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("StandardSigner").finish_non_exhaustive()
    }
}
