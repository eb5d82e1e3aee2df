//! The filters that SQL cannot apply, because they read an event's request.

use super::find::Find;
use super::grep::Grep;
use crate::admin::{Admin, Error, Result};
use crate::expression::{Expression, NOT_JSON, Values};
use crate::inbox::LastOpened;
use crate::model::{Filter, Opened, Place, Record, Request, Unreadable, printable};
use crate::store::{self, Connection, events};

pub struct Content<'a> {
    grep: Option<Grep<'a>>,
    find: Option<Find>,
    tests: Vec<Expression>,
    admin: &'a Admin,
    last: LastOpened,
    last_request: Option<i64>,
    /// Whether the last event cost more than a look at a request that was open already, so that a page may end after it.
    pub was_costly: bool,
    /// Why a `where` has failed. Nothing is taken after that.
    failure: Option<String>,
}

impl<'a> Content<'a> {
    /// `None` if `filter` reads no request.
    pub fn new(admin: &'a Admin, filter: &'a Filter) -> Result<Option<Self>> {
        let tests = tests(filter)?;
        Ok(filter.reads_content().then(|| Self {
            grep: Grep::new(&filter.greps),
            find: Find::new(&filter.finds),
            tests,
            admin,
            last: LastOpened::default(),
            last_request: None,
            was_costly: false,
            failure: None,
        }))
    }

    pub fn takes_event(&mut self, db: &Connection, seq: u64) -> store::Result<bool> {
        events::record(db, seq)?.map_or(Ok(false), |record| self.takes_record(db, &record))
    }

    /// For an event or a state.
    pub fn takes_record(&mut self, db: &Connection, record: &Record) -> store::Result<bool> {
        if self.failure.is_some() {
            return Ok(false);
        }
        self.was_costly = self.last_request != Some(record.request);
        self.last_request = Some(record.request);
        let unreadable = |error| store::unreadable(record.seq, &error);
        let mut request = Request::default();
        if self.looks_for_text() || self.tests.iter().any(Expression::reads_body) {
            let opened = self.last.get(db, record).map_err(unreadable)?;
            if !self.shows_text(record, &opened).map_err(unreadable)? {
                return Ok(false);
            }
            if self.tests.is_empty() {
                return Ok(true);
            }
            request = opened.narrowed(&record.place).map_err(unreadable)?;
            request.body = self.admin.masked(&record.source, request.body);
        }
        // An expression may take long on each item of a batch.
        self.was_costly = true;
        Ok(self.passes_tests(Values::of(record, &request)).unwrap_or_else(|why| {
            self.failure = Some(format!("--where fails on event {}: {}", record.seq, printable(why)));
            false
        }))
    }

    /// To be asked after each page, since a `where` that fails is the caller's mistake and not the database's.
    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |why| Err(Error::Usage(why)))
    }

    fn looks_for_text(&self) -> bool {
        self.grep.is_some() || self.find.is_some()
    }

    /// Text that is only in a masked credential does not count. If it did, whoever may only read could spell the
    /// credential out, with a search for each letter.
    fn shows_text(&mut self, record: &Record, opened: &Opened) -> std::result::Result<bool, Unreadable> {
        opened.pieces(&record.place)?;
        if !self.has_text(record, opened) {
            return Ok(false);
        }
        if !self.looks_for_text() || !self.admin.may_mask(&record.source) {
            return Ok(true);
        }
        self.was_costly = true;
        let plain = self.admin.masked(&record.source, opened.envelope(&record.place)?);
        let shown = Opened { received: opened.received.clone(), plain };
        Ok(self.has_text(&Record { place: Place::default(), ..record.clone() }, &shown))
    }

    fn has_text(&mut self, record: &Record, opened: &Opened) -> bool {
        self.grep.as_mut().is_none_or(|grep| grep.is_in_event(record, opened))
            && self.find.as_mut().is_none_or(|find| find.is_in_event(record, opened))
    }

    /// Whether any `where` holds. A search goes through bodies of every kind, so one that is not JSON is no error.
    pub fn passes_tests(&self, values: Values) -> std::result::Result<bool, String> {
        for test in &self.tests {
            match test.holds(values) {
                Ok(true) => return Ok(true),
                Err(why) if why != NOT_JSON => return Err(why),
                _ => {}
            }
        }
        Ok(false)
    }

    /// The searches for text, on a request as a whole. `plain` is its inflated body, and `items` are what it holds.
    pub fn has_text_in_request(&mut self, request: &Request, plain: &[u8], items: &[Values]) -> bool {
        let is_grepped =
            |grep: &Grep| grep.is_in(plain) || items.iter().any(|it| grep.is_in_labels(it.key, it.names.kind));
        let is_found = |find: &mut Find| {
            find.is_in_request(request, plain)
                || items.iter().any(|it| find.is_in_labels(it.id, it.key, it.names.kind, it.entity))
        };
        self.grep.as_ref().is_none_or(is_grepped) && self.find.as_mut().is_none_or(is_found)
    }
}

pub fn tests(filter: &Filter) -> Result<Vec<Expression>> {
    filter.wheres.iter().map(|text| text.parse().map_err(|why| Error::Usage(format!("--where: {why}")))).collect()
}
