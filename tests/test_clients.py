"""Real Redis clients, with their default settings, against a sidecar over Redis and SQLite.

A driver in clients/ takes the sidecar's URL and reads one operation a line: get, mget, del, set,
pipeline (DEL of the first key, then a GET of each) or call (any command). It answers with one line
of tab-separated fields. Nil is "nil", and an error is "error" and its message.
"""

import contextlib
import json
import select
import subprocess

import clients
import pytest
from servers import PATIENCE, ROOT
from shop import order, status

HERE = ROOT / "tests" / "clients"
DRIVERS = clients.parameters(
    debian_redis_py=(clients.debian_python, HERE / "python", "driver.py"),
    phpredis=(clients.php, HERE / "php", "driver.php"),
    redis_py=(clients.python, HERE / "python", "driver.py"),
    node_redis=(clients.node, HERE / "node", "driver.mjs", "node-redis"),
    ioredis=(clients.node, HERE / "node", "driver.mjs", "ioredis"),
    go_redis=(clients.go, HERE / "go"),
    jedis=(clients.java, HERE / "java", "Driver", "jedis"),
    lettuce=(clients.java, HERE / "java", "Driver", "lettuce"),
    stackexchange_redis=(clients.csharp, HERE / "csharp", "Driver"),
)


@contextlib.contextmanager
def driven(command, url):
    """Gives ask(operation, word...), which returns the fields of the answer."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*command, url], **pipes) as process:

        def ask(*words):
            print(*words, file=process.stdin, flush=True)
            assert select.select([process.stdout], [], [], PATIENCE)[0], f"no answer to {words}"
            return process.stdout.readline().removesuffix("\n").split("\t")

        try:
            yield ask
            process.stdin.close()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


def reads_through(ask, sidecar):
    row = '{"id":7,"customer_id":7,"status":"new"}'
    assert ask("get", order(7)) == [row]
    assert ask("get", order("007")) == [row]
    assert sidecar.info()["origin_loads"] == 1
    assert ask("get", order(9999)) == ["nil"]
    assert ask("mget", order(9999), order(7), order("abc")) == ["nil", row, "nil"]
    assert json.loads(*ask("get", "user:ana@example.org"))["name"] == "Ana Muñoz"
    state, value, _source, age_ms = ask("call", "TIERCE.GET", order(7))
    assert (state, value) == ("hit", row) and age_ms.isdigit()


def invalidates(ask, shop):
    shop.set_status("paid")
    assert status(*ask("get", order(7))) == "new"
    assert ask("del", order(7), order(8)) == ["2"]
    assert status(*ask("get", order(7))) == "paid"

    shop.set_status("packed")
    assert ask("call", "TIERCE.INVALIDATE", "TAG", "customer:7") == ["done"]
    assert status(*ask("get", order(7))) == "packed"


def pipelines(ask, shop):
    shop.set_status("sent")
    numbers = [7, *range(100, 600), 7]
    deleted, *rows, missing = ask("pipeline", *map(order, numbers), order(9999))
    assert (deleted, missing) == ("1", "nil")
    assert [(json.loads(row)["id"], status(row)) for row in rows] == [(n, "sent") for n in numbers]


def stores_and_loads(ask):
    assert ask("set", "report:a", "año") == ["OK"]
    assert ask("get", "report:a") == ["año"]
    assert 0 < int(*ask("call", "PTTL", "report:a")) <= 60_000

    state, token, _lease_ms = ask("call", "TIERCE.FETCH", "report:b")
    assert state == "load"
    assert ask("call", "TIERCE.FETCH", "report:b")[0] == "wait"
    assert ask("call", "TIERCE.FILL", "report:b", token, "VALUE", "sums") == ["1"]
    assert ask("get", "report:b") == ["sums"]


def tells_failures_from_nil(ask, shop):
    shop.execute("DROP TABLE users")
    for code, *words in [
        ("NOSPACE", "get", "typo:1"),
        ("NOTWRITABLE", "set", order(1), "x"),
        ("UNAVAILABLE", "get", "user:bo@example.org"),
        ("UNAVAILABLE", "mget", order(7), "user:cy@example.org"),
    ]:
        answer = ask(*words)
        assert answer[0] == "error" and answer[1].startswith(code), answer
    assert status(*ask("get", order(7))) == "sent"


@pytest.mark.parametrize("driver", DRIVERS)
def test_client(driver, shop, redis_server):
    command = driver()
    sidecar = shop.start(redis_server)
    url = f"redis://127.0.0.1:{sidecar.port}"
    with driven(command, url) as ask:
        reads_through(ask, sidecar)
        invalidates(ask, shop)
        pipelines(ask, shop)
        stores_and_loads(ask)
        tells_failures_from_nil(ask, shop)
    assert sidecar.info()["dropped_connections"] == 0


@pytest.mark.parametrize("driver", DRIVERS)
def test_client_gives_the_password(driver, shop):
    command = driver()
    sidecar = shop.start(password="sesame")
    with driven(command, f"redis://default:sesame@127.0.0.1:{sidecar.port}") as ask:
        assert status(*ask("get", order(7))) == "new"


def test_stackexchange_redis_replayed(shop, redis_server):
    """What version 3.1 sends with default settings, for machines that cannot install it."""
    client = shop.start(redis_server).client()
    tracer = b'\x1dg\x9b"\xff]\x91N\xa6\x97\x9c\x10T4h\x89'
    handshake = [
        ("HELLO 3", lambda reply: (reply[b"proto"], reply[b"mode"]) == (3, b"standalone")),
        ("CLIENT SETNAME app(SE.Redis-v3.1.0.0)", "OK"),
        ("CLIENT SETINFO lib-name SE.Redis", "OK"),
        ("CLIENT SETINFO lib-ver 3.1.0.0", "OK"),
        ("CLIENT ID", lambda reply: reply > 0),
        ("CONFIG GET replica-read-only", {b"replica-read-only": b"yes"}),
        ("CONFIG GET databases", {b"databases": b"16"}),
        ("SENTINEL MASTERS", "ERR"),
        ("INFO replication", lambda reply: b"role:master" in reply.split()),
        ("INFO server", lambda reply: b"redis_mode:standalone" in reply.split()),
        ("CLUSTER NODES", "ERR"),
        ("GET __Booksleeve_TieBreak", None),
    ]
    *replies, echo = client.pipeline([*(sent.split() for sent, _ in handshake), ("ECHO", tracer)])
    for (sent, wanted), reply in zip(handshake, replies, strict=True):
        assert wanted(reply) if callable(wanted) else reply == wanted, (sent, reply)
    assert echo == tracer

    row, missing = client("MGET", order(1), order(9999))
    assert (status(row), missing) == ("new", None)
    shop.set_status("paid")
    deleted, *rows = client.pipeline([("UNLINK", order(1)), ("GET", order(1)), ("GET", order(2))])
    assert (deleted, *map(status, rows)) == (1, "paid", "paid")
    assert client("SETEX", "report:a", 60, "sums") == "OK"
    assert client("QUIT") == "OK"


def run_tool(tool, sidecar, *arguments, typed=None):
    command = [tool, "-p", str(sidecar.port), *arguments]
    done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout.splitlines()


@pytest.mark.parametrize("protocol", [[], ["-3"]], ids=["resp2", "resp3"])
def test_redis_cli(protocol, shop, redis_server):
    sidecar = shop.start(redis_server)

    def cli(*arguments, typed=None):
        return run_tool("redis-cli", sidecar, *protocol, *arguments, typed=typed)

    assert status(*cli("GET", order(7))) == "new"
    shop.set_status("paid")
    old, deleted, new = cli(typed=f"GET {order(7)}\nDEL {order(7)}\nGET {order(7)}\n")
    assert (status(old), deleted, status(new)) == ("new", "1", "paid")

    shop.set_status("sent")
    many = "".join(f"DEL {order(number)}\r\n" for number in range(2000))
    assert cli("--pipe", typed=many)[-1] == "errors: 0, replies: 2000"
    assert status(*cli("GET", order(7))) == "sent"


def test_redis_benchmark(shop, redis_server):
    """It ends with 1 at the first error reply."""
    sidecar = shop.start(redis_server)

    def benchmark(*arguments):
        _header, *results = run_tool("redis-benchmark", sidecar, "--csv", "-n", "800", *arguments)
        return [line.split(",")[0].strip('"') for line in results]

    assert benchmark("-t", "ping") == ["PING_INLINE", "PING_MBULK"]
    benchmark("GET", order(7))
    assert sidecar.info()["origin_loads"] == 1

    any_of_ten = ["-P", "16", "-r", "10"]
    benchmark(*any_of_ten, "GET", order("__rand_int__"))
    assert sidecar.info()["origin_loads"] == 10
    shop.set_status("paid")
    benchmark(*any_of_ten, "DEL", order("__rand_int__"))
    rows = sidecar.client()("MGET", *map(order, range(1, 10)))
    assert [status(row) for row in rows] == ["paid"] * 9
