use std::collections::BTreeSet;
use std::net::Shutdown;

use crate::harness::{Server, wait_until};

const SORTED_SETS: &str = "
    ZADD z 1 a 2 b 3 c; zadd z CH GT 0 a 5 c; ZADD z NX INCR 1 a; ZINCRBY z 0.5 a => :3; :1; $-1; 1.5
    ZSCORE z a; ZMSCORE z b x; ZCARD z; ZRANK z c; ZREVRANK z c WITHSCORE => 1.5; [2 $-1]; :3; :2; [:0 5]
    ZRANGE z 0 -1 WITHSCORES; ZREVRANGE z 0 1; ZRANGE z +inf (1.5 BYSCORE REV LIMIT 1 5 => [a 1.5 b 2 c 5]; [c b]; [b]
    ZRANGEBYSCORE z 2 5; ZREVRANGEBYSCORE z 5 2 LIMIT -1 1; ZCOUNT z (1.5 inf => [b c]; []; :2
    ZADD l 0 a 0 b 0 c 0 d; ZRANGEBYLEX l (a [c; ZREVRANGEBYLEX l + [c; ZLEXCOUNT l - + => :4; [b c]; [d c]; :4
    ZUNION 2 z l WEIGHTS 2 1 AGGREGATE MAX WITHSCORES; ZINTER 2 z l; ZDIFF 2 l z => [d 0 a 3 b 4 c 10]; [a b c]; [d]
    ZUNIONSTORE u 2 z l; ZINTERSTORE i 2 z l; ZDIFFSTORE d 2 l z; ZINTERCARD 2 z l LIMIT 2 => :4; :3; :1; :2
    ZRANGESTORE r z 0 1; ZRANDMEMBER d; ZRANDMEMBER d -2 WITHSCORES => :2; d; [d 0 d 0]
    ZREMRANGEBYLEX l - [a; ZREMRANGEBYRANK l 0 0; ZREMRANGEBYSCORE l 1 2; ZREM l c x => :1; :1; :0; :1
    ZPOPMIN u; ZPOPMAX u 1; ZMPOP 2 x u MIN COUNT 1 => [d 0]; [c 5]; [u [[a 1.5]]]
    BZPOPMAX x u 0; ZMPOP 1 u MAX => [u b 2]; *-1
    ZSCAN z 0 MATCH [ab]; ZSCAN z 0 NOSCORES; ZSCAN x 0 COUNT 0 => [0 [a 1.5 b 2]]; [0 [a b c]]; [0 []]
    ZADD z 1 n nan m; ZSCORE z n; ZSCAN z -1 => -ERR value is not a valid float; $-1; -ERR invalid cursor
    ZADD z inf a; ZINCRBY z -inf a => :0; -ERR resulting score is not a number (NaN)";

#[test]
fn sorted_set_commands_have_redis_shapes() {
    Server::start(&[]).connect().expect(SORTED_SETS);
}

#[test]
fn commands_answer_alike_inside_exec() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    for line in SORTED_SETS.trim().lines() {
        let (requests, replies) = line.split_once(" => ").unwrap();
        client.ask(&format!("MULTI; {requests}"));
        assert_eq!(client.ask("EXEC"), format!("[{}]", replies.replace(';', "")));
    }
}

#[test]
fn resp3_has_doubles_pairs_and_nulls() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    assert!(client.ask("HELLO 3").starts_with("{server redis version 8.8.0 proto :3 "));
    client.expect(
        "ZADD z 1 a 2 b 3 c; ZSCORE z a; ZSCORE z x; ZRANGE z 0 0 WITHSCORES => :3; ,1; _; [[a ,1]]
        ZSCAN z 0 MATCH a; ZPOPMIN z; ZPOPMIN z 1; BZPOPMIN x 0.001 => [0 [a 1]]; [a ,1]; [[b ,2]]; _
        CONFIG GET appendonly; RESET; ZSCORE z c => {appendonly no}; +RESET; 3",
    );
}

#[test]
fn keys_move_and_expire() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.expect(
        "ZADD a 1 m; COPY a b; COPY a b; RENAMENX a b; RENAME a c; RENAME a c => :1; :1; :0; :0; +OK; -ERR no such key
        TYPE c; TYPE a; EXISTS a b c c; KEYS c*; SCAN 0 MATCH b COUNT 99 => +zset; +none; :3; [c]; [0 [b]]
        TTL a; TTL b; PEXPIREAT b 5000000000600; EXPIRETIME b; EXPIRE b 9 GT => :-2; :-1; :1; :5000000001; :0
        PERSIST b; EXPIRE b -1; DBSIZE; RANDOMKEY; PEXPIRE c 20 => :1; :1; :1; c; :1",
    );
    wait_until("the key expires", || client.ask("EXISTS c") == ":0");
}

#[test]
fn a_scan_that_removes_each_page_sees_every_member() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.fill("z", 300);
    let (mut cursor, mut seen) = ("0".to_owned(), BTreeSet::new());
    loop {
        let page = client.ask(&format!("ZSCAN z {cursor} NOSCORES")).replace(['[', ']'], "");
        let (next, members) = page.split_once(' ').unwrap();
        members.split_whitespace().for_each(|member| assert!(seen.insert(member.to_owned())));
        client.ask(&format!("ZREM z none {members}"));
        cursor = next.to_owned();
        if cursor == "0" {
            break;
        }
    }
    assert_eq!((seen.len(), client.ask("EXISTS z")), (300, ":0".into()));
}

#[test]
fn what_is_left_out_is_named_plainly() {
    Server::start(&[]).connect().expect(
        "SET a b => -ERR unknown command 'SET': zstore stores sorted sets only
        FCALL x 0 => -ERR unknown command 'FCALL': zstore runs Lua through EVAL, and has no functions
        SELECT 0; SELECT 1 => +OK; -ERR DB index is out of range: zstore has only database 0
        ACL WHOAMI => -ERR unknown command 'ACL': zstore has one user, whose password is requirepass
        PUBSUB shardchannels => -ERR unknown subcommand 'shardchannels': zstore has no clustering
        CLIENT MAINT_NOTIFICATIONS on => -ERR unknown subcommand 'MAINT_NOTIFICATIONS'. Try CLIENT HELP.",
    );
}

#[test]
fn an_empty_score_bound_is_refused_and_removes_nothing() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.expect("ZADD z 1 a => :1");
    for (min, max) in [(&b""[..], &b"+inf"[..]), (b"(", b"+inf"), (b"-inf", b"")] {
        assert_eq!(client.ask_bytes(&[b"ZREMRANGEBYSCORE", b"z", min, max]), "-ERR min or max is not a float");
    }
    client.expect("ZCARD z => :1");
}

#[test]
fn config_set_applies_all_changes_or_none() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    assert!(client.ask("CONFIG SET zset-max-listpack-entries 1 appendonly yes").contains("immutable"));
    client.expect(
        "ZADD a 1 x 2 y; OBJECT ENCODING a; CONFIG SET zset-max-ziplist-entries 1 => :2; listpack; +OK
        ZADD b 1 x 2 y; OBJECT ENCODING b => :2; skiplist
        CONFIG GET zset-max-listpack-e* => [zset-max-listpack-entries 1]",
    );
}

#[test]
fn command_reports_key_positions() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.expect("COMMAND GETKEYS ZUNIONSTORE d 2 a b WEIGHTS 1 2; COMMAND GETKEYS BZPOPMIN a b 0 => [d a b]; [a b]");
    assert!(client.ask("COMMAND INFO zadd").starts_with("[[zadd :-4 [+write +denyoom +fast] :1 :1 :1 "));
    assert!(client.ask("COMMAND DOCS zscore").contains("[name member type string display_text member]"));
    assert_eq!(client.ask("COMMAND LIST FILTERBY ACLCAT sortedset").split(' ').count(), 35);
}

#[test]
fn clients_can_be_named_muted_and_killed() {
    let server = Server::start(&[]);
    let (mut client, mut victim) = (server.connect(), server.connect());
    victim.send("CLIENT REPLY OFF; CLIENT SETNAME v; CLIENT REPLY ON; CLIENT REPLY SKIP; ECHO skipped; CLIENT ID");
    assert_eq!(victim.reply(), "+OK");
    let id = victim.reply()[1..].to_owned();
    assert!(client.ask(&format!("CLIENT LIST ID {id}")).contains(" name=v "));
    client.expect(&format!("CLIENT KILL ID {id} => :1"));
    assert!(victim.is_closed());
}

#[test]
fn replies_outlast_the_end_of_input() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.send_bytes("ZADD z 1 \"a b\"\r\n\r\nZRANGE z 0 -1\n");
    client.stream().shutdown(Shutdown::Write).unwrap();
    assert_eq!([client.reply(), client.reply()], [":1", "[a b]"]);
    assert!(client.is_closed());
}

#[test]
fn no_command_panics_on_odd_arguments() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let names = client.ask("COMMAND LIST").replace(['[', ']'], "");
    let ends_the_talk = |name: &&str| {
        // REPLICAOF would also take any word for a host to connect to.
        let others = "quit shutdown save bgsave client|reply client|pause client sync psync wait replicaof slaveof";
        name.starts_with("bz") || name.ends_with("subscribe") || others.split(' ').any(|other| other == *name)
    };
    let names: Vec<_> = names.split(' ').filter(|name| !ends_the_talk(name)).collect();
    let words = "a b big a b big 0 1 2 -1 0 1 2 -1 9223372036854775807 -9223372036854775808 inf -inf (1 [a - + * nx \
                 limit count min rev byscore bylex weights aggregate withscores match replace absttl zadd zunion";
    let words: Vec<_> = words.split_whitespace().collect();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..150 {
        client.ask("RESET; DEL big; ZADD a 1 a 2 b");
        client.fill("big", 200);
        let requests = (0..200).map(|_| {
            let name = random.choice(&names).unwrap().replace('|', " ");
            (0..random.usize(..7)).fold(name, |request, _| request + " " + random.choice(&words).unwrap())
        });
        client.ask(&requests.collect::<Vec<_>>().join(";"));
    }
    client.expect("RESET; PING => +RESET; +PONG");
}
