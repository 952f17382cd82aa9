"""The demo, and the C example beside it."""

# ruff: noqa: F401, F811 (imported fixtures)
import os
import re
import subprocess

import pytest
from databases import sqlite
from servers import BUILD

KEYS = ["7", "007", "a b", 'Zoë "🙂" \\', "'; DROP TABLE products; --", "x" * 1024]
CLEAN = "".join(f"{key}\n" for key in [*KEYS, *KEYS, "7", "7"])


@pytest.fixture
def demo(tmp_path_factory):
    def run(*arguments, keys=b"", **variables):
        scratch = tmp_path_factory.mktemp("scratch")
        done = subprocess.run(
            [BUILD / "tierce-demo", *arguments],
            input=keys,
            capture_output=True,
            env=os.environ | {"TMPDIR": str(scratch)} | variables,
            timeout=300,
        )
        assert not list(scratch.iterdir())
        return done.returncode, done.stdout.decode(), done.stderr.decode(errors="replace")

    return run


def count(output, label):
    return int(re.search(rf"{label}:? +([\d,]+)", output)[1].replace(",", ""))


def test_reads_pass_through_all_three_levels(demo):
    code, output, errors = demo()
    assert code == 0, errors
    levels = [count(output, level) for level in ("L1 memory", "L2 Redis", "L3 database")]
    assert sum(levels) == count(output, "Values checked against it") == 500_000
    assert levels[0] > 480_000 and levels[1] > 0
    assert levels[2] == count(output, "Queries at the database") >= count(output, "products")
    assert "node 2 had the new one" in output


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", " \t\n\n \n  "),
    ],
    ids=["clean", "no-last-newline", "windows", "old-mac", "spaced"],
)
def test_a_trace_is_read_as_people_save_it(text, demo, tmp_path):
    (tmp_path / "keys").write_bytes(text.encode())
    for code, output, errors in (
        demo("--trace", tmp_path / "keys"),
        demo("--trace", "-", keys=text.encode()),
    ):
        assert code == 0, errors
        assert count(output, "products") == len(KEYS)
        assert count(output, "Values checked against it") == 2 * len(KEYS) + 2


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        (b"", "standard input has no keys"),
        (b"\xef\xbb\xbf\r\n \r\n", "standard input has no keys"),
        (b"1\r\n\r\n" + b"x" * 1025, ":3: the id has 1025 bytes"),
        (b"x" * 10**6, ":1: too long"),
        (b"1\nJos\xe9\n", ":2: this is not UTF-8"),
        ("1\n2\n".encode("utf-16"), "save it as UTF-8"),
    ],
    ids=["empty", "blank", "long", "endless", "latin-1", "utf-16"],
)
def test_a_wrong_trace_is_refused_with_its_line(keys, error, demo):
    code, output, errors = demo("--trace", "-", keys=keys)
    assert (code, output) == (1, "")
    assert error in errors


def test_what_is_missing_is_named(demo, tmp_path):
    assert "No such file" in demo("--trace", tmp_path / "none")[2]
    assert "Is a directory" in demo("--trace", tmp_path)[2]
    code, _, errors = demo("--trace", "-", keys=b"1", TIERCE_REDIS_SERVER=str(tmp_path / "absent"))
    assert code == 1 and "absent" in errors
    assert [demo(*arguments)[0] for arguments in (["--trace"], ["keys"], ["--help"])] == [2, 2, 0]


def test_the_orders_example_reads_and_invalidates(sqlite, redis_server):
    sqlite.execute("""CREATE TABLE orders (id integer PRIMARY KEY, status text, total decimal(8,2));
                      INSERT INTO orders VALUES (7, 'paid', 12.5);""")
    command = [BUILD / "example-orders", sqlite.url, redis_server.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as app:

        def ask(line):
            print(line, file=app.stdin, flush=True)
            return app.stdout.readline().strip()

        row = '{"id":7,"status":"paid","total":"12.50"}'
        assert ask("7") == f"{row} from origin"
        sqlite.execute("UPDATE orders SET status = 'sent'")
        assert ask("007").startswith(row)
        assert ask("8") == ask("abc") == "no such order"
        assert ask("changed 07") == "invalidated"
        assert ask("7") == f"{row.replace('paid', 'sent')} from origin"
    assert app.returncode == 0
