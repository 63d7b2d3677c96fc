"""Real client libraries each run a leaderboard, a rate limiter and a queue.

The programs in clients/ take a port, a protocol and a job, and print "ok" when it came out right.
"""

import os
import sys

import pytest

import harness

CLIENTS = harness.ROOT / "compat" / "clients"
PROGRAMS = {
    "redis-py": [sys.executable, CLIENTS / "redis_py.py"],
    "node-redis": ["node", CLIENTS / "node" / "node-redis.js"],
    "ioredis": ["node", CLIENTS / "node" / "ioredis.js"],
    "redis-rs": [harness.TOOLS / "rust" / "debug" / "redis-rs-jobs"],
}


@pytest.mark.parametrize("job", ["leaderboard", "rate_limiter", "queue"])
@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("client", PROGRAMS)
def test_client(zstore, client, protocol, job):
    environment = os.environ | {"NODE_PATH": str(harness.TOOLS / "node" / "node_modules")}
    assert harness.run(*PROGRAMS[client], zstore.port, protocol, job, env=environment) == "ok\n"
