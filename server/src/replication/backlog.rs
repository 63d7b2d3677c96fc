//! The latest bytes of the stream, and where in them each replica is.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Instant;

use crate::peers::Peer;

/// The stream is kept in pieces, so that it never moves.
const CHUNK_LEN: usize = 16 << 10;

/// 40 hexadecimal digits.
pub(crate) fn random_id() -> String {
    (0..5).map(|_| format!("{:08x}", RandomState::new().hash_one(()) as u32)).collect()
}

pub(crate) struct Replica {
    pub peer: Arc<Peer>,
    pub ip: String,
    pub port: u16,
    /// The offset up to which the stream has been taken for its socket.
    pub sent: u64,
    /// The offset that it has confirmed, and when it last did.
    pub acknowledged: Option<(u64, Instant)>,
    /// False during a full sync.
    pub is_online: bool,
}

pub(crate) struct Backlog {
    pub id: String,
    /// The history that this one branched from, and the last offset that they share.
    pub previous: Option<(String, u64)>,
    /// Whether the id and the offset describe the data. Until then nobody can resume, here or from here.
    pub is_live: bool,
    /// The offsets of what is kept. All chunks but the last are full.
    pub start: u64,
    pub end: u64,
    chunks: VecDeque<Vec<u8>>,
    /// By the ids of their peers.
    pub replicas: BTreeMap<u64, Replica>,
}

impl Backlog {
    pub fn new() -> Self {
        let (chunks, replicas) = Default::default();
        Self { id: random_id(), previous: None, is_live: false, start: 0, end: 0, chunks, replicas }
    }

    /// Starts a history that shares nothing with the last.
    pub fn restart(&mut self, id: String, offset: u64) {
        self.drop_replicas();
        *self = Self { id, is_live: true, start: offset, end: offset, ..Self::new() };
    }

    /// For data that is going to change with no stream to tell of it.
    pub fn abandon(&mut self) {
        self.restart(random_id(), self.end);
        self.is_live = false;
    }

    /// Goes on under another id. Replicas learn of it by reconnecting.
    pub fn branch(&mut self, id: String) {
        self.previous = Some((std::mem::replace(&mut self.id, id), self.end));
        self.drop_replicas();
    }

    fn drop_replicas(&mut self) {
        std::mem::take(&mut self.replicas).values().for_each(|replica| replica.peer.kill());
    }

    /// Whether all that a replica of that history lacks is here.
    pub fn can_resume(&self, id: &[u8], offset: u64) -> bool {
        let is_shared = id == self.id.as_bytes()
            || self.previous.as_ref().is_some_and(|(previous, last)| id == previous.as_bytes() && offset <= *last);
        self.is_live && is_shared && (self.start..=self.end).contains(&offset)
    }

    /// Keeps the last `size` bytes, and more for replicas that are at most `limit` behind.
    pub fn append(&mut self, mut bytes: &[u8], size: u64, limit: u64) {
        self.end += bytes.len() as u64;
        while !bytes.is_empty() {
            match self.chunks.back_mut().filter(|chunk| chunk.len() < CHUNK_LEN) {
                Some(chunk) => {
                    let (fitting, rest) = bytes.split_at(bytes.len().min(CHUNK_LEN - chunk.len()));
                    chunk.extend_from_slice(fitting);
                    bytes = rest;
                }
                None => self.chunks.push_back(Vec::with_capacity(CHUNK_LEN)),
            }
        }
        let end = self.end;
        for (_, replica) in self.replicas.extract_if(.., |_, replica| end - replica.sent > limit.max(size)) {
            tracing::warn!("dropped the replica at {}: it is past replica-buffer-limit", replica.peer.address);
            replica.peer.kill();
        }
        let needed = self.replicas.values().map(|replica| replica.sent).fold(end.saturating_sub(size), u64::min);
        while self.start + CHUNK_LEN as u64 <= needed {
            self.chunks.pop_front();
            self.start += CHUNK_LEN as u64;
        }
    }

    /// Adds to `out` about `most` of the bytes that are due to a replica, if it has not been dropped.
    pub fn take(&mut self, replica: u64, most: usize, out: &mut Vec<u8>) -> Option<()> {
        let replica = self.replicas.get_mut(&replica)?;
        replica.is_online = true;
        while replica.sent < self.end && out.len() < most {
            let from = (replica.sent - self.start) as usize;
            let bytes = &self.chunks[from / CHUNK_LEN][from % CHUNK_LEN..];
            out.extend_from_slice(bytes);
            replica.sent += bytes.len() as u64;
        }
        Some(())
    }

    /// Counts the replicas whose confirmed offset and its time pass `test`.
    pub fn count(&self, test: impl Fn(u64, Instant) -> bool) -> usize {
        let confirmations = self.replicas.values().filter_map(|replica| replica.acknowledged);
        confirmations.filter(|&(offset, time)| test(offset, time)).count()
    }
}
