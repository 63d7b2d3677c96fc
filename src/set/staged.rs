//! A transaction's private changes to an indexed set.
#![allow(unsafe_code)]

use std::cell::OnceCell;
use std::ptr::NonNull;

use hashbrown::HashTable;

use super::indexed::OwnedSet;
use super::view::Form;
use super::{Backlog, Commit, Meta, NewState, SetBuilder, SetSnapshot, View};
use crate::clock::Millis;
use crate::order::{Change, Tree};
use crate::table::{Patch, Replaced};
use crate::tuning::{LOGGED_CHANGES, READ_BACKLOG};

pub struct Staged {
    base: NonNull<Commit>,
    /// The owner of `base`, if the transaction built the set itself.
    created: Option<OwnedSet>,
    /// One for each member, from its score at `base` to its latest.
    changes: Vec<Change>,
    /// Indexes into `changes`, by member.
    by_member: HashTable<usize>,
    len: usize,
    /// The order with all changes applied, built when there are too many to correct for.
    tree: OnceCell<Tree>,
    moved: bool,
}

/// What a very large write leaves behind, too much to be freed in passing.
pub struct Leftovers {
    pub table: Replaced,
    /// Keeps the old nodes until the transaction's own thread can drop them.
    pub tree: Tree,
}

impl Staged {
    /// # Safety
    /// `head` stays its key's reserved head for as long as the result lives.
    pub unsafe fn on(head: &Commit) -> Self {
        Staged {
            base: head.into(),
            created: None,
            changes: Vec::new(),
            by_member: HashTable::new(),
            len: head.len(),
            tree: OnceCell::new(),
            moved: false,
        }
    }

    pub fn owning(set: OwnedSet) -> Self {
        // SAFETY: nobody else can write to a set that the result owns.
        let staged = unsafe { Staged::on(&*set.first()) };
        Staged { created: Some(set), ..staged }
    }

    fn base(&self) -> &Commit {
        // SAFETY: see the constructors.
        unsafe { self.base.as_ref() }
    }

    pub fn view(&self, deadline: Millis) -> View<'_> {
        View { form: Form::Indexed(self.base(), Some(self)), deadline }
    }

    pub fn snapshot(&self, deadline: Millis) -> SetSnapshot {
        self.view(deadline).snapshot(None)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn mark_moved(&mut self) {
        self.moved = true;
    }

    pub(super) fn changes(&self) -> &[Change] {
        &self.changes
    }

    pub(super) fn change_of(&self, member: &[u8]) -> Option<&Change> {
        if self.changes.is_empty() {
            return None;
        }
        let hash = self.base().table().positions().hash(member);
        self.by_member.find(hash, |&index| *self.changes[index].member == *member).map(|&index| &self.changes[index])
    }

    pub fn apply(&mut self, changes: &[Change]) {
        let positions = self.base().table().positions().clone();
        self.by_member.reserve(changes.len(), |&index| positions.hash(&self.changes[index].member));
        self.changes.reserve(changes.len());
        for change in changes {
            self.len = self.len.strict_add_signed(change.growth());
            let known = &self.changes;
            let is_same = |&index: &usize| known[index].member == change.member;
            let rehash = |&index: &usize| positions.hash(&known[index].member);
            let index =
                *self.by_member.entry(positions.hash(&change.member), is_same, rehash).or_insert(known.len()).get();
            match self.changes.get_mut(index) {
                Some(earlier) => earlier.extend_by(change),
                None => self.changes.push(change.clone()),
            }
        }
        if let Some(tree) = self.tree.get_mut() {
            tree.apply(changes.iter());
        }
    }

    fn base_tree(&self) -> Tree {
        self.base().set().read_order(self.base(), Backlog::None).tree.clone()
    }

    pub(super) fn tree(&self) -> &Tree {
        self.tree.get_or_init(|| {
            let mut tree = self.base_tree();
            tree.apply(self.changes.iter());
            tree
        })
    }

    pub(super) fn tree_if_needed(&self) -> Option<&Tree> {
        (self.changes.len() > READ_BACKLOG).then(|| self.tree())
    }

    /// The state to publish, whose version is at least that of `meta`.
    pub fn finish(mut self, meta: Meta, builder: SetBuilder<'_>) -> (NewState<'static>, Option<Box<Leftovers>>) {
        self.changes.retain(|change| change.before() != change.after());
        if let Some(packed) = builder.repack(self.base(), meta, &self.changes, self.len) {
            return (packed.into(), None);
        }
        // SAFETY: the state is published or dropped before the reservation ends, and owns a set that we created.
        let base = unsafe { self.base.as_ref() };
        let ((mut commit, patch), leftovers) = if self.changes.len() > LOGGED_CHANGES {
            let (commit, table) = base.append_tree(meta, &self.changes, self.tree().clone());
            ((commit, Patch::default()), Some(Box::new(Leftovers { table, tree: self.base_tree() })))
        } else {
            (base.append(meta, self.len, &mut self.changes.drain(..).collect(), None), None)
        };
        if self.moved {
            commit.mark_moved();
        }
        (NewState::appended((commit, patch), self.created), leftovers)
    }
}
