"""Lua scripts get the same replies from zstore as from Redis, and published packages that need them run."""

import hashlib
import os
import random
import shlex

import pyrate_limiter
import pytest
import redis as redis_py

import harness
from comparison import name_of
from generator import Generator
from test_differential import SEED, content_mismatch, exchange, first_mismatch, sample_payloads

HERE = harness.ROOT / "compat"
SCRIPTS = [line for line in (HERE / "scripts.txt").read_text().splitlines() if line and not line.startswith("#")]
ONE = hashlib.sha1(b"return 1").hexdigest()

CONVERSATIONS = {
    "arguments": """EVAL; EVAL x; EVAL 'return 1' -1; EVAL 'return 1' 1; EVAL 'return 1' x; EVALSHA x 0
        EVALSHA x -1; EVAL 'return {KEYS, ARGV}' 2 k k ''; EVAL '' 0; COMMAND GETKEYS EVAL x 2 a b c
        COMMAND GETKEYS EVALSHA_RO x 0; SCRIPT; SCRIPT NOSUCH; SCRIPT KILL; SCRIPT LOAD; SCRIPT EXISTS""",
    "cache": f"""EVALSHA {ONE} 0; SCRIPT LOAD 'return 1'; EVALSHA {ONE} 0; EVALSHA {ONE.upper()} 0
        SCRIPT EXISTS {ONE} x {"0" * 40}; SCRIPT FLUSH x; SCRIPT FLUSH ASYNC; EVALSHA {ONE} 0
        EVAL 'return 1' 0; FLUSHALL; EVALSHA_RO {ONE} 0; SCRIPT LOAD 'return +'
        SCRIPT EXISTS {hashlib.sha1(b"return +").hexdigest()}""",
    "read only": """ZADD k 1 a; EVAL_RO 'return redis.call("ZCARD", "k")' 1 k
        EVAL_RO 'return redis.call("DEL", "k")' 1 k; EVAL_RO 'return redis.pcall("ZPOPMIN", "k")' 1 k; ZCARD k""",
    "shebang": """EVAL '#!lua' 0; EVAL '#!js|' 0; EVAL '#!lua a=b|' 0; EVAL '#!lua flags=x|' 0
        EVAL '#!lua flags=|return 1' 0; EVAL_RO '#!lua|return 1' 0; EVAL '#!lua||error("third line")' 0
        EVAL_RO '#!lua flags=no-writes,allow-stale|return 1' 0
        EVAL '#!lua flags=no-writes|redis.call("DEL", "k")' 1 k""",
    "maxmemory": """ZADD k 1 a 2 b; CONFIG SET maxmemory 1; EVAL 'return redis.call("ZADD", "k", 3, "c")' 1 k
        EVAL 'return redis.call("ZPOPMIN", "k")' 1 k; EVAL '#!lua|return 1' 0
        EVAL '#!lua flags=no-writes|return 1' 0
        EVAL '#!lua flags=allow-oom|return redis.call("ZADD", "k", 3, "c")' 1 k""",
    "transaction": f"""MULTI; ZADD k 1 a; EVAL 'return redis.call("ZINCRBY", "k", 1, "a")' 1 k
        EVAL 'redis.call("ZADD", "k", 5, "b") error("late")' 1 k; EVAL + 0; EVAL x 9; EVALSHA {ONE} 0
        SCRIPT LOAD 'return 1'; EVALSHA {ONE} 0; ZRANGE k 0 -1 WITHSCORES; EXEC
        WATCH k; EVAL 'return redis.call("ZCARD", "k")' 1 k; MULTI; EXEC
        WATCH k; EVAL 'return redis.call("ZREM", "k", "a")' 1 k; MULTI; EXEC""",
}


@pytest.mark.parametrize("protocol", [2, 3])
def test_scripts(zstore, redis, protocol):
    def outcome(connection, line):
        connection("FLUSHALL")
        connection("ZADD", "k", 1, "a", 2.5, "b", "inf", "c")
        reply = connection.reply("EVAL", line.removeprefix("~"), 2, "k", "u", 10, "text")
        if line.startswith("~"):
            assert reply.is_error and b"compiling" not in reply.value, line
            reply = None
        return reply, connection.content()

    ours, theirs = zstore.connect(protocol), redis.connect(protocol)
    outcomes = [(line, outcome(ours, line), outcome(theirs, line)) for line in SCRIPTS]
    differences = [f"{line}\n  zstore: {got}\n  Redis:  {wanted}" for line, got, wanted in outcomes if got != wanted]
    assert not differences, "\n".join(differences)


def test_generated_patterns(zstore, redis):
    script = """local subject, pattern, results = ARGV[1], ARGV[2], {}
        local function try(...)
            local result = {pcall(...)}
            results[#results + 1] = result[1] and result or 'failed'
        end
        try(string.find, subject, pattern, tonumber(ARGV[3]))
        try(string.match, subject, pattern)
        try(string.gsub, subject, pattern, '<%1>')
        try(function() for first, second in subject:gmatch(pattern) do try(tostring, first .. (second or '')) end end)
        return results"""
    items = "a a b 1 . %a %D %s %% %z [ab] [^a] [a-c%d] []] * * + - ? ( ) () (a) (.-) %1 %b() %f[a] ^ $ [ ] %".split()
    chance, ours, theirs = random.Random(SEED), zstore.connect(), redis.connect()
    for _ in range(5000):
        subject = "".join(chance.choices("aaabb1 ()]-^$%\0", k=chance.randrange(10)))
        pattern = "".join(chance.choices(items, k=chance.randrange(6)))
        command = ["EVAL", script, 0, subject, pattern, chance.randint(-4, 4)]
        assert ours(*command) == theirs(*command), command[3:]


@pytest.mark.parametrize("protocol", [2, 3])
def test_generated_commands_in_scripts(zstore, redis, protocol):
    script = f"redis.setresp({protocol}) return redis.pcall(unpack(ARGV))"
    ours, theirs = zstore.connect(protocol), redis.connect(protocol)
    payloads = sample_payloads(theirs)
    for number in range(10):
        for call in (ours, theirs):
            call("FLUSHALL")
        generator = Generator(f"{SEED} script {protocol} {number}", payloads)
        commands = [command for _, command in generator.steps(500) if not name_of(command).startswith("FLUSH")]
        # Every word is declared, since any may be a key.
        steps = [(0, ["EVAL", script, len(command), *command, *command]) for command in commands]
        results = list(zip(commands, exchange([ours], steps), exchange([theirs], steps), strict=True))
        assert not (first_mismatch(results) or content_mismatch(ours, theirs, generator))


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("name", CONVERSATIONS)
def test_conversation(zstore, redis, name, protocol):
    ours, theirs = zstore.connect(protocol), redis.connect(protocol)
    for line in CONVERSATIONS[name].replace("\n", ";").split(";"):
        command = [word.replace("|", "\n") for word in shlex.split(line)]
        assert ours.reply(*command) == theirs.reply(*command), command


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("package", ["async-ratelimiter", "redis-rank", "redis-semaphore"])
def test_node_package(zstore, redis, package, protocol):
    environment = os.environ | {"NODE_PATH": str(harness.TOOLS / "node" / "node_modules")}
    ours, theirs = (
        harness.run("node", HERE / "clients" / "node" / "packages.js", server.port, protocol, package, env=environment)
        for server in (zstore, redis)
    )
    assert ours == theirs != ""


@pytest.mark.parametrize("protocol", [2, 3])
def test_pyrate_limiter(zstore, protocol):
    with redis_py.Redis(harness.HOST, zstore.port, protocol=protocol) as client:
        rates = [pyrate_limiter.Rate(2500, pyrate_limiter.Duration.HOUR)]
        bucket = pyrate_limiter.RedisBucket.init(rates, client, "bucket")
        with pyrate_limiter.Limiter(bucket) as limiter:
            admitted = [limiter.try_acquire("ann", weight, blocking=False) for weight in (1, 2497, 3, 2, 1)]
        assert admitted == [True, True, False, True, False]
        assert bucket.count() == 2500
