//! The rows of a comparison: choosing them, judging them and printing them.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};
use zstore::Pattern;

use crate::output::{JsonOutput, short};
use crate::parse;

const ROUNDS: usize = 5;
const FEWER_ROUNDS: usize = 3;

/// The options that every comparison takes.
#[derive(Args)]
pub struct Comparison {
    /// Run only these cases: a whole name (`zadd-1/1m`), either half of one, or a glob
    filters: Vec<String>,
    /// Print the names of the cases and run nothing
    #[arg(long)]
    pub list: bool,
    /// Three rounds, and none of the largest data
    #[arg(long)]
    pub quick: bool,
    /// Rounds to take the median of [default: 5; for persistence, 3]
    #[arg(long, value_parser = parse::count)]
    rounds: Option<usize>,
    /// Each contender's time in a round
    #[arg(long, default_value = "100ms", value_parser = parse::duration)]
    pub duration: Duration,
    #[command(flatten)]
    pub output: JsonOutput,
}

impl Comparison {
    /// Makes three rounds the default, for turns that take seconds.
    pub fn take_fewer_rounds(&mut self) {
        self.rounds.get_or_insert(FEWER_ROUNDS);
    }

    fn rounds(&self) -> usize {
        self.rounds.unwrap_or(if self.quick { FEWER_ROUNDS } else { ROUNDS })
    }

    /// The names that the filters accept. A filter that accepts none is a mistake.
    pub fn select(&self, mut names: Vec<String>) -> Result<Vec<String>> {
        let accepts = |filter: &String, name: &String| {
            let pattern = Pattern::new(filter);
            name.split('/').chain([name.as_str()]).any(|part| pattern.matches(part.as_bytes()))
        };
        for filter in &self.filters {
            let hint = if self.quick { "--list --quick" } else { "--list" };
            ensure!(names.iter().any(|name| accepts(filter, name)), "no case matches {filter:?}: see {hint}");
        }
        names.retain(|name| self.filters.is_empty() || self.filters.iter().any(|filter| accepts(filter, name)));
        if self.list {
            names.drain(..).for_each(|name| println!("{name}"));
        } else {
            self.output.check()?;
        }
        Ok(names)
    }

    /// Takes each contender's turn in each round, starting one further along
    /// each time, so that drift in the machine's speed falls on all alike.
    pub fn interleave<T>(&self, contenders: usize, turn: impl FnMut(usize, usize) -> Result<T>) -> Result<Vec<Vec<T>>> {
        self.interleave_while(contenders, |_, _| true, turn)
    }

    /// After the first round, only the contenders that `plays` accepts, given the samples so far, take a turn.
    pub fn interleave_while<T>(
        &self,
        contenders: usize,
        plays: impl Fn(usize, &[Vec<T>]) -> bool,
        mut turn: impl FnMut(usize, usize) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut samples: Vec<_> = (0..contenders).map(|_| Vec::new()).collect();
        for round in 0..self.rounds() {
            let order = (0..contenders).map(|place| (place + round) % contenders);
            let playing: Vec<_> = order.filter(|&contender| round == 0 || plays(contender, &samples)).collect();
            for contender in playing {
                samples[contender].push(turn(contender, round)?);
            }
        }
        Ok(samples)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// zstore is at least this many times as good as the best rival.
    Ratio(f64),
    /// zstore's own figure is at most this.
    AtMost(f64),
    /// zstore's own figure is at least this.
    AtLeast(f64),
    /// Shown for information.
    None,
}

pub fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2].midpoint(sorted[(sorted.len() - 1) / 2])
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    contender: String,
    median: f64,
    samples: Vec<f64>,
    /// Whether zstore's ratio may be taken against this contender.
    rival: bool,
}

impl Figure {
    pub fn new(contender: &str, rival: bool, samples: Vec<f64>) -> Self {
        Self { contender: contender.into(), median: median(&samples), samples, rival }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    case: String,
    title: String,
    /// More is better for a rate, whose unit has a `/`; less, for anything else.
    unit: String,
    figures: Vec<Figure>,
    target: Target,
    best_rival: Option<String>,
    ratio: Option<f64>,
    met: Option<bool>,
    /// By how many bytes zstore's memory rose in a turn, if that was too many for its rate to count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    memory_rise: Option<f64>,
}

impl Row {
    pub fn new(case: &str, title: &str, unit: &str, target: Target, figures: Vec<Figure>) -> Self {
        let merit = |figure: &Figure| if unit.contains('/') { figure.median } else { figure.median.recip() };
        let ours = figures.iter().find(|figure| figure.contender.starts_with("zstore") && !figure.rival);
        let best = figures.iter().filter(|figure| figure.rival).max_by(|a, b| merit(a).total_cmp(&merit(b)));
        let ratio = ours.zip(best).map(|(ours, best)| merit(ours) / merit(best));
        let met = match target {
            Target::Ratio(least) => ratio.map(|ratio| ratio >= least),
            Target::AtMost(most) => ours.map(|ours| ours.median <= most),
            Target::AtLeast(least) => ours.map(|ours| ours.median >= least),
            Target::None => None,
        };
        let best_rival = best.map(|best| best.contender.clone());
        let (case, title, unit) = (case.into(), title.into(), unit.into());
        Self { case, title, unit, figures, target, best_rival, ratio, met, memory_rise: None }
    }

    /// Counts the row as missed, whatever its figures.
    pub fn mark_not_flat(&mut self, rise: f64) {
        (self.met, self.memory_rise) = (Some(false), Some(rise));
    }
}

/// Prints rows as they are measured, and writes them all as JSON at the end.
pub struct Scoreboard<'a> {
    contenders: Vec<&'a str>,
    output: &'a JsonOutput,
    rows: Vec<Row>,
}

impl<'a> Scoreboard<'a> {
    pub fn new(contenders: Vec<&'a str>, output: &'a JsonOutput) -> Self {
        let board = Self { contenders, output, rows: Vec::new() };
        let titles = board.contenders.iter().chain(&["ratio", "target"]);
        board.print_line("case", "unit", titles.map(|title| title.to_string()));
        board
    }

    fn print_line(&self, case: &str, unit: &str, cells: impl Iterator<Item = String>) {
        if !self.output.replaces_table() {
            let line = cells.fold(format!("{case:<28}{unit:<16}"), |line, cell| format!("{line}{cell:>13}"));
            println!("{}", line.trim_end());
        }
    }

    pub fn add(&mut self, row: Row) {
        let figure = |name: &&str| {
            let figure = row.figures.iter().find(|figure| figure.contender == *name);
            figure.map_or("-".into(), |figure| short(figure.median))
        };
        let ratio = row.ratio.map_or("-".into(), |ratio| format!("{ratio:.2}x"));
        let target = match row.target {
            Target::Ratio(least) => format!("{least}x"),
            Target::AtMost(most) => format!("<= {most}"),
            Target::AtLeast(least) => format!(">= {least}"),
            Target::None => "-".into(),
        };
        let verdict = match row.memory_rise {
            Some(rise) => format!("  NOT FLAT: +{}B", short(rise)),
            None => row.met.map_or("", |met| if met { "ok" } else { "SHORT" }).into(),
        };
        self.print_line(&row.case, &row.unit, self.contenders.iter().map(figure).chain([ratio, target, verdict]));
        self.rows.push(row);
    }

    pub fn finish(self) -> Result<()> {
        let judged: Vec<_> = self.rows.iter().filter_map(|row| row.met).collect();
        if !judged.is_empty() {
            eprintln!("{} of {} targets met", judged.iter().filter(|&&met| met).count(), judged.len());
        }
        self.output.write(&self.rows)
    }
}
