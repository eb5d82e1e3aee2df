//! A child process that ends with its owner, and what `/proc` says that it has used.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

/// The unit of CPU time in `/proc`, whatever the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);
const START_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Process {
    child: Child,
    log: PathBuf,
}

/// Summed over a process and its descendants. Memory that they share counts once.
#[derive(Clone, Copy)]
pub struct Usage {
    pub cpu: Duration,
    pub resident_bytes: u64,
    pub peak_bytes: u64,
    pub written_bytes: u64,
}

impl Process {
    /// Starts `command` with its output in `log`, and polls `is_ready` until it holds.
    pub async fn start(command: &mut Command, log: &Path, is_ready: impl AsyncFn() -> bool) -> Result<Self> {
        let output = File::create(log)?;
        let child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn();
        let child = child.with_context(|| format!("starting {}", command.get_program().display()))?;
        let (mut process, started) = (Self { child, log: log.into() }, Instant::now());
        while !is_ready().await {
            if let Some(status) = process.child.try_wait()? {
                bail!("the server ended at once ({status}): {}", process.last_words());
            }
            ensure!(started.elapsed() < START_TIMEOUT, "the server never became ready: {}", process.last_words());
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(process)
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn usage(&self) -> Usage {
        let family = family(self.child.id());
        let sum = |file, label| family.iter().map(|pid| counter(*pid, file, label)).sum::<u64>();
        let (resident_kib, peak_kib) = (sum("status", "VmRSS:"), sum("status", "VmHWM:"));
        // A plain sum would count PostgreSQL's shared buffers once for each of its dozens of processes.
        let recounted_kib = if family.len() > 1 { resident_kib.saturating_sub(sum("smaps_rollup", "Pss:")) } else { 0 };
        Usage {
            cpu: family.iter().map(|pid| cpu_time(*pid)).sum(),
            resident_bytes: 1024 * (resident_kib - recounted_kib),
            peak_bytes: 1024 * peak_kib.saturating_sub(recounted_kib),
            written_bytes: sum("io", "write_bytes:"),
        }
    }

    fn last_words(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let asked = Instant::now();
        if !self.is_running() || self.signal(Signal::TERM).is_err() {
            return;
        }
        while self.is_running() {
            if asked.elapsed() > STOP_TIMEOUT {
                for pid in family(self.child.id()).into_iter().filter_map(|pid| Pid::from_raw(pid.cast_signed())) {
                    let _ = kill_process(pid, Signal::KILL);
                }
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// User and system time of all threads.
pub fn cpu_time(pid: u32) -> Duration {
    stat(pid, [14, 15]).map_or(Duration::ZERO, |[user, system]| TICK * (user + system))
}

fn family(root: u32) -> Vec<u32> {
    let pids =
        fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let parents: Vec<(u32, [u32; 1])> = pids.filter_map(|pid| Some((pid, stat(pid, [4])?))).collect();
    let (mut family, mut next) = (vec![root], 0);
    while let Some(&member) = family.get(next) {
        family.extend(parents.iter().filter(|(_, parent)| *parent == [member]).map(|(pid, _)| pid));
        next += 1;
    }
    family
}

/// Fields of `/proc/PID/stat`, numbered as in proc(5). The second, the name, may hold spaces.
fn stat<const N: usize>(pid: u32, numbers: [usize; N]) -> Option<[u32; N]> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
    Some(numbers.map(|number| fields[number - 3].parse().unwrap_or(0)))
}

/// Zero for a process that has just ended.
fn counter(pid: u32, file: &str, label: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok()).unwrap_or(0)
}
