//! Keeps heavy work, and waiting for it, off the event loops.
//!
//! A command first runs as light work, and announces what each step will cost before taking it.
//! When that comes to too much it stops, having changed nothing, and runs again on a worker thread.
//!
//! Heavy work can keep its keys reserved for long, and an event loop that wrote to one of them would
//! stall with all its clients. So heavy work claims its keys first, and commands on a claimed key
//! go to a worker too. An event loop holds the claims' read lock for a whole turn, so no claim can
//! appear between its check and its write.

use std::cell::{Cell, OnceCell};
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;

use crate::claims::{Claim, ClaimedKeys, claim_on};
use crate::failure::{Failure, Outcome};
use crate::resp::Args;
use crate::server::Server;

/// The most that one command may cost on an event loop, and that one client may run up before the
/// others get a turn. The unit is reading one short member; this many take under a millisecond.
pub(crate) const LIGHT_COST: usize = 4096;
/// The cost of adding, removing or combining one member.
const WRITE_COST: usize = 4;
const BYTES_PER_UNIT: usize = 256;
/// Work on more keys claims the whole store, which is quicker to do and to undo.
const MAX_CLAIMED_KEYS: usize = 1024;

/// Where a command runs.
#[derive(Clone, Copy)]
pub(crate) enum Lane<'a> {
    /// Light work that must not wait.
    EventLoop(&'a ClaimedKeys),
    /// Light work that may wait. It claims nothing, or the writers of a busy key would keep each
    /// other on workers for ever.
    Worker,
    HeavyWorker,
}

/// The account of one attempt at a command.
pub(crate) struct Work<'a> {
    server: &'static Server,
    lane: Lane<'a>,
    cost: Cell<usize>,
    claim: OnceCell<Claim>,
    growing: OnceCell<MutexGuard<'static, ()>>,
}

impl<'a> Work<'a> {
    pub fn new(server: &'static Server, lane: Lane<'a>) -> Self {
        Self { server, lane, cost: Cell::new(0), claim: OnceCell::new(), growing: OnceCell::new() }
    }

    pub fn cost(&self) -> usize {
        self.cost.get()
    }

    #[inline]
    pub fn spend(&self, cost: usize) -> Outcome {
        self.cost.set(self.cost().saturating_add(cost));
        if self.cost() > LIGHT_COST { self.heavy() } else { Ok(()) }
    }

    /// Goes on only as heavy work.
    pub fn heavy(&self) -> Outcome {
        if let Lane::HeavyWorker = self.lane { Ok(()) } else { Err(Failure::Heavy) }
    }

    /// Under a `maxmemory`, heavy work that may grow the data takes turns. Otherwise any number could
    /// pass the check before the first had allocated. No key may be reserved yet, as the holder of the
    /// turn may be waiting for it.
    #[inline]
    pub fn await_turn_to_grow(&self) {
        if self.lacks_turn_to_grow() {
            _ = self.growing.set(self.server.growing.lock());
        }
    }

    /// For a script, which has reserved its keys by the time that it turns out to need the turn. If
    /// that is taken, the script must run again.
    pub fn try_turn_to_grow(&self) -> Outcome {
        if self.lacks_turn_to_grow() {
            _ = self.growing.set(self.server.growing.try_lock().ok_or(Failure::Heavy)?);
        }
        Ok(())
    }

    #[inline]
    fn lacks_turn_to_grow(&self) -> bool {
        matches!(self.lane, Lane::HeavyWorker)
            && self.server.settings.maxmemory.load(Relaxed) != 0
            && self.growing.get().is_none()
    }

    /// Covers a command that does a little for each argument.
    #[inline]
    pub fn spend_on_request(&self, args: Args<'_>) -> Outcome {
        self.spend(args.len() * 2 + args.byte_len() / BYTES_PER_UNIT)
    }

    /// Covers reading at most `bound` members. If that is too many for light work, `count` is
    /// asked how many there really are.
    #[inline]
    pub fn spend_on_reading(&self, bound: usize, count: impl FnOnce() -> usize) -> Outcome {
        self.spend_on_items(self.member_cost(), bound, count)
    }

    /// As [`spend_on_reading`](Self::spend_on_reading), for members that are written or combined.
    #[inline]
    pub fn spend_on_writing(&self, bound: usize, count: impl FnOnce() -> usize) -> Outcome {
        self.spend_on_items(self.member_cost() * WRITE_COST, bound, count)
    }

    /// As [`spend_on_reading`](Self::spend_on_reading), for names of up to `name_len` bytes that
    /// are held against a pattern.
    pub fn spend_on_matching(
        &self,
        pattern: &[u8],
        name_len: usize,
        bound: usize,
        count: impl FnOnce() -> usize,
    ) -> Outcome {
        let steps = name_len.saturating_mul(1 + pattern.len().min(name_len));
        self.spend_on_items(1 + steps / BYTES_PER_UNIT, bound, count)
    }

    fn member_cost(&self) -> usize {
        1 + self.server.longest_member() / BYTES_PER_UNIT
    }

    #[inline]
    fn spend_on_items(&self, each: usize, bound: usize, count: impl FnOnce() -> usize) -> Outcome {
        if let Lane::HeavyWorker = self.lane {
            return Ok(());
        }
        let is_light = bound.saturating_mul(each) <= LIGHT_COST / 2;
        let items = if is_light { bound } else { count().min(bound) };
        self.spend(items.saturating_mul(each))
    }

    /// Comes once, before a command that may reserve `keys` or wait for them.
    #[inline]
    pub fn reserve<'k>(&self, mut keys: impl Iterator<Item = &'k [u8]>, all_keys: bool) -> Outcome {
        match self.lane {
            Lane::EventLoop(ClaimedKeys(claimed)) if !claimed.is_empty() => {
                // Light work that waits for a claimed key may hold other keys meanwhile.
                let is_held = |key| claimed.contains_key(&claim_on(key)) || self.server.store.is_reserved(key);
                if all_keys || claimed.contains_key(&None) || keys.any(is_held) {
                    return Err(Failure::Heavy);
                }
            }
            Lane::EventLoop(_) | Lane::Worker => {}
            Lane::HeavyWorker => {
                let mut keys: Vec<_> = keys.take(MAX_CLAIMED_KEYS + 1).map(claim_on).collect();
                if all_keys || keys.len() > MAX_CLAIMED_KEYS {
                    keys = vec![None];
                }
                self.claim.get_or_init(|| Claim::new(&self.server.claims, keys));
            }
        }
        Ok(())
    }
}
