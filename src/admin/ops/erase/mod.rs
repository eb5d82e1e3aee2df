//! Erasing what senders have said, from the rows and then from the files.
//!
//! No stage relies on an earlier one but through the database. So running the same command again finishes one that was
//! cut short, although its events no longer match.

mod report;
mod traces;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::report::Erased;
use self::report::Left;
use crate::admin::{Admin, Error, Operation, Result};
use crate::model::{Event, Filter, Status};
use crate::store::search::Order;
use crate::store::{actions, erasure, events, queue, rewrite};

/// Events erased in one commit: a few milliseconds of the writer's time.
const PAGE: usize = 100;

/// One step of an erasure. [`Erase::complete`] runs them all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Erase {
    /// Seqs, ids or keys. With a filter as well, only those that match it.
    pub events: Vec<String>,
    pub filter: Filter,
    /// Events that have arrived since this revision are left alone, as in a replay.
    pub through: Option<u64>,
    /// The seqs of `events`.
    named: BTreeSet<u64>,
    last_seq: u64,
    stage: Stage,
    /// The states that a dry run has counted with their entity's events.
    counted_states: BTreeSet<u64>,
    log_id: Option<u64>,
    so_far: Erased,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Stage {
    #[default]
    Start,
    Events {
        after: u64,
    },
    States {
        after: u64,
    },
    Batches {
        after: u64,
    },
    Refused {
        after: i64,
    },
    Files,
    Done,
}

impl Erase {
    pub fn new(events: Vec<String>, filter: Filter) -> Self {
        Self { events, filter, so_far: Erased::new(), ..Self::default() }
    }

    /// The same erasure as a dry run.
    pub fn rehearsal(&self) -> Self {
        let mut rehearsal = self.clone();
        rehearsal.so_far.dry_run = true;
        rehearsal
    }

    /// Runs every step through `call`, and shows `progress` the sum so far.
    pub fn complete(
        mut self,
        call: impl Fn(Self) -> Result<Self>,
        mut progress: impl FnMut(&Erased),
    ) -> Result<Erased> {
        while self.stage != Stage::Done {
            self = call(self)?;
            progress(&self.so_far);
        }
        Ok(self.so_far)
    }

    /// Refuses what would erase more than was meant, before anything has changed.
    fn check(&self) -> Result<()> {
        if self.events.is_empty() && self.filter.is_empty() {
            return Err(Error::Usage(
                "say what to erase: an event, or a filter such as --find TEXT or --entity X".into(),
            ));
        }
        // After `--find $EMPTY`, the next flag is taken for the text.
        let is_flag = |text: &str| text.starts_with("--") || text == "-y";
        match self.filter.greps.iter().chain(&self.filter.finds).find(|text| text.trim().is_empty() || is_flag(text)) {
            Some(text) => Err(Error::Usage(format!("{text:?} is blank or a flag; give the text to look for"))),
            None => Ok(()),
        }
    }

    fn start(&mut self, admin: &Admin) -> Result<Stage> {
        self.check()?;
        admin.check_names(&self.filter)?;
        for name in &self.events {
            self.named.insert(admin.find_event(name, &self.filter)?);
            self.so_far.also_keys.extend(admin.is_also_a_key(name, &self.filter)?.then(|| name.clone()));
        }
        (self.so_far.through, self.last_seq) = admin.counted_extent(self.through)?;
        if !self.so_far.dry_run {
            let store = &admin.inbox.store;
            // A huge batch's deliveries must be in the queue, to be discarded there.
            while store.write(queue::queue_deferred).wait()? {}
            let entry = self.log_entry(admin);
            self.log_id = Some(store.write(move |tx| entry.log(tx, 0)).wait()?);
        }
        Ok(Stage::Events { after: 0 })
    }

    fn log_entry(&self, admin: &Admin) -> actions::Entry {
        let words: Vec<_> = self.named.iter().map(u64::to_string).chain([self.filter.to_string()]).collect();
        admin.log_entry(self.log_id, "erase", actions::without_text(words.join(" ").trim(), self.last_seq))
    }

    fn is_to_erase(&self, event: &Event) -> bool {
        event.erased_at.is_none() && event.revision <= self.so_far.through
    }

    /// Whether the command asks for this very event.
    fn selects(&self, admin: &Admin, seq: u64) -> Result<bool> {
        Ok((self.named.is_empty() || self.named.contains(&seq))
            && admin.page(&self.filter, seq..=seq, Order::OldestFirst, 1)?.events.iter().any(|it| self.is_to_erase(it)))
    }

    fn erase_events(&mut self, admin: &Admin, after: u64) -> Result<Stage> {
        if after >= self.last_seq {
            return Ok(Stage::States { after: 0 });
        }
        let seqs = (!self.named.is_empty()).then(|| self.named.iter().copied().collect());
        let filter = Filter { seqs, ..self.filter.clone() };
        let mut page = admin.page(&filter, after + 1..=self.last_seq, Order::OldestFirst, PAGE)?;
        page.events.retain(|event| self.is_to_erase(event));
        let states = traces::states_about(admin, &page.events)?;
        if self.so_far.dry_run {
            self.counted_states.extend(states);
            self.so_far.states = self.counted_states.len() as u64;
            self.count(admin, page.events)?;
        } else if !page.events.is_empty() {
            self.commit(admin, page.events.iter().map(|event| event.seq).collect(), states)?;
        }
        Ok(Stage::Events { after: page.next.unwrap_or(self.last_seq) })
    }

    fn count(&mut self, admin: &Admin, mut events: Vec<Event>) -> Result<()> {
        let store = &admin.inbox.store;
        while let Some(event) = events.pop() {
            self.so_far.events += 1;
            self.so_far.discarded += event.deliveries.iter().filter(|it| it.status <= Status::Pending).count() as u64;
            for seq in store.read(|db| erasure::offspring(db, event.seq))? {
                // One that matches is counted when its own turn comes.
                if !self.selects(admin, seq)? {
                    events.extend(store.read(|db| events::summary(db, seq))?.filter(|it| it.erased_at.is_none()));
                }
            }
        }
        Ok(())
    }

    fn commit(&mut self, admin: &Admin, seqs: Vec<u64>, states: Vec<u64>) -> Result<()> {
        let entry = self.log_entry(admin);
        let commit = admin.inbox.store.write(move |tx| {
            let (done, states) = (erasure::events(tx, seqs)?, erasure::states(tx, &states)?);
            entry.log(tx, done.events).map(|_| (done, states))
        });
        let (done, states) = commit.wait()?;
        self.so_far.events += done.events;
        self.so_far.discarded += done.discarded;
        self.so_far.states += states;
        Ok(())
    }

    /// This stage runs even if nothing has matched: an earlier erasure may have been cut short, or the events pruned.
    fn rewrite_files(&mut self, admin: &Admin) -> Result<Stage> {
        let (inbox, dir) = (&admin.inbox, admin.inbox.store.dir());
        let mut left = Vec::new();
        if !self.so_far.dry_run {
            inbox.store.write(|tx| actions::erase_text(tx)).wait()?;
            let results = [
                (dir.path().join("refused.db"), inbox.rewrite_refused()),
                (dir.database(), rewrite::database(&inbox.store, inbox.config().min_free)),
                (dir.wal(), rewrite::empty_wal(dir)),
            ];
            for (file, result) in results {
                let why = result.err().map(|error| format!("{error:#}, and run this again"));
                left.extend(why.map(|why| Left { file: file.display().to_string(), why }));
            }
        }
        let unlisted = |error| Error::Failed(format!("cannot look through {}: {error}", dir.path().display()));
        for (file, what) in rewrite::copies(dir).map_err(unlisted)? {
            left.push(Left { file, why: format!("it is {what}; delete it, or move it to your backups") });
        }
        self.so_far.left = left;
        Ok(Stage::Done)
    }
}

impl Operation for Erase {
    const NAME: &str = "erase";
    const MAY_TAKE_LONG: bool = true;
    type Output = Self;

    fn run(mut self, admin: &Admin) -> Result<Self> {
        self.stage = match self.stage {
            Stage::Start => self.start(admin)?,
            Stage::Events { after } => self.erase_events(admin, after)?,
            Stage::States { after } => self.erase_states(admin, after)?,
            Stage::Batches { after } => self.trim_batches(admin, after)?,
            Stage::Refused { after } => self.erase_refused(admin, after)?,
            Stage::Files => self.rewrite_files(admin)?,
            Stage::Done => Stage::Done,
        };
        Ok(self)
    }
}
