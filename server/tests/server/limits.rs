use std::io::{ErrorKind, Read, Write};

use crate::harness::{Server, wait_until};
use crate::parser_laws::encode;

const MIB: usize = 1 << 20;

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
fn a_client_that_never_reads_is_closed_at_its_limit_and_the_log_says_why() {
    let server = Server::start(&["--max-pipeline-size", "16mb"]);
    let (mut observer, deaf) = (server.connect(), server.connect());
    observer.fill("z", 1000);
    let requests = "ZRANGE z 0 -1\r\n".repeat(70_000);
    let end = (0..200).find_map(|_| deaf.stream().write_all(requests.as_bytes()).err());
    let end = end.expect("the server took 200 MB of requests").kind();
    assert!(matches!(end, ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{end}");
    assert!(server.log().contains("limit of 16777216 bytes (max-pipeline-size)"));
    assert!(observer.number("used_memory_peak") < 128 * MIB);
}

#[test]
fn a_long_pipeline_sent_whole_before_any_read_completes() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.expect("ZADD board 1 Ada 2 John => :2");
    client.send_bytes(encode(&["ZREVRANGE", "board", "0", "9", "WITHSCORES"]).repeat(1_200_000));
    let expected = encode(&["John", "2", "Ada", "1"]).repeat(1_200_000);
    let mut replies = vec![0; expected.len()];
    client.stream().read_exact(&mut replies).unwrap();
    assert!(replies == expected);
}

#[test]
fn heavy_commands_at_one_time_overshoot_maxmemory_by_one_at_most() {
    let server = Server::start(&[]);
    let mut observer = server.connect();
    let empty = observer.number("used_memory");
    observer.fill("big", 100_000);
    let limit = empty + observer.ask("MEMORY USAGE big")[1..].parse::<usize>().unwrap() * 3 / 2;
    wait_until("there is room", || observer.number("used_memory") + MIB < limit);
    observer.expect(&format!("CONFIG SET maxmemory {limit} => +OK"));
    let mut clients: Vec<_> = (0..20).map(|_| server.connect()).collect();
    // This holds the source for a second or two, so that all the unions arrive before any allocates.
    let script = "local last = redis.call('TIME')[1] + 2 while redis.call('TIME')[1] + 0 < last do end";
    observer.send_bytes(encode(&["EVAL", script, "1", "big"]));
    std::thread::sleep(std::time::Duration::from_millis(200));
    for (index, client) in clients.iter_mut().enumerate() {
        let union = format!("ZUNIONSTORE u{index} 2 big big");
        client.send(&match index % 3 {
            0 => format!("PING; PING; {union}"),
            1 => format!("MULTI; {union}; EXEC"),
            _ => format!("PING; PING; EVAL return(redis.call(unpack(ARGV))) 2 u{index} big {union}"),
        });
    }
    let replies: Vec<_> = clients.iter_mut().map(|client| [(); 3].map(|()| client.reply()).concat()).collect();
    assert_eq!(replies.iter().filter(|reply| reply.contains(":100000")).count(), 1, "{replies:?}");
    assert_eq!(replies.iter().filter(|reply| reply.contains("OOM")).count(), 19);
}

#[test]
fn idle_clients_hold_no_buffers() {
    let server = Server::start(&["--threads", "1"]);
    let mut observer = server.connect();
    let (word, before) = ("w".repeat(263 << 10), observer.number("used_memory"));
    let mut clients: Vec<_> = (0..200).map(|_| server.connect()).collect();
    clients.iter_mut().for_each(|client| assert!(client.ask_bytes(&[b"ECHO", word.as_bytes()]) == word));
    wait_until("the buffers are freed", || observer.number("used_memory") < before + 2 * MIB);
}

#[test]
#[cfg(target_os = "linux")]
fn the_memory_of_expired_keys_goes_back_to_the_system_without_traffic() {
    let server = Server::start(&["--threads", "2"]);
    let mut client = server.connect();
    let (before, member) = (client.number("used_memory_rss"), "m".repeat(60));
    for round in 0..200 {
        let add = |index| format!("ZADD k{round}:{index} 1 a{member} 2 b{member} 3 c{member}\n");
        client.send_bytes((0..1000).map(add).collect::<String>());
        (0..1000).for_each(|_| assert_eq!(client.reply(), ":3"));
    }
    let grown = client.number("used_memory_rss") - before;
    assert!(grown > 30 * MIB);
    // So soon that the event loop and the janitor free blocks of the same pages.
    for round in 0..200 {
        client.send_bytes((0..1000).map(|index| format!("PEXPIRE k{round}:{index} 20\n")).collect::<String>());
        (0..1000).for_each(|_| assert_eq!(client.reply(), ":1"));
    }
    wait_until("the memory is returned", || server.memory("VmRSS") < before + grown / 2);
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
