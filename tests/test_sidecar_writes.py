"""Writes that must not be lost or hidden: races, other configs, and a Redis that is unusual."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from proxy import ShardingProxy
from servers import wait_until
from shop import SPACES, order, status


def test_a_key_that_is_overwritten_without_a_pause_always_has_a_value(shop, redis_server):
    sidecar, other = shop.start(redis_server), shop.start(redis_server)
    assert sidecar.client()("SET", "report:1", "0 0") == "OK"
    done = threading.Event()
    acknowledged = [0] * 4

    def overwrite(writer, client):
        while not done.is_set():
            assert client("SET", "report:1", f"{writer} {acknowledged[writer] + 1}") == "OK"
            acknowledged[writer] += 1

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(overwrite, n, sidecar.client()) for n in range(4)]
        try:
            here, there = sidecar.client(), other.client()
            for _ in range(500):
                before = list(acknowledged)
                writer, count = map(int, here("GET", "report:1").split())
                assert count >= before[writer]
                assert there("GET", "report:1") is not None
        finally:
            done.set()
    assert [writer.result() for writer in writers] == [None] * 4


@pytest.mark.parametrize(
    "write",
    [
        ("DEL", order(7)),
        ("DEL", "order:detail:007"),
        ("TIERCE.INVALIDATE", "KEY", order(7)),
        ("SET", order(7), "cached by the client"),
    ],
)
def test_a_write_through_the_catch_all_reaches_the_key_s_own_space(shop, redis_server, write):
    old = shop.start(redis_server, spaces={"*": {}})
    new = shop.start(redis_server, spaces={"*": {}, **SPACES})
    assert status(new.client()("GET", order(7))) == "new"
    wait_until(lambda: redis_server.client()("STRLEN", f"tierce:{order(7)}") > 82)
    assert new.stop() == 0
    shop.set_status("paid")
    assert old.client()(*write) in (0, b"done", "OK")
    assert status(new.start().wait_for_redis().client()("GET", order(7))) == "paid"


def test_a_write_in_a_space_reaches_the_catch_all_of_others(shop, redis_server):
    old = shop.start(redis_server, spaces={"*": {}}).client()
    new = shop.start(redis_server, spaces={"*": {}, **SPACES}).client()
    assert old("MSET", order(7), "old", "a:B", "1", "a:b", "2", "::x", "3") == "OK"
    assert new("DEL", order(7)) == 1
    wait_until(lambda: old("GET", order(7)) is None)
    assert new("MGET", "a:B", "a:b", "::x") == [b"1", b"2", b"3"]


def test_such_a_write_is_repeated_from_state_dir(shop, redis_server):
    old, new = shop.start(redis_server, spaces={"*": {}}), shop.start(redis_server)
    reader = new.client()
    assert "Ana" in reader("GET", "user:ana@example.org").decode()
    shop.execute("DELETE FROM users")
    admin = redis_server.client()
    admin("ACL", "SETUSER", "default", "-eval", "-evalsha", "-del")
    wait_until(lambda: not old.info()["redis_up"])
    assert old.client()("TIERCE.INVALIDATE", "KEY", "user:ANA@example.org") == b"pending"
    old.kill()
    admin("ACL", "SETUSER", "default", "+@all")
    old.start()
    wait_until(lambda: reader("GET", "user:ana@example.org") is None)


def test_a_set_on_a_full_redis_names_the_cause(shop, redis_server):
    client = shop.start(redis_server).client()
    assert client("SET", "report:1", "old") == "OK"
    redis_server.client()("CONFIG", "SET", "maxmemory", "1")
    refusal = client("SET", "report:1", "new")
    assert refusal == "UNAVAILABLE" and "Redis is full" in str(refusal)
    assert client("GET", "report:1") is None


def test_behind_a_sharding_proxy_scripts_keep_to_one_slot(shop, redis_server):
    with ShardingProxy(redis_server) as proxy:
        a, b = shop.start(proxy), shop.start(proxy)
        keys = [order(n) for n in range(1, 201)]
        assert all(a.client()("MGET", *keys))
        pairs = [word for n in range(200) for word in (f"report:{n}", n)]
        assert a.client()("MSET", *pairs) == "OK"
        wait_until(lambda: redis_server.client()("STRLEN", f"tierce:{keys[-1]}") > 82)
        assert all(b.client()("MGET", *keys, *pairs[::2]))
        assert (b.info()["l2_hits"], proxy.refusals) == (400, 2)
        assert [(each.info()["redis_failures"], each.info()["eras"]) for each in (a, b)] == [
            (0, 0)
        ] * 2
