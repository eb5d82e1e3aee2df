//! An operator who replays, prunes, pauses and takes backups, whether or not the server is up.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::books::{Breach, Item};
use super::{World, assert_sound};
use crate::support::{Output, Process, eventually, rows, text};

/// A copy of the configuration that no reload rewrites.
pub const CONFIG: &str = "operator.toml";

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
                chore();
                next = Instant::now() + (started.elapsed() * idleness).max(Duration::from_millis(250));
            }
            sleep(Duration::from_millis(20));
        }
    }

    /// `None` if a fault cut it short. Nothing else may make it fail.
    fn run(&self, line: &str) -> Option<Output> {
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
        (output.status.success() || !was_upset).then(|| output.exits(0))
    }

    /// The seqs and items of the dead letters. Each is about to be replayed, and so may arrive once more.
    pub fn consent_to_dead(&self) -> Option<(Vec<String>, BTreeSet<usize>)> {
        let (mut seqs, mut numbers) = (Vec::new(), BTreeSet::new());
        for event in self.run("list --dead")?.json() {
            let number = ["key", "type"].iter().find_map(|member| Item::number_in(&text(&event[member]))).unwrap();
            let mut books = self.world.books.lock();
            for delivery in rows(&event["deliveries"]) {
                books.count(&format!("dead letters listed, {}", text(&delivery["reason"])), 1);
                if ["idempotent", "wallet"].contains(&&*text(&delivery["destination"])) {
                    books.breach(Breach::NotExactlyOnce, format!("dead at an idempotent destination: {event}"));
                }
            }
            seqs.push(text(&event["seq"]));
            numbers.insert(number);
        }
        let mut books = self.world.books.lock();
        for &number in &numbers {
            books.entries[number].consents += 1;
            books.entries[number].was_dead = true;
        }
        Some((seqs, numbers))
    }

    /// By seq, because more may die after the list is read, and the checker must know what was consented to.
    pub fn replay_dead(&self) {
        if let Some((seqs, _)) = self.consent_to_dead().filter(|(seqs, _)| !seqs.is_empty()) {
            self.counted("replays of dead letters", &format!("replay --dead {}", seqs.join(" ")));
        }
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
        if self.run("backup backup.db --yes").is_some() {
            assert_sound(&self.folder.join("backup.db"));
            self.world.books.lock().count("backups", 1);
        }
    }

    fn counted(&self, what: &str, line: &str) {
        let is_done = self.run(line).is_some();
        self.world.books.lock().count(what, is_done.into());
    }
}
