"""Ids of several parts, and of none, through the library."""

import json

import pytest
from databases import pick
from servers import wait_until
from sql_probe import Failure

PAGE = "tenant int,customer int,page int"
ORDERS = "SELECT id FROM orders WHERE tenant_id = :tenant AND customer_id = :customer"
MANY_ORDERS = "SELECT id FROM orders WHERE (tenant_id, customer_id) IN (:ids)"
PRODUCT = "SELECT id FROM products WHERE tenant_id = :tenant AND sku = :sku"
MANY_PRODUCTS = "SELECT id FROM products WHERE (tenant_id, sku) IN (:ids)"
UUID = "0e984725-c51c-4bf4-9960-e1c80e27aba0"


@pytest.fixture
def orders(database):
    """Customer c of tenant 1 has the orders 10c to 10c + c - 1."""
    rows = ", ".join(f"({10 * c + n}, 1, {c})" for c in range(1, 8) for n in range(c))
    database.execute(f"""CREATE TABLE orders (id integer, tenant_id integer, customer_id integer);
                         INSERT INTO orders VALUES {rows}, (999, 2, 5);""")
    return database


def ids(value):
    return value and [row["id"] for row in json.loads(value)]


def alone_and_together(probe, keys):
    """The values of the keys, which must not depend on a batch."""
    alone = [probe.get(key) for key in keys]
    probe("clear")
    calls = probe.metric("origin_calls")
    assert probe.many(keys) == alone
    assert probe.metric("origin_calls") < calls + len(keys)
    return alone


def loose_text(database):
    """A type of text that ignores case."""
    if database.kind == "postgres":
        database.execute("CREATE EXTENSION citext")
    return pick(database, "text COLLATE NOCASE", "citext", "varchar(40)")


@pytest.mark.parametrize(
    ("tail", "pages"),
    [
        ("LIMIT 2 OFFSET 2 * :page", [None, [50, 51], [52, 53], [54], []]),
        ("LIMIT 2 OFFSET (:page - 1) * 2", [None, None, [50, 51], [52, 53], [54]]),
        ("LIMIT :page OFFSET 1", [None, [], [51], [51, 52], [51, 52, 53]]),
    ],
)
def test_a_page_is_computed_from_its_parts(orders, space, tail, pages):
    queries = {"query": f"{ORDERS} ORDER BY id {tail}", "batch_query": f"{MANY_ORDERS} ORDER BY id"}
    probe = space(orders.url, parts=PAGE, result="rows", max_loads=1, **queries)
    assert probe("check") == ""
    keys = [f"1:5:{page}" for page in (-1, 0, 1, 2, 3, 2**63)] + ["3:5:1", f"{2**70}:5:1"]
    assert [ids(value) for value in alone_and_together(probe, keys)] == [*pages, None, [], []]


def test_the_latest_row_of_each_id_comes_from_one_batch(orders, space):
    batch_query = "SELECT customer_id, id FROM orders WHERE (customer_id, tenant_id) IN (:ids)"
    probe = space(
        orders.url,
        parts="tenant int,customer int",
        query=f"{ORDERS} ORDER BY id DESC LIMIT 1",
        batch_query=f"{batch_query} ORDER BY customer_id, id DESC",
        result="value",
        max_loads=1,
    )
    assert probe("check") == ""
    assert alone_and_together(probe, ["1:5", "2:5", "1:2", "2:1"]) == ["54", "999", "21", None]


def test_a_text_part_holds_any_character_and_stays_a_value(database, space):
    skus = ["a:b", "a%3Ab", "100%", "'; DROP TABLE products; --", ":tenant", "?", "$1", "é 😀\n"]
    rows = ", ".join(
        f"({n}, 1, '{sku.replace(chr(39), 2 * chr(39))}')" for n, sku in enumerate(skus)
    )
    database.execute(f"""CREATE TABLE products (id integer, tenant_id integer, sku varchar(40));
                         INSERT INTO products VALUES {rows};""")
    options = {"query": PRODUCT, "batch_query": MANY_PRODUCTS, "result": "value", "max_loads": 1}
    found = [str(n) for n in range(len(skus))]
    last = space(database.url, parts="tenant int,sku text", **options)
    assert alone_and_together(last, [f"1:{sku}" for sku in skus]) == found
    first = space(database.url, parts="sku text,tenant int", **options)
    keys = [sku.replace("%", "%25").replace(":", "%3A") + ":1" for sku in skus]
    assert alone_and_together(first, keys) == found


def test_a_row_has_one_key_whatever_its_column_ignores(database, space):
    text = loose_text(database)
    database.execute(f"""CREATE TABLE products (id integer, tenant_id integer, sku {text});
                         INSERT INTO products VALUES (1, 1, 'Jose'), (2, 1, 'É');""")
    options = {"query": PRODUCT, "batch_query": MANY_PRODUCTS, "result": "value", "max_loads": 1}
    exact = space(database.url, parts="tenant int,sku text", **options)
    keys = ["1:Jose", "1:JOSE", "1:José", "1:Jose ", "1:É", "1:é"]
    assert alone_and_together(exact, keys) == ["1", None, None, None, "2", None]
    folded = space(database.url, parts="tenant int,sku text_ci", **options)
    keys = ["1:jose", "1:josé", "1:jose ", "1:É", "1:é"]
    assert alone_and_together(folded, keys) == ["1", None, None, "2", None]
    query = """SELECT count(*) FROM (SELECT id FROM products WHERE sku = :sku UNION ALL
               SELECT p.id FROM products o JOIN products p ON p.id = o.id AND (:sku = p.sku)
               ) AS twice"""
    counts = space(database.url, parts="sku text", query=query, result="value")
    assert counts.many(["Jose", "JOSE"]) == ["2", "0"]


def test_a_text_part_is_not_read_as_its_column_s_type(database, space):
    database.execute("""CREATE TABLE products (id integer, tenant_id integer, sku integer);
                        INSERT INTO products VALUES (1, 1, 7);""")
    probe = space(database.url, parts="tenant int,sku text", query=PRODUCT, result="value")
    assert probe.many(["1:7", "1:007", "1:+7"]) == ["1", None, None]


def test_each_part_is_bound_as_its_column_holds_it(database, space):
    digits = UUID.replace("-", "")
    binary = pick(database, "blob", "bytea", "binary(16)")
    stored = pick(database, f"x'{digits}'", f"'\\x{digits}'", f"x'{digits}'")
    word = pick(database, "x'6162'", "'\\x6162'", "x'6162'")
    database.execute(f"""CREATE TABLE t (a {binary}, b char(32), c varchar(9), d date,
                                         e {binary.replace("binary", "varbinary")}, v integer);
                         INSERT INTO t VALUES ({stored}, '{digits.upper()}', '7',
                                               '2024-02-29', {word}, 1);""")
    probe = space(
        database.url,
        parts="a uuid,b uuid,c int,d date,e text",
        query="SELECT v FROM t WHERE a = :a AND b = :b AND c = :c AND d = :d AND e = :e",
        batch_query="SELECT v FROM t WHERE (a, b, c, d, e) IN (:ids)",
        result="value",
        max_loads=1,
    )
    assert probe("check") == ""
    keys = [
        f"{UUID}:{UUID}:{rest}"
        for rest in ("7:2024-02-29:ab", "7:2024-03-01:ab", "8:2024-02-29:ab")
    ]
    assert alone_and_together(probe, keys) == ["1", None, None]
    assert probe.get(f"{digits}:{{{UUID.upper()}}}:+07:20240229:ab") == "1"


def test_eight_parts_fill_the_widest_batch(database, space):
    names = "abcdefgh"
    rows = ", ".join(str((n,) * 8) for n in range(300))
    database.execute(f"""CREATE TABLE t ({", ".join(f"{name} integer" for name in names)});
                         INSERT INTO t VALUES {rows};""")
    probe = space(
        database.url,
        parts=",".join(f"{name} int" for name in names),
        query="SELECT h FROM t WHERE " + " AND ".join(f"{name} = :{name}" for name in names),
        batch_query=f"SELECT h FROM t WHERE ({', '.join(names)}) IN (:ids)",
        result="value",
        max_loads=1,
        max_batch=400,
    )
    assert probe.many([":".join([str(n)] * 8) for n in range(300)]) == [str(n) for n in range(300)]
    assert probe.metric("origin_calls") < 10


def test_a_date_may_be_the_whole_id(database, space):
    database.execute("CREATE TABLE t (id date, v integer); INSERT INTO t VALUES ('2024-03-01', 5);")
    probe = space(database.url, "SELECT id, v FROM t", id="date", result="value", max_loads=1)
    assert probe("check") == ""
    assert alone_and_together(probe, ["2024-03-01", "2024-03-02"]) == ["5", None]
    assert [probe.get("2024-3-1"), probe.get("2024-02-30")] == ["5", None]


def test_sums_and_tags_go_by_the_parts(orders, space):
    probe = space(
        orders.url,
        parts="tenant int,customer int",
        query=ORDERS.replace("SELECT id", "SELECT count(*) AS n"),
        batch_query=MANY_ORDERS.replace("SELECT id", "SELECT count(*) AS n")
        + " GROUP BY tenant_id, customer_id",
        tags=["customer:{:tenant}:{:customer}"],
        result="value",
        max_loads=1,
    )
    assert probe("check") == ""
    keys = ["1:2", "1:3", "1:9"]
    assert alone_and_together(probe, keys) == ["2", "3", "0"]
    orders.execute("INSERT INTO orders VALUES (1, 1, 2), (2, 1, 3), (3, 1, 9)")
    probe("invalidate_tag", "customer:1:9")
    probe("invalidate_tag", "customer:1:2")
    assert probe.many(keys) == ["3", "3", "1"]


def test_a_space_without_parts_has_one_value(orders, space):
    probe = space(orders.url, parts="", query="SELECT max(id) FROM orders", result="value")
    assert probe("check") == ""
    assert [probe.get(""), probe.get("1")] == ["999", None]


def test_the_loader_refuses_an_id_that_is_not_normal(sqlite, space):
    probe = space(sqlite.url, parts="a int,b int", query="SELECT :a + :b", result="value")
    with pytest.raises(Failure, match='normal form of this id is "1:2"'):
        probe("raw", "1:02")
    assert [probe("raw", "1:2"), probe("raw", "1"), probe("raw", "1:x")] == ["3", None, None]


@pytest.mark.parametrize(
    ("parts", "stored", "cause"),
    [
        (
            "tenant int,sku int",
            "A7",
            'the column of :sku holds "A7", which is no int; set sku to text',
        ),
        ("tenant int,sku int", "007", "does not find as the int"),
        ("tenant uuid,sku text", "a", "the column of :tenant holds numbers; set tenant to int"),
        ("tenant int,sku date", "2024-03-01 10:00:00", r"compare date\(column\) with :sku"),
    ],
)
def test_a_part_that_does_not_fit_its_column_is_named(database, space, parts, stored, cause):
    database.execute(f"""CREATE TABLE products (id integer, tenant_id integer, sku varchar(40));
                         INSERT INTO products VALUES (1, 1, '{stored}');""")
    with pytest.raises(Failure, match=cause):
        space(database.url, parts=parts, query=PRODUCT)("check")


def test_a_check_warns_of_a_text_ci_part_that_is_compared_by_case(sqlite, space):
    sqlite.execute("CREATE TABLE products AS SELECT 1 AS id, 1 AS tenant_id, 'ann' AS sku")
    probe = space(sqlite.url, parts="tenant int,sku text_ci", query=PRODUCT)
    assert "compare lower(column) with :sku" in probe("check")


def test_a_filter_that_leaves_out_a_customer_fails_the_check(orders, space):
    options = {
        "parts": PAGE,
        "query": f"{ORDERS} ORDER BY id LIMIT 2 OFFSET 2 * :page",
        "result": "rows",
    }
    listing = "SELECT DISTINCT tenant_id, customer_id FROM orders"
    assert space(orders.url, filter_query=listing, **options)("check") == ""
    with pytest.raises(Failure, match='leaves out "2:5:0"'):
        space(orders.url, filter_query=f"{listing} WHERE tenant_id = 1", **options)("check")


def test_a_check_names_the_part_that_it_had_to_guess(orders, space):
    query = "SELECT id FROM orders WHERE tenant_id = :tenant AND id < :below"
    probe = space(orders.url, parts="tenant int,below int", query=query, result="rows")
    assert "no column is compared with :below" in probe("check")


def test_an_int_part_may_stand_for_a_boolean(database, space):
    database.execute("""CREATE TABLE t (id integer, a integer, paid boolean);
                        INSERT INTO t VALUES (1, 1, true), (2, 1, false);""")
    probe = space(
        database.url,
        parts="a int,paid int",
        query="SELECT id FROM t WHERE a = :a AND paid = :paid",
        batch_query="SELECT id FROM t WHERE (a, paid) IN (:ids)",
        filter_query="SELECT a, paid FROM t",
        result="value",
        max_loads=1,
    )
    assert probe("check") == ""
    wait_until(lambda: probe.metric("filter_ready") == 1)
    assert alone_and_together(probe, ["1:1", "1:0"]) == ["1", "2"]


def statements_run(database, space, parts, keys, query, batch_query):
    """How many statements gave the rows of these keys. Each puts a mark of its own on its rows."""
    mark = f"SELECT {pick(database, '(SELECT random())', '(SELECT random())', 'now(6)')} AS mark,"
    marked = {
        "query": query.replace("SELECT", mark),
        "batch_query": batch_query.replace("SELECT", mark),
    }
    values = space(database.url, parts=parts, result="rows", **marked).many(keys)
    return len({json.loads(value)[0]["mark"] for value in values})


def test_a_hundred_cold_pages_are_one_statement(database, space):
    rows = ", ".join(f"({n}, 1, {n % 20})" for n in range(200))
    database.execute(f"""CREATE TABLE orders (id integer, tenant_id integer, customer_id integer);
                         INSERT INTO orders VALUES {rows};""")
    keys = [f"1:{customer}:{page}" for customer in range(20) for page in range(5)]
    queries = f"{ORDERS} ORDER BY id LIMIT 2 OFFSET 2 * :page", f"{MANY_ORDERS} ORDER BY id"
    assert statements_run(database, space, PAGE, keys, *queries) == 1


def test_a_batch_on_sqlite_uses_an_index_of_mixed_types(sqlite, space):
    """A scan would meet the row that abs() overflows on, and the ids would be loaded alone."""
    sqlite.execute(f"""CREATE TABLE products (id integer, tenant_id integer, sku text);
        CREATE INDEX by_sku ON products (sku, tenant_id);
        INSERT INTO products VALUES ({-(2**63)}, 1, 'z'), (1, 1, 'a'), (2, 1, 'b');""")
    queries = [sql.replace("WHERE", "WHERE abs(id) AND") for sql in (PRODUCT, MANY_PRODUCTS)]
    assert statements_run(sqlite, space, "tenant int,sku text", ["1:a", "1:b"], *queries) == 1
