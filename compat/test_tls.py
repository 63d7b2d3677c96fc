"""Clients of TLS, with certificates that are made for the test."""

import socket
import ssl

import pytest
from redis import Redis

import harness
from conftest import REDIS


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """`ca` signs `server` and `client`, and `stranger` signs itself."""
    folder = tmp_path_factory.mktemp("pem")
    for name in ("ca", "server", "client", "stranger"):
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name}"
        command += f" -keyout {name}.key -out {name}.crt"
        if name != "ca":
            command += f" -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{harness.HOST}"
        if name in ("server", "client"):
            command += " -CA ca.crt -CAkey ca.key"
        harness.run(*command.split(), cwd=folder)
    return folder


@pytest.fixture
def start_tls(start, pem):
    def start_server(*options):
        """Returns the server, which also has a plain port, and its port for TLS."""
        files = ["--tls-cert-file", pem / "server.crt", "--tls-key-file", pem / "server.key"]
        server = start("zstore", "--tls-port", 0, *files, "--tls-ca-cert-file", pem / "ca.crt", *options)
        return server, int(server.connect()("CONFIG", "GET", "tls-port")[1])

    return start_server


def connect(port, pem, name=None, version=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(pem / "ca.crt")
    context.maximum_version = version
    if name:
        context.load_cert_chain(pem / f"{name}.crt", pem / f"{name}.key")
    plain = socket.create_connection((harness.HOST, port), harness.TIMEOUT)
    return context.wrap_socket(plain, server_hostname=harness.HOST)


def is_served(*arguments):
    try:
        with connect(*arguments) as stream:
            stream.sendall(b"PING\r\n")
            return stream.recv(100) == b"+PONG\r\n"
    except (ssl.SSLError, ConnectionError):
        return False


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize(
    ("options", "served"),
    [
        ([], ["client"]),
        (["--tls-auth-clients", "optional"], ["client", None]),
        (["--tls-auth-clients", "no"], ["client", None, "stranger"]),
    ],
)
def test_who_is_let_in(start_tls, pem, options, served, version):
    _, port = start_tls(*options)
    assert [name for name in ("client", None, "stranger") if is_served(port, pem, name, version)] == served


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py_sends_a_pipeline_far_larger_than_the_socket_buffers(start_tls, pem, protocol):
    _, port = start_tls()
    files = {"ssl_ca_certs": pem / "ca.crt", "ssl_certfile": pem / "client.crt", "ssl_keyfile": pem / "client.key"}
    members = [b"%d" % number * 100_000 for number in range(100, 200)]
    with Redis(harness.HOST, port, protocol=protocol, ssl=True, socket_timeout=harness.TIMEOUT, **files) as client:
        pipeline = client.pipeline(transaction=False)
        for member in members:
            pipeline.zadd("board", {member: 1}).zrange("board", -1, -1)
        assert pipeline.execute()[1::2] == [[member] for member in members]
        assert client.zrange("board", 0, -1) == members


def test_redis_cli_takes_the_flags_that_it_takes_for_redis(start_tls, pem):
    _, port = start_tls()
    program = harness.program(REDIS).with_name("redis-cli")
    files = ["--cacert", pem / "ca.crt", "--cert", pem / "client.crt", "--key", pem / "client.key"]
    assert harness.run(program, "-h", harness.HOST, "-p", port, "--tls", *files, "ZADD", "k", 1, "a") == "1\n"


def test_a_blocked_client_that_leaves_takes_no_member(start_tls, pem):
    server, port = start_tls()
    call = server.connect()

    def wait_for_blocked(count):
        harness.wait_until(lambda: b"blocked_clients:%d\r" % count in call("INFO", "clients"))

    with connect(port, pem, "client") as stayer:
        with connect(port, pem, "client") as leaver:
            for count, stream in enumerate((leaver, stayer), 1):
                stream.sendall(b"BZPOPMIN q 0\r\n")
                wait_for_blocked(count)
        wait_for_blocked(1)
        call("ZADD", "q", 1, "job")
        assert b"job" in stayer.recv(100)


def test_plain_text_at_the_tls_port_runs_nothing(start_tls):
    server, port = start_tls("--tls-auth-clients", "no")
    with socket.create_connection((harness.HOST, port), harness.TIMEOUT) as stream:
        stream.sendall(b"ZADD k 1 a\r\n")
        assert b":1" not in stream.makefile("rb").read()
    assert server.connect()("DBSIZE") == 0


@pytest.mark.parametrize(
    ("certificate", "key", "cause"),
    [
        ("missing", "server.key", "cannot read certificates from"),
        ("server.key", "server.key", "holds no certificate"),
        ("server.crt", "server.crt", "cannot read an unencrypted private key"),
        ("server.crt", "client.key", "cannot use --tls-cert-file with --tls-key-file"),
    ],
)
def test_bad_files_stop_the_start(start, pem, certificate, key, cause):
    files = ["--tls-cert-file", pem / certificate, "--tls-key-file", pem / key]
    with pytest.raises(RuntimeError, match=cause):
        start("zstore", "--tls-port", 0, "--tls-auth-clients", "no", *files)


@pytest.mark.parametrize(("authority", "is_trusted"), [("ca", True), ("stranger", False)])
def test_a_replica_checks_its_primary_and_shows_a_certificate(start, start_tls, pem, authority, is_trusted):
    primary, port = start_tls()
    primary.connect()("ZADD", "k", 1, "a")
    files = ["--tls-cert-file", pem / "client.crt", "--tls-key-file", pem / "client.key"]
    files += ["--tls-ca-cert-file", pem / f"{authority}.crt", "--tls-replication", "yes"]
    replica = start("zstore", "--tls-port", 0, *files, "--replicaof", harness.HOST, port).connect()
    if is_trusted:
        harness.wait_until(lambda: replica("ZCARD", "k") == 1)
    else:
        harness.wait_until(lambda: "certificate" in replica.info().get("master_link_error", ""))
