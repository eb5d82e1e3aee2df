//! The bytes that a signature covers. Verifying and signing both take them from here.

use std::borrow::Cow;

use super::keys::Hash;
use super::{hubspot, in_body, mercadopago, twilio};
use crate::provider::preset::{Scheme, SignedPart, Verify};
use crate::template::json::Value;
use crate::template::{Scope, form};

/// In pieces, so that the body is never copied.
pub(super) type Message<'a> = Vec<Cow<'a, [u8]>>;

/// What a message is made from.
pub(super) struct Subject<'a, 'r> {
    pub scope: &'a Scope<'r>,
    pub url: Option<&'a str>,
    pub timestamp: &'a [u8],
    /// Where `{/pointer}` starts, if not at the top of the body.
    pub item: Option<Value<'a>>,
}

impl<'a> Subject<'a, '_> {
    /// Each message that the provider may have signed; hookbox signs the first.
    pub fn messages(&self, check: &'a Verify) -> Result<Vec<Message<'a>>, String> {
        match check.scheme {
            Scheme::Twilio => twilio::messages(self.scope.request(), &self.whole_url()?),
            Scheme::Mercadopago => mercadopago::messages(self.scope, self.timestamp),
            _ => Ok(vec![check.signed.0.iter().map(|part| self.piece(check, part)).collect::<Result<_, _>>()?]),
        }
    }

    pub fn hash(&self, check: &Verify) -> Result<Option<Hash>, String> {
        if check.scheme == Scheme::Twilio { twilio::hash(self.scope.request()).map(Some) } else { Ok(check.hash()) }
    }

    pub fn whole_url(&self) -> Result<String, String> {
        let url = self.url.ok_or("this provider signs its URL: set public_url to the one registered there")?;
        let query = &self.scope.request().query;
        Ok(if query.is_empty() { url.to_owned() } else { format!("{url}?{query}") })
    }

    fn piece(&self, check: &Verify, part: &'a SignedPart) -> Result<Cow<'a, [u8]>, String> {
        let request = self.scope.request();
        Ok(match part {
            SignedPart::Text(text) => text.as_bytes().into(),
            SignedPart::Body => request.body[..].into(),
            SignedPart::Payload => self.sole_payload().unwrap_or(request.body[..].into()),
            SignedPart::Timestamp => self.timestamp.into(),
            SignedPart::Url if check.scheme == Scheme::Hubspot => hubspot::decode_url(&self.whole_url()?).into(),
            SignedPart::Url => self.whole_url()?.into_bytes().into(),
            SignedPart::Method => request.method.as_str().as_bytes().into(),
            SignedPart::Header(header) => {
                request.headers.get(&header.name).ok_or_else(|| format!("no {header} header"))?.as_bytes().into()
            }
            SignedPart::Field(field) => {
                let item = self.item.map_or_else(|| in_body::root(self.scope), Ok)?;
                in_body::sole(item, field)?.unwrap_or_default()
            }
        })
    }

    /// Any other field of the form, or a second payload, would be passed on unsigned.
    fn sole_payload(&self) -> Option<Cow<'a, [u8]>> {
        let request = self.scope.request();
        let rivals = if request.body.is_empty() {
            form::fields(request.query.as_bytes()).filter(|(name, _)| **name == *b"payload").count()
        } else {
            form::fields(&request.body).take(2).count()
        };
        self.scope.payload().filter(|_| rivals == 1 && self.scope.boundary().is_none())
    }
}
