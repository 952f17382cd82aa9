"""The sidecar with no file descriptors, threads or disk space left."""

import contextlib
import resource
import subprocess

import pytest
from servers import PATIENCE, TIERCE, Client, Sidecar, free_port, wait_until
from shop import order, status


@contextlib.contextmanager
def limited(sidecar, which, limit):
    before = resource.prlimit(sidecar.process.pid, which)
    resource.prlimit(sidecar.process.pid, which, (limit, before[1]))
    yield
    resource.prlimit(sidecar.process.pid, which, before)


def under_limit(sidecar, limit):
    sidecar.command = ["prlimit", limit, *sidecar.command[sidecar.command.index(str(TIERCE)) :]]
    return sidecar


def test_without_descriptors_old_clients_are_served_and_new_ones_wait(shop, redis_server):
    sidecar = shop.start(redis_server)
    old = sidecar.client()
    assert status(old("GET", order(1))) == "new"
    with limited(sidecar, resource.RLIMIT_NOFILE, 3):
        new = sidecar.client()
        new.send("GET", order(1))
        wait_until(lambda: "cannot accept connections: Too many open files" in sidecar.log)
        assert status(old("GET", order(1))) == "new"
        assert old.pipeline([("SET", "report:a", "v"), ("DEL", order(2))]) == ["OK", 1]
    assert status(new.read()) == "new"


def test_without_descriptors_a_read_that_needs_a_connection_fails_and_later_works(shop):
    sidecar = shop.start()
    client = sidecar.client()
    assert client("PING") == "PONG"
    with limited(sidecar, resource.RLIMIT_NOFILE, 3):
        assert client("GET", order(1)) == "UNAVAILABLE"
    wait_until(lambda: client("GET", order(1)) != "UNAVAILABLE")
    assert status(client("GET", order(1))) == "new"


def test_a_flood_of_connections_leaves_descriptors_for_the_database(shop, tmp_path):
    with under_limit(Sidecar(tmp_path, shop.config()), "--nofile=128") as sidecar:
        assert "room for 64 connections" in sidecar.log
        clients = [sidecar.client() for _ in range(150)]
        assert "max number of clients" in str(clients[-1].read())
        assert status(clients[0]("GET", order(1))) == "new"


def test_a_start_with_too_few_descriptors_says_so(shop, tmp_path):
    sidecar = Sidecar(tmp_path, shop.config(admin={"listen": f"127.0.0.1:{free_port()}"}))
    sidecar.env["ASAN_OPTIONS"] = "detect_leaks=0"  # which needs descriptors of its own
    for limit in range(6, 64):
        (tmp_path / "log").write_text("")
        sidecar.process = None
        with contextlib.suppress(AssertionError):
            under_limit(sidecar, f"--nofile={limit}").start()
            break
        assert sidecar.process.returncode == 1, sidecar.log
        assert "Too many open files" in sidecar.log and "Sanitizer" not in sidecar.log
    assert limit > 6 and sidecar.stop() == 0


def test_a_start_without_threads_says_so(shop, tmp_path):
    """A thread's stack is as large as the limit on the first one's, so none can be mapped."""
    sidecar = under_limit(Sidecar(tmp_path, shop.config()), f"--stack={1 << 44}")
    done = subprocess.run(sidecar.command, env=sidecar.env, capture_output=True, timeout=PATIENCE)
    assert done.returncode == 1 and b"cannot start a thread" in done.stderr, done.stderr


@pytest.fixture
def holder(shop, redis_server):
    """A sidecar that keeps one invalidation for a dead Redis."""
    redis_server.kill()
    sidecar = shop.start(redis_server, redis_timeout="50ms")
    client = sidecar.client()
    assert status(client("GET", order(1))) == "new"  # SQLite now has its own files
    assert client("DEL", order(1)) == 1
    return sidecar


def fill_disk(sidecar, name):
    """A file is replaced through NAME.new, and a failed one is removed."""
    (sidecar.folder / f"tierce-state/{name}.new").symlink_to("/dev/full")


def journal(sidecar):
    return (sidecar.folder / "tierce-state/invalidations").read_bytes()


def test_a_start_on_a_full_disk_says_so_and_loses_nothing(holder, redis_server):
    holder.kill()
    kept = journal(holder)
    fill_disk(holder, "invalidations")
    done = holder.cli("serve")
    assert done.returncode == 1 and "No space left on device" in done.stderr
    assert journal(holder) == kept
    redis_server.start()
    assert "repeating 1 invalidations" in holder.start().log


def test_on_a_full_disk_reads_go_on_and_writes_need_redis(holder, redis_server):
    with Client(holder.port) as client, limited(holder, resource.RLIMIT_FSIZE, 0):
        assert client("DEL", order(2)) == "UNAVAILABLE"
        assert status(client("GET", order(2))) == "new"
        assert journal(holder).count(b"order:detail") == 1
        redis_server.start()
        wait_until(lambda: client("DEL", order(2)) == 1)
    wait_until(lambda: b"order:detail" not in journal(holder))


def test_a_stop_on_a_full_disk_keeps_the_old_files(holder):
    client = holder.client()
    client.pipeline([("GET", order(5))] * 5000)
    fill_disk(holder, "hot-keys")
    assert holder.stop() == 3
    assert "cannot save the hot keys: No space left on device" in holder.log
    assert b"order:detail" in journal(holder)
