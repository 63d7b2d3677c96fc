//! One client's load must not stop another's commands.

use std::thread::sleep;
use std::time::Duration;

use crate::harness::Server;

/// `heavy` runs for far longer than the test, on the server's only event loop if it is misjudged.
fn assert_others_go_on_during(heavy: &str, immediate_replies: usize) {
    let server = Server::start(&["--threads", "1"]);
    let [mut busy, mut writer, mut bystander] = [(); 3].map(|()| server.connect());
    busy.fill("big", 100_000);
    busy.send(heavy);
    (0..immediate_replies).for_each(|_| assert!(busy.reply().starts_with('+')));
    for round in 0..20 {
        sleep(Duration::from_millis(5));
        writer.send("ZADD big 1 m1");
        bystander.expect(&format!("ZSCORE big m7; ZRANK big m7; ZADD other 1 m{round} => 7; :7; :1"));
    }
    assert!(!busy.has_reply(), "the heavy command ended before the others were served");
}

#[test]
fn a_long_command_and_the_writers_of_its_key_hold_up_nobody_else() {
    assert_others_go_on_during(&format!("ZINTERCARD 1000{}", " big".repeat(1000)), 0);
}

#[test]
fn a_long_transaction_holds_up_nobody_else() {
    assert_others_go_on_during(&format!("MULTI;{} EXEC", "ZUNIONSTORE u 2 big big;".repeat(300)), 301);
}

#[test]
fn transactions_that_find_their_key_taken_run_exactly_once() {
    let server = Server::start(&["--threads", "4"]);
    // Light work, which nobody looks out for, and yet slow enough to hold the key for more than a moment.
    let request = format!("MULTI; ZINCRBY z 1 count;{} EXEC", "ZUNIONSTORE u 2 small small;".repeat(8));
    server.connect().fill("small", 50);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let mut client = server.connect();
                for _ in 0..200 {
                    assert!(client.ask(&request).ends_with(" :50]"));
                    client.ask("ZINCRBY z 1 count");
                }
            });
        }
    });
    server.connect().expect("ZSCORE z count => 3200");
}

#[test]
fn a_thousand_connections_are_served_together() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let server = Server::start(&["--threads", "2"]);
    let mut clients: Vec<_> = (0..1000).map(|_| server.connect()).collect();
    for round in 1..=5 {
        for (index, client) in clients.iter_mut().enumerate() {
            client.send(&format!("ZINCRBY z 1 m{index}; ZSCORE z m{index}"));
        }
        for client in &mut clients {
            assert_eq!([client.reply(), client.reply()], [round.to_string(), round.to_string()]);
        }
    }
    assert_eq!(clients[0].info("connected_clients"), "1000");
}
