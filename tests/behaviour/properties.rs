//! Seeded runs of every command against the reference model.

use std::collections::VecDeque;
use std::fmt::Debug;

use rayon::iter::ParallelIterator;
use zstore::{Encoding, End, ManualClock, PackedLimits, Snapshot, Store};

use crate::support::command::{Bytes, Command, Ending, KeyCommand, Read, Span, Step};
use crate::support::generator::{Generator, Profile};
use crate::support::model::{Model, Set};
use crate::support::reply::Reply;
use crate::support::threads::scaled;
use crate::support::{driver, store_with_clock, time};

const SMALL: Profile =
    Profile { keys: 6, members: 24, batch: 12, scores: 6, long_members: false, extra_writes: 0, atomic_only: false };

const MEDIUM: Profile = Profile { keys: 3, members: 500, batch: 300, scores: 200, long_members: true, ..SMALL };

const DEFAULT_LIMITS: PackedLimits = PackedLimits { members: 128, member_len: 64 };
const NEVER_PACKED: PackedLimits = PackedLimits { members: 0, member_len: 0 };

/// A store and the model that it must agree with.
struct Trial {
    seed: u64,
    store: Store,
    clock: ManualClock,
    model: Model,
    generator: Generator,
    /// Snapshots from earlier steps, each with what it must still hold.
    held: VecDeque<(Snapshot, Set)>,
    recent: VecDeque<Step>,
    forms_seen: Vec<Encoding>,
}

impl Trial {
    fn new(seed: u64, profile: Profile, limits: PackedLimits) -> Self {
        let (store, clock) = store_with_clock();
        store.set_packed_limits(limits).unwrap();
        Self {
            seed,
            store,
            clock,
            model: Model::default(),
            generator: Generator::new(seed, profile),
            held: VecDeque::new(),
            recent: VecDeque::new(),
            forms_seen: Vec::new(),
        }
    }

    fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            let step = self.generator.step();
            self.check(step);
            // Seldom, because a snapshot brings the order index up to date and so hides a lagging one.
            match self.generator.rng.u32(..60) {
                0 => self.hold_snapshot(),
                1 | 2 => self.check_held_snapshot(),
                _ => {}
            }
        }
        self.check_everything();
    }

    fn check(&mut self, step: Step) {
        if self.recent.len() == 8 {
            self.recent.pop_front();
        }
        self.recent.push_back(step.clone());
        let actual = driver::step(&self.store, &self.clock, &step);
        compare(&step, &self.model.step(&step), &actual);
    }

    /// Compares both the ordered and the scanned view of every key.
    fn check_everything(&mut self) {
        self.check(Step::SnapshotAll);
        for key in self.generator.keys.clone() {
            self.check(Step::on(&key, KeyCommand::Scan { count: 50, prefix: None, parts: None }));
        }
    }

    fn hold_snapshot(&mut self) {
        let key = self.generator.key();
        if self.held.len() == 4 {
            self.held.pop_front();
        }
        self.held.push_back((self.store.snapshot(&key), self.model.set(&key).clone()));
        self.forms_seen.extend(self.store.encoding(&key));
    }

    fn check_held_snapshot(&mut self) {
        let Some((snapshot, set)) = self.generator.rng.choice(&self.held) else {
            return;
        };
        for read in [self.generator.read(), self.generator.read()] {
            compare(&read, &set.read(&read), &driver::read_snapshot(snapshot, &read));
        }
        let selection = self.generator.selection();
        let selected = Reply::members(snapshot.iter_by(driver::query(&selection)));
        compare(&selection, &Reply::members(set.select(&selection)), &selected);

        let [ascending, descending] = [End::Min, End::Max].map(|from| Reply::members(set.ordered(from)));
        compare(&"iter", &ascending, &Reply::members(snapshot.iter()));
        compare(&"iter.rev", &descending, &Reply::members(snapshot.iter().rev()));
        compare(&"par_iter", &ascending, &Reply::members(snapshot.par_iter().collect::<Vec<_>>()));
        assert_eq!(snapshot.iter().len(), set.len());
        assert_eq!(snapshot.deadline(), set.deadline.map(time));
    }

    /// Replaces every key with `len` draws from the generator's members.
    fn load(&mut self, len: usize) {
        for key in self.generator.keys.clone() {
            let pairs = (0..len).map(|_| (self.generator.member(), self.generator.score())).collect();
            self.check(Step::on(&key, KeyCommand::Load(pairs, None)));
        }
    }
}

/// Reports on any panic, the store's own included.
impl Drop for Trial {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}, last steps:", self.seed);
            self.recent.iter().for_each(|step| eprintln!("  {}", abridged(step)));
        }
    }
}

fn abridged(value: &dyn Debug) -> String {
    format!("{value:?}").chars().take(1500).collect()
}

fn compare(asked: &dyn Debug, expected: &Reply, actual: &Reply) {
    assert!(
        expected.admits(actual),
        "{}\n model: {}\n store: {}",
        abridged(asked),
        abridged(expected),
        abridged(actual)
    );
}

/// Runs trials of `steps` each, and returns the forms that their sets took.
fn run_trials(profile: Profile, limits: PackedLimits, trials: usize, steps: usize) -> Vec<Encoding> {
    let run = |seed| {
        let mut trial = Trial::new(seed, profile, limits);
        trial.run(steps);
        std::mem::take(&mut trial.forms_seen)
    };
    (0..scaled(trials) as u64).flat_map(run).collect()
}

#[test]
fn packed_sets_match_the_model() {
    let forms = run_trials(SMALL, DEFAULT_LIMITS, 20, 5000);
    assert!(forms.contains(&Encoding::Packed) && !forms.contains(&Encoding::Indexed));
}

#[test]
fn packed_sets_of_long_members_match_the_model() {
    let profile = Profile { members: 60, batch: 30, long_members: true, ..SMALL };
    run_trials(profile, PackedLimits { members: 4096, member_len: 255 }, 10, 4000);
}

#[test]
fn indexed_sets_match_the_model() {
    let forms = run_trials(Profile { members: 45, long_members: true, ..SMALL }, NEVER_PACKED, 20, 5000);
    assert!(forms.contains(&Encoding::Indexed) && !forms.contains(&Encoding::Packed));
}

#[test]
fn sets_that_keep_changing_form_match_the_model() {
    let forms = run_trials(SMALL, PackedLimits { members: 5, member_len: 7 }, 20, 5000);
    assert!(forms.contains(&Encoding::Packed) && forms.contains(&Encoding::Indexed));
}

#[test]
fn sets_around_the_default_limits_match_the_model() {
    let forms = run_trials(Profile { long_members: false, ..MEDIUM }, DEFAULT_LIMITS, 6, 4000);
    assert!(forms.contains(&Encoding::Packed) && forms.contains(&Encoding::Indexed));
}

#[test]
fn sets_with_all_scores_equal_match_the_model() {
    run_trials(Profile { scores: 0, ..MEDIUM }, DEFAULT_LIMITS, 6, 4000);
    run_trials(Profile { scores: 0, ..SMALL }, DEFAULT_LIMITS, 4, 4000);
}

#[test]
fn ordered_reads_see_writes_that_the_index_has_not_applied() {
    for (scores, extra_writes) in [(2, 70), (1000, 70), (2, 95), (1000, 95)] {
        run_trials(Profile { keys: 1, scores, extra_writes, ..MEDIUM }, NEVER_PACKED, 2, 20_000);
    }
}

#[test]
fn writes_and_removals_of_thousands_match_the_model() {
    let profile = Profile { keys: 2, members: 12_000, batch: 8000, extra_writes: 50, ..MEDIUM };
    for seed in 0..scaled(10) as u64 {
        let mut trial = Trial::new(seed, profile, DEFAULT_LIMITS);
        trial.load(8000);
        trial.run(150);
    }
}

#[test]
fn loads_and_algebra_large_enough_to_go_parallel_match_the_model() {
    let profile = Profile { members: 100_000, long_members: false, scores: 5000, ..MEDIUM };
    let mut trial = Trial::new(1, profile, DEFAULT_LIMITS);
    trial.load(80_000);
    let result = Bytes::new("result");
    for round in 0..12 {
        let algebra = trial.generator.algebra();
        let store = Command::CombineStore(algebra.clone(), result.clone());
        let read = |read| Command::Key(result.clone(), KeyCommand::Read(read));
        trial.check(match round % 3 {
            0 => Step::Command(Command::Combine(algebra.clone())),
            1 => Step::Command(store),
            _ => Step::Transaction(vec![store, read(Read::Card)], Ending::Commit),
        });
        trial.check(Step::Command(read(Read::RangeBy(Span::Rank(0, -1).into()))));
        let members = (0..200).map(|_| trial.generator.member()).collect();
        trial.check(Step::Command(read(Read::Scores(members))));
        trial.check(Step::Command(Command::InterCard(algebra.keys().to_vec(), None)));
    }
    trial.hold_snapshot();
    trial.check_held_snapshot();
    trial.check_everything();
}
