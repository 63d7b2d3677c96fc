//! Kills a child process that works on a store, over and over in one folder, and checks what each kill leaves.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, thread};

use fastrand::Rng;
use memmap2::MmapRaw;
use zstore::{ManualClock, PackedLimits, Store, SyncPolicy};

use crate::folder::{after_a_kill, new_folder};
use crate::support::mirror::Mirror;
use crate::support::process::{is_child, this_test};
use crate::support::threads::{PATIENCE, in_parallel, inject_yields};
use crate::support::{Millis, START, time};
use crate::system::{self, Answer, Call};

const FOLDER: &str = "ZSTORE_TEST_FOLDER";
const ROUNDS_IN_A_FOLDER: u64 = 10;
const PHASES: [&str; 5] = ["starting", "opening", "writing", "closing", "closed"];
const OPENING: u64 = 1;
const WRITING: u64 = 2;
const CLOSING: u64 = 3;
const CLOSED: u64 = 4;

/// Memory that the two processes share, so that the child's last word outlives it.
#[repr(C)]
pub struct Board {
    pub seed: AtomicU64,
    round: AtomicU64,
    phase: AtomicU64,
    is_saving: AtomicU64,
    must_close: AtomicU64,
    /// For each thread, how many of its steps have returned.
    pub returned: [AtomicU64; 8],
    /// For the workload's own use.
    pub notes: [AtomicU64; 8],
}

impl Board {
    /// Where the child's clock starts: after every time that an earlier child has reached.
    pub fn start_time(&self) -> Millis {
        START + self.round.load(SeqCst) * 1_000_000
    }
}

fn with_board(folder: &Path, work: impl FnOnce(&Board)) {
    let file = File::options().read(true).append(true).create(true).open(folder.join("board")).unwrap();
    file.set_len(size_of::<Board>() as u64).unwrap();
    let map = MmapRaw::map_raw(&file).unwrap();
    // SAFETY: the mapping is aligned and large enough, and both processes use it only as these atomics.
    work(unsafe { &*map.as_ptr().cast::<Board>() });
}

pub struct Child<'a> {
    pub store: &'a Store,
    pub clock: &'a ManualClock,
    pub board: &'a Board,
}

impl Child<'_> {
    /// Takes steps, numbered from 1, until it is time to close.
    pub fn repeat(&self, thread: usize, mut step: impl FnMut(u64)) {
        for number in (1..).take_while(|_| self.board.must_close.load(SeqCst) == 0) {
            step(number);
            self.board.returned[thread].store(number, SeqCst);
        }
    }
}

pub struct Workload {
    pub threads: usize,
    pub work: fn(&Child<'_>, usize),
    /// Gets the content before the child and after it.
    pub check: fn(&Board, &Mirror, &Mirror),
    pub is_mapped: bool,
}

fn run_child(workload: &Workload, folder: &Path, board: &Board) {
    let mut rng = Rng::with_seed(board.seed.load(SeqCst));
    if !workload.is_mapped {
        system::pose_as_btrfs();
    }
    // The moments between two file operations are too short for a kill from outside to find them all.
    let calls_left = AtomicU32::new(if rng.bool() { rng.u32(1..40) } else { u32::MAX });
    system::intercept(move |call, path| {
        let is_record = matches!(call, Call::Write { .. }) && !path.ends_with("control");
        if !is_record && calls_left.fetch_sub(1, SeqCst) == 1 {
            system::kill_self();
        }
        Answer::Proceed
    });
    let clock = ManualClock::new(time(board.start_time()));
    let limits = PackedLimits { members: [0, 16, 128][rng.usize(..3)], member_len: 64 };
    let policy = if rng.u32(..8) == 0 { SyncPolicy::EveryWrite } else { SyncPolicy::EverySecond };
    let (saves, yields) = (rng.bool(), rng.bool());
    board.phase.store(OPENING, SeqCst);
    let builder = Store::builder().clock(clock.clone()).sync_policy(policy).packed_limits(limits).unwrap();
    let store = builder.open(folder.join("store")).unwrap();
    board.phase.store(WRITING, SeqCst);
    let child = Child { store: &store, clock: &clock, board };
    in_parallel(workload.threads + 1, |thread| {
        yields.then(|| inject_yields(200));
        if thread < workload.threads {
            return (workload.work)(&child, thread);
        }
        child.repeat(thread, |_| {
            thread::sleep(Duration::from_millis(3));
            board.is_saving.store(saves.into(), SeqCst);
            if saves { store.save().map(drop) } else { store.sync() }.unwrap();
            board.is_saving.store(0, SeqCst);
        });
    });
    board.phase.store(CLOSING, SeqCst);
    drop(store);
    board.phase.store(CLOSED, SeqCst);
    thread::sleep(PATIENCE);
}

/// Returns what the child was doing.
fn kill_child(folder: &Path, board: &Board, rng: &mut Rng) -> &'static str {
    let mut command = this_test(&[]);
    let mut child = command.env(FOLDER, folder).stdout(Stdio::null()).spawn().unwrap();
    let mut reach = |phase, then: Duration| {
        let since = Instant::now();
        while board.phase.load(SeqCst) < phase && child.try_wait().unwrap().is_none() && since.elapsed() < PATIENCE / 5
        {
            thread::sleep(Duration::from_micros(200));
        }
        thread::sleep(then);
        since.elapsed() < PATIENCE / 5
    };
    let (aim, mut micros) = (rng.u32(..8), |most| Duration::from_micros(rng.u64(..most)));
    let is_lively = match aim {
        0 => reach(OPENING, micros(8_000)),
        1 | 2 => {
            let is_lively = reach(WRITING, micros(10_000));
            board.must_close.store(1, SeqCst);
            is_lively && reach(CLOSING, micros(6_000))
        }
        _ => reach(WRITING, micros(40_000)),
    };
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL), "the child ended by itself");
    assert!(is_lively, "the child is stuck");
    if board.is_saving.load(SeqCst) == 1 { "saving" } else { PHASES[board.phase.load(SeqCst) as usize] }
}

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// `ZSTORE_TEST_KILLS` gives the kills of each test, and `ZSTORE_TEST_SEED` the first one's seed.
pub fn kill_repeatedly(workload: &Workload) {
    if is_child() {
        let folder = PathBuf::from(env::var_os(FOLDER).unwrap());
        return with_board(&folder, |board| run_child(workload, &folder, board));
    }
    let (kills, first_seed) = (setting("ZSTORE_TEST_KILLS").unwrap_or(20), setting("ZSTORE_TEST_SEED").unwrap_or(0));
    let (mut folder, mut before, mut tally) = (new_folder(), Mirror::default(), std::collections::BTreeMap::new());
    for (round, seed) in (0..kills).zip(first_seed..) {
        if round % ROUNDS_IN_A_FOLDER == 0 {
            (folder, before) = (new_folder(), Mirror::default());
        }
        std::fs::create_dir_all(folder.path().join("store")).unwrap();
        File::create(folder.path().join("board")).unwrap();
        with_board(folder.path(), |board| {
            board.seed.store(seed, SeqCst);
            board.round.store(round, SeqCst);
            let doing = kill_child(folder.path(), board, &mut Rng::with_seed(!seed));
            *tally.entry(doing).or_insert(0) += 1;
            println!("seed {seed}: killed while {doing}, after {:?}", board.returned);
            // A copy, so that the next child has to recover too.
            let after = after_a_kill(&folder.path().join("store"));
            (workload.check)(board, &before, &after);
            before = after;
        });
    }
    println!("{kills} kills: {tally:?}");
}
