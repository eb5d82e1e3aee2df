//! An operator who replays, discards, prunes, pauses, takes backups and restores them, whether or not the server is up.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::books::{Breach, Item};
use super::{World, assert_sound};
use crate::support::{Output, Process, Value, eventually, rows, text};

/// A copy of the configuration that no reload rewrites.
pub const CONFIG: &str = "operator.toml";
/// For one command. A restore leaves thousands of dead letters.
const MOST_REPLAYED: usize = 200;
const MOST_DISCARDED: usize = 20;

pub struct Operator<'a> {
    pub world: &'a World,
    pub binary: PathBuf,
    pub folder: PathBuf,
}

impl Operator<'_> {
    /// Repeats `chore` until things calm down, resting `idleness` times as long as it works.
    pub fn keep_doing(&self, idleness: u32, mut chore: impl FnMut()) {
        let mut next = Instant::now();
        while !self.world.is_calm.load(SeqCst) && !self.world.is_over.load(SeqCst) {
            let started = Instant::now();
            if next <= started {
                let _between_restores = self.world.between_restores.read();
                chore();
                next = Instant::now() + (started.elapsed() * idleness).max(Duration::from_millis(250));
            }
            sleep(Duration::from_millis(20));
        }
    }

    /// `None` if a fault cut it short. Nothing else may make it fail.
    fn run(&self, line: &str) -> Option<Output> {
        self.try_run(line).map(|output| output.exits(0))
    }

    fn try_run(&self, line: &str) -> Option<Output> {
        let _power = self.world.power.read();
        let upsets = self.world.upsets.load(SeqCst);
        let mut command = Command::new(&self.binary);
        command.args(["--config", CONFIG, "--json"]).args(line.split(' ')).current_dir(&self.folder).env_clear();
        let mut process = Process::spawn(&mut command);
        while process.is_running() {
            if self.world.power.is_locked_exclusive() || self.world.is_over.load(SeqCst) {
                return None;
            }
            sleep(Duration::from_millis(3));
        }
        let output = process.finish();
        let was_upset = upsets % 2 == 1 || upsets != self.world.upsets.load(SeqCst);
        (output.status.success() || !was_upset).then_some(output)
    }

    /// Each event that `filters` select, with the number of its item.
    fn list(&self, filters: &str) -> Option<Vec<(Value, usize)>> {
        let item = |event: &Value| ["key", "type"].iter().find_map(|member| Item::number_in(&text(&event[member])));
        Some(self.run(&format!("list {filters}"))?.json().iter().map(|it| (it.clone(), item(it).unwrap())).collect())
    }

    /// The seqs and items of the first `most` dead letters. All are checked.
    fn dead_letters(&self, most: usize) -> Option<(Vec<String>, BTreeSet<usize>)> {
        let (mut seqs, mut numbers) = (Vec::new(), BTreeSet::new());
        for (event, number) in self.list("--dead")? {
            let mut books = self.world.books.lock();
            for delivery in rows(&event["deliveries"]) {
                books.count(&format!("dead letters listed, {}", text(&delivery["reason"])), 1);
                if ["idempotent", "wallet"].contains(&&*text(&delivery["destination"])) {
                    books.breach(Breach::NotExactlyOnce, format!("dead at an idempotent destination: {event}"));
                } else if delivery["reason"] != "unknown" && books.entries[number].last_acted {
                    books.breach(Breach::EffectHidden, event.to_string());
                }
            }
            books.entries[number].was_dead = true;
            if seqs.len() < most {
                seqs.push(text(&event["seq"]));
                numbers.insert(number);
            }
        }
        Some((seqs, numbers))
    }

    /// The dead letters. Each is about to be replayed, and so may arrive once more.
    pub fn consent_to_dead(&self, most: usize) -> Option<(Vec<String>, BTreeSet<usize>)> {
        let (seqs, numbers) = self.dead_letters(most)?;
        let mut books = self.world.books.lock();
        numbers.iter().for_each(|number| books.entries[*number].consents += 1);
        Some((seqs, numbers))
    }

    /// One thing at a time, so that no letter is replayed and discarded at once.
    pub fn clear_letters(&self, dice: &mut Rng) {
        match dice.u8(..4) {
            0 => self.discard_dead(),
            1 => self.discard_pending(),
            _ => self.replay_dead(),
        };
    }

    /// By seq, because more may die after the list is read, and the checker must know what was consented to.
    fn replay_dead(&self) -> Option<()> {
        let (seqs, _) = self.consent_to_dead(MOST_REPLAYED).filter(|(seqs, _)| !seqs.is_empty())?;
        self.counted("replays of dead letters", &format!("replay --dead {}", seqs.join(" ")));
        Some(())
    }

    /// It gives no consent, so none of them may arrive again unless a restore brings it back to be replayed.
    fn discard_dead(&self) -> Option<()> {
        let (seqs, numbers) = self.dead_letters(MOST_DISCARDED).filter(|(seqs, _)| !seqs.is_empty())?;
        numbers.into_iter().for_each(|number| self.world.books.lock().entries[number].may_be_lost = true);
        self.counted("discards of dead letters", &format!("discard --dead {}", seqs.join(" ")));
        Some(())
    }

    /// The oldest, which is the likeliest to be in flight.
    fn discard_pending(&self) -> Option<()> {
        let (event, number) = self.list("--status pending --destination plain")?.into_iter().next()?;
        self.world.books.lock().entries[number].may_be_lost = true;
        // It fails if the event has been delivered and pruned meanwhile.
        let output = self.try_run(&format!("discard --status pending {}", event["seq"]))?;
        self.world.books.lock().count("discards of pending deliveries", output.status.success().into());
        Some(())
    }

    pub fn meddle(&self, dice: &mut Rng) {
        let destination = dice.choice(["idempotent", "wallet"]).unwrap();
        match dice.u8(..4) {
            0 => self.counted("replays of recent events", &format!("replay --since 300ms --destination {destination}")),
            1 => {
                self.counted("pauses", &format!("pause {destination}"));
                let is_resumed = || self.run(&format!("resume {destination}")).is_some();
                eventually("it is resumed", || is_resumed() || self.world.is_over.load(SeqCst));
            }
            _ => self.counted("prunes", "prune --before 2s"),
        }
    }

    pub fn back_up(&self) {
        self.world.books.lock().backups_begun += 1;
        if self.run("backup backup.db --yes").is_some() {
            assert_sound(&self.folder.join("backup.db"));
            let mut books = self.world.books.lock();
            books.last_backup = Some(books.backups_begun);
            books.count("backups", 1);
        }
    }

    fn counted(&self, what: &str, line: &str) {
        let is_done = self.run(line).is_some();
        self.world.books.lock().count(what, is_done.into());
    }
}
