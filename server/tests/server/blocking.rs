use std::collections::BTreeSet;
use std::thread;

use crate::harness::{Client, Server};

/// Blocks one new client in each request, in order.
fn block<const N: usize>(server: &Server, requests: [&str; N]) -> [Client; N] {
    let (mut observer, mut blocked) = (server.connect(), 0);
    requests.map(|request| {
        let mut client = server.connect();
        client.send(request);
        blocked += 1;
        observer.await_info("blocked_clients", blocked);
        client
    })
}

#[test]
fn blocked_clients_are_served_in_arrival_order() {
    let server = Server::start(&["--threads", "2"]);
    let waiters = block(&server, ["BZPOPMIN q 0", "BZMPOP 0 2 other q MIN COUNT 2", "BZPOPMIN q 0"]);
    server.connect().expect("ZADD q 1 a 2 b 3 c 4 d => :4");
    assert_eq!(waiters.map(|mut waiter| waiter.reply()), ["[q a 1]", "[q [[b 2] [c 3]]]", "[q d 4]"]);
}

#[test]
fn a_writers_next_command_does_not_overtake_a_blocked_client() {
    let server = Server::start(&["--threads", "1"]);
    let [mut waiter] = block(&server, ["BZPOPMIN q 0; PING"]);
    server.connect().expect("ZADD q 1 a; ZPOPMIN q => :1; []");
    assert_eq!([waiter.reply(), waiter.reply()], ["[q a 1]", "+PONG"]);
}

#[test]
fn blocked_clients_see_only_the_end_of_a_transaction() {
    let server = Server::start(&[]);
    let [mut waiter] = block(&server, ["BZPOPMIN q 0"]);
    server.connect().ask("MULTI; ZADD q 1 gone; DEL q; EXEC; MULTI; ZADD q 2 b; ZADD q 1 a; EXEC");
    assert_eq!(waiter.reply(), "[q a 1]");
}

#[test]
fn a_client_that_leaves_takes_no_member() {
    let server = Server::start(&[]);
    let [leaver, mut stayer] = block(&server, ["BZPOPMIN q 0; PING", "BZPOPMIN q 0"]);
    drop(leaver);
    let mut writer = server.connect();
    writer.await_info("blocked_clients", 1);
    writer.expect("ZADD q 1 a 2 b => :2");
    assert_eq!(stayer.reply(), "[q a 1]");
    writer.expect("ZRANGE q 0 -1 => [b]");
}

#[test]
fn a_wait_ends_by_timeout_or_client_unblock() {
    let server = Server::start(&[]);
    let [mut waiter] = block(&server, ["CLIENT ID; BZPOPMIN q 0"]);
    let id = waiter.reply()[1..].to_owned();
    server.connect().expect(&format!("BZPOPMAX q 0.01; CLIENT UNBLOCK {id} ERROR => *-1; :1"));
    assert_eq!(waiter.reply(), "-UNBLOCKED client unblocked via CLIENT UNBLOCK");
}

#[test]
fn each_job_reaches_exactly_one_worker() {
    let server = Server::start(&["--threads", "3"]);
    let jobs: BTreeSet<_> = thread::scope(|scope| {
        let work = || {
            let mut worker = server.connect();
            (0..100).map(|_| worker.ask("BZPOPMIN q 0")).collect::<Vec<_>>()
        };
        let workers: Vec<_> = (0..5).map(|_| scope.spawn(work)).collect();
        let mut producer = server.connect();
        (0..500).for_each(|job| producer.expect(&format!("ZADD q {job} j{job} => :1")));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert_eq!(jobs, (0..500).map(|job| format!("[q j{job} {job}]")).collect());
}
