//! Sending volatile states: each changed slot's latest value, one at a time, with no retry and no record.

use std::sync::Arc;
use std::time::Instant;

use super::Shared;
use super::slots::Slots;
use super::transport::Link;
use crate::inbox::{Inbox, Opened};
use crate::model::Outcome;
use crate::store::queue;
use crate::store::states::{self, StoredState};

/// Whatever holds states back (a pause, an outage, the rate) ends with a claim, and a claim signals again.
pub async fn forward(slots: Arc<Slots>, shared: Arc<Shared>) {
    while !slots.state().is_closed() {
        slots.states_waiting.notified().await;
        let link = slots.state().link.clone();
        if link.destination.is_http() && may_send(&slots, &link) {
            send_all(&slots, &link, &shared.inbox).await;
        }
    }
}

fn may_send(slots: &Slots, link: &Arc<Link>) -> bool {
    let state = slots.state();
    let is_current = !state.is_closed() && Arc::ptr_eq(link, &state.link);
    is_current && state.gate.down_cause().is_none() && state.gate.room(Instant::now(), 0, false) > 0
}

async fn send_all(slots: &Slots, link: &Arc<Link>, inbox: &Inbox) {
    let store = &inbox.store;
    let mut ready = link.connect().await;
    // Connected first, so that a value waits out an outage.
    while ready.failure().is_none() {
        let (name, may_send) = (slots.name.clone(), may_send(slots, link));
        let next = store.write(move |tx| {
            tx.wake(&name);
            if may_send && !queue::is_paused(tx, &name)? { states::take_unsent(tx, &name) } else { Ok(None) }
        });
        let Ok(Some(StoredState { record, received })) = next.await else { return };
        slots.state().gate.count_against_rate(Instant::now());
        let failure = match link.send(&mut ready, &link.parcel(&record, &Opened::new(received), store.now())).await {
            Outcome::Answered { status, .. } if !status.is_success() => status.to_string(),
            Outcome::Rejected(cause) | Outcome::NoAnswer(cause) => cause,
            Outcome::NotSent(cause) => {
                let name = slots.name.clone();
                drop(store.write(move |tx| states::mark_unsent(tx, &name, record.seq)));
                return slots.state().gate.connect_failed(Instant::now(), cause);
            }
            _ => continue,
        };
        inbox.activity.state_dropped(&record.source, &slots.name, &failure);
    }
    slots.state().gate.connect_failed(Instant::now(), ready.failure().unwrap_or_default().to_owned());
}
