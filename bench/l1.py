"""L1 hits beside other caches, with keys drawn by Zipf 0.99.

Each contender is a process that is given a file of keys, one a line, a file of draws, which are a
power of two of native 32-bit line numbers, a capacity and the size of a value. With room for all
keys, it stores them and must then always hit. With less, it loads what it misses on the reader's
thread. It prints "ready", and for each line "THREADS FIRST READS NAME" makes READS reads on each
thread, from draw FIRST on with the threads evenly apart. It checks both ends of each value, and
prints the seconds and the loads that this took. All of them stay up, and take turns.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

import peers

BUILD = Path(os.environ.get("TIERCE_BUILD", Path(__file__).resolve().parent.parent / "build"))
HITS = str(BUILD / "bench-hits")
KEYS = [2000, 100_000, 2_000_000]
TURN_SECONDS = 0.04

OURS = ("tierce", "view", "batch")
CONTENDERS: dict[str, Callable[[], list[str]]] = {
    **dict.fromkeys(OURS, lambda: [HITS, "contend"]),
    "quick_cache": lambda: peers.rust("shared"),
    "quick_plain": lambda: peers.rust("untuned"),
    "quick_fixed": lambda: peers.rust("fixed"),
    "caffeine": lambda: [*peers.caffeine("Hits"), "false"],
    "otter": lambda: [*peers.otter(), "false"],
    "moka_ttl": lambda: peers.rust("moka"),
    "caffeine_ttl": lambda: [*peers.caffeine("Hits"), "true"],
    "otter_ttl": lambda: [*peers.otter(), "true"],
}
ONLY_HIT = ("view", "batch", "otter", "otter_ttl")
LEGEND = """\
tierce: tierce_get, with Redis.  view: tierce_view.  batch: tierce_get_many, 16 keys a call.
quick_cache: Arc<[u8]> values, 64 shards, huge pages.  quick_plain: its defaults.
quick_fixed: [u8; 100] values, for one size only.
_ttl: entries expire an hour after they are written. No other peer checks for expiry."""

Rounds = dict[str, list[float]]  # for each contender, nanoseconds per read per thread


@dataclass(frozen=True)
class Work:
    keys: int
    uuids: bool = False
    value_size: int = 100
    half_missing: bool = False  # the keys are equally popular, and there is room for half of them

    @property
    def draws(self) -> int:
        return 1 << (22 if self.half_missing else min(22, max(16, (self.keys * 16).bit_length())))

    def write(self, folder: Path) -> list[str]:
        """Returns the arguments of a contender."""
        chance = random.Random(1)
        with (folder / "keys").open("w") as file:
            for number in range(self.keys):
                key = uuid.UUID(int=chance.getrandbits(128)) if self.uuids else f"order:{number}"
                file.write(f"{key}\n")
        capacity, exponent = (self.keys // 2, 0.0) if self.half_missing else (self.keys, 0.99)
        with (folder / "draws").open("w") as file:
            command = [HITS, "draw", *map(str, (self.keys, self.draws, exponent))]
            subprocess.run(command, stdout=file, check=True)
        return [*map(str, (folder / "keys", folder / "draws", capacity, self.value_size))]


def answer_of(process: "subprocess.Popen[str]") -> str:
    assert process.stdout
    return process.stdout.readline() or sys.exit(f"a contender failed: {process.args!r}")


class Contender:
    def __init__(self, name: str, process: "subprocess.Popen[str]", draws: int) -> None:
        self.name, self.process, self.draws = name, process, draws
        self.position = 0
        self.reads = 10_000
        self.missing: list[float] = []

    def take_turn(self, threads: int) -> float:
        print(threads, self.position, self.reads, self.name, file=self.process.stdin, flush=True)
        seconds, loads = map(float, answer_of(self.process).split())
        seconds_per_read = seconds / self.reads
        self.missing.append(loads / self.reads / threads)
        self.position = (self.position + self.reads) % self.draws
        self.reads = max(1, int(TURN_SECONDS / seconds_per_read) // 16) * 16
        return seconds_per_read * 1e9

    def warm_up(self, reads: int) -> None:
        """Also long enough for Java's compiler to finish."""
        turns = 24 if self.name.startswith("caffeine") else 4
        while reads > 0 or turns > 0:
            reads, turns = reads - self.reads, turns - 1
            self.take_turn(1)


def measure(names: Iterable[str], work: Work, threads: list[int], rounds: int) -> dict[int, Rounds]:
    """The rounds for each number of threads."""
    commands = {name: tuple(CONTENDERS[name]()) for name in names}
    figures = {}
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="tierce-l1-"))
        arguments = work.write(Path(folder))
        processes = {
            command: stack.enter_context(
                subprocess.Popen([*command, *arguments], stdin=PIPE, stdout=PIPE, text=True)
            )
            for command in set(commands.values())
        }
        for process in processes.values():
            answer_of(process)
        contenders = [Contender(name, processes[commands[name]], work.draws) for name in commands]
        for contender in contenders:
            contender.warm_up(4 * work.keys if work.half_missing else work.draws)
        for count in threads:
            turns = [[each.take_turn(count) for each in contenders] for _ in range(1 + rounds)]
            figures[count] = {
                name: [turn[column] for turn in turns[1:]] for column, name in enumerate(commands)
            }
        for each in contenders:
            # Caffeine holds more than its capacity while its evictions lag.
            missing = statistics.median(each.missing)
            if work.half_missing and not 0.4 < missing < 0.55:
                sys.exit(f"{each.name} missed {missing:.0%} of its reads, not half")
    return figures


def cell(rounds: list[float]) -> str:
    low, median, high = statistics.quantiles(rounds, n=4)
    return f"{median:8.1f} ±{50 * (high - low) / median:2.0f}%"


def weigh(keys: int) -> list[float]:
    """The bytes beside its id and value that an entry takes: as counted, and as resident."""
    return [float(word) for word in subprocess.check_output([HITS, "weigh", str(keys)]).split()]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keys", type=positive, nargs="+", default=KEYS)
    parser.add_argument("--threads", type=positive, nargs="+", default=[1, 2])
    parser.add_argument("--only", nargs="+", choices=CONTENDERS)
    parser.add_argument("--uuids", action="store_true", help="in place of keys like order:123")
    parser.add_argument("--value-size", type=int, default=100, help="2 to 4096 bytes")
    parser.add_argument("--half-missing", action="store_true", help="read through, without Redis")
    parser.add_argument("--rounds", type=positive, default=9)
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("a spread needs 2 rounds or more")
    if not 2 <= options.value_size <= 4096:
        parser.error("a value has 2 to 4096 bytes")
    able = [
        name
        for name in CONTENDERS
        if not (options.half_missing and name in ONLY_HIT)
        and (name != "quick_fixed" or options.value_size == 100)
    ]
    names = options.only or able
    if unable := set(names) - set(able):
        parser.error(f"{', '.join(sorted(unable))} cannot do that work")

    print("Nanoseconds per read per thread: the median, and half the interquartile range\n")
    print(f"{'keys':>10}{'threads':>8}" + "".join(f"{name:>13}" for name in names))
    for keys in options.keys:
        work = Work(keys, options.uuids, options.value_size, options.half_missing)
        for threads, row in measure(names, work, options.threads, options.rounds).items():
            print(f"{keys:10,}{threads:8}" + "".join(map(cell, row.values())), flush=True)
    print(f"\n{LEGEND}")


if __name__ == "__main__":
    main()
