//! How one score holds both whole points and a place among those who tie on them.
//!
//! Points are the score rounded to the nearest integer. The doubles on the worse side of that
//! integer are numbered from it, and a member's number is its *ticket*: the lower ticket wins a tie.

use std::ops::RangeInclusive;

use super::End;
use crate::{Error, Result};

/// The most points that can be submitted or reached, above or below zero: 2^40.
pub const MAX_POINTS: i64 = 1 << 40;

/// Tickets keep a score this close to its integer where they can, so that a sum of a hundred scores rounds right.
const CLOSE: f64 = 1.0 / 256.0;

/// What to do with a player's points. A new player starts from the number given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Submission {
    /// Adds to the points. The number may be negative.
    Add(i64),
    /// Replaces the points.
    Set(i64),
    /// Replaces the points if these are better.
    KeepBest(i64),
}

impl Submission {
    /// The points that it gives a player who has `current`, where `best` is the winning end.
    ///
    /// Fails if they would change to more than [`MAX_POINTS`], above or below zero.
    #[inline]
    pub fn apply(self, current: Option<i64>, best: End) -> Result<i64> {
        let points = match (self, current, best) {
            (Submission::Add(points), Some(current), _) => current.saturating_add(points),
            (Submission::KeepBest(points), Some(current), End::Max) => current.max(points),
            (Submission::KeepBest(points), Some(current), End::Min) => current.min(points),
            (Submission::Add(points) | Submission::Set(points) | Submission::KeepBest(points), ..) => points,
        };
        let is_allowed = (-MAX_POINTS..=MAX_POINTS).contains(&points) || current == Some(points);
        if is_allowed { Ok(points) } else { Err(Error::PointsOutOfRange) }
    }
}

/// The points that a score stands for: the nearest integer, as far as an `i64` reaches.
#[inline]
pub fn points_of(score: f64) -> i64 {
    // The same as `score.round() as i64`, which is a call into libm on plain x86-64.
    (score + 0.5_f64.next_down().copysign(score)) as i64
}

/// Every score that stands for `points`.
pub fn scores_of(points: i64) -> RangeInclusive<f64> {
    let highest = |whole: f64| match whole {
        _ if whole.abs() >= 1.0 / f64::EPSILON => whole,
        0.0.. => (whole + 0.5).next_down(),
        _ => whole + 0.5,
    };
    let low = if points == i64::MIN { f64::NEG_INFINITY } else { -highest(-(points as f64)) };
    let high = if points == i64::MAX { f64::INFINITY } else { highest(points as f64) };
    low..=high
}

/// The tickets of one number of points.
#[derive(Clone, Copy)]
pub(super) struct Tickets {
    whole: f64,
    /// The distance between neighbouring tickets, a power of two.
    step: f64,
}

impl Tickets {
    #[inline]
    pub fn at(points: i64) -> Self {
        const EXPONENT: u64 = f64::INFINITY.to_bits();
        let whole = points as f64;
        Tickets { whole, step: f64::from_bits(whole.abs().max(1.0).to_bits() & EXPONENT) * f64::EPSILON }
    }

    /// How many there are.
    pub fn count(self) -> u64 {
        (0.5 / self.step) as u64
    }

    #[inline]
    fn distance(self, ticket: u64) -> f64 {
        // Only signed conversions are one instruction on x86-64.
        ticket as i64 as f64 * self.step
    }

    #[inline]
    pub fn is_close(self, ticket: u64) -> bool {
        self.distance(ticket) <= CLOSE
    }

    #[inline]
    pub fn score(self, ticket: u64, best: End) -> f64 {
        let distance = self.distance(ticket);
        if best == End::Max { self.whole - distance } else { self.whole + distance }
    }

    /// The first ticket that is further from the integer than `score`, which stands for these points.
    #[inline]
    pub fn beyond(self, score: f64) -> u64 {
        ((score - self.whole).abs() / self.step) as i64 as u64 + 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_round_as_std_does_and_ranges_end_where_they_change() {
        for points in (0..=51).flat_map(|bits| [-1, 0, 1].map(|nudge| (1_i64 << bits) + nudge)).flat_map(|p| [p, -p]) {
            let (low, high) = scores_of(points).into_inner();
            let edges = [low.next_down(), low, high, high.next_up()];
            assert_eq!(edges.map(points_of), [points - 1, points, points, points + 1]);
            assert_eq!(edges.map(points_of), edges.map(|score| score.round() as i64));
        }
        for score in [f64::INFINITY, 1e300, 1e17, 4_503_599_627_370_497.0].into_iter().flat_map(|s| [s, -s]) {
            assert_eq!(points_of(score), score.round() as i64);
            assert!(scores_of(points_of(score)).contains(&score));
        }
    }

    #[test]
    fn every_ticket_keeps_its_points() {
        for (points, best) in
            [0, 1, -1, 255, 256, MAX_POINTS, -MAX_POINTS].map(|p| [(p, End::Min), (p, End::Max)]).concat()
        {
            let tickets = Tickets::at(points);
            for ticket in [0, 1, tickets.count() - 1] {
                let score = tickets.score(ticket, best);
                assert_eq!((points_of(score), tickets.beyond(score)), (points, ticket + 1));
            }
        }
    }
}
