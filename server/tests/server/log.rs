use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::thread;

use tempfile::TempDir;

use crate::harness::{Client, Server, program, wait_until};

const BOARD: &str = "ZRANGE z 0 -1 WITHSCORES => [a 1 b 2]";

/// The folder of a killed server, whose board is in the log alone.
fn logged_board() -> TempDir {
    let dir = TempDir::new().unwrap();
    Server::start_in(dir.path(), &[]).connect().expect("ZADD z 1 a 2 b => :2");
    assert!(!dir.path().join("dump.rdb").exists());
    dir
}

fn files_in(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn a_kill_loses_no_acknowledged_write() {
    let dir = TempDir::new().unwrap();
    for (round, fsync) in ["everysec", "always", "everysec"].into_iter().enumerate() {
        let server = Server::start_in(dir.path(), &["--threads", "2", "--appendfsync", fsync]);
        let (mut observer, writers) = (server.connect(), [0, 1].map(|at| (format!("z{round}:{at}"), server.connect())));
        let acknowledged = thread::scope(|scope| {
            let writing = writers.each_ref().map(|(key, writer)| {
                scope.spawn(move || {
                    let mut replies = BufReader::new(writer.stream()).lines();
                    let write = |index: &usize| {
                        writer.stream().write_all(format!("ZADD {key} {index} m{index}\n").as_bytes()).is_ok()
                            && matches!(replies.next(), Some(Ok(reply)) if reply == ":1")
                    };
                    (key, (0..).take_while(write).count())
                })
            });
            for (key, _) in &writers {
                wait_until("the writer is under way", || observer.ask(&format!("ZSCORE {key} m50")) == "50");
                observer.ask("BGREWRITEAOF");
            }
            server.signal("KILL");
            writing.map(|writer| writer.join().unwrap())
        });
        drop(server);
        let restarted = Server::start_in(dir.path(), &[]);
        for (key, count) in acknowledged {
            restarted.connect().expect(&format!("ZCOUNT {key} 0 ({count} => :{count}"));
        }
    }
}

#[test]
fn with_always_a_reply_means_that_the_write_is_on_disk() {
    let server = Server::start(&["--appendfsync", "always"]);
    let (mut client, mut blocked) = (server.connect(), server.connect());
    let is_synced = |client: &mut Client| client.number("aof_unsynced_size") == 0;
    for requests in ["ZADD z 1 a; ZADD z 2 b; PING", "MULTI; ZINCRBY z 1 a; EXEC", "ZADD z 3 c; KEYS *", "BZPOPMIN z 0"]
    {
        client.ask(requests);
        assert!(is_synced(&mut client), "{requests}");
    }
    assert_eq!(client.ask_bytes(&[b"EVAL", b"return redis.call('ZADD', KEYS[1], 4, 'd')", b"1", b"z"]), ":1");
    assert!(is_synced(&mut client));
    client.fill("heavy", 5000);
    assert!(is_synced(&mut client));

    blocked.send("BZPOPMIN queue 0");
    client.await_info("blocked_clients", 1);
    client.send("ZADD queue 1 job");
    assert_eq!(blocked.reply(), "[queue job 1]");
    assert!(is_synced(&mut blocked));
    assert_eq!(client.reply(), ":1");

    client.expect("CONFIG SET appendfsync everysec; CONFIG GET append* => +OK; [appendonly yes appendfsync everysec]");
    wait_until("a reply comes before its sync", || {
        client.ask("ZINCRBY z 1 d");
        !is_synced(&mut client)
    });
    client.expect("ZADD z 5 e; WAITAOF 1 0 0 => :1; [:1 :0]");
    assert!(is_synced(&mut client));
    assert!(client.ask("WAITAOF 1 1 0").contains("numreplicas must be 0"));
    assert!(client.ask("CONFIG SET appendfsync no").contains("everysec or always"));
    assert!(Server::start(&[]).connect().ask("WAITAOF 1 0 0").contains("appendonly is disabled"));
}

#[test]
fn a_rewrite_moves_the_log_into_the_dump() {
    let dir = logged_board();
    let server = Server::start_in(dir.path(), &[]);
    let mut client = server.connect();
    assert!(server.log().contains("replayed 1 writes"));
    assert_eq!(
        ["aof_enabled", "aof_base_size", "rdb_changes_since_last_save"].map(|name| client.number(name)),
        [1, 0, 1]
    );
    client.fill("large", 1000);
    assert!(client.number("aof_current_size") > 1000);
    client.expect("BGREWRITEAOF => +Background append only file rewriting started");
    client.await_info("aof_rewrite_in_progress", 0);
    let dump_len = fs::metadata(dir.path().join("dump.rdb")).unwrap().len() as usize;
    assert_eq!(["aof_rewrites", "aof_base_size"].map(|name| client.number(name)), [1, dump_len]);
    assert!(client.number("aof_current_size") < dump_len + 1000);
    assert!(client.ask("MULTI; INFO persistence; EXEC").contains("aof_rewrites:1"));
}

#[test]
fn shutdown_nosave_keeps_what_is_in_the_log() {
    let dir = TempDir::new().unwrap();
    let mut server = Server::start_in(dir.path(), &[]);
    server.connect().send("ZADD z 1 a 2 b; SHUTDOWN NOSAVE");
    assert!(server.exit_status().success() && !dir.path().join("dump.rdb").exists());
    Server::start_in(dir.path(), &[]).connect().expect(BOARD);
}

#[test]
fn a_server_without_a_log_merges_the_one_that_it_finds() {
    for flags in [["--appendonly", "no"], ["--save", ""]] {
        let dir = logged_board();
        let server = Server::start_in(dir.path(), &flags);
        server.connect().expect(BOARD);
        assert!(server.log().contains("merged into dump.rdb"));
        assert_eq!(files_in(dir.path()), ["dump.rdb", "zstore.lock"].map(|name| dir.path().join(name)));
    }
}

#[test]
fn a_server_and_an_embedded_store_keep_each_other_out() {
    for appendonly in ["yes", "no"] {
        let (dir, flags) = (TempDir::new().unwrap(), ["--appendonly", appendonly]);
        let store = zstore::Store::open(&dir).unwrap();
        Server::start_in(dir.path(), &flags).assert_fails_with("in use by another");
        Server::start_in(dir.path(), &["--save", ""]).assert_fails_with("in use by another");
        drop(store);
        let server = Server::start_in(dir.path(), &flags);
        server.connect();
        assert!(matches!(zstore::Store::open(&dir), Err(zstore::OpenError::Locked(_))));
    }
}

#[test]
fn a_folder_of_the_first_release_opens_whole_and_its_dump_wins_over_a_log() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/zstore-0.1.0.rdb");
    let expected = zstore::rdb::load(fixture, &Default::default(), |_| ()).unwrap().store;
    for (dir, had_log) in [(TempDir::new().unwrap(), false), (logged_board(), true)] {
        fs::copy(fixture, dir.path().join("dump.rdb")).unwrap();
        let server = Server::start_in(dir.path(), &[]);
        server.connect().expect("ZADD new 1 a => :1");
        assert_eq!(server.log().contains("log.replaced-"), had_log);
        drop(server);
        let store = zstore::Store::open(&dir).unwrap();
        assert!(expected.dbsize() > 0 && store.dbsize() == expected.dbsize() + 1);
        for key in expected.scan_iter(Default::default()) {
            assert_eq!(store.zrange(&key, 0, -1), expected.zrange(&key, 0, -1));
        }
    }
}

#[test]
fn import_replaces_a_log_only_when_told_to() {
    let (from, dir) = (TempDir::new().unwrap(), logged_board());
    Server::start_in(from.path(), &[]).connect().expect("ZADD y 1 a; SAVE => :1; +OK");
    let import = |flags: &[&str]| {
        let mut command = program();
        command.arg("import").arg(from.path().join("dump.rdb")).arg("--dir").arg(dir.path()).args(flags);
        command.output().unwrap().status.success()
    };
    assert!(!import(&[]));
    // The second time, the log continues a dump with the very bytes of the new one.
    for _ in 0..2 {
        assert!(import(&["--replace"]));
        Server::start_in(dir.path(), &[]).connect().expect("KEYS *; ZADD z 1 a => [y]; :1");
    }
}

#[test]
fn a_torn_end_is_cut_off_and_reported() {
    let dir = logged_board();
    let segment = files_in(&dir.path().join("zstore-log")).swap_remove(0);
    std::os::unix::fs::FileExt::write_all_at(&File::options().write(true).open(segment).unwrap(), b"torn", 4096)
        .unwrap();
    let server = Server::start_in(dir.path(), &[]);
    server.connect().expect(BOARD);
    assert!(server.log().contains("torn end"), "{}", server.log());
}

#[test]
fn a_save_of_many_small_keys_fits_in_the_last_third_of_maxmemory() {
    const KEYS: usize = 300_000;
    const BATCH: usize = 1000;
    let server = Server::start(&["--appendonly", "yes"]);
    let mut client = server.connect();
    let write = |client: &mut Client, first: usize, score: usize| {
        let requests: Vec<_> = (first..first + BATCH).map(|key| format!("ZADD key:{key} {score} member")).collect();
        let replies = client.ask(&requests.join(";"));
        assert!(!replies.contains('-'), "{replies:.200}");
    };
    (0..KEYS).step_by(BATCH).for_each(|first| write(&mut client, first, 0));
    // Besides the data this is little: the log's segments are mapped, or else few.
    let before = client.number("used_memory");
    client.expect(&format!("CONFIG SET maxmemory {}; BGSAVE => +OK; +Background saving started", before * 10 / 7));
    for score in 1.. {
        write(&mut client, score * BATCH % KEYS, score);
        let used = client.number("used_memory") - client.number("mem_not_counted_for_evict");
        assert!(used < before * 13 / 10, "{used} bytes, against {before} before the save");
        if client.number("rdb_saves") == 1 {
            break;
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_filesystem_refuses_writes_until_there_is_room() {
    let dir = TempDir::new().unwrap();
    let Some((server, inside)) = Server::start_on_small_filesystem(dir.path(), "96m") else {
        return eprintln!("skipped: this system does not let a process mount a filesystem of its own");
    };
    let mut client = server.connect();
    let member = |number: usize| format!("{number:x<60000}");
    let mut call = |words: &[&str]| client.ask_bytes(&words.iter().map(|word| word.as_bytes()).collect::<Vec<_>>());
    (0..400).for_each(|number| assert_eq!(call(&["ZADD", "big", "0", &member(number)]), ":1"));
    assert_eq!([call(&["ZADD", "z", "1", "a", "2", "b", "3", "c"]), call(&["SAVE"])], [":3", "+OK"]);
    let mut ballast = File::create(inside.join("ballast")).unwrap();
    // The log may still be letting go of files.
    let mut fill = || while ballast.write_all(&[1; 4096]).is_ok() {};
    let mut score = 0;
    wait_until("an addition is refused", || {
        fill();
        score += 1;
        call(&["ZADD", "big", &score.to_string(), &member(0)]).starts_with("-MISCONF")
    });

    // Neither a transaction nor a script may keep its removal and lose its addition.
    let moving = "redis.call('ZREM', KEYS[1], 'a') return redis.pcall('ZADD', KEYS[1], 9, 'x')";
    let assert_all_refused = |client: &mut Client| {
        assert!(client.ask_bytes(&[b"EVAL", moving.as_bytes(), b"1", b"z"]).starts_with("-MISCONF"));
        assert!(
            client
                .ask("MULTI; ZREM z a; ZADD z 9 x; EXEC")
                .contains("-EXECABORT Transaction discarded because of: MISCONF")
        );
        assert_eq!(client.info("aof_last_write_status"), "err");
        client.expect(BOARD);
    };
    assert_eq!(call(&["ZREM", "z", "c"]), ":1");
    assert_all_refused(&mut server.connect());
    assert!(server.log().contains("refusing writes"));

    // Removals use up the room that was kept for them.
    let refusal = (0..400).map(|number| call(&["ZREM", "big", &member(number)])).find(|reply| reply != ":1");
    assert!(refusal.unwrap().starts_with("-MISCONF"));
    assert!(call(&["ZPOPMIN", "z"]).starts_with("-MISCONF"));
    assert_all_refused(&mut server.connect());

    ballast.set_len(0).unwrap();
    wait_until("the log has healed", || call(&["ZADD", "after", "1", "a"]) == ":1");
    let left = call(&["ZCARD", "big"]);
    client.await_info("aof_last_write_status", "ok");
    client.await_info("aof_rewrite_in_progress", 0);
    server.signal("STOP");
    let copy = TempDir::new().unwrap();
    assert!(
        std::process::Command::new("cp").arg("-R").arg(inside.join(".")).arg(copy.path()).status().unwrap().success()
    );
    Server::start_in(copy.path(), &[]).connect().expect(&format!("{BOARD}\nZCARD after; ZCARD big => :1; {left}"));
}
