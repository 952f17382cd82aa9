"""The nodes of the fleet, each with threads that read, write and watch it while it lives."""

import contextlib
import itertools
import json
import os
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import monotonic_ns as now

import clients
from admin import Admin
from python.interpreters import SANITIZER
from servers import BUILD, PATIENCE, ROOT, Client, ReplyError, Sidecar

from soak.origin import ALL_KEYS, BATCH_QUERY, BINS, DELETED_KEYS, QUERY, WRITTEN_KEYS
from soak.parts import Dialogue

SERVICES = Path(__file__).with_name("services")
# Small, so that L1 is full within a minute and evicts from then on.
MEMORY = 1 << 20
CACHE = {"memory": f"{MEMORY}B", "max_lag": "2s"}
REDIS_TIMEOUT = "200ms"
GUARD = {"max_loads": "4", "load_timeout": "1s"}
SPACE = {"ttl": "30s", "l1_ttl": "10s", "second_delete": "off"}  # which would mend a lost first one
RULES = """\
limits max_lag_ms=2000 redis_timeout_ms=200 memory_bytes={memory} prompt_ms=1000 slack_ms={slack}
space name=item ttl_ms=30000 second_delete_ms=0 load_timeout_ms=1000 max_loads=4 \
followed={followed}"""
EVENTS = {"KEY": "invalidate", "TAG": "tag", "SPACE": "clear"}


class Node:
    """One place in the fleet. To the oracle, each of its lives is a node with a new number."""

    numbers = itertools.count(1)

    def __init__(self, user, folder, history, origin, group):
        self.user, self.history, self.origin = user, history, origin
        self.folder = folder / user
        self.folder.mkdir()
        self.redis_url = group.url(user)
        self.random = random.Random(user)
        self.ending = threading.Event()
        self.owed = None  # the invalidation of a commit, until it is acknowledged
        self.queued = []  # (time, invalidation) that Redis may still lack
        self.healthy_at = 0
        self.samples = []  # of this life

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.number = next(self.numbers)
        self.samples = []
        self.ending.clear()
        self.process, steps = self.launch()
        self.pool = ThreadPoolExecutor()
        steps += [(self.write, 0.15), (self.watch, 0.25)]
        self.threads = [self.pool.submit(self.repeat, *step) for step in steps]

    def repeat(self, step, pause):
        try:
            while not self.ending.wait(pause):
                step()
        except ConnectionError:
            if not self.ending.is_set():
                raise

    def check(self):
        assert self.process.poll() is None, f"{self.user} ended with {self.process.returncode}"
        for thread in self.threads:
            if thread.done():
                thread.result()

    def kill(self):
        self.ending.set()
        self.process.kill()
        self.process.wait()
        self.pool.shutdown()
        self.hang_up()

    def stop(self):
        """Returns its exit code."""
        self.ending.set()
        self.pool.shutdown()
        self.check()
        self.ask_to_end()
        return self.process.wait(PATIENCE)

    @contextlib.contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def write(self):
        if not self.owed:
            # Most keys change seldom, or the next write would hide an old value.
            key = self.random.randrange(self.random.choice([4, WRITTEN_KEYS]))
            self.origin.commit(key, gone=key < DELETED_KEYS and self.random.random() < 0.3)
            if self.origin.is_followed:
                return
            ways = [("KEY", f"item:{key}"), ("TAG", f"bin:{key % BINS}"), ("SPACE", "item")]
            # A tag cannot reach "no such row".
            self.owed = self.random.choices(ways, [500, 25 * (key >= DELETED_KEYS), 1])[0]
        begin, result = now(), "error"
        try:
            result = {"done": "ok", "pending": "queued"}[self.invalidate(*self.owed)]
        finally:
            self.note_write(self.owed, begin, result)
        self.owed = None

    def note_write(self, write, begin, result):
        word, name = write
        self.history.record(EVENTS[word], begin, node=self.number, name=name, result=result)
        if result == "queued":
            self.queued.append((now(), write))

    def watch(self):
        begin = now()
        redis_up, outbox_items, memory, feed_lapsed = self.stats()
        self.history.record("memory", begin, node=self.number, bytes=memory)
        if not outbox_items:
            self.history.record("drained", begin, node=self.number)
            while self.queued and self.queued[0][0] < begin:
                self.queued.pop(0)
            self.healthy_at = begin if redis_up and not feed_lapsed else self.healthy_at
        with contextlib.suppress(OSError, KeyError):  # it is being killed
            process = Path(f"/proc/{self.process.pid}")
            status = dict(line.split(":") for line in (process / "status").read_text().splitlines())
            self.samples.append(
                {
                    "KiB": int(status["RssAnon"].split()[0]),
                    "descriptors": len(list((process / "fd").iterdir())),
                    "threads": int(status["Threads"]),
                }
            )


class LibraryNode(Node):
    """One of the programs in services/."""

    def program(self):
        """Its command and its variables."""
        return [BUILD / "soak-service"], {}

    def launch(self):
        self.queued.clear()  # they died with the last process
        options = {"redis": self.redis_url, "redis_timeout": REDIS_TIMEOUT} | CACHE | GUARD | SPACE
        if self.origin.is_followed:  # by the sidecars
            options["followed"] = "main"
        program, variables = self.program()
        command = [*program, self.number, self.folder / "history", self.origin.url]
        command += [QUERY, BATCH_QUERY, *map("=".join, options.items())]
        with (self.folder / "log").open("a") as log:
            self.dialogue = Dialogue(*command, stderr=log, env=os.environ | variables)
        assert self.dialogue.read() == "ready"
        return self.dialogue.process, []

    def invalidate(self, word, name):
        return self.dialogue.ask(f"{word} {name}")

    def stats(self):
        return map(int, self.dialogue.ask("STATS").split())

    def ask_to_end(self):
        self.process.stdin.close()

    def hang_up(self):
        self.dialogue.__exit__()


class PythonNode(LibraryNode):
    def program(self):
        path = f"{BUILD / 'python'}:{ROOT / 'tests'}"
        return [sys.executable, SERVICES / "service.py"], {"PYTHONPATH": path, **SANITIZER}


class JavaScriptNode(LibraryNode):
    def program(self):
        folder = clients.built(SERVICES, ["npm", "install", "--silent", "--ignore-scripts"])
        path = str(BUILD / "node/node_modules")
        return ["node", folder / "service.js"], {"NODE_PATH": path, **SANITIZER}


class SidecarNode(Node):
    sidecar = admin = None

    def launch(self):
        self.admin = self.admin or Admin()
        item = {"id": "int", "query": QUERY, "batch_query": BATCH_QUERY, "tags": ["bin:{bin}"]}
        config = CACHE | {
            "threads": 2,
            "admin": self.admin.settings,
            "redis": {"url": self.redis_url, "timeout": REDIS_TIMEOUT},
            "origins": {
                "main": {"url": self.origin.url, "follow": self.origin.is_followed} | GUARD
            },
            "spaces": {"item": item | SPACE},
        }
        self.sidecar = self.sidecar or Sidecar(self.folder, config)
        begin = now()
        self.sidecar.start()
        kept, self.queued = self.queued, []
        for _, write in kept:  # state_dir must bring these back
            self.note_write(write, begin, "queued")
        self.writer, self.watcher, self.reader = (self.sidecar.client() for _ in range(3))
        return self.sidecar.process, [(lambda: self.read(self.reader), 0.03), (self.visit, 0.2)]

    def read(self, client):
        ranges = self.random.choices([WRITTEN_KEYS, ALL_KEYS], [7, 1], k=8)
        keys = [f"item:{self.random.randrange(count)}" for count in ranges]
        begin = now()
        replies = client.pipeline([("TIERCE.GET", key) for key in keys])
        end = now()
        for key, reply in zip(keys, replies, strict=True):
            found = {"result": "error"}
            if not isinstance(reply, ReplyError):
                state, row, source, _ = reply
                found = {"version": json.loads(row)["version"]} if row else {"result": "absent"}
                found |= {"source": source.decode(), "stale": int(state == b"stale")}
            self.history.record("read", begin, end, node=self.number, name=key, **found)

    def visit(self):
        """A short connection, which leaves with a read still open."""
        with Client(self.sidecar.port) as client:
            self.read(client)
            client.send("GET", f"item:{self.random.randrange(ALL_KEYS)}")

    def invalidate(self, word, name):
        return self.writer("TIERCE.INVALIDATE", word, name).decode()

    def stats(self):
        info = self.watcher.info("stats")
        return info["redis_up"], info["outbox_items"], info["memory_bytes"], info["feed_lapsed"]

    def leads(self):
        return self.admin.ask("status")["feeds"][0]["leads"]

    def ask_to_end(self):
        self.process.terminate()

    def hang_up(self):
        while self.sidecar.clients:
            self.sidecar.clients.pop().close()
