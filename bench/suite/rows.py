"""A measurement of Tierce beside another. Every figure is a cost: less is better."""

import os
import re
import statistics
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TIERCE_BUILD", BENCH.parent / "build")).resolve()


def amount(figure: float, unit: str) -> str:
    if unit != "ns":
        return f"{figure:,.{1 if figure < 1000 else 0}f} {unit}"
    scale, name = (
        (1e6, "ms") if figure >= 999_500 else (1e3, "µs") if figure >= 999.5 else (1, "ns")
    )
    return f"{figure / scale:.3g} {name}"


def summary(rounds: list[float], unit: str) -> str:
    """The median, and half the interquartile range."""
    median = statistics.median(rounds)
    if len(rounds) < 2:
        return amount(median, unit)
    low, _, high = statistics.quantiles(rounds, method="inclusive")
    return f"{amount(median, unit)} ±{50 * (high - low) / median:.0f}%"


@dataclass
class Row:
    work: str
    unit: str
    ours: list[float]
    baseline: str
    theirs: list[float]
    least_lead: float | None = None
    at_most: float | None = None

    @property
    def lead(self) -> float:
        """How many times better Tierce is."""
        return statistics.median(self.theirs) / statistics.median(self.ours)

    @property
    def target(self) -> str:
        if self.at_most:
            return f"at most {amount(self.at_most, self.unit)}"
        return f"{self.least_lead:.2g}×" if self.least_lead else ""

    @property
    def missed(self) -> bool:
        if self.at_most:
            return statistics.median(self.ours) > self.at_most
        return self.lead < (self.least_lead or 0)

    def cells(self) -> list[str]:
        verdict = self.target and f"{self.target}: {'MISSED' if self.missed else 'met'}"
        ours, theirs = summary(self.ours, self.unit), summary(self.theirs, self.unit)
        lead = f"{self.lead:.{2 if self.lead >= 0.1 else 3}f}×"
        return [self.work, ours, self.baseline, theirs, lead, verdict]

    def line(self) -> str:
        return "  {:44} {:>14}   {:24} {:>14} {:>8}  {}".format(*self.cells()).rstrip()


Result = Row | str  # or what another benchmark printed


@dataclass
class Section:
    title: str
    method: str
    measure: Callable[[Path], Iterator[Result]]  # given the folder of traces
    needs_traces: bool = False


def wanted(work: str) -> bool:
    """False for a row that --rows leaves out."""
    return bool(re.search(os.environ.get("TIERCE_BENCH_ROWS", ""), work))


def rows_of(program: str, *arguments: object) -> Iterator[Row]:
    """Runs one of parts/, which print rows as support/rows.h says."""
    command = [str(BUILD / f"bench-{program}"), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            work, unit, ours, baseline, theirs = line.split("\t")
            yield Row(
                work, unit, [*map(float, ours.split())], baseline, [*map(float, theirs.split())]
            )
    if process.returncode:
        raise RuntimeError(f"bench-{program} ended with {process.returncode}")
