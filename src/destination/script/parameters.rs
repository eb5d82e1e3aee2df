//! The `:name` parameters, and one event's values for them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::str::FromStr;

use strum::{IntoStaticStr, VariantArray};

use crate::destination::Outgoing;
use crate::model::{Outcome, Record, Request, unknown_name};
use crate::template::{Names, Scope};

#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", prefix = ":")]
pub enum Parameter {
    Id,
    Key,
    Source,
    Caller,
    Type,
    Entity,
    ReceivedAt,
    Body,
    Form,
}

impl FromStr for Parameter {
    type Err = String;

    /// `name` starts with its colon.
    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::VARIANTS.iter().find(|known| <&str>::from(*known) == name);
        found.copied().ok_or_else(|| unknown_name("parameter", name, Self::VARIANTS.iter().map(<&str>::from)))
    }
}

pub struct Bindings {
    event: Record,
    request: Request,
    received_at: String,
    pub id: String,
    /// The same for every attempt until the event is replayed, restored or received anew.
    pub delivery: String,
}

impl Bindings {
    pub fn of(outgoing: Outgoing) -> Result<Self, Outcome> {
        let (event, received_at) = (outgoing.event.clone(), outgoing.received_at());
        let delivery = format!("{}:{}:{}", event.seq, outgoing.replay, outgoing.queued_at.as_millisecond());
        let mut request = outgoing.plain()?;
        request.body = outgoing.into_body(request.body);
        Ok(Self { id: event.id.to_string(), event, request, received_at, delivery })
    }

    pub fn value(&self, parameter: Parameter) -> Cow<'_, str> {
        let Self { event, request, .. } = self;
        match parameter {
            Parameter::Id => Cow::from(&self.id),
            Parameter::Key => Cow::from(&event.key),
            Parameter::Source => Cow::from(&*event.source),
            Parameter::Caller => Cow::from(&event.caller),
            Parameter::Type => Cow::from(&event.kind),
            Parameter::Entity => Cow::from(event.entity.as_deref().unwrap_or_default()),
            Parameter::ReceivedAt => Cow::from(&self.received_at),
            // The engines' JSON functions refuse a byte order mark.
            Parameter::Body => {
                String::from_utf8_lossy(request.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&request.body))
            }
            Parameter::Form => self.form().into(),
        }
    }

    /// A JSON object of the first value of each field, which is the one that a template reads.
    fn form(&self) -> String {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut fields = BTreeMap::new();
        Scope::of_event(&self.request, self.event.place.item_at, Names::default()).for_each_field(|name, value| {
            fields.entry(text(name)).or_insert_with(|| text(value));
        });
        serde_json::to_string(&fields).expect("names and values are text")
    }
}
