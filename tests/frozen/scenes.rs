//! The states that a key starts in, each a step away from a change of shape in the tiny build.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use zstore::{Builder, ManualClock, PackedLimits, ScanOptions, Store, Subscription};

use crate::mirror::Mirror;

pub const KEY: &str = "key";
pub const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Scene {
    store: Store,
    pub clock: ManualClock,
    pub feed: Arc<Mutex<Option<(Mirror, Subscription)>>>,
}

impl Deref for Scene {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Scene {
    /// Each letter is a member. Scores count up from 1.
    fn fill(&self, key: &str, members: &str, packed_up_to: usize) {
        self.set_packed_limits(PackedLimits { members: packed_up_to, ..PackedLimits::default() }).unwrap();
        let members = members.as_bytes().chunks(1).zip(1..).map(|(member, score)| (member, f64::from(score)));
        self.zload(key, &members.collect(), None).unwrap();
    }

    pub fn follow(&self) {
        let (keys, changes) = self.subscribe_with_snapshot();
        *self.feed.lock().unwrap() = Some((Mirror::of(keys), changes));
    }

    /// What the feed has told by now, if there is one.
    pub fn replay(&self) -> Option<Mirror> {
        let mut feed = self.feed.lock().unwrap();
        let (mirror, changes) = feed.as_mut()?;
        std::iter::from_fn(|| changes.try_next().unwrap()).flatten().for_each(|event| mirror.apply(&event));
        Some(mirror.clone().without_expired(self.now()))
    }

    pub fn check_replay(&self) {
        self.replay().inspect(|replay| assert_eq!(*replay, Mirror::of(self.snapshot_all()), "the replay differs"));
    }

    /// Every key with its deadline, and its members by the tree and by the table. Any feed must agree.
    pub fn contents(&self) -> String {
        self.check_replay();
        let mut keys = self.keys("*");
        keys.sort();
        let describe = |key: &Vec<u8>| {
            let mut scanned: Vec<_> = self.zscan_iter(key, ScanOptions::new().count(100)).collect();
            scanned.sort_by(|a, b| a.0.cmp(&b.0));
            format!("{} = {:?} {scanned:?} {:?}; ", key.escape_ascii(), self.zrange(key, 0, -1), self.ttl(key))
        };
        keys.iter().map(describe).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Setup {
    pub name: &'static str,
    prepare: fn(&mut Scene),
}

impl Setup {
    pub fn build(self) -> Scene {
        self.build_with(Builder::build)
    }

    pub fn build_with(self, build: impl FnOnce(Builder) -> Store) -> Scene {
        // With the same hashes each time, a command takes the same steps each time.
        zstore::hooks::fix_hash_seed(1);
        zstore::hooks::dismiss_janitor();
        let clock = ManualClock::new(UNIX_EPOCH);
        let mut scene = Scene { store: build(Store::builder().clock(clock.clone())), clock, feed: Arc::default() };
        (self.prepare)(&mut scene);
        scene
    }
}

pub const EVERY_SCENE: &[Setup] =
    &[MISSING, ONE_PACKED, FULL_PACKED, NEARLY_PACKED, FULL_BUCKET, ROOMY_BUCKET, SPARSE_BUCKETS, TREE_BEHIND, EXPIRED];

pub const MAIN_SCENES: &[Setup] = &[MISSING, ONE_PACKED, TREE_BEHIND, EXPIRED];

const MISSING: Setup = Setup { name: "a missing key", prepare: |_| () };

pub const ONE_PACKED: Setup = Setup { name: "one packed member", prepare: |s| s.fill(KEY, "a", 16) };

const FULL_PACKED: Setup = Setup { name: "a set at the packed limit", prepare: |s| s.fill(KEY, "ab", 2) };

const NEARLY_PACKED: Setup = Setup {
    name: "a set about to be packed again",
    prepare: |s| {
        s.fill(KEY, "abcde", 4);
        s.zrem_multiple(KEY, ["d", "e"]);
    },
};

pub const FULL_BUCKET: Setup = Setup { name: "a bucket about to split", prepare: |s| s.fill(KEY, "abcd", 0) };

pub const ROOMY_BUCKET: Setup = Setup {
    name: "a bucket that can gain and lose members in place",
    prepare: |s| {
        s.fill(KEY, "ab", 0);
        s.zadd(KEY, "a longer one", 3.0).unwrap();
    },
};

const SPARSE_BUCKETS: Setup = Setup {
    name: "buckets about to merge",
    prepare: |s| {
        s.fill(KEY, "abcde", 0);
        s.zrem_multiple(KEY, ["d", "e"]);
    },
};

/// Ordered reads take steps while they hold the order lock, and the next write takes that lock too.
pub const TREE_BEHIND: Setup = Setup {
    name: "a tree one change behind",
    prepare: |s| {
        s.fill(KEY, "abcde", 0);
        s.zadd(KEY, "c", 6.0).unwrap();
    },
};

pub const EXPIRING: Setup = Setup {
    name: "a key about to expire",
    prepare: |s| {
        s.fill(KEY, "ab", 0);
        s.expire(KEY, SECOND);
    },
};

pub const EXPIRED: Setup = Setup {
    name: "an expired key",
    prepare: |s| {
        (EXPIRING.prepare)(s);
        s.clock.advance(SECOND);
    },
};

pub const SEVERAL_KEYS: Setup = Setup {
    name: "packed and indexed keys",
    prepare: |s| {
        (TREE_BEHIND.prepare)(s);
        ["x", "y"].iter().for_each(|key| s.fill(key, "a", 16));
    },
};

pub const FOLLOWED_SCENES: &[Setup] = &[FOLLOWED_MISSING, FOLLOWED_INDEXED, FOLLOWED_EXPIRED, FULL_SEGMENT];

pub const FOLLOWED_MISSING: Setup = Setup { name: "a missing key, with a subscriber", prepare: |s| s.follow() };

pub const FOLLOWED_INDEXED: Setup = Setup {
    name: "an indexed key, with a subscriber",
    prepare: |s| {
        (TREE_BEHIND.prepare)(s);
        s.follow();
    },
};

const FOLLOWED_EXPIRED: Setup = Setup {
    name: "an expired key, with a subscriber",
    prepare: |s| {
        (EXPIRED.prepare)(s);
        s.follow();
    },
};

pub const FULL_SEGMENT: Setup = Setup {
    name: "a packed key, with a log whose segment is about to end",
    prepare: |s| {
        (ONE_PACKED.prepare)(s);
        s.follow();
        (0..3).for_each(|_| _ = s.zincr(KEY, "a", 1.0));
    },
};
