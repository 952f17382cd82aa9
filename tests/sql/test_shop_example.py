"""examples/shop, run as its README says, on each database."""

import re
import shlex

from servers import ROOT, Sidecar

HERE = ROOT / "examples/shop"


def test_the_readme(database, tmp_path):
    database.execute((HERE / "schema.sql").read_text())
    config = (HERE / "tierce.yaml").read_text()
    config = config.replace("  main:\n", "  main:\n    load_timeout: 20s\n")  # for a busy machine
    sessions = "".join(re.findall(r"```console\n(.*?)```", (HERE / "README.md").read_text(), re.S))
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", sessions, re.M)
    assert len(steps) == 8
    with Sidecar(tmp_path, config, env={"DATABASE_URL": database.url}) as sidecar:
        checked = sidecar.cli("check")
        assert checked.returncode == 0 and "warning" not in checked.stdout
        for command, output in steps:
            program, *arguments = shlex.split(command)
            if program == "sqlite3":
                database.execute(arguments[1])
            else:
                # The sum of integers is a decimal in MySQL.
                assert re.sub(r'"(\d+)"', r"\1", sidecar.cli(*arguments).stdout) == output
