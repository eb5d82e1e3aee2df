//! Signing partners up, changing and listing them.

use std::net::ToSocketAddrs;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::admin::{Admin, Error, Operation, Result};
use crate::config::check_plain_name;
use crate::model::{Name, Partner, clipped, lane, new_token, printable, random, token_digest};
use crate::net::require_public;
use crate::setting::Url;
use crate::store::partners::{self, Standing};
use crate::store::{self, Tx, queue};

/// How long a token or secret stays good after it has been rotated.
const GRACE: Duration = Duration::from_hours(24);
const PAGE: usize = 500;
const LONGEST_NAME: usize = 128;
const MOST_TYPES: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct ChangePartner {
    pub name: String,
    pub change: PartnerChange,
}

#[derive(Serialize, Deserialize)]
pub enum PartnerChange {
    Add(PartnerSettings),
    Set(PartnerSettings),
    AddOrSet(PartnerSettings),
    Rotate { token: bool, secret: bool, now: bool },
    Remove,
}

/// What is left out stays as it is.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PartnerSettings {
    pub url: Option<String>,
    pub types: Option<Vec<String>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PartnerChanged {
    pub name: String,
    /// Like `secret`, only when it has just been made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// Deliveries that were waiting, and that it no longer takes.
    pub discarded: u64,
}

impl Operation for ChangePartner {
    const NAME: &str = "change_partner";
    type Output = PartnerChanged;

    fn run(self, admin: &Admin) -> Result<PartnerChanged> {
        let Self { name, change } = self;
        check_plain_name(&name).map_err(Error::Usage)?;
        if name.len() > LONGEST_NAME {
            return Err(Error::Usage(format!("a partner's name has at most {LONGEST_NAME} characters")));
        }
        if let PartnerChange::Add(settings) | PartnerChange::Set(settings) | PartnerChange::AddOrSet(settings) = &change
        {
            settings.check(admin).map_err(Error::Usage)?;
        }
        let (entry, inbox) = (admin.log_entry(None, "partner", String::new()), admin.inbox.clone());
        let commit = admin.inbox.store.write(move |tx| {
            let (old_tokens, mut changed) = (partners::tokens(tx, Some(&name))?, PartnerChanged::default());
            let (verb, partner) = match apply(tx, &name, change, &mut changed)? {
                Ok(done) => done,
                Err(refused) => return Ok(Err(refused)),
            };
            partners::put(tx, &partner)?;
            store::actions::Entry { detail: format!("{verb} {name}"), ..entry }.log(tx, 0)?;
            let (tokens, new_tokens) = (inbox.partner_tokens.clone(), partners::tokens(tx, Some(&name))?);
            tx.after_commit(move || tokens.replace(old_tokens, new_tokens));
            Ok(Ok((partner, PartnerChanged { name, ..changed })))
        });
        let (partner, changed) = commit.wait()??;
        Ok(PartnerChanged { discarded: discard_unwanted(admin, partner)?, ..changed })
    }
}

/// Returns the word for the log and the partner as it is to be. The inner error is a refusal, which changes nothing.
fn apply(
    tx: &mut Tx,
    name: &str,
    change: PartnerChange,
    changed: &mut PartnerChanged,
) -> store::Result<Result<(&'static str, Partner)>> {
    let mut issue_token = |tx: &Tx| partners::add_token(tx, name, token_digest(changed.token.insert(new_token())));
    let (verb, partner) = match (partners::get(tx, name)?, change) {
        // A removal that was cut short can be run again.
        (Some(partner), change) if partner.is_retired && !matches!(change, PartnerChange::Remove) => {
            return Ok(Err(Error::Usage(format!(
                "`{name}` has been removed, and its name is retired; choose another"
            ))));
        }
        (Some(_), PartnerChange::Add(_)) => {
            return Ok(Err(Error::Usage(format!(
                "`{name}` is a partner already; use `partner set` or `partner rotate`"
            ))));
        }
        (
            None,
            PartnerChange::Add(PartnerSettings { url, types })
            | PartnerChange::AddOrSet(PartnerSettings { url, types }),
        ) => {
            issue_token(tx)?;
            let (name, types, secret) = (name.into(), types.unwrap_or_default(), new_secret(changed));
            ("add", Partner { name, url, types, secret, old_secret: None, is_stopped: false, is_retired: false })
        }
        (None, _) => {
            return Ok(Err(Error::NotFound(format!("no partner is named `{name}`; see `hookbox partner list`"))));
        }
        (
            Some(partner),
            PartnerChange::Set(PartnerSettings { url, types })
            | PartnerChange::AddOrSet(PartnerSettings { url, types }),
        ) => {
            let is_stopped = partner.is_stopped && url.is_none();
            ("set", Partner { url: url.or(partner.url), types: types.unwrap_or(partner.types), is_stopped, ..partner })
        }
        (Some(mut partner), PartnerChange::Rotate { token, secret, now }) => {
            // With neither named, both are meant.
            let (token, secret, until) =
                (token || !secret, secret || !token, if now { tx.now } else { tx.now + GRACE });
            if token {
                partners::end_tokens(tx, name, until)?;
                issue_token(tx)?;
            }
            if secret {
                let old = std::mem::replace(&mut partner.secret, new_secret(changed));
                partner.old_secret = (!now).then_some((old, until));
            }
            ("rotate", partner)
        }
        (Some(partner), PartnerChange::Remove) => {
            partners::end_tokens(tx, name, tx.now)?;
            ("remove", Partner { url: None, secret: "".into(), old_secret: None, is_retired: true, ..partner })
        }
    };
    Ok(Ok((verb, partner)))
}

fn new_secret(changed: &mut PartnerChanged) -> SecretString {
    let secret = SecretString::from(format!("whsec_{}", BASE64_STANDARD.encode(random::<32>())));
    changed.secret = Some(secret.expose_secret().to_owned());
    secret
}

/// Discards what waits for `partner` and is of a type that it does not take. Returns how many there were.
fn discard_unwanted(admin: &Admin, partner: Partner) -> Result<u64> {
    let mut discarded = 0;
    if !partner.is_retired && partner.types.is_empty() {
        return Ok(0);
    }
    for destination in admin.inbox.config().partner_destinations() {
        let lane = lane(&destination, &partner.name);
        let mut waiting = admin.inbox.store.read(|db| queue::types_waiting(db, &lane))?;
        waiting.retain(|(_, kind)| !partner.takes_type(kind));
        for page in waiting.chunks(PAGE) {
            let (lane, seqs) = (lane.clone(), Vec::from_iter(page.iter().map(|(seq, _)| *seq)));
            let discard = move |tx: &mut Tx| {
                seqs.into_iter()
                    .try_fold(0, |count, seq| Ok(count + u64::from(queue::discard_pending(tx, seq, &lane)?)))
            };
            discarded += admin.inbox.store.write(discard).wait()?;
        }
    }
    Ok(discarded)
}

impl PartnerSettings {
    fn check(&self, admin: &Admin) -> std::result::Result<(), String> {
        let types = self.types.as_deref().unwrap_or_default();
        if types.len() > MOST_TYPES || types.iter().any(|glob| glob.is_empty() || printable(glob) != *glob) {
            return Err(format!("give at most {MOST_TYPES} types, each a line of text such as invoice.*"));
        }
        let Some(url) = &self.url else { return Ok(()) };
        let site = Url::plain(url)?.site;
        let config = admin.inbox.config();
        if config.destinations.values().any(|destination| destination.traits.allows_private) {
            return Ok(());
        }
        // A name that does not resolve yet may do so later, and each connection is checked again.
        let addresses = (site.host(), site.port()).to_socket_addrs().into_iter().flatten();
        let own = site.is_localhost().then_some(std::net::Ipv4Addr::LOCALHOST.into());
        require_public(site.host(), addresses.map(|address| address.ip()).chain(own))
    }
}

/// A page of partners, and the cursor of the next.
#[derive(Serialize, Deserialize)]
pub struct ListPartners {
    pub cursor: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct PartnerRow {
    pub name: Name,
    /// Without its user, password and query, which may be secret.
    pub url: Option<String>,
    pub types: Vec<String>,
    pub health: PartnerHealth,
    pub pending: u64,
    pub dead: u64,
    /// Why it is failing.
    pub cause: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PartnerHealth {
    Ok,
    /// A delivery waits for a retry, or its latest dead letter has run out of them.
    Failing,
    /// Its URL has answered 410.
    Stopped,
    NoUrl,
}

impl Operation for ListPartners {
    const NAME: &str = "list_partners";
    type Output = (Vec<PartnerRow>, Option<String>);

    fn run(self, admin: &Admin) -> Result<Self::Output> {
        let destinations = admin.inbox.config().partner_destinations();
        let rows: Vec<_> = admin.inbox.store.read(|db| {
            let page = partners::page(db, self.cursor.as_deref().unwrap_or(""), PAGE)?;
            page.into_iter().map(|it| Ok(row(partners::standing(db, &destinations, &it.name)?, it))).collect()
        })?;
        let next = rows.last().filter(|_| rows.len() == PAGE).map(|row| row.name.to_string());
        Ok((rows, next))
    }
}

fn row(
    Standing { pending, dead, failure }: Standing,
    Partner { name, url, types, is_stopped, .. }: Partner,
) -> PartnerRow {
    let health = match (&url, &failure) {
        (None, _) => PartnerHealth::NoUrl,
        _ if is_stopped => PartnerHealth::Stopped,
        (_, Some(_)) => PartnerHealth::Failing,
        (_, None) => PartnerHealth::Ok,
    };
    let url = url.and_then(|url| Url::plain(&url).ok()).map(|url| url.without_secrets());
    PartnerRow { name, url, types, health, pending, dead, cause: failure.map(|cause| clipped(&cause, 200)) }
}
