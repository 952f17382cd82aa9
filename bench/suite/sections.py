"""What all.py runs, in the order of the page."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import peers

from suite import layers, local, served, stack
from suite.rows import BENCH, BUILD, Result, Row, Section, rows_of

Measure = Callable[[Path], Iterator[Result]]

WITHIN = 1 / 1.5
MOST_PAUSE_NS = 100_000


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


def l2(_: Path) -> Iterator[Row]:
    os.environ["TIERCE_RUEIDIS"] = peers.rueidis()
    return rows_of("l2")


def part(*command: str) -> Measure:
    return lambda _: rows_of(*command)


def aiming(measure: Measure, targets: dict[float, list[str]]) -> Measure:
    """Gives each row that is named the lead that it is listed under."""
    leads = {work: lead for lead, works in targets.items() for work in works}

    def measure_with_targets(traces: Path) -> Iterator[Result]:
        for result in measure(traces):
            if isinstance(result, Row):
                result.least_lead = leads.get(result.work)
            yield result

    return measure_with_targets


def output_of(*command: object) -> Iterator[str]:
    yield subprocess.check_output([*map(str, command)], text=True).strip("\n")


def script(name: str, *arguments: str) -> Measure:
    return lambda _: output_of(sys.executable, BENCH / name, *arguments)


def program(name: str) -> Measure:
    return lambda _: output_of(BUILD / f"bench-{name}")


SWEEP = "The time is for each operation, of all threads together."
STACK = (
    "64 threads replay the trace from cold, with 256-byte values and an origin that sleeps for "
    "1 ms. The figure is CPU time for each request. With writes, every twentieth request "
    "invalidates its key, which Tierce does again a second later. JetCache bounds L1 by count, so "
    "it gets as many entries as fit at the size that they are measured to take on its heap."
)

SECTIONS = {
    **local.SECTIONS,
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
        aiming(
            part("remote", "blocking"),
            {
                1: ["Cold miss, on a worker"],
                0.7: [
                    *("Set", "Invalidate", "Cold miss, 64 keys a call", "Warming"),
                    *("Cold miss, 64 KB", "Cold miss, 1 MB", "Set, 64 KB", "Set, 1 MB"),
                ],
            },
        ),
    ),
    "async": Section(
        "Async calls that reach Redis",
        "One thread sends 64 at a time, and so does hiredis. Time for each operation.",
        aiming(part("remote", "async"), {1: ["Set", "Invalidate"], 0.7: ["Cold miss"]}),
    ),
    "commands": Section(
        "Sidecar commands",
        "hiredis talks to the sidecar, and for the baseline to Redis. Time for each command.",
        aiming(
            served.commands, {0.4: ["SET", "DEL"], 1: ["SET, 64 pipelined", "DEL, 64 pipelined"]}
        ),
    ),
    "fleet": Section(
        "Redis's CPU for a write",
        "One of 50 nodes invalidates keys at a steady rate, and the figure is all of Redis's CPU "
        "time over the writes. So it has the second deletes and the nodes' regular polls in it. "
        "The baseline has 50 subscribers.",
        aiming(
            part("fleet"),
            {
                0.45: ["A write with 50 nodes, 200 a second"],
                1.5: ["A write with 50 nodes, 5,000 a second"],
            },
        ),
    ),
    "changes": Section(
        "Changes that depend on what is cached",
        "The library's calls, blocking or with 64 async ones at a time, under the names of the "
        "commands that hiredis sends to Redis. Redis alone keeps no copies, so it tells no node.",
        part("changes"),
    ),
    "listing": Section(
        "Listing",
        "Time for each of 20,000 keys, in pages of 1,000. SCAN gives their names alone, and Tierce "
        "also checks that each still has a value.",
        part("listing"),
    ),
    "layers": Section(
        "Changes and listings through the sidecar",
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
    "following": Section(
        "Following a database from the library",
        "One thread updates a row in PostgreSQL and reads it through the cache. In a followed "
        "space it syncs in between, and for the baseline it invalidates the key itself. "
        "[The speed of following](follow-speed.md) has the sidecar beside Debezium.",
        served.following,
    ),
    "scale": Section(
        "Ten times as much",
        "Hits grow slower with the keys as they leave the processor's caches, so those rows stand "
        "beside the bare table. Pauses are counted in whole microseconds.",
        scale,
    ),
    "l2": Section(
        "L2 hits beside hiredis and rueidis",
        "10,240 keys with 256-byte values, and an L1 of 128 entries whose few hits do not count. "
        "hiredis has a connection for each caller, and rueidis the best of its settings. The bare "
        "socket is a floor: it sends two MGETs in turn, and parses no reply. The Cluster has three "
        "primaries. Time for each read.",
        aiming(
            l2,
            {
                0.9: ["L2 hit, 1 blocking caller"],
                1.5: ["L2 hit, 64 blocking callers"],
                2.2: ["L2 hit, 64 in flight"],
                WITHIN: [
                    f"Cluster, {way}, client's CPU"
                    for way in ("1 blocking caller", "64 blocking callers", "64 in flight")
                ],
            },
        ),
    ),
    "invalidation": Section("Invalidations", "`./dev bench invalidation`", program("invalidation")),
    "outage": Section("While Redis is away", "`./dev bench outage`", program("outage")),
    "ids": Section("Ids of several parts", "`./dev bench ids`", script("ids.py")),
    "ring": Section("The ring", "`./dev bench ring`", program("ring")),
}
