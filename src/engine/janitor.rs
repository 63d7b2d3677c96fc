//! The one background thread that all stores share. It frees garbage, removes expired keys and
//! brings trees up to date once their writers have stopped. No command depends on it to finish.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::expiry::{self, Census};
use super::shared::Engine;
use crate::clock::Millis;
use crate::keyspace::{Head, Key};
use crate::position::Position;
use crate::reclaim;
use crate::set::Turn;
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::{AtomicBool, Mutex, global, thread};
use crate::tuning::{JANITOR_REST, REPORT_LIMIT};

/// The janitor locks this while it works on the engine, which is gone once its store has been dropped.
type Post = Arc<Mutex<Option<Arc<Engine>>>>;

struct Running {
    /// SeqCst, because a bell that has been rung already publishes nothing weaker.
    stop: Arc<AtomicBool>,
    thread: thread::JoinHandle<()>,
}

global! {
    /// By the address of the engine.
    static POSTS: Mutex<BTreeMap<usize, Post>> = Mutex::new(BTreeMap::new());
    /// Locked while the thread starts or stops.
    static RUNNING: Mutex<Option<Running>> = Mutex::new(None);
}

/// An engine in the janitor's care. The thread stops when the last one is dropped.
pub struct Tended {
    pub engine: Arc<Engine>,
    /// Dropped after the engine, to free what that leaves.
    _last: CollectOnDrop,
}

struct CollectOnDrop;

impl Tended {
    pub fn new(engine: Arc<Engine>) -> Self {
        #[cfg(zstore_hooks)]
        if !crate::sync::hooks::HAS_JANITOR.get() {
            return Tended { engine, _last: CollectOnDrop };
        }
        let mut running = RUNNING.lock();
        POSTS.lock().insert(Arc::as_ptr(&engine).addr(), Arc::new(Mutex::new(Some(Arc::clone(&engine)))));
        if running.is_none() {
            let stop = Arc::new(AtomicBool::new(false));
            let stopped = Arc::clone(&stop);
            // Without a thread, writers still pay for all that they run up. The next store tries again.
            let thread = thread::Builder::new().name("zstore-janitor".into()).spawn(move || work(&stopped));
            *running = thread.ok().map(|thread| Running { stop, thread });
        }
        Tended { engine, _last: CollectOnDrop }
    }
}

impl Drop for Tended {
    fn drop(&mut self) {
        let post = POSTS.lock().remove(&Arc::as_ptr(&self.engine).addr());
        post.inspect(|post| *post.lock() = None);
        self.engine.keyspace.journal.log().inspect(|log| log.close());
        // A waker that the janitor runs may drop the last store. The thread then stays for the next.
        let mut running = RUNNING.lock();
        let is_last =
            |running: &mut Running| running.thread.thread().id() != thread::current().id() && POSTS.lock().is_empty();
        if let Some(Running { stop, thread }) = running.take_if(is_last) {
            stop.store(true, SeqCst);
            reclaim::hurry_janitor();
            // A panic there has been reported already.
            let _ = thread.join();
        }
    }
}

impl Drop for CollectOnDrop {
    fn drop(&mut self) {
        reclaim::collect();
    }
}

fn work(stop: &AtomicBool) {
    let mut next_round = None;
    while !stop.load(SeqCst) {
        reclaim::CHORES.wait(next_round);
        next_round = janitor_round();
        reclaim::URGENT.wait(Some(JANITOR_REST));
    }
}

/// Does all chores once, and tells how soon there will be more.
pub fn janitor_round() -> Option<Duration> {
    let posts: Vec<_> = POSTS.lock().values().cloned().collect();
    let next_round = posts.iter().filter_map(|post| tend(post.lock().as_ref()?)).min();
    // Wakers run with no post locked, because one may drop a store.
    for journal in posts.iter().filter_map(|post| Some(Arc::clone(&post.lock().as_ref()?.keyspace.journal))) {
        journal.log().inspect(|log| log.attend_after_expiry());
    }
    if reclaim::collect() { Some(Duration::ZERO) } else { next_round }
}

/// Does a store's chores, and tells how soon there will be more.
fn tend(engine: &Engine) -> Option<Duration> {
    // Writers that are still at work apply their changes in batches, which costs less.
    const ROUNDS_PER_CATCH_UP: usize = 8;
    let behind = &engine.chores.behind;
    if !behind.is_empty() && engine.chores.rounds.fetch_add(1, Relaxed).is_multiple_of(ROUNDS_PER_CATCH_UP) {
        catch_up_all(engine);
    }
    match (expiry::sweep_if_due(engine), engine.clock.is_manual()) {
        _ if !behind.is_empty() => Some(Duration::ZERO),
        (Millis::NEVER, _) => None,
        (deadline, false) => Some(Duration::from_millis(deadline.0.saturating_sub(engine.clock.now().0))),
        (_, true) => Some(Duration::ZERO),
    }
}

/// Tells the janitor of a set with a backlog. Sets that are deleted or renamed leave
/// their reports behind, so a writer clears them if they far outnumber the keys.
pub fn report(engine: &Engine, position: Position) {
    engine.chores.behind.push(position);
    reclaim::CHORES.ring();
    let reports = engine.chores.reports.fetch_add(1, Relaxed) + 1;
    let keys = || Census::of(engine.keyspace.generation(&engine.keyspace.pin())).live.max(0) as usize;
    if reports.is_multiple_of(REPORT_LIMIT) && reports > 2 * keys() {
        catch_up_all(engine);
    }
}

fn catch_up_all(engine: &Engine) {
    engine.chores.reports.store(0, Relaxed);
    let mut positions = engine.chores.behind.take_all();
    positions.sort_unstable();
    positions.dedup();
    for position in positions.into_iter().filter(|&position| !catch_up(engine, position)) {
        engine.chores.behind.push(position);
        reclaim::CHORES.ring();
    }
}

/// Clears the backlog of the sets at `position`, and tells whether it could.
fn catch_up(engine: &Engine, position: Position) -> bool {
    let (pinned, mut turns, mut is_reserved) = (engine.keyspace.pin(), Vec::new(), false);
    let shard = engine.keyspace.generation(&pinned).shard(position);
    Key::walk(shard, position..=position, usize::MAX, &pinned, |_, cell| {
        let mut head = || match cell.head(&pinned) {
            Head::State(state) => state.commit(),
            Head::Reserved(_) => {
                is_reserved = true;
                None
            }
            Head::Dead | Head::Flushed => None,
        };
        // Whoever commits after the second look reports the set again.
        head().inspect(|commit| commit.set().forget_report());
        turns.extend(head().map(Turn::of_janitor));
    });
    drop(pinned);
    turns.into_iter().fold(!is_reserved, |is_done, turn| turn.take() && is_done)
}
