//! The one thread that writes. It commits whatever has queued, with no timer: the sync of one batch gathers the next.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::task::{Context, Poll};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, Result};
use tokio::sync::oneshot;

use super::checkpoint::{Checkpointer, Checkpoints};
use super::{DataDir, Tx, open};
use crate::model::Clock;

/// A batch takes no further work after this, so that its first arrival is not kept waiting.
const LONGEST_BATCH: Duration = Duration::from_millis(4);

type Job = Box<dyn FnOnce(&mut Tx) -> Result<()> + Send>;
type Hook = Box<dyn Fn(&mut Tx) -> Result<()> + Send + Sync>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot write to the database: {0}")]
pub struct WriteFailed(Arc<str>);

pub(super) struct Writer {
    jobs: mpsc::Sender<Option<Job>>,
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    hook: OnceLock<Hook>,
    busy_since: Mutex<Option<Instant>>,
    failure: Mutex<Option<WriteFailed>>,
    failures: AtomicU64,
    /// Writes that miss the damage still succeed, so no success clears the failure.
    is_damaged: AtomicBool,
}

impl Writer {
    pub fn start(mut db: Connection, dir: &DataDir, checkpoints: Checkpoints, clock: Clock) -> anyhow::Result<Self> {
        let checkpointer = Checkpointer::start(&mut db, dir, checkpoints)?;
        let (jobs, queue) = mpsc::channel();
        let shared = Arc::<Shared>::default();
        let worker = Worker { db, checkpointer, queue, shared: shared.clone(), dir: dir.clone(), clock };
        let thread = thread::Builder::new().name("writer".into()).spawn(|| worker.run())?;
        Ok(Self { jobs, shared, thread: Some(thread) })
    }

    pub fn submit<T: Send + 'static>(&self, work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static) -> Commit<T> {
        let (answer, result) = oneshot::channel();
        // A failed transaction drops `answer` unsent, and only once it has noted the cause.
        let _ = self.jobs.send(Some(Box::new(|tx| {
            let (value, result) = work(tx).map_or_else(|error| (None, Err(error)), |value| (Some(value), Ok(())));
            tx.after_commit(|| drop(value.map(|value| answer.send(value))));
            result
        })));
        Commit { result, shared: self.shared.clone() }
    }

    pub fn set_hook(&self, hook: Hook) {
        assert!(self.shared.hook.set(hook).is_ok(), "a store has one hook");
    }

    pub fn busy_for(&self) -> Duration {
        self.shared.busy_since.lock().map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn failures(&self) -> u64 {
        self.shared.failures.load(Ordering::Relaxed)
    }

    pub fn failure(&self) -> Option<WriteFailed> {
        self.shared.failure.lock().clone()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.jobs.send(None);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

struct Worker {
    // Before the checkpointer, whose descriptor must outlive every connection.
    db: Connection,
    checkpointer: Checkpointer,
    /// `None` asks the thread to stop.
    queue: mpsc::Receiver<Option<Job>>,
    shared: Arc<Shared>,
    dir: DataDir,
    clock: Clock,
}

impl Worker {
    fn run(mut self) {
        let mut stopping = false;
        while !stopping && let Ok(Some(first)) = self.queue.recv() {
            let started = Instant::now();
            *self.shared.busy_since.lock() = Some(started);
            let rest = std::iter::from_fn(|| {
                let job = (started.elapsed() < LONGEST_BATCH).then(|| self.queue.try_recv().ok())??;
                stopping = job.is_none();
                job
            });
            match self.transact(first, rest) {
                Ok(()) => self.checkpointer.after_commit(&self.db),
                Err(Failed::ToBegin) => stopping |= self.queue.try_iter().any(|job| job.is_none()),
                Err(Failed::Later) => self.checkpointer.after_failure(&self.db),
            }
            *self.shared.busy_since.lock() = None;
        }
        self.checkpointer.stop();
    }

    fn transact(&self, first: Job, rest: impl Iterator<Item = Job>) -> Result<(), Failed> {
        let mut tx = Tx::new(&self.db, &self.dir, self.clock.now());
        if let Err(error) = tx.begin() {
            self.fail(&error);
            return Err(Failed::ToBegin);
        }
        let changes_before = self.db.total_changes();
        let result = std::iter::once(first)
            .chain(rest)
            .try_for_each(|job| job(&mut tx))
            .and_then(|()| self.shared.hook.get().map_or(Ok(()), |hook| hook(&mut tx)))
            .and_then(|()| tx.commit());
        if let Err(error) = result {
            // SQLite may have rolled back already.
            let _ = tx.run("ROLLBACK", []);
            self.fail(&error);
            return Err(Failed::Later);
        }
        let is_cured = self.db.total_changes() != changes_before && !self.shared.is_damaged.load(Ordering::Relaxed);
        if is_cured && self.shared.failure.lock().take().is_some() {
            tracing::info!("writing to the database again");
        }
        tx.announce();
        Ok(())
    }

    fn fail(&self, error: &rusqlite::Error) {
        self.shared.failures.fetch_add(1, Ordering::Relaxed);
        self.shared
            .is_damaged
            .fetch_or(error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt), Ordering::Relaxed);
        let failure = WriteFailed(open::explain(error).into());
        if self.shared.failure.lock().replace(failure.clone()).is_none() {
            tracing::error!("{failure}");
        }
    }
}

enum Failed {
    /// Another program has the lock. Everything queued has waited with the first job, and fails with it.
    ToBegin,
    Later,
}

/// A queued write. Await it or [`wait`](Self::wait) for it; dropping it does not cancel it.
pub struct Commit<T> {
    result: oneshot::Receiver<T>,
    shared: Arc<Shared>,
}

impl<T> Commit<T> {
    pub fn wait(self) -> Result<T, WriteFailed> {
        self.result.blocking_recv().map_err(|_| self.shared.last_failure())
    }
}

impl<T> Future for Commit<T> {
    type Output = Result<T, WriteFailed>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.result).poll(cx).map_err(|_| self.shared.last_failure())
    }
}

impl Shared {
    fn last_failure(&self) -> WriteFailed {
        self.failure.lock().clone().unwrap_or_else(|| WriteFailed("the transaction was rolled back".into()))
    }
}
