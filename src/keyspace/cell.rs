//! A cell: the stable home of one key, whose head orders every write to it.
//!
//! | Head | Meaning | Who replaces it |
//! |---|---|---|
//! | a state | the key's set; an empty one is invisible | any writer, by CAS |
//! | reserved | a transaction holds the key | only that transaction |
//! | dead | the cell is leaving the keyspace | nobody |
//! | flushed | the whole generation has been replaced | nobody |
//!
//! Only an empty cell that nobody holds can die, and a dead cell never revives.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};

use triomphe::{Arc, ArcBorrow};

use super::claim::Claim;
use crate::log::Pinned;
use crate::position::Position;
use crate::reclaim::{AtomicArc, Garbage};
use crate::set::{NewState, State};
use crate::sync::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sync::{AtomicPtr, AtomicU32, Mutex, Waiter, fence, fence_after_update, prefetch_bytes};
use crate::tuning::TYPICAL_PACKED_BYTES;

/// Set in every head that is not a state.
const CLAIM_TAG: usize = 2;
const DEAD: *mut () = ptr::without_provenance_mut(3);
const FLUSHED: *mut () = ptr::without_provenance_mut(7);

pub struct Cell {
    head: AtomicPtr<()>,
    /// The blocked pop whose turn it is.
    first_waiter: AtomicArc<Waiter>,
    /// One for the keyspace and one for each [`Hold`].
    references: AtomicU32,
    /// Held by a transaction from before it reserves the key until after it lets go. Others queue on it.
    pub turnstile: Mutex<()>,
}

pub enum Head<'g> {
    State(State<'g>),
    Reserved(&'g Claim),
    Dead,
    Flushed,
}

// Heads change with at least Release and are loaded with at least Acquire, which publishes the state or claim.
impl Cell {
    /// A cell that owns `state` if it is ever published.
    pub(super) fn new(state: &NewState<'_>) -> NonNull<Cell> {
        NonNull::from(Box::leak(Box::new(Cell {
            head: AtomicPtr::new(state.as_raw()),
            first_waiter: AtomicArc::new(None),
            references: AtomicU32::new(1),
            turnstile: Mutex::new(()),
        })))
    }

    /// Frees a cell that was never published, but not its state.
    ///
    /// # Safety
    /// Nobody else has seen `cell`.
    pub(super) unsafe fn discard(cell: NonNull<Cell>) {
        // SAFETY: the caller's promise.
        let cell = unsafe { Box::from_raw(cell.as_ptr()) };
        cell.head.store(DEAD, Relaxed);
    }

    /// Drops one reference.
    ///
    /// # Safety
    /// Called once for each reference, after a grace period.
    pub(super) unsafe fn release(cell: *mut ()) {
        let cell = cell.cast::<Cell>();
        // SAFETY: the reference is ours. AcqRel orders every holder's use before the free.
        unsafe {
            if (*cell).references.fetch_sub(1, AcqRel) == 1 {
                drop(Box::from_raw(cell));
            }
        }
    }

    /// The pointer that may free the cell, which one made from a reference may not.
    #[inline]
    pub(super) fn as_raw(&self) -> *mut Cell {
        Cell::at(ptr::from_ref(self).addr() as u64)
    }

    /// What a shard stores for a cell.
    pub(super) fn value(cell: NonNull<Cell>) -> u64 {
        cell.as_ptr().expose_provenance() as u64
    }

    /// The cell that a shard's value stands for.
    #[inline]
    pub(super) fn at(value: u64) -> *mut Cell {
        ptr::with_exposed_provenance_mut(value as usize)
    }

    #[inline]
    pub fn prefetch_state(&self) {
        prefetch_bytes(self.head.load(Relaxed), TYPICAL_PACKED_BYTES);
    }

    #[inline]
    pub fn head<'g>(&'g self, pinned: &'g Pinned<'g>) -> Head<'g> {
        match self.head.load(SeqCst) {
            // SAFETY: a head has taken effect, and is retired only after it has been replaced.
            state if state.addr() & CLAIM_TAG == 0 => Head::State(unsafe { State::load(state, pinned) }),
            DEAD => Head::Dead,
            FLUSHED => Head::Flushed,
            // SAFETY: likewise for a claim.
            claim => Head::Reserved(unsafe { &*claim.byte_sub(CLAIM_TAG).cast() }),
        }
    }

    /// Whether `state` is the key's, or may be again once a transaction ends.
    pub fn is_at(&self, state: State<'_>, pinned: &Pinned<'_>) -> bool {
        match self.head(pinned) {
            Head::State(now) => now.as_raw() == state.as_raw(),
            Head::Reserved(claim) => claim.state(pinned).as_raw() == state.as_raw(),
            Head::Dead | Head::Flushed => false,
        }
    }

    #[inline]
    fn exchange(&self, old: State<'_>, new: *mut ()) -> bool {
        self.head.compare_exchange(old.as_raw(), new, SeqCst, Relaxed).is_ok()
    }

    /// The moment a direct write takes effect, if it wins. `new` was made from `old`.
    #[inline(always)]
    pub fn replace<'g>(&self, old: State<'g>, new: NewState<'g>, pinned: &'g Pinned<'g>) -> Option<State<'g>> {
        let continued = new.continued_set();
        assert!(continued.is_none() || continued == old.set(), "only a transaction moves a set");
        if !self.exchange(old, new.as_raw()) {
            return None;
        }
        // SAFETY: the exchange made the new state take effect, and made the old one ours.
        unsafe {
            let new = new.into_published(pinned);
            if continued.is_none() {
                old.retire(pinned);
            }
            Some(new)
        }
    }

    /// # Safety
    /// The caller holds the turnstile, and retires `claim` only after ending the reservation.
    pub(super) unsafe fn reserve(&self, old: State<'_>, claim: &Claim) -> bool {
        self.exchange(old, ptr::from_ref(claim).cast_mut().cast::<()>().wrapping_byte_add(CLAIM_TAG))
    }

    /// Ends a reservation with `state`, or with none because the keyspace was flushed.
    ///
    /// # Safety
    /// The caller has reserved the cell, and the cell owns `state` from now on.
    pub(super) unsafe fn unreserve(&self, state: Option<State<'_>>) {
        self.head.store(state.map_or(FLUSHED, State::as_raw), Release);
    }

    /// Kills the cell if it is empty and unheld. The caller has just replaced its state, or released a hold.
    pub(super) fn try_kill(&self, pinned: &Pinned<'_>) -> bool {
        // Of a holder letting go and a writer emptying the cell, these fences make one see the other.
        fence_after_update();
        let Head::State(state) = self.head(pinned) else { return false };
        if !state.is_empty() {
            return false;
        }
        // And this one pairs with `hold`.
        fence(SeqCst);
        let is_killed = self.references.load(Relaxed) == 1 && self.exchange(state, DEAD);
        // SAFETY: the exchange made the state ours.
        is_killed.then(|| unsafe { state.retire(pinned) }).is_some()
    }

    /// Keeps the cell allocated. It also stays alive, unless its head is found
    /// dead, or found empty and then not replaced.
    #[inline]
    pub(super) fn hold(&self, generation: u64, position: Position) -> Hold {
        self.references.fetch_add(1, SeqCst);
        // Pairs with `try_kill`: it sees this hold, or we see the empty state that it means to kill.
        fence_after_update();
        Hold { cell: self.as_raw(), generation, position }
    }

    #[inline]
    pub fn first_waiter<'g>(&'g self, pinned: &'g Pinned<'g>) -> Option<ArcBorrow<'g, Waiter>> {
        self.first_waiter.load(pinned)
    }

    pub fn set_first_waiter(&self, waiter: Option<Arc<Waiter>>, pinned: &Pinned<'_>) {
        self.first_waiter.replace(waiter, 2 * size_of::<Waiter>(), pinned);
        // Pairs with the fence of a write that fills the key: it sees the waiter, or we see its members.
        fence(SeqCst);
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        let head = self.head.load(Acquire);
        // A transaction or waiter would hold the cell, so there is no claim.
        if head.addr() & CLAIM_TAG == 0 {
            // SAFETY: the cell owns its state, and nobody can reach the cell.
            drop(unsafe { State::from_raw(head).into_garbage() });
        }
    }
}

/// A reference to a cell that outlives a pin. It goes back through `Keyspace::let_go`.
#[must_use]
pub struct Hold {
    cell: *mut Cell,
    /// Where the cell was found.
    pub generation: u64,
    pub position: Position,
}

// SAFETY: a cell is shared between threads through its atomics alone.
unsafe impl Send for Hold {}
// SAFETY: as for `Send`.
unsafe impl Sync for Hold {}

impl Hold {
    #[inline]
    pub fn cell(&self) -> &Cell {
        // SAFETY: the hold's reference keeps it allocated.
        unsafe { &*self.cell }
    }

    /// # Safety
    /// The keyspace had the cell at some time during this pin, so its own reference outlasts the pin.
    #[inline]
    pub(super) unsafe fn release<'g>(self, _: &'g Pinned<'g>) -> &'g Cell {
        // It pairs with `Cell::release`, and with `try_kill`.
        self.cell().references.fetch_sub(1, SeqCst);
        // SAFETY: the caller's promise.
        unsafe { &*self.cell }
    }

    /// For a cell that has left the keyspace, and that any reference may be the last of.
    pub(super) fn retire(self, pinned: &Pinned<'_>) {
        let bytes = if let Head::State(state) = self.cell().head(pinned) { state.size().bytes } else { 0 };
        // SAFETY: the reference is ours.
        pinned.retire(unsafe { Garbage::new(self.cell.cast(), Cell::release) }, size_of::<Cell>() + bytes);
    }
}
