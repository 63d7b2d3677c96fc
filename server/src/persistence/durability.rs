//! The server's side of the log: when replies wait for it, and what is said when it fails.

use std::fmt;
use std::sync::Arc;

use clap::ValueEnum;
use parking_lot::Mutex;
use zstore::{LogStatus, Store};

/// The values of Redis's `appendfsync`. Either way the store itself syncs each second, so no command waits for the
/// disk: it is the connection that holds the replies back.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Fsync {
    #[default]
    Everysec,
    Always,
}

impl fmt::Display for Fsync {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("none is skipped").get_name())
    }
}

/// Reports when the log starts to fail and when it has healed, and keeps what it saw last.
#[derive(Default)]
pub(crate) struct LogWatch(Mutex<Option<Arc<LogStatus>>>);

impl LogWatch {
    pub fn look(&self, store: &Store) -> Option<Arc<LogStatus>> {
        let mut last = self.0.lock();
        let status = Arc::new(store.log_status()?);
        let was_failing = last.replace(status.clone()).is_some_and(|last| last.failure.is_some());
        match (&status.failure, was_failing) {
            (Some(error), false) => tracing::error!("refusing writes: {error}"),
            (None, true) => tracing::info!("the log can be written again"),
            _ => {}
        }
        Some(status)
    }

    /// For use inside a transaction, where the store cannot be asked.
    pub fn last_seen(&self) -> Option<Arc<LogStatus>> {
        self.0.lock().clone()
    }
}
