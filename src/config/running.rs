//! How the server of a configuration is run, and finding it while the file has a mistake.

use std::path::{Path, PathBuf};

use super::{Config, DEFAULT_DATA_DIR};
use crate::setting::{ConfigError, Text};

pub const SERVICE_CONFIG: &str = "/etc/hookbox/hookbox.toml";
pub const SERVICE_DATA_DIR: &str = "/var/lib/hookbox";

impl Config {
    /// Empty configurations, one for each folder that the file at `path` may have named before it was spoilt.
    pub fn stand_ins(path: &Path) -> Result<Vec<Self>, ConfigError> {
        // A line at a time and under any key, since the mistake may be in the syntax or in the word `data_dir`.
        let text = std::fs::read(path).unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let top = text.trim_start_matches('\u{feff}').lines().take_while(|line| !line.trim_start().starts_with('['));
        let values =
            top.filter_map(|line| line.split_once('=')?.1.split(['"', '\'']).map(str::trim).find(|it| !it.is_empty()));
        let of_service = (path == Path::new(SERVICE_CONFIG)).then_some(SERVICE_DATA_DIR);
        let stand_in = |folder: &str| {
            let empty = Self::from_text(Text::empty(path))?;
            Ok(Self { data_dir: empty.text.resolve(&PathBuf::from(folder)), ..empty })
        };
        values.chain([DEFAULT_DATA_DIR]).chain(of_service).map(stand_in).collect()
    }

    /// Whether systemd runs the server of this configuration.
    pub fn is_under_systemd(&self) -> bool {
        self.path() == Path::new(SERVICE_CONFIG) && Path::new("/run/systemd/system").exists()
    }

    pub fn start_command(&self) -> &'static str {
        if self.is_under_systemd() { "`systemctl start hookbox`" } else { "`hookbox serve`" }
    }

    pub fn restart_advice(&self) -> &'static str {
        if self.is_under_systemd() { "run `systemctl restart hookbox`" } else { "restart the server" }
    }
}
