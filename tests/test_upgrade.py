"""What the first release stored, and programs that were built against it, under this one."""

import os
import subprocess

import pytest
from databases import Sqlite
from servers import BUILD, CACHE, PATIENCE, ROOT, TIERCE, Sidecar, free_port, run, wait_until
from shop import SPACES, order, status

pytestmark = pytest.mark.extended

RELEASE = "3f9fc29"
CLIENT_SPACES = {"report": SPACES["report"], "page:home": {}, "page:help": {}, "*": {}}


@pytest.fixture(scope="module")
def release():
    """The folder with its sources, and with its programs under build/."""
    folder = CACHE / f"release-{RELEASE}"
    if not (folder / "build" / "tierce").exists():
        folder.mkdir(parents=True, exist_ok=True)
        run(["git", "-C", ROOT, "archive", "-o", folder / "sources.tar", RELEASE])
        run(["tar", "-xf", "sources.tar"], cwd=folder)
        run(["cmake", "-S", folder, "-B", folder / "build", "-GNinja"])
        subprocess.run(["ninja", "-C", folder / "build"], check=True, capture_output=True)
    return folder


@pytest.fixture(params=["server", "ring", "cluster"])
def redis(request, start_redis):
    """The first server, with the `url` of the whole deployment."""
    if request.param == "cluster":
        server = start_redis("--cluster-enabled", "yes", "--cluster-port", free_port())
        admin = server.client()
        admin("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        wait_until(lambda: b"cluster_state:ok" in admin("CLUSTER", "INFO"))
        server.url = server.url.replace("redis:", "redis+cluster:")
    else:
        server = start_redis()
    server.all = [server]
    if request.param == "ring":
        server.all.append(start_redis())
        server.url = [each.url for each in server.all]
    return server


def fill(client, key, value, *tags):
    state, token, _ = client("TIERCE.FETCH", key)
    assert state == b"load"
    words = [word for tag in tags for word in ("TAG", tag)]
    assert client("TIERCE.FILL", key, token, "VALUE", value, *words) == 1
    wait_until(lambda: client("TIERCE.INSPECT", key).count(b'"fresh"') >= 4)


def test_it_opens_what_the_release_left_in_redis_and_in_state_dir(release, redis, shop, tmp_path):
    config = shop.config(redis, spaces={**SPACES, **CLIENT_SPACES})
    values = {f"report:{n}": f"value {n}".encode() * n for n in range(1, 100)} | {
        "plain": b"\0\xff"
    }
    queued = ["report:queued", "report:queued-tag", "page:help:1"]
    marked = ["report:deleted", "report:tagged", "page:home:1"]
    with Sidecar(tmp_path, config, program=release / "build" / "tierce") as sidecar:
        client = sidecar.wait_for_redis().client()
        for key, value in values.items():
            assert client("SET", key, value, "EX", 3600) == "OK"
        for key in queued + marked:
            fill(client, key, "old", f"tag of {key}")
        fill(client, "report:kept", "kept", "another tag")
        assert status(client("GET", order(1))) == "new"
        assert client("DEL", marked[0]) == 1
        assert client("TIERCE.INVALIDATE", "TAG", f"tag of {marked[1]}") == b"done"
        assert client("TIERCE.INVALIDATE", "SPACE", "page:home") == b"done"

        admins = [each.client() for each in redis.all]
        for admin in admins:
            admin("ACL", "SETUSER", "default", "-eval", "-evalsha", "-del")
        wait_until(lambda: not sidecar.info()["redis_up"])
        shop.set_status("paid")
        assert client("TIERCE.INVALIDATE", "KEY", queued[0], order(1)) == b"pending"
        assert client("TIERCE.INVALIDATE", "TAG", f"tag of {queued[1]}") == b"pending"
        assert client("TIERCE.INVALIDATE", "SPACE", "page:help") == b"pending"
        sidecar.kill()
        for admin in admins:
            admin("ACL", "SETUSER", "default", "+@all")

        sidecar.command[0] = str(TIERCE)
        sidecar.start()
        wait_until(lambda: "Redis has every invalidation" in sidecar.log)
    reader = shop.start_sidecar(config).wait_for_redis().client()
    assert reader("MGET", *values, "report:kept") == [*values.values(), b"kept"]
    assert reader("MGET", *queued, *marked) == [None] * 6
    assert status(reader("GET", order(1))) == "paid"


def test_the_release_reads_values_without_expiry_and_follows_changes(release, redis, shop):
    config = shop.config(redis, spaces={"*": {}})
    old = shop.start_sidecar(config, program=release / "build" / "tierce").wait_for_redis().client()
    new = shop.start_sidecar(config).wait_for_redis().client()
    assert (new("SET", "n", 1), new("TTL", "n")) == ("OK", -1)
    reads = "cluster" not in str(redis.url)  # where every new record is a miss for the release
    assert old("GET", "n") == (b"1" if reads else None)
    assert old("TTL", "n") > 364 * 86400 or not reads
    assert new("INCR", "n") == 2
    wait_until(lambda: old("GET", "n") == (b"2" if reads else None))
    assert old("SET", "n", 10, "EX", 100) == "OK"
    assert (new("INCR", "n"), new("SETNX", "n", 0), new("KEYS", "*")) == (11, 0, [b"n"])
    assert new("GETDEL", "n") == b"11"
    wait_until(lambda: old("GET", "n") is None)


def test_side_by_side_neither_serves_what_the_other_invalidated(release, redis, shop):
    listed = {"id": "int", "result": "rows", "tags": ["customer:{customer_id}"]}
    listed["query"] = "SELECT customer_id FROM orders WHERE customer_id = :id"
    config = shop.config(redis, spaces={**SPACES, "list": listed})
    old = shop.start_sidecar(config, program=release / "build" / "tierce").wait_for_redis().client()
    new = shop.start_sidecar(config).wait_for_redis().client()
    ways = [
        ("KEY", order(7)),
        ("TAG", "customer:7"),
        ("SPACE", "order:detail"),
        ("MODULE", "order"),
    ]
    for step, way in enumerate(ways * 2):
        writer, reader = (old, new) if step < len(ways) else (new, old)
        assert reader("GET", order(7)) == writer("GET", order(7))
        shop.set_status(step, "id = 7")
        assert writer("TIERCE.INVALIDATE", *way) == b"done"
        assert status(writer("GET", order(7))) == str(step)
        wait_until(lambda: status(reader("GET", order(7))) == str(step))  # noqa: B023

        before = reader("GET", "report:1")
        assert writer("SET", "report:1", step) == "OK"
        wait_until(lambda: reader("GET", "report:1") != before or before is None)  # noqa: B023
        assert reader("GET", "report:1") in (str(step).encode(), None)

    assert new("GET", "list:77") == b"[]"
    shop.execute("UPDATE orders SET customer_id = 77 WHERE id = 1")
    assert old("TIERCE.INVALIDATE", "TAG", "customer:77") == b"done"
    wait_until(lambda: new("GET", "list:77") == b'[{"customer_id":77}]')
    assert old.info()["eras"] == new.info()["eras"] == 0


def build_example(release, name, folder):
    """Built against the release alone."""
    libraries = [f"-L{release / 'build'}", "-ltierce-sql", "-ltierce", "-luv", "-lpthread"]
    source = release / "examples" / f"{name}.c"
    run(
        ["cc", "-D_GNU_SOURCE", f"-I{release / 'include'}", source, *libraries, "-o", folder / name]
    )
    return folder / name


NEW_LIBRARIES = {**os.environ, "LD_LIBRARY_PATH": str(BUILD)}


@pytest.mark.parametrize("name", ["orders", "async_orders"])
def test_its_examples_run_on_the_new_libraries(release, redis_server, tmp_path, name):
    database = Sqlite(tmp_path)
    database.execute((release / "examples" / "shop.sql").read_text())
    program = build_example(release, name, tmp_path)
    assert f"{BUILD}/libtierce.so" in run(["ldd", program], env=NEW_LIBRARIES)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [program, database.url, redis_server.url]
    with subprocess.Popen(command, env=NEW_LIBRARIES, **pipes) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return process.stdout.readline().rstrip()

        assert ask("1").endswith('{"id":1,"status":"paid","total":1250} from origin')
        wait_until(lambda: ask("001").endswith("from l1"))
        assert ask("99").endswith("no such order")
        database.execute("UPDATE orders SET status = 'shipped'")
        assert "invalidated" in ask("changed 1")
        assert "shipped" in ask("1")
        process.stdin.close()
        assert process.wait(PATIENCE) == 0


def test_its_tutorial_runs_on_the_new_libraries(release, redis_server, tmp_path):
    page = (release / "docs" / "tutorial.md").read_text()
    database = Sqlite(tmp_path)
    database.execute(page.split('sqlite3 shop.db "')[1].split('"')[0])
    command = [build_example(release, "tutorial", tmp_path), database.url, redis_server.url]
    assert run(command, env=NEW_LIBRARIES).count("->") == 7
