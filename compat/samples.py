"""Sample data: sorted sets in every encoding, and every other type that a server has.

Run as a program, it has real servers write the files of tests/fixtures.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import harness

DEADLINE = 7_258_118_400_123  # In the year 2200.
INF = float("inf")

# Every width of integer that listpacks, ziplists and RDB strings have, at its edges.
INTEGERS = [0, 12, 13] + [
    sign * 2**bits + step for bits in (7, 12, 15, 23, 31, 62) for sign in (1, -1) for step in (0, -1)
]
SCORES = [-INF, -1.7976931348623157e308, -2.5, 0, 5e-324, 0.1, 1 / 3, 1e17, INF]


def sorted_sets():
    """tests/rdb_files.rs expects the same sets."""
    odd = [b"", b"\x00\xff\r\n", "é".encode(), b"007", b"-0", b"1.5"]
    numbers = [(b"%d" % number, float(number)) for number in INTEGERS]
    scores = [(b"s%d" % index, score) for index, score in enumerate(SCORES)]
    mixed = numbers + scores + [(member, 1.0) for member in odd]
    return {
        b"small": mixed,
        b"large": mixed + [(b"m%d" % index, index // 3) for index in range(130)],
        b"long": [(b"x" * size, size) for size in (63, 64, 300, 4095, 4096, 16378, 20000)],
        b"expiring": [(b"a", 1)],
        b"12345": [(b"integer key", 1)],
        b"": [(b"empty key", 1)],
        b"k\x00\xff\n" * 20: [(b"compressed key", 1)],
    }


def add_set(call, key, members):
    call("ZADD", key, *[word for member, score in members for word in (score, member)])


def add_sorted_sets(call):
    for key, members in sorted_sets().items():
        add_set(call, key, members)
    call("PEXPIREAT", "expiring", DEADLINE)


def add_other_types(call):
    """Adds all that this server can store, and returns how many items of each kind."""
    known = {command[0].decode().upper() for command in call("COMMAND")}
    long = "long " * 30
    counts = {}

    def add(kind, *commands):
        if all(command[0] in known for command in commands):
            for command in commands:
                call(*command)
            counts[kind] = counts.get(kind, 0) + 1

    for index, value in enumerate(["text", 7, 300, 70000, long]):
        add("string", ["SET", f"string:{index}", value])
    add("string", ["SET", "string:expiring", "v"], ["PEXPIREAT", "string:expiring", DEADLINE])
    add("list", ["RPUSH", "list", "a", 1, long])
    add("set", ["SADD", "set:integers", 1, 2, 3])
    add("set", ["SADD", "set:small", "a", "b"])
    add("set", ["SADD", "set:large", "a", 5, long])
    for size, value in [("small", "v"), ("large", long)]:
        add("hash", ["HSET", f"hash:{size}", "f", value, "g", 1])
        key = f"hash:{size}:expiring"
        if "HPEXPIREAT" in known:
            fields = ["HSET", key, "f", value, "g", 1]
            add("hash", fields, ["HPEXPIREAT", key, DEADLINE, "FIELDS", 1, "f"])

    stream = [["XADD", "stream", f"{number}-1", "field", number] for number in range(1, 5)]
    stream += [["XDEL", "stream", "4-1"], ["XGROUP", "CREATE", "stream", "idle", "$"]]
    stream += [["XGROUP", "CREATE", "stream", "busy", 0]]
    stream += [["XREADGROUP", "GROUP", "busy", "reader", "STREAMS", "stream", ">"]]
    if "XCFGSET" in known:
        stream += [["XADD", "stream", "IDMP", "producer", "message", "*", "field", 5]]
    if "XNACK" in known:
        stream += [["XNACK", "stream", "busy", "FAIL", "IDS", 1, "1-1"]]
    add("stream", *stream)

    add("array", ["ARSET", "array:sparse", 0, "a", 1, 3.5, long], ["ARSET", "array:sparse", 99999, 1])
    add("array", ["ARINSERT", "array:appended", "a", "b"])
    add("module", ["VADD", "vectors", "VALUES", 2, 0.5, 1, "point", "SETATTR", '{"a":1}'])
    library = "#!lua name=sample\nredis.register_function('one', function() return 1 end)"
    add("function", ["FUNCTION", "LOAD", library])
    add("zset", ["SELECT", 3], ["ZADD", "elsewhere", 1, "a"], ["SELECT", 0])
    return counts


def write_fixture(name):
    with tempfile.TemporaryDirectory() as folder:
        # An eviction policy makes the server store each key's idle time or frequency.
        policy = "allkeys-lfu" if name.startswith("valkey") else "allkeys-lru"
        server = harness.start(name, Path(folder), "--maxmemory-policy", policy)
        try:
            call = server.connect()
            counts = add_other_types(call)
            add_sorted_sets(call)
            # Once more in compact form, where long entries have encodings of their own.
            call("CONFIG", "SET", "zset-max-ziplist-value", 100_000)
            add_set(call, "long-compact", sorted_sets()[b"long"])
            call("SAVE")
            shutil.copy(server.dump_file, harness.ROOT / "tests" / "fixtures" / f"{name}.rdb")
            print(name, counts)
        finally:
            server.kill()


if __name__ == "__main__":
    for server_name in sys.argv[1:]:
        write_fixture(server_name)
