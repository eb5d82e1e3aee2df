//! One-time tokens. A provider that signs a token and not the body would otherwise let a captured signature vouch for
//! any content.

use jiff::Timestamp;
use rusqlite::Result;

use super::Tx;
use super::columns::{Millis, first};
use crate::model::EventId;

pub struct Nonce {
    pub id: EventId,
    pub body_digest: [u8; 32],
}

/// Ties the token to its body. Returns false if it has come with another. Tokens from before `forget_before` may go.
pub fn claim(tx: &Tx, nonce: &Nonce, forget_before: Option<Timestamp>) -> Result<bool> {
    let sql = "SELECT body_digest = ? FROM nonces WHERE id = ?";
    if let Some(is_same) = first(tx, sql, (nonce.body_digest, nonce.id), |row| row.get(0))? {
        return Ok(is_same);
    }
    // Each new token clears two expired ones away, so that the table needs no chore of its own.
    let sql = "DELETE FROM nonces WHERE id IN (SELECT id FROM nonces WHERE received_at < ? LIMIT 2)";
    tx.run(sql, [forget_before.map(Millis)])?;
    let sql = "INSERT INTO nonces (id, body_digest, received_at) VALUES (?, ?, ?)";
    tx.run(sql, (nonce.id, nonce.body_digest, Millis(tx.now))).map(|_| true)
}
