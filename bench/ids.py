"""Ids of three parts beside ids of one: the sidecar's CPU for a hit, and the batches of an MGET.

The sidecar is pinned to one core and the client to another. The two spaces take turns, and the
figures are medians over the rounds. CPU time is the whole process's, kernel included.
"""

import argparse
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import servers  # type: ignore[import]

KEYS = 10_000
TARGET = 1.2
SELECT = "SELECT body FROM orders WHERE"
SPACES = {
    "order": {"id": "int", "query": f"{SELECT} id = :id"},
    "orders": {
        "id": ["tenant int", "customer int", "page int"],
        "query": f"{SELECT} tenant = :tenant AND customer = :customer AND page = :page",
        "batch_query": f"{SELECT} (tenant, customer, page) IN (:ids)",
    },
}


def parts(number: int) -> tuple[int, int, int]:
    """As sidecar.c has them."""
    return number // 1000, 400 + number // 10 % 100, number % 10


def start_sidecar(stack: ExitStack, folder: Path) -> Any:
    rows = [(n, *parts(n), b"%0100d" % n) for n in range(KEYS)]
    with closing(sqlite3.connect(folder / "shop.db")) as database, database:
        database.execute("""CREATE TABLE orders (id INTEGER PRIMARY KEY, tenant INT, customer INT,
                            page INT, body BLOB, UNIQUE (tenant, customer, page))""")
        database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?)", rows)
    (folder / "l2").mkdir()
    redis = stack.enter_context(servers.RedisServer(folder / "l2"))
    config = {
        "redis": {"url": redis.url},
        "origins": {"main": {"url": "sqlite:shop.db"}},
        "defaults": {"result": "value"},
        "spaces": SPACES,
    }
    return stack.enter_context(servers.Sidecar(folder, config)).wait_for_redis()


def fill(client: Any) -> None:
    hundreds = [range(first, first + 100) for first in range(0, KEYS, 100)]
    for numbers in hundreds:
        client("MGET", *("orders:{}:{}:{}".format(*parts(n)) for n in numbers))
    print(f"{len(hundreds)} MGETs of 100 cold keys: {client.info()['origin_calls']} batches")
    for numbers in hundreds:
        client("MGET", *(f"order:{n}" for n in numbers))


def nanoseconds_per_hit(sidecar: Any, depth: int, seconds: float, *shape: str) -> float:
    arguments = (sidecar.port, sidecar.process.pid, 50, depth, KEYS, seconds, *shape)
    output = subprocess.check_output([servers.BUILD / "bench-sidecar", *map(str, arguments)])
    gets, _, cpu_seconds, *_ = map(float, output.split())
    return cpu_seconds / gets * 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.2, help="of one turn")
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        os.sched_setaffinity(0, cores[:1])
        sidecar = start_sidecar(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        os.sched_setaffinity(0, cores[-1:])
        fill(sidecar.client())
        for depth in (64, 1):
            turn = (sidecar, depth, options.seconds)
            rounds = [
                (nanoseconds_per_hit(*turn), nanoseconds_per_hit(*turn, "parts"))
                for _ in range(options.rounds)
            ]
            one, three = map(statistics.median, zip(*rounds, strict=True))
            ratios = [three / one for one, three in rounds]
            ratio = statistics.median(ratios)
            print(
                f"depth {depth:<2}: {one:,.0f} ns with one part, {three:,.0f} ns with three; "
                f"{ratio:.2f}x ({min(ratios):.2f}-{max(ratios):.2f}); "
                f"target {TARGET}x {'met' if ratio <= TARGET else 'MISSED'}"
            )


if __name__ == "__main__":
    main()
