"""The Python package beside cashews, cachebox, cachetools and Django's own back ends.

Results are kept in the build folder, so sections can be run one at a time, and --write puts the
latest into docs/python-performance.md.
"""

import argparse
import datetime
import os
import pickle
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from suite import page
from suite.rows import BENCH, BUILD, Row

sys.path.insert(0, str(BENCH.parent / "tests"))
import clients  # type: ignore[import]
import servers  # type: ignore[import]

PEERS = BENCH / "peers" / "python"
PAGE = page.ROOT / "docs" / "python-performance.md"
RESULTS = BUILD / "bench-results"
SECTIONS = {
    "hits": (
        "Hits",
        "A decorated function of one argument, called for 1,000 keys in a shuffled order. The text "
        "has 200 bytes, the dict 200 bytes of JSON with one list in it, and the list 50 such "
        "dicts. Tierce copies a dict or a list whole, unless the row says shared. cashews copies "
        "the top level only, and has no form that is not awaited. cachebox and cachetools return "
        "the object itself, and have no second level.",
    ),
    "django": (
        "Django",
        "The back-end object, with the dict as its value. A request is the signal that begins it "
        "and 20 reads, so Tierce's has one sync with Redis.",
    ),
    "redis": (
        "Calls that reach Redis",
        "Awaited, with the dict as the value and a loader that takes no time. cashews runs with "
        "and without `client_side`, and each row has the faster. It takes no lease on a miss, and "
        "Tierce does not wait for the reply to the write that follows a load. A lone call of "
        "Tierce's waits awake for up to 100 µs, as long as Redis answers that fast. With a Redis "
        "that is further away, the round trip decides and the leads shrink.",
    ),
    "million": (
        "A million keys",
        "As for the hits. A million keys are held, and a random quarter of them is read. "
        "Tierce has 2 GiB of `memory`, and an `l1_ttl` that outlasts the run.",
    ),
}


def run(name: str, python: Path) -> None:
    print(f"\n{SECTIONS[name][0]} [{name}]", flush=True)
    path = os.pathsep.join([str(BUILD / "python"), str(BENCH)])
    with tempfile.TemporaryDirectory() as folder, servers.RedisServer(folder) as redis:
        command = [python, PEERS / "measure.py", name, redis.url, RESULTS / f"python-{name}"]
        subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, check=True)


def write(python: Path) -> None:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    redis = re.findall(r"v=(\S+)", page.first_line("redis-server", "--version"))[0]
    peers = ", ".join((PEERS / "requirements.txt").read_text().split()).replace("==", " ")
    blocks = [
        "# Speed in Python",
        "`./dev bench python --write` writes this page. Each figure is the time of one call, loop "
        "included: the median of rounds that take turns with the peer's, ± half the range between "
        "the quartiles. Tierce and cashews have Redis attached.",
        "Each peer has its fastest settings that keep a lifetime: no lock, no protection from "
        "stampedes, no sweeps, room for every key, and hiredis. Tierce has its defaults.",
        f"Measured on {datetime.date.today()} with {len(os.sched_getaffinity(0))} cores of "
        f"{''.join(model)}, {page.first_line(str(python), '--version')}, Redis {redis} on "
        f"loopback, {peers}.",
    ]
    for name, (title, method) in SECTIONS.items():
        if not (RESULTS / f"python-{name}").exists():
            sys.exit(f"cannot write the page: the section {name} has not been run")
        rows: list[Row] = pickle.loads((RESULTS / f"python-{name}").read_bytes())
        blocks += [f"## {title}", method, page.table(rows)]
    filled = [block if block[0] == "|" else textwrap.fill(block, 100) for block in blocks]
    PAGE.write_text("\n\n".join(filled) + "\n")
    print(f"\nWrote {PAGE.relative_to(page.ROOT)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"{', '.join(SECTIONS)}, or none; default all")
    parser.add_argument("--write", action="store_true", help="rewrite the page")
    options = parser.parse_args()
    names = [name for name in options.sections or SECTIONS if name != "none"]
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    python = clients.python(PEERS, "measure.py")[0]
    RESULTS.mkdir(exist_ok=True)
    for name in names:
        run(name, python)
    if options.write:
        write(python)


if __name__ == "__main__":
    main()
