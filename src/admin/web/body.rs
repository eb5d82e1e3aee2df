//! A body made readable. JSON is only re-spaced, never parsed into values, so digits and order stay as they were sent.

use serde::de::IgnoredAny;

use super::text;
use crate::admin::ops::Detail;
use crate::model::printable;
use crate::template::json::string_end;

/// These keep any body's page small enough to draw at once.
pub const SHOWN_BYTES: usize = 128 * 1024;
const MOST_PIECES: usize = 12_000;
const MOST_FIELDS: usize = 500;
const DEEPEST_INDENT: usize = 16;
const BINARY_CHARACTERS: usize = 1024;

pub enum Body {
    Empty,
    /// Pieces of text, each with its class in the style sheet or none.
    Json(Vec<(&'static str, String)>),
    Form(Vec<(String, Body)>),
    Text(String),
    Binary(String),
}

impl Body {
    /// Also says whether any of it is left out.
    pub fn of(detail: &Detail) -> (Self, bool) {
        let (body, mut is_cut) = (&detail.body, detail.body_bytes > SHOWN_BYTES);
        let is_form = detail.request.headers.iter().any(|(name, value)| {
            name == "content-type" && value.to_lowercase().starts_with("application/x-www-form-urlencoded")
        });
        let shown = match Self::read(body, &mut is_cut) {
            Self::Text(_) if is_form && body.contains('=') => {
                let mut fields = form_urlencoded::parse(body.as_bytes());
                let shown = fields.by_ref().take(MOST_FIELDS);
                let shown =
                    shown.map(|(name, value)| (text::line(name, 200), Self::read(&value, &mut is_cut))).collect();
                is_cut |= fields.next().is_some();
                Self::Form(shown)
            }
            shown => shown,
        };
        (shown, is_cut)
    }

    fn read(body: &str, is_cut: &mut bool) -> Self {
        let json = body.trim_start_matches('\u{feff}').trim_start();
        let is_whole_or_cut =
            || serde_json::from_str::<IgnoredAny>(json).map_or_else(|error| *is_cut && error.is_eof(), |_| true);
        if body.is_empty() {
            Self::Empty
        } else if json.starts_with(['{', '[']) && is_whole_or_cut() {
            let (pieces, rest) = indent(json);
            *is_cut |= !rest.is_empty();
            Self::Json(pieces)
        } else if body.contains('\0') {
            *is_cut |= body.chars().nth(BINARY_CHARACTERS).is_some();
            Self::Binary(text::line(body, BINARY_CHARACTERS))
        } else {
            Self::Text(text::lines(body))
        }
    }
}

/// Lays out JSON, which may be cut short. Also returns what there was no room for.
fn indent(mut rest: &str) -> (Vec<(&'static str, String)>, &str) {
    let (mut pieces, mut depth) = (Vec::new(), 0usize);
    let new_line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(DEEPEST_INDENT)));
    while let Some(first) = rest.chars().next().filter(|_| pieces.len() < MOST_PIECES) {
        let length = match first {
            '"' => string_end(rest.as_bytes(), 0).unwrap_or(rest.len()),
            '{' | '[' | '}' | ']' | ',' | ':' => 1,
            _ => rest.find([',', '}', ']']).unwrap_or(rest.len()),
        };
        let token = rest[..length].trim_end();
        rest = rest[length..].trim_start();
        pieces.push(match first {
            '{' | '[' if rest.starts_with(['}', ']']) => {
                let pair = format!("{token}{}", &rest[..1]);
                rest = rest[1..].trim_start();
                ("", pair)
            }
            '{' | '[' => {
                depth += 1;
                ("", format!("{token}{}", new_line(depth)))
            }
            '}' | ']' => {
                depth = depth.saturating_sub(1);
                ("", new_line(depth) + token)
            }
            ',' => ("", format!(",{}", new_line(depth))),
            ':' => ("", ": ".to_owned()),
            '"' if rest.starts_with(':') => ("key", printable(token)),
            '"' => ("string", printable(token)),
            _ => ("literal", printable(token)),
        });
    }
    (pieces, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn laid_out(json: &str) -> String {
        indent(json).0.into_iter().map(|(_, text)| text).collect()
    }

    #[test]
    fn json_keeps_its_digits_order_and_escapes() {
        let json = r#"{"z":12345678901234567890123 , "a":[1.10,{ },"\"é,]"],"z":1E+2}"#;
        let expected = "{\n  \"z\": 12345678901234567890123,\n  \"a\": [\n    1.10,\n    {},\n    \"\\\"é,]\"\n  ],\n  \"z\": 1E+2\n}";
        assert_eq!(laid_out(json), expected);
    }

    #[test]
    fn deep_json_stays_small() {
        assert!(laid_out(&"[".repeat(SHOWN_BYTES)).len() < 500_000);
    }
}
