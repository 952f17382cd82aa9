"""A short soak, so that the long one keeps working."""

import subprocess
import sys

import pytest
from servers import ROOT


@pytest.mark.extended
@pytest.mark.parametrize(
    "mode",
    [["--seed", "1"], ["--follow", "--seed", "595"]],  # which begins with the leader's faults
    ids=["del", "follow"],
)
def test_half_a_minute_of_faults(mode):
    command = [sys.executable, "-m", "soak", "0.5", "--slack", "1000", *mode]
    done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "violations=0 " in done.stdout
