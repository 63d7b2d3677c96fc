//! Numbers, tables, progress and JSON.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

#[derive(Args)]
pub struct JsonOutput {
    /// Also write the results as JSON to this file; with `-`, print only the JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl JsonOutput {
    pub fn replaces_table(&self) -> bool {
        self.json.as_deref() == Some(Path::new("-"))
    }

    /// Fails before a long run rather than after it, and keeps what the file holds.
    pub fn check(&self) -> Result<()> {
        if let Some(path) = self.json.as_ref().filter(|_| !self.replaces_table()) {
            File::options().append(true).create(true).open(path).with_context(|| format!("cannot write {path:?}"))?;
        }
        Ok(())
    }

    pub fn write(&self, results: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string_pretty(results)? + "\n";
        if self.replaces_table() {
            print!("{text}");
        } else if let Some(path) = &self.json {
            fs::write(path, text).with_context(|| format!("cannot write {path:?}"))?;
        }
        Ok(())
    }
}

/// Three significant digits, with `k`, `M` or `G`.
pub fn short(value: f64) -> String {
    let scales = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, suffix) = scales.into_iter().find(|&(scale, _)| value >= scale * 0.9995).unwrap_or((1.0, ""));
    let value = value / scale;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995) + usize::from(value < 0.9995);
    format!("{value:.decimals$}{suffix}")
}

/// Prints aligned columns: the first `labels` to the left, the rest to the right.
pub fn print_table(labels: usize, rows: &[Vec<String>]) {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    for row in rows {
        let pad = |(column, cell)| match width(column) {
            width if column < labels => format!("{cell:<width$}"),
            width => format!("{cell:>width$}"),
        };
        println!("{}", row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  "));
    }
}

/// A bar on standard error, hidden when that is not a terminal.
pub fn progress_bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed:>4} [{bar:30}] {pos}/{len} {msg}");
    let bar = ProgressBar::new(steps as u64).with_style(style.expect("a valid template").progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(500));
    bar
}
