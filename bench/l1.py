"""L1 hits beside other caches: string keys, 100-byte values, Zipf 0.99.

Each contender is a process that is given the number of keys and a file of draws, a power
of two of native 32-bit key numbers. It stores "order:<number>" for every number and prints
"ready". For each line "THREADS FIRST READS NAME" it makes READS hits on each thread, from
draw FIRST on with the threads evenly apart, checks both ends of each value, and prints the
seconds that took. All of them stay up, and take turns.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import peers

BUILD = Path(os.environ.get("TIERCE_BUILD", Path(__file__).resolve().parent.parent / "build"))
HITS = str(BUILD / "bench-hits")
TURN_SECONDS = 0.06
MOST_BOOKKEEPING = 80

OURS = ("tierce", "view", "batch")
CONTENDERS: dict[str, Callable[[], list[str]]] = {
    **dict.fromkeys(OURS, lambda: [HITS, "contend"]),
    "quick_cache": lambda: peers.quick_cache("shared"),
    "quick_fixed": lambda: peers.quick_cache("fixed"),
    "caffeine": lambda: peers.caffeine(expiry=False),
    "caffeine_ttl": lambda: peers.caffeine(expiry=True),
    "otter": peers.otter,
}
TARGETS = {"quick_cache": 2, "caffeine": 4, "otter": 4}
LEGEND = """\
tierce: tierce_get, with Redis.  view: tierce_view.  batch: tierce_get_many, 16 keys a call.
quick_cache: Arc<[u8]> values.  quick_fixed: [u8; 100] values, for one size only.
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

    def take_turn(self, threads: int) -> float:
        print(threads, self.position, self.reads, self.name, file=self.process.stdin, flush=True)
        seconds_per_hit = float(answer_of(self.process)) / self.reads
        self.position = (self.position + self.reads) % self.draws
        self.reads = max(1, int(TURN_SECONDS / seconds_per_hit) // 16) * 16
        return seconds_per_hit * 1e9

    def warm_up(self) -> None:
        """A whole lap of the draws, and long enough for a compiler to finish."""
        done = turns = 0
        while done < self.draws or turns < 8:
            done, turns = done + self.reads, turns + 1
            self.take_turn(1)


def measure(commands: dict[str, tuple[str, ...]], keys: int, options: argparse.Namespace) -> Figures:
    draws = 1 << min(22, max(16, (keys * 16).bit_length()))
    figures: Figures = {}
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="tierce-draws-"))
        subprocess.run([HITS, "draw", str(keys), str(draws)], stdout=file, check=True)
        pipe = subprocess.PIPE
        processes = {
            command: stack.enter_context(
                subprocess.Popen([*command, str(keys), file.name], stdin=pipe, stdout=pipe, text=True)
            )
            for command in set(commands.values())
        }
        for process in processes.values():
            answer_of(process)
        contenders = [Contender(name, processes[commands[name]], draws) for name in commands]
        for contender in contenders:
            contender.warm_up()
        for threads in options.threads:
            rounds = [
                [contender.take_turn(threads) for contender in contenders]
                for _ in range(1 + options.rounds)
            ]
            columns = map(list, zip(*rounds[1:], strict=True))
            figures[keys, threads] = dict(zip(commands, columns, strict=True))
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


def print_bookkeeping(keys: int) -> None:
    counted, resident = map(float, subprocess.check_output([HITS, "weigh", str(keys)]).split())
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
    parser.add_argument("--keys", type=positive, nargs="+", default=[2000, 100_000, 2_000_000])
    parser.add_argument("--threads", type=positive, nargs="+", default=[1, 2])
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, help="and weigh nothing")
    parser.add_argument("--rounds", type=positive, default=9)
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("a spread needs 2 rounds or more")
    commands = {name: tuple(CONTENDERS[name]()) for name in options.only or CONTENDERS}

    print("Nanoseconds per hit per thread: the median, and half the interquartile range\n")
    print(f"{'keys':>10}{'threads':>8}" + "".join(f"{name:>13}" for name in commands))
    figures: Figures = {}
    for keys in options.keys:
        for case, row in measure(commands, keys, options).items():
            figures[case] = row
            print(f"{keys:10,}{case[1]:8}" + "".join(map(cell, row.values())), flush=True)
    print_summary(figures, list(commands))
    if not options.only:
        print_bookkeeping(2_000_000)


if __name__ == "__main__":
    main()
