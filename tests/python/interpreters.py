"""Other Python processes that use the package of this build."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import clients
from servers import BUILD, PATIENCE

HERE = Path(__file__).parent
PACKAGE = BUILD / "python"
IS_SANITIZED = "TIERCE_SANITIZE:STRING=address" in (BUILD / "CMakeCache.txt").read_text()
SANITIZER = {}
if IS_SANITIZED:
    found = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True)
    # The interpreter leaves much unfreed at exit. Leaks are looked for by counting instead.
    SANITIZER = {
        "LD_PRELOAD": f"{found.strip()} libstdc++.so.6",  # greenlet throws C++ exceptions
        "PYTHONMALLOC": "malloc",
        "ASAN_OPTIONS": "detect_leaks=0",
    }


def environment(**more):
    path = os.pathsep.join(map(str, [PACKAGE, HERE, HERE.parent]))
    return {**os.environ, **SANITIZER, "PYTHONPATH": path, **more}


def run_script(source, *arguments, python=sys.executable, timeout=PATIENCE, **options):
    """What it prints. It must end well, and write no error."""
    done = subprocess.run(
        [python, "-c", textwrap.dedent(source), *map(str, arguments)],
        **{"env": environment(), "capture_output": True, "text": True, **options},
        timeout=timeout,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def frameworks():
    """The programs of a virtual environment with servers and frameworks, made on first use."""
    return clients.python(HERE / "frameworks", "")[0].parent
