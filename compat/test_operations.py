"""What an operator sees: metrics, refusals, and keys that move in from a cluster."""

import http.client
import subprocess

import harness
from conftest import REDIS

WORK = """CONFIG RESETSTAT; ZADD board 1 a 2 b; ZADD timed 1 a; EXPIRE timed 1000; ZSCORE board a; ZSCORE board no
    ZSCORE no a; ZRANGE board 5 9; ZRANGE no 0 -1; EXISTS board no; ZADD board x y; ZCARD; NOSUCH
    MULTI; ZSCORE board a; ZINCRBY board x a; EXEC"""

# With the same work, these come out as for Redis.
EQUAL = """up keyspace_hits_total keyspace_misses_total expired_keys_total evicted_keys_total
    rejected_connections_total blocked_clients memory_max_bytes db_keys{db="db0"} db_keys_expiring{db="db0"}
    commands_total{cmd="zadd"} commands_total{cmd="zscore"} commands_total{cmd="exec"}
    commands_failed_calls_total{cmd="zadd"} commands_failed_calls_total{cmd="zincrby"}
    commands_rejected_calls_total{cmd="zcard"} errors_total{err="ERR"} total_error_replies""".split()
POSITIVE = """memory_used_bytes memory_used_rss_bytes memory_used_peak_bytes mem_fragmentation_ratio
    memory_used_dataset_bytes net_input_bytes_total net_output_bytes_total connected_clients connections_received_total
    commands_processed_total commands_duration_seconds_total{cmd="zadd"} config_maxclients""".split()
PRESENT = "cpu_sys_seconds_total cpu_user_seconds_total slowlog_length slowlog_last_id uptime_in_seconds".split()


def scrape(server):
    """The metrics that Debian's exporter makes of a server."""
    port = harness.free_port()
    command = [harness.TOOLS / "exporter/usr/bin/prometheus-redis-exporter"]
    command += [f"-redis.addr=redis://{harness.HOST}:{server.port}", f"-web.listen-address={harness.HOST}:{port}"]
    with subprocess.Popen(command, env={}) as exporter:
        try:
            web = http.client.HTTPConnection(harness.HOST, port, timeout=harness.TIMEOUT)
            harness.wait_until(lambda: connects(web))
            web.request("GET", "/metrics")
            lines = web.getresponse().read().decode().splitlines()
        finally:
            exporter.kill()
    samples = (line.removeprefix("redis_").rpartition(" ") for line in lines if line.startswith("redis_"))
    return {name: float(value) for name, _, value in samples}


def connects(web):
    try:
        web.connect()
    except ConnectionRefusedError:
        return False
    return True


def test_the_exporter_makes_the_metrics_that_it_makes_of_redis(zstore, redis):
    for server in (zstore, redis):
        connection = server.connect()
        for command in WORK.replace(";", "\n").splitlines():
            connection.reply(*command.split())
        connection("ZADD", "brief", 1, "a")
        connection("PEXPIRE", "brief", 100)
        harness.wait_until(lambda call=connection: b"expired_keys:1\r" in call("INFO"))
    ours, theirs = scrape(zstore), scrape(redis)
    assert {name: ours[name] for name in EQUAL} == {name: theirs[name] for name in EQUAL}
    assert [name for name in POSITIVE if not ours[name] > 0] == []
    assert set(PRESENT) <= ours.keys() & theirs.keys()
    assert ours["cpu_sys_seconds_total"] + ours["cpu_user_seconds_total"] > 0


def test_slow_log_entries_are_those_of_redis(zstore, redis):
    def entries(server):
        call = server.connect()
        call("CLIENT", "SETNAME", "me")
        call("CONFIG", "SET", "slowlog-log-slower-than", 0)
        for command in [("ECHO", "w" * 129), ("EXISTS", *range(31)), ("EXISTS", *range(32)), ("AUTH", "default", "x")]:
            call.reply(*command)
        return [(words, name) for _, _, _, words, _, name in call("SLOWLOG", "GET", 4)]

    assert entries(zstore) == entries(redis)


def test_every_command_of_redis_works_or_says_why_not(zstore, redis):
    connection = zstore.connect()
    ours = set(connection("COMMAND", "LIST"))
    missing = [name for name in redis.connect()("COMMAND", "LIST") if name not in ours]
    assert len(missing) > 200
    errors = [connection.reply(*name.split(b"|")).value for name in missing]
    assert [error for error in errors if b"': " not in error] == []


def test_a_cluster_node_migrates_a_key_here(zstore, start):
    node = start(REDIS, "--cluster-enabled", "yes", "--cluster-port", harness.free_port()).connect()
    node("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    harness.wait_until(lambda: b"cluster_state:ok" in node("CLUSTER", "INFO"))
    node("ZADD", "board", 12, "John")
    assert node("MIGRATE", harness.HOST, zstore.port, "board", 0, 1000 * harness.TIMEOUT) == b"OK"
    assert zstore.connect().members("board") == [(b"John", 12.0)]
