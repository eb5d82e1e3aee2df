//! Mercado Pago signs a resource's ID, a request ID and the time, but not the body.

use super::in_body;
use super::message::Message;
use crate::model::Request;
use crate::provider::edit::set_parameter;
use crate::template::json::{Pointer, Unreadable};
use crate::template::{Names, Scope, form};

const ID: &str = "data.id";

/// Its own SDKs disagree on whether the ID is signed as sent or in lower case.
pub(super) fn messages(scope: &Scope, timestamp: &[u8]) -> Result<Vec<Message<'static>>, String> {
    let request = scope.request();
    if form::fields(request.query.as_bytes()).filter(|(name, _)| **name == *ID.as_bytes()).count() > 1 {
        return Err(format!("the query has {ID} more than once"));
    }
    let id = scope.query(ID).unwrap_or_default();
    if id_in_body(scope)?.is_some_and(|unsigned| !unsigned.eq_ignore_ascii_case(&id)) {
        return Err(format!("the body's {ID} is not the signed one in the query"));
    }
    let request_id = request.header("x-request-id").unwrap_or_default().as_bytes();
    let message = |id: &[u8]| {
        let pieces = [(&b"id:"[..], id), (b"request-id:", request_id), (b"ts:", timestamp)];
        let present = pieces.into_iter().filter(|(_, value)| !value.is_empty());
        present.map(|(name, value)| [name, value, b";"].concat().into()).collect()
    };
    Ok(vec![message(&id), message(&id.to_ascii_lowercase())])
}

pub(super) fn copy_id_to_query(request: &mut Request) {
    if let Ok(Some(id)) = id_in_body(&Scope::of_request(request, &request.body, Names::default())) {
        set_parameter(request, ID, &id);
    }
}

fn id_in_body(scope: &Scope) -> Result<Option<Vec<u8>>, String> {
    let body = match scope.document() {
        Ok(document) => document.root(),
        // The application could still read an ID there.
        Err(why @ Unreadable::TooDeep) => return Err(format!("{why}, so its {ID} cannot be compared")),
        Err(Unreadable::Syntax(_)) => return Ok(None),
    };
    Ok(in_body::sole(body, &"/data/id".parse::<Pointer>()?)?.map(Vec::from))
}
