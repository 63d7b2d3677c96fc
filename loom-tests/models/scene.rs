//! The store that a model runs on, and names that fall where the model needs them.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, UNIX_EPOCH};

use loom_shim::{Reclaimer, explore};
use zstore::internals::{CHORES, janitor_round};
use zstore::{Cursor, ManualClock, PackedLimits, ScanOptions, Store};

pub const SECOND: Duration = Duration::from_secs(1);

pub struct Scene {
    /// Such as a watch that begins in one call and ends in another.
    kept: RefCell<Vec<Box<dyn Any>>>,
    store: Store,
    janitor_has_timeout: Cell<bool>,
    pub clock: ManualClock,
}

impl Deref for Scene {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Scene {
    /// Every set is indexed, until [`Scene::pack_up_to`].
    pub fn new() -> Self {
        let clock = ManualClock::new(UNIX_EPOCH);
        let store = Store::with_clock(clock.clone());
        let scene = Scene { kept: RefCell::default(), store, janitor_has_timeout: false.into(), clock };
        scene.pack_up_to(0);
        scene
    }

    pub fn pack_up_to(&self, members: usize) {
        self.set_packed_limits(PackedLimits { members, ..PackedLimits::default() }).unwrap();
    }

    /// Replaces `key` with `members`, whose scores count up from 1.
    pub fn fill(&self, key: &str, members: &[&str]) {
        self.zload(key, &members.iter().zip(1..).map(|(member, score)| (member, f64::from(score))).collect(), None)
            .unwrap();
    }

    /// Brings the key's tree up to date, wherever its writers' batches happen to end.
    pub fn catch_up(&self, key: &str) {
        drop(self.snapshot(key));
    }

    /// Runs a round of the janitor on this thread, unless it would sleep on.
    pub fn run_janitor(&self) {
        if CHORES.answer() || self.janitor_has_timeout.get() {
            self.janitor_has_timeout.set(janitor_round().is_some());
        }
    }

    /// Runs the janitor for long enough to do all that it has been told of.
    pub fn leave_idle(&self) {
        (0..10).for_each(|_| self.run_janitor());
    }

    pub fn keep(&self, value: impl Any) {
        self.kept.borrow_mut().push(Box::new(value));
    }

    pub fn take<T: Any>(&self) -> T {
        let value = self.kept.borrow_mut().extract_if(.., |value| value.is::<T>()).next();
        *value.and_then(|value| value.downcast().ok()).expect("a value of this type was kept")
    }

    /// Scans `key` in pages of `count`. Each of `throughout` must come once, and else only `at_times`, at most once.
    pub fn check_scan(&self, key: &str, count: usize, throughout: &[&str], at_times: &[&str]) {
        let found = self.zscan_iter(key, ScanOptions::new().count(count)).map(|(member, _)| member.to_vec());
        check_exactly_once(found, throughout, at_times);
    }

    /// Every key with its deadline and members, on which the table, the tree and the counts must agree.
    pub fn contents(&self) -> String {
        let mut keys = self.keys("*");
        keys.sort();
        assert_eq!(keys.len(), self.dbsize());
        let describe = |key: &Vec<u8>| {
            let ordered = self.snapshot(key).zrange(0, -1);
            let mut scanned = self.zscan(key, Cursor::START, &ScanOptions::new().count(16)).to_vec();
            scanned.sort_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
            assert_eq!(ordered.to_vec(), scanned, "the tree and the table differ");
            assert_eq!(ordered.len(), self.zcard(key));
            format!("{} = {ordered:?}, {:?}; ", key.escape_ascii(), self.ttl(key))
        };
        keys.iter().map(describe).collect()
    }
}

pub fn check_exactly_once(found: impl Iterator<Item = Vec<u8>>, throughout: &[&str], at_times: &[&str]) {
    let found: Vec<_> = found.map(|name| String::from_utf8_lossy(&name).into_owned()).collect();
    let times = |name: &str| found.iter().filter(|&other| other == name).count();
    assert!(throughout.iter().all(|name| times(name) == 1), "{found:?} misses or repeats one of {throughout:?}");
    let is_expected = |name: &str| throughout.contains(&name) || at_times.contains(&name) && times(name) == 1;
    assert!(found.iter().all(|name| is_expected(name)), "{found:?} has a phantom or a repeat");
}

/// Runs `body` once on loom's primitives, which work only inside a model.
pub fn without_race<R: Send + 'static>(body: impl Fn() -> R + Send + Sync + 'static) -> R {
    let (sender, result) = mpsc::channel();
    explore(0, Reclaimer::Eager, move || sender.send(body()).unwrap());
    result.recv().unwrap()
}

static HALVES: OnceLock<Vec<Vec<String>>> = OnceLock::new();

pub fn prepare() {
    HALVES.get_or_init(|| {
        without_race(|| {
            let scene = Scene::new();
            scene.zadd_multiple("names", ('a'..='z').map(|name| (name.to_string(), 0.0))).unwrap();
            let halves = scene.zscan_split("names", 2, ScanOptions::new()).into_iter();
            halves.map(|half| half.map(|(name, _)| name.escape_ascii().to_string()).collect()).collect()
        })
    });
}

/// Names in the first half of all positions, in scan order. As keys they share a shard.
pub fn low(index: usize) -> &'static str {
    &HALVES.get().expect("a model is running")[0][index]
}

/// As [`low`], in the second half.
pub fn high(index: usize) -> &'static str {
    &HALVES.get().expect("a model is running")[1][index]
}

/// Fills "k" with two buckets, which merge on losing `low(1)`.
pub fn two_sparse_buckets(scene: &Scene) {
    scene.fill("k", &[low(0), low(1), low(2), high(0), high(1), high(2)]);
    scene.zrem_multiple("k", [high(1), high(2)]);
    scene.zrem("k", low(2));
}

/// Fills "k" with "a", "b" and "z", in a bucket that can gain a member and lose one in place.
pub fn one_roomy_bucket(scene: &Scene) {
    two_members(scene);
    scene.zadd("k", "z", 9.0).unwrap();
}

/// Fills "k" with one bucket, which splits on gaining any member.
pub fn one_full_bucket(scene: &Scene) {
    scene.fill("k", &[low(0), low(1), high(0), high(1)]);
}

/// Fills "k" with the members "a" and "b".
pub fn two_members(scene: &Scene) {
    scene.fill("k", &["a", "b"]);
}

/// Fills "k" with the member "a", in the packed form.
pub fn one_packed_member(scene: &Scene) {
    scene.pack_up_to(8);
    scene.fill("k", &["a"]);
}
