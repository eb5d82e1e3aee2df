//! The scheduler's four invariants, over seeded random histories against a plain model of the queue.

use std::collections::BTreeMap;

use http::StatusCode;
use proptest::prelude::*;

use super::signal::Failure;
use super::*;

const DESCRIPTORS: usize = 12;
const LANES: [&str; 4] = ["a", "b", "partners", "pulled"];
/// The account's room, and what each idle lane is guaranteed beyond it.
const MOST_MEMORY: usize = (80 << 20) + LANES.len() * (128 << 10);

#[derive(Clone, Debug)]
enum Happening {
    Arrive {
        count: usize,
        source: &'static str,
        cost: Cost,
    },
    Pause(bool),
    Configure {
        concurrency: usize,
        interval: Option<u64>,
    },
    /// The probe or the close that is under way ends.
    Connect(bool),
    End(Signal),
    /// Consumers are waiting for this many.
    Demand(usize),
    Wait(u64),
}

fn happening() -> impl Strategy<Value = Happening> {
    let bytes = || prop::sample::select(vec![1_000, 1_000, 900_000, 30 << 20]);
    let shared = prop::option::of(0..3_i64).prop_map(|id| id.map(|id| (id, [5_000, 800_000, 20 << 20][id as usize])));
    let cost = (shared, bytes()).prop_map(|(shared, own)| Cost { shared, own });
    let trouble = prop::sample::select(vec![
        Signal::Refused(StatusCode::NOT_FOUND),
        Signal::TooFast { retry_after: None },
        Signal::Failed(Failure::NoAnswer("reset".into())),
        Signal::Failed(Failure::Gateway { status: StatusCode::BAD_GATEWAY, retry_after: None }),
        Signal::Failed(Failure::Unavailable("locked".into())),
        Signal::Unreachable("refused".into()),
        Signal::Nothing,
    ]);
    prop_oneof![
        3 => (1..12_usize, prop::sample::select(vec!["shop", "till"]), cost)
            .prop_map(|(count, source, cost)| Happening::Arrive { count, source, cost }),
        1 => prop::bool::weighted(0.3).prop_map(Happening::Pause),
        1 => (1..10_usize, prop::option::weighted(0.3, 100..900_u64))
            .prop_map(|(concurrency, interval)| Happening::Configure { concurrency, interval }),
        4 => prop::bool::weighted(0.8).prop_map(Happening::Connect),
        6 => Just(Happening::End(Signal::Working)),
        6 => trouble.prop_map(Happening::End),
        2 => (0..12_usize).prop_map(Happening::Demand),
        3 => (0..6_000_u64).prop_map(Happening::Wait),
    ]
}

#[derive(Default)]
struct ModelLane {
    limits: Limits,
    is_paused: bool,
    is_connected: bool,
    demand: usize,
    waiting: BTreeMap<u64, (Name, Cost)>,
    in_flight: BTreeMap<u64, (Name, Cost)>,
    task: Option<Task>,
    last_start: Option<Instant>,
}

struct World {
    scheduler: Scheduler,
    lanes: BTreeMap<Name, ModelLane>,
    now: Instant,
    last_seq: u64,
}

impl World {
    fn new() -> Self {
        let lanes = LANES.map(|name| (name.into(), ModelLane::default())).into();
        let mut world = Self { scheduler: Scheduler::new(DESCRIPTORS), lanes, now: Instant::now(), last_seq: 0 };
        for name in LANES {
            world.apply(&name.into(), Happening::Configure { concurrency: 8, interval: None });
            world.apply(&name.into(), Happening::Pause(false));
        }
        world
    }

    fn apply(&mut self, name: &Name, happening: Happening) {
        let (lane, now) = (self.lanes.get_mut(name).unwrap(), self.now);
        let event = match happening {
            Happening::Arrive { count, source, cost } => {
                lane.waiting.extend((1..=count as u64).map(|n| (self.last_seq + n, (source.into(), cost))));
                self.last_seq += count as u64;
                Some(Event::Woken)
            }
            Happening::Pause(is_paused) => {
                lane.is_paused = is_paused;
                Some(Event::Enabled(!is_paused))
            }
            Happening::Configure { concurrency, interval } => {
                let (interval, second) = (interval.map(Duration::from_millis), Duration::from_secs(1));
                let limits = Limits {
                    concurrency,
                    interval,
                    wait_when_down: true,
                    longest_probe_gap: second,
                    longest_hold: second,
                    is_partners: **name == *"partners",
                    is_pulled: **name == *"pulled",
                };
                (lane.limits, lane.task, lane.is_connected, lane.last_start) = (limits, None, false, None);
                Some(Event::Configured(limits))
            }
            Happening::Connect(succeeds) => lane.task.take().map(|task| {
                lane.is_connected = succeeds && matches!(task, Task::Probe);
                match task {
                    Task::Probe => Event::Probed(if succeeds { Ok(()) } else { Err("refused".into()) }),
                    _ => Event::Closed,
                }
            }),
            Happening::End(signal) => lane.in_flight.pop_first().map(|(seq, (source, cost))| {
                self.scheduler.release(now, cost);
                lane.is_connected &= !matches!(signal, Signal::Unreachable(_));
                if matches!(signal, Signal::Unreachable(_) | Signal::Failed(_)) {
                    lane.waiting.insert(seq, (source, cost));
                }
                self.scheduler.handle(now, name, Event::Woken);
                let signal = if lane.limits.is_pulled { Signal::Nothing } else { signal };
                Event::Ended(Ended { subject: Subject::Event(seq), kind: "", is_replay: false, signal })
            }),
            Happening::Demand(demand) => {
                lane.demand = demand;
                Some(Event::Demand(demand))
            }
            Happening::Wait(millis) => {
                self.now += Duration::from_millis(millis);
                None
            }
        };
        event.into_iter().for_each(|event| self.scheduler.handle(now, name, event));
        self.run_tasks();
    }

    fn run_tasks(&mut self) {
        for name in self.scheduler.take_recovered() {
            self.scheduler.handle(self.now, &name, Event::Woken);
        }
        for (name, task) in self.scheduler.tasks(self.now) {
            match task {
                Task::Claim(claim) => self.claim(&name, &claim),
                task => assert!(self.lanes.get_mut(&name).unwrap().task.replace(task).is_none(), "two tasks at once"),
            }
        }
        self.scheduler.take_closed(self.now);
        let connected = self.lanes.values().filter(|lane| !lane.limits.is_pulled);
        assert!(connected.map(|lane| lane.in_flight.len()).sum::<usize>() <= DESCRIPTORS);
        assert!(self.memory_in_flight() <= self.scheduler.memory.used());
        assert!(self.scheduler.memory.used() <= MOST_MEMORY, "{} bytes in use", self.scheduler.memory.used());
    }

    fn memory_in_flight(&self) -> usize {
        let costs = || self.lanes.values().flat_map(|lane| lane.in_flight.values()).map(|(_, cost)| cost);
        let shared: BTreeMap<_, _> = costs().filter_map(|cost| cost.shared).collect();
        costs().map(|cost| cost.own).sum::<usize>() + shared.values().sum::<usize>()
    }

    fn claim(&mut self, name: &Name, claim: &Claim) {
        let (lane, now) = (self.lanes.get_mut(name).unwrap(), self.now);
        let is_wanted = if lane.limits.is_pulled { claim.room <= lane.demand } else { lane.is_connected };
        assert!(!lane.is_paused && is_wanted, "a claim for a lane that may not send");
        let is_out = matches!(self.scheduler.condition(now, name).unwrap().down, Some(Down::Failing(_)));
        assert!(!is_out || (claim.is_only_probing && claim.probes.len() <= 1), "more than a probe in an outage");

        let probes = claim.probes.iter().filter(|probe| !probe.search.needs_new_type).filter_map(|probe| {
            let fits = |source: &Name| probe.source.as_ref().is_none_or(|wanted| wanted == source);
            let (seq, _) = lane.waiting.iter().rfind(|(_, (source, _))| fits(source))?;
            Some((*seq, Some(probe.source.clone())))
        });
        let may_go = |source: &Name| !claim.is_only_probing && !self.scheduler.is_holding(name, source);
        let others = lane.waiting.iter().filter(|(_, (source, _))| may_go(source)).map(|(seq, _)| (*seq, None));
        let offers: Vec<_> = probes.chain(others).take(claim.room).collect();
        let mut has_more = offers.len() == claim.room;
        for (seq, probes) in offers {
            let (source, cost) = lane.waiting[&seq].clone();
            let start = Start { subject: Subject::Event(seq), source, entity: None, cost, probes };
            if !self.scheduler.start(now, name, start) {
                has_more = true;
                break;
            }
            lane.in_flight.extend(lane.waiting.remove_entry(&seq));
            assert!(lane.in_flight.len() <= lane.limits.concurrency);
            lane.demand = lane.demand.saturating_sub(1);
            if let Some((last, interval)) = lane.last_start.replace(now).zip(lane.limits.interval) {
                // A late timer may be made up for, by 50 ms at most.
                assert!(now - last + Duration::from_millis(50) >= interval, "faster than its rate");
            }
        }
        self.scheduler.handle(now, name, Event::Demand(lane.demand));
        self.scheduler.handle(now, name, Event::Claimed { due_at: has_more.then_some(now), charged: 0 });
    }

    /// Everything works from now on, and time moves only to the scheduler's own timers.
    fn heal(&mut self) {
        let names: Vec<_> = self.lanes.keys().cloned().collect();
        names.iter().for_each(|name| self.apply(name, Happening::Pause(false)));
        for _ in 0..20_000 {
            self.apply(&"pulled".into(), Happening::Demand(5));
            let busy = self.lanes.iter().find(|(_, lane)| lane.task.is_some() || !lane.in_flight.is_empty());
            if let Some(name) = busy.map(|(name, _)| name.clone()) {
                self.apply(&name, Happening::Connect(true));
                self.apply(&name, Happening::End(Signal::Working));
            } else if self.lanes.values().all(|lane| lane.waiting.is_empty()) {
                return;
            } else {
                self.now = self.now.max(self.scheduler.due_at().expect("deliveries wait, and nothing will wake them"));
                self.run_tasks();
            }
        }
        panic!("the queue never drains");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, ..crate::model::seeded() })]

    #[test]
    fn limits_hold_throughout_and_nothing_waits_for_ever(
        history in prop::collection::vec((prop::sample::select(&LANES[..]), happening()), 0..300)
    ) {
        let mut world = World::new();
        for (name, happening) in history {
            world.apply(&name.into(), happening);
        }
        world.heal();
        world.scheduler.take_closed(world.now + Duration::from_secs(2));
        prop_assert_eq!(world.scheduler.memory.used(), 0);
        prop_assert_eq!(world.scheduler.free_descriptors, DESCRIPTORS);
    }
}

#[test]
fn idle_lanes_have_no_timer() {
    let (mut scheduler, now) = (Scheduler::new(DESCRIPTORS), Instant::now());
    for name in (0..10_000).map(|number| Name::from(number.to_string())) {
        scheduler.handle(now, &name, Event::Configured(Limits { concurrency: 8, ..Limits::default() }));
        scheduler.handle(now, &name, Event::Enabled(true));
        scheduler.handle(now, &name, Event::Probed(Ok(())));
        scheduler.handle(now, &name, Event::Claimed { due_at: None, charged: 0 });
    }
    assert_eq!(scheduler.due_at(), None);
}
