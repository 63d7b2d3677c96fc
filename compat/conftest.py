import itertools

import pytest

import harness

REDIS, VALKEY, OLD_REDIS = "redis-8.8.0", "valkey-9.1.0", "redis-6.2.6"


@pytest.fixture
def new_folder(tmp_path):
    numbers = itertools.count()

    def make():
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        return folder

    return make


@pytest.fixture
def servers():
    """Those in this list are ended with the test."""
    started = []
    yield started
    for server in started:
        server.kill()
        print(server.log.read_text()[-3000:])  # Shown only if the test failed.


@pytest.fixture
def start(new_folder, servers):
    def start_server(name, *options, folder=None):
        servers.append(harness.start(name, folder or new_folder(), *options))
        return servers[-1]

    return start_server


@pytest.fixture
def zstore(start):
    return start("zstore")


@pytest.fixture
def redis(start):
    return start(REDIS)


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors = (len(stats.get(key, [])) for key in ("passed", "failed", "error"))
    print(f"{passed} passed, {failed + errors} failed")
