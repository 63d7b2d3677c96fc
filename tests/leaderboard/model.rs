//! A board as a plain list.

use zstore::leaderboard::Entry;
use zstore::{Leaderboard, MAX_POINTS, Store, Submission};

#[derive(Clone, Debug, Default)]
pub struct Model {
    /// Ids and points, from the best down.
    pub players: Vec<(u64, i64)>,
    pub lowest_first: bool,
    pub cap: Option<usize>,
}

impl Model {
    pub fn board(&self, store: &Store, key: &str) -> Leaderboard<u64> {
        let board = Leaderboard::new(store, key);
        let board = if self.lowest_first { board.lowest_first() } else { board };
        self.cap.into_iter().fold(board, Leaderboard::capped)
    }

    fn beats(&self, ours: i64, theirs: i64) -> bool {
        if self.lowest_first { ours < theirs } else { ours > theirs }
    }

    /// `None` if the points would be out of range.
    pub fn submit(&mut self, id: u64, submission: Submission) -> Option<i64> {
        let old = self.players.iter().find(|player| player.0 == id).map(|player| player.1);
        let points = match submission {
            Submission::Add(points) => old.unwrap_or(0) + points,
            Submission::Set(points) => points,
            Submission::KeepBest(points) => old.filter(|&old| self.beats(old, points)).unwrap_or(points),
        };
        if points.abs() > MAX_POINTS {
            return None;
        }
        if old != Some(points) {
            self.remove(id);
            let rank = self.players.partition_point(|player| !self.beats(points, player.1));
            self.players.insert(rank, (id, points));
            self.players.truncate(self.cap.unwrap_or(usize::MAX));
        }
        Some(points)
    }

    pub fn remove(&mut self, id: u64) -> bool {
        self.players.iter().position(|player| player.0 == id).map(|rank| self.players.remove(rank)).is_some()
    }

    pub fn entries(&self) -> Vec<Entry<u64>> {
        let shared_rank = |points| self.players.partition_point(|player| self.beats(player.1, points));
        let entry = |(rank, &(id, points))| Entry { id, points, rank, shared_rank: shared_rank(points) };
        self.players.iter().enumerate().map(entry).collect()
    }
}

pub fn ids(entries: &[Entry<u64>]) -> Vec<u64> {
    entries.iter().map(|entry| entry.id).collect()
}
