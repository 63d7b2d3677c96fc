//! Chooses a set's form, and builds either form whole, bottom-up.

use std::ops::Range;

use arrayvec::ArrayVec;
use hashbrown::HashSet;

use super::indexed::{BacklogGauge, Commit, OwnedSet};
use super::meta::{Encoding, Meta, PackedLimits};
use super::packed::{Packed, PackedView};
use super::snapshot::SetSnapshot;
use super::view::{Form, View};
use crate::clock::Millis;
use crate::member::same_bytes;
use crate::order::{Change, Entry, Tree};
use crate::parallel::{self, Workers};
use crate::position::{Position, Positions, Span};
use crate::table::Table;
use crate::tuning::PACKED_BYTES;
use crate::{Member, Members};

/// A whole set that no key holds yet.
pub enum Content {
    Packed(Packed),
    Indexed(OwnedSet),
}

impl Content {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Content::Packed(packed) => packed.len(),
            Content::Indexed(set) => set.head().len(),
        }
    }

    /// Without its deadline, which is not settled until a key has it.
    #[inline]
    pub(super) fn view(&self) -> View<'_> {
        let form = match self {
            Content::Packed(packed) => Form::Packed(packed.view()),
            Content::Indexed(set) => Form::Indexed(set.head(), None),
        };
        View { form, deadline: Millis::NEVER }
    }
}

/// What it takes to build a set.
#[derive(Clone, Copy)]
pub struct SetBuilder<'a> {
    pub limits: PackedLimits,
    pub positions: &'a Positions,
    pub backlog: &'a BacklogGauge,
}

/// Entries of distinct members, sorted by position, in groups.
pub type Placed = Vec<Vec<(Position, Entry)>>;

impl SetBuilder<'_> {
    pub(super) fn admits(self, len: usize, mut members: impl Iterator<Item = usize>) -> bool {
        len <= self.limits.members && members.all(|member_len| member_len <= self.limits.member_len)
    }

    /// Whether members that are too long are still few and short enough for one array.
    fn has_room_for(self, len: usize, member_bytes: usize) -> bool {
        len <= self.limits.members && member_bytes <= PACKED_BYTES.min(self.limits.members * self.limits.member_len)
    }

    /// A set of distinct `entries` in any order.
    pub fn build(self, meta: Meta, entries: Vec<Entry>, workers: Workers) -> Content {
        self.pack(meta, entries).map(Content::Packed).unwrap_or_else(|entries| {
            let placed = self.place(entries.len(), |range| entries[range].iter().cloned(), workers);
            self.index(meta, &placed, || entries, workers)
        })
    }

    pub fn build_placed(self, meta: Meta, placed: &Placed, workers: Workers) -> Content {
        let len = placed.iter().map(Vec::len).sum();
        let entries = || {
            let mut entries = Vec::with_capacity(len);
            placed.iter().for_each(|group| entries.extend(group.iter().map(|(_, entry)| entry.clone())));
            entries
        };
        if len <= self.limits.members {
            self.build(meta, entries(), workers)
        } else {
            self.index(meta, placed, entries, workers)
        }
    }

    fn pack(self, meta: Meta, mut entries: Vec<Entry>) -> Result<Packed, Vec<Entry>> {
        let lens = entries.iter().map(|entry| entry.member.len());
        let encoding = match entries.len() {
            len if self.admits(len, lens.clone()) => Encoding::Packed,
            len if len <= self.limits.members && self.has_room_for(len, lens.sum()) => Encoding::Indexed,
            _ => return Err(entries),
        };
        entries.sort_unstable_by(Entry::order);
        Ok(Packed::from_sorted(meta, encoding, entries.iter().map(Entry::pair)))
    }

    /// `entries` gives any range of `len` entries.
    fn place<I: Iterator<Item = Entry>>(
        self,
        len: usize,
        entries: impl Fn(Range<usize>) -> I + Sync,
        workers: Workers,
    ) -> Placed {
        let produce = |range| entries(range).map(|entry| (self.positions.of(&entry.member), entry));
        workers.group_by_position(len, produce, |mut group| {
            group.sort_unstable_by_key(|&(position, _)| position);
            group
        })
    }

    pub(super) fn place_tree(self, tree: &Tree, workers: Workers) -> Placed {
        let entries = |ranks| tree.iter(ranks).map(|(member, score)| Entry { score, member: member.clone() });
        self.place(tree.len(), entries, workers)
    }

    fn table(self, placed: &Placed) -> Table {
        let records =
            placed.iter().flatten().map(|(position, entry)| (*position, &entry.member, entry.score.to_bits()));
        Table::new(Span::ALL, self.positions, placed.iter().map(Vec::len).sum(), records)
    }

    fn index(
        self,
        meta: Meta,
        placed: &Placed,
        entries: impl FnOnce() -> Vec<Entry> + Send,
        workers: Workers,
    ) -> Content {
        let tree = || {
            let mut entries = entries();
            workers.sort(&mut entries, &Entry::order);
            Tree::from_sorted(entries.into_iter())
        };
        let (tree, table) = workers.join(tree, || self.table(placed));
        Content::Indexed(OwnedSet::new(meta, table, tree, self.backlog))
    }

    /// A set of `members`, which have valid scores. Of a repeated member, the last score counts.
    pub fn load(self, meta: Meta, members: &Members) -> Content {
        self.load_few(meta, members).map_or_else(|| self.load_any(meta, members), Content::Packed)
    }

    /// Most keys are this small, and need neither hashing nor allocation on the way.
    fn load_few(self, meta: Meta, members: &Members) -> Option<Packed> {
        let mut pairs = ArrayVec::<(f64, &[u8]), 16>::new();
        for (member, score) in members.iter() {
            let is_new = !pairs.iter().any(|(_, other)| same_bytes(other, member));
            pairs.try_push((score + 0.0, member)).ok().filter(|()| is_new)?;
        }
        // Files list members from the highest down, which is a short sort's worst case.
        if pairs.first() > pairs.last() {
            pairs.reverse();
        }
        pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(b.1)));
        let packs = self.admits(pairs.len(), pairs.iter().map(|(_, member)| member.len()));
        packs.then(|| Packed::from_sorted(meta, Encoding::Packed, pairs.iter().map(|&(score, member)| (member, score))))
    }

    fn load_any(self, meta: Meta, members: &Members) -> Content {
        let entry = |(member, score): (&[u8], f64)| Entry { score: score + 0.0, member: Member::from(member) };
        parallel::run(members.len(), |workers| {
            let mut entries: Vec<_> = members.iter().map(entry).collect();
            if entries.len() > self.limits.members {
                let placed = self.place(entries.len(), |range| entries[range].iter().cloned(), workers);
                let collide = |pair: &[(Position, Entry)]| pair[0].0 == pair[1].0;
                if !placed.iter().any(|group| group.windows(2).any(collide)) {
                    return self.index(meta, &placed, || entries, workers);
                }
            }
            let mut seen = HashSet::with_capacity(entries.len());
            let is_last: Vec<_> = members.iter().rev().map(|(member, _)| seen.insert(member)).collect();
            let mut is_last = is_last.into_iter().rev();
            entries.retain(|_| is_last.next() == Some(true));
            self.build(meta, entries, workers)
        })
    }

    /// A set of its own with the members of `source`. It shares the tree, and builds a table.
    pub fn copy(self, source: &SetSnapshot) -> Content {
        let Some(tree) = source.tree() else {
            return Content::Packed(source.packed().cloned().unwrap_or_else(|| Packed::empty(Meta::INITIAL)));
        };
        let table = parallel::run(tree.len(), |workers| self.table(&self.place_tree(tree, workers)));
        Content::Indexed(OwnedSet::new(Meta::INITIAL, table, tree.clone(), self.backlog))
    }

    /// `packed` after `changes` that leave `len` members, in whichever form that needs.
    #[inline]
    pub fn apply_to_packed(self, packed: PackedView<'_>, meta: Meta, changes: &[Change], len: usize) -> Content {
        let added = changes.iter().filter(|change| change.growth() > 0).map(|change| change.member.len());
        // Removals alone never unpack a set, even under lowered limits.
        let only_removes = added.clone().next().is_none();
        let was_within = packed.encoding() == Encoding::Packed || self.shrinks_into_limits(packed, changes, len);
        if was_within && (only_removes || self.admits(len, added.clone())) {
            return Content::Packed(packed.apply(meta, Encoding::Packed, changes));
        }
        if only_removes || self.has_room_for(len, packed.member_bytes() + added.sum::<usize>()) {
            return Content::Packed(packed.apply(meta, Encoding::Indexed, changes));
        }
        let changed = changed_members(changes);
        let kept = packed.iter().filter(|(member, _)| !changed.contains(member));
        let entries = kept.map(|(member, score)| Entry { score, member: member.into() });
        let entries: Vec<_> = entries.chain(new_entries(changes)).collect();
        parallel::run(len, |workers| self.build(meta, entries, workers))
    }

    #[inline]
    fn has_shrunk(self, from: usize, to: usize) -> bool {
        to < from && to <= self.limits.members / 2
    }

    #[cold]
    fn shrinks_into_limits(self, packed: PackedView<'_>, changes: &[Change], len: usize) -> bool {
        let is_long = |member: &[u8]| member.len() > self.limits.member_len;
        let growth: isize = changes.iter().filter(|change| is_long(&change.member)).map(Change::growth).sum();
        self.has_shrunk(packed.len(), len)
            && packed.iter().filter(|(member, _)| is_long(member)).count() as isize == -growth
    }

    /// The set of `head` after `changes` that leave `len` members, if it has shrunk enough to be packed.
    #[inline]
    pub(super) fn repack(self, head: &Commit, meta: Meta, changes: &[Change], len: usize) -> Option<Packed> {
        self.has_shrunk(head.len(), len).then(|| self.pack_table(head, meta, changes, len)).flatten()
    }

    #[cold]
    fn pack_table(self, head: &Commit, meta: Meta, changes: &[Change], len: usize) -> Option<Packed> {
        let changed = changed_members(changes);
        let mut entries: Vec<_> = new_entries(changes).collect();
        let mut too_long = false;
        head.table().walk(Position::FIRST..=Position::LAST, head.len(), 0, |records| {
            for (member, score) in records.iter().filter(|(member, _)| !changed.contains(member)) {
                too_long |= member.len() > self.limits.member_len;
                if !too_long {
                    entries.push(Entry { score: f64::from_bits(score), member: member.into() });
                }
            }
        });
        // A count that is off means a race, which the commit will lose anyway.
        if too_long || entries.len() != len { None } else { self.pack(meta, entries).ok() }
    }
}

fn changed_members(changes: &[Change]) -> HashSet<&[u8]> {
    changes.iter().filter(|change| change.before().is_some()).map(|change| &*change.member).collect()
}

fn new_entries(changes: &[Change]) -> impl Iterator<Item = Entry> {
    changes.iter().filter_map(|change| Some(Entry { score: change.after()?, member: change.member.clone() }))
}
