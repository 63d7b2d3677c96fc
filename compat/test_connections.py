"""Written-out conversations that must go the same way with zstore and with Redis."""

import shlex
import socket

import pytest

import harness
import samples
from conftest import REDIS, VALKEY
from generator import PATTERNS

SCRIPTS = {
    "hello": """HELLO 4; HELLO 1; HELLO x; HELLO 2 AUTH; HELLO 2 SETNAME; HELLO 2 NOSUCH
        HELLO 2 SETNAME 'a b'; HELLO 2 AUTH nobody secret""",
    "auth": """AUTH; AUTH secret; AUTH default secret; AUTH nobody secret; AUTH a b c
        CONFIG SET requirepass secret; RESET; PING; ZCARD k; NOSUCH; ZCARD; MULTI; HELLO 3
        AUTH wrong; AUTH nobody secret; HELLO 3 AUTH default wrong; AUTH secret; PING
        RESET; AUTH default secret; ZCARD k""",
    "client": """CLIENT; CLIENT NOSUCH; CLIENT GETNAME; CLIENT SETNAME board; CLIENT GETNAME
        CLIENT SETNAME 'a b'; CLIENT SETNAME ''; CLIENT GETNAME; CLIENT SETNAME; CLIENT ID x
        CLIENT SETINFO LIB-NAME x; CLIENT SETINFO lib-ver 1.0; CLIENT SETINFO other x
        CLIENT SETINFO LIB-NAME 'a b'; CLIENT KILL ID 999999; CLIENT LIST ID 999999
        CLIENT UNBLOCK 999999; CLIENT UNBLOCK x; CLIENT REPLY ON; CLIENT REPLY x
        CLIENT NO-EVICT on; CLIENT NO-TOUCH off; CLIENT NO-TOUCH x""",
    "pubsub": """PUBLISH a text; PUBLISH a; PUBSUB NUMSUB a b; PUBSUB NUMPAT; PUBSUB CHANNELS; UNSUBSCRIBE
        PUNSUBSCRIBE x; SUBSCRIBE a; SUBSCRIBE a; PSUBSCRIBE 'b*'; PING; PING text; ZCARD k; UNSUBSCRIBE
        UNSUBSCRIBE; PUNSUBSCRIBE; PING; SUBSCRIBE a; RESET; PUBSUB CHANNELS; MULTI; PUBLISH a text; EXEC""",
    "replication": """WAIT 0 0; WAIT 1 1; WAIT x 1; WAIT 1 x; WAIT 1 -1; MULTI; WAIT 1 0; EXEC; REPLICAOF NO ONE
        REPLICAOF 127.0.0.1 x; REPLCONF x; REPLCONF x y; REPLCONF capa eof; CLIENT PAUSE x; CLIENT PAUSE -1
        CLIENT PAUSE 1 x; CLIENT PAUSE 1 WRITE; CLIENT UNPAUSE; CLIENT KILL TYPE pubsub; CLIENT KILL TYPE x
        CONFIG SET min-replicas-to-write 1; ZADD k 1 a; DEL k; ZCARD k""",
    "reset": """CLIENT SETNAME board; WATCH k; ZADD k 1 a; MULTI; ZADD k 2 b; RESET; EXEC
        CLIENT GETNAME; MULTI; ZRANGE k 0 -1 WITHSCORES; EXEC; RESET x; QUIT""",
    "config": """CONFIG; CONFIG GET; CONFIG NOSUCH; CONFIG GET nosuch; CONFIG SET nosuch 1
        CONFIG GET appendfsync; CONFIG GET maxmemory; CONFIG GET zset-max-listpack-entries
        CONFIG GET ZSET-MAX-LISTPACK-VALUE; CONFIG SET zset-max-ziplist-entries 5
        CONFIG GET zset-max-listpack-e*; CONFIG SET zset-max-listpack-value x
        CONFIG SET maxmemory 1gb maxclients 100; CONFIG GET maxmemory; CONFIG GET maxclients
        CONFIG SET maxmemory 2gb maxclients x; CONFIG GET maxmemory; CONFIG SET maxmemory
        CONFIG SET save '100 5'; CONFIG GET save; CONFIG SET save x; CONFIG SET save ''
        CONFIG RESETSTAT; CONFIG REWRITE""",
    "maxmemory": """ZADD k 1 a 2 b 3 c; CONFIG SET maxmemory 1; ZADD k 4 d; ZINCRBY k 1 a
        ZUNIONSTORE u 1 k; ZRANGESTORE u k 0 -1; COPY k u; ZSCORE k a; ZUNION 1 k; ZREM k a
        ZPOPMIN k; RENAME k u; MULTI; ZADD k 4 d; EXEC; DEL u; CONFIG SET maxmemory 0; ZADD k 4 d""",
    "command": """COMMAND NOSUCH; COMMAND INFO nosuch; COMMAND DOCS nosuch; COMMAND COUNT x
        COMMAND GETKEYS ZADD k 1 a; COMMAND GETKEYS ZUNIONSTORE u 2 a b WEIGHTS 1 2
        COMMAND GETKEYS BZMPOP 0 2 a b MIN; COMMAND GETKEYS BZPOPMIN a b 0; COMMAND GETKEYS PING
        COMMAND GETKEYS OBJECT ENCODING k; COMMAND GETKEYS ZADD k; COMMAND GETKEYS NOSUCH k""",
    "encoding": f"""CONFIG SET zset-max-listpack-entries 2; ZADD k 1 a 2 b; OBJECT ENCODING k
        ZADD k 3 c; OBJECT ENCODING k; ZADD short 1 {"x" * 64}; OBJECT ENCODING short
        ZADD long 1 {"x" * 65}; OBJECT ENCODING long; OBJECT ENCODING missing; OBJECT NOSUCH k
        OBJECT REFCOUNT k; OBJECT REFCOUNT missing""",
    "small scan": """ZADD k 3 John 1 Jeremy 2 Ann 0.5 Zoe; ZSCAN k 0 COUNT 1; ZSCAN k 0 MATCH J*
        ZSCAN k +0; ZSCAN k 00; ZSCAN k -1; ZSCAN k 1.0; ZSCAN k ''; ZSCAN k 18446744073709551616
        ZSCAN k 0 COUNT 0; ZSCAN k 0 COUNT x; ZSCAN k 0 MATCH A* MATCH Z*; ZSCAN no 0 BAD""",
    "slowlog": """SLOWLOG; SLOWLOG NOSUCH; SLOWLOG RESET; SLOWLOG GET x; SLOWLOG GET -2; SLOWLOG GET 1 2
        SLOWLOG GET 0; SLOWLOG LEN x; CONFIG GET slowlog-log-slower-than; CONFIG GET slowlog-max-len
        CONFIG SET slowlog-log-slower-than -2; CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 2
        PING; PING; SLOWLOG LEN; CONFIG SET timeout -1; CONFIG SET timeout 100; CONFIG GET timeout""",
    "saving": "SAVE; SAVE x; BGSAVE x; LASTSAVE x; SHUTDOWN x; MULTI; SAVE; EXEC; BGSAVE",
    "other": """SELECT 0; SELECT x; SELECT -1; SELECT 99; FUNCTION FLUSH; FUNCTION FLUSH ASYNC
        ROLE; INFO nosuch; MEMORY USAGE missing; MEMORY NOSUCH; MEMORY USAGE k SAMPLES x""",
}


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("topic", SCRIPTS)
def test_conversation(zstore, redis, topic, protocol):
    ours, theirs = zstore.connect(protocol), redis.connect(protocol)
    commands = [shlex.split(line) for line in SCRIPTS[topic].replace(";", "\n").splitlines()]
    replies = [(command, ours.reply(*command), theirs.reply(*command)) for command in commands]
    differences = [f"{command}\n  zstore {a}\n  Redis  {b}" for command, a, b in replies if a != b]
    assert not differences, "\n".join(differences)


def test_hello_has_the_fields_of_redis(zstore, redis):
    for protocol in (2, 3):
        ours, theirs = (server.connect().reply("HELLO", protocol) for server in (zstore, redis))
        assert (ours.kind, ours.value[::2]) == (theirs.kind, theirs.value[::2])
        assert [value.kind for value in ours.value] == [value.kind for value in theirs.value]


def test_every_command_has_the_arity_and_key_positions_of_redis(zstore, redis):
    def described(server):
        return {name: (arity, *rest[1:4]) for name, arity, *rest in server.connect()("COMMAND")}

    ours, theirs = described(zstore), described(redis)
    assert len(ours) > 80
    assert ours == {name: theirs.get(name) for name in ours}


def answer(server, request):
    """All that the server sends before it closes the connection."""
    connection = server.connect()
    connection.socket.sendall(request + b"QUIT\r\n")
    received = b""
    try:
        while data := connection.socket.recv(1 << 16):
            received += data
    except ConnectionResetError:
        pass
    return received


def test_inline_and_malformed_requests(zstore, redis):
    for request in [
        b"PING\n\r\n\n  \r\nECHO\t a \r\n",
        b"ECHO \"a\\x41\\n\\\"\\q\"\r\nECHO 'a\\'\\n'\r\nECHO ''\r\n",
        b'ECHO "open\r\n',
        b'ECHO "a"b\r\n',
        b"*0\r\n*-1\r\nPING\r\n",
        b"*x\r\n",
        b"*1\r\n+PING\r\n",
        b"*1\r\n$x\r\n",
        b"*1\r\n$-1\r\n",
        b"*1\r\n$999999999999\r\n",
        b"*99999999999\r\n",
        b"*1\r\n$0\r\n\r\n",
        b"POST / HTTP/1.1\r\n",
    ]:
        assert answer(zstore, request) == answer(redis, request), request


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("name", ["zstore", REDIS])
def test_blocked_clients_are_served_in_order_after_a_whole_transaction(start, name, protocol):
    server = start(name)
    call = server.connect()

    def wait_for_blocked(count):
        harness.wait_until(lambda: b"blocked_clients:%d\r" % count in call("INFO", "clients"))

    waiters = [server.connect(protocol) for _ in range(4)]
    pops = ["BZPOPMIN k 0", "BZPOPMAX other k 0", "BZMPOP 0 1 k MIN COUNT 2", "BZPOPMIN k 0"]
    for count, (waiter, pop) in enumerate(zip(waiters, pops, strict=True), 1):
        waiter.send(pop.split())
        wait_for_blocked(count)
    waiters.pop(0).socket.shutdown(socket.SHUT_RDWR)
    wait_for_blocked(3)

    for command in ["MULTI", "ZADD k 9 gone 1 a", "ZREM k gone", "ZADD k 2 b 3 c 4 d 5 e", "EXEC"]:
        call(*command.split())
    assert [waiter.read().plain() for waiter in waiters] == [
        [b"k", b"e", b"5"],
        [b"k", [[b"a", b"1"], [b"b", b"2"]]],
        [b"k", b"c", b"3"],
    ]
    assert call("ZRANGE", "k", 0, -1) == [b"d"]


def test_noscores_scans_as_in_valkey(zstore, start):
    ours, theirs = zstore.connect(), start(VALKEY).connect()
    for call in (ours, theirs):
        samples.add_sorted_sets(call)
    for key in ("small", "large", "missing"):
        for pattern in PATTERNS:
            options = ["NOSCORES", "MATCH", pattern]
            expected = sorted(set(theirs.scan("ZSCAN", key, options=options)))
            assert sorted(ours.scan("ZSCAN", key, options=options)) == expected
