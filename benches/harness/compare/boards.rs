//! `Leaderboard` against boards written by hand: a lock over a hash map and a set ordered by (points, arrival).
//!
//! The peers hold their ids as integers and need no keyspace, as in a program that wrote its own.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, ensure};
use hashbrown::HashMap;
use parking_lot::RwLock;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use zstore::{End, Leaderboard, Store, Submission};

use crate::contenders::{Contender, Kind};
use crate::memory;
use crate::threads::run_for;

const PLAYERS: u64 = 500_000;
/// Points start below this, so that about five players tie on each number.
const POINTS: i64 = 100_000;
const KEY: &str = "board";
/// As for the peer of the other cases.
const INDEXSET_NODE: usize = 128;

#[derive(Clone, Copy)]
pub enum Play {
    /// Adds 1 to 100 points.
    Add,
    /// Sets the points anywhere in their range.
    Set,
}

impl Play {
    fn draw(self, rng: &mut SmallRng) -> Submission {
        match self {
            Self::Add => Submission::Add(rng.random_range(1..=100)),
            Self::Set => Submission::Set(rng.random_range(0..POINTS)),
        }
    }
}

/// Points and arrival.
type Place = (Reverse<i64>, u64);

trait Order: Send + Sync {
    fn shift(&mut self, id: u64, from: Option<Place>, to: Place);
}

macro_rules! orders {
    ($($set:ty),*) => {$(
        impl Order for $set {
            fn shift(&mut self, id: u64, from: Option<Place>, to: Place) {
                from.inspect(|&from| _ = self.remove(&(from, id)));
                self.insert((to, id));
            }
        }
    )*};
}

orders!(indexset::BTreeSet<(Place, u64)>, BTreeSet<(Place, u64)>);

struct ByHand<O> {
    places: HashMap<u64, Place>,
    order: O,
    arrivals: u64,
}

impl<O: Order> ByHand<O> {
    fn new(order: O) -> RwLock<Self> {
        RwLock::new(Self { places: HashMap::new(), order, arrivals: 0 })
    }

    fn submit(&mut self, id: u64, submission: Submission) -> i64 {
        let slot = self.places.entry(id);
        let old = if let hashbrown::hash_map::Entry::Occupied(slot) = &slot { Some(*slot.get()) } else { None };
        let current = old.map(|(Reverse(points), _)| points);
        let points = submission.apply(current, End::Max).expect("the points are in range");
        if current != Some(points) {
            self.arrivals += 1;
            let place = (Reverse(points), self.arrivals);
            slot.insert(place);
            self.order.shift(id, old, place);
        }
        points
    }
}

enum Form {
    Zstore(Leaderboard<u64>),
    Indexset(RwLock<ByHand<indexset::BTreeSet<(Place, u64)>>>),
    Btree(RwLock<ByHand<BTreeSet<(Place, u64)>>>),
}

pub struct Board {
    form: Form,
    /// Empty for a peer.
    store: Store,
}

impl Board {
    pub fn filled(kind: Kind) -> Self {
        let store = Store::new();
        let form = match kind {
            Kind::Zstore => Form::Zstore(Leaderboard::new(&store, KEY)),
            Kind::Indexset => Form::Indexset(ByHand::new(indexset::BTreeSet::with_maximum_node_size(INDEXSET_NODE))),
            Kind::Btree => Form::Btree(ByHand::new(BTreeSet::new())),
            _ => unreachable!("{} has no leaderboard", kind.name()),
        };
        let board = Self { form, store };
        first_points().for_each(|(id, points)| _ = board.submit(id, Submission::Set(points)));
        board.store.settle(KEY.as_bytes());
        board
    }

    #[inline]
    fn submit(&self, id: u64, submission: Submission) -> i64 {
        match &self.form {
            Form::Zstore(board) => board.submit(&id, submission).expect("the points are in range"),
            Form::Indexset(board) => board.write().submit(id, submission),
            Form::Btree(board) => board.write().submit(id, submission),
        }
    }

    /// Submissions per second, with the order index's catching up included.
    pub fn run(&self, play: Play, threads: usize, duration: Duration, seed: u64) -> f64 {
        let (start, counts) = run_for(duration, threads, |index, stop| {
            let (mut rng, mut count) = (SmallRng::seed_from_u64(seed.rotate_left(32) ^ !(index as u64)), 0_u64);
            while !stop.is_raised() {
                black_box(self.submit(rng.random_range(0..PLAYERS), play.draw(&mut rng)));
                count += 1;
            }
            count
        });
        self.store.settle(KEY.as_bytes());
        let is_zstore = matches!(self.form, Form::Zstore(_));
        let seconds = if is_zstore { start.charge(&self.store, threads) } else { start.elapsed().as_secs_f64() };
        counts.iter().sum::<u64>() as f64 / seconds
    }
}

fn first_points() -> impl Iterator<Item = (u64, i64)> {
    let mut rng = SmallRng::seed_from_u64(1);
    (0..PLAYERS).map(move |id| (id, rng.random_range(0..POINTS)))
}

/// The memory of a board, as a multiple of that of a plain set with the same members and points.
pub fn memory_against_a_set(store: &Store) -> Result<f64> {
    let weigh = |key: &str, set: &dyn Fn(u64, i64) -> zstore::Result<()>| {
        zstore::reclaim();
        let before = memory::in_use();
        first_points().try_for_each(|(id, points)| set(id, points))?;
        store.settle(key.as_bytes());
        zstore::reclaim();
        ensure!(store.zcard(key) as u64 == PLAYERS, "a player is missing");
        Ok((memory::in_use() - before) as f64)
    };
    let plain = |key: &str| weigh(key, &|id, points| store.zadd(key, id.to_string(), points as f64).map(drop));
    // The first set also pays for what the store and this thread keep for any key.
    plain("first")?;
    let board = Leaderboard::<u64>::new(store, KEY);
    Ok(weigh(KEY, &|id, points| board.set(&id, points).map(drop))? / plain("plain")?)
}
