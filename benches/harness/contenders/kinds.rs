//! The list of contenders. A new one needs a line here and an `impl Contender`.

use std::collections::BTreeSet;
use std::sync::Arc;

use clap::ValueEnum;
use ecow::EcoBytes;

use super::lock_free::LockFree;
use super::locked::Locked;
use super::logging::{Appending, Durable};
use super::peer::Entry;

type Indexset<M> = Locked<M, indexset::BTreeSet<Entry<M>>>;
type Btree<M> = Locked<M, BTreeSet<Entry<M>>>;

/// `$d` is a dollar sign, which the inner macro needs for its own variables.
macro_rules! contenders {
    ($d:tt $($(#[$help:meta])* $kind:ident($name:literal, $family:ident): $sets:ty = $create:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
        pub enum Kind {
            $($(#[$help])* #[value(name = $name)] $kind,)*
        }

        pub enum AnyContender {
            $($kind($sets),)*
        }

        impl Kind {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            fn family(self) -> Family {
                match self {
                    $(Self::$kind => Family::$family,)*
                }
            }

            pub fn create(self) -> AnyContender {
                match self {
                    $(Self::$kind => AnyContender::$kind($create),)*
                }
            }
        }

        /// Evaluates the body with the concrete contender, so that no timed call is virtual.
        macro_rules! with_contender {
            ($d any:expr, |$d contender:ident| $d body:expr) => {
                match $d any {
                    $($crate::contenders::AnyContender::$kind($d contender) => $d body,)*
                }
            };
        }
        pub(crate) use with_contender;
    };
}

contenders! { $
    Zstore("zstore", Zstore): zstore::Store = zstore::Store::new();
    /// RwLock over hashbrown and indexset
    Indexset("indexset", Indexset): Indexset<EcoBytes> = Locked::default();
    /// The same, with every member behind an Arc
    IndexsetArc("indexset-arc", Indexset): Indexset<Arc<[u8]>> = Locked::default();
    /// RwLock over hashbrown and std's BTreeSet: no rank
    Btree("btree", Btree): Btree<EcoBytes> = Locked::default();
    /// The same, with every member behind an Arc
    BtreeArc("btree-arc", Btree): Btree<Arc<[u8]>> = Locked::default();
    /// papaya with crossbeam-skiplist: lock-free, not atomic, no rank
    Skiplist("skiplist", Skiplist): LockFree<EcoBytes> = LockFree::default();
    /// The same, with every member behind an Arc
    SkiplistArc("skiplist-arc", Skiplist): LockFree<Arc<[u8]>> = LockFree::default();
    /// zstore with its log on: only for `compare`
    ZstoreLog("zstore-log", Zstore): Durable = Durable::open();
    /// indexset, with a `write` call for each change: only for `compare`
    IndexsetLog("indexset-log", Indexset): Appending<EcoBytes, indexset::BTreeSet<Entry<EcoBytes>>> = Appending::create();
    /// btree, with a `write` call for each change: only for `compare`
    BtreeLog("btree-log", Btree): Appending<EcoBytes, BTreeSet<Entry<EcoBytes>>> = Appending::create();
}

/// Contenders of one family can do the same things.
#[derive(PartialEq)]
enum Family {
    Zstore,
    Indexset,
    Btree,
    Skiplist,
}

impl Kind {
    /// The kinds in `chosen`, once each, or all of them if it is empty.
    pub fn selected(chosen: &[Kind]) -> Vec<Kind> {
        let all = Self::value_variants().iter().copied();
        all.filter(|kind| chosen.is_empty() || chosen.contains(kind)).collect()
    }

    pub fn is_peer(self) -> bool {
        self.family() != Family::Zstore
    }

    pub fn has_log(self) -> bool {
        matches!(self, Self::ZstoreLog | Self::IndexsetLog | Self::BtreeLog)
    }

    pub fn has_rank(self) -> bool {
        matches!(self.family(), Family::Zstore | Family::Indexset)
    }

    pub fn is_atomic(self) -> bool {
        self.family() != Family::Skiplist
    }
}
