//! How the model's types are kept in columns, and two shorthands for reading rows.

use std::ops::Range;

use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Result, Row, ToSql};

use crate::model::{EventId, Reason, Status};

pub fn all<T>(db: &Connection, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    db.prepare_cached(sql)?.query_map(params, read)?.collect()
}

pub fn first<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnOnce(&Row) -> Result<T>,
) -> Result<Option<T>> {
    db.prepare_cached(sql)?.query_row(params, read).optional()
}

/// A time, as Unix milliseconds.
pub struct Millis(pub Timestamp);

impl ToSql for Millis {
    fn to_sql(&self, column: Assign) -> Result<()> {
        self.0.as_millisecond().to_sql(column)
    }
}

impl FromSql for Millis {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Timestamp::from_millisecond(value.as_i64()?).map(Self).map_err(FromSqlError::other)
    }
}

pub fn time(row: &Row, column: usize) -> Result<Timestamp> {
    row.get(column).map(|Millis(time)| time)
}

pub fn optional_time(row: &Row, column: usize) -> Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<Millis>>(column)?.map(|Millis(time)| time))
}

impl ToSql for EventId {
    fn to_sql(&self, column: Assign) -> Result<()> {
        self.0.to_sql(column)
    }
}

impl FromSql for EventId {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        FromSql::column_result(value).map(Self)
    }
}

impl ToSql for Status {
    fn to_sql(&self, column: Assign) -> Result<()> {
        <&str>::from(self).to_sql(column)
    }
}

impl FromSql for Status {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(FromSqlError::other)
    }
}

/// A delivery that is not dead has an empty reason rather than a null one, so that the column can be part of a key.
pub fn reason_text(reason: Option<Reason>) -> &'static str {
    reason.map_or("", Into::into)
}

pub fn reason(row: &Row, column: usize) -> Result<Option<Reason>> {
    Ok(row.get_ref(column)?.as_str()?.parse().ok())
}

pub fn pack_headers(headers: &HeaderMap) -> Vec<u8> {
    let mut packed = Vec::with_capacity(512);
    for (name, value) in headers {
        for piece in [name.as_ref(), b":".as_slice(), value.as_bytes(), b"\n"] {
            packed.extend_from_slice(piece);
        }
    }
    packed
}

pub fn unpack_headers(packed: &[u8]) -> HeaderMap {
    let header = |line: &[u8]| {
        let colon = memchr::memchr(b':', line)?;
        Some((HeaderName::from_bytes(&line[..colon]).ok()?, HeaderValue::from_bytes(&line[colon + 1..]).ok()?))
    };
    packed.split(|byte| *byte == b'\n').filter_map(header).collect()
}

/// `max_body` keeps offsets within 32 bits.
pub fn pack_ranges(ranges: &[Range<usize>]) -> Vec<u8> {
    ranges.iter().flat_map(|range| [range.start, range.end]).flat_map(|at| (at as u32).to_le_bytes()).collect()
}

pub fn unpack_ranges(packed: &[u8]) -> Vec<Range<usize>> {
    let offset = |bytes| u32::from_le_bytes(bytes) as usize;
    let (offsets, _) = packed.as_chunks::<4>();
    offsets.as_chunks().0.iter().map(|&[start, end]| offset(start)..offset(end)).collect()
}
