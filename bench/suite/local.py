"""L1 beside the caches of Rust, Java and Go."""

import importlib
import itertools
import random
import statistics
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import l1
import peers

from suite.rows import BENCH, Row, Section

ROUNDS = 5
THREADS = {1: "1 thread", 2: "2 threads"}
HIT_TARGETS = {"quick_cache": 2, "moka_ttl": 4, "caffeine_ttl": 4, "otter_ttl": 4}
MISS_TARGETS = {"quick_cache": 0.7, "caffeine": 2}
MOST_BOOKKEEPING = 80
CAPACITY = 1000
LEVEL = 0.99


def measure(names: Iterable[str], work: l1.Work) -> dict[int, l1.Rounds]:
    return l1.measure(names, work, list(THREADS), ROUNDS)


def row(work: str, rounds: l1.Rounds, peer: str, target: float | None = None) -> Row:
    return Row(work, "ns", rounds["tierce"], peers.NAMES[peer], rounds[peer], target)


def as_tierce(rounds: l1.Rounds, name: str) -> l1.Rounds:
    return {**rounds, "tierce": rounds[name]}


def mean_of(cases: list[l1.Rounds]) -> l1.Rounds:
    return {
        name: [*map(statistics.geometric_mean, zip(*(case[name] for case in cases), strict=True))]
        for name in cases[0]
    }


def hits(_: Path) -> Iterator[Row]:
    sizes = {keys: measure(l1.CONTENDERS, l1.Work(keys)) for keys in l1.KEYS}
    for threads, on in THREADS.items():
        mean = mean_of([size[threads] for size in sizes.values()])
        for peer in peers.NAMES:
            yield row(f"L1 hit, {on}", mean, peer, HIT_TARGETS.get(peer))
        yield row(f"L1 view, {on}", as_tierce(mean, "view"), "quick_cache")
    for (keys, size), (threads, on) in itertools.product(sizes.items(), THREADS.items()):
        for peer in HIT_TARGETS:
            yield row(f"L1 hit, {keys:,} keys, {on}", size[threads], peer)
        if keys == l1.KEYS[-1]:
            batch = as_tierce(size[threads], "batch")
            yield row(f"L1 hit, 16 a call, {keys:,} keys, {on}", batch, "quick_cache", 5)


def other_shapes(_: Path) -> Iterator[Row]:
    shapes = {
        "UUID keys": l1.Work(100_000, uuids=True),
        "1 KB values": l1.Work(100_000, value_size=1024),
    }
    for shape, work in shapes.items():
        for threads, rounds in measure(["tierce", "view", *HIT_TARGETS], work).items():
            for peer in HIT_TARGETS:
                yield row(f"L1 hit, {shape}, {THREADS[threads]}", rounds, peer)
            view = as_tierce(rounds, "view")
            yield row(f"L1 view, {shape}, {THREADS[threads]}", view, "quick_cache")


def bookkeeping(_: Path) -> Iterator[Row]:
    counted, resident = l1.weigh(l1.KEYS[-1])
    work = "Bookkeeping for an entry, as counted"
    yield Row(work, "bytes", [counted], "as resident", [resident], at_most=MOST_BOOKKEEPING)


def read_through(_: Path) -> Iterator[Row]:
    names = ["tierce", *MISS_TARGETS]
    sizes = {keys: measure(names, l1.Work(keys, half_missing=True)) for keys in (4000, 200_000)}
    for threads, on in THREADS.items():
        mean = mean_of([size[threads] for size in sizes.values()])
        for peer, target in MISS_TARGETS.items():
            yield row(f"Half missing, {on}", mean, peer, target)
    for (keys, size), (threads, on) in itertools.product(sizes.items(), THREADS.items()):
        for peer in MISS_TARGETS:
            yield row(f"Half missing, {keys:,} keys, {on}", size[threads], peer)


def traces(folder: Path) -> Iterator[str]:
    command = [sys.executable, str(BENCH / "hit-ratio.py"), str(folder), "--caffeine"]
    yield subprocess.check_output(command, text=True).strip("\n")


def loop(times_capacity: float, laps: int, first: int = 0) -> list[int]:
    return [*range(first, first + int(times_capacity * CAPACITY))] * laps


def patterns() -> dict[str, list[int]]:
    chance, unseen = random.Random(1), itertools.count(100 * CAPACITY)
    weights = [*itertools.accumulate(rank**-0.99 for rank in range(1, 10 * CAPACITY + 1))]

    def popular(reads: int) -> list[int]:
        return chance.choices(range(len(weights)), cum_weights=weights, k=reads)

    def scan(keys: int) -> list[int]:
        return [*itertools.islice(unseen, keys)]

    return {
        "a loop of 1.5 capacities, 10 laps": loop(1.5, 10),
        "a loop of 3 capacities, 3 laps": loop(3, 3),
        "a loop of 3 capacities, 30 laps": loop(3, 30),
        "a loop of 10 capacities, 10 laps": loop(10, 10),
        "one loop of 2, then another": loop(2, 20) + loop(2, 20, first=2 * CAPACITY),
        "a short loop between scans": [
            key for _ in range(10) for key in loop(0.5, 2) + scan(3 * CAPACITY)
        ],
        "popular keys between scans": [
            key for _ in range(10) for key in popular(3 * CAPACITY) + scan(3 * CAPACITY)
        ],
        "popular keys amid a loop of 3": [
            key
            for pair in zip(popular(30 * CAPACITY), loop(3, 10, 10 * CAPACITY), strict=True)
            for key in pair
        ],
    }


def loops(_: Path) -> Iterator[Row]:
    replay = importlib.import_module("hit-ratio").replay_ratios
    for name, numbers in patterns().items():
        keys = [b"order:%d" % number for number in numbers]
        ours = [100 - ratio for ratio in replay(keys, [CAPACITY])]
        theirs = [100 - ratio for ratio in replay(keys, [CAPACITY] * 3, caffeine=True)]
        yield Row(f"Misses on {name}", "%", ours, peers.NAMES["caffeine"], theirs, LEVEL)


SECTIONS = {
    "l1": Section(
        "L1 hits beside other caches",
        "Zipf 0.99, keys such as `order:123`, 100-byte values; time for each hit on each thread. A "
        "row that names no number of keys is the geometric mean of the three. Tierce has a Redis, "
        "checks expiry and freshness, counts the hit, samples hot keys and copies the value out; a "
        "view copies nothing. The peers check expiry only where that is said, keep no statistics, "
        "and hand over a reference. Those in Rust and Java get huge pages, quick_cache gets 64 "
        "shards, moka the fast hash that quick_cache has, and Java's strings keep their hashes.",
        hits,
    ),
    "shapes": Section(
        "Longer keys and larger values",
        "The same with 100,000 keys, which are UUIDs of 36 characters or have values of 1 KB.",
        other_shapes,
    ),
    "bookkeeping": Section(
        "Bookkeeping",
        "Bytes beside the id and the value, in a full cache of 2,000,000.",
        bookkeeping,
    ),
    "through": Section(
        "Read-through",
        "Keys are equally popular, and the cache holds half of them. There is no Redis, and the "
        "loader runs on the caller's thread. The peers check no expiry, and Caffeine evicts on a "
        "thread of its own. Time for each read on each thread. "
        "A row that names no number of keys is the geometric mean of the two.",
        read_through,
    ),
    "hit-ratio": Section(
        "Hit ratio",
        "The real store, as the mean of three hash seeds. Caffeine does its upkeep on the reader's "
        "thread, so its policy sees every read.",
        traces,
        needs_traces=True,
    ),
    "loops": Section(
        "Loops and scans",
        f"The share of reads that miss, from cold, in a cache of {CAPACITY:,} entries. A scan "
        "reads 3,000 keys that never return. Popular keys follow Zipf 0.99 over 10,000.",
        loops,
    ),
}
