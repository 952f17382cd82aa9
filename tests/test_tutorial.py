"""The tutorial's code is its program's, and its figures are what that program measures."""

import re
import subprocess

from databases import Sqlite
from servers import BUILD, ROOT

PAGE = (ROOT / "docs/tutorial.md").read_text()


def figures(text):
    rows = re.findall(r"^(\w[\w ]*?) +(\d+) -> (\d+)$", text, re.M)
    return {step: (int(before), int(after)) for step, before, after in rows}


def test_the_steps_are_in_the_program():
    steps = PAGE[: PAGE.index("## Writes")]
    source = (ROOT / "examples/tutorial.c").read_text()
    lines = "".join(re.findall(r"```c\n(.*?)```", steps, re.S)).splitlines()
    assert len(lines) > 7
    assert [line for line in lines if line not in source] == []


def test_the_figures(redis_server, tmp_path):
    database = Sqlite(tmp_path)
    database.execute(re.search(r'sqlite3 shop.db "(.*?)"', PAGE, re.S)[1])
    command = [BUILD / "example-tutorial", database.url, redis_server.url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    measured, written = figures(done.stdout), figures(PAGE)
    assert len(written) == 7 and list(measured) == list(written)
    for step, (before, after) in written.items():
        if step in ("key filter", "jitter"):  # these two draw random numbers
            assert measured[step][0] == before and measured[step][1] < before / 8
        else:
            assert measured[step] == (before, after), step
