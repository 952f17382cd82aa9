"""Every operation beside a peer or a baseline. Results are kept in the build folder, so
sections can be run one at a time, and --write puts the latest into docs/performance.md."""

import argparse
import os
import pickle
import sys
import time
from pathlib import Path

from suite import page
from suite.rows import BUILD, Result, Row
from suite.sections import SECTIONS

RESULTS = BUILD / "bench-results"


def run(name: str, traces: Path, whole: bool) -> None:
    section = SECTIONS[name]
    began = time.monotonic()
    print(f"\n{section.title} [{name}]", flush=True)
    results = []
    for result in section.measure(traces):
        results.append(result)
        print(result.line() if isinstance(result, Row) else result, flush=True)
    if whole:
        (RESULTS / name).write_bytes(pickle.dumps(results))
    print(f"({time.monotonic() - began:.0f} s)")


def latest(name: str) -> list[Result]:
    if not (RESULTS / name).exists():
        sys.exit(f"cannot write the page: the section {name} has not been run")
    results: list[Result] = pickle.loads((RESULTS / name).read_bytes())
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"{', '.join(SECTIONS)}, or none; default all")
    parser.add_argument("--write", action="store_true", help="rewrite the tables and the charts")
    parser.add_argument("--rows", help="a regular expression: skip other rows, and keep nothing")
    parser.add_argument(
        "--traces",
        type=Path,
        default=page.ROOT.parent / "shared" / "traces",
        help="the folder with the traces that hit-ratio.py names",
    )
    options = parser.parse_args()
    names = [name for name in options.sections or SECTIONS if name != "none"]
    for name in names:
        if name not in SECTIONS:
            parser.error(f"no section is called {name}; choose from {', '.join(SECTIONS)}")
        if SECTIONS[name].needs_traces and not options.traces.is_dir():
            parser.error(f"{name} needs --traces: {options.traces} is not a folder")

    os.environ["TIERCE_BENCH_ROWS"] = options.rows or ""
    RESULTS.mkdir(exist_ok=True)
    failed = []
    for name in names:
        try:
            run(name, options.traces, not options.rows)
        except (Exception, SystemExit) as error:  # the other sections are still worth having
            print(f"{name} failed: {error!r}", file=sys.stderr)
            failed.append(name)
    if failed:
        sys.exit(f"failed: {' '.join(failed)}")
    if options.write:
        page.write([(section, latest(name)) for name, section in SECTIONS.items()])


if __name__ == "__main__":
    main()
