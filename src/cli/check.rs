use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use futures_util::future::join_all;
use rustix::fs::{Access, access};
use serde::Serialize;

use super::context::block_on;
use super::expressions::{Trial, trial};
use super::output::{BAD, GOOD, WARY, paint};
use super::{Context, Reported, stray_names};
use crate::admin::control::Client;
use crate::admin::ops::Status;
use crate::backfill::Api;
use crate::config::tls::{Tls, missing_issuer};
use crate::config::{Config, Settings};
use crate::inbox::recall_names;
use crate::ingest::offered;
use crate::model::{Clock, counted, printable, rough};
use crate::setting::ConfigError;
use crate::store::DataDir;
use crate::store::renames::stored_names;
use crate::store::upgrade::{self, Estimate};

const LONG_UPGRADE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    subject: String,
    text: String,
}

fn finding(level: Level, subject: impl Into<String>, text: impl Into<String>) -> Finding {
    Finding { level, subject: subject.into(), text: text.into() }
}

pub fn run(context: &mut Context) -> anyhow::Result<()> {
    let client = context.client()?;
    // If the database cannot be read, the finding about storage says why.
    recall_names(&client.config).or_else(|error| if error.is::<ConfigError>() { Err(error) } else { Ok(()) })?;
    let stored = stored_names(&client.config.data_dir).unwrap_or_default();
    let settings = Settings::unlock(client.config.clone())?;
    let config = &settings.config;
    let mut findings = vec![finding(Level::Ok, "configuration", config.path().display().to_string())];
    findings.extend(config.secret_files().iter().filter_map(|file| exposed(file, 0o004, "o-r")));
    findings.extend(config.secret_files().iter().filter_map(|file| closed_to_the_service(file, &config.data_dir)));
    findings.extend(https(&client)?);
    findings.extend(storage(&client));
    findings.extend(config.transience_warning().map(|text| finding(Level::Warning, "data_dir", text)));
    findings.extend(
        stray_names::warnings(config, &stored).into_iter().map(|(name, text)| finding(Level::Warning, name, text)),
    );
    findings.extend(short_retention(config));
    findings.extend(sources(&settings));
    let to_come = offered::advice(config, client.clock.now());
    findings.extend(to_come.into_iter().map(|(name, text)| finding(Level::Warning, format!("source {name}"), text)));
    findings.extend(block_on(backfills(&settings, client.clock))?);
    findings.extend(block_on(destinations(&settings))?);
    findings.extend(expressions(&client)?);

    let out = &mut context.out;
    if out.is_json {
        findings.iter().try_for_each(|finding| out.json(finding))?;
    } else {
        out.table(findings.iter().map(|Finding { level, subject, text }| {
            let mark = match level {
                Level::Ok => paint(GOOD, "ok"),
                Level::Warning => paint(WARY, "warning"),
                Level::Failed => paint(BAD, "failed"),
            };
            format!("{mark}\t{subject}\t{text}")
        }))?;
    }
    if findings.iter().any(|finding| finding.level == Level::Failed) { Err(Reported.into()) } else { Ok(()) }
}

/// Warns if the file's mode has any of the bits `others`, unless only its owner and group can enter its folder.
fn exposed(file: &Path, others: u32, cure: &str) -> Option<Finding> {
    let (mode, name) = (fs::metadata(file).ok()?.permissions().mode(), file.display());
    let is_for_its_group =
        |folder: &Path| fs::metadata(folder).is_ok_and(|folder| folder.permissions().mode() & 0o011 == 0o010);
    (mode & others != 0 && !file.canonicalize().ok()?.parent().is_some_and(is_for_its_group)).then(|| {
        finding(Level::Warning, "permissions", format!("other users can read {name}; run `chmod {cure} {name}`"))
    })
}

/// Root can read anything, so under `sudo` this asks whether the owner of `data_dir` could. It knows only modes.
fn closed_to_the_service(file: &Path, data_dir: &Path) -> Option<Finding> {
    let service = fs::metadata(data_dir).ok().filter(|dir| dir.uid() != 0 && rustix::process::geteuid().is_root())?;
    let allows = |path: &Path| {
        fs::metadata(path).is_ok_and(|it| {
            let shift = if it.uid() == service.uid() {
                6
            } else if it.gid() == service.gid() {
                3
            } else {
                0
            };
            (it.mode() >> shift) & if it.is_dir() { 0o1 } else { 0o4 } != 0
        })
    };
    let advice = "put it in /etc/hookbox, with the group hookbox and mode 640";
    (!file.canonicalize().ok()?.ancestors().all(allows)).then(|| {
        finding(
            Level::Warning,
            "permissions",
            format!("the service may not be able to read {}; {advice}", file.display()),
        )
    })
}

fn https(Client { config, clock, .. }: &Client) -> Result<Vec<Finding>, ConfigError> {
    let files = match &config.tls {
        None => return Ok(Vec::new()),
        Some(Tls::Acme(acme)) => {
            config.acme_client(acme)?;
            return Ok(vec![finding(Level::Ok, "tls", format!("{} from {}", acme.domains.join(", "), acme.directory))]);
        }
        Some(Tls::Files(files)) => files,
    };
    let ((pair, validity), name) = (config.certificate(files)?, files.cert.display());
    let expiry = match validity.warning(clock.now()) {
        Some(warning) => finding(Level::Warning, "tls", format!("{name} {warning}; replace it")),
        None => finding(Level::Ok, "tls", format!("{name} is valid until {}", validity.until)),
    };
    let chain = missing_issuer(&pair.cert).map(|issuer| {
        let advice = "unless senders trust that issuer itself, use the full chain, such as fullchain.pem";
        finding(Level::Warning, "tls", format!("{name} lacks the intermediate certificate of {issuer}; {advice}"))
    });
    Ok([expiry].into_iter().chain(chain).collect())
}

/// `"6m"` is a valid retention, and is easily meant as months.
fn short_retention(config: &Config) -> Option<Finding> {
    let all = config.sources.values().map(|source| source.retention).chain([config.dedupe_window]);
    let minutes = all.flatten().map(|kept| kept.as_secs() / 60).find(|minutes| (1..60).contains(minutes))?;
    let text =
        format!("events or keys are deleted after {}; for months, write \"6 months\"", counted(minutes, "minute"));
    Some(finding(Level::Warning, "retention", text))
}

/// Creates nothing.
fn storage(client: &Client) -> Vec<Finding> {
    let dir = &client.config.data_dir;
    let (database, name) = (dir.join("hookbox.db"), dir.display());
    let nearest = dir.ancestors().find(|folder| folder.exists()).unwrap_or(dir);
    let upgrade = database.exists().then(|| upgrade::pending(&DataDir::new(dir).ok()?)).flatten();
    let fault = match access(nearest, Access::WRITE_OK | Access::EXEC_OK) {
        Err(error) => Some(format!(
            "cannot write to {}: {error}; run this with sudo, or as the service's user",
            nearest.display()
        )),
        Ok(()) if !nearest.is_dir() => Some(format!("{} is not a folder; change data_dir", nearest.display())),
        // Opening a database of the earlier format would upgrade it.
        Ok(()) if database.exists() && upgrade.is_none() => {
            client.call_without_renaming(Status).err().map(|error| error.to_string())
        }
        Ok(()) => None,
    };
    let verdict = fault.map_or_else(
        || finding(Level::Ok, "data_dir", name.to_string()),
        |fault| finding(Level::Failed, "data_dir", fault),
    );
    let upgrade = upgrade.map(|estimate| upgrade_cost(estimate, dir));
    [Some(verdict), upgrade, exposed(&database, 0o044, "go-rw")].into_iter().flatten().collect()
}

fn upgrade_cost(Estimate { time, disk_bytes, free_bytes }: Estimate, dir: &Path) -> Finding {
    let (needed, time_text) = (ByteSize(disk_bytes), rough(time.max(Duration::from_secs(1))));
    let cost = format!("the next start upgrades the database, in up to {time_text} and with {needed} of disk space");
    let (level, advice) = if disk_bytes > free_bytes {
        (Level::Failed, format!("; free some space in {}", dir.display()))
    } else if time > LONG_UPGRADE {
        (Level::Warning, "; senders wait meanwhile, and GitHub gives up after 10s, so choose a quiet time".into())
    } else {
        (Level::Ok, String::new())
    };
    finding(level, "database", cost + &advice)
}

fn sources(settings: &Settings) -> impl Iterator<Item = Finding> {
    settings.config.endpoints().flat_map(|(source, endpoint)| {
        let (subject, provider) = (format!("source {}", source.name), &endpoint.provider);
        let place = endpoint.public_url().unwrap_or_else(|| endpoint.path.clone());
        let is_open = !provider.needs_secret() && endpoint.allow_ips.is_none();
        let public_key_note = provider.public_key_note(&settings.credentials[&source.name]);
        let warnings = [
            is_open.then_some(
                "anyone who can reach it can post events; choose a provider that verifies, or set allow_ips",
            ),
            source.routes.0.is_empty().then_some("no destination lists it, so its events are stored and not delivered"),
            provider.late_delivery_note().or(public_key_note.as_deref()),
        ];
        let ok = finding(Level::Ok, &subject, format!("{} at {place}", endpoint.provider_name));
        let warnings = warnings.into_iter().flatten().map(|text| finding(Level::Warning, &subject, text));
        [ok].into_iter().chain(warnings).collect::<Vec<_>>()
    })
}

async fn backfills(settings: &Settings, clock: Clock) -> Vec<Finding> {
    let sources = settings.config.endpoints().filter_map(|(source, it)| Some((&source.name, it.backfill.as_ref()?)));
    let tries = sources.map(async |(name, backfill)| {
        let subject = format!("backfill {name}");
        match Api::new(backfill, &settings.api_keys[name], clock).check().await {
            Ok(()) => finding(Level::Ok, subject, "the API takes its credential"),
            Err(error) => finding(Level::Failed, subject, format!("{error:#}")),
        }
    });
    join_all(tries).await
}

async fn destinations(settings: &Settings) -> Vec<Finding> {
    let tries = settings.config.destinations.keys().map(async |name| {
        let subject = format!("destination {name}");
        match settings.transports[name].check().await {
            Ok(warnings) => {
                let warnings = warnings.into_iter().map(|text| finding(Level::Warning, &subject, text));
                let is_pulled = settings.config.destinations[name].is_pulled();
                let text = if is_pulled { format!("consumers pull from /pull/{name}") } else { "reachable".to_owned() };
                [finding(Level::Ok, &subject, text)].into_iter().chain(warnings).collect()
            }
            Err(cause) => vec![finding(Level::Failed, subject, cause)],
        }
    });
    join_all(tries).await.into_iter().flatten().collect()
}

/// Loading the file has compiled them. This tries them on the latest events.
fn expressions(client: &Client) -> anyhow::Result<Vec<Finding>> {
    let dir = &client.config.data_dir;
    // Asking for events would create the database, or upgrade it.
    let has_events =
        dir.join("hookbox.db").exists() && DataDir::new(dir).is_ok_and(|it| upgrade::pending(&it).is_none());
    let mut findings = Vec::new();
    for destination in client.config.destinations.values().filter(|it| it.rule.test.is_some() || it.body.is_some()) {
        let subject = format!("destination {}", destination.name);
        let Trial { tried, taken, failed, failure } =
            if has_events { trial(client, destination)? } else { Trial::default() };
        let text = match (tried, destination.rule.test.is_some()) {
            (0, _) => "its SQL compiles; no event is stored to try it on".to_owned(),
            (_, true) => format!("`where` takes {taken} of the latest {}", counted(tried, "event")),
            (_, false) => format!("`body` works on {} of the latest {}", tried - failed, counted(tried, "event")),
        };
        findings.push(finding(if tried > 0 && taken == 0 { Level::Warning } else { Level::Ok }, &subject, text));
        findings.extend(failure.map(|(seq, setting, why)| {
            let text = format!("{failed} would be dead; `{setting}` fails on event {seq}: {}", printable(why));
            finding(Level::Warning, &subject, text)
        }));
    }
    Ok(findings)
}
