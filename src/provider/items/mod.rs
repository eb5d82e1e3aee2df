//! From an authentic request to its items.

mod companions;
mod describe;
mod differences;
mod narrow;
mod split;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};

use super::preset::{Companions, Rule, SuccessReply};
use super::{Invalid, Overrides, Preset};
use crate::model::{Item, Place, Request};
use crate::template::json::{self, Pointer};
use crate::template::{Scope, Template, bounded};
use describe::Found;
pub use differences::differences;
use split::{Branch, MAX_ITEMS, Paths};

/// A preset's rules for splitting and keying.
#[derive(Debug)]
pub(super) struct Reader {
    paths: Paths,
    rules: Vec<Rule>,
    /// For what no rule takes.
    otherwise: Rule,
    /// The source has no key rule at all: a sender's `Idempotency-Key` counts, and nothing else.
    is_generic: bool,
    whole_batches: bool,
    companions: Option<Companions>,
    /// What changes between a provider's attempts.
    ignore: Vec<Pointer>,
}

pub(super) struct Reading<'a> {
    pub items: Vec<Item>,
    pub unsplit: Option<String>,
    pub reply: Option<&'a SuccessReply>,
}

impl Reader {
    pub fn new(preset: &Preset, overrides: &Overrides) -> Result<Self, Invalid> {
        let top = Rule {
            key: preset.key.clone(),
            kind: preset.kind.clone(),
            entity: preset.entity.clone(),
            occurred_at: preset.occurred_at.clone(),
            hash_with: preset.hash_with.clone(),
            equal_content_can_repeat: Some(preset.equal_content_can_repeat),
            reply: preset.reply.clone(),
            ..Rule::default()
        };
        let rules: Vec<_> = preset.rules.iter().map(|rule| complete(rule, &top, overrides)).collect();
        let otherwise = complete(&top, &top, overrides);
        let is_fixed = |key: &Template| key.is_literal() && !key.literal_prefix().is_empty();
        if let Some(key) = rules.iter().chain([&otherwise]).flat_map(|rule| &rule.key).find(|key| is_fixed(key)) {
            let message = format!(
                "the key \"{key}\" has no part in braces, so every event would count as a duplicate of the first: \
                 write one such as \"{{/id}}\""
            );
            return Err(Invalid::new(if overrides.key.is_some() { "key" } else { "provider" }, message));
        }
        Ok(Self {
            paths: paths(&overrides.split.as_ref().unwrap_or(&preset.split).0, &rules),
            is_generic: otherwise.key.is_none() && otherwise.hash_with.is_none() && rules.is_empty(),
            whole_batches: preset.whole_batches && overrides.split.is_none(),
            companions: preset.companions.clone(),
            ignore: preset.ignore.clone(),
            rules,
            otherwise,
        })
    }

    /// Whether an item can reach the application without the rest of its batch.
    pub fn splits(&self) -> bool {
        !self.paths.is_empty() && !self.whole_batches
    }

    pub fn most_items(&self, request: &Request) -> usize {
        if self.paths.is_empty() {
            return 1;
        }
        if request.headers.contains_key(CONTENT_ENCODING) {
            return MAX_ITEMS;
        }
        memchr::memchr_iter(b',', &request.body).take(MAX_ITEMS - 1).count() + 1
    }

    /// `query` gives the request's query without its credentials.
    pub fn read(&self, mut scope: Scope, query: impl FnOnce() -> String) -> Reading<'_> {
        let query = LazyCell::new(query);
        let mut reading = Reading { items: Vec::new(), unsplit: None, reply: self.otherwise.reply.as_ref() };
        let mut copies = BTreeMap::new();
        let mut add = |scope: &mut Scope, found: Found| {
            let rule = self.rule(found.rules.unwrap_or_default(), scope);
            reading.reply = rule.reply.as_ref().or(reading.reply);
            let is_expected = found.rules.is_some();
            let mut item = self.describe(rule, scope, found, reading.items.len(), || &query);
            // Equal items of one request are not a retry, so those that lack their key are numbered.
            if let Some(key) = item.key.as_mut().filter(|_| is_expected && item.missing_key.is_some()) {
                let count = copies.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1);
                key.extend((*count > 1).then(|| format!("#{count}")));
            }
            reading.items.push(item);
        };
        let whole = |rules| Found { rules, list_name_at: None, place: Place::default() };
        let mut unsplit = None;
        match self.split(&scope) {
            Ok(Some(root)) if !root.branches.is_empty() => {
                let mut companion_cuts = companions::Cuts::new();
                if let (Some(companions), Ok(document)) = (&self.companions, scope.document()) {
                    companions.find_cuts(document, &root, &mut companion_cuts);
                }
                narrow::each_item(&root, &mut Vec::new(), &mut |enclosing, item| {
                    scope.move_to(item.span.start, enclosing.iter().map(|outer| outer.span.start).collect());
                    let list = enclosing.last().filter(|list| list.start != list.span.start);
                    let cuts = companion_cuts.remove(&item.span.start).map(Vec::from).unwrap_or_default();
                    let place = narrow::place(enclosing, item, cuts, scope.body().len());
                    let rules = item.paths.rules.as_deref();
                    add(&mut scope, Found { rules, list_name_at: list.map(|list| list.start), place });
                });
            }
            // Senders of bare lists often send a single item without the brackets.
            Ok(Some(root)) if !root.is_array => {
                add(&mut scope, whole(self.paths.rules.as_deref().or(self.paths.element_rules())));
            }
            Ok(_) => add(&mut scope, whole(self.paths.rules.as_deref())),
            Err(why) => {
                unsplit = Some(why);
                add(&mut scope, whole(None));
            }
        }
        if self.whole_batches && reading.items.len() > 1 {
            let kinds: BTreeSet<_> = reading.items.iter().map(|item| item.kind.as_str()).collect();
            let kind = bounded(Vec::from_iter(kinds.into_iter().filter(|kind| !kind.is_empty())).join(","));
            scope.move_to(0, Vec::new());
            reading.items =
                vec![Item { kind, ..self.describe(&self.otherwise, &mut scope, whole(None), 0, || &query) }];
        }
        reading.unsplit = unsplit.or_else(|| Some(scope.unreadable().filter(|_| !is_form(&scope))?.to_string()));
        reading
    }

    /// `None` if there is nothing to look for.
    fn split(&self, scope: &Scope) -> Result<Option<Branch<'_>>, String> {
        if self.paths.is_empty() {
            return Ok(None);
        }
        let document = scope.document().map_err(|why| why.to_string())?;
        if scope.payload().is_some() {
            return Err("the JSON is inside a form, which cannot be narrowed to one item".into());
        }
        split::split(document.root(), &self.paths).map(Some).map_err(|why| why.to_string())
    }

    fn rule(&self, candidates: &[usize], scope: &Scope) -> &Rule {
        candidates.iter().map(|&index| &self.rules[index]).find(|rule| rule.when.hold(scope)).unwrap_or(&self.otherwise)
    }
}

/// A source's settings come first. A rule without `each` reads the same value as the top level, so it inherits.
fn complete(rule: &Rule, top: &Rule, overrides: &Overrides) -> Rule {
    let pick = |source: &Option<Template>, own: &Option<Template>, inherited: &Option<Template>| {
        source.as_ref().or(own.as_ref()).or(inherited.as_ref().filter(|_| rule.each.is_none())).cloned()
    };
    Rule {
        key: pick(&overrides.key, &rule.key, &top.key),
        kind: pick(&overrides.kind, &rule.kind, &top.kind),
        entity: pick(&overrides.entity, &rule.entity, &top.entity),
        occurred_at: pick(&overrides.occurred_at, &rule.occurred_at, &top.occurred_at),
        hash_with: pick(&None, &rule.hash_with, &top.hash_with),
        equal_content_can_repeat: rule.equal_content_can_repeat.or(top.equal_content_can_repeat),
        type_is_member_except: rule.type_is_member_except.clone().filter(|_| overrides.kind.is_none()),
        ..rule.clone()
    }
}

fn paths(split: &[Pointer], rules: &[Rule]) -> Paths {
    let mut paths = Paths::default();
    let bases: Vec<_> = if split.is_empty() { vec![&[][..]] } else { split.iter().map(Pointer::segments).collect() };
    for base in bases {
        paths.add(base.iter(), []);
        for (index, rule) in rules.iter().enumerate() {
            paths.add(base.iter().chain(rule.each.iter().flat_map(Pointer::segments)), [index]);
        }
    }
    paths
}

/// A form is not broken JSON, though a rule for the provider's other requests may have looked for some.
fn is_form(scope: &Scope) -> bool {
    let content_type = scope.request().header(CONTENT_TYPE.as_str()).unwrap_or_default();
    let is_labelled = content_type.contains("x-www-form-urlencoded") || scope.boundary().is_some();
    is_labelled && !json::looks_like(scope.body()) && scope.payload().is_none()
}
