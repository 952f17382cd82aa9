"""What must hold of the tree itself."""

import re
import subprocess

import pytest
from servers import BUILD, ROOT

LIBRARY = ["base", "options", "store", "redis", "core", "net", "runtime", "binding"]
USERS = ["base", "sql", "lab", "drill", "server", "cli"]
CORE_USES = {
    "shared": [],
    "origin": ["shared"],
    "log": ["shared"],
    "filter": ["shared", "origin", "log"],
    "read": ["shared", "origin", "log", "filter"],
    "write": ["shared", "log", "filter", "read"],
}


@pytest.mark.parametrize("page", ["options", "metrics"])
def test_reference_page_matches_its_table(page):
    command = [BUILD / "tierce-reference", page]
    written = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert (ROOT / f"docs/{page}.md").read_text() == written, (
        f"run: build/tierce-reference {page} > docs/{page}.md"
    )


def test_includes_point_one_way():
    wrong = []
    for path in (ROOT / "src").rglob("*.[ch]"):
        folder = path.relative_to(ROOT / "src").parts[0]
        order = LIBRARY if folder in LIBRARY else USERS
        for included in re.findall(r'#include "(\w+)/', path.read_text()):
            if included not in order[: order.index(folder) + 1]:
                wrong.append(f"{path} includes {included}/")
    assert not wrong


def test_the_parts_of_the_core_keep_to_themselves():
    wrong = []
    for path in (ROOT / "src").rglob("*.[ch]"):
        own = path.parent.name if path.parent.parent.name == "core" else None
        for part, header in re.findall(r'#include "core/(\w+)/(\w+)', path.read_text()):
            is_public = part == "shared" or header == part
            if part != own and not (is_public and (not own or part in CORE_USES[own])):
                wrong.append(f"{path} includes {part}/{header}.h")
    assert not wrong


def test_the_architecture_page_names_functions_where_they_are():
    page = (ROOT / "docs/architecture.md").read_text()
    places = re.findall(r"((?:`\w+`(?: and )?)+) in \[[^]]+\]\(\.\./([^)]+)\)", page)
    assert len(places) > 10
    for names, file in places:
        for name in re.findall(r"`(\w+)`", names):
            assert re.search(rf"^\w.* \*?{name}\(", (ROOT / file).read_text(), re.MULTILINE), name
