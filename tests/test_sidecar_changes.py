"""The commands that cache layers send: those that depend on what is cached, listing, and SELECT."""

import itertools
import json
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from proxy import ShardingProxy
from servers import ROOT, ReplyError, free_port, wait_until
from shop import SPACES, order, status

ALL = os.environ.get("TIERCE_TEST_ALL") == "1"


@pytest.fixture
def start(start_sidecar):
    """start(url) gives a sidecar with only "*". A busy machine must not look like an outage."""

    def started(url, **more):
        config = {"spaces": {"*": {"load_timeout": "30s"}}, **more}
        if not url:
            return start_sidecar(config)
        return start_sidecar({"redis": {"url": url, "timeout": "5s"}, **config}).wait_for_redis()

    return started


def start_cluster(start_redis):
    ports = [free_port() for _ in range(3)]
    servers = [start_redis("--cluster-enabled", "yes", "--cluster-port", port) for port in ports]
    admins = [server.client() for server in servers]
    for epoch, (admin, first) in enumerate(zip(admins, (0, 5462, 10924), strict=True), 1):
        admin("CLUSTER", "SET-CONFIG-EPOCH", epoch)
        admin("CLUSTER", "ADDSLOTSRANGE", first, min(first + 5461, 16383))
    for admin in admins:
        for server, port in zip(servers, ports, strict=True):
            admin("CLUSTER", "MEET", "127.0.0.1", server.port, port)
    wait_until(lambda: all(b"cluster_state:ok" in admin("CLUSTER", "INFO") for admin in admins))
    return servers[0].url.replace("redis:", "redis+cluster:")


@pytest.fixture(
    params=["none", "server", "ring", "proxy", pytest.param("cluster", marks=pytest.mark.extended)]
)
def url(request, start_redis):
    if request.param == "proxy":
        with ShardingProxy(start_redis()) as proxy:
            yield proxy.url
    elif request.param == "cluster":
        yield start_cluster(start_redis)
    else:
        count = ["none", "server", "ring"].index(request.param)
        yield [start_redis().url for _ in range(count)]


class Commands:
    """Random commands. Two lifetimes are a minute or more apart, or else equal to the second."""

    KEYS = ("a", "b", "c", ":1:d", "e:f", "{g}*", "h[0]")
    PATTERNS = ("*", "?", "[ab]", "[^a]*", "*:*", "h\\[*", "{g}\\*", "", "nothing")
    INTEGERS = (0, 1, -1, 7, -1000, 2**63 - 1, -(2**63), 2**62)
    FRACTIONS = ("0.1", "-2.5e3", "1e30", "10.50", "inf", "0x10")
    OTHERS = ("", "text", "007", "+1", " 1", "1 ", "-0", "nan", 2**63, b"\0\xff", "x" * 300)

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.minutes = self.random.sample(range(10, 100_000), 20_000)

    def number(self):
        return self.pick(self.pick([self.INTEGERS] * 6 + [self.FRACTIONS, self.OTHERS]))

    def value(self):
        return self.pick(self.pick([self.INTEGERS] * 2 + [self.FRACTIONS, self.OTHERS]))

    def time(self, name):
        """For a command or option of this name."""
        if self.random.random() < 0.15:
            return self.pick([0, -5, "x", "1.5", 2**63, *([1] if name.endswith("AT") else [])])
        seconds = 60 * self.minutes.pop() + (int(time.time()) if name.endswith("AT") else 0)
        return seconds * (1000 if name.startswith("P") else 1)

    def options(self, *names):
        words = []
        for name in self.random.choices(names, k=self.pick([0, 1, 1, 1, 2, 2, 3])):
            takes_time = name[:2] in ("EX", "PX") and self.random.random() < 0.97
            words += [self.pick([name, name.lower()]), *([self.time(name)] if takes_time else [])]
        return words

    def next(self):
        key, keys = self.pick(self.KEYS), self.random.choices(self.KEYS, k=self.pick([1, 2, 4]))
        clocks = ("EX", "PX", "EXAT", "PXAT")
        of_set, of_expire = ("NX", "XX", "GET", "KEEPTTL"), ("NX", "XX", "GT", "LT", "NO")
        expire = self.pick(["EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT"])
        setex = self.pick(["SETEX", "PSETEX"])
        reads = ["GET", "TYPE", "STRLEN", "TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME"]
        weighted = [
            (8, lambda: ["SET", key, self.value(), *self.options(*of_set, *clocks)]),
            (1, lambda: [setex, key, self.time(setex), self.value()]),
            (2, lambda: [self.pick(["SETNX", "GETSET"]), key, self.value()]),
            (1, lambda: ["MSET", *(word for key in keys for word in (key, self.value()))]),
            (3, lambda: ["GETEX", key, *self.options("PERSIST", *clocks)]),
            (5, lambda: [expire, key, self.time(expire), *self.options(*of_expire)]),
            (4, lambda: [self.pick(["GETDEL", "PERSIST", "INCR", "DECR"]), key]),
            (4, lambda: [self.pick(["INCRBY", "DECRBY", "INCRBYFLOAT"]), key, self.number()]),
            (10, lambda: [self.pick(reads), key]),
            (3, lambda: [self.pick(["DEL", "UNLINK", "EXISTS", "MGET"]), *keys]),
            (1, lambda: ["KEYS", self.pick(self.PATTERNS)]),
            (0.3, lambda: ["SCAN", *self.pick([["x"], [0, "NO"], [0, "COUNT", 0], [0, "COUNT"]])]),
            (0.3, lambda: ["FLUSHDB", *self.options("ASYNC", "SYNC", "NO")]),
            (0.5, lambda: ["SELECT", self.pick([0, 0, 1, 15, 16, -1, "x"])]),
            (0.3, lambda: [self.pick(["SET", "EXPIRE", "incrby", "SETNX"]), key]),
        ]  # fmt: skip
        weights, makers = zip(*weighted, strict=True)
        return self.random.choices(makers, weights)[0]()


def assert_same(command, ours, theirs):
    if command[0] == "GETEX" and theirs is None and ours == "ERR":
        assert "syntax" not in str(ours)  # Redis judges the time only if the key is there
    elif isinstance(theirs, ReplyError):
        assert (type(ours), str(ours)) == (ReplyError, str(theirs)), command
    elif command[0].endswith(("TTL", "EXPIRETIME")) and theirs > 0:
        assert abs(ours - theirs) <= (1000 if command[0].startswith("P") else 1), command
    elif command[0] == "KEYS":
        assert sorted(ours) == sorted(theirs), command
    else:
        assert (type(ours), ours) == (type(theirs), theirs), command


def scan(client, *options):
    cursor, keys = 0, set()
    while cursor != b"0":
        cursor, page = client("SCAN", cursor, *options)
        keys.update(page)
    return keys


def test_random_commands_get_the_replies_of_redis(url, start, start_redis):
    sidecar, redis = start(url), start_redis()
    for seed in range(20 if ALL else 2):
        ours, theirs, commands = sidecar.client(), redis.client(), Commands(seed)
        assert ours("HELLO", 2 + seed % 2) and theirs("HELLO", 2 + seed % 2)
        for _ in range(120):
            batch = [commands.next() for _ in range(commands.pick([1, 1, 5, 25]))]
            for each in zip(batch, ours.pipeline(batch), theirs.pipeline(batch), strict=True):
                assert_same(*each)
            options = commands.pick([[], ["TYPE", "string"], ["TYPE", "set"], ["COUNT", 2]])
            options += ["MATCH", commands.pick(commands.PATTERNS)]
            assert scan(ours, *options) == scan(theirs, *options)


def test_many_keys_are_listed_and_deleted(url, start):
    client, keys = start(url).client(), [b"key%d" % n for n in range(5000)]
    assert client("MSET", *(word for key in keys for word in (key, "x"))) == "OK"
    assert sorted(client("KEYS", "*")) == sorted(keys)
    assert scan(client, "MATCH", "key1*") == {key for key in keys if key.startswith(b"key1")}
    assert client("DEL", *keys[1:], *keys[1:100], "other") == len(keys) - 1
    assert client("KEYS", "*") == keys[:1]


def test_a_scan_may_go_on_at_another_sidecar(start, start_redis):
    urls = [start_redis().url for _ in range(2)]
    clients = [start(urls).client(), start(urls[::-1]).client()]
    assert clients[0]("MSET", *(word for n in range(3000) for word in (n, "x"))) == "OK"
    turns = itertools.cycle(clients)
    assert len(scan(lambda *words: next(turns)(*words))) == 3000


def test_the_largest_values_and_requests(start, redis_server):
    client, value = start(redis_server.url, memory="4MiB").client(), os.urandom(2**20)
    assert client("SET", "k", value, "NX") == "OK" and client("SETNX", "big", value + b"x") == "ERR"
    assert client("GETEX", "k", "EX", 100) == client("SET", "k", value[::-1], "GET") == value
    assert client("KEYS", "*") == [b"k"] and client("GETDEL", "k") == value[::-1]
    assert client("MSET", ":7", 1, ":65000", 1) == "OK"
    assert client("DEL", *(f":{n}" for n in range(65535))) == 2


def test_increments_from_three_sidecars_add_up(start, redis_server):
    sidecars = [start(redis_server.url) for _ in range(3)]
    readers = [sidecar.client() for sidecar in sidecars]

    def increment(client):
        return [n for _ in range(100) for n in client.pipeline([("INCR", "n")] * 100)]

    assert readers[0]("SET", "n", 0) == "OK"
    assert [reader("GET", "n") for reader in readers] == [b"0"] * 3
    with ThreadPoolExecutor(10) as pool:
        sums = pool.map(increment, [sidecars[n % 3].client() for n in range(10)])
    assert sorted(n for each in sums for n in each) == list(range(1, 100_001))
    wait_until(lambda: [reader("GET", "n") for reader in readers] == [b"100000"] * 3)


def test_of_64_that_race_to_add_one_wins(start, redis_server):
    sidecars = [start(redis_server.url) for _ in range(3)]
    clients = [sidecars[n % 3].client() for n in range(64)]
    barrier = threading.Barrier(len(clients))

    def add(number):
        barrier.wait()
        return clients[number]("SET", "lock", number, "NX")

    with ThreadPoolExecutor(len(clients)) as pool:
        for way in [("DEL", "lock"), ("FLUSHDB",), ("EXPIRE", "lock", 0)] * 3:
            replies = list(pool.map(add, range(len(clients))))
            assert (replies.count("OK"), replies.count(None)) == (1, 63)
            winner = b"%d" % replies.index("OK")
            wait_until(lambda w=winner: all(each("GET", "lock") == w for each in clients[:3]))
            assert clients[0](*way) in (1, "OK")


@pytest.mark.parametrize(
    ("write", "value", "ttl"),
    [
        (("SET", "k", 6, "XX"), b"6", -1),
        (("SET", "k", 6, "KEEPTTL", "GET"), b"6", 1000),
        (("INCRBY", "k", 2), b"7", 1000),
        (("INCRBYFLOAT", "k", 0.5), b"5.5", 1000),
        (("EXPIRE", "k", 5000), b"5", 5000),
        (("GETEX", "k", "PERSIST"), b"5", -1),
        (("GETDEL", "k"), None, -2),
        (("DEL", "k"), None, -2),
        (("FLUSHDB",), None, -2),
    ],
)
def test_every_l1_follows_a_write(start, redis_server, write, value, ttl):
    clients = [start(redis_server.url).client() for _ in range(2)]
    assert clients[0]("SET", "k", 5, "EX", 1000) == "OK"
    for client in clients:
        wait_until(lambda client=client: client("TIERCE.GET", "k")[2] == b"l1")
    assert not isinstance(clients[0](*write), ReplyError)
    assert clients[1]("TIERCE.SYNC") == "OK"
    for client in clients:
        assert client("GET", "k") == value
        assert (ttl - 30 if ttl > 0 else ttl) <= client("TTL", "k") <= ttl


def test_a_database_never_reaches_a_named_space(shop, redis_server):
    client = shop.start(redis_server, spaces={"*": {}, **SPACES}).client()
    assert client("MSET", "report:1", "named", "plain", "zero") == "OK"
    assert status(client("GET", order(1))) == "new"
    assert client("SELECT", 3) == client("SET", "other", "three") == "OK"
    assert client("MGET", "report:1", "plain", "other") == [b"named", None, b"three"]
    assert client("KEYS", "*") == [b"other"] and b" db=3 " in client("CLIENT", "INFO")
    assert client("FLUSHDB") == client("SELECT", 0) == "OK"
    assert client("KEYS", "*") == [b"plain"]
    assert client("FLUSHDB") == "OK"
    assert client("MGET", "report:1", "plain") == [b"named", None]
    assert client("TIERCE.GET", order(1))[2] == b"l1"


def test_named_spaces_keep_their_ways(shop, redis_server):
    client = shop.start(redis_server).client()
    assert client("KEYS", "*") == client("SCAN", 0) == client("FLUSHDB") == "NOSPACE"
    assert client("INCR", "report:n") == client("DEL", "report:none") == 1
    assert 0 < client("TTL", "report:n") <= 3600
    assert client("INCR", order(1)) == client("EXPIRE", order(1), 5) == "NOTWRITABLE"
    assert client("TYPE", order(1)) == "string" and client("STRLEN", order(9999)) == 0


def test_databases_follow_a_reload_and_outlive_a_restart(start, redis_server):
    sidecar = start(redis_server.url)
    config = json.loads(sidecar.config_path.read_text())
    client, admin = sidecar.client(), redis_server.client()
    assert client("SELECT", 1) == client("MSET", "kept", 1, "gone", 1) == "OK"
    assert client("TTL", "kept") == -1 and admin("TTL", "tierce:*1:kept") > 0
    assert sidecar.reload({**config, "spaces": {"*": {"ttl": "1h"}}})
    assert client("SET", "short", 1) == "OK" and 0 < client("TTL", "short") <= 3600
    assert sidecar.reload({**config, "spaces": {"report": {}}})
    assert client("GET", "kept") == "NOSPACE" and client("SELECT", 2) == "ERR"
    assert sidecar.reload(config)
    assert client("GET", "kept") == b"1"

    admin("ACL", "SETUSER", "default", "-eval", "-evalsha", "-del")
    wait_until(lambda: not sidecar.info()["redis_up"])
    assert client("DEL", "gone", "never") == 2
    assert client("INCR", "kept") == client("SETNX", "new", 1) == "UNAVAILABLE"
    assert client("KEYS", "*") == client("GETDEL", "kept") == "UNAVAILABLE"
    sidecar.kill()
    admin("ACL", "SETUSER", "default", "+@all")
    client = sidecar.start().wait_for_redis().client()
    assert client.pipeline([("SELECT", 1), ("MGET", "kept", "gone")])[1] == [b"1", None]


def test_what_flushdb_clears_leaves_redis(start, redis_server):
    client, admin = start(redis_server.url).client(), redis_server.client()
    assert client("MSET", *(word for n in range(2000) for word in (n, "x"))) == "OK"
    assert client.pipeline([("FLUSHDB",), ("SET", 7, "new")]) == ["OK", "OK"]
    wait_until(lambda: admin("KEYS", "tierce:\\*:*") == [b"tierce:*:7"])
    assert client("GET", 7) == b"new"


def test_only_listing_needs_a_right_that_the_release_did_not(start, redis_server):
    manual = (ROOT / "docs/redis.md").read_text().splitlines()
    rule = next(line for line in manual if line.startswith("ACL SETUSER")).split()
    assert redis_server.client()(*rule) == "OK"
    sidecar = start(redis_server.url.replace("//", "//tierce:password@"))
    client = sidecar.client()
    commands = [("SETNX", "k", 1), ("INCR", "k"), ("GETDEL", "k"), ("DEL", "k"), ("FLUSHDB",)]
    assert client.pipeline(commands) == [1, 2, b"2", 0, "OK"]
    assert "+scan" in str(client("KEYS", "*"))
    assert "+scan" in sidecar.cli("check").stdout
    assert redis_server.client()("ACL", "SETUSER", "tierce", "+scan") == "OK"
    assert client("KEYS", "*") == [] and "+scan" not in sidecar.cli("check").stdout


def test_large_values_work_without_the_right_to_rename_and_check_names_it(start, redis_server):
    admin = redis_server.client()
    assert admin("ACL", "SETUSER", "default", "-rename") == "OK"
    sidecar = start(redis_server.url)
    value = b"x" * 100_000
    assert sidecar.client().pipeline([("SET", "k", value), ("GET", "k")]) == ["OK", value]
    checked = sidecar.cli("check")
    assert checked.returncode == 0 and "+rename" in checked.stdout
    assert admin("ACL", "SETUSER", "default", "+rename") == "OK"
    assert "+rename" not in sidecar.cli("check").stdout


def test_refused_commands_are_counted_logged_once_and_shown(start):
    sidecar = start(None, admin={"listen": f"127.0.0.1:{free_port()}"})
    client = sidecar.client()
    commands = [("EVAL", "return 1", 0), ("eval", "x", 0), ("SADD", "s", 1), ("CLUSTER", "NODES")]
    assert client.pipeline([*commands, (b'"odd\n',)]) == ["ERR"] * 5
    refused = {name: n for name, n in client.info().items() if name.startswith("refused_")}
    assert refused == {"refused_EVAL": 2, "refused_SADD": 1, "refused_other": 1}
    assert sidecar.log.count("refused the command EVAL") == 1
    assert "refused: EVAL (2), SADD (1), other (1)" in sidecar.cli("status").stdout
    assert client.pipeline([(f"NAME{n}",) for n in range(200)]) == ["ERR"] * 200
    assert sidecar.log.count("refused the command") == 63
