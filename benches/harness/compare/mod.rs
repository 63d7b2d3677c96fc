//! The `compare` mode: the library against its peers, case by case.
//!
//! Each group of cases, and each edge, runs in a child process, so that none inherits a heap
//! that an earlier group has churned.

mod boards;
mod cases;
mod edges;
mod group;
mod jobs;
mod sides;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;

use self::cases::{Case, Group, Job};
use self::edges::Edge;
use self::group::Bench;
use crate::child;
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
    /// In a child process: the group or the edge to run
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
    let selected = comparison.select(names.chain(edges::ALL.iter().map(Edge::name)).collect())?;
    if comparison.list {
        return Ok(());
    }

    let kinds = Kind::selected(&options.contender);
    let plans = groups.iter().map(|group| {
        let cases: Vec<_> = group.cases.iter().filter(|case| selected.contains(&group.name_of(case))).collect();
        let needed = |kind: &Kind| kinds.contains(kind) && cases.iter().any(|case| case.runs_on(*kind));
        let kinds = group.contenders.iter().copied().filter(needed).collect();
        Plan { group, cases, kinds }
    });
    let plans: Vec<_> = plans.filter(|plan| !plan.kinds.is_empty()).collect();
    let edges: Vec<_> =
        edges::ALL.iter().filter(|edge| kinds.contains(&Kind::Zstore) && selected.contains(&edge.name())).collect();
    ensure!(!plans.is_empty() || !edges.is_empty(), "no chosen contender can run these cases");
    if let Some(name) = &options.child {
        if let Some(edge) = edges.iter().find(|edge| edge.name() == *name) {
            return child::report(&edge.run()?);
        }
        let plan = plans.iter().find(|plan| plan.group.name == name).context("no such group")?;
        return plan.run_here(options);
    }

    if let Some(plan) = plans.iter().find(|plan| matches!(plan.group.members, cases::Members::WordList(_))) {
        plan.group.dataset(&options.word_list).context("the `words` cases need wamerican-huge or --word-list")?;
    }
    let is_used = |kind: &&Kind| {
        plans.iter().any(|plan| plan.kinds.contains(kind)) || **kind == Kind::Zstore && !edges.is_empty()
    };
    let mut board = Scoreboard::new(kinds.iter().filter(is_used).map(|kind| kind.name()).collect(), &comparison.output);
    for plan in plans {
        let start = Instant::now();
        plan.run_in_children(&mut board).with_context(|| format!("the cases on {} failed", plan.group.name))?;
        eprintln!("{} took {:.1?}", plan.group.name, start.elapsed());
    }
    for name in edges.into_iter().map(Edge::name) {
        child::run(&["--child", &name], |row| board.add(row)).with_context(|| format!("{name} failed"))?;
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
            return child::run(&["--child", self.group.name], |row| board.add(row));
        };
        let mut samples = Vec::new();
        for &kind in &self.kinds {
            child::run(&["--child", self.group.name, "--weigh", kind.name()], |bytes| {
                samples.push((kind, vec![bytes]))
            })?;
        }
        board.add(self.group.row(case, "bytes", samples.into_iter()));
        Ok(())
    }

    fn run_here(&self, options: &Options) -> Result<()> {
        let dataset = self.group.dataset(&options.word_list)?;
        if let Some(kind) = options.weigh {
            let sets = kind.create();
            child::report(&with_contender!(&sets, |contender| jobs::resident_bytes(contender, &dataset)))?;
            // Freeing millions of members takes seconds, and the process is ending.
            std::mem::forget(sets);
            return Ok(());
        }
        // Started from a pinned thread, rayon's workers would all share its core.
        rayon::ThreadPoolBuilder::new().build_global()?;
        let bench = Bench::fill(self.group, &options.comparison, dataset, &self.kinds);
        for (case, seed) in self.cases.iter().zip(1..) {
            bench.run(case, seed)?.iter().try_for_each(child::report)?;
        }
        // A store with a log has a folder to remove.
        if !self.kinds.iter().any(|kind| kind.has_log()) {
            std::mem::forget(bench);
        }
        Ok(())
    }
}
