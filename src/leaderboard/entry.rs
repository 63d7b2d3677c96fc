//! What the reads of a board return.

use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::ops::Deref;

use super::PlayerId;
use crate::{Member, Scan, SnapshotIntoIter, points_of};

/// A player's line on a board.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry<Id> {
    /// The player.
    pub id: Id,
    /// The player's points.
    pub points: i64,
    /// How many players are ahead, so 0 is first.
    pub rank: usize,
    /// How many players have better points, so those who tie share it.
    pub shared_rank: usize,
}

/// Turns neighbouring members, from the best down, into entries.
#[derive(Clone, Debug, Default)]
pub(super) struct Ranker {
    rank: usize,
    shared_rank: usize,
    last_points: Option<i64>,
}

impl Ranker {
    pub fn starting_at(rank: usize, shared_rank: usize) -> Self {
        Ranker { rank, shared_rank, last_points: None }
    }

    /// A member that is no valid id takes up its rank, and gives no entry.
    pub fn entry<Id: PlayerId>(&mut self, member: &[u8], score: f64) -> Option<Entry<Id>> {
        let (points, rank) = (points_of(score), self.rank);
        if self.last_points.replace(points).is_some_and(|last| last != points) {
            self.shared_rank = rank;
        }
        self.rank += 1;
        Some(Entry { id: Id::from_member(member)?, points, rank, shared_rank: self.shared_rank })
    }

    pub fn entries<'a, Id: PlayerId>(mut self, members: impl Iterator<Item = (&'a [u8], f64)>) -> Vec<Entry<Id>> {
        let mut entries = Vec::with_capacity(members.size_hint().0);
        entries.extend(members.filter_map(|(member, score)| self.entry(member, score)));
        entries
    }
}

/// The place where a [`Page`] ended. It holds nothing in the store, and stays valid across restarts.
#[derive(Clone, Debug, PartialEq)]
pub struct Bookmark {
    pub(super) score: f64,
    pub(super) member: Member,
}

impl Bookmark {
    /// The bookmark as bytes, to hand to a client. They show the id and the points of the page's last player.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.score.to_be_bytes(), &*self.member].concat()
    }

    /// The reverse of [`to_bytes`](Self::to_bytes), or `None` if the bytes are no bookmark.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (score, member) = bytes.split_first_chunk()?;
        let score = f64::from_be_bytes(*score);
        (!score.is_nan()).then(|| Bookmark { score, member: member.into() })
    }
}

/// Neighbouring entries, from the best down, and where to go on.
#[derive(Clone, Debug, PartialEq)]
pub struct Page<Id> {
    /// The entries.
    pub entries: Vec<Entry<Id>>,
    /// Where the next page starts, or `None` if this one is the last.
    pub next: Option<Bookmark>,
}

impl<Id> Deref for Page<Id> {
    type Target = [Entry<Id>];

    fn deref(&self) -> &[Entry<Id>] {
        &self.entries
    }
}

impl<Id> IntoIterator for Page<Id> {
    type Item = Entry<Id>;
    type IntoIter = std::vec::IntoIter<Entry<Id>>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

impl<'a, Id> IntoIterator for &'a Page<Id> {
    type Item = &'a Entry<Id>;
    type IntoIter = std::slice::Iter<'a, Entry<Id>>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.iter()
    }
}

/// The bookmark stays as it is.
impl<Id> Extend<Entry<Id>> for Page<Id> {
    fn extend<I: IntoIterator<Item = Entry<Id>>>(&mut self, entries: I) {
        self.entries.extend(entries);
    }
}

/// The ids and points of a live board, from [`Leaderboard::export`](super::Leaderboard::export).
#[derive(Clone, Debug)]
pub struct Export<Id> {
    pub(super) scan: Scan,
    pub(super) id: PhantomData<fn() -> Id>,
}

impl<Id: PlayerId> Iterator for Export<Id> {
    type Item = (Id, i64);

    fn next(&mut self) -> Option<Self::Item> {
        self.scan.find_map(|(member, score)| Some((Id::from_member(&member)?, points_of(score))))
    }
}

impl<Id: PlayerId> FusedIterator for Export<Id> {}

/// The entries of a [`Snapshot`](super::Snapshot), from the best down. It keeps the snapshot.
#[derive(Clone, Debug)]
pub struct Entries<Id> {
    pub(super) members: SnapshotIntoIter,
    pub(super) ranker: Ranker,
    pub(super) id: PhantomData<fn() -> Id>,
}

impl<Id: PlayerId> Iterator for Entries<Id> {
    type Item = Entry<Id>;

    fn next(&mut self) -> Option<Self::Item> {
        self.members.find_map(|(member, score)| self.ranker.entry(&member, score))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.members.len()))
    }
}

impl<Id: PlayerId> FusedIterator for Entries<Id> {}
