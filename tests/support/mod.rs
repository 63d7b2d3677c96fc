//! What the test binaries share: commands as data, a generator of them, a plain
//! reference model, a driver for the real store, and helpers for threads.

// Each binary uses its own part of this module.
#![allow(dead_code)]

pub mod command;
pub mod driver;
pub mod generator;
pub mod mirror;
pub mod model;
pub mod process;
pub mod reply;
pub mod threads;

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use zstore::{Cursor, ManualClock, Members, Page, Store};

/// Milliseconds since the Unix epoch, or a span of them.
pub type Millis = u64;

/// Where every manual clock starts.
pub const START: Millis = 1_800_000_000_000;

pub fn time(at: Millis) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(at)
}

pub fn store_with_clock() -> (Store, ManualClock) {
    let clock = ManualClock::new(time(START));
    (Store::with_clock(clock.clone()), clock)
}

/// A member whose bytewise order is that of its number.
pub fn name(number: usize) -> String {
    format!("m{number:08}")
}

/// The number in the last eight bytes of a member.
pub fn number(member: &[u8]) -> usize {
    let digits = str::from_utf8(&member[member.len() - 8..]).unwrap();
    digits.parse().unwrap()
}

/// Members whose scores are their numbers.
pub fn numbered(numbers: impl IntoIterator<Item = usize>) -> Members {
    let mut members = Members::new();
    for number in numbers {
        members.push(name(number).as_bytes(), number as f64);
    }
    members
}

/// Adds `numbered` members one call at a time, so that the set grows step by step.
pub fn fill(store: &Store, key: &str, numbers: impl IntoIterator<Item = usize>) {
    for number in numbers {
        store.zadd(key, name(number), number as f64).unwrap();
    }
}

pub fn numbers(members: &Members) -> Vec<usize> {
    members.iter().map(|(member, _)| number(member)).collect()
}

pub fn names(members: &Members) -> Vec<&str> {
    let text = members.iter().map(|(member, _)| str::from_utf8(member));
    text.collect::<Result<_, _>>().unwrap()
}

/// Drives a scan to its end, checking that the cursor rises and fits a double.
pub fn pages(mut fetch: impl FnMut(Cursor) -> Page) -> impl Iterator<Item = Page> {
    let mut next = Some(Cursor::START);
    std::iter::from_fn(move || {
        let cursor = next?;
        let page = fetch(cursor);
        next = page.next_cursor();
        if let Some(next) = next {
            assert!(u64::from(cursor) < u64::from(next), "the cursor must rise");
            assert!(u64::from(next) < 1 << 53, "the cursor must fit a double");
        }
        Some(page)
    })
}

/// The numbers that one full scan has returned. A repeat fails the test.
#[derive(Default)]
pub struct Seen(pub BTreeSet<usize>);

impl Seen {
    pub fn record(&mut self, member: &[u8]) {
        let first = self.0.insert(number(member));
        assert!(first, "{} came twice", member.escape_ascii());
    }

    pub fn record_page(&mut self, page: &Members) {
        page.iter().for_each(|(member, _)| self.record(member));
    }

    #[track_caller]
    pub fn assert_includes(&self, numbers: impl IntoIterator<Item = usize>) {
        for number in numbers {
            assert!(self.0.contains(&number), "{} was missed", name(number));
        }
    }

    #[track_caller]
    pub fn assert_is(&self, numbers: impl ExactSizeIterator<Item = usize>) {
        let len = numbers.len();
        self.assert_includes(numbers);
        assert_eq!(self.0.len(), len, "the scan returned a phantom");
    }
}
