"""The Django back end: on Debian's Django, and under the current one's own tests."""

import asyncio
import contextvars
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import clients
import django
import pytest
import tierce
import tierce.django
from django.conf import settings
from django.core.cache import CacheKeyWarning, caches
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import request_started
from django.db import transaction
from django.test import override_settings
from interpreters import HERE, environment
from servers import PATIENCE, wait_until
from tierce.django import TierceCache, delete_on_commit, invalidate_on_commit

settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
)
django.setup()


@pytest.fixture
def backend(redis_server):
    """backend(n) is a back end of the node n."""

    def make(node=0, **options):
        options = {"redis_timeout": "2s", "MEMORY": f"{8 + node}MiB", **options}
        return TierceCache(redis_server.url, {"OPTIONS": options})

    yield make
    for shared in tierce.django._shared.values():
        shared.cache.close()
    tierce.django._shared.clear()


def test_each_operation_blocking_and_awaited(backend):
    cache = backend()
    steps = [
        ("get", ("a", "default"), "default"),
        ("add", ("a", None), True),
        ("add", ("a", 2), False),
        ("get", ("a", "default"), None),
        ("get_or_set", ("a", 5), None),
        ("get_or_set", ("b", lambda: 5, None), 5),
        ("incr", ("b", 10), 15),
        ("touch", ("b", None), True),
        ("touch", ("missing",), False),
        ("set_many", ({"c": [True], "d": 2**70, "big": "x" * (1 << 20)},), ["big"]),
        ("add", ("big", "x" * (1 << 20)), False),
        ("get_many", (iter("abcde"),), {"a": None, "b": 15, "c": [True], "d": 2**70}),
        ("set", ("c", 1, 0), None),
        ("get_or_set", ("c", 7, 0), 7),
        ("delete", ("c",), False),
        ("delete", ("a",), True),
        ("delete_many", (["b"],), None),
        ("get_many", ("abcd",), {"d": 2**70}),
        ("clear", (), True),
        ("get", ("d",), None),
    ]
    for name, arguments, expected in steps:
        assert getattr(cache, name)(*arguments) == expected, name

    async def main():
        for name, arguments, expected in steps:
            arguments = ("abcde",) if name == "get_many" else arguments
            assert await getattr(cache, f"a{name}")(*arguments) == expected, name

    asyncio.run(main())
    with pytest.raises(ValueError, match="not found"):
        cache.incr("missing")
    cache.set("text", "7", timeout=0.001)
    wait_until(lambda: "text" not in cache)


def test_odd_keys(backend):
    cache = backend()
    for key in ["a b", "a\0", "x" * 300, "y" * 5000, "y" * 5001]:
        with pytest.warns(CacheKeyWarning):
            assert cache.add(key, len(key))
            assert cache.get(key) == len(key)
    for key in ["é\udc80", 7, ""]:
        assert cache.add(key, 1)


def test_a_request_syncs_once_and_sees_every_earlier_write(backend, monkeypatch):
    here, there = backend(0), backend(1)
    syncs, sync = [], here._link.sync
    monkeypatch.setattr(here._link, "sync", lambda *arguments: syncs.append(1) or sync(*arguments))
    for count in range(300):
        there.set("count", count)
        contextvars.copy_context().run(request_started.send, None)
        assert [here.get("count"), here.get_or_set("count", -1), here.get("count")] == [count] * 3
    request_started.send(None)
    assert len(syncs) == 300


def test_the_back_ends_of_all_threads_share_one_cache(backend):
    assert backend().tierce is backend().tierce is not backend(1).tierce
    backend().close()
    assert backend().add("a", 1)


def test_get_or_set_loads_once_in_the_fleet(backend):
    loads, release = [], threading.Event()

    def read(number):
        return backend(number % 2).get_or_set(
            "a", lambda: loads.append(1) or release.wait(PATIENCE)
        )

    with ThreadPoolExecutor(12) as pool:
        answers = pool.map(read, range(12))
        wait_until(lambda: loads and all(backend(n).tierce.stats()["flights"] for n in (0, 1)))
        release.set()
        assert all(answers) and loads == [1]


def test_nothing_stale_is_served_unless_asked_for(backend, redis_server):
    def fail():
        raise ConnectionError("the database is away")

    strict, lenient = backend(0), backend(1, stale_if_error="1m")
    for key, cache in enumerate([strict, lenient]):
        cache.get_or_set(key, "old", timeout=0.001)
        wait_until(lambda key=key, cache=cache: key not in cache)
    with pytest.raises(ConnectionError, match="away"):
        strict.get_or_set(0, fail)
    assert lenient.get_or_set(1, fail) == "old"


def test_without_redis_reads_go_on_under_max_lag(backend, redis_server):
    cache = backend(max_lag="1s", redis_timeout="500ms")
    cache.set("a", 1)
    assert cache.get("a") == 1
    redis_server.kill()
    request_started.send(None)
    assert cache.get("a") == 1
    wait_until(lambda: cache.get("a") is None)
    assert cache.get_or_set("b", 2) == 2
    assert cache.set_many({"c": 3}) == ["c"]
    with pytest.raises(tierce.RedisError):
        cache.add("d", 4)


def test_invalidation_waits_for_the_commit(redis_server, backend, local):
    loads = []
    order = local.cached("order")(lambda id: loads.append(id) or len(loads))
    setting = {"BACKEND": "tierce.django.TierceCache", "LOCATION": redis_server.url}
    with override_settings(CACHES={"default": {**setting, "OPTIONS": {"redis_timeout": "2s"}}}):
        caches["default"].set("a", "old")
        assert order(1) == 1
        for commits in (False, True):
            with transaction.atomic():
                invalidate_on_commit(order, id=1)
                delete_on_commit("a")
                assert (order(1), caches["default"].get("a")) == (1, "old")
                transaction.set_rollback(not commits)
        assert (order(1), caches["default"].get("a")) == (2, None)
    with pytest.raises(TypeError, match="id cannot be part of a key"):
        invalidate_on_commit(order, [])


def test_settings(redis_server, backend):
    replicated = TierceCache(f"{redis_server.url}/1,redis://127.0.0.1:1", {"TIMEOUT": None})
    assert replicated.tierce is TierceCache([f"{redis_server.url}/1"], {}).tierce
    with pytest.raises(ImproperlyConfigured, match="LOCATION"):
        TierceCache("", {})
    with pytest.raises(ImproperlyConfigured, match="unknown option pool_class"):
        backend(pool_class="x")
    off = backend(enabled=False)
    assert [off.set("a", 1), off.get("a"), off.get_or_set("a", 2), off.add("a", 3)] == [
        None,
        None,
        2,
        True,
    ]


@pytest.mark.extended
@pytest.mark.parametrize(
    "labels, least, skipped",
    [
        (
            ["django_suite", "cache.tests.CacheUtils"],  # the second installs their models
            63,
            ["test_cull", "test_cull_delete_when_store_empty", "test_zero_cull"],
        ),
        ([f"sessions_tests.tests.Cache{kind}SessionTests" for kind in ("", "DB")], 140, []),
    ],
    ids=["cache", "sessions"],
)
def test_djangos_own_tests(redis_server, labels, least, skipped):
    folder = clients.with_test_suites(HERE.parent / "clients/django", "django", "cachelib")
    command = [folder / "venv/bin/python", "sdist-django/tests/runtests.py", "--parallel=1", "-v2"]
    command += ["--settings=django_suite", *labels]
    options = {"cwd": folder, "env": environment(REDIS_URL=redis_server.url), "timeout": 600}
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    print(done.stderr)
    assert done.returncode == 0
    assert int(re.search(r"^Ran (\d+) tests", done.stderr, re.MULTILINE)[1]) >= least
    assert re.findall(r"^(\w+) .* skipped ", done.stderr, re.MULTILINE) == skipped
    assert redis_server.client()("XLEN", "tierce:{log}:entries") > 100
