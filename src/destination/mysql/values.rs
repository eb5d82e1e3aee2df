//! A MySQL value as JSON.

use mysql_async::consts::ColumnType::{MYSQL_TYPE_JSON, MYSQL_TYPE_NEWDECIMAL};
use mysql_async::{Column, Value};

use crate::destination::script::Rows;

/// The character set of a column that holds bytes.
const BINARY: u16 = 63;

pub fn to_json(column: &Column, value: Value) -> String {
    let json: serde_json::Value = match value {
        Value::NULL => serde_json::Value::Null,
        Value::Int(number) => number.into(),
        Value::UInt(number) => number.into(),
        Value::Float(number) => return Rows::literal(&number.to_string()),
        Value::Double(number) => number.into(),
        Value::Bytes(bytes) => match column.column_type() {
            MYSQL_TYPE_NEWDECIMAL | MYSQL_TYPE_JSON => return Rows::literal(&String::from_utf8_lossy(&bytes)),
            _ if column.character_set() == BINARY => hex::encode(bytes).into(),
            _ => String::from_utf8_lossy(&bytes).into(),
        },
        Value::Date(..) | Value::Time(..) => value.as_sql(true).trim_matches('\'').into(),
    };
    json.to_string()
}
