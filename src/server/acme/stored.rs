//! The certificate and the account's key, in `data_dir/acme`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use crate::config::tls::Acme;
use crate::store::small_file::{self, Durability};

pub struct Stored {
    /// The key and then the chain, as PEM.
    pub certificate: StoredFile,
    /// The key, as PKCS #8.
    pub account: StoredFile,
}

pub struct StoredFile(PathBuf);

impl Stored {
    /// Each file is named for the settings that it belongs to, so a change to them finds none.
    pub fn new(data_dir: &Path, acme: &Acme) -> Self {
        let file = |kind: &str, names: &[String]| {
            let names: String = names.iter().map(|name| format!("{name}\0")).collect();
            let digest = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(names + &acme.directory));
            StoredFile(data_dir.join(format!("acme/cached_{kind}_{digest}")))
        };
        Self { certificate: file("cert", &acme.domains), account: file("account", acme.contact().as_slice()) }
    }
}

impl StoredFile {
    pub fn read(&self) -> anyhow::Result<Option<Vec<u8>>> {
        match fs::read(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).with_context(|| format!("cannot read {}", self.0.display())),
        }
    }

    /// A crash leaves the old content or the new.
    pub fn write(&self, content: &[u8]) -> anyhow::Result<()> {
        small_file::replace(&self.0, content, Durability::Synced)
    }
}
