"""What the cache layers of frameworks send, and a framework itself."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from suite.rows import BENCH, BUILD, Row, rows_of
from suite.served import ROUNDS, scratch, start_redis, start_sidecar

sys.path.insert(0, str(BENCH.parent / "tests"))
import clients  # type: ignore[import]
import servers  # type: ignore[import]

ROUND_TRIP_US = 500
LISTED_KEYS = 20_000


def time_listing(client: Any, command: str) -> float:
    began, cursor, count = time.perf_counter(), b"", 0
    while cursor != b"0":
        if command == "KEYS":
            cursor, keys = b"0", client("KEYS", "listed:*")
        else:
            cursor, keys = client("SCAN", cursor or 0, "MATCH", "listed:*", "COUNT", 1000)
        count += len(keys)
    assert count >= LISTED_KEYS
    return 1e9 * (time.perf_counter() - began) / count


def commands(_: Path) -> Iterator[Row]:
    with scratch() as (stack, folder):
        server = start_sidecar(stack, folder, spaces={"*": {"second_delete": "1ms"}})
        sides = server.client(), start_redis(stack, folder).client()
        for client in sides:
            for first in range(0, LISTED_KEYS, 500):
                client.pipeline([("SET", f"listed:{first + n}", "x" * 100) for n in range(500)])
        for command in ("SCAN", "KEYS"):
            turns = [[time_listing(client, command) for client in sides] for _ in range(ROUNDS)]
            ours, theirs = ([turn[side] for turn in turns] for side in (0, 1))
            yield Row(f"{command}, for each of {LISTED_KEYS:,} keys", "ns", ours, "Redis", theirs)
        yield from rows_of("changes", server.port)


def ping_us(port: int) -> float:
    with servers.Client(port) as client:
        times = []
        for _ in range(300):
            began = time.perf_counter()
            client("PING")
            times.append(1e6 * (time.perf_counter() - began))
    return statistics.median(times)


def start_relay(stack: ExitStack, port: int, delay_us: float) -> int:
    command = [str(BUILD / "bench-delay"), str(port), str(max(round(delay_us), 0))]
    relay = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return int(next(stack.enter_context(relay).stdout or iter(())))


def start_distant_redis(stack: ExitStack, folder: Path) -> int:
    """The relay takes time of its own, so its delay is cut until a PING takes what it should."""
    port = start_redis(stack, folder).port
    excess = ping_us(start_relay(stack, port, ROUND_TRIP_US)) - ROUND_TRIP_US
    return start_relay(stack, port, ROUND_TRIP_US - excess)


def django(_: Path) -> Iterator[Row]:
    command = clients.python(BENCH / "peers" / "django", "view.py")
    with scratch() as (stack, folder):
        port = start_distant_redis(stack, folder)
        url = f"redis://127.0.0.1:{port}"
        config = {"redis": {"url": url}, "spaces": {"*": {}}}
        sidecar = stack.enter_context(servers.Sidecar(tempfile.mkdtemp(dir=folder), config))
        urls = [f"redis://127.0.0.1:{sidecar.wait_for_redis().port}", url]
        lines = subprocess.check_output([*command, str(ROUNDS), *urls], text=True).splitlines()
        ours, theirs = ([*map(float, line.split())] for line in lines)
        baseline = f"Redis, {ping_us(port) / 1000:.2f} ms away"
        yield Row("A Django view with ten cache reads", "ns", ours, baseline, theirs, 4)
