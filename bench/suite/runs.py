"""The command line of a suite of sections, and the results that it keeps in the build folder."""

import argparse
import os
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from suite.rows import BENCH, BUILD, Result, Row, Section

KEPT_RUNS = 3

Runs = list[list[Result]]  # of one section, with the latest last


@dataclass
class Suite:
    name: str
    sections: dict[str, Section]
    write_page: Callable[[dict[str, Runs]], None]

    def file_of(self, section: str) -> Path:
        return BUILD / "bench-results" / self.name / f"{section}.pickle"

    def kept(self, section: str) -> Runs:
        file = self.file_of(section)
        runs: Runs = pickle.loads(file.read_bytes()) if file.exists() else []
        return runs

    def keep(self, section: str, results: list[Result]) -> None:
        runs = [*self.kept(section), results][-KEPT_RUNS:]
        self.file_of(section).parent.mkdir(parents=True, exist_ok=True)
        self.file_of(section).write_bytes(pickle.dumps(runs))

    def run(self, name: str, traces: Path) -> list[Result]:
        began = time.monotonic()
        print(f"\n{self.sections[name].title} [{name}]", flush=True)
        results = []
        for result in self.sections[name].measure(traces):
            results.append(result)
            print(result.line() if isinstance(result, Row) else result, flush=True)
        print(f"({time.monotonic() - began:.0f} s)")
        return results

    def parse(self, description: str | None) -> argparse.Namespace:
        known = ", ".join(self.sections)
        epilog = f"The last {KEPT_RUNS} runs of each section are kept in the build folder."
        parser = argparse.ArgumentParser(description=description, epilog=epilog)
        parser.add_argument("sections", nargs="*", help=f"{known}, or none; default all")
        parser.add_argument("--write", action="store_true", help="put what is kept on the page")
        parser.add_argument(
            "--rows",
            default="",
            help="a regular expression: skip what other rows it can, keep none",
        )
        parser.add_argument(
            "--traces",
            type=Path,
            default=BENCH.parent.parent / "shared" / "traces",
            help="the folder with the traces that hit-ratio.py names",
        )
        options = parser.parse_args()
        options.sections = [name for name in options.sections or self.sections if name != "none"]
        for name in options.sections:
            if name not in self.sections:
                parser.error(f"no section is called {name}; choose from {known}")
            if self.sections[name].needs_traces and not options.traces.is_dir():
                parser.error(f"{name} needs --traces: {options.traces} is not a folder")
        return options

    def main(self, description: str | None) -> None:
        options = self.parse(description)
        os.environ["TIERCE_BENCH_ROWS"] = options.rows
        failed = []
        for name in options.sections:
            try:
                results = self.run(name, options.traces)
                if not options.rows:
                    self.keep(name, results)
            except (Exception, SystemExit) as error:  # the other sections are still worth having
                print(f"{name} failed: {error!r}", file=sys.stderr)
                failed.append(name)
        if failed:
            sys.exit(f"failed: {' '.join(failed)}")
        if options.write:
            runs = {name: self.kept(name) for name in self.sections}
            if missing := [name for name in runs if not runs[name]]:
                sys.exit(f"cannot write the page before these have run: {' '.join(missing)}")
            self.write_page(runs)
