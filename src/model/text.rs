use std::fmt::Write;

/// Control characters, and those that break a line or turn the direction of the text around them.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A sender's bytes made safe for one line of a terminal or log.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_unprintable(c) {
                text.extend(c.escape_default());
            } else {
                text.push(c);
            }
        }
        let _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}

/// Like [`printable`], but keeps line breaks.
pub fn printable_lines(bytes: &[u8]) -> String {
    bytes.split(|byte| *byte == b'\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// At most `limit` characters of `text`, ending in `…` if any were cut.
pub fn clipped(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        Some(_) => text.chars().take(limit.saturating_sub(1)).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// `1 event`, `2 events`, `3 deliveries`.
pub fn counted(count: u64, noun: &str) -> String {
    match (count, noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{count} {stem}ries"),
        _ => format!("{count} {noun}s"),
    }
}

/// The one of `known` that `name` could be a misspelling of.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let distances = known.map(|other| (strsim::damerau_levenshtein(&name, &other.to_lowercase()), other));
    let is_close = |(distance, other): &(usize, &str)| *distance <= (name.len() / 3).max(1) || other.starts_with(&name);
    distances.filter(is_close).min().map(|(_, other)| other)
}

/// The error for a name that is none of `known`: suggests the nearest, or else lists them.
pub fn unknown_name<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let advice = match nearest(name, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None => format!("choose from {}", known.join(", ")),
    };
    format!("unknown {what} `{}`; {advice}", printable(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_and_broken_bytes_are_escaped() {
        assert_eq!(printable(b"a\x1b[2J\n\xe9\xc2\x9b caf\xc3\xa9"), r"a\u{1b}[2J\n\xe9\u{9b} café");
    }

    #[test]
    fn a_misspelling_gets_the_nearest_name() {
        assert!(unknown_name("source", "Strpe", ["shop", "stripe"]).ends_with("did you mean `stripe`?"));
        assert!(unknown_name("source", "zzz", ["shop", "stripe"]).ends_with("choose from shop, stripe"));
    }
}
