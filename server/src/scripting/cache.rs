//! The scripts that EVALSHA can name.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use super::script::{Digest, Script};

const MAX_BYTES: usize = 32 << 20;
/// About what an entry takes beside its code.
const ENTRY_BYTES: usize = 256;

/// How a script came. Those from EVAL are dropped first, since their sender has shown that it
/// sends the text, and a program that writes its data into its scripts makes no end of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    Eval,
    Load,
}

#[derive(Default)]
pub(crate) struct ScriptCache(RwLock<Contents>);

#[derive(Default)]
struct Contents {
    scripts: HashMap<Digest, (Arc<Script>, Origin)>,
    /// Oldest first. Each script is in one of these two.
    evaluated: VecDeque<Digest>,
    loaded: VecDeque<Digest>,
    bytes: usize,
}

impl ScriptCache {
    pub fn get(&self, digest: &Digest) -> Option<Arc<Script>> {
        self.0.read().scripts.get(digest).map(|(script, _)| script.clone())
    }

    pub fn len(&self) -> usize {
        self.0.read().scripts.len()
    }

    pub fn insert(&self, script: Arc<Script>, origin: Origin) {
        let contents = &mut *self.0.write();
        if let Some((_, known)) = contents.scripts.get_mut(&script.digest) {
            *known = origin.max(*known);
            return;
        }
        contents.bytes += size(&script);
        while contents.bytes > MAX_BYTES && contents.evict().is_some() {}
        match origin {
            Origin::Eval => contents.evaluated.push_back(script.digest),
            Origin::Load => contents.loaded.push_back(script.digest),
        }
        contents.scripts.insert(script.digest, (script, origin));
    }

    pub fn clear(&self) {
        // Freed after the lock is let go.
        let _contents = mem::take(&mut *self.0.write());
    }
}

impl Contents {
    fn evict(&mut self) -> Option<()> {
        let digest = loop {
            match self.evaluated.pop_front() {
                Some(digest) if self.scripts[&digest].1 == Origin::Load => self.loaded.push_back(digest),
                Some(digest) => break digest,
                None => break self.loaded.pop_front()?,
            }
        };
        self.bytes -= size(&self.scripts.remove(&digest)?.0);
        Some(())
    }
}

fn size(script: &Script) -> usize {
    script.code.len() + ENTRY_BYTES
}
