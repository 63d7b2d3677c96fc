"""The same generated commands go to zstore and to Redis, and the replies must agree.

COMPAT_SEED chooses other commands.
"""

import itertools
import os
from collections import Counter

import pytest

import samples
from comparison import agree, name_of, same_time
from generator import FREE, PATTERNS, Generator
from harness import as_bytes, pairs

SEED = os.environ.get("COMPAT_SEED", "1")
ROUNDS, ROUND_LENGTH = 100, 500
PIPELINE = 100

# Beside the sorted-set commands, which Redis lists for us.
KEY_COMMANDS = """COPY DBSIZE DEL DISCARD DUMP ECHO EXEC EXISTS EXPIRE EXPIREAT EXPIRETIME FLUSHALL
    FLUSHDB KEYS MULTI PERSIST PEXPIRE PEXPIREAT PEXPIRETIME PING PTTL RANDOMKEY RENAME RENAMENX
    RESTORE SCAN SELECT TIME TOUCH TTL TYPE UNLINK UNWATCH WATCH""".split()


def exchange(clients, steps):
    """One server's reply to each step. A client's commands in a row go as a pipeline."""
    replies = []
    for client, run in itertools.groupby(steps, key=lambda step: step[0]):
        commands = [command for _, command in run]
        for start in range(0, len(commands), PIPELINE):
            batch = commands[start : start + PIPELINE]
            clients[client].send(*batch)
            replies += [clients[client].read() for _ in batch]
    return replies


def outcomes(steps, our_replies, their_replies):
    """Each command with its two replies, and with the replies of an EXEC given to its commands."""
    queued = []
    for (_, command), ours, theirs in zip(steps, our_replies, their_replies, strict=True):
        name = name_of(command)
        if name == "MULTI" and not theirs.is_error:
            queued = []
        elif theirs == (b"+", b"QUEUED"):
            queued.append(command)
            if ours == theirs:
                continue
        elif name == "EXEC" and isinstance(ours.value, list) and isinstance(theirs.value, list):
            yield from zip(queued, ours.value, theirs.value, strict=True)
            ours, theirs = (reply._replace(value=len(reply.value)) for reply in (ours, theirs))
        yield command, ours, theirs


def first_mismatch(results):
    """Only the first counts, because the two servers may hold different data after it."""
    for index, (command, ours, theirs) in enumerate(results):
        following = results[min(index + 1, len(results) - 1)][2]
        if not agree(command, ours, theirs, following):
            return f"{command!r:.400}\n  zstore {ours!r:.400}\n  Redis  {theirs!r:.400}"
    return None


def content_mismatch(ours, theirs, generator):
    """Compares all data, and full scans in small pages."""
    our_content, their_content = ours.content(), theirs.content()
    if our_content.keys() != their_content.keys():
        return f"keys {list(our_content)} and {list(their_content)}"
    for key, (deadline, members) in their_content.items():
        if our_content[key][1] != members or not same_time(our_content[key][0], deadline, 1000):
            return f"content of {key}: {our_content[key]!r:.400} and {(deadline, members)!r:.400}"
    if ours("RANDOMKEY") not in (their_content or [None]):
        return "RANDOMKEY"
    options = ["COUNT", generator.between(1, 40), *generator.maybe("MATCH", generator.pick(PATTERNS))]
    for key in FREE[:2]:
        # Redis may repeat a member, and zstore may not.
        expected = sorted(set(pairs(theirs.scan("ZSCAN", key, options=options))))
        if sorted(pairs(ours.scan("ZSCAN", key, options=options))) != expected:
            return f"full ZSCAN of {key} with {options}"
    if sorted(ours.scan("SCAN", options=options)) != sorted(set(theirs.scan("SCAN", options=options))):
        return f"full SCAN with {options}"
    return None


def documented_tokens(arguments):
    for argument in arguments:
        fields = dict(zip(argument[::2], argument[1::2], strict=True))
        if b"token" in fields:
            yield fields[b"token"]
        yield from documented_tokens(fields.get(b"arguments", []))


def required_coverage(call):
    """Each command must both work and fail, and work with each option that Redis documents."""
    category = call("COMMAND", "LIST", "FILTERBY", "ACLCAT", "sortedset")
    names = [name.decode().upper() for name in category if name.startswith((b"z", b"bz"))]
    assert len(names) == 35
    required = {("EXEC", "aborted"), ("form", b"listpack"), ("form", b"skiplist")}
    for name in names + KEY_COMMANDS:
        _, docs = call("COMMAND", "DOCS", name)
        arguments = dict(zip(docs[::2], docs[1::2], strict=True)).get(b"arguments", [])
        required |= {(name, what) for what in ("worked", "failed", *documented_tokens(arguments))}
    return required


def coverage(results):
    for command, ours, theirs in results:
        name = name_of(command)
        if theirs.is_error:
            yield name, "failed"
        elif name == "EXEC" and theirs.value is None:
            yield name, "aborted"
        elif name == "OBJECT":
            yield "form", ours.value
        elif theirs.value not in (None, [], b"0"):
            yield name, "worked"
            yield from ((name, as_bytes(word).upper()) for word in command if isinstance(word, str))


def sample_payloads(call):
    payloads = []
    for key in (b"small", b"large", b"expiring"):
        samples.add_set(call, key, samples.sorted_sets()[key])
        payloads.append(call("DUMP", key))
    return payloads


# With 128, sets cross the limit now and then. With 8 they do so constantly, and with 0 none is packed.
@pytest.mark.parametrize("packed_limit", [128, 8, 0])
@pytest.mark.parametrize("protocol", [2, 3])
def test_generated_commands_get_the_replies_of_redis(zstore, redis, protocol, packed_limit):
    ours, theirs = ([server.connect(protocol) for _ in range(2)] for server in (zstore, redis))
    payloads = sample_payloads(theirs[0])
    mismatches, covered = [], Counter()
    for number in range(ROUNDS):
        for call in (ours[0], theirs[0]):
            call("FLUSHALL")
            call("CONFIG", "SET", "zset-max-listpack-entries", packed_limit)
        generator = Generator(f"{SEED} {protocol} {packed_limit} {number}", payloads)
        steps = generator.steps(ROUND_LENGTH)
        results = list(outcomes(steps, exchange(ours, steps), exchange(theirs, steps)))
        covered.update(coverage(results))
        if mismatch := first_mismatch(results) or content_mismatch(ours[0], theirs[0], generator):
            mismatches.append(f"round {number}: {mismatch}")

    assert not mismatches, "\n".join(mismatches)
    missed = required_coverage(redis.connect()) - covered.keys()
    assert missed == ({("form", b"listpack")} if packed_limit == 0 else set())
