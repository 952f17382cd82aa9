"""What keeps reads alive and right through the sidecar: syncs, refreshes and large transfers."""

import contextlib
import socket
import socketserver
import threading
import time
from types import SimpleNamespace

from servers import wait_until
from shop import order, status


def test_a_read_behind_a_sync_sees_the_write_of_another_sidecar(shop, redis_server):
    writer, reader = (shop.start(redis_server).client() for _ in range(2))
    for turn in range(300):
        assert writer("SET", "report:q", turn) == "OK"
        assert reader.pipeline([("TIERCE.SYNC",), ("GET", "report:q")]) == ["OK", b"%d" % turn]


def test_a_sync_fails_while_redis_is_away_and_the_reads_go_on(shop, redis_server):
    client = shop.start(redis_server).client()
    redis_server.kill()
    refusal, row = client.pipeline([("TIERCE.SYNC",), ("GET", order(1))])
    assert refusal == "UNAVAILABLE"
    assert status(row) == "new"


def fill(client, key, value):
    assert client("TIERCE.FILL", key, client("TIERCE.FETCH", key)[1], "VALUE", value) == 1


def test_one_client_gets_the_refresh_and_the_others_the_value(shop, redis_server):
    spaces = {"report": {"ttl": "100ms", "stale_while_refresh": "1h", "load_timeout": "20s"}}
    client = shop.start(redis_server, spaces=spaces).client()
    fill(client, "report:q", "first")
    wait_until(lambda: client("TIERCE.GET", "report:q")[0] == b"stale")
    _, token, _, value = wait_until(
        lambda: (reply := client("TIERCE.FETCH", "report:q", "REFRESH"))[0] == b"refresh" and reply
    )
    assert value == b"first"
    assert client("TIERCE.FETCH", "report:q", "REFRESH")[:2] == [b"stale", b"first"]
    assert client("TIERCE.FILL", "report:q", token, "VALUE", "second") == 1
    assert client("GET", "report:q") == b"second"


def test_a_client_whose_load_fails_can_have_the_stale_copy(shop):
    client = shop.start(spaces={"report": {"ttl": "50ms", "load_timeout": "20s"}}).client()
    fill(client, "report:q", "first")
    token = wait_until(lambda: (r := client("TIERCE.FETCH", "report:q"))[0] == b"load" and r[1])
    assert client("TIERCE.ABORT", "report:q", token, "STALE")[:2] == [b"stale", b"first"]
    token = client("TIERCE.FETCH", "report:none")[1]
    assert client("TIERCE.ABORT", "report:none", token, "STALE") == "UNAVAILABLE"


def test_a_client_can_tell_a_busy_key_from_a_full_origin(shop):
    client = shop.start(spaces={"report": {"max_loads": 1, "load_timeout": "20s"}}).client()
    assert client("TIERCE.FETCH", "report:a")[0] == b"load"
    assert client("TIERCE.FETCH", "report:a", "REFRESH")[0] == b"wait"
    assert client("TIERCE.FETCH", "report:b", "BLOCK", 50, "REFRESH")[0] == b"full"
    assert client("TIERCE.FETCH", "report:b", "BLOCK", 50)[0] == b"wait"


def test_a_batch_larger_than_the_room_for_flights_is_answered_whole(shop, redis_server):
    client = shop.start(redis_server, memory="2MB").client()
    rows = client("MGET", *map(order, range(1, 3001)))
    assert [status(row) for row in rows] == ["new"] * 3000


class NarrowLink(socketserver.BaseRequestHandler):
    """Passes Redis's replies on at about a megabyte a second."""

    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.redis_port)) as redis:
            threading.Thread(target=self.copy, args=(self.request, redis, 0), daemon=True).start()
            self.copy(redis, self.request, 1e-6)

    @staticmethod
    def copy(source, target, seconds_a_byte):
        with contextlib.suppress(OSError):
            while data := source.recv(16384):
                target.sendall(data)
                time.sleep(len(data) * seconds_a_byte)
            target.shutdown(socket.SHUT_RDWR)


def test_a_value_that_takes_longer_than_the_timeout_to_arrive_is_no_outage(shop, redis_server):
    value = b"x" * 3_000_000
    writer = shop.start(redis_server, max_value="4MB").client()
    assert writer("SET", "report:large", value) == "OK"
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), NarrowLink) as link:
        link.redis_port, link.daemon_threads = redis_server.port, True
        threading.Thread(target=link.serve_forever, daemon=True).start()
        url = f"redis://127.0.0.1:{link.server_address[1]}"
        narrow = SimpleNamespace(url=url, process=redis_server.process)
        reader = shop.start(narrow, redis_timeout="1s", max_value="4MB")
        assert reader.client()("GET", "report:large") == value
        link.shutdown()
