//! Finds a script's statements and parameters, and leaves its strings, quoted names, casts and comments alone. Pure.

use crate::destination::script::{Parameter, Statement};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Postgres,
    Mysql,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    Space,
    Comment,
    /// A keyword, a name or a number.
    Word,
    /// A string, or a name in quotes.
    Quoted,
    /// A string, name or comment that runs to the end of the script.
    Unclosed,
    Parameter,
    Symbol,
}

/// Every piece of `sql`, in order.
fn lex(sql: &str, dialect: Dialect) -> impl Iterator<Item = (Token, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (before, rest) = sql.split_at(at);
        let (token, length) = first_token(before, rest, dialect)?;
        at += length.unwrap_or(rest.len());
        Some(length.map_or((Token::Unclosed, rest), |length| (token, &rest[..length])))
    })
}

/// The pieces of `sql` that mean something.
pub fn tokens(sql: &str, dialect: Dialect) -> impl Iterator<Item = (Token, &str)> {
    lex(sql, dialect).filter(|(token, _)| !matches!(token, Token::Space | Token::Comment))
}

/// What `rest` starts with, and its length if it has an end.
fn first_token(before: &str, rest: &str, dialect: Dialect) -> Option<(Token, Option<usize>)> {
    let (first, is_mysql) = (rest.chars().next()?, dialect == Dialect::Mysql);
    let after = &rest[first.len_utf8()..];
    let line = || rest.find(|c| c == '\n' || (c == '\r' && !is_mysql)).or(Some(rest.len()));
    let word = |text: &str| text.find(|c| !is_in_word(c)).unwrap_or(text.len());
    Some(match first {
        _ if first.is_whitespace() || first == '\u{feff}' => (Token::Space, Some(first.len_utf8())),
        '#' if is_mysql => (Token::Comment, line()),
        // To MySQL, `1--1` is a subtraction.
        '-' if after.starts_with('-') && !(is_mysql && after[1..].starts_with(|c| c > ' ')) => (Token::Comment, line()),
        '/' if after.starts_with('*') => (Token::Comment, comment_length(rest, dialect)),
        '\'' | '"' | '`' if is_mysql => (Token::Quoted, quoted_length(rest, first != '`')),
        '\'' | '"' => (Token::Quoted, quoted_length(rest, false)),
        'e' | 'E' if !is_mysql && after.starts_with('\'') => (Token::Quoted, quoted_length(after, true).map(|n| n + 1)),
        '$' if !is_mysql && let Some(tag) = dollar_tag(rest) => {
            (Token::Quoted, rest[tag.len()..].find(tag).map(|inside| inside + 2 * tag.len()))
        }
        ':' if after.starts_with(':') => (Token::Symbol, Some(2)),
        // In the slice `list[low:high]` the colon follows a value.
        ':' if after.starts_with(char::is_alphabetic) && !before.ends_with(|c| is_in_word(c) || c == ')') => {
            (Token::Parameter, Some(1 + word(after)))
        }
        _ if is_in_word(first) => (Token::Word, Some(word(rest))),
        _ => (Token::Symbol, Some(1)),
    })
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}

/// `text` starts with the quote, which stands for itself where it is doubled.
fn quoted_length(text: &str, has_backslash_escapes: bool) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    loop {
        at += match *bytes.get(at)? {
            b'\\' if has_backslash_escapes => 2,
            byte if byte != bytes[0] => 1,
            _ if bytes.get(at + 1) == Some(&bytes[0]) => 2,
            _ => return Some(at + 1),
        };
    }
}

/// PostgreSQL's comments nest.
fn comment_length(text: &str, dialect: Dialect) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match text.as_bytes().get(at..at + 2)? {
            b"*/" => (depth, at) = (depth - 1, at + 2),
            b"/*" if dialect == Dialect::Postgres => (depth, at) = (depth + 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}

/// The `$$` or `$name$` that `text` starts with.
fn dollar_tag(text: &str) -> Option<&str> {
    let end = 1 + text[1..].find(|c| c == '$' || !is_in_word(c))?;
    let is_tag = text[end..].starts_with('$') && !text[1..].starts_with(|c: char| c.is_ascii_digit());
    is_tag.then(|| &text[..=end])
}

/// The statements lose their comments, but for MySQL's optimizer hints.
pub fn split(script: &str, dialect: Dialect) -> Result<Vec<Statement>, String> {
    let (mut statements, mut current, mut line) = (Vec::new(), None::<Statement>, 1);
    for (token, text) in lex(script, dialect) {
        match token {
            Token::Unclosed => return Err(format!("the quote or comment that opens on its line {line} never closes")),
            Token::Comment if dialect == Dialect::Mysql && (text.starts_with("/*!") || text.starts_with("/*M!")) => {
                return Err(format!("the server would run the comment on its line {line}; write it as plain SQL"));
            }
            Token::Space | Token::Comment => {
                let kept = if token == Token::Space || text.starts_with("/*+") { text } else { " " };
                if let Some(statement) = &mut current {
                    statement.sql += kept;
                }
            }
            _ if text == ";" => statements.extend(current.take()),
            _ => {
                let begin = || Statement { sql: String::new(), line, verb: text.to_uppercase() };
                current.get_or_insert_with(begin).sql += text;
            }
        }
        line += text.matches('\n').count();
    }
    statements.extend(current);
    Ok(statements)
}

/// A statement as the server takes it.
pub struct Query {
    /// With a placeholder in place of each `:name`.
    pub sql: String,
    pub parameters: Vec<Parameter>,
    /// Whether it is, or holds, an INSERT, UPDATE, DELETE or the like.
    pub writes: bool,
}

impl Query {
    pub fn of(statement: &Statement, dialect: Dialect) -> Result<Self, String> {
        let (mut sql, mut parameters, line) = (String::new(), Vec::new(), statement.line);
        for (token, text) in lex(&statement.sql, dialect) {
            if text.starts_with(if dialect == Dialect::Mysql { '?' } else { '$' }) && token != Token::Quoted {
                return Err(format!("its line {line} has the parameter {text}; use names, such as :id and :body"));
            }
            if token != Token::Parameter {
                sql += text;
                continue;
            }
            let parameter: Parameter = text.parse().map_err(|why| format!("on its line {line}, {why}"))?;
            if dialect == Dialect::Mysql {
                parameters.push(parameter);
                // MySQL would infer a bare `?`'s type from its place. A cast would make its collation clash with a column's.
                sql += "concat(?)";
            } else {
                let index = parameters.iter().position(|known| *known == parameter).unwrap_or(parameters.len());
                parameters.extend((index == parameters.len()).then_some(parameter));
                sql += &format!("${}", index + 1);
            }
        }
        let writes = match &*statement.verb {
            "INSERT" | "REPLACE" | "UPDATE" | "DELETE" | "MERGE" => true,
            "WITH" => !written_tables(&statement.sql, dialect).is_empty(),
            _ => false,
        };
        Ok(Self { sql, parameters, writes })
    }
}

/// The names, in lower case, that stand where `sql` says which table it writes to. Some may be aliases or keywords.
pub fn written_tables(sql: &str, dialect: Dialect) -> Vec<String> {
    let pieces: Vec<_> = tokens(sql, dialect).map(|(_, text)| text.to_lowercase()).collect();
    let mut names = Vec::new();
    for (at, piece) in pieces.iter().enumerate() {
        // `FOR UPDATE` is a lock, and the other two are parts of an INSERT.
        let is_clause = at > 0 && matches!(&*pieces[at - 1], "for" | "key" | "do");
        let ends: &[&str] = match &**piece {
            "insert" | "replace" | "merge" => &["(", "values", "value", "select", "set", "using", ";"],
            "update" if !is_clause => &["set", ";"],
            "delete" => &["where", "returning", ";"],
            _ => continue,
        };
        let named = pieces[at + 1..].iter().take_while(|piece| !ends.contains(&piece.as_str()));
        names.extend(named.map(|name| name.trim_matches(['`', '"']).to_owned()));
    }
    names
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Dialect::{Mysql, Postgres};
    use super::*;

    fn read(script: &str, dialect: Dialect) -> Result<Vec<String>, String> {
        split(script, dialect)?.iter().map(|statement| Ok(Query::of(statement, dialect)?.sql)).collect()
    }

    #[test]
    fn postgres_quotes_casts_and_slices_hold_no_parameter_and_end_no_statement() {
        let plain =
            r#"SELECT ':id;\', E'\';:id''\'', ":id;", $$:id;'$$, $a$ $$;:id $a$, a$b$, x::type, l[i:key], j ? 'k'"#;
        assert_eq!(read(plain, Postgres).unwrap(), [plain]);
        let script = "/* /* :id; */ ; */ SELECT :body::jsonb #> :key, :body--:id;\n; ;SELECT ARRAY[:key]";
        assert_eq!(read(script, Postgres).unwrap(), ["SELECT $1::jsonb #> $2, $1 \n", "SELECT ARRAY[$1]"]);
    }

    #[test]
    fn mysql_has_its_own_escapes_and_comments() {
        let plain = r#"SELECT /*+ BKA(t) */ '\':id;?', "\":id;", `:id;\`, @a:=1"#;
        assert_eq!(read(plain, Mysql).unwrap(), [plain]);
        let script = "# it's :id;\nSELECT 1--:key, :key /* /* */-- :id;\n;DO $$";
        assert_eq!(read(script, Mysql).unwrap(), ["SELECT 1--concat(?), concat(?)   \n", "DO $$"]);
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (script, dialect, words) in [
            ("SELECT 1;\r\nSELECT :bdy", Postgres, "line 2, unknown parameter `:bdy`; did you mean `:body`?"),
            ("SELECT '\n';\nSELECT $x$", Postgres, "line 3 never closes"),
            ("SELECT $1", Postgres, "use names"),
            ("SELECT ?", Mysql, "use names"),
            ("/*!50000 COMMIT */", Mysql, "would run the comment"),
        ] {
            assert!(read(script, dialect).is_err_and(|error| error.contains(words)), "{script}");
        }
    }

    #[test]
    fn a_table_that_is_only_read_is_not_written() {
        assert_eq!(written_tables("INSERT `Log` SELECT replace(a, b, c) FROM rates FOR UPDATE NOWAIT", Mysql), ["log"]);
        assert_eq!(written_tables("WITH a AS (UPDATE w SET n = 1) SELECT * FROM a", Postgres), ["w"]);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn any_text_is_read_whole(script in "[-/*'\"`$:;#\\\\eé1 \n]{0,24}") {
            for dialect in [Postgres, Mysql] {
                prop_assert_eq!(&lex(&script, dialect).map(|(_, text)| text).collect::<String>(), &script);
            }
        }
    }
}
