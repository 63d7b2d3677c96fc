//! Frozen threads while a board gets its ticket marks, after which a tie must still go to whoever came first.

use zstore::{End, Submission};

use crate::commands::{Command, commands};
use crate::scenes::{self, KEY, Scene};
use crate::stepped::{Stepped, note_progress, supervised};

/// They take three steps to scan.
const PLAYERS: i32 = 40;
const SUBMISSIONS_TO_SCAN: usize = 4;
const TIE: i64 = 100;
/// Its ticket is far beyond any other, so that sharing a mark cannot hide its loss.
const EARLY_SCORE: f64 = TIE as f64 - 1e-9;

const EARLY_WRITES: &[Command] = commands![s =>
    s.zadd(KEY, "early", EARLY_SCORE),
    s.transaction([KEY], |t| t.zadd(KEY, "early", EARLY_SCORE)),
];

/// Each attaches the marks. Only the first writes, and so outdates a writer that has missed them.
const ATTACHERS: &[Command] = commands![s =>
    s.zsubmit(KEY, "1", Submission::Add(1), End::Max),
    s.zsubmit(KEY, "1", Submission::Add(0), End::Max),
    s.zsubmit(KEY, "1", Submission::Add(i64::MAX), End::Max),
];

/// The first write to a loaded set completes no batch, so it is never frozen with the order locked.
fn board_without_marks() -> Scene {
    let scene = scenes::FULL_BUCKET.build();
    scene.zload(KEY, &(0..PLAYERS).map(|id| (id.to_string(), f64::from(id))).collect(), None).unwrap();
    scene
}

fn run_until_scanned(scene: &Scene, attacher: Command) {
    (0..SUBMISSIONS_TO_SCAN).for_each(|_| drop((attacher.run)(scene)));
}

fn check_tie(scene: &Scene, trial: &str) {
    run_until_scanned(scene, ATTACHERS[0]);
    scene.zsubmit(KEY, "late", Submission::Set(TIE), End::Max).unwrap();
    assert_eq!(["early", "late"].map(|id| scene.zrevrank(KEY, id)), [Some(0), Some(1)], "{trial}");

    // The order would give the whole number, since nobody else has it.
    scene.zsubmit(KEY, "alone", Submission::Set(-1), End::Max).unwrap();
    assert_ne!(scene.zscore(KEY, "alone"), Some(-1.0), "the marks are not in use: {trial}");
}

fn freeze_at_each_step(victim: Command, runner: Command) {
    for steps in 0.. {
        let trial = format!("{} with {} frozen after {steps} steps", runner.source, victim.source);
        note_progress(trial.clone());
        let scene = board_without_marks();
        let frozen = Stepped::start(&scene, victim, steps);
        let has_ended = !frozen.is_frozen();
        if !scene.is_reserved(KEY) {
            run_until_scanned(&scene, runner);
        }
        frozen.finish();
        check_tie(&scene, &trial);
        if has_ended {
            return assert!(steps > 0, "{} took no step", victim.source);
        }
    }
}

#[test]
fn a_write_frozen_while_marks_are_attached_keeps_its_place_in_a_tie() {
    supervised(|| {
        for &write in EARLY_WRITES {
            ATTACHERS.iter().for_each(|&attacher| freeze_at_each_step(write, attacher));
        }
        // A transaction may wait for another, so this one runs only beside the lock-free write.
        let aborted =
            commands![s => s.transaction([KEY], |t| Err::<(), _>(t.zsubmit(KEY, "1", Submission::Add(1), End::Max)))];
        freeze_at_each_step(EARLY_WRITES[0], aborted[0]);
    });
}

#[test]
fn a_submission_frozen_as_it_attaches_and_scans_misses_no_write() {
    supervised(|| EARLY_WRITES.iter().for_each(|&write| freeze_at_each_step(ATTACHERS[0], write)));
}
