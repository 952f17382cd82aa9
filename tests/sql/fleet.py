"""Sidecars that follow a PostgreSQL, for the tests of the feed."""

import contextlib
import time

import psycopg2
import pytest
from admin import Admin
from databases import Postgres, shared
from servers import wait_until

LIMITED = "max_slot_wal_keep_size=1GB"  # so that slots are persistent


class Session:
    """A connection of the application: session("SELECT ...") gives the rows."""

    def __init__(self, server):
        self.connection = psycopg2.connect(server.url, options="-c DateStyle=ISO")
        self.connection.autocommit = True

    def __call__(self, sql):
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def one(self, sql):
        return self(sql)[0][0]

    def close(self):
        self.connection.close()


class Fleet:
    def __init__(self, start_sidecar, redis, stack):
        self.start_sidecar, self.redis, self.stack = start_sidecar, redis, stack
        self.nodes = []
        self.max_lag = 5

    def session(self, server):
        return self.stack.enter_context(contextlib.closing(Session(server)))

    def config(self, url, spaces, admin, follow=True, redis=None):
        config = {
            "threads": 1,
            "max_lag": f"{self.max_lag}s",
            "admin": admin.settings,
            "origins": {"main": {"url": url, "follow": follow}},
            "defaults": {"second_delete": "off", "l1_ttl": "off", "absent_ttl": "10m"},
            "spaces": spaces,
        }
        if self.redis:
            config["redis"] = {"url": redis or self.redis.url, "timeout": "2s"}
        return config

    def add(self, url, spaces, **settings):
        admin = Admin()
        node = self.start_sidecar(self.config(url, spaces, admin, **settings))
        node.admin, node.ask = admin, node.client()
        self.nodes.append(node)
        return node

    def start(self, count, url, spaces, **settings):
        for _ in range(count):
            self.add(url, spaces, **settings)
        self.sync()
        return self

    def sync(self):
        """Tries again while the feed is starting, or the machine is too busy."""
        for node in self.nodes:
            node.ask.send("TIERCE.SYNC")
        for node in self.nodes:
            if node.ask.read() != "OK":
                wait_until(lambda node=node: node.ask("TIERCE.SYNC") == "OK")

    def leader(self):
        return wait_until(lambda: next((n for n in self.nodes if feed_of(n)["slot"]), None))

    def clears(self):
        """By cause, without the causes that there were none of."""
        counts = [feed_of(node)["clears"] for node in self.nodes]
        sums = {cause: sum(each[cause] for each in counts) for cause in counts[0]}
        return {cause: count for cause, count in sums.items() if count}

    def expect(self, key, value):
        """After a sync, every node has it as fresh, and now holds it."""
        self.sync()
        for node in self.nodes:
            state = "absent" if value is None else "hit"
            wanted = [state.encode(), None if value is None else str(value).encode()]
            assert node.ask("TIERCE.GET", key)[:2] == wanted, node.log

    def expect_no_longer(self, key, value):
        """P11, right after a commit: no read that begins max_lag later has this as fresh."""
        deadline = time.monotonic() + self.max_lag
        left = list(self.nodes)
        while left:
            is_late = time.monotonic() > deadline
            replies = [node.ask("TIERCE.GET", key) for node in left]
            old = [b"hit", str(value).encode()]
            left = [
                node
                for node, reply in zip(left, replies, strict=True)
                if isinstance(reply, list) and reply[:2] == old
            ]
            assert not (left and is_late), left[0].log
            time.sleep(0.01)


def feed_of(node):
    return node.admin.ask("status")["feeds"][0]


def await_problem(node, words):
    wait_until(lambda: words in feed_of(node)["problem"])


@pytest.fixture
def fleet(start_sidecar, redis_server):
    with contextlib.ExitStack() as stack:
        yield Fleet(start_sidecar, redis_server, stack)


@pytest.fixture
def limited():
    """A PostgreSQL on which slots are persistent, with none left from other tests."""
    server = shared(Postgres, None, LIMITED)
    server.administer("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
    return server.emptied()
