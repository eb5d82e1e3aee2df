//! A server that still acknowledges but no longer delivers must not look healthy.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::ptr::null_mut;

use crate::support::*;

/// Threads of a child of ours, stopped until this is dropped.
struct Frozen(Vec<i32>);

impl Frozen {
    fn threads_named(name: &str, pid: i32) -> Self {
        let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(Result::unwrap);
        let named =
            tasks.filter(|task| fs::read_to_string(task.path().join("comm")).is_ok_and(|comm| comm.trim() == name));
        let threads: Vec<i32> = named.map(|task| task.file_name().to_str().unwrap().parse().unwrap()).collect();
        assert!(!threads.is_empty(), "no thread is named {name}");
        for &thread in &threads {
            // SAFETY: every pointer is null, which these calls allow.
            unsafe {
                assert_eq!(libc::ptrace(libc::PTRACE_SEIZE, thread, null_mut::<()>(), null_mut::<()>()), 0);
                assert_eq!(libc::ptrace(libc::PTRACE_INTERRUPT, thread, null_mut::<()>(), null_mut::<()>()), 0);
                assert_eq!(libc::waitpid(thread, null_mut(), libc::__WALL), thread);
            }
        }
        Self(threads)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        for &thread in &self.0 {
            // SAFETY: as above.
            unsafe { libc::ptrace(libc::PTRACE_DETACH, thread, null_mut::<()>(), null_mut::<()>()) };
        }
    }
}

#[test]
fn a_stalled_delivery_loop_fails_the_health_check_and_starves_the_watchdog() {
    let app = App::start();
    let mut hookbox = Hookbox::new(&shop_to(&app, ""));
    let socket = hookbox.path("notify");
    let systemd = UnixDatagram::bind(&socket).unwrap();
    systemd.set_nonblocking(true).unwrap();
    // The socket queues only a few messages, so it is drained at every look.
    let news = || {
        let mut buffer = [0; 4096];
        let next = || systemd.recv(&mut buffer).ok().map(|size| String::from_utf8_lossy(&buffer[..size]).into_owned());
        std::iter::from_fn(next).collect::<String>()
    };
    // systemd names the process that must ping, and only a shell knows its id before it starts.
    let mut command = std::process::Command::new("sh");
    command.args(["-c", "WATCHDOG_PID=$$ exec \"$0\" serve", BINARY]).current_dir(hookbox.path(""));
    command.env_clear().env("NOTIFY_SOCKET", socket).env("WATCHDOG_USEC", "1000000");
    hookbox.serve_as(&mut command);
    eventually("it is ready", || news().contains("READY=1"));
    eventually("it pings", || news().contains("WATCHDOG=1"));
    let pid = hookbox.server().pid();
    let health = || hookbox.send(&Request::get("/healthz")).status;
    assert_eq!(health(), 200);

    let frozen = Frozen::threads_named("delivery", pid);
    eventually("the health check fails", || {
        news();
        health() == 503
    });
    hookbox.event("while stalled");
    news();
    throughout(2000, "the watchdog is starved", || !news().contains("WATCHDOG=1"));
    assert_eq!((health(), app.count()), (503, 0));

    drop(frozen);
    assert_eq!(app.request(1).header("Hookbox-Attempt"), "1");
    eventually("it is healthy and pings again", || news().contains("WATCHDOG=1") && health() == 200);
}
