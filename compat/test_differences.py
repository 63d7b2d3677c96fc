"""The intended differences in docs/compatibility.md are real, on both sides."""

import pytest

UNPACKED = "CONFIG SET zset-max-listpack-entries 0"

# Commands, and a part of the last reply from zstore and from Redis.
DIFFERENCES = [
    ("SET k v", "sorted sets only", "OK"),
    ("FCALL name 0", "has no functions", "Function not found"),
    ("EVAL return(redis.call('ZCARD','k')) 0", "not among its KEYS", ":'0'"),
    ("EVAL return(redis.call('FLUSHALL')) 0", "not allowed from script", "OK"),
    ("EVAL return(type(cjson.encode_max_depth)) 0", "nil", "function"),
    ("SELECT 1", "only database 0", "OK"),
    ("ZADD k 1 a; COPY k u DB 1", "only database 0", ":'1'"),
    ("SPUBLISH channel text", "no clustering", ":'0'"),
    ("MULTI; SUBSCRIBE channel", "not allowed inside a transaction", "QUEUED"),
    ("CONFIG SET replica-read-only no", "immutable", "OK"),
    ("ZADD k 1 a; OBJECT IDLETIME k", "unknown subcommand", ":'"),
    ("CONFIG SET maxmemory-policy allkeys-lru", "immutable", "OK"),
    ("CONFIG SET zset-max-listpack-entries 4097", "between 0 and 4096", "OK"),
    ("CONFIG SET requirepass secret; CONFIG GET requirepass", "*[]", "secret"),
    ("ZADD k 1 a; ZSCAN k 0 NOSCORES", "*[$'a']", "syntax error"),
    ("ZADD k 1 a; ZSCAN k 9007199254740992", "*[]", "$'a'"),
    ("ZADD k 1 a; ZSCAN k -9223372036854775809", "invalid cursor", "$'a'"),
    (f"{UNPACKED}; ZADD k 0.1 a; ZSCAN k 0", "'0.1'", "'0.10000000000000001'"),
    (f"{UNPACKED}; ZADD k -0 a; ZSCORE k a", "'0'", "'-0'"),
    ("ZADD k 1e23 a; ZSCORE k a", "'1e+23'", "'99999999999999990000000'"),
    ("ZADD k 1 c 2 a 3 b; ZLEXCOUNT k [a [b", ":'3'", ":'0'"),
    ("ZADD a 5 m; ZADD b 0 m 0 n; ZINTER 2 a b WEIGHTS 1 inf WITHSCORES", "'5'", "'0'"),
    ("ZADD k 1 a; ZREMRANGEBYSCORE k ( +inf", "not a float", ":'1'"),
    ("WATCH missing; FLUSHALL; MULTI; EXEC", "*None", "*[]"),
    ("RESTORE k 9223372036854775807 payload", "invalid expire time", "payload version"),
    (
        "CONFIG SET zset-max-listpack-entries 2; ZADD k 1 a 2 b 3 c; ZPOPMIN k 2; OBJECT ENCODING k",
        "listpack",
        "skiplist",
    ),
]


@pytest.mark.parametrize(("script", "ours", "theirs"), DIFFERENCES, ids=[row[0] for row in DIFFERENCES])
def test_difference(zstore, redis, script, ours, theirs):
    for server, expected, unexpected in [(zstore, ours, theirs), (redis, theirs, ours)]:
        connection = server.connect()
        replies = [connection.reply(*command.split()) for command in script.split(";")]
        assert expected in repr(replies[-1]) and unexpected not in repr(replies[-1])
