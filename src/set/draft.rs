//! A transaction's private version of one key: the deltas of its commands, gathered into one.

use std::mem;

use super::build::{Content, SetBuilder};
use super::commit::Changes;
use super::delta::{Base, Delta, Origin};
use super::meta::Meta;
use super::snapshot::SetSnapshot;
use super::staged::Staged;
use super::state::State;
use super::view::{Form, View};
use crate::clock::Millis;

/// Each `source` is the reserved state that [`Draft::source`] names.
pub struct Draft {
    source: usize,
    origin: Origin,
    /// Changes to a packed set are made at once, so it becomes a built one.
    base: Base<'static>,
    staged: Option<Box<Staged>>,
    deadline: Millis,
    pub is_written: bool,
}

// Each `key` is the index of the draft's key among those of its transaction.
impl Draft {
    #[inline]
    pub fn of(key: usize, deadline: Millis) -> Self {
        Draft { source: key, origin: Origin::Kept, base: Base::Current, staged: None, deadline, is_written: false }
    }

    pub fn empty(key: usize) -> Self {
        Draft { origin: Origin::Deleted, base: Base::Nothing, ..Draft::of(key, Millis::NEVER) }
    }

    pub fn expired(key: usize) -> Self {
        Draft { is_written: true, ..Draft::empty(key) }
    }

    pub fn built(key: usize, content: Content, deadline: Millis) -> Self {
        Draft { origin: Origin::Replaced, base: Base::Built(content), ..Draft::of(key, deadline) }
    }

    /// The key that the draft started out at, and which a rename may have taken it from.
    #[inline]
    pub fn source(&self) -> usize {
        self.source
    }

    #[inline(always)]
    pub fn view<'a>(&'a self, source: State<'a>) -> View<'a> {
        let form = match self.base.view(source).form {
            Form::Indexed(base, _) => Form::Indexed(base, self.staged.as_deref()),
            packed => packed,
        };
        View { form, deadline: self.deadline }
    }

    pub fn snapshot(&self, source: State<'_>) -> SetSnapshot {
        self.view(source).snapshot(match &self.base {
            Base::Current => source.packed(),
            Base::Built(Content::Packed(packed)) => Some(packed.clone()),
            _ => None,
        })
    }

    /// Takes in what `command` asks for, unless it fails.
    #[inline]
    pub fn write<R, E>(
        &mut self,
        source: State<'_>,
        builder: SetBuilder<'_>,
        command: impl for<'v> FnOnce(&View<'v>, &mut Delta<'v>) -> Result<R, E>,
    ) -> Result<R, E> {
        let view = self.view(source);
        let mut delta = Delta::on(&view);
        let result = command(&view, &mut delta)?;
        if delta.is_write() {
            let (changes, len, deadline) = (mem::take(&mut delta.changes), delta.len, delta.deadline);
            drop(delta);
            (self.is_written, self.deadline) = (true, deadline);
            self.absorb(source, changes, len, builder);
        }
        Ok(result)
    }

    fn absorb(&mut self, source: State<'_>, changes: Changes, len: usize, builder: SetBuilder<'_>) {
        match (self.base.view(source).form, &mut self.staged) {
            // The log can still tell which members a small set lost.
            (Form::Packed(_), _) if len == 0 && !changes.is_empty() && self.origin == Origin::Kept => {
                (self.base, self.deadline) = (Base::Nothing, Millis::NEVER);
            }
            _ if len == 0 => *self = Draft { is_written: true, ..Draft::empty(self.source) },
            _ if changes.is_empty() => {}
            (Form::Packed(packed), _) => {
                self.base = Base::Built(builder.apply_to_packed(packed, Meta::INITIAL, &changes, len));
            }
            (Form::Indexed(..), Some(staged)) => staged.extend(changes, len),
            (Form::Indexed(..), vacant) => *vacant = Some(Box::new(Staged::new(changes, len, builder.positions))),
        }
    }

    /// The one delta that takes the reserved state of `key` to the draft's, which it uses up.
    #[inline]
    pub fn take_delta<'r>(&mut self, source: State<'r>, key: usize) -> Delta<'r> {
        let is_folded = !matches!(self.base, Base::Current);
        let mut delta = Delta { origin: self.origin, is_folded, is_write: true, ..Delta::on(&self.view(source)) };
        if let Some(staged) = self.staged.take()
            && let Form::Indexed(commit, _) = self.base.view(source).form
        {
            (delta.changes, delta.tree) = staged.finish(commit);
        }
        delta.base = match mem::replace(&mut self.base, Base::Nothing) {
            Base::Current if self.source != key => Base::Moved(source),
            base => base,
        };
        delta
    }
}
