"""What the pages of figures share."""

import datetime
import os
import platform
import re
import subprocess
import textwrap
from pathlib import Path

from suite.rows import BENCH, Row

ROOT = BENCH.parent
HEADINGS = ["Work", "Tierce", "Beside", "Theirs", "Lead", "Target"]


def first_line(*command: str) -> str:
    return subprocess.check_output(command, text=True).splitlines()[0]


def machine(*versions: str) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    redis = re.findall(r"v=(\S+)", first_line("redis-server", "--version"))[0]
    return (
        f"Measured on {datetime.date.today()} with {len(os.sched_getaffinity(0))} cores of "
        f"{models[0] if models else platform.machine()}, Linux {platform.release().split('-')[0]}, "
        f"Redis {redis} on loopback, {', '.join(versions)}."
    )


def paragraph(text: str) -> str:
    """It breaks lines only at spaces, since a break inside a link spoils it."""
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def markdown(lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines).replace("MISSED", "**missed**")


def table(rows: list[Row]) -> str:
    columns = len(HEADINGS) - (not any(row.target for row in rows))
    lines = [HEADINGS, ["---", "--:", "---", "--:", "--:", "---"], *(row.cells() for row in rows)]
    return markdown([cells[:columns] for cells in lines])


def replace_part(file: Path, marker: str, blocks: list[str]) -> None:
    """Replaces what stands between that comment and the next that says "end"."""
    text, begin = file.read_text(), f"<!-- {marker}: begin -->"
    start = text.index(begin) + len(begin)
    end = text.index("<!-- end -->", start)
    file.write_text("\n\n".join([text[:start], *blocks, text[end:]]))
