//! Requests, stored once however many events they hold.

use http::Method;
use rusqlite::{Connection, MAIN_DB, Result, Row, ToSql, params};

use super::Tx;
use super::columns::{first, pack_headers, unpack_headers};
use crate::model::{Origin, Received, Request};

/// Past this, a body goes straight to and from its pages. A statement would hold two more copies in memory.
pub const SMALL_BODY: usize = 64 * 1024;

pub(super) fn insert(tx: &Tx, id: u64, Received { request, origin }: &Received) -> Result<()> {
    let is_small = request.body.len() <= SMALL_BODY;
    // SQLite leaves a zeroblob unexpanded only in the last column, and only if nothing else inspects it.
    let (body, zeros) = (&request.body[..], rusqlite::blob::ZeroBlob(request.body.len() as u64));
    tx.run(
        "INSERT INTO requests (id, method, path, subpath, query, headers, client, scheme, host, body)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            id,
            request.method.as_str(),
            request.path,
            request.subpath,
            request.query,
            pack_headers(&request.headers),
            origin.client,
            origin.scheme,
            origin.host,
            if is_small { &body as &dyn ToSql } else { &zeros },
        ],
    )?;
    if is_small {
        Ok(())
    } else {
        tx.blob_open(MAIN_DB, "requests", "body", id.cast_signed(), false)?.write_at(body, 0)
    }
}

/// The request, or `None` if it has been pruned.
pub fn load(db: &Connection, id: u64) -> Result<Option<Received>> {
    let sql = "SELECT method, path, subpath, query, headers, client, scheme, host,
                      iif(length(body) <= ?2, body, x''), length(body)
               FROM requests WHERE id = ?1";
    let Some((mut received, size)) = first(db, sql, (id, SMALL_BODY), |row| Ok((from_row(row)?, row.get(9)?)))? else {
        return Ok(None);
    };
    if size > SMALL_BODY {
        let mut body = vec![0; size];
        db.blob_open(MAIN_DB, "requests", "body", id.cast_signed(), true)?.read_at_exact(&mut body, 0)?;
        received.request.body = body.into();
    }
    Ok(Some(received))
}

pub fn method(db: &Connection, id: u64) -> Result<Method> {
    db.prepare_cached("SELECT method FROM requests WHERE id = ?")?.query_row([id], method_from_row)
}

fn method_from_row(row: &Row) -> Result<Method> {
    Ok(row.get_ref(0)?.as_str()?.parse().unwrap_or(Method::POST))
}

/// Reads a row that starts with the columns of `requests` from `method` to `body`.
pub(super) fn from_row(row: &Row) -> Result<Received> {
    let request = Request {
        method: method_from_row(row)?,
        path: row.get(1)?,
        subpath: row.get(2)?,
        query: row.get(3)?,
        headers: unpack_headers(row.get_ref(4)?.as_blob()?),
        body: row.get::<_, Vec<u8>>(8)?.into(),
    };
    Ok(Received { request, origin: Origin { client: row.get(5)?, scheme: row.get(6)?, host: row.get(7)? } })
}
