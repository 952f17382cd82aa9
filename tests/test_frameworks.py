"""The cache layers of frameworks, with their own test suites where they ship one. Each runs first
on Redis and then through a sidecar."""

import json
import os
import re
import subprocess

import clients
import pytest
from servers import ROOT

pytestmark = pytest.mark.extended

HERE = ROOT / "tests" / "clients"
CACHELIB_PORT = 6360  # its tests know no other


def run(command, folder=None, **env):
    path = os.path.dirname(command[0]) + os.pathsep + os.environ["PATH"]
    env = {**os.environ, "PATH": path, **env}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout + done.stderr


@pytest.fixture
def on_both(start_redis, start_sidecar):
    """on_both(suite) calls suite(url) twice, and gives the result, which must be the same."""

    def compare(suite, least_commands, port=None):
        redis = start_redis(port=port)
        expected = suite(redis.url)
        redis.stop()
        config = {"redis": {"url": start_redis().url, "timeout": "5s"}, "spaces": {"*": {}}}
        sidecar = start_sidecar(config, port=port).wait_for_redis()
        assert suite(f"redis://127.0.0.1:{sidecar.port}") == expected
        info = sidecar.info()
        assert info["total_commands_processed"] > least_commands
        assert info["sets"] and info["invalidations"] and info["l1_hits"]
        assert not [name for name in info if name.startswith("refused_")]
        return expected

    return compare


@pytest.fixture(scope="module")
def python_suites():
    return clients.with_test_suites(HERE / "django", "django", "cachelib")


@pytest.mark.parametrize(
    ("labels", "database", "summary"),
    [
        (["cache.tests.RedisCacheTests"], "", ("62", "OK (skipped=3)")),
        (
            [f"sessions_tests.tests.Cache{kind}SessionTests" for kind in ("", "DB")],
            "/1",
            ("140", "OK"),
        ),
    ],
    ids=["cache", "sessions"],
)
def test_django(on_both, python_suites, labels, database, summary):
    def suite(url):
        command = [
            python_suites / "venv/bin/python",
            "sdist-django/tests/runtests.py",
            "--parallel=1",
        ]
        command += ["--settings=sidecar_settings", *labels]
        output = run(command, python_suites, CACHE_URL=url + database, PYTHONPATH=python_suites)
        return re.search(r"^Ran (\d+) tests .*\n\n(.*)", output, re.MULTILINE).groups()

    assert on_both(suite, least_commands=200) == summary


def test_cachelib(on_both, python_suites):
    def suite(_url):
        command = [python_suites / "venv/bin/python", "-m", "pytest", "-q", "-m", "network"]
        output = run(
            [*command, "tests/test_redis_cache.py"], python_suites / "sdist-cachelib", CI="true"
        )
        return re.search(r"^\d+ passed.*(?= in )", output, re.MULTILINE)[0]

    assert on_both(suite, least_commands=1000, port=CACHELIB_PORT) == "96 passed, 8 deselected"


def test_keyv(on_both):
    node, vitest = clients.node(HERE / "keyv", "node_modules/vitest/vitest.mjs")

    def suite(url):
        output = run([node, vitest, "run", "--reporter=json"], vitest.parents[2], CACHE_URL=url)
        report = json.JSONDecoder().raw_decode(output, output.index("{"))[0]
        return report["numPassedTests"], report["numTotalTests"]

    assert on_both(suite, least_commands=200) == (42, 42)


@pytest.mark.parametrize(
    "command",
    clients.parameters(
        spring=(clients.java, HERE / "spring", "Script"),
        rails=(clients.ruby, HERE / "rails", "script.rb"),
        symfony=(clients.php, HERE / "symfony", "script.php"),
    ),
)
def test_script(on_both, command):
    assert on_both(lambda url: "passed" in run([*command(), url]).splitlines(), least_commands=30)
