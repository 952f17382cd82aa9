"""L1 hits of the sidecar beside GETs of the newest Valkey and Redis, and its idle connections.

Each server is pinned to one core and the client to another. All three stay up and take turns,
and the figures are medians over the rounds. CPU time is the whole server process's, kernel
included. The sidecar has a Redis and a database behind it, and all settings at their defaults.
"""

import argparse
import os
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import servers  # type: ignore[import]

TARGETS = {64: 2.0, 1: 1.1}  # pipeline depth: times the peers' GETs per CPU second
IDLE_CONNECTIONS = 10_000
MOST_IDLE_MB = 50


class Turn(NamedTuple):
    gets: float
    seconds: float
    cpu_seconds: float
    p50: float
    p99: float

    @property
    def per_cpu_second(self) -> float:
        return self.gets / self.cpu_seconds


def value(number: int) -> bytes:
    return b"%0100d" % number


def start_sidecar(stack: ExitStack, folder: Path, keys: int) -> Any:
    with closing(sqlite3.connect(folder / "shop.db")) as database, database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, body BLOB)")
        database.executemany("INSERT INTO orders VALUES (?, ?)", enumerate(map(value, range(keys))))
    (folder / "l2").mkdir()
    redis = stack.enter_context(servers.RedisServer(folder / "l2"))
    query = "SELECT body FROM orders WHERE id = :id"
    config = {
        "redis": {"url": redis.url},
        "origins": {"main": {"url": "sqlite:shop.db"}},
        "spaces": {"order": {"id": "int", "query": query, "result": "value"}},
    }
    sidecar = stack.enter_context(servers.Sidecar(folder, config)).wait_for_redis()
    client = sidecar.client()
    for first in range(0, keys, 100):
        client.pipeline([("GET", f"order:{n}") for n in range(first, min(first + 100, keys))])
    return sidecar


def start_peer(stack: ExitStack, folder: Path, name: str, keys: int) -> tuple[str, Any]:
    (folder / name).mkdir()
    binary = servers.conda_program(f"{name}-server")
    # One thread gives them the most per CPU second, and latency tracking only costs.
    settings = ["--io-threads", "1", "--latency-tracking", "no", "--slowlog-log-slower-than", "-1"]
    server = stack.enter_context(servers.RedisServer(folder / name, *settings, binary=binary))
    client = server.client()
    client.pipeline([("SET", f"order:{n}", value(n)) for n in range(keys)])
    return f"{name} {client.info('server')[f'{name}_version']}", server


def take_turn(server: Any, depth: int, options: argparse.Namespace) -> Turn:
    arguments = (server.port, server.process.pid, options.connections, depth, options.keys)
    command = [servers.BUILD / "bench-sidecar", *map(str, arguments), str(options.seconds)]
    return Turn(*map(float, subprocess.check_output(command).split()))


def compare(contenders: dict[str, Any], depth: int, options: argparse.Namespace) -> None:
    turns: dict[str, list[Turn]] = {name: [] for name in contenders}
    names = list(contenders)
    for _ in range(options.rounds):
        names = [*names[1:], names[0]]
        for name in names:
            turns[name].append(take_turn(contenders[name], depth, options))

    print(f"\ndepth {depth:<9} GETs/CPU s      GETs/s   p50 us   p99 us   tierce's lead (range)")
    for name, own in turns.items():
        rates = [t.per_cpu_second for t in own], [t.gets / t.seconds for t in own]
        times = [t.p50 for t in own], [t.p99 for t in own]
        line = f"{name:<14}" + "".join(f"{statistics.median(rate):>12,.0f}" for rate in rates)
        line += "".join(f"{statistics.median(time):>9,.0f}" for time in times)
        if name != "tierce":
            pairs = list(zip(turns["tierce"], own, strict=True))
            leads = [ours.per_cpu_second / theirs.per_cpu_second for ours, theirs in pairs]
            lead = statistics.median(leads)
            tail = statistics.median(ours.p99 / theirs.p99 for ours, theirs in pairs)
            met = lead >= TARGETS[depth] and (depth > 1 or tail <= 1)
            line += f"   {lead:.2f}x ({min(leads):.2f}-{max(leads):.2f}), {tail:.2f} of the p99"
            line += f"; target {TARGETS[depth]}x {'met' if met else 'MISSED'}"
        print(line)


def resident_mb(server: Any) -> float:
    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 1e6


def measure_idle(sidecar: Any) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    before = resident_mb(sidecar)
    for _ in range(IDLE_CONNECTIONS):
        if sidecar.client()("GET", "order:0") != value(0):
            sys.exit("a wrong reply")
    after = resident_mb(sidecar)
    print(
        f"\n{IDLE_CONNECTIONS:,} idle connections, each used once: {after - before:.1f} MB more, "
        f"{after:.1f} MB resident in all; "
        f"target {MOST_IDLE_MB} MB {'met' if after < MOST_IDLE_MB else 'MISSED'}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=10_000)
    parser.add_argument("--connections", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.3, help="of one turn")
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.sched_setaffinity(0, cores[:1])
        peers = dict(start_peer(stack, folder, name, options.keys) for name in ("valkey", "redis"))
        sidecar = start_sidecar(stack, folder, options.keys)
        os.sched_setaffinity(0, cores[-1:])
        print(f"{options.connections} connections, {options.keys:,} keys, 100-byte values")
        before = sidecar.info()
        for depth in TARGETS:
            compare({"tierce": sidecar, **peers}, depth, options)
        after = sidecar.info()
        counts = [f"{after[name] - before[name]:,} {name}" for name in ("l1_hits", "l2_hits")]
        print(f"\ntierce answered with {' and '.join(counts)}")
        measure_idle(sidecar)


if __name__ == "__main__":
    main()
