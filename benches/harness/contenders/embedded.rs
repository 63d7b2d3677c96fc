//! zstore, through its public API.

use std::hint::black_box;
use std::ops::Range;

use rayon::prelude::*;
use zstore::{Cursor, Error, ScanOptions, ScoreRange, Sources, Store};

use super::{Algebra, Contender, ScanPlan};
use crate::digest::Digest;

const VALID: &str = "the harness writes only valid members and scores";

impl Contender for Store {
    fn zadd(&self, key: &[u8], member: &[u8], score: f64) {
        self.zadd(key, member, score).expect(VALID);
    }

    fn zincr(&self, key: &[u8], member: &[u8], by: f64) -> f64 {
        self.zincr(key, member, by).expect(VALID)
    }

    fn zrem(&self, key: &[u8], member: &[u8]) -> bool {
        self.zrem(key, member)
    }

    fn zscore(&self, key: &[u8], member: &[u8]) -> Option<f64> {
        self.zscore(key, member)
    }

    fn top(&self, key: &[u8], count: usize, digest: &mut Digest) {
        digest.read_all(self.zrevrange(key, 0, count as isize - 1).iter());
    }

    fn pop_min(&self, key: &[u8], digest: &mut Digest) {
        digest.read_all(self.zpopmin(key, 1).iter());
    }

    fn remove_range(&self, key: &[u8], scores: Range<f64>) -> usize {
        self.zremrange(key, ScoreRange::new(scores).expect(VALID))
    }

    fn scan(&self, key: &[u8], plan: &ScanPlan, mut visit: impl FnMut(&[u8], f64) -> bool) {
        let mut next = Some(Cursor::START);
        while let Some(cursor) = next {
            let page = self.zscan(key, cursor, &plan.options);
            if !page.iter().all(|(member, score)| visit(member, score)) {
                return;
            }
            next = page.next_cursor();
        }
    }

    fn settle(&self, key: &[u8]) {
        // A plain range read may leave writes outside its range pending.
        black_box(self.snapshot(key).zrange(0, 0));
    }

    fn has_background_threads(&self) -> bool {
        true
    }

    fn zrank(&self, key: &[u8], member: &[u8]) -> Option<usize> {
        self.zrank(key, member)
    }

    fn admit(&self, key: &[u8], member: &[u8], window: Range<f64>, limit: usize) -> bool {
        self.transaction([key], |held| {
            held.zremrange(key, ScoreRange::new(..window.start)?);
            Ok::<_, Error>(held.zcard(key) < limit && held.zadd(key, member, window.end)?)
        })
        .expect(VALID)
    }

    fn transfer(&self, from: &[u8], to: &[u8], member: &[u8], amount: f64) {
        self.transaction([from, to], |held| {
            held.zincr(from, member, -amount)?;
            held.zincr(to, member, amount)
        })
        .expect(VALID);
    }

    fn combine(&self, how: Algebra, destination: &[u8], sources: [&[u8]; 2]) -> usize {
        match how {
            Algebra::Union => self.zunionstore(destination, &Sources::new(sources)),
            Algebra::Intersection => self.zinterstore(destination, &Sources::new(sources)),
            Algebra::Difference => self.zdiffstore(destination, sources),
        }
        .expect(VALID)
    }

    fn parallel_scan(&self, key: &[u8]) -> Digest {
        self.zscan_par_pages(key, ScanOptions::new().count(100))
            .fold(Digest::default, |mut digest, page| {
                digest.read_all(page.iter());
                digest
            })
            .reduce(Digest::default, Digest::merge)
    }
}
