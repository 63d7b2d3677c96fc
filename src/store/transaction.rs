//! Transactions and version checks.

use std::fmt;

use super::sealed::Sealed;
use super::{Mode, Store, with_slices};
use crate::engine::{self, Scope, Txn, Watched, WouldWait};

/// The [`Mode`] of a [`Transaction`].
pub struct Reserved<'a>(&'a Txn<'a>);

impl Mode for Reserved<'_> {}

impl Sealed for Reserved<'_> {
    #[inline]
    fn scope(&self) -> Scope<'_> {
        Scope::Transaction(self.0)
    }
}

/// The store as a [transaction's](Store::transaction) closure sees it: the same commands, on its own writes.
pub type Transaction<'a> = Store<Reserved<'a>>;

impl Store {
    /// Runs `body` once with `keys` reserved, and commits all its writes at one instant if it returns `Ok`.
    ///
    /// If it returns `Err` or panics, nothing changes. Until the commit, readers
    /// and scans see the old state without waiting, and writers of these keys
    /// wait. The transaction itself waits for other reservations of its keys,
    /// in one global order, so transactions cannot deadlock each other.
    ///
    /// Time stands still in a transaction: a key that had not expired at its
    /// one clock reading stays visible to everyone until it ends.
    ///
    /// # Panics
    /// If `body` uses a key that was not declared, or calls this store instead of its argument.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use zstore::{Error, ScoreRange};
    /// # let store = zstore::Store::new();
    /// # let now = 1000.0;
    /// // At most 100 requests in a sliding minute.
    /// let admitted = store.transaction(["hits:ann"], |tx| {
    ///     tx.zremrange("hits:ann", ScoreRange::new(..=now - 60.0)?);
    ///     let admitted = tx.zcard("hits:ann") < 100;
    ///     if admitted {
    ///         tx.zadd("hits:ann", "request:1", now)?;
    ///         tx.expire("hits:ann", Duration::from_secs(60));
    ///     }
    ///     Ok::<_, Error>(admitted)
    /// })?;
    /// assert!(admitted);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn transaction<T, E>(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
        body: impl FnOnce(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let engine = self.scope().engine();
        with_slices(keys, |keys| engine::transact(engine, keys, |txn| run_closure(txn, body)))
    }

    /// As [`transaction`](Self::transaction), for a `body` that may call [`flushall`](Self::flushall).
    ///
    /// It also waits as `flushall` does.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("old", "John", 1.0)?;
    /// store.flushing_transaction(["new"], |tx| {
    ///     tx.flushall();
    ///     tx.zadd("new", "John", 2.0)
    /// })?;
    /// assert_eq!(store.keys("*"), [b"new"]);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn flushing_transaction<T, E>(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
        body: impl FnOnce(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let engine = self.scope().engine();
        with_slices(keys, |keys| engine::transact_flushing(engine, keys, |txn| run_closure(txn, body)))
    }

    /// Starts watching a key for writes (WATCH). Its expiry and any flush count as writes. Lock-free.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// let watch = store.watch("board");
    /// store.zadd("board", "John", 12.0)?;
    /// let unchanged = store.transaction([watch.key()], |tx| Ok::<_, zstore::Error>(tx.is_unchanged(&watch)))?;
    /// assert!(!unchanged);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn watch(&self, key: impl AsRef<[u8]>) -> Watch {
        Watch { watched: Some(Watched::new(self.scope().engine(), key.as_ref())), store: self.clone() }
    }

    /// Whether a write to this key would wait just now. It is a hint for event loops, and lock-free.
    ///
    /// ```
    /// assert!(!zstore::Store::new().is_reserved("board"));
    /// ```
    pub fn is_reserved(&self, key: impl AsRef<[u8]>) -> bool {
        engine::is_reserved(self.scope().engine(), key.as_ref())
    }

    /// How far the key's tree is behind.
    #[cfg(zstore_loom)]
    pub fn backlog(&self, key: &str) -> usize {
        engine::backlog(self.scope().engine(), key.as_bytes())
    }

    /// Runs `work` on this thread, for an event loop that must not stall behind another thread's transaction.
    ///
    /// If a write or transaction in it would have to wait for a reserved key for more than a moment, that
    /// write changes nothing and the rest of `work` is abandoned. Earlier writes stay. It is abandoned by
    /// unwinding, without a panic message, so a program built with `panic = "abort"` cannot use this.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// let add = || store.without_waiting(|store| store.zadd("board", "John", 12.0));
    /// let beside_a_transaction = store.transaction(["board"], |_| {
    ///     std::thread::scope(|threads| threads.spawn(add).join())
    /// });
    /// assert_eq!(beside_a_transaction.unwrap(), Err(zstore::WouldWait));
    /// assert_eq!(add(), Ok(Ok(true)));
    /// ```
    pub fn without_waiting<R>(&self, work: impl FnOnce(&Store) -> R) -> Result<R, WouldWait> {
        engine::without_waiting(|| work(self))
    }
}

#[inline]
fn run_closure<R>(txn: &Txn<'_>, body: impl FnOnce(&Transaction<'_>) -> R) -> R {
    engine::shielding(txn.engine, || body(&Store(Reserved(txn))))
}

impl Transaction<'_> {
    /// Whether the key was untouched from [`Store::watch`] until this transaction began. It waits for nothing.
    ///
    /// # Panics
    /// If the transaction did not declare the watched key.
    pub fn is_unchanged(&self, watch: &Watch) -> bool {
        watch.watched().is_unchanged_in(self.0.0)
    }
}

/// A key's version at the time of [`Store::watch`]. It keeps its store alive, and delays nobody.
#[must_use]
pub struct Watch {
    store: Store,
    watched: Option<Watched>,
}

impl Watch {
    /// The watched key.
    pub fn key(&self) -> &[u8] {
        &self.watched().key
    }

    fn watched(&self) -> &Watched {
        self.watched.as_ref().expect("it is taken only on drop")
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(watched) = self.watched.take() {
            watched.end(self.store.engine());
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.watched().key).finish()
    }
}
