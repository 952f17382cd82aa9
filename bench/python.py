"""The Python package beside cashews, cachebox, cachetools and Django's own back ends."""

import os
import sys

from suite.packages import Package
from suite.rows import BENCH, BUILD

sys.path.insert(0, str(BENCH.parent / "tests"))
import clients  # type: ignore[import]

PEERS = BENCH / "peers" / "python"
METHOD = [
    "`./dev bench python --write` writes this page. Each figure is the time of one call, loop "
    "included: the median of rounds that take turns with the peer's, ± half the range between "
    "the quartiles. Tierce and cashews have Redis attached.",
    "Each peer has its fastest settings that keep a lifetime: no lock, no protection from "
    "stampedes, no sweeps, room for every key, and hiredis. Tierce has its defaults.",
]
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
    "writes": (
        "Invalidating and syncing",
        "One call at a time, with Tierce's second deletes at once so that they are timed too. The "
        "baseline is redis-py with hiredis, which sends both its commands in one round trip.",
    ),
    "million": (
        "A million keys",
        "As for the hits. A million keys are held, and a random quarter of them is read. "
        "Tierce has 2 GiB of `memory`, and an `l1_ttl` that outlasts the run.",
    ),
}


def command() -> list[str]:
    return [str(clients.python(PEERS, "measure.py")[0]), str(PEERS / "measure.py")]


if __name__ == "__main__":
    path = os.pathsep.join([str(BUILD / "python"), str(BENCH)])
    pins = ", ".join((PEERS / "requirements.txt").read_text().split()).replace("==", " ")
    Package("Python", SECTIONS, command, {"PYTHONPATH": path}, METHOD, pins).suite().main(__doc__)
