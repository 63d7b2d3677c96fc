//! A shard's index of deadlines.
//!
//! Each expiring key has an entry at or before its deadline. Putting a deadline
//! off, as rate limiters do on every call, or deleting the key, therefore costs
//! nothing here. An entry only says where to look, and is corrected then.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::DerefMut;

use crate::clock::Millis;
use crate::position::Position;
use crate::sync::{Inbox, Mutex};

type Entry = (Millis, Position);

pub struct Deadlines {
    index: Mutex<DeadlineIndex>,
    /// Entries whose writers found the index locked.
    waiting: Inbox<Entry>,
}

pub struct DeadlineIndex {
    entries: BTreeSet<Entry>,
    last_checked: Entry,
    /// Entries that have been added since a writer last paid for them.
    pub unpaid: usize,
}

impl Deadlines {
    pub fn new(entries: BTreeSet<Entry>) -> Self {
        let index = DeadlineIndex { entries, last_checked: (Millis(0), Position::FIRST), unpaid: 0 };
        Deadlines { index: Mutex::new(index), waiting: Inbox::new() }
    }

    /// Waits for nobody, and returns the index if it was free.
    pub fn add(&self, deadline: Millis, position: Position) -> Option<impl DerefMut<Target = DeadlineIndex>> {
        let mut index = self.try_lock();
        match &mut index {
            Some(index) => {
                index.insert(deadline, position);
                index.unpaid += 1;
            }
            None => self.waiting.push((deadline, position)),
        }
        index
    }

    pub fn try_lock(&self) -> Option<impl DerefMut<Target = DeadlineIndex>> {
        self.index.try_lock().map(|index| self.completed(index))
    }

    pub fn lock(&self) -> impl DerefMut<Target = DeadlineIndex> {
        self.completed(self.index.lock())
    }

    fn completed<I: DerefMut<Target = DeadlineIndex>>(&self, mut index: I) -> I {
        let waiting = self.waiting.take_all();
        index.unpaid += waiting.len();
        index.entries.extend(waiting);
        index
    }
}

impl DeadlineIndex {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn earliest(&self) -> Millis {
        self.entries.first().map_or(Millis::NEVER, |&(deadline, _)| deadline)
    }

    pub fn insert(&mut self, deadline: Millis, position: Position) {
        self.entries.insert((deadline, position));
    }

    pub fn take_due(&mut self, now: Millis) -> Option<Position> {
        (self.earliest() <= now).then(|| self.entries.pop_first()).flatten().map(|(_, position)| position)
    }

    /// Takes out each entry in turn, round and round.
    pub fn take_next(&mut self) -> Option<Position> {
        let later = self.entries.range((Excluded(self.last_checked), Unbounded)).next();
        self.last_checked = *later.or(self.entries.first())?;
        self.entries.take(&self.last_checked).map(|(_, position)| position)
    }
}
