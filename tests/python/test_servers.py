"""Four workers of real servers, and the examples."""

import contextlib
import http.client
import json
import os
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from interpreters import environment, frameworks
from servers import PATIENCE, ROOT, free_port, wait_until

pytestmark = pytest.mark.extended

GUNICORN = "gunicorn fleet_site:wsgi --workers 4 --bind 127.0.0.1:{port} --graceful-timeout 5"
UVICORN = "uvicorn fleet_site:asgi --workers 4 --port {port} --lifespan off --no-access-log"
SERVERS = {
    f"gunicorn-{kind}{preload}": f"{GUNICORN} {options} {preload}"
    for kind, options in {"sync": "", "threads": "--threads 64", "gevent": "-k gevent"}.items()
    for preload in ("", "--preload")
} | {f"uvicorn-{loop}": f"{UVICORN} --loop {loop}" for loop in ("asyncio", "uvloop")}


@contextlib.contextmanager
def serving(command, folder, log, **variables):
    """Gives a function that makes a request on a new connection, and returns status and body."""
    port = free_port()
    program, *arguments = command.format(port=port).split()

    def ask(path, method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def is_up():
        assert server.poll() is None, log.read_text()
        with contextlib.suppress(ConnectionError):
            return ask("/nothing")

    with log.open("w") as file:
        options = {"cwd": folder, "env": environment(HOME=str(log.parent), **variables)}
        command = [frameworks() / program, *arguments]
        server = subprocess.Popen(command, stderr=file, start_new_session=True, **options)
    try:
        wait_until(is_up)
        yield ask
        server.terminate()
        assert server.wait(PATIENCE) in (0, -signal.SIGTERM)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert "Traceback" not in log.read_text(), log.read_text()


def lines(path):
    return path.read_text().split() if path.exists() else []


@pytest.mark.parametrize("server", SERVERS)
def test_a_fleet_of_workers(server, redis_server, tmp_path):
    with (
        serving(SERVERS[server], tmp_path, tmp_path / "log", REDIS_URL=redis_server.url) as ask,
        ThreadPoolExecutor(64) as pool,
    ):

        def read(path):
            status, body = ask(path)
            assert status == 200, body
            return body.split()

        def read_in_each_worker(path):
            answers = []
            while len({worker for worker, _ in answers}) < 4:
                answers += pool.map(read, [path] * 16)
            return {value for _, value in answers}

        read_in_each_worker("/read")
        for name in ("function", "get-or-set"):
            stampede = []
            while len(stampede) < 60 and len({*lines(tmp_path / f"arrivals-{name}")}) < 4:
                stampede += [pool.submit(read, f"/stampede/{name}") for _ in range(4)]
                wait_until(
                    lambda n=name, s=stampede: len(lines(tmp_path / f"arrivals-{n}")) >= len(s)
                )
            assert len({*lines(tmp_path / f"arrivals-{name}")}) > 1
            (tmp_path / f"release-{name}").touch()
            assert {future.result()[1] for future in stampede} == {name}
        assert lines(tmp_path / "loads") == ["function", "get-or-set"]

        paths, across_workers = ["/read"] * 6, 0
        paths += ["/read-awaited"] * 2 * ("gevent" not in server)
        for count in range(150):
            writer, _ = read(f"/write/{count}")
            answers = list(pool.map(read, paths))
            assert {value for _, value in answers} == {str(count)}
            across_workers += sum(worker != writer for worker, _ in answers)
        assert across_workers > 50

        during = [pool.submit(read, "/read") for _ in range(100)]
        redis_server.kill()
        assert {future.result()[1] for future in during} <= {"149", "None"}
        assert read_in_each_worker("/read") <= {"149", "None"}
        for name in ("function", "function-new", "get-or-set", "new"):
            (tmp_path / f"release-{name}").touch()
            assert read_in_each_worker(f"/stampede/{name}") == {name}


@pytest.mark.parametrize(
    "folder, command",
    [
        ("fastapi", "uvicorn orders_api:app --workers 4 --port {port} --no-access-log"),
        ("django", "gunicorn orders_site:application --workers 4 --bind 127.0.0.1:{port}"),
    ],
)
def test_an_example(folder, command, redis_server, tmp_path):
    examples, path = ROOT / "examples", tmp_path / "shop.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript((examples / "shop.sql").read_text())
    variables = {"REDIS_URL": redis_server.url, "SHOP_DB": str(path)}
    with serving(command, examples / folder, tmp_path / "log", **variables) as ask:
        assert json.loads(ask("/orders/1")[1]) == {"id": 1, "status": "paid", "total": 1250}
        assert ask("/orders/99")[0] == 404
        assert ask("/orders/1/ship", "POST")[0] == 204
        wait_until(lambda: all("shipped" in ask("/orders/1")[1] for _ in range(20)), 5)
        path.unlink()
        assert ask("/orders/99")[0] == 404
