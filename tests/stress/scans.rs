//! The promises of ZSCAN and SCAN beside writers.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rayon::iter::ParallelIterator;
use zstore::{ScanOptions, Sources, Store};

use crate::sized;
use crate::support::threads::{beside, in_parallel, scaled, watchdog};
use crate::support::{Seen, driver, fill, name, number, numbered, pages};

/// A COUNT for each scanning thread.
const COUNTS: [usize; 6] = [1, 10, 10, 100, 1000, 37];

/// A set of lasting members, and waves of others that come and go around them.
struct Tide {
    store: Store,
    lasting: usize,
    wave_len: usize,
    /// Only this wave's members may be in the set now.
    wave: AtomicUsize,
    /// Each lasting member's score only rises, and is this or one more.
    scores: Vec<AtomicUsize>,
}

impl Tide {
    fn new(lasting: usize, peak: usize) -> Self {
        let store = Store::new();
        store.zadd_multiple("k", (0..lasting).map(|number| (member(number), 0.0))).unwrap();
        let scores = (0..lasting).map(|_| AtomicUsize::new(0)).collect();
        Self { store, lasting, wave_len: peak - lasting, wave: AtomicUsize::new(0), scores }
    }

    fn numbers_of(&self, wave: usize) -> Range<usize> {
        self.lasting + wave * self.wave_len..self.lasting + (wave + 1) * self.wave_len
    }

    fn rise_and_fall(&self) {
        const WRITERS: usize = 3;
        let share = |writer| self.numbers_of(self.wave.load(SeqCst)).skip(writer).step_by(WRITERS);
        in_parallel(WRITERS, |writer| {
            for number in share(writer) {
                assert!(self.store.zadd("k", member(number), number as f64).unwrap());
                self.move_a_score(writer, number);
            }
        });
        assert_eq!(self.store.zcard("k"), self.lasting + self.wave_len);
        in_parallel(WRITERS, |writer| {
            for number in share(writer) {
                assert!(self.store.zrem("k", member(number)));
                self.move_a_score(writer, number);
            }
        });
        assert_eq!(self.store.zcard("k"), self.lasting);
        self.wave.fetch_add(1, SeqCst);
    }

    /// One writer does this, so that it knows each score.
    fn move_a_score(&self, writer: usize, turn: usize) {
        if writer == 0 {
            let number = turn / 3 % self.lasting;
            let score = self.store.zincr("k", member(number), 1.0).unwrap();
            assert_eq!(score as usize, self.scores[number].fetch_add(1, SeqCst) + 1);
        }
    }

    fn check_one_scan(&self, count: usize) {
        const WATCHED: usize = 5;
        let options = ScanOptions::new().count(count);
        let fetch = |cursor| {
            let first_wave = self.wave.load(SeqCst);
            let lowest: [_; WATCHED] = std::array::from_fn(|number| self.scores[number].load(SeqCst));
            let page = self.store.zscan("k", cursor, &options);
            let possible = self.numbers_of(first_wave).start..self.numbers_of(self.wave.load(SeqCst)).end;
            assert!(page.len() >= count || page.next_cursor().is_none(), "a short page");
            for (found, score) in page.iter() {
                let number = number(found);
                assert_eq!(found, member(number).as_bytes());
                let held = match self.scores.get(number) {
                    Some(latest) => lowest.get(number).copied().unwrap_or(0)..=latest.load(SeqCst) + 1,
                    None => number..=number,
                };
                assert!(number < self.lasting || possible.contains(&number), "{number} is a phantom");
                assert!(held.contains(&(score as usize)), "{number} scored {score}, not {held:?}");
            }
            page
        };
        let mut seen = Seen::default();
        for page in pages(fetch) {
            seen.record_page(&page);
            // Short turns on a core give more interleavings a second, and let the writers finish.
            if fastrand::usize(..2000) < count {
                std::thread::yield_now();
            }
        }
        seen.assert_includes(0..self.lasting);
    }
}

/// Some members are too long to be held inline, yet short enough for the packed form.
fn member(number: usize) -> String {
    if number % 4 == 3 { format!("{number:060}") } else { name(number) }
}

fn scan_beside_tide(lasting: usize, peak: usize, waves: usize) {
    watchdog(move || {
        let tide = Tide::new(lasting, peak);
        beside(
            COUNTS.len(),
            |scanner| tide.check_one_scan(COUNTS[scanner]),
            || (0..scaled(waves)).for_each(|_| tide.rise_and_fall()),
        );
    });
}

#[test]
fn scans_are_exact_while_a_set_swings_between_5_and_200_000_members() {
    scan_beside_tide(5, sized(200_000), 2);
}

#[test]
fn scans_are_exact_while_buckets_full_of_lasting_members_split_and_merge() {
    scan_beside_tide(300, 3000, 30);
}

#[test]
fn scans_are_exact_while_the_key_is_replaced_by_sets_of_both_forms() {
    watchdog(|| {
        let store = Store::new();
        fill(&store, "k", 0..40);
        let scan = |scanner: usize| {
            let mut seen = Seen::default();
            for (member, score) in store.zscan_iter("k", ScanOptions::new().count(COUNTS[scanner])) {
                assert_eq!(score, number(&member) as f64);
                seen.record(&member);
            }
            seen.assert_includes(0..40);
        };
        beside(3, scan, || {
            for round in 0..scaled(1500) {
                store.zload("next", &numbered(0..[40, 1000, 120, 300, 41][round % 5]), None).unwrap();
                match round % 3 {
                    0 => store.rename("next", "k").unwrap(),
                    1 => store.copy("next", "k").unwrap(),
                    _ => drop(store.zunionstore("k", &Sources::new(["next"])).unwrap()),
                }
                fill(&store, "k", 2000..2020);
            }
        });
    });
}

#[test]
fn parallel_scans_are_exact_beside_writers() {
    watchdog(|| {
        let tide = Tide::new(2000, 8000);
        let scan = |_| {
            let found: Vec<_> = tide.store.zscan_par("k", ScanOptions::new().count(50)).collect();
            let mut seen = Seen::default();
            found.iter().for_each(|(member, _)| seen.record(member));
            seen.assert_includes(0..2000);
        };
        beside(1, scan, || (0..scaled(8)).for_each(|_| tide.rise_and_fall()));
    });
}

#[test]
fn key_scans_are_exact_while_keys_come_and_go() {
    watchdog(|| {
        let store = Store::new();
        (0..200).for_each(|key| fill(&store, &name(key), [0]));
        let scan = |scanner: usize| {
            let mut seen = Seen::default();
            driver::scan_keys(&store, COUNTS[scanner]).iter().for_each(|key| seen.record(key));
            seen.assert_includes(0..200);
            assert!(!seen.0.contains(&200), "a watched but missing key was listed");
        };
        let churn = |writer: usize| {
            let keys = || (0..sized(10_000)).map(|key| name(1000 + key * 2 + writer));
            for _ in 0..scaled(4) {
                let _watch = store.watch(name(200));
                keys().for_each(|key| fill(&store, &key, [0]));
                for (turn, key) in keys().enumerate() {
                    assert!(store.del(key));
                    // A lasting key stays present while its whole set is replaced.
                    store.zload(name(turn % 200), &numbered([turn]), None).unwrap();
                }
            }
        };
        beside(4, scan, || in_parallel(2, churn));
        assert_eq!(store.dbsize(), 200);
    });
}
