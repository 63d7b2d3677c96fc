//! A live leaderboard on a durable store: cursors export it while writers keep changing it.
//!
//! Run with `cargo run --release --example leaderboard`.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use zstore::leaderboard::Entry;
use zstore::{Leaderboard, Store};

/// Ids below this are players, who never leave. The next ones are guests.
const PLAYERS: usize = 200_000;
const GUESTS: usize = 50_000;
const WRITERS: usize = 2;
const EXPORTERS: usize = 2;
const PLAY_TIME: Duration = Duration::from_secs(2);

type Board = Leaderboard<usize>;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let top = play_a_day(&Store::open(folder.path())?)?;

    let board = Board::new(&Store::open(folder.path())?, "today");
    assert_eq!(board.top(10), top);
    println!("\nVerified: after a restart, the top 10 and its ties are the same.");
    Ok(())
}

/// Returns the top 10.
fn play_a_day(store: &Store) -> zstore::Result<Vec<Entry<usize>>> {
    let board = Board::new(store, "today");
    for id in 0..PLAYERS {
        board.set(&id, 10 * fastrand::i64(0..10_000))?;
    }
    export_beside_writers(&board);

    let top = board.top(10);
    print_table("Top 10", &top);
    print_table("Around player 4242", &board.around(&4242, 2));
    print_table("Player 4242 and friends", &board.friends([4242, 7, 1984]));
    Ok(top)
}

fn export_beside_writers(board: &Board) {
    let playing = AtomicBool::new(true);
    let start = Instant::now();
    let (writes, exports) = thread::scope(|scope| {
        let writers = [(); WRITERS].map(|()| scope.spawn(|| repeat_while(&playing, || play(board))));
        let exporters = [(); EXPORTERS].map(|()| scope.spawn(|| repeat_while(&playing, || export(board))));
        thread::sleep(PLAY_TIME);
        playing.store(false, Relaxed);
        (
            writers.map(|thread| thread.join().unwrap()).iter().sum::<usize>(),
            exporters.map(|thread| thread.join().unwrap()).iter().sum::<usize>(),
        )
    });

    let millions_a_second = |count: usize| count as f64 / start.elapsed().as_secs_f64() / 1e6;
    println!("{WRITERS} writers:   {:6.2} million writes a second", millions_a_second(writes));
    println!("{EXPORTERS} exporters: {:6.2} million players a second", millions_a_second(exports * PLAYERS));
    println!("Verified: each of {exports} exports held all {PLAYERS} players exactly once.");
}

/// Does `work` at least once, and returns how many times.
fn repeat_while(flag: &AtomicBool, work: impl Fn()) -> usize {
    let mut times = 0;
    while times == 0 || flag.load(Relaxed) {
        work();
        times += 1;
    }
    times
}

/// One event: a player scores, or a guest joins or leaves.
fn play(board: &Board) {
    let guest = PLAYERS + fastrand::usize(..GUESTS);
    match fastrand::u32(..10) {
        0 => _ = board.set(&guest, 0).unwrap(),
        1 => _ = board.remove(&guest),
        _ => _ = board.add(&fastrand::usize(..PLAYERS), 10).unwrap(),
    }
}

/// Walks the board with a cursor. No lock is held, in a step or between steps.
fn export(board: &Board) {
    let mut times_seen = vec![0_u8; PLAYERS + GUESTS];
    board.export().for_each(|(id, _points)| times_seen[id] += 1);
    assert!(times_seen[..PLAYERS].iter().all(|&times| times == 1), "a player was missed or repeated");
    assert!(times_seen[PLAYERS..].iter().all(|&times| times <= 1), "a guest was repeated");
}

/// Players who tie share a place, and are listed in the order in which they got there.
fn print_table(title: &str, entries: &[Entry<usize>]) {
    println!("\n{title}");
    for Entry { id, points, shared_rank, .. } in entries {
        println!("{:>7}. player {id:<7} {points:>7}", shared_rank + 1);
    }
}
