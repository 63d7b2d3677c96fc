//! Commands with numbers left open, encoded once and filled in for each use.

use std::ops::Range;

use anyhow::Result;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::client::{Client, encode};

/// Each placeholder is as long as the digits that replace it, so the lengths in
/// the encoding hold. Commands in one script see the same numbers.
const PLACEHOLDERS: [(&str, Slot); 6] = [
    ("<index>", Slot::Index),
    ("<other>", Slot::Other),
    ("<rank>", Slot::Rank),
    ("<rk+9>", Slot::RankPlusNine),
    ("<ky>", Slot::Key),
    ("<sequence>", Slot::Sequence),
];

/// Ranks and scores of one width, since a leading zero is not a valid integer.
const RANKS: Range<u64> = 100_000..999_990;
pub const SMALL_KEYS: u64 = 10_000;

#[derive(Clone, Copy)]
enum Slot {
    /// A random member's number.
    Index,
    /// Another one.
    Other,
    /// A random rank or score.
    Rank,
    RankPlusNine,
    /// A random small key's number.
    Key,
    /// A number that rises with each use.
    Sequence,
}

/// The source of a server's numbers. Every server gets the same ones.
pub struct Numbers {
    rng: SmallRng,
    members: u64,
    sequence: u64,
}

impl Numbers {
    pub fn new(members: u64) -> Self {
        Self { rng: SmallRng::seed_from_u64(1), members, sequence: 1_000_000_000 }
    }
}

pub struct Script {
    encoded: Vec<u8>,
    slots: Vec<(Range<usize>, Slot)>,
    pub commands: usize,
}

impl Script {
    /// Commands are separated by semicolons.
    pub fn new(text: &str) -> Self {
        let mut encoded = Vec::new();
        text.split(';').for_each(|command| encode(command, &mut encoded));
        let mut slots = Vec::new();
        for (placeholder, slot) in PLACEHOLDERS {
            let places = memchr::memmem::find_iter(&encoded, placeholder);
            slots.extend(places.map(|at| (at..at + placeholder.len(), slot)));
        }
        Self { encoded, slots, commands: text.split(';').count() }
    }

    pub fn append(&self, numbers: &mut Numbers, out: &mut Vec<u8>) {
        let Numbers { rng, members, sequence } = numbers;
        let (index, other) = (rng.random_range(0..*members), rng.random_range(0..*members));
        let (rank, key) = (rng.random_range(RANKS), rng.random_range(0..SMALL_KEYS));
        *sequence += 1;
        let start = out.len();
        out.extend_from_slice(&self.encoded);
        for (place, slot) in &self.slots {
            let mut number = match slot {
                Slot::Index => index,
                Slot::Other => other,
                Slot::Rank => rank,
                Slot::RankPlusNine => rank + 9,
                Slot::Key => key,
                Slot::Sequence => *sequence,
            };
            for digit in out[start..][place.clone()].iter_mut().rev() {
                (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
            }
        }
    }
}

/// Adds the 14-byte members `member:NNNNNNN` with these numbers to `key`, without awaiting the replies.
pub fn send_members(
    client: &mut Client,
    key: &str,
    numbers: Range<u64>,
    mut score: impl FnMut(u64) -> u64,
) -> Result<()> {
    const PER_COMMAND: u64 = 100;
    for first in numbers.clone().step_by(PER_COMMAND as usize) {
        let chunk = first..numbers.end.min(first + PER_COMMAND);
        let pairs: Vec<_> = chunk.map(|number| format!("{} member:{number:07}", score(number))).collect();
        client.send_one(&format!("ZADD {key} {}", pairs.join(" ")))?;
    }
    Ok(())
}

/// Scatters the numbers below `members` over the same range.
pub fn scattered(members: u64) -> impl Fn(u64) -> u64 {
    // A prime, so that no two members get one score.
    move |number| number * 2_654_435_761 % members
}
