"""Drives rules_probe.c: the rules of a feed, without the feed."""

import contextlib
import json
import subprocess

import pytest
from servers import BUILD
from sql_probe import Failure

ACTIONS = {"key": 1, "lookup": 2, "clear": 3, "ignore": 4}


def space_options(name, space):
    """A space is a query with an int id, or is written as in tierce.yaml."""
    space = {"id": "int", "query": space} if isinstance(space, str) else dict(space)
    if isinstance(space.get("id"), list):
        space["id"] = [part.split() for part in space["id"]]
    changes = []
    for table, rule in space.get("changes", {}).items():
        [(action, text)] = rule.items() if isinstance(rule, dict) else [(rule, None)]
        changes.append([table, ACTIONS.get(action, 9), text])
    return space | {"name": name, "changes": changes}


class Rules:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([BUILD / "rules-probe"], text=True, **pipes)

    def __call__(self, *command):
        print(json.dumps(command), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        if isinstance(reply, dict) and "error" in reply:
            raise Failure(reply["error"])
        return reply

    def open(self, url, spaces, /, **options):
        listed = [space_options(name, space) for name, space in spaces.items()]
        self.hash = self("open", url, {"origin": "main", "spaces": listed} | options)

    def derive(self):
        book = self("derive")
        self.rules, self.refusals, self.depth = book["rules"], book["refusals"], book["depth"]
        self.first_fingerprint, self.fingerprints = book["fingerprint"], book["fingerprints"]
        return self

    def summary(self, space):
        """As in "brand lookup(id); product key(id)", or with "/2" for the first two parts."""
        words = []
        for rule in self.rules:
            columns = f"({', '.join(rule['columns'])})" if rule["kind"] != "clear" else ""
            parts = f"/{rule['parts']}" if rule["kind"] == "lookup" and rule["parts"] > 1 else ""
            if rule["space"] == space:
                words.append(f"{rule['table']} {rule['kind']}{columns}{parts}")
        return self.refusals.get(space) or "; ".join(sorted(words))

    def fingerprint(self):
        return self("fingerprint", 1)[0]

    def change(self, table_id, row):
        """A set of (space, "key", "prefix" or "space", id)."""
        return set(map(tuple, self("change", table_id, row)))

    def check(self):
        """The first error or None, the report, and the SQL in it."""
        error, report = self("check")
        lines = report.splitlines(keepends=True)
        return error, report, "".join(line[4:] for line in lines if line.startswith("    "))

    def close(self):
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0


@pytest.fixture
def rules():
    with contextlib.ExitStack() as stack:

        def open_rules(url, spaces, /, **options):
            probe = stack.enter_context(contextlib.closing(Rules()))
            probe.open(url, spaces, **options)
            return probe

        yield open_rules
