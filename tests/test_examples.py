"""The examples, run as examples/README.md says, on its config and rows."""

import concurrent.futures
import contextlib
import json
import os
import select
import sqlite3
import subprocess

import clients
import pytest
from databases import Sqlite
from servers import BUILD, PATIENCE, ROOT, Sidecar, wait_until

HERE = ROOT / "examples"
FIRST = '{"id":1,"status":"paid","total":1250}'
FIRST_SHIPPED = '{"id":1,"status":"shipped","total":1250}'
SECOND = '{"id":2,"status":"shipped","total":4000}'
ORDERS = clients.parameters(
    debian_python=(clients.debian_python, HERE / "python", "orders.py"),
    php=(clients.php, HERE / "php", "orders.php"),
    python=(clients.python, HERE / "python", "orders.py"),
    node=(clients.node, HERE / "node", "orders.mjs"),
    go=(clients.go, HERE / "go"),
    java=(clients.java, HERE / "java", "Orders"),
    csharp=(clients.csharp, HERE / "csharp", "Orders"),
)
SPENDING = clients.parameters(
    debian_python=(clients.debian_python, HERE / "python", "spending.py"),
    python=(clients.python, HERE / "python", "spending.py"),
)


@pytest.fixture
def database(tmp_path):
    database = Sqlite(tmp_path)
    database.execute((HERE / "shop.sql").read_text())
    return database


@pytest.fixture
def sidecar(database, redis_server):
    config = (HERE / "tierce.yaml").read_text() + "max_lag: 60s\n"
    config = config.replace("redis:\n", "redis:\n  timeout: 10s\n")  # for a busy machine
    with Sidecar(database.path.parent, config, env={"REDIS_URL": redis_server.url}) as sidecar:
        yield sidecar.wait_for_redis()


def run(command, sidecar, *arguments):
    env = {**os.environ, "TIERCE_URL": f"redis://127.0.0.1:{sidecar.port}"}
    command = [*command, *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)


def lines(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("example", ORDERS)
def test_orders(example, database, sidecar):
    command = example()
    assert lines(run(command, sidecar, 1, 99, 2)) == [FIRST, "no such order", SECOND]

    database.execute("UPDATE orders SET status = 'shipped'")
    assert sidecar.client()("GET", "order:detail:1").decode() == FIRST
    assert lines(run(command, sidecar, "changed", 1)) == ["invalidated 1"]
    assert lines(run(command, sidecar, 1)) == [FIRST_SHIPPED]

    database.execute("DROP TABLE orders")
    failed = run(command, sidecar, 3)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "error: UNAVAILABLE" in failed.stderr


@pytest.mark.parametrize("example", SPENDING)
def test_spending_loads_once_for_callers_that_overlap(example, database, sidecar):
    command = example()
    with (
        concurrent.futures.ThreadPoolExecutor(3) as pool,
        contextlib.closing(sqlite3.connect(database.path)) as holder,
    ):
        holder.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")  # stalls the load
        runs = [pool.submit(run, command, sidecar, database.path, 7) for _ in range(3)]
        wait_until(lambda: sidecar.info()["connected_clients"] > len(runs))
    assert [lines(done.result()) for done in runs] == [["5250"]] * 3
    assert sorted(done.result().stderr for done in runs) == ["", "", "loading\n"]


@pytest.mark.parametrize("example", SPENDING)
def test_spending_caches_absence_until_its_tag_is_invalidated(example, database, sidecar):
    command = example()
    assert lines(run(command, sidecar, database.path, 9)) == ["no orders"]
    database.execute("INSERT INTO orders VALUES (4, 9, 'new', 300)")
    assert lines(run(command, sidecar, database.path, 9)) == ["no orders"]
    assert sidecar.cli("invalidate", "--tag", "customer:9").returncode == 0
    assert lines(run(command, sidecar, database.path, 9)) == ["300"]


@pytest.mark.parametrize("example", SPENDING)
def test_spending_gives_up_a_failed_load(example, database, sidecar):
    command = example()
    failed = run(command, sidecar, database.path.with_name("empty.db"), 7)
    assert failed.returncode == 1 and "no such table" in failed.stderr
    assert sidecar.info()["origin_failures"] == 1
    wait_until(lambda: run(command, sidecar, database.path, 7).stdout == "5250\n")


ASYNC_ORDERS = BUILD / "example-async_orders"


def test_async_orders_answers_while_its_input_stays_open(database, redis_server):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([ASYNC_ORDERS, database.url, redis_server.url], **pipes) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            assert select.select([process.stdout], [], [], PATIENCE)[0]
            return process.stdout.readline().rstrip()

        assert ask("1") == f"1: {FIRST} from origin"
        wait_until(lambda: ask("001") == f"1: {FIRST} from l1")
        assert ask("99") == "99: no such order"
        database.execute("UPDATE orders SET status = 'shipped'")
        assert ask("changed 1") == "1: invalidated"
        assert ask("1") == f"1: {FIRST_SHIPPED} from origin"
        database.execute("DROP TABLE orders")
        assert ask("3").startswith("3: error: ")
    assert process.returncode == 0


def run_async_orders(database, typed):
    """Its input is a file, which a libuv stream could not read."""
    path = database.path.with_name("input")
    path.write_bytes(typed.encode())
    with path.open() as file:
        options = {"stdin": file, "capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run([ASYNC_ORDERS, database.url], **options)


def test_async_orders_finishes_every_request_after_its_input_ends(database):
    numbers = range(1000, 2000)
    rows = ", ".join(f"({number}, 1, 'new', {number * 3})" for number in numbers)
    database.execute(f"INSERT INTO orders VALUES {rows}")
    answers = lines(run_async_orders(database, "\r\n\r\n".join(map(str, numbers))))
    totals = {int(line.split(":")[0]): json.loads(line.split()[1])["total"] for line in answers}
    assert len(answers) == len(numbers) and totals == {number: number * 3 for number in numbers}


@pytest.mark.parametrize(
    ("line", "why"), [("abc", "whole number"), ("0" * 9000, "too long")], ids=["text", "long"]
)
def test_async_orders_reports_a_bad_line_and_goes_on(line, why, database):
    done = run_async_orders(database, f"{line}\n1\n")
    assert (done.returncode, done.stdout) == (1, f"1: {FIRST} from origin\n")
    assert why in done.stderr
