//! Running commands as a reader of the documentation would type them.

use std::path::Path;
use std::process::Command;

use crate::support::*;

/// A shell in `dir` that stops at the first failure and finds the binary under test as `hookbox`.
pub fn sh(dir: &Path, script: &str) -> Process {
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    Process::spawn(Command::new("bash").args(["-ec", script]).current_dir(dir).env_clear().env("PATH", path))
}

/// Runs `test` with a loopback interface of its own, where the ports in the documentation are always free.
pub fn in_private_network(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::spawn(|| {
        // SAFETY: the call takes no pointer. It moves only this thread, and what the thread starts.
        assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0, "a network namespace needs root");
        sh(Path::new("/"), "ip link set lo up").finish().exits(0);
        test();
    });
    thread.join().unwrap();
}
