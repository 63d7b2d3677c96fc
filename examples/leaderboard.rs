//! A live leaderboard: cursors export it while writers keep changing it.
//!
//! Run with `cargo run --release --example leaderboard`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use zstore::{Cursor, Error, Members, ScanOptions, Sources, Store};

const PLAYERS: usize = 200_000;
const GUESTS: usize = 50_000;
const WRITERS: usize = 2;
const EXPORTERS: usize = 2;
const PLAY_TIME: Duration = Duration::from_secs(2);

fn main() -> Result<(), Error> {
    let store = Store::new();
    for day in ["monday", "today"] {
        let scores = (0..PLAYERS).map(|id| (player(id), f64::from(fastrand::u32(..100_000))));
        store.zadd_multiple(day, scores)?;
    }

    export_beside_writers(&store);
    show_top_ten(&store);
    show_around(&store, &player(4242));
    show_week(&store)
}

fn player(id: usize) -> String {
    format!("player:{id}")
}

fn export_beside_writers(store: &Store) {
    let playing = AtomicBool::new(true);
    let start = Instant::now();
    let (writes, exports) = thread::scope(|scope| {
        let writers = [(); WRITERS].map(|()| scope.spawn(|| repeat_while(&playing, || play(store))));
        let exporters = [(); EXPORTERS].map(|()| scope.spawn(|| repeat_while(&playing, || export(store))));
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
fn play(store: &Store) {
    let guest = || format!("guest:{}", fastrand::usize(..GUESTS));
    match fastrand::u32(..10) {
        0 => _ = store.zadd("today", guest(), 0.0).unwrap(),
        1 => _ = store.zrem("today", guest()),
        _ => _ = store.zincr("today", player(fastrand::usize(..PLAYERS)), 10.0).unwrap(),
    }
}

/// Walks the board with a cursor. No lock is held, in a call or between calls.
fn export(store: &Store) {
    let mut times_seen = vec![0_u8; PLAYERS];
    let options = ScanOptions::new().count(1000).pattern("player:*");
    let mut next = Some(Cursor::START);
    while let Some(cursor) = next {
        let page = store.zscan("today", cursor, &options);
        for (name, _score) in page.iter() {
            let digits = name["player:".len()..].iter();
            times_seen[digits.fold(0, |id, digit| id * 10 + usize::from(digit - b'0'))] += 1;
        }
        next = page.next_cursor();
    }
    assert!(times_seen.iter().all(|&times| times == 1), "a player was missed or repeated");
}

fn show_top_ten(store: &Store) {
    let top = store.zrevrange("today", 0, 9);
    print_table("Top 10 today", 0, &top);
    for (rank, (name, _)) in top.iter().enumerate() {
        assert_eq!(store.zrevrank("today", name), Some(rank));
    }
}

/// A snapshot makes the rank and the neighbours one consistent read.
fn show_around(store: &Store, me: &str) {
    let board = store.snapshot("today");
    let rank = board.zrevrank(me).expect("players never leave");
    let first = rank.saturating_sub(2);
    let neighbours = board.zrevrange(first as isize, rank as isize + 2);
    print_table(&format!("Around {me}"), first, &neighbours);
    assert_eq!(neighbours.get(rank - first).map(|(name, _)| name), Some(me.as_bytes()));
}

fn show_week(store: &Store) -> Result<(), Error> {
    let days = ["monday", "today"];
    store.zunionstore("week", &Sources::new(days))?;
    let top = store.zrevrange("week", 0, 2);
    print_table("Top 3 this week", 0, &top);
    for (name, total) in top.iter() {
        assert_eq!(total, days.iter().filter_map(|day| store.zscore(day, name)).sum::<f64>());
    }
    Ok(())
}

fn print_table(title: &str, first_rank: usize, rows: &Members) {
    println!("\n{title}");
    for (place, (name, score)) in (first_rank + 1..).zip(rows.iter()) {
        println!("{place:>7}. {:<14} {score:>7}", name.escape_ascii().to_string());
    }
}
