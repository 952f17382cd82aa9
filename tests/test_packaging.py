"""The README's C example builds outside the checkout in three ways, and the packages work."""

import os
import re
import shlex
import shutil
import sqlite3
from pathlib import Path

import pytest
from servers import BUILD, ROOT, Server, free_port, run, sanitizer_flags, tierce

EXAMPLE = re.search(r"```c\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.S)[1]
INSTALL_PAGE = (ROOT / "docs/install.md").read_text()
LIBRARY_NEEDS = ["libevent_core", "hiredis", "libssl", "libcrypto", "libxxhash"]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder])
    return {path.name.split("_")[0]: path for path in folder.glob("*.deb")}


@pytest.fixture(scope="module")
def root(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    for package in packages.values():
        run(["dpkg-deb", "--extract", package, folder])
    return folder


def depends(package):
    return {part.split()[0] for part in run(["dpkg-deb", "--field", package, "Depends"]).split(",")}


def files(package):
    rows = (row.split() for row in run(["dpkg-deb", "--contents", package]).splitlines())
    return {row[5][1:]: row[0] for row in rows if not row[0].startswith("d")}


def assert_example_runs(program, redis_server, **environment):
    output = run([program], env={"REDIS_URL": redis_server.url, **environment})
    assert output == '{"id":123,"status":"paid"}\n'
    assert redis_server.client()("XLEN", "tierce:{log}:entries") > 1


def build_project(folder, containing, *settings, **environment):
    """Builds the example with that CMake block of the install page."""
    blocks = re.findall(r"```cmake\n(.*?)```", INSTALL_PAGE, re.S)
    block = next(block for block in blocks if containing in block)
    (folder / "main.c").write_text(EXAMPLE)
    start = "cmake_minimum_required(VERSION 3.21)\nproject(shop C)\nadd_executable(shop main.c)\n"
    (folder / "CMakeLists.txt").write_text(start + block)
    run(["cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build", *settings], env=environment)
    run(["cmake", "--build", folder / "build"])
    return folder / "build/shop"


def test_each_package_holds_and_needs_only_its_part(packages):
    assert set(packages) == {"libtierce0", "libtierce-sql0", "libtierce-dev", "tierce"}
    contents = {name: files(path) for name, path in packages.items()}
    paths = [path for content in contents.values() for path in content]
    assert len(paths) == len(set(paths))
    assert all(f"/usr/share/doc/{name}/copyright" in contents[name] for name in packages)
    assert any(path.endswith("/libtierce.so.0") for path in contents["libtierce0"])
    assert "/usr/include/tierce-sql.h" in contents["libtierce-dev"]
    assert contents["tierce"]["/etc/tierce/environment"] == "-rw-------"
    conffiles = run(["dpkg-deb", "--info", packages["tierce"], "conffiles"]).split()
    assert sorted(conffiles) == sorted(path for path in paths if path.startswith("/etc/"))

    needs = " ".join(depends(packages["libtierce0"]))
    assert "libhiredis" in needs
    assert not re.search("sqlite|libpq|maria|yaml|jansson", needs)
    assert {"libtierce0", "libpq5"} <= depends(packages["libtierce-sql0"])
    assert {"libyaml-0-2", "libsqlite3-0"} <= depends(packages["tierce"])


def test_the_example_with_pkg_config_from_the_packages(root, redis_server, tmp_path):
    libraries = next(root.rglob("libtierce.so")).parent
    path = str(libraries / "pkgconfig")
    flags = run(["pkg-config", "--cflags", "--libs", "tierce"], env={"PKG_CONFIG_PATH": path})
    assert str(root) in flags
    (tmp_path / "main.c").write_text(EXAMPLE)
    run(["cc", *sanitizer_flags(), "main.c", *shlex.split(flags), "-o", "shop"], cwd=tmp_path)
    assert_example_runs(tmp_path / "shop", redis_server, LD_LIBRARY_PATH=str(libraries))


def test_the_example_with_find_package_from_the_packages(root, redis_server, tmp_path):
    settings = [f"-DCMAKE_PREFIX_PATH={root}/usr", f"-DCMAKE_C_FLAGS={' '.join(sanitizer_flags())}"]
    assert_example_runs(build_project(tmp_path, "find_package", *settings), redis_server)


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=pytest.mark.extended)])
def test_the_example_with_fetch_content_and_only_the_librarys_dependencies(
    redis_server, tmp_path, compiler
):
    repository, project, known = (tmp_path / name for name in ("tierce", "shop", "pkgconfig"))
    for folder in ("cmake", "include", "src"):
        shutil.copytree(ROOT / folder, repository / folder)
    shutil.copy(ROOT / "CMakeLists.txt", repository)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init", "-b", "main"], ["add", "."], [*author, "commit", "-m", "Copy"]):
        run(["git", *step], cwd=repository, env={"GIT_CONFIG_GLOBAL": os.devnull})
    known.mkdir()
    for name in LIBRARY_NEEDS:
        shutil.copy(
            Path(run(["pkg-config", "--variable=pcfiledir", name]).strip(), f"{name}.pc"), known
        )
    project.mkdir()
    settings = [f"-DTIERCE_URL=file://{repository}", "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON"]
    program = build_project(
        project, "FetchContent", *settings, CC=compiler, PKG_CONFIG_LIBDIR=str(known)
    )
    assert_example_runs(program, redis_server)


class Service(Server):
    """The unit's command, with the scratch root in place of /."""

    READY = "ready for connections"

    def __init__(self, root, folder, config, env):
        port = free_port()
        config = config.replace(":6380", f":{port}").replace(":9380", f":{free_port()}")
        (folder / "tierce.yaml").write_text(config.replace("/var/lib/tierce", "state"))
        unit = (root / "usr/lib/systemd/system/tierce.service").read_text()
        *command, path = re.search(r"^ExecStart=/(.*)", unit, re.M)[1].split()
        assert (root / path[1:]).is_file()
        super().__init__(folder, [root / command[0], *command[1:], "tierce.yaml"], port, env)


def test_the_sample_config_serves_as_it_is(root, tmp_path):
    with Service(root, tmp_path, (root / "etc/tierce/tierce.yaml").read_text(), {}) as service:
        assert service.client().pipeline([("SET", "report:7", "a"), ("GET", "report:7")])[1] == b"a"
        assert service.stop() == 0


def test_the_installed_sidecar_reads_through_a_sqlite_file(root, redis_server, tmp_path):
    database = sqlite3.connect(tmp_path / "shop.db")
    database.executescript("CREATE TABLE orders AS SELECT 7 AS id, 'paid' AS status, 19 AS total")
    database.close()
    config = re.sub(r"^#(?! \w| /)", "", (root / "etc/tierce/tierce.yaml").read_text(), flags=re.M)
    config = config.replace("redis://127.0.0.1:6379", redis_server.url)
    variables = {"DATABASE_URL": "sqlite:shop.db", "ADMIN_TOKEN": "token"}
    with Service(root, tmp_path, config, variables) as service:
        assert service.client()("GET", "order:7") == b'{"id":7,"status":"paid","total":19}'
        assert service.client()("GET", "order:8") is None
        assert service.stop() == 0


def test_the_man_page_has_every_command_and_option(root):
    page = run(["zcat", root / "usr/share/man/man1/tierce.1.gz"]).replace("\\-", "-")
    assert tierce("--version").stdout.split()[1] in page
    commands = re.findall(r"^  (\w+) ", tierce("--help").stdout, re.M)
    assert "serve" in commands
    for command in commands:
        heading = re.search(rf"^(\.BI? |\\fB){command}\b.*", page, re.M)
        assert heading, command
        own = set(re.findall(r"--\w+", tierce(command, "--help").stdout))
        if command != "drill":
            assert set(re.findall(r"--\w+", heading[0])) == own - {"--config", "--json", "--help"}
