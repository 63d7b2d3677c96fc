"""Failover by three real Sentinels."""

import threading
from concurrent.futures import ThreadPoolExecutor

from redis import RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import Sentinel

import harness
from conftest import REDIS
from harness import HOST, wait_until

NAME, PASSWORD = "board", "secret"
# An election that is split starts again after twice the failover's timeout.
PATIENCE = 120


def start_sentinel(folder, primary):
    port = harness.free_port()
    lines = [f"bind {HOST}", f"port {port}", f"dir {folder}", f"sentinel monitor {NAME} {HOST} {primary.port} 2"]
    lines += [f"sentinel auth-pass {NAME} {PASSWORD}", f"sentinel down-after-milliseconds {NAME} 3000"]
    lines += [f"sentinel failover-timeout {NAME} 10000"]
    (folder / "sentinel.conf").write_text("\n".join(lines))
    return harness.Server([harness.program(REDIS), folder / "sentinel.conf", "--sentinel"], port, folder)


def connect(server):
    connection = server.connect()
    connection("AUTH", PASSWORD)
    return connection


def knows_all(sentinel):
    fields = sentinel("SENTINEL", "MASTER", NAME)
    known = dict(zip(fields[::2], fields[1::2], strict=True))
    return (known[b"num-slaves"], known[b"num-other-sentinels"]) == (b"2", b"2")


def test_sentinels_replace_a_killed_primary_and_no_confirmed_write_is_lost(start, servers, new_folder):
    passwords = ["--requirepass", PASSWORD, "--masterauth", PASSWORD]
    first = start("zstore", *passwords)
    replicas = [start("zstore", *passwords, "--replicaof", HOST, first.port) for _ in range(2)]
    control = connect(first)
    wait_until(lambda: control("WAIT", 2, 1000) == 2)
    sentinels = [start_sentinel(new_folder(), first) for _ in range(3)]
    servers.extend(sentinels)
    for sentinel in sentinels:
        connection = sentinel.connect()
        wait_until(lambda connection=connection: knows_all(connection), PATIENCE)

    stop, confirmed = threading.Event(), []
    discovery = Sentinel([(HOST, sentinel.port) for sentinel in sentinels], socket_timeout=harness.TIMEOUT)

    def write():
        client, number = discovery.master_for(NAME, password=PASSWORD, retry=Retry(NoBackoff(), 0)), 0
        while not stop.wait(0.002):
            number += 1
            try:
                _, copies = client.pipeline(transaction=False).zadd("log", {number: number}).wait(1, 1000).execute()
                confirmed.extend([number] * (copies > 0))
            except RedisError:
                stop.wait(0.05)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            wait_until(lambda: len(confirmed) > 100)
            first.kill()
            goal = len(confirmed) + 100
            wait_until(lambda: len(confirmed) > goal, PATIENCE)
        finally:
            stop.set()
            writer.result()

    connections = [connect(replica) for replica in replicas]
    (promoted,) = [connection for connection in connections if connection("ROLE")[0] == b"master"]
    assert set(confirmed) <= {int(member) for member, _ in promoted.members("log")}
    assert (promoted.info()["sync_full"], promoted.info()["sync_partial_ok"]) == ("0", "1")

    first.restart()
    wait_until(lambda: promoted("WAIT", 2, 1000) == 2, PATIENCE)
    assert all(connection.content() == promoted.content() for connection in [connect(first), *connections])
    first.restart()
    assert connect(first)("ROLE")[0] == b"slave"
