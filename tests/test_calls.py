"""No file of the library or of the sidecar calls, however indirectly, one that calls it."""

import graphlib
import json
import subprocess
from pathlib import Path

import pytest
from test_tree import BUILD, ROOT


def objects_of(target):
    """Each source file of the target that is under src/, with its object file."""
    found = {}
    for unit in json.loads((BUILD / "compile_commands.json").read_text()):
        words = unit["command"].split()
        output = words[words.index("-o") + 1]
        if f"/{target}.dir/" in output and Path(unit["file"]).is_relative_to(ROOT / "src"):
            found[str(Path(unit["file"]).relative_to(ROOT))] = Path(unit["directory"]) / output
    return found


def symbols(path, option):
    command = ["nm", "--extern-only", "--format=just-symbols", option, path]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


def uses_of(objects):
    """For each file, the others whose functions or data it names, and one such name."""
    homes = {
        name: file for file, path in objects.items() for name in symbols(path, "--defined-only")
    }
    return {
        file: {homes[name]: name for name in symbols(path, "--undefined-only") if name in homes}
        for file, path in objects.items()
    }


def first_cycle(uses):
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        files = error.args[1][::-1]
        return [f"{a} uses {uses[a][b]} of {b}" for a, b in zip(files, files[1:], strict=False)]
    return []


@pytest.mark.parametrize("target", ["tierce-objects", "tierce-server"])
def test_calls_point_one_way(target):
    uses = uses_of(objects_of(target))
    assert sum(map(len, uses.values())) > 50
    assert first_cycle(uses) == []


def test_a_cycle_would_be_found(tmp_path):
    objects = {}
    for name, callee in {"a": "b", "b": "c", "c": "a"}.items():
        source = f"void {callee}(void); void {name}(void) {{ {callee}(); }}"
        objects[name] = tmp_path / f"{name}.o"
        command = ["cc", "-flto", "-xc", "-c", "-", "-o", objects[name]]
        subprocess.run(command, input=source, text=True, check=True)
    assert sorted(first_cycle(uses_of(objects))) == [
        "a uses b of b",
        "b uses c of c",
        "c uses a of a",
    ]
