"""Starting, stopping, reloading, and what state_dir keeps in between."""

import json
import resource
import signal
import socket

import pytest
from servers import PATIENCE, free_port, tierce, wait_until
from shop import SPACES, order, status

EMPTY_JOURNAL = b"TIERCE\1\0"


def journal(sidecar):
    return sidecar.folder / "tierce-state" / "invalidations"


@pytest.fixture
def outage(shop, redis_server):
    """A sidecar whose Redis holds old orders, and refuses it until `recover` is called."""
    sidecar = shop.start(redis_server, redis_timeout="300ms")
    reader = shop.start(redis_server).client()
    reader("MGET", *map(order, (1, 2, 3)))
    admin = redis_server.client()
    wait_until(lambda: all(b"new" in admin("GET", f"tierce:{order(n)}") for n in (1, 2, 3)))
    shop.set_status("paid")
    admin("SAVE")
    redis_server.kill()
    return sidecar


def statuses_in_redis(shop, redis_server):
    """What a new node reads: "new" shows a record that outlived the write."""
    return list(map(status, shop.start(redis_server).client()("MGET", *map(order, (1, 2, 3)))))


@pytest.mark.parametrize(
    ("command", "reply", "expected"),
    [
        (["DEL", order("01")], 1, "paid new new"),
        (["SET", order(2), "v"], "NOTWRITABLE", "new paid new"),
        (["TIERCE.INVALIDATE", "TAG", "customer:3"], b"pending", "new new paid"),
        (["TIERCE.INVALIDATE", "SPACE", "order:detail"], b"pending", "paid paid paid"),
        (["TIERCE.INVALIDATE", "MODULE", "order"], b"pending", "paid paid paid"),
    ],
)
def test_an_acknowledged_invalidation_survives_a_kill(
    shop, redis_server, outage, command, reply, expected
):
    assert outage.client()(*command) == reply
    outage.kill()
    with journal(outage).open("ab") as file:
        file.write(b"\x01\x02torn")
    outage.start()
    outage.kill()
    redis_server.start()
    outage.start()
    wait_until(lambda: journal(outage).read_bytes() == EMPTY_JOURNAL)
    assert statuses_in_redis(shop, redis_server) == expected.split()


def test_a_stop_while_redis_is_away_says_pending(shop, redis_server, outage):
    client = outage.client()
    assert client("SET", "report:a", "v") == "UNAVAILABLE"
    assert client.pipeline([("DEL", order(n)) for n in range(3, 2000)]) == [1] * 1997
    assert outage.stop() == 3
    redis_server.start()
    outage.start().wait_for_redis()
    assert outage.stop() == 0
    assert journal(outage).read_bytes() == EMPTY_JOURNAL
    assert statuses_in_redis(shop, redis_server) == ["new", "new", "paid"]


def test_a_damaged_journal_clears_every_space(shop, redis_server, outage):
    outage.client()("DEL", order(1), order(2))
    outage.kill()
    journal(outage).write_bytes(journal(outage).read_bytes().replace(b"order", b"other", 1))
    redis_server.start()
    assert "damaged" in outage.start().log
    wait_until(lambda: journal(outage).read_bytes() == EMPTY_JOURNAL)
    assert statuses_in_redis(shop, redis_server) == ["paid"] * 3


def test_keys_of_a_removed_space_still_reach_redis(shop, redis_server, outage):
    outage.client()("DEL", order(1))
    outage.kill()
    outage.configure(shop.config(redis_server, spaces={"report": {}}))
    redis_server.start()
    outage.start()
    wait_until(lambda: journal(outage).read_bytes() == EMPTY_JOURNAL)
    assert statuses_in_redis(shop, redis_server)[0] == "paid"


def test_what_the_disk_refuses_is_not_acknowledged(shop, redis_server):
    redis_server.kill()
    sidecar = shop.start(redis_server, redis_timeout="50ms")
    client = sidecar.client()
    limits = resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    assert "state_dir cannot keep" in str(client("DEL", *map(order, range(500))))
    resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, limits)
    assert client("DEL", order(500)) == 1
    assert journal(sidecar).read_bytes().count(b"order:detail") == 501


def test_state_dir_is_locked_and_versioned(shop):
    sidecar = shop.start()
    second = tierce("serve", "-c", sidecar.config_path, env={"PORT": str(free_port())})
    assert second.returncode == 1 and "another sidecar" in second.stderr
    sidecar.stop()
    journal(sidecar).write_bytes(b"TIERCE\2\0future")
    newer = sidecar.cli("serve")
    assert newer.returncode == 1 and "format 2" in newer.stderr
    assert journal(sidecar).read_bytes() == b"TIERCE\2\0future"


def test_hot_keys_are_warm_after_a_restart(shop):
    sidecar = shop.start()
    client = sidecar.client()
    client("MGET", order(5), order(6))
    for _ in range(10):
        client("MGET", *[order(5)] * 10_000)
    assert sidecar.stop() == 0
    client = sidecar.start().client()
    wait_until(lambda: client("TIERCE.PEEK", order(5))[0] == b"hit")
    assert client("TIERCE.PEEK", order(7)) == [b"miss"]


def test_it_starts_without_redis_or_the_database(shop, redis_server):
    redis_server.kill()
    away = shop.path.rename(shop.path.with_suffix(".away"))
    sidecar = shop.start(redis_server, redis_timeout="300ms")
    client = sidecar.client()
    assert client("GET", order(1)) == "UNAVAILABLE"
    away.rename(shop.path)
    wait_until(lambda: isinstance(client("GET", order(1)), bytes))
    redis_server.start()
    sidecar.wait_for_redis()


def test_sigterm_finishes_open_requests(shop, redis_server):
    sidecar = shop.start(redis_server, defaults={"second_delete": "200ms"})
    client, idle = sidecar.client(), sidecar.client()
    assert client("PING") == idle("PING") == "PONG"
    redis_server.pause()
    client.send("GET", order(1))
    client.send("DEL", order(2))
    sidecar.process.send_signal(signal.SIGTERM)
    assert idle.file.read() == b""
    with pytest.raises(ConnectionRefusedError):
        sidecar.client()
    redis_server.resume()
    assert (status(client.read()), client.read(), client.file.read()) == ("new", 1, b"")
    assert sidecar.process.wait(30) == 0


def test_sighup_changes_adds_and_removes_spaces(shop, redis_server):
    sidecar = shop.start(redis_server)
    client = sidecar.client()
    client("MGET", order(1), "user:ana@example.org")
    changed = {"id": "int", "query": "SELECT status FROM orders WHERE id = :id", "result": "value"}
    spaces = {"order:detail": changed, "user": SPACES["user"], "report:daily": {}}
    assert sidecar.reload(shop.config(redis_server, spaces=spaces, memory="1GiB"))
    assert client("GET", order(1)) == b"new"
    assert client("TIERCE.GET", "user:ana@example.org")[2] == b"l1"
    assert client("SET", "report:daily:1", "v") == "OK"
    assert client("GET", "report:1") == "NOSPACE"
    assert "the change to memory needs a restart" in sidecar.log
    assert sidecar.reload(shop.config(redis_server))
    assert status(client("GET", order(1))) == "new"
    assert client("SET", "report:1", "v") == "OK"


@pytest.mark.parametrize(
    "spaces",
    [
        {"new": {"ttl": "10"}},
        {"new": {}, "new:part": {}},
        {"new": {"id": "int", "query": "SELECT 1"}},
    ],
)
def test_sighup_keeps_the_old_spaces_if_the_file_is_wrong(shop, spaces):
    sidecar = shop.start()
    client = sidecar.client()
    client("GET", order(1))
    assert not sidecar.reload(shop.config(spaces=spaces))
    assert "tierce.yaml:" in sidecar.log
    assert client("TIERCE.GET", order(1))[2] == b"l1"
    assert client("GET", "new:1") == "NOSPACE"


def test_reloads_under_traffic_fail_no_read(shop, redis_server):
    sidecar = shop.start(redis_server)
    clients = [sidecar.client() for _ in range(2)]
    for turn in range(10):
        for client in clients:
            client.send("MGET", *map(order, range(turn * 200 + 1, turn * 200 + 201)))
        assert sidecar.reload(shop.config(redis_server, defaults={"schema": f"v{turn}"}))
        for client in clients:
            assert list(map(status, client.read())) == ["new"] * 200


def test_a_taken_port_is_reported_with_its_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        path = tmp_path / "tierce.yaml"
        path.write_text(f"spaces:\n  a:\nlisten: {taken.getsockname()[1]}\n")
        run = tierce("serve", "-c", path)
    assert run.returncode == 1
    assert "tierce.yaml:3: cannot listen on 127.0.0.1:" in run.stderr


def test_the_log_as_json(shop):
    sidecar = shop.start(log_format="json")
    sidecar.stop()
    lines = [json.loads(line) for line in sidecar.log.splitlines()]
    assert {tuple(line) for line in lines} == {("time", "level", "message")}
    assert lines[-1]["message"] == "stopped"


@pytest.mark.extended
def test_a_reload_that_fails_half_way_is_taken_back(shop):
    """Each file is right, but a cache has room for only 4,096 names in its life."""
    old, new = ({f"{name}{n}": {} for n in range(2100)} for name in ("old", "new"))
    sidecar = shop.start(spaces={**SPACES, **old})
    changed = {"id": "int", "query": "SELECT status FROM orders WHERE id = :id", "result": "value"}
    assert not sidecar.reload(shop.config(spaces={"user": changed, **new}))
    client = sidecar.client()
    assert status(client("GET", order(1))) == "new"
    assert b"Ana" in client("GET", "user:ana@example.org")
    assert client.pipeline([("SET", "old7:a", "v"), ("GET", "new7:a")]) == ["OK", "NOSPACE"]


@pytest.mark.extended
def test_the_journal_stays_bounded_and_loses_nothing(shop, redis_server, outage):
    client = outage.client()
    assert client("DEL", order(1)) == 1
    for turn in range(12):
        assert client("DEL", *(f"report:{turn}-{n:01000}" for n in range(1000))) == 1000
        assert journal(outage).stat().st_size < 8.1 * 2**20
    outage.kill()
    redis_server.start()
    outage.start()
    wait_until(lambda: journal(outage).read_bytes() == EMPTY_JOURNAL)
    assert statuses_in_redis(shop, redis_server)[0] == "paid"


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_is_told_once_the_port_is_open(shop, start_sidecar, tmp_path, abstract):
    path = str(tmp_path / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" * abstract + path)
        manager.settimeout(PATIENCE)
        variables = {"NOTIFY_SOCKET": "@" * abstract + path}
        sidecar = start_sidecar(shop.config(), env=variables)
        assert manager.recv(100) == b"READY=1"

        second = tierce("serve", "-c", sidecar.config_path, env=sidecar.env)
        assert second.returncode == 1
        manager.setblocking(False)
        with pytest.raises(BlockingIOError):
            manager.recv(100)


@pytest.mark.parametrize(
    ("path", "warning"),
    [
        ("missing", "cannot write to NOTIFY_SOCKET: No such file or directory"),
        ("x" * 109, "NOTIFY_SOCKET is too long for a socket's path"),
    ],
)
def test_a_bad_notify_socket_is_only_a_warning(shop, start_sidecar, path, warning):
    sidecar = start_sidecar(shop.config(), env={"NOTIFY_SOCKET": path})
    wait_until(lambda: f"warning: {warning}" in sidecar.log)
    assert sidecar.client()("PING") == "PONG"
