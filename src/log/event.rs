//! What a record says: its events, and how they are read back.

use std::time::SystemTime;

use hashbrown::HashMap;

use super::frame::{Frame, Offset, Status};
use crate::clock::Millis;
use crate::{Member, Members};

/// One committed change. A key exists while it has members, so it needs no event to come or go with them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A member was added, removed, or given another score.
    Member {
        /// Its key.
        key: Member,
        /// The member.
        member: Member,
        /// Its score before, unless it was added.
        old: Option<f64>,
        /// Its score now, unless it was removed.
        new: Option<f64>,
    },
    /// A key got a whole new set, and lost any deadline.
    Replaced {
        /// The key.
        key: Member,
        /// All its members, in order.
        members: Members,
    },
    /// A key lost all its members at once.
    Deleted {
        /// The key.
        key: Member,
    },
    /// A key was removed because its deadline had passed.
    Expired {
        /// The key.
        key: Member,
    },
    /// A key got a deadline, or lost it.
    Deadline {
        /// The key.
        key: Member,
        /// When it expires, if it does.
        deadline: Option<SystemTime>,
    },
    /// A set moved, with its deadline, and replaced whatever the other key had.
    Renamed {
        /// The key that it left.
        from: Member,
        /// The key that has it now.
        to: Member,
    },
    /// Every key was removed.
    Flushed,
}

/// The first byte of each event in a record. All but `FLUSHED` are about the key that the last `KEY` named.
pub(super) mod tag {
    pub const KEY: u8 = 1;
    pub const ADDED: u8 = 2;
    pub const MOVED: u8 = 3;
    pub const REMOVED: u8 = 4;
    /// The additions that follow it are the new set.
    pub const REPLACED: u8 = 5;
    pub const DELETED: u8 = 6;
    pub const EXPIRED: u8 = 7;
    pub const DEADLINE: u8 = 8;
    pub const RENAMED_FROM: u8 = 9;
    pub const FLUSHED: u8 = 10;
}

/// The first byte of a body.
pub(super) mod kind {
    pub const WHOLE: u8 = 0;
    /// These two go on with the offset of the record that opened their parts.
    pub const PART: u8 = 1;
    pub const LAST_PART: u8 = 2;
}

/// A record with a right checksum that makes no sense.
#[derive(Debug)]
pub struct Malformed;

/// Turns the decided records of a log into events.
pub struct Decoder {
    generation: u64,
    /// The parts so far of each large record that is under way.
    parts: HashMap<Offset, Vec<u8>>,
}

impl Decoder {
    pub fn new(generation: u64) -> Self {
        Decoder { generation, parts: HashMap::new() }
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// Adds the events of the command or transaction that `frame` completes, if it does.
    pub fn take(&mut self, frame: &Frame<'_>, events: &mut Vec<Event>) -> Result<(), Malformed> {
        let is_committed = frame.status == Status::Committed;
        let decoded = match frame.body {
            [] => Some(()),
            [kind::WHOLE, ..] if !is_committed => Some(()),
            [kind::WHOLE, whole @ ..] => self.decode(whole, events),
            [kind @ (kind::PART | kind::LAST_PART), rest @ ..] => {
                let (opening, part) = rest.split_first_chunk().ok_or(Malformed)?;
                let opening = Offset::from_le_bytes(*opening);
                self.parts.entry(opening).or_default().extend_from_slice(part);
                let whole = (*kind == kind::LAST_PART).then(|| self.parts.remove(&opening)).flatten();
                whole.filter(|_| is_committed).map_or(Some(()), |whole| self.decode(&whole, events))
            }
            // Recovery cancels records whose bodies were never finished.
            _ => (!is_committed).then_some(()),
        };
        decoded.or((!is_committed).then_some(())).ok_or(Malformed)
    }

    fn decode(&mut self, bytes: &[u8], events: &mut Vec<Event>) -> Option<()> {
        let mut input = Input(bytes);
        // A call that was still running in a flushed generation took effect before the flush.
        if input.number()? != self.generation {
            return Some(());
        }
        let (mut key, mut is_replacing) = (Member::EMPTY, false);
        while let Some(&tag) = input.0.split_off_first() {
            is_replacing = tag == tag::REPLACED || is_replacing && tag == tag::ADDED;
            let event = match (tag, events.last_mut()) {
                (tag::KEY, _) => {
                    key = input.bytes()?.into();
                    continue;
                }
                (tag::ADDED, Some(Event::Replaced { members, .. })) if is_replacing => {
                    members.push(input.bytes()?, input.score()?);
                    continue;
                }
                (tag::ADDED | tag::MOVED | tag::REMOVED, _) => Event::Member {
                    key: key.clone(),
                    member: input.bytes()?.into(),
                    old: if tag == tag::ADDED { None } else { Some(input.score()?) },
                    new: if tag == tag::REMOVED { None } else { Some(input.score()?) },
                },
                (tag::REPLACED, _) => Event::Replaced { key: key.clone(), members: Members::new() },
                (tag::DELETED, _) => Event::Deleted { key: key.clone() },
                (tag::EXPIRED, _) => Event::Expired { key: key.clone() },
                (tag::DEADLINE, _) => {
                    Event::Deadline { key: key.clone(), deadline: Millis(input.word()?).to_deadline() }
                }
                (tag::RENAMED_FROM, _) => Event::Renamed { from: input.bytes()?.into(), to: key.clone() },
                (tag::FLUSHED, _) => {
                    self.generation = self.generation.wrapping_add(1);
                    Event::Flushed
                }
                _ => return None,
            };
            events.push(event);
        }
        Some(())
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    /// LEB128.
    fn number(&mut self) -> Option<u64> {
        let len = self.0.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
        Some(self.0.split_off(..len)?.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = self.number()?.try_into().ok()?;
        self.0.split_off(..len)
    }

    fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn score(&mut self) -> Option<f64> {
        self.word().map(f64::from_bits).filter(|score| !score.is_nan())
    }
}
