"""redis-cli, redis-benchmark and twemproxy."""

import csv
import json
import re

import pytest
from redis import Redis

import harness
import samples
from conftest import REDIS

BOARD = [(b"player:%d" % number, float(number)) for number in range(1000)]


def tool(name, server, *arguments, **options):
    program = harness.program(REDIS).with_name(name)
    return harness.run(program, "-h", harness.HOST, "-p", server.port, *arguments, **options)


@pytest.mark.parametrize("protocol", ["-2", "-3"])
def test_redis_cli_runs_commands(zstore, protocol):
    script = b"ZADD board 12 John 9 Jeremy 5 Ann\nZSCAN board 0 MATCH J*\n"
    output = tool("redis-cli", zstore, protocol, input=script)
    assert output.split() == ["3", "0", "Jeremy", "9", "John", "12"]


def test_redis_cli_pipes_and_scans(zstore):
    commands = b"".join(harness.encode(["ZADD", f"key:{n}", n, "member"]) for n in range(5000))
    assert "errors: 0, replies: 5000" in tool("redis-cli", zstore, "--pipe", input=commands)
    keys = tool("redis-cli", zstore, "--scan", "--pattern", "key:*7").split()
    assert sorted(keys) == sorted(f"key:{n}" for n in range(7, 5000, 10))


@pytest.mark.parametrize(("option", "size"), [("--bigkeys", "1000 members"), ("--memkeys", r"\d+ bytes")])
def test_redis_cli_finds_the_biggest_key(zstore, option, size):
    call = zstore.connect()
    samples.add_set(call, "big", BOARD)
    samples.add_set(call, "little", BOARD[:3])
    assert re.search(f'Biggest +zset found "big" has {size}', tool("redis-cli", zstore, option))


@pytest.mark.parametrize("options", [[], ["-P", 16], ["-3"]], ids=["plain", "pipelined", "resp3"])
def test_redis_benchmark_runs_and_every_request_counts(zstore, options):
    options = [*options, "--csv", "-n", 4000, "-c", 10, "-r", 1000]
    rows = csv.DictReader(tool("redis-benchmark", zstore, *options, "-t", "ping,zadd,zpopmin").splitlines())
    assert [row["test"] for row in rows] == ["PING_INLINE", "PING_MBULK", "ZADD", "ZPOPMIN"]
    tool("redis-benchmark", zstore, *options, "ZINCRBY", "hits", 1, "page:__rand_int__")
    assert sum(score for _, score in zstore.connect().members("hits")) == 4000


@pytest.fixture
def shards(start):
    return [start("zstore") for _ in range(2)]


@pytest.fixture
def proxy(shards, new_folder, servers):
    """The set-up that docs/compatibility.md shows."""
    port, folder = harness.free_port(), new_folder()
    pool = {
        "listen": f"{harness.HOST}:{port}",
        "redis": "true",
        "hash": "fnv1a_64",
        "hash_tag": "{}",
        "distribution": "ketama",
        "auto_eject_hosts": "false",
    }
    lines = ["zstore:", *(f"  {name}: {json.dumps(value)}" for name, value in pool.items()), "  servers:"]
    lines += [f"    - {harness.HOST}:{shard.port}:1 shard{n}" for n, shard in enumerate(shards)]
    (folder / "nutcracker.yml").write_text("\n".join(lines) + "\n")
    root = harness.TOOLS / "nutcracker"
    libraries = ":".join(map(str, root.glob("usr/lib/*-linux-*")))
    command = ["env", f"LD_LIBRARY_PATH={libraries}", root / "usr/sbin/nutcracker"]
    command += ["--conf-file", folder / "nutcracker.yml", "--output", "/dev/stderr"]
    command += ["--stats-addr", harness.HOST, "--stats-port", harness.free_port()]
    servers.append(harness.Server(command, port, folder))
    return servers[-1]


def test_twemproxy_spreads_boards_and_scans_each_exactly_once(proxy, shards):
    call = proxy.connect()
    keys = [f"{number * 7919}:board" for number in range(20)]
    for key in keys:
        samples.add_set(call, key, BOARD)
    sizes = [shard.connect()("DBSIZE") for shard in shards]
    assert sum(sizes) == len(keys) and min(sizes) > 0
    for key in keys:
        assert sorted(harness.pairs(call.scan("ZSCAN", key, options=["COUNT", 100]))) == sorted(BOARD)
        assert len(call.scan("ZSCAN", key, options=["MATCH", "*:99?", "COUNT", 100])) == 2 * 10
        assert call("ZINCRBY", key, 5000, "player:1") == b"5001"
        assert call("ZREVRANGE", key, 0, 1) == [b"player:1", b"player:999"]
        assert call("ZREVRANK", key, "player:999") == 1
        assert call("EXPIRE", key, 1000) == 1
    assert call("DEL", *keys) == len(keys)


def test_twemproxy_serves_a_client_that_is_set_up_as_the_manual_says(proxy):
    with Redis(harness.HOST, proxy.port, protocol=2, driver_info=None) as client:
        client.zadd("board", dict(BOARD))
        assert sorted(client.zscan_iter("board")) == sorted(BOARD)


def test_twemproxy_keeps_keys_with_one_tag_together(proxy):
    call = proxy.connect()
    for game in range(10):
        days = [f"{{{game * 7919}:game}}:{day}" for day in ("monday", "tuesday", "week")]
        call("ZADD", days[0], 1, "John")
        call("ZADD", days[1], 2, "John")
        assert call("ZUNIONSTORE", days[2], 2, *days[:2]) == 1
        assert call("ZSCORE", days[2], "John") == b"3"


@pytest.mark.parametrize(
    "command",
    [
        "HELLO 3",
        "CLIENT SETINFO LIB-NAME x",
        "MULTI",
        "WATCH k",
        "SCAN 0",
        "KEYS *",
        "RENAME a b",
        "BZPOPMIN k 1",
        "ZMPOP 1 k MIN",
        "ZRANK k m WITHSCORE",
        "EXPIRE k 1 NX",
    ],
)
def test_twemproxy_hangs_up_on_what_the_manual_says(proxy, command):
    with pytest.raises(ConnectionError):
        proxy.connect().reply(*command.split())
