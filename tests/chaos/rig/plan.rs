//! What a run does. The seed fixes the order of faults and every party's dice, but not the timing of threads.

use fastrand::Rng;

use crate::support::api::Api;
use crate::support::{App, sign, source};

pub struct Plan {
    pub seed: u64,
    pub events: usize,
    pub kills: usize,
    /// Needs root.
    pub power_cuts: usize,
    /// Events a second; otherwise as fast as they are delivered.
    pub rate: Option<usize>,
    /// If set, the server prunes by itself, and the operator only replays and discards.
    pub retention_seconds: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    PowerCut,
    Stop,
    Reload,
    /// Of the operator's last backup.
    Restore,
    ApplicationAway,
    ApplicationOverloaded,
}

/// How long hookbox waits for the application.
pub const TIMEOUT_MS: u64 = 500;

/// A number from the environment.
pub fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

impl Plan {
    pub fn new(events: usize, kills: usize, power_cuts: usize) -> Self {
        Self { seed: setting("CHAOS_SEED", 1) as u64, events, kills, power_cuts, rate: None, retention_seconds: None }
    }

    pub fn faults(&self, dice: &mut Rng) -> Vec<Fault> {
        let mut faults = [vec![Fault::Kill; self.kills], vec![Fault::PowerCut; self.power_cuts]].concat();
        let milder = [Fault::Stop, Fault::Reload, Fault::Restore, Fault::ApplicationAway, Fault::ApplicationOverloaded];
        faults.extend(milder.repeat(faults.len().div_ceil(10)));
        dice.shuffle(&mut faults);
        faults
    }

    pub fn config(&self, app: &App, api: &Api, concurrency: usize) -> String {
        let retention = self
            .retention_seconds
            .map_or(String::new(), |seconds| format!("retention = '{seconds}s'\ndedupe_window = '{}s'", 2 * seconds));
        let http = |name: &str, source: &str, attempts: u32, settings: &str| {
            format!(
                "[destinations.{name}]
                 sources = ['{source}']
                 url = '{}'
                 concurrency = {concurrency}
                 timeout = '{TIMEOUT_MS}ms'
                 retry = {{ attempts = {attempts}, first = '10ms', max = '50ms' }}
                 {settings}\n",
                app.url(&format!("/{name}"))
            )
        };
        let rest = format!(
            "data_dir = 'disk/data'
             {retention}
             [sources.bank]
             provider = 'gocardless'
             secret = '{}'
             [destinations.wallet]
             sources = ['bank']
             types = ['*.receipts']
             sqlite = 'disk/wallet.db'
             script = 'credit.sql'
             emit = 'credited'
             ordered = true
             concurrency = {concurrency}\n",
            sign::SECRET
        );
        rest + &http("plain", "bank", 3, "types = ['*.plain']")
            + &http("ordered", "bank", 3, "types = ['*.ordered']\nordered = true")
            + &http("idempotent", "bank", 1000, "types = ['*.idempotent']\nordered = true\nidempotent = true")
            + &http("receipts", "credited", 3, "")
            + &http("fetched", "stripe", 3, "")
            + &source("stripe")
            + &api.setting("types = ['invoice.*'], every = '300ms'")
    }
}
