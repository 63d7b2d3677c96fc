//! Replication between zstore servers. `compat/` mixes in real Redis, Valkey and Sentinel.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, UNIX_EPOCH};

use tempfile::TempDir;
use zstore::{Store, rdb};

use crate::harness::{Client, PATIENCE, Server, wait_until};
use crate::parser_laws::encode;

const READONLY: &str = "-READONLY You can't write against a read only replica.";

fn address(server: &Server) -> String {
    server.addresses()[0].replace(':', " ")
}

fn replica_of(primary: &Server) -> (Server, Client) {
    let replica = Server::start(&["--replicaof", &address(primary)]);
    let mut client = replica.connect();
    client.await_info("master_link_status", "up");
    (replica, client)
}

#[test]
fn a_replica_serves_reads_and_refuses_every_way_to_write() {
    let primary = Server::start(&[]);
    let mut writer = primary.connect();
    writer.fill("old", 300);
    let (_replica, mut reader) = replica_of(&primary);
    writer.expect("ZADD new 1 a; WAIT 1 0 => :1; :1");
    reader.expect("ZCARD old; ZSCORE new a; MULTI; ZCARD new; EXEC => :300; 1; +OK; +QUEUED; [:1]");
    for write in ["ZADD new 2 b", "DEL new", "BZPOPMIN new 0", "FLUSHALL", "PERSIST new"] {
        assert_eq!(reader.ask(write), READONLY);
    }
    assert!(reader.ask("EVAL return(redis.call('DEL',KEYS[1])) 1 new").starts_with(READONLY));
    reader.expect("EVAL return(redis.call('ZCARD',KEYS[1])) 1 new => :1");
}

#[test]
fn transactions_appear_whole() {
    let primary = Server::start(&[]);
    let (mut writer, (_replica, mut reader)) = (primary.connect(), replica_of(&primary));
    writer.expect("ZADD a 0 m; ZADD b 0 m; WAIT 1 0 => :1; :1; :1");
    std::thread::scope(|threads| {
        threads.spawn(|| (0..2000).for_each(|_| _ = writer.ask("MULTI; ZINCRBY a 1 m; ZINCRBY b -1 m; EXEC")));
        while reader.ask("ZSCORE a m") != "2000" {
            reader.expect("ZUNION 2 a b WITHSCORES => [m 0]");
        }
    });
}

#[test]
fn min_replicas_to_write_goes_by_the_replicas_in_touch() {
    let primary = Server::start(&["--min-replicas-to-write", "1", "--min-replicas-max-lag", "2"]);
    let mut writer = primary.connect();
    let mut is_refused = || writer.ask("ZADD k 1 a").starts_with("-NOREPLICAS");
    assert!(is_refused());
    let (replica, _) = replica_of(&primary);
    wait_until("writes are taken", || !is_refused());
    replica.signal("STOP");
    wait_until("writes are refused", is_refused);
    primary.connect().expect("CONFIG SET min-replicas-to-write 0; ZADD k 2 b; WAIT 1 50 => +OK; :1; :0");
}

#[test]
fn a_replica_that_falls_behind_is_dropped_and_syncs_again() {
    let primary = Server::start(&["--repl-backlog-size", "16kb", "--replica-buffer-limit", "1mb"]);
    let (mut writer, (replica, mut reader)) = (primary.connect(), replica_of(&primary));
    replica.signal("STOP");
    let (member, mut score) = (vec![b'x'; 100_000], 0);
    wait_until("it is dropped", || {
        score += 1;
        writer.ask_bytes(&[b"ZADD", b"k", score.to_string().as_bytes(), &member]);
        primary.log().contains("replica-buffer-limit")
    });
    assert!(writer.number("repl_backlog_histlen") <= 32 << 10);
    replica.signal("CONT");
    writer.expect("WAIT 1 0 => :1");
    assert_eq!(reader.ask(&format!("ZCOUNT k {score} {score}")), ":1");
    assert_eq!(writer.number("sync_full"), 2);
}

#[test]
fn a_planned_switch_loses_nothing_and_needs_no_full_sync() {
    let old = Server::start(&[]);
    let ((new, mut promoted), (_other, mut other)) = (replica_of(&old), replica_of(&old));
    let [mut control, mut held, mut queued, mut blocked] = [(); 4].map(|()| old.connect());
    blocked.send("BZPOPMIN jobs 0");
    control.await_info("blocked_clients", 1);
    queued.ask("MULTI; ZADD k 9 queued");
    control.expect("ZADD k 1 a; CLIENT PAUSE 600000 WRITE; ZCARD k; WAIT 2 0 => :1; +OK; :1; :2");
    held.send("ZADD k 2 held");
    queued.send("EXEC");
    promoted.expect("REPLICAOF NO ONE; ZADD jobs 1 job => +OK; :1");
    control.expect("PUBLISH __sentinel__:hello again => :0");
    let follow = format!("REPLICAOF {}", address(&new));
    assert_eq!([other.ask(&follow), control.ask(&follow), control.ask("CLIENT UNPAUSE")], ["+OK"; 3]);
    assert_eq!(held.reply(), READONLY);
    assert!(queued.reply().contains("READONLY"));
    assert!(blocked.reply().starts_with("-UNBLOCKED"));
    promoted.expect("WAIT 2 0 => :2");
    assert_eq!((promoted.number("sync_full"), promoted.number("sync_partial_ok")), (0, 2));
    for client in [&mut control, &mut other, &mut promoted] {
        client.expect("ZRANGE k 0 -1; ZCARD jobs => [a]; :1");
    }
}

#[test]
fn an_old_primary_with_writes_of_its_own_takes_a_full_sync() {
    let old = Server::start(&[]);
    let (mut demoted, (new, mut promoted)) = (old.connect(), replica_of(&old));
    promoted.expect("REPLICAOF NO ONE; ZADD k 1 kept => +OK; :1");
    demoted.ask(&format!("ZADD k 1 lost; REPLICAOF {}", address(&new)));
    promoted.expect("WAIT 1 0 => :1");
    demoted.expect("ZRANGE k 0 -1 => [kept]");
}

#[test]
fn a_killed_server_remembers_its_data_and_its_role_until_the_flag_changes() {
    let (primary, other, dir) = (Server::start(&[]), Server::start(&[]), TempDir::new().unwrap());
    let (flags, mut writer) = (["--replicaof", &address(&primary)], primary.connect());
    writer.ask("ZADD k 1 synced");
    let replica = Server::start_in(dir.path(), &flags);
    writer.expect("WAIT 1 0; ZADD k 2 streamed; WAIT 1 0 => :1; :1; :1");
    replica.connect().expect("REPLICAOF NO ONE => +OK");
    drop(replica);
    let mut client;
    for (flags, role) in [(flags, "master"), (["--replicaof", &address(&other)], "slave")] {
        let server = Server::start_in(dir.path(), &flags);
        client = server.connect();
        assert_eq!(client.info("role"), role);
        if role == "master" {
            client.expect("ZRANGE k 0 -1 => [synced streamed]");
        }
    }
}

#[test]
fn a_wrong_password_is_reported_and_can_be_mended() {
    let primary = Server::start(&["--requirepass", "secret"]);
    let replica = Server::start(&["--replicaof", &address(&primary), "--masterauth", "guess"]);
    let mut client = replica.connect();
    wait_until("it is reported", || client.ask("INFO replication").contains("WRONGPASS"));
    client.ask("CONFIG SET slowlog-log-slower-than 0");
    client.expect("CONFIG SET masterauth secret; CONFIG GET masterauth => +OK; []");
    assert!(client.ask("SLOWLOG GET").contains("masterauth (redacted)"));
    client.await_info("master_link_status", "up");
    assert!(!replica.log().contains("guess"));
}

#[test]
fn a_shutdown_waits_for_the_replicas() {
    let mut primary = Server::start(&[]);
    let (mut writer, (_replica, mut reader)) = (primary.connect(), replica_of(&primary));
    writer.expect("WAIT 1 0 => :1");
    writer.send("ZADD k 1 last; SHUTDOWN");
    assert!(primary.exit_status().success());
    wait_until("the write has come", || reader.ask("ZCARD k") == ":1");
}

#[test]
fn several_shutdowns_that_wait_for_a_replica_end_the_server() {
    let mut primary = Server::start(&["--threads", "1"]);
    let ([mut first, mut second, mut control], (replica, _)) =
        ([(); 3].map(|()| primary.connect()), replica_of(&primary));
    control.expect("WAIT 1 0 => :1");
    replica.signal("STOP");
    control.ask("ZADD k 1 last");
    first.send("SHUTDOWN");
    second.send("SHUTDOWN");
    primary.signal("TERM");
    wait_until("the signal has come", || primary.log().contains("received a signal"));
    replica.signal("CONT");
    assert!(primary.exit_status().success());
}

/// A Redis that is a replica itself sends no SELECT after its file.
#[test]
fn a_stream_that_starts_in_another_database_is_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let replica = Server::start(&["--replicaof", &format!("127.0.0.1 {}", listener.local_addr().unwrap().port())]);
    let file = b"REDIS0011\xfa\x0erepl-stream-db\xc0\x05\xff\0\0\0\0\0\0\0\0";
    let header = format!("+FULLRESYNC {} 0\r\n${}\r\n", "a".repeat(40), file.len());
    let (mut link, mut client) = (accept_replica(&listener), replica.connect());
    link.write_all(&[header.as_bytes(), file, &encode(&["ZADD", "k", "1", "a"])].concat()).unwrap();
    client.await_info("master_link_stopped", 1);
    assert!(client.info("master_link_error").contains("outside database 0"));
    client.expect("DBSIZE => :0");
}

/// Plays a primary, up to its answer to PSYNC.
fn accept_replica(listener: &TcpListener) -> TcpStream {
    let (mut stream, _) = listener.accept().unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map(Result::unwrap);
    loop {
        let words: usize = lines.next().unwrap()[1..].parse().unwrap();
        if lines.by_ref().take(2 * words).collect::<Vec<_>>()[1] == "PSYNC" {
            return stream;
        }
        stream.write_all(b"+OK\r\n").unwrap();
    }
}

#[test]
fn half_a_sync_or_transaction_changes_nothing_and_only_the_primary_removes_an_expired_key() {
    let (listener, replica) = (TcpListener::bind("127.0.0.1:0").unwrap(), Server::start(&[]));
    let mut client = replica.connect();
    client.ask(&format!("ZADD old 1 a; REPLICAOF 127.0.0.1 {}", listener.local_addr().unwrap().port()));
    let (store, mut file) = (Store::with_clock(zstore::ManualClock::new(UNIX_EPOCH)), Vec::new());
    store.zadd("expired", "a", 1.0).unwrap();
    store.expire("expired", Duration::from_secs(1));
    rdb::save_to(&store, &mut file, |_| ()).unwrap();
    let sync = [format!("+FULLRESYNC {} 0\r\n\n${}\r\n", "a".repeat(40), file.len()).as_bytes(), &file].concat();
    let commands = |text: &str| text.split(';').flat_map(|line| encode(&Vec::from_iter(line.split(' ')))).collect();
    let (half, rest): (Vec<_>, Vec<_>) = (commands("MULTI;ZADD expired 2 b"), commands("PERSIST expired;EXEC"));

    accept_replica(&listener).write_all(&sync[..sync.len() - 1]).unwrap();
    let mut link = accept_replica(&listener);
    client.expect("KEYS * => [old]");
    link.write_all(&[&sync[..], &half].concat()).unwrap();
    client.await_info("master_link_status", "up");
    client.expect("KEYS *; ZCARD expired; DBSIZE => []; :0; :1");
    drop(link);
    let mut link = accept_replica(&listener);
    assert_eq!(client.number("slave_repl_offset"), 0);
    link.write_all(&[format!("+CONTINUE {}\r\n", "a".repeat(40)).as_bytes(), &half, &rest].concat()).unwrap();
    client.await_info("slave_repl_offset", half.len() + rest.len());
    client.expect("ZRANGE expired 0 -1 => [a b]");
}
