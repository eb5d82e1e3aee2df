use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::Detail;
use crate::admin::{Admin, Error, Operation, Result};
use crate::inbox::LastOpened;
use crate::model::Filter;
use crate::store::events;
use crate::store::search::Order;

const PAGE: usize = 500;
/// A page ends early once it holds this much, or has kept its snapshot for this long.
const PAGE_BYTES: usize = 4 << 20;
const LONGEST_PAGE: Duration = Duration::from_millis(500);

/// A page of events as `show` gives them, each with its whole body, oldest first.
#[derive(Serialize, Deserialize)]
pub struct Export {
    pub filter: Filter,
    pub cursor: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Exported {
    pub events: Vec<Box<RawValue>>,
    pub next: Option<u64>,
}

impl Operation for Export {
    const NAME: &str = "export";
    type Output = Exported;

    fn run(self, admin: &Admin) -> Result<Exported> {
        admin.check_names(&self.filter)?;
        let within = self.cursor.unwrap_or(0).saturating_add(1)..=u64::MAX;
        let (seqs, next) = admin.gather(&self.filter, within, Order::OldestFirst, PAGE, |_, seq| Ok(Some(seq)))?;
        let (mut page, mut bytes, mut last) = (Exported { events: Vec::new(), next }, 0, LastOpened::default());
        let started = Instant::now();
        admin.read(|db| {
            for seq in seqs {
                // It may have been pruned since it was found.
                let Some(record) = events::record(db, seq)? else { continue };
                let opened = last.get(db, &record).map_err(Error::from);
                let described = opened.and_then(|opened| admin.describe(db, &record, &opened, usize::MAX));
                let (detail, body) =
                    described.map_err(|error| Error::Failed(format!("cannot export event {seq}: {error}")))?;
                let line = line(&detail, &body).map_err(|error| Error::Failed(error.to_string()))?;
                bytes += line.get().len();
                page.events.push(line);
                if bytes > PAGE_BYTES || started.elapsed() > LONGEST_PAGE {
                    page.next = Some(seq);
                    break;
                }
            }
            Ok(page)
        })
    }
}

fn line(detail: &Detail, body: &[u8]) -> serde_json::Result<Box<RawValue>> {
    if str::from_utf8(body).is_ok() {
        return to_raw_value(detail);
    }
    let mut members: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(detail)?)?;
    members.remove("body");
    members.insert("body_base64".into(), BASE64_STANDARD.encode(body).into());
    to_raw_value(&members)
}
