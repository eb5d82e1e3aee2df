//! Prints each row as soon as it is measured, and the targets at the end.

use std::collections::HashMap;
use std::fmt::Display;
use std::process::ExitCode;
use std::time::Duration;

use crate::measure::Figures;

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Default)]
pub struct Report {
    rows: HashMap<String, Figures>,
    targets: Vec<String>,
    failures: Vec<String>,
}

impl Report {
    pub fn begin() -> Self {
        let headings =
            ["acked/s", "delivered/s", "p50 ms", "p99 ms", "peak MiB", "CPU µs/ev", "disk B/ev", "harness µs"];
        print_row("", headings.map(str::to_owned));
        Self::default()
    }

    pub fn row(&mut self, label: &str, figures: &Figures) {
        let cells = [
            figures.acknowledged,
            figures.delivered,
            figures.latency.map(|latency| millis(latency.p50)),
            figures.latency.map(|latency| millis(latency.p99)),
            figures.peak_mib,
            figures.cpu_per_event.map(micros),
            figures.written_per_event.map(|bytes| bytes as f64),
            Some(micros(figures.harness_cpu_per_event)),
        ];
        print_row(label, cells.map(|cell| cell.map_or("-".into(), number)));
        for (answer, count) in &figures.others {
            self.note(format_args!("not counted: {answer}, {count} times"));
        }
        if let Some(mismatch) = &figures.mismatch {
            self.fail(label, mismatch);
        }
        self.rows.insert(label.into(), figures.clone());
    }

    pub fn note(&self, text: impl Display) {
        println!("  {text}");
    }

    pub fn fail(&mut self, label: &str, cause: impl Display) {
        let failure = format!("FAILED {label}: {cause:#}");
        println!("{failure}");
        self.failures.push(failure);
    }

    /// A figure from an earlier row, unless that row lost or repeated events.
    pub fn figure(&self, label: &str, pick: impl Fn(&Figures) -> Option<f64>) -> Option<f64> {
        self.rows.get(label).filter(|figures| figures.mismatch.is_none()).and_then(pick)
    }

    pub fn ratio(&self, label: &str, baseline: &str, pick: impl Fn(&Figures) -> Option<f64>) -> Option<f64> {
        Some(self.figure(label, &pick)? / self.figure(baseline, &pick)?)
    }

    pub fn target(&mut self, what: &str, measured: Option<f64>, bound: Bound, unit: &str) {
        let (sign, limit, met) = match bound {
            Bound::AtLeast(limit) => ('≥', limit, measured.map(|measured| measured >= limit)),
            Bound::AtMost(limit) => ('≤', limit, measured.map(|measured| measured <= limit)),
        };
        let verdict = met.map_or("not measured", |met| if met { "met" } else { "MISSED" });
        let measured = measured.map_or("-".into(), |measured| number(measured) + unit);
        self.targets.push(target_line(what, &format!("{sign} {limit}{unit}"), &measured, verdict));
    }

    pub fn finish(self) -> ExitCode {
        if !self.targets.is_empty() {
            println!("\n{}\n{}", target_line("", "target", "measured", "").trim_end(), self.targets.join("\n"));
        }
        if self.failures.is_empty() {
            return ExitCode::SUCCESS;
        }
        println!("\n{}", self.failures.join("\n"));
        ExitCode::FAILURE
    }
}

fn print_row(label: &str, cells: [String; 8]) {
    println!("{label:<24}{}", cells.map(|cell| format!("{cell:>12}")).concat());
}

fn target_line(what: &str, target: &str, measured: &str, verdict: &str) -> String {
    format!("{what:<72}{target:>12}{measured:>14}  {verdict}")
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// At least three significant digits, with thousands set apart.
pub fn number(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        ..0.1 => format!("{value:.4}"),
        ..1.0 => format!("{value:.3}"),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => indicatif::HumanCount(value.round() as u64).to_string(),
    }
}
