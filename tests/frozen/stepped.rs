//! A thread that takes only as many atomic steps as it is given, and a watch for those that it holds up.

use std::io::Write;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::commands::Command;
use crate::scenes::Scene;

pub struct Stepped {
    more_steps: Sender<usize>,
    stops: Receiver<()>,
    is_frozen: bool,
    thread: JoinHandle<String>,
}

impl Stepped {
    /// Returns once `command` has taken `steps` steps and is about to take another, or has ended.
    pub fn start(scene: &Scene, command: Command, steps: usize) -> Self {
        Stepped::start_once(|| true, scene, command, steps)
    }

    fn start_once(is_ready: fn() -> bool, scene: &Scene, command: Command, mut steps: usize) -> Self {
        let mut is_counting = false;
        let ((more_steps, granted), (stop, stops)) = (mpsc::channel(), mpsc::channel());
        let hook = move || {
            is_counting |= is_ready();
            if !is_counting {
                return;
            }
            if steps == 0 {
                steps = stop.send(()).ok().and_then(|()| granted.recv().ok()).unwrap_or(usize::MAX);
            }
            steps -= 1;
        };
        let scene = scene.clone();
        let thread = thread::spawn(move || {
            zstore::hooks::set(Some(Box::new(hook)));
            let reply = (command.run)(&scene);
            zstore::hooks::set(None);
            reply
        });
        Stepped { is_frozen: stops.recv().is_ok(), more_steps, stops, thread }
    }

    /// As `start`, but counts from the first pin, which itself takes a step for each seat that it tries.
    pub fn start_pinned(scene: &Scene, command: Command, steps: usize) -> Self {
        Stepped::start_once(zstore::is_pinned, scene, command, steps)
    }

    pub fn is_frozen(&self) -> bool {
        self.is_frozen
    }

    pub fn advance(&mut self, steps: usize) {
        self.is_frozen = self.more_steps.send(steps).is_ok() && self.stops.recv().is_ok();
    }

    /// Lets the command run to its end, and returns its reply.
    pub fn finish(self) -> String {
        drop(self.more_steps);
        self.thread.join().expect("the frozen command panicked")
    }
}

/// For a trial that takes a fraction of a millisecond.
const PATIENCE: Duration = Duration::from_secs(15);
const MOST_STEPS: usize = 1_000_000;

static LATEST_TRIAL: Mutex<Option<String>> = Mutex::new(None);

/// Names the trial that this thread begins, and fails it if the thread spins.
pub fn note_progress(trial: String) {
    let (mut steps, name) = (0, trial.clone());
    zstore::hooks::set(Some(Box::new(move || {
        steps += 1;
        assert_ne!(steps, MOST_STEPS, "spinning: {name}");
    })));
    *LATEST_TRIAL.lock().unwrap() = Some(trial);
}

/// Runs `test` alone, since a frozen thread stops the epoch for all stores, and ends the process if it gets stuck.
pub fn supervised(test: impl FnOnce()) {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
    let (_running, ended) = mpsc::channel::<()>();
    thread::spawn(move || {
        let mut earlier = None;
        while ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            let latest = LATEST_TRIAL.lock().unwrap().clone();
            if latest == earlier {
                // Not `eprintln`, whose output the test runner would keep.
                let _ = writeln!(std::io::stderr(), "stuck: {}", latest.unwrap_or_default());
                std::process::exit(101);
            }
            earlier = latest;
        }
    });
    test();
}
