"""L1 hits beside other caches: string keys, 100-byte values, Zipf 0.99.

Each contender is a process that is given the number of keys, a capacity and a file of draws,
a power of two of native 32-bit key numbers. Key n is "order:<n>". With room for all keys, it
stores them and must then always hit. With less, it loads what it misses on the reader's thread.
It prints "ready", and for each line "THREADS FIRST READS NAME" makes READS reads on each thread,
from draw FIRST on with the threads evenly apart. It checks both ends of each value, and prints
the seconds and the loads that this took. All of them stay up, and take turns.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE

import peers

BUILD = Path(os.environ.get("TIERCE_BUILD", Path(__file__).resolve().parent.parent / "build"))
HITS = str(BUILD / "bench-hits")
KEYS = [2000, 100_000, 2_000_000]
TURN_SECONDS = 0.06
MOST_BOOKKEEPING = 80

OURS = ("tierce", "view", "batch")
CONTENDERS: dict[str, Callable[[], list[str]]] = {
    **dict.fromkeys(OURS, lambda: [HITS, "contend"]),
    "quick_cache": lambda: peers.quick_cache("shared"),
    "quick_plain": lambda: peers.quick_cache("untuned"),
    "quick_fixed": lambda: peers.quick_cache("fixed"),
    "caffeine": lambda: peers.caffeine(expiry=False),
    "caffeine_ttl": lambda: peers.caffeine(expiry=True),
    "otter": peers.otter,
}
TARGETS = {"quick_cache": 2, "caffeine": 4, "otter": 4}
LEGEND = """\
tierce: tierce_get, with Redis.  view: tierce_view.  batch: tierce_get_many, 16 keys a call.
quick_cache: Arc<[u8]> values, 64 shards, huge pages.  quick_plain: its defaults.
quick_fixed: [u8; 100] values, for one size only.
caffeine_ttl: with expireAfterWrite. No other peer checks for expiry."""

Case = tuple[int, int]  # keys, threads
Figures = dict[Case, dict[str, list[float]]]  # nanoseconds per hit per thread, in each round


def answer_of(process: "subprocess.Popen[str]") -> str:
    assert process.stdout
    return process.stdout.readline() or sys.exit(f"a contender failed: {process.args!r}")


class Contender:
    def __init__(self, name: str, process: "subprocess.Popen[str]", draws: int) -> None:
        self.name, self.process, self.draws = name, process, draws
        self.position = 0
        self.reads = 10_000
        self.missing = 0.0

    def take_turn(self, threads: int) -> float:
        print(threads, self.position, self.reads, self.name, file=self.process.stdin, flush=True)
        seconds, loads = map(float, answer_of(self.process).split())
        seconds_per_read = seconds / self.reads
        self.missing = loads / self.reads / threads
        self.position = (self.position + self.reads) % self.draws
        self.reads = max(1, int(TURN_SECONDS / seconds_per_read) // 16) * 16
        return seconds_per_read * 1e9

    def warm_up(self, reads: int) -> None:
        """Also long enough for a compiler to finish."""
        turns = 0
        while reads > 0 or turns < 8:
            reads, turns = reads - self.reads, turns + 1
            self.take_turn(1)


def measure(
    names: Iterable[str], keys: int, threads: list[int], rounds: int, half_missing: bool = False
) -> Figures:
    """With `half_missing`, the keys are equally popular and there is room for half of them."""
    commands = {name: tuple(CONTENDERS[name]()) for name in names}
    draws = 1 << (22 if half_missing else min(22, max(16, (keys * 16).bit_length())))
    capacity, exponent = (keys // 2, 0.0) if half_missing else (keys, 0.99)
    figures: Figures = {}
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="tierce-draws-"))
        subprocess.run([HITS, "draw", *map(str, (keys, draws, exponent))], stdout=file, check=True)
        arguments = [str(keys), str(capacity), file.name]
        processes = {
            command: stack.enter_context(
                subprocess.Popen([*command, *arguments], stdin=PIPE, stdout=PIPE, text=True)
            )
            for command in set(commands.values())
        }
        for process in processes.values():
            answer_of(process)
        contenders = [Contender(name, processes[commands[name]], draws) for name in commands]
        for contender in contenders:
            contender.warm_up(4 * keys if half_missing else draws)
        for count in threads:
            turns = [[each.take_turn(count) for each in contenders] for _ in range(1 + rounds)]
            figures[keys, count] = {
                name: [turn[column] for turn in turns[1:]] for column, name in enumerate(commands)
            }
            for each in contenders:
                if half_missing and not 0.45 < each.missing < 0.55:
                    sys.exit(f"{each.name} missed {each.missing:.0%} of its reads, not half")
    return figures


def cell(rounds: list[float]) -> str:
    low, median, high = statistics.quantiles(rounds, n=4)
    return f"{median:8.1f} ±{50 * (high - low) / median:2.0f}%"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def print_summary(figures: Figures, names: list[str]) -> None:
    means = {
        name: statistics.geometric_mean(statistics.median(row[name]) for row in figures.values())
        for name in names
    }
    print(f"{'geometric mean':18}" + "".join(f"{means[name]:8.1f}     " for name in names))
    print(f"\n{LEGEND}\n")
    for name in names:
        if "tierce" in means and name not in OURS:
            times = means[name] / means["tierce"]
            goal = TARGETS.get(name)
            target = f" (target {goal}: {verdict(times >= goal)})" if goal else ""
            print(f"tierce_get is {times:.2f} times {name}{target}")
    for (keys, threads), row in figures.items():
        if keys >= 2_000_000 and {"batch", "quick_cache"} <= row.keys():
            times = statistics.median(row["quick_cache"]) / statistics.median(row["batch"])
            print(
                f"tierce_get_many is {times:.2f} times quick_cache, {keys:,} keys, "
                f"{threads} thread(s) (target 5: {verdict(times >= 5)})"
            )


def weigh(keys: int) -> list[float]:
    """The bytes beside its id and value that an entry takes: as counted, and as resident."""
    return [float(word) for word in subprocess.check_output([HITS, "weigh", str(keys)]).split()]


def print_bookkeeping(keys: int) -> None:
    counted, resident = weigh(keys)
    print(
        f"Bookkeeping per entry in a full cache of {keys:,}: {counted:.1f} bytes counted, "
        f"{resident:.1f} resident (target {MOST_BOOKKEEPING}: "
        f"{verdict(max(counted, resident) <= MOST_BOOKKEEPING)})"
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keys", type=positive, nargs="+", default=KEYS)
    parser.add_argument("--threads", type=positive, nargs="+", default=[1, 2])
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, help="and weigh nothing")
    parser.add_argument("--rounds", type=positive, default=9)
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("a spread needs 2 rounds or more")
    names = list(options.only or CONTENDERS)

    print("Nanoseconds per hit per thread: the median, and half the interquartile range\n")
    print(f"{'keys':>10}{'threads':>8}" + "".join(f"{name:>13}" for name in names))
    figures: Figures = {}
    for keys in options.keys:
        for case, row in measure(names, keys, options.threads, options.rounds).items():
            figures[case] = row
            print(f"{keys:10,}{case[1]:8}" + "".join(map(cell, row.values())), flush=True)
    print_summary(figures, names)
    if not options.only:
        print_bookkeeping(2_000_000)


if __name__ == "__main__":
    main()
