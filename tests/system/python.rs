//! Python programs under `tests/system/python`, with the packages that `requirements.txt` pins.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::*;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/system/python");

/// A virtual environment, installed once under `target`.
static ENVIRONMENT: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
    let output = Command::new(Path::new(PROGRAMS).join("install")).arg(&dir).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    dir
});

/// One of the environment's commands, such as `python`, to be run beside the programs.
pub fn command(name: &str) -> Command {
    let mut command = Command::new(ENVIRONMENT.join("bin").join(name));
    command.current_dir(PROGRAMS).env("PYTHONDONTWRITEBYTECODE", "1").env("PYTHONUNBUFFERED", "1");
    command
}

/// Starts a server whose first line of output is its port.
pub fn serve(command: &mut Command) -> (Process, SocketAddr) {
    let server = Process::spawn(command);
    let port = wait_for("the Python server listens", || server.stdout().split_once('\n')?.0.parse().ok());
    (server, SocketAddr::from(([127, 0, 0, 1], port)))
}
