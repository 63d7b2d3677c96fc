//! One execution: a quiet start, a race in which every schedule is explored, and a quiet end.

use std::cell::Cell;
use std::io::Write;
use std::rc::Rc;
use std::sync::{Arc, Mutex, Once, OnceLock};

use crate::epoch::{self, Reclaimer};
use crate::{atomic, global, heap, local};

/// The thread that sets up and checks, and up to four that race.
pub const THREADS: usize = loom::MAX_THREADS;
const STACK_WORDS: usize = 16 << 10;

thread_local! {
    static RACING: Cell<bool> = const { Cell::new(false) };
    static HAS_RACED: Cell<bool> = const { Cell::new(false) };
}
loom::thread_local!(static THREAD: Cell<usize> = Cell::new(0));

pub fn is_racing() -> bool {
    RACING.get()
}

/// The running thread's number.
pub fn me() -> usize {
    if is_racing() { THREAD.with(Cell::get) } else { 0 }
}

/// Takes a loom step at which no other thread can be scheduled.
pub fn without_preemption(step: impl FnOnce()) {
    loom::stop_exploring();
    step();
    loom::explore();
}

#[derive(Clone, Copy, Default)]
pub struct Explored {
    pub executions: usize,
}

/// Runs `model` for every schedule of its [`race`] with at most `preemptions`, and checks that it leaks nothing.
pub fn explore(preemptions: usize, reclaimer: Reclaimer, model: impl Fn() + Send + Sync + 'static) -> Explored {
    exit_on_panic();
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.expect_explicit_explore = true;
    builder.max_branches = 20_000;
    // The environment could set these, and a model that is cut short still passes.
    (builder.max_duration, builder.max_permutations, builder.checkpoint_file) = (None, None, None);

    let explored = Arc::new(Mutex::new(Explored::default()));
    let counts = Arc::clone(&explored);
    let blocks_before = OnceLock::new();
    builder.check(move || {
        // Loom keeps a few allocations from the first execution.
        if counts.lock().unwrap().executions > 0 {
            let blocks = heap::live_blocks();
            assert_eq!(blocks, *blocks_before.get_or_init(|| blocks), "the last execution leaked memory");
        }
        epoch::start(reclaimer);
        model();
        local::finish();
        global::finish();
        epoch::finish();
        atomic::finish();
        heap::finish();

        let mut counts = counts.lock().unwrap();
        counts.executions += 1;
    });
    *explored.lock().unwrap()
}

/// Runs `threads` against each other, and returns what each returned.
pub fn race<R: 'static>(threads: Vec<impl FnOnce() -> R + 'static>) -> Vec<R> {
    let running = Rc::new(Cell::new(threads.len()));
    let spawn = |(thread, number): (_, usize)| {
        let (running, main) = (Rc::clone(&running), loom::thread::current());
        let body = OneRealThread(move || {
            THREAD.with(|me| me.set(number));
            let result = call(thread);
            atomic::check_frees();
            if running.replace(running.get() - 1) == 1 {
                loom::stop_exploring();
                RACING.set(false);
                main.unpark();
            }
            OneRealThread(result)
        });
        loom::thread::Builder::new().stack_size(STACK_WORDS).spawn(move || body.into_inner()()).unwrap()
    };
    let handles: Vec<_> = threads.into_iter().zip(1..).map(spawn).collect();
    RACING.set(true);
    HAS_RACED.set(true);
    loom::explore();
    loom::thread::park();
    handles.into_iter().map(|handle| handle.join().unwrap().into_inner()).collect()
}

fn call<R>(function: impl FnOnce() -> R) -> R {
    function()
}

struct OneRealThread<T>(T);

// SAFETY: loom's threads all run on the real thread that started the model.
unsafe impl<T> Send for OneRealThread<T> {}

impl<T> OneRealThread<T> {
    fn into_inner(self) -> T {
        self.0
    }
}

/// Unwinding would run destructors on a broken store, and their crash would hide the cause.
fn exit_on_panic() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        std::panic::set_hook(Box::new(|panic| {
            let model = std::thread::current();
            let when = if HAS_RACED.get() { "" } else { "\n(before any race)" };
            // Not `eprintln`, whose output the test runner would keep.
            let _ = writeln!(std::io::stderr(), "model {} {panic}{when}", model.name().unwrap_or_default());
            std::process::exit(101);
        }));
    });
}
