//! Who may use the admin listener: a browser with a session, or a program with a configured token.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::admin::{Admin, Operation, Result};
use crate::model::new_token;
use crate::store::passes::{self, Pass};

pub const LINK_LIFE: Duration = Duration::from_mins(10);
pub const SESSION_LIFE: Duration = Duration::from_hours(12);

/// Makes the token of a sign-in link.
#[derive(Serialize, Deserialize)]
pub struct Invite;

impl Operation for Invite {
    const NAME: &str = "invite";
    type Output = String;

    fn run(self, admin: &Admin) -> Result<String> {
        let token = new_token();
        Ok(admin.inbox.store.write(move |tx| passes::add(tx, &token, Pass::Link, LINK_LIFE).map(|()| token)).wait()?)
    }
}

impl Admin {
    fn pass(&self, token: &str) -> Result<Option<Pass>> {
        let store = &self.inbox.store;
        Ok(store.read(|db| passes::find(db, token, store.now()))?)
    }

    /// Trades a link's token, once, for a session's.
    pub(in crate::admin) fn sign_in(&self, link: String, host: String) -> Result<Option<String>> {
        // Read first, so that a stranger's guesses never reach the writer.
        if self.pass(&link)? != Some(Pass::Link) {
            return Ok(None);
        }
        let commit = self.inbox.store.write(move |tx| {
            let session = passes::remove(tx, &link)?.then(new_token);
            session
                .iter()
                .try_for_each(|token| passes::add(tx, token, Pass::Session { host: host.clone() }, SESSION_LIFE))?;
            Ok(session)
        });
        Ok(commit.wait()?)
    }

    pub(in crate::admin) fn is_signed_in(&self, session: &str, host: &str) -> Result<bool> {
        Ok(self.pass(session)? == Some(Pass::Session { host: host.to_owned() }))
    }

    pub(in crate::admin) fn sign_out(&self, session: String) -> Result<()> {
        Ok(self.inbox.store.write(move |tx| passes::remove(tx, &session).map(drop)).wait()?)
    }

    pub(in crate::admin) fn takes_api_token(&self, token: &str) -> bool {
        let digest = Sha256::digest(token);
        self.inbox.config().api_tokens.iter().any(|known| known.ct_eq(&digest[..]).into())
    }
}
