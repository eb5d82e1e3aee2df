//! Telling a request that tries to prove itself, rightly or wrongly, from a scanner's.

use http::header::AUTHORIZATION;

use super::{in_body, signature, token};
use crate::model::Request;
use crate::provider::Provider;
use crate::provider::preset::Verify;
use crate::template::{Names, Scope};

impl Provider {
    /// Whether the request has a signature or token where this provider puts one, and in that form.
    pub fn carries_proof(&self, request: &Request) -> bool {
        let scope = Scope::of_request(request, &request.body, Names::default());
        self.auth.checks.iter().any(|check| check.is_carried(&scope))
    }

    /// The same by headers that only this provider sends. Any program may send `Authorization`.
    pub fn recognises(&self, request: &Request) -> bool {
        let is_own = |check: &&Verify| {
            check.header.as_ref().is_some_and(|it| it.name != AUTHORIZATION && request.headers.contains_key(&it.name))
        };
        let mut own = self.auth.checks.iter().filter(is_own);
        own.any(|check| check.is_carried(&Scope::of_request(request, &[], Names::default())))
    }
}

impl Verify {
    pub(super) fn is_carried(&self, scope: &Scope) -> bool {
        match (self.is_token(), self.field.is_empty()) {
            (_, false) => in_body::verify_each(self, scope, |item| in_body::proofs(self, item).map(drop)).is_ok(),
            (true, true) => !token::readings(self, scope).is_empty(),
            (false, true) => signature::entries(self, scope.request()).any(|it| signature::decode(self, it).is_some()),
        }
    }
}
