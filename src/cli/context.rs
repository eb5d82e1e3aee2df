//! What every command is given: the configuration, the clock and somewhere to write.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::output::{Output, warn};
use super::service::CONFIG as SYSTEM;
use super::usage;
use crate::admin::control::Client;
use crate::config::Config;
use crate::model::{Clock, local, parse_time};
use crate::platform::is_in_image;
use crate::setting::{CONFIG_VARIABLE, ConfigError, VARIABLE_PATH};

const HERE: &str = "hookbox.toml";

pub struct Context {
    named_config: Option<PathBuf>,
    pub clock: Clock,
    pub out: Output,
}

impl Context {
    pub fn new(named_config: Option<PathBuf>, json: bool, clock: Clock) -> Self {
        Self { named_config, clock, out: Output::new(json) }
    }

    /// A named file comes first, then the variable, then the usual places. `None` if there is none of those.
    pub fn find_config(&self) -> Option<PathBuf> {
        // A folder that cannot be entered may hold one, and reading it then says what to do.
        let may_exist = |path: &&Path| path.try_exists().unwrap_or(path.is_absolute());
        let usual = || [HERE, SYSTEM].map(Path::new).into_iter().find(may_exist).map(Into::into);
        self.named_config.clone().or_else(|| has_config_variable().then(|| VARIABLE_PATH.into())).or_else(usual)
    }

    /// Where `init` writes.
    pub fn new_config_path(&self) -> PathBuf {
        self.named_config.clone().unwrap_or_else(|| HERE.into())
    }

    /// Refuses to write a file that no command would then read.
    pub fn ensure_file_is_wanted(&self) -> anyhow::Result<()> {
        if self.find_config().is_some_and(|path| path == Path::new(VARIABLE_PATH)) {
            return Err(usage(format!(
                "{CONFIG_VARIABLE} holds the configuration, so a new file would be ignored; \
                 unset it, or name a file with --config"
            )));
        }
        Ok(())
    }

    pub fn config(&self) -> Result<Config, ConfigError> {
        let advice = if is_in_image() {
            format!("mount one there, or put the configuration in {CONFIG_VARIABLE}")
        } else {
            "write one with `hookbox init`, or name one with --config".to_owned()
        };
        let missing = format!("there is no ./{HERE} or {SYSTEM}; {advice}");
        Config::load(&self.find_config().ok_or(ConfigError(missing))?)
    }

    pub fn client(&self) -> Result<Client, ConfigError> {
        Ok(Client { config: Arc::new(self.config()?), clock: self.clock, mistake: None })
    }

    /// A client that reaches a running server even if the file has a mistake, or has been emptied.
    pub fn reach(&self) -> Result<Client, ConfigError> {
        let client = self.client();
        let mistake = match &client {
            Ok(client) if client.config.endpoints().next().is_some() || client.config.data_dir.exists() => None,
            Ok(client) => Some(format!("{} has no source", client.config.path().display())),
            Err(error) => Some(error.to_string()),
        };
        let found = self.find_config().zip(mistake).and_then(|(path, it)| Client::past_mistake(&path, it, self.clock));
        found.map_or(client, Ok)
    }

    /// The same, and says so if the file has a mistake.
    pub fn tolerant_client(&self) -> Result<Client, ConfigError> {
        let client = self.reach()?;
        if let Some(mistake) = &client.mistake {
            warn(format!("the server runs on an earlier configuration, and would not start on this one: {mistake}"));
        }
        Ok(client)
    }

    pub fn check_time_zone() {
        if let Some(name) = std::env::var_os("TZ").filter(|_| TimeZone::try_system().is_err()) {
            warn(format!(
                "TZ={name:?} is no time zone that this machine knows, so times are in UTC; write it like Europe/Berlin"
            ));
        }
    }

    /// Reads the time given for `flag`, if any.
    pub fn time(&self, flag: &str, text: Option<&str>) -> anyhow::Result<Option<Timestamp>> {
        let parse = |text| parse_time(text, &local(self.clock.now()));
        text.map(parse).transpose().map_err(|message| usage(format!("{flag}: {message}")))
    }
}

/// An empty variable counts as unset, since Compose passes an unset variable on as an empty one.
pub fn has_config_variable() -> bool {
    std::env::var_os(CONFIG_VARIABLE).is_some_and(|text| !text.as_encoded_bytes().trim_ascii().is_empty())
}

/// Runs the one asynchronous step that a command has.
pub fn block_on<T>(future: impl Future<Output = T>) -> std::io::Result<T> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future))
}
