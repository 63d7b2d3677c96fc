//! A write as a value, and the one function that turns it into a key's next state.

use super::build::{Content, SetBuilder};
use super::commit::Changes;
use super::meta::Meta;
use super::packed::Packed;
use super::state::{NewState, State};
use super::view::{Form, Found, View};
use crate::Member;
use crate::clock::Millis;
use crate::order::{Change, Tree};
use crate::table::Lookup;
use crate::tuning::BUCKET_INLINE_LEN;

/// The set that a delta's changes apply to.
pub enum Base<'a> {
    Current,
    Nothing,
    Built(Content),
    /// That of another key, which the same transaction empties or replaces.
    Moved(State<'a>),
}

impl Base<'_> {
    #[inline(always)]
    pub(super) fn view<'b>(&'b self, current: State<'b>) -> View<'b> {
        match self {
            Base::Current => current.view(),
            Base::Nothing => View::missing(),
            Base::Built(content) => content.view(),
            Base::Moved(state) => state.view(),
        }
    }
}

/// What has become of the set that a key had, as the log tells it.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Kept,
    Deleted,
    Expired,
    Replaced,
}

pub struct Delta<'a> {
    pub(super) origin: Origin,
    /// Whether some changes have been made to the base already, so that they have to be worked out again.
    pub(super) is_folded: bool,
    pub(super) base: Base<'a>,
    pub(super) changes: Changes,
    pub(super) deadline: Millis,
    /// The number of members that it leaves.
    pub(super) len: usize,
    /// Whether it counts as a write even without changes.
    pub(super) is_write: bool,
    /// Where the member was found, if the whole write is one change.
    pub(super) lookup: Option<Lookup<'a>>,
    /// The order that it leaves, if that has been worked out.
    pub(super) tree: Option<Tree>,
}

impl<'a> Delta<'a> {
    /// A delta that leaves `view` as it is.
    #[inline(always)]
    pub fn on(view: &View<'_>) -> Self {
        let (deadline, len) = (view.deadline, view.len());
        Delta {
            origin: Origin::Kept,
            is_folded: false,
            base: Base::Current,
            changes: Changes::new(),
            deadline,
            len,
            is_write: false,
            lookup: None,
            tree: None,
        }
    }

    /// Gives `member` a new score, or removes it. A delta names each member once at most.
    #[inline(always)]
    pub fn set(&mut self, member: &[u8], found: Found<'a>, new: Option<f64>) {
        if found.score != new {
            // A long member that the table has is shared, however often it moves.
            let shared = found.lookup.filter(|_| member.len() > BUCKET_INLINE_LEN).and_then(Lookup::long_name);
            let change = Change::new(shared.unwrap_or_else(|| Member::from(member)), found.score, new);
            self.lookup = found.lookup.filter(|_| self.changes.is_empty());
            self.len = self.len.saturating_add_signed(change.growth());
            self.changes.push(change);
        }
    }

    pub fn delete(&mut self) {
        *self = Delta { origin: Origin::Deleted, base: Base::Nothing, is_write: true, ..Delta::on(&View::missing()) };
    }

    pub fn expire(&mut self) {
        self.delete();
        self.origin = Origin::Expired;
    }

    pub fn keeps_set(&self) -> bool {
        self.origin == Origin::Kept
    }

    pub fn set_deadline(&mut self, deadline: Millis) {
        (self.deadline, self.is_write) = (deadline, true);
    }

    #[inline]
    pub fn is_write(&self) -> bool {
        self.is_write || !self.changes.is_empty()
    }

    #[inline]
    pub fn len_after(&self) -> usize {
        self.len
    }

    /// When the set that it leaves is gone.
    pub fn lives_until(&self) -> Millis {
        if self.len == 0 { Millis(0) } else { self.deadline }
    }

    /// The state that follows `current`, which uses up the base and may take the changes.
    #[inline(always)]
    pub fn next_state(&mut self, current: Option<State<'a>>, builder: SetBuilder<'_>) -> NewState<'a> {
        let version = current.map_or(0, |state| state.meta().version) + 1;
        let meta = Meta { version, deadline: self.deadline };
        if self.len == 0 {
            return NewState::empty(version);
        }
        let from = match self.base {
            Base::Current => current,
            Base::Moved(state) => Some(state),
            Base::Nothing => None,
            Base::Built(_) => return self.apply_to_built(meta, builder).into(),
        };
        let Some(head) = from.and_then(State::commit) else {
            let Form::Packed(packed) = from.map_or_else(View::missing, State::view).form else {
                unreachable!("it has no commit")
            };
            return builder.apply_to_packed(packed, meta, &self.changes, self.len).into();
        };
        if let Some(packed) = builder.repack(head, meta, &self.changes, self.len) {
            return Content::Packed(packed).into();
        }
        head.set().observer.get().inspect(|observer| observer.observe(&self.changes));
        let (mut commit, patch) = head.append(meta, &mut self.changes, self.lookup);
        if self.tree.is_some() {
            self.tree.take().into_iter().for_each(|tree| commit.bring_tree(tree));
        }
        if let Base::Moved(_) = self.base {
            commit.mark_moved();
        }
        NewState::appended(commit, patch)
    }

    fn apply_to_built(&mut self, meta: Meta, builder: SetBuilder<'_>) -> Content {
        let Base::Built(content) = std::mem::replace(&mut self.base, Base::Nothing) else {
            unreachable!("the base is built")
        };
        match content {
            Content::Packed(packed) if self.changes.is_empty() => Content::Packed(Packed::with_meta(packed, meta)),
            Content::Packed(packed) => builder.apply_to_packed(packed.view(), meta, &self.changes, self.len),
            Content::Indexed(set) => match builder.repack(set.head(), meta, &self.changes, self.len) {
                Some(packed) => Content::Packed(packed),
                None => Content::Indexed(set.apply(meta, &mut self.changes, self.tree.take())),
            },
        }
    }
}
