//! A child process that is never waited for without a limit, and never outlives its test.

use std::fs;
use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::NamedTempFile;

use super::{Value, wait_for};

pub struct Process {
    child: Child,
    name: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    /// Starts it with no input, and keeps what it prints.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with(command, |_| ())
    }

    /// As `spawn`, but `adjust` has the last word on the three standard streams.
    #[track_caller]
    pub fn spawn_with(command: &mut Command, adjust: impl FnOnce(&mut Command)) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        adjust(command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()));
        let name = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { child, name, stdout, stderr }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    #[track_caller]
    pub fn signal(&mut self, signal: i32) {
        assert!(self.is_running(), "{} has already ended", self.name);
        // SAFETY: the call takes no pointer, and the child has not been reaped, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.pid(), signal) }, 0);
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    /// The whole lines of JSON that it has printed so far.
    #[track_caller]
    pub fn json(&self) -> Vec<Value> {
        json_lines(self.stdout().rsplit_once('\n').unwrap_or_default().0)
    }

    #[track_caller]
    pub fn finish(mut self) -> Output {
        let status = wait_for(&format!("{} ends", self.name), || self.child.try_wait().unwrap());
        let bytes = fs::read(&self.stdout).unwrap();
        Output { name: self.name.clone(), status, stdout: self.stdout(), stderr: self.stderr(), bytes }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- stderr of {}\n{}", self.name, self.stderr());
        }
    }
}

pub struct Output {
    name: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// Standard output exactly as written.
    pub bytes: Vec<u8>,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "exit code of {}, which said:\n{}", self.name, self.all());
        self
    }

    /// Both streams.
    pub fn all(&self) -> String {
        self.stdout.clone() + &self.stderr
    }

    #[track_caller]
    pub fn mentions(self, words: &[&str]) -> Self {
        super::assert_mentions(&self.all(), words);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }

    /// The only line of JSON.
    #[track_caller]
    pub fn object(&self) -> Value {
        let mut lines = self.json();
        assert_eq!(lines.len(), 1, "lines of JSON from {}, which said:\n{}", self.name, self.all());
        lines.remove(0)
    }
}

#[track_caller]
fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in {line:?}"))).collect()
}
