"""L1, Redis and an origin together, on a recorded trace.

Each contender is a process that is given Redis's port, L1's size in bytes and a file of numbers,
one a line. For each line "REQUESTS EVERY" it makes a new cache, in which 64 threads share the
first REQUESTS of those keys, and prints the number of loads. One request in EVERY invalidates its
key, or none for 0, and the others read it. A load sleeps for 1 ms, and gives the number in eight
digits, padded to 256 bytes. The contender checks the length and the digits of every value.
JetCache begins by printing the bytes that an entry takes.
"""

import importlib
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE
from typing import Any, NamedTuple

import l1
import peers

from suite.rows import BUILD, Result, Row, wanted
from suite.served import scratch, start_redis

WARM_UP_REQUESTS = 100_000
JETCACHE = f"JetCache {peers.JETCACHE_VERSION}"
TARGETS = {JETCACHE: 2, "rueidisaside": 2.5}


class Cost(NamedTuple):
    with_redis: float
    own: float
    loads: float


def cpu_ns(pid: int) -> int:
    return time.clock_gettime_ns(~pid << 3 | 2)  # as clock_getcpuclockid makes it


def take_turn(process: subprocess.Popen[str], redis: Any, requests: int, every: int) -> Cost:
    redis.client()("FLUSHALL")
    before = cpu_ns(process.pid), cpu_ns(redis.process.pid)
    print(requests, every, file=process.stdin, flush=True)
    loads = float(l1.answer_of(process))
    own = (cpu_ns(process.pid) - before[0]) / requests
    return Cost(own + (cpu_ns(redis.process.pid) - before[1]) / requests, own, loads)


def compare(name: str, costs: dict[str, list[Cost]], has_writes: bool) -> Iterator[Row]:
    for peer in [peer for peer in costs if peer != "Tierce"]:
        for field, work, unit, target in (
            ("with_redis", "CPU with Redis's", "ns", TARGETS[peer]),
            ("own", "CPU of the application", "ns", None),
            ("loads", "origin load", "queries", None if has_writes else 1),
        ):
            ours, theirs = ([getattr(c, field) for c in costs[side]] for side in ("Tierce", peer))
            yield Row(f"{name}, {work}", unit, ours, peer, theirs, target)


def replay(traces: Path, trace: str, memory: int, rounds: int) -> Iterator[Result]:
    paths = [*traces.glob(f"{trace}.txt*"), traces / f"{trace}.txt"]
    keys = importlib.import_module("hit-ratio").read_keys(paths[0])
    numbers = {key: b"%d" % number for number, key in enumerate(dict.fromkeys(keys))}
    commands = {"Tierce": [str(BUILD / "bench-stack")], "rueidisaside": peers.rueidisaside()}
    if wanted(f"{trace}, {JETCACHE}"):
        commands[JETCACHE] = peers.jetcache()
    with scratch() as (stack, folder):
        (folder / "trace").write_bytes(b"\n".join(numbers[key] for key in keys))
        redis = start_redis(stack, folder)
        arguments = [str(redis.port), str(memory), str(folder / "trace")]
        processes = {
            contender: stack.enter_context(
                subprocess.Popen([*command, *arguments], stdin=PIPE, stdout=PIPE, text=True)
            )
            for contender, command in commands.items()
        }
        if JETCACHE in processes:
            yield f"An entry of JetCache's takes {int(l1.answer_of(processes[JETCACHE]))} bytes."
        for process in processes.values():
            take_turn(process, redis, min(len(keys), WARM_UP_REQUESTS), 0)
        for name, every in (trace, 0), (f"{trace} with 5% writes", 20):
            if not wanted(f"{name}, CPU with Redis's"):
                continue
            # JetCache tells no other node of a write, so there it does not do the same work.
            costs: dict[str, list[Cost]] = {c: [] for c in processes if c != JETCACHE or not every}
            for contender in [*costs] * rounds:
                costs[contender].append(take_turn(processes[contender], redis, len(keys), every))
            yield from compare(name, costs, bool(every))


def web12(traces: Path) -> Iterator[Result]:
    return replay(traces, "web12", 1 << 20, rounds=3)


def orm_busy(traces: Path) -> Iterator[Result]:
    return replay(traces, "orm-busy", 4 << 20, rounds=1)
