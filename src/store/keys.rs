//! Commands about keys as a whole.

use super::{Mode, Store, lookup, with_slices};
use crate::engine::{Retries, Scope, Txn};
use crate::error::check_key;
use crate::position::Position;
use crate::{Encoding, Error, Pattern, Result};

/// What to do if the destination of a rename or copy exists.
#[derive(Clone, Copy, PartialEq)]
enum Existing {
    Replace,
    Keep,
}

impl<M: Mode> Store<M> {
    /// Deletes a key in O(1), and tells whether it existed (DEL, UNLINK). A large set is freed in the background.
    ///
    /// Lock-free: it waits only while the key is reserved.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// assert!(store.del("board"));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn del(&self, key: impl AsRef<[u8]>) -> bool {
        delete(self.scope(), key.as_ref())
    }

    /// Deletes keys at one instant, and returns how many existed (DEL). Given several, it reserves them.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// assert_eq!(store.del_multiple(["board", "other"]), 1);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn del_multiple(&self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> usize {
        with_slices(keys, |keys| count_keys(self.scope(), keys, delete))
    }

    /// Whether the key has any members (EXISTS). Lock-free.
    ///
    /// ```
    /// assert!(!zstore::Store::new().exists("board"));
    /// ```
    pub fn exists(&self, key: impl AsRef<[u8]>) -> bool {
        exists(self.scope(), key.as_ref())
    }

    /// How many of `keys` exist at one instant, counting repeats (EXISTS). Given several, it reserves them.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// assert_eq!(store.exists_multiple(["board", "other", "board"]), 2);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn exists_multiple(&self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> usize {
        with_slices(keys, |keys| count_keys(self.scope(), keys, exists))
    }

    /// Moves a set and its deadline to another key in O(1), replacing what was there (RENAME).
    ///
    /// Fails if `from` is missing. It reserves both keys.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("today", "John", 12.0)?;
    /// store.rename("today", "yesterday")?;
    /// assert_eq!((store.zcard("today"), store.zcard("yesterday")), (0, 1));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn rename(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<()> {
        rename(self.scope(), from.as_ref(), to.as_ref(), Existing::Replace).map(drop)
    }

    /// As [`rename`](Self::rename), but `false` and no change if `to` exists (RENAMENX). It reserves both keys.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("a", "John", 1.0)?;
    /// store.zadd("b", "John", 2.0)?;
    /// assert!(!store.rename_nx("a", "b")?);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn rename_nx(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<bool> {
        rename(self.scope(), from.as_ref(), to.as_ref(), Existing::Keep)
    }

    /// Copies a set and its deadline to another key, replacing what was there (COPY REPLACE).
    ///
    /// Fails if `from` is missing or the same as `to`. It reserves both keys for O(n).
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// store.copy("board", "backup")?;
    /// assert_eq!(store.zscore("backup", "John"), Some(12.0));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn copy(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<()> {
        copy(self.scope(), from.as_ref(), to.as_ref(), Existing::Replace).map(drop)
    }

    /// As [`copy`](Self::copy), but `false` and no change if `to` exists (COPY). It reserves both keys.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// assert!(store.copy_nx("board", "backup")?);
    /// assert!(!store.copy_nx("board", "backup")?);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn copy_nx(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<bool> {
        copy(self.scope(), from.as_ref(), to.as_ref(), Existing::Keep)
    }

    /// All keys that match a glob [`Pattern`], with the promises of a full [`scan`](Self::scan) (KEYS). Lock-free.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board:1", "John", 12.0)?;
    /// assert_eq!(store.keys("board:*"), [b"board:1"]);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn keys(&self, pattern: impl AsRef<[u8]>) -> Vec<Vec<u8>> {
        matching_keys(self.scope(), &Pattern::new(pattern))
    }

    /// Some key, chosen at random but not quite uniformly (RANDOMKEY). Lock-free.
    ///
    /// ```
    /// assert_eq!(zstore::Store::new().randomkey(), None);
    /// ```
    pub fn randomkey(&self) -> Option<Vec<u8>> {
        random_key(self.scope())
    }

    /// The number of keys (DBSIZE). It first removes any that have expired, or waits for the sweep that does.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// assert_eq!(store.dbsize(), 1);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn dbsize(&self) -> usize {
        self.scope().census().live.max(0) as usize
    }

    /// The number of keys that have a deadline. It waits as [`dbsize`](Self::dbsize) does.
    ///
    /// ```
    /// assert_eq!(zstore::Store::new().expiring_keys(), 0);
    /// ```
    pub fn expiring_keys(&self) -> usize {
        self.scope().census().expiring.max(0) as usize
    }

    /// Deletes every key at one instant, and frees them in the background (FLUSHALL).
    ///
    /// It waits for a [`flushing_transaction`](Store::flushing_transaction) in progress, and for
    /// a save, a subscription or a [`snapshot_all`](Store::snapshot_all) that is just starting.
    /// Any other transaction that is running meanwhile takes effect before the flush.
    ///
    /// # Panics
    /// Inside a transaction that is not a `flushing_transaction`.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// store.flushall();
    /// assert_eq!(store.dbsize(), 0);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn flushall(&self) {
        self.scope().flush();
    }

    /// The bytes that a key and its set take, without the allocator's overhead (MEMORY USAGE).
    ///
    /// It takes O(n), and may wait for the order lock.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// assert!(store.memory_usage("board").unwrap() < 200);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn memory_usage(&self, key: impl AsRef<[u8]>) -> Option<usize> {
        memory_usage(self.scope(), key.as_ref())
    }

    /// The form that a key's set is kept in (OBJECT ENCODING). Lock-free.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// assert_eq!(store.encoding("board"), Some(zstore::Encoding::Packed));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn encoding(&self, key: impl AsRef<[u8]>) -> Option<Encoding> {
        self.scope().read(key.as_ref(), |view| view.exists().then(|| view.encoding()))
    }
}

fn exists(scope: Scope<'_>, key: &[u8]) -> bool {
    lookup::len(scope, key) > 0
}

fn delete(scope: Scope<'_>, key: &[u8]) -> bool {
    scope.modify(key, Retries::ENDLESS, |view, delta| view.exists().then(|| delta.delete()).is_some())
}

/// Runs `command` on each key, all at one instant, and counts where it returns true.
fn count_keys(scope: Scope<'_>, keys: &[&[u8]], command: fn(Scope<'_>, &[u8]) -> bool) -> usize {
    let count = |scope: Scope<'_>| keys.iter().filter(|key| command(scope, key)).count();
    if keys.len() > 1 { scope.together(keys, count) } else { count(scope) }
}

/// Runs `transfer` if `from` exists and `to` may be written, and tells whether it did.
fn transfer(
    scope: Scope<'_>,
    from: &[u8],
    to: &[u8],
    existing: Existing,
    transfer: impl FnOnce(&Txn<'_>),
) -> Result<bool> {
    check_key(to)?;
    scope.check_log()?;
    scope.atomically(&[from, to], |txn| {
        let [has_source, has_destination] = [from, to].map(|key| txn.read(key, |view| view.exists()));
        if !has_source {
            return Err(Error::NoSuchKey);
        }
        let allowed = existing == Existing::Replace || !has_destination;
        if allowed && from != to {
            transfer(txn);
        }
        Ok(allowed)
    })
}

fn rename(scope: Scope<'_>, from: &[u8], to: &[u8], existing: Existing) -> Result<bool> {
    transfer(scope, from, to, existing, |txn| txn.rename(from, to))
}

fn copy(scope: Scope<'_>, from: &[u8], to: &[u8], existing: Existing) -> Result<bool> {
    if from == to {
        return Err(Error::SameKey);
    }
    transfer(scope, from, to, existing, |txn| {
        let source = txn.snapshot(from);
        txn.put(to, txn.engine.set_builder().copy(&source), source.deadline);
    })
}

fn matching_keys(scope: Scope<'_>, pattern: &Pattern) -> Vec<Vec<u8>> {
    let mut keys = Vec::new();
    scope.scan_keys(Position::FIRST..=Position::LAST, usize::MAX, |key| {
        keys.extend(pattern.matches(key).then(|| key.to_vec()));
    });
    keys
}

/// One of the few keys that follow a random position. Taking just the first would favour keys after large gaps.
fn random_key(scope: Scope<'_>) -> Option<Vec<u8>> {
    const CANDIDATES: usize = 4;
    let start = Position::containing(fastrand::u64(..));
    let (mut chosen, mut seen) = (Vec::new(), 0);
    for range in [start..=Position::LAST, Position::FIRST..=start] {
        if seen < CANDIDATES {
            scope.scan_keys(range, CANDIDATES - seen, |key| {
                seen += 1;
                if fastrand::usize(..seen) == 0 {
                    key.clone_into(&mut chosen);
                }
            });
        }
    }
    (seen > 0).then_some(chosen)
}

fn memory_usage(scope: Scope<'_>, key: &[u8]) -> Option<usize> {
    /// The cell, and the key's record in its shard.
    const PER_KEY: usize = 24 + 11;
    let table = scope.read(key, |view| view.table_memory());
    let set = Some(scope.snapshot(key)).filter(|set| set.len() > 0)?;
    Some(PER_KEY + key.len() + table + set.memory_usage())
}
