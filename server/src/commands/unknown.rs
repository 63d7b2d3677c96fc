//! The answer to a request that is not in the table.

use crate::call::Call;
use crate::client::Ending;
use crate::failure::{Failure, MAX_ECHO_LEN, Outcome, echo};

/// Redis commands that are left out on purpose, by the reason why. A subcommand is written `script|debug`.
const LEFT_OUT: &[(&str, &str)] = &[
    (
        "zstore stores sorted sets only",
        "append bitcount bitfield bitfield_ro bitop bitpos blmove blmpop blpop brpop brpoplpush decr decrby get \
         getbit getdel getex getrange getset hdel hexists hexpire hget hgetall hgetdel hgetex hincrby hincrbyfloat \
         hkeys hlen hmget hmset hrandfield hscan hset hsetex hsetnx hstrlen httl hvals incr incrby incrbyfloat lcs \
         lindex linsert llen lmove lmpop lpop lpos lpush lpushx lrange lrem lset ltrim mget mset msetnx pfadd \
         pfcount pfmerge psetex rpop rpoplpush rpush rpushx sadd scard sdiff sdiffstore set setbit setex setnx \
         setrange sinter sintercard sinterstore sismember smembers smismember smove spop srandmember srem sscan \
         strlen sunion sunionstore xack xadd xautoclaim xclaim xdel xgroup xinfo xlen xpending xrange xread \
         xreadgroup xrevrange xtrim \
         arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext arop \
         arring arscan arseek arset delex digest hexpireat hexpiretime hpersist hpexpire hpexpireat hpexpiretime hpttl \
         increx msetex pfdebug pfselftest substr vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember \
         vrange vrem vsetattr vsim xackdel xcfgset xdelex xidmprecord xnack xsetid",
    ),
    ("zstore runs Lua through EVAL, and has no functions", "fcall fcall_ro function"),
    ("zstore has no debugger for scripts", "script|debug"),
    ("zstore has only database 0", "move swapdb"),
    (
        "zstore has no geospatial commands",
        "geoadd geodist geohash geopos georadius georadius_ro georadiusbymember georadiusbymember_ro geosearch \
         geosearchstore",
    ),
    (
        "zstore has no clustering",
        "asking cluster migrate pubsub|shardchannels pubsub|shardnumsub readonly readwrite spublish ssubscribe \
         sunsubscribe trimslots",
    ),
    ("zstore switches primaries by SENTINEL FAILOVER, or by CLIENT PAUSE, WAIT and REPLICAOF", "failover"),
    ("zstore has one user, whose password is requirepass", "acl"),
    ("zstore reports times in SLOWLOG and INFO COMMANDSTATS", "latency"),
    ("commands run in parallel, in no one order; SLOWLOG with slowlog-log-slower-than 0 shows the latest", "monitor"),
    (
        "zstore does not record who uses a key, or when",
        "client|caching client|getredir client|tracking client|trackinginfo hotkeys object|freq object|idletime",
    ),
    ("zstore reports on memory in INFO MEMORY", "memory|doctor memory|malloc-stats memory|stats"),
    ("zstore returns free memory to the system by itself", "memory|purge"),
    ("zstore gives keys by COMMAND GETKEYS, and flags by COMMAND INFO", "command|getkeysandflags"),
    ("zstore orders members by score only; see ZRANGE", "sort sort_ro"),
    ("it belongs to the internals of Redis", "debug lolwut module"),
];

pub(super) fn reason_for_leaving_out(name: &[u8]) -> Option<&'static str> {
    let is_named = |names: &str| names.split(' ').any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
    LEFT_OUT.iter().find(|(_, names)| is_named(names)).map(|(reason, _)| *reason)
}

/// A web page can make a browser send commands in the body of a request. These are its first lines.
fn is_http(call: &Call<'_>) -> bool {
    let args = call.args;
    [&b"post"[..], b"host:"].iter().any(|word| args[0].eq_ignore_ascii_case(word))
        || args.len() == 3 && args[2].starts_with(b"HTTP/")
}

pub(crate) fn unknown(call: &mut Call<'_>) -> Outcome {
    if is_http(call) {
        tracing::warn!("dropped the connection from {}, which speaks HTTP", call.client.peer.address);
        call.client.ending = Some(Ending::Drop);
        return Ok(());
    }
    let name = &call.args[0];
    let subcommand = call.table.find_by_name(name).and(call.args.get(1));
    let full_name = subcommand.map(|own| [name, b"|", echo(own, MAX_ECHO_LEN)].concat());
    let reason = full_name.and_then(|name| reason_for_leaving_out(&name)).or_else(|| reason_for_leaving_out(name));
    Err(match (subcommand, reason) {
        (Some(subcommand), Some(reason)) => {
            Failure::echoing("ERR unknown subcommand '", subcommand, &format!("': {reason}"))
        }
        (Some(subcommand), None) => {
            let advice = format!("'. Try {} HELP.", call.name().to_uppercase());
            Failure::echoing("ERR unknown subcommand '", subcommand, &advice)
        }
        (None, Some(reason)) => Failure::echoing("ERR unknown command '", name, &format!("': {reason}")),
        (None, None) => {
            let mut shown = Vec::new();
            for arg in call.args.tail(1).iter() {
                let Some(room @ 1..) = MAX_ECHO_LEN.checked_sub(shown.len()) else { break };
                shown.extend([b"'", echo(arg, room), b"' "].concat());
            }
            let lead: &[u8] = if shown.is_empty() { b"'" } else { b"', with args beginning with: " };
            Failure::Error([b"ERR unknown command '", echo(name, MAX_ECHO_LEN), lead, &shown].concat().into())
        }
    })
}
