"""examples/shop, run as its README says, on each database."""

import re
import shlex

from servers import ROOT, Sidecar, wait_until

HERE = ROOT / "examples/shop"
BY_HAND, FOLLOWED = (HERE / "README.md").read_text().split("\n## ")
PATIENT = "  main:\n    load_timeout: 20s\n"  # for a busy machine
CONFIG = (HERE / "tierce.yaml").read_text().replace("  main:\n", PATIENT)


def steps_of(text):
    """Each command of the sessions, with its output."""
    sessions = "".join(re.findall(r"```console\n(.*?)```", text, re.S))
    return re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", sessions, re.M)


def test_the_readme(database, tmp_path):
    database.execute((HERE / "schema.sql").read_text())
    steps = steps_of(BY_HAND)
    assert len(steps) == 8
    with Sidecar(tmp_path, CONFIG, env={"DATABASE_URL": database.url}) as sidecar:
        checked = sidecar.cli("check")
        assert checked.returncode == 0 and "warning" not in checked.stdout
        for command, output in steps:
            program, *arguments = shlex.split(command)
            if program == "sqlite3":
                database.execute(arguments[1])
            else:
                # The sum of integers is a decimal in MySQL.
                assert re.sub(r'"(\d+)"', r"\1", sidecar.cli(*arguments).stdout) == output


def test_the_readme_with_follow(postgres, tmp_path):
    postgres.execute((HERE / "schema.sql").read_text() + (HERE / "follow.sql").read_text())
    with Sidecar(tmp_path, CONFIG, env={"DATABASE_URL": postgres.url, "FOLLOW": "true"}) as sidecar:
        assert sidecar.cli("check").returncode == 0
        (read, before), (change, _), (again, after) = steps_of(FOLLOWED)
        wait_until(lambda: not sidecar.info()["feed_lapsed"])
        assert sidecar.cli(*shlex.split(read)[1:]).stdout == before
        postgres.execute(shlex.split(change)[-1])
        wait_until(lambda: sidecar.cli(*shlex.split(again)[1:]).stdout == after)
