//! An event as any kind of destination gets it.

use http::{HeaderName, HeaderValue};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::config::Endpoint;
use crate::inbox::Opened;
use crate::model::Request;
use crate::provider::Credentials;
use crate::store::events::Record;
use crate::template::{Names, Part, Scope, Template};

#[derive(Clone, Copy)]
pub struct Parcel<'a> {
    pub event: &'a Record,
    pub opened: &'a Opened,
    pub attempt: u32,
    pub replay: u32,
    pub now: Timestamp,
    /// `None` for hookbox's own events.
    pub endpoint: Option<&'a Endpoint>,
    pub credentials: Option<&'a Credentials>,
}

impl Parcel<'_> {
    /// The request as the provider sent it, or narrowed to this item.
    pub fn request(&self) -> Request {
        self.opened.forwarded(&self.event.place)
    }

    /// The `Hookbox-*` headers.
    pub fn headers(&self) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
        let event = self.event;
        let headers = [
            (const { HeaderName::from_static("hookbox-id") }, event.id.to_string()),
            (const { HeaderName::from_static("hookbox-key") }, header_text(&event.key)),
            (const { HeaderName::from_static("hookbox-source") }, event.source.to_string()),
            (const { HeaderName::from_static("hookbox-type") }, header_text(&event.kind)),
            (const { HeaderName::from_static("hookbox-caller") }, header_text(&event.caller)),
            (const { HeaderName::from_static("hookbox-received-at") }, self.received_at()),
            (const { HeaderName::from_static("hookbox-attempt") }, self.attempt.to_string()),
            (
                const { HeaderName::from_static("hookbox-replay") },
                if self.replay > 0 { self.replay.to_string() } else { String::new() },
            ),
        ];
        headers
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .filter_map(|(name, value)| Some((name, value.try_into().ok()?)))
    }

    pub fn received_at(&self) -> String {
        format!("{:.3}", self.event.received_at)
    }

    /// Fills in one of the destination's templates. `what` names it in the error.
    pub fn render(&self, what: &str, template: &Template, escape: impl Fn(Part) -> String) -> Result<String, String> {
        let Record { source, kind, caller, place, .. } = self.event;
        let narrowed = template.reads_body().then(|| self.opened.narrowed(place));
        let request = narrowed.as_ref().unwrap_or(&self.opened.received.request);
        let scope = Scope::of_event(request, place.item_at, Names { source, kind, caller });
        template.render_escaped(&scope, escape).ok_or_else(|| {
            format!("this event has no value for a {{part}} of the destination's {what}; put that piece in [...] or add a |fallback")
        })
    }
}

/// Plain ASCII stays as it is. Anything else is percent-encoded, its percent signs too, so that it decodes exactly.
pub fn header_text(text: &str) -> String {
    const UNSAFE: &AsciiSet = &CONTROLS.add(b'%').add(b' ');
    let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') && text.trim() == text;
    if is_plain { text.to_owned() } else { utf8_percent_encode(text, UNSAFE).to_string() }
}
