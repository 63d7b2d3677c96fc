use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Output;
use std::thread;

use tempfile::TempDir;

use crate::harness::{Server, program, wait_until};

fn saved_board() -> TempDir {
    let dir = TempDir::new().unwrap();
    Server::start_in(dir.path(), &[]).connect().expect("ZADD z 1 a 2 b; SAVE => :2; +OK");
    dir
}

/// Looks at the dump alone, as the log would make up for a save that is missing.
fn assert_holds_board(dir: &Path) {
    let copy = TempDir::new().unwrap();
    fs::copy(dir.join("dump.rdb"), copy.path().join("dump.rdb")).unwrap();
    Server::start_in(copy.path(), &[]).connect().expect("ZRANGE z 0 -1 WITHSCORES => [a 1 b 2]");
}

#[test]
fn every_way_of_stopping_saves_and_exits_zero() {
    for way in ["TERM", "INT", "SHUTDOWN"] {
        let dir = TempDir::new().unwrap();
        let mut server = Server::start_in(dir.path(), &[]);
        let mut client = server.connect();
        client.expect("ZADD z 1 a 2 b => :2");
        if way == "SHUTDOWN" {
            client.send(way)
        } else {
            server.signal(way)
        }
        assert!(server.exit_status().success());
        assert_holds_board(dir.path());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_is_lost_when_no_thread_can_be_started() {
    let dir = TempDir::new().unwrap();
    let mut server = Server::start_unable_to_add_threads(dir.path());
    let mut client = server.connect();
    // Longer than an unused worker lives.
    thread::sleep(std::time::Duration::from_secs(11));
    client.expect("FLUSHALL; ZADD z 1 a 2 b => +OK; :2");
    server.signal("TERM");
    assert!(server.exit_status().success());
    assert_holds_board(dir.path());
}

#[test]
fn a_write_acknowledged_during_a_shutdown_is_saved() {
    let dir = TempDir::new().unwrap();
    let mut server = Server::start_in(dir.path(), &["--threads", "2", "--appendonly", "no"]);
    let (mut observer, writer) = (server.connect(), server.connect());
    let acknowledged = thread::scope(|scope| {
        let writing = scope.spawn(|| {
            let mut replies = BufReader::new(writer.stream()).lines();
            let write = |index: &usize| {
                writer.stream().write_all(format!("ZADD z 0 m{index}\n").as_bytes()).is_ok()
                    && matches!(replies.next(), Some(Ok(reply)) if reply == ":1")
            };
            (0..).take_while(write).count()
        });
        wait_until("the writer is under way", || observer.ask("ZSCORE z m50") == "0");
        server.signal("TERM");
        writing.join().unwrap()
    });
    assert!(server.exit_status().success());
    Server::start_in(dir.path(), &[]).connect().expect(&format!("ZSCORE z m{} => 0", acknowledged - 1));
}

#[test]
fn rules_and_bgsave_save_without_a_shutdown() {
    for (rules, request) in [("1 1", "PING"), ("", "BGSAVE"), ("", "MULTI; BGSAVE; EXEC")] {
        let dir = TempDir::new().unwrap();
        let server = Server::start_in(dir.path(), &["--save", rules]);
        let mut client = server.connect();
        client.ask(&format!("ZADD z 1 a 2 b; {request}"));
        client.await_info("rdb_saves", 1);
        assert_eq!(client.info("rdb_changes_since_last_save"), "0");
        drop(server);
        assert_holds_board(dir.path());
    }
}

#[test]
fn nothing_is_written_when_saving_is_off() {
    for (flags, request) in [(&["--save", ""][..], "SHUTDOWN"), (&["--appendonly", "no"], "SHUTDOWN NOSAVE")] {
        let dir = TempDir::new().unwrap();
        let mut server = Server::start_in(dir.path(), flags);
        let mut client = server.connect();
        client.send(&format!("ZADD z 1 a; {request}"));
        assert!(server.exit_status().success());
        assert_eq!(fs::read_dir(&dir).unwrap().count(), usize::from(dir.path().join("zstore.lock").exists()));
        assert_eq!(dir.path().join("zstore.lock").exists(), flags[0] == "--appendonly");
    }
}

#[test]
fn a_failed_save_shows_and_stops_a_shutdown() {
    let dir = TempDir::new().unwrap();
    let mut server = Server::start_in(dir.path(), &[]);
    let mut client = server.connect();
    // No file can be renamed over a folder.
    let obstacle = dir.path().join("dump.rdb");
    fs::create_dir(&obstacle).unwrap();
    client.expect("ZADD z 1 a 2 b; BGSAVE => :2; +Background saving started");
    client.await_info("rdb_last_bgsave_status", "err");
    server.signal("TERM");
    wait_until("the refusal is logged", || server.log().contains("not shutting down"));
    assert!(client.ask("SHUTDOWN").starts_with("-ERR Errors trying to SHUTDOWN"));

    fs::remove_dir(&obstacle).unwrap();
    client.send("SHUTDOWN");
    assert!(server.exit_status().success());
    assert_holds_board(dir.path());
}

#[test]
fn a_damaged_dump_stops_the_start_and_stays_as_it_is() {
    let dir = saved_board();
    let dump = dir.path().join("dump.rdb");
    let mut bytes = fs::read(&dump).unwrap();
    bytes.truncate(bytes.len() - 12);
    fs::write(&dump, &bytes).unwrap();
    Server::start_in(dir.path(), &[]).assert_fails_with("cannot load");
    assert_eq!(fs::read(&dump).unwrap(), bytes);
}

#[test]
fn a_folder_must_exist_and_be_free() {
    let dir = TempDir::new().unwrap();
    let first = Server::start_in(dir.path(), &[]);
    first.connect();
    Server::start_in(dir.path(), &[]).assert_fails_with("in use by another");
    Server::start_in(&dir.path().join("typo"), &[]).assert_fails_with("cannot use the folder");

    let unsaved = Server::spawn(program().current_dir(&dir).args(["--save", ""]));
    assert!(unsaved.connect().ask("SAVE").contains("in use by another"));
}

#[test]
fn restore_takes_what_dump_gives_and_nothing_damaged() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.fill("z", 5000);
    client.send("DUMP z");
    let payload = client.bulk();
    assert_eq!(client.ask_bytes(&[b"RESTORE", b"y", b"5000000000000", &payload, b"ABSTTL"]), "+OK");
    assert!(client.ask_bytes(&[b"RESTORE", b"y", b"0", &payload]).starts_with("-BUSYKEY"));
    assert!(client.ask_bytes(&[b"RESTORE", b"y", b"0", &payload[1..], b"REPLACE"]).contains("checksum"));
    client.expect("ZINTERCARD 2 y z; ZSCORE y m77; EXPIRETIME y; DUMP x => :5000; 77; :5000000000; $-1");
}

fn import(source: &Path, dir: &Path, flags: &[&str]) -> Output {
    program().arg("import").arg(source).arg("--dir").arg(dir).args(flags).output().unwrap()
}

#[test]
fn a_mixed_dump_is_refused_at_start_and_import_takes_its_sorted_sets() {
    // A string `s`, the board in the plain encoding, and a checksum of zero, which means none.
    let board = [&b"\x05\x01z\x02\x01a"[..], &1_f64.to_le_bytes(), b"\x01b", &2_f64.to_le_bytes()].concat();
    let mixed = [&b"REDIS0011\xfe\x00\x00\x01s\x01v"[..], &board, b"\xff\0\0\0\0\0\0\0\0"].concat();
    let from = TempDir::new().unwrap();
    let (source, to) = (from.path().join("dump.rdb"), from.path().join("new"));
    fs::write(&source, &mixed).unwrap();
    Server::start_in(from.path(), &[]).assert_fails_with("zstore-server import");

    let report = String::from_utf8(import(&source, &to, &[]).stdout).unwrap();
    assert!(report.contains("Imported 1 ") && report.contains("1 of type string"), "{report}");
    assert_holds_board(&to);

    assert!(!import(&source, &to, &[]).status.success());
    assert!(import(&source, &to, &["--replace"]).status.success());
    assert!(!import(&source, from.path(), &["--replace"]).status.success());
    assert_eq!(fs::read(&source).unwrap(), mixed);
}
