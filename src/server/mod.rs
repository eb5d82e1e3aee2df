//! Builds the parts of a running hookbox, reloads them, and stops them in the right order.

mod logging;
mod process;
mod systemd;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::logging::start as start_logging;
pub use self::process::prepare as prepare_process;
use crate::activity::RELOAD_TOPIC;
use crate::admin::{Admin, Running, control, web};
use crate::chores::Chores;
use crate::config::{Config, ConfigError, Settings};
use crate::delivery::{self, Pool};
use crate::inbox::Inbox;
use crate::ingest::{Ingest, listener};
use crate::model::{Clock, counted};
use crate::store::{Checkpoints, DataDir};

const ADMIN_CONNECTIONS: usize = 64;
/// What a stop allows an attempt besides its timeout, for connecting and for writing its outcome.
const STOP_MARGIN: Duration = Duration::from_secs(15);

struct Server {
    inbox: Arc<Inbox>,
    settings: watch::Sender<Arc<Settings>>,
    pool: Pool,
}

/// Serves until SIGTERM or SIGINT. `on_ready` runs once webhooks are being taken.
pub fn run(config: Config, clock: Clock, on_ready: impl AsyncFnOnce(&Settings, Running)) -> anyhow::Result<()> {
    let connection_cap = process::prepare_server();
    let settings = Arc::new(Settings::unlock(Arc::new(config))?);
    let config = settings.config.clone();
    let dir = DataDir::new(&config.data_dir)?;
    let taken =
        || format!("another hookbox is already running on {}; stop it, or set another data_dir", dir.path().display());
    let _lock = dir.lock_alone()?.with_context(taken)?;
    let checkpoints = if config.checkpoint { Checkpoints::Background } else { Checkpoints::External };
    let inbox = Arc::new(Inbox::open(config.clone(), &dir, checkpoints, clock)?);
    delivery::settle_unanswered(&inbox)?;

    let public = systemd::inherited_listener(config.listen)?.map_or_else(|| bind("listen", config.listen), Ok)?;
    let private = config.admin.map(|address| bind("admin.listen", address)).transpose()?;
    let admin_address = private.as_ref().map(TcpListener::local_addr).transpose()?;
    let running = Running { started_at: clock.now(), listen: public.local_addr()?, admin: admin_address };

    // Apart, so that no destination can delay an acknowledgement, and no flood of requests a delivery.
    let (ingesting, delivering) = (workers("ingest")?, workers("delivery")?);
    let main = Builder::new_current_thread().enable_all().max_blocking_threads(4).thread_name("admin").build()?;
    let chores = Chores::start(&inbox, running.started_at)?;
    main.block_on(async {
        let [mut hangup, mut terminate, mut interrupt] =
            [signal(SignalKind::hangup())?, signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        let (stop, mut listeners) = (CancellationToken::new(), JoinSet::new());
        let pool = Pool::start(inbox.clone(), &settings, delivering.handle().clone());
        let server = Server { inbox: inbox.clone(), settings: watch::Sender::new(settings.clone()), pool };

        let ingest = Arc::new(Ingest::new(inbox.clone(), server.settings.subscribe()));
        let handler = move |request, peer| ingest.clone().handle(request, peer);
        listeners.spawn_on(listener::serve(public, connection_cap, stop.clone(), handler), ingesting.handle());
        if let Some(private) = private {
            let router = TowerToHyperService::new(web::router(Admin {
                inbox: inbox.clone(),
                server: Some(running),
                via: "panel",
            }));
            let handler = move |request, _| {
                let answer = router.call(request);
                async { answer.await.unwrap_or_else(|never| match never {}) }
            };
            listeners.spawn(listener::serve(private, ADMIN_CONNECTIONS, stop.clone(), handler));
        }
        control::serve(&inbox, running).context("cannot open the control socket in data_dir")?;
        tokio::spawn(systemd::feed_watchdog(inbox.clone()));
        announce(&config, running);
        on_ready(&settings, running).await;

        loop {
            tokio::select! {
                _ = hangup.recv() => server.reload(),
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
            }
        }
        tokio::select! {
            () = server.finish_attempts() => {}
            _ = interrupt.recv() => tracing::warn!("not waiting: writes in flight will be unknown"),
        }
        stop.cancel();
        listeners.join_all().await;
        anyhow::Ok(())
    })?;
    drop(chores);
    let _ = dir.with_socket(|path| std::fs::remove_file(path));
    [main, ingesting, delivering].into_iter().for_each(|runtime| runtime.shutdown_timeout(Duration::from_secs(2)));
    close(inbox);
    tracing::info!("stopped");
    Ok(())
}

impl Server {
    fn reload(&self) {
        systemd::reloading();
        let running = self.inbox.config();
        let load = || -> Result<_, ConfigError> {
            let mut config = Config::load(running.path())?;
            let fixed = config.keep_fixed(&running);
            Ok((Arc::new(Settings::unlock(Arc::new(config))?), fixed))
        };
        let trouble = match load() {
            Ok((settings, fixed)) => {
                self.inbox.reconfigure(settings.config.clone());
                self.pool.reconfigure(&settings);
                self.settings.send_replace(settings);
                tracing::info!("reloaded {}", running.path().display());
                (!fixed.is_empty()).then(|| {
                    format!("A change to {} needs a restart: `systemctl restart hookbox`.", fixed.join(" and "))
                })
            }
            Err(error) => {
                Some(format!("The reload failed, so the old configuration stays in use. Fix this and reload: {error}"))
            }
        };
        trouble.iter().for_each(|trouble| tracing::warn!("{trouble}"));
        self.inbox.activity.set_trouble(RELOAD_TOPIC, trouble);
        systemd::ready();
    }

    /// Webhooks are still taken meanwhile.
    async fn finish_attempts(&self) {
        let longest = self.inbox.config().destinations.values().map(|destination| destination.timeout).max();
        let patience = longest.unwrap_or_default() + STOP_MARGIN;
        systemd::stopping(patience + STOP_MARGIN);
        tracing::info!("stopping once the attempts in flight have finished");
        if tokio::time::timeout(patience, self.pool.stop()).await.is_err() {
            tracing::warn!("some outcomes could not be written; the next start treats them as unanswered");
        }
    }
}

fn bind(setting: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    listener::bind(address).map_err(|error| {
        let advice = match error.kind() {
            std::io::ErrorKind::PermissionDenied => "a port below 1024 needs root or the systemd unit",
            std::io::ErrorKind::AddrInUse => "stop what is using the port",
            _ => "use an address of this machine",
        };
        anyhow!("cannot listen on {address}: {error}; {advice}, or change `{setting}`")
    })
}

fn workers(name: &str) -> std::io::Result<Runtime> {
    // The writer is the limit long before these are.
    let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
    Builder::new_multi_thread().worker_threads(threads).max_blocking_threads(32).thread_name(name).enable_all().build()
}

fn announce(config: &Config, running: Running) {
    let (sources, destinations) = (config.endpoints().count() as u64, config.destinations.len() as u64);
    if let Some(admin) = running.admin {
        tracing::info!("admin on http://{admin}");
    }
    let (version, parts) =
        (env!("CARGO_PKG_VERSION"), [counted(sources, "source"), counted(destinations, "destination")]);
    tracing::info!("hookbox {version} with {}, listening on http://{}", parts.join(" and "), running.listen);
    systemd::ready();
}

/// Closes the database once the commands still being answered have let go of it.
fn close(mut inbox: Arc<Inbox>) {
    let started = Instant::now();
    while let Err(shared) = Arc::try_unwrap(inbox)
        && started.elapsed() < Duration::from_secs(5)
    {
        inbox = shared;
        std::thread::sleep(Duration::from_millis(5));
    }
}
