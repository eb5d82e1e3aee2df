//! Template text to groups and pieces. Errors quote only the part at fault, as a URL may hold a secret.

use http::HeaderName;

use super::{Group, Lookup, Piece};

const PARTS: &str = "{/json/pointer}, {../name}, {header.Name}, {query.name}, {form.name}, \
                     {source}, {type}, {caller}, {subpath}, {item} or {hash}";

const MAX_WRAPPINGS: usize = 8;

pub(super) fn groups(text: &str) -> Result<Vec<Group>, String> {
    let mut groups = Vec::new();
    let mut pieces = Vec::new();
    // For each `[` still open: the piece that holds it, and where.
    let mut brackets: Vec<(usize, usize)> = Vec::new();
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        match next {
            '{' => {
                let (inside, after) = rest.split_once('}').ok_or("a `{` is never closed: end the part with `}`")?;
                let choices = inside.split('|').map(|text| choice(text.trim())).collect::<Result<_, _>>()?;
                pieces.push(Piece::Part { choices, separators: String::new() });
                rest = after;
            }
            '}' => return Err("a `}` closes nothing: start the part with `{`".into()),
            '[' => brackets.push(push_char(&mut pieces, next)),
            ']' => match brackets.pop() {
                Some((piece, at)) if piece + 1 < pieces.len() => {
                    if !brackets.is_empty() {
                        return Err("optional text cannot be nested: write `[...][...]` side by side".into());
                    }
                    let optional = split_at_bracket(&mut pieces, piece, at);
                    groups.push(Group { optional: false, pieces: std::mem::take(&mut pieces) });
                    groups.push(Group { optional: true, pieces: optional });
                }
                _ => _ = push_char(&mut pieces, next),
            },
            _ => _ = push_char(&mut pieces, next),
        }
    }
    if brackets.iter().any(|(piece, _)| piece + 1 < pieces.len()) {
        return Err("a `[` is never closed: end the optional text with `]`".into());
    }
    // Each of thousands of partners has a URL, so no spare room is kept.
    pieces.shrink_to_fit();
    groups.push(Group { optional: false, pieces });
    groups.shrink_to_fit();
    Ok(groups)
}

/// Returns the piece that took the character, and its offset there.
fn push_char(pieces: &mut Vec<Piece>, next: char) -> (usize, usize) {
    let count = pieces.len();
    if let Some(Piece::Text(text)) = pieces.last_mut() {
        text.push(next);
        return (count - 1, text.len() - next.len_utf8());
    }
    pieces.push(Piece::Text(next.into()));
    (count, 0)
}

/// Takes what follows the bracket, and drops the bracket.
fn split_at_bracket(pieces: &mut Vec<Piece>, piece: usize, at: usize) -> Vec<Piece> {
    let mut inside = pieces.split_off(piece + 1);
    if let Some(Piece::Text(text)) = pieces.last_mut() {
        inside.insert(0, Piece::Text(text.split_off(at + 1)));
        text.pop();
    }
    inside
}

fn choice(text: &str) -> Result<Lookup, String> {
    // The quotes keep this apart from a name such as `/retry after seconds`.
    match text.strip_suffix('\'').and_then(|text| text.split_once(" after '")) {
        Some((whole, text)) => Ok(Lookup::After { whole: lookup(whole.trim())?.into(), text: text.to_owned() }),
        None => lookup(text),
    }
}

fn lookup(text: &str) -> Result<Lookup, String> {
    if let Some((whole, path)) = text.rsplit_once(" -> /") {
        if whole.matches(" -> /").count() >= MAX_WRAPPINGS {
            return Err(format!("a part can hold `->` at most {MAX_WRAPPINGS} times"));
        }
        return Ok(Lookup::Inside { whole: lookup(whole.trim())?.into(), pointer: format!("/{path}").parse()? });
    }
    let mut up = 0;
    let mut rest = text;
    while let Some(after) = rest.strip_prefix("../") {
        up += 1;
        rest = after;
    }
    if up > 0 {
        return Ok(Lookup::Json { up, pointer: format!("/{rest}").parse()? });
    }
    if text.starts_with('/') {
        return Ok(Lookup::Json { up, pointer: text.parse()? });
    }
    Ok(match text.split_once('.').unwrap_or((text, "")) {
        ("header" | "query" | "form", "") => return Err(format!("`{{{text}}}` needs a name, as in {{header.X-Id}}")),
        ("header", name) => {
            let name = HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header name"))?;
            Lookup::Header(name.as_str().to_owned())
        }
        ("query", name) => Lookup::Query(name.to_owned()),
        ("form", name) => Lookup::Form(name.to_owned()),
        ("source", "") => Lookup::Source,
        ("type", "") => Lookup::Type,
        ("caller", "") => Lookup::Caller,
        ("subpath", "") => Lookup::Subpath,
        ("hash", "") => Lookup::Hash,
        ("item", "") => Lookup::Item,
        ("", _) => return Err(format!("a part is empty: write one of {PARTS}")),
        _ if text.contains('{') => return Err("a part cannot hold a `{`: write single braces, as in {/id}".into()),
        _ => {
            let pointer = text.replace('.', "/");
            return Err(format!(
                "`{{{text}}}` is not a part: for a JSON member write {{/{pointer}}}; a part is {PARTS}"
            ));
        }
    })
}
