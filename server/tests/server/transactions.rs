use std::thread;

use crate::harness::Server;

#[test]
fn a_refused_command_spoils_exec_but_a_failed_one_does_not() {
    Server::start(&[]).connect().expect(
        "MULTI; ZADD z 1 a; ZCARD => +OK; +QUEUED; -ERR wrong number of arguments for 'zcard' command
        EXEC; EXISTS z => -EXECABORT Transaction discarded because of previous errors.; :0
        MULTI; ZADD z x a; ZADD z 1 a; EXEC => +OK; +QUEUED; +QUEUED; [-ERR value is not a valid float :1]
        MULTI; DEL z; DISCARD; EXEC; ZCARD z => +OK; +QUEUED; +OK; -ERR EXEC without MULTI; :1
        MULTI; FLUSHALL; BZPOPMIN z 0; DBSIZE; EXEC => +OK; +QUEUED; +QUEUED; +QUEUED; [+OK *-1 :0]",
    );
}

#[test]
fn watch_cancels_exec_only_after_a_change() {
    let server = Server::start(&[]);
    let (mut client, mut other) = (server.connect(), server.connect());
    client.expect("WATCH z; MULTI; ZADD z 1 a; EXEC; WATCH z => +OK; +OK; +QUEUED; [:1]; +OK");
    other.expect("ZADD z 2 a => :0");
    client.expect("MULTI; DEL z; EXEC; WATCH z; UNWATCH => +OK; +QUEUED; *-1; +OK; +OK");
    other.expect("ZADD z 3 a => :0");
    client.expect("MULTI; ZSCORE z a; EXEC => +OK; +QUEUED; [3]");
}

#[test]
fn an_exec_that_turns_out_heavy_takes_effect_once() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.fill("big", 10_000);
    client.ask("WATCH n; MULTI; ZINCRBY n 1 a; ZUNIONSTORE u 1 big");
    client.expect("EXEC; ZSCORE n a => [1 :10000]; 1");
}

#[test]
fn concurrent_transactions_are_never_seen_in_part() {
    let server = Server::start(&["--threads", "4"]);
    server.connect().expect("ZADD a 0 m; ZADD b 0 m => :1; :1");
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mut client = server.connect();
                for _ in 0..200 {
                    client.ask("MULTI; ZINCRBY a 1 m; ZINCRBY b -1 m; EXEC");
                    client.expect("ZUNION 2 a b WITHSCORES => [m 0]");
                }
            });
        }
    });
    server.connect().expect("ZSCORE a m => 800");
}
