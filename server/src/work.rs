//! Keeps heavy work, and waiting for it, off the event loops.
//!
//! A command first runs as light work, and announces what each step will cost before taking it.
//! When that comes to too much it stops, having changed nothing, and runs again on a worker thread.
//!
//! Heavy work can keep its keys reserved for long, and an event loop that waited for one of them would
//! stall with all its clients. So a command that would have to wait goes to a worker too.

use std::cell::{Cell, OnceCell};
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;

use crate::failure::{Failure, Outcome};
use crate::resp::Args;
use crate::server::Server;

/// The most that one command may cost on an event loop, and that one client may run up before the
/// others get a turn. The unit is reading one short member; this many take under a millisecond.
pub(crate) const LIGHT_COST: usize = 4096;
/// The cost of adding, removing or combining one member.
const WRITE_COST: usize = 4;
const BYTES_PER_UNIT: usize = 256;

/// Where a command runs.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    /// Light work that must not wait.
    EventLoop,
    /// Light work that may wait.
    Worker,
    HeavyWorker,
}

/// The account of one attempt at a command.
pub(crate) struct Work {
    server: &'static Server,
    lane: Lane,
    cost: Cell<usize>,
    growing: OnceCell<MutexGuard<'static, ()>>,
}

impl Work {
    pub fn new(server: &'static Server, lane: Lane) -> Self {
        if let Lane::HeavyWorker = lane {
            server.heavy_commands.fetch_add(1, Relaxed);
        }
        Self { server, lane, cost: Cell::new(0), growing: OnceCell::new() }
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

    /// On an event loop, abandons `job` if it has to wait for a key. It may write to the store only once.
    #[inline]
    pub fn without_stalling(&self, job: impl FnOnce() -> Outcome) -> Outcome {
        match self.lane {
            Lane::EventLoop => self.server.store.without_waiting(|_| job()).unwrap_or(Err(Failure::Heavy)),
            Lane::Worker | Lane::HeavyWorker => job(),
        }
    }

    /// The store waits a moment before it gives up, which would add up over the many writers of a key
    /// that heavy work holds. So while there is any such work, they look first.
    #[inline]
    pub fn avoid_reserved<'k>(&self, mut keys: impl Iterator<Item = &'k [u8]>) -> Outcome {
        let is_likely = matches!(self.lane, Lane::EventLoop) && self.server.heavy_commands.load(Relaxed) > 0;
        if is_likely && keys.any(|key| self.server.store.is_reserved(key)) { Err(Failure::Heavy) } else { Ok(()) }
    }
}

impl Drop for Work {
    #[inline]
    fn drop(&mut self) {
        if let Lane::HeavyWorker = self.lane {
            self.server.heavy_commands.fetch_sub(1, Relaxed);
        }
    }
}
