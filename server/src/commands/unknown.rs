//! The answer to a request that is not in the table.

use crate::call::Call;
use crate::client::Ending;
use crate::failure::{Failure, MAX_ECHO_LEN, Outcome, echo};

/// Redis commands that are left out on purpose, by the reason why.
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
         xreadgroup xrevrange xtrim",
    ),
    ("zstore runs Lua through EVAL, and has no functions", "fcall fcall_ro function"),
    ("zstore has only database 0", "move swapdb"),
    ("zstore has no geospatial commands", "geoadd geodist geohash geopos georadius geosearch geosearchstore"),
    ("zstore has no Pub/Sub", "psubscribe publish pubsub punsubscribe spublish ssubscribe subscribe unsubscribe"),
    ("zstore has no replication or clustering", "cluster failover migrate psync replicaof slaveof sync wait"),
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
    let reason = reason_for_leaving_out(name);
    Err(match (call.table.find_by_name(name).and(call.args.get(1)), reason) {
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
