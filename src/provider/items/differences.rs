//! Where two items that share a key differ.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::provider::Provider;
use crate::template::json::Value;
use crate::template::{Scope, form};

const MOST_NAMED: usize = 20;

/// The JSON pointers, or the form's fields, at which the items differ, less those that the preset ignores.
/// Empty if they differ only in their spacing or order, or have no fields.
pub fn differences(provider: Option<&Provider>, one: &Scope, other: &Scope) -> Vec<String> {
    let Some((item, other_item)) = one.item().zip(other.item()) else { return form_differences(one, other) };
    let ignore = provider.iter().flat_map(|provider| &provider.reader.ignore);
    let ignored = ignore.filter_map(|field| one.find(field)).map(Value::start).collect();
    let mut comparison = Comparison { ignored, found: Vec::new() };
    comparison.compare("", item, other_item);
    comparison.found
}

struct Comparison {
    /// Where the first item's ignored values start.
    ignored: Vec<usize>,
    found: Vec<String>,
}

impl Comparison {
    fn compare<'a>(&mut self, path: &str, one: Value<'a>, other: Value<'a>) {
        if self.ignored.contains(&one.start()) || one.raw() == other.raw() {
            return;
        }
        if !(one.is_object() && other.is_object() || one.is_array() && other.is_array()) {
            return self.found.push(path.to_owned());
        }
        let (ones, others) = (members(one), members(other));
        for name in ones.keys().chain(others.keys().filter(|name| !ones.contains_key(*name))) {
            if self.found.len() >= MOST_NAMED {
                return;
            }
            let path = format!("{path}/{}", String::from_utf8_lossy(name).replace('~', "~0").replace('/', "~1"));
            match ones.get(name).zip(others.get(name)) {
                Some((one, other)) => self.compare(&path, *one, *other),
                None => self.found.push(path),
            }
        }
    }
}

/// An array's elements go by their numbers.
fn members(value: Value<'_>) -> BTreeMap<Cow<'_, [u8]>, Value<'_>> {
    let children = value.children().enumerate();
    children
        .map(|(index, child)| (child.name().unwrap_or_else(|| index.to_string().into_bytes().into()), child.value))
        .collect()
}

fn form_fields<'a>(scope: &Scope<'a>) -> BTreeSet<(Cow<'a, [u8]>, &'a [u8])> {
    let is_form = scope.request().header("content-type").is_some_and(|it| it.contains("x-www-form-urlencoded"));
    form::fields(if is_form { scope.body() } else { scope.request().query.as_bytes() }).collect()
}

fn form_differences(one: &Scope, other: &Scope) -> Vec<String> {
    let (ones, others) = (form_fields(one), form_fields(other));
    let names: BTreeSet<_> = ones.symmetric_difference(&others).map(|(name, _)| name).collect();
    names.into_iter().take(MOST_NAMED).map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}
