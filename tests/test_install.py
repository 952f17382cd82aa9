"""What `cmake --install` leaves is enough to build a program, in each of the usual ways."""

import re
import shlex

import pytest
from databases import Sqlite
from servers import BUILD, ROOT, run, sanitizer_flags

PROGRAM = r"""
#include <stdio.h>
#include <tierce.h>

static int load(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)user;
    return tierce_load_value(load, id, id_len);
}

int main(void) {
    tierce *cache;
    tierce_space *space;
    tierce_space_options options = TIERCE_INIT(tierce_space_options);
    options.load = load;
    static tierce_value value;
    if (tierce_open(&cache, NULL) || tierce_space_open(&space, cache, "echo", &options) ||
        tierce_get(space, "hello", 5, &value))
        return 1;
    printf("%s from %s\n", value.data, tierce_source_name(value.source));
    tierce_value_free(&value);
    return tierce_close(cache);
}
"""

PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(user C)
find_package(tierce 0.1 REQUIRED)
add_executable(shared main.c)
target_link_libraries(shared tierce::tierce)
add_executable(static main.c)
target_link_libraries(static tierce::tierce-static)
"""

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after the installation, which must therefore name no absolute path of its own."""
    folder = tmp_path_factory.mktemp("install")
    run(["cmake", "--install", BUILD, "--prefix", folder / "first"])
    return (folder / "first").rename(folder / "prefix")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libtierce.so")).parent


def pkg_config(libraries, *arguments):
    path = str(libraries / "pkgconfig")
    return shlex.split(run(["pkg-config", *arguments, "tierce"], env={"PKG_CONFIG_PATH": path}))


def assert_runs(program, libraries, shared):
    assert run([program], env={"LD_LIBRARY_PATH": str(libraries)}) == "hello from origin\n"
    assert ("libtierce.so" in run(["readelf", "--dynamic", program])) == shared


@pytest.mark.parametrize(
    ("compiler", "source", "shared"),
    [
        (["cc", "-std=c11"], "main.c", True),
        (["cc", "-std=c11"], "main.c", False),
        (["c++", "-std=c++11"], "main.cpp", True),
    ],
)
def test_a_program_builds_with_pkg_config(libraries, tmp_path, compiler, source, shared):
    (tmp_path / source).write_text(PROGRAM)
    flags = pkg_config(libraries, "--cflags", "--libs", *([] if shared else ["--static"]))
    if not shared:
        flags[flags.index("-ltierce")] = "-l:libtierce.a"
    run(
        [
            *compiler,
            *STRICT,
            *sanitizer_flags(),
            tmp_path / source,
            *flags,
            "-o",
            tmp_path / "program",
        ]
    )
    assert_runs(tmp_path / "program", libraries, shared)


def test_a_program_builds_with_find_package(prefix, libraries, tmp_path):
    (tmp_path / "main.c").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={' '.join(sanitizer_flags())}"]
    run(["cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", *settings])
    run(["cmake", "--build", tmp_path / "build"])
    assert_runs(tmp_path / "build/shared", libraries, shared=True)
    assert_runs(tmp_path / "build/static", libraries, shared=False)


def defined_names(*arguments):
    lines = run(["nm", "--defined-only", "--extern-only", "--portability", *arguments]).splitlines()
    return {line.split()[0] for line in lines if " " in line and not line.startswith("__")}


def test_exactly_the_functions_of_the_headers_are_exported(prefix, libraries):
    text = "".join(
        (prefix / "include" / name).read_text() for name in ("tierce.h", "tierce-feed.h")
    )
    header = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
    declared = set(re.findall(r"\b(tierce_\w+)\(", header))
    assert defined_names("--dynamic", libraries / "libtierce.so") == declared


def test_the_static_library_takes_no_name_outside_its_prefix(libraries):
    names = defined_names(libraries / "libtierce.a")
    assert "tierce_get" in names
    # GCC adds some with dots for its debug information, which no program can spell.
    assert {name for name in names if name.isidentifier() and name[:7] != "tierce_"} == set()


def test_the_library_links_no_database_driver_or_parser(libraries):
    needed = re.findall(
        r"NEEDED.*\[(.*)\]", run(["readelf", "--dynamic", libraries / "libtierce.so"])
    )
    assert needed
    assert not [name for name in needed if re.search("sqlite|pq|maria|yaml|jansson", name)]


def test_the_sql_library_exports_only_public_names():
    symbols = run(["nm", "-D", "--defined-only", "--format=posix", BUILD / "libtierce-sql.so"])
    names = [line.split()[0] for line in symbols.splitlines() if line.split()[1] in "TD"]
    assert "tierce_sql_open" in names
    assert all(name.startswith("tierce_sql_") for name in names)


@pytest.mark.extended
def test_an_install_with_one_driver_builds_the_example(tmp_path):
    build, prefix, app = (tmp_path / name for name in ("build", "prefix", "app"))
    off = [f"-DTIERCE_{part}=OFF" for part in ("PROGRAM", "POSTGRES", "MYSQL")]
    run(["cmake", "-S", ROOT, "-B", build, "-GNinja", "-DCMAKE_BUILD_TYPE=Debug", *off])
    run(["cmake", "--build", build])
    run(["cmake", "--install", build, "--prefix", prefix])

    source = ROOT / "examples" / "orders.c"
    app.mkdir()
    (app / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(app C)
        find_package(tierce REQUIRED)
        foreach(library tierce-sql tierce-sql-static)
          add_executable(with-${{library}} {source})
          target_link_libraries(with-${{library}} tierce::${{library}})
        endforeach()""")
    run(["cmake", "-S", app, "-B", app, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}"])
    run(["cmake", "--build", app])
    (packages,) = prefix.glob("**/pkgconfig")
    env = {"PKG_CONFIG_PATH": str(packages), "LD_LIBRARY_PATH": str(packages.parent)}
    flags = run(["pkg-config", "--cflags", "--libs", "tierce-sql"], env=env).split()
    run(["cc", source, *flags, "-o", app / "with-pkg-config"])

    sqlite = Sqlite(tmp_path)
    sqlite.execute("CREATE TABLE orders AS SELECT 7 AS id, 'paid' AS status, 3 AS total")
    for way in ("tierce-sql", "tierce-sql-static", "pkg-config"):
        answer = run([app / f"with-{way}", sqlite.url], input="7\n", env=env)
        assert answer == '{"id":7,"status":"paid","total":3} from origin\n'
    with pytest.raises(RuntimeError, match="no driver for postgres://"):
        run([app / "with-tierce-sql", "postgres://127.0.0.1:1/shop"], input="")
