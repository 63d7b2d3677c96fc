//! Chooses a set's form, and builds either form whole, bottom-up.

use hashbrown::HashSet;

use super::indexed::OwnedSet;
use super::view::Form;
use super::{Commit, Frozen, Meta, Packed, PackedLimits, View};
use crate::order::{Change, Entry, Tree};
use crate::parallel::{self, Workers};
use crate::position::{Position, Positions, Span};
use crate::table::Table;
use crate::{Member, Members};

/// A whole set that no key holds yet.
pub enum Content {
    Packed(Packed),
    Indexed(OwnedSet),
}

/// What it takes to build a set.
#[derive(Clone, Copy)]
pub struct Forms<'a> {
    pub limits: PackedLimits,
    pub positions: &'a Positions,
}

/// An entry with its place in the table.
struct Placed {
    position: Position,
    entry: Entry,
}

impl Forms<'_> {
    fn admits(self, len: usize, mut members: impl Iterator<Item = usize>) -> bool {
        len <= self.limits.members && members.all(|member_len| member_len <= self.limits.member_len)
    }

    /// A set of distinct `entries` in any order.
    pub fn build(self, meta: Meta, mut entries: Vec<Entry>, workers: Workers) -> Content {
        workers.sort(&mut entries, Entry::order);
        if self.admits(entries.len(), entries.iter().map(|entry| entry.member.len())) {
            return Content::Packed(Packed::from_sorted(meta, &entries));
        }
        let placed = self.place(&entries, workers);
        self.index(meta, placed, entries, workers)
    }

    fn place(self, entries: &[Entry], workers: Workers) -> Vec<Placed> {
        let place = |index: usize| {
            let entry = entries[index].clone();
            Placed { position: self.positions.of(&entry.member), entry }
        };
        let mut placed = workers.generate(entries.len(), place);
        workers.sort(&mut placed, |a, b| a.position.cmp(&b.position));
        placed
    }

    fn table(self, placed: &[Placed]) -> Table {
        let records = placed.iter().map(|Placed { position, entry }| (*position, &entry.member, entry.score.to_bits()));
        Table::new(Span::ALL, self.positions, records)
    }

    fn index(self, meta: Meta, placed: Vec<Placed>, sorted: Vec<Entry>, workers: Workers) -> Content {
        let (table, tree) = workers.join(move || self.table(&placed), || Tree::from_sorted(sorted.into_iter()));
        Content::Indexed(OwnedSet::new(meta, table, tree))
    }

    /// A set of `members`, which have valid scores. Of a repeated member, the last score counts.
    pub fn load(self, members: &Members) -> Content {
        parallel::run(members.len(), |workers| {
            let entry = |index| {
                let (member, score) = members.get(index).expect("the index is in range");
                Entry { score: score + 0.0, member: Member::from(member) }
            };
            let mut entries = workers.generate(members.len(), entry);
            let placed = self.place(&entries, workers);
            let collides = |pair: &[Placed]| pair[0].position == pair[1].position;
            if placed.windows(2).any(collides) {
                let mut seen = HashSet::new();
                entries.reverse();
                entries.retain(|entry| seen.insert(entry.member.clone()));
            } else if entries.len() > self.limits.members {
                workers.sort(&mut entries, Entry::order);
                return self.index(Meta::INITIAL, placed, entries, workers);
            }
            self.build(Meta::INITIAL, entries, workers)
        })
    }

    /// A set of its own with the members of `source`. It shares the tree, and builds a table.
    pub fn copy(self, source: &Frozen) -> Content {
        let Some(tree) = source.tree() else {
            return Content::Packed(source.packed().cloned().unwrap_or_else(|| Packed::empty(Meta::INITIAL)));
        };
        let entries = tree.iter(0..tree.len()).map(|(member, score)| Entry { score, member: member.clone() });
        let table = parallel::run(tree.len(), |workers| self.table(&self.place(&entries.collect::<Vec<_>>(), workers)));
        Content::Indexed(OwnedSet::new(Meta::INITIAL, table, tree.clone()))
    }

    /// The packed `view` after `changes` that leave `len` members, in whichever form that needs.
    #[inline]
    pub fn apply_to_packed(self, view: &View<'_>, meta: Meta, changes: &[Change], len: usize) -> Content {
        let Form::Packed(packed) = view.form else { unreachable!("the view is packed") };
        let added = changes.iter().filter(|change| change.growth() > 0);
        // Removals alone never unpack a set, even under lowered limits.
        if added.clone().next().is_none() || self.admits(len, added.map(|change| change.member.len())) {
            return Content::Packed(packed.apply(meta, changes));
        }
        let changed = changed_members(changes);
        let kept = packed.iter().filter(|(member, _)| !changed.contains(member));
        let entries = kept.map(|(member, score)| Entry { score, member: member.into() });
        let entries: Vec<_> = entries.chain(new_entries(changes)).collect();
        parallel::run(len, |workers| self.build(meta, entries, workers))
    }

    /// The set of `head` after `changes` that leave `len` members, if it has shrunk enough to be packed.
    #[inline]
    pub(super) fn repack(self, head: &Commit, meta: Meta, changes: &[Change], len: usize) -> Option<Packed> {
        match len {
            0 => Some(Packed::empty(meta)),
            _ if len < head.len() && len <= self.limits.members / 2 => self.pack_table(head, meta, changes, len),
            _ => None,
        }
    }

    #[cold]
    fn pack_table(self, head: &Commit, meta: Meta, changes: &[Change], len: usize) -> Option<Packed> {
        let changed = changed_members(changes);
        let mut entries: Vec<_> = new_entries(changes).collect();
        let mut too_long = false;
        head.table().walk(Position::FIRST..=Position::LAST, head.len(), 0, |bucket, range| {
            for index in range.filter(|&index| !changed.contains(bucket.key(index))) {
                too_long |= bucket.key(index).len() > self.limits.member_len;
                if !too_long {
                    entries
                        .push(Entry { score: f64::from_bits(bucket.value(index)), member: bucket.key(index).into() });
                }
            }
        });
        // A count that is off means a race, which the commit will lose anyway.
        let packable =
            !too_long && entries.len() == len && self.admits(len, entries.iter().map(|entry| entry.member.len()));
        packable.then(|| {
            entries.sort_unstable_by(Entry::order);
            Packed::from_sorted(meta, &entries)
        })
    }
}

fn changed_members(changes: &[Change]) -> HashSet<&[u8]> {
    changes.iter().filter(|change| change.before().is_some()).map(|change| &*change.member).collect()
}

fn new_entries(changes: &[Change]) -> impl Iterator<Item = Entry> {
    changes.iter().filter_map(|change| Some(Entry { score: change.after()?, member: change.member.clone() }))
}
