"""L1, Redis and an origin together, on a recorded trace.

Each contender is a process that is given Redis's port, L1's size in bytes and a file of numbers,
one a line. For each line "READS" it makes a new cache, in which 64 threads share the first READS
of those keys, and prints the number of loads. A load sleeps for 1 ms, and gives the number in
eight digits, padded to 256 bytes. The contender checks the length and the digits of every value.
"""

import importlib
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE

import l1
import peers

from suite.rows import BUILD, Row
from suite.served import scratch, start_redis

WARM_UP_READS = 100_000


def cpu_ns(pid: int) -> int:
    return time.clock_gettime_ns(~pid << 3 | 2)  # as clock_getcpuclockid makes it


def replay(traces: Path, name: str, memory: int, rounds: int) -> Iterator[Row]:
    paths = [*traces.glob(f"{name}.txt*"), traces / f"{name}.txt"]
    keys = importlib.import_module("hit-ratio").read_keys(paths[0])
    numbers = {key: b"%d" % number for number, key in enumerate(dict.fromkeys(keys))}
    commands = {
        "Tierce": [str(BUILD / "bench-stack")],
        f"JetCache {peers.JETCACHE_VERSION}": peers.jetcache(),
        "rueidisaside": peers.rueidisaside(),
    }
    with scratch() as (stack, folder):
        (folder / "trace").write_bytes(b"\n".join(numbers[key] for key in keys))
        redis = start_redis(stack, folder)
        client = redis.client()
        arguments = [str(redis.port), str(memory), str(folder / "trace")]
        processes = {
            contender: stack.enter_context(
                subprocess.Popen([*command, *arguments], stdin=PIPE, stdout=PIPE, text=True)
            )
            for contender, command in commands.items()
        }
        both: dict[str, list[float]] = {contender: [] for contender in commands}
        own: dict[str, list[float]] = {contender: [] for contender in commands}
        loads: dict[str, list[float]] = {contender: [] for contender in commands}
        for reads in [min(len(keys), WARM_UP_READS)] + [len(keys)] * rounds:
            for contender, process in processes.items():
                client("FLUSHALL")
                before = cpu_ns(process.pid), cpu_ns(redis.process.pid)
                print(reads, file=process.stdin, flush=True)
                loads[contender].append(float(l1.answer_of(process)))
                own[contender].append((cpu_ns(process.pid) - before[0]) / reads)
                redis_ns = (cpu_ns(redis.process.pid) - before[1]) / reads
                both[contender].append(own[contender][-1] + redis_ns)
    for work, unit, figures, target in (
        ("CPU with Redis's", "ns", both, 2),
        ("CPU of the application", "ns", own, None),
        ("origin load", "queries", loads, 1),
    ):
        for peer in list(commands)[1:]:
            yield Row(
                f"{name}, {work}", unit, figures["Tierce"][1:], peer, figures[peer][1:], target
            )


def web12(traces: Path) -> Iterator[Row]:
    return replay(traces, "web12", 1 << 20, rounds=3)


def orm_busy(traces: Path) -> Iterator[Row]:
    return replay(traces, "orm-busy", 4 << 20, rounds=2)
