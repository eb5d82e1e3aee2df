//! Settings of the process itself.

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};

const MOST_CONNECTIONS: u64 = 2048;
/// Descriptors kept back for the database, the listeners and commands.
const RESERVED_DESCRIPTORS: u64 = 48;

/// For every command. Call it before any thread starts.
pub fn prepare() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
        }
        // A static glibc has these two resolvers built in, and may crash loading any other that nsswitch.conf names.
        // SAFETY: both strings are static, and no other thread runs yet.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
    #[cfg(target_env = "gnu")]
    // A fixed threshold makes large bodies go back to the system when they are freed. Fast bins cost more to merge
    // than they save.
    // SAFETY: mallopt takes plain numbers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 512 << 10);
        libc::mallopt(libc::M_MXFAST, 0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

/// How the limit on descriptors is shared, so that neither side can starve the other.
pub(super) struct Descriptors {
    /// How many connections the public listener may keep open.
    pub connections: usize,
    /// How many attempts may be in flight.
    pub attempts: usize,
}

pub(super) fn prepare_server() -> Descriptors {
    umask(Mode::RWXG | Mode::RWXO);
    // The rest of hookbox would go on looking healthy without the thread that panicked. A restart loses nothing.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(
            "stopping after an internal error in {}: {panic}",
            std::thread::current().name().unwrap_or("a thread")
        );
        std::process::exit(1);
    }));
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let spare = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).saturating_sub(RESERVED_DESCRIPTORS);
    // Each may need a second descriptor: a connection for its upload, and an attempt for a connection that is idle.
    let connections = (spare / 3).clamp(4, MOST_CONNECTIONS);
    let attempts = (spare.saturating_sub(2 * connections) / 2).clamp(2, 1 << 20);
    Descriptors { connections: connections as usize, attempts: attempts as usize }
}
