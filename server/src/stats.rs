//! The counters behind INFO.

use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrayvec::ArrayString;
use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};

use crate::memory::{self, STRIPES};

/// Scripts choose their own error codes. Errors with further codes count only in the total.
const MAX_ERROR_CODES: usize = 128;

/// The first word of an error, such as `ERR` or `OOM`.
type ErrorCode = ArrayString<32>;

#[derive(Default)]
pub(crate) struct Stats {
    /// Threads count apart, so that none waits for another's lock or cache line.
    stripes: [CachePadded<Mutex<Totals>>; STRIPES],
    peak_memory: AtomicUsize,
    /// The store's count, which never starts again, at the last reset.
    expired_before: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct Totals {
    pub counts: Counts,
    pub connections: u64,
    pub rejected_connections: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
}

/// What some commands did.
#[derive(Default)]
pub(crate) struct Counts {
    pub commands: Vec<CommandCounts>,
    pub errors_by_code: Vec<(ErrorCode, u64)>,
    pub errors: u64,
    /// Keys that reads found, and did not find.
    pub hits: u64,
    pub misses: u64,
}

#[derive(Default)]
pub(crate) struct CommandCounts {
    pub name: &'static str,
    /// Those that ran, whether or not they failed.
    pub calls: u64,
    pub failed: u64,
    /// Those that were refused before they ran.
    pub rejected: u64,
    pub nanoseconds: u64,
}

impl Stats {
    /// This thread's part of the totals.
    #[inline]
    pub fn local(&self) -> MutexGuard<'_, Totals> {
        self.stripes[memory::stripe()].lock()
    }

    pub fn sum(&self) -> Totals {
        let mut sum = Totals::default();
        for stripe in &self.stripes {
            let part = stripe.lock();
            sum.counts.add(&part.counts);
            sum.connections += part.connections;
            sum.rejected_connections += part.rejected_connections;
            sum.input_bytes += part.input_bytes;
            sum.output_bytes += part.output_bytes;
        }
        sum
    }

    /// Notes a sample of the memory in use, and returns the highest one.
    pub fn peak_memory(&self, used: usize) -> usize {
        self.peak_memory.fetch_max(used, Relaxed).max(used)
    }

    pub fn expired_keys(&self, store: &zstore::Stats) -> usize {
        store.expired_keys.saturating_sub(self.expired_before.load(Relaxed))
    }

    pub fn reset(&self, store: &zstore::Stats) {
        self.expired_before.store(store.expired_keys, Relaxed);
        self.stripes.iter().for_each(|stripe| *stripe.lock() = Totals::default());
        self.peak_memory.store(0, Relaxed);
    }
}

impl Counts {
    /// `name` must come from the command table, as its address is what is compared.
    #[inline]
    pub fn command(&mut self, name: &'static str) -> &mut CommandCounts {
        match self.commands.iter().position(|counts| ptr::eq(counts.name, name)) {
            Some(index) => &mut self.commands[index],
            None => self.commands.push_mut(CommandCounts { name, ..CommandCounts::default() }),
        }
    }

    pub fn note_error(&mut self, text: &[u8]) {
        let word = text.split(|&byte| byte == b' ').next().unwrap_or_default();
        // Anything else could break a line of INFO.
        let is_plain = !word.is_empty() && word.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        self.errors += 1;
        if is_plain && let Ok(code) = ErrorCode::from(&String::from_utf8_lossy(word)) {
            self.add_errors(code, 1);
        }
    }

    fn add_errors(&mut self, code: ErrorCode, count: u64) {
        if let Some((_, total)) = self.errors_by_code.iter_mut().find(|(known, _)| *known == code) {
            *total += count;
        } else if self.errors_by_code.len() < MAX_ERROR_CODES {
            self.errors_by_code.push((code, count));
        }
    }

    fn add(&mut self, other: &Self) {
        for part in &other.commands {
            let sum = self.command(part.name);
            sum.calls += part.calls;
            sum.failed += part.failed;
            sum.rejected += part.rejected;
            sum.nanoseconds += part.nanoseconds;
        }
        other.errors_by_code.iter().for_each(|&(code, count)| self.add_errors(code, count));
        self.errors += other.errors;
        self.hits += other.hits;
        self.misses += other.misses;
    }

    pub fn take_from(&mut self, other: &mut Self) {
        self.add(other);
        other.clear();
    }

    pub fn clear(&mut self) {
        self.commands.clear();
        self.errors_by_code.clear();
        (self.errors, self.hits, self.misses) = (0, 0, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn error_codes_are_plain_words_and_few() {
        let mut counts = Counts::default();
        [&b"a\r\nrole:slave x"[..], b"", b" x", &[b'A'; 33]].iter().for_each(|text| counts.note_error(text));
        assert!(counts.errors_by_code.is_empty());
        (0..1000).for_each(|code| counts.note_error(format!("E{code} text").as_bytes()));
        assert_eq!((counts.errors, counts.errors_by_code.len()), (1004, MAX_ERROR_CODES));
    }
}
