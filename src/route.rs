//! Which destinations want an event.

use std::sync::Arc;

use bytes::Bytes;
use wildmatch::WildMatch;

use crate::model::{Item, Name, Place, Request};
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

    pub fn has_conditions(&self) -> bool {
        !self.conditions.is_empty()
    }

    fn takes_type(&self, kind: &str) -> bool {
        self.types.is_empty() || Item::type_names(kind).any(|name| any_matches(&self.types, name))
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
    /// If not, a [`Router`] never looks at the request.
    pub fn read_the_request(&self) -> bool {
        self.0.iter().any(|rule| rule.has_conditions())
    }

    /// For the items of one request. `plain` is its body after inflating.
    pub fn router<'a>(&'a self, request: &'a Request, plain: &'a Bytes, names: Names<'a>) -> Router<'a> {
        Router { routes: self, plain, names, scope: Scope::of_request(request, plain, names) }
    }
}

/// Routes the items of one request, and parses its body at most once for all of them.
pub struct Router<'a> {
    routes: &'a Routes,
    plain: &'a Bytes,
    names: Names<'a>,
    scope: Scope<'a>,
}

impl Router<'_> {
    pub fn destinations(&mut self, kind: &str, place: &Place) -> Vec<Name> {
        let names = Names { kind, ..self.names };
        let wanted_in = |scope: &Scope| {
            let wanting = self.routes.0.iter().filter(|rule| rule.takes_type(kind) && rule.holds(scope));
            wanting.map(|rule| rule.destination.clone()).collect()
        };
        if self.routes.read_the_request() {
            self.scope.narrow_to(place, names);
        }
        let destinations = wanted_in(&self.scope);
        if !self.scope.needs_envelope() {
            return destinations;
        }
        let narrowed = Request { body: place.envelope(self.plain), ..self.scope.request().clone() };
        wanted_in(&Scope::of_event(&narrowed, place.item_at, names))
    }
}
