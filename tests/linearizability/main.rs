//! Records short histories from real threads and checks each against the reference model.
//!
//! Built with `--cfg zstore_hooks`, threads also yield between the store's atomic
//! steps, which is what interleaves calls finely on a machine with few cores.

#[path = "../support/mod.rs"]
mod support;

mod checker;

use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use zstore::{End, ManualClock, PackedLimits, Store};

use checker::{Call, History, describe, is_linearizable};
use support::command::{KeyCommand, Read, Step};
use support::generator::{Generator, Profile};
use support::mirror::Mirror;
use support::model::Model;
use support::threads::{in_parallel, inject_yields, scaled, watchdog};
use support::{driver, store_with_clock};

/// The search is exponential in the calls that overlap, so histories stay short.
const CALLS_PER_HISTORY: usize = 20;

const FEW_MEMBERS: Profile =
    Profile { keys: 2, members: 5, batch: 4, scores: 8, long_members: true, extra_writes: 15, atomic_only: true };

/// Checks `histories` of 3 to 8 threads, or a fifth as many without injected yields.
fn check_histories(histories: usize, profile: Profile, next_step: fn(&mut Generator) -> Step) {
    let histories = scaled(if cfg!(zstore_hooks) { histories } else { histories / 5 });
    watchdog(move || {
        let overlapping = (0..histories as u64).filter(|&seed| check_history(seed, profile, next_step)).count();
        println!("{histories} histories, {overlapping} with overlapping calls");
        if cfg!(zstore_hooks) {
            assert!(overlapping > histories / 10, "the threads hardly met, so little was tested");
        }
    });
}

/// Returns whether any calls overlapped.
fn check_history(seed: u64, profile: Profile, next_step: fn(&mut Generator) -> Step) -> bool {
    let mut generator = Generator::new(seed, profile);
    let (store, clock) = store_with_clock();
    let members = generator.rng.choice([0, 0, profile.members / 2, 128]).unwrap();
    store.set_packed_limits(PackedLimits { members, member_len: 64 }).unwrap();

    // Single writes leave the order index lagging by varying amounts.
    let mut model = Model::default();
    for _ in 0..generator.rng.usize(..profile.members * 3 * profile.keys) {
        let step = match generator.rng.u32(..30) {
            0 => Step::on(&generator.key(), KeyCommand::ExpireAt(generator.deadline())),
            1 => Step::AdvanceClock(1),
            _ => Step::on(&generator.key(), generator.single_write()),
        };
        assert!(model.step(&step).admits(&driver::step(&store, &clock, &step)), "seed {seed}: {step:?}");
        generator.now = model.now;
    }

    // Half of the histories run with the log on, and must be reproduced by their feed.
    let feed = generator.rng.bool().then(|| store.subscribe_with_snapshot());
    let threads = generator.rng.usize(3..=8);
    let mut script = || (0..CALLS_PER_HISTORY / threads).map(|_| next_step(&mut generator)).collect();
    let scripts: Vec<Vec<Step>> = (0..threads).map(|_| script()).collect();
    let ticks = AtomicU64::new(0);
    let gate = Barrier::new(threads);
    let mut history = in_parallel(threads, |thread| {
        inject_yields([2, 6, 20][(seed as usize + thread) % 3]);
        gate.wait();
        record(&store, &clock, &ticks, &scripts[thread])
    });

    // The final state is part of the history, through both the order index and the table.
    let scan = KeyCommand::Scan { count: 10, prefix: None, parts: None };
    let audit: Vec<_> =
        generator.keys.iter().map(|key| Step::on(key, scan.clone())).chain([Step::SnapshotAll]).collect();
    history.push(record(&store, &clock, &ticks, &audit));

    assert!(
        is_linearizable(&model, &history),
        "seed {seed}, packed up to {members} members, starting from {model:?}\n{}",
        describe(&history)
    );
    if let Some((keys, mut changes)) = feed {
        let mut mirror = Mirror::of(keys);
        mirror.catch_up(&mut changes);
        assert_eq!(
            mirror.without_expired(store.now()),
            Mirror::of(store.snapshot_all()),
            "seed {seed}\n{}",
            describe(&history)
        );
    }
    has_overlap(&history)
}

fn record(store: &Store, clock: &ManualClock, ticks: &AtomicU64, script: &[Step]) -> Vec<Call> {
    let call = |step: &Step| {
        let start = ticks.fetch_add(1, SeqCst);
        let reply = driver::step(store, clock, step);
        Call { start, end: ticks.fetch_add(1, SeqCst), step: step.clone(), reply }
    };
    script.iter().map(call).collect()
}

fn has_overlap(history: &History) -> bool {
    history.iter().flatten().any(|call| call.end > call.start + 1)
}

#[test]
fn every_command_on_two_keys_is_linearizable() {
    check_histories(5000, FEW_MEMBERS, Generator::step);
}

#[test]
fn commands_on_keys_that_keep_dying_are_linearizable() {
    check_histories(2500, Profile { keys: 3, members: 1, batch: 2, ..FEW_MEMBERS }, Generator::step);
}

#[test]
fn commands_on_one_set_of_many_buckets_are_linearizable() {
    check_histories(
        2000,
        Profile { keys: 1, members: 40, batch: 25, extra_writes: 30, ..FEW_MEMBERS },
        Generator::step,
    );
}

#[test]
fn reads_beside_single_writes_on_one_key_are_linearizable() {
    check_histories(2000, Profile { keys: 1, members: 8, ..FEW_MEMBERS }, |generator| {
        let command = if generator.rng.bool() { generator.single_write() } else { KeyCommand::Read(generator.read()) };
        Step::on(&generator.key(), command)
    });
}

/// Here the clock moves during the history. Transactions and relative times stay
/// out: by design they read the clock once, a little before they take effect.
#[test]
fn expiry_beside_a_moving_clock_is_linearizable() {
    check_histories(1500, Profile { keys: 1, members: 3, ..FEW_MEMBERS }, |generator| {
        let command = match generator.rng.u32(..12) {
            0..3 => return Step::AdvanceClock(2),
            3 | 4 => KeyCommand::ExpireAt(generator.deadline()),
            5 => KeyCommand::Persist,
            6 => KeyCommand::ExpireTime,
            7 => KeyCommand::Exists,
            8 => KeyCommand::Read(Read::Range(End::Min, 0, -1)),
            _ => generator.single_write(),
        };
        Step::on(&generator.key(), command)
    });
}
