"""The package is imported from the build. A sanitized one needs its runtime loaded first, so
test_sanitized.py then runs the other tests in an interpreter that has it."""

import contextlib
import os
import sys
from pathlib import Path

import pytest
from interpreters import IS_SANITIZED, PACKAGE, SANITIZER
from servers import wait_until

sys.path.insert(0, str(PACKAGE))

# The servers that tests start must not inherit it.
HAS_SANITIZER = IS_SANITIZED and os.environ.pop("LD_PRELOAD", None) == SANITIZER["LD_PRELOAD"]
collect_ignore = [
    path.name
    for path in Path(__file__).parent.glob("test_*.py")
    if (path.name == "test_sanitized.py") != (IS_SANITIZED and not HAS_SANITIZER)
]


@pytest.fixture
def open_cache(redis_server):
    """Each call gives another node of one fleet, with Redis in use."""
    import tierce

    with contextlib.ExitStack() as stack:

        def open_one(**options):
            options = {"redis_timeout": "2s", **options}
            cache = stack.enter_context(tierce.Cache(redis_server.url, **options))
            wait_until(lambda: cache.stats()["redis_up"])
            return cache

        yield open_one


@pytest.fixture
def cache(open_cache):
    return open_cache()


@pytest.fixture
def local():
    import tierce

    with tierce.Cache.local() as cache:
        yield cache
