"""CMake names what a system lacks, and the Debian package that has it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from servers import ROOT

LIBRARY = {"libevent-dev", "libhiredis-dev", "libssl-dev", "libxxhash-dev"}
LOADERS = {"libsqlite3-dev", "libpq-dev", "libjansson-dev", "libmariadb-dev"}
LIBRARY_ONLY = ["-DTIERCE_SQL=OFF", "-DTIERCE_PROGRAM=OFF"]


@pytest.fixture
def modules(tmp_path):
    """A folder of links to this system's pkg-config files. CMake sees no others."""
    folder = tmp_path / "pkgconfig"
    folder.mkdir()
    path = subprocess.check_output(["pkg-config", "--variable=pc_path", "pkg-config"], text=True)
    files = {
        file.name: file for part in path.strip().split(":") for file in Path(part).glob("*.pc")
    }
    for name, file in files.items():
        (folder / name).symlink_to(file)
    return folder


def complaint(modules, *settings, **environment):
    command = ["cmake", "-GNinja", "-S", ROOT, "-B", modules.with_name("build"), *settings]
    environment = os.environ | {"PKG_CONFIG_LIBDIR": str(modules), **environment}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.stderr.count("CMake Error") == bool(done.returncode), done.stderr
    return done.stderr if done.returncode else None


def packages_in(text):
    return set(re.search("needs these packages, .*Debian: (.*)", text)[1].split())


def installed_by_dev_build():
    lines = re.findall("^build: (.*)", (ROOT / "packages.txt").read_text(), re.M)
    return set(" ".join(lines).split())


def test_each_part_asks_for_all_of_its_packages_at_once(tmp_path):
    none = tmp_path / "none"
    assert packages_in(complaint(none)) == LIBRARY | LOADERS | {"libyaml-dev"}
    assert packages_in(complaint(none, "-DTIERCE_PROGRAM=OFF")) == LIBRARY | LOADERS
    assert packages_in(complaint(none, *LIBRARY_ONLY)) == LIBRARY


def test_dev_installs_whatever_cmake_asks_for(tmp_path):
    settings = ["-DTIERCE_DEVELOPER=ON", f"-DPython_EXECUTABLE={sys.executable}"]
    asked = packages_in(complaint(tmp_path / "none", *settings))
    assert {"libcmocka-dev", "liblua5.1-0-dev", "libuv1-dev"} < asked
    assert asked <= installed_by_dev_build()


def test_dev_installs_what_the_python_package_needs_as_the_readme_says():
    page = (ROOT / "docs/install.md").read_text()
    needed = re.search("^## Python$.*?apt-get install (.*?)$", page, re.M | re.S)[1].split()
    assert "python3-venv" in needed
    assert set(needed) <= installed_by_dev_build()


def test_only_what_is_missing_is_named_and_the_advice_works(modules):
    (modules / "libmariadb.pc").unlink()
    (modules / "yaml-0.1.pc").rename(modules / "away")
    text = complaint(modules)
    assert packages_in(text) == {"libmariadb-dev", "libyaml-dev"}
    (modules / "away").rename(modules / "yaml-0.1.pc")
    assert complaint(modules, re.search(r"libmariadb-dev\).*(-D\S+)", text)[1]) is None


def test_a_library_that_is_too_old_is_named_with_the_version(modules):
    (modules / "libpq.pc").unlink()
    (modules / "libpq.pc").write_text("Name: libpq\nDescription: old\nVersion: 13.9\n")
    assert "libpq>=14 (libpq-dev)" in complaint(modules)


def test_missing_tools_and_headers_are_named(modules):
    nothing_to_find = [f"-DCMAKE_FIND_ROOT_PATH={modules}"] + [
        f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("INCLUDE", "LIBRARY")
    ]
    absent = ["-DPKG_CONFIG_EXECUTABLE=/none", "-DPython_EXECUTABLE=/none"]
    text = complaint(modules, "-DTIERCE_DEVELOPER=ON", *nothing_to_find, *absent, CXX="/none")
    assert {"pkg-config", "python3-dev", "libnode-dev", "g++"} <= packages_in(text)
    assert "libssl.a (libssl-dev)" in text


def test_another_system_is_told_in_one_line(modules):
    text = complaint(modules, "-DCMAKE_SYSTEM_NAME=FreeBSD")
    assert re.search("Tierce needs Linux with glibc 2.32 or later: .*Alpine", text)
