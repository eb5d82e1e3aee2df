//! Which destinations want an event.

use std::cell::LazyCell;
use std::sync::Arc;

use bytes::Bytes;
use wildmatch::WildMatch;

use crate::model::{Name, Place, Request};
use crate::template::{Names, Scope, Template};

/// A destination's `types` and `match`.
pub struct Rule {
    destination: Name,
    types: Vec<WildMatch>,
    conditions: Vec<(Template, Vec<WildMatch>)>,
}

impl Rule {
    pub fn new(destination: Name, types: &[String], conditions: Vec<(Template, Vec<String>)>) -> Self {
        let globs = |patterns: &[String]| patterns.iter().map(|pattern| WildMatch::new(pattern)).collect();
        let conditions = conditions.into_iter().map(|(template, patterns)| (template, globs(&patterns))).collect();
        Self { destination, types: globs(types), conditions }
    }

    fn takes_type(&self, kind: &str) -> bool {
        self.types.is_empty() || any_matches(&self.types, kind)
    }

    /// A template with an absent part matches nothing, not even `*`.
    fn holds(&self, scope: &Scope) -> bool {
        self.conditions
            .iter()
            .all(|(template, globs)| template.render(scope).is_some_and(|text| any_matches(globs, &text)))
    }
}

fn any_matches(globs: &[WildMatch], text: &str) -> bool {
    globs.iter().any(|glob| glob.matches(text))
}

/// The rules of every destination that lists one source.
#[derive(Default)]
pub struct Routes(pub Vec<Arc<Rule>>);

impl Routes {
    /// If not, [`destinations`](Self::destinations) never looks at the request.
    pub fn read_the_request(&self) -> bool {
        self.0.iter().any(|rule| !rule.conditions.is_empty())
    }

    /// `plain` is the request's body after inflating.
    pub fn destinations(&self, names: Names, request: &Request, plain: &Bytes, place: &Place) -> Vec<Name> {
        let narrowed = LazyCell::new(|| request.narrowed(plain, place));
        let scope = LazyCell::new(|| Scope::of_event(&narrowed, place.item_at, names));
        let wants =
            |rule: &&Arc<Rule>| rule.takes_type(names.kind) && (rule.conditions.is_empty() || rule.holds(&scope));
        self.0.iter().filter(wants).map(|rule| rule.destination.clone()).collect()
    }
}
