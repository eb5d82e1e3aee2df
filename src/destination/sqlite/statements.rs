//! A SQLite destination's script, cut into statements without needing its database.

use std::ffi::CString;

use crate::destination::script::Statement;

/// These would end, split or outlive the one transaction that makes an event take effect exactly once.
const FORBIDDEN: [&str; 10] =
    ["BEGIN", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE", "ATTACH", "DETACH", "VACUUM", "PRAGMA"];

pub(super) fn split(script: &str) -> Result<Vec<Statement>, String> {
    let mut statements = Vec::new();
    let mut start = 0;
    for end in script.match_indices(';').map(|(at, _)| at + 1).chain([script.len()]) {
        if end < script.len() && !is_complete(&script[start..end]) {
            continue;
        }
        let sql = skip_comments(&script[start..end]);
        start = end;
        if sql.is_empty() || sql == ";" {
            continue;
        }
        let line = script[..end - sql.len()].matches('\n').count() + 1;
        let verb = sql.chars().take_while(char::is_ascii_alphabetic).collect::<String>().to_uppercase();
        let statement = Statement { sql: sql.to_owned(), line, verb };
        if FORBIDDEN.contains(&statement.verb.as_str()) {
            return Err(statement.refusal());
        }
        statements.push(statement);
    }
    Ok(statements)
}

/// Whether the last semicolon ends a statement, rather than standing in a string, comment or trigger.
fn is_complete(sql: &str) -> bool {
    // SAFETY: the function only reads the string, which ends in NUL and outlives the call.
    CString::new(sql).is_ok_and(|sql| unsafe { rusqlite::ffi::sqlite3_complete(sql.as_ptr()) } == 1)
}

fn skip_comments(mut sql: &str) -> &str {
    loop {
        sql = sql.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let end = match sql.get(..2) {
            Some("--") => "\n",
            Some("/*") => "*/",
            _ => return sql,
        };
        sql = sql[2..].split_once(end).map_or("", |(_, rest)| rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_semicolons_end_a_statement() {
        let script = "-- commit; nothing\ninsert into t values (';commit;');\n/* ; */ SELECT 1 -- a; b\n;;\nselect 2";
        let found: Vec<_> =
            split(script).unwrap().into_iter().map(|statement| (statement.verb, statement.line)).collect();
        assert_eq!(found, [("INSERT".into(), 2), ("SELECT".into(), 3), ("SELECT".into(), 5)]);
    }

    #[test]
    fn transaction_control_is_refused_wherever_it_hides() {
        for script in ["begin; select 1", "select 1;\n/**/ Commit", "select 1; -- x\n  END;"] {
            assert!(split(script).is_err_and(|error| error.contains("one transaction")), "{script}");
        }
    }
}
