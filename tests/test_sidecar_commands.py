"""What each command answers, and the order of a connection's work."""

import json
import random
import socket

import pytest
from servers import encode, wait_until
from shop import SPACES, order, status

import redis


def test_reads_go_through_each_level(shop, redis_server):
    first, second = shop.start(redis_server), shop.start(redis_server)
    client = first.client()
    row = b'{"id":7,"customer_id":7,"status":"new"}'
    assert client("TIERCE.GET", order(7))[:3] == [b"hit", row, b"origin"]
    assert client("TIERCE.GET", order(7))[:3] == [b"hit", row, b"l1"]
    other = second.client()
    wait_until(lambda: other("TIERCE.PEEK", order(7)) != [b"miss"])
    assert other("GET", order(7)) == row
    assert [first.info()[name] for name in ("l1_hits", "l2_hits", "origin_loads")] == [1, 0, 1]
    assert [second.info()[name] for name in ("l2_hits", "origin_loads")] == [1, 0]


def test_an_invalidation_reaches_the_other_sidecar(shop, redis_server):
    writer, reader = shop.start(redis_server).client(), shop.start(redis_server).client()
    assert status(reader("GET", order(7))) == "new"
    shop.set_status("paid")
    assert writer("DEL", order(7)) == 1
    wait_until(lambda: status(reader("GET", order(7))) == "paid")


def test_every_command_brings_ids_to_one_form(shop):
    client = shop.start().client()
    assert client("GET", order("007")) == client("GET", order(7)) is not None
    assert "Muñoz" in client("GET", "user:ANA@example.org").decode()
    assert client.info()["origin_loads"] == 2
    shop.set_status("paid")
    assert client("UNLINK", order("+07"), order("abc")) == 1
    assert status(client("GET", order(7))) == "paid"
    for malformed in ("abc", "7abc", "", "9" * 80, "1" * 2000):
        assert client("GET", order(malformed)) is None
        assert client("TIERCE.GET", order(malformed))[:2] == [b"absent", None]
        assert client("TTL", order(malformed)) == -2
    assert client.info()["origin_loads"] == 3


def test_mget_and_exists_mix_hits_loads_and_missing_rows(shop, redis_server):
    client = shop.start(redis_server).client()
    client("GET", order(2))
    keys = [order(name) for name in (2, 1, "x", 9999, 2, 3, 1)]
    assert [row and json.loads(row)["id"] for row in client("MGET", *keys)] == [
        *(2, 1, None, None, 2, 3, 1)
    ]
    assert client("EXISTS", *keys, order(4)) == 6


def test_a_failure_is_never_nil(shop):
    spaces = {**SPACES, "soft": {**SPACES["order:detail"], "fallback": "[]"}}
    client = shop.start(spaces=spaces).client()
    client("GET", order(1))
    shop.execute("DROP TABLE orders")
    assert client("GET", order(2)) == "UNAVAILABLE"
    assert client("MGET", order(1), order(3)) == "UNAVAILABLE"
    assert client("EXISTS", order(4)) == "UNAVAILABLE"
    assert client("TIERCE.GET", "soft:1")[:3] == [b"fallback", b"[]", b"fallback"]


def test_an_expired_value_is_marked_stale(shop):
    client = shop.start(defaults={"ttl": "50ms"}).client()
    row = client("GET", order(1))
    shop.execute("DROP TABLE orders")
    wait_until(lambda: client("TIERCE.GET", order(1))[:2] == [b"stale", row])


def test_a_key_in_no_space(shop):
    client = shop.start().client()
    for key in ("order:7", "order:detail", "order:details:7", "", b"\r\n+OK\xff"):
        assert client("GET", key) == "NOSPACE"
    assert client("MGET", order(1), "typo:1") == "NOSPACE"
    client("GET", order(1))
    shop.set_status("paid")
    assert client("DEL", "typo:1", order(1)) == "NOSPACE"
    assert status(client("GET", order(1))) == "paid"


def test_the_catch_all_space_takes_whole_keys(shop, redis_server):
    client = shop.start(redis_server, spaces={**SPACES, "*": {}}).client()
    keys = [":1:django", "plain", "*:plain", "report"]
    assert client("MSET", *(word for key in keys for word in (key, key.upper()))) == "OK"
    assert client("MGET", *keys, "other") == [*(key.upper().encode() for key in keys), None]
    assert status(client("GET", order(1))) == "new"


@pytest.mark.parametrize("shared", [False, True])
def test_set_and_ttl(shop, start_redis, shared):
    client = shop.start(start_redis() if shared else None).client()
    value = bytes(range(256)) * 1000
    assert client("SET", "report:a", value, "ex", 100) == "OK"
    assert client("SET", "report:b", "", "PX", 200_000) == "OK"
    assert (
        client("SETEX", "report:c", 300, "c") == client("PSETEX", "report:d", 400_000, "d") == "OK"
    )
    assert client("MGET", *(f"report:{name}" for name in "abcde")) == [value, b"", b"c", b"d", None]
    for name, seconds in zip("abcd", (100, 200, 300, 400), strict=True):
        assert seconds - 30 < client("TTL", f"report:{name}") <= seconds
        assert seconds - 30 < client("PTTL", f"report:{name}") / 1000 <= seconds
    assert client("TTL", order(1)) == -2
    assert client.info()["origin_loads"] == 0
    for options in (["NX", "XX"], ["EX", 0], ["EX", -1], ["PX", "x"], ["EX"], ["EX", 1, "PX", 1]):
        assert client("SET", "report:c", "other", *options) == "ERR"
    assert client("MSET", "report:c", "other", "report:d") == "ERR"
    assert client("GET", "report:c") == b"c"
    assert client("SET", "report:c", b"x" * (2**20 + 1)) == "ERR"


def test_set_in_a_space_with_a_query_only_invalidates(shop):
    client = shop.start().client()
    client("GET", order(1))
    shop.set_status("paid")
    assert client("SET", order(1), "forged", "NX") == "NOTWRITABLE"
    assert status(client("GET", order(1))) == "paid"


@pytest.mark.parametrize(
    ("target", "reloaded"),
    [
        (["KEY", order(1), order(2)], [1, 2]),
        (["tag", "customer:1"], [1, 11]),
        (["SPACE", "order:detail"], [1, 2, 11]),
        (["MODULE", "order"], [1, 2, 11]),
        (["MODULE", "ord"], []),
    ],
)
def test_invalidate(shop, redis_server, target, reloaded):
    client = shop.start(redis_server).client()
    client("MGET", *map(order, (1, 2, 11)))
    shop.set_status("paid")
    assert client("TIERCE.INVALIDATE", *target) == b"done"
    assert [n for n in (1, 2, 11) if status(client("GET", order(n))) == "paid"] == reloaded


def test_invalidate_refuses_what_names_nothing(shop):
    client = shop.start().client()
    assert client("TIERCE.INVALIDATE", "SPACE", "order") == "NOSPACE"
    for target in (["ALL", "x"], ["TAG", ""], ["TAG", "t" * 256], ["MODULE", b"order\0x"]):
        assert client("TIERCE.INVALIDATE", *target) == "ERR"


def test_one_caller_in_the_fleet_loads(shop, redis_server):
    first, second = shop.start(redis_server), shop.start(redis_server)
    kind, token, lease_ms = first.client()("TIERCE.FETCH", "report:q")
    assert kind == b"load" and 0 < lease_ms <= 20_000
    near, far = first.client(), second.client()
    for client in (near, far):
        assert client("TIERCE.FETCH", "report:q")[0] == b"wait"
        assert client("TIERCE.FETCH", "report:q", "BLOCK", 10)[0] == b"wait"
        client.send("TIERCE.FETCH", "report:q", "BLOCK", 20_000)
    filler = first.client()
    assert filler("TIERCE.FILL", "report:other", token, "VALUE", "v") == "ERR"
    assert filler("TIERCE.FILL", "report:q", token, "VALUE", "v", "PX") == "ERR"
    assert filler("TIERCE.FILL", "report:q", token, "VALUE", "v", "PX", 90_000, "TAG", "t") == 1
    assert near.read()[:2] == far.read()[:2] == [b"hit", b"v"]
    assert filler("TIERCE.FILL", "report:q", token, "VALUE", "again") == 0
    assert 60 < filler("TTL", "report:q") <= 90
    assert filler("TIERCE.INVALIDATE", "TAG", "t") == b"done"
    assert filler("GET", "report:q") is None


def test_a_load_may_be_overtaken_aborted_or_find_nothing(shop):
    client = shop.start().client()
    token = client("TIERCE.FETCH", "report:q")[1]
    client("DEL", "report:q")
    assert client("TIERCE.FILL", "report:q", token, "VALUE", "old") == 0
    assert client("TIERCE.ABORT", "report:q", client("TIERCE.FETCH", "report:q")[1]) == 1
    assert client("TIERCE.FILL", "report:q", client("TIERCE.FETCH", "report:q")[1], "ABSENT") == 1
    assert client("TIERCE.FETCH", "report:q")[0] == b"absent"
    assert client("TIERCE.FETCH", order(1))[0] == b"hit"


def test_a_forgotten_load_gives_up_its_permit(shop):
    client = shop.start(spaces={"report": {"max_loads": 1, "load_timeout": "300ms"}}).client()
    token = client("TIERCE.FETCH", "report:q")[1]
    wait_until(
        lambda: isinstance(r := client("TIERCE.FETCH", "report:q"), list) and r[0] == b"load"
    )
    assert client("TIERCE.FILL", "report:q", token, "VALUE", "late") == 0


def test_fill_does_not_wait_behind_its_own_fetches(shop):
    client = shop.start(limits={"pipeline": 8}).client()
    token = client("TIERCE.FETCH", "report:q")[1]
    waiters = [("TIERCE.FETCH", "report:q", "BLOCK", 20_000)] * 3000
    *replies, filled = client.pipeline([*waiters, ("TIERCE.FILL", "report:q", token, "VALUE", "v")])
    assert filled == 1
    assert {reply[1] for reply in replies} == {b"v"}


def hold(sidecar, key):
    """Makes reads of the key wait. Returns what releases them."""
    client = sidecar.client()
    token = client("TIERCE.FETCH", key)[1]
    return lambda value: client("TIERCE.FILL", key, token, "VALUE", value)


def test_a_slow_read_holds_back_only_its_key_and_the_replies(shop, redis_server):
    sidecar = shop.start(redis_server)
    release = hold(sidecar, "report:slow")
    client, other = sidecar.client(), sidecar.client()
    client.send("TIERCE.FETCH", "report:slow", "BLOCK", 20_000)
    client.send("SET", "report:slow", "later")
    client.send("GET", "report:slow")
    client.send("PING")
    client.send("SET", "report:quick", "v")
    wait_until(lambda: other("GET", "report:quick") == b"v")
    assert release("first") == 1
    assert client.read()[1] == b"first"
    assert [client.read() for _ in range(4)] == ["OK", b"later", "PONG", "OK"]


def test_a_clear_keeps_its_place_among_waiting_sets(shop, redis_server):
    sidecar = shop.start(redis_server)
    release = hold(sidecar, "report:a")
    client = sidecar.client()
    before = sidecar.info()["total_commands_processed"]
    commands = [
        ("TIERCE.FETCH", "report:a", "BLOCK", 20_000),
        ("SET", "report:a", "cleared"),
        ("TIERCE.INVALIDATE", "SPACE", "report"),
        ("SET", "report:b", "kept"),
        ("MGET", "report:a", "report:b"),
    ]
    client.socket.sendall(b"".join(encode(*words) for words in commands))
    wait_until(lambda: sidecar.info()["total_commands_processed"] > before + len(commands))
    release("v")
    assert [client.read() for _ in commands][1:] == ["OK", b"done", "OK", [None, b"kept"]]


def test_a_write_runs_though_its_client_has_left(shop):
    sidecar = shop.start()
    release = hold(sidecar, "report:a")
    with sidecar.client() as client:
        client.send("TIERCE.FETCH", "report:a", "BLOCK", 20_000)
        client.send("SET", "report:a", "last")
    release("v")
    other = sidecar.client()
    wait_until(lambda: other("GET", "report:a") == b"last")


@pytest.mark.parametrize("seed", [1, 2])
def test_a_random_pipeline_acts_as_if_in_order(shop, redis_server, seed):
    rng = random.Random(seed)
    model, commands, expected = {}, [], []
    for step in range(1500):
        keys = [f"report:{rng.randrange(12)}" for _ in range(rng.randint(1, 3))]
        verb = rng.choice(["GET", "MGET", "MGET", "EXISTS", "MSET", "MSET", "DEL", "ECHO"])
        if rng.random() < 0.02:
            model.clear()
            commands.append(["TIERCE.INVALIDATE", "SPACE", "report"])
            expected.append(b"done")
        values = [model.get(key) for key in keys]
        words, reply = {
            "GET": (keys[:1], values[0]),
            "MGET": (keys, values),
            "EXISTS": (keys, sum(value is not None for value in values)),
            "MSET": ([word for key in keys for word in (key, step)], "OK"),
            "DEL": (keys, len(keys)),
            "ECHO": ([step], b"%d" % step),
        }[verb]
        if verb in ("MSET", "DEL"):
            model.update(dict.fromkeys(keys, b"%d" % step if verb == "MSET" else None))
        commands.append([verb, *words])
        expected.append(reply)
    client = shop.start(redis_server, limits={"pipeline": 200}).client()
    assert client.pipeline(commands) == expected


def test_batches(shop, redis_server):
    client = shop.start(redis_server).client()
    batch = [("SET", "report:a", "1"), ("GET", "report:a"), ("GET", "typo:1"), ("DEL", "report:a")]
    assert client.pipeline([("MULTI",), *batch, ("EXEC",), ("PING",)]) == [
        *("OK", "QUEUED", "QUEUED", "QUEUED", "QUEUED"),
        ["OK", b"1", "NOSPACE", 1],
        "PONG",
    ]
    assert client.pipeline([("MULTI",), batch[0], ("DISCARD",), batch[1]])[2:] == ["OK", None]
    assert client.pipeline([("MULTI",), batch[0], ("LPOP", "n"), ("EXEC",), batch[1]])[2:] == [
        *("ERR", "EXECABORT", None)
    ]
    assert client.pipeline([("EXEC",), ("MULTI",), ("MULTI",), ("EXEC",)]) == [
        "ERR",
        "OK",
        "ERR",
        [],
    ]


def test_handshakes(shop):
    client = shop.start().client()
    assert client("HELLO", 4) == "NOPROTO"
    assert client("HELLO")[4:6] == [b"proto", 2]
    hello = client("HELLO", 3, "SETNAME", "app")
    assert list(hello) == [b"server", b"version", b"proto", b"id", b"mode", b"role", b"modules"]
    assert (hello[b"proto"], hello[b"id"]) == (3, client("CLIENT", "ID"))
    assert client("CLIENT", "GETNAME") == b"app"
    client.send("GET", order(9999))
    assert client.file.readline() == b"_\r\n"
    assert client("CLIENT", "SETINFO", "LIB-NAME", "x") == client("SELECT", 0) == "OK"
    assert client("CLIENT", "TRACKING", "ON") == client("SELECT", 1) == "ERR"
    assert client("CONFIG", "GET", "data*") == {b"databases": b"16"}
    assert client("CONFIG", "SET", "save", "") == client("SUBSCRIBE", "news") == "ERR"
    assert client("ECHO", b"\0\xff\r\n") == b"\0\xff\r\n"
    assert client("COMMAND", "INFO", "mset")[0][:6] == [b"mset", -3, ["write"], 1, -1, 2]
    assert b"tierce.fetch" in client("COMMAND", "DOCS")
    assert len(client("COMMAND")) == client("COMMAND", "COUNT")
    assert client.info("replication") == {"role": "master", "connected_slaves": 0}
    assert client("QUIT") == "OK"
    assert client.file.read() == b""


def test_other_commands_are_refused_with_the_reason(shop):
    client = shop.start().client()
    assert "TIERCE.INVALIDATE SPACE" in str(client("flushdb"))
    assert "atomic" in str(client("WATCH", "report:n"))
    assert "not a Redis proxy" in str(client(b"HSET\r\n+OK", "h"))
    assert "wrong number of arguments" in str(client("GET"))
    assert client("PING") == "PONG"


def test_inline_commands_and_a_half_closed_connection(shop):
    client = shop.start().client()
    client.socket.sendall(b'set report:a "two words"\r\n\nget report:a\nEXISTS order:detail:1\n')
    client.socket.shutdown(socket.SHUT_WR)
    assert client.file.read() == b"+OK\r\n$9\r\ntwo words\r\n:1\r\n"


def test_redis_py_reads_info(shop, redis_server):
    with redis.Redis(port=shop.start(redis_server).port) as client:
        assert status(client.get(order(1))) == "new"
        info = client.info()
    assert info["shard0"]["redis_up"] == info["origin0"]["origin_loads"] == 1
    assert {info[f"space{i}"]["name"] for i in range(3)} == set(SPACES)
