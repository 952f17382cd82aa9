"""Bad requests, greedy clients, the password and TLS."""

import contextlib
import random
import socket
import ssl
import struct
import subprocess
from pathlib import Path

import pytest
from servers import Client, encode, wait_until
from shop import SPACES, make_certificate, order, status

PASSWORD = "correct-horse"


def reset_on_close(client):
    """As when a process with unread replies is killed."""
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def send_until_closed(client, data):
    with pytest.raises(ConnectionError):
        for _ in range(10_000):
            client.socket.sendall(data)


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"*2\r\n$3\r\nGET\r\n$999999999\r\n",
        b"*999999\r\n",
        b"*1\r\n$x\r\n",
        b"a" * 70_000,
        b"\x16\x03\x01\x02\x00",
    ],
    ids=["bulk", "count", "length", "line", "tls"],
)
def test_a_bad_request_gets_an_error_and_the_end(shop, request_bytes):
    sidecar = shop.start()
    client = sidecar.client()
    client.socket.sendall(encode("GET", order(1)) + request_bytes)
    assert status(client.read()) == "new"
    assert str(client.read()).startswith("ERR Protocol error: ")
    assert client.file.read() == b""
    assert sidecar.info()["dropped_connections"] == 1


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "OPTIONS"])
def test_an_http_request_runs_nothing(shop, method):
    sidecar = shop.start()
    client = sidecar.client()
    client.socket.sendall(f"{method} / HTTP/1.1\r\nHost: x\r\n\r\nSET report:a 1\r\n".encode())
    assert "not HTTP" in str(client.read())
    assert client.file.read() == b""
    assert sidecar.info()["total_commands_processed"] == 1


def test_the_limit_on_connections(shop):
    sidecar = shop.start(limits={"connections": 3})
    clients = [sidecar.client() for _ in range(3)]
    assert [client("PING") for client in clients] == ["PONG"] * 3
    assert "max number of clients" in str(sidecar.client().read())
    clients[0].close()
    wait_until(lambda: clients[1].info()["connected_clients"] == 2)
    assert sidecar.client()("PING") == "PONG"


def test_a_pipeline_sent_whole_before_reading_is_answered(shop):
    client = shop.start(limits={"unread": "4MiB"}).client()
    client("SET", "report:a", b"v" * 1000)
    assert set(client.pipeline([("GET", "report:a")] * 40_000)) == {b"v" * 1000}


def test_a_pipeline_of_misses_deeper_than_the_limit(shop, redis_server):
    client = shop.start(redis_server, limits={"pipeline": 64}).client()
    replies = client.pipeline([("GET", order(n)) for n in range(1, 3001)])
    assert [int(reply[6:].split(b",")[0]) for reply in replies] == list(range(1, 3001))


def test_a_client_that_never_reads_is_closed_and_stalls_nobody(shop):
    sidecar = shop.start(threads=1, limits={"unread": "1MiB"})
    greedy, other = sidecar.client(), sidecar.client()
    other("SET", "report:a", b"v" * 100_000)
    greedy.socket.sendall(encode("GET", "report:a") * 1000)
    assert other("PING") == "PONG"
    send_until_closed(greedy, encode("GET", "report:a") * 1000)
    assert "limits.unread" in sidecar.log
    assert other.info()["l1_hits"] < 1000


def test_one_reply_cannot_pass_the_limit(shop):
    client = shop.start(limits={"unread": "1MiB"}).client()
    client("SET", "report:a", b"v" * 100_000)
    assert "limits.unread" in str(client("MGET", *["report:a"] * 60_000))
    assert client("MGET", *["report:a"] * 5) == [b"v" * 100_000] * 5


def test_a_batch_has_the_limit_of_a_request(shop):
    client = shop.start(limits={"request": "16KiB"}).client()
    replies = client.pipeline([("MULTI",), *[("SET", "report:a", b"v" * 1000)] * 20, ("EXEC",)])
    assert replies[-1] == "EXECABORT"
    assert client("GET", "report:a") is None


def test_the_heaviest_connection_goes_when_all_hold_too_much(shop):
    sidecar = shop.start(threads=1, limits={"buffers": "2MiB"})
    light, heavy = sidecar.client(), sidecar.client()
    light.socket.sendall(b"*2\r\n$4\r\nECHO\r\n$2\r\na")
    heavy.socket.sendall(b"*2\r\n$4\r\nECHO\r\n$8000000\r\n")
    with contextlib.suppress(ConnectionError):
        heavy.socket.sendall(b"v" * 3_000_000)
    wait_until(lambda: "limits.buffers" in sidecar.log)
    light.socket.sendall(b"b\r\n")
    assert light.read() == b"ab"


def test_the_password(shop):
    sidecar = shop.start(password=PASSWORD)
    client = sidecar.client()
    for command in (["GET", order(1)], ["INFO"], ["HELLO", 3], ["MULTI"], ["NOTHING"]):
        assert client(*command) == "NOAUTH"
    for wrong in ([PASSWORD[:-1]], [PASSWORD + "x"], [""], ["admin", PASSWORD]):
        assert client("AUTH", *wrong) == "WRONGPASS"
    assert client("HELLO", 3, "AUTH", "default", "x") == "WRONGPASS"
    assert client("PING") == "NOAUTH"
    big = ("SET", "report:a", b"v" * 100_000)
    assert client.pipeline([("AUTH", PASSWORD), big]) == ["OK", "OK"]
    assert sidecar.client()("HELLO", 3, "AUTH", "default", PASSWORD)[b"proto"] == 3
    stranger = sidecar.client()
    assert "too large" in str(stranger(*big))
    assert status(sidecar.cli("get", order(1)).stdout) == "new"


@pytest.mark.extended
def test_a_stranger_cannot_keep_a_connection(shop):
    sidecar = shop.start(password=PASSWORD)
    known, stranger = sidecar.client(), sidecar.client()
    known("AUTH", PASSWORD)
    assert stranger.file.read() == b""
    assert known("PING") == "PONG"


def test_passwords_are_never_shown(shop, start_redis, start_sidecar):
    server, closed = start_redis("--requirepass", "right"), start_redis()
    closed.kill()
    config = shop.config(password=PASSWORD, log_format="json")
    config["redis"] = {"url": f"redis://:{PASSWORD}@127.0.0.1:{server.port}"}
    config["origins"]["main"] = {"url": f"postgres://u:{PASSWORD}@127.0.0.1:{closed.port}/db"}
    sidecar = start_sidecar(config)
    client = sidecar.client()
    client("AUTH", PASSWORD)
    wait_until(lambda: "WRONGPASS" in sidecar.log)
    assert (failure := client("GET", order(1))) == "UNAVAILABLE"
    runs = [sidecar.cli("check"), sidecar.cli("inspect", order(1))]
    shown = [failure, client("INFO"), client("CONFIG", "GET", "*"), sidecar.log]
    assert PASSWORD not in str([shown, [(run.stdout, run.stderr) for run in runs]])


def test_tls_with_a_new_certificate_on_sighup(shop, tmp_path):
    tls = make_certificate(tmp_path)
    sidecar = shop.start(tls=tls, password=PASSWORD)
    value = bytes(range(256)) * 4000
    with Client(sidecar.port, ssl.create_default_context(cafile=tls["cert"])) as client:
        assert client.pipeline([("AUTH", PASSWORD), ("SET", "report:a", value)]) == ["OK", "OK"]
        assert client.pipeline([("GET", "report:a")] * 20) == [value] * 20
        with pytest.raises(ConnectionError):
            sidecar.client()("PING")
        assert status(sidecar.cli("get", order(1)).stdout) == "new"

        make_certificate(tmp_path)
        assert "send SIGHUP" in sidecar.cli("get", order(1)).stderr
        assert sidecar.reload(shop.config(tls=tls, password=PASSWORD))
        assert sidecar.cli("get", order(1)).returncode == 0
        assert client("PING") == "PONG"


def test_a_unix_socket_survives_a_kill_and_goes_at_the_end(shop):
    sidecar = shop.start(listen=["unix:tierce.sock"])
    path = Path(sidecar.folder / "tierce.sock")
    sidecar.kill()
    sidecar.start()
    with Client(path) as client:
        assert status(client("GET", order(1))) == "new"
    assert status(sidecar.cli("get", order(1)).stdout) == "new"
    assert sidecar.stop() == 0
    assert not path.exists()


def test_redis_benchmark_meets_no_error(shop):
    sidecar = shop.start(spaces={"*": {}})
    command = f"redis-benchmark -p {sidecar.port} -q -n 4000 -c 20 -P 8 -r 50 -t ping,set,get,mset"
    done = subprocess.run(command.split(), capture_output=True, text=True, check=True, timeout=60)
    assert done.stdout.count("requests per second") == 5
    assert done.stderr == ""


def test_clients_that_vanish_at_any_point_leave_nothing_behind(shop, redis_server):
    spaces = {**SPACES, "report": {"load_timeout": "100ms"}}
    sidecar = shop.start(redis_server, spaces=spaces, limits={"pipeline": 8})
    rng = random.Random(1)
    for _ in range(300):
        row, report = order(rng.randrange(20)), f"report:{rng.randrange(5)}"
        commands = [
            *(["GET", row], ["MGET", row, report], ["DEL", row, report], ["TTL", report]),
            *(["SET", report, b"v" * 30_000], ["TIERCE.FETCH", report, "BLOCK", 20]),
            *(["TIERCE.INSPECT", row], ["TIERCE.INVALIDATE", "MODULE", "order"]),
            *(["MULTI"], ["EXEC"], ["HELLO", 3], ["CLIENT", "SETNAME", "app"]),
        ]
        stream = b"".join(encode(*words) for words in rng.choices(commands, k=15))
        with Client(sidecar.port) as client:
            client.socket.sendall(stream[: rng.randrange(len(stream) * 2)])
            if rng.random() < 0.5:
                reset_on_close(client)
    wait_until(lambda: sidecar.info()["connected_clients"] == 1)
    wait_until(lambda: sidecar.info()["loads_running"] == 0)
    assert status(sidecar.client()("GET", order(1))) == "new"


@pytest.mark.parametrize("sent", [b"*2\r\n$3\r\nGET\r\n", b"\r\n", b"PING\r\n"])
def test_a_reset_that_arrives_with_the_last_bytes_is_noticed(shop, sent):
    sidecar = shop.start()
    with Client(sidecar.port) as client:
        client("PING")
        sidecar.pause()
        client.socket.sendall(sent)
        reset_on_close(client)
    sidecar.resume()
    wait_until(lambda: sidecar.info()["connected_clients"] == 1)
