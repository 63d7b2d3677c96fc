//! A transaction's private changes to an indexed set. Each `base` is the commit that they were made on.

use std::cell::OnceCell;

use hashbrown::HashTable;

use super::commit::Changes;
use super::indexed::{Backlog, Commit};
use crate::order::{Change, Tree};
use crate::position::Positions;
use crate::tuning::{READ_BACKLOG, REPLAYED_CHANGES};

pub struct Staged {
    /// One for each member, from its score at the base to its latest.
    changes: Changes,
    /// Indexes into `changes`, by member. A transaction of one command never needs them.
    by_member: OnceCell<HashTable<usize>>,
    positions: Positions,
    len: usize,
    /// The order with all changes applied, built when there are too many to correct for.
    tree: OnceCell<Tree>,
}

impl Staged {
    /// `changes` are to distinct members, and leave `len`.
    pub fn new(changes: Changes, len: usize, positions: &Positions) -> Self {
        Staged { changes, by_member: OnceCell::new(), positions: positions.clone(), len, tree: OnceCell::new() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    fn index_of(&self, member: &[u8]) -> Option<usize> {
        let hash = |&index: &usize| self.positions.hash(&self.changes[index].member);
        let by_member = self.by_member.get_or_init(|| {
            let mut by_member = HashTable::with_capacity(self.changes.len());
            (0..self.changes.len()).for_each(|index| _ = by_member.insert_unique(hash(&index), index, hash));
            by_member
        });
        by_member.find(self.positions.hash(member), |&index| *self.changes[index].member == *member).copied()
    }

    pub fn change_of(&self, member: &[u8]) -> Option<&Change> {
        self.index_of(member).map(|index| &self.changes[index])
    }

    pub fn extend(&mut self, changes: Changes, len: usize) {
        self.len = len;
        if let Some(tree) = self.tree.get_mut() {
            tree.apply(changes.iter());
        }
        for change in changes {
            if let Some(index) = self.index_of(&change.member) {
                self.changes[index].extend_by(&change);
                continue;
            }
            let index = self.changes.len();
            self.changes.push(change);
            let hash = |&index: &usize| self.positions.hash(&self.changes[index].member);
            self.by_member.get_mut().expect("the search has built it").insert_unique(hash(&index), index, hash);
        }
    }

    pub fn tree(&self, base: &Commit) -> &Tree {
        self.tree.get_or_init(|| {
            let mut tree = base.set().read_order(base, Backlog::None).tree.clone();
            tree.apply(self.changes.iter());
            tree
        })
    }

    pub fn tree_if_needed(&self, base: &Commit) -> Option<&Tree> {
        (self.changes.len() > READ_BACKLOG).then(|| self.tree(base))
    }

    /// The net changes, and the order that they lead to if it is known or too much to work out under the lock.
    pub fn finish(mut self, base: &Commit) -> (Changes, Option<Tree>) {
        if self.changes.len() > REPLAYED_CHANGES {
            self.tree(base);
        }
        self.changes.retain(|change| change.before() != change.after());
        (self.changes, self.tree.into_inner())
    }
}
