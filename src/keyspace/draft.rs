//! A transaction's private version of one key.
#![allow(unsafe_code)]

use crate::clock::Millis;
use crate::order::Change;
use crate::set::{Content, Effect, Leftovers, Meta, NewState, Packed, SetBuilder, SetSnapshot, Staged, State, View};

pub struct Draft {
    body: Body,
    pub deadline: Millis,
}

enum Body {
    Empty,
    /// The reserved state, which is packed. Taking a reference to it would write to memory that readers share.
    Unchanged(State<'static>),
    Packed(Packed),
    Indexed(Box<Staged>),
}

impl Default for Draft {
    #[inline]
    fn default() -> Self {
        Draft { body: Body::Empty, deadline: Millis::NEVER }
    }
}

impl Draft {
    /// # Safety
    /// `state` stays its key's reserved state for as long as the draft lives.
    #[inline]
    pub unsafe fn of(state: State<'static>) -> Self {
        let body = match state.commit() {
            // SAFETY: the caller's promise.
            Some(commit) => Body::Indexed(Box::new(unsafe { Staged::on(commit) })),
            None if state.is_empty() => Body::Empty,
            None => Body::Unchanged(state),
        };
        Draft { body, deadline: state.meta().deadline }
    }

    #[inline]
    pub fn new(content: Content, deadline: Millis) -> Self {
        match content {
            _ if content.len() == 0 => Draft::default(),
            Content::Packed(packed) => Draft { body: Body::Packed(packed), deadline },
            Content::Indexed(set) => Draft { body: Body::Indexed(Box::new(Staged::owning(set))), deadline },
        }
    }

    #[inline(always)]
    pub fn view(&self) -> View<'_> {
        match &self.body {
            Body::Empty => View::missing(),
            Body::Unchanged(state) => state.view().with_deadline(self.deadline),
            Body::Packed(packed) => View::of_packed(packed, self.deadline),
            Body::Indexed(staged) => staged.view(self.deadline),
        }
    }

    pub fn snapshot(&self) -> SetSnapshot {
        match &self.body {
            Body::Empty => SetSnapshot::missing(),
            Body::Unchanged(state) => SetSnapshot::of_packed(state.packed(), self.deadline),
            Body::Packed(packed) => SetSnapshot::of_packed(Some(packed.clone()), self.deadline),
            Body::Indexed(staged) => staged.snapshot(self.deadline),
        }
    }

    /// Carries out a command's `effect`, or its `changes`, which leave `len` members.
    pub fn apply(&mut self, effect: Option<Effect>, changes: &[Change], len: usize, builder: SetBuilder<'_>) {
        match (effect, &mut self.body) {
            (Some(Effect::SetDeadline(deadline)), _) => self.deadline = deadline,
            (Some(Effect::Delete), _) => *self = Draft::default(),
            (None, _) if len == 0 => *self = Draft::default(),
            (None, Body::Indexed(staged)) => staged.apply(changes),
            (None, _) => {
                *self = Draft::new(builder.apply_to_packed(&self.view(), Meta::INITIAL, changes, len), self.deadline);
            }
        }
    }

    /// Prepares the draft for becoming another key's.
    pub fn mark_moved(&mut self) {
        if let Body::Indexed(staged) = &mut self.body {
            staged.mark_moved();
        }
    }

    /// The state that succeeds one with `previous` as its meta.
    #[inline]
    pub fn finish(self, previous: Meta, builder: SetBuilder<'_>) -> (NewState<'static>, Option<Box<Leftovers>>) {
        let meta = previous.next(self.deadline);
        match self.body {
            Body::Empty => (NewState::empty(meta), None),
            Body::Unchanged(state) => (state.packed().expect("the state is packed").with_meta(meta).into(), None),
            Body::Packed(packed) => (packed.with_meta(meta).into(), None),
            Body::Indexed(staged) => staged.finish(meta, builder),
        }
    }
}
