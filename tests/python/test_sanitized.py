"""Runs this folder under AddressSanitizer. conftest.py collects it only for such a build."""

import subprocess
import sys

from interpreters import HERE, environment


def test_the_package_is_clean_under_the_sanitizers():
    command = [sys.executable, "-m", "pytest", "-q", "--capture=sys", HERE]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
