"""Keys of several parts, and of none, in the sidecar and the command line."""

import json

import pytest
from servers import wait_until

PAGES = {
    "id": ["tenant int", "customer int", "page int"],
    "query": """SELECT id, status FROM orders WHERE id / 1000 = :tenant AND customer_id = :customer
                ORDER BY id LIMIT 20 OFFSET 20 * :page""",
    "batch_query": """SELECT id, status FROM orders WHERE (id / 1000, customer_id) IN (:ids)
                      ORDER BY id""",
    "result": "rows",
}
SPACES = {
    "orders": PAGES,
    "paid": {
        "id": [],
        "query": "SELECT count(*) FROM orders WHERE status = 'paid'",
        "result": "value",
    },
    "basket": {"id": ["user text_ci", "device text"]},
    "shop:banner": {"id": []},
    "report": {},
}


def loads(client):
    return client.info()["origin_loads"]


def cached(client, keys):
    replies = client.pipeline([("TIERCE.PEEK", key) for key in keys])
    return {key for key, reply in zip(keys, replies, strict=True) if reply[0] == b"hit"}


def test_a_key_with_too_few_parts_or_a_malformed_one_is_nil_without_a_query(shop):
    client = shop.start(spaces=SPACES).client()
    keys = ["orders:", "orders:1", "orders:1:4", "orders:1:4:", "orders:1::0", "orders:1:x:0"]
    keys += ["orders:1:4:0:0", "orders:1%3A4:0", "orders:1:4:" + "0" * 2000, "paid:1"]
    assert client("MGET", *keys) == [None] * len(keys)
    assert client("DEL", *keys) == 0
    assert loads(client) == 0


def test_a_prefix_voids_only_the_keys_with_those_whole_parts(shop, redis_server):
    here, there = (shop.start(redis_server, spaces=SPACES).client() for _ in range(2))
    keys = [f"orders:{t}:{c}:{page}" for t in (1, 2) for c in (4, 40, 5) for page in (0, 1, 9)]
    assert here("MGET", *keys) == there("MGET", *keys)
    assert here("TIERCE.INVALIDATE", "PREFIX", "orders:01:+4") == b"done"
    left = {key for key in keys if not key.startswith("orders:1:4:")}
    assert cached(here, keys) == left
    wait_until(lambda: cached(there, keys) == left)
    assert here("TIERCE.INVALIDATE", "prefix", "orders:2", "orders:1:5:00") == b"done"
    assert cached(here, keys) == {key for key in left if key[7] == "1"} - {"orders:1:5:0"}


def test_an_empty_page_is_reloaded_and_little_else_after_many_prefixes(shop, redis_server):
    client = shop.start(redis_server, spaces=SPACES).client()
    keys = [f"orders:{t}:{c}:{page}" for t in range(4) for c in range(50) for page in range(5)]
    assert client("MGET", *keys)[-1] == b"[]"
    for first in range(1000, 101_000, 1000):
        prefixes = [f"orders:{c % 4}:{c}" for c in range(first, first + 1000)]
        assert client("TIERCE.INVALIDATE", "PREFIX", *prefixes) == b"done"
    shop.execute("INSERT INTO orders VALUES (3001, 49, 'late')")
    assert client("TIERCE.INVALIDATE", "PREFIX", "orders:3:49") == b"done"
    newcomer = shop.start(redis_server, spaces=SPACES).client()
    before = loads(client)
    assert client("MGET", *keys[-5:]) == [b'[{"id":3001,"status":"late"}]', *[b"[]"] * 4]
    assert loads(client) == before + 5
    assert newcomer("MGET", *keys) == client("MGET", *keys)
    assert loads(client) - before - 5 + loads(newcomer) < len(keys) / 100


@pytest.mark.parametrize(
    ("prefix", "code", "cause"),
    [
        ("orders", "ERR", "TIERCE.INVALIDATE SPACE"),
        ("orders:", "ERR", "whole parts"),
        ("orders:1:", "ERR", "whole parts"),
        ("orders:x", "ERR", "whole parts"),
        ("orders:1:*", "ERR", "whole parts"),
        ("report:a", "ERR", "no list of parts"),
        ("paid", "ERR", "no list of parts"),
        ("order:1", "NOSPACE", "in no space"),
    ],
)
def test_a_wrong_prefix_is_an_error_and_the_others_still_count(shop, prefix, code, cause):
    client = shop.start(spaces=SPACES).client()
    client("GET", "orders:1:4:0")
    reply = client("TIERCE.INVALIDATE", "PREFIX", prefix, "orders:1:4")
    assert reply == code and cause in str(reply)
    assert not cached(client, ["orders:1:4:0"])


def test_a_space_without_a_query_has_parts_too(shop, redis_server):
    client = shop.start(redis_server, spaces=SPACES).client()
    keys = ["basket:A%3AB:c", "basket:a:b:c", "basket:a:web"]
    assert client("MSET", keys[0], "1", keys[1], "2", keys[2], "3") == "OK"
    assert client("MGET", "basket:a%3Ab:c", "basket:A:b:c", "basket:A:web") == [b"1", b"2", b"3"]
    assert client("SET", "basket:a", "too few") == "ERR"
    commands = [
        ("SET", keys[2], "4"),
        ("TIERCE.INVALIDATE", "PREFIX", "basket:A"),
        ("SET", keys[1], "5"),
    ]
    assert client.pipeline(commands) == ["OK", b"done", "OK"]
    assert client("MGET", *keys) == [b"1", b"5", None]


def test_a_bare_name_is_a_key_and_wins_over_the_catch_all(shop, redis_server):
    sidecar = shop.start(redis_server, spaces={"*": {}, **SPACES})
    client = sidecar.client()
    assert client("GET", "paid") == b"0"
    shop.set_status("paid", "id < 3")
    assert client.pipeline([("GET", "paid"), ("DEL", "paid"), ("GET", "paid")]) == [b"0", 1, b"2"]
    assert client("SET", "paid", "7") == "NOTWRITABLE"
    assert client("MSET", "shop:banner", "sale", "orders", "a", "paid2", "b") == "OK"
    spaces = [
        json.loads(client("TIERCE.INSPECT", key))["space"] for key in ("shop:banner", "orders")
    ]
    assert spaces == ["shop:banner", "*"]
    assert sidecar.cli("get", "shop:banner", "paid").stdout == "sale\n2\n"


def test_a_bare_name_is_invalidated_through_the_catch_all_of_others(shop, redis_server):
    old = shop.start(redis_server, spaces={"*": {}}).client()
    new = shop.start(redis_server, spaces={"*": {}, **SPACES}).client()
    assert new("GET", "paid") == b"0"
    shop.set_status("paid", "id = 1")
    assert old("SET", "paid", "cached by the client") == "OK"
    wait_until(lambda: new("GET", "paid") == b"1")
    assert new("DEL", "paid") == 1
    wait_until(lambda: old("GET", "paid") is None)


@pytest.mark.parametrize(
    ("later_spaces", "neighbour"),
    [(SPACES, "new"), ({"report": {}}, "paid")],
    ids=["kept", "removed"],
)
def test_a_prefix_outlives_a_crash_while_redis_is_away(shop, redis_server, later_spaces, neighbour):
    sidecar = shop.start(redis_server, redis_timeout="300ms", spaces=SPACES)
    keys = ["orders:1:4:0", "orders:1:5:0", "paid"]
    values = shop.start(redis_server, spaces=SPACES).client()("MGET", *keys)
    admin = redis_server.client()
    stored = list(zip(keys, values, strict=True))
    wait_until(lambda: all(admin("GET", f"tierce:{key}").endswith(value) for key, value in stored))
    admin("SAVE")
    redis_server.kill()
    shop.set_status("paid")
    done = sidecar.cli("invalidate", "--prefix", "orders:1:4", "paid")
    assert (done.returncode, done.stdout[:17]) == (3, "0 done, 2 pending")
    sidecar.kill()
    sidecar.configure(shop.config(redis_server, spaces=later_spaces))
    redis_server.start()
    sidecar.start()
    wait_until(lambda: "Redis has every invalidation" in sidecar.log)
    *pages, paid = shop.start(redis_server, spaces=SPACES).client()("MGET", *keys)
    assert [json.loads(page)[0]["status"] for page in pages] == ["paid", neighbour]
    assert paid == b"3000"


def test_the_filter_never_refuses_rows_whose_prefix_was_invalidated(shop, redis_server):
    listing = "SELECT DISTINCT id / 1000, customer_id FROM orders"
    spaces = {"orders": PAGES | {"filter": {"query": listing, "error_rate": "0.01%"}}}
    here, there = (shop.start(redis_server, spaces=spaces).client() for _ in range(2))
    wait_until(lambda: here.info()["filter_ready"] and there.info()["filter_ready"])
    new = ["orders:3:77:0", "orders:9:78:0"]
    assert here("GET", "orders:1:4:99") == b"[]"
    for client in (here, there):
        unknown = [f"orders:1:{customer}:0" for customer in range(100, 300)]
        assert client("MGET", *unknown, *new).count(None) > 190
    shop.execute("INSERT INTO orders VALUES (3001, 77, 'new'), (9001, 78, 'new')")
    assert here("TIERCE.INVALIDATE", "PREFIX", "orders:3:77", "orders:9") == b"done"
    rows = [b'[{"id":%d,"status":"new"}]' % number for number in (3001, 9001)]
    assert here("MGET", *new) == rows
    wait_until(lambda: there("MGET", *new) == rows)
    assert here("DEL", *new) == 2
    later = shop.start(redis_server, spaces=spaces).client()
    wait_until(lambda: later.info()["filter_ready"])
    assert later("MGET", *new) == rows


def test_cold_keys_of_three_parts_share_one_query(shop, redis_server):
    client = shop.start(redis_server, spaces=SPACES).client()
    keys = [f"orders:{t}:{c}:{page}" for t in (0, 1) for c in range(10) for page in range(5)]
    assert all(len(json.loads(page)) >= 19 for page in client("MGET", *keys))
    assert (client.info()["origin_calls"], loads(client)) == (1, 100)


def test_warming_and_checking(shop):
    sidecar = shop.start(spaces=SPACES)
    assert sidecar.cli("warm", "orders", input="1:04:0\n1:4:9\n").stdout.startswith("2 cached")
    assert "input:2" in sidecar.cli("warm", "orders", input="1:4:0\n1:4\n").stderr
    assert sidecar.cli("warm", "paid").stdout.startswith("1 cached")
    assert len(cached(sidecar.client(), ["orders:1:4:0", "orders:1:4:9", "paid"])) == 3
    checked = sidecar.cli("check")
    assert checked.returncode == 0 and "warning" not in checked.stdout
    assert "orders: its queries fit the database, and agree on the rows of" in checked.stdout


def test_hot_keys_with_parts_or_none_are_warm_after_a_restart(shop):
    sidecar = shop.start(spaces=SPACES)
    keys = ["orders:1:4:0", "paid"]
    for key in keys * 10:
        sidecar.client()("MGET", *[key] * 5000)
    assert sidecar.stop() == 0
    client = sidecar.start().client()
    wait_until(lambda: cached(client, keys) == set(keys))


def test_a_reload_may_give_a_space_parts_and_take_them_away(shop, redis_server):
    sidecar = shop.start(redis_server, spaces=SPACES)
    client = sidecar.client()
    assert client("SET", "report:1:02", "opaque") == "OK"
    assert sidecar.reload(shop.config(redis_server, spaces={"report": {"id": ["a int", "b int"]}}))
    assert client("MGET", "report:1:02", "report:1:2") == [None, None]
    assert client("SET", "report:1:02", "parted") == "OK"
    assert client("TIERCE.INVALIDATE", "PREFIX", "report:1") == b"done"
    assert client("GET", "report:1:2") is None
    assert sidecar.reload(shop.config(redis_server, spaces={"report": {"id": []}}))
    assert client.pipeline([("SET", "report", "bare"), ("GET", "report")]) == ["OK", b"bare"]
