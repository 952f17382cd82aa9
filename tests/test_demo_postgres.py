"""The demo with --postgres."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from demos import staying, try_line
from servers import BUILD, wait_until


@pytest.fixture
def scratch():
    """Outside pytest's folders, which the server's user may not enter."""
    with tempfile.TemporaryDirectory(prefix="a b%") as folder:
        os.chmod(folder, 0o711)
        yield Path(folder)
        assert not os.listdir(folder)


def check_story(output):
    pattern = r"GET +(.*)\n +was +(.*)\n +SQL .*\n +now +(.*)\n +on (both nodes|node 2)"
    changes = {key: rest for key, *rest in re.findall(pattern, output)}
    assert len(changes) == 7 and "warning" not in output.split("Plain SQL")[0]
    assert changes["takings:1:2024-03-02"] == ["2650", "1600", "both nodes"]
    assert changes["product:1:POT-1"][:2] == [
        "no such row",
        '{"id":4,"name":"Teapot","price":2400}',
    ]
    assert '"brand":"Beech"' in changes["product-page:1:TEA:50%"][1]
    assert '"available":11' in changes["product-page:1:MUG-1"][1]
    status = output.split("$ tierce status")[1]
    assert re.search("leader +this node", status) and not re.search("clears +start", status)
    assert re.search("read +transactions [1-9]", status)


def test_plain_sql_reaches_two_sidecars_which_stay(scratch):
    with staying(["--postgres"], scratch, "Read it") as output:
        check_story(output)
        assert '"price":950' in try_line(output, "Read it")
        try_line(output, "Change a row")
        wait_until(lambda: '"price":1000' in try_line(output, "Read it"))
        server = int(next(scratch.rglob("postmaster.pid")).read_text().split()[0])
    assert not Path(f"/proc/{server}").exists()


@pytest.mark.extended
def test_it_ends_by_itself(scratch):
    env = os.environ | {"TMPDIR": str(scratch)}
    check_story(subprocess.check_output([BUILD / "tierce-demo", "--postgres"], text=True, env=env))


def test_it_takes_no_trace():
    command = [BUILD / "tierce-demo", "--postgres", "--trace", "-"]
    assert subprocess.run(command, capture_output=True).returncode == 2
