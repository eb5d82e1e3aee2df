//! The partners' tokens, in memory, so that a request finds its own without reading the database.

use std::collections::HashMap;

use jiff::Timestamp;
use parking_lot::RwLock;

use crate::model::Name;
use crate::store::partners::Token;

/// By digest, so the time that a look-up takes tells nothing about a token.
#[derive(Default)]
pub struct PartnerTokens(RwLock<HashMap<[u8; 32], Holder>>);

/// A partner, and the end of the token's life once it has been rotated.
type Holder = (Name, Option<Timestamp>);

impl PartnerTokens {
    pub fn replace(&self, old: Vec<Token>, new: Vec<Token>) {
        let mut tokens = self.0.write();
        old.iter().for_each(|(digest, ..)| _ = tokens.remove(digest));
        tokens.extend(new.into_iter().map(|(digest, partner, until)| (digest, (partner, until))));
    }

    pub fn partner_of(&self, digest: &[u8; 32], now: Timestamp) -> Option<Name> {
        let tokens = self.0.read();
        tokens.get(digest).filter(|(_, until)| until.is_none_or(|until| now < until)).map(|(name, _)| name.clone())
    }
}
