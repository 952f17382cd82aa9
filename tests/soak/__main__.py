"""Sidecars and services in C, Python and Node, on Sentinel and PostgreSQL, under random faults."""

import argparse
import collections
import contextlib
import random
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from time import monotonic_ns as now

from servers import BUILD, wait_until

from soak.faults import Faults
from soak.feed_faults import FeedFaults
from soak.group import Group
from soak.nodes import MEMORY, RULES, JavaScriptNode, LibraryNode, PythonNode, SidecarNode
from soak.origin import Origin
from soak.parts import History

# The first two are never killed, so that a leak has time to show.
FLEET = {
    "node1": SidecarNode,
    "node2": LibraryNode,
    "node3": SidecarNode,
    "node4": LibraryNode,
    "node5": PythonNode,
    "node6": JavaScriptNode,
}
CALM = 5  # seconds between faults: past max_lag and the oracle's recovery_ms
REPLICATION_LAG = 10**9
# From the second quarter of the run to the last. Workers and connections start on demand.
ALLOWED_GROWTH = {"KiB": 1024, "descriptors": 3, "threads": 3}


def await_recovery(nodes, group):
    def recovered():
        for node in nodes:
            node.check()
        time.sleep(0.1)
        return all(node.healthy_at > since for node in nodes)

    wait_until(lambda: time.sleep(0.1) or group.is_whole(), timeout=120)
    since = now()
    wait_until(recovered)


def torment(faults, history, minutes):
    start = now()
    turns = []
    while now() - start < minutes * 60e9:
        turns = turns or faults.random.sample(faults.all(), len(faults.all()))
        fault = turns.pop()
        print(f"{(now() - start) / 1e9:5.0f} s  {fault.__name__[3:].replace('_', ' ')}", flush=True)
        epoch, begin = faults.group.epoch(), now()
        allowance = fault()
        await_recovery(faults.nodes, faults.group)
        if allowance and allowance["kind"] != "lost":
            history.record("fault", begin, **allowance)
        if faults.group.epoch() != epoch or allowance == {"kind": "lost"}:
            history.record("fault", begin - REPLICATION_LAG, kind="lost", healed=now())
        time.sleep(CALM)


def run(folder, arguments):
    """Returns what was wrong with the processes."""
    with contextlib.ExitStack() as stack:
        history = History(folder / "history")
        stack.callback(history.file.close)
        followed = int(bool(arguments.follow))
        history.write(RULES.format(memory=MEMORY, slack=arguments.slack, followed=followed))
        origin = Origin(stack, history, arguments.follow)
        group = Group(stack, folder, FLEET)
        nodes = [
            stack.enter_context(kind(user, folder, history, origin, group))
            for user, kind in FLEET.items()
        ]
        await_recovery(nodes, group)
        time.sleep(CALM)
        kind = FeedFaults if arguments.follow else Faults
        faults = kind(random.Random(arguments.seed), nodes, nodes[2:], group, origin)
        torment(faults, history, arguments.minutes)
        wrong = [f"{node.user} exited with {code}" for node in nodes if (code := node.stop())]
        return wrong + [problem for node in nodes[:2] for problem in growth(node)]


def growth(node):
    quarter = len(node.samples) // 4
    for what, allowed in ALLOWED_GROWTH.items():
        early, late = (
            statistics.median_low(sample[what] for sample in part)
            for part in (node.samples[quarter : 2 * quarter], node.samples[-quarter:])
        )
        print(f"{type(node).__name__}: {early} {what} in the second quarter, {late} in the last")
        if late > early + allowed:
            yield f"{node.user} grew from {early} to {late} {what}"


def count_reads(path):
    counts = collections.Counter()
    with path.open() as lines:
        for line in lines:
            if line.startswith("read "):
                source = re.search(r"source=(\w+)", line)
                level = source[1] if source else "unsaid"  # by a package's plain call
                counts["error" if "result=error" in line else level] += 1
                counts["stale"] += "stale=1" in line
    return counts


def judge(folder):
    histories = sorted(folder.rglob("history"))
    counts = collections.Counter()
    for path in histories:
        own = count_reads(path)
        who = "the sidecars" if path.parent == folder else path.parent.name
        print(f"reads of {who}:", ", ".join(f"{own[what]} {what}" for what in sorted(own)))
        if own["l1"] + own["l2"] <= 100:
            yield f"{who} gave too few cached answers to judge"
        counts += own
    if not all(counts[level] > 100 for level in ("l1", "l2", "origin")):
        yield "some level gave too few answers to judge it"
    sys.stdout.flush()
    if subprocess.run([BUILD / "tierce-oracle", *histories], check=False).returncode:
        yield "the oracle does not accept the history"


def main():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=20)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the faults")
    parser.add_argument("--slack", type=int, default=100, help="how late a timer may be, in ms")
    parser.add_argument("--keep", action="store_true", help="the history and logs of a good run")
    parser.add_argument(
        "--follow",
        action="store_const",
        const="persistent",
        help="send no invalidation: the sidecars follow the database, for the services too",
    )
    parser.add_argument(
        "--follow-temporary",
        action="store_const",
        const="temporary",
        dest="follow",
        help="the same with a temporary slot, so that each change of leader clears",
    )
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    folder = Path(tempfile.mkdtemp(prefix="tierce-soak-"))
    print(f"seed {arguments.seed}; the history and logs are in {folder}", flush=True)
    wrong = run(folder, arguments)
    wrong += judge(folder)
    if wrong:
        sys.exit("soak: " + "; ".join(wrong))
    print("soak: passed")
    if not arguments.keep:
        shutil.rmtree(folder)


main()
