"""Files and DUMP payloads move both ways between zstore and the real servers."""

import random
import shutil

import pytest

import harness
import samples
from conftest import OLD_REDIS, REDIS, VALKEY

each_current_server = pytest.mark.parametrize("name", [REDIS, VALKEY])


def fill(call):
    """The samples, a set that spans several parts of a save, and many small keys."""
    samples.add_sorted_sets(call)
    scores = random.Random(6)
    samples.add_set(call, "board", [(f"player:{n}", scores.uniform(-1e6, 1e6)) for n in range(70_000)])
    for number in range(500):
        samples.add_set(call, f"user:{number}", [(n * number, n / 7) for n in range(10)])


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """What Redis holds after `fill`."""
    server = harness.start(REDIS, tmp_path_factory.mktemp("expected"))
    try:
        call = server.connect()
        fill(call)
        return call.content()
    finally:
        server.kill()


def assert_holds(server, expected):
    content = server.connect().content()
    assert [key for key in content | expected if content.get(key) != expected.get(key)] == []


@pytest.fixture
def move(start, new_folder):
    def start_on_copy(source, name):
        folder = new_folder()
        shutil.copy(source.dump_file, folder)
        return start(name, folder=folder)

    return start_on_copy


@each_current_server
def test_our_file_loads_in(name, zstore, move, expected):
    fill(zstore.connect())
    assert zstore.stop() == 0
    checker = harness.program(name).with_name(f"{name.split('-')[0]}-check-rdb")
    assert "Checksum OK" in harness.run(checker, zstore.dump_file)
    assert_holds(move(zstore, name), expected)


@each_current_server
def test_what_a_kill_left_in_the_log_reaches(name, zstore, start, move, expected):
    fill(zstore.connect())
    zstore.kill()
    assert not zstore.dump_file.exists()
    restarted = start("zstore", folder=zstore.folder)
    assert_holds(restarted, expected)
    assert restarted.stop() == 0
    assert_holds(move(restarted, name), expected)


@pytest.mark.parametrize("name", [REDIS, VALKEY, OLD_REDIS])
@pytest.mark.parametrize("options", [[], ["--rdbcompression", "no", "--rdbchecksum", "no"]], ids=["default", "plain"])
def test_we_load_the_file_of(name, options, start, move, expected):
    source = start(name, *options)
    call = source.connect()
    fill(call)
    call("SAVE")
    assert_holds(move(source, "zstore"), expected)


@pytest.mark.parametrize("name", [REDIS, VALKEY, OLD_REDIS])
def test_a_mixed_file_is_refused_and_then_imported_from(name, start, new_folder, expected):
    source = start(name)
    call = source.connect()
    counts = samples.add_other_types(call)
    fill(call)
    call("SAVE")
    original = source.dump_file.read_bytes()

    with pytest.raises(RuntimeError, match="keeps only the sorted sets of database 0"):
        start("zstore", folder=source.folder)
    folder = new_folder()
    report = harness.run(harness.program("zstore"), "import", source.dump_file, "--dir", folder)
    for kind, count in counts.items():
        assert f"\n{count} of type {kind} in database" in report
    assert source.dump_file.read_bytes() == original
    assert_holds(start("zstore", folder=folder), expected)


def copy_by_payload(source, target, keys):
    for key, (deadline, _) in keys.items():
        target("RESTORE", key, max(deadline, 0), source("DUMP", key), "ABSTTL")


@each_current_server
def test_our_payloads_restore_in(name, zstore, start, expected):
    source, target = zstore.connect(), start(name, "--sanitize-dump-payload", "yes")
    fill(source)
    copy_by_payload(source, target.connect(), expected)
    assert_holds(target, expected)


@pytest.mark.parametrize("name", [REDIS, VALKEY, OLD_REDIS])
def test_we_restore_the_payloads_of(name, zstore, start, expected):
    source = start(name).connect()
    fill(source)
    copy_by_payload(source, zstore.connect(), expected)
    assert_holds(zstore, expected)


def test_migrate_moves_keys_from_a_running_redis(zstore, redis, expected):
    source = redis.connect()
    fill(source)
    source("PERSIST", "expiring")
    source("MIGRATE", harness.HOST, zstore.port, "", 0, 30_000, "KEYS", *expected)
    # MIGRATE sends the time that is left, which would not compare exactly.
    zstore.connect()("PEXPIREAT", "expiring", samples.DEADLINE)
    assert_holds(zstore, expected)
