"""The Node package beside bentocache, cacheable and lru-cache.

Results are kept in the build folder, so sections can be run one at a time, and --write puts the
latest into docs/node-performance.md.
"""

import argparse
import datetime
import json
import os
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

PEERS = BENCH / "peers" / "node"
PAGE = page.ROOT / "docs" / "node-performance.md"
RESULTS = BUILD / "bench-results"
SECTIONS = {
    "hits": (
        "Hits",
        "An awaited call for each of 1,000 keys, in a shuffled order. The object has 200 bytes of "
        "JSON with one array in it, and the array is 50 such objects, under 200 keys. The peers "
        "give every caller the same object, which any of them could change. Tierce freezes it, or "
        "copies it if it holds a `Date`. lru-cache has no second level.",
    ),
    "redis": (
        "Calls that reach Redis",
        "The object, with a loader that takes no time. bentocache takes no lease on a miss, and "
        "Tierce does not wait for the reply to the write that follows a load.",
    ),
    "large": ("Values of 10 KB in Redis", "The same with the array, one call at a time."),
    "million": (
        "A million keys",
        "As for the hits. A million keys are held, and two sevenths of them are read. Tierce has "
        "2 GiB of `memory`, and an `l1Ttl` that outlasts the run.",
    ),
}


def run(name: str, node: str, script: Path) -> None:
    print(f"\n{SECTIONS[name][0]} [{name}]", flush=True)
    env = {**os.environ, "NODE_PATH": str(BUILD / "node" / "node_modules")}
    rows = []
    with tempfile.TemporaryDirectory() as folder, servers.RedisServer(folder) as redis:
        command = [node, str(script), name, redis.url]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout or ():
                rows.append(json.loads(line))
                print(Row(*rows[-1]).line(), flush=True)
    if process.returncode:
        sys.exit(f"the section {name} has failed")
    version = page.first_line(node, "--version").lstrip("v")
    (RESULTS / f"node-{name}").write_text(json.dumps({"node": version, "rows": rows}))


def write() -> None:
    if missing := [name for name in SECTIONS if not (RESULTS / f"node-{name}").exists()]:
        sys.exit(f"cannot write the page: the section {missing[0]} has not been run")
    results = {name: json.loads((RESULTS / f"node-{name}").read_text()) for name in SECTIONS}
    nodes = " and ".join(sorted({result["node"] for result in results.values()}))
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    redis = re.findall(r"v=(\S+)", page.first_line("redis-server", "--version"))[0]
    pins = json.loads((PEERS / "package.json").read_text())["dependencies"]
    blocks = [
        "# Speed in Node",
        "`./dev bench node --write` writes this page. Each figure is the time of one awaited call, "
        "loop included: the median of rounds that take turns with the peer's, ± half the range "
        "between the quartiles. Each cache has a process of its own, and all but lru-cache have "
        "Redis attached.",
        "Each peer has its fastest settings that keep a lifetime: room for every key, keys made "
        "beforehand, and no serializing or cloning in memory. bentocache has no bus, so its "
        "processes would not hear of each other's writes. Its figure is the best of `get` and "
        "`getOrSet`, with and without ioredis's automatic pipelining. cacheable is read with "
        "`get`, and lru-cache with `fetch`. Tierce has its defaults.",
        f"Measured on {datetime.date.today()} with {len(os.sched_getaffinity(0))} cores of "
        f"{''.join(model)}, Node {nodes}, Redis {redis} on loopback, "
        f"{', '.join(f'{name} {version}' for name, version in pins.items())}.",
    ]
    for name, (title, method) in SECTIONS.items():
        blocks += [f"## {title}", method, page.table([Row(*row) for row in results[name]["rows"]])]
    filled = [block if block[0] == "|" else textwrap.fill(block, 100) for block in blocks]
    PAGE.write_text("\n\n".join(filled) + "\n")
    print(f"\nWrote {PAGE.relative_to(page.ROOT)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"{', '.join(SECTIONS)}, or none; default all")
    parser.add_argument("--write", action="store_true", help="rewrite the page")
    parser.add_argument("--node", default="node", help="the program to measure with")
    options = parser.parse_args()
    names = [name for name in options.sections or SECTIONS if name != "none"]
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    script = clients.node(PEERS, "measure.mjs")[1]
    RESULTS.mkdir(exist_ok=True)
    for name in names:
        run(name, options.node, script)
    if options.write:
        write()


if __name__ == "__main__":
    main()
