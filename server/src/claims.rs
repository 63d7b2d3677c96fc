//! The keys that heavy work has claimed.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use parking_lot::RwLock;

pub(crate) type Claims = RwLock<ClaimedKeys>;

/// How many heavy commands claim each key, by the key's hash. `None` stands for all keys.
#[derive(Default)]
pub(crate) struct ClaimedKeys(pub HashMap<Option<u64>, usize>);

pub(crate) fn claim_on(key: &[u8]) -> Option<u64> {
    Some(FixedState::default().hash_one(key))
}

pub(crate) struct Claim {
    claims: &'static Claims,
    keys: Vec<Option<u64>>,
}

impl Claim {
    pub fn new(claims: &'static Claims, keys: Vec<Option<u64>>) -> Self {
        let mut claimed = claims.write();
        for &key in &keys {
            *claimed.0.entry(key).or_default() += 1;
        }
        Self { claims, keys }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut claimed = self.claims.write();
        for key in &self.keys {
            match claimed.0.get_mut(key) {
                Some(holders @ 2..) => *holders -= 1,
                _ => _ = claimed.0.remove(key),
            }
        }
    }
}
