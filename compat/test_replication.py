"""Primaries and replicas of zstore, Redis and Valkey, mixed."""

import contextlib
import functools
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
from conftest import REDIS, VALKEY
from generator import Generator
from harness import HOST

wait_until = functools.partial(harness.wait_until, patience=120)

SCRIPT = "redis.call('ZINCRBY', KEYS[1], 1, ARGV[1]) return redis.call('ZADD', KEYS[2], math.random(99), ARGV[1])"


def options_of(name, with_length=False):
    if name == "zstore":
        return []
    return ["--repl-diskless-sync", "no" if with_length else "yes", "--repl-diskless-sync-delay", 0]


def follow(start, name, primary):
    replica = start(name, *options_of(name), "--replicaof", HOST, primary.port)
    await_link(replica)
    return replica


def await_link(replica):
    connection = replica.connect()
    wait_until(lambda: connection.info("replication")["master_link_status"] == "up")


def catch_up(primary, count=1):
    """Redis's WAIT covers only the writes of its own connection."""
    connection = primary.connect()
    connection("ZINCRBY", "barrier", 1, "count")
    wait_until(lambda: connection("WAIT", count, 1000) >= count)


def assert_identical(primary, *replicas):
    """Keys with short lives may still be going."""
    connections = [server.connect() for server in (primary, *replicas)]
    wait_until(lambda: not connections[0]("KEYS", "brief:*"))
    catch_up(primary)
    for replica in connections[1:]:
        wait_until(lambda replica=replica: replica.members("barrier") == connections[0].members("barrier"))
        assert replica.content() == connections[0].content()
        assert replica("DBSIZE") == connections[0]("DBSIZE")


def writes(seed, payload):
    """Endless batches of writes of every kind."""
    made = Generator(seed, [payload])
    makers = [made.zadd, made.zadd, made.zincrby, made.zrem, made.zrangestore, made.remove_range, made.pop]
    makers += [made.combine, made.move_key, made.remove_key, made.expire, made.restore]
    yield [command for _, command in made.steps(0)]
    for round_ in itertools.count():
        brief, large = f"brief:{made.between(0, 5)}", f"large:{made.between(0, 2)}"
        batch = [made.pick(makers)() for _ in range(12)]
        batch += [["MULTI"], *(made.pick(makers)() for _ in range(4)), ["EXEC"]]
        batch += [["EVAL", SCRIPT, 2, "script:1", "script:2", round_ % 9], ["ZINCRBY", "sum", 1, seed]]
        batch += [["MULTI"], ["ZADD", brief, round_, round_], ["PEXPIRE", brief, made.between(1, 9)], ["EXEC"]]
        batch += [["MULTI"], ["COPY", brief, "kept", "REPLACE"], ["PERSIST", "kept"], ["EXEC"]]
        if round_ % 20 == 0:
            batch += [["ZADD", large, *(word for n in range(700) for word in (made.between(0, 99), n))]]
            batch += [["ZUNIONSTORE", "large:all", 2, large, "large:0"], ["ZREMRANGEBYRANK", large, 0, 300]]
        yield batch + ([["FLUSHALL"]] if round_ == 7 else [])


@contextlib.contextmanager
def writing(server):
    """Three clients write, and reconnect if need be. The value waits for them to do some more."""
    source = server.connect()
    source("ZADD", "dumped", 1, "a", 2.5, "b")
    payload, stop, batches = source("DUMP", "dumped"), threading.Event(), [0] * 3

    def write(seed):
        stream = writes(seed, payload)
        while not stop.wait(0.01):
            with contextlib.suppress(OSError), contextlib.closing(harness.Connection(server.port)) as connection:
                while not stop.wait(0.005):
                    batch = next(stream)
                    connection.send(*batch)
                    [connection.read() for _ in batch]
                    batches[seed] += 1

    def go_on():
        goals = [count + 10 for count in batches]
        wait_until(lambda: all(count >= goal for count, goal in zip(batches, goals, strict=True)))

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, seed) for seed in range(3)]
        try:
            yield go_on
        finally:
            stop.set()
            [writer.result() for writer in writers]


@pytest.mark.parametrize(
    ("first", "second"),
    [("zstore", "zstore"), ("zstore", REDIS), ("zstore", VALKEY), (REDIS, "zstore"), (VALKEY, "zstore")],
)
def test_a_replica_ends_identical_through_cut_links_and_kills(start, first, second):
    primary = start(first, *options_of(first, with_length=first == VALKEY))
    with writing(primary) as go_on:
        go_on()
        replica = follow(start, second, primary)
        go_on()
        catch_up(primary)
        for server, kind in [(primary, "replica"), (replica, "master")]:
            control = primary.connect()
            resumed = int(control.info()["sync_partial_ok"])
            assert server.connect()("CLIENT", "KILL", "TYPE", kind) == 1
            wait_until(lambda control=control, resumed=resumed: int(control.info()["sync_partial_ok"]) > resumed)
            await_link(replica)
            go_on()
    assert_identical(primary, replica)
    assert primary.connect().info()["sync_full"] == "1"
    with writing(primary) as go_on:
        for server in (replica, primary):
            server.restart()
            catch_up(primary)
            go_on()
    assert_identical(primary, replica)


def test_replicas_join_a_chain_under_load(start):
    primary = start(REDIS, *options_of(REDIS))
    middle = follow(start, "zstore", primary)
    with writing(primary) as go_on:
        go_on()
        ends = [follow(start, name, middle) for name in ("zstore", REDIS)]
        go_on()
    assert_identical(primary, middle, *ends)


def test_a_second_replica_joins_at_the_right_place_in_the_stream(start, zstore):
    replicas = []
    with writing(zstore) as go_on:
        for name in ("zstore", REDIS, "zstore"):
            replicas.append(follow(start, name, zstore))
            go_on()
    assert_identical(zstore, *replicas)
    assert zstore.connect().info()["sync_full"] == "3"


def test_a_move_from_a_live_redis_loses_no_write(start):
    old = start(REDIS, *options_of(REDIS))
    stop, counts = threading.Event(), [0] * 3

    def write(client):
        connection = old.connect()
        while not stop.is_set():
            reply = connection.reply("ZINCRBY", "counts", 1, client)
            if reply.is_error:
                assert reply.value.startswith(b"READONLY")
                connection = new.connect()
            else:
                counts[client] += 1

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, client) for client in range(3)]
        try:
            wait_until(lambda: min(counts) > 200)
            new = follow(start, "zstore", old)
            theirs, ours = old.connect(), new.connect()
            goal = max(counts) + 200
            wait_until(lambda: min(counts) > goal)
            theirs("CLIENT", "PAUSE", 600_000, "WRITE")
            wait_until(lambda: ours.info()["master_repl_offset"] == theirs.info()["master_repl_offset"])
            ours("REPLICAOF", "NO", "ONE")
            theirs("REPLICAOF", HOST, new.port)
            theirs("CLIENT", "UNPAUSE")
            goal = max(counts) + 200
            wait_until(lambda: min(counts) > goal)
        finally:
            stop.set()
            [writer.result() for writer in writers]
    assert dict(ours.members("counts")) == {b"%d" % client: count for client, count in enumerate(counts)}
    assert_identical(new, old)
    assert (ours.info()["sync_full"], ours.info()["sync_partial_ok"]) == ("0", "1")


@pytest.mark.parametrize(
    ("is_in_file", "commands", "named"),
    [
        (True, "SET name value", "string"),
        (False, "SET name value", "SET name"),
        (False, "MULTI; ZADD k 2 b; LPUSH list item; EXEC", "LPUSH list"),
        (False, "SELECT 1; ZADD k 2 b", "outside database 0"),
    ],
)
def test_what_zstore_cannot_keep_stops_the_link_by_name(start, zstore, is_in_file, commands, named):
    primary = start(REDIS, *options_of(REDIS))
    theirs, ours = primary.connect(), zstore.connect()
    ours("ZADD", "k", 1, "a")
    theirs("ZADD", "k", 1, "a")
    if not is_in_file:
        ours("REPLICAOF", HOST, primary.port)
        await_link(zstore)
    for command in commands.split(";"):
        theirs(*command.split())
    if is_in_file:
        ours("REPLICAOF", HOST, primary.port)
    wait_until(lambda: ours.info()["master_link_stopped"] == "1")
    info = ours.info()
    assert named in info["master_link_error"] and named in zstore.log.read_text()
    assert (info["master_link_status"], info["slave_priority"]) == ("down", "0")
    assert ours.content() == {b"k": (-1, [(b"a", 1.0)])}

    theirs("FLUSHALL")
    ours("REPLICAOF", HOST, primary.port)
    assert_identical(primary, zstore)


def test_redis_cli_takes_a_backup_that_both_servers_load(start, zstore, new_folder):
    with writing(zstore) as go_on:
        go_on()
    source = zstore.connect()
    wait_until(lambda: not source("KEYS", "brief:*"))
    for name in (REDIS, "zstore"):
        folder = new_folder()
        cli = harness.program(REDIS).with_name("redis-cli")
        harness.run(cli, "-h", HOST, "-p", zstore.port, "--rdb", folder / "dump.rdb")
        assert start(name, folder=folder).connect().content() == source.content()
    assert source.info()["repl_backlog_active"] == "0"
