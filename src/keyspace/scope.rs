//! Where a command runs: directly on the store, or inside a transaction.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::ptr;

use super::shard::Key;
use super::{Engine, Txn};
use crate::Result;
use crate::clock::Millis;
use crate::position::Position;
use crate::set::{SetSnapshot, View, Write};
use crate::sync::thread_local;
use crate::table::Walked;
use crate::tuning::{LOGGED_CHANGES, OPTIMISTIC_ATTEMPTS};

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Direct(&'a Engine),
    Transaction(&'a Txn<'a>),
}

/// How long a direct write races other writers before it reserves its key.
#[derive(Clone, Copy)]
pub struct Retries(usize);

impl Retries {
    /// It never reserves, and so is lock-free.
    pub const ENDLESS: Retries = Retries(usize::MAX);
    pub const FEW: Retries = Retries(OPTIMISTIC_ATTEMPTS);

    #[inline]
    pub fn for_members(count: usize) -> Retries {
        match count {
            0 | 1 => Retries::ENDLESS,
            _ if count <= LOGGED_CHANGES => Retries::FEW,
            _ => Retries(0),
        }
    }
}

/// Keys with members, and those of them with a deadline.
#[derive(Clone, Copy, Default)]
pub struct Census {
    pub live: isize,
    pub expiring: isize,
}

impl Census {
    pub(super) fn add(&mut self, key: &View<'_>, sign: isize) {
        self.live += sign * isize::from(key.exists());
        self.expiring += sign * isize::from(key.deadline != Millis::NEVER);
    }
}

thread_local! {
    /// The store whose transaction closure this thread entered last.
    static INNERMOST: Cell<*const Engine> = const { Cell::new(ptr::null()) };
    /// Other stores whose closures enclose that one.
    static OUTER: RefCell<Vec<*const Engine>> = const { RefCell::new(Vec::new()) };
}

impl<'a> Scope<'a> {
    /// Panics inside one of the engine's own transactions, where a write would wait for itself.
    #[inline]
    #[track_caller]
    pub fn direct(engine: &'a Engine) -> Self {
        let innermost = INNERMOST.with(Cell::get);
        if !innermost.is_null() {
            let inside =
                ptr::eq(innermost, engine) || OUTER.with(|outer| outer.borrow().contains(&ptr::from_ref(engine)));
            assert!(!inside, "a store was called from inside its own transaction: use the closure's argument");
        }
        Scope::Direct(engine)
    }

    /// Runs a transaction's closure, during which [`Scope::direct`] refuses `engine`.
    #[inline]
    pub fn shielding<R>(engine: &Engine, closure: impl FnOnce() -> R) -> R {
        struct Restore(*const Engine);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                INNERMOST.with(|innermost| innermost.set(self.0));
                if !self.0.is_null() {
                    OUTER.with(|outer| outer.borrow_mut().pop());
                }
            }
        }
        let enclosing = Restore(INNERMOST.with(|innermost| innermost.replace(engine)));
        if !enclosing.0.is_null() {
            OUTER.with(|outer| outer.borrow_mut().push(enclosing.0));
        }
        closure()
    }

    #[inline]
    pub fn engine(self) -> &'a Engine {
        match self {
            Scope::Direct(engine) => engine,
            Scope::Transaction(txn) => txn.engine,
        }
    }

    #[inline]
    pub fn now(self) -> Millis {
        match self {
            Scope::Direct(engine) => engine.clock.now(),
            Scope::Transaction(txn) => txn.now(),
        }
    }

    /// `read` may run more than once, and while pinned.
    #[inline]
    pub fn read<R>(self, key: &[u8], read: impl FnMut(&View<'_>) -> R) -> R {
        match self {
            Scope::Direct(engine) => engine.read(key, read),
            Scope::Transaction(txn) => txn.read(key, read),
        }
    }

    pub fn snapshot(self, key: &[u8]) -> SetSnapshot {
        match self {
            Scope::Direct(engine) => engine.snapshot(key),
            Scope::Transaction(txn) => txn.snapshot(key),
        }
    }

    /// Commits what `command` asks for, unless it fails. It may run more than once, and while pinned.
    #[inline]
    pub fn write<R>(
        self,
        key: &[u8],
        retries: Retries,
        mut command: impl for<'v> FnMut(&View<'v>, &mut Write<'v>) -> Result<R>,
    ) -> Result<R> {
        if let Scope::Direct(engine) = self
            && let Some(result) = engine.try_write(key, retries.0, &mut command)
        {
            return result;
        }
        self.atomically(&[key], |txn| txn.write(key, command))
    }

    /// As `write`, for a command that cannot fail.
    #[inline]
    pub fn modify<R>(
        self,
        key: &[u8],
        retries: Retries,
        mut command: impl for<'v> FnMut(&View<'v>, &mut Write<'v>) -> R,
    ) -> R {
        self.write(key, retries, |view, write| Ok(command(view, write))).expect("the command cannot fail")
    }

    /// Runs `body` in the current transaction or a new one. If it fails, it has changed nothing.
    #[inline(never)]
    pub fn atomically<R, E>(self, keys: &[&[u8]], body: impl FnOnce(&Txn<'_>) -> Result<R, E>) -> Result<R, E> {
        match self {
            Scope::Direct(engine) => engine.transact(keys, body),
            Scope::Transaction(txn) => body(txn),
        }
    }

    /// As `atomically`, for a body that cannot fail.
    pub fn together<R>(self, keys: &[&[u8]], body: impl FnOnce(Scope<'_>) -> R) -> R {
        let Ok(result) = self.atomically(keys, |txn| Ok::<_, Infallible>(body(Scope::Transaction(txn))));
        result
    }

    pub fn flush(self) {
        match self {
            Scope::Direct(engine) => {
                let Ok(()) = engine.transact_flushing(&[], |txn| {
                    txn.flush();
                    Ok::<_, Infallible>(())
                });
            }
            Scope::Transaction(txn) => txn.flush(),
        }
    }

    /// Visits `count` existing keys in `range`, as a table's walk does. `visit` runs while pinned.
    pub fn scan_keys(self, range: RangeInclusive<Position>, count: usize, mut visit: impl FnMut(&[u8])) -> Walked {
        let engine = self.engine();
        engine.walk_cells(range, count, |Key { key, .. }, cell, guard| {
            let overridden = match self {
                Scope::Direct(_) => None,
                Scope::Transaction(txn) => txn.overrides(key),
            };
            let exists =
                overridden.unwrap_or_else(|| engine.state_in(key, cell, guard).is_some_and(|state| !state.is_empty()));
            exists.then(|| visit(key)).is_some()
        })
    }

    pub fn census(self) -> Census {
        match self {
            Scope::Direct(engine) => engine.census(),
            Scope::Transaction(txn) => txn.census(),
        }
    }
}
