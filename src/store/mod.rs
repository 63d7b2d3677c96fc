//! The public commands, one file for each family.
//!
//! Each public method turns its arguments into slices, which is the only place
//! where user code runs, and calls one function that holds the command's rules.

mod add;
mod algebra;
mod blocking;
mod builder;
mod cursor;
mod debug;
mod expiry;
mod feed;
mod fill;
mod instant;
mod keys;
mod lookup;
mod points;
mod query;
mod range;
mod remove;
mod replica;
mod scan;
mod snapshot;
mod sources;
mod submit;
mod ticket_marks;
mod transaction;

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

pub use add::{AddIf, Added};
pub use blocking::PopFuture;
pub use builder::{Builder, SyncPolicy};
pub use cursor::{Cursor, KeyPage, Page, PositionRange, ScanOptions};
pub use expiry::{ExpireIf, Expiry};
pub use feed::{FeedMark, Subscription, SubscriptionStream};
pub use points::{MAX_POINTS, Submission, points_of, scores_of};
pub use query::{Interval, LexBound, LexRange, Query, RankRange, ScoreRange};
pub use remove::{End, Popped};
pub use scan::Scan;
pub use snapshot::{Snapshot, SnapshotIntoIter, SnapshotIter};
pub use sources::{Aggregate, Sources};
pub use transaction::{Reserved, Transaction, Watch};

use crate::engine::{Engine, Scope, Stats, Tended};
use crate::{ManualClock, Member, PackedLimits, Result};

/// A store of sorted sets.
///
/// Clones share one store, and any thread may call any command. Dropping the
/// last clone frees everything. All stores of a process share one background
/// thread, which stops with the last of them. A store that was [opened](Store::open)
/// from a folder has two more, and is saved when its last clone is dropped. A store
/// does not cross a `fork`: the child must neither use nor drop it.
///
/// A [`Transaction`] is a `Store` in another [`Mode`], with the same commands.
/// Each command says what it may wait for when called directly. Inside a
/// transaction its key is already reserved.
///
/// ```
/// let store = zstore::Store::new();
/// store.zadd("board", "John", 12.0)?;
/// assert_eq!(store.zrank("board", "John"), Some(0));
/// # Ok::<(), zstore::Error>(())
/// ```
#[derive(Clone)]
pub struct Store<M: Mode = Direct>(M);

/// How a [`Store`] runs its commands: [`Direct`] or [`Reserved`].
///
/// A function that is generic over it serves stores and transactions alike.
///
/// ```
/// use zstore::{Mode, Result, Store};
///
/// fn vote<M: Mode>(store: &Store<M>, post: &str) -> Result<f64> {
///     store.zincr("votes", post, 1.0)
/// }
///
/// let store = Store::new();
/// vote(&store, "first")?;
/// assert_eq!(store.transaction(["votes"], |tx| vote(tx, "first"))?, 2.0);
/// # Ok::<(), zstore::Error>(())
/// ```
pub trait Mode: sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        fn scope(&self) -> super::Scope<'_>;
    }
}

/// The [`Mode`] in which each command takes effect by itself.
#[derive(Clone)]
pub struct Direct(Arc<Shared>);

struct Shared {
    /// What a layer above keeps with the store, such as the threads of a durable one. It is dropped first.
    attachment: OnceLock<Box<dyn Any + Send + Sync>>,
    tended: Tended,
}

impl Mode for Direct {}

impl sealed::Sealed for Direct {
    #[inline]
    #[track_caller]
    fn scope(&self) -> Scope<'_> {
        Scope::direct(&self.0.tended.engine)
    }
}

impl Store {
    /// An empty store.
    pub fn new() -> Self {
        Store::builder().build()
    }

    /// An empty store whose deadlines go by `clock`. See [`ManualClock`] for an example.
    pub fn with_clock(clock: ManualClock) -> Self {
        Store::builder().clock(clock).build()
    }

    /// For a store with other settings than those of [`Store::new`].
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// For destructors, which may run inside a transaction's closure.
    fn engine(&self) -> &Engine {
        &self.0.0.tended.engine
    }

    pub(crate) fn shared_engine(&self) -> Arc<Engine> {
        Arc::clone(&self.0.0.tended.engine)
    }

    pub(crate) fn attach(&self, attachment: impl Any + Send + Sync) {
        self.0.0.attachment.get_or_init(|| Box::new(attachment));
    }

    /// Panics inside the store's own transactions, as any call does.
    #[track_caller]
    pub(crate) fn attachment<T: Any>(&self) -> Option<&T> {
        self.scope();
        self.0.0.attachment.get()?.downcast_ref()
    }
}

impl<M: Mode> Store<M> {
    #[inline]
    #[track_caller]
    pub(crate) fn scope(&self) -> Scope<'_> {
        self.0.scope()
    }

    /// The store's counters, in O(1). Lock-free. Inside a transaction they leave out its own writes.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 1.0), ("Bob", 2.0)])?;
    /// assert_eq!((store.stats().keys, store.stats().members), (1, 2));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn stats(&self) -> Stats {
        Stats::of(self.scope().engine())
    }

    /// The limits within which a set is kept packed.
    ///
    /// ```
    /// assert_eq!(zstore::Store::new().packed_limits().members, 128);
    /// ```
    pub fn packed_limits(&self) -> PackedLimits {
        self.scope().engine().set_builder().limits
    }

    /// Changes the limits for the whole store, at once and even inside a
    /// transaction. Each set adopts them when it next grows or shrinks.
    ///
    /// Fails if a limit is beyond [`PackedLimits::MAX`].
    ///
    /// ```
    /// use zstore::{Encoding, PackedLimits, Store};
    ///
    /// let store = Store::new();
    /// store.set_packed_limits(PackedLimits { members: 1, ..Default::default() })?;
    /// store.zadd_multiple("board", [("Ann", 1.0), ("Bob", 2.0)])?;
    /// assert_eq!(store.encoding("board"), Some(Encoding::Indexed));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn set_packed_limits(&self, limits: PackedLimits) -> Result<()> {
        self.scope().engine().set_packed_limits(limits.checked()?);
        Ok(())
    }
}

impl Default for Store {
    fn default() -> Self {
        Store::new()
    }
}

impl<M: Mode> fmt::Debug for Store<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}

/// Runs the caller's iterator and conversions, and then `command` on the slices.
#[inline]
fn with_slices<R>(items: impl IntoIterator<Item = impl AsRef<[u8]>>, command: impl FnOnce(&[&[u8]]) -> R) -> R {
    // Pushing is several times faster than collecting so few.
    let mut owned = SmallVec::<[_; 4]>::new();
    items.into_iter().for_each(|item| owned.push(item));
    let mut slices = SmallVec::<[_; 4]>::with_capacity(owned.len());
    owned.iter().for_each(|item| slices.push(item.as_ref()));
    command(&slices)
}

fn owned_keys(keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<Member> {
    keys.into_iter().map(|key| key.as_ref().into()).collect()
}
