//! Pull destinations. A consumer's poll gives its lane room, and each attempt that the scheduler then starts is a lease.
//!
//! Leases are written with their lane's marks, so they outlive the server. No consumer hears of a lease, or that its
//! report was taken, before that is on disk.
//!
//! After a rename, polls wait under the new name, and a lease stays under the name that it began under until it ends.

mod reply;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

pub use self::reply::Handout;
use super::attempt::Job;
use super::conclusion::{Conclusion, LeaseEnd};
use super::poll::{Poll, Refused, Reply};
use super::recovery::may_repeat;
use super::scheduler::{Cost, Start, Subject};
use crate::config::Config;
use crate::destination::pull::{Meaning, Receipt, Report};
use crate::model::{Name, Outcome, Record, Rename, Role, elapsed, random, rough};
use crate::store::queue::{Entry, leases, marks};
use crate::store::{Result, Tx, events};

/// How many polls may wait at one destination. Each holds a connection that a provider cannot have.
const MOST_POLLS: usize = 64;
/// The bodies in one reply. A larger event goes alone.
const REPLY_BYTES: usize = 4 << 20;
/// A lease that ran out while no server was there gets this long for its result, or its `timeout` if that is shorter.
const AFTER_RESTART: Duration = Duration::from_secs(10);

const UNKNOWN: &str = "this destination has no such lease, or it is finished; nothing has changed";

struct Lease {
    stored: leases::Lease,
    until: Instant,
    entry: Entry,
    event: Record,
    /// As it was when the lease began.
    config: Arc<Config>,
}

#[derive(Default)]
struct Lane {
    polls: VecDeque<Poll>,
    leases: BTreeMap<u64, Lease>,
}

/// The answer to a consumer's reports.
struct Receipts {
    reply: oneshot::Sender<Vec<Receipt>>,
    receipts: Vec<Receipt>,
    /// It is sent once these have been recorded.
    lanes: BTreeSet<Name>,
}

/// A lease that is over.
pub struct Ended {
    pub lane: Name,
    /// `None` if it had run out before, and so is not in flight.
    pub seq: Option<u64>,
    pub conclusion: Conclusion,
}

#[derive(Default)]
pub struct Pulls {
    lanes: HashMap<Name, Lane>,
    receipts: Vec<Receipts>,
    is_stopping: bool,
}

impl Pulls {
    /// Takes over the leases that the last server left. Returns them for the scheduler.
    pub fn restore(&mut self, tx: &Tx, now: Instant, config: &Arc<Config>) -> Result<Vec<(Name, Start)>> {
        let mut marked: HashMap<_, _> =
            marks::entries(tx)?.into_iter().map(|entry| ((entry.lane.clone(), entry.seq), entry)).collect();
        let mut starts = Vec::new();
        for (lane, stored) in leases::stored(tx)? {
            let Some(destination) = config.destinations.get(&lane) else { continue };
            for stored in stored {
                let entry = marked.remove(&(lane.clone(), stored.seq));
                let Some((entry, event)) = entry.zip(events::record(tx, stored.seq)?) else { continue };
                let until = now + elapsed(tx.now, stored.until).max(AFTER_RESTART).min(destination.timeout);
                let (subject, source, entity) = (Subject::Event(entry.seq), event.source.clone(), event.entity.clone());
                starts.push((lane.clone(), Start { subject, source, entity, cost: Cost::default(), probes: None }));
                let lease = Lease { stored, until, entry, event, config: config.clone() };
                self.lanes.entry(lane.clone()).or_default().leases.insert(lease.entry.seq, lease);
            }
        }
        Ok(starts)
    }

    /// Has `poll` wait for leases. Returns the untaken offers of an earlier poll of the same name, which end here.
    pub fn poll(&mut self, tx: &Tx, now: Instant, config: &Config, name: &Name, poll: Poll) -> Vec<Ended> {
        let name = present_name(config, name);
        let is_its_own =
            |name: &Option<String>| name.as_ref().is_some_and(|it| !it.is_empty()) && *name == poll.offers_to;
        let mut ended = Vec::new();
        for name in config.names_of(Role::Destination, name) {
            let leases = self.lanes.get_mut(name).map(|lane| &mut lane.leases).into_iter();
            let lost = leases.flat_map(|all| all.extract_if(.., |_, lease| is_its_own(&lease.stored.offered_to)));
            ended.extend(lost.map(|(_, lease)| lease.run_out(tx)));
        }
        let lane = self.lanes.entry(name.clone()).or_default();
        lane.polls.retain(|earlier| !earlier.reply.is_closed());
        // An earlier poll of the same name is answered at once, with nothing.
        for earlier in lane.polls.iter_mut().filter(|it| is_its_own(&it.offers_to)) {
            earlier.max = 0;
            earlier.until = now;
        }
        if self.is_stopping {
            let _ = poll.reply.send(Err(Refused::Stopping));
        } else if lane.polls.len() >= MOST_POLLS && poll.until > now {
            let _ = poll.reply.send(Err(Refused::TooMany));
        } else {
            lane.polls.push_back(poll);
        }
        ended
    }

    /// Has the polls that wait under a former name wait under the present one.
    pub fn follow_renames(&mut self, config: &Config) {
        for Rename { from, to, .. } in config.renames().iter().filter(|it| it.role == Role::Destination) {
            if let Some(polls) = self.lanes.get_mut(from).map(|lane| std::mem::take(&mut lane.polls)) {
                self.lanes.entry(to.clone()).or_default().polls.extend(polls);
            }
        }
    }

    /// Also returns the lanes that must be [recorded](Self::recorded) before `reply` is answered.
    pub fn report(
        &mut self,
        tx: &Tx,
        now: Instant,
        config: &Arc<Config>,
        name: &Name,
        reports: Vec<Report>,
        reply: oneshot::Sender<Vec<Receipt>>,
    ) -> (Vec<Ended>, BTreeSet<Name>) {
        let name = present_name(config, name);
        let (mut ended, mut receipts, mut lanes) = (Vec::new(), Vec::new(), BTreeSet::from([name.clone()]));
        for report in reports {
            let lease = report.lease.clone();
            let settled = report.meaning().and_then(|meaning| {
                let seq = lease.split('-').next().and_then(|seq| seq.parse().ok()).ok_or(UNKNOWN)?;
                let is_holder = |it: &Lane| it.leases.get(&seq).is_some_and(|it| it.stored.id == lease);
                let mut names = config.names_of(Role::Destination, name);
                let Some(holder) = names.find(|name| self.lanes.get(*name).is_some_and(is_holder)) else {
                    return settle_late(tx, now, config, name, (seq, &lease), meaning).map(Some);
                };
                lanes.insert(holder.into());
                Ok(self.lanes.get_mut(holder).and_then(|lane| lane.settle(tx, now, seq, meaning)))
            });
            let error = settled.map(|end| ended.extend(end)).err();
            receipts.push(Receipt { lease, ok: error.is_none(), error: error.map(str::to_owned) });
        }
        self.receipts.push(Receipts { reply, receipts, lanes: lanes.clone() });
        (ended, lanes)
    }

    /// Ends the lease `id`, whose event could not be put into its reply.
    pub fn fail(&mut self, tx: &Tx, name: &Name, id: &str, outcome: Outcome) -> Option<Ended> {
        let (_, lease) = self.lanes.get_mut(name)?.leases.extract_if(.., |_, lease| lease.stored.id == id).next()?;
        Some(lease.end(tx, outcome, None))
    }

    pub fn run_out(&mut self, tx: &Tx, now: Instant) -> Vec<Ended> {
        let over = self.lanes.values_mut().flat_map(|lane| lane.leases.extract_if(.., |_, lease| lease.until <= now));
        over.map(|(_, lease)| lease.run_out(tx)).collect()
    }

    /// How many deliveries each lane's polls would take.
    pub fn demand(&self) -> impl Iterator<Item = (&Name, usize)> {
        let wanted = |lane: &Lane| lane.polls.iter().filter(|it| !it.reply.is_closed()).map(|it| it.max).sum();
        self.lanes.iter().map(move |(name, lane)| (name, wanted(lane)))
    }

    /// Shares `jobs` among a lane's polls, the longest waiting first. What no reply has room for stays in `jobs`.
    pub fn lease(
        &mut self,
        tx: &Tx,
        now: Instant,
        config: &Arc<Config>,
        name: &Name,
        jobs: &mut VecDeque<Job>,
    ) -> Vec<Handout> {
        let lane = self.lanes.entry(name.clone()).or_default();
        let mut handouts = Vec::new();
        let timeout = config.destinations[name].timeout;
        while !jobs.is_empty()
            && let Some(at) = lane.polls.iter().position(|poll| poll.max > 0 && !poll.reply.is_closed())
        {
            let poll = lane.polls.remove(at).expect("it was just found");
            let (mut leased, mut bytes) = (Vec::new(), 0);
            while leased.len() < poll.max
                && let Some(job) = jobs.pop_front_if(|job| bytes == 0 || bytes + job.record.bytes() <= REPLY_BYTES)
            {
                bytes += job.record.bytes().max(1);
                let (seq, offered_to) = (job.record.seq, poll.offers_to.clone());
                let id = format!("{seq}-{:016x}", u64::from_le_bytes(random()));
                let stored =
                    leases::Lease { id: id.clone(), seq, started_at: tx.now, until: tx.now + timeout, offered_to };
                let (entry, event) = (job.entry.clone().expect("a state is never pulled"), job.record.clone());
                lane.leases.insert(seq, Lease { stored, until: now + timeout, entry, event, config: config.clone() });
                leased.push((id, job));
            }
            handouts.push(Handout { lane: name.clone(), poll, leased });
        }
        handouts
    }

    /// Undoes [`lease`](Self::lease) after a rollback. Returns the jobs.
    pub fn take_back(&mut self, Handout { lane, poll, leased }: Handout) -> Vec<Job> {
        let lane = self.lanes.entry(lane).or_default();
        lane.polls.push_front(poll);
        for (_, job) in &leased {
            lane.leases.remove(&job.record.seq);
        }
        leased.into_iter().map(|(_, job)| job).collect()
    }

    pub fn save(&self, tx: &Tx, name: &Name) -> Result<()> {
        let Some(lane) = self.lanes.get(name).filter(|lane| !lane.leases.is_empty()) else { return Ok(()) };
        leases::set(tx, name, lane.leases.values().map(|lease| &lease.stored))
    }

    /// Answers the reports that were waiting only for this lane to be on disk.
    pub fn recorded(&mut self, name: &Name) {
        let is_due = |it: &mut Receipts| it.lanes.remove(name) && it.lanes.is_empty();
        for Receipts { reply, receipts, .. } in self.receipts.extract_if(.., is_due) {
            let _ = reply.send(receipts);
        }
    }

    /// Answers the polls that had waited long enough when the last claim was made.
    pub fn end_polls(&mut self, claimed_at: Instant) {
        for lane in self.lanes.values_mut() {
            while let Some(at) = lane.polls.iter().position(|poll| poll.until <= claimed_at || self.is_stopping)
                && let Some(poll) = lane.polls.remove(at)
            {
                let _ = poll.reply.send(Ok(Reply::default()));
            }
        }
    }

    pub fn stop(&mut self) {
        self.is_stopping = true;
    }

    pub fn leased(&self, name: &str) -> usize {
        self.lanes.get(name).map_or(0, |lane| lane.leases.len())
    }

    /// When a poll or a lease next runs out.
    pub fn due_at(&self) -> Option<Instant> {
        let ends =
            |lane: &Lane| lane.polls.iter().map(|it| it.until).chain(lane.leases.values().map(|it| it.until)).min();
        self.lanes.values().filter_map(ends).min()
    }
}

fn present_name<'a>(config: &'a Config, name: &'a Name) -> &'a Name {
    config.renamed(Role::Destination, name).unwrap_or(name)
}

impl Lane {
    /// Applies a consumer's report on the lease of `seq`.
    fn settle(&mut self, tx: &Tx, now: Instant, seq: u64, meaning: Meaning) -> Option<Ended> {
        if let Meaning::Ended(outcome) = meaning {
            return self.leases.remove(&seq).map(|lease| lease.end(tx, outcome, None));
        }
        let lease = self.leases.get_mut(&seq)?;
        if lease.stored.offered_to.take().is_some() {
            let timeout = lease.config.destinations[&lease.entry.lane].timeout;
            (lease.until, lease.stored.until) = (now + timeout, tx.now + timeout);
        }
        None
    }
}

/// Applies a result for a lease that may have run out and left its delivery `unknown`. The error tells the consumer why
/// nothing has changed.
fn settle_late(
    tx: &Tx,
    now: Instant,
    config: &Arc<Config>,
    name: &Name,
    (seq, id): (u64, &str),
    meaning: Meaning,
) -> std::result::Result<Ended, &'static str> {
    let (Meaning::Ended(outcome), true) = (meaning, config.destinations.contains_key(name)) else {
        return Err(UNKNOWN);
    };
    let unreadable = |_| "hookbox cannot read it now";
    let mut lapsed = config.names_of(Role::Destination, name).map(|name| leases::lapsed(tx, seq, &name.into(), id));
    let (entry, started_at) = lapsed.find_map(Result::transpose).ok_or(UNKNOWN)?.map_err(unreadable)?;
    let (entry, event) = (Entry { lane: name.clone(), ..entry }, events::record(tx, seq).map_err(unreadable)?);
    let event = event.ok_or(UNKNOWN)?;
    let stored = leases::Lease { id: id.to_owned(), seq, started_at, until: tx.now, offered_to: None };
    let lease = Lease { stored, until: now, entry, event, config: config.clone() };
    Ok(Ended { seq: None, ..lease.end(tx, outcome, Some(LeaseEnd::Late(id.to_owned()))) })
}

impl Lease {
    fn run_out(self, tx: &Tx) -> Ended {
        if self.stored.offered_to.is_some() {
            return self.end(tx, Outcome::Unreachable("it was offered to a consumer, and not taken".into()), None);
        }
        let timeout = self.config.destinations[&self.entry.lane].timeout;
        let (cause, id) = (format!("timeout: its lease had no result in {}", rough(timeout)), self.stored.id.clone());
        self.end(tx, Outcome::NoAnswer(cause), Some(LeaseEnd::RanOut(id)))
    }

    fn end(self, tx: &Tx, outcome: Outcome, how: Option<LeaseEnd>) -> Ended {
        let Self { stored, entry, event, config, .. } = self;
        let (lane, seq) = (entry.lane.clone(), entry.seq);
        // Only a failure needs the request's method. If that cannot be read, not repeating is the safe choice.
        let is_success = matches!(&outcome, Outcome::Answered(answer) if answer.status.is_success());
        let may_repeat = !is_success && may_repeat(tx, &config, seq, &lane).unwrap_or(false);
        let timing = (stored.started_at, elapsed(stored.started_at, tx.now));
        let conclusion = Conclusion::of_attempt(entry, event, outcome, &config, may_repeat, false, timing);
        Ended { lane, seq: Some(seq), conclusion: conclusion.ending_lease(how) }
    }
}
