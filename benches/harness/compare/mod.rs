//! The `compare` mode: the library against its peers, case by case.
//!
//! Each group of cases runs in a child process, so that none inherits a heap
//! that an earlier group has churned. A child prints a line of JSON per result.

mod cases;
mod group;
mod jobs;

use std::env;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::de::DeserializeOwned;

use self::cases::{Case, Group, Job};
use self::group::Bench;
use crate::contenders::{Kind, with_contender};
use crate::results::{Comparison, Scoreboard};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    comparison: Comparison,
    /// Run only these, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    contender: Vec<Kind>,
    /// The members of the `words` cases (Debian's wamerican-huge)
    #[arg(long, value_name = "FILE", default_value = "/usr/share/dict/american-english-huge")]
    word_list: PathBuf,
    /// In a child process: the group to run
    #[arg(long, hide = true)]
    child: Option<String>,
    /// In a child process: the contender whose memory to measure
    #[arg(long, hide = true)]
    weigh: Option<Kind>,
}

pub fn run(options: &Options) -> Result<()> {
    let comparison = &options.comparison;
    let mut groups = cases::groups();
    groups.retain(|group| !(group.huge && comparison.quick));
    let names = groups.iter().flat_map(|group| group.cases.iter().map(|case| group.name_of(case)));
    let selected = comparison.select(names.collect())?;
    if comparison.list {
        return Ok(());
    }

    let kinds = Kind::selected(&options.contender);
    let plans = groups.iter().map(|group| {
        let cases: Vec<_> = group.cases.iter().filter(|case| selected.contains(&group.name_of(case))).collect();
        let needed = |&kind: &Kind| cases.iter().any(|case| case.runs_on(kind)) && (kind.is_atomic() || !group.huge);
        let kinds = kinds.iter().copied().filter(needed).collect();
        Plan { group, cases, kinds }
    });
    let plans: Vec<_> = plans.filter(|plan| !plan.kinds.is_empty()).collect();
    ensure!(!plans.is_empty(), "no chosen contender can run these cases");
    if let Some(name) = &options.child {
        let plan = plans.iter().find(|plan| plan.group.name == name).context("no such group")?;
        return plan.run_here(options);
    }

    if let Some(plan) = plans.iter().find(|plan| matches!(plan.group.members, cases::Members::WordList(_))) {
        plan.group.dataset(&options.word_list).context("the `words` cases need wamerican-huge or --word-list")?;
    }
    let mut board = Scoreboard::new(kinds.iter().map(|kind| kind.name()).collect(), &comparison.output);
    for plan in plans {
        plan.run_in_children(&mut board)?;
    }
    board.finish()
}

/// The part of a group that was asked for.
struct Plan<'a> {
    group: &'a Group,
    cases: Vec<&'a Case>,
    kinds: Vec<Kind>,
}

impl Plan<'_> {
    fn run_in_children(&self, board: &mut Scoreboard<'_>) -> Result<()> {
        let [case @ Case { job: Job::Memory, .. }] = self.cases[..] else {
            return self.spawn(None, |row| board.add(row));
        };
        let mut samples = Vec::new();
        for &kind in &self.kinds {
            self.spawn(Some(kind), |bytes| samples.push((kind, vec![bytes])))?;
        }
        board.add(self.group.row(case, "bytes", samples.into_iter()));
        Ok(())
    }

    fn spawn<T: DeserializeOwned>(&self, weigh: Option<Kind>, mut receive: impl FnMut(T)) -> Result<()> {
        let mut child = Command::new(env::current_exe()?)
            .args(env::args_os().skip(1))
            .args(["--child", self.group.name])
            .args(weigh.iter().flat_map(|kind| ["--weigh", kind.name()]))
            .stdout(Stdio::piped())
            .spawn()?;
        for line in BufReader::new(child.stdout.take().expect("stdout is piped")).lines() {
            receive(serde_json::from_str(&line?)?);
        }
        let status = child.wait()?;
        ensure!(status.success(), "the cases on {} failed ({status})", self.group.name);
        Ok(())
    }

    fn run_here(&self, options: &Options) -> Result<()> {
        let dataset = self.group.dataset(&options.word_list)?;
        if let Some(kind) = options.weigh {
            let sets = kind.create();
            println!("{}", with_contender!(&sets, |contender| jobs::resident_bytes(contender, &dataset)));
            // Freeing millions of members takes seconds, and the process is ending.
            std::mem::forget(sets);
            return Ok(());
        }
        // Started from a pinned thread, rayon's workers would all share its core.
        rayon::ThreadPoolBuilder::new().build_global()?;
        let bench = Bench::fill(self.group, &options.comparison, dataset, &self.kinds);
        for (case, seed) in self.cases.iter().zip(1..) {
            for row in bench.run(case, seed)? {
                println!("{}", serde_json::to_string(&row)?);
            }
        }
        std::mem::forget(bench);
        Ok(())
    }
}
