"""Servers on free loopback ports, and a plain connection that keeps reply types apart."""

import os
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / "target" / "compat"
HOST = "127.0.0.1"
TIMEOUT = 30


class Reply(NamedTuple):
    """`kind` is RESP's type byte. `value` is bytes, a list of replies, or None."""

    kind: bytes
    value: object

    @property
    def is_error(self):
        return self.kind == b"-"

    def plain(self):
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return int(self.value) if self.kind == b":" else self.value

    def __repr__(self):
        value = self.value
        return self.kind.decode() + (repr(value)[1:] if isinstance(value, bytes) else repr(value))


def as_bytes(word):
    return word if isinstance(word, bytes) else str(word).encode()


def encode(command):
    words = [as_bytes(word) for word in command]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


class Connection:
    def __init__(self, port, protocol=2):
        self.socket = socket.create_connection((HOST, port), TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = self.socket.makefile("rb")
        if protocol != 2:
            self("HELLO", protocol)

    def close(self):
        self.reader.close()
        self.socket.close()

    def send(self, *commands):
        self.socket.sendall(b"".join(map(encode, commands)))

    def read(self):
        line = self.reader.readline()
        if not line.endswith(b"\r\n"):
            raise ConnectionError("the server closed the connection")
        kind, value = line[:1], line[1:-2]
        if kind == b"_" or (kind in b"$*" and value == b"-1"):
            return Reply(kind, None)
        if kind in b"$=":
            return Reply(kind, self.reader.read(int(value) + 2)[:-2])
        if kind in b"*~%>":
            return Reply(kind, [self.read() for _ in range(int(value) * (1 + (kind == b"%")))])
        return Reply(kind, value)

    def reply(self, *command):
        self.send(command)
        return self.read()

    def __call__(self, *command):
        """The plain value of a command that must succeed."""
        reply = self.reply(*command)
        assert not reply.is_error, f"{command!r:.200} failed: {reply}"
        return reply.plain()

    def scan(self, *command, options=()):
        """Every item of a full SCAN or ZSCAN."""
        cursor, items = self(*command, 0, *options)
        while cursor != b"0":
            cursor, page = self(*command, cursor, *options)
            items += page
        return items

    def content(self):
        """Each sorted set's deadline, and its members and scores in order."""
        keys = sorted(set(self.scan("SCAN", options=["TYPE", "zset", "COUNT", 1000])))
        return {key: (self("PEXPIRETIME", key), self.members(key)) for key in keys}

    def info(self, section="everything"):
        lines = self("INFO", section).decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def members(self, key):
        return pairs(self("ZRANGE", key, 0, -1, "WITHSCORES"))


def pairs(items):
    """Members and scores, from RESP2's flat list or RESP3's nested one."""
    if not (items and isinstance(items[0], list)):
        items = zip(items[::2], items[1::2], strict=True)
    return [(member, float(score)) for member, score in items]


def wait_until(condition: Callable[[], bool], patience: float = TIMEOUT) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


class Server:
    """A process that serves `port` and keeps its files in `folder`."""

    def __init__(self, command, port, folder):
        self.command, self.port, self.folder, self.connections = command, port, folder, []
        self.dump_file = folder / "dump.rdb"
        self.log = folder / "server.log"
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(map(str, command), stdout=output, stderr=output)
        deadline = time.monotonic() + TIMEOUT
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{command[0]} did not start:\n{self.log.read_text()}")
            time.sleep(0.02)

    def is_ready(self):
        try:
            return self.connect().reply("PING").value.startswith((b"PONG", b"NOAUTH"))
        except OSError:
            return False

    def connect(self, protocol=2):
        self.connections.append(Connection(self.port, protocol))
        return self.connections[-1]

    def restart(self):
        """Kills the process, and starts it again with the same port and folder."""
        self.kill()
        self.__init__(self.command, self.port, self.folder)

    def stop(self):
        """Shuts down in order, and returns the exit status."""
        self.process.terminate()
        return self.process.wait(TIMEOUT)

    def kill(self):
        self.process.kill()
        self.process.wait()
        for connection in self.connections:
            connection.close()


def program(name):
    """The server called `zstore`, or one such as `redis-8.8.0` that scripts/compat installed."""
    if name == "zstore":
        return Path(os.environ["ZSTORE_SERVER"])
    return TOOLS / name / "bin" / f"{name.split('-')[0]}-server"


def start(name, folder, *options):
    port = free_port()
    command = [program(name), "--bind", HOST, "--port", port, "--dir", folder]
    if name != "zstore":
        # A high `hz` lets blocking pops time out promptly.
        command += ["--save", "", "--hz", 500]
    return Server([*command, *options], port, folder)


def run(*command, **options):
    """The output of a program that must succeed."""
    done = subprocess.run(map(str, command), capture_output=True, check=False, timeout=4 * TIMEOUT, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout.decode(errors="replace")
