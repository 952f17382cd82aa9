"""What all.py runs, in the order of the page."""

import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import l1
import peers

from suite import layers, served, stack
from suite.rows import BENCH, BUILD, Result, Row, Section, rows_of

Measure = Callable[[Path], Iterator[Result]]

WITHIN = 1 / 1.5
MOST_PAUSE_NS = 100_000


def mean_by_round(figures: l1.Figures, name: str) -> list[float]:
    rounds = zip(*(case[name] for case in figures.values()), strict=True)
    return [statistics.geometric_mean(cases) for cases in rounds]


def describe(keys: int, threads: int) -> str:
    return f"{keys:,} keys, {threads} thread{'s' * (threads > 1)}"


def hits_beside_peers(_: Path) -> Iterator[Row]:
    figures: l1.Figures = {}
    for keys in l1.KEYS:
        figures |= l1.measure(l1.CONTENDERS, keys, [1, 2], rounds=5)
    ours = mean_by_round(figures, "tierce")
    for name, peer in peers.NAMES.items():
        theirs = mean_by_round(figures, name)
        yield Row("L1 hit, mean of six cases", "ns", ours, peer, theirs, l1.TARGETS.get(name))
    quick, theirs = peers.NAMES["quick_cache"], mean_by_round(figures, "quick_cache")
    yield Row("L1 view, mean of six cases", "ns", mean_by_round(figures, "view"), quick, theirs)
    for (keys, threads), case in figures.items():
        for name in l1.TARGETS:
            work = f"L1 hit, {describe(keys, threads)}"
            yield Row(work, "ns", case["tierce"], peers.NAMES[name], case[name])
        if keys == l1.KEYS[-1]:
            work = f"L1 hit, 16 a call, {describe(keys, threads)}"
            yield Row(work, "ns", case["batch"], quick, case["quick_cache"], 5)


def bookkeeping(_: Path) -> Iterator[Row]:
    counted, resident = l1.weigh(l1.KEYS[-1])
    work = "Bookkeeping for an entry, as counted"
    yield Row(work, "bytes", [counted], "as resident", [resident], at_most=l1.MOST_BOOKKEEPING)


def read_through(_: Path) -> Iterator[Row]:
    targets = {"quick_cache": 1.2, "caffeine": 2}
    figures: l1.Figures = {}
    for keys in (4000, 200_000):
        figures |= l1.measure(["tierce", *targets], keys, [1, 2], rounds=5, half_missing=True)
    for name, target in targets.items():
        ours, theirs = mean_by_round(figures, "tierce"), mean_by_round(figures, name)
        yield Row("Half missing, mean of four cases", "ns", ours, peers.NAMES[name], theirs, target)
    for (keys, threads), case in figures.items():
        for name in targets:
            work = f"Half missing, {describe(keys, threads)}"
            yield Row(work, "ns", case["tierce"], peers.NAMES[name], case[name])


def scale(_: Path) -> Iterator[Row]:
    for row in rows_of("local", "scale"):
        row.least_lead = WITHIN
        yield row
    for row in rows_of("local", "growth"):
        if row.work.startswith("p99.99"):
            row.at_most = MOST_PAUSE_NS
        elif row.unit == "bytes":
            row.least_lead = WITHIN
        yield row


def latency(_: Path) -> Iterator[Row]:
    mean, trips = rows_of("distant")
    mean.least_lead, trips.at_most = 4, 2
    yield from (mean, trips)


def part(*command: str) -> Measure:
    return lambda _: rows_of(*command)


def output_of(*command: object) -> Iterator[str]:
    yield subprocess.check_output([*map(str, command)], text=True).strip("\n")


def script(name: str, *arguments: str) -> Measure:
    return lambda _: output_of(sys.executable, BENCH / name, *arguments)


def program(name: str) -> Measure:
    return lambda _: output_of(BUILD / f"bench-{name}")


SWEEP = "The time is for each operation, of all threads together."
STACK = (
    "64 threads replay the trace from cold, with 256-byte values and an origin that sleeps for "
    "1 ms. The figure is CPU time for each read. JetCache bounds L1 by count, so it gets as many "
    "entries as fit if each takes 200 bytes beside its value."
)

SECTIONS = {
    "l1": Section(
        "L1 hits beside other caches",
        "Zipf 0.99, string keys, 100-byte values; time for each hit on each thread. Tierce has a "
        "Redis, checks expiry and freshness, counts the hit, samples hot keys and copies the value "
        "out. The peers check no expiry unless that is said, and hand over a reference. They get "
        "huge pages, quick_cache gets 64 shards, and Java's strings keep their hashes.",
        hits_beside_peers,
    ),
    "bookkeeping": Section(
        "Bookkeeping",
        "Bytes beside the id and the value, in a full cache of 2,000,000.",
        bookkeeping,
    ),
    "through": Section(
        "Read-through",
        "Keys are equally popular, and the cache holds half of them. There is no Redis, and the "
        "loader runs on the caller's thread. Time for each read on each thread.",
        read_through,
    ),
    "hit-ratio": Section(
        "Hit ratio",
        "The real store, as the mean of three hash seeds.",
        lambda traces: output_of(sys.executable, BENCH / "hit-ratio.py", traces),
        needs_traces=True,
    ),
    "web12": Section("The whole stack on web12", f"{STACK} L1 has 1 MiB.", stack.web12, True),
    "orm-busy": Section(
        "The whole stack on orm-busy", f"{STACK} L1 has 4 MiB.", stack.orm_busy, True
    ),
    "latency": Section(
        "A distant Redis",
        "A relay adds 2 ms to each round trip, and the origin takes 10 ms. L1 has 2,000 entries, "
        "on a Zipf load where LRU hits 80%. One read in a hundred is of a new key, so Redis has "
        "95% of what LRU misses. Round trips are a cold miss's time over a PING's, at 40 ms.",
        latency,
    ),
    "hits": Section(
        "Hits of every kind",
        f"1,000 keys, 100 bytes and one thread, except as said. {SWEEP} The baseline is a floor: "
        "a read-only table without expiry, eviction or writers.",
        part("local", "hits"),
    ),
    "misses": Section(
        "Misses and writes without Redis",
        f"In a full cache of 1,000 entries. {SWEEP} The baseline is a floor: it only keeps a copy.",
        part("local", "misses"),
    ),
    "blocking": Section(
        "Blocking calls that reach Redis",
        f"{SWEEP} The baseline is hiredis with a connection for each thread, and has no leases, "
        "log or second deletes. Batches stand beside a pipeline. Second deletes are timed too.",
        part("remote", "blocking"),
    ),
    "async": Section(
        "Async calls that reach Redis",
        "One thread sends 64 at a time, and so does hiredis. Time for each operation.",
        part("remote", "async"),
    ),
    "commands": Section(
        "Sidecar commands",
        "hiredis talks to the sidecar, and for the baseline to Redis. Time for each command.",
        served.commands,
    ),
    "changes": Section(
        "Changes that depend on what is cached",
        "The library's calls, blocking or with 64 async ones at a time, under the names of the "
        "commands that hiredis sends to Redis. Redis alone keeps no copies, so it tells no node.",
        part("changes"),
    ),
    "layers": Section(
        "The same through the sidecar",
        "hiredis talks to the sidecar, and for the baseline to Redis. Listings are read in Python.",
        layers.commands,
    ),
    "django": Section(
        "Django",
        "Django's own Redis cache and redis-py with hiredis, at their defaults. The figure is a "
        "whole request through the WSGI handler, which reads ten of 1,000 keys. A relay stands "
        "before Redis, and the distance is the measured time of a PING.",
        layers.django,
    ),
    "sidecar": Section(
        "Sidecar hits",
        "CPU time of the server process for each GET, with 50 connections and 100-byte values. "
        "The server has one core, and the client the other. For L2 hits the figure leaves out the "
        "Redis behind the sidecar or twemproxy.",
        served.hits,
    ),
    "sql": Section(
        "SQL",
        "Rows have five columns. The query alone runs prepared, through libpq. The MGET goes "
        "through the sidecar and its Redis, and the run fails unless each makes exactly one query.",
        served.sql,
    ),
    "scale": Section(
        "Ten times as much",
        "Hits grow slower with the keys as they leave the processor's caches, so those rows stand "
        "beside the bare table. Pauses are counted in whole microseconds.",
        scale,
    ),
    "l2": Section("L2 hits beside hiredis and rueidis", "`./dev bench l2`", script("l2.py")),
    "invalidation": Section("Invalidations", "`./dev bench invalidation`", program("invalidation")),
    "outage": Section("While Redis is away", "`./dev bench outage`", program("outage")),
    "ids": Section("Ids of several parts", "`./dev bench ids`", script("ids.py")),
    "ring": Section("The ring", "`./dev bench ring`", program("ring")),
}
