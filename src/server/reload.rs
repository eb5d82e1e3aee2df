//! Putting a changed configuration to use.

use std::sync::Arc;

use super::{Server, systemd};
use crate::activity::{Fingerprints, REJECTED_TOPIC, RELOAD_TOPIC};
use crate::admin::ops::Reloaded;
use crate::config::tls::Tls;
use crate::config::{Config, Settings};
use crate::inbox::Inbox;
use crate::setting::ConfigError;

impl Server {
    /// The error says what stays as it was, and why.
    pub(super) fn reload(&self) -> Result<Reloaded, String> {
        systemd::reloading();
        let result = self.apply().map_err(|error| {
            format!(
                "The reload failed, so the old configuration stays in use. Fix this and run `hookbox reload`: {error}"
            )
        });
        result.iter().for_each(|reloaded| tracing::info!("reloaded {}", reloaded.config.display()));
        result.as_ref().err().iter().for_each(|why| tracing::warn!("{why}"));
        self.inbox.activity.set_trouble(REJECTED_TOPIC, result.as_ref().err().cloned());
        // Even after a bad file: a renewed certificate must not wait for an unrelated mistake.
        self.https.iter().for_each(|https| https.reload());
        systemd::ready();
        let (reloaded, config) = (result?, self.inbox.config());
        if let Some(Tls::Files(files)) = &config.tls {
            config
                .certificate(files)
                .map_err(|error| format!("Reloaded, but the old certificate stays in use: {error}"))?;
        }
        Ok(reloaded)
    }

    fn apply(&self) -> Result<Reloaded, ConfigError> {
        let running = self.inbox.config();
        let mut config = Config::load(running.path())?;
        // So it is while an editor or a deploy is still writing the file.
        if config.endpoints().next().is_none() && running.endpoints().next().is_some() {
            let (file, advice) = (running.path().display(), running.restart_advice());
            let message = format!("{file} has no source, so every webhook would get 404; if that is meant, {advice}");
            return Err(ConfigError(message));
        }
        let fixed = config.keep_fixed(&running);
        let settings = Arc::new(Settings::unlock(Arc::new(config))?);
        self.inbox.reconfigure(settings.config.clone());
        drop(self.inbox.remember());
        self.deliveries.reconfigure(&settings);
        self.settings.send_replace(settings.clone());
        note_settings(&self.inbox, &settings);
        let restart = || format!("A change to {} needs a restart: {}.", fixed.join(" and "), running.restart_advice());
        let unapplied = self.note_unapplied((!fixed.is_empty()).then(restart));
        Ok(Reloaded { config: running.path().to_owned(), unapplied })
    }

    /// Says what of the configuration is not in effect, and returns that.
    pub(super) fn note_unapplied(&self, trouble: Option<String>) -> Option<String> {
        let trouble = trouble.or_else(|| self.misplaced.clone());
        trouble.iter().for_each(|trouble| tracing::warn!("{trouble}"));
        self.inbox.activity.set_trouble(RELOAD_TOPIC, trouble.clone());
        trouble
    }
}

/// Ends the problems whose cause these settings may have cured.
pub(super) fn note_settings(inbox: &Inbox, settings: &Settings) {
    for (source, _) in settings.config.endpoints() {
        let (admission, routes) = (settings.admission_fingerprint(source), source.routes.fingerprint());
        inbox.activity.reconfigured(&source.name, Fingerprints { admission, routes });
    }
}
