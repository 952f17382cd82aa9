"""The admin port: its checks, its API, what it says is wrong, and whom it refuses."""

import concurrent.futures
import contextlib
import json
import socket

import pytest
from admin import Admin, start, traffic
from servers import PATIENCE, tierce, wait_until
from shop import SPACES, order

FIGURES = [("/metrics", None), ("/api/status", None), ("/api/history", None)]
OPERATIONS = [
    ("/api/hot", None),
    ("/api/inspect", {"key": order(1)}),
    ("/api/mode", {"mode": "bypass"}),
]
OPEN = [("/healthz", None), ("/readyz", None), ("/", None)]


def statuses(admin, requests, **headers):
    return {admin.request(path, body, **headers).status for path, body in requests}


def connect(admin):
    return socket.create_connection(("127.0.0.1", admin.port), PATIENCE)


def read_to_end(connection):
    data = b""
    with contextlib.suppress(ConnectionError):
        while chunk := connection.recv(65536):
            data += chunk
    return data


# ---- Health checks ----


def test_checks_pass_without_redis_and_the_database(shop, redis_server):
    redis_server.kill()
    sidecar = start(shop, redis_server)
    shop.execute("DROP TABLE orders")
    with traffic(sidecar, [order(number) for number in range(20)]):
        sidecar.admin.await_finding("Loads of order:detail fail")
        assert statuses(sidecar.admin, OPEN + FIGURES) == {200}


def test_look_ups_that_wait_for_redis_hold_up_nothing(shop, redis_server):
    sidecar = start(shop, redis_server, redis_timeout="1m")
    admin = sidecar.admin
    redis_server.pause()
    with concurrent.futures.ThreadPoolExecutor(9) as pool:
        look_ups = [pool.submit(admin.request, *OPERATIONS[1]) for _ in range(9)]
        assert next(concurrent.futures.as_completed(look_ups)).result().status == 503
        assert statuses(admin, OPEN + FIGURES) == {200}
        assert admin.ask("mode", {"mode": "cache-only"})["mode"] == "cache-only"
        assert sum(look_up.done() for look_up in look_ups) == 1
        redis_server.resume()
    assert sorted(look_up.result().status for look_up in look_ups) == [200] * 8 + [503]


def test_a_look_up_may_outlive_its_client_and_the_sidecar(shop, redis_server):
    sidecar = start(shop, redis_server, redis_timeout="300ms")
    redis_server.pause()
    body = json.dumps({"key": order(1)})
    request = "POST /api/inspect HTTP/1.1\r\nContent-Type: application/json\r\n"
    with connect(sidecar.admin) as patient:
        for connection in (connect(sidecar.admin), connect(sidecar.admin), patient.dup()):
            with connection:
                connection.sendall(f"{request}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        assert statuses(sidecar.admin, OPEN) == {200}
        assert sidecar.stop() == 0


def test_a_stopping_sidecar_is_alive_but_not_ready(shop):
    sidecar = start(shop)
    loader, waiter = sidecar.client(), sidecar.client()
    assert loader("TIERCE.FETCH", "report:1")[0] == b"load"
    before = sidecar.info()["total_commands_processed"]
    waiter.send("TIERCE.FETCH", "report:1", "BLOCK", 20000)
    asked = iter(range(2, 10**6))
    wait_until(lambda: sidecar.info()["total_commands_processed"] >= before + next(asked))
    sidecar.process.terminate()
    wait_until(lambda: sidecar.admin.request("/readyz").status == 503)
    assert sidecar.admin.request("/healthz").status == 200
    sidecar.kill()


def test_a_port_in_use_is_named_with_its_line(shop, tmp_path):
    taken = start(shop).admin.address
    (tmp_path / "t.yaml").write_text(
        f"listen: unix:s\nspaces: {{a: {{}}}}\nadmin:\n  listen: {taken}"
    )
    done = tierce("serve", "-c", tmp_path / "t.yaml")
    assert done.returncode == 1 and f":4: cannot listen on {taken}" in done.stderr


# ---- The diagnosis ----


def test_a_healthy_node_says_so_and_keeps_a_history(shop, redis_server):
    sidecar = start(shop, redis_server)
    admin = sidecar.admin
    client = sidecar.client()
    for number in [1, 2, 3, 4] * 25:
        client("GET", order(number))
    status = admin.ask("status")
    assert status["diagnosis"]["summary"]["title"] == "All is well"
    assert status["diagnosis"]["findings"] == []
    assert {space["name"]: space["reads"] for space in status["spaces"]}["order:detail"] == 100
    assert [shard["name"] for shard in status["shards"]] == [redis_server.url]

    later = wait_until(lambda: admin.ask(f"history?after={status['uptime_ms']}")["seconds"])
    assert later[0]["uptime_ms"] > status["uptime_ms"]
    seconds = admin.ask("history")["seconds"]
    assert sum(s["l1_hits"] for s in seconds) == pytest.approx(
        24 * sum(s["origin_loads"] for s in seconds), rel=0.5
    )
    latency = next(s["origin_latency"] for s in seconds if s["origin_loads"])
    assert 0 < latency["p50_ms"] <= latency["p99_ms"]


def test_an_outage_is_told_from_start_to_end(shop, redis_server):
    sidecar = start(shop, redis_server, max_lag="300ms")
    admin = sidecar.admin
    keys = [order(number) for number in range(1, 400)]
    sidecar.client()("MGET", *keys)
    redis_server.kill()
    with traffic(sidecar, keys):
        sidecar.client()("DEL", order(1))
        admin.await_finding("Invalidations are waiting for Redis")
        diagnosis = admin.await_finding(".*% of answers are stale")
    assert diagnosis["summary"] == diagnosis["redis"]
    assert (diagnosis["redis"]["health"], diagnosis["redis"]["title"]) == (
        "failing",
        "Redis is down",
    )
    assert f"{redis_server.url}: Connection refused" in diagnosis["redis"]["detail"]
    assert diagnosis["database"]["title"] == "The database is safe"
    assert any(second["redis_down"] for second in admin.ask("history")["seconds"])
    redis_server.start()
    wait_until(lambda: admin.ask("status")["diagnosis"]["summary"]["health"] == "ok")


def test_many_stale_answers_are_never_called_well(shop):
    sidecar = start(shop, defaults={"ttl": "1ms", "stale_while_refresh": "1h"})
    with traffic(sidecar, [order(1)]):
        diagnosis = sidecar.admin.await_finding(".*% of answers are stale")
    assert diagnosis["summary"] == diagnosis["answers"]


def test_one_shard_of_a_ring_is_named(shop, start_redis, start_sidecar):
    well, sick = start_redis(), start_redis()
    admin = Admin()
    config = shop.config(admin=admin.settings) | {"redis": {"url": [well.url, sick.url]}}
    start_sidecar(config).wait_for_redis()
    sick.kill()
    assert admin.await_finding("A Redis shard is down")["redis"]["detail"].startswith(sick.url)


def test_a_failing_database_comes_before_what_it_causes(shop):
    spaces = SPACES | {"user": SPACES["user"] | {"fallback": "{}"}}
    sidecar = start(shop, spaces=spaces)
    shop.execute("DROP TABLE orders; DROP TABLE users")
    with traffic(sidecar, [key for n in range(20) for key in (order(n), f"user:{n}")]):
        sidecar.admin.await_finding(".*% of answers are fallbacks")
        sidecar.admin.await_finding(r"[1-9][\d.]*% of reads fail")
        diagnosis = sidecar.admin.await_finding("Loads of order:detail fail")
    assert diagnosis["summary"] == diagnosis["database"]
    assert "main" in diagnosis["database"]["detail"]
    assert diagnosis["answers"]["title"].endswith("% of reads fail")
    assert diagnosis["redis"]["title"] == "There is no Redis"


# ---- The API ----


def test_keys_are_looked_up_in_the_current_spaces(shop):
    sidecar = start(shop)
    admin = sidecar.admin
    assert not admin.ask("inspect", {"key": order(7)})["l1"]["held"]
    sidecar.client()("GET", order(7))
    assert admin.ask("inspect", {"key": order("007")})["l1"]["fresh"]
    assert sidecar.info()["origin_loads"] == 1
    assert sidecar.reload(shop.config(admin=admin.settings, spaces={"*": {}}))
    sidecar.client()("SET", "a\0b", "v")
    assert admin.ask("inspect", {"key": "a\0b"})["l1"]["held"]
    with traffic(sidecar, ["a\0b"]):
        assert wait_until(lambda: admin.ask("hot")["keys"])[0]["key"] == "a\0b"
    assert [space["name"] for space in admin.ask("status")["spaces"]] == ["*"]


def test_bad_requests_get_their_cause_and_change_nothing(shop):
    admin = start(shop).admin
    for path, body, status, cause in [
        ("/api/mode", None, 405, "takes POST"),
        ("/api/mode?mode=bypass", "", 400, "not JSON"),
        ("/api/mode", "[]", 400, "expected"),
        ("/api/mode", "[" * 5000, 400, "not JSON"),
        ("/api/mode", b'{"mode": "\xff"}', 400, "not JSON"),
        ("/api/mode", {"mode": "off"}, 400, "not a mode"),
        ("/api/mode", {"mode": "bypass\0"}, 400, "NUL"),
        ("/api/mode", {"mode": "bypass", "fro": "1m"}, 400, "fro"),
        ("/api/mode", {"mode": "bypass", "for": 60}, 400, "expected"),
        ("/api/mode", {"mode": "bypass", "for": "60"}, 400, "unit"),
        ("/api/mode", {"mode": "bypass", "for": "0s"}, 400, "1 ms to 365 days"),
        ("/api/mode", {"mode": "bypass", "for": "366d"}, 400, "1 ms to 365 days"),
        ("/api/inspect", {"key": 7}, 400, "expected"),
        ("/api/inspect", {"key_hex": "6g"}, 400, "key_hex"),
        ("/api/inspect", {"key": ""}, 404, "in no space"),
        ("/api/inspect", {"key": "nowhere:1"}, 404, "in no space"),
        ("/api/inspect", {"key": order("abc")}, 400, "an id of order:detail"),
        ("/api/inspect", {"key": "report:" + "x" * 1025}, 400, "an id of report"),
        ("/api/hot?space=nowhere", None, 404, "no space"),
        ("/api/hot?top=0", None, 400, "from 1 to"),
        ("/api/hot?top", None, 400, "name=value"),
        ("/api/history?after=-1", None, 400, "uptime_ms"),
        ("/metrics", "", 405, "takes GET"),
        ("/../tierce.yaml", None, 404, "there is no"),
    ]:
        response = admin.request(path, body)
        assert response.status == status, (path, body)
        assert cause in json.loads(response.text)["error"], (path, body)
    assert admin.ask("status")["mode"] == "normal"


# ---- Access ----


def test_keys_and_changes_need_the_token(shop):
    admin = start(shop, admin=Admin(token="sésame")).admin
    for wrong in (None, "Bearer ", "Bearer sésam", "Bearer sésame!", "Basic sésame", "sésame"):
        assert statuses(admin, OPERATIONS, Authorization=wrong) == {401}
    assert admin.ask("status")["mode"] == "normal"
    assert statuses(admin, OPEN + FIGURES, Authorization=None) == {200}
    assert statuses(admin, OPERATIONS) == {200}


def test_figures_hold_no_key_and_no_secret(shop, start_redis, start_sidecar):
    redis = start_redis("--requirepass", "secret-1")
    admin = Admin(token="secret-2")
    url = redis.url.replace("//", "//:secret-1@")
    config = shop.config(admin=admin.settings) | {"redis": {"url": url}}
    sidecar = start_sidecar(config).wait_for_redis()
    shop.execute("DROP TABLE users")
    with traffic(sidecar, [f"user:secret-{number}" for number in range(20)]):
        admin.await_finding("Loads of user fail")
    assert not [path for path, _ in FIGURES if "secret" in admin.request(path).text]


@pytest.mark.parametrize("settings", [{}, {"token": "sesame"}], ids=["open", "token"])
def test_other_pages_are_refused(shop, settings):
    admin = start(shop, admin=Admin(**settings)).admin
    for headers in (
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": f"http://{admin.address}.other.test"},
        {"Origin": "null"},
    ):
        assert statuses(admin, FIGURES + OPERATIONS, **headers) == {403}
    for simple in (None, "text/plain", "text/plain; application/json", "application/jsonp"):
        assert statuses(admin, OPERATIONS[1:], Content_Type=simple) == {415}
    preflight = admin.request("/api/mode", method="OPTIONS", Origin="http://other.test")
    assert preflight.status >= 400 and "Access-Control" not in str(preflight.headers)
    assert admin.ask("status")["mode"] == "normal"
    own = {"Origin": f"http://{admin.address}", "Content_Type": "application/json; charset=utf-8"}
    assert statuses(admin, OPERATIONS, **own) == {200}


def test_an_unknown_host_name_is_refused_without_the_token(shop):
    admin = start(shop, admin=Admin(peers=["app1.test:9380"])).admin
    guarded = start(shop, admin=Admin(token="sesame")).admin
    for host in ("other.test", "localhost.other.test:80", "127.0.0.1.other.test", ":80", "x" * 300):
        assert statuses(admin, FIGURES + OPERATIONS, Host=host) == {403}
        assert statuses(guarded, FIGURES + OPERATIONS, Host=host, Authorization=None) == {401}
        assert statuses(guarded, FIGURES, Host=host) == statuses(admin, OPEN, Host=host) == {200}
    assert admin.ask("status")["mode"] == guarded.ask("status")["mode"] == "normal"
    for host in ("LocalHost:1", "[::1]:9380", "192.0.2.1", "app1.test:80", socket.gethostname()):
        assert statuses(admin, FIGURES, Host=host) == {200}


def test_every_reply_forbids_framing_and_sharing(shop):
    admin = start(shop).admin
    for path in ("/", "/main.js", "/metrics", "/api/status", "/nowhere"):
        headers = admin.request(path).headers
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert headers["Cross-Origin-Resource-Policy"] == "same-origin"
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert "Access-Control" not in str(headers)


# ---- Limits ----


def test_large_and_malformed_requests_end_their_connection(shop):
    admin = start(shop).admin
    for request, status in [
        (b"POST /api/mode HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n", b"413"),
        (b"POST /api/mode HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nfffff\r\n", b"4"),
        (b"GET / HTTP/1.1\r\nCookie: " + b"x" * 20000, b"4"),
        (b"GET /" + b"x" * 20000, b"4"),
        (b"*1\r\n$4\r\nPING\r\n", b"400"),
        (b"HEAD /healthz HTTP/1.0\r\n\r\n", b"200"),
    ]:
        with connect(admin) as connection:
            connection.sendall(request)
            reply = read_to_end(connection)
        assert reply[9:].startswith(status), request[:40]
    assert reply.endswith(b"\r\n\r\n")
    assert admin.request("/healthz", Cookie="x" * 8000).status == 200


def test_idle_connections_give_way_to_a_health_check(shop):
    admin = start(shop).admin
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(connect(admin)) for _ in range(200)]
        assert admin.request("/healthz").status == 200
        assert not any(read_to_end(connection) for connection in idle[:-64])
        for connection in idle[-60:]:
            connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            assert read_to_end(connection).endswith(b"ok\n")


def test_a_client_that_never_reads_cannot_send_without_end(shop):
    admin = start(shop).admin
    with connect(admin) as connection:
        connection.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(200):
                connection.sendall(b"GET /main.js HTTP/1.1\r\n\r\n" * 40000)
        assert admin.request("/healthz").status == 200
