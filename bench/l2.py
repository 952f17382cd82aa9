"""Reads that miss L1 and hit Redis. Arguments choose parts: blocking, async, cluster."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("TIERCE_BUILD", HERE.parent / "build"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tierce"


def main() -> None:
    parts = sys.argv[1:]
    peer = CACHE / "rueidis-peer"
    if not parts or "async" in parts:
        if not shutil.which("go"):
            sys.exit("the async part needs Go, to build rueidis; the others are blocking, cluster")
        if subprocess.call(["go", "build", "-o", peer, "."], cwd=HERE / "peers/rueidis"):
            sys.exit("cannot build the rueidis peer")
    program = str(BUILD / "bench-l2")
    os.execve(program, [program, *parts], os.environ | {"TIERCE_RUEIDIS": str(peer)})


if __name__ == "__main__":
    main()
