//! A cell: the stable home of one key, whose head orders every write to it.
//!
//! | Head | Meaning | Who replaces it |
//! |---|---|---|
//! | a state | the key's set; an empty one is invisible | any writer, by CAS |
//! | reserved | a transaction holds the key | only that transaction |
//! | dead | the cell is leaving the keyspace | nobody |
//! | flushed | the whole keyspace has been replaced | nobody |
//!
//! Only an empty cell that nobody holds can die, and a dead cell never revives.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::blocking::Waiter;
use super::claim::Claim;
use crate::position::Position;
use crate::reclaim::{Garbage, Guard};
use crate::set::{NewState, State};
use crate::sync::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sync::{AtomicPtr, AtomicU32, RawLock, RawMutex, fence, fence_after_update, prefetch_bytes};
use crate::tuning::TYPICAL_PACKED_BYTES;

/// Set in every head that is not a state.
const CLAIM_TAG: usize = 2;
const DEAD: *mut () = ptr::without_provenance_mut(3);
const FLUSHED: *mut () = ptr::without_provenance_mut(7);

type Queue = Vec<Arc<Waiter>>;

pub struct Cell {
    head: AtomicPtr<()>,
    /// Blocked pops in arrival order: an immutable list, or null.
    queue: AtomicPtr<Queue>,
    /// One for the keyspace and one for each [`Hold`].
    references: AtomicU32,
    /// Held by a transaction from before it reserves the key until after it lets go. Others queue on it.
    pub turnstile: RawMutex,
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
    pub fn new(state: &NewState<'_>) -> NonNull<Cell> {
        NonNull::from(Box::leak(Box::new(Cell {
            head: AtomicPtr::new(state.as_raw()),
            queue: AtomicPtr::new(ptr::null_mut()),
            references: AtomicU32::new(1),
            turnstile: RawMutex::INIT,
        })))
    }

    /// Frees a cell that was never published, but not its state.
    ///
    /// # Safety
    /// Nobody else has seen `cell`.
    pub unsafe fn discard(cell: NonNull<Cell>) {
        // SAFETY: the caller's promise.
        let cell = unsafe { Box::from_raw(cell.as_ptr()) };
        cell.head.store(DEAD, Relaxed);
    }

    /// Drops one reference.
    ///
    /// # Safety
    /// Called once for each reference, after a grace period.
    pub unsafe fn release(cell: *mut ()) {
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
    pub fn as_raw(&self) -> *mut Cell {
        Cell::at(ptr::from_ref(self).addr() as u64)
    }

    /// What a shard stores for a cell.
    pub fn value(cell: NonNull<Cell>) -> u64 {
        cell.as_ptr().expose_provenance() as u64
    }

    /// The cell that a shard's value stands for.
    #[inline]
    pub fn at(value: u64) -> *mut Cell {
        ptr::with_exposed_provenance_mut(value as usize)
    }

    #[inline]
    pub fn prefetch_state(&self) {
        prefetch_bytes(self.head.load(Relaxed), TYPICAL_PACKED_BYTES);
    }

    #[inline]
    pub fn head<'g>(&'g self, guard: &'g Guard) -> Head<'g> {
        match self.head.load(SeqCst) {
            // SAFETY: a head has taken effect, and is retired only after it has been replaced.
            state if state.addr() & CLAIM_TAG == 0 => Head::State(unsafe { State::load(state, guard) }),
            DEAD => Head::Dead,
            FLUSHED => Head::Flushed,
            // SAFETY: likewise for a claim.
            claim => Head::Reserved(unsafe { &*claim.byte_sub(CLAIM_TAG).cast() }),
        }
    }

    #[inline]
    fn exchange(&self, old: State<'_>, new: *mut ()) -> bool {
        self.head.compare_exchange(old.as_raw(), new, SeqCst, Relaxed).is_ok()
    }

    /// The moment a write takes effect. The caller disposes of `old` on success.
    #[inline]
    pub fn replace<'g>(&self, old: State<'g>, new: NewState<'g>, guard: &'g Guard) -> Option<State<'g>> {
        // SAFETY: the exchange makes the state take effect.
        self.exchange(old, new.as_raw()).then(|| unsafe { new.into_published(guard) })
    }

    /// # Safety
    /// The caller holds the turnstile, and retires `claim` only after ending the reservation.
    pub unsafe fn reserve(&self, old: State<'_>, claim: &Claim) -> bool {
        self.exchange(old, ptr::from_ref(claim).cast_mut().cast::<()>().wrapping_byte_add(CLAIM_TAG))
    }

    /// Ends a reservation with `state`, or with none because the keyspace was flushed.
    ///
    /// # Safety
    /// The caller has reserved the cell, and the cell owns `state` from now on.
    pub unsafe fn unreserve(&self, state: Option<State<'_>>) {
        self.head.store(state.map_or(FLUSHED, State::as_raw), Release);
    }

    /// Kills the cell if it is empty and unheld, and returns the state to dispose of.
    /// The caller has just replaced its state, or released a hold.
    pub fn try_kill<'g>(&'g self, guard: &'g Guard) -> Option<State<'g>> {
        // Of a holder letting go and a writer emptying the cell, these fences make one see the other.
        fence_after_update();
        let Head::State(state) = self.head(guard) else { return None };
        if !state.is_empty() {
            return None;
        }
        // And this one pairs with `hold`.
        fence(SeqCst);
        (self.references.load(Relaxed) == 1 && self.exchange(state, DEAD)).then_some(state)
    }

    /// Keeps the cell allocated. It also stays alive, unless its head is found
    /// dead, or found empty and then not replaced.
    #[inline]
    pub fn hold(&self, generation: u64, position: Position) -> Hold {
        self.references.fetch_add(1, SeqCst);
        // Pairs with `try_kill`: it sees this hold, or we see the empty state that it means to kill.
        fence_after_update();
        Hold { cell: self.as_raw(), generation, position }
    }

    /// The blocked pop whose turn it is.
    #[inline]
    pub fn first_waiter<'g>(&self, _: &'g Guard) -> Option<&'g Arc<Waiter>> {
        // SAFETY: a queue is retired only after it has been replaced. Acquire pairs with `edit_queue`.
        unsafe { self.queue.load(Acquire).as_ref() }.and_then(|queue| queue.first())
    }

    pub fn edit_queue(&self, guard: &Guard, edit: impl Fn(&mut Queue)) {
        loop {
            let old = self.queue.load(Acquire);
            // SAFETY: as in `first_waiter`.
            let mut queue = unsafe { old.as_ref() }.cloned().unwrap_or_default();
            let bytes = size_of::<Queue>() + size_of_val(&queue[..]);
            edit(&mut queue);
            let new = if queue.is_empty() { ptr::null_mut() } else { Box::into_raw(Box::new(queue)) };
            let replaced = self.queue.compare_exchange(old, new, AcqRel, Relaxed).is_ok();
            let unused = if replaced { old } else { new };
            if !unused.is_null() {
                // SAFETY: the cell no longer leads to it, or never did.
                guard.retire(unsafe { Garbage::boxed(unused) }, bytes);
            }
            if replaced {
                // Pairs with the fence of a write that fills the key: it sees the queue, or we see its members.
                return fence(SeqCst);
            }
        }
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        let head = self.head.load(Acquire);
        // A transaction or waiter would hold the cell, so there is neither a claim nor a queue.
        if head.addr() & CLAIM_TAG == 0 {
            // SAFETY: the cell owns its state, and nobody can reach the cell.
            drop(unsafe { State::from_raw(head).into_garbage() });
        }
    }
}

/// A reference to a cell that outlives a pin. It goes back through `Engine::let_go`.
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
    pub unsafe fn release(self, _: &Guard) -> &Cell {
        // It pairs with `Cell::release`, and with `try_kill`.
        self.cell().references.fetch_sub(1, SeqCst);
        // SAFETY: the caller's promise.
        unsafe { &*self.cell }
    }

    /// For a cell that has left the keyspace, and that any reference may be the last of.
    pub fn into_garbage(self) -> Garbage {
        // SAFETY: the reference is ours.
        unsafe { Garbage::new(self.cell.cast(), Cell::release) }
    }
}
