//! ZRANDMEMBER is uniform, and RANDOMKEY reaches every key.

use std::collections::BTreeSet;

use zstore::{Members, Store};

use crate::support::{fill, name, number, numbers};

const DRAWS_PER_MEMBER: usize = 300;

/// Checks a packed set, an indexed one, and one whose removals left it lopsided.
fn assert_uniform(draw: impl Fn(&Store, usize) -> Members) {
    for (len, removed) in [(20, 0), (300, 0), (300, 5000)] {
        let store = Store::new();
        fill(&store, "k", 0..len);
        // These sort between the first tenth of the members.
        let fillers = (0..removed).map(|filler| (format!("filler{filler}"), (filler % (len / 10)) as f64));
        fillers.clone().for_each(|(member, score)| assert!(store.zadd("k", member, score).unwrap()));
        fillers.for_each(|(member, _)| assert!(store.zrem("k", member)));

        let mut hits = vec![0.0_f64; len];
        let draws = std::iter::repeat_with(|| numbers(&draw(&store, len))).flatten();
        draws.take(len * DRAWS_PER_MEMBER).for_each(|number| hits[number] += 1.0);

        // Laurent and Massart's bound: a fair sampler exceeds it once in e^25 runs.
        let (expected, freedom) = (DRAWS_PER_MEMBER as f64, (len - 1) as f64);
        let chi_squared: f64 = hits.iter().map(|hits| (hits - expected).powi(2) / expected).sum();
        let bound = freedom + 2.0 * (25.0 * freedom).sqrt() + 50.0;
        assert!(chi_squared < bound, "chi squared is {chi_squared} over {len} members");
        assert!(!hits.contains(&0.0), "a member is never drawn");
    }
}

#[test]
fn single_draws_are_uniform() {
    assert_uniform(|store, _| store.zrandmember("k", 1));
}

#[test]
fn small_and_large_distinct_samples_are_uniform() {
    assert_uniform(|store, _| store.zrandmember("k", 4));
    assert_uniform(|store, len| store.zrandmember("k", len * 3 / 4));
}

#[test]
fn repeating_samples_are_uniform() {
    assert_uniform(|store, _| store.zrandmember_repeating("k", 3).unwrap());
    assert_uniform(|store, len| store.snapshot("k").zrandmember_repeating(len * 2).unwrap());
}

#[test]
fn a_distinct_sample_can_be_any_pair() {
    let store = Store::new();
    fill(&store, "k", 0..10);
    let pair = |_| BTreeSet::from_iter(numbers(&store.zrandmember("k", 2)));
    assert_eq!((0..5000).map(pair).collect::<BTreeSet<_>>().len(), 45);
}

#[test]
fn randomkey_reaches_every_key() {
    let store = Store::new();
    (0..5).for_each(|number| fill(&store, &name(number), [0]));
    // RANDOMKEY promises no uniformity, so ask only that it moves.
    let drawn: BTreeSet<_> = (0..5000).map(|_| number(&store.randomkey().unwrap())).collect();
    assert_eq!(drawn, (0..5).collect());
}
