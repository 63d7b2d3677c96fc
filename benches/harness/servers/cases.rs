//! What the server comparison sends.
//!
//! `board` has 1M members with scores from 0 to 1M; `lex`, `queue` and `mid`
//! have 100,000, 100,000 and 1,000; each `small:` key has ten. A script that
//! removes something also adds it, so the sets keep their sizes.

use super::process::Log;
use crate::results::Target;

#[derive(Clone, Copy)]
pub enum Requests {
    Script(&'static str),
    /// The pages of a full ZSCAN of `board` with COUNT 100, over and over.
    Zscan,
    /// Calls of [`LIMITER`].
    Limiter,
}

/// The sliding-window limiter of `docs/scripting.md`.
pub const LIMITER: &str = "
    local key, now, window, limit = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
    redis.call('ZREMRANGEBYSCORE', key, '-inf', now - window)
    if redis.call('ZCARD', key) >= limit then return 0 end
    redis.call('ZADD', key, now, ARGV[4])
    redis.call('PEXPIRE', key, window)
    return 1";
/// Time is counted in calls, so each of the 10,000 keys holds about ten.
pub const LIMITER_WINDOW: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Per {
    Second,
    /// Of the server's CPU time, which is fair even where the client is the slower side.
    CpuSecond,
}

pub enum Job {
    Load {
        requests: Requests,
        connections: usize,
        pipeline: usize,
        rates: Vec<(Per, Target)>,
    },
    /// The longest ZSCORE while another client runs this command.
    Stall(&'static str),
    /// The same, beside a script that has declared the key and never ends.
    EndlessScript,
}

pub struct Case {
    pub name: String,
    pub title: String,
    pub job: Job,
    pub log: Log,
}

/// (name, requests, the rate that is judged, the ratio due with pipeline 64)
const MAIN: [(&str, Requests, Per, f64); 6] = [
    ("ZADD", Requests::Script("ZADD board <rank> member:<index>"), Per::Second, 2.5),
    ("ZINCRBY", Requests::Script("ZINCRBY board <ky> member:<index>"), Per::Second, 2.5),
    ("ZRANK", Requests::Script("ZRANK board member:<index>"), Per::Second, 2.5),
    ("ZSCORE", Requests::Script("ZSCORE board member:<index>"), Per::Second, 1.5),
    ("top 10", Requests::Script("ZREVRANGE board 0 9 WITHSCORES"), Per::CpuSecond, 1.5),
    ("ZSCAN", Requests::Zscan, Per::CpuSecond, 5.0),
];

const OTHERS: &[(&str, &str)] = &[
    ("ZADD of two", "ZADD board <rank> member:<index> <rk+9> member:<other>"),
    ("ZADD small", "ZADD small:<ky> <rank> member:0000003"),
    ("ZREM + ZADD", "ZREM board member:<index>; ZADD board <rank> member:<index>"),
    ("ZCARD", "ZCARD board"),
    ("ZMSCORE", "ZMSCORE board member:<index> member:<other>"),
    ("ZREVRANK", "ZREVRANK board member:<index> WITHSCORE"),
    ("ZCOUNT", "ZCOUNT board <rank> +inf"),
    ("ZLEXCOUNT", "ZLEXCOUNT lex [member:00<ky> +"),
    ("ZRANDMEMBER", "ZRANDMEMBER board"),
    ("ZRANDMEMBER 10", "ZRANDMEMBER board 10"),
    ("ZRANGE", "ZRANGE board <rank> <rk+9>"),
    ("ZRANGE small", "ZRANGE small:<ky> 0 -1 WITHSCORES"),
    ("ZREVRANGE", "ZREVRANGE board <rank> <rk+9>"),
    ("ZRANGEBYSCORE", "ZRANGEBYSCORE board <rank> <rk+9>"),
    ("ZREVRANGEBYSCORE", "ZREVRANGEBYSCORE board <rank> -inf LIMIT 0 10"),
    ("ZRANGEBYLEX", "ZRANGEBYLEX lex [member:00<ky> + LIMIT 0 10"),
    ("ZREVRANGEBYLEX", "ZREVRANGEBYLEX lex [member:00<ky> - LIMIT 0 10"),
    ("ZRANGESTORE", "ZRANGESTORE result board <rank> <rk+9>"),
    ("ZREMRANGEBYRANK + ZADD", "ZADD queue <sequence> job:<sequence>; ZREMRANGEBYRANK queue 0 0"),
    ("ZREMRANGEBYSCORE + ZADD", "ZADD queue <rank> job; ZREMRANGEBYSCORE queue <rank> <rk+9>"),
    ("ZREMRANGEBYLEX + ZADD", "ZADD lex 0 member:00<ky>x; ZREMRANGEBYLEX lex [member:00<ky>x (member:00<ky>y"),
    ("ZPOPMIN + ZADD", "ZADD queue <sequence> job:<sequence>; ZPOPMIN queue"),
    ("ZPOPMAX + ZADD", "ZADD queue <sequence> job:<sequence>; ZPOPMAX queue"),
    ("ZMPOP + ZADD", "ZADD queue <sequence> job:<sequence>; ZMPOP 2 none queue MIN"),
    ("BZPOPMIN + ZADD", "ZADD queue <sequence> job:<sequence>; BZPOPMIN queue 1"),
    ("BZPOPMAX + ZADD", "ZADD queue <sequence> job:<sequence>; BZPOPMAX queue 1"),
    ("BZMPOP + ZADD", "ZADD queue <sequence> job:<sequence>; BZMPOP 1 2 none queue MIN"),
    ("ZUNION", "ZUNION 2 small:<ky> small:0000"),
    ("ZINTER", "ZINTER 2 small:<ky> board"),
    ("ZDIFF", "ZDIFF 2 small:<ky> queue"),
    ("ZINTERCARD", "ZINTERCARD 2 mid board"),
    ("ZUNIONSTORE", "ZUNIONSTORE result 2 mid small:<ky>"),
    ("ZINTERSTORE", "ZINTERSTORE result 2 mid board"),
    ("ZDIFFSTORE", "ZDIFFSTORE result 2 mid small:<ky>"),
    ("ZSCAN small", "ZSCAN small:<ky> 0"),
    ("SCAN", "SCAN 0 COUNT 100"),
    ("KEYS", "KEYS small:<ky>*"),
    ("RANDOMKEY", "RANDOMKEY"),
    ("DBSIZE", "DBSIZE"),
    ("EXISTS", "EXISTS small:<ky>"),
    ("TYPE", "TYPE small:<ky>"),
    ("OBJECT ENCODING", "OBJECT ENCODING small:<ky>"),
    ("MEMORY USAGE", "MEMORY USAGE small:<ky>"),
    ("DEL + ZADD", "ZADD new:<ky> 1 member; DEL new:<ky>"),
    ("UNLINK + ZADD", "ZADD new:<ky> 1 member; UNLINK new:<ky>"),
    ("RENAME + RENAMENX", "RENAME small:<ky> moved; RENAMENX moved small:<ky>"),
    ("COPY", "COPY small:<ky> result REPLACE"),
    ("EXPIRE + PERSIST", "EXPIRE small:<ky> <rank>; PERSIST small:<ky>"),
    ("TTL", "TTL small:<ky>"),
    ("DUMP", "DUMP small:<ky>"),
    (
        "MULTI limiter",
        "MULTI; ZREMRANGEBYRANK limit:<ky> 0 -10; ZADD limit:<ky> <sequence> <sequence>; ZCARD limit:<ky>; EXEC",
    ),
    ("WATCH + EXEC", "WATCH small:<ky>; MULTI; ZINCRBY small:<ky> 1 member:0000003; EXEC"),
    ("PING", "PING"),
];

const STALLS: [(&str, &str); 2] =
    [("ZRANGE", "ZRANGE board 0 -1 WITHSCORES"), ("ZUNIONSTORE", "ZUNIONSTORE result 2 board queue")];

pub fn all() -> Vec<Case> {
    let case = |title: &str, group, job| {
        let name = title.to_lowercase().replace(" + ", "+").replace(' ', "-");
        Case { name: format!("{name}/{group}"), title: title.into(), job, log: Log::Off }
    };
    let load = |requests, connections, pipeline, rates| Job::Load { requests, connections, pipeline, rates };
    let level = |per| vec![(per, Target::Ratio(1.0))];

    let pipelined = MAIN.map(|(title, requests, judged, ratio)| {
        let target = |per| (per, if per == judged { Target::Ratio(ratio) } else { Target::None });
        case(title, "pipelined", load(requests, 4, 64, vec![target(Per::Second), target(Per::CpuSecond)]))
    });
    let alone = MAIN.map(|(title, requests, ..)| case(title, "1-client", load(requests, 1, 1, level(Per::Second))));
    let crowd =
        MAIN.map(|(title, requests, ..)| case(title, "32-clients", load(requests, 32, 1, level(Per::CpuSecond))));
    // One connection, since a second could come between the commands of a script.
    let others = OTHERS
        .iter()
        .map(|&(title, text)| case(title, "other", load(Requests::Script(text), 1, 64, level(Per::CpuSecond))));
    let stalls = STALLS.map(|(title, command)| case(title, "stall", Job::Stall(command)));
    let limiter_rates = vec![(Per::Second, Target::Ratio(2.0)), (Per::CpuSecond, Target::None)];
    let scripts = [
        case("Lua limiter", "pipelined", load(Requests::Limiter, 4, 64, limiter_rates)),
        case("endless script", "stall", Job::EndlessScript),
    ];
    let [(_, zadd, ..), (_, zincrby, ..), ..] = MAIN;
    let logged = |title, group, log, job| Case { log, ..case(title, group, job) };
    let fourfold = || vec![(Per::Second, Target::Ratio(4.0))];
    let logs = [
        logged("ZADD", "everysec", Log::EverySecond, load(zadd, 4, 64, fourfold())),
        logged("ZINCRBY", "everysec", Log::EverySecond, load(zincrby, 4, 64, fourfold())),
        logged("ZADD", "always", Log::Always, load(zadd, 50, 1, level(Per::Second))),
        logged("ZADD pipelined", "always", Log::Always, load(zadd, 50, 64, level(Per::Second))),
    ];
    [pipelined, alone, crowd].into_iter().flatten().chain(others).chain(stalls).chain(scripts).chain(logs).collect()
}
