"""The Node package beside bentocache, cacheable and lru-cache, on the first `node` in PATH."""

import json
import sys

from suite.packages import Package
from suite.rows import BENCH, BUILD

sys.path.insert(0, str(BENCH.parent / "tests"))
import clients  # type: ignore[import]

PEERS = BENCH / "peers" / "node"
METHOD = [
    "`./dev bench node --write` writes this page. Each figure is the time of one awaited call, "
    "loop included: the median of rounds that take turns with the peer's, ± half the range "
    "between the quartiles. Each cache has a process of its own, and all but lru-cache have "
    "Redis attached.",
    "Each peer has its fastest settings that keep a lifetime: room for every key, keys made "
    "beforehand, and no serializing or cloning in memory. bentocache has no bus, so its "
    "processes would not hear of each other's writes. Its figure is the best of `get` and "
    "`getOrSet`, with and without ioredis's automatic pipelining. cacheable is read with "
    "`get`, and lru-cache with `fetch`. Tierce has its defaults.",
]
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
    "writes": (
        "Invalidating and syncing",
        "One call at a time, with Tierce's second deletes at once so that they are timed too. The "
        "baseline is ioredis, which sends both its commands in one round trip.",
    ),
    "million": (
        "A million keys",
        "As for the hits. A million keys are held, and two sevenths of them are read. Tierce has "
        "2 GiB of `memory`, and an `l1Ttl` that outlasts the run.",
    ),
}


def command() -> list[str]:
    return ["node", str(clients.node(PEERS, "measure.mjs")[1])]


if __name__ == "__main__":
    environment = {"NODE_PATH": str(BUILD / "node" / "node_modules")}
    versions = json.loads((PEERS / "package.json").read_text())["dependencies"]
    pins = ", ".join(f"{name} {version}" for name, version in versions.items())
    Package("Node", SECTIONS, command, environment, METHOD, pins).suite().main(__doc__)
