"""A database's changes on their way to the cache: Tierce beside Debezium and pg_recvlogical.

--write puts the figures into docs/follow-speed.md, which describes the method.
"""

import argparse
import datetime
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import textwrap
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import peers

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
import databases  # type: ignore[import]  # noqa: E402
import servers  # type: ignore[import]  # noqa: E402

PAGE = ROOT / "docs/follow-speed.md"
BEGIN, END = "<!-- ./dev bench follow --write: begin -->", "<!-- end -->"
ROWS, WATCHED, HUGE = 300_000, 1_000, 5_000_000
WARM_ROUNDS = 2  # after which the JVM gets no faster
SHAPES = {1: 50_000, 3_000: ROWS}  # rows in a transaction: rows in a backlog
SETTINGS = [
    "max_slot_wal_keep_size=20GB",
    "max_wal_size=20GB",
    "shared_buffers=512MB",
    "autovacuum=off",
]
SCHEMA = f"""
CREATE TABLE items (id integer PRIMARY KEY, version bigint, body text);
INSERT INTO items SELECT id, 0, repeat('x', 100) FROM generate_series(0, {ROWS}) id;
CREATE PUBLICATION tierce FOR TABLE items;
CREATE PROCEDURE change(total integer, step integer, mark bigint) LANGUAGE plpgsql AS $$ BEGIN
    FOR low IN 1..total BY step LOOP
        UPDATE items SET version = version + 1 WHERE id BETWEEN low AND low + step - 1;
        COMMIT;
    END LOOP;
    UPDATE items SET version = mark WHERE id = 0;
END $$;
ANALYZE items;
"""
DEBEZIUM = {
    "name": "bench",
    "topic.prefix": "bench",
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
    "database.hostname": "127.0.0.1",
    "database.user": "shop",
    "database.password": databases.PASSWORD,
    "database.dbname": "shop",
    "plugin.name": "pgoutput",
    "publication.name": "tierce",
    "publication.autocreate.mode": "disabled",
    "snapshot.mode": "no_data",
    "column.include.list": "public.items.id",
    "tombstones.on.delete": "false",
    "extended.headers.enabled": "false",
    "poll.interval.ms": "1",
    "max.batch.size": "32768",
    "max.queue.size": "262144",
}


class Contender:
    """Follows the table while `stack` is open."""

    name = ""
    reader: tuple[str, object]  # for bench-follow

    def __init__(self, stack: ExitStack, folder: Path, db: Any) -> None:
        self.db = db

    def cache(self, ids: range) -> None:
        """Makes it hold these rows as they are now."""

    def has_mark(self, mark: int) -> bool:
        """Whether the change of row 0, the last of a backlog, has arrived."""
        raise NotImplementedError

    def verify(self, ids: range, rows: int) -> None:
        """Fails unless the backlog since `cache` was dealt with row by row."""

    def versions(self, ids: range) -> list[bytes]:
        query = f"SELECT version FROM items WHERE id IN ({','.join(map(str, ids))}) ORDER BY id"
        return [line.encode() for line in self.db.execute(query).split()]


def keys(ids: range) -> list[str]:
    return [f"item:{number}" for number in ids]


def start_redis(stack: ExitStack, folder: Path) -> Any:
    (folder / "redis").mkdir()
    return stack.enter_context(servers.RedisServer(folder / "redis"))


class Tierce(Contender):
    name = "Tierce"

    def __init__(self, stack: ExitStack, folder: Path, db: Any) -> None:
        super().__init__(stack, folder, db)
        self.redis = start_redis(stack, folder)
        self.admin = servers.free_port()
        self.leader = self.start(
            stack, folder / "leader", admin={"listen": f"127.0.0.1:{self.admin}"}
        )
        servers.wait_until(lambda: self.feed()["leads"] and not self.feed()["lapsed"])
        self.other = self.start(stack, folder / "other")
        self.client = self.other.client()
        self.reader = ("sidecar", self.other.port)

    def start(self, stack: ExitStack, folder: Path, **settings: object) -> Any:
        folder.mkdir()
        item = {"id": "int", "result": "value", "query": "SELECT version FROM items WHERE id = :id"}
        config = {
            "max_lag": "60s",  # or a backlog would make it reload, and seem to have caught up
            "redis": {"url": self.redis.url},
            "origins": {"main": {"url": self.db.url, "follow": True}},
            "spaces": {"item": item},
        }
        return stack.enter_context(servers.Sidecar(folder, config | settings)).wait_for_redis()

    def feed(self) -> Any:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.admin}/api/status") as reply:
            return json.load(reply)["feeds"][0]

    def cache(self, ids: range) -> None:
        servers.wait_until(lambda: self.client("TIERCE.SYNC") == "OK")
        assert [self.client("GET", key) for key in keys(ids)] == self.versions(ids)
        self.before = self.feed()

    def has_mark(self, mark: int) -> bool:
        """A node that falls behind the log reloads, so the mark alone could come early."""
        return bool(
            self.client("GET", "item:0") == b"%d" % mark and self.client("TIERCE.SYNC") == "OK"
        )

    def verify(self, ids: range, rows: int) -> None:
        assert [self.client("GET", key) for key in keys(ids)] == self.versions(ids)
        feed = self.feed()
        assert feed["leads"] and feed["clears"] == self.before["clears"], feed
        assert feed["invalidations"] - self.before["invalidations"] >= rows, feed


class Debezium(Contender):
    name = f"Debezium {peers.DEBEZIUM_VERSION.removesuffix('.Final')}"

    def __init__(self, stack: ExitStack, folder: Path, db: Any) -> None:
        super().__init__(stack, folder, db)
        redis = start_redis(stack, folder)
        settings = [f"{k}={v}" for k, v in (DEBEZIUM | {"database.port": db.port}).items()]
        start(stack, *peers.debezium(), redis.port, *settings)
        self.client = redis.client()
        self.reader = ("redis", redis.port)

    def cache(self, ids: range) -> None:
        self.client.pipeline([("SET", key, "old") for key in keys(ids)])

    def has_mark(self, mark: int) -> bool:
        return self.client("GET", "item:0") is None

    def verify(self, ids: range, rows: int) -> None:
        assert self.client("EXISTS", *keys(ids)) == 0


class Floor(Contender):
    name = "pg_recvlogical"

    def __init__(self, stack: ExitStack, folder: Path, db: Any) -> None:
        super().__init__(stack, folder, db)
        self.path = folder / "changes"
        self.path.touch()
        flags = "--slot floor --plugin pgoutput --create-slot --start --fsync-interval 0".split()
        flags += ["-o", "proto_version=1", "-o", "publication_names=tierce"]
        start(stack, db.programs / "pg_recvlogical", "-d", db.url, "-f", self.path, *flags)
        self.reader = ("file", self.path)

    def has_mark(self, mark: int) -> bool:
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - 1024))
            return b"%d" % mark in file.read()


def start(stack: ExitStack, *command: object) -> None:
    process = stack.enter_context(subprocess.Popen(list(map(str, command))))
    stack.callback(process.kill)


def sender(db: Any) -> int:
    """The server's process for the one feed."""
    query = "SELECT pid FROM pg_stat_replication WHERE state = 'streaming'"
    return int(servers.wait_until(lambda: db.execute(query), 120))


@contextmanager
def held_back(db: Any) -> Iterator[None]:
    pid = sender(db)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def rows_a_second(contender: Contender, step: int) -> float:
    """How fast it works off a backlog, with the machine to itself."""
    rows, mark = SHAPES[step], time.time_ns()
    watched = range(0, rows, rows // WATCHED)
    contender.db.execute("VACUUM items")
    contender.cache(watched)
    with held_back(contender.db):
        contender.db.execute(f"CALL change({rows}, {step}, {mark})")
    began = time.monotonic()
    while not contender.has_mark(mark):
        assert time.monotonic() - began < 120, f"{contender.name} did not catch up"
        time.sleep(0.002)
    rate = rows / (time.monotonic() - began)
    contender.verify(watched, rows)
    return rate


def latencies_ms(contender: Contender, commits: int) -> list[float]:
    command = (servers.BUILD / "bench-follow", contender.db.url, commits, *contender.reader)
    return [float(us) / 1000 for us in subprocess.check_output(list(map(str, command))).split()]


@dataclass
class Figures:
    name: str
    median_ms: float = 0
    p99_ms: float = 0
    rates: dict[int, float] = field(default_factory=dict)


@contextmanager
def following(kind: type[Contender]) -> Iterator[Any]:
    """Each contender gets a new server, so that none inherits another's dead rows or WAL."""
    with ExitStack() as stack:
        db = databases.Postgres(None, *SETTINGS)
        stack.callback(db.remove)
        db.emptied().execute(SCHEMA)
        contender = kind(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())), db)
        sender(db)
        yield contender


def measure(kind: type[Contender], commits: int, rounds: int) -> Figures:
    figures = Figures(kind.name)
    with following(kind) as contender:
        turns = [
            {step: rows_a_second(contender, step) for step in SHAPES}
            for _ in range(WARM_ROUNDS + rounds)
        ]
        for step in SHAPES:
            rates = [turn[step] for turn in turns[WARM_ROUNDS:]]
            figures.rates[step] = statistics.median(rates)
            print(f"{kind.name}, {step:,} a transaction:", *(f"{r:,.0f}" for r in rates), "rows/s")
        contender.db.execute("VACUUM items")
        times = latencies_ms(contender, commits * 5 // 4)[-commits:]
    figures.median_ms = statistics.median(times)
    figures.p99_ms = statistics.quantiles(times, n=100)[98]
    print(
        f"{kind.name}: median {figures.median_ms:.2f} ms, p99 {figures.p99_ms:.2f} ms", flush=True
    )
    return figures


def peak_mib(sidecar: Any) -> float:
    status = Path(f"/proc/{sidecar.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def pass_a_huge_transaction() -> str:
    with following(Tierce) as tierce:
        last = f"item:{ROWS + HUGE}"
        assert tierce.client("GET", last) is None
        before = peak_mib(tierce.leader)
        tierce.db.execute(f"INSERT INTO items SELECT {ROWS} + generate_series(1, {HUGE}), 1")
        began = time.monotonic()
        servers.wait_until(lambda: tierce.client("TIERCE.SYNC") == "OK", 300)
        seconds = time.monotonic() - began
        assert tierce.client("GET", last) == b"1" and tierce.feed()["rows"] >= HUGE
        after = peak_mib(tierce.leader)
        return (
            f"One transaction of {HUGE:,} rows passed in {seconds:.1f} s, as a clear. The leader's "
            f"peak memory was {before:.0f} MiB before it and {after:.0f} MiB after."
        )


def table(ours: Figures, peer: Figures, floor: Figures) -> str:
    def row(work: str, values: list[float], form: str, target: str, met: bool) -> list[str]:
        verdict = f"{target}: {'met' if met else '**missed**'}"
        return [work, *(form.format(value) for value in values), verdict]

    everyone = (ours, peer, floor)
    lines = [["", *(figures.name for figures in everyone), "Target"], ["---", *["--:"] * 3, "---"]]
    for work, times, most in (
        ("Commit to new value, median", [figures.median_ms for figures in everyone], 1),
        ("Commit to new value, p99", [figures.p99_ms for figures in everyone], 5),
    ):
        target = f"{most} ms, and half of Debezium's"
        lines.append(row(work, times, "{:.2f} ms", target, times[0] <= min(most, times[1] / 2)))
    for step in SHAPES:
        rates = [figures.rates[step] for figures in everyone]
        least, target = min((2 * rates[1], "twice Debezium"), (0.8 * rates[2], "0.8 of the floor"))
        work = f"Rows a second, {step:,} in a transaction"
        lines.append(row(work, rates, "{:,.0f}", target, rates[0] >= least))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def machine() -> str:
    def version(*command: object) -> str:
        output = subprocess.check_output(list(map(str, command)), text=True)
        return str(re.findall(r"\d+\.[\d.]+", output)[0])

    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    postgres = databases.postgres_programs(None) / "postgres"
    return (
        f"Measured on {datetime.date.today()} with {len(os.sched_getaffinity(0))} cores of "
        f"{models[0] if models else os.uname().machine}, PostgreSQL {version(postgres, '-V')}, "
        f"Redis {version('redis-server', '--version')} and Java {version('java', '--version')}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=2000, help="that are timed one by one")
    parser.add_argument("--rounds", type=int, default=3, help="of each backlog")
    parser.add_argument("--write", action="store_true", help="rewrite the page's figures")
    options = parser.parse_args()
    if not 100 <= options.commits <= ROWS // 2 or options.rounds < 1:
        parser.error(f"it takes 100 to {ROWS // 2} commits, and at least one round")
    peers.debezium()
    figures = [measure(kind, options.commits, options.rounds) for kind in (Tierce, Debezium, Floor)]
    notes = [textwrap.fill(note, 100) for note in (pass_a_huge_transaction(), machine())]
    report = "\n\n".join([table(*figures), *notes])
    print(f"\n{report}")
    if options.write:
        text = PAGE.read_text()
        start, end = text.index(BEGIN) + len(BEGIN), text.index(END)
        PAGE.write_text("\n\n".join([text[:start], report, text[end:]]))


if __name__ == "__main__":
    main()
