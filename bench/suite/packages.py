"""What the benchmarks of the packages for Python and Node share."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from suite import page
from suite.rows import Row, Section
from suite.runs import Runs, Suite
from suite.served import scratch, start_redis


@dataclass
class Package:
    language: str
    sections: dict[str, tuple[str, str]]  # the title and the method
    # Given a section and Redis's URL, this command prints each row's fields as a line of JSON.
    command: Callable[[], list[str]]
    environment: dict[str, str]
    method: list[str]
    peer_versions: str

    def measure(self, section: str, _: Path) -> Iterator[Row]:
        with scratch() as (stack, folder):
            command = [*self.command(), section, start_redis(stack, folder).url]
            env = os.environ | self.environment
            with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
                yield from (Row(*json.loads(line)) for line in process.stdout or ())
        if process.returncode:
            raise RuntimeError(f"it ended with {process.returncode}")

    def write_page(self, runs: dict[str, Runs]) -> None:
        version = page.first_line(self.command()[0], "--version").split()[-1].lstrip("v")
        machine = page.machine(f"{self.language} {version}", self.peer_versions)
        blocks = [f"# Speed in {self.language}", *self.method, machine]
        for name, (title, method) in self.sections.items():
            rows = [row for row in runs[name][-1] if isinstance(row, Row)]
            blocks += [f"## {title}", method, page.table(rows)]
        filled = [block if block[0] == "|" else page.paragraph(block) for block in blocks]
        file = page.ROOT / "docs" / f"{self.language.lower()}-performance.md"
        file.write_text("\n\n".join(filled) + "\n")
        print(f"\nWrote {file.relative_to(page.ROOT)}")

    def suite(self) -> Suite:
        sections = {
            name: Section(title, method, partial(self.measure, name))
            for name, (title, method) in self.sections.items()
        }
        return Suite(self.language.lower(), sections, self.write_page)
