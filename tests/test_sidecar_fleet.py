"""Two sidecars, one Redis and one PostgreSQL under reads, writes and kills, before the oracle."""

import contextlib
import itertools
import json
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from time import monotonic_ns as now

from databases import postgres  # noqa: F401
from servers import BUILD, Client, ReplyError, wait_until

KEYS = 24
WRITERS = 2
RULES = """\
limits max_lag_ms=2000 redis_timeout_ms=300 slack_ms=500
space name=item load_timeout_ms=10000 second_delete_ms=100
"""
# The row is read first and arrives late, so that loads race with writes.
QUERY = "SELECT id, version, bin FROM items, pg_sleep(random() / 200) WHERE id = :id AND NOT gone"


class Fleet:
    def __init__(self, database, sidecars):
        self.database, self.sidecars = database, sidecars
        self.numbers = itertools.count(1)
        self.nodes = [next(self.numbers) for _ in sidecars]  # None while one is down
        self.history = [RULES]
        self.pending = []  # (node, kind, name) of what was acknowledged without Redis
        self.writes = 0
        self.stop = threading.Event()
        for key in range(KEYS):
            self.record("commit", 0, 0, name=f"item:{key}", version=1, tags=f"bin:{key % 4}")

    def record(self, event, begin, end=None, **fields):
        fields = {"begin": begin, "end": now() if end is None else end, **fields}
        self.history.append(" ".join([event, *(f"{k}={v}" for k, v in fields.items())]))

    def send(self, clients, index, commands):
        """Returns the node and its replies, which are None if it died first."""
        node = self.nodes[index]
        if not node:
            return None, None
        try:
            if node not in clients:
                clients[node] = Client(self.sidecars[index].port)
            if node != self.nodes[index]:
                return None, None
            return node, clients[node].pipeline(commands)
        except ConnectionError:
            return node, None

    @contextlib.contextmanager
    def connections(self):
        clients = {}
        yield clients
        for client in clients.values():
            client.close()

    def read(self, seed):
        rng = random.Random(seed)
        with self.connections() as clients:
            while not self.stop.is_set():
                keys = [f"item:{rng.randrange(KEYS)}" for _ in range(4)]
                begin = now()
                node, replies = self.send(
                    clients, rng.randrange(2), [("TIERCE.GET", k) for k in keys]
                )
                for key, reply in zip(keys, replies or [], strict=False):
                    assert not isinstance(reply, ReplyError), reply
                    state, row, source, _ = reply
                    found = {"version": json.loads(row)["version"]} if row else {"result": "absent"}
                    stale = int(state == b"stale")
                    self.record(
                        "read",
                        begin,
                        node=node,
                        name=key,
                        source=source.decode(),
                        stale=stale,
                        **found,
                    )

    def invalidate(self, clients, rng, key):
        """Repeats until a sidecar acknowledges, as an application must."""
        kinds = [("invalidate", "KEY", f"item:{key}"), ("tag", "TAG", f"bin:{key % 4}")]
        kinds += [("clear", "SPACE", "item")]
        # A tag cannot reach "no such row", which only the first keys ever are.
        kind, word, name = rng.choices(kinds, [20, 2 * (key >= 8), 1])[0]
        replies = None
        while not replies:
            begin = now()
            node, replies = self.send(
                clients, rng.randrange(2), [("TIERCE.INVALIDATE", word, name)]
            )
            result = {b"done": "ok", b"pending": "queued", None: "error"}[replies and replies[0]]
            if node:
                self.record(kind, begin, node=node, name=name, result=result)
        if result == "queued":
            self.pending.append((node, kind, name))

    def write(self, writer):
        rng = random.Random(writer)
        command = [self.database.programs / "psql", "-XAtq", "-vON_ERROR_STOP=1", self.database.url]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen(command, **pipes) as psql, self.connections() as clients:
            while not self.stop.is_set():
                key = rng.randrange(writer, KEYS, WRITERS)
                gone = key < 8 and rng.random() < 0.3
                begin = now()
                change = f"SET version = version + 1, gone = {gone} WHERE id = {key}"
                psql.stdin.write(f"UPDATE items {change} RETURNING version;\n")
                fields = {"version": int(psql.stdout.readline()), "tags": f"bin:{key % 4}"}
                self.record("commit", begin, name=f"item:{key}", absent=int(gone), **fields)
                self.invalidate(clients, rng, key)
                self.writes += 1

    def kill(self, index):
        node, self.nodes[index] = self.nodes[index], None
        self.sidecars[index].kill()
        return node

    def restart(self, index):
        self.sidecars[index].start()
        self.nodes[index] = next(self.numbers)
        return self.nodes[index]

    def judge(self, path):
        path.write_text("\n".join(self.history) + "\n")
        command = [BUILD / "tierce-oracle", path]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        assert "violations=" in run.stdout, run.stdout + run.stderr
        counts = (word.split("=") for word in run.stdout.splitlines()[-1].split())
        return {name: int(count) for name, count in counts}, run.stdout + run.stderr


def test_two_sidecars_keep_the_promises_through_kills(
    postgres,  # noqa: F811
    redis_server,
    start_sidecar,
    tmp_path,
):
    postgres.execute(
        "CREATE TABLE items AS SELECT id, 1 AS version, id % 4 AS bin, false AS gone "
        f"FROM generate_series(0, {KEYS - 1}) id"
    )
    space = {"id": "int", "query": QUERY, "tags": ["bin:{bin}"], "second_delete": "100ms"}
    config = {
        "max_lag": "2s",
        "redis": {"url": redis_server.url, "timeout": "300ms"},
        "origins": {"main": {"url": postgres.url, "load_timeout": "10s"}},
        "spaces": {"item": space},
    }
    fleet = Fleet(postgres, [start_sidecar(config).wait_for_redis() for _ in range(2)])
    with ThreadPoolExecutor(WRITERS + 3) as pool:
        work = [pool.submit(fleet.write, writer) for writer in range(WRITERS)]
        work += [pool.submit(fleet.read, seed) for seed in range(3)]

        def go_on_until(condition):
            wait_until(lambda: condition() or any(job.done() and job.result() for job in work))

        def go_on(writes):
            goal = fleet.writes + writes
            go_on_until(lambda: fleet.writes >= goal)

        try:
            go_on(400)
            fleet.kill(1)
            go_on(200)
            fleet.restart(1)
            go_on(400)

            # Now it dies holding invalidations that only its state_dir can deliver.
            outage = now()
            earlier = len(fleet.pending)
            redis_server.client()("ACL", "SETUSER", "default", "-eval", "-evalsha")
            go_on_until(lambda: sum(p[0] == fleet.nodes[1] for p in fleet.pending[earlier:]) >= 3)
            killed = fleet.kill(1)
            held = [pending[1:] for pending in fleet.pending[earlier:] if pending[0] == killed]
            begin = now()
            node = fleet.restart(1)
            for kind, name in held:
                fleet.record(kind, begin, node=node, name=name, result="queued")
            redis_server.client()("ACL", "SETUSER", "default", "+eval", "+evalsha")
            for sidecar in fleet.sidecars:
                sidecar.wait_for_redis()
            fleet.record("fault", outage, kind="redis")
            begin = now()
            go_on_until(lambda: "Redis has every invalidation" in fleet.sidecars[1].log)
            fleet.record("flush", begin, node=node)
            # Until the fault has passed, and max_lag after it.
            go_on_until(lambda: now() - begin > 5e9)
        finally:
            fleet.stop.set()
        for job in work:
            job.result()

    counts, report = fleet.judge(tmp_path / "history")
    assert counts["violations"] == 0, report
    assert counts["answers_after_writes"] > 1000
    assert all(sidecar.info()["l2_hits"] for sidecar in fleet.sidecars)

    # The same history with one old answer in it must fail.
    fleet.record("read", now(), node=fleet.nodes[0], name="item:9", version=1, source="l1")
    assert fleet.judge(tmp_path / "spoiled")[0]["violations"] > 0
