//! Searching for text as a person reads it: in any letter case, and through the escapes of JSON, forms and queries.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use http::header::CONTENT_TYPE;
use memchr::memmem::Finder;

use crate::model::{EventId, Opened, Record, Request};
use crate::template::{form, json};

/// JSON inside a JSON string is escaped twice, and some senders go one further.
const DEEPEST_ESCAPING: usize = 3;

pub struct Find {
    /// Folded. An event needs only one of them.
    texts: Vec<Finder<'static>>,
    /// Those of them that are ids.
    ids: Vec<EventId>,
    /// The batch that was searched last, and what each of its pieces gave. Its items share most of their pieces.
    batch: (i64, HashMap<Range<usize>, bool>),
    folded: Vec<u8>,
}

impl Find {
    pub fn new(texts: &[String]) -> Option<Self> {
        let finder = |text: &String| {
            let mut folded = Vec::new();
            fold(text.as_bytes(), &mut folded);
            Finder::new(&folded).into_owned()
        };
        let ids = texts.iter().filter_map(|text| text.to_lowercase().parse().ok()).collect();
        let texts: Vec<_> = texts.iter().map(finder).collect();
        (!texts.is_empty()).then(|| Self { texts, ids, batch: Default::default(), folded: Vec::new() })
    }

    pub fn is_in_labels(&mut self, id: EventId, key: &str, kind: &str, entity: Option<&str>) -> bool {
        self.ids.contains(&id) || [key, kind].into_iter().chain(entity).any(|label| self.is_in(label.as_bytes()))
    }

    /// Looks in the event's own envelope, so that one item does not match for its neighbours' text.
    pub fn is_in_event(&mut self, record: &Record, opened: &Opened) -> bool {
        let request = &opened.received.request;
        if self.is_in_labels(record.id, &record.key, &record.kind, record.entity.as_deref()) {
            return true;
        }
        if record.place.is_whole() {
            return self.is_in_request(request, &opened.plain);
        }
        if self.batch.0 != record.request {
            self.batch = (record.request, HashMap::new());
        }
        self.is_in_url(request) || record.place.ranges.iter().any(|range| self.is_in_piece(&opened.plain, range))
    }

    /// `plain` is the request's inflated body.
    pub fn is_in_request(&mut self, request: &Request, plain: &[u8]) -> bool {
        let content_type = request.header(CONTENT_TYPE.as_str()).unwrap_or_default().to_ascii_lowercase();
        let is_form = content_type.contains("x-www-form-urlencoded") && !json::looks_like(plain);
        self.is_in_url(request) || if is_form { self.is_in_form(plain) } else { self.is_in_json(plain) }
    }

    fn is_in_url(&mut self, request: &Request) -> bool {
        [&request.subpath, &request.query].iter().any(|part| !part.is_empty() && self.is_in_form(part.as_bytes()))
    }

    fn is_in_piece(&mut self, plain: &[u8], range: &Range<usize>) -> bool {
        if let Some(is_found) = self.batch.1.get(range) {
            return *is_found;
        }
        let is_found = self.is_in_json(&plain[range.clone()]);
        self.batch.1.insert(range.clone(), is_found);
        is_found
    }

    fn is_in_form(&mut self, bytes: &[u8]) -> bool {
        self.is_in(bytes) || self.is_in_json(&form::decode(bytes))
    }

    fn is_in_json(&mut self, bytes: &[u8]) -> bool {
        let mut reading = Cow::Borrowed(bytes);
        for _ in 0..DEEPEST_ESCAPING {
            if self.is_in(&reading) {
                return true;
            }
            let Some(unescaped) = unescape(&reading) else { return false };
            reading = unescaped.into();
        }
        self.is_in(&reading)
    }

    fn is_in(&mut self, bytes: &[u8]) -> bool {
        fold(bytes, &mut self.folded);
        self.texts.iter().any(|text| text.find(&self.folded).is_some())
    }
}

/// Writes `bytes` with letter case taken out. Going through capitals makes `ß` match `SS`, and `ς` match `σ`.
fn fold(bytes: &[u8], folded: &mut Vec<u8>) {
    folded.clear();
    if bytes.is_ascii() {
        folded.extend_from_slice(bytes);
    } else {
        for chunk in bytes.utf8_chunks() {
            fold_beyond_ascii(chunk.valid(), folded);
            folded.extend_from_slice(chunk.invalid());
        }
    }
    let (words, rest) = folded.as_chunks_mut::<8>();
    for word in words {
        *word = ascii_lowercase(u64::from_ne_bytes(*word)).to_ne_bytes();
    }
    rest.make_ascii_lowercase();
}

/// Eight bytes at once, which is five times as fast as the standard library in a build for size. Each sum carries into
/// a byte's top bit exactly if that byte is at least `A`, or beyond `Z`.
fn ascii_lowercase(word: u64) -> u64 {
    let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
    let low = word & each(0x7f);
    let is_capital = (low + each(0x80 - b'A')) & !(low + each(0x7f - b'Z')) & !word & each(0x80);
    word | is_capital >> 2
}

fn fold_beyond_ascii(mut rest: &str, folded: &mut Vec<u8>) {
    loop {
        let in_blocks = 16 * rest.as_bytes().chunks_exact(16).take_while(|block| block.is_ascii()).count();
        let ascii = in_blocks + rest.bytes().skip(in_blocks).take_while(u8::is_ascii).count();
        folded.extend_from_slice(&rest.as_bytes()[..ascii]);
        let Some(letter) = rest[ascii..].chars().next() else { return };
        for plain in letter.to_uppercase().flat_map(char::to_lowercase) {
            folded.extend_from_slice(plain.encode_utf8(&mut [0; 4]).as_bytes());
        }
        rest = &rest[ascii + letter.len_utf8()..];
    }
}

/// Undoes JSON's escapes, in text that need not be JSON as a whole. `None` if it has none.
fn unescape(mut rest: &[u8]) -> Option<Vec<u8>> {
    memchr::memchr(b'\\', rest)?;
    let mut plain = Vec::with_capacity(rest.len());
    while let Some(at) = memchr::memchr(b'\\', rest) {
        let (letter, length) = escaped(&rest[at..]).unwrap_or(('\\', 1));
        plain.extend_from_slice(&rest[..at]);
        plain.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
        rest = &rest[at + length..];
    }
    plain.extend_from_slice(rest);
    Some(plain)
}

/// What the escape at the start of `bytes` stands for, and its length.
fn escaped(bytes: &[u8]) -> Option<(char, usize)> {
    let unit =
        |at: usize| hex::FromHex::from_hex(bytes.get(at..at + 6)?.strip_prefix(b"\\u")?).ok().map(u16::from_be_bytes);
    let letter = match *bytes.get(1)? {
        b'u' => {
            let letter = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?.ok()?;
            return Some((letter, 6 * letter.len_utf16()));
        }
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        literal @ (b'"' | b'\\' | b'/') => literal.into(),
        _ => return None,
    };
    Some((letter, 2))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn finds(text: &str, json: &str) -> bool {
        Find::new(&[text.to_owned()]).unwrap().is_in_json(json.as_bytes())
    }

    #[test]
    fn letter_case_is_taken_out_in_every_script() {
        assert!(finds("straße", "STRASSE") && finds("ΟΔΟΣ", "οδος") && finds("josé", "JOS\\u00C9"));
        assert!(!finds("jose", "josé") && !finds("@[", "`{"));
    }

    #[test]
    fn a_broken_escape_hides_nothing_after_it() {
        assert!(finds("a+b", r"\ud83d \x \u12 a\u002Bb \"));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn eight_bytes_are_lowered_as_each_alone_is(bytes: [u8; 8]) {
            let lowered = ascii_lowercase(u64::from_ne_bytes(bytes)).to_ne_bytes();
            prop_assert_eq!(lowered, bytes.map(|byte| byte.to_ascii_lowercase()));
        }

        #[test]
        fn any_text_is_found_through_its_escapes(before in ".{0,70}", text in ".{1,40}") {
            let escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect();
            let once = format!("[{},\"{escaped}\"]", serde_json::json!(before));
            prop_assert!(finds(&text, &once));
            prop_assert!(finds(&text, &serde_json::json!(once).to_string()));
        }
    }
}
