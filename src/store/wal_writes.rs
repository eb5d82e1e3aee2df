//! Joins the writes of a commit.
//!
//! SQLite makes two system calls for each page that it adds to the WAL, and every sender and slot waits for them. Here
//! they are held back, and written a few dozen pages at a time. The header of the frame that commits is written only
//! after all that came before it, and nothing is held from then on. So a crash, a reader and the sync each find what
//! they would have found anyway.

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use rusqlite::Connection;
use rusqlite::ffi::{self, SQLITE_OK, sqlite3_file, sqlite3_io_methods};

/// SQLite's Unix layer cannot write 128 KiB at once.
const LONGEST_WRITE: usize = 120 << 10;
const FRAME_HEADER_BYTES: usize = 24;

/// Commits the transaction that `db` has open.
pub(super) fn commit(db: &Connection) -> rusqlite::Result<()> {
    let mut statement = db.prepare_cached("COMMIT")?;
    let mut wal: *mut sqlite3_file = ptr::null_mut();
    // SAFETY: SQLite keeps a connection's WAL open across a commit, and uses it on this thread only. The file has its
    // own methods back before `methods` is dropped.
    unsafe {
        ffi::sqlite3_file_control(db.handle(), ptr::null(), ffi::SQLITE_FCNTL_JOURNAL_POINTER, (&raw mut wal).cast());
        let own = wal.as_ref().map_or(ptr::null(), |wal| wal.pMethods);
        let Some(&table @ sqlite3_io_methods { xRead: Some(own_read), xWrite: Some(own_write), .. }) = own.as_ref()
        else {
            return statement.execute([]).map(drop);
        };
        let table = sqlite3_io_methods { xRead: Some(read), xWrite: Some(write), ..table };
        let mut methods = Methods { table, own_read, own_write, joiner: Joiner::default() };
        (*wal).pMethods = (&raw mut methods).cast();
        let result = statement.execute([]);
        (*wal).pMethods = own;
        result.map(|_| assert!(methods.joiner.is_empty(), "a commit has left frames unwritten"))
    }
}

#[repr(C)]
struct Methods {
    /// First, so that the file's pointer to this is also one to the whole.
    table: sqlite3_io_methods,
    own_read: unsafe extern "C" fn(*mut sqlite3_file, *mut c_void, c_int, i64) -> c_int,
    own_write: unsafe extern "C" fn(*mut sqlite3_file, *const c_void, c_int, i64) -> c_int,
    joiner: Joiner,
}

impl Methods {
    /// Gives `work` the joiner and the real file, and returns SQLite's code. `wal` must have been set up by [`commit`].
    unsafe fn with(wal: *mut sqlite3_file, work: impl FnOnce(&mut Joiner, &mut File) -> Result<(), c_int>) -> c_int {
        // SAFETY: the caller vouches for `wal`, and SQLite calls one of its methods at a time.
        unsafe {
            let Self { own_write, joiner, .. } = &mut *(*wal).pMethods.cast_mut().cast::<Self>();
            let mut file = |bytes: &[u8], at| match own_write(wal, bytes.as_ptr().cast(), bytes.len() as c_int, at) {
                SQLITE_OK => Ok(()),
                code => Err(code),
            };
            work(joiner, &mut file).err().unwrap_or(SQLITE_OK)
        }
    }
}

unsafe extern "C" fn write(wal: *mut sqlite3_file, data: *const c_void, length: c_int, offset: i64) -> c_int {
    // SAFETY: only `commit` installs this method, and SQLite passes it `length` bytes.
    unsafe {
        let bytes = slice::from_raw_parts(data.cast(), length as usize);
        Methods::with(wal, |joiner, file| joiner.write(bytes, offset, file))
    }
}

/// With `auto_vacuum = FULL`, which an operator could set, a commit may read back a page that it has just written.
unsafe extern "C" fn read(wal: *mut sqlite3_file, data: *mut c_void, length: c_int, offset: i64) -> c_int {
    // SAFETY: only `commit` installs this method.
    unsafe {
        match Methods::with(wal, Joiner::flush) {
            SQLITE_OK => ((*(*wal).pMethods.cast::<Methods>()).own_read)(wal, data, length, offset),
            code => code,
        }
    }
}

/// Writes bytes at an offset. The error is SQLite's code.
type File<'a> = dyn FnMut(&[u8], i64) -> Result<(), c_int> + 'a;

#[derive(Default)]
struct Joiner {
    frames: Held,
    /// A page that waits for its frame's header, which SQLite writes second.
    page: Held,
    has_committed: bool,
}

impl Joiner {
    fn write(&mut self, bytes: &[u8], offset: i64, file: &mut File) -> Result<(), c_int> {
        let Self { frames, page, has_committed } = self;
        let is_header = bytes.len() == FRAME_HEADER_BYTES;
        // The second word of a frame's header is zero unless the frame commits.
        *has_committed |= is_header && bytes[4..8] != [0; 4];
        // The WAL's own header, at offset 0, is synced before any frame is written.
        let may_wait = !*has_committed && offset > 0;
        if may_wait && !is_header && page.bytes.is_empty() {
            page.append(bytes, offset);
        } else if may_wait && is_header && page.start() == offset + bytes.len() as i64 && !page.bytes.is_empty() {
            if frames.end != offset || frames.bytes.len() + bytes.len() + page.bytes.len() > LONGEST_WRITE {
                frames.flush(file)?;
            }
            frames.append(bytes, offset);
            frames.append(&page.bytes, page.start());
            page.bytes.clear();
        } else {
            self.flush(file)?;
            file(bytes, offset)?;
        }
        Ok(())
    }

    fn flush(&mut self, file: &mut File) -> Result<(), c_int> {
        self.frames.flush(file)?;
        self.page.flush(file)
    }

    fn is_empty(&self) -> bool {
        self.frames.bytes.is_empty() && self.page.bytes.is_empty()
    }
}

/// A stretch of the file that has not been written yet.
#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    end: i64,
}

impl Held {
    fn start(&self) -> i64 {
        self.end - self.bytes.len() as i64
    }

    /// `offset` must equal `self.end`, unless nothing is held.
    fn append(&mut self, bytes: &[u8], offset: i64) {
        self.bytes.extend_from_slice(bytes);
        self.end = offset + bytes.len() as i64;
    }

    fn flush(&mut self, file: &mut File) -> Result<(), c_int> {
        if !self.bytes.is_empty() {
            file(&self.bytes, self.start())?;
            self.bytes.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;

    use super::*;

    const PAGE: usize = 4096;
    const FRAME: usize = FRAME_HEADER_BYTES + PAGE;

    fn put(file: &mut Vec<u8>, bytes: &[u8], offset: i64) {
        let range = offset as usize..offset as usize + bytes.len();
        file.resize(file.len().max(range.end), 0xee);
        file[range].copy_from_slice(bytes);
    }

    /// What SQLite writes for a commit. A step that names an earlier frame overwrites its page, as after a spill.
    fn writes_of(steps: &[Option<usize>], is_header_first: bool) -> Vec<(Vec<u8>, i64)> {
        let (mut writes, mut frames) = (vec![(vec![1; 32], 0)], 3);
        for (number, step) in steps.iter().chain([&None]).enumerate() {
            let offset = (32 + FRAME * step.map_or(frames, |earlier| earlier % frames)) as i64;
            writes.push((vec![number as u8; PAGE], offset + FRAME_HEADER_BYTES as i64));
            if step.is_none() {
                let mut header = vec![number as u8; FRAME_HEADER_BYTES];
                header[4..8].fill(u8::from(number == steps.len()));
                writes.insert(writes.len() - usize::from(is_header_first), (header, offset));
                frames += 1;
            }
        }
        writes
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn nothing_is_missing_once_the_commit_frame_has_its_header(
            steps in prop::collection::vec(prop::option::weighted(0.05, 0..100usize), 0..100),
            is_header_first: bool,
        ) {
            let (mut joiner, mut joined, mut plain) = (Joiner::default(), Vec::new(), Vec::new());
            let writes = writes_of(&steps, is_header_first);
            let commit = writes.iter().rposition(|(bytes, _)| bytes.len() == FRAME_HEADER_BYTES).unwrap();
            for (number, (bytes, offset)) in writes.iter().enumerate() {
                put(&mut plain, bytes, *offset);
                let mut file = |bytes: &[u8], offset| {
                    assert!(bytes.len() < 128 << 10);
                    put(&mut joined, bytes, offset);
                    Ok(())
                };
                joiner.write(bytes, *offset, &mut file).unwrap();
                prop_assert!(joined == plain || (1..commit).contains(&number), "after write {number}");
            }
        }
    }

    #[test]
    fn a_failed_write_fails_the_commit_before_its_header_is_written() {
        let (mut joiner, mut calls) = (Joiner::default(), 0);
        let mut full = |_: &[u8], _| {
            calls += 1;
            Err(ffi::SQLITE_FULL)
        };
        let mut frames = writes_of(&[None; 5], false).into_iter().skip(1);
        let result = frames.try_for_each(|(bytes, offset)| joiner.write(&bytes, offset, &mut full));
        assert_eq!((result, calls), (Err(ffi::SQLITE_FULL), 1));
    }

    #[test]
    fn a_commit_that_moves_pages_reads_back_what_it_has_written() {
        let folder = tempfile::tempdir().unwrap();
        let db = Connection::open(folder.path().join("a")).unwrap();
        let sql = "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA cache_size = 10;
                   CREATE TABLE t (n INTEGER PRIMARY KEY, b); CREATE INDEX i ON t (b);
                   WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 3000)
                   INSERT INTO t SELECT n, format('%d%.900c', n * 7919 % 3001, 'x') FROM c;
                   BEGIN; DELETE FROM t WHERE n < 2000";
        db.execute_batch(sql).unwrap();
        commit(&db).unwrap();
        assert_eq!(db.query_one("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));
    }

    /// Fails if a new SQLite writes in an order that cannot be joined.
    #[test]
    fn sqlite_recovers_a_commit_that_took_few_writes() {
        let writes = || {
            let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
            counts.lines().find_map(|line| line.strip_prefix("syscw: ")).unwrap().parse::<u32>().unwrap()
        };
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let db = Connection::open(path("a")).unwrap();
        db.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t (b); BEGIN; INSERT INTO t VALUES (zeroblob(4e5))")
            .unwrap();
        let before = writes();
        commit(&db).unwrap();
        assert!(writes() - before < 10, "{} writes for 100 pages", writes() - before);

        // This transaction spills, and then changes the pages that it has spilled.
        let spilling = "PRAGMA cache_size = 50; BEGIN; INSERT INTO t VALUES (randomblob(9e5));
                        UPDATE t SET b = randomblob(length(b))";
        db.execute_batch(spilling).unwrap();
        commit(&db).unwrap();
        fs::copy(path("a"), path("b")).unwrap();
        fs::copy(path("a-wal"), path("b-wal")).unwrap();
        let content =
            |db: &Connection| db.query_one("SELECT group_concat(hex(b)) FROM t", [], |row| row.get::<_, String>(0));
        assert!(content(&Connection::open(path("b")).unwrap()).unwrap() == content(&db).unwrap());
    }
}
