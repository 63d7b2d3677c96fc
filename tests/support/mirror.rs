//! A plain copy of a store that is kept up by its feed, and that checks each event against what it has.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use zstore::{Event, Member, Snapshot, Subscription};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mirror(pub BTreeMap<Member, MirroredKey>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MirroredKey {
    pub scores: BTreeMap<Member, f64>,
    pub deadline: Option<SystemTime>,
}

fn scores<'a>(pairs: impl Iterator<Item = (&'a [u8], f64)>) -> BTreeMap<Member, f64> {
    pairs.map(|(member, score)| (member.into(), score)).collect()
}

impl Mirror {
    pub fn of(keys: Vec<(Member, Snapshot)>) -> Self {
        let count = keys.len();
        let copy = |(key, set): (Member, Snapshot)| {
            (key, MirroredKey { scores: scores(set.iter()), deadline: set.deadline() })
        };
        let mirror = Mirror(keys.into_iter().map(copy).collect());
        assert_eq!(mirror.0.len(), count, "a key came twice");
        mirror
    }

    pub fn apply(&mut self, event: &Event) {
        let mut take = |key: &Member| self.0.remove(key).unwrap_or_else(|| panic!("{event:?} is about a missing key"));
        match event {
            Event::Member { key, member, old, new } => {
                let scores = &mut self.0.entry(key.clone()).or_default().scores;
                let had = scores.remove(member);
                scores.extend(new.map(|score| (member.clone(), score)));
                assert!(old != new, "{event:?} changes nothing");
                assert_eq!(had, *old, "{event:?} has the wrong old score");
                if scores.is_empty() {
                    self.0.remove(key);
                }
            }
            Event::Replaced { key, members } => {
                assert!(!members.is_empty());
                self.0.insert(key.clone(), MirroredKey { scores: scores(members.iter()), deadline: None });
            }
            Event::Deleted { key } => drop(take(key)),
            Event::Expired { key } => assert!(take(key).deadline.is_some(), "{key:?} had no deadline"),
            Event::Deadline { key, deadline } => {
                let set = MirroredKey { deadline: *deadline, ..take(key) };
                self.0.insert(key.clone(), set);
            }
            Event::Renamed { from, to } => {
                let set = take(from);
                self.0.insert(to.clone(), set);
            }
            Event::Flushed => self.0.clear(),
            _ => panic!("unknown {event:?}"),
        }
    }

    /// Applies every change that has returned by now.
    pub fn catch_up(&mut self, changes: &mut Subscription) {
        let mark = changes.mark();
        while !changes.is_past(mark) {
            let events = changes.next_timeout(Duration::from_millis(1)).expect("the subscription has not lagged");
            events.iter().flatten().for_each(|event| self.apply(event));
        }
    }

    /// Without the keys that have expired by `now`, though their expiry may not have been committed.
    pub fn without_expired(mut self, now: SystemTime) -> Self {
        self.0.retain(|_, key| key.deadline.is_none_or(|deadline| deadline > now));
        self
    }
}
