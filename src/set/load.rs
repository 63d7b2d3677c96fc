//! Builds a large set from a file, in little more memory than the set itself takes.
//!
//! The tree is built first, and the table from the tree. Each step frees its input as it goes.

use hashbrown::HashSet;

use super::build::{Content, SetBuilder};
use super::indexed::OwnedSet;
use super::meta::Meta;
use crate::order::{Entry, Tree};
use crate::parallel;
use crate::position::Position;
use crate::table::Table;

impl SetBuilder<'_> {
    /// A set of `entries` in any order, or `None` if a member is there twice.
    pub fn load_distinct(self, meta: Meta, mut entries: Vec<Entry>) -> Option<Content> {
        let len = entries.len();
        if self.admits(len, entries.iter().map(|entry| entry.member.len())) {
            return Some(self.load(meta, &entries.iter().map(Entry::pair).collect())).filter(|set| set.len() == len);
        }
        parallel::run(len, |workers| {
            workers.sort(&mut entries, &Entry::order);
            let tree = Tree::from_sorted(entries.into_iter());
            let placed = self.place_tree(&tree, workers);
            if workers.map(placed.iter().collect(), |group| has_repeat(group)).contains(&true) {
                return None;
            }
            let table = Table::from_groups(self.positions, placed, |(position, entry)| {
                (*position, &entry.member, entry.score.to_bits())
            });
            Some(Content::Indexed(OwnedSet::new(meta, table, tree, self.backlog)))
        })
    }
}

/// `group` is sorted by position.
fn has_repeat(group: &[(Position, Entry)]) -> bool {
    group.chunk_by(|a, b| a.0 == b.0).filter(|colliding| colliding.len() > 1).any(|colliding| {
        let mut seen = HashSet::new();
        !colliding.iter().all(|(_, entry)| seen.insert(&entry.member))
    })
}
