use std::io::{ErrorKind, Write};
use std::time::Duration;

use crate::harness::{Server, wait_until};

#[test]
fn past_maxmemory_only_growth_is_refused_and_only_until_there_is_room() {
    let server = Server::start(&["--maxmemory", "8mb"]);
    let mut client = server.connect();
    let padding = "x".repeat(50_000);
    let refusal =
        (0..1000).map(|index| client.ask(&format!("ZADD z {index} {index}{padding}"))).find(|reply| reply != ":1");
    assert_eq!(refusal.unwrap(), "-OOM command not allowed when used memory > 'maxmemory'.");
    client.expect("ZCOUNT z 0 9; ZREMRANGEBYRANK z 0 0; DEL z => :10; :1; :1");
    wait_until("growth is allowed again", || client.ask("ZADD z 1 a") == ":1");
}

#[test]
fn clients_past_maxclients_are_turned_away() {
    let server = Server::start(&["--maxclients", "1"]);
    let mut first = server.connect();
    first.expect("PING => +PONG");
    assert_eq!(server.connect().reply(), "-ERR max number of clients reached");
    first.expect("CONFIG SET maxclients 2 => +OK");
    server.connect().expect("PING => +PONG");
}

#[test]
fn a_client_that_never_reads_is_stopped_before_memory_grows() {
    let server = Server::start(&[]);
    let (mut observer, deaf) = (server.connect(), server.connect());
    observer.fill("z", 1000);
    deaf.stream().set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let requests = "ZRANGE z 0 -1\r\n".repeat(70_000);
    let stall = (0..200).find_map(|_| deaf.stream().write_all(requests.as_bytes()).err());
    assert_eq!(stall.expect("the server took 200 MB of requests").kind(), ErrorKind::WouldBlock);
    assert!(observer.info("used_memory").parse::<usize>().unwrap() < 128 << 20);
}

#[test]
fn a_pipeline_sent_whole_before_any_read_does_not_deadlock() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let word = "w".repeat(10_000);
    client.send_bytes(format!("ECHO {word}\r\n").repeat(3000));
    (0..3000).for_each(|_| assert_eq!(client.reply(), word));
}

#[test]
fn an_oversized_reply_is_refused_but_popped_members_are_not_lost() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let member = "m".repeat(2 << 20);
    client.expect(&format!("CONFIG SET max-reply-size 1mb; ZADD z 1 {member} => +OK; :1"));
    assert!(client.ask("ZRANGE z 0 -1").starts_with("-ERR reply is longer than the limit"));
    assert!(client.ask("ZPOPMIN z") == format!("[{member} 1]"));
}

#[test]
fn absurd_counts_and_patterns_end_at_once() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.expect(&format!("ZADD z 1 {}; ZSCAN z 0 MATCH {}b => :1; [0 []]", "a".repeat(60), "a*".repeat(30)));
    assert!(client.ask("ZRANDMEMBER z -4611686018427387904").contains("exceeds the limit"));
    assert!(client.ask(&format!("KEYS {}", "?".repeat(200_000))).contains("longer than the limit"));
    client.expect(&format!("ZADD z 1 {} => :1", "a".repeat(1 << 20)));
    assert!(client.ask(&format!("ZSCAN z 0 MATCH *{}b*", "?".repeat(100_000))).contains("pattern is too long"));
}

#[test]
fn a_transaction_past_its_limit_is_refused_whole() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.expect("MULTI => +OK");
    for _ in 0..16 {
        client.send_bytes("DEL z\n".repeat(1 << 16));
        (0..1 << 16).for_each(|_| assert_eq!(client.reply(), "+QUEUED"));
    }
    assert!(client.ask("DEL z").starts_with("-ERR a transaction holds at most"));
    assert!(client.ask("EXEC").starts_with("-EXECABORT"));
}
