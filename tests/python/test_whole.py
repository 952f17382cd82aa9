"""The package as a whole: its memory, its types, its manual and its ways to be installed."""

import gc
import json
import re
import shutil
import sys
import tracemalloc
import uuid
import zipfile

import pytest
from databases import postgres  # noqa: F401
from interpreters import HERE, IS_SANITIZED, environment, frameworks, run_script
from servers import ROOT, conda_program, run

MIB = 1 << 20


@pytest.mark.parametrize(
    "calls, memory", [(40_000, 1), pytest.param(10_000_000, 64, marks=pytest.mark.extended)]
)
def test_mixed_calls_leave_memory_flat(redis_server, calls, memory):
    script = [HERE / "mixed_calls.py", redis_server.url, str(calls), str(memory)]
    printed = run([sys.executable, *script], env=environment())
    print(printed)
    start, *tenths, closed = map(json.loads, printed.splitlines())
    assert tenths[-4]["evictions"] and max(t["memory_bytes"] for t in tenths) <= memory * MIB
    assert closed["objects"] < start["objects"] + 500
    if memory > 1 and not IS_SANITIZED:
        assert max(t["resident"] for t in tenths) - start["resident"] < 1.3 * memory * MIB
        assert tenths[-1]["resident"] - tenths[-4]["resident"] < 0.06 * memory * MIB


def test_no_path_leaks_a_reference(local):
    function = local.cached("order", key="{a}")(lambda a, b=None: [a, {"b": ({1}, b"")}])
    bound = type("Shop", (), {"order": function})
    parts = [2**70, "\udc80", 1.5, None, uuid.uuid4(), "x" * 2000, []]

    def work():
        for _ in range(300):
            for part in parts:
                try:
                    function(part), function(a=part), function(part), function.answer(part)
                    function.invalidate(part)
                except (TypeError, ValueError):
                    assert bound().order.__name__
        gc.collect()
        sys._clear_type_cache()  # it holds the names of recent look-ups
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    work()
    growth = -work() + work()
    tracemalloc.stop()
    assert growth < 4000


@pytest.mark.parametrize("age", ["debian", pytest.param("newest", marks=pytest.mark.extended)])
def test_mypy_sees_the_functions_own_signature(age, tmp_path):
    python = sys.executable if age == "debian" else frameworks() / "python"
    options = ["--strict", "--follow-imports=silent", "--config-file=", f"--cache-dir={tmp_path}"]
    env = {"MYPYPATH": str(ROOT / "bindings/python")}
    files = ["typed_use.py"] if age == "debian" else ["typed_use.py", "typed_methods.py"]
    run([python, "-m", "mypy", *options, *files], env=env, cwd=HERE)


@pytest.mark.parametrize("page, loads", [("README.md", 1), ("docs/python.md", 2)])
def test_the_manuals_code_runs(redis_server, page, loads):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S))
    printed = run_script(code.replace("redis://127.0.0.1", redis_server.url))
    assert printed.count("loading") == loads


# ---- Installing ----

NEIGHBOURS = """
import asyncio, ssl, sys, {first}
import hiredis, psycopg, redis, tierce

port, certificate, database = sys.argv[1:]
assert "site-packages" in tierce.__file__
cache = tierce.Cache(f"rediss://localhost:{{port}}", tls_ca=certificate)

@cache.cached("order")
def order(id):
    with psycopg.connect(database) as connection:
        return list(connection.execute("SELECT %s::int, 'paid'", [id]).fetchone())

assert [order(7) for _ in range(4)] == [[7, "paid"]] * 4
assert order.stats()["l1_hits"] == 3
assert asyncio.run(cache.invalidate_async("order:7")) is tierce.Write.DONE
client = redis.Redis("localhost", port, ssl=True, ssl_ca_certs=certificate)
assert redis.utils.HIREDIS_AVAILABLE and client.xlen("tierce:{{log}}:entries")
with open("/proc/self/maps") as maps:
    print(maps.read())
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run([ROOT / "packaging/wheel.sh", folder])
    [path] = folder.glob("tierce-*-cp311-abi3-manylinux*.whl")
    return path


def new_environment(python, folder, *packages):
    run([python, "-m", "venv", folder / "venv"])
    run([folder / "venv/bin/pip", "install", "-q", *packages], cwd=folder)
    return folder / "venv/bin/python"


@pytest.mark.extended
@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_the_wheel_works_beside_other_users_of_its_libraries(
    version,
    wheel,
    tmp_path,
    tls_redis,
    postgres,  # noqa: F811
):
    python = sys.executable if version == "3.11" else conda_program(f"python={version}", "python")
    packages = ["hiredis", "redis", "psycopg[binary]", "pytest", "prometheus_client", "gevent"]
    python = new_environment(python, tmp_path, wheel, *packages)
    assert {"tierce/py.typed", "tierce/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())

    for first in ("tierce", "psycopg"):
        script = NEIGHBOURS.format(first=first)
        maps = run(
            [python, "-c", script, str(tls_redis.tls_port), tls_redis.certificate, postgres.url],
            cwd=tmp_path,
        )
        used = re.findall(r"\S+/lib(?:event|hiredis)\S+", maps)
        assert used and all("tierce.libs" in path for path in used)

    # The other tests run on it too, from a build folder that holds only the installed package.
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (tmp_path / "build").mkdir()
    (tmp_path / "build/python").symlink_to(packages)
    (tmp_path / "build/CMakeCache.txt").touch()
    files = [HERE / f"test_{name}.py" for name in ("functions", "batches", "values", "waiting")]
    env = {"TIERCE_BUILD": str(tmp_path / "build")}
    run([python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files], env=env)


@pytest.mark.extended
def test_pip_builds_it_from_a_git_url(tmp_path):
    clone = tmp_path / "clone"
    for name in run(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT).splitlines():
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        run(["git", *words], cwd=clone)
    python = new_environment(sys.executable, tmp_path, f"git+{clone.as_uri()}")
    code = "import tierce; print(tierce.Cache.local().space('a').get_or_load(1, lambda: 7))"
    assert run([python, "-c", code], cwd=tmp_path) == "7\n"
