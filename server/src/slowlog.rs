//! The latest commands that took long.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::peers::Peer;
use crate::resp::Args;

/// An entry keeps as much of a request as Redis does.
const MAX_WORDS: usize = 32;
const MAX_WORD_LEN: usize = 128;

pub(crate) struct SlowLog {
    /// In microseconds. A negative one turns the log off.
    pub threshold: AtomicI64,
    state: Mutex<State>,
}

struct State {
    /// Newest first.
    entries: VecDeque<Arc<Entry>>,
    max_len: usize,
    next_id: i64,
}

pub(crate) struct Entry {
    pub id: i64,
    pub ended: SystemTime,
    pub time: Duration,
    pub words: Vec<Vec<u8>>,
    pub client_address: String,
    pub client_name: String,
}

impl SlowLog {
    pub fn new(threshold: i64, max_len: usize) -> Self {
        Self { threshold: threshold.into(), state: Mutex::new(State { entries: VecDeque::new(), max_len, next_id: 0 }) }
    }

    /// Whether the threshold is so low that cheap commands, timed together, could reach it.
    pub fn needs_each_time(&self) -> bool {
        (0..1000).contains(&self.threshold.load(Relaxed))
    }

    #[inline]
    pub fn is_slow(&self, time: Duration) -> bool {
        u64::try_from(self.threshold.load(Relaxed)).is_ok_and(|threshold| time >= Duration::from_micros(threshold))
    }

    pub fn record(&self, request: Args<'_>, time: Duration, peer: &Peer) {
        let (words, client_address, client_name) =
            (summary(request), peer.address.clone(), peer.details().name.clone());
        let state = &mut *self.state.lock();
        let entry = Entry { id: state.next_id, ended: SystemTime::now(), time, words, client_address, client_name };
        state.next_id += 1;
        state.entries.push_front(entry.into());
        state.entries.truncate(state.max_len);
    }

    pub fn newest(&self, count: usize) -> Vec<Arc<Entry>> {
        self.state.lock().entries.iter().take(count).cloned().collect()
    }

    pub fn len(&self) -> usize {
        self.state.lock().entries.len()
    }

    pub fn clear(&self) {
        self.state.lock().entries.clear();
    }

    pub fn max_len(&self) -> usize {
        self.state.lock().max_len
    }

    pub fn set_max_len(&self, max_len: usize) {
        let mut state = self.state.lock();
        state.max_len = max_len;
        state.entries.truncate(max_len);
    }
}

/// The start of `request`, without passwords.
fn summary(request: Args<'_>) -> Vec<Vec<u8>> {
    let is = |index: usize, word: &[u8]| request[index].eq_ignore_ascii_case(word);
    let names_password = |index: usize| is(0, b"config") && (is(index, b"requirepass") || is(index, b"masterauth"));
    let is_secret =
        |index: usize| index > 0 && (is(0, b"auth") || is(0, b"hello") && index > 1 || names_password(index - 1));
    let word = |index: usize| match request[index].split_at_checked(MAX_WORD_LEN) {
        _ if index == MAX_WORDS - 1 && request.len() > MAX_WORDS => {
            format!("... ({} more arguments)", request.len() - index).into_bytes()
        }
        _ if is_secret(index) => b"(redacted)".to_vec(),
        Some((start, rest @ [_, ..])) => [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat(),
        _ => request[index].to_vec(),
    };
    (0..request.len().min(MAX_WORDS)).map(word).collect()
}
