//! Standard output: coloured on a terminal, plain when piped, or JSON.

use std::cell::LazyCell;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write, stderr, stdout};
use std::time::Duration;

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::Serialize;
use tabwriter::TabWriter;

use crate::model::{Status, is_unprintable};

pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARY: Style = AnsiColor::Yellow.on_default();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const FAINT: Style = Style::new().dimmed();
pub const STRONG: Style = Style::new().bold();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn warn(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{} {text}", paint(WARY, "warning:"));
}

pub fn style_of(status: Status) -> Style {
    match status {
        Status::Dead => BAD,
        Status::Pending => WARY,
        Status::Delivered => GOOD,
        Status::Discarded | Status::Unrouted | Status::Duplicate => FAINT,
    }
}

pub struct Output {
    stream: BufWriter<AutoStream<Stdout>>,
    pub is_json: bool,
    pub is_terminal: bool,
    zone: LazyCell<TimeZone>,
}

impl Output {
    pub fn new(is_json: bool) -> Self {
        let stream = BufWriter::with_capacity(64 * 1024, AutoStream::auto(stdout()));
        Self { stream, is_json, is_terminal: stdout().is_terminal(), zone: LazyCell::new(TimeZone::system) }
    }

    /// One line of JSON. It escapes more than JSON requires, so that it too is safe on a terminal.
    pub fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        let line = serde_json::to_string(value)?;
        let mut rest = line.as_str();
        while let Some((at, c)) = rest.char_indices().find(|(_, c)| is_unprintable(*c)) {
            write!(self, "{}\\u{:04x}", &rest[..at], u32::from(c))?;
            rest = &rest[at + c.len_utf8()..];
        }
        writeln!(self, "{rest}")
    }

    /// Prints `value` with `--json`, and `text` without.
    pub fn report(&mut self, value: &impl Serialize, text: impl Display) -> io::Result<()> {
        if self.is_json { self.json(value) } else { writeln!(self, "{text}") }
    }

    /// Aligns lines whose cells are parted by tabs.
    pub fn table(&mut self, lines: impl IntoIterator<Item = String>) -> io::Result<()> {
        let mut table = TabWriter::new(self).ansi(true).padding(2);
        lines.into_iter().try_for_each(|line| writeln!(table, "{line}"))?;
        table.flush()
    }

    /// Local time, with its zone.
    pub fn time(&self, time: Timestamp) -> String {
        ZonedDateTime::new(time, self.zone.clone()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

/// A table's first line.
pub fn heading(cells: &[&str]) -> String {
    cells.iter().map(|cell| paint(FAINT, cell)).collect::<Vec<_>>().join("\t")
}

/// A bar on standard error if that is a terminal, or a spinner if the `length` is not known. It clears when dropped.
pub fn progress(doing: &'static str, length: Option<u64>) -> ProgressBar {
    let template =
        if length.is_some() { "{msg} {wide_bar} {percent}%, {eta} left" } else { "{spinner} {msg} {human_pos}" };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = length.map_or_else(ProgressBar::new_spinner, ProgressBar::new).with_style(style).with_message(doing);
    if stderr().is_terminal() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}
