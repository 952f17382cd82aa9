"""Fixtures for the tests that drive real servers. The classes behind them are in servers.py."""

import contextlib
import os

import pytest
from servers import RedisServer, Sidecar, free_port
from shop import Shop, make_certificate


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "extended: slow, or needs more than Debian's packages (TIERCE_TEST_ALL=1)"
    )


def pytest_collection_modifyitems(config, items):
    if os.environ.get("TIERCE_TEST_ALL") == "1":
        return
    config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("extended")])
    items[:] = [i for i in items if not i.get_closest_marker("extended")]


@pytest.fixture
def start_redis(tmp_path_factory):
    """start_redis("--maxmemory", "1mb") gives a running RedisServer."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            RedisServer(tmp_path_factory.mktemp("redis"), *arguments, **options)
        )


@pytest.fixture
def redis_server(start_redis):
    return start_redis()


@pytest.fixture
def tls_redis(start_redis, tmp_path):
    """A Redis that also has a `tls_port`, with a `certificate` of localhost."""
    own, port = make_certificate(tmp_path, "redis"), free_port()
    files = ["--tls-cert-file", own["cert"], "--tls-key-file", own["key"]]
    server = start_redis("--tls-port", port, *files, "--tls-auth-clients", "no")
    server.tls_port, server.certificate = port, own["cert"]
    return server


@pytest.fixture
def start_sidecar(tmp_path_factory):
    """start_sidecar(config) gives a running Sidecar, which must also end cleanly."""
    with contextlib.ExitStack() as stack:
        yield lambda config, **options: stack.enter_context(
            Sidecar(tmp_path_factory.mktemp("sidecar"), config, **options)
        )


@pytest.fixture
def shop(tmp_path, start_sidecar):
    return Shop(tmp_path, start_sidecar)
