//! Where a command runs: directly on the store, or inside a transaction.

use std::convert::Infallible;
use std::ops::RangeInclusive;

use super::expiry::Census;
use super::shared::Engine;
use super::transaction::{Txn, transact, transact_flushing};
use super::{context, read, write};
use crate::Result;
use crate::clock::Millis;
use crate::position::Position;
use crate::set::{Delta, SetSnapshot, State, View};
use crate::table::Walked;
use crate::tuning::{OPTIMISTIC_ATTEMPTS, UNRESERVED_CHANGES};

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
            _ if count <= UNRESERVED_CHANGES => Retries::FEW,
            _ => Retries(0),
        }
    }
}

impl<'a> Scope<'a> {
    /// Panics inside one of the engine's own transactions, where a write would wait for itself.
    #[inline]
    #[track_caller]
    pub fn direct(engine: &'a Engine) -> Self {
        context::check_outside(engine);
        Scope::Direct(engine)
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

    /// For a read of scores, counts or a scan's step, which is lock-free. `read` runs while pinned.
    #[inline]
    pub fn read<R>(self, key: &[u8], read: impl FnOnce(&View<'_>) -> R) -> R {
        match self {
            Scope::Direct(engine) => read::read(engine, key, read),
            Scope::Transaction(txn) => txn.read(key, read),
        }
    }

    /// For a read by rank or score. It may run more than once, and reserves the key if renames keep overtaking it.
    #[inline]
    pub fn read_ordered<R>(self, key: &[u8], mut read: impl FnMut(&View<'_>) -> R) -> R {
        let direct = self.read_directly(key, |state| read(&state.map_or_else(View::missing, State::view)));
        direct.unwrap_or_else(|| self.read_reserved(key, &mut |txn| txn.read(key, &mut read)))
    }

    pub fn snapshot(self, key: &[u8]) -> SetSnapshot {
        let direct = self.read_directly(key, |state| state.map_or_else(SetSnapshot::missing, State::snapshot));
        direct.unwrap_or_else(|| self.read_reserved(key, &mut |txn| txn.snapshot(key)))
    }

    #[inline]
    fn read_directly<R>(self, key: &[u8], read: impl FnMut(Option<State<'_>>) -> R) -> Option<R> {
        if let Scope::Direct(engine) = self { read::read_in_order(engine, key, read) } else { None }
    }

    fn read_reserved<R>(self, key: &[u8], read: &mut dyn FnMut(&Txn<'_>) -> R) -> R {
        let Ok(result) = self.atomically(&[key], |txn| Ok::<_, Infallible>(read(txn)));
        result
    }

    /// Comes before a command that may add anything, which a log that cannot be written refuses.
    #[inline]
    pub fn check_log(self) -> Result<()> {
        let disk = self.engine().keyspace.journal.log().and_then(|log| log.disk.as_ref());
        if disk.is_some_and(|disk| disk.is_failing()) { Err(crate::Error::LogFailed) } else { Ok(()) }
    }

    /// Commits what `command` asks for, unless it fails. It may run more than once, and while pinned.
    #[inline]
    pub fn write<R>(
        self,
        key: &[u8],
        retries: Retries,
        command: impl for<'v> FnMut(&View<'v>, &mut Delta<'v>) -> Result<R>,
    ) -> Result<R> {
        self.check_log()?;
        self.run_write(key, retries, command)
    }

    #[inline]
    fn run_write<R>(
        self,
        key: &[u8],
        retries: Retries,
        mut command: impl for<'v> FnMut(&View<'v>, &mut Delta<'v>) -> Result<R>,
    ) -> Result<R> {
        if let Scope::Direct(engine) = self
            && let Some(result) = write::try_write(engine, key, retries.0, &mut command)
        {
            return result;
        }
        self.atomically(&[key], |txn| txn.write(key, command))
    }

    /// As `write`, for a command that cannot fail, and that therefore goes on even if the log is failing.
    #[inline]
    pub fn modify<R>(
        self,
        key: &[u8],
        retries: Retries,
        mut command: impl for<'v> FnMut(&View<'v>, &mut Delta<'v>) -> R,
    ) -> R {
        self.run_write(key, retries, |view, delta| Ok(command(view, delta))).expect("the command cannot fail")
    }

    /// Runs `body` in the current transaction or a new one. If it fails, it has changed nothing.
    #[inline(never)]
    pub fn atomically<R, E>(self, keys: &[&[u8]], body: impl FnOnce(&Txn<'_>) -> Result<R, E>) -> Result<R, E> {
        match self {
            Scope::Direct(engine) => transact(engine, keys, body),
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
                let Ok(()) = transact_flushing(engine, &[], |txn| {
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
        read::walk_cells(engine, range, count, |key, cell, guard| {
            let key = key.name;
            let overridden = match self {
                Scope::Direct(_) => None,
                Scope::Transaction(txn) => txn.overrides(key),
            };
            let exists = overridden
                .unwrap_or_else(|| read::state_in(engine, key, cell, guard).is_some_and(|state| !state.is_empty()));
            exists.then(|| visit(key)).is_some()
        })
    }

    pub fn census(self) -> Census {
        match self {
            Scope::Direct(engine) => Census::after_sweep(engine),
            Scope::Transaction(txn) => txn.census(),
        }
    }
}
