"""Ids against the columns that hold them: the right row, or an error that names the mismatch."""

import uuid

import pytest
from databases import MYSQL, pick
from shop_config import check, config
from sql_probe import Failure

UUIDS = [uuid.UUID(f"7f8fad5b-d9cb-469f-a165-7086772895{n:02}") for n in range(6)]
SPELLINGS = {
    "hyphens": str,
    "hex": lambda value: value.hex,
    "upper": lambda value: str(value).upper(),
    "upper hex": lambda value: value.hex.upper(),
    "braces": lambda value: f"{{{value}}}",
}


def fill(database, column, literals, table="t"):
    """Row n has the nth literal as its `code`, and n as its `n`."""
    database.execute(f"CREATE TABLE {table} (code {column}, n integer)")
    add(database, literals, table)


def add(database, literals, table="t"):
    rows = ", ".join(f"({literal}, {n})" for n, literal in enumerate(literals))
    database.execute(f"INSERT INTO {table} VALUES {rows}" if rows else "SELECT 1")


def as_bytes(database, value):
    return pick(database, "x'{}'", "'\\x{}'", "x'{}'").format(value.hex)


def binary(database):
    return pick(database, "blob", "bytea", "binary(16)")


def exact_text(database):
    return pick(database, "varchar(40)", "varchar(40)", "varchar(40) COLLATE utf8mb4_bin")


@pytest.fixture
def numbers(database, space):
    """A space that gives each code's n."""

    def open_space(id, table="t", **options):
        options = {"column": "code", "id_column": "code", "result": "value"} | options
        return space(database.url, f"SELECT code, n FROM {table}", id=id, max_loads=1, **options)

    return open_space


def assert_finds(probe, keys, absent):
    expected = [*map(str, range(len(keys))), None]
    assert probe.many([*keys, absent]) == expected
    probe("clear")
    assert [probe.get(key) for key in (*keys, absent)] == expected
    assert probe("check") == ""


def test_a_uuid_is_bound_in_its_column_s_form(database, numbers):
    *stored, absent = UUIDS
    tables = [(binary(database), [as_bytes(database, value) for value in stored])]
    for spell in SPELLINGS.values():
        tables += [(exact_text(database), [f"'{spell(value)}'" for value in stored])]
    tables += [("char(32)", [f"'{value.hex}'" for value in stored])]
    mixed = [f"'{spell(value)}'" for spell, value in zip(SPELLINGS.values(), stored, strict=True)]
    for index, (column, literals) in enumerate([*tables, (exact_text(database), mixed)]):
        fill(database, column, literals, f"t{index}")
        probe = numbers("uuid", f"t{index}", filter_query=f"SELECT code FROM t{index}")
        assert_finds(probe, stored, absent)


def test_the_form_is_learnt_from_a_table_s_first_row(database, numbers):
    fill(database, "char(32)", [])
    carts = numbers("uuid")
    assert carts.get(UUIDS[1]) is None
    add(database, [f"'{UUIDS[0].hex}'"])
    assert carts.get(UUIDS[0]) == "0"


def test_a_uuid_is_found_wherever_the_query_compares_it(database, space):
    fill(database, "char(32)", [f"'{UUIDS[0].hex}'"])
    fill(database, binary(database), [as_bytes(database, UUIDS[0])], "b")
    queries = [
        "SELECT t.n FROM b JOIN t ON t.n = b.n AND :id = t.code",
        "SELECT max(n) FROM (SELECT n FROM b WHERE (n >= 0 AND b.code = :id)) AS found",
        "WITH c AS (SELECT * FROM t) SELECT n FROM c WHERE code IN (:id)",
        "SELECT n FROM t WHERE code = trim(:id)",
        "SELECT n FROM t WHERE code = replace(:id, '-', '')",
    ]
    if database.kind in ("mariadb", "mysql"):
        queries += ["SELECT n FROM b WHERE code = unhex(replace(:id, '-', ''))"]
        queries += ["SELECT n FROM b WHERE code = unhex(:id)"]
    for query in queries:
        probe = space(database.url, query=query, id="uuid", result="value")
        assert [probe.get(value) for value in UUIDS[2::-1]] == [None, None, "0"], query


@pytest.mark.parametrize("database", ["postgres", "pooled", "mariadb", MYSQL], indirect=True)
def test_integers_beyond_64_bits(database, numbers):
    wide = [2**63, 2**64 - 1, 7]
    fill(database, "numeric(20)" if database.kind == "postgres" else "bigint unsigned", wide)
    assert_finds(numbers("int"), wide, 2**64 - 2)
    wider = [10**30 + 1, -(10**30), 7]
    fill(database, "decimal(40, 2)", wider, "u")
    assert_finds(numbers("int", "u"), wider, 10**30)


def test_an_integer_is_bound_as_text_to_a_column_of_text(database, numbers):
    fill(database, "varchar(30)", ["'7'", "'0'", f"'{2**70}'"])
    probe = numbers("int")
    assert_finds(probe, [7, 0, 2**70], 8)
    add(database, ["'8abc'"])
    probe("clear")
    assert probe.get(8) is None
    with pytest.raises(Failure, match='holds "8abc", which is no int; set id to text'):
        probe("raw", "8abc")
    assert probe("raw", "9abc") is None


def test_a_column_may_hold_the_ids_of_other_things_too(database, space):
    fill(database, "varchar(40)", ["'ann'", "'7'"])
    probe = space(database.url, query="SELECT n FROM t WHERE n = 1 AND code = :id", result="value")
    assert [probe.get(7), probe.get(8), probe("check")] == ["1", None, ""]


MISMATCHES = {
    "uuid on integers": ("uuid", "integer", ["7"], ["7", UUIDS[0]], "set id to int"),
    "int on codes": ("int", "text", ["'A7'"], ["A7"], "set id to text"),
    "int on padded codes": ("int", "text", ["'007'"], ["007", "7"], "set id to text"),
    "int on uuids": ("int", "text", [f"'{UUIDS[0]}'"], [UUIDS[0]], "set id to uuid"),
    "uuid among others": ("uuid", "text", [f"'{UUIDS[0]}'", "'old'"], ["old"], "set id to text"),
    "text on bytes": ("text", "bytes", [UUIDS[0]], [UUIDS[0]], "set id to uuid"),
    "text_ci on exact text": ("text_ci", "text", ["'Ann'"], ["Ann"], "compare lower(column)"),
}


@pytest.mark.parametrize("case", MISMATCHES)
def test_an_id_type_that_does_not_fit_is_named(database, start_sidecar, tmp_path, case):
    id, column, literals, keys, advice = MISMATCHES[case]
    if column == "bytes":
        literals = [as_bytes(database, value) for value in literals]
    fill(
        database,
        {"text": exact_text(database), "bytes": binary(database)}.get(column, column),
        literals,
    )
    space = {"id": id, "id_column": "code", "query": "SELECT code, n FROM t WHERE code = :id"}
    settings = config(database.url, space=space | {"filter": {"query": "SELECT code FROM t"}})
    code, said = check(tmp_path, settings)
    assert code == 1 and advice in said["space"]
    client = start_sidecar(settings).client()
    for key in keys:
        assert advice in str(client("GET", f"order:{key}"))


@pytest.mark.parametrize("value", [":id", "lower(:id)"])
def test_text_ci_needs_a_comparison_that_ignores_case(database, space, value):
    fill(database, exact_text(database), ["'ann'"])
    query = f"SELECT code, n FROM t WHERE code = {value}"
    options = {"id": "text_ci", "id_column": "code", "result": "value"}
    assert 'would miss a row stored as "Ann"' in space(database.url, query=query, **options)(
        "check"
    )
    add(database, ["'Bob'"])
    with pytest.raises(Failure, match='holds "Bob"'):
        space(database.url, query=query, **options).get("bob")
    mended = space(database.url, query=query.replace("code =", "lower(code) ="), **options)
    assert [mended.get("BOB"), mended("check")] == ["0", ""]


def test_a_wrong_id_column_is_named(database, space):
    database.execute("""CREATE TABLE users (id integer, email varchar(40), nick varchar(40));
                        INSERT INTO users VALUES (1, 'Ann@x', NULL)""")
    for options, key, error in (
        ({"column": "email"}, "Ann@x", 'has "1" in "id"; name the column'),
        ({"column": "email", "id_column": "nick"}, "Ann@x", 'in "nick"; name the column'),
        ({"column": "lower(email)", "id_column": "email"}, "ann@x", "set id to text_ci"),
    ):
        if "lower" in options["column"] and database.kind in ("mariadb", "mysql"):
            database.execute(f"ALTER TABLE users MODIFY email {exact_text(database)}")
        users = space(database.url, "SELECT * FROM users", id="text", **options)
        assert users.get("bob@x") is None
        for command in (("get", key), ("check",)):
            with pytest.raises(Failure, match=f"id_column: .*{error}"):
                users(*command)
