//! Runs a few threads of calls against each other, and judges what they return.

use std::collections::BTreeSet;
use std::io::Write;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use loom_shim::{Reclaimer, explore, race};

use crate::scene::{self, Scene};

pub type Call = fn(&Scene) -> String;

/// One thread's calls: `calls![s => s.zadd(..), s.zcard(..)]`.
macro_rules! calls {
    ($scene:ident => $($call:expr),+ $(,)?) => {
        &[$(|#[allow(unused_variables)] $scene: &$crate::scene::Scene| format!("{:?}", $call)),+]
    };
}
pub(crate) use calls;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Outcome {
    /// By thread.
    replies: Vec<Vec<String>>,
    contents: String,
}

#[derive(Clone)]
pub struct Model {
    setup: fn(&Scene),
    threads: Vec<&'static [Call]>,
    finally: fn(&Scene),
    preemptions: usize,
    reclaimer: Reclaimer,
    blocks: bool,
}

impl Model {
    pub fn new(setup: fn(&Scene)) -> Self {
        Model {
            setup,
            threads: Vec::new(),
            finally: |_| (),
            preemptions: 2,
            reclaimer: Reclaimer::Eager,
            blocks: false,
        }
    }

    pub fn thread(mut self, calls: &'static [Call]) -> Self {
        self.threads.push(calls);
        self
    }

    /// Runs after the threads, and before the store's contents are read.
    pub fn finally(self, finally: fn(&Scene)) -> Self {
        Model { finally, ..self }
    }

    pub fn preemptions(self, preemptions: usize) -> Self {
        Model { preemptions, ..self }
    }

    pub fn reclaimer(self, reclaimer: Reclaimer) -> Self {
        Model { reclaimer, ..self }
    }

    /// Later threads wait for earlier ones, so the only outcome allowed is that of running them as listed.
    pub fn blocking(self) -> Self {
        Model { blocks: true, ..self }
    }

    /// Every execution must have the outcome of some order of whole calls, and every such outcome must occur.
    pub fn check(self) {
        scene::prepare();
        let allowed = Arc::new(self.serial_outcomes());
        let unseen = Arc::new(Mutex::new(vec![true; allowed.len()]));
        let explored = explore(self.preemptions, self.reclaimer, {
            let (model, allowed, unseen) = (self.clone(), Arc::clone(&allowed), Arc::clone(&unseen));
            move || {
                let outcome = model.run_racing();
                let Ok(index) = allowed.binary_search(&outcome) else {
                    panic!("no order of the calls gives\n{outcome:?}\nThey can give {allowed:#?}");
                };
                unseen.lock().unwrap()[index] = false;
            }
        });
        for (outcome, &unseen) in allowed.iter().zip(unseen.lock().unwrap().iter()) {
            assert!(!unseen, "the model is too narrow to reach {outcome:?}");
        }
        let report = format!("{} executions at bound {}", explored.executions, self.preemptions);
        // Not `println`, whose output the test runner would keep.
        let line = format!("{}: {report}\n", std::thread::current().name().unwrap_or_default());
        std::io::stdout().write_all(line.as_bytes()).unwrap();
    }

    fn scene(&self) -> Scene {
        let scene = Scene::new();
        (self.setup)(&scene);
        // The garbage of the setup would only multiply the schedules. This also makes the statics of the epoch.
        zstore::internals::collect();
        scene
    }

    fn outcome(&self, replies: Vec<Vec<String>>, scene: &Scene) -> Outcome {
        (self.finally)(scene);
        Outcome { replies, contents: scene.contents() }
    }

    fn run_racing(&self) -> Outcome {
        let scene = Rc::new(self.scene());
        let thread = |&calls: &&'static [Call]| {
            let scene = Rc::clone(&scene);
            move || calls.iter().map(|call| call(&scene)).collect()
        };
        let replies = race(self.threads.iter().map(thread).collect());
        self.outcome(replies, &scene)
    }

    /// `order` names the thread of each call.
    fn run_serially(&self, order: &[usize]) -> Outcome {
        let scene = self.scene();
        let mut replies = vec![Vec::new(); self.threads.len()];
        for &thread in order {
            let reply = self.threads[thread][replies[thread].len()](&scene);
            replies[thread].push(reply);
        }
        self.outcome(replies, &scene)
    }

    fn serial_outcomes(&self) -> Vec<Outcome> {
        let mut orders = interleavings(&self.threads.iter().map(|calls| calls.len()).collect::<Vec<_>>());
        if self.blocks {
            orders.retain(|order| order.is_sorted());
        }
        let outcomes = orders.into_iter().map(|order| {
            let model = self.clone();
            scene::without_race(move || model.run_serially(&order))
        });
        outcomes.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// Every sequence that has each thread's number `calls[thread]` times.
fn interleavings(calls: &[usize]) -> Vec<Vec<usize>> {
    if calls.iter().all(|&left| left == 0) {
        return vec![Vec::new()];
    }
    let ending_with = |thread: usize| {
        let mut earlier = calls.to_vec();
        earlier[thread] -= 1;
        interleavings(&earlier).into_iter().map(move |order| [order, vec![thread]].concat())
    };
    (0..calls.len()).filter(|&thread| calls[thread] > 0).flat_map(ending_with).collect()
}
