//! Moving what is stored under a former name to the present one, a page at a time.
//!
//! An event's rows move together, and never while one of them is in flight: its result would come back under the old
//! name. Nothing records how far it has got. Whatever is found under a former name is moved, however it came there.

mod destination;
mod names;
mod source;

use std::collections::BTreeSet;

use rusqlite::{Connection, Result};

pub use self::destination::move_delivery;
pub use self::names::{StoredNames, remembered, stored_names};
use super::{Tx, queue};
use crate::model::{Name, Rename, Role};

/// Events moved in one commit: a few milliseconds of the writer's time.
const PAGE: usize = 400;

/// A delivery that was set aside is judged afresh under its new name.
const RELEASED: &str = "iif(phase IN ('behind', 'parked'), iif(replay = 0, 'live', 'replay'), phase)";

/// Whether the database has yet to remember `rename`, or has anything under its former name.
pub fn is_due(db: &Connection, Rename { role, from, to }: &Rename) -> Result<bool> {
    let sql = "SELECT 1 FROM former_names WHERE role = ? AND name = ? AND renamed_to = ?";
    let has_rows = if *role == Role::Source { source::has_rows } else { destination::has_rows };
    Ok(!db.prepare_cached(sql)?.exists((role, from, to))? || has_rows(db, from)?)
}

/// Moves a page, and returns whether there was one. Unless a server runs, what is marked is a crash's leftover, and
/// moves at once.
pub fn step(tx: &mut Tx, rename: &Rename, is_served: bool) -> Result<bool> {
    let Rename { role, from, to } = rename;
    let sql = "INSERT INTO former_names (role, name, renamed_to) VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET renamed_to = ?3 WHERE renamed_to <> ?3";
    tx.run(sql, (role, from, to))?;
    match role {
        Role::Source => source::step(tx, from, to, is_served),
        Role::Destination => destination::step(tx, from, to, is_served),
    }
}

/// The destinations and lanes that may not send: those that are paused, also under a former name, and those whose
/// earlier deliveries have yet to be moved, which later ones must not overtake.
pub fn held_back(db: &Connection, renames: &[Rename]) -> Result<BTreeSet<Name>> {
    let mut held = queue::paused(db)?;
    for Rename { from, to, .. } in renames.iter().filter(|rename| rename.role == Role::Destination) {
        let busy = destination::busy_lanes(db, from)?;
        if held.contains(from) || destination::has_waiting(db, from, &busy)? {
            held.insert(to.clone());
        }
        // One partner's slow answer holds back only that partner.
        held.extend(busy.iter().map(|lane| destination::new_lane(lane, to)));
    }
    Ok(held)
}
