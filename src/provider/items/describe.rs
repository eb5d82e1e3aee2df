//! One item's type, key, entity, time, slot and fingerprint.

use std::borrow::Cow;

use http::Method;
use jiff::Timestamp;
use memchr::memmem;
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use super::Reader;
use crate::model::{Item, Place, Slot, parse_moment};
use crate::provider::edit::{outside, splice};
use crate::provider::preset::Rule;
use crate::template::json::Value;
use crate::template::{Scope, Template, bounded, escape_key_part, sha256_label};

/// What splitting knows about an item.
pub(super) struct Found<'a> {
    /// `None` for a part of the envelope that no path expects: an ID in it may name an account or a batch.
    pub rules: Option<&'a [usize]>,
    /// Where the name of the list that holds the item starts.
    pub list_name_at: Option<usize>,
    pub place: Place,
}

impl Reader {
    pub(super) fn describe<'q>(
        &self,
        rule: &Rule,
        scope: &mut Scope,
        found: Found,
        index: usize,
        query: impl Fn() -> &'q String,
    ) -> Item {
        let kind = bounded(kind(rule, scope, found.list_name_at).unwrap_or_default());
        scope.set_kind(kind.clone());
        let content = self.content(scope);
        let slot = slot(rule, scope);
        let template = rule.key.as_ref().filter(|_| found.rules.is_some() && slot.is_none());
        let filled = template.and_then(|template| {
            let key = template.render_key(scope)?;
            Some(if template.reads_body() { key } else { self.numbered(key, index) })
        });
        let is_keyed_by_field = filled.is_some() && template.is_some_and(Template::reads_field);
        let fingerprint = if let Some(text) = rule.compare.as_ref().and_then(|compare| compare.render(scope)) {
            xxh3_64(text.as_bytes())
        } else if is_keyed_by_field && let Some(boundary) = scope.boundary() {
            // A sender picks a new multipart boundary for each attempt.
            let cuts = memmem::find_iter(&content, boundary).map(|at| at..at + boundary.len());
            xxh3_64(&splice(&content, cuts.map(|cut| (cut, b"")).collect()))
        } else {
            xxh3_64(if content.is_empty() { query().as_bytes() } else { &content })
        };
        let is_unfilled = filled.is_none() && slot.is_none();
        let key = if filled.is_some() || slot.is_some() {
            filled
        } else if self.is_generic {
            idempotency_key(scope).map(|key| self.numbered(key, index))
        } else if rule.equal_content_can_repeat == Some(true) {
            None
        } else {
            Some(content_key(rule, scope, &content, &kind, query()))
        };
        Item {
            missing_key: match &rule.key {
                Some(template) if is_unfilled => Some(template.to_string().into()),
                _ => (self.is_generic && key.is_none()).then_some("the Idempotency-Key header".into()),
            },
            key,
            entity: rule.entity.as_ref().and_then(|entity| entity.render_key(scope)),
            occurred_at: rule.occurred_at.as_ref().and_then(|time| parse_moment(&time.render(scope)?)),
            fingerprint,
            place: found.place,
            kind,
            slot,
        }
    }

    /// The item's bytes, less the values that change between attempts.
    fn content<'s>(&self, scope: &'s Scope) -> Cow<'s, [u8]> {
        let cuts: Vec<_> = self.ignore.iter().filter_map(|field| scope.find(field)).map(Value::span).collect();
        let parsed = if cuts.is_empty() { None } else { scope.item().zip(scope.document().ok()) };
        let Some((item, document)) = parsed else { return scope.item_bytes().into() };
        let pieces: Vec<_> = outside(item.span(), cuts).into_iter().map(|piece| &document.bytes()[piece]).collect();
        pieces.concat().into()
    }

    /// A key that comes from outside the body names the request, so the items of a batch are numbered under it.
    fn numbered(&self, key: String, index: usize) -> String {
        if self.paths.is_empty() { key } else { format!("{key}:{}", index + 1) }
    }
}

fn idempotency_key(scope: &Scope) -> Option<String> {
    let header = scope.request().headers.get("idempotency-key").filter(|value| !value.is_empty())?;
    let mut key = String::new();
    escape_key_part(&mut key, header.as_bytes(), "");
    Some(bounded(key))
}

fn kind(rule: &Rule, scope: &Scope, list_name_at: Option<usize>) -> Option<String> {
    let name = match (&rule.type_is_member_except, &rule.kind) {
        (Some(except), _) => {
            scope.item()?.children().find(|child| !except.iter().any(|name| child.is_named(name)))?.name()?
        }
        (None, Some(kind)) => return kind.render(scope),
        (None, None) => {
            rule.each.as_ref().and(list_name_at).and_then(|at| scope.document().ok()?.value_at(at).text())?
        }
    };
    Some(String::from_utf8_lossy(&name).into_owned())
}

/// A key from the item's bytes. The method, subpath and query count too, as does a type that is not in the body.
fn content_key(rule: &Rule, scope: &Scope, content: &[u8], kind: &str, query: &str) -> String {
    let request = scope.request();
    let method = if request.method == Method::POST { "" } else { request.method.as_str() };
    let is_told_apart = rule.kind.as_ref().is_none_or(|kind| !kind.reads_body());
    let context = rule.hash_with.as_ref().and_then(|context| context.render_key(scope)).unwrap_or_default();
    let context = [context.as_str(), method, &request.subpath, query, if is_told_apart { kind } else { "" }];
    let mut hasher = Sha256::new();
    if context.iter().any(|text| !text.is_empty()) {
        for text in context {
            hasher.update((text.len() as u64).to_be_bytes());
            hasher.update(text);
        }
    }
    sha256_label(hasher.chain_update(content))
}

/// `None` also where the slot cannot be named, which makes the item an ordinary event.
fn slot(rule: &Rule, scope: &Scope) -> Option<Slot> {
    let mut name = rule.slot.as_ref()?.render_key(scope)?;
    let mut append = |text: Cow<[u8]>| {
        name.push(':');
        escape_key_part(&mut name, &text, ":");
    };
    if let Some((path, item)) = rule.slot_with.as_ref().and_then(|path| Some((path, scope.item()?))) {
        item.select(path.segments(), &mut |value| match value {
            Some(object) if object.is_object() => {
                object.children().filter_map(|child| child.name()).for_each(&mut append)
            }
            _ => value.and_then(Value::text).into_iter().for_each(&mut append),
        });
    }
    let version = rule.version.as_ref().and_then(|version| version.render(scope));
    let version =
        version.and_then(|text| text.parse().ok().or_else(|| Some(text.parse::<Timestamp>().ok()?.as_millisecond())));
    Some(Slot { name: bounded(name), version })
}
