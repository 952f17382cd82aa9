"""A database's changes on their way to the cache: Tierce beside Debezium and pg_recvlogical.

--write puts the figures into docs/follow-speed.md, which describes the method.
"""

import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import followed
import peers
from followed import ROWS, Followed, version
from suite import page

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
import databases  # type: ignore[import]  # noqa: E402
import servers  # type: ignore[import]  # noqa: E402

PAGE = ROOT / "docs/follow-speed.md"
WATCHED, HUGE = 1_000, 5_000_000
WARM_ROUNDS = 2  # after which the JVM gets no faster
SHAPES = {1: 100_000, 3_000: ROWS}  # rows in a transaction: rows in a backlog
DEBEZIUM = {
    "name": "bench",
    "topic.prefix": "bench",
    "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
    "database.hostname": "127.0.0.1",
    "database.user": "shop",
    "database.password": databases.PASSWORD,
    "snapshot.mode": "no_data",
    "tombstones.on.delete": "false",
    "extended.headers.enabled": "false",
    "poll.interval.ms": "1",
    "max.batch.size": "32768",
    "max.queue.size": "262144",
}


@dataclass
class Backlog:
    """Updates of `rows` rows, `step` in a transaction, and then one that sets row 0 to `mark`."""

    rows: int
    step: int
    mark: int

    def watched(self) -> range:
        return range(0, self.rows, self.rows // WATCHED)

    def keys(self) -> list[str]:
        return [f"item:{number}" for number in self.watched()]


class Contender:
    """Follows the table while `stack` is open."""

    name = ""

    def __init__(self, stack: ExitStack, folder: Path, db: Followed) -> None:
        self.followed, self.db = db, db.server
        self.pids: list[int] = []

    def prepare(self, backlog: Backlog) -> None:
        """Caches the watched rows as they are before it."""

    def has_caught_up(self, backlog: Backlog) -> bool:
        raise NotImplementedError

    def verify(self, backlog: Backlog) -> None:
        """Fails unless it was dealt with row by row."""

    def reader(self) -> tuple[str, object]:
        """Where bench-follow is to look."""
        raise NotImplementedError


def start_redis(stack: ExitStack, folder: Path) -> Any:
    (folder / "redis").mkdir()
    return stack.enter_context(servers.RedisServer(folder / "redis"))


class Tierce(Contender):
    name = "Tierce"
    defaults: dict[str, str] = {}

    def __init__(self, stack: ExitStack, folder: Path, db: Followed) -> None:
        super().__init__(stack, folder, db)
        self.redis = start_redis(stack, folder)
        self.admins: list[int] = []
        self.leader = self.start(stack, folder / "leader")
        servers.wait_until(lambda: self.feed()["leads"] and not self.feed()["lapsed"])
        self.other = self.start(stack, folder / "other")
        self.client = self.other.client()
        self.pids = [self.leader.process.pid, self.other.process.pid]

    def start(self, stack: ExitStack, folder: Path) -> Any:
        folder.mkdir()
        self.admins.append(servers.free_port())
        item = {"id": "int", "result": "value", "query": "SELECT version FROM items WHERE id = :id"}
        config = {
            "max_lag": "60s",  # or a backlog would make it reload, and seem to have caught up
            "redis": {"url": self.redis.url},
            "origins": {"main": {"url": self.db.url, "follow": True}},
            "defaults": self.defaults,
            "admin": {"listen": f"127.0.0.1:{self.admins[-1]}"},
            "spaces": {"item": item},
        }
        return stack.enter_context(servers.Sidecar(folder, config)).wait_for_redis()

    def feed(self, node: int = 0) -> Any:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.admins[node]}/api/status") as reply:
            return json.load(reply)["feeds"][0]

    def counts(self) -> tuple[int, int]:
        """Of clears and invalidations."""
        feeds = [self.feed(node) for node in range(len(self.admins))]
        clears = sum(count for feed in feeds for count in feed["clears"].values())
        return clears, sum(feed["invalidations"] for feed in feeds)

    def check_values(self, backlog: Backlog) -> None:
        ids = ",".join(map(str, backlog.watched()))
        rows = self.db.execute(f"SELECT version FROM items WHERE id IN ({ids}) ORDER BY id")
        assert [self.client("GET", key).decode() for key in backlog.keys()] == rows.split()

    def prepare(self, backlog: Backlog) -> None:
        servers.wait_until(lambda: self.client("TIERCE.SYNC") == "OK")
        self.check_values(backlog)
        self.before = self.counts()

    def has_caught_up(self, backlog: Backlog) -> bool:
        """A node that falls behind the log reloads, so the mark alone could come early."""
        has_mark = self.client("GET", "item:0") == b"%d" % backlog.mark
        return bool(has_mark and self.client("TIERCE.SYNC") == "OK")

    def verify(self, backlog: Backlog) -> None:
        self.check_values(backlog)
        clears, invalidations = self.counts()
        assert clears == self.before[0] and invalidations - self.before[1] >= backlog.rows

    def reader(self) -> tuple[str, object]:
        """Either may lead after both were stopped."""
        return "sidecar", (self.other if self.feed()["leads"] else self.leader).port


class TierceOnce(Tierce):
    """As the manual advises for a single server. Debezium too deletes each key once."""

    name = "Tierce, `second_delete: off`"
    defaults = {"second_delete": "off"}


class Debezium(Contender):
    name = f"Debezium {peers.DEBEZIUM_VERSION.removesuffix('.Final')}"

    def __init__(self, stack: ExitStack, folder: Path, db: Followed) -> None:
        super().__init__(stack, folder, db)
        redis = start_redis(stack, folder)
        chosen = {**DEBEZIUM, **db.debezium, "database.port": self.db.port}
        settings = [f"{name}={value}" for name, value in chosen.items()]
        self.pids = [start(stack, *peers.debezium(), redis.port, *settings).pid]
        self.client = redis.client()
        self.port = redis.port

    def prepare(self, backlog: Backlog) -> None:
        self.client.pipeline([("SET", key, "old") for key in backlog.keys()])

    def has_caught_up(self, backlog: Backlog) -> bool:
        return self.client("GET", "item:0") is None

    def verify(self, backlog: Backlog) -> None:
        assert self.client("EXISTS", *backlog.keys()) == 0

    def reader(self) -> tuple[str, object]:
        return "redis", self.port


class Floor(Contender):
    """It makes two writes for each message, which to a file would halve its speed. So backlogs go
    to /dev/null, and are followed by the count of those writes."""

    name = "pg_recvlogical"

    def __init__(self, stack: ExitStack, folder: Path, db: Followed) -> None:
        super().__init__(stack, folder, db)
        self.path = folder / "changes"
        self.path.symlink_to(os.devnull)
        flags = "--slot floor --plugin pgoutput --create-slot --start --fsync-interval 0".split()
        flags += ["-o", "proto_version=1", "-o", "publication_names=tierce", "-f", str(self.path)]
        self.process = start(stack, self.db.programs / "pg_recvlogical", "-d", self.db.url, *flags)

    def messages(self) -> int:
        counts = Path(f"/proc/{self.process.pid}/io").read_text()
        return int(re.findall(r"syscw: (\d+)", counts)[0]) // 2

    def prepare(self, backlog: Backlog) -> None:
        transactions = backlog.rows // backlog.step + 1
        self.expected = self.messages() + backlog.rows + 1 + 2 * transactions

    def has_caught_up(self, backlog: Backlog) -> bool:
        return self.messages() >= self.expected

    def reader(self) -> tuple[str, object]:
        self.path.unlink()
        self.path.touch()
        self.process.send_signal(signal.SIGHUP)  # so that it opens the file again
        return "file", self.path


def start(stack: ExitStack, *command: object) -> subprocess.Popen[bytes]:
    process = stack.enter_context(subprocess.Popen(list(map(str, command))))
    stack.callback(process.kill)
    return process


def rows_a_second(contender: Contender, step: int) -> float:
    """How fast it works off a backlog, with the machine to itself."""
    backlog = Backlog(SHAPES[step], step, time.time_ns())
    contender.followed.tidy()
    contender.prepare(backlog)
    contender.followed.commit_backlog(backlog.rows, step, backlog.mark, contender.pids)
    began = time.monotonic()
    while not contender.has_caught_up(backlog):
        assert time.monotonic() - began < 120, f"{contender.name} did not catch up"
        time.sleep(0.002)
    rate = backlog.rows / (time.monotonic() - began)
    contender.verify(backlog)
    return rate


def latencies_ms(contender: Contender, commits: int) -> list[float]:
    command = (
        servers.BUILD / "bench-follow",
        contender.followed.address,
        commits,
        *contender.reader(),
    )
    return [float(us) / 1000 for us in subprocess.check_output(list(map(str, command))).split()]


@dataclass
class Figures:
    name: str
    database: str = ""
    median_ms: float = 0
    p99_ms: float = 0
    rates: dict[int, float] = field(default_factory=dict)


@contextmanager
def following(kind: type[Contender], database: type[Followed]) -> Iterator[Any]:
    """Each contender gets a new server, so that none inherits another's dead rows or WAL."""
    with ExitStack() as stack:
        db = database()
        stack.callback(db.server.remove)
        contender = kind(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())), db)
        db.await_feed()
        yield contender


def measure(kind: type[Contender], database: type[Followed], commits: int, rounds: int) -> Figures:
    figures = Figures(kind.name)
    with following(kind, database) as contender:
        figures.database = contender.followed.name
        turns = [
            {step: rows_a_second(contender, step) for step in SHAPES}
            for _ in range(WARM_ROUNDS + rounds)
        ]
        for step in SHAPES:
            rates = [turn[step] for turn in turns[WARM_ROUNDS:]]
            figures.rates[step] = statistics.median(rates)
            print(f"{kind.name}, {step:,} a transaction:", *(f"{r:,.0f}" for r in rates), "rows/s")
        contender.followed.tidy()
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
    with following(Tierce, followed.Postgres) as tierce:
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


def table(ours: Figures, once: Figures, peer: Figures, *floor: Figures) -> str:
    def row(work: str, values: list[float], form: str, target: str, met: bool) -> list[str]:
        verdict = f"{target}: {'met' if met else '**missed**'}"
        return [work, *(form.format(value) for value in values), verdict]

    everyone = (ours, once, peer, *floor)
    lines = [
        ["", *(figures.name for figures in everyone), "Target, at the defaults"],
        ["---", *["--:"] * len(everyone), "---"],
    ]
    for work, times, most in (
        ("Commit to new value, median", [figures.median_ms for figures in everyone], 1),
        ("Commit to new value, p99", [figures.p99_ms for figures in everyone], 5),
    ):
        target = f"{most} ms, and half of Debezium's"
        lines.append(row(work, times, "{:.2f} ms", target, times[0] <= min(most, times[2] / 2)))
    for step in SHAPES:
        rates = [figures.rates[step] for figures in everyone]
        least, target = min(
            [
                (2 * rates[2], "twice Debezium"),
                *((0.8 * rate, "0.8 of the floor") for rate in rates[3:]),
            ]
        )
        work = f"Rows a second, {step:,} in a transaction"
        lines.append(row(work, rates, "{:,.0f}", target, rates[0] >= least))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


RACES: dict[str, tuple[type[Followed], list[type[Contender]]]] = {
    "postgres": (followed.Postgres, [Tierce, TierceOnce, Debezium, Floor]),
    "mysql": (followed.Mysql, [Tierce, TierceOnce, Debezium]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=2000, help="that are timed one by one")
    parser.add_argument("--rounds", type=int, default=3, help="of each backlog")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", choices=RACES, help="one database")
    choice.add_argument("--write", action="store_true", help="rewrite the page's figures")
    options = parser.parse_args()
    if not 100 <= options.commits <= ROWS // 2 or options.rounds < 1:
        parser.error(f"it takes 100 to {ROWS // 2} commits, and at least one round")
    peers.debezium()
    parts = []
    for name in [options.only] if options.only else RACES:
        database, kinds = RACES[name]
        figures = [measure(kind, database, options.commits, options.rounds) for kind in kinds]
        parts += [f"## {figures[0].database}", table(*figures)]
        if database is followed.Postgres:
            parts.append(page.paragraph(pass_a_huge_transaction()))
    machine = page.machine(f"Java {version('java', '--version')}")
    report = "\n\n".join([*parts, page.paragraph(machine)])
    print(f"\n{report}")
    if options.write:
        page.replace_part(PAGE, "./dev bench follow --write", [report])


if __name__ == "__main__":
    main()
