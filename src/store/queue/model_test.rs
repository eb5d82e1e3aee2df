//! The queue against a plain model, over seeded random histories.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::time::Duration;

use proptest::prelude::*;
use rusqlite::Connection;

use super::*;
use crate::model::{EventId, Origin, Reason, Received, Request};
use crate::store::arrivals::{self, NewEvent, NewEvents};
use crate::store::requests::Packed;
use crate::store::{DataDir, events, keys, numbering, open, totals};

const HOUR: Duration = Duration::from_hours(1);

/// An index picks among whatever is there at the time.
#[derive(Clone, Debug)]
enum Step {
    Arrive { entity: Option<u8> },
    Attempt(prop::sample::Index, Next),
    Park(prop::sample::Index),
    Unpark,
    Replay(prop::sample::Index),
    Discard(prop::sample::Index),
    Order(bool),
    WaitAnHour,
}

fn step() -> impl Strategy<Value = Step> {
    let ends = vec![Next::Delivered, Next::Dead(Reason::Rejected), Next::Retry(HOUR), Next::Wait(Duration::ZERO)];
    prop_oneof![
        4 => prop::option::weighted(0.8, 0..3_u8).prop_map(|entity| Step::Arrive { entity }),
        6 => (any::<prop::sample::Index>(), prop::sample::select(ends)).prop_map(|(at, next)| Step::Attempt(at, next)),
        1 => any::<prop::sample::Index>().prop_map(Step::Park),
        1 => Just(Step::Unpark),
        2 => any::<prop::sample::Index>().prop_map(Step::Replay),
        1 => any::<prop::sample::Index>().prop_map(Step::Discard),
        1 => any::<bool>().prop_map(Step::Order),
        1 => Just(Step::WaitAnHour),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    No,
    ForRetry,
    ForSource,
}

struct Modelled {
    entity: Option<u8>,
    status: Status,
    wait: Wait,
}

#[derive(Default)]
struct Model {
    deliveries: BTreeMap<u64, Modelled>,
    is_ordered: bool,
}

impl Model {
    fn due(&self) -> Vec<u64> {
        let mut entities = BTreeSet::new();
        let pending = self.deliveries.iter().filter(|(_, it)| it.status == Status::Pending);
        let first =
            pending.filter(|(_, it)| it.entity.is_none_or(|entity| entities.insert(entity)) || !self.is_ordered);
        first.filter(|(_, it)| it.wait == Wait::No).map(|(seq, _)| *seq).collect()
    }

    fn end(&mut self, wait: Wait) {
        self.deliveries.values_mut().filter(|it| it.wait == wait).for_each(|it| it.wait = Wait::No);
    }
}

/// What a claim with unlimited room would send.
fn due(tx: &Tx, app: &Name) -> Result<Vec<Entry>> {
    let (mut due, mut behind) = (Vec::new(), Vec::new());
    for phase in [Phase::Live, Phase::Early, Phase::Retry, Phase::Replay] {
        scan(tx, app, Scan::Oldest(phase), |entry| {
            let is_behind = order::sorting(tx, app)?.is_some() && order::has_earlier(tx, &entry)?;
            if is_behind { &mut behind } else { &mut due }.push(entry);
            Ok(ControlFlow::Continue(()))
        })?;
    }
    behind.iter().try_for_each(|entry| set_aside(tx, entry.seq, app, Phase::Behind))?;
    due.sort_by_key(|entry| entry.seq);
    Ok(due)
}

fn arrive(tx: &mut Tx, app: &Name, entity: Option<u8>) -> Result<u64> {
    let seq = numbering::next_seq(tx)?;
    let (key, entity) = (seq.to_string(), entity.map(|entity| entity.to_string()));
    let (id, destinations) = (EventId::new("shop", "", &key), [app.clone()].into());
    let (kind, occurred_at, fingerprint, place, undecided) = Default::default();
    let event = NewEvent { id, key, kind, entity, occurred_at, fingerprint, place, destinations, undecided };
    let request = Packed::new(Received { request: Request::default(), origin: Origin::default() });
    let arrival = NewEvents { request, plain_bytes: 0, events: vec![event], parent: None, note: None };
    arrivals::insert(tx, &"shop".into(), None, &arrival).map(|_| seq)
}

fn apply(tx: &mut Tx, model: &mut Model, app: &Name, step: Step) -> Result<()> {
    let (due, any) = (due(tx, app)?, Vec::from_iter(model.deliveries.keys().copied()));
    match step {
        Step::Arrive { entity } => {
            model
                .deliveries
                .insert(arrive(tx, app, entity)?, Modelled { entity, status: Status::Pending, wait: Wait::No });
        }
        Step::Attempt(at, next) if !due.is_empty() => {
            let modelled = model.deliveries.get_mut(&at.get(&due).seq).unwrap();
            match next {
                Next::Delivered => modelled.status = Status::Delivered,
                Next::Dead(_) => modelled.status = Status::Dead,
                Next::Retry(_) => modelled.wait = Wait::ForRetry,
                Next::Wait(_) => {}
            }
            assert_eq!(advance(tx, at.get(&due), next, None)?, Some(modelled.status));
        }
        Step::Park(at) if !due.is_empty() => {
            model.deliveries.get_mut(&at.get(&due).seq).unwrap().wait = Wait::ForSource;
            set_aside(tx, at.get(&due).seq, app, Phase::Parked)?;
        }
        Step::Unpark => {
            model.end(Wait::ForSource);
            while unpark(tx, app, |_| true)? {}
        }
        Step::Replay(at) if !any.is_empty() => {
            let modelled = model.deliveries.get_mut(at.get(&any)).unwrap();
            let stays_parked = modelled.status == Status::Pending && modelled.wait == Wait::ForSource;
            (modelled.status, modelled.wait) = (Status::Pending, if stays_parked { Wait::ForSource } else { Wait::No });
            let event = events::summary(tx, *at.get(&any))?.unwrap();
            assert!(replay(tx, &event, app, u64::MAX)?);
        }
        Step::Discard(at) if !any.is_empty() => {
            let modelled = model.deliveries.get_mut(at.get(&any)).unwrap();
            let is_open = matches!(modelled.status, Status::Pending | Status::Dead);
            modelled.status = if is_open { Status::Discarded } else { modelled.status };
            let event = events::summary(tx, *at.get(&any))?.unwrap();
            assert_eq!(discard(tx, &event, app, u64::MAX)?, is_open);
        }
        Step::Order(is_ordered) => {
            model.is_ordered = is_ordered;
            order::set_sortings(tx, is_ordered.then(|| (app.clone(), order::Sorting::Arrival)).into_iter().collect())?;
            while order::catch_up(tx, app)? {}
        }
        _ => {}
    }
    Ok(())
}

fn run(history: Vec<Step>) -> Result<()> {
    let (db, folder) = (Connection::open_in_memory()?, tempfile::tempdir().unwrap());
    db.execute_batch(&[open::SCHEMA, open::FIRST_ROWS].concat())?;
    let (dir, app) = (DataDir::new(folder.path()).unwrap(), Name::from("app"));
    let (mut model, mut now) = (Model::default(), Timestamp::UNIX_EPOCH + HOUR);
    let mut recent_keys = keys::Recent::default();
    for step in history {
        if matches!(step, Step::WaitAnHour) {
            now += HOUR;
            model.end(Wait::ForRetry);
        }
        let mut tx = Tx::new(&db, &dir, &mut recent_keys, now);
        tx.begin()?;
        apply(&mut tx, &mut model, &app, step)?;
        assert_eq!(Vec::from_iter(due(&tx, &app)?.iter().map(|entry| entry.seq)), model.due());
        tx.commit()?;

        let mut counts = BTreeMap::new();
        for (seq, Modelled { status, .. }) in &model.deliveries {
            assert_eq!(events::summary(&db, *seq)?.unwrap().status, *status);
            *counts.entry(*status).or_default() += 1;
        }
        assert_eq!(BTreeMap::from_iter(totals::deliveries(&db)?.iter().map(|it| (it.status, it.count))), counts);
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, ..crate::model::seeded() })]

    #[test]
    fn what_is_due_and_every_count_agree_with_the_model(history in prop::collection::vec(step(), 0..80)) {
        run(history).unwrap();
    }
}
