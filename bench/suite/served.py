"""The sections that need the sidecar or a database."""

import argparse
import os
import resource
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import sidecar

from suite.rows import BENCH, Row, rows_of

sys.path.insert(0, str(BENCH.parent / "tests"))
import databases  # type: ignore[import]
import servers  # type: ignore[import]

KEYS = 10_000
ROUNDS = 7
SQL_ROWS = 100_000
COLUMNS = "id, customer_id, status, total, note"


@contextmanager
def scratch() -> Iterator[tuple[ExitStack, Path]]:
    with tempfile.TemporaryDirectory(prefix="tierce-bench-") as folder, ExitStack() as stack:
        yield stack, Path(folder)


def start_redis(stack: ExitStack, folder: Path) -> Any:
    return stack.enter_context(servers.RedisServer(tempfile.mkdtemp(dir=folder)))


def start_sidecar(stack: ExitStack, folder: Path, **config: object) -> Any:
    config["redis"] = {"url": start_redis(stack, folder).url, "timeout": "1s"}
    server = servers.Sidecar(tempfile.mkdtemp(dir=folder), config)
    return stack.enter_context(server).wait_for_redis()


def commands(_: Path) -> Iterator[Row]:
    with scratch() as (stack, folder):
        with closing(sqlite3.connect(folder / "ids.db")) as database:
            database.executescript("CREATE TABLE ids (id); INSERT INTO ids VALUES (1)")
        query = "SELECT printf('%08d%92s', :id, '') AS body WHERE :id > 0"
        loaded: dict[str, object] = {"id": "int", "query": query, "result": "value"}
        server = start_sidecar(
            stack,
            folder,
            origins={"main": {"url": f"sqlite:{folder}/ids.db"}},
            defaults={"second_delete": "1ms"},
            spaces={
                "plain": {"ttl": "10m"},
                "paged": {"id": ["customer text", "page text"]},
                "loaded": loaded,
                "filtered": dict(loaded, filter={"query": "SELECT id FROM ids"}),
            },
        )
        servers.wait_until(lambda: server.info()["filter_ready"])
        yield from rows_of("remote", "sidecar", server.port)


def start_twemproxy(stack: ExitStack, folder: Path) -> Any:
    program = shutil.which("nutcracker", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        sys.exit("twemproxy is missing: install Debian's nutcracker")
    port, backend = servers.free_port(), start_redis(stack, folder).port
    config = folder / "twemproxy.yml"
    config.write_text(
        f"pool:\n  listen: 127.0.0.1:{port}\n  redis: true\n"
        f"  servers:\n    - 127.0.0.1:{backend}:1\n"
    )
    flags = ["-c", config, "-a", "127.0.0.1", "-s", servers.free_port(), "--mbuf-size", 512]
    server = servers.Server(tempfile.mkdtemp(dir=folder), [program, *flags], port)
    server.READY = ""  # it logs nothing
    stack.enter_context(server)
    servers.wait_until(lambda: is_listening(server))
    return server


def is_listening(server: Any) -> bool:
    try:
        server.client()
    except ConnectionRefusedError:
        return False
    return True


def store_values(server: Any) -> Any:
    client = server.client()
    for first in range(0, KEYS, 500):
        client.pipeline(
            [("SET", f"order:{n}", sidecar.value(n)) for n in range(first, first + 500)]
        )
    return server


def cpu_per_get(sides: list[tuple[Any, int]], depth: int) -> list[list[float]]:
    """For each server and its number of connections, the nanoseconds in each round."""
    rounds: list[list[float]] = [[] for _ in sides]
    for _ in range(ROUNDS):
        for figures, (server, connections) in zip(rounds, sides, strict=True):
            options = argparse.Namespace(connections=connections, keys=KEYS, seconds=0.15)
            figures.append(1e9 / sidecar.take_turn(server, depth, options).per_cpu_second)
    return rounds


def hits(_: Path) -> Iterator[Row]:
    cores = sorted(os.sched_getaffinity(0))
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with scratch() as (stack, folder):
        stack.callback(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, cores[:1])
        others = dict(sidecar.start_peer(stack, folder, name, KEYS) for name in ("valkey", "redis"))
        ours = sidecar.start_sidecar(stack, folder, KEYS)
        without_l1 = start_sidecar(stack, folder, max_entries=1, spaces={"order": {"ttl": "10m"}})
        proxies = [store_values(without_l1), store_values(start_twemproxy(stack, folder))]
        os.sched_setaffinity(0, cores[-1:])

        for depth, target in sidecar.TARGETS.items():
            own, *rest = cpu_per_get([(server, 50) for server in (ours, *others.values())], depth)
            for name, theirs in zip(others, rest, strict=True):
                yield Row(f"Sidecar L1 hit, depth {depth}", "ns", own, name.title(), theirs, target)
        for depth in (32, 1):
            own, theirs = cpu_per_get([(server, 50) for server in proxies], depth)
            yield Row(f"Sidecar L2 hit, depth {depth}", "ns", own, "twemproxy", theirs, 1.5)
        for few in (50, 500):
            own, theirs = cpu_per_get([(ours, 10 * few), (ours, few)], 1)
            work = f"Sidecar L1 hit, {10 * few:,} connections"
            yield Row(work, "ns", own, f"{few} connections", theirs, 1 / 1.5)


def sql(_: Path) -> Iterator[Row]:
    with scratch() as (stack, folder):
        postgres = databases.Postgres().emptied()
        stack.callback(postgres.stop)
        postgres.execute(
            "CREATE TABLE orders AS SELECT id, id / 1000 AS customer_id, 'shipped' AS status, "
            "(id / 100.0)::numeric(10, 2) AS total, md5(id::text) AS note "
            f"FROM generate_series(0, {SQL_ROWS - 1}) id; ALTER TABLE orders ADD PRIMARY KEY (id);"
            "CREATE INDEX ON orders (customer_id); VACUUM ANALYZE orders"
        )
        select = f"SELECT {COLUMNS} FROM orders WHERE id"
        space = {"id": "int", "query": f"{select} = :id", "batch_query": f"{select} IN (:ids)"}
        origins = {"main": {"url": postgres.url}}
        server = start_sidecar(stack, folder, origins=origins, spaces={"order": space})
        mget, *others = rows_of("sql", postgres.url, server.port)
        mget.least_lead = 0.5
        yield from (mget, *others)


def following(_: Path) -> Iterator[Row]:
    with ExitStack() as stack:
        postgres = databases.Postgres().emptied()
        stack.callback(postgres.stop)
        for table in ("followed", "by_hand"):
            postgres.execute(
                f"CREATE TABLE {table} (id integer PRIMARY KEY, version bigint);"
                f"INSERT INTO {table} VALUES (1, 0)"
            )
        postgres.execute("CREATE PUBLICATION tierce FOR TABLE followed")
        yield from rows_of("following", postgres.url)
