"""Builds the programs that use other languages' Redis clients: the drivers here, and the examples.

Each function takes a folder of sources and returns a command. Node.js, Go and .NET come from
conda-forge, because Debian 12 lacks the versions that current clients need.
"""

import functools
import hashlib
import os
import shutil
import subprocess
import sys

import pytest
from servers import CACHE, ROOT, conda_program


def built(sources, *commands, env=None):
    """A copy of the files in `sources` under CACHE, in which `commands` have run once."""
    files = sorted(path for path in sources.iterdir() if path.is_file())
    contents = repr([commands, [(path.name, path.read_bytes()) for path in files]])
    folder = CACHE / "clients" / sources.relative_to(ROOT)
    stamp = folder / hashlib.sha256(contents.encode()).hexdigest()
    if not stamp.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for path in files:
            shutil.copy(path, folder)
        for command in commands:
            subprocess.run(command, cwd=folder, env={**os.environ, **(env or {})}, check=True)
        stamp.touch()
    return folder


def debian_python(sources, script):
    return [sys.executable, sources / script]


def python(sources, script):
    install = ["venv/bin/pip", "install", "-q", "-r", "requirements.txt"]
    folder = built(sources, [sys.executable, "-m", "venv", "venv"], install)
    return [folder / "venv/bin/python", folder / script]


def with_test_suites(sources, *packages):
    """A folder with a virtual environment, and each package's sources under sdist-NAME."""
    pins = dict(line.split("==") for line in (sources / "requirements.txt").read_text().split())
    commands = [[sys.executable, "-m", "venv", "venv"]]
    commands.append(["venv/bin/pip", "install", "-q", "-r", "requirements.txt"])
    for name in packages:
        download = ["download", "-q", "--no-deps", "--no-binary", name, f"{name}=={pins[name]}"]
        unpack = [f"{name}-{pins[name]}.tar.gz", "-C", f"sdist-{name}", "--strip-components=1"]
        commands += [
            ["venv/bin/pip", *download],
            ["mkdir", f"sdist-{name}"],
            ["tar", "-xf", *unpack],
        ]
    return built(sources, *commands)


def node(sources, script, *arguments):
    program = conda_program("nodejs", "node")
    install = [program, program.with_name("npm"), "install", "--no-audit", "--ignore-scripts"]
    return [program, built(sources, install) / script, *arguments]


def go(sources):
    build = [conda_program("go-nocgo", "go"), "build", "-buildvcs=false", "-o", "program"]
    return [built(sources, build, env={"CGO_ENABLED": "0"}) / "program"]


def java(sources, main, *arguments):
    download = ["mvn", "-B", "-q", "dependency:copy-dependencies"]
    folder = built(sources, download, ["javac", "-cp", "target/dependency/*", f"{main}.java"])
    return ["java", "-cp", f"{folder}:{folder}/target/dependency/*", main, *arguments]


def php(sources, script):
    return ["php", sources / script]


def ruby(sources, script):
    return ["ruby", sources / script]


def csharp(sources, main):
    dotnet = conda_program("dotnet-sdk", "../lib/dotnet/dotnet")
    build = [dotnet, "build", "--disable-build-servers", "-o", "out"]
    env = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    return [dotnet, built(sources, build, env=env) / "out" / f"{main}.dll"]


def parameters(**builders):
    """pytest parameters from name=(function, arguments...): each is a call that gives a command.
    C# is among them only with TIERCE_TEST_NUGET=1, for machines that reach NuGet."""
    return [
        pytest.param(
            functools.partial(*builder),
            id=name,
            marks=[] if builder[0] in (debian_python, php) else [pytest.mark.extended],
        )
        for name, builder in builders.items()
        if builder[0] is not csharp or os.environ.get("TIERCE_TEST_NUGET") == "1"
    ]
