//! Writing one command or transaction to the log.
//!
//! A large one goes in bounded parts, which count only if the last is committed.
//! An empty record *opens* them and stays tentative until then, so that no cut falls among them.

use smallvec::SmallVec;

use super::event::{kind, tag};
use super::frame::{Offset, Status};
use super::order::Log;
use crate::clock::Millis;
use crate::reclaim::{self, Guard};
use crate::tuning::PART_BYTES;

/// What its writer owes the log afterwards, through [`Log::attend`].
#[derive(Clone, Copy)]
pub struct Receipt {
    pub offset: Offset,
    pub began_segment: bool,
}

/// A record under way. Its writer must [`claim`](Record::claim) it and then [`end`](Record::end) it.
pub struct Record<'l> {
    log: &'l Log,
    body: SmallVec<[u8; 128]>,
    opening: Option<Offset>,
    claimed: Offset,
    began_segment: bool,
}

impl<'l> Record<'l> {
    /// `generation` is the number of the keyspace's generation in which it is written.
    #[inline(always)]
    pub fn new(log: &'l Log, generation: u64) -> Self {
        let mut record = Record { log, body: SmallVec::new(), opening: None, claimed: 0, began_segment: false };
        record.body.push(kind::WHOLE);
        record.put_number(generation.wrapping_add(log.generation_shift));
        record
    }

    #[inline(always)]
    fn put_number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.body.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.body.push(number as u8);
    }

    #[inline(always)]
    fn put_word(&mut self, word: u64) {
        self.body.extend_from_slice(&word.to_le_bytes());
    }

    /// Each key's events begin with this, so a body exceeds a part by a few bytes at most.
    #[inline(always)]
    fn put_bytes(&mut self, tag: u8, mut bytes: &[u8]) {
        self.body.push(tag);
        self.put_number(bytes.len() as u64);
        while self.body.len() + bytes.len() > PART_BYTES {
            let room = PART_BYTES.saturating_sub(self.body.len());
            self.body.extend_from_slice(bytes.split_off(..room).expect("they do not all fit"));
            self.write_part();
        }
        self.body.extend_from_slice(bytes);
    }

    #[inline]
    fn append(&mut self, guard: &Guard) -> Offset {
        let (offset, began_segment) = self.log.append(&self.body, guard);
        self.began_segment |= began_segment;
        offset
    }

    #[cold]
    fn write_part(&mut self) {
        let guard = reclaim::pin();
        if self.opening.is_none() {
            self.log.pass_gate();
            let (opening, began_segment) = self.log.append(&[], &guard);
            (self.opening, self.began_segment) = (Some(opening), began_segment);
            self.body.insert_from_slice(1, &opening.to_le_bytes());
        }
        self.body[0] = kind::PART;
        let offset = self.append(&guard);
        self.log.decide(offset, Status::Committed, &guard);
        self.body[0] = kind::LAST_PART;
        self.body.truncate(1 + size_of::<Offset>());
    }

    /// Names the key that the next events are about.
    #[inline(always)]
    pub fn key(&mut self, key: &[u8]) {
        self.put_bytes(tag::KEY, key);
    }

    /// The two scores differ.
    #[inline(always)]
    pub fn member(&mut self, member: &[u8], old: Option<f64>, new: Option<f64>) {
        self.put_bytes(old.map_or(tag::ADDED, |_| new.map_or(tag::REMOVED, |_| tag::MOVED)), member);
        old.inspect(|score| self.put_word(score.to_bits()));
        new.inspect(|score| self.put_word(score.to_bits()));
    }

    /// The members that are added next are the key's new set.
    pub fn replaced(&mut self) {
        self.body.push(tag::REPLACED);
    }

    pub fn deleted(&mut self) {
        self.body.push(tag::DELETED);
    }

    pub fn expired(&mut self) {
        self.body.push(tag::EXPIRED);
    }

    pub fn deadline(&mut self, deadline: Millis) {
        self.body.push(tag::DEADLINE);
        self.put_word(deadline.0);
    }

    pub fn renamed_from(&mut self, key: &[u8]) {
        self.put_bytes(tag::RENAMED_FROM, key);
    }

    pub fn flushed(&mut self) {
        self.body.push(tag::FLUSHED);
    }

    /// Takes the record's place in the log. The caller has loaded every head that it means to replace.
    #[inline(always)]
    pub fn claim(&mut self, guard: &Guard) -> Offset {
        if self.opening.is_none() {
            self.log.pass_gate();
        }
        self.claimed = self.append(guard);
        self.claimed
    }

    /// Cancels the record, unless its write `has_won`, in which case publishing the state has committed it.
    #[inline(always)]
    pub fn end(&mut self, has_won: bool, guard: &Guard) -> Option<Receipt> {
        if !has_won {
            self.log.decide(self.claimed, Status::Cancelled, guard);
        }
        self.opening.take().inspect(|&opening| self.log.decide(opening, Status::Cancelled, guard));
        let receipt = Receipt { offset: self.claimed, began_segment: self.began_segment };
        (self.began_segment || self.log.wants_attention()).then_some(receipt)
    }
}

impl Drop for Record<'_> {
    /// Parts that are left open, as by a panic, would hold up the log for good.
    #[inline]
    fn drop(&mut self) {
        if self.opening.is_some() {
            let guard = reclaim::pin();
            self.claim(&guard);
            self.end(false, &guard);
        }
    }
}
